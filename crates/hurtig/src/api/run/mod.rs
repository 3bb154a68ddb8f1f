//! A job from its plan to its result.
//!
//! ```text
//! prepare ─▶ attempt ─▶ checkpoints … ─▶ last checkpoint ─▶ finish the sinks
//!               ▲──── restart ◀── failure
//! ```
//!
//! All of this runs on the thread that supervises the job, never on a worker.

mod checkpoints;
mod control;
mod dry_run;
mod recovery;
mod restarts;
mod signals;
mod sinks;
mod supervisor;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
    time::Instant,
};

use checkpoints::Checkpoints;
pub(super) use control::{Control, Request, Then};
pub use dry_run::RestoreReport;
use recovery::{Start, Storage};
use sinks::Sinks;

use super::{
    JobResult,
    console::Console,
    plan::{Factory, Node, Plan},
};
use crate::{
    basics::{
        config::StateBackend,
        error::{Error, Result},
        ids::CheckpointId,
    },
    checkpoint::{Folder, Sharing},
    flow::{Barrier, Task},
    functions::{Cache, JobContext, JobInfo, OperatorInfo},
    runtime::Execution,
    store::Scratch,
};

pub(crate) struct Running {
    job: Prepared,
    attempt: Attempt,
    checkpoints: Checkpoints,
    sinks: Sinks,
    pub(super) control: Arc<Control>,
    started: Instant,
    /// Another job may be going on from where this one has stopped, so it must not restart.
    has_stopped: bool,
}

/// What all attempts share.
struct Prepared {
    plan: Plan,
    name: String,
    cache: Arc<Cache>,
    /// One for each node, once they are prepared.
    factories: Vec<Arc<dyn Factory>>,
    purpose: Purpose,
}

#[derive(Clone)]
struct Attempt {
    execution: Arc<Execution>,
    info: Arc<JobInfo>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Only its settings can ask for checkpoints.
    Run,
    /// Someone has a handle, and may ask for a savepoint.
    Steer,
    DryRun,
}

impl Running {
    pub(super) fn start(plan: Plan, job_name: &str, purpose: Purpose) -> Result<Self, Error> {
        let (started, control) = (Instant::now(), Arc::new(Control::default()));
        let config = &plan.config;
        if config.state_dir().is_none() && config.checkpoint_interval().is_some() {
            return Err(Error::invalid(
                "checkpoints need somewhere to go; give `--state-dir`, or `execution.checkpointing.dir`",
            ));
        }
        config.savepoint_dir().map_or(Ok(()), check_writable)?;
        if config.state_backend() == StateBackend::Disk {
            check_writable(&config.local_state_dir())?;
            // Each instance keeps up to 33 files open, and the usual soft limit is 1,024.
            rlimit::increase_nofile_limit(u64::MAX).ok();
        }
        let has_destination = config.state_dir().or(config.savepoint_dir()).is_some();
        if plan.console.is_some() && has_destination {
            signals::stop_on_signal(&control)?;
        }
        let mut folder =
            config.state_dir().map(|path| Folder::claim(path, Sharing::Link)).transpose()?;
        let latest = folder.as_mut().map(Folder::scan).transpose()?.flatten();
        let start = Start::choose(latest, config.restore_path(), Storage::of(config))?;
        start.check_claimed(&plan)?;
        if let Some(folder) = &folder {
            [folder.path(), &config.local_state_dir()]
                .into_iter()
                .for_each(Scratch::remove_abandoned);
            for node in plan.nodes.iter().filter(|node| !node.is_replayable()) {
                let consequence = "what it reads after the last checkpoint is lost in a crash";
                tracing::warn!("`{}` cannot be replayed: {consequence}", node.name);
            }
        }

        let mut job = Prepared::new(plan, job_name, purpose)?;
        let mut checkpoints = Checkpoints::new(folder, &start);
        let (info, operators) = job.describe(&start, 0)?;
        let mut sinks = Sinks::default();
        job.prepare(&info, &operators, &start, &mut sinks)?;
        sinks.recover(&start)?;
        let attempt = job.launch(info, operators, &start, checkpoints.begin(&start));
        tracing::info!("job `{}` starts", job.name);
        control.show(&attempt);
        Ok(Self { job, attempt, checkpoints, sinks, control, started, has_stopped: false })
    }

