//! Entries in the order in which a worker made them. Sorting is left to whoever writes them out.

use branches::prefetch_read_data;

use super::Entry;
use crate::basics::error::Error;

/// One buffer would be copied each time that it grows, and leave the allocator with all the sizes
/// that it has had. Chunks of one size are simply used again.
const CHUNK_BYTES: usize = 256 << 10;

/// How many entries ahead the sorted pass starts to load.
const LOOK_AHEAD: usize = 16;

#[derive(Default)]
pub(crate) struct Changes {
    full: Vec<Vec<u8>>,
    last: Vec<u8>,
    full_bytes: usize,
    entries: usize,
}

/// An entry's chunk, and its offset there.
type Place = (u32, u32);

impl Changes {
    /// A later entry replaces an earlier one with the same key.
    #[inline]
    pub(crate) fn put(&mut self, entry: Entry<'_>) {
        if self.last.len() + entry.max_bytes() > CHUNK_BYTES {
            self.full_bytes += self.last.len();
            let next = Vec::with_capacity(CHUNK_BYTES.max(entry.max_bytes()));
            self.full.push(std::mem::replace(&mut self.last, next));
        }
        entry.write(&mut self.last);
        self.entries += 1;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries == 0
    }

    pub(crate) fn bytes(&self) -> usize {
        self.full_bytes + self.last.len()
    }

    pub(super) fn entries(&self) -> usize {
        self.entries
    }

    pub(super) fn for_each_sorted(
        &self,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let chunks: Vec<&[u8]> = self.full.iter().chain([&self.last]).map(Vec::as_slice).collect();
        let from = |(chunk, offset): Place| &chunks[chunk as usize][offset as usize..];
        let at = |place| Entry::read(&mut from(place)).expect("`put` wrote it");
        let mut order = Vec::with_capacity(self.entries);
        for (index, chunk) in (0..).zip(&chunks) {
            let mut rest = *chunk;
            while let (offset, Some(entry)) = (chunk.len() - rest.len(), Entry::read(&mut rest)) {
                order.push((entry.hash, (index, offset as u32)));
            }
        }
        order.sort_unstable_by_key(|&(hash, _)| hash);
        for equal in order.chunk_by_mut(|a, b| a.0 == b.0).filter(|equal| equal.len() > 1) {
            equal.sort_unstable_by_key(|&(_, place)| (at(place).key, place));
        }
        for (index, &(hash, place)) in order.iter().enumerate() {
            if let Some(&(_, ahead)) = order.get(index + LOOK_AHEAD) {
                prefetch_read_data::<_, 0>(from(ahead).as_ptr());
            }
            let entry = at(place);
            let replaces = |next: &(u32, Place)| next.0 == hash && at(next.1).key == entry.key;
            if !order.get(index + 1).is_some_and(replaces) {
                visit(entry)?;
            }
        }
        Ok(())
    }
}
