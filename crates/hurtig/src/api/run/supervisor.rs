//! When a job takes its checkpoints, stops and restarts.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{
    Attempt, Followers, Running, Step, check_writable,
    checkpoints::{Extras, Miss, NOT_READY},
    cluster::check_no_savepoint_is_owed,
    control::{Stop, cancelled, ended},
    restarts::RestartPolicy,
};
use crate::{
    api::console::ProgressDisplay,
    basics::{
        config::Config,
        error::{Error, ErrorKind},
    },
    checkpoint::Sharing,
    monitor::{Answer, JobState, News, Request, Then},
    runtime::Barriers,
};

/// How long a signal waits for rules and broadcast variables.
const PATIENCE_WITH_SIGNAL: Duration = Duration::from_secs(1);

/// How an attempt has ended without a failure.
pub(super) struct Ending {
    pub(super) is_finished: bool,
    /// If not, the writers have left their last transactions.
    pub(super) is_committed: bool,
    pub(super) savepoint: Option<PathBuf>,
}

impl Ending {
    /// A stop that leaves the state directory as good as it was.
    const HARMLESS: Self = Self { is_finished: false, is_committed: true, savepoint: None };
}

impl Running {
    pub(super) fn supervise(&mut self) -> Result<Ending, Error> {
        let mut policy = RestartPolicy::new(&self.job.plan);
        let (mut outcome, mut has_opened) = (self.run_attempt(), false);
        loop {
            has_opened |= self.attempt.execution.steer(|barriers| barriers.has_all_opened());
            match outcome {
                Ok(ending) if self.is_pause(&ending) => {
                    let result = self.result(&ending)?;
                    self.control.note(News::Restarts(None));
                    self.roster.iter().for_each(|roster| roster.pause(&result));
                }
                Ok(ending) => return Ok(ending),
                Err(error) if self.has_stopped => return Err(error),
                // A job that has never opened has a mistake in it, and should say so at once.
                Err(error) if !has_opened && error.kind() != ErrorKind::Disconnected => {
                    return Err(error);
                }
                Err(error) => self.wait_to_restart(error, &mut policy)?,
            }
            let fence = self.checkpoints.fence();
            let gathered = self.roster.as_ref().map(|roster| {
                roster.gather(&self.control, || fence.check_for_successor().map(|()| false))
            });
            let Some(followers) = gathered.transpose()?.unwrap_or(Some(Followers::default()))
            else {
                return check_no_savepoint_is_owed(&self.job.plan).map(|()| Ending::HARMLESS);
            };
            for node in self.job.plan.nodes.iter().filter(|node| !node.is_replayable()) {
                let name = &node.name;
                tracing::warn!("what `{name}` has been sent since the last checkpoint may be lost");
            }
            let relaunched =
                self.checkpoints.latest().and_then(|own| self.relaunch(own, followers));
            outcome = relaunched.and_then(|()| self.run_attempt());
        }
    }

    /// Whether the job has stopped only so that another process can leave.
    fn is_pause(&self, ending: &Ending) -> bool {
        self.control.stop() == Some(Stop::Leave)
            && !self.control.is_ending()
            && !ending.is_finished
            && ending.savepoint.is_none()
    }

    fn wait_to_restart(&self, error: Error, policy: &mut RestartPolicy) -> Result<(), Error> {
        self.checkpoints.fence().check_for_successor()?;
        let (delay, error) = policy.after(error, self.checkpoints.completed())?;
        self.control.note(News::Restarts(Some(&error)));
        if error.kind() == ErrorKind::Disconnected {
            tracing::warn!("{error}; the job goes on from its last checkpoint when all are back");
        } else {
            tracing::warn!("{error}; restarting in {delay:.1?}");
            if !self.control.sleep(delay) {
                return Err(if self.control.is_cancelled() { cancelled() } else { error });
            }
        }
        if !self.control.is_ending() {
            self.roster.iter().for_each(|roster| roster.again(&error));
        }
        Ok(())
    }

