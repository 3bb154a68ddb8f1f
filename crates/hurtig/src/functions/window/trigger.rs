//! When a window fires.

use std::time::Duration;

use super::{Window, check_count, check_span};
use crate::{
    basics::{
        data::Data,
        error::Result,
        handle::opaque_debug,
        time::{TimeDomain, Timestamp, millis},
    },
    functions::Time,
    state::{Timer, TimerService},
};

/// Decides when a window fires, and when it is emptied.
///
/// Each window has a `state` of the trigger's own, which starts as `None` and goes with the window.
pub trait Trigger<T>: Send + Sync + 'static {
    /// What it remembers for each window.
    type State: Data;

    /// Sees a record that enters the window.
    #[doc(alias = "onElement")]
    fn on_element(
        &self,
        record: &T,
        state: &mut Option<Self::State>,
        ctx: &mut TriggerContext<'_>,
    ) -> TriggerResult;

    /// Sees a timer of the window: one that it registered, or the one at which the window expires.
    #[doc(alias = "onEventTime", alias = "onProcessingTime")]
    fn on_timer(
        &self,
        _timer: Timer,
        _state: &mut Option<Self::State>,
        _ctx: &mut TriggerContext<'_>,
    ) -> TriggerResult {
        TriggerResult::Continue
    }

    /// Whether it implements [`Self::on_merge`], as session windows require.
    fn can_merge(&self) -> bool {
        false
    }

    /// Makes the state and the timers of a window, from the states of those that merge into it.
    fn on_merge(
        &self,
        _merged: &mut dyn Iterator<Item = Self::State>,
        _ctx: &mut TriggerContext<'_>,
    ) -> Option<Self::State> {
        None
    }

    /// Deletes its timers, when a window expires or merges into another. Any that it leaves are
    /// ignored, but take memory until they are due.
    fn clear(&self, _state: Option<&Self::State>, _ctx: &mut TriggerContext<'_>) {}

    /// Whether it needs timestamps and watermarks, so that a stream without is refused.
    fn uses_event_time(&self) -> bool {
        false
    }

    /// Runs when the plan is built, to refuse parameters that make no sense.
    fn check(&self) -> Result {
        Ok(())
    }
}

/// What a [`Trigger`] wants done with its window. An empty window emits nothing when it fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TriggerResult {
    /// Nothing.
    Continue,
    /// Emit its result, and keep its contents.
    Fire,
    /// Empty it.
    Purge,
    /// Emit its result, and empty it.
    FireAndPurge,
}

impl TriggerResult {
    fn fire_if(condition: bool) -> Self {
        if condition { Self::Fire } else { Self::Continue }
    }
}

/// A [`Trigger`]'s window, clocks and timers.
pub struct TriggerContext<'a> {
    /// The window.
    pub window: Window,
    /// The record's timestamp, the watermark and the clock.
    pub time: &'a Time,
    pub(crate) timers: &'a mut TimerService,
    /// The timer at which the window expires.
    pub(crate) expiry: Option<(TimeDomain, Timestamp)>,
}

opaque_debug!(TriggerContext<'a>);

impl TriggerContext<'_> {
    /// Has [`Trigger::on_timer`] called for this window.
    #[inline]
    pub fn register_timer(&mut self, domain: TimeDomain, time: Timestamp) {
        if self.expiry != Some((domain, time)) {
            self.timers.set(domain, time, (self.window.start, self.window.end));
        }
    }

    /// Deletes a timer of this window.
    #[inline]
    pub fn delete_timer(&mut self, domain: TimeDomain, time: Timestamp) {
        if self.expiry != Some((domain, time)) {
            self.timers.unset(domain, time, (self.window.start, self.window.end));
        }
    }

    /// Sets a timer for the window's end, and returns false if that has passed.
    #[inline]
    fn await_end(&mut self, domain: TimeDomain) -> bool {
        let end = self.window.closing_time(domain);
        let is_ahead = domain == TimeDomain::ProcessingTime || end > self.time.watermark();
        if is_ahead {
            self.register_timer(domain, end);
        }
        is_ahead
    }

    #[inline]
    fn is_end(&self, timer: Timer, domain: TimeDomain) -> bool {
        timer.domain == domain && timer.time == self.window.closing_time(domain)
    }
}

