//! The names of the files that writers make.

use std::{
    fmt,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use serde::{Deserialize, Serialize};

use crate::{CheckpointId, JobContext};

/// `part-<checkpoint>-<number>-<job>`. The numbers are padded, so names sort in the order of commits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PartName {
    /// No earlier checkpoint covers the file's records.
    pub(super) checkpoint: u64,
    number: u64,
    pub(super) job: String,
}

impl PartName {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let mut fields = name.strip_prefix("part-")?.splitn(3, '-');
        let (checkpoint, number) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self { checkpoint, number, job: fields.next()?.to_owned() })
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
    count: AtomicU64,
}

impl PartNames {
    pub(super) fn new(job: &JobContext<'_>) -> Self {
        let committed = job.restored().map_or(0, |checkpoint| checkpoint.0).into();
        Self { job: job.job_id().to_string(), committed, count: AtomicU64::new(0) }
    }

    pub(super) fn note_commit(&self, checkpoint: CheckpointId) {
        self.committed.fetch_max(checkpoint.0, SeqCst);
    }

    /// The checkpoint that a writer which opens now follows, or number 0.
    pub(super) fn last_commit(&self) -> CheckpointId {
        CheckpointId(self.committed.load(SeqCst))
    }

    /// A new name for records that follow this checkpoint.
    pub(super) fn after(&self, checkpoint: CheckpointId) -> PartName {
        let number = self.count.fetch_add(1, SeqCst);
        PartName { checkpoint: checkpoint.0 + 1, number, job: self.job.clone() }
    }
}
