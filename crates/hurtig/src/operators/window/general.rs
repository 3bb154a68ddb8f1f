//! Windows with any assigner, trigger and lateness: each has its own contents and timers.

use std::{borrow::Cow, sync::Arc};

use smallvec::SmallVec;

use super::{Emit, Firing, Fold, WindowRules, Windowing, bad_record, time_of};
use crate::{
    basics::{
        data::Data,
        error::{Error, Result},
        time::{TimeDomain, Timestamp},
    },
    functions::{
        Collector, KeyedContext, RuntimeContext, Time, scope,
        window::{Trigger, TriggerContext, TriggerResult, Window, WindowAssigner},
    },
    state::{OwnState, Reader, SmallMap, Stored, Timer, TimerService, WindowState, Writer},
};

pub(super) struct General<T, Tr: Trigger<T>, F: Fold<T>> {
    assigner: Arc<dyn WindowAssigner<T>>,
    merges: bool,
    /// Whether they are sliding windows that only their ends fire.
    slides: bool,
    expiry: Expiry,
    trigger: Arc<Tr>,
    fold: Arc<F>,
    panes: OwnState<Panes<F::Acc, Tr::State>>,
    assigned: Vec<Window>,
}

/// One key's windows. If they merge, no two overlap or touch.
type Panes<Acc, State> = SmallMap<Window, Pane<Acc, State>>;

struct Pane<Acc, State> {
    contents: Option<Acc>,
    trigger: Option<State>,
    state: WindowState,
}

impl<Acc, State> Default for Pane<Acc, State> {
    fn default() -> Self {
        Self { contents: None, trigger: None, state: WindowState::default() }
    }
}

impl<Acc: Stored, State: Data> Stored for Pane<Acc, State> {
    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        writer.sequence(3);
        writer.optional(&mut self.contents)?;
        writer.put(&self.trigger)?;
        self.state.write(writer)
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.sequence()?;
        Ok(Self {
            contents: reader.optional()?,
            trigger: reader.take()?,
            state: WindowState::read(reader)?,
        })
    }
}

/// When windows go. Each that can expire has a timer for that, from its first record on.
#[derive(Clone, Copy)]
struct Expiry {
    domain: Option<TimeDomain>,
    lateness: i64,
}

impl Expiry {
    #[inline]
    fn of(self, window: Window) -> Option<(TimeDomain, Timestamp)> {
        self.domain
            .map(|domain| (domain, window.closing_time(domain).saturating_add(self.lateness)))
    }

    /// Whether the watermark has passed `time` by the allowed lateness.
    #[inline]
    fn has_passed(self, time: Timestamp, now: &Time) -> bool {
        self.domain == Some(TimeDomain::EventTime)
            && time.saturating_add(self.lateness) <= now.watermark()
    }

    #[inline]
    fn schedule(self, window: Window, timers: &mut TimerService) {
        if let Some((domain, time)) = self.of(window) {
            timers.set(domain, time, (window.start, window.end));
        }
    }

    #[inline]
    fn cancel(self, window: Window, timers: &mut TimerService) {
        if let Some((domain, time)) = self.of(window) {
            timers.unset(domain, time, (window.start, window.end));
        }
    }

    #[inline]
    fn context<'a>(
        self,
        window: Window,
        time: &'a Time,
        timers: &'a mut TimerService,
    ) -> TriggerContext<'a> {
        TriggerContext { window, time, timers, expiry: self.of(window) }
    }
}

impl<T: Data + Clone, Tr: Trigger<T>, F: Fold<T>> General<T, Tr, F> {
    pub(super) fn open<K, E>(
        rt: &mut RuntimeContext<scope::Window>,
        firing: &Firing<E>,
        rules: &WindowRules<K, T, Tr>,
        fold: Arc<F>,
    ) -> Result<Self> {
        let merges = rules.assigner.merges();
        if merges && firing.window.state.has_columns() {
            return Err(Error::invalid(
                "windows that merge cannot have state of their own; keep it per key",
            )
            .into());
        }
        let expiry = Expiry { domain: rules.assigner.time_domain(), lateness: rules.lateness };
        let other = || if merges { "sessions" } else { "windows" }.to_owned();
        let kind = format!(
            "{} {} {}, with a lateness of {} ms",
            F::KIND,
            rules.assigner.as_sliding().map_or_else(other, |windows| windows.describe()),
            expiry.domain.map_or("without a clock", TimeDomain::phrase),
            expiry.lateness
        );
        Ok(Self {
            assigner: Arc::clone(&rules.assigner),
            merges,
            slides: rules.is_plain() && rules.assigner.as_sliding().is_some(),
            expiry,
            trigger: Arc::clone(&rules.trigger),
            fold,
            panes: rt.own_state("windows", &kind)?,
            assigned: Vec::new(),
        })
    }

