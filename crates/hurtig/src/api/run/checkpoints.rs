//! Taking one checkpoint: gather the snapshots, publish them, and only then commit the output.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use super::{Attempt, Running, Start, Step, Workspace, control::ended};
use crate::{
    basics::{
        error::{Error, ErrorKind},
        ids::{CheckpointId, JobId, random},
        secret::Secret,
    },
    checkpoint::{Draft, Fence, Folder, Manifest, Sharing},
    flow::{Barrier, Task},
    monitor::{CheckpointStep, News},
    storage::Location,
    store::Layer,
};

pub(super) const NOT_READY: &str = "no checkpoint can be taken while input waits for a broadcast variable, for the first rules, or for the end of a bounded stream";

/// The least time for which the job runs on while a sink syncs or commits.
const HEAD_START: Duration = Duration::from_secs(1);

pub(super) struct Checkpoints {
    /// The state directory.
    folder: Option<Folder>,
    job: JobId,
    origin: Option<u64>,
    next: CheckpointId,
    /// The manifest to restart from while the state directory has none.
    savepoint: Option<Location>,
    completed: u64,
    failures_in_a_row: u32,
}

/// Why there is no checkpoint.
pub(super) enum Miss {
    /// The attempt has ended, or has been made to.
    Ended,
    /// It can go on.
    Failed(Error),
}

/// What is wanted besides a checkpoint in the state directory.
#[derive(Clone, Copy, Default)]
pub(super) struct Extras<'a> {
    /// The folder in which a savepoint gets one of its own.
    pub(super) savepoint: Option<(&'a Path, Sharing)>,
    /// Whether the job ends at this point.
    pub(super) is_last: bool,
}

impl Checkpoints {
    pub(super) fn new(folder: Option<Folder>, start: &Start) -> Self {
        Self {
            folder,
            job: start.job,
            origin: start.origin,
            next: CheckpointId::FIRST,
            savepoint: start.checkpoint.as_ref().map(|checkpoint| checkpoint.path.clone()),
            completed: 0,
            failures_in_a_row: 0,
        }
    }

    pub(super) fn has_folder(&self) -> bool {
        self.folder.is_some()
    }

    pub(super) fn fence(&self) -> Fence {
        self.folder.as_ref().map(Folder::fence).unwrap_or_default()
    }

    pub(super) fn completed(&self) -> u64 {
        self.completed
    }

    /// The number of the barrier at which a job without checkpoints ends.
    pub(super) fn last_barrier(&self) -> CheckpointId {
        self.next
    }

    /// Where a completed one is, as it may be shown.
    fn name(&self, checkpoint: CheckpointId, savepoint: &Option<PathBuf>) -> String {
        let savepoint =
            savepoint.as_ref().map(|path| Secret::hide_in(&path.to_string_lossy()).into());
        let own = || Some(self.folder.as_ref()?.manifest(checkpoint).to_string());
        savepoint.or_else(own).unwrap_or_default()
    }

    /// The manifest that a restart goes on from.
    pub(super) fn latest(&mut self) -> Result<Option<Location>, Error> {
        let own = self.folder.as_mut().map(Folder::scan).transpose()?.flatten();
        Ok(own.or(self.savepoint.clone()))
    }

    pub(super) fn start_from(
        &self,
        manifest: Option<Location>,
        workspace: Workspace,
    ) -> Result<Start, Error> {
        Ok(Start { job: self.job, origin: self.origin, ..Start::open(manifest, workspace)? })
    }

    /// Returns the number of the attempt's first checkpoint.
    pub(super) fn begin(&mut self, start: &Start) -> CheckpointId {
        let restored = start.checkpoint.as_ref().map(|checkpoint| checkpoint.manifest.checkpoint);
        self.next = self.next.max(restored.map_or(CheckpointId::FIRST, CheckpointId::next));
        self.failures_in_a_row = 0;
        self.next
    }
}

impl Running {
    /// Returns the checkpoint's number, and the savepoint if one was wanted.
    pub(super) fn take_checkpoint(
        &mut self,
        extras: Extras<'_>,
    ) -> Result<(CheckpointId, Option<PathBuf>), Miss> {
        let (checkpoint, started) = (self.checkpoints.next, Instant::now());
        self.checkpoints.next = checkpoint.next();
        let Extras { savepoint, is_last } = extras;
        self.control.note(News::CheckpointBegins {
            id: checkpoint,
            is_savepoint: savepoint.is_some(),
            is_last,
        });
        let stored = self
            .pass_barrier(Barrier { checkpoint, saves_state: true }, is_last)
            .and_then(|()| self.store(checkpoint, savepoint));
        let ended = ended();
        self.control.note(News::CheckpointEnds(match &stored {
            Ok(savepoint) => Ok(self.checkpoints.name(checkpoint, savepoint)),
            Err(Miss::Failed(error)) => Err(error),
            Err(Miss::Ended) => Err(&ended),
        }));
        match &stored {
            Ok(_) if is_last => self.attempt.take_step(Step::Dismiss),
            Err(Miss::Failed(_)) if is_last => self.attempt.take_step(Step::Release),
            _ => {}
        }
        let savepoint = stored?;
        tracing::info!("checkpoint {checkpoint} is complete after {:.1?}", started.elapsed());
        Ok((checkpoint, savepoint))
    }

