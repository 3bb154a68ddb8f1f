//! What a running task shows of itself. Only its worker writes, once per batch or round, so an update
//! is a plain store. Any thread may read.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed},
};

use super::{AnyBatch, Event, HeavyKeys, Labels, Mailbox};
use crate::basics::time::{NO_TIME, NO_TIMESTAMP, Timestamp};

/// One instance of a stage.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct TaskMeter {
    /// For each operator of the chain, and then each sender.
    pub(crate) slots: Vec<Arc<Meter>>,
    /// For each input: its watermark, and whether that counts.
    pub(crate) inputs: Vec<(Time, Flag)>,
    /// Rises whenever an operator is called or returns.
    pub(crate) calls: Count,
    pub(crate) bytes_in: Count,
    pub(crate) bytes_out: Count,
    pub(crate) has_worker: Flag,
    /// It has more to emit, and waits for the rest of the job.
    pub(crate) is_back_pressured: Flag,
    /// Its head has as many asynchronous calls under way as it may.
    pub(crate) is_full: Flag,
    pub(crate) awaits_variables: Wait,
    pub(crate) awaits_rules: Wait,
    pub(crate) is_finished: Flag,
    pub(crate) mailbox: Mailbox,
}

/// One instance of an operator.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Meter {
    pub(crate) records_in: Count,
    pub(crate) records_out: Count,
    pub(crate) input_watermark: Time,
    pub(crate) output_watermark: Time,
    pub(crate) last_timestamp: Time,
    pub(crate) fired_timers: Count,
    pub(crate) dead_letters: Count,
    pub(crate) late_set_aside: Count,
    /// Whether what it takes in are blocks, and how many records those have held.
    pub(crate) unpacks: Flag,
    pub(crate) unpacked: Count,
    pub(crate) keys: Count,
    pub(crate) heavy_keys: HeavyKeys,
}

impl Meter {
    /// It counts the records in blocks, and not the blocks.
    pub(crate) fn records_taken(&self) -> u64 {
        if self.unpacks.get() { self.unpacked.get() } else { self.records_in.get() }
    }

    pub(super) fn count_in(&self, batch: &mut dyn AnyBatch) {
        self.records_in.add(batch.len() as u64);
        self.input_watermark.follow(batch.labels());
    }

    pub(super) fn count_out(&self, batch: &mut dyn AnyBatch) {
        self.records_out.add(batch.len() as u64);
        let labels = batch.labels();
        self.output_watermark.follow(labels);
        if let Some(&time) = labels.times.last().filter(|&&time| time != NO_TIMESTAMP) {
            self.last_timestamp.set(time);
        }
    }
}

#[derive(Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(crate) fn set(&self, count: u64) {
        self.0.store(count, Relaxed);
    }

    #[inline]
    pub(crate) fn add(&self, count: u64) {
        self.set(self.get() + count);
    }
}

#[derive(Default)]
pub(crate) struct Flag(AtomicBool);

impl Flag {
    pub(crate) fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub(crate) fn set(&self, is_set: bool) {
        self.0.store(is_set, Relaxed);
    }

    /// Runs `body` with the flag set.
    pub(crate) fn during<R>(&self, body: impl FnOnce() -> R) -> R {
        let before = self.get();
        self.set(true);
        let result = body();
        self.set(before);
        result
    }
}

/// A flag that counts its changes, so that a reader can tell one long wait from many short ones.
#[derive(Default)]
pub(crate) struct Wait(Count);

impl Wait {
    /// The number of the present wait, if there is one.
    pub(crate) fn get(&self) -> Option<u64> {
        Some(self.0.get()).filter(|changes| changes % 2 == 1)
    }

    pub(crate) fn set(&self, is_waiting: bool) {
        self.0.add(u64::from(is_waiting != self.get().is_some()));
    }
}

pub(crate) struct Time(AtomicI64);

impl Default for Time {
    fn default() -> Self {
        Self(AtomicI64::new(NO_TIME))
    }
}

impl Time {
    pub(crate) fn get(&self) -> Option<Timestamp> {
        Some(self.0.load(Relaxed)).filter(|&time| time != NO_TIME)
    }

    pub(crate) fn set(&self, time: Timestamp) {
        self.0.store(time, Relaxed);
    }

    /// Returns whether the event is a watermark.
    pub(super) fn take(&self, event: Event) -> bool {
        let Event::Watermark(time) = event else { return false };
        self.set(time.max(self.0.load(Relaxed)));
        true
    }

    fn follow(&self, labels: &Labels) {
        labels.marks.iter().rfind(|mark| self.take(mark.event));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wait_has_a_number_of_its_own() {
        let wait = Wait::default();
        let seen = [false, true, true, false, false, true].map(|own| (wait.set(own), wait.get()).1);
        assert_eq!(seen, [None, Some(1), Some(1), None, None, Some(3)]);
    }
}
