//! Which followers have joined process 0.

use std::{
    collections::BTreeMap,
    mem,
    sync::{Arc, Condvar, Mutex},
    time::{Duration, Instant},
};

use super::{
    Followers, Waiting,
    children::Children,
    finished::Finished,
    listen,
    messages::{Order, Outcome},
    peer::Peer,
};
use crate::{
    api::{
        JobResult,
        plan::Plan,
        run::{
            Control,
            control::{Stop, cancelled},
        },
    },
    basics::{
        error::{Error, ErrorKind},
        lock::lock,
    },
    monitor::News,
    network::{Endpoint, RETRY, Secret, Visitor},
};

const TAKEN: &str = "another process has the same index";

/// How long followers have to hang up after a cancellation.
const AFTER_CANCEL: Duration = Duration::from_millis(100);

pub(in crate::api::run) struct Roster {
    endpoint: Arc<Endpoint>,
    lobby: Arc<(Mutex<Lobby>, Condvar)>,
    /// One for each follower.
    seats: Mutex<Vec<Option<Arc<Peer>>>>,
    children: Mutex<Children>,
    timeout: Duration,
    pub(in crate::api::run) finished: Finished,
}

/// Callers wait here until the next attempt is gathered.
#[derive(Default)]
struct Lobby {
    /// The newest for each index.
    visitors: BTreeMap<usize, Visitor>,
    /// It ends only a job that has yet to be gathered for the first time.
    mismatch: Option<Error>,
    has_gathered: bool,
}

impl Roster {
    pub(super) fn new(plan: &Plan, name: &str) -> Result<Arc<Self>, Error> {
        let is_local = plan.config.is_local_cluster();
        let secret = if is_local { Secret::random() } else { Secret::from_environment() }?;
        let lobby = Arc::<(Mutex<Lobby>, Condvar)>::default();
        let own = Arc::clone(&lobby);
        let endpoint = listen((plan, name), &secret, 0, move |visitor| {
            lock(&own.0).receive(visitor);
            own.1.notify_all();
        })?;
        let children = if is_local { 1..plan.processes } else { 0..0 };
        Ok(Arc::new(Self {
            children: Mutex::new(Children::start(children, endpoint.port(), &secret)?),
            endpoint,
            lobby,
            seats: Mutex::new(vec![None; plan.processes - 1]),
            timeout: plan.config.heartbeat_timeout(),
            finished: Finished::of(plan, name),
        }))
    }

    /// Waits until all have joined. The result is `None` if a signal stops the job meanwhile, or if it `is_over`.
    pub(in crate::api::run) fn gather(
        &self,
        control: &Arc<Control>,
        mut is_over: impl FnMut() -> Result<bool, Error>,
    ) -> Result<Option<Followers>, Error> {
        let (mut seats, mut waiting) = (lock(&self.seats), Waiting::new());
        loop {
            if control.is_ending() {
                return if control.is_cancelled() { Err(cancelled()) } else { Ok(None) };
            } else if is_over()? {
                return Ok(None);
            }
            lock(&self.children).check()?;
            let mut lobby = lock(&self.lobby.0);
            lobby.mismatch.take().map_or(Ok(()), Err)?;
            self.seat(&mut lobby, &mut seats, control);
            if let Some(peers) = seats.iter().cloned().collect() {
                lobby.has_gathered = true;
                control.forget_others();
                control.note(News::WaitsFor(None));
                return Ok(Some(Followers::new(&self.endpoint, peers, control)));
            }
            let missing = (1..=seats.len()).filter(|process| seats[process - 1].is_none());
            let missing =
                Vec::from_iter(missing.map(|own| self.endpoint.name_of(own))).join(" and ");
            waiting.log(|| missing.clone());
            control.note(News::WaitsFor(Some(missing)));
            drop(self.lobby.1.wait_timeout(lobby, RETRY));
        }
    }

    fn seat(&self, lobby: &mut Lobby, seats: &mut [Option<Arc<Peer>>], control: &Arc<Control>) {
        seats.iter_mut().for_each(|seat| drop(seat.take_if(|peer| peer.is_lost())));
        for (process, visitor) in mem::take(&mut lobby.visitors) {
            match &mut seats[process - 1] {
                Some(_) => visitor.put_off(TAKEN),
                free => free.insert(Peer::welcome(visitor)).listen(&self.endpoint, control),
            }
        }
    }

    /// Has the followers join anew.
    pub(in crate::api::run) fn again(&self, cause: &Error) {
        self.send_away(&Order::Again(cause.to_string()), self.timeout);
    }

    /// Does that, except for those that have been signalled to leave.
    pub(in crate::api::run) fn pause(&self, result: &JobResult) {
        self.send_away(&last_word(Ok(result), true), self.timeout);
    }

    /// Tells all how the job has ended. `is_refused` says that it could not have the state directory.
    pub(super) fn end(
        &self,
        result: Result<JobResult, Error>,
        is_refused: bool,
        control: &Arc<Control>,
    ) -> Result<JobResult, Error> {
        self.endpoint.stop_listening();
        self.seat(&mut lock(&self.lobby.0), &mut lock(&self.seats), control);
        let is_pause = |result: &JobResult| !result.is_finished && result.savepoint.is_none();
        let leaves = control.stop() == Some(Stop::Leave) && result.as_ref().is_ok_and(is_pause);
        let patience = if control.is_cancelled() { AFTER_CANCEL } else { self.timeout };
        self.send_away(&last_word(result.as_ref(), is_refused || leaves), patience);
        match (lock(&self.children).end(), result) {
            // A child takes any failure to pass its output on for a reader that has had enough.
            (Err(cause), Err(error)) if error.kind() == ErrorKind::ClosedPipe => Err(cause),
            (passed_on, result) => result.and_then(|result| passed_on.map(|()| result)),
        }
    }

    /// Whoever hangs up first may make the other miss its last words.
    fn send_away(&self, order: &Order, patience: Duration) {
        let peers: Vec<_> = lock(&self.seats).iter_mut().filter_map(Option::take).collect();
        peers.iter().for_each(|peer| peer.connection.send(order));
        let deadline = Instant::now() + patience;
        peers.iter().for_each(|peer| peer.wait_for_hang_up(deadline));
    }
}

impl Lobby {
    fn receive(&mut self, visitor: Result<Visitor, Error>) {
        match visitor {
            Ok(visitor) => {
                let older = self.visitors.insert(visitor.process, visitor);
                older.into_iter().for_each(|older| older.put_off(TAKEN));
            }
            Err(error) if self.has_gathered => tracing::error!("{error}"),
            Err(error) => self.mismatch = Some(error),
        }
    }
}

fn last_word(result: Result<&JobResult, &Error>, goes_on: bool) -> Order {
    let outcome = result.map_err(Into::into);
    let outcome = outcome.and_then(|own| Outcome::of(own).map_err(|error| (&error).into()));
    Order::End { outcome, goes_on }
}
