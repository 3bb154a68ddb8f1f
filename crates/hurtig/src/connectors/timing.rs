//! When a sink's output appears.

use crate::JobContext;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Timing {
    AtCheckpoints,
    /// At the end of the input, and at savepoints.
    AtEnd,
    /// As records come, since the job may never commit.
    AsWritten,
}

impl Timing {
    /// The best that the job allows.
    pub(super) fn of(job: &JobContext<'_>) -> Self {
        match (job.is_checkpointed(), job.is_bounded()) {
            (true, _) => Self::AtCheckpoints,
            (false, true) => Self::AtEnd,
            (false, false) => Self::AsWritten,
        }
    }
}
