//! Batch mode's keyed inputs: held until they end, and then replayed by key and timestamp.
//!
//! The replay is made of ordinary batches, for the loop that streaming mode uses. A batch holds many
//! keys, and each key's last record is followed by [`END_OF_KEY`]. So that loop pays nothing for
//! batch mode, and a small key costs no call of its own.

use std::sync::Arc;

use super::{KeySelector, keyed::LOOK_AHEAD};
use crate::{
    basics::{
        data::Data,
        error::Result,
        key_hash::KeyHash,
        time::{NO_TIME, NO_TIMESTAMP, Timestamp},
    },
    flow::{AnyBatch, Batch, Event, Mark},
    functions::InstanceInfo,
    spill::{Budget, Group, Groups, Order, Sorted, Sorter},
};

const END_OF_KEY: Event = Event::Watermark(Timestamp::MAX);

/// By port. An operator's keyed inputs come before any other.
#[derive(Default)]
pub(super) struct SortedInputs(Vec<Box<dyn AnyInput>>);

/// Takes a port, a batch for it and the time of its last record. Returns whether to go on.
type Feed<'a> = &'a mut dyn FnMut(usize, &mut dyn AnyBatch, Timestamp) -> Result<bool>;

impl SortedInputs {
    pub(super) fn add_port<K: 'static, T: Data>(&mut self, selector: Arc<dyn KeySelector<K, T>>) {
        self.0.push(Box::new(Input { selector, sorter: None, sorted: None }));
    }

    pub(super) fn has_port(&self, port: usize) -> bool {
        port < self.0.len()
    }

    /// The ports share the instance's budget.
    pub(super) fn hold(
        &mut self,
        port: usize,
        batch: &mut dyn AnyBatch,
        instance: &InstanceInfo,
    ) -> Result {
        let inputs = self.0.len();
        let budget = || instance.budget().divided(inputs);
        self.0[port].hold(batch, &budget, instance.operator.has_event_time)
    }

    /// Of records with one key and timestamp, those of the earlier port come first.
    pub(super) fn replay(mut self, feed: Feed<'_>) -> Result {
        let mut ports = Vec::new();
        for (port, input) in self.0.iter_mut().enumerate() {
            ports.extend(input.replay()?.map(|records| Port { port, records, next: None }));
        }
        // The batch that is being filled: whose it is, its length and its last time.
        let (mut open, mut length, mut last) = (0, 0, NO_TIME);
        let mut send = |own: &mut Port<'_>, last| {
            let batch = own.records.batch();
            let goes_on = feed(own.port, batch, last);
            batch.clear();
            goes_on
        };
        let mut with_key = Vec::new();
        while let Some(least) = ports.iter().filter_map(|own| own.records.key()).min() {
            with_key.clear();
            with_key.extend((0..ports.len()).filter(|&at| ports[at].records.key() == Some(least)));
            for &at in &with_key {
                ports[at].next = ports[at].records.begin_key();
            }
            while let Some((time, at)) =
                with_key.iter().filter_map(|&at| Some((ports[at].next?, at))).min()
            {
                if length == LOOK_AHEAD || (at != open && length > 0) {
                    if !send(&mut ports[open], last)? {
                        return Ok(());
                    }
                    length = 0;
                }
                ports[at].next = ports[at].records.shift();
                (open, length, last) = (at, length + 1, time);
            }
            with_key.iter().try_for_each(|&at| ports[at].records.end_key())?;
            ports[open].records.batch().labels().marks.push(Mark { at: length, event: END_OF_KEY });
        }
        if length > 0 {
            send(&mut ports[open], last)?;
        }
        Ok(())
    }
}

struct Port<'a> {
    port: usize,
    records: Box<dyn AnyReplay + 'a>,
    /// The time of the current key's next record.
    next: Option<Timestamp>,
}

type Timed<T> = (Option<Timestamp>, T);

struct Input<K, T> {
    selector: Arc<dyn KeySelector<K, T>>,
    sorter: Option<Sorter<Timed<T>>>,
    sorted: Option<Sorted<Timed<T>>>,
}

/// An [`Input`] of any type.
trait AnyInput {
    fn hold(
        &mut self,
        batch: &mut dyn AnyBatch,
        budget: &dyn Fn() -> Budget,
        is_timed: bool,
    ) -> Result;

    /// `None` if nothing has come.
    fn replay(&mut self) -> Result<Option<Box<dyn AnyReplay + '_>>>;
}

impl<K, T: Data> AnyInput for Input<K, T> {
    fn hold(
        &mut self,
        batch: &mut dyn AnyBatch,
        budget: &dyn Fn() -> Budget,
        is_timed: bool,
    ) -> Result {
        let Batch { records, labels } = batch.typed::<T>();
        let by_time = || -> Order<Timed<T>> { Arc::new(|a, b| a.0.cmp(&b.0)) };
        let sorter =
            self.sorter.get_or_insert_with(|| Sorter::new(&budget(), is_timed.then(by_time)));
        for (index, (record, &hash)) in records.drain(..).zip(&labels.hashes).enumerate() {
            let time = labels.times.get(index).copied().filter(|&time| time != NO_TIMESTAMP);
            let timed = (time, record);
            sorter.add(hash, |encoder| self.selector.encode(&timed.1, encoder), &timed)?;
        }
        Ok(())
    }

    fn replay(&mut self) -> Result<Option<Box<dyn AnyReplay + '_>>> {
        let Some(sorter) = self.sorter.take() else { return Ok(None) };
        let groups = self.sorted.insert(sorter.finish()?).groups()?;
        let (rest, batch) = (Group::empty(), Batch::default());
        Ok(Some(Box::new(Replay { groups, next: None, rest, batch })))
    }
}

struct Replay<'a, T> {
    groups: Groups<'a, Timed<T>>,
    /// The current key's records that are not in the batch yet.
    next: Option<Timed<T>>,
    rest: Group<Timed<T>>,
    batch: Batch<T>,
}

/// A [`Replay`] of any type. Each time that it returns is that of the key's next record.
trait AnyReplay {
    /// The hash and the bytes of the key that it stands at.
    fn key(&self) -> Option<(u32, &[u8])>;
    fn begin_key(&mut self) -> Option<Timestamp>;
    /// Moves the next record into the batch.
    fn shift(&mut self) -> Option<Timestamp>;
    fn end_key(&mut self) -> Result;
    fn batch(&mut self) -> &mut dyn AnyBatch;
}

impl<T: Data> AnyReplay for Replay<'_, T> {
    fn key(&self) -> Option<(u32, &[u8])> {
        self.groups.position().map(|(KeyHash(hash), key)| (hash, key))
    }

    fn begin_key(&mut self) -> Option<Timestamp> {
        self.rest = self.groups.values();
        self.shift()
    }

    fn shift(&mut self) -> Option<Timestamp> {
        if let Some(((time, record), (hash, _))) = self.next.take().zip(self.groups.position()) {
            self.batch.records.push(record);
            self.batch.labels.hashes.push(hash);
            self.batch.labels.times.push(time.unwrap_or(NO_TIMESTAMP));
        }
        self.next = self.rest.next();
        self.next.as_ref().map(|(time, _)| time.unwrap_or(NO_TIME))
    }

    fn end_key(&mut self) -> Result {
        self.rest.check()?;
        Ok(self.groups.advance()?)
    }

    fn batch(&mut self) -> &mut dyn AnyBatch {
        &mut self.batch
    }
}
