//! What a line is: where it ends, and when it is valid.

use std::{fmt, ops::Range};

use memchr::memchr2;

use super::search::{WIDTH, mask_of, padded};

/// The end of the first line, and the start of the next. A line ends at LF, CRLF or CR.
#[inline]
pub(super) fn line_break(bytes: &[u8]) -> Option<Range<usize>> {
    let end = memchr2(b'\n', b'\r', bytes)?;
    Some(end..end + break_length(bytes, end))
}

/// How many bytes are searched at once.
const PAGE: usize = 2_048;

/// Where each line is. The last needs no line break.
///
/// The breaks of a whole page are listed first, without a branch that depends on the lines'
/// lengths. On short lines that is faster than a `memchr` for each.
pub(super) struct Lines<'a> {
    bytes: &'a [u8],
    start: usize,
    /// The page that has been searched, and the offsets in it of the breaks that are still to come.
    page: Range<usize>,
    breaks: [u16; PAGE + 8],
    unread: Range<usize>,
}

impl<'a> Lines<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, start: 0, page: 0..0, breaks: [0; PAGE + 8], unread: 0..0 }
    }

    /// `USUAL` is how many breaks 64 bytes seldom exceed.
    #[inline(never)]
    fn search_next_page<const USUAL: usize>(&mut self) {
        self.page = self.page.end..self.bytes.len().min(self.page.end + PAGE);
        let (chunks, tail) = self.bytes[self.page.clone()].as_chunks::<WIDTH>();
        let mut count = 0;
        for (index, chunk) in chunks.iter().chain([&padded(tail)]).enumerate() {
            let mut mask = mask_of(chunk, *b"\n\r");
            loop {
                // Writing a few too many costs less than finding out how many there are.
                for offset in &mut self.breaks[count..count + USUAL] {
                    *offset = (WIDTH * index) as u16 + mask.trailing_zeros() as u16;
                    count += usize::from(mask != 0);
                    mask &= mask.wrapping_sub(1);
                }
                if mask == 0 {
                    break;
                }
            }
        }
        self.unread = 0..count;
    }
}

impl Iterator for Lines<'_> {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        loop {
            let start = self.start;
            if let Some(index) = self.unread.next() {
                let end = self.page.start + usize::from(self.breaks[index]);
                // Otherwise this is the LF of a CRLF.
                if end >= start {
                    self.start = end + break_length(self.bytes, end);
                    return Some(start..end);
                }
            } else if self.page.end < self.bytes.len() {
                match PAGE / self.unread.end.max(1) {
                    0..28 => self.search_next_page::<8>(),
                    28..128 => self.search_next_page::<3>(),
                    _ => self.search_next_page::<1>(),
                }
            } else {
                self.start = self.bytes.len();
                return (start < self.start).then_some(start..self.start);
            }
        }
    }
}

#[inline]
fn break_length(bytes: &[u8], at: usize) -> usize {
    1 + usize::from(bytes[at] == b'\r' && bytes.get(at + 1) == Some(&b'\n'))
}

#[derive(Debug)]
pub(super) enum BadLine {
    TooLong { limit: usize },
    NotText { valid_bytes: usize },
}

pub(super) fn text(line: &[u8], limit: usize) -> Result<&str, BadLine> {
    if line.len() > limit {
        return Err(BadLine::TooLong { limit });
    }
    str::from_utf8(line).map_err(|error| BadLine::NotText { valid_bytes: error.valid_up_to() })
}

impl fmt::Display for BadLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLong { limit } => {
                write!(f, "the line is longer than the limit of {limit} bytes")
            }
            Self::NotText { valid_bytes } => write!(
                f,
                "invalid text at byte {} of the line; the input must be UTF-8, or UTF-16 with a \
                 byte-order mark",
                valid_bytes + 1
            ),
        }
    }
}

impl std::error::Error for BadLine {}