    fn run_attempt(&mut self) -> Result<Ending, Error> {
        let Attempt { execution, info, followers } = self.attempt.clone();
        let (control, config) = (self.control.clone(), &info.config);
        let interval = config.checkpoint_interval().unwrap_or(Config::DEFAULT_INTERVAL);
        let is_periodic =
            self.checkpoints.has_folder() || (info.placement.is_cluster() && !info.is_bounded);
        let mut due = is_periodic.then(|| Instant::now() + interval);
        let mut display = ProgressDisplay::of(&self.job.plan, &info);
        let (mut was_open, mut was_ready, mut activity, mut ending) = (false, false, 0, None);
        while ending.is_none() {
            let until = due
                .filter(|_| was_ready)
                .into_iter()
                .chain(display.as_mut().map(ProgressDisplay::update))
                .min();
            let has_news = |barriers: &Barriers| {
                (barriers.has_all_opened() && !was_open)
                    || (barriers.is_ready() && !was_ready)
                    || barriers.has_all_finished()
                    || control.has_request()
                    || control.stop().is_some()
            };
            if execution.ends_before(until, has_news) {
                break;
            }
            let (is_open, is_ready, is_finished) = execution
                .steer(|own| (own.has_all_opened(), own.is_ready(), own.has_all_finished()));
            if is_open && !std::mem::replace(&mut was_open, true) {
                control.note(News::Enters(JobState::Running));
            }
            if is_ready && !std::mem::replace(&mut was_ready, true) {
                info.forget_restored();
                due = due
                    .map(|time| if info.wants_first_checkpoint() { Instant::now() } else { time });
            }
            if let Some((request, reply)) = control.next_request() {
                reply(self.serve(&request, config.checkpoint_timeout(), &mut ending));
            } else if is_finished && self.checkpoints.has_folder() {
                self.serve(
                    &Request { savepoint: None, then: Then::Finish },
                    Duration::ZERO,
                    &mut ending,
                )
                .ok();
            } else if is_finished {
                self.end_without_checkpoint();
                break;
            } else if control.stop().is_some() {
                return self.stop_for_signal();
            } else if is_ready && due.is_some_and(|time| time <= Instant::now()) {
                let (started, now_active) =
                    (Instant::now(), execution.reads() + info.alarms() + followers.activity());
                // An idle job has nothing new to save.
                if now_active != activity && self.take_periodic().is_ok() {
                    activity = now_active;
                }
                due =
                    Some((started + interval).max(Instant::now() + config.checkpoint_min_pause()));
            }
        }
        self.attempt.wait()?;
        Ok(ending.unwrap_or(Ending { is_finished: true, is_committed: false, savepoint: None }))
    }

    fn take_periodic(&mut self) -> Result<(), Miss> {
        if self.checkpoints.has_folder() {
            self.take_checkpoint(Extras::default()).map(drop)
        } else {
            self.commit_so_far()
        }
    }

    /// Sets `ending` if the attempt is then over. A signal ends its wait for the job to be ready.
    fn serve(
        &mut self,
        request: &Request,
        patience: Duration,
        ending: &mut Option<Ending>,
    ) -> Answer {
        let execution = self.attempt.execution.clone();
        let until = Instant::now() + patience;
        let is_enough = |barriers: &Barriers| barriers.is_ready() || self.control.stop().is_some();
        if request.savepoint.is_none() && !self.checkpoints.has_folder() {
            return Err(Error::invalid("a checkpoint needs a state directory; take a savepoint"));
        } else if execution.ends_before(Some(until), is_enough) {
            return Err(ended());
        } else if !execution.steer(|barriers| barriers.is_ready()) {
            return Err(Error::invalid(NOT_READY));
        }
        if request.then == Then::Finish {
            // There is no way back from a drain, so a folder that will not do must show first.
            let config = &self.job.plan.config;
            request.savepoint.iter().try_for_each(|folder| check_writable(folder, config))?;
            self.attempt.take_step(Step::Drain);
            if execution.ends_before(None, Barriers::has_all_finished) {
                return Err(ended());
            }
        }
        let savepoint = request.savepoint.as_deref().map(|folder| (folder, Sharing::Copy));
        let is_last = request.then != Then::GoOn;
        let (checkpoint, savepoint) =
            self.take_checkpoint(Extras { savepoint, is_last }).map_err(|miss| match miss {
                Miss::Ended => ended(),
                Miss::Failed(error) => error,
            })?;
        let is_finished = execution.steer(|barriers| barriers.had_all_finished());
        self.has_stopped =
            request.then == Then::Stop && !(self.roster.is_some() && savepoint.is_none());
        *ending = is_last.then(|| Ending {
            is_finished,
            is_committed: true,
            savepoint: savepoint.clone(),
        });
        Ok((checkpoint, savepoint))
    }

    fn stop_for_signal(&mut self) -> Result<Ending, Error> {
        let Attempt { execution, info, .. } = self.attempt.clone();
        let request =
            Request { savepoint: info.config.savepoint_dir().map(Into::into), then: Then::Stop };
        let mut ending = None;
        execution.ends_before(None, Barriers::has_all_opened);
        execution.ends_before(Some(Instant::now() + PATIENCE_WITH_SIGNAL), Barriers::is_ready);
        if let Err(error) = self.serve(&request, Duration::ZERO, &mut ending) {
            // The state directory is as good as it was, if the job has yet to get going.
            let is_harmless = request.savepoint.is_none()
                && self.job.plan.nodes.iter().all(|node| node.is_replayable())
                && !execution.steer(|barriers| barriers.is_ready());
            execution.abort(if is_harmless { ended() } else { error });
            return match self.attempt.wait() {
                Err(error) if !is_harmless || error.kind() != ErrorKind::Cancelled => Err(error),
                _ => Ok(Ending::HARMLESS),
            };
        }
        self.attempt.wait()?;
        Ok(ending.expect("a stop ends the attempt"))
    }
}
