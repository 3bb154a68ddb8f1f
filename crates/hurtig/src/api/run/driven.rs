//! A job under the test driver, which supervises it itself until its end.

use std::path::{Path, PathBuf};

use super::{Followers, Purpose, Running, begin, checkpoints::NOT_READY, name_of};
use crate::{
    api::plan::Plan,
    basics::error::Error,
    checkpoint::{Folder, Sharing},
    functions::{JobInfo, accumulator::Accumulators},
    storage::Location,
};

impl Running {
    pub(in crate::api) fn alone(
        plan: Plan,
        job_name: &str,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        let name = name_of(&plan, job_name);
        let control = begin(&plan, None)?;
        Self::start_alone((plan, name, purpose), control)
    }

    pub(crate) fn job(&self) -> &JobInfo {
        &self.attempt.info
    }

    /// Returns false if the job fails or finishes instead.
    pub(crate) fn settle(&self) -> bool {
        let execution = &self.attempt.execution;
        execution.settle() && !execution.steer(|barriers| barriers.has_all_finished())
    }

    pub(crate) fn accumulators(&self) -> Accumulators {
        self.attempt.gather_accumulators(None);
        self.attempt.info.merge_accumulators()
    }

    /// Takes a savepoint that need not survive a power cut.
    pub(crate) fn save_to(&mut self, folder: &Path) -> Result<PathBuf, Error> {
        if !self.attempt.execution.steer(|barriers| barriers.is_ready()) {
            return Err(Error::invalid(NOT_READY));
        }
        self.take_savepoint(folder, Sharing::Volatile)
    }

    /// Ends the attempt without warning, and starts another from a savepoint.
    pub(crate) fn restart(
        &mut self,
        savepoint: &Path,
        parallelism: Option<usize>,
    ) -> Result<(), Error> {
        let plan = &mut self.job.plan;
        if let Some(parallelism) = parallelism.filter(|&own| plan.accepts_parallelism(own)) {
            plan.parallelism = parallelism;
        }
        plan.mistake.take().map_or(Ok(()), Err)?;
        self.attempt.execution.cancel();
        self.attempt.execution.wait().ok();
        self.relaunch(Folder::find_manifest(&Location::local(savepoint))?, Followers::default())
    }

    pub(crate) fn cancel_and_wait(self) {
        self.control.cancel();
        self.finish().ok();
    }
}