    /// Starts again after the last attempt has ended.
    fn relaunch(&mut self, manifest: Option<PathBuf>) -> Result<(), Error> {
        let start = self.checkpoints.start_from(manifest, Storage::of(&self.job.plan.config))?;
        let (info, operators) = self.job.describe(&start, self.attempt.info.attempt + 1)?;
        self.sinks.recover(&start)?;
        self.attempt = self.job.launch(info, operators, &start, self.checkpoints.begin(&start));
        self.control.show(&self.attempt);
        Ok(())
    }

    /// Supervises the job to its end.
    pub(crate) fn finish(mut self) -> Result<JobResult, Error> {
        let ending = self.supervise();
        self.control.close();
        let Self { job, attempt: Attempt { info, .. }, checkpoints, mut sinks, started, .. } = self;
        job.cache.remove();
        info.scratch.remove();
        let outcome = ending.and_then(|ending| {
            let accumulators = Task::contain(|| Ok(info.merge_accumulators()))
                .map_err(|error| error.with_note("an accumulator's `merge` failed".into()))?;
            if !ending.is_committed {
                sinks.seal(info.attempt)?;
                sinks.commit(checkpoints.last_barrier())?;
            }
            if ending.is_finished {
                sinks.finish()?;
            }
            Ok(JobResult {
                job_name: job.name.clone(),
                runtime: started.elapsed(),
                accumulators,
                oddities: info.oddities(),
                is_finished: ending.is_finished,
                checkpoints: checkpoints.completed(),
                savepoint: ending.savepoint,
            })
        });
        drop(sinks);
        match &outcome {
            Ok(result) if result.oddities.is_empty() && result.is_finished => {
                tracing::info!("{result}")
            }
            Ok(result) => tracing::warn!("{result}"),
            Err(error) => {
                job.plan.console.iter().for_each(|_| Console::exit_if_unread(error, &job.plan))
            }
        }
        outcome.map_err(|error| job.cache.name_originals(error))
    }
}

/// For the test driver, which supervises the job itself until its end.
impl Running {
    pub(crate) fn job(&self) -> &JobInfo {
        &self.attempt.info
    }

    /// Returns false if the job fails or finishes instead.
    pub(crate) fn settle(&self) -> bool {
        let execution = &self.attempt.execution;
        execution.settle() && !execution.steer(|barriers| barriers.has_all_finished())
    }

    /// Takes a savepoint that need not survive a power cut.
    pub(crate) fn save_to(&mut self, folder: &Path) -> Result<PathBuf, Error> {
        if !self.attempt.execution.steer(|barriers| barriers.is_ready()) {
            return Err(Error::invalid(checkpoints::NOT_READY));
        }
        self.take_savepoint(folder, Sharing::Volatile)
    }

    /// Ends the attempt without warning, and starts another from a savepoint.
    pub(crate) fn restart(
        &mut self,
        savepoint: &Path,
        parallelism: Option<usize>,
    ) -> Result<(), Error> {
        let plan = &mut self.job.plan;
        if let Some(parallelism) = parallelism.filter(|&own| plan.accepts_parallelism(own)) {
            plan.parallelism = parallelism;
        }
        plan.mistake.take().map_or(Ok(()), Err)?;
        self.attempt.execution.cancel();
        self.attempt.execution.wait().ok();
        self.relaunch(Folder::find_manifest(savepoint)?)
    }

    pub(crate) fn cancel_and_wait(self) {
        self.control.cancel();
        self.finish().ok();
    }
}

