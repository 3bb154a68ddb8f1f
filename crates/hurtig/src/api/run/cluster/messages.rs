//! What process 0 and its followers say to each other.
//!
//! Paths are `OsString`s, because serde refuses a `PathBuf` that is not valid text.

use std::{
    ffi::OsString,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::shared::Probe;
use crate::{
    api::{
        JobResult,
        plan::Plan,
        run::{control::Stop, sinks::Transactions},
    },
    basics::{
        error::{Error, SentError},
        ids::{CheckpointId, JobId},
    },
    checkpoint::Destination,
    flow::{Barrier, Question, Task},
    functions::{
        CachePiece, Figures, Oddities, Snapshots, accumulator::SavedAccumulators, metrics::Metrics,
    },
    monitor::{Sample, Then},
    runtime::{Execution, Phase, Round, Stamp},
};

/// From process 0. Those that name a reply get a [`Report::Reply`].
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// The reply is whether the follower wants the pieces of the cache with this id.
    OfferCache(u64),
    Cache(CachePiece),
    /// The reply is the [`Doubts`](super::shared::Doubts) about the input.
    Start(Briefing),
    /// All have been briefed, and listen on these ports.
    Connect(Vec<u16>),
    Barrier {
        round: Round,
        barrier: Barrier,
        holds: bool,
    },
    /// The reply lists the segments of the last snapshots, which are then synced there.
    Place(Destination),
    Step(Step),
    /// The reply is a number that rises whenever there is something new to save.
    CountActivity,
    /// It gets a [`Report::Finding`] with the same number, in its own time.
    Inquire(u64, Inquiry),
    /// To the oldest [`Report::Request`] that has had none.
    Answer(Result<(CheckpointId, Option<OsString>), SentError>),
    Abort,
    /// There will be another attempt, for this reason.
    Again(String),
    End {
        outcome: Result<Outcome, SentError>,
        /// The job has stopped only so that some process can leave, and awaits its return. With an
        /// error, the job is another process 0's, which those that have worked for it wait for.
        goes_on: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Inquiry {
    pub(super) operator: Option<(usize, usize)>,
    pub(super) question: Question,
    pub(super) patience: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Briefing {
    pub(super) job: JobId,
    pub(super) attempt: u32,
    pub(super) attempt_id: u64,
    /// The manifest to restore, and its nonce.
    pub(super) manifest: Option<(OsString, u64)>,
    pub(super) probe: Probe,
    pub(super) is_monitored: bool,
}

/// What all processes do alike.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::api::run) enum Step {
    Complete(CheckpointId),
    Release,
    Dismiss,
    Drain,
}

/// From a follower.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Reply(Result<ByteBuf, SentError>),
    Reached(Phase),
    Confirmed,
    Passed(Handover),
    Request {
        savepoint: Option<OsString>,
        then: Then,
    },
    Signalled(Stop),
    Sample(Sample),
    /// These come before the finding, when accumulators are asked for.
    Figures(Figures),
    Finding(u64, Option<Result<String, SentError>>),
    /// Before its workers have started.
    Cancelled,
    /// Its workers have ended. Each [`Order::Connect`] leads to one of these.
    Ended(Result<Figures, (Stamp, SentError)>),
}

/// What a follower has gathered at a barrier.
#[derive(Serialize, Deserialize)]
pub(super) struct Handover {
    pub(super) had_finished: bool,
    pub(super) snapshots: Snapshots,
    pub(super) transactions: Transactions,
}

/// A [`JobResult`], for other processes.
#[derive(Serialize, Deserialize)]
pub(super) struct Outcome {
    accumulators: SavedAccumulators,
    oddities: Oddities,
    metrics: Metrics,
    is_finished: bool,
    checkpoints: u64,
    savepoint: Option<OsString>,
}

impl Step {
    pub(super) fn take(self, execution: &Execution) {
        match self {
            Self::Complete(checkpoint) => execution.steer(|barriers| barriers.complete(checkpoint)),
            Self::Release => execution.steer(|barriers| barriers.release()),
            Self::Dismiss => execution.steer(|barriers| barriers.dismiss()),
            Self::Drain => execution.drain(),
        }
    }
}

impl Outcome {
    pub(super) fn of(result: &JobResult) -> Result<Self, Error> {
        Ok(Self {
            accumulators: Task::contain(|| Ok(result.accumulators.save()?))?,
            oddities: result.oddities.clone(),
            metrics: result.metrics.clone(),
            is_finished: result.is_finished,
            checkpoints: result.checkpoints,
            savepoint: result.savepoint.clone().map(Into::into),
        })
    }

    pub(super) fn into_result(
        self,
        plan: &Plan,
        name: &str,
        started: Instant,
    ) -> Result<JobResult, Error> {
        Ok(JobResult {
            job_name: name.to_owned(),
            runtime: started.elapsed(),
            accumulators: Task::contain(|| Ok(plan.accumulators.restore(&self.accumulators)?))?,
            oddities: self.oddities,
            metrics: self.metrics,
            is_finished: self.is_finished,
            checkpoints: self.checkpoints,
            savepoint: self.savepoint.map(Into::into),
        })
    }
}
