//! The `hurtig` command.
//!
//! Each subcommand prints through [`Output`] alone, and ends with a [`Failure`] that holds its exit code.

mod failure;
mod output;
mod state;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use failure::{EXIT_CODES, Failure, Result};
use output::Output;

/// Start a project, steer a running job, and read its savepoints
#[derive(Parser)]
#[command(name = "hurtig", version, after_help = EXIT_CODES)]
struct Args {
    /// Print JSON, with one value on each line
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Read a checkpoint or savepoint, without the job's code
    #[command(subcommand)]
    State(state::Command),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let args: Args = hurtig::cli::parse();
    let mut out = Output::new(args.json);
    let result = run(args.command, &mut out);
    match result.and(out.flush()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            out.report(&failure);
            ExitCode::from(failure.exit as u8)
        }
    }
}

fn run(command: Command, out: &mut Output) -> Result {
    match command {
        Command::State(command) => state::run(command, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "hurtig", &mut script);
            out.own_text(&script)
        }
    }
}
