//! The unit in which text is dealt to the workers.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Origin, connectors::formats::Layout};

#[derive(Serialize, Deserialize)]
pub(super) enum Block {
    /// The lines of a UTF-8 file that start within a range of bytes.
    Range { file: Arc<TextFile>, bytes: Range<u64> },
    /// Lines of an input that can only be read from start to end.
    Chunk { input: Arc<str>, chunk: Chunk },
}

#[derive(Serialize, Deserialize)]
pub(super) struct TextFile {
    pub(super) origin: Origin,
    /// From after the byte-order mark to where the file ended when it was first opened.
    pub(super) text: Range<u64>,
}

/// Consecutive lines, without their ends. They are not yet known to be valid text.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Chunk {
    /// How many lines come before these.
    pub(super) skipped: u64,
    /// Set if they are rows of CSV.
    pub(super) layout: Option<Arc<Layout>>,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Chunk {
    pub(super) fn after(skipped: u64) -> Self {
        Self { skipped, ..Self::default() }
    }

    pub(super) fn push(&mut self, line: &[u8]) {
        self.bytes.extend_from_slice(line);
        self.ends.push(self.bytes.len());
    }

    pub(super) fn text(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn lines(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len() + self.lines()
    }

    /// A copy of some of the lines.
    pub(super) fn slice(&self, lines: Range<usize>) -> Self {
        let offset = |line: usize| line.checked_sub(1).map_or(0, |before| self.ends[before]);
        let start = offset(lines.start);
        Self {
            skipped: self.skipped + lines.start as u64,
            layout: self.layout.clone(),
            bytes: self.bytes[start..offset(lines.end)].to_vec(),
            ends: self.ends[lines].iter().map(|end| end - start).collect(),
        }
    }

    /// Where each line is in [`Self::text`].
    pub(super) fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end)..end))
    }

    /// Each line, after its number.
    pub(super) fn numbered(&self) -> impl Iterator<Item = (u64, &[u8])> {
        (self.skipped + 1..).zip(self.spans().map(|span| &self.bytes[span]))
    }
}
