//! The driver of `conformance/README.md`, on hurtig's public API and test driver alone.

mod case;
mod event;
mod jobs;
mod wiring;

use std::{
    io::{self, Write},
    num::NonZeroUsize,
    process::ExitCode,
};

use clap::{Parser, ValueEnum};
use hurtig::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use case::Case;

/// Reads one conformance case per line, and writes one result per line.
#[derive(Parser)]
struct Args {
    /// How many instances each operator has
    #[arg(long, default_value = "1")]
    parallelism: NonZeroUsize,
    /// Where state and timers live
    #[arg(long, value_enum, default_value_t = Backend::Memory)]
    backend: Backend,
    /// Between every two steps, restore from a checkpoint at another parallelism
    #[arg(long)]
    restore_each_step: bool,
    /// Turn the records of every shuffle into bytes and back, as between processes
    #[arg(long)]
    serialize: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Backend {
    /// In memory
    Memory,
    /// On disk, with so little memory that most of it is evicted after each step
    Disk,
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Args) -> Result {
    for (index, line) in io::stdin().lines().enumerate() {
        let line = line?;
        if !line.trim().is_empty() {
            let result = answer(&line, args)
                .map_err(|error| format!("line {} is not a case: {error}", index + 1))?;
            writeln!(io::stdout(), "{result}")?;
        }
    }
    Ok(())
}

/// Anything that has a name gets a result, so that one bad case does not hide the others.
fn answer(line: &str, args: &Args) -> Result<Value> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }

    let Named { name } = serde_json::from_str(line)?;
    let case = serde_json::from_str::<Case>(line).map_err(Into::into);
    Ok(match case.and_then(|case| case.run(args)) {
        Ok(outcome) => {
            json!({"name": name, "outputs": outcome.outputs, "accumulators": outcome.accumulators})
        }
        Err(error) => json!({"name": name, "error": error.to_string()}),
    })
}
