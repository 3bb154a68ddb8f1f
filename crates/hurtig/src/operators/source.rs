//! Runs a source reader.

use std::{rc::Rc, sync::Arc};

use super::Wiring;
use crate::{
    basics::{
        error::Result,
        ids::CheckpointId,
        place::Place,
        time::{NO_TIME, Timestamp},
    },
    checkpoint::{Restored, SavedInstance, Snapshot},
    flow::{AnyBatch, Barrier, Event, Operator, ReadRequest, ReadResult},
    functions::{
        Collector, InstanceInfo, Keeper, Now, ReadStatus, RuntimeContext, Source, SourceContext,
        SourceReader, Splits, WHOLE, accumulator::Accumulators,
    },
    state::OperatorStates,
};

struct SourceOperator<R: SourceReader> {
    reader: R,
    out: Collector<R::Out>,
    now: Rc<Now>,
    splits: Splits,
    has_splits: bool,
    is_idle: bool,
    is_finished: bool,
    /// Whether the next run may find more where this one found the end, as with a socket.
    may_reopen: bool,
    instance: Arc<InstanceInfo>,
    keeper: Keeper,
    operator_state: OperatorStates,
    accumulators: Accumulators,
}

pub(crate) fn open_source<S: Source>(wiring: Wiring, source: &S) -> Result<Box<dyn Operator>> {
    let Wiring { instance, main, .. } = wiring;
    let mut rt: RuntimeContext = RuntimeContext::new(Arc::clone(&instance))?;
    let reader = source.open(&mut rt)?;
    let RuntimeContext { mut accumulators, operator_state, now, ledger, .. } = rt;
    let keeper = Keeper::new(&instance, &ledger, &mut accumulators)?;
    instance.report_accumulators(accumulators.copy());
    let restored = ledger.restored.as_ref();
    let mut operator = SourceOperator {
        reader,
        out: Collector::new(main, &instance, &now),
        now,
        splits: Splits::new(&instance, restored, source.has_splits()),
        has_splits: source.has_splits(),
        is_idle: false,
        is_finished: restored.is_some_and(Restored::is_finished),
        may_reopen: instance.operator.is_endless && !source.is_replayable(),
        instance,
        keeper,
        operator_state,
        accumulators,
    };
    restored
        .filter(|_| source.has_event_time())
        .into_iter()
        .for_each(|own| operator.resume_time(own));
    Ok(Box::new(operator))
}

impl<R: SourceReader<Out: Send + 'static>> SourceOperator<R> {
    /// Tells the next stages again what they had been told. Idleness comes first, or the watermark
    /// would count for a moment. `Active` vouches that the watermark is exact.
    fn resume_time(&mut self, restored: &Restored) {
        let unfinished = || restored.predecessors().iter().filter(|own| !own.is_finished);
        let Some(watermark) = unfinished().map(|own| own.watermark).min() else { return };
        self.is_idle = unfinished().all(|own| own.is_idle);
        self.now.watermark.set(watermark);
        let events = [
            self.is_idle.then_some(Event::Idle),
            (watermark != NO_TIME).then_some(Event::Watermark(watermark)),
            (!self.is_idle && !restored.is_rescaled()).then_some(Event::Active),
        ];
        events.into_iter().flatten().for_each(|event| self.out.mark(event));
    }

    fn read_some(
        &mut self,
        ReadRequest { limit, waker, is_draining }: ReadRequest<'_>,
    ) -> Result<ReadStatus> {
        let Self { reader, out, now, splits, is_idle, instance, .. } = self;
        let mut ctx = SourceContext { limit, waker, instance, now, splits, is_idle };
        ctx.splits.begin();
        ctx.pass_on_events(out);
        if self.is_finished || is_draining {
            self.may_reopen = false;
            ctx.splits.finish_all();
            ctx.pass_on_events(out);
            return Ok(ReadStatus::Finished);
        } else if limit == 0 || ctx.splits.is_paused(WHOLE) {
            return Ok(ReadStatus::Pending);
        }
        out.set_split(ctx.splits.label(WHOLE));
        let before = out.count();
        let status = reader.read(&mut ctx, out)?;
        if self.has_splits {
            ctx.splits.finish(WHOLE);
        } else if out.count() > before {
            ctx.splits.heard(WHOLE);
        }
        match status {
            ReadStatus::More => {}
            ReadStatus::Pending => ctx.splits.all_drained(),
            ReadStatus::Finished => ctx.splits.finish_all(),
        }
        ctx.pass_on_events(out);
        Ok(status)
    }
}

impl<R: SourceReader<Out: Send + 'static>> Operator for SourceOperator<R> {
    fn push(&mut self, _: usize, _: &mut dyn AnyBatch) -> Result {
        unreachable!("a source has no input")
    }

    fn read(&mut self, request: ReadRequest<'_>) -> Result<ReadResult> {
        let before = self.out.count();
        let status = self.read_some(request)?;
        self.out.set_origin(None);
        let (backlog, was_held) =
            (self.reader.has_backlog(), request.limit == 0 || self.splits.has_paused());
        Ok(ReadResult {
            emitted: self.out.count() > before,
            more: status == ReadStatus::More,
            backlog,
            loading: backlog && !was_held,
            finished: status == ReadStatus::Finished,
            deadline: self.splits.deadline(),
        })
    }

    fn snapshot(&mut self, barrier: Barrier, _: [Timestamp; 2]) -> Result {
        if !barrier.saves_state {
            return Ok(());
        }
        self.reader.snapshot_state(barrier.checkpoint, &mut self.operator_state)?;
        let instance = SavedInstance {
            watermark: self.now.watermark.get(),
            split_watermarks: self.splits.unclaimed_watermarks(),
            is_idle: self.is_idle,
            is_finished: self.is_finished && !self.may_reopen,
            ..SavedInstance::default()
        };
        self.instance.hand_in_splits(self.splits.names());
        let snapshot = Snapshot { instance, ..Snapshot::default() };
        Ok(self.keeper.hand_in(snapshot, &self.operator_state, None, &self.accumulators)?)
    }

    fn checkpoint_complete(&mut self, checkpoint: CheckpointId) -> Result {
        self.reader.checkpoint_complete(checkpoint)
    }

    fn finish(&mut self) -> Result {
        self.is_finished = true;
        Ok(())
    }

    fn close(&mut self) -> Result {
        self.reader.close()
    }

    fn place(&self) -> Option<Place> {
        self.out.place()
    }
}
