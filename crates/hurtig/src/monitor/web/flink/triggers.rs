//! The operations that callers have asked for, and whose results they come back for.

use std::{
    collections::VecDeque,
    sync::{Arc, Condvar, Mutex, PoisonError},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{Id, java::failure_cause};
use crate::{
    basics::{
        error::{Error, ErrorKind},
        lock::lock,
    },
    monitor::web::reply::Refusal,
};

const MAX_KEPT: usize = 1000;
const MAX_IN_PROGRESS: usize = 16;

/// For how long a result that nobody has fetched keeps the server up.
const LINGER: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(in crate::monitor::web) struct Triggers {
    /// The oldest first.
    all: Mutex<VecDeque<Trigger>>,
    changed: Condvar,
}

/// Each kind has ids of its own. A stop is a savepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Checkpoint,
    Savepoint,
    Disposal,
}

struct Trigger {
    key: (Kind, Id),
    outcome: Option<Outcome>,
    is_fetched: bool,
}

struct Outcome {
    operation: Value,
    at: Instant,
    /// Whether it is the success of a stop.
    ends_job: bool,
}

impl Triggers {
    /// Gives no ticket for a trigger that is known, so a repeated request does nothing.
    pub(super) fn begin(self: &Arc<Self>, key: (Kind, Id)) -> Result<Option<Ticket>, Refusal> {
        let mut all = lock(&self.all);
        if all.iter().any(|own| own.key == key) {
            return Ok(None);
        }
        if all.iter().filter(|own| own.outcome.is_none()).count() == MAX_IN_PROGRESS {
            return Err(Refusal::busy(format!(
                "{MAX_IN_PROGRESS} operations are under way already"
            )));
        }
        if all.len() == MAX_KEPT
            && let Some(oldest) = all.iter().position(|own| own.outcome.is_some())
        {
            all.remove(oldest);
        }
        all.push_back(Trigger { key, outcome: None, is_fetched: false });
        Ok(Some(Ticket { triggers: Arc::clone(self), key, outcome: None, ends_job: false }))
    }

    /// As in Flink, a stop is complete once the job has ended, so that the caller may start the next.
    pub(super) fn fetch(&self, key: (Kind, Id), has_job_ended: bool) -> Result<Value, Refusal> {
        let mut all = lock(&self.all);
        let Some(trigger) = all.iter_mut().find(|own| own.key == key) else {
            let problem = format!("there is no {:?} operation with the id {}", key.0, key.1);
            return Err(Refusal::not_found(problem.to_lowercase()));
        };
        let is_due = |own: &&Outcome| !own.ends_job || has_job_ended || own.at.elapsed() > LINGER;
        let Some(outcome) = trigger.outcome.as_ref().filter(is_due) else {
            return Ok(json!({ "status": { "id": "IN_PROGRESS" }, "operation": null }));
        };
        trigger.is_fetched = true;
        self.changed.notify_all();
        Ok(json!({ "status": { "id": "COMPLETED" }, "operation": outcome.operation }))
    }

    /// A result that has lain unfetched for long was asked for by someone who does not want it.
    pub(in crate::monitor::web) fn wait_until_fetched(&self) {
        let start = Instant::now();
        let deadline = |trigger: &Trigger| match &trigger.outcome {
            Some(outcome) if !outcome.ends_job => outcome.at.min(start) + LINGER,
            _ => start + LINGER,
        };
        let mut all = lock(&self.all);
        while let Some(last) = all.iter().filter(|own| !own.is_fetched).map(deadline).max()
            && let Some(left) = last.checked_duration_since(Instant::now())
        {
            all = self.changed.wait_timeout(all, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

/// The duty to complete an operation. One that is dropped fails it.
pub(super) struct Ticket {
    triggers: Arc<Triggers>,
    key: (Kind, Id),
    outcome: Option<Result<Value, Error>>,
    pub(super) ends_job: bool,
}

impl Ticket {
    pub(super) fn complete(mut self, outcome: Result<Value, Error>) {
        self.outcome = Some(outcome);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let too_late = || Err(Error::new(ErrorKind::Cancelled, "the job has ended first"));
        let outcome = self.outcome.take().unwrap_or_else(too_late);
        let ends_job = self.ends_job && outcome.is_ok();
        let field = if self.key.0 == Kind::Checkpoint { "failureCause" } else { "failure-cause" };
        let operation = outcome.unwrap_or_else(|error| json!({ field: failure_cause(&error) }));
        if let Some(trigger) = lock(&self.triggers.all).iter_mut().find(|own| own.key == self.key) {
            trigger.outcome = Some(Outcome { operation, at: Instant::now(), ends_job });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_are_kept_and_none_that_is_under_way_is_forgotten() {
        let triggers = Arc::<Triggers>::default();
        let key = |n: usize| (Kind::Checkpoint, Id(n as u128));
        let first = triggers.begin(key(0)).unwrap();
        (1..=MAX_KEPT).for_each(|n| drop(triggers.begin(key(n))));
        assert_eq!(lock(&triggers.all).len(), MAX_KEPT);
        assert!(triggers.fetch(key(1), false).is_err());
        assert_eq!(triggers.fetch(key(0), false).unwrap()["status"]["id"], "IN_PROGRESS");
        drop(first);
        let failure = &triggers.fetch(key(0), false).unwrap()["operation"]["failureCause"];
        assert_eq!(failure["stack-trace"], "hurtig.Cancelled: the job has ended first\n");

        let waiting = Vec::from_iter((2000..3000).map_while(|n| triggers.begin(key(n)).ok()));
        assert_eq!(waiting.len(), MAX_IN_PROGRESS);
    }
}
