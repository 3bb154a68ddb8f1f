//! Reads the whole lines that start within a range of a file.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, sync::Arc};

use super::{block::TextFile, lines::line_break};
use crate::{Error, Origin};

/// How much is read past a range, in the hope that its last line ends there.
const OVERHANG: u64 = 1 << 10;

/// A buffer that has grown past this, for one long line, is not kept.
const KEPT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct RangeReader {
    open: Option<(Arc<TextFile>, File)>,
    buffer: Vec<u8>,
}

impl RangeReader {
    /// The lines with their breaks, and where they are. A line that is longer than
    /// `max_line_bytes` is cut off some way past that length.
    pub(super) fn read(
        &mut self,
        file: &Arc<TextFile>,
        range: Range<u64>,
        max_line_bytes: usize,
    ) -> Result<(Origin, &[u8]), Error> {
        self.try_read(file, range, max_line_bytes).map_err(|cause| {
            let path = file.origin.path().display();
            match cause.kind() {
                io::ErrorKind::UnexpectedEof => {
                    Error::io(format!("{path} shrank while it was read"), cause)
                }
                _ => Error::io(format!("cannot read {path}"), cause),
            }
        })
    }

    fn try_read(
        &mut self,
        file: &Arc<TextFile>,
        range: Range<u64>,
        max_line_bytes: usize,
    ) -> io::Result<(Origin, &[u8])> {
        let Self { open, buffer } = self;
        // A block from another process has a copy of the origin, which would count lines anew.
        let (first, handle) = match open.take().filter(|(own, _)| own.origin == file.origin) {
            Some(same) => open.insert(same),
            None => open.insert((Arc::clone(file), File::open(file.origin.path())?)),
        };
        if buffer.len() > KEPT_BYTES {
            *buffer = Vec::new();
        }

        // The byte before the range tells whether a line starts with it.
        let base = range.start.saturating_sub(1).max(file.text.start);
        let (own, whole) = ((range.end - base) as usize, (file.text.end - base) as usize);
        let mut filled = (range.end + OVERHANG - base).min(whole as u64) as usize;
        let fill = |buffer: &mut Vec<u8>, part: Range<usize>| {
            buffer.resize(buffer.len().max(part.end), 0);
            handle.read_exact_at(&mut buffer[part.clone()], base + part.start as u64)
        };
        fill(buffer, 0..filled)?;
        let start = if range.start == base {
            0
        } else {
            line_break(&buffer[..filled]).map_or(own, |gap| gap.end)
        };
        if start >= own {
            return Ok((file.origin.clone(), &[]));
        }

        let mut searched = own - 1;
        let end = loop {
            match line_break(&buffer[searched..filled]) {
                Some(gap) => break searched + gap.end,
                None if filled == whole || filled - own > max_line_bytes => break filled,
                None => searched = filled,
            }
            filled = whole.min(filled + (filled - own));
            fill(buffer, searched..filled)?;
        };
        Ok((first.origin.from_offset(base + start as u64), &buffer[start..end]))
    }
}
