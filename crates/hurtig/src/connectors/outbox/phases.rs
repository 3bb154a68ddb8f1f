//! The outbox's part in each phase of a sink's commit.

use std::{
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Attempt, Couriers, Dial, Epoch, Ledger, Log, Marker, Options, Route, Store, Timing, Writer,
    aside, cancelled,
};
use crate::{
    CheckpointId, Error, JobContext, Result, RuntimeContext, connectors::lock, storage::Location,
};

/// Kafka forgets a marker after days. One that is older than this is renewed before a checkpoint.
const MARKER_AGE: Duration = Duration::from_secs(600);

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
    attempt: Mutex<Option<Attempt>>,
}

/// What an instance of a sink has staged for a checkpoint.
#[derive(Debug, Serialize, Deserialize)]
pub struct Staged {
    /// Only the first instance says where the output stood before.
    pub(super) base: Option<Marker>,
    pub(super) logs: Vec<Log>,
}

impl Outbox {
    /// `target` names the topic or table for errors, and is part of the marker's name.
    pub(in crate::connectors) fn prepare(
        job: &JobContext<'_>,
        (target, timing, options): (String, Timing, Options),
        dial: Dial,
    ) -> Result<Self, Error> {
        let sink = xxh3_64(job.operator_id().as_bytes());
        let couriers = Couriers::new(job, (sink, target), options, dial);
        let store = match job.config().state_dir() {
            Some(folder) => Store::under(&Location::new(folder, job.config())?, sink)?,
            None => Store::temporary(job.config().temp_dir()),
        };
        let is_on_its_own = timing == Timing::AtEnd && job.config().processes() > 1;
        let courier = couriers.make(is_on_its_own, &couriers.halt);
        let is_atomic = timing == Timing::AtEnd && !options.skips_rejected;
        let mut ledger = Ledger::new(courier, store.clone(), is_atomic);
        let is_new = job.restored_checkpoint().is_none();
        ledger.is_current = is_on_its_own || (timing == Timing::AtEnd && is_new);
        let outbox = Self {
            timing,
            couriers,
            store,
            instances: job.instances(),
            own_logs: is_on_its_own.then(Mutex::default),
            ledger: Arc::new(Mutex::new(Some(ledger))),
            base: Mutex::default(),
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
            attempt.take().into_iter().for_each(|own| own.end(self.couriers.lateness()));
            self.store.forget_unshared();
            *attempt = Some(Attempt::start(rt, (self.timing, &self.instances), &self.couriers)?);
        }
        let relay = attempt.as_ref().and_then(|own| own.relay.clone());
        // Its `finish` will not run again, and the others' records would wait for it for ever.
        if let Some(relay) = relay.as_ref().filter(|_| rt.has_finished()) {
            relay.reach(rt.instance_index(), u64::MAX)?;
        }
        let route =
            relay.map_or(Route::Logged { store: self.store.clone(), log: None }, Route::Relayed);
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
        let (attempt, is_late) = (lock(&self.attempt).take(), self.couriers.lateness());
        attempt.into_iter().for_each(|own| own.end(&is_late));
        self.couriers.halt.set();
        // After a first checkpoint that was also the last, there is no savepoint to check against it.
        let is_needless = self.timing == Timing::AtEnd && lock(&self.base).checkpoint <= 1;
        let ledger = Arc::clone(&self.ledger);
        let closing = move || {
            let ledger = lock(&ledger).take().filter(|_| is_needless);
            ledger.into_iter().for_each(|mut own| own.courier.forget());
            Ok(())
        };
        aside("outbox", closing, is_late).ok();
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
        let work = move || lock(&ledger).as_mut().map_or(Err(cancelled()), work);
        aside("outbox", work, || self.is_abandoned())
    }

    /// Processes other than the first learn of a cancellation only through their instances.
    fn is_abandoned(&self) -> bool {
        let is_stopped = || lock(&self.attempt).as_ref().is_some_and(|own| own.stop.is_set());
        self.couriers.halt.check().is_err() || (self.instances.start > 0 && is_stopped())
    }
}
