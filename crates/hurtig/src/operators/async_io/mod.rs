//! Async I/O: a queue of requests, whose results leave in later rounds than their records came in.
//!
//! The operator takes all input that it is given, so rounds and checkpoints go on while a service
//! is slow. When more records wait than it has capacity, it has their sources paused, and their
//! rounds shrink. It stops the round only for records that multiply on their way here.
//!
//! Results lose their records' place in the order of all work. So the plan gives the operator one
//! instance wherever that place is all that keeps records and watermarks in order.

mod calls;
mod function;
mod output;
mod queue;
mod saved;

use std::{
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use calls::{Calls, Outcome};
pub use function::{AsyncFunction, Retry};
use output::Output;
use queue::{Leaving, Queue};
use saved::Saved;

use super::Wiring;
use crate::{
    basics::{
        data::Data,
        error::{BoxError, Result},
        origin::Origin,
        place::Place,
        time::{NO_TIMESTAMP, Timestamp},
    },
    checkpoint::{SavedInstance, Snapshot},
    flow::{AnyBatch, Barrier, Batch, Event, Operator, Scheduler, SplitId},
    functions::{Collector, Context, DeadLetter, InstanceInfo, Keeper, RuntimeContext, SideOutput},
};

/// More than the rounds under way can hold for each worker, unless records multiply.
const MOST_WAITING: usize = 100_000;

/// What the job has chosen for an operator from `T` to `U`.
pub(crate) struct AsyncRules<T, U> {
    pub(crate) is_ordered: bool,
    pub(crate) capacity: usize,
    pub(crate) timeout: Duration,
    pub(crate) on_timeout: Option<Callback<T, Result<Vec<U>>>>,
    pub(crate) retry: Option<Retry>,
    pub(crate) retries_error: Option<Callback<BoxError, bool>>,
    pub(crate) retries_result: Option<Callback<[U], bool>>,
    pub(crate) dead_letters: Option<SideOutput<DeadLetter<T>>>,
}

type Callback<In, Out> = Box<dyn Fn(&In) -> Out + Send + Sync>;

/// A record with its labels. Its future shares the record, which a checkpoint may need meanwhile.
struct Request<T> {
    record: Arc<T>,
    timestamp: Timestamp,
    line: Option<(Origin, u64)>,
    split: Option<SplitId>,
}

struct AsyncOperator<T, F: AsyncFunction<T>> {
    rules: Arc<AsyncRules<T, F::Out>>,
    queue: Queue<Request<T>, Outcome<F::Out>>,
    calls: Calls<T, F>,
    output: Output<F::Out>,
    saved: Saved<T>,
    /// Whether records that a rescale has moved to the first instance have yet to leave it.
    awaits_moved: bool,
    /// How many requests there had been when the input's backlog ended.
    backlog: Option<u64>,
    is_finished: bool,
    scheduler: Option<Rc<dyn Scheduler>>,
    keeper: Keeper,
    instance: Arc<InstanceInfo>,
}

pub(crate) fn open_async<T: Data + Sync, F: AsyncFunction<T>>(
    Wiring { instance, main, side, .. }: Wiring,
    rules: &Arc<AsyncRules<T, F::Out>>,
    opener: impl FnOnce(&mut RuntimeContext) -> Result<F>,
) -> Result<Box<dyn Operator>> {
    let mut rt = RuntimeContext::new(Arc::clone(&instance))?;
    let mut queue = Queue::new(rules.is_ordered, rules.capacity);
    let saved = Saved::restore(&mut rt, rules.is_ordered, &mut queue)?;
    let calls = Calls::open(Arc::clone(rules), || opener(&mut rt))?;
    let keeper = Keeper::new(&instance, &rt.ledger, &mut rt.accumulators)?;
    instance.report_accumulators(rt.accumulators.copy());
    let now = Rc::clone(&rt.now);
    let output = Output::new(rt.into_context(side)?, Collector::new(main, &instance, &now), now);
    Ok(Box::new(AsyncOperator {
        rules: Arc::clone(rules),
        queue,
        calls,
        output,
        awaits_moved: saved.moved > 0,
        saved,
        backlog: None,
        is_finished: false,
        scheduler: None,
        keeper,
        instance,
    }))
}

impl<T: Data + Sync, F: AsyncFunction<T>> AsyncOperator<T, F> {
    fn scheduler(&self) -> Rc<dyn Scheduler> {
        Rc::clone(self.scheduler.as_ref().expect("the runtime attaches it first"))
    }

    /// Notes the requests that have ended. Returns whether anything may leave from here yet.
    fn look(&mut self, scheduler: &dyn Scheduler) -> Result<bool> {
        while let Some((number, outcome)) = self.calls.next_ended(scheduler.waker())? {
            self.queue.end(number, outcome);
        }
        let is_first = self.instance.index == 0;
        self.awaits_moved &= is_first || !(self.awaits_moved && scheduler.has_way());
        Ok(scheduler.has_begun() && (is_first || !self.awaits_moved))
    }

    /// Emits and starts all that it can without waiting. Returns what `look` has said.
    fn advance(&mut self, scheduler: &dyn Scheduler) -> Result<bool> {
        let may_emit = self.look(scheduler)?;
        while may_emit && !self.output.out.is_stopping() {
            match self.queue.leave() {
                Some(Leaving::Request(request, outcome)) => {
                    self.output.request(request, outcome, &self.rules)?;
                }
                Some(Leaving::Mark(event)) => self.output.mark(event),
                None => {
                    let start = |number, request: &Request<T>| {
                        self.calls.start(number, Arc::clone(&request.record))
                    };
                    if !self.queue.start(start) {
                        break;
                    }
                }
            }
        }
        self.output.flush();
        if self.awaits_moved && may_emit && self.queue.oldest() >= self.saved.moved {
            self.awaits_moved = false;
            scheduler.give_way();
        }
        scheduler.set_full(self.awaits_moved || self.queue.waiting() > self.rules.capacity);
        Ok(may_emit)
    }
}

impl<T: Data + Sync, F: AsyncFunction<T>> Operator for AsyncOperator<T, F> {
    fn attach(&mut self, scheduler: Rc<dyn Scheduler>) {
        self.scheduler = Some(scheduler);
    }

    fn push(&mut self, _: usize, batch: &mut dyn AnyBatch) -> Result {
        let Batch { records, labels } = batch.typed::<T>();
        let mut marks = labels.marks.iter().peekable();
        for (index, record) in records.drain(..).enumerate() {
            while let Some(mark) = marks.next_if(|mark| mark.at <= index) {
                self.queue.add_mark(mark.event);
            }
            self.queue.add(Request {
                record: Arc::new(record),
                timestamp: labels.times.get(index).copied().unwrap_or(NO_TIMESTAMP),
                line: labels.origin.clone().zip(labels.lines.get(index).copied()),
                split: labels.split,
            });
        }
        marks.for_each(|mark| self.queue.add_mark(mark.event));

        let (scheduler, InstanceInfo { job, operator, .. }) = (self.scheduler(), &*self.instance);
        let most = MOST_WAITING * job.parallelism.div_ceil(operator.parallelism);
        // An instance that may not emit yet needs later rounds, so it cannot stop this one.
        while self.advance(&*scheduler)?
            && self.queue.waiting() > most
            && !self.output.out.is_stopping()
        {
            if !self.wants_round()? {
                scheduler.wait();
            }
        }
        Ok(())
    }

    fn mark(&mut self, event: Event) -> Result {
        self.queue.add_mark(event);
        Ok(())
    }

    fn end_round(&mut self) -> Result<Option<Instant>> {
        self.advance(&*self.scheduler()).map(|_| None)
    }

    fn wants_round(&mut self) -> Result<bool> {
        Ok(self.look(&*self.scheduler())? && (self.queue.can_leave() || self.queue.can_start()))
    }

    fn is_busy(&self) -> bool {
        !self.queue.is_empty()
    }

    fn has_passed_backlog(&mut self) -> bool {
        self.queue.oldest() >= *self.backlog.get_or_insert(self.queue.added())
    }

    fn snapshot(&mut self, barrier: Barrier, _: [Timestamp; 2]) -> Result {
        if barrier.saves_state {
            let instance = SavedInstance { is_finished: self.is_finished, ..Default::default() };
            let snapshot = Snapshot { instance, ..Default::default() };
            let Context { operator_state, accumulators, .. } = &mut self.output.ctx;
            self.saved.save(&self.queue, operator_state, |states| {
                self.keeper.hand_in(snapshot, states, None, accumulators)
            })?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result {
        self.is_finished = true;
        Ok(())
    }

    fn place(&self) -> Option<Place> {
        self.output.out.place()
    }
}
