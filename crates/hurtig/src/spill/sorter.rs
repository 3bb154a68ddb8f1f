//! Brings the records of each key together, however many there are.
//!
//! Records are kept as bytes, so their memory is known exactly and spilling them is a copy. They are
//! sorted in runs, by the hash of their key and then by its bytes:
//!
//! ```text
//! run   = group, …
//! group = frame(length of its values (8 bytes), hash (4), key), frame(value), …
//! ```
//!
//! The values of a key stay in their order of arrival, unless an [`Order`] says otherwise.

use std::{cmp::Ordering, mem, rc::Rc, sync::Arc};

use super::{
    Budget, Reservation, Sorted,
    group::Reader,
    run::{Cursor, Disk, RunWriter, too_large},
};
use crate::basics::{
    codec::{BYTES_PER_PART, Dictionary, FixedEncoder},
    data::Data,
    error::{Error, Result},
    key_hash::KeyHash,
};

/// A run of this size is sorted within the CPU's cache, more or less.
const MAX_RUN_BYTES: usize = 16 << 20;

/// Of values with one key. Equal ones keep their order of arrival.
pub(crate) type Order<V> = Arc<dyn Fn(&V, &V) -> Ordering + Send + Sync>;

pub(crate) struct Sorter<V> {
    /// Has the keys and values of the run that is being gathered.
    encoder: FixedEncoder,
    entries: Vec<Entry>,
    /// What else that run takes while it is sorted.
    overhead: usize,
    order: Option<Order<V>>,
    runs: Vec<Run>,
    /// For those of them that are in memory.
    memory: Reservation,
    budget: Budget,
    disk: Disk,
}

struct Run {
    start: Cursor,
    /// How much of it is read at once: its largest record, or a block of the file.
    window: usize,
}

#[derive(Clone, Copy)]
struct Entry {
    hash: u32,
    key: u32,
    value: u32,
    end: u32,
}

impl<V: Data> Sorter<V> {
    pub(crate) fn new(budget: &Budget, order: Option<Order<V>>) -> Self {
        Self {
            encoder: FixedEncoder::new(Dictionary::default()),
            entries: Vec::new(),
            overhead: 0,
            order,
            runs: Vec::new(),
            memory: budget.reserve(),
            budget: budget.clone(),
            disk: Disk::new(budget.folder.clone()),
        }
    }

    /// `key` writes the key that has this hash. Equal keys have equal bytes.
    #[inline]
    pub(crate) fn add(
        &mut self,
        KeyHash(hash): KeyHash,
        key: impl FnOnce(&mut FixedEncoder) -> Result<(), Error>,
        value: &V,
    ) -> Result<(), Error> {
        let start = self.encoder.bytes().len();
        key(&mut self.encoder)?;
        let middle = self.encoder.bytes().len();
        self.encoder.put(value)?;
        let end = self.encoder.bytes().len();
        let entry = Entry {
            hash,
            key: start as u32,
            value: middle as u32,
            end: end.try_into().map_err(|_| too_large())?,
        };
        self.entries.push(entry);
        self.overhead += size_of::<Entry>();
        if self.order.is_some() {
            let heap = end - middle + BYTES_PER_PART * self.encoder.take_parts();
            self.overhead += size_of::<(V, Entry)>() * 3 / 2 + heap;
        }
        let is_full = end + self.overhead >= (self.budget.share / 8).clamp(1 << 10, MAX_RUN_BYTES);
        if is_full { self.end_run() } else { Ok(()) }
    }

    pub(crate) fn finish(mut self) -> Result<Sorted<V>, Error> {
        self.end_run()?;
        let (dictionary, block) = (Rc::clone(self.encoder.dictionary()), self.block());
        let reader = Rc::new(Reader { dictionary, status: Arc::clone(&self.budget.status) });
        let sorted = |runs: &[Run]| {
            let starts = runs.iter().map(|run| run.start.clone()).collect();
            Sorted::new(starts, Rc::clone(&reader), self.order.clone())
        };
        // Each run that is read from the file takes two windows.
        let room = (self.budget.share / 8).max(8 * block);
        while read_together(&self.runs, room) < self.runs.len() {
            // With a file of its own, each pass frees that of the last.
            let mut disk = Disk::new(self.budget.folder.clone());
            let mut rest = &*mem::take(&mut self.runs);
            while !rest.is_empty() {
                let (runs, later) = rest.split_at(read_together(rest, room));
                let mut run = RunWriter::on(&mut disk);
                rewrite(&sorted(runs), &mut self.encoder, &mut run)?;
                let window = runs.iter().fold(block, |most, run| most.max(run.window));
                self.runs.push(Run { start: run.finish(block)?, window });
                rest = later;
            }
            self.disk = disk;
        }
        Ok(sorted(&self.runs).holding(self.memory))
    }

