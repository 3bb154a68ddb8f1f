//! Cuts a stream of bytes into lines, as they arrive.

use std::{
    io::{self, Read},
    ops::Range,
};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::{block::Chunk, lines::line_break};
use crate::{
    Error,
    connectors::{Compression, errors::invalid},
};

const READ_BYTES: usize = 64 << 10;

/// Where a line of an input ends: before its line break, which may not have been written yet.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) offset: u64,
    /// The line's number, or 0 where lines are not counted.
    pub(super) line: u64,
}

/// The whole lines of one read.
#[derive(Default)]
pub(super) struct SplitLines {
    pub(super) chunk: Chunk,
    /// Where each ends in the input, before that is decoded.
    pub(super) offsets: Vec<u64>,
}

impl SplitLines {
    pub(super) fn push(&mut self, line: &[u8], offset: u64) {
        self.chunk.push(line);
        self.offsets.push(offset);
    }

    /// This many of the lines, or more if that would end within a row.
    pub(super) fn whole(&self, lines: usize) -> usize {
        lines
            + self.offsets[lines..]
                .iter()
                .take_while(|&&end| end == self.offsets[lines - 1])
                .count()
    }

    /// The position after this many of the lines, which must be at least one.
    pub(super) fn position(&self, lines: usize) -> Position {
        Position { offset: self.offsets[lines - 1], line: self.chunk.skipped + lines as u64 }
    }
}

/// Yields the whole lines of each read. A line past the limit is cut off and ends the input, so
/// that whoever checks it refuses it with its number.
pub(super) struct Splitter {
    input: Box<dyn Read + Send>,
    pub(super) name: String,
    /// `None` for any line break.
    pub(super) delimiter: Option<Vec<u8>>,
    pub(super) max_line_bytes: usize,
    encoding: Decoding,
    raw: Vec<u8>,
    /// The start of a line, in UTF-8, and how much of it is known to hold no delimiter.
    partial: Vec<u8>,
    searched: usize,
    /// The last line ended in CR, so an LF may follow that belongs to it.
    after_return: bool,
    /// The offset in the input of the start of `partial`.
    offset: u64,
    /// The input starts at a [`Position`], so its first line must be empty, and is none.
    is_resuming: bool,
    lines: u64,
    ended: bool,
}

enum Decoding {
    /// The bytes so far could be the start of a byte-order mark.
    Unknown(Vec<u8>),
    Utf8,
    Utf16(Decoder),
}

impl Splitter {
    pub(super) fn new(
        input: Box<dyn Read + Send>,
        name: &str,
        delimiter: Option<Vec<u8>>,
        max_line_bytes: usize,
    ) -> Self {
        Self {
            input,
            name: name.to_owned(),
            delimiter,
            max_line_bytes,
            encoding: Decoding::Unknown(Vec::new()),
            raw: vec![0; READ_BYTES],
            partial: Vec::new(),
            searched: 0,
            after_return: false,
            offset: 0,
            is_resuming: false,
            lines: 0,
            ended: false,
        }
    }

    /// Takes the bytes for those after `position`, in an input that begins with `start`.
    pub(super) fn resume(self, start: &[u8], position: Position) -> Self {
        let Position { offset, line: lines } = position;
        Self { encoding: Decoding::of(start).0, offset, is_resuming: true, lines, ..self }
    }

