//! Which failures a job starts again after.

use std::time::{Duration, Instant};

use super::cluster::resumes;
use crate::{
    api::plan::{Node, Plan},
    basics::{
        error::{Error, ErrorKind},
        key_hash::KeyHash,
        restart::{RestartStrategy, Restarts},
    },
};

pub(super) struct RestartPolicy {
    restarts: Restarts,
    /// Whether a lost process is waited for. That does not count as a restart.
    resumes: bool,
    seen: Vec<Failure>,
}

/// What is known about where a function failed.
#[derive(PartialEq, Eq)]
struct Failure {
    message: String,
    key: Option<KeyHash>,
    /// After a shuffle a record has no place. Then a failure is the same only if no checkpoint has
    /// been completed in between.
    checkpoints: Option<u64>,
}

impl RestartPolicy {
    /// By default a job restarts only if that loses nothing.
    pub(super) fn new(plan: &Plan) -> Self {
        let config = &plan.config;
        let is_lossless =
            config.state_dir().is_some() && plan.nodes.iter().all(Node::is_replayable);
        let default =
            if is_lossless { config.default_restart_strategy() } else { RestartStrategy::None };
        // Its sinks may have committed output that no checkpoint accounts for.
        let may_restart =
            (plan.processes == 1 || config.state_dir().is_some()) && plan.can_redo_bounded();
        let strategy = config.restart_strategy().filter(|_| may_restart).unwrap_or(default);
        let resumes = resumes(plan) && plan.can_redo_bounded();
        Self { restarts: Restarts::new(strategy), resumes, seen: Vec::new() }
    }

    /// The wait before the next attempt, or the error that ends the job. `checkpoints` is how many
    /// have been completed.
    pub(super) fn after(
        &mut self,
        error: Error,
        checkpoints: u64,
    ) -> Result<(Duration, Error), Error> {
        match error.kind() {
            ErrorKind::Io => {}
            ErrorKind::Function => {
                let checkpoints = error.place().is_none().then_some(checkpoints);
                let failure = Failure { message: error.to_string(), key: error.key(), checkpoints };
                if self.seen.contains(&failure) {
                    return Err(
                        error.with_note("it failed there before the restart too".to_owned())
                    );
                }
                self.seen
                    .retain(|seen| seen.checkpoints.is_none() || seen.checkpoints >= checkpoints);
                self.seen.push(failure);
            }
            ErrorKind::Disconnected if self.resumes => return Ok((Duration::ZERO, error)),
            ErrorKind::Disconnected
            | ErrorKind::Invalid
            | ErrorKind::Cancelled
            | ErrorKind::ClosedPipe => return Err(error),
        }
        match self.restarts.after_failure(Instant::now()) {
            Some(delay) => Ok((delay, error)),
            None => Err(error),
        }
    }
}
