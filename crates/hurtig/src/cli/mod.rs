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

mod format_args;
mod io_args;
mod job_args;
mod own_flags;

pub use format_args::FormatArgs;
pub use io_args::IoArgs;
pub use job_args::JobArgs;

use crate::{Error, api::Console};

/// Like `println!`, except that the process ends quietly if the reader has gone away.
pub fn print_line(line: impl std::fmt::Display) -> Result<(), Error> {
    Console::print_line(&line)
}
