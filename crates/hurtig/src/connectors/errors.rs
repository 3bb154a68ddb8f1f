//! The errors that several connectors make.

use std::{fmt::Display, io, path::Path};

use crate::{Error, ErrorKind};

pub(super) fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// For an input that no restart would make readable.
pub(super) fn cannot_read(input: impl Display, problem: impl Display) -> Error {
    invalid(format!("cannot read {input}: {problem}"))
}

/// Says what could not be done to which path.
pub(super) fn failed<'a>(verb: &'a str, path: &'a Path) -> impl FnOnce(io::Error) -> Error + 'a {
    move |cause| Error::io(format!("cannot {verb} {}", path.display()), cause)
}

/// For work that was given up because nobody waits for it any longer.
pub(super) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the job was cancelled")
}
