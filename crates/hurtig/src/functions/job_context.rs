//! What sources and sinks are given, once in each process, before any operator opens.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::Mutex,
};

use super::{JobInfo, StopSignal};
use crate::{
    basics::{
        config::Config,
        handle::opaque_debug,
        ids::{CheckpointId, JobId},
        lock::lock,
    },
    checkpoint::Fence,
};

/// What a source or a sink knows when it is prepared.
pub struct JobContext<'a> {
    pub(crate) job: &'a JobInfo,
    pub(crate) identity: &'a str,
    pub(crate) cancel: StopSignal,
    pub(crate) stop: StopSignal,
    pub(crate) parallelism: usize,
    pub(crate) instances: Range<usize>,
    pub(crate) restored: Option<CheckpointId>,
    pub(crate) shared: &'a Mutex<SharedPaths>,
    pub(crate) fence: Fence,
}

/// What sources and sinks need all processes to see alike.
#[derive(Default)]
pub(crate) struct SharedPaths {
    pub(crate) files: Vec<PathBuf>,
    pub(crate) folders: Vec<PathBuf>,
}

opaque_debug!(JobContext<'a>);

impl JobContext<'_> {
    /// The job's name.
    pub fn job_name(&self) -> &str {
        &self.job.name
    }

    /// What all runs of the job that go on from each other's state have in common.
    pub fn job_id(&self) -> JobId {
        self.job.id
    }

    /// The name of this source or sink in checkpoints. No other operator of the job has it.
    pub fn operator_id(&self) -> &str {
        self.identity
    }

    /// Is set when the job is cancelled. A sink that waits in `sync` or `commit` must then return an
    /// error at once.
    pub fn cancel_signal(&self) -> StopSignal {
        self.cancel.clone()
    }

    /// Is set also when a signal such as Ctrl-C has asked the job to stop. A sink should finish a
    /// commit that makes progress, but wait no longer for a server that is down.
    pub fn stop_signal(&self) -> StopSignal {
        self.stop.clone()
    }

    /// The checkpoint or savepoint that the job starts from, if this source or sink is in it.
    pub fn restored_checkpoint(&self) -> Option<CheckpointId> {
        self.restored
    }

    /// Whether the job has a state directory.
    pub fn is_checkpointed(&self) -> bool {
        self.job.config.state_dir().is_some()
    }

    /// The job's settings.
    pub fn config(&self) -> &Config {
        &self.job.config
    }

    /// How many instances this source or sink will have.
    pub fn parallelism(&self) -> usize {
        self.parallelism
    }

    /// Those of them that run in this process. Process 0 always has the first.
    pub fn instances(&self) -> Range<usize> {
        self.instances.clone()
    }

    /// Has a cluster check, before each attempt, that every process finds at this path what
    /// process 0 does. An exact copy will do. Only the calls in process 0 count.
    pub fn require_shared_file(&self, path: &Path) {
        lock(self.shared).files.extend(self.job.placement.is_cluster().then(|| path.to_owned()));
    }

    /// Has a cluster check, before each attempt, that this process sees what process 0 writes into
    /// the folder. Process 0 must ask for it too. It puts a hidden file there for a moment.
    pub fn require_shared_folder(&self, path: &Path) {
        lock(self.shared).folders.push(path.to_owned());
    }

    /// What a sink checks before it removes or replaces anything.
    pub fn fence(&self) -> Fence {
        self.fence.clone()
    }

    /// How many instances an operator has unless it was given a number of its own.
    pub fn job_parallelism(&self) -> usize {
        self.job.parallelism
    }

    /// Whether every source of the job is known to end.
    pub fn is_bounded(&self) -> bool {
        self.job.is_bounded
    }
}
