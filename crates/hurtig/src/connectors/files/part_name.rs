//! The names of the files that writers make.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use serde::{Deserialize, Serialize};

use crate::{CheckpointId, JobContext, RuntimeContext};

/// `part-<checkpoint>-<number>-<job>`. The numbers are padded, so names sort in the order of commits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PartName {
    /// No earlier checkpoint covers the file's records.
    pub(super) checkpoint: u64,
    number: u64,
    pub(super) job: String,
    /// In a cluster or a store, where a process from an earlier attempt may still be writing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    attempt: Option<u64>,
}

impl PartName {
    pub(super) fn while_staged(&self) -> String {
        format!("{self}{}", self.attempt.map(suffix).unwrap_or_default())
    }

    /// Whether a staged file of this name is from the same attempt.
    pub(super) fn shares_attempt_with(&self, staged: &str) -> bool {
        self.attempt.is_none_or(|attempt| staged.ends_with(&suffix(attempt)))
    }

    pub(super) fn parse(name: &str) -> Option<Self> {
        let mut fields = name.strip_prefix("part-")?.splitn(3, '-');
        let (checkpoint, number) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self {
            checkpoint,
            number,
            job: fields.next()?.split('.').next()?.to_owned(),
            attempt: None,
        })
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "part-{:010}-{:010}-{}", self.checkpoint, self.number, self.job)
    }
}

/// Names the files of all instances of a sink.
///
/// A restored job names its files after a later checkpoint than the one that it restores, so it
/// never reuses the name of a file that has been committed, or that still must be.
#[derive(Debug)]
pub(super) struct PartNames {
    pub(super) job: String,
    committed: AtomicU64,
    /// The processes take turns at the numbers.
    count: AtomicU64,
    processes: u64,
    is_remote: bool,
}

/// One writer's source of names. It takes what may change between attempts from its own.
#[derive(Debug)]
pub(super) struct Namer {
    names: Arc<PartNames>,
    job: String,
    attempt: Option<u64>,
    /// The checkpoint that the writer's records follow, or number 0.
    pub(super) last_checkpoint: CheckpointId,
}

impl PartNames {
    pub(super) fn new(job: &JobContext<'_>, is_remote: bool) -> Arc<Self> {
        Arc::new(Self {
            job: job.job_id().to_string(),
            committed: job.restored_checkpoint().map_or(0, |checkpoint| checkpoint.0).into(),
            count: AtomicU64::new(job.config().process_index() as u64),
            processes: job.config().processes() as u64,
            is_remote,
        })
    }

    pub(super) fn is_cluster(&self) -> bool {
        self.processes > 1
    }

    pub(super) fn note_commit(&self, checkpoint: CheckpointId) {
        self.committed.fetch_max(checkpoint.0, SeqCst);
    }

    pub(super) fn last_commit(&self) -> CheckpointId {
        CheckpointId(self.committed.load(SeqCst))
    }

    pub(super) fn namer(self: &Arc<Self>, rt: &RuntimeContext) -> Namer {
        Namer {
            names: Arc::clone(self),
            job: rt.job_id().to_string(),
            attempt: (self.is_cluster() || self.is_remote).then(|| rt.attempt_id()),
            last_checkpoint: rt.restored_checkpoint().unwrap_or(self.last_commit()),
        }
    }
}

impl Namer {
    pub(super) fn next(&self) -> PartName {
        let number = self.names.count.fetch_add(self.names.processes, SeqCst);
        let (job, attempt) = (self.job.clone(), self.attempt);
        PartName { checkpoint: self.last_checkpoint.0 + 1, number, job, attempt }
    }

    /// Whether a writer of this attempt has staged a file of this name, in any process of a cluster.
    pub(super) fn has_staged(&self, name: &str) -> bool {
        self.attempt.is_some_and(|attempt| name.ends_with(&suffix(attempt)))
    }
}

fn suffix(attempt: u64) -> String {
    format!(".{attempt:016x}")
}
