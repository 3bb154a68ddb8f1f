//! Reads several layers as one.

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, binary_heap::PeekMut},
    ops::Range,
    sync::Arc,
};

use super::{
    Entry, Layer, Scratch,
    segment::{Blocks, SegmentWriter},
};
use crate::basics::{
    error::{Error, ErrorKind},
    ids::random,
};

/// Each key once and in order, with its entry in the newest layer that has one.
#[derive(Default)]
pub(crate) struct Merge {
    cursors: BinaryHeap<Box<Cursor>>,
    layers: usize,
    /// The key that is being passed.
    key: Vec<u8>,
}

struct Cursor {
    layer: Layer,
    age: usize,
    blocks: Blocks,
    /// Places in the buffer of `blocks`: the current entry's, and that of the rest of its block.
    hash: u32,
    key: Range<usize>,
    is_removal: bool,
    rest: Range<usize>,
}

impl Merge {
    /// The oldest layer comes first.
    pub(crate) fn of(layers: &[Layer]) -> Result<Self, Error> {
        let mut merge = Self::default();
        layers.iter().try_for_each(|layer| merge.add(layer.clone()))?;
        Ok(merge)
    }

    pub(super) fn add(&mut self, layer: Layer) -> Result<(), Error> {
        let blocks = Blocks::new(layer.span(layer.segment()?));
        self.layers += 1;
        let age = usize::MAX - self.layers;
        let mut cursor =
            Cursor { layer, age, blocks, hash: 0, key: 0..0, is_removal: false, rest: 0..0 };
        if cursor.advance()? {
            self.cursors.push(Box::new(cursor));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn peek(&self) -> Option<Entry<'_>> {
        self.cursors.peek().map(|cursor| cursor.entry())
    }

    /// That of the entry after this one in its own layer, to prefetch by.
    #[inline]
    pub(crate) fn likely_next_hash(&self) -> Option<u32> {
        let cursor = self.cursors.peek()?;
        cursor.blocks.buffer[cursor.rest.clone()].first_chunk().copied().map(u32::from_le_bytes)
    }

    /// Passes the entry that `peek` gives, and those that it hides.
    #[inline]
    pub(crate) fn advance(&mut self) -> Result<(), Error> {
        let Some(Entry { hash, key, .. }) = self.cursors.peek().map(|cursor| cursor.entry()) else {
            return Ok(());
        };
        key.clone_into(&mut self.key);
        while let Some(mut first) = self.cursors.peek_mut()
            && first.hash == hash
            && first.entry().key == self.key
        {
            if !first.advance()? {
                PeekMut::pop(first);
            }
        }
        Ok(())
    }

    pub(super) fn width(&self) -> usize {
        self.cursors.len()
    }

    /// Takes out the half of the layers that have the least left.
    pub(super) fn split_off_small(&mut self) -> Self {
        let mut cursors = std::mem::take(&mut self.cursors).into_vec();
        cursors.sort_by_key(|cursor| cursor.blocks.unread.end - cursor.blocks.unread.start);
        self.cursors = cursors.split_off(cursors.len() / 2).into();
        Self { cursors: cursors.into(), ..Self::default() }
    }

    /// Writes all that is left.
    pub(super) fn into_layer(
        mut self,
        scratch: &Arc<Scratch>,
        keeps_removals: bool,
        is_cancelled: impl Fn() -> bool,
    ) -> Result<Layer, Error> {
        let mut entries = 0;
        for Cursor { layer, .. } in self.cursors.iter().map(|cursor| &**cursor) {
            let info = layer.segment()?.info;
            entries += (info.entries as f64 * layer.bytes() as f64 / info.bytes as f64) as usize;
        }
        let mut writer = SegmentWriter::new(scratch, random(), entries)?;
        while let Some(entry) = self.peek() {
            if is_cancelled() {
                return Err(Error::new(ErrorKind::Cancelled, "the merge is not needed any more"));
            } else if keeps_removals || entry.value.is_some() {
                writer.put(entry)?;
            }
            self.advance()?;
        }
        writer.finish().map(Layer::of_segment)
    }
}

impl Cursor {
    #[inline]
    fn entry(&self) -> Entry<'_> {
        let buffer = &self.blocks.buffer;
        let value = (!self.is_removal).then(|| &buffer[self.key.end..self.rest.start]);
        Entry { hash: self.hash, key: &buffer[self.key.clone()], value }
    }

    /// Returns whether there is another entry.
    #[inline]
    fn advance(&mut self) -> Result<bool, Error> {
        loop {
            let mut rest = &self.blocks.buffer[self.rest.clone()];
            let Some(Entry { hash, key, value }) = Entry::read(&mut rest) else {
                match self.blocks.next(self.layer.segment()?)? {
                    Some(block) => self.rest = block,
                    None => return Ok(false),
                }
                continue;
            };
            self.rest.start = self.rest.end - rest.len();
            if hash >= *self.layer.hashes.start() {
                let key_end = self.rest.start - value.map_or(0, <[u8]>::len);
                (self.hash, self.key) = (hash, key_end - key.len()..key_end);
                self.is_removal = value.is_none();
                return Ok(hash <= *self.layer.hashes.end());
            }
        }
    }
}

/// The greatest comes first.
impl Ord for Cursor {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let by_key = || (other.entry().key, other.age).cmp(&(self.entry().key, self.age));
        other.hash.cmp(&self.hash).then_with(by_key)
    }
}

impl PartialOrd for Cursor {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}
