//! Lines of fields that are separated by white space or by one character.

use std::{iter, str::FromStr};

use super::search::Split;
use crate::{BoxError, Error, ErrorKind, Result, connectors::errors::abridged};

/// A tuple of up to twelve types that implement [`FromStr`].
#[diagnostic::on_unimplemented(
    message = "a line cannot be parsed into `{Self}`",
    note = "`fields` gives a tuple of types that implement `FromStr`, such as `(String, i64)`"
)]
pub trait Fields: Sized {
    #[doc(hidden)]
    const COUNT: usize;

    #[doc(hidden)]
    fn parse<'a>(texts: &mut impl Iterator<Item = &'a str>) -> Result<Option<Self>>;
}

/// Splits a line at white space, and parses each field into its type in the tuple.
///
/// ```
/// use hurtig::connectors::fields;
///
/// let (name, count): (String, u32) = fields(" tea\t3 ")?;
/// assert_eq!((name.as_str(), count), ("tea", 3));
/// let error = fields::<(String, u32)>("green tea 3").unwrap_err();
/// assert_eq!(error.to_string(), "expected 2 fields separated by white space, but found 3");
/// # Ok::<(), hurtig::BoxError>(())
/// ```
pub fn fields<T: Fields>(line: &str) -> Result<T> {
    let mut rest = line;
    parse_all(iter::from_fn(move || next_field(&mut rest)), None)
}

/// Splits a line at each `separator`, and parses each field into its type in the tuple.
///
/// A field may be empty, and keeps its spaces and quotes. A line of nothing but tabs is blank, so a
/// text source's `parse` skips it. For a table as people save it, see
/// [`Format::csv`](crate::connectors::Format::csv).
///
/// ```
/// use hurtig::connectors::fields_separated_by;
///
/// let (name, note, count): (String, String, u32) = fields_separated_by('|', "green tea||3")?;
/// assert_eq!((name.as_str(), note.as_str(), count), ("green tea", "", 3));
/// let error = fields_separated_by::<(String, u32)>('¦', "tea¦3¦").unwrap_err();
/// assert_eq!(error.to_string(), "expected 2 fields separated by '¦', but found 3");
/// # Ok::<(), hurtig::BoxError>(())
/// ```
#[inline(always)]
pub fn fields_separated_by<T: Fields>(separator: char, line: &str) -> Result<T> {
    if separator.is_ascii() {
        parse_all(Split::new(line, separator as u8), Some(separator))
    } else {
        parse_all(line.split(separator), Some(separator))
    }
}

#[inline(always)]
fn parse_all<'a, T: Fields>(
    texts: impl Iterator<Item = &'a str> + Clone,
    separator: Option<char>,
) -> Result<T> {
    let mut rest = texts.clone();
    match T::parse(&mut rest) {
        Ok(Some(parsed)) if rest.next().is_none() => Ok(parsed),
        outcome => Err(bad_line(outcome.err(), T::COUNT, &mut { texts }, separator)),
    }
}

/// A wrong number of fields is the likelier cause of a field that does not parse.
#[cold]
fn bad_line(
    error: Option<BoxError>,
    expected: usize,
    texts: &mut dyn Iterator<Item = &str>,
    separator: Option<char>,
) -> BoxError {
    let found = texts.count();
    error.filter(|_| found == expected).unwrap_or_else(|| {
        let separator = separator.map_or("white space".into(), |own| format!("{own:?}"));
        format!("expected {expected} fields separated by {separator}, but found {found}").into()
    })
}

/// Like a step of `split_whitespace`, which is several times slower on plain ASCII.
#[inline]
fn next_field<'a>(rest: &mut &'a str) -> Option<&'a str> {
    if rest.is_empty() {
        return None;
    }
    let plain = rest.bytes().position(|byte| !byte.is_ascii_graphic()).unwrap_or(rest.len());
    let (field, after) = rest.split_at(plain);
    let (field, after) = match after.strip_prefix(' ').or(after.is_empty().then_some(after)) {
        Some(after) if plain > 0 => (field, after),
        _ => {
            let text = rest.trim_start();
            text.split_once(char::is_whitespace).unwrap_or((text, ""))
        }
    };
    *rest = after;
    (!field.is_empty()).then_some(field)
}

#[cold]
fn bad_field(number: usize, text: &str, cause: BoxError) -> BoxError {
    let message = format!("field {number}, `{}`", abridged(text));
    Error::new(ErrorKind::Function, message).caused_by(cause).into()
}

macro_rules! tuples {
    ([$($done:ident $number:literal)*]) => {};
    ([$($done:ident $number:literal)*] $next:ident $count:literal $($rest:tt)*) => {
        tuples!(@one $count: $($done $number)* $next $count);
        tuples!([$($done $number)* $next $count] $($rest)*);
    };
    (@one $count:literal: $($type:ident $number:literal)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($type: FromStr<Err: Into<BoxError>>),*> Fields for ($($type,)*) {
            const COUNT: usize = $count;

            #[inline(always)]
            fn parse<'a>(texts: &mut impl Iterator<Item = &'a str>) -> Result<Option<Self>> {
                Ok(Some(($({
                    let Some(text) = texts.next() else { return Ok(None) };
                    text.parse::<$type>().map_err(|cause| bad_field($number, text, cause.into()))?
                },)*)))
            }
        }
    };
}

tuples!([] A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I 9 J 10 K 11 L 12);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_line_is_split_as_the_standard_library_does() {
        let characters = ['a', 'å', ' ', '\t', '\u{b}', '\u{a0}', '\0'];
        for number in 0..characters.len().pow(5) {
            let digit = |place| characters[number / characters.len().pow(place) % characters.len()];
            let line = String::from_iter((0..5).map(digit));
            let mut rest = &*line;
            assert!(iter::from_fn(|| next_field(&mut rest)).eq(line.split_whitespace()));
        }
    }
}