    /// Merges the key's windows that touch `new`, and returns the window that covers them all.
    #[inline]
    fn merge<K>(&self, new: Window, ctx: &mut KeyedContext<K>) -> Result<Window> {
        let panes = ctx.state.get(self.panes)?;
        let touching = |panes: &mut Panes<_, _>, start| {
            let last = panes.last_key_up_to(Window { start, end: Timestamp::MAX });
            last.filter(|window| window.end >= new.start)
        };
        let Some(mut window) = touching(panes, new.end) else { return Ok(new) };
        let mut cover = Window { start: new.start.min(window.start), end: new.end.max(window.end) };
        if cover == window {
            return Ok(cover);
        }

        // The earliest takes in the others. Usually there are none, and it grows where it is.
        let (mut contents, mut states) = (None, SmallVec::<[_; 2]>::new());
        let mut retire = |window, pane: &mut Pane<F::Acc, Tr::State>, later: Option<F::Acc>| {
            self.trigger.clear(
                pane.trigger.as_ref(),
                &mut self.expiry.context(window, &ctx.time, &mut ctx.timers),
            );
            self.expiry.cancel(window, &mut ctx.timers);
            pane.trigger.take().into_iter().for_each(|state| states.push(state));
            later.map_or(Ok(()), |later| self.fold.absorb(&mut pane.contents, later))
        };
        while window.start > new.start
            && let Some(earlier) = touching(panes, window.start - 1)
        {
            let mut pane = panes.remove(window).expect("it was just found");
            retire(window, &mut pane, contents)?;
            (window, contents, cover.start) =
                (earlier, pane.contents, cover.start.min(earlier.start));
        }
        let pane = panes.replace_key(window, cover).expect("it was just found");
        retire(window, pane, contents)?;
        self.expiry.schedule(cover, &mut ctx.timers);
        let context = &mut self.expiry.context(cover, &ctx.time, &mut ctx.timers);
        pane.trigger = self.trigger.on_merge(&mut states.into_iter().rev(), context);
        Ok(cover)
    }

    #[inline]
    fn enter<K>(
        &self,
        window: Window,
        record: Cow<'_, T>,
        ctx: &mut KeyedContext<K>,
    ) -> Result<TriggerResult> {
        let pane = ctx.state.get(self.panes)?.get_or_insert_with(window, || {
            self.expiry.schedule(window, &mut ctx.timers);
            Pane::default()
        });
        let context = &mut self.expiry.context(window, &ctx.time, &mut ctx.timers);
        let result = self.trigger.on_element(&record, &mut pane.trigger, context);
        let time = ctx.time.0.timestamp.get();
        match record {
            Cow::Owned(record) => self.fold.add(&mut pane.contents, record, time)?,
            Cow::Borrowed(record) => self.fold.add_ref(&mut pane.contents, record, time)?,
        }
        Ok(result)
    }

    /// Folds a record into those of its earliest windows that the key has, and strikes them off.
    /// Their timers are set, so nothing else is to be done for them.
    #[inline]
    fn enter_open<K>(&mut self, record: &T, ctx: &mut KeyedContext<K>) -> Result<bool> {
        let (count, time) = (self.assigned.len(), ctx.time.0.timestamp.get());
        let is_open = |window: &&Window| !self.expiry.has_passed(window.max_timestamp(), &ctx.time);
        if let Some(&earliest) = self.assigned.last().filter(is_open) {
            for (window, pane) in ctx.state.get(self.panes)?.few_from(earliest) {
                if self.assigned.pop_if(|next| next == window).is_none() {
                    break;
                }
                self.fold.add_ref(&mut pane.contents, record, time)?;
            }
        }
        Ok(self.assigned.len() < count)
    }

