//! The equi-join. One input is *built* into a table, and the other waits for that and then *probes* it.
//!
//! If the table outgrows its memory, both inputs are sorted by key and merged instead.

use std::{cell::RefCell, mem, rc::Rc, sync::Arc};

use branches::prefetch_read_data;

use super::{
    group::Held,
    look_up::{CHUNK, LookUp, prefetch_start},
    sort_batch,
};
use crate::{
    basics::{
        codec::Scale,
        data::{Data, Key},
        error::Result,
    },
    flow::{Batch, Operator},
    functions::{Collector, Context, RuntimeContext},
    operators::{FunctionOperator, Hooks, KeySelector, Wiring, keyed::hash_batch},
    spill::{Budget, Reservation, Sorted, pair_up},
    state::{KeySlot, KeyTable},
};

pub(crate) struct JoinRules<K, P, B, F> {
    pub(crate) probe_key: Arc<dyn KeySelector<K, P>>,
    pub(crate) build_key: Arc<dyn KeySelector<K, B>>,
    /// Whether the records without a partner have a result too: those that probe, and those built.
    pub(crate) keeps_single: [bool; 2],
    /// Whether the table is built in the first superstep for all.
    pub(crate) table_stays: bool,
    /// If so, the records have not been hashed on their way.
    pub(crate) is_broadcast: bool,
    /// Gets at least one record.
    pub(crate) join: F,
}

struct Table<K, B> {
    keys: KeyTable<K>,
    /// While it is built, each row with its key.
    gathered: Vec<(KeySlot, B)>,
    /// From then on, the rows in the order of their keys, and where each key's begin.
    rows: Vec<B>,
    starts: Vec<u32>,
    memory: Reservation,
    scale: Scale,
    look_up: LookUp,
    overflow: Option<Held<B>>,
}

struct Join<K, P, B, F> {
    rules: Arc<JoinRules<K, P, B, F>>,
    table: Rc<RefCell<Table<K, B>>>,
    /// By slot, if the rows without a partner are wanted.
    is_matched: Vec<bool>,
    look_up: LookUp,
    /// Those that wait because the table has overflowed.
    probes: Held<P>,
    budget: Budget,
    is_in_iteration: bool,
}

pub(crate) fn open_join<K: Key, P: Data, B: Data, U: Send + 'static, F>(
    wiring: Wiring,
    rules: &Arc<JoinRules<K, P, B, F>>,
) -> Result<Box<dyn Operator>>
where
    F: Fn(Option<&P>, Option<&B>) -> U + 'static,
{
    let budget = wiring.instance.budget();
    let is_in_iteration = wiring.instance.operator.iteration.is_some();
    let table = wiring.keep_if(is_in_iteration, 0, || Table::new(&budget))?;
    let (rules, probes) = (Arc::clone(rules), Held::new(&budget.divided(2), None));
    let join = Join {
        rules,
        table,
        is_matched: Vec::new(),
        look_up: LookUp::default(),
        probes,
        budget,
        is_in_iteration,
    };
    let operator =
        FunctionOperator::<_, Context, U>::open(wiring, |_: &mut RuntimeContext| Ok(join))?
            .batch_input(|parts, batch| parts.function.probe(batch, &mut parts.out))
            .batch_input(|parts, batch| {
                let Join { rules, table, budget, .. } = &parts.function;
                rules.is_broadcast.then(|| hash_batch(&*rules.build_key, batch)).transpose()?;
                table.borrow_mut().add(&*rules.build_key, batch, budget)
            })
            .hooks(Hooks { finish: |own, _, out| own.finish(out), ..Hooks::NONE });
    Ok(operator.boxed())
}

impl<K: Key, B: Data> Table<K, B> {
    fn new(budget: &Budget) -> Self {
        let ((gathered, rows, starts, look_up), memory) = (Default::default(), budget.reserve());
        Self {
            keys: KeyTable::new(),
            gathered,
            rows,
            starts,
            memory,
            look_up,
            scale: Scale::new(),
            overflow: None,
        }
    }

    fn add(
        &mut self,
        selector: &dyn KeySelector<K, B>,
        batch: &mut Batch<B>,
        budget: &Budget,
    ) -> Result {
        if let Some(held) = &mut self.overflow {
            return sort_batch(held.sorter(), selector, batch);
        }
        let (Batch { records, labels }, keys_before) = (batch, self.keys.slots());
        let row_bytes = self.scale.weigh(records) + records.len() * size_of::<(KeySlot, [B; 0])>();
        let mut records = records.drain(..);
        for hashes in labels.hashes.chunks(CHUNK) {
            let slots = self.look_up.resolve(
                (selector, &mut self.keys),
                (records.as_slice(), hashes),
                |_| {},
            );
            self.gathered.extend(slots.iter().copied().zip(records.by_ref()));
        }
        // A key is taken to point to no more than its row does.
        let key_heap = usize::from(mem::needs_drop::<K>()) * self.scale.heap_bytes();
        let key_bytes =
            (self.keys.slots() - keys_before) * (KeyTable::<K>::BYTES_PER_KEY + 4 + key_heap);
        if !self.memory.grow(row_bytes + key_bytes) || self.gathered.len() > 1 << 31 {
            let Self { keys, gathered, memory: _memory, .. } =
                mem::replace(self, Self::new(budget));
            let sorter = self.overflow.insert(Held::new(&budget.divided(2), None)).sorter();
            for (slot, row) in gathered {
                let Some((hash, key)) = keys.hash(slot).zip(keys.key(slot)) else { continue };
                sorter.add(hash, |encoder| encoder.put_key::<K, K>(key), &row)?;
            }
        }
        Ok(())
    }

