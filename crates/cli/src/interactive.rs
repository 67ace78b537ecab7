//! Bare `drover`: sets a session up behind the terminal interface.

use crate::exit::{Exit, Failure};

#[derive(Debug, clap::Args)]
pub(crate) struct Interactive {}

pub(crate) async fn run(_: Interactive) -> Result<Exit, Failure> {
    Err(Failure::usage("name a command, such as `drover exec`. `drover --help` lists them"))
}
