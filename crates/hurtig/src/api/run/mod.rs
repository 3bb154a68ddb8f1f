//! A job from its plan to its result.
//!
//! ```text
//! prepare ─▶ attempt ─▶ checkpoints … ─▶ last checkpoint ─▶ finish the sinks
//!               ▲──── restart ◀── failure
//! ```
//!
//! All of this runs on the thread that supervises the job, never on a worker.

mod attempt;
mod checkpoints;
mod cluster;
mod control;
mod driven;
mod dry_run;
mod inquiry;
#[cfg_attr(not(feature = "web"), path = "unmonitored.rs")]
mod monitored;
mod prepared;
mod recovery;
mod restarts;
mod signals;
mod sinks;
mod supervisor;

use std::{net::SocketAddr, path::Path, sync::Arc, time::Instant};

use attempt::Attempt;
use checkpoints::Checkpoints;
use cluster::{Followers, Parent, Roster, Step};
pub(super) use control::Control;
use control::Stop;
pub use dry_run::RestoreReport;
use monitored::Monitor;
use prepared::Prepared;
use recovery::{Start, Workspace};
use sinks::Sinks;
use supervisor::Ending;

use super::{JobResult, console::announcer, plan::Plan};
use crate::{
    basics::{
        config::{Config, StateBackend},
        error::{Error, Result},
        ids::random,
        open_files::allow_many_open_files,
    },
    checkpoint::{Folder, Sharing},
    flow::Task,
    monitor::Board,
    storage::{self, Location},
    store::Scratch,
};

/// A job that has begun, in whichever role.
pub(super) struct Launched {
    pub(super) control: Arc<Control>,
    pub(super) web_address: Option<SocketAddr>,
    pub(super) finish: Finish,
}

/// Sees a job to its end.
type Finish = Box<dyn FnOnce() -> Result<JobResult, Error> + Send>;

/// A job in its only process, or in process 0.
pub(crate) struct Running {
    job: Prepared,
    attempt: Attempt,
    checkpoints: Checkpoints,
    sinks: Sinks,
    roster: Option<Arc<Roster>>,
    control: Arc<Control>,
    started: Instant,
    /// Another job may be going on from where this one has stopped, so it must not restart.
    has_stopped: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Only its settings can ask for checkpoints.
    Run,
    /// Someone has a handle, and may ask for a savepoint.
    Steer,
    DryRun,
}

impl Launched {
    pub(super) fn of(mut plan: Plan, job_name: &str, purpose: Purpose) -> Result<Self, Error> {
        let (announce, parent) = (announcer(&plan), Parent::of(&mut plan.config)?);
        let name = name_of(&plan, job_name);
        let control = begin(&plan, Monitor::board(&plan, &name).filter(|_| parent.is_none()))?;
        let monitor = Monitor::start(&plan, &control)?;
        let job = (plan, name, purpose);
        let own = Arc::clone(&control);
        let finish: Finish = if job.0.processes > 1 {
            cluster::launch(job, own, parent)?
        } else {
            let running = Running::start_alone(job, own)?;
            Box::new(|| running.finish())
        };
        let (own, web_address) = (Arc::clone(&control), monitor.as_ref().map(Monitor::address));
        let finish = || {
            let _patience = storage::give_up_when(move || own.is_cancelled());
            let outcome = finish();
            announce(&outcome);
            monitor.into_iter().for_each(|monitor| monitor.finish(&outcome));
            outcome
        };
        Ok(Self { control, web_address, finish: Box::new(finish) })
    }
}

fn name_of(plan: &Plan, given: &str) -> String {
    plan.config.job_name().unwrap_or(given).to_owned()
}

/// What every process does first.
fn begin(plan: &Plan, board: Option<Arc<Board>>) -> Result<Arc<Control>, Error> {
    let (config, control) = (&plan.config, Arc::new(Control::new(board)));
    if config.state_dir().is_none() && config.checkpoint_interval().is_some() {
        return Err(Error::invalid(
            "checkpoints need somewhere to go; give `--state-dir`, or `execution.checkpointing.dir`",
        ));
    }
    config.savepoint_dir().map_or(Ok(()), |folder| check_writable(folder, config))?;
    if config.state_backend() == StateBackend::Disk {
        check_writable(&config.local_state_dir(), config)?;
        // Each instance keeps up to 33 files open.
        allow_many_open_files();
    }
    if plan.console.is_some() && config.state_dir().or(config.savepoint_dir()).is_some() {
        let can_leave = cluster::resumes(plan) && config.savepoint_dir().is_none();
        signals::stop_on_signal(&control, if can_leave { Stop::Leave } else { Stop::End })?;
    }
    Ok(control)
}

impl Running {
    fn start_alone(job: (Plan, String, Purpose), control: Arc<Control>) -> Result<Self, Error> {
        let folder = claim_state_dir(&job.0)?;
        Self::start(job, folder, control, None)
    }

