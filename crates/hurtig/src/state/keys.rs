//! The keys that have state, and their slots.

use std::{borrow::Borrow, mem, num::NonZeroU32};

use branches::prefetch_read_data;

use super::{
    column::{Room, keep_only},
    index::{Index, Vacancy},
};
use crate::{
    basics::{
        codec::{Dictionary, FixedEncoder},
        data::Key,
        error::Error,
        key_hash::KeyHash,
    },
    flow::{has_pointees, prefetch_pointees},
};

/// The row of a key in every column of state.
pub(crate) type KeySlot = u32;

/// With fewer slots, the keys or the state are in the CPU's cache, and prefetching only costs.
/// Keys get by without it for longer, because the look-ups of a batch overlap anyway.
const CACHED_KEYS: usize = 131_072;
const CACHED_STATE: usize = 16_384;
const CACHED_TEXTS: usize = 2_048;

/// Compacting a smaller table would save too little.
const MIN_COMPACTED_SLOTS: usize = 4_096;

pub(crate) struct KeyTable<K> {
    index: Index,
    /// Each with its hash, which is odd and so leaves room for the `None`.
    keys: Vec<Option<(K, NonZeroU32)>>,
    free: Vec<KeySlot>,
    guesses: Vec<KeySlot>,
}

impl<K> KeyTable<K> {
    /// With its share of an index that is between a quarter and half full.
    pub(crate) const BYTES_PER_KEY: usize = size_of::<Option<(K, NonZeroU32)>>() + 32;

    pub(crate) fn new() -> Self {
        Self { index: Index::new(), keys: Vec::new(), free: Vec::new(), guesses: Vec::new() }
    }

    /// One more than the greatest slot.
    pub(crate) fn slots(&self) -> usize {
        self.keys.len()
    }

    pub(crate) fn state_exceeds_cache(&self) -> bool {
        self.slots() > CACHED_STATE
    }

    #[inline]
    pub(crate) fn key(&self, slot: KeySlot) -> Option<&K> {
        self.keys[slot as usize].as_ref().map(|(key, _)| key)
    }

    pub(crate) fn hash(&self, slot: KeySlot) -> Option<KeyHash> {
        self.keys.get(slot as usize)?.as_ref().map(|(_, hash)| KeyHash(hash.get()))
    }

    /// Starts to load what the look-ups of these hashes will read.
    pub(super) fn prefetch(&mut self, hashes: &[KeyHash]) {
        if self.slots() > CACHED_TEXTS && self.has_pointees() {
            let mut guesses = mem::take(&mut self.guesses);
            self.guess(hashes, &mut guesses, |_| {});
            for &slot in &guesses {
                if let Some(Some((key, _))) = self.keys.get_mut(slot as usize) {
                    prefetch_pointees(key);
                }
            }
            self.guesses = guesses;
        } else if self.slots() > CACHED_KEYS {
            hashes.iter().for_each(|&hash| self.index.prefetch(hash));
            for &hash in hashes {
                if let Ok(slot) = self.index.find(hash, |_| true) {
                    prefetch_read_data::<_, 0>(self.keys.as_ptr().wrapping_add(slot as usize));
                }
            }
        }
    }

    /// Whether comparing a key, as a `String` does, reads memory that it owns.
    fn has_pointees(&mut self) -> bool {
        self.keys.iter_mut().take(16).flatten().next().is_some_and(|(key, _)| has_pointees(key))
    }

    pub(super) fn prefetch_keys(&self, slots: &[KeySlot]) {
        super::column::prefetch(&self.keys, slots);
    }

    /// The slot of a key, which is given one if it has none.
    #[inline(always)]
    pub(crate) fn slot_of(&mut self, hash: KeyHash, key: K) -> KeySlot
    where
        K: Eq,
    {
        self.find(hash, &key).unwrap_or_else(|vacancy| self.insert(vacancy, hash, key))
    }

    /// Like [`Self::slot_of`], and copies the key only if it is new.
    #[inline(always)]
    pub(crate) fn slot_of_borrowed<Q>(&mut self, hash: KeyHash, key: &Q) -> KeySlot
    where
        Q: Eq + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
    {
        self.find(hash, key).unwrap_or_else(|vacancy| self.insert(vacancy, hash, key.to_owned()))
    }

    pub(super) fn existing_slot(&self, hash: KeyHash, key: &K) -> Option<KeySlot>
    where
        K: Eq,
    {
        self.find(hash, key).ok()
    }

    #[inline(always)]
    fn find<Q: Eq + ?Sized>(&self, hash: KeyHash, key: &Q) -> Result<KeySlot, Vacancy>
    where
        K: Borrow<Q>,
    {
        self.index.find(hash, |slot| self.key(slot).is_some_and(|own| own.borrow() == key))
    }

    /// Lists a likely slot for each hash, and starts to load its key and what `prefetch` does.
    #[inline]
    pub(crate) fn guess(
        &self,
        hashes: &[KeyHash],
        slots: &mut Vec<KeySlot>,
        prefetch: impl Fn(KeySlot),
    ) {
        hashes.iter().for_each(|&hash| self.index.prefetch_guess(hash));
        slots.clear();
        slots.extend(hashes.iter().map(|&hash| {
            let slot = self.index.guess(hash);
            prefetch_read_data::<_, 0>(self.keys.as_ptr().wrapping_add(slot as usize));
            prefetch(slot);
            slot
        }));
    }

