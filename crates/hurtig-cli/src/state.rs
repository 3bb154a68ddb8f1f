//! `hurtig state`: reads a checkpoint or savepoint without the job's code.

use clap::Subcommand;

use crate::{Output, Result};

#[derive(Subcommand)]
pub(crate) enum Command {}

pub(crate) fn run(command: Command, _: &mut Output) -> Result {
    match command {}
}
