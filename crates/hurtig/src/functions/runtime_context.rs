//! What an opener is given to build its function from.

use std::{marker::PhantomData, path::Path, rc::Rc, sync::Arc};

use super::{
    BroadcastVariable, CachedFile, Context, InstanceInfo, Now, OwnContext, SideOutputs, Superstep,
    Time, accumulator::Accumulators, context::Common, metrics::MetricGroup, scope,
};
use crate::{
    basics::{
        error::Error,
        handle::{Ticket, opaque_debug},
        ids::{CheckpointId, JobId},
        lock::lock,
        suggest::unknown_name,
    },
    checkpoint::Restored,
    flow::{Outlet, TaskStatus},
    spill::{Budget, SOLUTION_SHARES},
    state::{
        BroadcastStates, KeyedStates, Ledger, OperatorStates, ReadOnlyBroadcastStates, TimerService,
    },
    store::Scratch,
};

/// What an opener knows about its instance, and where it declares state.
///
/// An opener is the closure that builds a function. It takes the place of Flink's `open`, and runs
/// once in each instance, on that instance's thread, before the first record and again after a
/// restart.
#[doc(alias = "open", alias = "getRuntimeContext")]
pub struct RuntimeContext<S = scope::Plain> {
    /// This instance's accumulators.
    pub accumulators: Accumulators,
    /// This instance's operator state.
    pub operator_state: OperatorStates,
    pub(crate) instance: Arc<InstanceInfo>,
    pub(crate) now: Rc<Now>,
    pub(crate) ledger: Ledger,
    /// Where its keyed state has its files, and the memory for it if that is limited.
    storage: (Arc<Scratch>, Option<usize>),
    pub(super) keyed: KeyedStates,
    pub(super) per_window: KeyedStates,
    pub(super) is_per_window: bool,
    pub(super) timers: TimerService,
    pub(crate) broadcast: BroadcastStates,
    scope: PhantomData<S>,
}

opaque_debug!(RuntimeContext<S>);

impl<S> RuntimeContext<S> {
    pub(crate) fn new(instance: Arc<InstanceInfo>) -> Result<Self, Error> {
        Ok(Self {
            accumulators: instance.first_accumulators(),
            // As in Flink, batch mode has the state of only one key at a time.
            storage: (
                Arc::clone(&instance.job.scratch),
                instance.job.budget.filter(|_| !instance.operator.goes_by_key),
            ),
            operator_state: OperatorStates::default(),
            now: Now::new(&instance.job.clock),
            ledger: Ledger::new(instance.restored(), instance.operator.migrations.clone())?,
            instance,
            keyed: KeyedStates::new(),
            per_window: KeyedStates::new(),
            is_per_window: false,
            timers: TimerService::new(),
            broadcast: BroadcastStates::new(),
            scope: PhantomData,
        })
    }

    /// For keyed state that no checkpoint has, and that spills whatever the backend.
    pub(crate) fn spilling(instance: &Arc<InstanceInfo>) -> Result<Self, Error> {
        let Budget { share, folder, .. } = instance.job.spill.clone();
        let bytes = share * SOLUTION_SHARES;
        let scratch = Arc::new(Scratch::for_look_ups(folder, bytes));
        Ok(Self { storage: (scratch, Some(bytes)), ..Self::new(Arc::clone(instance))? })
    }

    /// Restores the keyed state too.
    pub(crate) fn into_context<C: OwnContext>(
        self,
        side_outlets: Vec<(Ticket, Outlet)>,
    ) -> Result<C, Error> {
        let Self { accumulators, operator_state, instance, now, .. } = self;
        let side_outputs = SideOutputs::new(side_outlets, &instance, &now);
        let common = Common { time: Time(now), accumulators, side_outputs, operator_state };
        let plain = Context::assemble(common, ReadOnlyBroadcastStates(self.broadcast));
        let mut context = C::new(plain, self.keyed, self.timers);
        if let Some(table) = context.table() {
            table.open(&self.storage.0, self.storage.1, &self.ledger)?;
        }
        Ok(context)
    }

    /// The job's name.
    pub fn job_name(&self) -> &str {
        &self.instance.job.name
    }

    /// The operator's name.
    #[doc(alias = "getTaskName")]
    pub fn operator_name(&self) -> &str {
        &self.instance.operator.name
    }

    /// Which of the operator's instances this is, from 0.
    #[doc(alias = "getIndexOfThisSubtask")]
    pub fn instance_index(&self) -> usize {
        self.instance.index
    }

    /// How many instances the operator has.
    #[doc(alias = "getNumberOfParallelSubtasks")]
    pub fn parallelism(&self) -> usize {
        self.instance.operator.parallelism
    }

    /// How often the job has been restarted in this process, or in a cluster in process 0.
    #[doc(alias = "getAttemptNumber")]
    pub fn attempt(&self) -> u32 {
        self.instance.job.attempt
    }

