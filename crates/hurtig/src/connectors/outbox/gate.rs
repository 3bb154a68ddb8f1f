//! Holds the job up while a commit drags on, so that logs cannot fill the disk.
//!
//! A writer waits only while its process is talking to the server, which needs no worker. So the wait
//! cannot keep a barrier from passing. Process 0 always has the first instance, and sources run only a
//! few rounds ahead of that, so the other processes stop too.

use std::{
    sync::{Condvar, Mutex, PoisonError},
    time::{Duration, Instant},
};

use super::POLL;
use crate::{StopSignal, connectors::lock};

/// Up to both of these, the next epoch is written while the last is delivered.
const HEAD_START: Duration = Duration::from_secs(1);
const HEAD_START_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub(super) struct Gate {
    busy_since: Mutex<Option<Instant>>,
    opened: Condvar,
}

impl Gate {
    pub(super) fn while_busy<R>(&self, work: impl FnOnce() -> R) -> R {
        *lock(&self.busy_since) = Some(Instant::now());
        scopeguard::defer! {
            *lock(&self.busy_since) = None;
            self.opened.notify_all();
        }
        work()
    }

    /// `staged` is the size of the writer's log.
    pub(super) fn pass(&self, staged: u64, stop: &StopSignal) {
        let is_ahead = |since: Instant| staged >= HEAD_START_BYTES || since.elapsed() >= HEAD_START;
        let mut busy_since = lock(&self.busy_since);
        while busy_since.is_some_and(is_ahead) && !stop.is_set() {
            let waited = self.opened.wait_timeout(busy_since, POLL);
            busy_since = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}
