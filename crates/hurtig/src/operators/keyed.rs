//! Keyed inputs: from each record to its key, and from the key to its state.

use std::{borrow::Borrow, sync::Arc};

use serde::Serialize;

use super::{FunctionOperator, late::sample, parts::Cursor};
use crate::{
    basics::{
        codec::FixedEncoder,
        data::{Data, Key},
        error::{Error, Result},
        key_hash::KeyHash,
    },
    flow::{Batch, prefetch_owned},
    functions::{Collector, KeyedContext},
    state::{KeySlot, KeyTable},
};

/// How many keys are looked up together: enough to overlap their cache misses, and few enough that
/// the lines are still there when the records are processed.
pub(super) const LOOK_AHEAD: usize = 256;

/// A user's key selector, applied to whole batches so that it is inlined although its type is
/// hidden. A key is hashed before the shuffle, and only compared after it.
pub(crate) trait KeySelector<K, T>: Send + Sync {
    fn hash(&self, records: &[T], hashes: &mut [KeyHash]) -> Result;
    fn resolve(
        &self,
        records: &[T],
        hashes: &[KeyHash],
        table: &mut KeyTable<K>,
        slots: &mut Vec<KeySlot>,
    );
    /// Like `resolve`, with a guess at each slot, and adds no key.
    fn find(
        &self,
        records: &[T],
        hashes: &[KeyHash],
        guesses: (&KeyTable<K>, &[KeySlot]),
        slots: &mut Vec<Option<KeySlot>>,
    );
    fn key(&self, record: &T) -> K;
    fn encode(&self, record: &T, encoder: &mut FixedEncoder) -> Result<(), Error>;
}

pub(crate) struct OwnedKey<F>(pub(crate) F);

impl<K: Key, T, F: Fn(&T) -> K + Send + Sync> KeySelector<K, T> for OwnedKey<F> {
    fn hash(&self, records: &[T], hashes: &mut [KeyHash]) -> Result {
        hash_all(records, hashes, |record| Ok(KeyHash::of(&self.0(record))?))
    }

    fn resolve(
        &self,
        records: &[T],
        hashes: &[KeyHash],
        table: &mut KeyTable<K>,
        slots: &mut Vec<KeySlot>,
    ) {
        let pairs = records.iter().zip(hashes);
        slots.extend(pairs.map(|(record, &hash)| table.slot_of(hash, self.0(record))));
    }

    fn find(
        &self,
        records: &[T],
        hashes: &[KeyHash],
        (table, guesses): (&KeyTable<K>, &[KeySlot]),
        slots: &mut Vec<Option<KeySlot>>,
    ) {
        let all = records.iter().zip(hashes).zip(guesses);
        slots.extend(all.map(|((record, &hash), &guess)| table.get(hash, &self.0(record), guess)));
    }

    fn key(&self, record: &T) -> K {
        self.0(record)
    }

    fn encode(&self, record: &T, encoder: &mut FixedEncoder) -> Result<(), Error> {
        encoder.put_key::<K, K>(&self.0(record))
    }
}

pub(crate) struct BorrowedKey<T, Q: ?Sized, F>(
    pub(crate) F,
    pub(crate) std::marker::PhantomData<fn(&T) -> &Q>,
);

impl<K, T, Q, F> KeySelector<K, T> for BorrowedKey<T, Q, F>
where
    K: Key + Borrow<Q>,
    Q: ToOwned<Owned = K> + Eq + Serialize + ?Sized,
    F: Fn(&T) -> &Q + Send + Sync,
{
    fn hash(&self, records: &[T], hashes: &mut [KeyHash]) -> Result {
        hash_all(records, hashes, |record| Ok(KeyHash::of(self.0(record))?))
    }

    fn resolve(
        &self,
        records: &[T],
        hashes: &[KeyHash],
        table: &mut KeyTable<K>,
        slots: &mut Vec<KeySlot>,
    ) {
        let pairs = records.iter().zip(hashes);
        slots.extend(pairs.map(|(record, &hash)| table.slot_of_borrowed(hash, self.0(record))));
    }

    fn find(
        &self,
        records: &[T],
        hashes: &[KeyHash],
        (table, guesses): (&KeyTable<K>, &[KeySlot]),
        slots: &mut Vec<Option<KeySlot>>,
    ) {
        let all = records.iter().zip(hashes).zip(guesses);
        slots.extend(all.map(|((record, &hash), &guess)| table.get(hash, self.0(record), guess)));
    }

    fn key(&self, record: &T) -> K {
        self.0(record).to_owned()
    }

    fn encode(&self, record: &T, encoder: &mut FixedEncoder) -> Result<(), Error> {
        encoder.put_key::<K, Q>(self.0(record))
    }
}

/// Replaces the batch's hashes.
pub(super) fn hash_batch<K, T>(selector: &dyn KeySelector<K, T>, batch: &mut Batch<T>) -> Result {
    batch.labels.hashes.resize(batch.records.len(), KeyHash(0));
    selector.hash(&batch.records, &mut batch.labels.hashes)
}

#[inline]
fn hash_all<T>(
    records: &[T],
    hashes: &mut [KeyHash],
    hash: impl Fn(&T) -> Result<KeyHash>,
) -> Result {
    for (record, slot) in records.iter().zip(hashes) {
        *slot = hash(record)?;
    }
    Ok(())
}

impl<F: 'static, K: Key, Out: Send + 'static> FunctionOperator<F, KeyedContext<K>, Out> {
    /// Adds the next input, whose batches have been partitioned by `selector`.
    pub(crate) fn keyed_input<In: Data>(
        mut self,
        selector: Arc<dyn KeySelector<K, In>>,
        callback: impl Fn(&mut F, In, &mut KeyedContext<K>, &mut Collector<Out>) -> Result + 'static,
    ) -> Self {
        self.sorted.iter_mut().for_each(|sorted| sorted.add_port(Arc::clone(&selector)));
        self.batch_input(move |parts, Batch { records, labels }| {
            let mut cursor = Cursor::new(labels);
            let mut records = records.drain(..);
            for (chunk, hashes) in labels.hashes.chunks(LOOK_AHEAD).enumerate() {
                parts.now.forget_arrival();
                prefetch_owned(&mut records, hashes.len());
                parts.ctx.keyed_table().load(hashes, |table, slots| {
                    selector.resolve(records.as_slice(), hashes, table, slots);
                })?;
                let (ctx, heavy_keys) = (&mut parts.ctx, &parts.instance.meter.heavy_keys);
                heavy_keys.observe(hashes, |index| sample(&ctx.keyed_table().loaded_key(index)));
                for (index, record) in records.by_ref().take(hashes.len()).enumerate() {
                    if !cursor.reach(chunk * LOOK_AHEAD + index, parts)? {
                        return Ok(());
                    }
                    parts.ctx.keyed_table().select_loaded(index);
                    callback(&mut parts.function, record, &mut parts.ctx, &mut parts.out)?;
                }
                parts.ctx.keyed_table().release()?;
            }
            cursor.finish(parts)
        })
    }
}
