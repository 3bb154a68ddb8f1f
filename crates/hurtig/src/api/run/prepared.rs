//! What all attempts of a job share in one process, and making an attempt from it.

use std::sync::{Arc, Mutex};

use super::{Attempt, Purpose, Sinks, Start};
use crate::{
    api::plan::{Factory, Node, Plan},
    basics::{
        config::StateBackend,
        error::{Error, Result},
        ids::CheckpointId,
    },
    flow::{Barrier, Task},
    functions::{Cache, JobContext, JobInfo, OperatorInfo, SharedPaths, StopSignal},
    runtime::{Execution, Peers},
    spill::Budget,
};

pub(super) struct Prepared {
    pub(super) plan: Plan,
    pub(super) name: String,
    pub(super) cache: Arc<Cache>,
    pub(super) shared: Mutex<SharedPaths>,
    /// One for each node, once they are prepared.
    factories: Vec<Arc<dyn Factory>>,
    purpose: Purpose,
    /// Whether process 0 has a monitor.
    pub(super) is_monitored: bool,
}

impl Prepared {
    pub(super) fn new(plan: Plan, name: String, purpose: Purpose, cache: Cache) -> Self {
        let folders = Vec::from_iter(plan.config.savepoint_dir().map(Into::into));
        let (cache, shared) =
            (Arc::new(cache), Mutex::new(SharedPaths { files: Vec::new(), folders }));
        Self { plan, name, cache, shared, factories: Vec::new(), purpose, is_monitored: false }
    }

    /// For the process that reads the cached files.
    pub(super) fn first(mut plan: Plan, name: String, purpose: Purpose) -> Result<Self, Error> {
        let cache = Cache::fill(std::mem::take(&mut plan.cache), &plan.config)?;
        Ok(Self::new(plan, name, purpose, cache))
    }

    /// What an attempt's instances are told.
    pub(super) fn describe(
        &self,
        start: &Start,
        (attempt, attempt_id): (u32, u64),
    ) -> Result<(Arc<JobInfo>, Vec<OperatorInfo>), Error> {
        let (plan, config) = (&self.plan, &self.plan.config);
        let manifest = start.checkpoint.as_ref().map(|checkpoint| &checkpoint.manifest);
        let (mut operators, alignments) = plan.operator_infos();
        plan.identify(&mut operators, manifest);
        let placement = plan.placement();
        plan.start_iterations(&mut operators, manifest);
        let has_cache = config.state_backend() == StateBackend::Disk;
        let (mut shares, mut holders) = (0, 0);
        for operator in &operators {
            let instances = placement.instances(operator.parallelism, 1).len();
            let (own, held) = plan.memory_shares(operator.node);
            let is_cached = has_cache && operator.is_stateful && !operator.goes_by_key;
            shares += instances * (own + held + usize::from(is_cached));
            holders += instances * held;
        }
        let budget = config.managed_memory() as usize / shares.max(1);
        let saved_accumulators =
            manifest.map(|manifest| plan.accumulators.restore(&manifest.accumulators));
        let info = Arc::new(JobInfo {
            name: self.name.clone(),
            id: start.job,
            attempt,
            attempt_id,
            placement,
            is_dry_run: self.purpose == Purpose::DryRun,
            clock: Arc::clone(&plan.clock),
            alignments,
            config: config.clone(),
            parallelism: plan.parallelism,
            is_bounded: !plan.nodes.iter().any(Node::is_endless_source),
            accumulators: plan.accumulators.copy(),
            is_batch: plan.is_batch(),
            aggregators: plan.aggregators.clone(),
            side_outputs: plan.side_outputs.clone(),
            variables: plan.variables.map(|()| Mutex::default()),
            cache: Arc::clone(&self.cache),
            restored: Mutex::new(start.checkpoint.clone()),
            restored_accumulators: saved_accumulators
                .unwrap_or_else(|| Ok(plan.accumulators.copy()))?,
            scratch: Arc::clone(&start.scratch),
            budget: has_cache.then_some(budget),
            spill: Budget::new(budget, holders, config.temp_dir()),
            takes_checkpoints: self.purpose != Purpose::Run
                || self.is_monitored
                || config.state_dir().or(config.savepoint_dir()).is_some(),
            awaits_checkpoint: Default::default(),
            alarms: Default::default(),
            reports: Default::default(),
        });
        if let Some(manifest) = manifest {
            info.clock.resume_from(manifest.processing_time);
            for operator in operators.iter().filter(|_| placement.process == 0) {
                let saved = manifest.operators.get(&*operator.identity);
                saved.into_iter().for_each(|saved| info.restore_oddities(operator, saved));
            }
        }
        Ok((info, operators))
    }

    /// Sinks come last, so that a missing input leaves no trace in the output.
    pub(super) fn prepare(
        &mut self,
        job: &JobInfo,
        operators: &[OperatorInfo],
        start: &Start,
        sinks: &mut Sinks,
    ) -> Result<(), Error> {
        let mut order: Vec<_> = operators.iter().collect();
        order.sort_by_key(|operator| self.plan.nodes[operator.node].is_sink());
        let mut factories = vec![None; order.len()];
        for OperatorInfo { node, name, identity, parallelism, .. } in order {
            let mut factory =
                self.plan.nodes[*node].factory.take().expect("a job is prepared once");
            let stride = self.plan.stride_of(*node, job.placement);
            let context = JobContext {
                job,
                identity,
                cancel: StopSignal(Arc::clone(&sinks.signals.cancel)),
                stop: StopSignal(Arc::clone(&sinks.signals.stop)),
                parallelism: *parallelism,
                instances: job.placement.instances(*parallelism, stride),
                restored: start.saved(identity).map(|(checkpoint, _)| checkpoint),
                shared: &self.shared,
                fence: sinks.fence.clone(),
            };
            let is_here = !context.instances.is_empty();
            if is_here {
                Task::contain(|| factory.prepare(&context)).map_err(|own| own.in_operator(name))?;
            }
            let factory = factories[*node].insert(Arc::<dyn Factory>::from(factory));
            if is_here {
                sinks.add(name, identity, factory);
            }
        }
        self.factories = factories.into_iter().flatten().collect();
        Ok(())
    }

    /// `checkpoint` is the number of the next.
    pub(super) fn launch(
        &self,
        (info, operators): (Arc<JobInfo>, Vec<OperatorInfo>),
        start: &Start,
        checkpoint: CheckpointId,
        peers: Result<Option<Peers>, Error>,
    ) -> Attempt {
        let manifest = start.checkpoint.as_ref().map(|checkpoint| &checkpoint.manifest);
        let mut graph = self.plan.to_graph(&info, operators, &self.factories, manifest);
        let is_steered = info.takes_checkpoints || info.placement.is_cluster();
        graph.is_monitored = self.is_monitored;
        graph.only_barrier = (!is_steered).then_some(Barrier { checkpoint, saves_state: false });
        Attempt { execution: Execution::start(graph, peers), info, followers: Arc::default() }
    }
}
