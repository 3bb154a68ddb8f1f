//! A function with its context and its output, and how time moves for it.

use std::{
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    basics::{
        error::Result,
        time::{NO_TIME, NO_TIMESTAMP, Now, TimeDomain, Timestamp},
    },
    flow::{Event, Labels, Mark},
    functions::{Collector, InstanceInfo, OwnContext},
    state::Timer,
};

/// Timers that have fired for this long give way to a checkpoint that is waiting.
const FIRING_SLICE: Duration = Duration::from_millis(100);

/// How many timers fire between two looks at the clock.
const TIMERS_PER_LOOK: u64 = 64;

pub(crate) struct Parts<F, C, Out> {
    pub(crate) function: F,
    pub(super) ctx: C,
    pub(super) out: Collector<Out>,
    pub(super) now: Rc<Now>,
    pub(super) on_timer: OnTimer<F, C, Out>,
    pub(super) instance: Arc<InstanceInfo>,
    /// The watermark has timers left to fire, and has not been passed on.
    pub(super) is_firing: bool,
    pub(super) marks: Marks,
}

/// What the marks between the records mean to an operator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Marks {
    MoveTime,
    /// Time stands still while it is seeded, and in batch mode.
    AreIgnored,
    /// Its [sorted inputs](super::by_key) are being replayed.
    EndKeys,
}

pub(super) type OnTimer<F, C, Out> = fn(&mut F, Timer, &mut C, &mut Collector<Out>) -> Result;

/// Whether timers may be left for a later round. That changes no result as long as they fire
/// before whatever comes next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Firing {
    All,
    MayPause,
}

impl<F, C: OwnContext, Out: Send + 'static> Parts<F, C, Out> {
    pub(super) fn mark(&mut self, event: Event, firing: Firing) -> Result {
        if self.marks != Marks::MoveTime {
            return if self.marks == Marks::EndKeys { self.end_key() } else { Ok(()) };
        } else if matches!(event, Event::Watermark(time) if time <= self.now.watermark.get()) {
            return Ok(());
        }
        self.go_on_firing(Firing::All)?;
        let Event::Watermark(watermark) = event else {
            self.pass_on(event);
            return Ok(());
        };
        self.now.watermark.set(watermark);
        self.is_firing = true;
        self.go_on_firing(firing)
    }

    /// Fires the current key's timers and forgets it. No other key has any. As in Flink, those that
    /// they set are dropped, since a periodic one would never end.
    #[inline(never)]
    fn end_key(&mut self) -> Result {
        self.ctx.table().into_iter().for_each(|table| table.2.freeze());
        self.now.watermark.set(Timestamp::MAX);
        self.fire(TimeDomain::EventTime, Timestamp::MAX, Firing::All)?;
        self.fire(TimeDomain::ProcessingTime, Timestamp::MAX, Firing::All)?;
        self.now.watermark.set(NO_TIME);
        if let Some(table) = self.ctx.table() {
            table.2.thaw();
            table.forget_current();
        }
        Ok(())
    }

    /// Fires timers before the end of their key, under this `watermark`.
    pub(super) fn fire_early(&mut self, up_to: Timestamp, watermark: Timestamp) -> Result {
        self.now.watermark.set(watermark);
        self.fire(TimeDomain::EventTime, up_to, Firing::All)?;
        self.now.watermark.set(NO_TIME);
        Ok(())
    }

    /// What the timers emit goes out before the watermark that fired them.
    #[inline]
    pub(super) fn go_on_firing(&mut self, firing: Firing) -> Result {
        let watermark = self.now.watermark.get();
        if self.is_firing && self.fire(TimeDomain::EventTime, watermark, firing)? {
            self.is_firing = false;
            self.now.horizon.set(watermark);
            self.ctx
                .table()
                .map_or(Ok(()), |table| table.sweep(TimeDomain::EventTime, watermark))?;
            self.pass_on(Event::Watermark(watermark));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn pass_on(&mut self, event: Event) {
        self.out.mark(event);
        self.ctx.side_outputs().collectors().for_each(|side| side.mark(event));
    }

    /// Returns whether all have fired.
    pub(super) fn fire(
        &mut self,
        domain: TimeDomain,
        up_to: Timestamp,
        firing: Firing,
    ) -> Result<bool> {
        let (mut fired, mut since, mut is_paused) = (0_u64, None, false);
        while !is_paused
            && !self.out.is_stopping()
            && let Some(table) = self.ctx.table()
            && let Some(timer) = table.next_due(domain, up_to)?
        {
            self.now.timestamp.set(if domain == TimeDomain::EventTime {
                timer.time
            } else {
                NO_TIMESTAMP
            });
            (self.on_timer)(&mut self.function, timer, &mut self.ctx, &mut self.out)?;
            fired += 1;
            is_paused = fired.is_multiple_of(TIMERS_PER_LOOK)
                && firing == Firing::MayPause
                && self.instance.job.awaits_checkpoint()
                && since.get_or_insert_with(Instant::now).elapsed() > FIRING_SLICE;
        }
        if fired > 0 {
            self.instance.meter.fired_timers.add(fired);
        }
        self.now.timestamp.set(NO_TIMESTAMP);
        Ok(!is_paused)
    }
}

/// Walks through the labels of a batch, beside the loop over its records.
pub(super) struct Cursor<'a> {
    times: &'a [Timestamp],
    marks: &'a [Mark],
    next_mark: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub(super) fn new(labels: &'a Labels) -> Self {
        Self {
            times: &labels.times,
            marks: &labels.marks,
            next_mark: place_of_first(&labels.marks),
        }
    }

    /// Handles the marks before a record, and sets its timestamp. Returns whether to go on.
    #[inline]
    pub(super) fn reach<F, C: OwnContext, Out: Send + 'static>(
        &mut self,
        index: usize,
        parts: &mut Parts<F, C, Out>,
    ) -> Result<bool> {
        if index == self.next_mark {
            self.marks = handle_marks(self.marks, index, parts, Firing::All)?;
            self.next_mark = place_of_first(self.marks);
        }
        if let Some(&time) = self.times.get(index) {
            parts.now.timestamp.set(time);
        }
        Ok(!parts.out.is_stopping())
    }

    /// Handles the marks after the last record.
    pub(super) fn finish<F, C: OwnContext, Out: Send + 'static>(
        self,
        parts: &mut Parts<F, C, Out>,
    ) -> Result {
        handle_marks(self.marks, usize::MAX, parts, Firing::MayPause).map(drop)
    }
}

#[inline]
fn place_of_first(marks: &[Mark]) -> usize {
    marks.first().map_or(usize::MAX, |mark| mark.at)
}

/// Returns the marks that are after `index`.
#[inline(never)]
fn handle_marks<'a, F, C: OwnContext, Out: Send + 'static>(
    mut marks: &'a [Mark],
    index: usize,
    parts: &mut Parts<F, C, Out>,
    firing: Firing,
) -> Result<&'a [Mark]> {
    while let Some((mark, rest)) = marks.split_first().filter(|(mark, _)| mark.at <= index) {
        parts.mark(mark.event, firing)?;
        marks = rest;
    }
    Ok(marks)
}
