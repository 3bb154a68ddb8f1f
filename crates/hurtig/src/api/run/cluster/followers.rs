//! The followers in one attempt, for process 0 to give orders to. A single process has none.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;

use super::{
    messages::{Briefing, Order, Step},
    peer::Peer,
    shared::{Doubts, Probe},
};
use crate::{
    api::run::{Control, Prepared, Start, sinks::Transactions},
    basics::{
        error::{Error, ErrorKind},
        lock::lock,
    },
    checkpoint::{Draft, Fence, Folder, Manifest},
    flow::{Barrier, Inquiry, Task},
    functions::{Cache, JobInfo},
    network::Endpoint,
    runtime::{Execution, Failure, Peers, Round},
    store::{Layer, SegmentInfo},
};

#[derive(Default)]
pub(in crate::api::run) struct Followers {
    endpoint: Option<Arc<Endpoint>>,
    peers: Vec<Arc<Peer>>,
    control: Arc<Control>,
    /// Whether they have been told to start their workers.
    have_started: AtomicBool,
    /// Held from an order until its replies have been used.
    asking: Mutex<()>,
    importing: Mutex<()>,
}

impl Followers {
    pub(super) fn new(
        endpoint: &Arc<Endpoint>,
        peers: Vec<Arc<Peer>>,
        control: &Arc<Control>,
    ) -> Self {
        Self {
            endpoint: Some(Arc::clone(endpoint)),
            peers,
            control: Arc::clone(control),
            ..Self::default()
        }
    }

    /// Briefs them, and connects all processes to each other.
    pub(in crate::api::run) fn start(
        &self,
        (job, info): (&Prepared, &JobInfo),
        start: &Start,
        fence: &Fence,
    ) -> Result<Option<Peers>, Error> {
        let Some(endpoint) = self.endpoint.clone() else { return Ok(None) };
        let JobInfo { id, attempt, attempt_id, .. } = *info;
        endpoint.expect(attempt_id);
        self.send_cache(&job.cache)?;
        let (probe, markers) = Probe::of(&lock(&job.shared), fence, info)?;
        let manifest =
            start.checkpoint.as_ref().map(|own| (own.path.address().into(), own.manifest.nonce));
        let (own, is_monitored) = (probe.clone(), job.is_monitored);
        let order = Order::Start(Briefing {
            job: id,
            attempt,
            attempt_id,
            manifest,
            probe: own,
            is_monitored,
        });
        let doubts = self.ask::<Doubts>(&order)?;
        drop(markers);
        probe.settle(self.peers.iter().map(|peer| peer.process).zip(doubts))?;

        let ports = [endpoint.port()].into_iter().chain(self.peers.iter().map(|peer| peer.port));
        let ports: Vec<_> = ports.collect();
        self.have_started.store(true, SeqCst);
        self.tell(&Order::Connect(ports.clone()));
        let is_abandoned =
            || self.control.is_cancelled() || self.peers.iter().any(|own| own.has_trouble());
        let mesh = endpoint.mesh(attempt_id, &ports, is_abandoned)?;
        Ok(Some(Peers { endpoint, mesh }))
    }

    fn send_cache(&self, cache: &Cache) -> Result<(), Error> {
        if cache.is_empty() {
            return Ok(());
        }
        let wishes = self.ask::<bool>(&Order::OfferCache(cache.id))?;
        let wanting =
            self.peers.iter().zip(wishes).filter_map(|(peer, wants)| wants.then_some(peer));
        let wanting: Vec<_> = wanting.collect();
        if wanting.is_empty() {
            return Ok(());
        }
        cache.send(|piece| {
            let order = Order::Cache(piece);
            wanting.iter().for_each(|peer| peer.connection.send(&order));
        })
    }

    /// From now on, what they report reaches the execution.
    pub(in crate::api::run) fn attach(&self, execution: &Arc<Execution>) {
        self.peers.iter().for_each(|peer| peer.attach(execution));
    }

