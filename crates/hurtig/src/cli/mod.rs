//! The standard flags, for a job to flatten into its own `clap` parser.
//!
//! ```
//! use clap::Parser;
//! use hurtig::prelude::*;
//!
//! #[derive(Parser)]
//! struct Args {
//!     #[command(flatten)]
//!     job: JobArgs,
//! }
//!
//! let args = Args::parse_from(["job", "-p", "3", "-D", "pipeline.name=alerts"]);
//! let env = Environment::from_args(&args.job)?;
//! assert_eq!(env.parallelism(), 3);
//! # Ok::<(), hurtig::Error>(())
//! ```

mod address;
mod format_args;
mod input;
mod io_args;
mod job_args;
mod output;
mod own_flags;
#[cfg(feature = "kafka")]
mod payload;

pub use address::Address;
pub use format_args::FormatArgs;
pub use input::Input;
pub use io_args::IoArgs;
pub use job_args::JobArgs;

use crate::{Error, Secret, api::Console};

/// Like [`clap::Parser::parse`], except that a mistake on the command line shows no password.
pub fn parse<A: clap::Parser>() -> A {
    A::try_parse().unwrap_or_else(|mistake| {
        let hide = |word: std::ffi::OsString| Secret::hide_in(&word.to_string_lossy()).into_owned();
        let again = A::try_parse_from(std::env::args_os().map(hide)).err();
        again.unwrap_or_else(|| clap::Error::new(mistake.kind())).exit()
    })
}

/// Like `println!`, except that the process ends quietly if the reader has gone away.
pub fn print_line(line: impl std::fmt::Display) -> Result<(), Error> {
    Console::print_line(&line)
}
