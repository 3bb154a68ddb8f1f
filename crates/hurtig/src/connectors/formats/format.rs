//! What a user can say about an input's format.

use crate::{DeadLetter, SideOutput};

/// How to read records, for [`Environment::read_records`](crate::Environment::read_records).
///
/// Usually nothing needs to be said. What is ambiguous is an error that names the method that
/// settles it.
#[derive(Clone, Debug, Default)]
pub struct Format {
    pub(super) kind: Option<Kind>,
    pub(super) separator: Option<char>,
    pub(super) decimal_mark: Option<char>,
    pub(super) has_no_header: bool,
    pub(super) time_format: Option<String>,
    pub(super) time_zone: Option<String>,
    pub(in crate::connectors) letters: Option<SideOutput<DeadLetter<String>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Csv,
    JsonLines,
}

impl Format {
    /// JSON Lines for each input whose text starts with `{`, and CSV for any other.
    pub fn new() -> Self {
        Self::default()
    }

    /// CSV, whatever the text starts with.
    pub fn csv() -> Self {
        Self { kind: Some(Kind::Csv), ..Self::default() }
    }

    /// One JSON value on each line.
    pub fn json_lines() -> Self {
        Self { kind: Some(Kind::JsonLines), ..Self::default() }
    }

    /// The ASCII character between values. By default, it is whichever of `,`, `;`, tab and `|`
    /// the header has.
    #[must_use]
    pub fn separator(self, separator: char) -> Self {
        Self { separator: Some(separator), ..self }
    }

    /// `.` or `,`. The other may then group thousands.
    #[must_use]
    pub fn decimal_mark(self, mark: char) -> Self {
        Self { decimal_mark: Some(mark), ..self }
    }

    /// Takes the columns in the order of the fields, from the first line on. Tuples always are.
    #[must_use]
    pub fn without_header(self) -> Self {
        Self { has_no_header: true, ..self }
    }

    /// The spelling of a [`Moment`](super::Moment) that is not RFC 3339, as for `strptime`:
    /// `%d/%m/%Y %H:%M`, or `%s` for epoch seconds. It takes the place of epoch milliseconds.
    #[must_use]
    pub fn time_format(self, format: &str) -> Self {
        Self { time_format: Some(format.to_owned()), ..self }
    }

    /// The zone of a [`Moment`](super::Moment) without an offset: `UTC`, `+01:00` or `Europe/Oslo`.
    #[must_use]
    pub fn time_zone(self, zone: &str) -> Self {
        Self { time_zone: Some(zone.to_owned()), ..self }
    }

    /// Sends bad records to `letters`, which the job must read from the resulting stream. A missing
    /// column or a quote that never closes fails the job all the same.
    #[must_use]
    pub fn dead_letters_to(self, letters: SideOutput<DeadLetter<String>>) -> Self {
        Self { letters: Some(letters), ..self }
    }
}

/// How an error names a method of [`Format`].
pub(super) fn option(method: &str) -> String {
    format!("`Format::{method}` or `--{}`", method.replace('_', "-"))
}