impl Prepared {
    fn new(mut plan: Plan, job_name: &str, purpose: Purpose) -> Result<Self, Error> {
        let cache =
            Arc::new(Cache::fill(std::mem::take(&mut plan.cache), &plan.config.temp_dir())?);
        let name = plan.config.job_name().unwrap_or(job_name).to_owned();
        Ok(Self { plan, name, cache, factories: Vec::new(), purpose })
    }

    /// What an attempt's instances are told.
    fn describe(
        &self,
        start: &Start,
        attempt: u32,
    ) -> Result<(Arc<JobInfo>, Vec<OperatorInfo>), Error> {
        let (plan, config) = (&self.plan, &self.plan.config);
        let manifest = start.checkpoint.as_ref().map(|checkpoint| &checkpoint.manifest);
        let (mut operators, alignments) = plan.operator_infos();
        plan.identify(&mut operators, manifest);
        let keyed = operators.iter().filter(|own| own.is_stateful).map(|own| own.parallelism);
        let budget = config.managed_memory() as usize / keyed.sum::<usize>().max(1);
        let saved_accumulators =
            manifest.map(|manifest| plan.accumulators.restore(&manifest.accumulators));
        let info = Arc::new(JobInfo {
            name: self.name.clone(),
            id: start.job,
            attempt,
            is_dry_run: self.purpose == Purpose::DryRun,
            clock: Arc::clone(&plan.clock),
            alignments,
            accumulator_requests: Default::default(),
            config: config.clone(),
            parallelism: plan.parallelism,
            is_bounded: !plan.nodes.iter().any(Node::is_endless_source),
            accumulators: plan.accumulators.copy(),
            side_outputs: plan.side_outputs.clone(),
            variables: plan.variables.map(|()| OnceLock::new()),
            cache: Arc::clone(&self.cache),
            restored: Mutex::new(start.checkpoint.clone()),
            restored_accumulators: saved_accumulators
                .unwrap_or_else(|| Ok(plan.accumulators.copy()))?,
            scratch: Arc::clone(&start.scratch),
            budget: (config.state_backend() == StateBackend::Disk).then_some(budget),
            takes_checkpoints: self.purpose != Purpose::Run
                || config.state_dir().or(config.savepoint_dir()).is_some(),
            awaits_checkpoint: Default::default(),
            alarms: Default::default(),
            reports: Default::default(),
        });
        if let Some(manifest) = manifest {
            info.clock.resume_from(manifest.processing_time);
            for operator in &operators {
                let saved = manifest.operators.get(&*operator.identity);
                saved.into_iter().for_each(|saved| info.restore_oddities(operator, saved));
            }
        }
        Ok((info, operators))
    }

    /// Sinks come last, so that a missing input leaves no trace in the output.
    fn prepare(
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
            let restored = start.saved(identity).map(|(checkpoint, _)| checkpoint);
            Task::contain(|| {
                factory.prepare(&JobContext { job, parallelism: *parallelism, restored })
            })
            .map_err(|error| error.in_operator(name))?;
            let factory = factories[*node].insert(Arc::<dyn Factory>::from(factory));
            sinks.add(name, identity, factory);
        }
        self.factories = factories.into_iter().flatten().collect();
        Ok(())
    }

    /// `checkpoint` is the number of the next.
    fn launch(
        &self,
        info: Arc<JobInfo>,
        operators: Vec<OperatorInfo>,
        start: &Start,
        checkpoint: CheckpointId,
    ) -> Attempt {
        let manifest = start.checkpoint.as_ref().map(|checkpoint| &checkpoint.manifest);
        let mut graph = self.plan.to_graph(&info, operators, &self.factories, manifest);
        graph.only_barrier =
            (!info.takes_checkpoints).then_some(Barrier { checkpoint, saves_state: false });
        Attempt { execution: Execution::start(graph), info }
    }
}

/// For a folder that the job will need only later, when it would be too late to say so.
fn check_writable(folder: &Path) -> Result<(), Error> {
    let probe = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    probe
        .map(drop)
        .map_err(|cause| Error::io(format!("cannot write to {}", folder.display()), cause))
}
