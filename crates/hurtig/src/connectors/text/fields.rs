//! Lines of fields that are separated by white space or by one character.

use std::{ops::Range, str::FromStr};

use super::{digits::integer, search::Split};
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
    fn parse(line: &str, spans: &mut impl Iterator<Item = Range<usize>>) -> Result<Option<Self>>;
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
#[inline(always)]
pub fn fields<T: Fields>(line: &str) -> Result<T> {
    parse_all(line, Words { line, at: 0 }, None)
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
        parse_all(line, Split::new(line, separator as u8), Some(separator))
    } else {
        parse_split(separator, line)
    }
}

#[inline(never)]
fn parse_split<T: Fields>(separator: char, line: &str) -> Result<T> {
    parse_all(line, line.split(separator).map(|field| span_of(field, line)), Some(separator))
}

fn span_of(field: &str, line: &str) -> Range<usize> {
    let start = field.as_ptr().addr() - line.as_ptr().addr();
    start..start + field.len()
}

#[inline(always)]
fn parse_all<T: Fields>(
    line: &str,
    spans: impl Iterator<Item = Range<usize>> + Clone,
    separator: Option<char>,
) -> Result<T> {
    let mut rest = spans.clone();
    match T::parse(line, &mut rest) {
        Ok(Some(parsed)) if rest.next().is_none() => Ok(parsed),
        outcome => Err(bad_line(outcome.err(), T::COUNT, &mut { spans }, separator)),
    }
}

/// A wrong number of fields is the likelier cause of a field that does not parse.
#[cold]
fn bad_line(
    error: Option<BoxError>,
    expected: usize,
    spans: &mut dyn Iterator<Item = Range<usize>>,
    separator: Option<char>,
) -> BoxError {
    let found = spans.count();
    error.filter(|_| found == expected).unwrap_or_else(|| {
        let separator = separator.map_or("white space".into(), |own| format!("{own:?}"));
        format!("expected {expected} fields separated by {separator}, but found {found}").into()
    })
}

/// Where the parts of `split_whitespace` are, which is several times slower on plain ASCII.
#[derive(Clone)]
struct Words<'a> {
    line: &'a str,
    at: usize,
}

impl Iterator for Words<'_> {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        let rest = self.line.as_bytes().get(self.at..).filter(|rest| !rest.is_empty())?;
        let plain = rest.iter().position(|byte| !byte.is_ascii_graphic()).unwrap_or(rest.len());
        if plain > 0 && rest.get(plain).is_none_or(|&byte| byte == b' ') {
            self.at += plain + 1;
            return Some(self.at - plain - 1..self.at - 1);
        }
        first_word(self.line, self.at).inspect(|span| self.at = span.end)
    }
}

#[inline(never)]
fn first_word(line: &str, from: usize) -> Option<Range<usize>> {
    line[from..].split_whitespace().next().map(|field| span_of(field, line))
}

#[inline(always)]
fn field<T: FromStr<Err: Into<BoxError>> + 'static>(
    line: &str,
    span: Range<usize>,
    number: usize,
) -> Result<T> {
    if let Some(integer) = integer(line.as_bytes(), span.clone()) {
        return Ok(integer);
    }
    // Unlike indexing, these are inlined.
    let text = line.split_at(span.end).0.split_at(span.start).1;
    text.parse().map_err(|cause: T::Err| bad_field(number, text, cause.into()))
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
        impl<$($type: FromStr<Err: Into<BoxError>> + 'static),*> Fields for ($($type,)*) {
            const COUNT: usize = $count;

            #[inline(always)]
            fn parse(
                line: &str,
                spans: &mut impl Iterator<Item = Range<usize>>,
            ) -> Result<Option<Self>> {
                Ok(Some(($({
                    let Some(span) = spans.next() else { return Ok(None) };
                    field::<$type>(line, span, $number)?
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
            let words = Words { line: &line, at: 0 }.map(|span| &line[span]);
            assert!(words.eq(line.split_whitespace()));
        }
    }
}
