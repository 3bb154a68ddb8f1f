//! How the command can fail, and the exit code of each way.

use std::fmt::Display;

pub(crate) const EXIT_CODES: &str = "\
Exit codes:
  0  Success
  1  The operation failed
  2  The command line is wrong
  3  No job can be reached
  4  The job is not healthy, or the state is damaged";

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Failed = 1,
    /// As `clap` has it.
    Misuse = 2,
    Unreachable = 3,
    /// The command has done its work, and what it found is bad: a stuck job, or damaged state.
    Unhealthy = 4,
}

impl Exit {
    pub(crate) fn because(self, message: impl Display) -> Failure {
        Failure { exit: self, message: message.to_string() }
    }
}

impl From<hurtig::Error> for Failure {
    fn from(error: hurtig::Error) -> Self {
        Exit::Failed.because(error)
    }
}
