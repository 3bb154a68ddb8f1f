//! The one error type, and the `Result` that users' functions return.

use std::{error::Error as StdError, fmt, io};

use serde::{Deserialize, Serialize};

use super::{key_hash::KeyHash, place::Place};

/// Any error. `?` converts into it from every error type, and from strings.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// What users' functions return. It also suits `main`.
pub type Result<T = (), E = BoxError> = std::result::Result<T, E>;

/// Why a job could not start or did not finish.
///
/// It displays as one line with the operator, the place and every cause. `Debug` gives the same
/// line, because that is what Rust prints when `main` returns an error.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    operator: Option<String>,
    place: Option<Place>,
    /// Tells records apart where they have no place. It is never shown.
    key: Option<KeyHash>,
    message: Option<String>,
    source: Option<BoxError>,
    note: Option<String>,
}

impl Details {
    fn of(kind: ErrorKind) -> Self {
        Self {
            kind,
            operator: None,
            place: None,
            key: None,
            message: None,
            source: None,
            note: None,
        }
    }
}

/// The kinds of [`Error`], by what the caller can do about them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The job or its settings are wrong. Running it again cannot help.
    Invalid,
    /// A function returned an error or panicked, or a record was malformed.
    Function,
    /// A file, disk or connection failed. Running the job again may help.
    Io,
    /// The job was cancelled.
    Cancelled,
    /// The reader of standard output or standard error has gone away, as `head` does.
    ClosedPipe,
    /// A process of the cluster has died, hangs or is cut off.
    Disconnected,
}

impl Error {
    /// An error of the given kind, for connectors that want to say more than [`ErrorKind::Function`].
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { message: Some(message.to_string()), ..Details::of(kind) }))
    }

    /// An [`ErrorKind::Io`] error that says what was being done, such as `cannot read a.txt`.
    pub fn io(message: impl fmt::Display, cause: io::Error) -> Self {
        Self::new(ErrorKind::Io, message).caused_by(cause)
    }

    /// An error of writing to standard output or standard error, whichever `name` says.
    pub fn cannot_print(name: &str, cause: io::Error) -> Self {
        let is_closed = cause.kind() == io::ErrorKind::BrokenPipe;
        let kind = if is_closed { ErrorKind::ClosedPipe } else { ErrorKind::Io };
        Self::new(kind, format!("cannot write to {name}")).caused_by(cause)
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Adds the underlying error, which is shown after the message.
    #[must_use]
    pub fn caused_by(mut self, cause: impl Into<BoxError>) -> Self {
        self.0.source = Some(cause.into());
        self
    }

    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The name of the operator that failed.
    pub fn operator(&self) -> Option<&str> {
        self.0.operator.as_deref()
    }

    /// The place of the record that it failed on, if that is known.
    pub fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }

    pub(crate) fn in_operator(mut self, name: &str) -> Self {
        self.0.operator.get_or_insert_with(|| name.to_owned());
        self
    }

    /// Adds the place of the record that caused the error, unless it has one.
    #[must_use]
    pub fn at(mut self, place: impl Into<Option<Place>>) -> Self {
        self.0.place = self.0.place.take().or(place.into());
        self
    }

    pub(crate) fn for_key(mut self, key: Option<KeyHash>) -> Self {
        self.0.key = key;
        self
    }

    pub(crate) fn key(&self) -> Option<KeyHash> {
        self.0.key
    }

    pub(crate) fn with_note(mut self, note: String) -> Self {
        self.0.note = Some(self.0.note.take().map_or(String::new(), |own| own + "; ") + &note);
        self
    }

    pub(crate) fn rename_input(mut self, rename: impl FnOnce(&str) -> Option<String>) -> Self {
        if let Some(place) = &mut self.0.place
            && let Some(name) = rename(&place.input)
        {
            place.input = name;
        }
        self
    }

    /// Adds the message and every cause to the line.
    fn explain(&self, mut line: String) -> String {
        let causes = std::iter::successors(self.source(), |&error| error.source());
        let mut previous = String::new();
        for part in self.0.message.iter().cloned().chain(causes.map(ToString::to_string)) {
            // Many errors repeat their cause in their own message.
            if !previous.ends_with(&part) {
                line += if line.is_empty() { "" } else { ": " };
                line += &part;
                previous = part;
            }
        }
        line
    }
}

/// An error on its way to another process. Its causes have become text.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SentError {
    kind: ErrorKind,
    operator: Option<String>,
    place: Option<Place>,
    key: Option<KeyHash>,
    message: String,
    note: Option<String>,
}

impl SentError {
    pub(crate) fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<&Error> for SentError {
    fn from(error: &Error) -> Self {
        let Details { kind, operator, place, key, note, .. } = &*error.0;
        let (operator, place, note) = (operator.clone(), place.clone(), note.clone());
        Self {
            kind: *kind,
            operator,
            place,
            key: *key,
            message: error.explain(String::new()),
            note,
        }
    }
}

impl From<SentError> for Error {
    fn from(SentError { kind, operator, place, key, message, note }: SentError) -> Self {
        let message = Some(message);
        Self(Box::new(Details { kind, operator, place, key, message, source: None, note }))
    }
}

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        error.downcast().map(|own| *own).unwrap_or_else(|error| {
            let kind = if error.is::<io::Error>() { ErrorKind::Io } else { ErrorKind::Function };
            Self(Box::new(Details::of(kind))).caused_by(error)
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = match (&self.0.operator, &self.0.place) {
            (Some(operator), Some(place)) => format!("operator `{operator}` failed at {place}"),
            (Some(operator), None) => format!("operator `{operator}` failed"),
            (None, Some(place)) => place.to_string(),
            (None, None) => String::new(),
        };
        f.write_str(&self.explain(line))?;
        self.0.note.iter().try_for_each(|note| write!(f, "; {note}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