    /// Takes a window out of the state, so that its function can be given the whole context.
    fn take<K>(
        &self,
        window: Window,
        ctx: &mut KeyedContext<K>,
    ) -> Result<Option<Pane<F::Acc, Tr::State>>> {
        Ok(ctx.state.get(self.panes)?.remove(window))
    }

    fn put_back<K>(
        &self,
        window: Window,
        pane: Pane<F::Acc, Tr::State>,
        ctx: &mut KeyedContext<K>,
    ) -> Result {
        let holds_something =
            pane.contents.is_some() || pane.trigger.is_some() || !pane.state.is_unused();
        if holds_something || self.merges || self.expiry.domain.is_some() {
            ctx.state.get(self.panes)?.get_or_insert_with(window, || pane);
        }
        Ok(())
    }

    fn obey<K, E: Emit<K, F::Acc>>(
        &self,
        result: TriggerResult,
        (window, pane): (Window, &mut Pane<F::Acc, Tr::State>),
        firing: &mut Firing<E>,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<E::Out>,
    ) -> Result {
        use TriggerResult::{Fire, FireAndPurge, Purge};
        if let (Fire | FireAndPurge, Some(contents)) = (result, &mut pane.contents) {
            firing.fire((window, &mut pane.state), contents, ctx, out)?;
        }
        pane.contents.take_if(|contents| {
            matches!(result, Purge | FireAndPurge) || self.fold.is_empty(contents)
        });
        Ok(())
    }
}

impl<K, T: Data + Clone, Tr: Trigger<T>, F: Fold<T>> Windowing<K, T> for General<T, Tr, F> {
    type Acc = F::Acc;

    fn add<E: Emit<K, F::Acc>>(
        &mut self,
        record: T,
        firing: &mut Firing<E>,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<E::Out>,
    ) -> Result<Option<T>> {
        let time = match self.expiry.domain {
            Some(domain) => time_of(&record, domain, ctx)?,
            None => ctx.time.0.timestamp.get(),
        };
        self.assigned.clear();
        self.assigner
            .assign(&record, time, &mut self.assigned)
            .map_err(|cause| bad_record(&record, cause))?;
        if let Some(empty) = self.assigned.iter().find(|window| window.start >= window.end) {
            return Err(bad_record(
                &record,
                format!("the assigner gave it {empty:?}, which is empty").into(),
            ));
        }

        let mut entered =
            self.slides && self.assigned.len() > 1 && self.enter_open(&record, ctx)?;
        let mut record = Some(record);
        for (index, &assigned) in self.assigned.iter().enumerate() {
            let window = if self.merges { self.merge(assigned, ctx)? } else { assigned };
            if self.expiry.has_passed(window.max_timestamp(), &ctx.time) {
                continue;
            }
            entered = true;
            let own = record.take_if(|_| index + 1 == self.assigned.len()).map(Cow::Owned);
            let own = own.or_else(|| record.as_ref().map(Cow::Borrowed));
            let result = self.enter(window, own.expect("only the last window takes it"), ctx)?;
            if result != TriggerResult::Continue
                && let Some(mut pane) = self.take(window, ctx)?
            {
                self.obey(result, (window, &mut pane), firing, ctx, out)?;
                self.put_back(window, pane, ctx)?;
            }
        }
        Ok(record.filter(|_| !entered && self.expiry.has_passed(time, &ctx.time)))
    }

    fn on_timer<E: Emit<K, F::Acc>>(
        &mut self,
        timer: Timer,
        firing: &mut Firing<E>,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<E::Out>,
    ) -> Result {
        let window = Window { start: timer.tag.0, end: timer.tag.1 };
        // Only a window that never expires can be missing without being gone for good.
        let dropped = || (self.expiry.domain.is_none() && !self.merges).then(Pane::default);
        let Some(mut pane) = self.take(window, ctx)?.or_else(dropped) else { return Ok(()) };
        let context = &mut self.expiry.context(window, &ctx.time, &mut ctx.timers);
        let result = self.trigger.on_timer(timer, &mut pane.trigger, context);
        self.obey(result, (window, &mut pane), firing, ctx, out)?;
        if self.expiry.of(window) != Some((timer.domain, timer.time)) {
            return self.put_back(window, pane, ctx);
        }
        self.trigger.clear(
            pane.trigger.as_ref(),
            &mut self.expiry.context(window, &ctx.time, &mut ctx.timers),
        );
        Ok(())
    }
}