/// Fires when a clock passes the window's end, and on each record that comes after that. This is
/// the default, with the assigner's clock.
#[doc(alias = "EventTimeTrigger", alias = "ProcessingTimeTrigger")]
#[derive(Clone, Copy, Debug)]
pub struct TimeTrigger(pub(crate) Option<TimeDomain>);

impl TimeTrigger {
    /// By the watermark.
    pub fn event_time() -> Self {
        Self(Some(TimeDomain::EventTime))
    }

    /// By the machine's clock.
    pub fn processing_time() -> Self {
        Self(Some(TimeDomain::ProcessingTime))
    }
}

impl<T> Trigger<T> for TimeTrigger {
    type State = ();

    #[inline]
    fn on_element(&self, _: &T, _: &mut Option<()>, ctx: &mut TriggerContext<'_>) -> TriggerResult {
        TriggerResult::fire_if(self.0.is_some_and(|domain| !ctx.await_end(domain)))
    }

    #[inline]
    fn on_timer(
        &self,
        timer: Timer,
        _: &mut Option<()>,
        ctx: &mut TriggerContext<'_>,
    ) -> TriggerResult {
        TriggerResult::fire_if(self.0.is_some_and(|domain| ctx.is_end(timer, domain)))
    }

    /// The record that causes a merge sets the timer.
    fn can_merge(&self) -> bool {
        true
    }

    #[inline]
    fn clear(&self, _: Option<&()>, ctx: &mut TriggerContext<'_>) {
        self.0.iter().for_each(|&domain| ctx.delete_timer(domain, ctx.window.closing_time(domain)));
    }

    fn uses_event_time(&self) -> bool {
        self.0 == Some(TimeDomain::EventTime)
    }
}

/// Fires like a [`TimeTrigger`], and also at every multiple of an interval before the window ends.
#[doc(alias = "ContinuousEventTimeTrigger", alias = "ContinuousProcessingTimeTrigger")]
#[derive(Clone, Copy, Debug)]
pub struct ContinuousTrigger {
    interval: Duration,
    domain: TimeDomain,
}

impl ContinuousTrigger {
    /// By the watermark.
    pub fn event_time(interval: Duration) -> Self {
        Self { interval, domain: TimeDomain::EventTime }
    }

    /// By the machine's clock.
    pub fn processing_time(interval: Duration) -> Self {
        Self { interval, domain: TimeDomain::ProcessingTime }
    }

    fn schedule_after(&self, time: Timestamp, ctx: &mut TriggerContext<'_>) -> Timestamp {
        let next =
            time.saturating_add(millis(self.interval)).min(ctx.window.closing_time(self.domain));
        ctx.register_timer(self.domain, next);
        next
    }
}

impl<T> Trigger<T> for ContinuousTrigger {
    /// The next time to fire.
    type State = Timestamp;

    fn on_element(
        &self,
        _: &T,
        next: &mut Option<Timestamp>,
        ctx: &mut TriggerContext<'_>,
    ) -> TriggerResult {
        let is_open = ctx.await_end(self.domain);
        if is_open && next.is_none() {
            let now = match self.domain {
                TimeDomain::EventTime => ctx.time.timestamp().unwrap_or(ctx.time.watermark()),
                TimeDomain::ProcessingTime => ctx.time.processing_time(),
            };
            *next = Some(
                self.schedule_after(now.saturating_sub(now.rem_euclid(millis(self.interval))), ctx),
            );
        }
        TriggerResult::fire_if(!is_open)
    }

    fn on_timer(
        &self,
        timer: Timer,
        next: &mut Option<Timestamp>,
        ctx: &mut TriggerContext<'_>,
    ) -> TriggerResult {
        if ctx.is_end(timer, self.domain) {
            return TriggerResult::Fire;
        }
        // At the end of a key in batch mode, no timer can follow this one.
        let is_last = ctx.timers.is_frozen() && timer.domain == TimeDomain::EventTime;
        // Once the input has ended, the global window would go on firing until the end of time.
        let is_endless =
            ctx.window == Window::GLOBAL && ctx.time.watermark() == Timestamp::MAX && !is_last;
        let is_due = timer.domain == self.domain && *next == Some(timer.time) && !is_endless;
        if is_due && !ctx.timers.is_frozen() {
            *next = Some(self.schedule_after(timer.time, ctx));
        }
        TriggerResult::fire_if(is_due)
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn on_merge(
        &self,
        merged: &mut dyn Iterator<Item = Timestamp>,
        ctx: &mut TriggerContext<'_>,
    ) -> Option<Timestamp> {
        merged.min().inspect(|&next| ctx.register_timer(self.domain, next))
    }

    fn clear(&self, next: Option<&Timestamp>, ctx: &mut TriggerContext<'_>) {
        let end = ctx.window.closing_time(self.domain);
        next.into_iter().chain([&end]).for_each(|&time| ctx.delete_timer(self.domain, time));
    }

    fn uses_event_time(&self) -> bool {
        self.domain == TimeDomain::EventTime
    }

    fn check(&self) -> Result {
        check_span("a trigger's interval", self.interval)
    }
}

/// Fires each time that it has counted so many records. It does not fire at the window's end.
#[derive(Clone, Copy, Debug)]
pub struct CountTrigger(u64);

impl CountTrigger {
    /// After every `count` records.
    pub fn of(count: u64) -> Self {
        Self(count)
    }
}

impl<T> Trigger<T> for CountTrigger {
    type State = u64;

