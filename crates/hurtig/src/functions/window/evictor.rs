//! Which records leave a window before it expires.

use std::time::Duration;

use super::{Window, check_count, check_span};
use crate::{
    basics::{
        data::Data,
        error::{Error, Result},
        handle::opaque_debug,
        time::{NO_TIMESTAMP, Timestamp, millis},
    },
    state::{Cell, ListCell, Reader, Stored, Writer},
};

/// Removes records from a window for good, each time that it fires.
///
/// A window with an evictor keeps all its records, even under a reduce or an aggregate function.
pub trait Evictor<T>: Send + Sync + 'static {
    /// Runs before the window's function.
    #[doc(alias = "evictBefore")]
    fn evict_before(&self, _records: &mut WindowBuffer<T>, _window: Window) {}

    /// Runs after the window's function.
    #[doc(alias = "evictAfter")]
    fn evict_after(&self, _records: &mut WindowBuffer<T>, _window: Window) {}

    /// Whether it needs timestamps, so that a stream without is refused.
    fn uses_event_time(&self) -> bool {
        false
    }

    /// Runs when the plan is built, to refuse parameters that make no sense.
    fn check(&self) -> Result {
        Ok(())
    }
}

/// A window's records, in the order of their arrival. As in Flink, sessions that have merged
/// follow each other in no particular order.
pub struct WindowBuffer<T>(pub(crate) ListCell<T>);

opaque_debug!(WindowBuffer<T>);

/// Whoever is shown the records has gathered them first.
impl<T: Data> Stored for WindowBuffer<T> {
    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        self.0.write(writer)
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        ListCell::read(reader).map(Self)
    }

    #[inline]
    fn gather(&mut self) -> Result<(), Error> {
        self.0.gather()
    }
}

impl<T> WindowBuffer<T> {
    /// The records.
    pub fn records(&self) -> &[T] {
        &self.0.tail.values
    }

    /// The timestamp of each record.
    pub fn timestamps(&self) -> impl Iterator<Item = Option<Timestamp>> {
        self.0.tail.times.iter().map(|&time| (time != NO_TIMESTAMP).then_some(time))
    }

    /// Removes the `count` records that arrived first.
    pub fn remove_first(&mut self, count: usize) {
        let count = count.min(self.0.tail.values.len());
        self.0.tail.values.drain(..count);
        self.0.tail.times.drain(..count);
    }

    /// Removes the records that `keep` rejects. It is given each with its timestamp, in order.
    pub fn retain(&mut self, mut keep: impl FnMut(&T, Option<Timestamp>) -> bool) {
        self.0.tail.retain(|record, time| keep(record, (time != NO_TIMESTAMP).then_some(time)));
    }
}

/// Keeps a window's last records.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct CountEvictor {
    count: u64,
    after: bool,
}

/// Keeps the records that are less than a span behind the window's latest.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct TimeEvictor {
    span: Duration,
    after: bool,
}

impl CountEvictor {
    /// Keeps `count` records, before the function runs.
    pub fn of(count: u64) -> Self {
        Self { count, after: false }
    }

    fn evict<T>(&self, buffer: &mut WindowBuffer<T>) {
        buffer.remove_first(buffer.records().len().saturating_sub(self.count as usize));
    }
}

impl TimeEvictor {
    /// Keeps a `span` of event time, before the function runs.
    pub fn of(span: Duration) -> Self {
        Self { span, after: false }
    }

    fn evict<T>(&self, buffer: &mut WindowBuffer<T>) {
        let latest = buffer.timestamps().max().flatten();
        let cutoff = latest.and_then(|latest| latest.checked_sub(millis(self.span)));
        buffer.retain(|_, time| time.zip(cutoff).is_none_or(|(time, cutoff)| time > cutoff));
    }
}

macro_rules! built_in {
    ($name:ident, $uses_event_time:literal, $check:expr) => {
        impl $name {
            /// Evicts after the function has run, and not before.
            pub fn after(self) -> Self {
                Self { after: true, ..self }
            }
        }

        impl<T> Evictor<T> for $name {
            fn evict_before(&self, records: &mut WindowBuffer<T>, _: Window) {
                if !self.after {
                    self.evict(records);
                }
            }

            fn evict_after(&self, records: &mut WindowBuffer<T>, _: Window) {
                if self.after {
                    self.evict(records);
                }
            }

            fn uses_event_time(&self) -> bool {
                $uses_event_time
            }

            fn check(&self) -> Result {
                $check(self)
            }
        }
    };
}

built_in!(CountEvictor, false, |own: &CountEvictor| check_count("a count", own.count));
built_in!(TimeEvictor, true, |own: &TimeEvictor| check_span("an evictor's span", own.span));