    fn start(
        (plan, name, purpose): (Plan, String, Purpose),
        mut folder: Option<Folder>,
        control: Arc<Control>,
        cluster: Option<(Arc<Roster>, Followers)>,
    ) -> Result<Self, Error> {
        let (started, config, (roster, followers)) =
            (Instant::now(), &plan.config, cluster.unzip());
        folder.as_mut().map_or(Ok(()), |folder| folder.take_over(roster.is_some()))?;
        let latest = folder.as_mut().map(Folder::scan).transpose()?.flatten();
        let start =
            Start::choose(latest, locate(config.restore_path(), config)?, Workspace::of(&plan))?;
        start.check_claimed(&plan)?;
        if let Some(folder) = &folder {
            [folder.location().as_local(), Some(&config.local_state_dir())]
                .into_iter()
                .flatten()
                .for_each(Scratch::remove_abandoned);
            for node in plan.nodes.iter().filter(|node| !node.is_replayable()) {
                let consequence = "what it reads after the last checkpoint is lost in a crash";
                tracing::warn!("`{}` cannot be replayed: {consequence}", node.name);
            }
        }

        let mut job = Prepared::first(plan, name, purpose)?;
        job.is_monitored = control.board().is_some();
        let mut checkpoints = Checkpoints::new(folder, &start);
        let described = job.describe(&start, (0, random()))?;
        let mut sinks = Sinks::under(checkpoints.fence());
        sinks.signals = control.signals();
        job.prepare(&described.0, &described.1, &start, &mut sinks)?;
        sinks.recover(&start)?;
        let followers = followers.unwrap_or_default();
        let attempt =
            Attempt::launch(&job, described, &start, &mut checkpoints, followers, &control);
        tracing::info!("job `{}` starts", job.name);
        Ok(Self { job, attempt, checkpoints, sinks, roster, control, started, has_stopped: false })
    }

    /// Starts again after the last attempt has ended.
    fn relaunch(&mut self, manifest: Option<Location>, followers: Followers) -> Result<(), Error> {
        let Self { job, checkpoints, control, .. } = self;
        let start = checkpoints.start_from(manifest, Workspace::of(&job.plan))?;
        let described = job.describe(&start, (self.attempt.info.attempt + 1, random()))?;
        self.sinks.recover(&start)?;
        self.attempt = Attempt::launch(job, described, &start, checkpoints, followers, control);
        Ok(())
    }

    /// Supervises the job to its end.
    pub(crate) fn finish(mut self) -> Result<JobResult, Error> {
        let ending = self.supervise();
        self.control.close();
        self.job.cache.remove();
        self.attempt.info.scratch.remove();
        let outcome = ending.and_then(|ending| {
            let result = self.result(&ending)?;
            if !ending.is_committed {
                self.commit_without_checkpoint()?;
            }
            if ending.is_finished {
                self.sinks.finish()?;
                self.roster.iter().try_for_each(|roster| roster.finished.leave_note(&result))?;
            }
            Ok(result)
        });
        drop(self.sinks);
        outcome.map_err(|error| self.job.cache.name_originals(error))
    }

    fn result(&self, ending: &Ending) -> Result<JobResult, Error> {
        let info = &self.attempt.info;
        Ok(JobResult {
            job_name: self.job.name.clone(),
            runtime: self.started.elapsed(),
            accumulators: Task::contain(|| Ok(info.merge_accumulators()))
                .map_err(|error| error.with_note("an accumulator's `merge` failed".into()))?,
            oddities: info.oddities(),
            metrics: info.all_metrics(),
            is_finished: ending.is_finished,
            checkpoints: self.checkpoints.completed(),
            savepoint: ending.savepoint.clone(),
        })
    }
}

fn locate(address: Option<&Path>, config: &Config) -> Result<Option<Location>, Error> {
    address.map(|address| Location::new(address, config)).transpose()
}

fn claim_state_dir(plan: &Plan) -> Result<Option<Folder>, Error> {
    let folder = locate(plan.config.state_dir(), &plan.config)?;
    folder.map(|folder| Folder::claim(folder, Sharing::Link)).transpose()
}

/// For a folder that the job will need only later, when it would be too late to say so.
pub(super) fn check_writable(folder: &Path, config: &Config) -> Result<(), Error> {
    let folder = Location::new(folder, config)?;
    let probe = folder.create_folder().and_then(|()| match folder.as_local() {
        Some(path) => tempfile::tempfile_in(path).map(drop),
        None => {
            let file = folder.join(&format!(".probe-{:016x}", random()));
            file.write(b"").and_then(|()| file.remove_file())
        }
    });
    probe.map_err(|cause| Error::io(format!("cannot write to {folder}"), cause))
}