    #[inline]
    fn on_element(
        &self,
        _: &T,
        count: &mut Option<u64>,
        _: &mut TriggerContext<'_>,
    ) -> TriggerResult {
        *count = Some(count.unwrap_or(0) + 1).filter(|&count| count < self.0);
        TriggerResult::fire_if(count.is_none())
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn on_merge(
        &self,
        counts: &mut dyn Iterator<Item = u64>,
        _: &mut TriggerContext<'_>,
    ) -> Option<u64> {
        counts.reduce(|a, b| a + b)
    }

    fn check(&self) -> Result {
        check_count("a count", self.0)
    }
}

/// Fires when a record is further than a threshold from the window's first, or from the last that
/// made it fire.
#[derive(Clone, Copy)]
pub struct DeltaTrigger<F> {
    threshold: f64,
    distance: F,
}

opaque_debug!(DeltaTrigger<F>);

impl<F> DeltaTrigger<F> {
    /// `distance` takes the earlier record, and then the new one.
    pub fn of<T>(threshold: f64, distance: F) -> Self
    where
        F: Fn(&T, &T) -> f64,
    {
        Self { threshold, distance }
    }
}

impl<T: Data + Clone, F: Fn(&T, &T) -> f64 + Send + Sync + 'static> Trigger<T> for DeltaTrigger<F> {
    type State = T;

    fn on_element(
        &self,
        record: &T,
        reference: &mut Option<T>,
        _: &mut TriggerContext<'_>,
    ) -> TriggerResult {
        let is_far =
            reference.as_ref().map(|earlier| (self.distance)(earlier, record) > self.threshold);
        if is_far != Some(false) {
            *reference = Some(record.clone());
        }
        TriggerResult::fire_if(is_far == Some(true))
    }
}

/// Another trigger, which also empties the window each time that it fires.
#[derive(Clone, Copy, Debug)]
pub struct PurgingTrigger<Inner>(Inner);

impl<Inner> PurgingTrigger<Inner> {
    /// Wraps a trigger.
    pub fn of(trigger: Inner) -> Self {
        Self(trigger)
    }
}

fn purging(result: TriggerResult) -> TriggerResult {
    if result == TriggerResult::Fire { TriggerResult::FireAndPurge } else { result }
}

impl<T, Inner: Trigger<T>> Trigger<T> for PurgingTrigger<Inner> {
    type State = Inner::State;

    #[inline]
    fn on_element(
        &self,
        record: &T,
        state: &mut Option<Self::State>,
        ctx: &mut TriggerContext<'_>,
    ) -> TriggerResult {
        purging(self.0.on_element(record, state, ctx))
    }

    fn on_timer(
        &self,
        timer: Timer,
        state: &mut Option<Self::State>,
        ctx: &mut TriggerContext<'_>,
    ) -> TriggerResult {
        purging(self.0.on_timer(timer, state, ctx))
    }

    fn can_merge(&self) -> bool {
        self.0.can_merge()
    }

    fn on_merge(
        &self,
        merged: &mut dyn Iterator<Item = Self::State>,
        ctx: &mut TriggerContext<'_>,
    ) -> Option<Self::State> {
        self.0.on_merge(merged, ctx)
    }

    fn clear(&self, state: Option<&Self::State>, ctx: &mut TriggerContext<'_>) {
        self.0.clear(state, ctx);
    }

    fn uses_event_time(&self) -> bool {
        self.0.uses_event_time()
    }

    fn check(&self) -> Result {
        self.0.check()
    }
}
