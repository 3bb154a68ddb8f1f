//! A [`Summary`] for each key, in a hash table: before the shuffle to shrink it, and after it for good.

use std::{mem, sync::Arc};

use super::{
    Summary,
    look_up::{CHUNK, LookUp, prefetch_start},
    sort_batch,
};
use crate::{
    basics::{
        codec::Scale,
        data::{Data, Key},
        error::Result,
        key_hash::KeyHash,
    },
    flow::{Batch, Operator},
    functions::{Collector, Context, RuntimeContext},
    operators::{FunctionOperator, Hooks, KeySelector, Wiring, keyed::hash_batch},
    spill::{Budget, Reservation, Sorter},
    state::{KeySlot, KeyTable},
};

/// A combiner's table outgrows this, and with it the CPU's cache, only while it halves the records.
const COMBINER_BYTES: usize = 4 << 20;

/// A combiner that has not halved a table's records lets this many times as many pass.
const BYPASS_FACTOR: usize = 32;

struct Summaries<K, T, S: Summary<T>> {
    selector: Arc<dyn KeySelector<K, T>>,
    summary: Arc<S>,
    keys: KeyTable<K>,
    kept: Vec<S::Kept>,
    look_up: LookUp,
    scale: Scale,
    observed: usize,
}

impl<K: Key, T: Data, S: Summary<T>> Summaries<K, T, S> {
    fn new(selector: &Arc<dyn KeySelector<K, T>>, summary: &Arc<S>) -> Self {
        Self {
            selector: Arc::clone(selector),
            summary: Arc::clone(summary),
            keys: KeyTable::new(),
            kept: Vec::new(),
            look_up: LookUp::default(),
            scale: Scale::new(),
            observed: 0,
        }
    }

    fn add(&mut self, Batch { records, labels }: &mut Batch<T>) -> Result {
        let Self { selector, summary, keys, kept, look_up, .. } = self;
        let mut records = records.drain(..);
        for hashes in labels.hashes.chunks(CHUNK) {
            let prefetch =
                |slot| prefetch_start(kept.get(slot as usize..=slot as usize).unwrap_or_default());
            let slots =
                look_up.resolve((&**selector, keys), (records.as_slice(), hashes), prefetch);
            kept.resize_with(keys.slots(), Default::default);
            for (&slot, record) in slots.iter().zip(records.by_ref()) {
                summary.add(&mut kept[slot as usize], record)?;
            }
        }
        // Any key is as likely to be weighed as any other, however many records it has.
        let count = labels.hashes.len().div_ceil(8);
        self.scale.observe(count, |index| {
            let slot = (self.observed + index).wrapping_mul(0x9E37_79B9) % kept.len();
            (keys.key(slot as KeySlot), &kept[slot])
        });
        self.observed += count;
        Ok(())
    }

    /// The table's own memory counts twice, since that which it has outgrown is given back only later.
    fn bytes(&self) -> usize {
        let own = KeyTable::<K>::BYTES_PER_KEY + size_of::<S::Kept>();
        self.kept.len() * (2 * own + self.scale.heap_bytes())
    }

    /// Empties the table, for as long as `take` returns true.
    fn drain(&mut self, mut take: impl FnMut((KeyHash, &K), T) -> Result<bool>) -> Result {
        for (slot, kept) in (0..).zip(self.kept.drain(..)) {
            let Some(key) = self.keys.hash(slot).zip(self.keys.key(slot)) else { continue };
            for record in self.summary.records(kept)? {
                if !take(key, record)? {
                    return Ok(());
                }
            }
        }
        self.keys.clear();
        Ok(())
    }
}

struct Aggregate<K, T, S: Summary<T>> {
    table: Summaries<K, T, S>,
    /// Once the table has been full, this has its records and gets all others. So each key's are still
    /// added in their order.
    overflow: Option<Sorter<T>>,
    memory: Reservation,
    budget: Budget,
    /// Whether it is used again in the next superstep, which then need not grow a table.
    stays: bool,
}

/// Its input is partitioned by the key.
pub(crate) fn open_aggregate<K: Key, T: Data, S: Summary<T>>(
    wiring: Wiring,
    (selector, summary): (&Arc<dyn KeySelector<K, T>>, &Arc<S>),
) -> Result<Box<dyn Operator>> {
    let (budget, stays) = (wiring.instance.budget(), wiring.instance.operator.iteration.is_some());
    let aggregate = wiring.keep_if(stays, 0, || {
        let (table, memory) = (Summaries::new(selector, summary), budget.reserve());
        Aggregate { table, overflow: None, memory, budget, stays }
    })?;
    let operator =
        FunctionOperator::<_, Context, T>::open(wiring, |_: &mut RuntimeContext| Ok(aggregate))?
            .batch_input(|parts, batch| parts.function.borrow_mut().add(batch))
            .hooks(Hooks { finish: |own, _, out| own.borrow_mut().finish(out), ..Hooks::NONE });
    Ok(operator.boxed())
}

