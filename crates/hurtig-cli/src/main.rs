//! The `hurtig` command.
//!
//! Each subcommand prints through [`Output`] alone, and ends with a [`Failure`] that holds its exit code.

mod failure;
mod job;
mod new;
mod output;
mod state;

use std::{env, ffi::OsString, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
use hurtig::Secret;

use failure::{EXIT_CODES, Failure, Result};
use output::Output;

/// Start a project, steer a running job, and read its savepoints
#[derive(Parser)]
#[command(name = "hurtig", version, after_help = EXIT_CODES)]
struct Args {
    /// Print JSON, with one value on each line
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make a project with a small job and its test
    New(new::Command),
    #[command(flatten)]
    Job(job::Command),
    /// Read a checkpoint or savepoint, without the job's code
    #[command(subcommand)]
    State(state::Command),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let args = parse(env::args_os().map(job::respell).collect());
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

/// `clap` quotes the word that it objects to, so its message is made from words that may be shown.
fn parse(words: Vec<OsString>) -> Args {
    Args::try_parse_from(&words).unwrap_or_else(|mistake| {
        let shown =
            |word: &OsString| output::plain(&Secret::hide_in(&word.to_string_lossy())).into_owned();
        let again = Args::try_parse_from(words.iter().map(shown)).err();
        again.unwrap_or_else(|| clap::Error::new(mistake.kind())).exit()
    })
}

fn run(command: Command, out: &mut Output) -> Result {
    match command {
        Command::New(command) => new::run(command, out),
        Command::Job(command) => job::run(command, out),
        Command::State(command) => state::run(command, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "hurtig", &mut script);
            out.own_text(&script)
        }
    }
}