    pub(super) fn take_savepoint(
        &mut self,
        folder: &Path,
        sharing: Sharing,
    ) -> Result<PathBuf, Error> {
        match self.take_checkpoint(Extras { savepoint: Some((folder, sharing)), is_last: false }) {
            Ok((_, savepoint)) => Ok(savepoint.expect("one was wanted")),
            Err(Miss::Failed(error)) => Err(error),
            Err(Miss::Ended) => Err(self.attempt.wait().err().unwrap_or_else(ended)),
        }
    }

    /// Has the sinks hand in their last output, and the workers end.
    pub(super) fn end_without_checkpoint(&mut self) {
        let barrier = Barrier { checkpoint: self.checkpoints.last_barrier(), saves_state: false };
        if self.pass_barrier(barrier, true).is_ok() {
            self.attempt.take_step(Step::Dismiss);
        }
    }

    /// Commits what the writers have handed in at the last barrier, which saved no state.
    pub(super) fn commit_without_checkpoint(&mut self) -> Result<(), Error> {
        let Attempt { info, followers, .. } = &self.attempt;
        self.sinks.seal(info.attempt_id, &followers.take_handovers(info)?)?;
        self.sinks.commit(self.checkpoints.last_barrier())
    }

    /// For an endless job in a cluster, whose writers may not publish anything themselves.
    pub(super) fn commit_so_far(&mut self) -> Result<(), Miss> {
        let checkpoint = self.checkpoints.last_barrier();
        self.pass_barrier(Barrier { checkpoint, saves_state: false }, false)?;
        let committed = self.attempt.clone().await_sinks(|| self.commit_without_checkpoint());
        self.checkpoints.next = checkpoint.next();
        committed.map_err(|error| {
            self.attempt.execution.abort(error);
            Miss::Ended
        })
    }

    /// Waits until every instance has taken its snapshot.
    fn pass_barrier(&mut self, barrier: Barrier, holds: bool) -> Result<(), Miss> {
        let Attempt { execution, info, followers } = self.attempt.clone();
        let timeout = info.config.checkpoint_timeout();
        info.awaits_checkpoint.store(true, Relaxed);
        followers.announce(execution.steer(|own| own.request(barrier, holds)), barrier, holds);
        loop {
            let until = barrier.saves_state.then(|| Instant::now() + timeout);
            if execution.ends_before(until, |barriers| barriers.has_all_snapshots()) {
                return Err(Miss::Ended);
            } else if execution.steer(|barriers| barriers.has_all_snapshots()) {
                info.awaits_checkpoint.store(false, Relaxed);
                return Ok(());
            }
            let error =
                Error::new(ErrorKind::Io, format!("it has not got through the job in {timeout:?}"));
            if let Miss::Ended = self.count_failure(barrier.checkpoint, error) {
                return Err(Miss::Ended);
            }
        }
    }

    fn store(
        &mut self,
        checkpoint: CheckpointId,
        savepoint: Option<(&Path, Sharing)>,
    ) -> Result<Option<PathBuf>, Miss> {
        let control = Arc::clone(&self.control);
        let reach = |step| control.note(News::CheckpointReaches(step));
        reach(CheckpointStep::Committing);
        let (mut manifest, layers) =
            self.gather(checkpoint).map_err(|error| self.give_up(checkpoint, error))?;
        reach(CheckpointStep::Writing);
        let attempt = &self.attempt.clone();
        let mut savepoint = savepoint.map(|(parent, sharing)| {
            Savepoint::create(&Location::new(parent, &attempt.info.config)?, sharing, &manifest)
        });
        if let Some(folder) = &mut self.checkpoints.folder {
            let draft = match attempt.draft(folder, &mut manifest, &layers) {
                Ok(draft) => draft,
                Err(error) => return Err(self.count_failure(checkpoint, error)),
            };
            tracing::debug!("checkpoint {checkpoint} adds {} bytes", draft.bytes);
            control.note(News::CheckpointIsWritten(&manifest, Some(draft.bytes)));
            self.sinks.is_commit_due = true;
            folder.publish(draft).map_err(|error| self.give_up(checkpoint, error))?;
        } else if let Some(own) = savepoint.take() {
            // This is all that there is to go on from, so it must exist before any output does.
            let own = own
                .and_then(|own| own.publish(&mut manifest, &layers, attempt))
                .map_err(Miss::Failed)?;
            self.checkpoints.savepoint = Some(own.folder.manifest(checkpoint));
            self.sinks.is_commit_due = true;
            savepoint = Some(Ok(own));
        }

        reach(CheckpointStep::Committing);
        let committed = attempt.await_sinks(|| self.sinks.commit(checkpoint));
        committed.map_err(|error| self.give_up(checkpoint, error))?;
        self.attempt.take_step(Step::Complete(checkpoint));
        reach(CheckpointStep::Writing);
        self.checkpoints.completed += 1;
        self.checkpoints.failures_in_a_row = 0;
        let retained = self.job.plan.config.retained_checkpoints();
        if let Some(Err(error)) =
            self.checkpoints.folder.as_mut().map(|own| own.collect_garbage(retained))
        {
            tracing::warn!("cannot remove old checkpoints: {error}");
        }

        // With nothing left to commit, a savepoint does not depend on where the output was.
        let committed =
            manifest.operators.values_mut().filter_map(|own| own.transactions.take()).count();
        let publish = |own: Savepoint| {
            if own.is_published && committed == 0 {
                Ok(own)
            } else {
                own.publish(&mut manifest, &layers, attempt)
            }
        };
        let savepoint = savepoint.map(|own| own.and_then(publish)).transpose();
        if let Ok(Some(_)) = savepoint {
            control.note(News::CheckpointIsWritten(&manifest, None));
        }
        Ok(savepoint.map_err(Miss::Failed)?.map(|own| own.folder.location().address().to_owned()))
    }

