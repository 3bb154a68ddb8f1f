//! One follower, as process 0 knows it. A thread takes in what it reports.

use std::{
    collections::HashMap,
    sync::{Arc, Condvar, Mutex},
    thread,
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::messages::{self, Handover, Order, Report};
use crate::{
    api::run::{Control, control::cancelled},
    basics::{
        codec,
        error::{Error, ErrorKind, SentError},
        ids::random,
        lock::lock,
    },
    flow::Inquiry,
    functions::Figures,
    monitor::{Answer, Request},
    network::{Connection, Endpoint, RETRY, Visitor},
    runtime::{Execution, Failure, Phase, Stamp},
};

pub(super) struct Peer {
    pub(super) process: usize,
    pub(super) port: u16,
    pub(super) connection: Arc<Connection>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The follower's may start a little earlier than this one.
    execution: Option<Arc<Execution>>,
    phase: Phase,
    reply: Option<Result<ByteBuf, SentError>>,
    handover: Option<Handover>,
    ending: Option<Result<Figures, (Stamp, SentError)>>,
    loss: Option<SentError>,
    /// Those that it has yet to deal with, by their numbers.
    inquiries: HashMap<u64, Inquiry>,
    figures: Option<Figures>,
}

impl State {
    fn has_ended(&self) -> bool {
        self.ending.is_some() || self.loss.is_some()
    }
}

impl Peer {
    pub(super) fn welcome(visitor: Visitor) -> Arc<Self> {
        let (process, port, (state, changed)) = (visitor.process, visitor.port, Default::default());
        Arc::new(Self { process, port, connection: visitor.welcome(), state, changed })
    }

    pub(super) fn listen(self: &Arc<Self>, endpoint: &Arc<Endpoint>, control: &Arc<Control>) {
        let (peer, own, control) = (Arc::clone(self), Arc::clone(endpoint), Arc::clone(control));
        let listen = move || loop {
            match peer.connection.receive() {
                Ok(report) => report.into_iter().for_each(|report| peer.take(report, &control)),
                Err(cause) => return peer.lose(&own.lost(peer.process, cause)),
            }
        };
        if let Err(cause) = thread::Builder::new().name("hurtig-control".into()).spawn(listen) {
            self.lose(&endpoint.lost(self.process, cause));
        }
    }

    fn take(&self, report: Report, control: &Control) {
        match report {
            Report::Reply(reply) => self.update(|state| state.reply = Some(reply)),
            Report::Reached(phase) => self.update(|state| state.phase = phase),
            Report::Ended(ending) => self.update(|state| state.ending = Some(ending)),
            Report::Confirmed => self.update(|state| {
                state
                    .execution
                    .iter()
                    .for_each(|own| own.steer(|own| own.follower_has_confirmed()));
            }),
            Report::Passed(handover) => self.update(|state| {
                let had_finished = state.handover.insert(handover).had_finished;
                let count =
                    |own: &Arc<Execution>| own.steer(|own| own.count_snapshot(had_finished));
                state.execution.iter().for_each(count);
            }),
            Report::Sample(sample) => {
                if let Some(board) = control.board() {
                    board.add(sample);
                }
            }
            Report::Figures(figures) => lock(&self.state).figures = Some(figures),
            Report::Finding(number, finding) => {
                let inquiry = lock(&self.state).inquiries.remove(&number);
                if let Some((inquiry, finding)) = inquiry.zip(finding) {
                    inquiry.answers.send(finding.map_err(Into::into)).ok();
                }
            }
            Report::Signalled(stop) => control.stop_for_another(stop),
            Report::Cancelled => control.cancel(),
            Report::Request { savepoint, then } => {
                let connection = Arc::clone(&self.connection);
                let reply = move |answer: Answer| {
                    let answer = answer.map(|(number, path)| (number, path.map(Into::into)));
                    connection.send(&Order::Answer(answer.map_err(|error| (&error).into())));
                };
                control.submit(
                    Request { savepoint: savepoint.map(Into::into), then },
                    Box::new(reply),
                    true,
                );
            }
        }
    }

    fn lose(&self, error: &Error) {
        self.connection.close();
        self.update(|state| state.loss = state.loss.take().or_else(|| Some(error.into())));
    }

    pub(super) fn attach(&self, execution: &Arc<Execution>) {
        self.update(|state| state.execution = Some(Arc::clone(execution)));
    }

    /// Changes the state, and lets the execution know what follows from it.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        if state.has_ended() {
            state.inquiries.clear();
        }
        if let Some(execution) = &state.execution {
            execution.steer(|barriers| barriers.follower_has_reached(self.process, state.phase));
            self.trouble(&state).into_iter().for_each(|error| execution.abort(error));
        }
        self.changed.notify_all();
    }

    /// Why the attempt cannot go on. If the follower has an error of its own, that takes its place
    /// in the end.
    fn trouble(&self, state: &State) -> Option<Error> {
        match &state.ending {
            Some(Ok(_)) => None,
            Some(Err((_, error))) if error.kind() == ErrorKind::Disconnected => {
                Some(error.clone().into())
            }
            Some(Err(_)) => Some(Error::new(ErrorKind::Disconnected, "another process has failed")),
            None => state.loss.clone().map(Into::into),
        }
    }

    pub(super) fn has_trouble(&self) -> bool {
        self.trouble(&lock(&self.state)).is_some()
    }

    pub(super) fn is_lost(&self) -> bool {
        lock(&self.state).loss.is_some()
    }

    pub(super) fn post(&self, inquiry: &Inquiry, patience: Option<Duration>) {
        let (mut state, number) = (lock(&self.state), random());
        if state.execution.is_some() && !state.has_ended() {
            state.inquiries.retain(|_, own| own.is_awaited());
            state.inquiries.insert(number, inquiry.clone());
            drop(state);
            let (operator, question) = (inquiry.operator, inquiry.question.clone());
            let inquiry = messages::Inquiry { operator, question, patience };
            self.connection.send(&Order::Inquire(number, inquiry));
        }
    }

    /// None once it has sent its last ones.
    pub(super) fn take_figures(&self) -> Option<Figures> {
        let mut state = lock(&self.state);
        state.figures.take().filter(|_| state.ending.is_none())
    }

    pub(super) fn take_handover(&self) -> Option<Handover> {
        lock(&self.state).handover.take()
    }

    /// A follower that misses the deadline counts as lost.
    pub(super) fn reply<T: DeserializeOwned>(
        &self,
        control: &Control,
        deadline: Option<Instant>,
    ) -> Result<T, Error> {
        let is_late = || deadline.is_some_and(|time| time <= Instant::now());
        let reply =
            self.wait_for(|state| state.reply.take(), || is_late() || control.is_cancelled());
        match reply? {
            Some(reply) => codec::decode(&reply.map_err(|error| self.blame(error))?),
            None if control.is_cancelled() => Err(cancelled()),
            None => {
                let problem = format!("process {} has not written its share in time", self.process);
                let error = Error::new(ErrorKind::Disconnected, problem);
                self.lose(&error);
                Err(error)
            }
        }
    }

    /// Waits until its workers have ended.
    pub(super) fn ending(&self) -> Result<Figures, Failure> {
        let take = |state: &mut State| {
            let ending = state.ending.as_mut()?;
            Some(ending.as_mut().map(std::mem::take).map_err(|failure| failure.clone()))
        };
        let ending = self.wait_for(take, || false).map_err(|loss| (Stamp::default(), loss))?;
        let ending = ending.expect("the wait has no limit");
        ending.map_err(|(position, error)| (position, self.blame(error)))
    }

    pub(super) fn wait_for_hang_up(&self, deadline: Instant) {
        self.wait_for(|_| None::<()>, || deadline <= Instant::now()).ok();
        self.connection.close();
    }

    fn blame(&self, error: SentError) -> Error {
        match error.kind() {
            ErrorKind::Disconnected => error.into(),
            _ => Error::from(error).with_note(format!("that was in process {}", self.process)),
        }
    }

    /// Returns `None` if `is_too_long` first.
    fn wait_for<T>(
        &self,
        mut find: impl FnMut(&mut State) -> Option<T>,
        is_too_long: impl Fn() -> bool,
    ) -> Result<Option<T>, Error> {
        loop {
            let mut state = lock(&self.state);
            match (find(&mut state), &state.loss) {
                (Some(found), _) => return Ok(Some(found)),
                (None, Some(loss)) => return Err(loss.clone().into()),
                (None, None) => drop(self.changed.wait_timeout(state, RETRY)),
            }
            if is_too_long() {
                return Ok(find(&mut lock(&self.state)));
            }
        }
    }
}
