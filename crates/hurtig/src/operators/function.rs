//! The one operator that runs every kind of function.
//!
//! It is assembled from a function's methods: one for each input, one for timers, and those that
//! end its life. The methods for inputs are passed as values of their own types, so each is
//! inlined into its loop.

use std::{mem, rc::Rc, sync::Arc, time::Instant};

use super::{
    Hooks, Wiring,
    by_key::SortedInputs,
    parts::{Cursor, Firing, Marks, OnTimer, Parts},
};
use crate::{
    basics::{
        error::{Error, Result},
        ids::CheckpointId,
        key_hash::KeyHash,
        place::Place,
        time::{NO_TIME, NO_TIMESTAMP, TimeDomain, Timestamp},
    },
    checkpoint::{Restored, SavedInstance, Snapshot},
    flow::{AnyBatch, Barrier, Batch, Event, Operator, Question},
    functions::{Collector, Keeper, Oddity, OwnContext, RuntimeContext, accumulator::Accumulators},
};

/// A function `F` with its context `C`, which emits `Out`.
pub(crate) struct FunctionOperator<F, C, Out> {
    parts: Parts<F, C, Out>,
    inputs: Vec<Input<F, C, Out>>,
    /// In batch mode, the keyed inputs get their records from here, once all have come.
    pub(super) sorted: Option<SortedInputs>,
    early_watermark: Option<EarlyWatermark>,
    end_round: fn(&mut F, &mut C) -> Result<Option<Instant>>,
    at_barrier: Option<AtBarrier<F>>,
    hooks: Hooks<F, Out>,
    keeper: Keeper,
    is_finished: bool,
    spends_input: bool,
}

const SPENT: &str = "it has new input, but had finished in batch mode or on a bounded stream, and has \
                     kept nothing of its earlier input; run the job from the beginning";

/// An operator that has one key at a time cannot go on from the state of many.
const UNFINISHED: &str = "batch mode cannot go on from keyed state that has more input to come; \
                          restore it in streaming mode (`execution.runtime-mode`), or start from nothing";

type Input<F, C, Out> = Box<dyn FnMut(&mut Parts<F, C, Out>, &mut dyn AnyBatch) -> Result>;
/// From the time up to which timers fire early, the watermark that they see.
type EarlyWatermark = fn(Timestamp) -> Timestamp;
type AtBarrier<F> = Box<dyn Fn(&mut F, CheckpointId) -> Result>;

impl<F: 'static, C: OwnContext, Out: Send + 'static> FunctionOperator<F, C, Out> {
    /// Runs the opener, and restores what it has declared. The operator has no inputs yet.
    pub(crate) fn open<S>(
        wiring: Wiring,
        opener: impl FnOnce(&mut RuntimeContext<S>) -> Result<F>,
    ) -> Result<Self> {
        let Wiring { instance, main, side, .. } = wiring;
        let mut rt = RuntimeContext::new(Arc::clone(&instance))?;
        let sorted = instance.operator.goes_by_key.then(SortedInputs::default);
        let is_finished = rt.has_finished();
        let saved = rt.ledger.restored.as_ref().map_or(&[][..], Restored::predecessors);
        let was_spent = saved.iter().any(|own| own.is_spent);
        if was_spent && !is_finished {
            return Err(Error::invalid(SPENT).into());
        } else if sorted.is_some() && rt.is_restored() && !is_finished {
            return Err(Error::invalid(UNFINISHED).into());
        }
        let spends_input = was_spent || (instance.operator.spends_input && !is_finished);
        let timed = rt.ledger.restored.as_ref().filter(|_| instance.operator.restores_time);
        let timed = timed.map_or(&[][..], Restored::predecessors);
        let watermark = timed.iter().map(|own| own.watermark).max().unwrap_or(NO_TIME);
        let is_firing = timed.iter().any(|own| own.is_firing);
        let now = Rc::clone(&rt.now);
        now.watermark.set(watermark);
        now.horizon.set(if is_firing { NO_TIME } else { watermark });

        let function = opener(&mut rt)?;
        let keeper = Keeper::new(&instance, &rt.ledger, &mut rt.accumulators)?;
        let (ctx, out) = (rt.into_context(side)?, Collector::new(main, &instance, &now));
        let on_timer: OnTimer<F, C, Out> = |_, _, _, _| Ok(());
        let stands_still = instance.operator.is_seeded || instance.job.is_batch;
        let marks = if stands_still { Marks::AreIgnored } else { Marks::MoveTime };
        let mut parts = Parts { function, ctx, out, now, on_timer, instance, is_firing, marks };
        if watermark != NO_TIME && !is_firing {
            parts.pass_on(Event::Watermark(watermark));
        }
        Ok(Self {
            parts,
            inputs: Vec::new(),
            sorted,
            early_watermark: None,
            end_round: |_, _| Ok(None),
            at_barrier: None,
            hooks: Hooks::NONE,
            keeper,
            is_finished,
            spends_input,
        })
    }

    pub(crate) fn hooks(self, hooks: Hooks<F, Out>) -> Self {
        Self { hooks, ..self }
    }

