//! Entries in the order in which a worker made them. Sorting is left to whoever writes them out.

use branches::prefetch_read_data;

use super::Entry;
use crate::basics::error::Error;

/// How many entries ahead the sorted pass starts to load.
const LOOK_AHEAD: usize = 16;

#[derive(Default)]
pub(crate) struct Changes {
    bytes: Vec<u8>,
    entries: usize,
}

impl Changes {
    /// A later entry replaces an earlier one with the same key.
    #[inline]
    pub(crate) fn put(&mut self, entry: Entry<'_>) {
        entry.write(&mut self.bytes);
        self.entries += 1;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries == 0
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn entries(&self) -> usize {
        self.entries
    }

    pub(super) fn for_each_sorted(
        &self,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let at = |offset: usize| Entry::read(&mut &self.bytes[offset..]).expect("`put` wrote it");
        let (mut order, mut rest) = (Vec::with_capacity(self.entries), &self.bytes[..]);
        while let (offset, Some(entry)) = (self.bytes.len() - rest.len(), Entry::read(&mut rest)) {
            order.push((entry.hash, offset));
        }
        order.sort_unstable_by_key(|&(hash, _)| hash);
        for equal in order.chunk_by_mut(|a, b| a.0 == b.0).filter(|equal| equal.len() > 1) {
            equal.sort_unstable_by_key(|&(_, offset)| (at(offset).key, offset));
        }
        for (index, &(hash, offset)) in order.iter().enumerate() {
            if let Some(&(_, ahead)) = order.get(index + LOOK_AHEAD) {
                prefetch_read_data::<_, 0>(&self.bytes[ahead]);
            }
            let entry = at(offset);
            let replaces = |next: &(u32, usize)| next.0 == hash && at(next.1).key == entry.key;
            if !order.get(index + 1).is_some_and(replaces) {
                visit(entry)?;
            }
        }
        Ok(())
    }
}
