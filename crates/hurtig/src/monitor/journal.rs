//! What the supervisor has done: the job's states, checkpoints and failures.

use std::collections::BTreeMap;

use super::{
    CheckpointStep, JobState, News,
    status::{Checkpoint, Checkpoints, Failure, Restore, Summary, id_of},
};
use crate::{
    basics::{
        error::{Error, ErrorKind},
        ids::CheckpointId,
        time::{Timestamp, wall_clock},
    },
    checkpoint::{self, Manifest},
};

const LISTED_CHECKPOINTS: usize = 30;
const LISTED_FAILURES: usize = 16;

/// An error may quote a whole record.
const MESSAGE_CHARS: usize = 4_000;

pub(super) struct Journal {
    pub(super) state: JobState,
    pub(super) entered: BTreeMap<JobState, Timestamp>,
    pub(super) restarts: u32,
    /// The processes that the job is waiting for.
    pub(super) missing: Option<String>,
    pub(super) failures: Vec<Failure>,
    pub(super) failure_count: u64,
    /// By the operator's id.
    pub(super) state_bytes: BTreeMap<String, u64>,
    checkpoints: Checkpoints,
    retained: usize,
}

impl Journal {
    pub(super) fn new(retained: usize) -> Self {
        Self {
            state: JobState::Initializing,
            entered: [(JobState::Initializing, wall_clock())].into(),
            restarts: 0,
            missing: None,
            failures: Vec::new(),
            failure_count: 0,
            state_bytes: BTreeMap::new(),
            checkpoints: Checkpoints::default(),
            retained,
        }
    }

    pub(super) fn note(&mut self, news: News<'_>) {
        match news {
            News::Enters(state) => self.enter(state),
            News::WaitsFor(missing) => self.missing = missing,
            News::Starts(restored) => restored.into_iter().for_each(|own| self.restore(own)),
            News::Restarts(cause) => self.restart(cause),
            News::Ends(error) => self.end(error),
            News::CheckpointBegins { id, is_savepoint, is_last } => {
                self.begin_checkpoint(id, is_savepoint, is_last)
            }
            News::CheckpointReaches(step) => self.checkpoints.history[0].step = step,
            News::CheckpointIsWritten(manifest, bytes) => {
                self.checkpoint_is_written(manifest, bytes)
            }
            News::CheckpointEnds(outcome) => self.end_checkpoint(outcome),
        }
    }

    fn enter(&mut self, state: JobState) {
        let is_over = self.state == JobState::Cancelling && !state.is_final();
        if state != self.state && !is_over && !self.state.is_final() {
            self.state = state;
            self.entered.insert(state, wall_clock());
        }
    }

    fn restart(&mut self, cause: Option<&Error>) {
        cause.into_iter().for_each(|error| self.fail(error));
        self.restarts += 1;
        self.enter(JobState::Restarting);
    }

    fn end(&mut self, error: Option<&Error>) {
        let state = match error {
            None => JobState::Finished,
            Some(error) if error.kind() == ErrorKind::Cancelled => JobState::Canceled,
            Some(error) => {
                self.fail(error);
                JobState::Failed
            }
        };
        self.missing = None;
        self.enter(state);
    }

    fn fail(&mut self, error: &Error) {
        let failure = Failure {
            at: wall_clock(),
            kind: format!("{:?}", error.kind()),
            operator: error.operator().map(str::to_owned),
            message: message(error),
        };
        self.failure_count += 1;
        self.failures.insert(0, failure);
        self.failures.truncate(LISTED_FAILURES);
    }

    fn restore(&mut self, restored: &checkpoint::Checkpoint) {
        let Manifest { checkpoint: CheckpointId(id), is_savepoint, .. } = restored.manifest;
        let path = restored.path.to_string();
        self.checkpoints.latest_restore =
            Some(Restore { id, at: wall_clock(), is_savepoint, path });
        self.checkpoints.restores += 1;
        self.state_bytes = state_bytes(&restored.manifest);
    }

    fn begin_checkpoint(&mut self, id: CheckpointId, is_savepoint: bool, is_last: bool) {
        let checkpoint = Checkpoint {
            id: id.0,
            is_savepoint,
            is_last,
            step: CheckpointStep::Snapshotting,
            started: wall_clock(),
            duration: 0,
            state_bytes: 0,
            written_bytes: 0,
            path: None,
            is_discarded: false,
            failure: None,
        };
        self.checkpoints.history.insert(0, checkpoint);
        self.checkpoints.history.truncate(LISTED_CHECKPOINTS);
    }

    fn checkpoint_is_written(&mut self, manifest: &Manifest, written_bytes: Option<u64>) {
        self.state_bytes = state_bytes(manifest);
        let (own, all) = (&mut self.checkpoints.history[0], self.state_bytes.values().sum());
        own.written_bytes = written_bytes.unwrap_or(all);
        own.state_bytes = own.written_bytes.max(all);
    }

    fn end_checkpoint(&mut self, outcome: Result<String, &Error>) {
        let all = &mut self.checkpoints;
        let own = &mut all.history[0];
        own.duration = since(own.started);
        match outcome {
            Ok(path) => {
                (own.step, own.path) = (CheckpointStep::Completed, Some(path));
                all.completed += 1;
                all.durations.add(own.duration, all.completed);
                all.state_bytes.add(own.state_bytes, all.completed);
                all.written_bytes.add(own.written_bytes, all.completed);
                if own.is_savepoint {
                    all.latest_savepoint = Some(own.clone());
                } else {
                    all.latest_completed = Some(own.clone());
                }
            }
            Err(error) => {
                (own.step, own.failure) = (CheckpointStep::Failed, Some(message(error)));
                all.failed += 1;
                all.latest_failed = Some(own.clone());
            }
        }
        // A savepoint is a checkpoint in the state directory too.
        let completed = all.history.iter_mut().filter(|own| own.step == CheckpointStep::Completed);
        for own in completed.skip(self.retained).filter(|own| !own.is_savepoint) {
            own.is_discarded = true;
            all.latest_completed.iter_mut().for_each(|last| last.is_discarded |= last.id == own.id);
        }
    }

    pub(super) fn checkpoints(&self) -> Checkpoints {
        let mut all = self.checkpoints.clone();
        let running = all.history.first_mut().filter(|own| !own.has_ended());
        running.into_iter().for_each(|own| own.duration = since(own.started));
        all
    }
}

impl Checkpoint {
    pub(super) fn has_ended(&self) -> bool {
        matches!(self.step, CheckpointStep::Completed | CheckpointStep::Failed)
    }
}

impl Summary {
    /// `count` includes this value.
    fn add(&mut self, value: u64, count: u64) {
        let min = if count == 1 { value } else { self.min.min(value) };
        *self = Self { min, max: self.max.max(value), sum: self.sum + value };
    }
}

fn state_bytes(manifest: &Manifest) -> BTreeMap<String, u64> {
    let with_state = manifest.operators.iter().filter(|(_, saved)| saved.has_state());
    with_state.map(|(identity, saved)| (id_of(identity), manifest.bytes_of(saved))).collect()
}

fn message(error: &Error) -> String {
    error.to_string().chars().take(MESSAGE_CHARS).collect()
}

pub(super) fn since(time: Timestamp) -> u64 {
    (wall_clock() - time).max(0).cast_unsigned()
}
