//! Points in time, and the clock.

use std::{
    cell::Cell,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
    time::{Duration, Instant, SystemTime},
};

use serde::{Deserialize, Serialize};

/// Milliseconds since the start of 1970, in UTC.
pub type Timestamp = i64;

/// The first watermark, before which there is no time.
pub(crate) const NO_TIME: Timestamp = Timestamp::MIN;

/// In a column of timestamps, stands for a record that has none.
///
/// It is an arbitrary instant some 200 million years ago. Jobs do reach `i64::MIN` and its
/// neighbours, by setting a timer at or just after the first watermark.
pub(crate) const NO_TIMESTAMP: Timestamp = -0x5A3C_96E1_7B4D_28F3;

/// The two clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TimeDomain {
    /// The time in the records, whose progress watermarks tell.
    EventTime,
    /// The time on the machine.
    ProcessingTime,
}

impl TimeDomain {
    pub(crate) fn phrase(self) -> &'static str {
        match self {
            Self::EventTime => "in event time",
            Self::ProcessingTime => "in processing time",
        }
    }
}

/// Whole milliseconds, or the most that a timestamp can hold.
#[inline]
pub(crate) fn millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

pub(crate) fn wall_clock() -> Timestamp {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis)
}

/// The times of one operator instance, which its context, state and collectors share.
pub(crate) struct Now {
    /// What is emitted gets this timestamp.
    pub(crate) timestamp: Cell<Timestamp>,
    pub(crate) watermark: Cell<Timestamp>,
    /// The last watermark whose timers have all fired. State expires by this one, or a jump of the
    /// watermark would take it from the timers that it passes.
    pub(crate) horizon: Cell<Timestamp>,
    arrival: Cell<Option<Timestamp>>,
    pub(crate) clock: Arc<Clock>,
}

impl Now {
    pub(crate) fn new(clock: &Arc<Clock>) -> Rc<Self> {
        let [timestamp, watermark, horizon] = [NO_TIMESTAMP, NO_TIME, NO_TIME].map(Cell::new);
        let (arrival, clock) = (Cell::new(None), Arc::clone(clock));
        Rc::new(Self { timestamp, watermark, horizon, arrival, clock })
    }

    /// The processing time of the keyed records that have come together. Reading the clock for
    /// each would cost more than folding it.
    #[inline]
    pub(crate) fn arrival(&self) -> Timestamp {
        let time = self.arrival.get().unwrap_or_else(|| self.clock.now());
        self.arrival.set(Some(time));
        time
    }

    /// Other records have come.
    #[inline]
    pub(crate) fn forget_arrival(&self) {
        self.arrival.set(None);
    }
}

/// A job's processing time. It never falls: if the clock is set back, it waits for the clock.
pub(crate) struct Clock {
    /// What a test has set, in place of the machine's clock.
    manual: Option<AtomicI64>,
    latest: AtomicI64,
}

/// A sleep ends this often, in case the machine's clock has jumped ahead.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

impl Clock {
    pub(crate) fn system() -> Self {
        Self { manual: None, latest: AtomicI64::new(NO_TIME) }
    }

    pub(crate) fn manual() -> Self {
        Self { manual: Some(AtomicI64::new(0)), ..Self::system() }
    }

    pub(crate) fn set(&self, time: Timestamp) {
        self.manual.iter().for_each(|manual| manual.store(time, SeqCst));
        // The time has been reached, whether or not an operator happens to look.
        self.now();
    }

    /// Has the clock go on from a time that an earlier run has seen.
    pub(crate) fn resume_from(&self, time: Timestamp) {
        self.latest.fetch_max(time, SeqCst);
    }

    pub(crate) fn now(&self) -> Timestamp {
        let (reading, latest) = (self.reading(), self.latest.load(SeqCst));
        // Writing only once per millisecond keeps the workers from fighting over the cache line.
        if reading > latest { self.latest.fetch_max(reading, SeqCst).max(reading) } else { latest }
    }

    /// When to look whether it is `time` yet. A manual clock's owner says so itself.
    pub(crate) fn deadline(&self, time: Timestamp) -> Option<Instant> {
        let wait = if time <= self.now() { 0 } else { time.saturating_sub(self.reading()) };
        let wait = Duration::from_millis(wait.max(0).cast_unsigned()).min(LONGEST_SLEEP);
        self.manual.is_none().then(|| Instant::now() + wait)
    }

    fn reading(&self) -> Timestamp {
        match &self.manual {
            Some(manual) => manual.load(SeqCst),
            None => wall_clock(),
        }
    }
}
