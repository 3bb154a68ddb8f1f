//! What all the functions of one running job share.

use std::{
    any::Any,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use super::{
    Alignment, Cache, Iteration, SideOutputInfo, SplitRules, SplitStatus, Superstep,
    accumulator::Accumulators, reports::Reports,
};
use crate::{
    basics::{
        config::Config,
        error::Error,
        handle::{Registry, Ticket, handle},
        ids::JobId,
        lock::lock,
        placement::Placement,
        time::Clock,
    },
    checkpoint::{Checkpoint, Restored},
    flow::{Meter, TaskStatus},
    spill::Budget,
    state::Migration,
    store::Scratch,
};

handle! {
    /// The whole of a bounded stream, as one value that every instance can read.
    ///
    /// It is made by [`Stream::into_broadcast_variable`](crate::Stream::into_broadcast_variable),
    /// given to an operator by [`Stream::with_broadcast_variable`](crate::Stream::with_broadcast_variable),
    /// and read by [`RuntimeContext::broadcast_variable`](super::RuntimeContext::broadcast_variable).
    BroadcastVariable<V>
}

/// One attempt at a job. A restart makes another.
pub(crate) struct JobInfo {
    pub(crate) name: String,
    pub(crate) id: JobId,
    pub(crate) attempt: u32,
    pub(crate) attempt_id: u64,
    pub(crate) placement: Placement,
    pub(crate) is_dry_run: bool,
    pub(crate) config: Config,
    pub(crate) parallelism: usize,
    pub(crate) is_bounded: bool,
    pub(crate) is_batch: bool,
    /// Empty accumulators, which each instance copies.
    pub(crate) accumulators: Accumulators,
    /// Those of them that start anew in each superstep.
    pub(crate) aggregators: Vec<Ticket>,
    pub(crate) side_outputs: Registry<SideOutputInfo>,
    pub(crate) clock: Arc<Clock>,
    pub(crate) alignments: Vec<Arc<Alignment>>,
    pub(crate) variables: Registry<Mutex<Option<Arc<dyn Any + Send + Sync>>>>,
    pub(crate) cache: Arc<Cache>,
    /// What the attempt starts from, until every instance has opened.
    pub(crate) restored: Mutex<Option<Arc<Checkpoint>>>,
    pub(crate) restored_accumulators: Accumulators,
    pub(crate) scratch: Arc<Scratch>,
    /// With the disk backend, the memory for each instance that has keyed state.
    pub(crate) budget: Option<usize>,
    /// For each instance that holds the records of a bounded stream.
    pub(crate) spill: Budget,
    pub(crate) takes_checkpoints: bool,
    pub(crate) awaits_checkpoint: AtomicBool,
    /// Rises when something happens that no record has caused, and that a checkpoint should save.
    pub(crate) alarms: AtomicU64,
    pub(crate) reports: Mutex<Reports>,
}

impl JobInfo {
    pub(crate) fn awaits_checkpoint(&self) -> bool {
        self.awaits_checkpoint.load(Ordering::Relaxed)
    }

    pub(crate) fn count_alarm(&self) {
        self.alarms.fetch_add(1, Ordering::SeqCst);
    }

    pub(crate) fn alarms(&self) -> u64 {
        self.alarms.load(Ordering::SeqCst)
    }

    /// Its files then last only as long as some state needs them.
    pub(crate) fn forget_restored(&self) {
        lock(&self.restored).take();
    }

    pub(crate) fn watermark_holders(&self) -> Vec<SplitStatus> {
        self.alignments.iter().filter_map(|alignment| alignment.lock().holder()).collect()
    }
}

/// What the plan says about one operator.
#[derive(Default)]
pub(crate) struct OperatorInfo {
    pub(crate) node: usize,
    pub(crate) name: Arc<str>,
    /// Its name in checkpoints.
    pub(crate) identity: Arc<str>,
    /// Whether it is a function whose identity depends on its place in the plan.
    pub(crate) shares_name: bool,
    /// Whether it has keyed or broadcast state, and so a name of its own.
    pub(crate) is_stateful: bool,
    /// Whether it gets its watermarks back from a checkpoint. Others wait to be told, because their
    /// names may be others' by now, and a watermark that is too high would lose records.
    pub(crate) restores_time: bool,
    /// Whether it had finished in the restored checkpoint, and now has input that has not.
    pub(crate) is_reopened: bool,
    /// Whether it is only being filled with state for another job. Time stands still for it.
    pub(crate) is_seeded: bool,
    /// Whether batch mode has it work on one key after another.
    pub(crate) goes_by_key: bool,
    /// Whether it keeps nothing of its input once it has finished, though its results depend on all of it.
    pub(crate) spends_input: bool,
    pub(crate) migrations: Vec<Migration>,
    pub(crate) parallelism: usize,
    /// The one in whose supersteps it runs.
    pub(crate) iteration: Option<Arc<Iteration>>,
    /// The broadcast variables that it was given.
    pub(crate) variables: Vec<Ticket>,
    /// Whether its output has timestamps and watermarks.
    pub(crate) has_event_time: bool,
    /// Whether an endless source feeds it.
    pub(crate) is_endless: bool,
    /// For a source whose splits get watermarks.
    pub(crate) split_rules: Option<SplitRules>,
    /// For such a source: whether its records are spread over more instances than it has.
    pub(crate) is_dealt: bool,
    /// For an operator that makes watermarks: the sources whose splits its records still have, and
    /// where it reports on those.
    pub(crate) split_sources: Option<Vec<u16>>,
    pub(crate) reports_to: Option<Arc<Alignment>>,
    /// For such an operator: whether a split's records reach it by several ways, and so out of order.
    pub(crate) is_rejoined: bool,
}

/// One instance of one operator.
pub(crate) struct InstanceInfo {
    pub(crate) job: Arc<JobInfo>,
    pub(crate) operator: Arc<OperatorInfo>,
    pub(crate) index: usize,
    pub(crate) status: Arc<TaskStatus>,
    pub(crate) meter: Arc<Meter>,
}

impl InstanceInfo {
    /// For the records of a bounded stream.
    pub(crate) fn budget(&self) -> Budget {
        self.job.spill.ending_with(&self.status)
    }

    pub(crate) fn iteration(&self) -> Result<Arc<Iteration>, Error> {
        self.operator.iteration.clone().ok_or_else(|| {
            Error::invalid(
                "it is in no iteration: none of its input changes from superstep to superstep",
            )
        })
    }

    pub(crate) fn superstep(&self) -> Result<Superstep, Error> {
        Ok(self.iteration()?.superstep())
    }

    /// An iteration is in a checkpoint only once it is over, and then has no state.
    pub(crate) fn restored(&self) -> Option<Restored> {
        let checkpoint =
            lock(&self.job.restored).clone().filter(|_| self.operator.iteration.is_none())?;
        Restored::of(checkpoint, &self.operator.identity, (self.index, self.operator.parallelism))
    }
}
