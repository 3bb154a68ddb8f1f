//! Which subfolder a record goes to.

use std::{fmt::Write, sync::Arc};

use xxhash_rust::xxh3::xxh3_128;

use crate::{Error, ErrorKind, Result, Time, TimeDomain, Timestamp};

/// The longest name that common file systems take.
const MAX_NAME_BYTES: usize = 255;

const DAY_SECONDS: i64 = 86_400;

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
    Error::new(ErrorKind::Invalid, message)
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
    let (year, month, day) = date(seconds.div_euclid(DAY_SECONDS));
    let of_day = seconds.rem_euclid(DAY_SECONDS);
    let mut pieces = format.split('%');
    out.extend(pieces.next());
    for piece in pieces {
        let (number, width) = match piece.bytes().next() {
            Some(b'Y') => (year, 4),
            Some(b'm') => (month, 2),
            Some(b'd') => (day, 2),
            Some(b'H') => (of_day / 3_600, 2),
            Some(b'M') => (of_day / 60 % 60, 2),
            Some(b'S') => (of_day % 60, 2),
            _ => {
                let message = format!(
                    "cannot bucket by `{format}`: a `%` must be followed by Y, m, d, H, M or S"
                );
                return Err(Error::new(ErrorKind::Invalid, message).into());
            }
        };
        write!(out, "{number:0width$}{}", &piece[1..])?;
    }
    Ok(())
}

/// The year, month and day, so many days after the start of 1970.
fn date(days: i64) -> (i64, i64, i64) {
    // Years are counted from 1 March 2000 on, so that every span ends with its leap day.
    let days = days - 11_017;
    let (mut year, mut days) = (2_000 + days.div_euclid(146_097) * 400, days.rem_euclid(146_097));
    for (years, length, most) in [(100, 36_524, 3), (4, 1_461, 24), (1, 365, 3)] {
        let spans = (days / length).min(most);
        year += spans * years;
        days -= spans * length;
    }
    let mut month = 3;
    for length in [31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31] {
        if days < length {
            break;
        }
        days -= length;
        month += 1;
    }
    if month > 12 { (year + 1, month - 12, days + 1) } else { (year, month, days + 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_follow_the_calendar() {
        let mut days = -135_140;
        for year in 1_600..2_500 {
            let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
            let lengths = [31, 28 + i64::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
            for (month, length) in (1..).zip(lengths) {
                for day in 1..=length {
                    assert_eq!(date(days), (year, month, day));
                    days += 1;
                }
            }
        }
        assert_eq!(date(0), (1_970, 1, 1));
    }
}