    pub(in crate::api::run) fn take_step(&self, step: Step, execution: &Execution) {
        self.tell(&Order::Step(step));
        step.take(execution);
    }

    pub(in crate::api::run) fn announce(&self, round: Round, barrier: Barrier, holds: bool) {
        self.tell(&Order::Barrier { round, barrier, holds });
    }

    /// Files the snapshots that they have handed over, and returns their sinks' transactions.
    pub(in crate::api::run) fn take_handovers(
        &self,
        info: &JobInfo,
    ) -> Result<Transactions, Error> {
        let mut transactions = Vec::new();
        for handover in self.peers.iter().filter_map(|peer| peer.take_handover()) {
            Task::contain(|| Ok(info.import_snapshots(handover.snapshots)?))?;
            transactions.extend(handover.transactions);
        }
        Ok(transactions)
    }

    /// Has every process write its share of a checkpoint.
    pub(in crate::api::run) fn draft(
        &self,
        folder: &Folder,
        content: (&mut Manifest, &[Layer]),
        timeout: Duration,
    ) -> Result<Draft, Error> {
        let (_asking, destination) = (lock(&self.asking), folder.destination()?);
        self.tell(&Order::Place(destination.clone()));
        let deadline = Instant::now().checked_add(timeout);
        let others = || Ok(self.replies::<Vec<SegmentInfo>>(deadline)?.concat());
        folder.draft(content, destination, others)
    }

    pub(in crate::api::run) fn activity(&self) -> u64 {
        self.ask::<u64>(&Order::CountActivity).into_iter().flatten().sum()
    }

    pub(in crate::api::run) fn post(&self, inquiry: &Inquiry, patience: Option<Duration>) {
        self.peers.iter().for_each(|peer| peer.post(inquiry, patience));
    }

    /// Files the figures that they have last sent.
    pub(in crate::api::run) fn import_figures(&self, info: &JobInfo) -> Result<(), Error> {
        let _importing = lock(&self.importing);
        let mut all = self.peers.iter().filter_map(|peer| peer.take_figures());
        all.try_for_each(|figures| Task::contain(|| Ok(info.import_figures(figures)?)))
    }

    /// Waits for them to end as process 0 has. Of all errors, the result is the first in the input,
    /// and a lost connection only if nothing else explains it. A process that hears of a loss closes
    /// its connections for records, so one that is gone for control too is the likelier cause.
    pub(in crate::api::run) fn wait(
        &self,
        own: Result<(), Failure>,
        info: &JobInfo,
    ) -> Result<(), Error> {
        let (mut failures, mut losses) = (Vec::from_iter(own.err()), Vec::new());
        if !failures.is_empty() {
            self.tell(&Order::Abort);
        }
        for peer in self.peers.iter().filter(|_| self.have_started.load(SeqCst)) {
            match peer.ending() {
                Ok(figures) => {
                    // Older figures may be on their way in.
                    let _importing = lock(&self.importing);
                    Task::contain(|| Ok(info.import_figures(figures)?))?;
                }
                Err(failure) if peer.is_lost() => losses.push(failure),
                Err(failure) => failures.push(failure),
            }
        }
        let rank = |(at, error): &Failure| (error.kind() == ErrorKind::Disconnected, at.clone());
        losses.into_iter().chain(failures).min_by_key(rank).map_or(Ok(()), |(_, error)| Err(error))
    }

    fn tell(&self, order: &Order) {
        self.peers.iter().for_each(|peer| peer.connection.send(order));
    }

    fn ask<T: DeserializeOwned>(&self, order: &Order) -> Result<Vec<T>, Error> {
        let _asking = lock(&self.asking);
        self.tell(order);
        self.replies(None)
    }

    /// It takes all even after an error, or one would pass for the reply to the next order.
    fn replies<T: DeserializeOwned>(&self, deadline: Option<Instant>) -> Result<Vec<T>, Error> {
        let replies = self.peers.iter().map(|peer| peer.reply(&self.control, deadline));
        replies.collect::<Vec<_>>().into_iter().collect()
    }
}