    pub(super) fn each_barrier(
        self,
        at_barrier: impl Fn(&mut F, CheckpointId) -> Result + 'static,
    ) -> Self {
        Self { at_barrier: Some(Box::new(at_barrier)), ..self }
    }

    pub(crate) fn on_timer(mut self, on_timer: OnTimer<F, C, Out>) -> Self {
        self.parts.on_timer = on_timer;
        self
    }

    /// For timers whose effects no later record can change. In batch mode they need not wait for the
    /// end of their key, which keeps the state of a huge key small.
    pub(super) fn fires_early(self, early_watermark: Option<EarlyWatermark>) -> Self {
        Self { early_watermark, ..self }
    }

    pub(super) fn each_round(
        self,
        end_round: fn(&mut F, &mut C) -> Result<Option<Instant>>,
    ) -> Self {
        Self { end_round, ..self }
    }

    /// Adds the next input, which takes whole batches.
    pub(crate) fn batch_input<In: 'static>(
        mut self,
        mut process: impl FnMut(&mut Parts<F, C, Out>, &mut Batch<In>) -> Result + 'static,
    ) -> Self {
        self.inputs.push(Box::new(move |parts, batch| process(parts, batch.typed())));
        self
    }

    /// Adds the next input, which is not keyed.
    pub(crate) fn input<In: 'static>(
        self,
        callback: impl Fn(&mut F, In, &mut C, &mut Collector<Out>) -> Result + 'static,
    ) -> Self {
        self.batch_input(move |parts, Batch { records, labels }| {
            parts.out.set_origin(labels.origin.take());
            parts.out.set_split(labels.split);
            parts.ctx.side_outputs().collectors().for_each(|side| side.set_split(labels.split));
            let mut cursor = Cursor::new(labels);
            for (index, record) in records.drain(..).enumerate() {
                if let Some(&line) = labels.lines.get(index) {
                    parts.out.set_line(line);
                }
                if !cursor.reach(index, parts)? {
                    return Ok(());
                }
                callback(&mut parts.function, record, &mut parts.ctx, &mut parts.out)?;
            }
            cursor.finish(parts)
        })
    }

    /// Adds the next input, which is broadcast.
    pub(crate) fn broadcast_input<In: 'static>(
        self,
        callback: impl Fn(&mut F, In, &mut C::Broadcast, &mut Collector<Out>) -> Result + 'static,
    ) -> Self {
        self.input(move |function, record, ctx, out| {
            ctx.with_broadcast(|ctx| callback(function, record, ctx, out))
        })
    }

    pub(crate) fn boxed(self) -> Box<dyn Operator> {
        Box::new(self)
    }

    /// Passes all output on, and leaves nothing of the last record behind.
    fn flush(&mut self) -> Result {
        let Parts { ctx, out, now, .. } = &mut self.parts;
        out.set_origin(None);
        out.set_split(None);
        for side in ctx.side_outputs().collectors() {
            side.flush();
            side.set_split(None);
        }
        now.timestamp.set(NO_TIMESTAMP);
        Ok(ctx.table().map_or(Ok(()), |table| table.release())?)
    }

    fn replay(&mut self, sorted: SortedInputs) -> Result {
        let Self { parts, inputs, early_watermark, .. } = self;
        parts.marks = Marks::EndKeys;
        sorted.replay(&mut |port, batch, last| {
            inputs[port](parts, batch)?;
            if let Some(watermark) = early_watermark {
                let passed = last.saturating_sub(1);
                parts.fire_early(passed, watermark(passed))?;
            }
            parts.ctx.table().map_or(Ok(()), |table| table.release())?;
            Ok(!parts.out.is_stopping())
        })?;
        parts.marks = Marks::AreIgnored;
        if let Some(dropped @ 1..) = parts.ctx.table().map(|table| table.2.dropped()) {
            let sample = || "one that `on_timer` sets after its key's last record".to_owned();
            parts.instance.count(Oddity::DroppedTimer, dropped, sample);
        }
        self.flush()
    }

    fn next_processing_time(&mut self) -> Option<Timestamp> {
        let has_clock = !self.parts.instance.operator.is_seeded;
        self.parts.ctx.table().filter(|_| has_clock)?.next_processing_time()
    }

    fn report_accumulators(&mut self) {
        self.parts.instance.report_accumulators(self.parts.ctx.accumulators().copy());
    }
}

