//! What the runtime asks of an operator, and what an operator may ask of the runtime.

use std::{cell::RefCell, ops::Range, rc::Rc, sync::Arc, task::Waker, time::Instant};

use serde::{Deserialize, Serialize};

use super::{AnyBatch, Cloner, Event, Meter, Question, Scheduler, Task};
use crate::basics::{
    error::{Error, Result},
    ids::CheckpointId,
    key_hash::KeyHash,
    place::Place,
    time::Timestamp,
};

/// One instance of an operator. It passes its results on before each call returns.
pub(crate) trait Operator {
    /// Processes a batch that came in on `port`. What is left in it afterwards is dropped.
    fn push(&mut self, port: usize, batch: &mut dyn AnyBatch) -> Result;

    /// Takes an event that came with no batch, because the end of an input caused it.
    fn mark(&mut self, _event: Event) -> Result {
        Ok(())
    }

    /// Emits a source's next records. No other operator has any.
    fn read(&mut self, _request: ReadRequest<'_>) -> Result<ReadResult> {
        Ok(ReadResult { finished: true, ..ReadResult::default() })
    }

    /// Ends a round. The result is when the operator wants another, even if no input comes.
    fn end_round(&mut self) -> Result<Option<Instant>> {
        Ok(None)
    }

    /// Whether it has left work for a later round, and so cannot finish yet.
    fn is_busy(&self) -> bool {
        false
    }

    /// Comes right after opening, to an asynchronous operator. Only those get the next two calls.
    fn attach(&mut self, _scheduler: Rc<dyn Scheduler>) {}

    /// Whether it could do something if the round ended. If not, it has the scheduler's waker woken
    /// when that changes.
    fn wants_round(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// Whether the results of all input before the first of these calls have been passed on.
    fn has_passed_backlog(&mut self) -> bool {
        true
    }

    /// Hands in its state, between two rounds. For the head of a stage, `input_watermarks` are
    /// those of its inputs.
    fn snapshot(&mut self, _barrier: Barrier, _input_watermarks: [Timestamp; 2]) -> Result {
        Ok(())
    }

    fn checkpoint_complete(&mut self, _checkpoint: CheckpointId) -> Result {
        Ok(())
    }

    /// All input has ended. Only the calls for checkpoints and `close` follow.
    fn finish(&mut self) -> Result {
        Ok(())
    }

    /// The last call, also after a failure.
    fn close(&mut self) -> Result {
        Ok(())
    }

    /// Answers as JSON, if that is up to this instance. It changes no result.
    fn answer(&mut self, _question: &Question) -> Result<Option<String>> {
        Ok(None)
    }

    /// Where the record that is being processed came from.
    fn place(&self) -> Option<Place> {
        None
    }

    /// The hash of that record's key.
    fn key(&mut self) -> Option<KeyHash> {
        None
    }
}

/// The point between two rounds at which a checkpoint is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Barrier {
    pub(crate) checkpoint: CheckpointId,
    /// If not, sinks only hand over their output, as at the end of a job without checkpoints.
    pub(crate) saves_state: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct ReadRequest<'a> {
    /// About how many records this round should have. With 0, the source only reports.
    pub(crate) limit: usize,
    pub(crate) waker: &'a Waker,
    /// The source should end as if its input had.
    pub(crate) is_draining: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ReadResult {
    pub(crate) emitted: bool,
    /// The source could have emitted more.
    pub(crate) more: bool,
    /// Some of what the source held at the start is still unread.
    pub(crate) backlog: bool,
    /// It is waiting for that backlog, which will come without anyone's help.
    pub(crate) loading: bool,
    pub(crate) finished: bool,
    /// When to read again even without a wake-up.
    pub(crate) deadline: Option<Instant>,
}

/// The way from the end of a chain to the instances of the next.
pub(crate) trait Channel {
    /// The instances that this sender may send to.
    fn receivers(&self) -> Range<usize>;

    fn send(&self, receiver: usize, batch: Box<dyn AnyBatch>);

    /// Sends a copy that is made by way of bytes, so that the records need not be `Clone`.
    fn send_copy(&self, receiver: usize, batch: &dyn AnyBatch);

    /// An empty batch that has come from this receiver, whose memory can carry the next one to it.
    fn reuse(&self, receiver: usize) -> Option<Box<dyn AnyBatch>>;

    /// Puts what has been sent ahead of all that is sent later, also for other receivers.
    fn separate(&self);

    /// Does that, and waits until there is room for more.
    fn end_part(&self);

    /// How many records make a part, if the runtime wants smaller ones than usual.
    fn part_size(&self) -> Option<usize>;
}

/// The place of an operator in its chain. Every call to the operator goes through here, so that
/// any error or panic gets the operator's name and halts the task.
pub(crate) struct Slot {
    name: Arc<str>,
    index: usize,
    task: Rc<Task>,
    operator: RefCell<Option<Box<dyn Operator>>>,
}

impl Slot {
    pub(crate) fn new(name: Arc<str>, index: usize, task: Rc<Task>) -> Self {
        Self { name, index, task, operator: RefCell::new(None) }
    }

    pub(crate) fn open(&self, open: impl FnOnce() -> Result<Box<dyn Operator>>) {
        if !self.task.is_halted() {
            match self.contain(open) {
                Ok(operator) => *self.operator.borrow_mut() = Some(operator),
                Err(error) => self.task.fail(error),
            }
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.operator.borrow().is_some()
    }

    pub(crate) fn meter(&self) -> &Arc<Meter> {
        &self.task.meter().slots[self.index]
    }

    pub(crate) fn push(&self, port: usize, batch: &mut dyn AnyBatch) {
        self.meter().count_in(batch);
        self.call(|operator| operator.push(port, batch));
    }

    pub(super) fn push_copy(&self, cloner: Cloner, batch: &mut dyn AnyBatch) {
        self.meter().count_in(batch);
        self.call(|operator| operator.push(0, &mut *cloner.copy(batch)));
    }

    pub(crate) fn mark(&self, event: Event) {
        self.meter().input_watermark.take(event);
        self.call(|operator| operator.mark(event));
    }

    /// An error is the asker's, and leaves the task alone.
    pub(crate) fn ask(&self, question: &Question) -> Option<Result<String, Error>> {
        let mut operator = self.operator.borrow_mut();
        let operator = operator.as_deref_mut().filter(|_| !self.task.is_halted())?;
        Task::contain(|| operator.answer(question)).transpose()
    }

    /// Calls the operator, unless the task has halted or the operator is not open.
    pub(crate) fn call<R>(&self, call: impl FnOnce(&mut dyn Operator) -> Result<R>) -> Option<R> {
        let mut operator = self.operator.borrow_mut();
        let operator = operator.as_deref_mut().filter(|_| !self.task.is_halted())?;
        let result = self.contain(|| call(operator));
        result
            .map_err(|error| self.task.fail(error.at(operator.place()).for_key(operator.key())))
            .ok()
    }

    /// Closes and drops the operator, whatever has happened before.
    pub(crate) fn close(&self) {
        let Some(mut operator) = self.operator.take() else { return };
        let closed = self.contain(|| operator.close());
        let dropped = self.contain(|| {
            drop(operator);
            Ok(())
        });
        if let Err(error) = closed.and(dropped) {
            self.task.fail(error);
        }
    }

    fn contain<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<R, Error> {
        let result = self.task.while_running(Some(self.index), || Task::contain(body));
        result.map_err(|error| error.in_operator(&self.name))
    }
}