    /// A random number that all instances share, and no other attempt has. In the name of what is
    /// staged, it keeps a process that is left over from an earlier attempt away.
    pub fn attempt_id(&self) -> u64 {
        self.instance.job.attempt_id
    }

    /// See [`JobContext::job_id`](crate::JobContext::job_id). In a cluster it can change until the
    /// first checkpoint, if process 0 starts anew.
    pub fn job_id(&self) -> JobId {
        self.instance.job.id
    }

    /// The checkpoint or savepoint that this attempt goes on from, if this operator is in it.
    #[doc(alias = "getRestoredCheckpointId")]
    pub fn restored_checkpoint(&self) -> Option<CheckpointId> {
        self.ledger.restored.as_ref().map(|own| own.checkpoint.manifest.checkpoint)
    }

    /// Whether this operator is in the checkpoint or savepoint that the job goes on from.
    #[doc(alias = "isRestored")]
    pub fn is_restored(&self) -> bool {
        self.ledger.restored.is_some()
    }

    /// Whether it had finished by then, and has no new input. A source is then not read, and
    /// `finish` does not run again.
    pub fn has_finished(&self) -> bool {
        self.ledger.restored.as_ref().is_some_and(Restored::is_finished)
            && !self.instance.operator.is_reopened
    }

    /// The value of a job parameter, or an error that lists those that exist.
    #[doc(alias = "getGlobalJobParameters")]
    pub fn job_parameter(&self, name: &str) -> Result<&str, Error> {
        let found = self.job_parameters().find(|(own, _)| *own == name).map(|(_, value)| value);
        found.ok_or_else(|| unknown_name("job parameter", name, self.job_parameters().map(|p| p.0)))
    }

    /// The names and values of all job parameters (`pipeline.global-job-parameters`).
    pub fn job_parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        let parameters = self.instance.job.config.job_parameters();
        parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The value of a broadcast variable. All instances in a process share one copy.
    #[doc(alias = "getBroadcastVariable")]
    pub fn broadcast_variable<V>(&self, variable: BroadcastVariable<V>) -> Result<Arc<V>, Error>
    where
        V: Send + Sync + 'static,
    {
        let variables = &self.instance.job.variables;
        let given = variables
            .get(variable.0)
            .filter(|_| self.instance.operator.variables.contains(&variable.0));
        given.and_then(|value| lock(value).clone()?.downcast().ok()).ok_or_else(|| {
            Error::invalid(format!(
                "broadcast variable `{}` was not given to this operator; call \
                 `with_broadcast_variable` on its input, right before it",
                variables.name(variable.0).unwrap_or("of another job")
            ))
        })
    }

    /// The superstep that this function is being opened for. It is an error outside an
    /// [iteration](crate::Stream::iterate).
    #[doc(alias = "getIterationRuntimeContext")]
    pub fn superstep(&self) -> Result<Superstep, Error> {
        self.instance.superstep()
    }

    /// The local path of a file or folder in the distributed cache. It lasts until the job ends.
    #[doc(alias = "getDistributedCache")]
    pub fn cached_file(&self, file: CachedFile) -> Result<&Path, Error> {
        let entry = self.instance.job.cache.entries.get(file.0);
        Ok(entry.ok_or_else(|| Error::invalid("the cached file belongs to another job"))?.path())
    }

    /// Like [`Self::cached_file`], by name, for the files of `pipeline.cached-files`.
    pub fn cached_file_named(&self, name: &str) -> Result<&Path, Error> {
        let entries = &self.instance.job.cache.entries;
        let found = entries.find(name).map(CachedFile::new);
        self.cached_file(found.ok_or_else(|| unknown_name("cached file", name, entries.names()))?)
    }

    /// Where this instance makes its counters, gauges and histograms.
    #[doc(alias = "getMetricGroup")]
    pub fn metrics(&self) -> MetricGroup {
        self.instance.metrics()
    }

    /// Has the job take its first checkpoint as soon as it can, even if no record comes. It is for
    /// an opener that has made a choice that another run would not repeat, such as to start at the
    /// present end of its input. In a cluster, an instance in process 0 must ask.
    pub fn checkpoint_at_start(&self) {
        self.instance.want_first_checkpoint();
    }

    /// Tells code that waits, on any thread, when to give up.
    pub fn stop_signal(&self) -> StopSignal {
        StopSignal(Arc::clone(&self.instance.status))
    }
}

/// Whether an instance is being stopped by a failure or a cancellation.
#[derive(Clone, Debug)]
pub struct StopSignal(pub(crate) Arc<TaskStatus>);

impl StopSignal {
    /// True once the instance should give up what it is waiting for, and return.
    pub fn is_set(&self) -> bool {
        self.0.is_halted()
    }
}
