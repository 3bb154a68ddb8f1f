//! A job in several processes.
//!
//! Process 0 *leads*: it supervises the job as a single process would, and gives orders to the
//! others, which *follow*. They keep nothing between attempts but their copy of the cache.
//!
//! ```text
//! process 0   gather ─▶ Start ─▶ Connect ─▶ Barrier, Place, … ─▶ End
//!                ▲                             │ failure
//!                ╰───────── Again ◀─ Abort ◀───╯
//! ```
//!
//! Every attempt has connections of its own. So no message outlives its attempt, and a process that
//! comes back, or one that replaces it, joins exactly as it did at first.

mod children;
mod finished;
mod follower;
mod followers;
mod messages;
mod peer;
mod roster;
mod shared;
mod watch;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub(super) use children::Parent;
use follower::Follower;
pub(super) use followers::Followers;
pub(super) use messages::Step;
pub(super) use roster::Roster;

use super::{Control, Finish, Purpose, Running, claim_state_dir};
use crate::{
    api::{JobResult, plan::Plan},
    basics::{
        config::Host,
        error::{Error, ErrorKind},
        open_files::allow_many_open_files,
        restart::RestartStrategy,
    },
    network::{Endpoint, Secret, Visitor},
};

/// A wait for other processes is logged once it has lasted this long, and then at this interval.
const FIRST_NOTICE: Duration = Duration::from_millis(500);
const NOTICE_INTERVAL: Duration = Duration::from_secs(10);

/// Starts to listen. Waiting for the others is left to whoever finishes the job.
pub(super) fn launch(
    (plan, name, purpose): (Plan, String, Purpose),
    control: Arc<Control>,
    parent: Option<Parent>,
) -> Result<Finish, Error> {
    if plan.config.process_index() > 0 {
        let follower = Follower::new(plan, name, purpose, control, parent)?;
        return Ok(Box::new(|| follower.run()));
    }
    let roster = Roster::new(&plan, &name)?;
    Ok(Box::new(move || lead(plan, name, purpose, &control, &roster)))
}

fn lead(
    plan: Plan,
    name: String,
    purpose: Purpose,
    control: &Arc<Control>,
    roster: &Arc<Roster>,
) -> Result<JobResult, Error> {
    let mut is_refused = false;
    let run = || {
        let (started, mut outcome) = (Instant::now(), None);
        let is_over = || {
            outcome = roster.finished.outcome(started);
            Ok(outcome.is_some())
        };
        let Some(followers) = roster.gather(control, is_over)? else {
            let stopped =
                || check_no_savepoint_is_owed(&plan).map(|()| JobResult::unstarted(&plan, &name));
            return outcome.map_or_else(stopped, |own| own.into_result(&plan, &name, started));
        };
        let folder = claim_state_dir(&plan).inspect_err(|_| is_refused = true)?;
        roster.finished.remove_note();
        let cluster = Some((Arc::clone(roster), followers));
        Running::start((plan, name, purpose), folder, Arc::clone(control), cluster)?.finish()
    };
    let result = run();
    control.close();
    roster.end(result, is_refused, control)
}

/// `first_port` is that of process 0, in a cluster on one machine.
fn listen(
    (plan, name): (&Plan, &str),
    secret: &Secret,
    first_port: u16,
    receive: impl Fn(Result<Visitor, Error>) + Send + Sync + 'static,
) -> Result<Arc<Endpoint>, Error> {
    let config = &plan.config;
    let (mut hosts, mut bind_host) = (config.hosts().to_vec(), config.bind_host());
    if config.is_local_cluster() {
        (hosts, bind_host) =
            (vec![Host { name: "127.0.0.1".into(), port: 0 }; plan.processes], None);
        hosts[0].port = first_port;
    }
    // Each other process takes a few.
    allow_many_open_files();
    let (own, timeout) = ((hosts, config.process_index()), config.heartbeat_timeout());
    Endpoint::listen(own, bind_host, (secret, plan.outline(name)), timeout, receive).map(Arc::new)
}

/// Whether the job goes on once a lost process is back.
pub(super) fn resumes(plan: &Plan) -> bool {
    let config = &plan.config;
    let is_forbidden = matches!(config.restart_strategy(), Some(RestartStrategy::None));
    config.state_dir().is_some() && !config.is_local_cluster() && !is_forbidden
}

/// For a signal that comes while the job waits for a process.
pub(super) fn check_no_savepoint_is_owed(plan: &Plan) -> Result<(), Error> {
    plan.config.savepoint_dir().map_or(Ok(()), |_| {
        let problem = "the job has stopped without a savepoint, because a process was missing";
        Err(Error::new(ErrorKind::Cancelled, problem))
    })
}

/// Says now and then whom a process is waiting for.
struct Waiting(Instant);

impl Waiting {
    fn new() -> Self {
        Self(Instant::now() + FIRST_NOTICE)
    }

    fn log(&mut self, whom: impl FnOnce() -> String) {
        if self.0 <= Instant::now() {
            self.0 = Instant::now() + NOTICE_INTERVAL;
            tracing::warn!("waiting for {}", whom());
        }
    }
}