    /// The slot of a key, if it has one. It is probably the `guess`.
    #[inline(always)]
    pub(crate) fn get<Q: Eq + ?Sized>(
        &self,
        hash: KeyHash,
        key: &Q,
        guess: KeySlot,
    ) -> Option<KeySlot>
    where
        K: Borrow<Q>,
    {
        match self.keys.get(guess as usize) {
            Some(Some((own, _))) if own.borrow() == key => Some(guess),
            _ => self.find(hash, key).ok(),
        }
    }

    /// Keeps the memory.
    pub(crate) fn clear(&mut self) {
        self.keys.clear();
        self.free.clear();
        self.index.clear();
    }

    #[inline(never)]
    fn insert(&mut self, vacancy: Vacancy, hash: KeyHash, key: K) -> KeySlot {
        let slot = self.free.pop().unwrap_or_else(|| {
            let slot = KeySlot::try_from(self.keys.len()).ok().filter(|&slot| slot < KeySlot::MAX);
            self.keys.push(None);
            slot.expect("one instance holds at most 4 billion keys")
        });
        self.keys[slot as usize] = Some((key, NonZeroU32::MIN | hash.0));
        self.index.insert(vacancy, hash, slot);
        slot
    }

    /// Frees a slot, unless it is free already.
    #[inline]
    pub(super) fn release(&mut self, slot: KeySlot) {
        if let Some((_, hash)) = self.keys[slot as usize].take() {
            self.index.remove(KeyHash(hash.get()), slot);
            self.free.push(slot);
        }
    }

    /// If most slots are free, closes the gaps and returns the old slots in their new order.
    pub(super) fn compact(&mut self) -> Option<Vec<KeySlot>> {
        if self.slots() < MIN_COMPACTED_SLOTS || self.index.len() * 8 > self.slots() {
            return None;
        }
        let mut kept = Vec::with_capacity(self.index.len());
        let mut renumbered = vec![0; self.slots()];
        for (slot, _) in self.keys.iter().enumerate().filter(|(_, key)| key.is_some()) {
            renumbered[slot] = kept.len() as KeySlot;
            kept.push(slot as KeySlot);
        }
        self.index.rebuild(|slot| renumbered[slot as usize]);
        self.keys.retain(Option::is_some);
        self.keys.shrink_to_fit();
        self.free = Vec::new();
        Some(kept)
    }
}

/// A [`KeyTable`] of any type.
pub(super) trait AnyKeys {
    fn slots(&self) -> usize;
    fn len(&self) -> usize;
    fn slot_bytes(&self) -> usize;
    fn is_flat(&self) -> bool;
    fn prefetch(&self, slots: &[KeySlot]);
    fn prefetch_hash(&self, hash: KeyHash);
    /// Writes a slot's key and returns its hash, unless the slot is free.
    fn write(&self, slot: KeySlot, encoder: &mut FixedEncoder) -> Result<Option<KeyHash>, Error>;
    /// The slot of the key that these bytes hold.
    fn read(&mut self, bytes: &[u8], dictionary: &Dictionary) -> Result<KeySlot, Error>;
    /// Keeps only these slots, renumbered in this order.
    fn keep_only(&mut self, kept: &[KeySlot]);
}

impl<K: Key> AnyKeys for KeyTable<K> {
    fn slots(&self) -> usize {
        self.slots()
    }

    fn len(&self) -> usize {
        self.index.len()
    }

    fn prefetch(&self, slots: &[KeySlot]) {
        self.prefetch_keys(slots);
    }

    fn prefetch_hash(&self, hash: KeyHash) {
        self.index.prefetch(hash);
    }

    fn is_flat(&self) -> bool {
        !mem::needs_drop::<K>()
    }

    fn slot_bytes(&self) -> usize {
        size_of::<Option<(K, NonZeroU32)>>()
    }

    fn write(&self, slot: KeySlot, encoder: &mut FixedEncoder) -> Result<Option<KeyHash>, Error> {
        let Some((key, hash)) = &self.keys[slot as usize] else { return Ok(None) };
        encoder.put_key::<K, K>(key).map(|()| Some(KeyHash(hash.get())))
    }

    fn read(&mut self, mut bytes: &[u8], dictionary: &Dictionary) -> Result<KeySlot, Error> {
        let key: K = dictionary.take(&mut bytes)?;
        Ok(self.slot_of(KeyHash::of(&key).map_err(Error::invalid)?, key))
    }

    fn keep_only(&mut self, kept: &[KeySlot]) {
        keep_only(&mut self.keys, kept, Room::Keep);
        self.free.clear();
        self.index.clear();
        for (slot, hash) in
            (0..).zip(&self.keys).filter_map(|(slot, key)| Some((slot, key.as_ref()?.1)))
        {
            if let Err(vacancy) = self.index.find(KeyHash(hash.get()), |_| false) {
                self.index.insert(vacancy, KeyHash(hash.get()), slot);
            }
        }
    }
}
