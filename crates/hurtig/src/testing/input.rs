//! An input that a test feeds.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    task::Waker,
};

use crate::{
    Boundedness, Collector, Data, ReadStatus, Result, RuntimeContext, Source, SourceContext,
    SourceReader, Timestamp,
    basics::{handle::opaque_debug, lock::lock},
};

/// One source instance, which emits what the test pushes, in that order.
pub struct TestInput<T> {
    script: Arc<Mutex<Script<T>>>,
    is_timed: bool,
}

struct Script<T> {
    steps: VecDeque<Step<T>>,
    is_finished: bool,
    waker: Option<Waker>,
}

enum Step<T> {
    Record(T, Option<Timestamp>),
    Watermark(Timestamp),
    Idle(bool),
}

opaque_debug!(TestInput<T>);

impl<T> Clone for TestInput<T> {
    fn clone(&self) -> Self {
        Self { script: Arc::clone(&self.script), is_timed: self.is_timed }
    }
}

/// Each method panics if the input has been finished, or is not of the kind that it is for.
impl<T> TestInput<T> {
    pub(super) fn new(is_timed: bool) -> Self {
        let script = Script { steps: VecDeque::new(), is_finished: false, waker: None };
        Self { script: Arc::new(Mutex::new(script)), is_timed }
    }

    /// Pushes a record to an input without timestamps.
    #[track_caller]
    pub fn push(&self, record: T) {
        assert!(!self.is_timed, "a timed input needs a timestamp; use `push_at`");
        self.append(Step::Record(record, None));
    }

    /// Pushes a record to a timed input, which is then not idle.
    #[track_caller]
    pub fn push_at(&self, record: T, timestamp: Timestamp) {
        self.append_timed(Step::Record(record, Some(timestamp)));
    }

    /// Raises a timed input's watermark, and so ends its idleness. One that does not rise is ignored.
    #[track_caller]
    pub fn watermark(&self, watermark: Timestamp) {
        self.append_timed(Step::Watermark(watermark));
    }

    /// Has a timed input stop holding the watermark back, or start to again.
    #[track_caller]
    pub fn set_idle(&self, is_idle: bool) {
        self.append_timed(Step::Idle(is_idle));
    }

    /// Ends the input.
    pub fn finish(&self) {
        let mut script = self.script();
        script.is_finished = true;
        script.waker.iter().for_each(Waker::wake_by_ref);
    }

    #[track_caller]
    fn append_timed(&self, step: Step<T>) {
        assert!(self.is_timed, "this input has no event time; make it with `timed_input`");
        self.append(step);
    }

    #[track_caller]
    fn append(&self, step: Step<T>) {
        let mut script = self.script();
        assert!(!script.is_finished, "the input has been finished");
        script.steps.push_back(step);
        script.waker.iter().for_each(Waker::wake_by_ref);
    }

    fn script(&self) -> MutexGuard<'_, Script<T>> {
        lock(&self.script)
    }
}

pub(super) trait AnyInput {
    fn finish(&self);
}

impl<T> AnyInput for TestInput<T> {
    fn finish(&self) {
        self.finish();
    }
}

pub(super) struct Scripted<T> {
    pub(super) input: TestInput<T>,
    pub(super) boundedness: Boundedness,
}

impl<T: Data> Source for Scripted<T> {
    type Out = T;
    type Reader = Self;

    fn boundedness(&self) -> Boundedness {
        self.boundedness
    }

    /// The test decides what comes again after a restore.
    fn is_replayable(&self) -> bool {
        true
    }

    fn has_event_time(&self) -> bool {
        self.input.is_timed
    }

    fn open(&self, _: &mut RuntimeContext) -> Result<Self> {
        self.input.script().waker = None;
        Ok(Self { input: self.input.clone(), ..*self })
    }
}

impl<T: Data> SourceReader for Scripted<T> {
    type Out = T;

    fn read(&mut self, ctx: &mut SourceContext<'_>, out: &mut Collector<T>) -> Result<ReadStatus> {
        for _ in 0..ctx.limit() {
            let mut script = self.input.script();
            script.waker.get_or_insert_with(|| ctx.waker().clone());
            let Some(step) = script.steps.pop_front() else {
                return Ok(if script.is_finished {
                    ReadStatus::Finished
                } else {
                    ReadStatus::Pending
                });
            };
            // Emitting may wait for the rest of the job, and the test must be able to push meanwhile.
            drop(script);
            match step {
                Step::Record(record, timestamp) => {
                    ctx.set_idle(false, out);
                    timestamp.into_iter().for_each(|timestamp| ctx.set_timestamp(timestamp));
                    out.collect(record);
                }
                Step::Watermark(watermark) => ctx.emit_watermark(watermark, out),
                Step::Idle(is_idle) => {
                    ctx.set_idle(is_idle, out);
                    // The job sees the pause, even if the next step ends it.
                    break;
                }
            }
        }
        Ok(ReadStatus::More)
    }
}
