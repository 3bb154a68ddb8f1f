//! Which followers have joined process 0.

use std::sync::{
    Arc, Mutex,
    mpsc::{Receiver, channel},
};

use super::{
    Followers, Waiting,
    children::Children,
    finished::Finished,
    listen,
    messages::{Order, Outcome},
    peer::Peer,
    resumes,
};
use crate::{
    api::{
        JobResult,
        plan::Plan,
        run::{Control, control::Stop},
    },
    basics::{
        error::{Error, ErrorKind},
        lock::lock,
    },
    checkpoint::Lease,
    network::{Endpoint, RETRY, Secret, Visitor},
};

pub(in crate::api::run) struct Roster {
    endpoint: Arc<Endpoint>,
    /// Callers wait here until the next attempt is gathered.
    visitors: Mutex<Receiver<Result<Visitor, Error>>>,
    /// One for each follower.
    seats: Mutex<Vec<Option<Arc<Peer>>>>,
    children: Mutex<Children>,
    resumes: bool,
    pub(in crate::api::run) finished: Finished,
}

impl Roster {
    pub(super) fn new(plan: &Plan, name: &str) -> Result<Arc<Self>, Error> {
        let is_local = plan.config.is_local_cluster();
        let secret = if is_local { Secret::random() } else { Secret::from_environment() }?;
        let (arrivals, visitors) = channel();
        let endpoint =
            listen((plan, name), &secret, 0, move |visitor| drop(arrivals.send(visitor)))?;
        let children = if is_local { 1..plan.processes } else { 0..0 };
        Ok(Arc::new(Self {
            children: Mutex::new(Children::start(children, endpoint.port(), &secret)?),
            endpoint,
            visitors: Mutex::new(visitors),
            seats: Mutex::new(vec![None; plan.processes - 1]),
            resumes: resumes(plan),
            finished: Finished::of(plan, name),
        }))
    }

    /// Waits until all have joined. The result is `None` if a signal stops the job meanwhile.
    pub(in crate::api::run) fn gather(
        &self,
        control: &Arc<Control>,
        lease: Option<&Lease>,
    ) -> Result<Option<Followers>, Error> {
        let (mut seats, mut waiting) = (lock(&self.seats), Waiting::new());
        loop {
            lease.map_or(Ok(()), Lease::check)?;
            seats.iter_mut().for_each(|seat| drop(seat.take_if(|peer| peer.is_lost())));
            if let Some(peers) = seats.iter().cloned().collect() {
                return Ok(Some(Followers::new(&self.endpoint, peers)));
            } else if control.is_cancelled() {
                return Err(Error::new(ErrorKind::Cancelled, "the job was cancelled"));
            } else if control.own_stop().is_some() {
                return Ok(None);
            }
            lock(&self.children).check()?;
            waiting.log(|| {
                let missing = (1..=seats.len()).filter(|process| seats[process - 1].is_none());
                missing.map(|own| self.endpoint.name_of(own)).collect::<Vec<_>>().join(" and ")
            });
            if let Ok(visitor) = lock(&self.visitors).recv_timeout(RETRY) {
                self.seat(visitor?, &mut seats, control);
            }
        }
    }

    fn seat(&self, visitor: Visitor, seats: &mut [Option<Arc<Peer>>], control: &Arc<Control>) {
        let seat = &mut seats[visitor.process - 1];
        if seat.as_ref().is_some_and(|peer| !peer.is_lost()) {
            return visitor.put_off("another process has joined with the same index");
        }
        seat.insert(Peer::welcome(visitor)).listen(&self.endpoint, control);
    }

    /// Has the followers join anew.
    pub(in crate::api::run) fn again(&self, cause: &Error) {
        self.send_away(&Order::Again(cause.to_string()));
    }

    /// Does that, except for those that have been signalled to leave.
    pub(in crate::api::run) fn pause(&self, result: &JobResult) {
        self.send_away(&Self::last_word(Ok(result), true));
    }

    pub(super) fn end(&self, result: &Result<JobResult, Error>, control: &Arc<Control>) {
        self.endpoint.stop_listening();
        for visitor in lock(&self.visitors).try_iter().flatten() {
            self.seat(visitor, &mut lock(&self.seats), control);
        }
        let is_pause = |result: &JobResult| !result.is_finished && result.savepoint.is_none();
        let goes_on = self.resumes
            && control.stop() == Some(Stop::Leave)
            && result.as_ref().is_ok_and(is_pause);
        self.send_away(&Self::last_word(result.as_ref(), goes_on));
        lock(&self.children).end();
    }

    fn last_word(result: Result<&JobResult, &Error>, goes_on: bool) -> Order {
        let outcome = result.map_err(Into::into);
        let outcome = outcome.and_then(|own| Outcome::of(own).map_err(|error| (&error).into()));
        Order::End { goes_on: goes_on && outcome.is_ok(), outcome }
    }

    /// Whoever hangs up first may make the other miss its last words.
    fn send_away(&self, order: &Order) {
        let peers: Vec<_> = lock(&self.seats).iter_mut().filter_map(Option::take).collect();
        peers.iter().for_each(|peer| peer.connection.send(order));
        peers.iter().for_each(|peer| peer.wait_for_hang_up());
    }
}
