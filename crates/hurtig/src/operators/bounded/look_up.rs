//! Finds the slots of a few keys at a time, in passes whose cache misses overlap.

use branches::prefetch_read_data;

use crate::{
    basics::key_hash::KeyHash,
    operators::KeySelector,
    state::{KeySlot, KeyTable},
};

/// What these keys need of a table's index, keys and values fits the CPU's first cache.
pub(super) const CHUNK: usize = 128;

/// Starts to load the first two cache lines of these, since even one small value may lie across both.
#[inline]
pub(super) fn prefetch_start<T>(values: &[T]) {
    let start = values.as_ptr().cast::<u8>();
    prefetch_read_data::<_, 0>(start);
    prefetch_read_data::<_, 0>(start.wrapping_add(size_of_val(values).saturating_sub(1).min(64)));
}

#[derive(Default)]
pub(super) struct LookUp {
    found: Vec<Option<KeySlot>>,
    slots: Vec<KeySlot>,
}

impl LookUp {
    /// `prefetch` is shown the slots that will probably be wanted.
    #[inline]
    pub(super) fn find<K, T>(
        &mut self,
        (selector, keys): (&dyn KeySelector<K, T>, &KeyTable<K>),
        (records, hashes): (&[T], &[KeyHash]),
        prefetch: impl Fn(KeySlot),
    ) -> &[Option<KeySlot>] {
        keys.guess(hashes, &mut self.slots, prefetch);
        self.found.clear();
        selector.find(&records[..hashes.len()], hashes, (keys, &self.slots), &mut self.found);
        &self.found
    }

    /// Gives new keys a slot.
    #[inline]
    pub(super) fn resolve<K, T>(
        &mut self,
        (selector, keys): (&dyn KeySelector<K, T>, &mut KeyTable<K>),
        (records, hashes): (&[T], &[KeyHash]),
        prefetch: impl Fn(KeySlot),
    ) -> &[KeySlot] {
        if !keys.state_exceeds_cache() {
            self.slots.clear();
            selector.resolve(records, hashes, keys, &mut self.slots);
            return &self.slots;
        }
        self.find((selector, keys), (records, hashes), prefetch);
        self.slots.clear();
        for (at, &found) in self.found.iter().enumerate() {
            match found {
                Some(slot) => self.slots.push(slot),
                None => {
                    selector.resolve(&records[at..=at], &hashes[at..=at], keys, &mut self.slots)
                }
            }
        }
        &self.slots
    }
}
