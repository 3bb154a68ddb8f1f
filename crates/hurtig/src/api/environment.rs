//! Where a job is put together and started.

use std::{cell::RefCell, panic::Location, path::Path, rc::Rc, sync::Arc};

use super::{
    Console, Job, JobResult, Purpose, RestoreReport, Running, Stream,
    dead_letters::SharedSink,
    plan::{Factory, Kind, Plan, SharedPlan},
    run::Launched,
};
use crate::{
    basics::{
        config::Config,
        data::Data,
        error::{Error, Result},
        handle::opaque_debug,
        time::Clock,
    },
    flow::Operator,
    functions::{
        Aggregator, CacheEntry, CachedFile, JobContext, SideOutput, SideOutputInfo, Source,
        accumulator::{Accumulator, AccumulatorHandle, Counter, LongCounter},
    },
    operators::{Wiring, open_source},
    state::{LEAVE_BEHIND, Migration},
};

/// A job under construction. Its methods add sources, and streams add the rest.
///
/// Nothing runs, and no file is touched, before [`execute`](Self::execute). A mistake in the plan
/// is reported from there, with the line that made it.
///
/// ```
/// use hurtig::prelude::*;
///
/// let env = Environment::new();
/// let squares = env.from_elements([1, 2, 3]).map(|n| n * n).collect();
/// env.execute("squares")?;
/// assert_eq!(squares.take(), [1, 4, 9]);
/// # Ok::<(), hurtig::Error>(())
/// ```
#[doc(alias = "StreamExecutionEnvironment")]
pub struct Environment {
    pub(super) plan: SharedPlan,
    /// These are not in the plan yet, since a node must come after all that feed it.
    pub(super) shared_sinks: RefCell<Vec<SharedSink>>,
}

opaque_debug!(Environment);

impl Default for Environment {
    fn default() -> Self {
        Self::new()
    }
}

impl Environment {
    /// An empty job with default settings, which uses every core.
    pub fn new() -> Self {
        Self::with_config(Config::new())
    }

    /// An empty job with these settings.
    pub fn with_config(config: Config) -> Self {
        if let ignored @ [_, ..] = config.ignored_keys() {
            tracing::warn!("ignoring keys that only tune Flink or its JVM: {}", ignored.join(", "));
        }
        Self { plan: Rc::new(RefCell::new(Plan::new(config))), shared_sinks: RefCell::default() }
    }

    pub(crate) fn with_console(self, console: Console, flags: Vec<Vec<String>>) -> Self {
        self.plan.borrow_mut().flags = flags;
        self.plan.borrow_mut().console = Some(console);
        self
    }

    pub(crate) fn config(&self) -> Config {
        self.plan.borrow().config.clone()
    }

    pub(crate) fn set_setting(&self, key: &str, value: &str) -> Result<(), Error> {
        self.plan.borrow_mut().config.set(key, value)
    }

    pub(crate) fn with_manual_clock(self) -> Self {
        self.plan.borrow_mut().clock = Arc::new(Clock::manual());
        self
    }

    /// Sets how many instances an operator has unless it is given a number of its own. As in
    /// Flink, this wins over the settings and the command line, and counts over all processes.
    #[track_caller]
    pub fn set_parallelism(&self, parallelism: usize) {
        let mut plan = self.plan.borrow_mut();
        if plan.accepts_parallelism(parallelism) {
            plan.parallelism = parallelism;
        }
    }

    /// How many instances an operator has unless it is given a number of its own.
    pub fn parallelism(&self) -> usize {
        self.plan.borrow().parallelism
    }

    /// Adds a source.
    #[doc(alias = "fromSource", alias = "addSource")]
    #[track_caller]
    pub fn add_source<S: Source>(&self, name: &str, source: S) -> Stream<S::Out> {
        let kind = Kind::Source {
            boundedness: source.boundedness(),
            is_parallel: source.is_parallel(),
            is_replayable: source.is_replayable(),
            has_event_time: source.has_event_time(),
        };
        let node = self.plan.borrow_mut().add(name, kind, Box::new(SourceFactory(source)));
        Stream::of_node(&self.plan, node).serializable()
    }

    /// Declares an accumulator, of which `empty` is the starting value in every instance.
    ///
    /// Declaring a name again gives the same accumulator; with another type it is an error.
    #[doc(alias = "addAccumulator")]
    #[track_caller]
    pub fn accumulator<A: Accumulator>(&self, name: &str, empty: A) -> AccumulatorHandle<A> {
        let mut plan = self.plan.borrow_mut();
        let (handle, clash) = plan.accumulators.register(name, empty);
        if let Some(clash) = clash {
            plan.refuse(clash);
        }
        handle
    }

    /// Declares an aggregator, of which `empty` is the starting value in every instance and superstep.
    #[doc(alias = "registerAggregator")]
    #[track_caller]
    pub fn aggregator<A: Accumulator>(&self, name: &str, empty: A) -> Aggregator<A> {
        let ticket = self.accumulator(name, empty).0;
        self.plan.borrow_mut().aggregators.push(ticket);
        Aggregator::new(ticket)
    }

    /// Declares an accumulator that sums `i64`s.
    #[doc(alias = "getLongCounter")]
    #[track_caller]
    pub fn counter(&self, name: &str) -> Counter {
        self.accumulator(name, LongCounter::new())
    }