    fn block(&self) -> usize {
        (self.budget.share >> 11).clamp(1 << 10, 64 << 10)
    }

    fn end_run(&mut self) -> Result<(), Error> {
        if self.entries.is_empty() {
            return Ok(());
        }
        let (dictionary, block) = (Rc::clone(self.encoder.dictionary()), self.block());
        let bytes = &**self.encoder.bytes();
        let key = |own: &Entry| &bytes[own.key as usize..own.value as usize];
        let value = |own: &Entry| &bytes[own.value as usize..own.end as usize];
        self.entries.sort_unstable_by_key(|own| u64::from(own.hash) << 32 | u64::from(own.key));
        let mut size = 0;
        for alike in self.entries.chunk_by_mut(|a, b| a.hash == b.hash) {
            alike.sort_by(|a, b| key(a).cmp(key(b)));
            for group in alike.chunk_by(|a, b| key(a) == key(b)) {
                size += 16 + key(&group[0]).len();
                size += group.iter().map(|own| 4 + value(own).len()).sum::<usize>();
            }
        }

        let mut run = if self.memory.grow(size) {
            RunWriter::in_memory(size)
        } else {
            RunWriter::on(&mut self.disk)
        };
        for group in self.entries.chunk_by_mut(|a, b| a.hash == b.hash && key(a) == key(b)) {
            if let Some(order) = self.order.as_ref().filter(|_| group.len() > 1) {
                let decode = |own: &Entry| Ok((dictionary.take::<V>(&mut value(own))?, *own));
                let mut decoded = group.iter().map(decode).collect::<Result<Vec<_>, Error>>()?;
                decoded.sort_by(|a, b| order(&a.0, &b.0));
                group.iter_mut().zip(decoded).for_each(|(entry, (_, own))| *entry = own);
            }
            write_group(&mut run, (group[0].hash, key(&group[0])), |run| {
                group.iter().try_for_each(|own| run.frame(&[value(own)]))
            })?;
        }
        let largest = self.entries.iter().map(|own| (own.end - own.key) as usize).max();
        let start = run.finish(block)?;
        let window = largest.unwrap_or(0).max(if start.is_on_disk() { block } else { 0 });
        self.runs.push(Run { start, window });
        self.encoder.bytes().clear();
        self.entries.clear();
        self.overhead = 0;
        Ok(())
    }
}

/// How many of the first runs have `room` for their windows, beside the largest. It is two at least.
fn read_together(runs: &[Run], room: usize) -> usize {
    let (mut total, mut largest) = (0, 0);
    let fits = |&(index, run): &(usize, &Run)| {
        (total, largest) = (total + run.window, largest.max(run.window));
        index < 2 || total - largest <= room
    };
    runs.iter().enumerate().take_while(fits).count()
}

#[inline]
fn write_group(
    run: &mut RunWriter<'_>,
    (hash, key): (u32, &[u8]),
    values: impl FnOnce(&mut RunWriter<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let header = run.len();
    run.frame(&[&[0; 8], &hash.to_le_bytes(), key])?;
    let start = run.len();
    values(run)?;
    run.patch(header + 4, &(run.len() - start).to_le_bytes())
}

/// Makes one run of several.
fn rewrite<V: Data>(
    sorted: &Sorted<V>,
    encoder: &mut FixedEncoder,
    run: &mut RunWriter<'_>,
) -> Result<(), Error> {
    let mut groups = sorted.groups()?;
    while let Some((KeyHash(hash), key)) = groups.position() {
        let mut values = groups.values();
        write_group(run, (hash, key), |run| {
            for value in &mut values {
                encoder.bytes().clear();
                encoder.put(&value)?;
                run.frame(&[encoder.bytes()])?;
            }
            values.check()
        })?;
        groups.advance()?;
    }
    Ok(())
}
