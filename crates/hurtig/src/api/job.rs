//! A job that runs while the program does something else.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    thread::{self, JoinHandle},
};

use super::{
    JobResult,
    run::{Control, Launched},
};
use crate::{
    basics::{error::Error, handle::opaque_debug, ids::CheckpointId, path::address},
    functions::{
        SplitStatus,
        accumulator::{Accumulator, AccumulatorHandle},
        metrics::Metrics,
    },
    monitor::{Request, Then},
};

/// A running job, from [`Environment::execute_async`](super::Environment::execute_async). Dropping
/// it cancels the job.
///
/// In a cluster, the handle in any process acts on the whole job.
#[doc(alias = "JobClient")]
#[must_use = "dropping a job cancels it"]
pub struct Job {
    canceller: Canceller,
    web_address: Option<SocketAddr>,
    supervisor: Option<JoinHandle<Result<JobResult, Error>>>,
}

/// Cancels a job from any thread.
#[derive(Clone)]
pub struct Canceller(Arc<Control>);

opaque_debug!(Job, Canceller);

impl Job {
    pub(super) fn supervise(
        Launched { control, web_address, finish }: Launched,
    ) -> Result<Self, Error> {
        let canceller = Canceller(control);
        let spawned = thread::Builder::new().name("hurtig-job".into()).spawn(finish);
        let mut job = Self { canceller, web_address, supervisor: None };
        job.supervisor = Some(spawned.map_err(|cause| Error::io("cannot start a thread", cause))?);
        Ok(job)
    }

    /// Takes a checkpoint in the job's state directory, and waits until its output is committed.
    #[doc(alias = "triggerCheckpoint")]
    pub fn checkpoint(&self) -> Result<CheckpointId, Error> {
        Ok(self.canceller.0.request(Request { savepoint: None, then: Then::GoOn })?.0)
    }

    /// Takes a savepoint in a new folder inside `folder`, and returns its path. It holds all that a
    /// restore needs, can be moved, and is never changed or removed by a job.
    ///
    /// If it cannot be written, the job goes on.
    #[doc(alias = "triggerSavepoint")]
    pub fn savepoint(&self, folder: impl AsRef<Path>) -> Result<PathBuf, Error> {
        self.save(folder.as_ref(), Then::GoOn)
    }

    /// Takes a savepoint and stops the job exactly there, to go on from it later. No timer fires
    /// for the stop, and no `finish` runs.
    #[doc(alias = "stopWithSavepoint")]
    pub fn stop_with_savepoint(&self, folder: impl AsRef<Path>) -> Result<PathBuf, Error> {
        self.save(folder.as_ref(), Then::Stop)
    }

    /// Ends the job for good, as if its input had ended: all windows and timers fire. Then takes a
    /// savepoint of what is left.
    pub fn drain_with_savepoint(&self, folder: impl AsRef<Path>) -> Result<PathBuf, Error> {
        self.save(folder.as_ref(), Then::Finish)
    }

    fn save(&self, folder: &Path, then: Then) -> Result<PathBuf, Error> {
        let request = Request { savepoint: Some(address(folder)?), then };
        Ok(self.canceller.0.request(request)?.1.expect("one was wanted"))
    }

    /// Stops the job, without waiting and without a checkpoint. [`Self::wait`] then returns within
    /// a second, with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled) unless the job had ended
    /// already. Only a checkpoint that is being written is waited for.
    pub fn cancel(&self) {
        self.canceller.cancel();
    }

    /// A way to cancel the job while another thread waits for it.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// An accumulator's result so far, over all instances. It is `None` once the job has ended, and
    /// while it waits to restart. In a cluster, only process 0 has it.
    ///
    /// # Panics
    /// If the accumulator belongs to another job.
    #[doc(alias = "getAccumulators")]
    pub fn accumulator<A: Accumulator>(
        &self,
        accumulator: impl Into<AccumulatorHandle<A>>,
    ) -> Option<A::Out> {
        Some(self.canceller.0.live_accumulators()?.get(accumulator))
    }

    /// The metrics of the instances in this process. There are none once the job has ended.
    pub fn metrics(&self) -> Metrics {
        self.canceller.0.info().map(|info| info.metrics()).unwrap_or_default()
    }

    /// The split that is furthest behind in event time, and so holds the watermark back: one for
    /// each group of streams whose watermarks meet.
    pub fn watermark_holders(&self) -> Vec<SplitStatus> {
        self.canceller.0.info().map(|info| info.watermark_holders()).unwrap_or_default()
    }

    /// Where this process serves the monitor, if `rest.port` or `--web` has asked for it.
    pub fn web_address(&self) -> Option<SocketAddr> {
        self.web_address
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.supervisor.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits for the job to end.
    pub fn wait(mut self) -> Result<JobResult, Error> {
        let supervisor = self.supervisor.take().expect("only `wait` and `drop` take it");
        supervisor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.cancel();
        self.supervisor.take().map(JoinHandle::join);
    }
}

impl Canceller {
    /// See [`Job::cancel`].
    pub fn cancel(&self) {
        self.0.cancel();
    }
}