impl<F: 'static, C: OwnContext, Out: Send + 'static> Operator for FunctionOperator<F, C, Out> {
    fn push(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result {
        if let Some(sorted) = self.sorted.as_mut().filter(|sorted| sorted.has_port(port)) {
            return sorted.hold(port, batch, &self.parts.instance);
        }
        if self.parts.is_firing && batch.len() > 0 {
            self.parts.go_on_firing(Firing::All)?;
            self.flush()?;
        }
        self.inputs[port](&mut self.parts, batch)?;
        self.flush()
    }

    fn mark(&mut self, event: Event) -> Result {
        self.parts.mark(event, Firing::MayPause)?;
        self.flush()
    }

    fn end_round(&mut self) -> Result<Option<Instant>> {
        let job = Arc::clone(&self.parts.instance.job);
        if job.is_dry_run {
            return Ok(None);
        }
        if self.parts.is_firing {
            job.count_alarm();
            self.parts.go_on_firing(Firing::MayPause)?;
        }
        if let Some(next) = self.next_processing_time()
            && let now = job.clock.now()
            && next <= now
        {
            let domain = TimeDomain::ProcessingTime;
            job.count_alarm();
            self.parts.fire(domain, now, Firing::MayPause)?;
            self.parts.ctx.table().map_or(Ok(()), |table| table.sweep(domain, now))?;
        }
        let wanted = (self.end_round)(&mut self.parts.function, &mut self.parts.ctx)?;
        self.flush()?;
        let Parts { ctx, instance, .. } = &mut self.parts;
        ctx.table().into_iter().for_each(|table| instance.meter.keys.set(table.len() as u64));
        let timer = self.next_processing_time().and_then(|time| job.clock.deadline(time));
        Ok([wanted, timer, self.parts.is_firing.then(Instant::now)].into_iter().flatten().min())
    }

    fn is_busy(&self) -> bool {
        self.parts.is_firing
    }

    fn snapshot(&mut self, barrier: Barrier, input_watermarks: [Timestamp; 2]) -> Result {
        let Parts { function, ctx, .. } = &mut self.parts;
        if barrier.saves_state {
            ctx.with_mute(|ctx| (self.hooks.snapshot_state)(function, barrier.checkpoint, ctx))?;
        }
        self.at_barrier
            .iter()
            .try_for_each(|at_barrier| at_barrier(function, barrier.checkpoint))?;
        if !barrier.saves_state {
            return Ok(());
        }
        let Parts { ctx, now, instance, is_firing, .. } = &mut self.parts;
        let (watermark, is_firing, is_finished) =
            (now.watermark.get(), *is_firing, self.is_finished);
        let own = SavedInstance {
            watermark,
            input_watermarks,
            is_firing,
            is_finished,
            is_spent: is_finished && self.spends_input,
            ..Default::default()
        };
        let mut snapshot = Snapshot { instance: own, ..Default::default() };
        ctx.table().map_or(Ok(()), |table| table.save(&instance.job.scratch, &mut snapshot))?;
        Ok(ctx.with_plain(|ctx| {
            self.keeper.hand_in(
                snapshot,
                &ctx.operator_state,
                Some(&mut ctx.broadcast.0),
                &ctx.accumulators,
            )
        })?)
    }

    fn checkpoint_complete(&mut self, checkpoint: CheckpointId) -> Result {
        let Parts { function, ctx, .. } = &mut self.parts;
        ctx.with_mute(|ctx| (self.hooks.checkpoint_complete)(function, checkpoint, ctx))
    }

    /// Processing-time timers fire early and once, where Flink would drop them.
    fn finish(&mut self) -> Result {
        if self.parts.instance.operator.is_seeded || mem::replace(&mut self.is_finished, true) {
            return Ok(());
        }
        self.sorted.take().map_or(Ok(()), |sorted| self.replay(sorted))?;
        // An operator that is chained to the one that makes watermarks has not been sent the last.
        if self.parts.instance.operator.has_event_time {
            self.parts.now.watermark.set(Timestamp::MAX);
        }
        self.parts.ctx.table().into_iter().for_each(|table| table.2.freeze());
        self.parts.fire(TimeDomain::ProcessingTime, Timestamp::MAX, Firing::All)?;
        if self.parts.out.is_stopping() {
            return Ok(());
        }
        let Parts { function, ctx, out, instance, .. } = &mut self.parts;
        ctx.with_plain(|ctx| (self.hooks.finish)(function, ctx, out))?;
        if instance.job.takes_checkpoints {
            self.report_accumulators();
        }
        self.flush()
    }

    fn close(&mut self) -> Result {
        let Parts { function, ctx, instance, .. } = &mut self.parts;
        ctx.with_mute(|ctx| {
            (self.hooks.close)(function, ctx)?;
            instance.report_accumulators(mem::replace(&mut ctx.accumulators, Accumulators::none()));
            Ok(())
        })
    }

    fn answer(&mut self, question: &Question) -> Result<Option<String>> {
        let Parts { ctx, instance, .. } = &mut self.parts;
        let place = (instance.index, instance.operator.parallelism);
        Ok(match question {
            Question::Accumulators => {
                self.report_accumulators();
                None
            }
            Question::Key(typed) => match ctx.table() {
                Some(table) => table.look_up(typed, place, self.keeper.states())?,
                None => None,
            },
            Question::BroadcastState if instance.index > 0 => None,
            Question::BroadcastState => Some(ctx.with_plain(|ctx| ctx.broadcast.0.to_json())?),
        })
    }

    fn place(&self) -> Option<Place> {
        self.parts.out.place()
    }

    fn key(&mut self) -> Option<KeyHash> {
        self.parts.ctx.table()?.current_hash()
    }
}