    /// Declares a side output. Functions emit on it with `ctx.side_outputs.collect`.
    pub fn side_output<T: Send + 'static>(&self, name: &str) -> SideOutput<T> {
        SideOutput::new(self.plan.borrow_mut().side_outputs.add(name, SideOutputInfo::of::<T>()))
    }

    /// Puts a file or a folder into the distributed cache. If it is missing, the job fails before
    /// any record.
    #[doc(alias = "registerCachedFile")]
    #[track_caller]
    pub fn register_cached_file(&self, name: &str, path: impl AsRef<Path>) -> CachedFile {
        self.cache(name, CacheEntry::new(path.as_ref(), false))
    }

    /// Like [`Self::register_cached_file`], and the copy may be executed.
    #[track_caller]
    pub fn register_cached_executable(&self, name: &str, path: impl AsRef<Path>) -> CachedFile {
        self.cache(name, CacheEntry::new(path.as_ref(), true))
    }

    #[track_caller]
    fn cache(&self, name: &str, entry: CacheEntry) -> CachedFile {
        let mut plan = self.plan.borrow_mut();
        if plan.cache.find(name).is_some() {
            plan.refuse(format!("a cached file is already named `{name}`"));
        }
        CachedFile::new(plan.cache.add(name, entry))
    }

    /// Says how a state's values get from an old type to the present one, where matching fields by
    /// name is not enough.
    ///
    /// A state starts at version 0, and is saved as one more than the highest `from_version` that
    /// it has a migration for. A restore applies the one migration from the saved version, so a
    /// value is never migrated twice. The state of `reduce`, `map_with_state` and the like is named
    /// `state`; [`Self::dry_run`] lists all names.
    #[doc(alias = "TypeSerializerSnapshot")]
    #[track_caller]
    pub fn migrate_state<Old: Data, New: Data>(
        &self,
        operator: &str,
        state: &str,
        from_version: u32,
        migrate: impl Fn(Old) -> Result<New> + Send + Sync + 'static,
    ) {
        let migration = Migration::new((operator, state), from_version, migrate);
        self.plan.borrow_mut().migrations.push((migration, Location::caller()));
    }

    /// Tries the restore that [`Self::execute`] would make, and changes nothing. Every opener runs
    /// and every value is read, so an error here is one that the job would have had.
    pub fn dry_run(self) -> Result<RestoreReport, Error> {
        RestoreReport::of(self.into_plan()?)
    }

    /// The plan as JSON, in Flink's format, or the first mistake in it.
    #[doc(alias = "getExecutionPlan")]
    pub fn execution_plan(&self) -> Result<String, Error> {
        self.complete_plan();
        let plan = self.plan.borrow();
        plan.check()?;
        Ok(plan.to_json())
    }

    /// Runs the job until all input has ended and all output is published. `pipeline.name`, if it
    /// is set, takes the place of `job_name`.
    ///
    /// An error or a panic in any function stops the job, closes every function and is returned.
    ///
    /// With a state directory, the job takes checkpoints there, goes on from the last one that it
    /// finds, and restarts after a failure that may pass.
    pub fn execute(self, job_name: &str) -> Result<JobResult, Error> {
        (self.launch(job_name, Purpose::Run)?.finish)()
    }

    /// Starts the job, and returns a handle with which to wait for it, save it or stop it.
    #[doc(alias = "executeAsync")]
    pub fn execute_async(self, job_name: &str) -> Result<Job, Error> {
        Job::supervise(self.launch(job_name, Purpose::Steer)?)
    }

    /// For the test driver, which supervises the job itself.
    pub(crate) fn start(self, job_name: &str) -> Result<Running, Error> {
        let plan = self.into_plan()?;
        if plan.processes > 1 {
            return Err(Error::invalid("the test driver runs a job in one process"));
        }
        Running::alone(plan, job_name, Purpose::Steer)
    }

    fn launch(self, job_name: &str, purpose: Purpose) -> Result<Launched, Error> {
        let plan = self.into_plan()?;
        match plan.console {
            Some(Console::Plan) => Console::print_line(&plan.to_json())?,
            Some(Console::DryRun) => {
                let may_leave = plan.config.ignores_unclaimed_state();
                let report = RestoreReport::of(plan)?;
                Console::print_line(&report)?;
                if !report.orphaned.is_empty() && !may_leave {
                    let problem = "the job has no place for the orphaned state; give it one";
                    return Err(Error::invalid(format!("{problem}, {LEAVE_BEHIND}")));
                }
            }
            Some(Console::Run) | None => return Launched::of(plan, job_name, purpose),
        }
        std::process::exit(0)
    }

    /// Does what has to wait until the whole job is described.
    pub(super) fn complete_plan(&self) {
        self.shared_sinks.take().into_iter().for_each(SharedSink::add);
        self.plan.borrow_mut().decide_boundedness();
    }

    fn into_plan(self) -> Result<Plan, Error> {
        self.complete_plan();
        let plan = self.plan.replace(Plan::new(Config::new()));
        plan.check().map(|()| plan)
    }
}

struct SourceFactory<S>(S);

impl<S: Source> Factory for SourceFactory<S> {
    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        self.0.prepare(job)
    }

    fn open(&self, wiring: Wiring) -> Result<Box<dyn Operator>> {
        open_source(wiring, &self.0)
    }
}
