//! `drover auth`: keeps providers' keys.

use crate::exit::{Exit, Failure};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {}

pub(crate) async fn run(command: Command) -> Result<Exit, Failure> {
    match command {}
}
