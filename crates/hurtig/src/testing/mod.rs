//! A driver for testing jobs step by step, on the real runtime and without sleeping.
//!
//! ```
//! use std::time::Duration;
//! use hurtig::{prelude::*, testing::TestDriver};
//!
//! let driver = TestDriver::new();
//! let (clicks, stream) = driver.timed_input::<u32>("clicks");
//! let sums = driver.output(
//!     stream.window_all(TumblingWindows::of(Duration::from_secs(10))).reduce("sum", |a, b| a + b),
//! );
//! let mut job = driver.start()?;
//!
//! clicks.push_at(1, 2_000);
//! clicks.push_at(2, 7_000);
//! assert!(job.take(&sums)?.is_empty());
//!
//! clicks.watermark(9_999);
//! assert_eq!(job.take_timestamped(&sums)?, [(3, Some(9_999))]);
//! job.finish()?;
//! # Ok::<(), hurtig::Error>(())
//! ```

mod input;

use std::{
    cell::RefCell,
    mem,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

pub use input::TestInput;
use input::{AnyInput, Scripted};

use crate::{
    Boundedness, Config, Context, Data, Environment, Error, ErrorKind, JobResult, Result,
    SinkFunction, SplitStatus, Stream, Timestamp,
    accumulator::{Accumulator, AccumulatorHandle},
    api::Running,
    basics::{handle::opaque_debug, lock::lock},
};

/// A job under construction, with inputs that a test feeds and a clock that it sets.
pub struct TestDriver {
    env: Environment,
    inputs: RefCell<Vec<Box<dyn AnyInput>>>,
}

/// A job that a [`TestDriver`] has started. Dropping it cancels the job.
///
/// Whatever reads from it first waits until it has settled, and returns the job's error if it has
/// failed.
pub struct TestJob {
    /// Until the job has ended.
    running: Option<Running>,
    result: Option<JobResult>,
    inputs: Vec<Box<dyn AnyInput>>,
}

/// The records of a stream, for [`TestJob::take`].
pub struct TestOutput<T>(Arc<Mutex<Timestamped<T>>>);

/// A savepoint of a [`TestJob`], in a temporary folder that goes when this is dropped.
#[derive(Debug)]
pub struct TestCheckpoint {
    path: PathBuf,
    _parent: tempfile::TempDir,
}

impl TestCheckpoint {
    /// What to set `execution.state-recovery.path` to, for another job to start from it.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

type Timestamped<T> = Vec<(T, Option<Timestamp>)>;

opaque_debug!(TestDriver, TestJob, TestOutput<T>);

impl Default for TestDriver {
    fn default() -> Self {
        Self::new()
    }
}

impl TestDriver {
    /// An empty job with a parallelism of 2 and the clock at 0.
    pub fn new() -> Self {
        Self::with_config(Config::new())
    }

    /// The same, with these settings.
    pub fn with_config(config: Config) -> Self {
        let parallelism = config.parallelism().unwrap_or(2);
        let env = Environment::with_config(config).with_manual_clock();
        env.set_parallelism(parallelism);
        Self { env, inputs: RefCell::default() }
    }

    /// The job's environment, for accumulators, side outputs, other sources and the parallelism.
    pub fn env(&self) -> &Environment {
        &self.env
    }

    /// An input without timestamps, like a file that is read as the test goes. It has no backlog.
    #[track_caller]
    pub fn input<T: Data>(&self, name: &str) -> (TestInput<T>, Stream<T>) {
        self.add_input(name, Boundedness::Bounded, false)
    }

    /// An input without timestamps that counts as endless, like a socket. By the test's clock, it
    /// goes idle and its timestamps can be too far ahead.
    #[track_caller]
    pub fn endless_input<T: Data>(&self, name: &str) -> (TestInput<T>, Stream<T>) {
        self.add_input(name, Boundedness::Unbounded, false)
    }

    /// An input whose timestamps and watermarks the test gives.
    #[track_caller]
    pub fn timed_input<T: Data>(&self, name: &str) -> (TestInput<T>, Stream<T>) {
        self.add_input(name, Boundedness::Bounded, true)
    }

    #[track_caller]
    fn add_input<T: Data>(
        &self,
        name: &str,
        boundedness: Boundedness,
        is_timed: bool,
    ) -> (TestInput<T>, Stream<T>) {
        let input = TestInput::new(is_timed);
        self.inputs.borrow_mut().push(Box::new(input.clone()));
        (input.clone(), self.env.add_source(name, Scripted { input, boundedness }))
    }

    /// Ends a stream, which may be a side output, in an output that the test can read.
    #[track_caller]
    pub fn output<T: Data>(&self, stream: Stream<T>) -> TestOutput<T> {
        let records = Arc::default();
        let output = TestOutput(Arc::clone(&records));
        stream
            .add_sink("Test output", move |_| Ok(TestOutput(Arc::clone(&records))))
            .set_parallelism(1);
        output
    }

    /// Like [`Self::start`], from the checkpoint of another job, such as an older version of this.
    pub fn start_from(self, checkpoint: &TestCheckpoint) -> Result<TestJob, Error> {
        self.env
            .set_setting("execution.state-recovery.path", &checkpoint.path.to_string_lossy())?;
        self.start()
    }

    /// Starts the job, and waits until it has settled.
    pub fn start(self) -> Result<TestJob, Error> {
        let running = Some(self.env.start("test")?);
        let mut job = TestJob { running, result: None, inputs: self.inputs.into_inner() };
        job.settle()?;
        Ok(job)
    }
}

impl TestJob {
    /// Waits until all that has been pushed has had its full effect, in every operator. Call it
    /// between pushes to different inputs if their order matters.
    pub fn settle(&mut self) -> Result<(), Error> {
        if let Some(ended) = self.running.take_if(|running| !running.settle()) {
            self.result = Some(ended.finish()?);
        }
        let is_well = self.running.is_some() || self.result.is_some();
        is_well
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::Invalid, "the job has already failed"))
    }

    /// Sets the processing time, after all that has been pushed, and lets the timers fire. If it is
    /// set back, the job's time stands still until it has caught up.
    pub fn set_clock(&mut self, time: Timestamp) -> Result<(), Error> {
        self.settle()?;
        self.running.iter().for_each(|running| running.job().clock.set(time));
        self.settle()
    }

    /// Takes a checkpoint after all that has been pushed. Sinks commit, and the job goes on.
    pub fn checkpoint(&mut self) -> Result<TestCheckpoint, Error> {
        let parent =
            tempfile::tempdir().map_err(|cause| Error::io("cannot make a folder", cause))?;
        let path = self.steer(|running| running.save_to(parent.path()))?;
        Ok(TestCheckpoint { path, _parent: parent })
    }

    /// Has the job crash after all that has been pushed, and go on from a checkpoint.
    ///
    /// Inputs do not replay and outputs keep their records, so the test decides what comes again.
    pub fn restore(&mut self, checkpoint: &TestCheckpoint) -> Result<(), Error> {
        self.steer(|running| running.restart(&checkpoint.path, None))
    }

    /// Takes a checkpoint, and goes on from it at another parallelism.
    #[track_caller]
    pub fn rescale(&mut self, parallelism: usize) -> Result<(), Error> {
        let checkpoint = self.checkpoint()?;
        self.steer(|running| running.restart(&checkpoint.path, Some(parallelism)))
    }

    fn steer<R>(
        &mut self,
        steer: impl FnOnce(&mut Running) -> Result<R, Error>,
    ) -> Result<R, Error> {
        self.settle()?;
        let running = self.running.as_mut();
        let result = steer(running.ok_or_else(|| Error::invalid("the job has finished"))?);
        let result = result
            .inspect_err(|_| self.running.take().into_iter().for_each(Running::cancel_and_wait))?;
        self.settle().map(|()| result)
    }

    /// Removes and returns the records that have reached an output.
    pub fn take<T>(&mut self, output: &TestOutput<T>) -> Result<Vec<T>, Error> {
        Ok(self.take_timestamped(output)?.into_iter().map(|(record, _)| record).collect())
    }

    /// Like [`Self::take`], with each record's timestamp.
    pub fn take_timestamped<T>(
        &mut self,
        output: &TestOutput<T>,
    ) -> Result<Vec<(T, Option<Timestamp>)>, Error> {
        self.settle()?;
        Ok(mem::take(&mut lock(&output.0)))
    }

    /// An accumulator's result so far, over all instances.
    pub fn accumulator<A: Accumulator>(
        &mut self,
        accumulator: impl Into<AccumulatorHandle<A>>,
    ) -> Result<A::Out, Error> {
        self.settle()?;
        Ok(match (&self.running, &self.result) {
            (Some(running), _) => running.accumulators().get(accumulator),
            (None, result) => {
                result.as_ref().expect("a failed job does not settle").accumulator(accumulator)
            }
        })
    }

    /// See [`Job::watermark_holders`](crate::Job::watermark_holders).
    pub fn watermark_holders(&mut self) -> Result<Vec<SplitStatus>, Error> {
        self.settle()?;
        Ok(self.running.iter().flat_map(|running| running.job().watermark_holders()).collect())
    }

    /// Finishes the inputs one after another, and waits for the job to end. Its outputs can still
    /// be read afterwards.
    pub fn finish(&mut self) -> Result<&JobResult, Error> {
        for input in mem::take(&mut self.inputs) {
            self.settle()?;
            input.finish();
        }
        if let Some(running) = self.running.take() {
            self.result = Some(running.finish()?);
        }
        self.settle()?;
        Ok(self.result.as_ref().expect("a failed job does not settle"))
    }
}

impl Drop for TestJob {
    fn drop(&mut self) {
        self.running.take().into_iter().for_each(Running::cancel_and_wait);
    }
}

impl<T: Send + 'static> SinkFunction<T> for TestOutput<T> {
    fn invoke(&mut self, record: T, ctx: &mut Context) -> Result {
        lock(&self.0).push((record, ctx.time.timestamp()));
        Ok(())
    }
}
