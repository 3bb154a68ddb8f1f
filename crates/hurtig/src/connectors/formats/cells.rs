//! The syntax of a CSV row: that of RFC 4180, and spaces around a value do not count.
//!
//! A quote matters only at the start of a value, so `5" disk` is plain text.

use std::borrow::Cow;

use memchr::memchr;
use smallvec::SmallVec;

pub(super) type Cells<'a> = SmallVec<[Cow<'a, str>; 8]>;

/// A row that starts with this and has nothing else is a record, and not an empty row.
pub(super) const EMPTY_RECORD: &str = "\"\"";

/// The error is the number of a column whose quotes are wrong.
#[inline]
pub(super) fn split(row: &str, separator: u8) -> Result<Cells<'_>, usize> {
    let (bytes, mut cells, mut start) = (row.as_bytes(), Cells::new(), 0);
    loop {
        start = skip_spaces(bytes, start, separator);
        let end = if bytes.get(start) == Some(&b'"') {
            let close = closing_quote(bytes, start + 1).ok_or(cells.len() + 1)?;
            let text = &row[start + 1..close];
            let has_quotes = memchr(b'"', text.as_bytes()).is_some();
            cells.push(if has_quotes { text.replace("\"\"", "\"").into() } else { text.into() });
            skip_spaces(bytes, close + 1, separator)
        } else {
            let end = next_separator(bytes, start, separator);
            cells.push(row[start..end].trim_ascii_end().into());
            end
        };
        match bytes.get(end) {
            None => return Ok(cells),
            Some(&next) if next == separator => start = end + 1,
            Some(_) => return Err(cells.len()),
        }
    }
}

/// Whether the row goes on in the next line.
pub(crate) fn ends_in_quotes(line: &[u8], separator: u8, starts_in_quotes: bool) -> bool {
    let (mut at, mut is_quoted) = (0, starts_in_quotes);
    loop {
        if !is_quoted {
            at = skip_spaces(line, at, separator);
            is_quoted = line.get(at) == Some(&b'"');
            at += usize::from(is_quoted);
        }
        if std::mem::take(&mut is_quoted) {
            let Some(close) = closing_quote(line, at) else { return true };
            at = close;
        }
        at = next_separator(line, at, separator) + 1;
        if at > line.len() {
            return false;
        }
    }
}

#[inline]
fn skip_spaces(bytes: &[u8], from: usize, separator: u8) -> usize {
    let is_space = |byte: &&u8| matches!(byte, b' ' | b'\t') && **byte != separator;
    from + bytes[from..].iter().take_while(is_space).count()
}

#[inline]
fn next_separator(bytes: &[u8], from: usize, separator: u8) -> usize {
    memchr(separator, &bytes[from..]).map_or(bytes.len(), |at| from + at)
}

fn closing_quote(bytes: &[u8], mut from: usize) -> Option<usize> {
    loop {
        let quote = from + memchr(b'"', &bytes[from..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

/// Whether a spreadsheet would take the text for a formula, but for any apostrophes in front. Such
/// text is written with one more, and read with one less.
#[inline]
pub(super) fn is_like_formula(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}
