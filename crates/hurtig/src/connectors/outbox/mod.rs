//! Exactly-once output to a server whose transactions cannot outlive a crash.
//!
//! Neither Kafka's client nor a default PostgreSQL can resume a prepared transaction. So the first
//! phase of the commit is ours: writers stage encoded records in *logs*, which belong to the
//! checkpoint. Once that is complete, the logs are delivered in transactions of bounded size. Each
//! also stores a *marker* of how far it has come, so a repeated commit skips what is delivered.
//!
//! ```text
//! writers ─▶ logs ─▶ checkpoint ─▶ (records, marker) … ─▶ receipt ─▶ remove the logs
//!                        ╰── restore: read the marker ──▲
//! ```
//!
//! A checkpoint also holds the marker that came before it. Any marker but that one and those of its
//! own output means that the server has another history, and the job refuses to go on.

mod block;
mod courier;
mod gate;
mod ledger;
mod log;
mod methods;
mod relay;
mod server;
mod store;
#[cfg(test)]
mod tests;
mod threads;
mod writer;

use std::{
    fmt::Display,
    hash::{BuildHasher, RandomState},
    ops::Range,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use block::Block;
pub(crate) use block::Records;
use courier::Courier;
use gate::Gate;
use ledger::{Epoch, Ledger};
use log::{Log, LogWriter, Merged};
pub(crate) use methods::{delivery_options, flushing, two_phase_commit};
use relay::Relay;
use serde::{Deserialize, Serialize};
pub(crate) use server::{Dial, Fault, Halt, Marker, Server};
use store::Store;
use threads::{aside, spawn};
use writer::Route;
pub(crate) use writer::Writer;
use xxhash_rust::xxh3::xxh3_64;

use super::lock;
use crate::{
    CheckpointId, Error, ErrorKind, Fence, JobContext, Result, RuntimeContext, StopSignal,
    storage::Location,
};

/// How often a wait looks whether it should end.
pub(crate) const POLL: Duration = Duration::from_millis(50);

/// Kafka forgets a marker after days. One that is older than this is renewed before a checkpoint.
const MARKER_AGE: Duration = Duration::from_secs(600);

/// What users can choose for every such sink.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) forces_resume: bool,
    pub(crate) skips_rejected: bool,
    /// How long a server may be down. By default it is waited for.
    pub(crate) patience: Option<Duration>,
}

/// When records go to the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    AtCheckpoints,
    /// From temporary logs, in one transaction for each process.
    AtEnd,
    /// Each checkpoint waits until the server has all that came before it.
    AsWritten,
}

/// What an instance of a sink has staged for a checkpoint.
#[derive(Debug, Serialize, Deserialize)]
pub struct Staged {
    /// Only the first instance says where the output stood before.
    base: Option<Marker>,
    logs: Vec<Log>,
}

/// A sink's side of the two-phase commit, in one process.
pub(crate) struct Outbox {
    timing: Timing,
    couriers: Couriers,
    store: Store,
    instances: Range<usize>,
    /// In a cluster that has nowhere to share logs, each process keeps and delivers its own.
    own_logs: Option<Mutex<Vec<Log>>>,
    ledger: Arc<Mutex<Option<Ledger>>>,
    /// Where the output stands after the last commit.
    base: Mutex<Marker>,
    gate: Arc<Gate>,
    attempt: Mutex<Option<Attempt>>,
}

#[derive(Clone)]
struct Attempt {
    id: u64,
    stop: StopSignal,
    relay: Option<Arc<Relay>>,
}

struct Couriers {
    dial: Dial,
    /// That of the marker, which no other job, sink or target has.
    name: String,
    target: String,
    options: Options,
    halt: Halt,
    fence: Fence,
}

impl Couriers {
    /// One that `is_private` has a marker that no later run will look for.
    fn make(&self, is_private: bool, halt: &Halt) -> Courier {
        let suffix = if is_private { format!("-{:016x}", random()) } else { String::new() };
        let server = (self.dial)(&format!("{}{suffix}", self.name), halt.clone());
        Courier::new(server, (&self.target, self.options), (halt.clone(), self.fence.clone()))
    }
}

impl Outbox {
    /// `target` names the topic or table for errors, and is part of the marker's name.
    pub(crate) fn prepare(
        job: &JobContext<'_>,
        (target, timing, options): (String, Timing, Options),
        dial: Dial,
    ) -> Result<Self, Error> {
        let sink = xxh3_64(job.operator_id().as_bytes());
        let name = format!("{}-{:016x}", job.job_id(), sink ^ xxh3_64(target.as_bytes()));
        let (halt, fence) = (Halt::of(job), job.fence());
        let couriers = Couriers { dial, name, target, options, halt, fence };
        let store = match job.config().state_dir() {
            Some(folder) => Store::under(&Location::new(folder, job.config())?, sink)?,
            None => Store::temporary(job.config().temp_dir()),
        };
        let is_on_its_own = timing == Timing::AtEnd && job.config().processes() > 1;
        let courier = couriers.make(is_on_its_own, &couriers.halt);
        let is_atomic = timing == Timing::AtEnd && !options.skips_rejected;
        let mut ledger = Ledger::new(courier, store.clone(), is_atomic);
        let is_new = job.restored().is_none();
        ledger.is_current = is_on_its_own || (timing == Timing::AtEnd && is_new);
        let outbox = Self {
            timing,
            couriers,
            store,
            instances: job.instances(),
            own_logs: is_on_its_own.then(Mutex::default),
            ledger: Arc::new(Mutex::new(Some(ledger))),
            base: Mutex::default(),
            gate: Arc::default(),
            attempt: Mutex::default(),
        };
        if timing == Timing::AtCheckpoints && is_new && outbox.instances.contains(&0) {
            outbox.deliver(Epoch::default())?;
        }
        Ok(outbox)
    }

