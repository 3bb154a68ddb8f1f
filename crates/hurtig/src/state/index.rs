//! From a key's hash to its slot.
//!
//! This is a plain linear-probing table, and not a library's, because a batch of look-ups is only
//! fast if their cache lines can be prefetched. It holds no keys, so growing touches none.

use std::{hash::BuildHasher, hint::select_unpredictable};

use branches::prefetch_read_data;

use super::KeySlot;
use crate::basics::key_hash::KeyHash;

const MIN_BUCKETS: usize = 64;

/// In a table that is half full, 24 keys in 25 are this close to their home.
const GUESSED_BUCKETS: usize = 4;

/// A table up to this size is kept sparse: it fits the cache anyway, and a look-up that needs a
/// second probe costs a mispredicted branch.
const SPARSE_BUCKETS: usize = 1 << 18;

#[derive(Clone, Copy)]
struct Bucket {
    hash: KeyHash,
    slot: KeySlot,
}

impl Bucket {
    const VACANT: Self = Self { hash: KeyHash(0), slot: KeySlot::MAX };

    #[inline]
    fn is_vacant(self) -> bool {
        self.slot == KeySlot::MAX
    }
}

pub(super) struct Index {
    /// A power of two of them, at most half of them taken.
    buckets: Vec<Bucket>,
    len: usize,
    shift: u32,
    /// Random and odd. Key hashes are fixed, so without it chosen keys could share a bucket.
    multiplier: u64,
}

/// The vacant bucket at which a search ended.
pub(super) struct Vacancy(usize);

impl Index {
    pub(super) fn new() -> Self {
        let multiplier = foldhash::fast::RandomState::default().hash_one(0) | 1;
        let buckets = vec![Bucket::VACANT; MIN_BUCKETS];
        Self { buckets, len: 0, shift: 64 - MIN_BUCKETS.ilog2(), multiplier }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn home(&self, hash: KeyHash) -> usize {
        (u64::from(hash.0).wrapping_mul(self.multiplier) >> self.shift) as usize
    }

    #[inline]
    fn next(&self, position: usize) -> usize {
        (position + 1) & (self.buckets.len() - 1)
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: KeyHash) {
        prefetch_read_data::<_, 0>(self.buckets.as_ptr().wrapping_add(self.home(hash)));
    }

    /// Nearly always the slot of a key with this hash, if there is one, and found without a branch.
    #[inline]
    pub(super) fn guess(&self, hash: KeyHash) -> KeySlot {
        let first = self.home(hash).min(self.buckets.len() - GUESSED_BUCKETS);
        let buckets = self.buckets[first..][..GUESSED_BUCKETS].iter();
        buckets.fold(0, |slot, own| select_unpredictable(own.hash == hash, own.slot, slot))
    }

    #[inline]
    pub(super) fn prefetch_guess(&self, hash: KeyHash) {
        let home = self.buckets.as_ptr().wrapping_add(self.home(hash));
        prefetch_read_data::<_, 0>(home);
        prefetch_read_data::<_, 0>(home.wrapping_add(GUESSED_BUCKETS - 1));
    }

    /// The first slot with this hash that `is_key` accepts.
    #[inline(always)]
    pub(super) fn find(
        &self,
        hash: KeyHash,
        mut is_key: impl FnMut(KeySlot) -> bool,
    ) -> Result<KeySlot, Vacancy> {
        let mut position = self.home(hash);
        loop {
            let bucket = self.buckets[position];
            if bucket.is_vacant() {
                return Err(Vacancy(position));
            }
            if bucket.hash == hash && is_key(bucket.slot) {
                return Ok(bucket.slot);
            }
            position = self.next(position);
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, Vacancy(position): Vacancy, hash: KeyHash, slot: KeySlot) {
        self.buckets[position] = Bucket { hash, slot };
        self.len += 1;
        if buckets_for(self.len) > self.buckets.len() {
            self.rebuild(|slot| slot);
        }
    }

    /// Removes an entry, and moves back those that it had displaced, so no tombstone is left.
    #[inline]
    pub(super) fn remove(&mut self, hash: KeyHash, slot: KeySlot) {
        let mask = self.buckets.len() - 1;
        let mut hole = self.home(hash);
        while self.buckets[hole].slot != slot {
            hole = self.next(hole);
        }
        let mut position = self.next(hole);
        while !self.buckets[position].is_vacant() {
            let bucket = self.buckets[position];
            let from_home = position.wrapping_sub(self.home(bucket.hash)) & mask;
            if from_home >= position.wrapping_sub(hole) & mask {
                self.buckets[hole] = bucket;
                hole = position;
            }
            position = self.next(position);
        }
        self.buckets[hole] = Bucket::VACANT;
        self.len -= 1;
    }

    /// Keeps the size that its entries needed.
    pub(super) fn clear(&mut self) {
        let size = buckets_for(self.len).next_power_of_two().max(MIN_BUCKETS);
        self.buckets.clear();
        self.buckets.resize(size, Bucket::VACANT);
        self.buckets.shrink_to_fit();
        (self.len, self.shift) = (0, 64 - size.ilog2());
    }

    /// Fits the table to its entries, and renumbers their slots.
    #[cold]
    pub(super) fn rebuild(&mut self, renumber: impl Fn(KeySlot) -> KeySlot) {
        let size = buckets_for(self.len).next_power_of_two().max(MIN_BUCKETS);
        let old = std::mem::replace(&mut self.buckets, vec![Bucket::VACANT; size]);
        self.shift = 64 - size.ilog2();
        for Bucket { hash, slot } in old.into_iter().filter(|bucket| !bucket.is_vacant()) {
            if let Err(Vacancy(position)) = self.find(hash, |_| false) {
                self.buckets[position] = Bucket { hash, slot: renumber(slot) };
            }
        }
    }
}

#[inline]
fn buckets_for(entries: usize) -> usize {
    (entries * 8).min(SPARSE_BUCKETS).max(entries * 2)
}