    fn read(&mut self) -> io::Result<()> {
        let count = match self.input.read(&mut self.raw) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => return Ok(()),
            count => count?,
        };
        self.ended = count == 0;
        self.offset += self.encoding.decode(&self.raw[..count], self.ended, &mut self.partial)?;
        Ok(())
    }

    /// The end of the line that starts at `start`, and the start of the next.
    fn gap_after(&self, start: usize) -> Option<Range<usize>> {
        let from = self.searched.max(start);
        let Some(delimiter) = &self.delimiter else {
            return line_break(&self.partial[from..]).map(|gap| from + gap.start..from + gap.end);
        };
        let end = from + memmem::find(&self.partial[from..], delimiter)?;
        let after_return = delimiter == b"\n" && self.partial[start..end].ends_with(b"\r");
        Some(end - usize::from(after_return)..end + delimiter.len())
    }

    fn take_lines(&mut self) -> Result<SplitLines, Error> {
        let mut lines = SplitLines { chunk: Chunk::after(self.lines), offsets: Vec::new() };
        let mut start = usize::from(self.after_return && self.partial.starts_with(b"\n"));
        self.pass(0..start);
        while let Some(gap) = self.gap_after(start) {
            self.take_line(start..gap.start, &mut lines)?;
            start = gap.end;
            self.pass(gap);
        }
        if !self.partial.is_empty() {
            self.after_return = self.delimiter.is_none() && self.partial.ends_with(b"\r");
        }
        self.partial.drain(..start);
        let undecided = self.delimiter.as_ref().map_or(0, Vec::len);
        self.searched = self.partial.len().saturating_sub(undecided);
        self.ended |= self.searched > self.max_line_bytes;
        if self.ended && !self.partial.is_empty() {
            self.take_line(0..self.partial.len(), &mut lines)?;
        }
        self.lines += lines.chunk.lines() as u64;
        Ok(lines)
    }

    #[inline(always)]
    fn take_line(&mut self, line: Range<usize>, lines: &mut SplitLines) -> Result<(), Error> {
        if std::mem::take(&mut self.is_resuming) {
            return if line.is_empty() { Ok(()) } else { Err(self.continued()) };
        }
        self.pass(line.clone());
        lines.push(&self.partial[line], self.offset);
        Ok(())
    }

    /// Moves the offset past a part of `partial`.
    #[inline(always)]
    fn pass(&mut self, part: Range<usize>) {
        self.offset += self.encoding.undecoded_length(&self.partial[part]);
    }

    #[cold]
    fn continued(&self) -> Error {
        let message = format!(
            "cannot read on in {}: the last line that was read, up to byte {}, has become longer \
             since the checkpoint; end it there, or start afresh",
            self.name, self.offset
        );
        invalid(message)
    }
}

impl Iterator for Splitter {
    type Item = Result<SplitLines, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.ended {
            let read = self.read();
            let read = read.map_err(|cause| Error::io(format!("cannot read {}", self.name), cause));
            match read.and_then(|()| self.take_lines()) {
                Ok(lines) if lines.chunk.lines() == 0 => {}
                taken => {
                    self.ended |= taken.is_err();
                    return Some(taken);
                }
            }
        }
        None
    }
}

/// Whether text starts as UTF-16 without a byte-order mark or UTF-32 does. Read as UTF-8, it would
/// be valid and wrong.
pub(super) fn has_wide_start(start: &[u8]) -> bool {
    matches!(start, [0, ..] | [_, 0, ..] | [0xFF, 0xFE, 0, 0, ..])
}

impl Decoding {
    /// That of an input with this start, and the length of its byte-order mark.
    fn of(start: &[u8]) -> (Self, usize) {
        let (encoding, mark) = Encoding::for_bom(start).unwrap_or((UTF_8, 0));
        let utf16 = || Self::Utf16(encoding.new_decoder_without_bom_handling());
        (if encoding == UTF_8 { Self::Utf8 } else { utf16() }, mark)
    }

    #[inline(always)]
    fn undecoded_length(&self, decoded: &[u8]) -> u64 {
        let utf16_bytes = |byte: &u8| match byte {
            0x80..0xC0 => 0,
            0xF0..0xF8 => 4,
            _ => 2,
        };
        match self {
            Self::Utf16(_) => decoded.iter().map(utf16_bytes).sum(),
            _ => decoded.len() as u64,
        }
    }

    /// Returns the length of the byte-order mark, in the call that finds it.
    fn decode(&mut self, mut bytes: &[u8], last: bool, out: &mut Vec<u8>) -> io::Result<u64> {
        match self {
            Self::Utf8 => out.extend_from_slice(bytes),
            Self::Unknown(start) => {
                start.extend_from_slice(bytes);
                if last || !matches!(start[..], [] | [0xEF | 0xFE | 0xFF] | [0xEF, 0xBB]) {
                    if Compression::of(start).is_some() {
                        return Err(io::Error::other(
                            "it is compressed, which only a source's regular files may be",
                        ));
                    } else if has_wide_start(start) {
                        return Err(io::Error::other(
                            "invalid text on line 1, which starts with a zero byte; the input must \
                             be UTF-8, or UTF-16 with a byte-order mark",
                        ));
                    }
                    let start = std::mem::take(start);
                    let (known, mark) = Self::of(&start);
                    *self = known;
                    self.decode(&start[mark..], last, out)?;
                    return Ok(mark as u64);
                }
            }
            Self::Utf16(decoder) => loop {
                let length = out.len();
                out.resize(length + 2 * bytes.len() + 8, 0);
                let (result, read, written) =
                    decoder.decode_to_utf8_without_replacement(bytes, &mut out[length..], last);
                out.truncate(length + written);
                bytes = &bytes[read..];
                match result {
                    DecoderResult::InputEmpty => break,
                    // Never valid in UTF-8, so that the line is refused like any other bad one.
                    DecoderResult::Malformed(..) => out.push(0xFF),
                    DecoderResult::OutputFull => {}
                }
            },
        }
        Ok(0)
    }
}