    /// If it `comes_again`, its index keeps its size, so that it need not grow again.
    fn clear(&mut self, comes_again: bool, budget: &Budget) {
        let Self { mut keys, .. } = mem::replace(self, Self::new(budget));
        if comes_again {
            keys.clear();
            self.keys = keys;
        }
    }

    /// Puts the rows of each key together, unless that has been done.
    fn index(&mut self) {
        if !self.starts.is_empty() {
            return;
        }
        let mut gathered = mem::take(&mut self.gathered);
        gathered.sort_unstable_by_key(|(slot, _)| *slot);
        let ends = gathered.chunk_by(|a, b| a.0 == b.0).scan(0, |end, rows| {
            *end += rows.len() as u32;
            Some(*end)
        });
        self.starts.extend([0].into_iter().chain(ends));
        self.rows = gathered.into_iter().map(|(_, row)| row).collect();
    }

    #[inline]
    fn rows_of(&self, slot: KeySlot) -> &[B] {
        &self.rows[self.starts[slot as usize] as usize..self.starts[slot as usize + 1] as usize]
    }
}

impl<K: Key, P: Data, B: Data, U: Send + 'static, F> Join<K, P, B, F>
where
    F: Fn(Option<&P>, Option<&B>) -> U,
{
    fn probe(&mut self, batch: &mut Batch<P>, out: &mut Collector<U>) -> Result {
        let JoinRules { probe_key, keeps_single, join, .. } = &*self.rules;
        self.rules.is_broadcast.then(|| hash_batch(&**probe_key, batch)).transpose()?;
        let table = &mut *self.table.borrow_mut();
        if table.overflow.is_some() {
            return sort_batch(self.probes.sorter(), &**probe_key, batch);
        }
        table.index();
        self.is_matched.resize(if keeps_single[1] { table.keys.slots() } else { 0 }, false);
        let chunks = batch.records.chunks(CHUNK).zip(batch.labels.hashes.chunks(CHUNK));
        for (records, hashes) in chunks {
            let prefetch = |slot| {
                prefetch_read_data::<_, 0>(table.starts.as_ptr().wrapping_add(slot as usize))
            };
            let found = self.look_up.find((&**probe_key, &table.keys), (records, hashes), prefetch);
            found.iter().flatten().for_each(|&slot| prefetch_start(table.rows_of(slot)));
            for (record, &found) in records.iter().zip(found) {
                if out.is_stopping() {
                    return Ok(());
                } else if let Some(slot) = found {
                    self.is_matched.get_mut(slot as usize).into_iter().for_each(|own| *own = true);
                    out.extend(table.rows_of(slot).iter().map(|row| join(Some(record), Some(row))));
                } else if keeps_single[0] {
                    out.collect(join(Some(record), None));
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Collector<U>) -> Result {
        let JoinRules { keeps_single, table_stays, join, .. } = &*self.rules;
        let table = &mut *self.table.borrow_mut();
        if let Some(held) = &mut table.overflow {
            let probes = self.probes.end(false)?;
            self.merge((&probes, &*held.end(*table_stays)?), out)?;
        } else if keeps_single[1] {
            table.index();
            let slots =
                (0..table.keys.slots()).filter(|&own| self.is_matched.get(own) != Some(&true));
            let rows = slots.flat_map(|slot| table.rows_of(slot as KeySlot));
            out.collect_all(rows.map(|row| join(None, Some(row))));
        }
        if !table_stays {
            table.clear(self.is_in_iteration, &self.budget);
        }
        Ok(())
    }

    /// A key's rows are read in blocks that fit in memory, and its probes once for each block.
    fn merge(&self, sides: (&Sorted<P>, &Sorted<B>), out: &mut Collector<U>) -> Result {
        let JoinRules { keeps_single, join, .. } = &*self.rules;
        let (mut block, mut scale) = (Vec::new(), Scale::new());
        pair_up(sides, |_: K, probes, rows| {
            let (mut single, mut own) = (probes.values(), rows.values());
            match (probes.has_key, rows.has_key) {
                (true, false) if keeps_single[0] => {
                    out.collect_all(single.by_ref().map(|record| join(Some(&record), None)));
                }
                (false, true) if keeps_single[1] => {
                    out.collect_all(own.by_ref().map(|row| join(None, Some(&row))));
                }
                (true, true) => loop {
                    let mut bytes = 0;
                    while bytes <= self.budget.share / 8
                        && let Some(row) = own.next()
                    {
                        bytes += 1 + scale.weigh(std::slice::from_ref(&row));
                        block.push(row);
                    }
                    if block.is_empty() || out.is_stopping() {
                        break;
                    }
                    let mut records = probes.values();
                    while let Some(record) = records.next().filter(|_| !out.is_stopping()) {
                        out.collect_all(block.iter().map(|row| join(Some(&record), Some(row))));
                    }
                    records.check()?;
                    block.clear();
                },
                _ => {}
            }
            single.check().and(own.check())?;
            Ok(!out.is_stopping())
        })
    }
}
