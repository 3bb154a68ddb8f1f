//! Which windows a record belongs to.

use std::{any::Any, time::Duration};

use super::{Window, check_span};
use crate::basics::{
    error::{BoxError, Result},
    handle::opaque_debug,
    time::{TimeDomain, Timestamp, millis},
};

/// Puts each record into any number of windows.
pub trait WindowAssigner<T>: Any + Send + Sync {
    /// Adds the record's windows to `windows`. `time` is on the assigner's clock.
    #[doc(alias = "assignWindows")]
    fn assign(&self, record: &T, time: Timestamp, windows: &mut Vec<Window>) -> Result;

    /// The clock by which the windows fire, unless they are given a trigger, and expire. With
    /// `None` they do neither.
    fn time_domain(&self) -> Option<TimeDomain> {
        Some(TimeDomain::EventTime)
    }

    /// Whether a key's windows merge when they overlap or touch, as sessions do.
    #[doc(alias = "MergingWindowAssigner")]
    fn merges(&self) -> bool {
        false
    }

    /// Runs when the plan is built, to refuse parameters that make no sense.
    fn check(&self) -> Result {
        Ok(())
    }
}

impl<T> dyn WindowAssigner<T> {
    /// The built-in windows that these are, if any. It lets them be computed from slices.
    pub(crate) fn as_sliding(&self) -> Option<SlidingWindows> {
        (self as &dyn Any).downcast_ref().copied()
    }
}

/// Windows of one size, of which a new one starts every `slide`.
#[doc(alias = "SlidingEventTimeWindows", alias = "SlidingProcessingTimeWindows")]
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct SlidingWindows {
    size: Duration,
    slide: Duration,
    offset: i64,
    pub(crate) domain: TimeDomain,
}

/// Windows of one size, each starting where the last ends.
#[doc(alias = "TumblingEventTimeWindows", alias = "TumblingProcessingTimeWindows")]
#[derive(Debug)]
pub enum TumblingWindows {}

impl TumblingWindows {
    /// Event-time windows that start at the multiples of `size`.
    pub fn of(size: Duration) -> SlidingWindows {
        SlidingWindows::of(size, size)
    }
}

impl SlidingWindows {
    /// Event-time windows that start at the multiples of `slide`.
    pub fn of(size: Duration, slide: Duration) -> Self {
        Self { size, slide, offset: 0, domain: TimeDomain::EventTime }
    }

    /// Moves the windows by this many milliseconds. Days in UTC+8 have `-8 * 3_600_000`.
    pub fn offset(self, millis: i64) -> Self {
        Self { offset: millis, ..self }
    }

    /// Goes by the machine's clock, and not by the records' timestamps.
    pub fn processing_time(self) -> Self {
        Self { domain: TimeDomain::ProcessingTime, ..self }
    }

    pub(crate) fn size(&self) -> i64 {
        millis(self.size)
    }

    pub(crate) fn slide(&self) -> i64 {
        millis(self.slide)
    }

    /// How checkpoints tell these windows from others.
    pub(crate) fn describe(&self) -> String {
        let (size, slide) = (self.size(), self.slide());
        format!("windows of {size} ms, every {slide} ms from {}", self.offset.rem_euclid(slide))
    }

    /// The last point at or before `time` on a grid of this `step` through the windows' starts.
    pub(crate) fn floor(&self, time: i128, step: i64) -> i128 {
        let since = time - i128::from(self.offset);
        // Dividing 128 bits is several times slower.
        let narrow = i64::try_from(since).map(|since| since.rem_euclid(step).into());
        time - narrow.unwrap_or_else(|_| since.rem_euclid(step.into()))
    }

    /// The earliest and the latest window that hold `time`, if it does not fall between two.
    pub(crate) fn first_and_last(&self, time: Timestamp) -> Result<Option<(Window, Window)>> {
        let (size, slide) = (i128::from(self.size()), self.slide());
        let last = self.floor(time.into(), slide);
        let first = self.floor(i128::from(time) - size, slide) + i128::from(slide);
        let window = |start: i128| {
            Some(Window { start: start.try_into().ok()?, end: (start + size).try_into().ok()? })
        };
        if first > last {
            return Ok(None);
        }
        Ok(Some(window(first).zip(window(last)).ok_or_else(|| out_of_range(time))?))
    }
}