    pub(crate) fn open(&self, rt: &RuntimeContext) -> Result<Writer, Error> {
        let mut attempt = lock(&self.attempt);
        if attempt.as_ref().is_none_or(|own| own.id != rt.attempt_id()) {
            attempt.take().and_then(|own| own.relay).inspect(|relay| relay.close(self.lateness()));
            self.store.forget_unshared();
            let relay = (self.timing == Timing::AsWritten).then(|| {
                let halt = self.couriers.halt.fork();
                Relay::start(self.couriers.make(true, &halt), halt, self.instances.clone())
            });
            let (id, stop) = (rt.attempt_id(), rt.stop_signal());
            *attempt = Some(Attempt { id, stop, relay: relay.transpose()? });
        }
        let (store, gate) = (self.store.clone(), Arc::clone(&self.gate));
        let relay = attempt.as_ref().and_then(|own| own.relay.clone());
        let route = relay.map_or(Route::Logged { store, gate, log: None }, Route::Relayed);
        Ok(Writer::new(rt.instance_index(), route, rt.stop_signal()))
    }

    pub(crate) fn pre_commit(&self, writer: &mut Writer) -> Result<Option<Staged>> {
        let logs = Vec::from_iter(writer.hand_over()?);
        if let Some(own) = &self.own_logs {
            lock(own).extend(logs);
            return Ok(None);
        }
        let has_base = writer.instance == 0 && self.timing != Timing::AsWritten;
        // No barrier starts before the last commit has ended.
        let base = has_base.then(|| *lock(&self.base));
        Ok((has_base || !logs.is_empty()).then_some(Staged { base, logs }))
    }

    pub(crate) fn sync(&self, staged: &[Staged]) -> Result {
        let logs: Vec<_> = staged.iter().flat_map(|own| own.logs.clone()).collect();
        let relay = lock(&self.attempt).as_ref().and_then(|own| own.relay.clone());
        if let Some(relay) = relay {
            relay.settle(|| self.is_abandoned())?;
        } else if let Some(own) = &self.own_logs {
            let (base, logs) = (Some(*lock(&self.base)), std::mem::take(&mut *lock(own)));
            self.deliver(Epoch { checkpoint: 0, base, logs })?;
        } else if !logs.is_empty() {
            self.store.sync(logs.iter().map(|log| log.id))?;
        }
        if self.timing == Timing::AtCheckpoints && self.instances.contains(&0) {
            self.with_ledger(|Ledger { courier, .. }| {
                let is_fresh = courier.committed_at.is_some_and(|at| at.elapsed() < MARKER_AGE);
                if is_fresh { Ok(()) } else { courier.mark(courier.marker) }
            })?;
        }
        Ok(())
    }

    pub(crate) fn commit(&self, staged: Vec<Staged>, checkpoint: CheckpointId) -> Result {
        // A restored checkpoint may have output even if this run stages none.
        if staged.is_empty() && (self.own_logs.is_some() || self.timing == Timing::AsWritten) {
            return Ok(());
        }
        let base = staged.iter().find_map(|own| own.base);
        let logs = staged.into_iter().flat_map(|own| own.logs).collect();
        Ok(self.deliver(Epoch { checkpoint: checkpoint.0, base, logs })?)
    }

    pub(crate) fn abort(&self) -> Result {
        Ok(self.store.clear(&self.couriers.fence)?)
    }

    /// Gives connections a moment to end in order, but waits for no server that hangs.
    pub(crate) fn close(&self) {
        let is_late = self.lateness();
        let relay = lock(&self.attempt).take().and_then(|own| own.relay);
        relay.inspect(|relay| relay.close(&is_late));
        self.couriers.halt.set();
        // After a first checkpoint that was also the last, there is no savepoint to check against it.
        let is_needless = self.timing == Timing::AtEnd && lock(&self.base).checkpoint <= 1;
        let ledger = Arc::clone(&self.ledger);
        let closing = move || {
            let ledger = lock(&ledger).take().filter(|_| is_needless);
            ledger.into_iter().for_each(|mut own| own.courier.forget());
            Ok(())
        };
        aside(closing, is_late).ok();
    }

    fn lateness(&self) -> impl Fn() -> bool {
        let is_cancelled = self.couriers.halt.check().is_err();
        let until = Instant::now() + Duration::from_millis(if is_cancelled { 200 } else { 2_000 });
        move || Instant::now() > until
    }

    fn deliver(&self, epoch: Epoch) -> Result<(), Error> {
        *lock(&self.base) = self.with_ledger(|ledger| ledger.commit(epoch))?;
        Ok(())
    }

    fn with_ledger<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Ledger) -> Result<R, Error> + Send + 'static,
    ) -> Result<R, Error> {
        let ledger = Arc::clone(&self.ledger);
        let work = move || lock(&ledger).as_mut().map_or(Err(server::cancelled()), work);
        self.gate.while_busy(|| aside(work, || self.is_abandoned()))
    }

    /// Processes other than the first learn of a cancellation only through their instances.
    fn is_abandoned(&self) -> bool {
        let is_stopped = || lock(&self.attempt).as_ref().is_some_and(|own| own.stop.is_set());
        self.couriers.halt.check().is_err() || (self.instances.start > 0 && is_stopped())
    }
}

pub(crate) fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(0)
}
