//! Where a function puts its results.

use std::{rc::Rc, sync::Arc};

use super::{InstanceInfo, Now};
use crate::{
    basics::{handle::opaque_debug, origin::Origin, place::Place},
    flow::{BATCH_SIZE, Batch, Event, Mark, Outlet, SplitId, TaskStatus, push_mark},
};

/// Takes the records that a function emits. Each gets the timestamp of the record or timer that
/// the function is handling.
///
/// A callback may emit any number. They are passed on in batches while it runs, and `collect`
/// waits when the rest of the job is behind, so memory stays flat.
pub struct Collector<T> {
    batch: Batch<T>,
    outlet: Outlet,
    status: Arc<TaskStatus>,
    now: Rc<Now>,
    has_timestamps: bool,
    line: u64,
    passed_on: u64,
}

opaque_debug!(Collector<T>);

impl<T: Send + 'static> Collector<T> {
    pub(crate) fn new(outlet: Outlet, instance: &InstanceInfo, now: &Rc<Now>) -> Self {
        Self {
            batch: Batch::default(),
            outlet,
            status: Arc::clone(&instance.status),
            now: Rc::clone(now),
            has_timestamps: instance.operator.has_event_time,
            line: 0,
            passed_on: 0,
        }
    }

    /// Emits a record.
    #[inline(always)]
    pub fn collect(&mut self, record: T) {
        self.batch.records.push(record);
        if self.has_timestamps {
            self.batch.labels.times.push(self.now.timestamp.get());
        }
        if self.batch.labels.origin.is_some() {
            self.batch.labels.lines.push(self.line);
        }
        if self.batch.records.len() >= BATCH_SIZE {
            self.flush();
        }
    }

    #[inline]
    pub(crate) fn collect_if(&mut self, wanted: bool, record: T) {
        if wanted {
            self.collect(record);
        }
    }

    /// Emits every record of an iterator, or stops early if the job does.
    #[inline(always)]
    pub fn collect_all(&mut self, records: impl IntoIterator<Item = T>) {
        let records = records.into_iter();
        let are_many = records.size_hint().1.is_none_or(|most| most > 16);
        if are_many && !self.has_timestamps && self.batch.labels.origin.is_none() {
            return self.collect_unlabelled(records);
        }
        for record in records {
            self.collect(record);
            if self.is_stopping() {
                break;
            }
        }
    }

    /// Emits what are usually a few records, from an operator whose results have no labels.
    #[inline]
    pub(crate) fn extend(&mut self, records: impl ExactSizeIterator<Item = T>) {
        if records.len() > BATCH_SIZE {
            return self.collect_unlabelled(records);
        }
        self.batch.records.extend(records);
        if self.batch.records.len() >= BATCH_SIZE {
            self.flush();
        }
    }

    /// Emits a batch as it is, from an operator whose results have no labels.
    pub(crate) fn pass_on(&mut self, records: &mut Vec<T>) {
        self.flush();
        std::mem::swap(&mut self.batch.records, records);
        self.flush();
    }

    fn collect_unlabelled(&mut self, mut records: impl Iterator<Item = T>) {
        while !self.is_stopping() {
            let (room, status) = (BATCH_SIZE - self.batch.records.len(), &*self.status);
            self.batch
                .records
                .extend(records.by_ref().take(room).take_while(|_| !status.is_halted()));
            if self.batch.records.len() < BATCH_SIZE {
                break;
            }
            self.flush();
        }
    }

    /// Whether the job has failed or been cancelled. A callback that runs for long should check
    /// this and return; what it emits from then on is dropped.
    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.status.is_halted()
    }

    /// Says which input the next records are read from. Together with [`Self::set_line`] this
    /// puts a [`Place`] into errors and dead letters, here and in the operators that follow, up to
    /// the first shuffle. Sources call it; other functions pass the origin on without a word.
    pub fn set_origin(&mut self, origin: Option<Origin>) {
        self.flush();
        self.batch.labels.origin = origin;
    }

    /// Says on which line of the origin, counted from 1, the next records are.
    #[inline]
    pub fn set_line(&mut self, line: u64) {
        self.line = line;
    }

    /// Where the current record came from, if its source said so.
    pub fn place(&self) -> Option<Place> {
        Some(self.batch.labels.origin.as_ref()?.place(self.line))
    }

    pub(crate) fn set_split(&mut self, split: Option<SplitId>) {
        if split != self.batch.labels.split {
            self.flush();
            self.batch.labels.split = split;
        }
    }

    #[inline]
    pub(crate) fn mark(&mut self, event: Event) {
        push_mark(&mut self.batch.labels.marks, Mark { at: self.batch.records.len(), event });
    }

    /// Rises with every record and mark.
    pub(crate) fn count(&self) -> u64 {
        self.passed_on + (self.batch.records.len() + self.batch.labels.marks.len()) as u64
    }

    #[inline(never)]
    pub(crate) fn flush(&mut self) {
        if self.count() > self.passed_on {
            self.passed_on = self.count();
            let input = (self.batch.labels.origin.clone(), self.batch.labels.split);
            self.outlet.push(&mut self.batch);
            (self.batch.labels.origin, self.batch.labels.split) = input;
        }
    }
}
