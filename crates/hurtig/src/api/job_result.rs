//! The result of a job.

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use super::plan::Plan;
use crate::{
    basics::error::Error,
    functions::{
        Oddities, Oddity,
        accumulator::{Accumulator, AccumulatorHandle, Accumulators},
        metrics::Metrics,
    },
};

/// What a job that has finished or been stopped leaves behind. It displays as a summary, with every accumulator.
#[doc(alias = "JobExecutionResult")]
pub struct JobResult {
    pub(super) job_name: String,
    pub(super) runtime: Duration,
    pub(super) accumulators: Accumulators,
    pub(super) oddities: Oddities,
    pub(super) metrics: Metrics,
    pub(super) is_finished: bool,
    pub(super) checkpoints: u64,
    pub(super) savepoint: Option<PathBuf>,
}

impl JobResult {
    /// For a process that is stopped while it waits for others.
    pub(super) fn unstarted(plan: &Plan, name: &str) -> Self {
        Self {
            job_name: name.to_owned(),
            runtime: Duration::ZERO,
            accumulators: plan.accumulators.copy(),
            oddities: Oddities::new(),
            metrics: Metrics::default(),
            is_finished: false,
            checkpoints: 0,
            savepoint: None,
        }
    }

    /// The job's name.
    pub fn job_name(&self) -> &str {
        &self.job_name
    }

    /// How long the job ran.
    #[doc(alias = "getNetRuntime")]
    pub fn runtime(&self) -> Duration {
        self.runtime
    }

    /// Whether all input has ended. If not, the job was stopped at a checkpoint or a savepoint, and
    /// the figures here are those so far.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// How many checkpoints and savepoints this run has completed.
    pub fn checkpoints(&self) -> u64 {
        self.checkpoints
    }

    /// The savepoint that the job ended with.
    pub fn savepoint(&self) -> Option<&Path> {
        self.savepoint.as_deref()
    }

    /// An accumulator's result, over all instances of all operators.
    ///
    /// # Panics
    /// If the accumulator belongs to another job.
    #[doc(alias = "getAccumulatorResult")]
    pub fn accumulator<A: Accumulator>(
        &self,
        accumulator: impl Into<AccumulatorHandle<A>>,
    ) -> A::Out {
        self.accumulators.get(accumulator)
    }

    /// Like [`Self::accumulator`], by name and type.
    pub fn accumulator_named<A: Accumulator>(&self, name: &str) -> Result<A::Out, Error> {
        Ok(self.accumulator(self.accumulators.find::<A>(name)?))
    }

    /// The metrics of all instances, as the last attempt left them.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// How many records windows and joins dropped for being late. Those that went to a late output
    /// are not counted.
    #[doc(alias = "numLateRecordsDropped")]
    pub fn late_records(&self) -> u64 {
        self.count(Oddity::Late)
    }

    /// How many records were too far ahead of the clock to move the watermark. See
    /// [`WatermarkStrategy::max_clock_lead`](crate::WatermarkStrategy::max_clock_lead).
    pub fn future_records(&self) -> u64 {
        self.count(Oddity::Future)
    }

    /// How many timers batch mode dropped, because a timer set them.
    pub fn dropped_timers(&self) -> u64 {
        self.count(Oddity::DroppedTimer)
    }

    fn count(&self, oddity: Oddity) -> u64 {
        self.oddities.iter().filter(|((own, _), _)| *own == oddity).map(|(_, count)| count).sum()
    }
}

impl fmt::Display for JobResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ended = if self.is_finished { "finished in" } else { "stopped after" };
        write!(f, "job `{}` {ended} {:.1?}", self.job_name, self.runtime)?;
        self.savepoint.iter().try_for_each(|path| write!(f, "\nsavepoint: {}", path.display()))?;
        for ((oddity, operator), count) in &self.oddities {
            write!(f, "\n`{operator}`: {}: {count}", oddity.description())?;
        }
        self.accumulators
            .results()
            .try_for_each(|(name, _, result)| write!(f, "\n{name}: {result}"))
    }
}

impl fmt::Debug for JobResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
