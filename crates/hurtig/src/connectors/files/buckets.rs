//! Which subfolder a record goes to.

use std::{fmt::Write, sync::Arc};

use jiff::tz::Offset;
use xxhash_rust::xxh3::xxh3_128;

use super::invalid;
use crate::{Error, Result, Time, TimeDomain, Timestamp};

/// The longest name that common file systems take.
const MAX_NAME_BYTES: usize = 255;

/// The calendar repeats itself every 400 years.
const CYCLE_SECONDS: i64 = 146_097 * 86_400;

/// The rules for the levels of subfolders, outermost first.
pub(super) struct Buckets<T> {
    rules: Vec<Rule<T>>,
    /// HDFS refuses a name with a colon, and Hadoop's readers do so in any store.
    pub(super) escapes_colon: bool,
}

type WriteKey<T> = Arc<dyn Fn(&T, &mut String) -> std::fmt::Result + Send + Sync>;

pub(super) enum Rule<T> {
    Key(WriteKey<T>),
    /// The format of one folder's name.
    Time(TimeDomain, String),
}

impl<T> Buckets<T> {
    pub(super) fn none() -> Self {
        Self { rules: Vec::new(), escapes_colon: false }
    }

    pub(super) fn add(&mut self, rule: Rule<T>) {
        self.rules.push(rule);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub(super) fn check(&self) -> Result {
        self.rules.iter().try_for_each(|rule| match rule {
            Rule::Key(_) => Ok(()),
            Rule::Time(_, format) => write_time(0, format, &mut String::new()),
        })
    }

    /// Sets `path` to the record's subfolder. Each name in it is followed by a slash.
    pub(super) fn assign(&self, record: &T, time: &Time, path: &mut String) -> Result {
        path.clear();
        for rule in &self.rules {
            let start = path.len();
            match rule {
                Rule::Key(write_key) => write_key(record, path)?,
                Rule::Time(TimeDomain::ProcessingTime, format) => {
                    write_time(time.processing_time(), format, path)?;
                }
                Rule::Time(TimeDomain::EventTime, format) => {
                    write_time(time.timestamp().ok_or_else(no_timestamp)?, format, path)?;
                }
            }
            let is_special =
                |own: (usize, char)| is_special(own) || self.escapes_colon && own.1 == ':';
            if !is_plain(&path[start..], is_special) {
                let name = escape(&path[start..], is_special);
                path.replace_range(start.., &name);
            }
            path.push('/');
        }
        Ok(())
    }
}

fn no_timestamp() -> Error {
    let message = "cannot bucket a record by event time, since it has no timestamp; call \
                   `assign_timestamps_and_watermarks` first, or bucket by processing time";
    invalid(message)
}

/// Whether a character would hide a folder, lead out of it, or be taken for an escape.
fn is_special((index, character): (usize, char)) -> bool {
    matches!((index, character), (0, '.' | '_') | (_, '/' | '\\' | '%' | '\0'..='\x1F' | '\x7F'))
}

fn is_plain(text: &str, is_special: impl Fn((usize, char)) -> bool) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.char_indices().any(is_special)
}

/// A folder name that no other text has. A `%` without two hex digits marks a name that is empty,
/// or so long that a hash stands for its end.
fn escape(text: &str, is_special: impl Fn((usize, char)) -> bool) -> String {
    let escaped = |(index, character)| match is_special((index, character)) {
        true => format!("%{:02X}", u32::from(character)),
        false => String::from(character),
    };
    let name: String = text.char_indices().map(escaped).collect();
    match name.len() {
        0 => "%".to_owned(),
        1..=MAX_NAME_BYTES => name,
        _ => {
            let hash = format!("%~{:032x}", xxh3_128(text.as_bytes()));
            name[..name.floor_char_boundary(MAX_NAME_BYTES - hash.len())].to_owned() + &hash
        }
    }
}

fn write_time(time: Timestamp, format: &str, out: &mut String) -> Result {
    let seconds = time.div_euclid(1_000);
    // A timestamp may be far beyond the library's years.
    let in_cycle = jiff::Timestamp::from_second(seconds.rem_euclid(CYCLE_SECONDS))?;
    let time = Offset::UTC.to_datetime(in_cycle);
    let year = i64::from(time.year()) + 400 * seconds.div_euclid(CYCLE_SECONDS);
    let mut pieces = format.split('%');
    out.extend(pieces.next());
    for piece in pieces {
        let (number, width) = match piece.bytes().next() {
            Some(b'Y') => (year, 4),
            Some(b'm') => (time.month().into(), 2),
            Some(b'd') => (time.day().into(), 2),
            Some(b'H') => (time.hour().into(), 2),
            Some(b'M') => (time.minute().into(), 2),
            Some(b'S') => (time.second().into(), 2),
            _ => {
                let message = format!(
                    "cannot bucket by `{format}`: a `%` must be followed by Y, m, d, H, M or S"
                );
                return Err(invalid(message).into());
            }
        };
        write!(out, "{number:0width$}{}", &piece[1..])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_timestamp_has_a_date() {
        for (time, expected) in [
            (0, "1970-01-01 00:00:00"),
            (-1, "1969-12-31 23:59:59"),
            (951_827_696_000, "2000-02-29 12:34:56"),
            (-11_670_955_200_000, "1600-02-29 12:00:00"),
            (Timestamp::MAX, "292278994-08-17 07:12:55"),
            (Timestamp::MIN, "-292275055-05-16 16:47:04"),
        ] {
            let mut text = String::new();
            write_time(time, "%Y-%m-%d %H:%M:%S", &mut text).unwrap();
            assert_eq!(text, expected);
        }
    }
}
