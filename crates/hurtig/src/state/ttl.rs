//! State that expires.
//!
//! Each value has a *stamp*, the time of its last refresh. Expired values are removed when their
//! state is next asked for, so nothing ever sees them. For those that nobody asks for, their key
//! has a timer of its own kind, a *sweep*.

use std::{rc::Rc, time::Duration};

use crate::basics::time::{NO_TIME, NO_TIMESTAMP, Now, TimeDomain, Timestamp, millis};

/// The stamp of a value that does not expire.
pub(crate) const NEVER: Timestamp = Timestamp::MAX;

/// Sweeps fall on a grid with this many steps in a time to live, so that they come in batches.
const SWEEPS_PER_LIFE: i64 = 8;

/// How long keyed state lasts after it was last written. Each element of a list and each entry of
/// a map has its own time.
///
/// It can be added to a state or taken from it across a restore. Values that had none then count
/// from the restore.
#[doc(alias = "StateTtlConfig")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Ttl {
    pub(crate) domain: TimeDomain,
    pub(crate) millis: i64,
    refreshes_on_read: bool,
}

impl Ttl {
    /// By the machine's clock, which also runs while the job is down.
    pub fn processing_time(time_to_live: Duration) -> Self {
        let (domain, millis) = (TimeDomain::ProcessingTime, millis(time_to_live));
        Self { domain, millis, refreshes_on_read: false }
    }

    /// By the timestamp of the current record or timer, or by the watermark if that is later. So a
    /// replay gives the same results at any speed.
    pub fn event_time(time_to_live: Duration) -> Self {
        Self { domain: TimeDomain::EventTime, ..Self::processing_time(time_to_live) }
    }

    /// Has reading a value start its time again, too.
    #[doc(alias = "updateTtlOnReadAndWrite")]
    pub fn refresh_on_read(self) -> Self {
        Self { refreshes_on_read: true, ..self }
    }
}

/// A time to live, with an instance's clocks.
#[derive(Clone)]
pub(crate) struct Expiry {
    pub(crate) ttl: Ttl,
    pub(crate) now: Rc<Now>,
    /// Then no watermark will come to stand in for a timestamp that a record lacks.
    pub(crate) is_seeded: bool,
}

/// What one access does to the stamps of the values that it touches.
#[derive(Clone, Copy, Debug)]
pub struct Refresh {
    pub(super) now: Timestamp,
    pub(super) on_read: bool,
}

impl Expiry {
    fn clock(&self) -> Timestamp {
        match (self.ttl.domain, self.now.timestamp.get()) {
            (TimeDomain::ProcessingTime, _) => self.now.clock.now(),
            (TimeDomain::EventTime, NO_TIMESTAMP) => self.now.horizon.get(),
            (TimeDomain::EventTime, time) => time.max(self.now.horizon.get()),
        }
        .min(NEVER - 1)
    }

    /// What values count from that had no time to live before a restore, if there is a time yet.
    pub(super) fn start(&self) -> Option<Timestamp> {
        let watermark =
            Some(self.now.watermark.get().min(NEVER - 1)).filter(|&time| time != NO_TIME);
        if self.ttl.domain == TimeDomain::EventTime { watermark } else { Some(self.clock()) }
    }

    /// The latest stamp that has expired, and how values are stamped now.
    pub(super) fn access(&self) -> (Timestamp, Refresh) {
        let now = self.clock();
        (now.saturating_sub(self.ttl.millis), Refresh { now, on_read: self.ttl.refreshes_on_read })
    }

    /// When to sweep a value with this stamp, unless that is beyond the end of time.
    pub(super) fn sweep_time(&self, stamp: Timestamp) -> Option<Timestamp> {
        let step = (self.ttl.millis / SWEEPS_PER_LIFE).max(1);
        let end = stamp.checked_add(self.ttl.millis)?;
        end.checked_add(step - 1 - end.rem_euclid(step)).filter(|&time| time < NEVER)
    }
}

impl Refresh {
    pub(super) const NONE: Self = Self { now: NEVER, on_read: false };

    #[inline]
    pub(super) fn has_ttl(self) -> bool {
        self.now != NEVER
    }

    /// A record that is out of order does not shorten a value's life.
    #[inline]
    pub(super) fn write(self, stamp: &mut Timestamp) {
        *stamp = if *stamp == NEVER { self.now } else { self.now.max(*stamp) };
    }

    #[inline]
    pub(super) fn read(self, stamp: &mut Timestamp) {
        if self.on_read {
            self.write(stamp);
        }
    }
}
