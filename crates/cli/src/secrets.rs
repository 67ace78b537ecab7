//! `drover secrets`: keeps values that commands need and the model must not see.

use crate::exit::{Exit, Failure};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {}

pub(crate) async fn run(command: Command) -> Result<Exit, Failure> {
    match command {}
}
