//! What the supervisor tells the monitor.

use serde::Serialize;

use crate::{
    basics::{error::Error, ids::CheckpointId},
    checkpoint::{Checkpoint, Manifest},
};

pub(crate) enum News<'a> {
    Enters(JobState),
    /// The processes that are missing, if any.
    WaitsFor(Option<String>),
    /// An attempt starts, and counts anew.
    Starts(Option<&'a Checkpoint>),
    /// An attempt has ended, and there will be another.
    Restarts(Option<&'a Error>),
    Ends(Option<&'a Error>),
    CheckpointBegins {
        id: CheckpointId,
        is_savepoint: bool,
        is_last: bool,
    },
    CheckpointReaches(CheckpointStep),
    /// With the bytes that it has added. A savepoint writes all, and so has no count of its own.
    CheckpointIsWritten(&'a Manifest, Option<u64>),
    /// With its path.
    CheckpointEnds(Result<String, &'a Error>),
}

/// Flink's, as far as a hurtig job has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum JobState {
    /// Until every process has joined, and every operator has been restored and opened.
    Initializing,
    Running,
    Restarting,
    Cancelling,
    Canceled,
    Failed,
    /// Also after a stop.
    Finished,
}

impl JobState {
    pub(crate) fn is_final(self) -> bool {
        matches!(self, Self::Canceled | Self::Failed | Self::Finished)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CheckpointStep {
    Snapshotting,
    Writing,
    Committing,
    Completed,
    Failed,
}
