//! When a job takes its checkpoints, stops and restarts.

use std::{
    path::PathBuf,
    sync::atomic::Ordering::SeqCst,
    time::{Duration, Instant},
};

use super::{
    Attempt, Request, Running, Then, check_writable,
    checkpoints::{Extras, Miss, NOT_READY},
    control::{Answer, ended},
    restarts::RestartPolicy,
};
use crate::{
    api::console::ProgressDisplay,
    basics::error::{Error, ErrorKind},
    checkpoint::Sharing,
    runtime::Barriers,
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);

/// How long a signal waits for rules and broadcast variables.
const PATIENCE_WITH_SIGNAL: Duration = Duration::from_secs(1);

/// How an attempt has ended without a failure.
pub(super) struct Ending {
    pub(super) is_finished: bool,
    /// If not, the writers have left their last transactions.
    pub(super) is_committed: bool,
    pub(super) savepoint: Option<PathBuf>,
}

impl Running {
    pub(super) fn supervise(&mut self) -> Result<Ending, Error> {
        let mut policy = RestartPolicy::new(&self.job.plan);
        let mut outcome = self.run_attempt();
        // A job that has never opened has a mistake in it, and should say so at once.
        if !self.attempt.execution.steer(|barriers| barriers.has_all_opened()) {
            return outcome;
        }
        while let Err(error) = outcome {
            if self.has_stopped {
                return Err(error);
            }
            let (delay, error) = policy.after(error, self.checkpoints.completed())?;
            tracing::warn!("{error}; restarting in {delay:.1?}");
            if !self.control.sleep(delay) {
                let cancelled = Error::new(ErrorKind::Cancelled, "the job was cancelled");
                return Err(if self.control.is_cancelled() { cancelled } else { error });
            }
            let relaunched = self.checkpoints.latest().and_then(|manifest| self.relaunch(manifest));
            outcome = relaunched.and_then(|()| self.run_attempt());
        }
        outcome
    }

    fn run_attempt(&mut self) -> Result<Ending, Error> {
        let Attempt { execution, info } = self.attempt.clone();
        let (control, config) = (self.control.clone(), &info.config);
        let interval = config.checkpoint_interval().unwrap_or(DEFAULT_INTERVAL);
        let mut due = self.checkpoints.has_folder().then(|| Instant::now() + interval);
        let mut display = ProgressDisplay::of(&self.job.plan, &info);
        let (mut was_ready, mut activity, mut ending) = (false, 0, None);
        while ending.is_none() {
            let until = due
                .filter(|_| was_ready)
                .into_iter()
                .chain(display.as_mut().map(ProgressDisplay::update))
                .min();
            let has_news = |barriers: &Barriers| {
                (barriers.is_ready() && !was_ready)
                    || barriers.has_all_finished()
                    || control.has_request()
                    || control.is_stopping()
            };
            if execution.ends_before(until, has_news) {
                break;
            }
            let (is_ready, is_finished) =
                execution.steer(|own| (own.is_ready(), own.has_all_finished()));
            if is_ready && !std::mem::replace(&mut was_ready, true) {
                info.forget_restored();
            }
            if let Some((request, reply)) = control.next_request() {
                reply.send(self.serve(&request, config.checkpoint_timeout(), &mut ending)).ok();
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
            } else if control.is_stopping() {
                return self.stop_for_signal();
            } else if is_ready && due.is_some_and(|time| time <= Instant::now()) {
                let (started, now_active) =
                    (Instant::now(), execution.reads() + info.alarms.load(SeqCst));
                // An idle job has nothing new to save.
                if now_active != activity && self.take_checkpoint(Extras::default()).is_ok() {
                    activity = now_active;
                }
                due =
                    Some((started + interval).max(Instant::now() + config.checkpoint_min_pause()));
            }
        }
        execution.wait()?;
        Ok(ending.unwrap_or(Ending { is_finished: true, is_committed: false, savepoint: None }))
    }

    /// Sets `ending` if the attempt is then over.
    fn serve(
        &mut self,
        request: &Request,
        patience: Duration,
        ending: &mut Option<Ending>,
    ) -> Answer {
        let execution = self.attempt.execution.clone();
        if request.savepoint.is_none() && !self.checkpoints.has_folder() {
            return Err(Error::invalid("a checkpoint needs a state directory; take a savepoint"));
        } else if execution.ends_before(Some(Instant::now() + patience), Barriers::is_ready) {
            return Err(ended());
        } else if !execution.steer(|barriers| barriers.is_ready()) {
            return Err(Error::invalid(NOT_READY));
        }
        if request.then == Then::Finish {
            // There is no way back from a drain, so a folder that will not do must show first.
            request.savepoint.as_deref().map_or(Ok(()), check_writable)?;
            execution.drain();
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
        self.has_stopped = request.then == Then::Stop;
        *ending = is_last.then(|| Ending {
            is_finished,
            is_committed: true,
            savepoint: savepoint.clone(),
        });
        Ok((checkpoint, savepoint))
    }

    fn stop_for_signal(&mut self) -> Result<Ending, Error> {
        let Attempt { execution, info } = self.attempt.clone();
        let request =
            Request { savepoint: info.config.savepoint_dir().map(Into::into), then: Then::Stop };
        let mut ending = None;
        execution.ends_before(None, Barriers::has_all_opened);
        if let Err(error) = self.serve(&request, PATIENCE_WITH_SIGNAL, &mut ending) {
            // The state directory is as good as it was, if the job has yet to get going.
            let is_harmless = request.savepoint.is_none()
                && self.job.plan.nodes.iter().all(|node| node.is_replayable())
                && !execution.steer(|barriers| barriers.is_ready());
            execution.abort(if is_harmless { ended() } else { error });
            return match execution.wait() {
                Err(error) if !is_harmless || error.kind() != ErrorKind::Cancelled => Err(error),
                _ => Ok(Ending { is_finished: false, is_committed: true, savepoint: None }),
            };
        }
        execution.wait()?;
        Ok(ending.expect("a stop ends the attempt"))
    }
}
