//! The errors that several connectors make, and how those show bad input.

use std::{fmt::Display, io, path::Path};

use crate::{Error, ErrorKind};

/// How much of a bad value an error shows.
const SHOWN_CHARS: usize = 60;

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

/// A value, as an error shows it.
pub(super) fn abridged(text: &str) -> String {
    let shown: String = text.chars().take(SHOWN_CHARS).collect();
    format!("{}{}", shown.escape_debug(), if shown.len() < text.len() { "…" } else { "" })
}

/// The line, with each byte that is not valid text written as `\xFF`.
pub(super) fn escape_invalid(line: &[u8]) -> String {
    let escape =
        |bytes: &[u8]| bytes.iter().map(|byte| format!("\\x{byte:02X}")).collect::<String>();
    line.utf8_chunks().map(|chunk| chunk.valid().to_owned() + &escape(chunk.invalid())).collect()
}
