//! Where a job is put together and started.

use std::{cell::RefCell, path::Path, rc::Rc, sync::Arc};

use super::{
    Console, Job, JobResult, Running, Stream,
    plan::{Factory, Kind, Plan, SharedPlan},
};
use crate::{
    basics::{
        config::Config,
        error::{Error, Result},
        handle::opaque_debug,
        time::Clock,
    },
    flow::Operator,
    functions::{
        CacheEntry, CachedFile, JobContext, SideOutput, SideOutputInfo, Source,
        accumulator::{Accumulator, AccumulatorHandle, Counter, LongCounter},
    },
    operators::{Wiring, open_source},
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
    plan: SharedPlan,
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
        Self { plan: Rc::new(RefCell::new(Plan::new(config))) }
    }

    pub(crate) fn with_console(self, console: Console) -> Self {
        self.plan.borrow_mut().console = Some(console);
        self
    }

    pub(crate) fn with_manual_clock(self) -> Self {
        self.plan.borrow_mut().clock = Arc::new(Clock::manual());
        self
    }

    /// Sets how many instances an operator has unless it is given a number of its own. As in
    /// Flink, this wins over the settings and the command line.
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
            has_event_time: source.has_event_time(),
        };
        let node = self.plan.borrow_mut().add(name, kind, Box::new(SourceFactory(source)));
        Stream::of_node(&self.plan, node)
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

    /// The plan as JSON, in Flink's format, or the first mistake in it.
    #[doc(alias = "getExecutionPlan")]
    pub fn execution_plan(&self) -> Result<String, Error> {
        let plan = self.plan.borrow();
        plan.check()?;
        Ok(plan.to_json())
    }

    /// Runs the job until all input has ended and all output is published. `pipeline.name`, if it
    /// is set, takes the place of `job_name`.
    ///
    /// An error or a panic in any function stops the job, closes every function and is returned.
    pub fn execute(self, job_name: &str) -> Result<JobResult, Error> {
        self.start(job_name)?.finish()
    }

    /// Starts the job, and returns a handle with which to wait for it or cancel it.
    #[doc(alias = "executeAsync")]
    pub fn execute_async(self, job_name: &str) -> Result<Job, Error> {
        Job::supervise(self.start(job_name)?)
    }

    pub(crate) fn start(self, job_name: &str) -> Result<Running, Error> {
        let plan = self.plan.replace(Plan::new(Config::new()));
        plan.check()?;
        if plan.console.is_some_and(|console| console.plan_only) {
            Console::print_line(&plan.to_json())?;
            std::process::exit(0);
        }
        Running::start(plan, job_name)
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