impl<T> WindowAssigner<T> for SlidingWindows {
    /// The latest window comes first, as in Flink.
    fn assign(&self, _: &T, time: Timestamp, windows: &mut Vec<Window>) -> Result {
        if let Some((first, mut window)) = self.first_and_last(time)? {
            windows.push(window);
            while window != first {
                window =
                    Window { start: window.start - self.slide(), end: window.end - self.slide() };
                windows.push(window);
            }
        }
        Ok(())
    }

    fn time_domain(&self) -> Option<TimeDomain> {
        Some(self.domain)
    }

    fn check(&self) -> Result {
        check_span("a window's size", self.size)?;
        check_span("a window's slide", self.slide)
    }
}

/// Windows that last as long as a key's records keep coming.
#[doc(alias = "EventTimeSessionWindows", alias = "ProcessingTimeSessionWindows")]
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct SessionWindows {
    gap: Duration,
    domain: TimeDomain,
}

/// [`SessionWindows`] in which each record has a gap of its own.
#[derive(Clone, Copy)]
#[must_use]
pub struct DynamicSessionWindows<F> {
    gap: F,
    domain: TimeDomain,
}

opaque_debug!(DynamicSessionWindows<F>);

impl SessionWindows {
    /// Event-time sessions that end when a key has had no record for more than `gap`.
    pub fn with_gap(gap: Duration) -> Self {
        Self { gap, domain: TimeDomain::EventTime }
    }

    /// Event-time sessions that each record keeps open for as long as `gap` says.
    pub fn with_dynamic_gap<T, F: Fn(&T) -> Duration>(gap: F) -> DynamicSessionWindows<F> {
        DynamicSessionWindows { gap, domain: TimeDomain::EventTime }
    }

    /// Goes by the machine's clock, and not by the records' timestamps.
    pub fn processing_time(self) -> Self {
        Self { domain: TimeDomain::ProcessingTime, ..self }
    }
}

impl<F> DynamicSessionWindows<F> {
    /// Goes by the machine's clock, and not by the records' timestamps.
    pub fn processing_time(self) -> Self {
        Self { domain: TimeDomain::ProcessingTime, ..self }
    }
}

#[inline]
fn session(time: Timestamp, gap: Duration) -> Result<Window> {
    Ok(Window {
        start: time,
        end: time.checked_add(millis(gap)).ok_or_else(|| out_of_range(time))?,
    })
}

impl<T> WindowAssigner<T> for SessionWindows {
    fn assign(&self, _: &T, time: Timestamp, windows: &mut Vec<Window>) -> Result {
        session(time, self.gap).map(|window| windows.push(window))
    }

    fn time_domain(&self) -> Option<TimeDomain> {
        Some(self.domain)
    }

    fn merges(&self) -> bool {
        true
    }

    fn check(&self) -> Result {
        check_span("a session's gap", self.gap)
    }
}

impl<T, F: Fn(&T) -> Duration + Send + Sync + 'static> WindowAssigner<T>
    for DynamicSessionWindows<F>
{
    fn assign(&self, record: &T, time: Timestamp, windows: &mut Vec<Window>) -> Result {
        let gap = (self.gap)(record);
        if millis(gap) == 0 {
            return Err(
                format!("a session's gap must be at least a millisecond, not {gap:?}").into()
            );
        }
        session(time, gap).map(|window| windows.push(window))
    }

    fn time_domain(&self) -> Option<TimeDomain> {
        Some(self.domain)
    }

    fn merges(&self) -> bool {
        true
    }
}

/// One window for all of a key's records. It needs a trigger.
#[derive(Clone, Copy, Debug)]
pub struct GlobalWindows;

impl<T> WindowAssigner<T> for GlobalWindows {
    fn assign(&self, _: &T, _: Timestamp, windows: &mut Vec<Window>) -> Result {
        windows.push(Window::GLOBAL);
        Ok(())
    }

    fn time_domain(&self) -> Option<TimeDomain> {
        None
    }
}

#[cold]
fn out_of_range(time: Timestamp) -> BoxError {
    format!("a window for timestamp {time} does not fit the range of `i64`").into()
}