    fn gather(&self, checkpoint: CheckpointId) -> Result<(Manifest, Vec<Layer>), Error> {
        let Attempt { info, followers, .. } = &self.attempt;
        let others = followers.take_handovers(info)?;
        let (snapshots, accumulators) = Task::contain(|| {
            let (snapshots, accumulators) = info.take_snapshots();
            Ok((snapshots, accumulators.save()?))
        })?;
        let mut manifest = Manifest {
            job: self.checkpoints.job,
            checkpoint,
            nonce: random(),
            origin: self.checkpoints.origin,
            processing_time: info.clock.now(),
            is_savepoint: false,
            segments: Vec::new(),
            shapes: BTreeSet::new(),
            accumulators,
            operators: Default::default(),
        };
        let layers =
            snapshots.into_iter().flat_map(|(name, own)| manifest.add(&name, own)).collect();
        let sealed = self.attempt.await_sinks(|| self.sinks.seal(info.attempt_id, &others))?;
        for (identity, transactions) in sealed {
            manifest.operators.entry(identity.to_string()).or_default().transactions =
                Some(transactions);
        }
        Ok((manifest, layers))
    }

    /// For a failure that leaves nothing in doubt, so that the next checkpoint can make up for it.
    fn count_failure(&mut self, checkpoint: CheckpointId, cause: Error) -> Miss {
        self.checkpoints.failures_in_a_row += 1;
        if self.checkpoints.failures_in_a_row > self.job.plan.config.tolerable_failed_checkpoints()
        {
            return self.give_up(checkpoint, cause);
        }
        let error = failed(checkpoint, cause);
        tracing::warn!("{error}");
        Miss::Failed(error)
    }

    fn give_up(&self, checkpoint: CheckpointId, cause: Error) -> Miss {
        self.attempt.execution.abort(failed(checkpoint, cause));
        Miss::Ended
    }
}

impl Attempt {
    /// A sink may wait for its server for ever, and meanwhile nothing that is staged is committed. So
    /// the job stands still once that has taken a checkpoint interval.
    fn await_sinks<R>(&self, call: impl FnOnce() -> R) -> R {
        let head_start = self.info.config.checkpoint_interval().unwrap_or_default().max(HEAD_START);
        self.execution.steer(|own| own.stall_at(Instant::now().checked_add(head_start)));
        let outcome = call();
        self.execution.steer(|own| own.stall_at(None));
        outcome
    }

    fn draft(
        &self,
        folder: &Folder,
        manifest: &mut Manifest,
        layers: &[Layer],
    ) -> Result<Draft, Error> {
        self.followers.draft(folder, (manifest, layers), self.info.config.checkpoint_timeout())
    }
}

fn failed(checkpoint: CheckpointId, cause: Error) -> Error {
    Error::new(cause.kind(), format!("checkpoint {checkpoint} failed")).caused_by(cause)
}

/// A savepoint's own folder. It is removed again unless it has been published.
struct Savepoint {
    folder: Folder,
    is_published: bool,
}

impl Savepoint {
    fn create(parent: &Location, sharing: Sharing, manifest: &Manifest) -> Result<Self, Error> {
        let name = manifest.savepoint_name();
        Ok(Self { folder: Folder::claim(parent.join(&name), sharing)?, is_published: false })
    }

    fn publish(
        mut self,
        manifest: &mut Manifest,
        layers: &[Layer],
        attempt: &Attempt,
    ) -> Result<Self, Error> {
        manifest.is_savepoint = true;
        self.folder.publish(attempt.draft(&self.folder, manifest, layers)?)?;
        self.is_published = true;
        Ok(self)
    }
}

impl Drop for Savepoint {
    fn drop(&mut self) {
        if !self.is_published {
            self.folder.location().remove_folder().ok();
        }
    }
}