impl<K: Key, T: Data, S: Summary<T>> Aggregate<K, T, S> {
    fn add(&mut self, batch: &mut Batch<T>) -> Result {
        if let Some(sorter) = &mut self.overflow {
            return sort_batch(sorter, &*self.table.selector, batch);
        }
        self.table.add(batch)?;
        if !self.memory.resize(self.table.bytes().max(self.memory.bytes())) {
            let sorter = self.overflow.insert(Sorter::new(&self.budget, None));
            let empty = Summaries::new(&self.table.selector, &self.table.summary);
            mem::replace(&mut self.table, empty).drain(|(hash, key), record| {
                Ok(sorter
                    .add(hash, |encoder| encoder.put_key::<K, K>(key), &record)
                    .map(|()| true)?)
            })?;
            // Its memory stays reserved, since the allocator is slow to give that back.
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Collector<T>) -> Result {
        let _memory = (!self.stays).then(|| mem::replace(&mut self.memory, self.budget.reserve()));
        let Some(sorter) = self.overflow.take() else {
            self.table.drain(|_, record| Ok(emit(out, record)))?;
            if !self.stays {
                self.table = Summaries::new(&self.table.selector, &self.table.summary);
            }
            return Ok(());
        };
        let (sorted, summary) = (sorter.finish()?, &self.table.summary);
        let mut groups = sorted.groups()?;
        while groups.position().is_some() && !out.is_stopping() {
            let (mut kept, mut records) = (Default::default(), groups.values());
            records.try_for_each(|record| summary.add(&mut kept, record))?;
            records.check()?;
            out.collect_all(summary.records(kept)?);
            groups.advance()?;
        }
        Ok(())
    }
}

#[inline]
fn emit<T: Send + 'static>(out: &mut Collector<T>, record: T) -> bool {
    out.collect(record);
    !out.is_stopping()
}

struct Combiner<K, T, S: Summary<T>> {
    table: Summaries<K, T, S>,
    /// Those in the table, and how many are yet to pass it by.
    added: usize,
    bypass: usize,
    limit: usize,
    /// For a table that has outgrown its first limit, which it does until that has reached `most`.
    memory: Reservation,
    most: usize,
    stays: bool,
}

/// It is chained to the operator that makes its records.
pub(crate) fn open_combiner<K: Key, T: Data, S: Summary<T>>(
    wiring: Wiring,
    (selector, summary): (&Arc<dyn KeySelector<K, T>>, &Arc<S>),
) -> Result<Box<dyn Operator>> {
    let budget = wiring.instance.budget();
    let (limit, memory) = ((budget.share / 4).min(COMBINER_BYTES), budget.reserve());
    // What it has learnt about its input holds for the next superstep too.
    let (stays, most) = (wiring.instance.operator.iteration.is_some(), budget.share / 4);
    let combiner = wiring.keep_if(stays, 0, || {
        let table = Summaries::new(selector, summary);
        Combiner { table, added: 0, bypass: 0, limit, memory, most, stays }
    })?;
    let operator =
        FunctionOperator::<_, Context, T>::open(wiring, |_: &mut RuntimeContext| Ok(combiner))?
            .batch_input(|parts, batch| parts.function.borrow_mut().add(batch, &mut parts.out))
            .hooks(Hooks { finish: |own, _, out| own.borrow_mut().finish(out), ..Hooks::NONE });
    Ok(operator.boxed())
}

impl<K: Key, T: Data, S: Summary<T>> Combiner<K, T, S> {
    fn add(&mut self, batch: &mut Batch<T>, out: &mut Collector<T>) -> Result {
        if self.bypass > 0 {
            self.bypass = self.bypass.saturating_sub(batch.records.len());
            out.pass_on(&mut batch.records);
            return Ok(());
        }
        self.added += batch.records.len();
        hash_batch(&*self.table.selector, batch)?;
        self.table.add(batch)?;
        if self.table.bytes() > self.limit {
            let (added, pays) = (self.added, 2 * self.table.kept.len() < self.added);
            if pays && self.limit < self.most && self.memory.resize(2 * self.limit) {
                self.limit *= 2;
            } else if 2 * self.flush(out)? > added {
                self.bypass = BYPASS_FACTOR * added;
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Collector<T>) -> Result {
        self.flush(out)?;
        if !self.stays {
            self.table = Summaries::new(&self.table.selector, &self.table.summary);
            self.memory.resize(0);
        }
        Ok(())
    }

    /// Returns how many records it has made.
    fn flush(&mut self, out: &mut Collector<T>) -> Result<usize> {
        let (selector, mut made) = (Arc::clone(&self.table.selector), 0);
        self.table.drain(|(hash, _), record| {
            let mut now = [hash];
            selector.hash(std::slice::from_ref(&record), &mut now)?;
            made += 1;
            if now == [hash] { Ok(emit(out, record)) } else { Err(CHANGED_KEY.into()) }
        })?;
        self.added = 0;
        Ok(made)
    }
}

const CHANGED_KEY: &str =
    "the function has made a record with another key, which would be grouped with that key's";
