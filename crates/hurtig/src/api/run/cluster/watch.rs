//! A follower's share of one attempt: it runs the workers, and reports on them.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    thread,
};

use super::{
    follower::{Briefed, reply},
    messages::{Handover, Inquiry, Order, Report},
};
use crate::{
    api::run::{Attempt, Control, Prepared, Sinks},
    basics::{
        error::{Error, ErrorKind},
        ids::CheckpointId,
        lock::lock,
    },
    checkpoint::{Destination, Sharing},
    flow::{Question, Task},
    functions::JobInfo,
    monitor::{self, JobState, News, Reply, Request},
    network::{Connection, Endpoint},
    runtime::{Barriers, Execution, Peers, Phase, Stamp},
    storage::Location,
    store::{Layer, SegmentInfo},
};

pub(super) struct Watch<'a> {
    pub(super) connection: &'a Connection,
    job: &'a Prepared,
    sinks: &'a Sinks,
    control: &'a Control,
    info: Arc<JobInfo>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    execution: Option<Arc<Execution>>,
    is_aborted: bool,
    /// Those of the last snapshots.
    layers: Vec<Layer>,
    /// For the requests that have gone to process 0.
    replies: VecDeque<Reply>,
}

impl<'a> Watch<'a> {
    pub(super) fn new(
        connection: &'a Connection,
        (job, sinks): (&'a Prepared, &'a Sinks),
        control: &'a Control,
        briefed: &Briefed,
    ) -> Self {
        let info = Arc::clone(&briefed.info);
        Self { connection, job, sinks, control, info, state: Mutex::default() }
    }

    pub(super) fn run(&self, endpoint: &Arc<Endpoint>, briefed: Briefed, ports: &[u16]) {
        let Briefed { start, info, operators } = briefed;
        let mesh = endpoint.mesh(info.attempt_id, ports, || lock(&self.state).is_aborted);
        let peers = mesh.map(|mesh| Some(Peers { endpoint: Arc::clone(endpoint), mesh }));
        let attempt = self.job.launch((info, operators), &start, CheckpointId::FIRST, peers);
        drop(start);
        let execution = &attempt.execution;
        let mut state = lock(&self.state);
        state.execution = Some(Arc::clone(execution));
        state.is_aborted.then(|| execution.abort(aborted()));
        drop(state);
        self.control.show(&attempt);
        thread::scope(|scope| {
            let deliver = |sample| self.connection.send(&Report::Sample(sample));
            let sample = move || monitor::sample(execution, &self.info, deliver);
            let sampler = thread::Builder::new().name("hurtig-sampler".into());
            if let Some(Err(cause)) =
                self.job.is_monitored.then(|| sampler.spawn_scoped(scope, sample))
            {
                execution.abort(Error::io("cannot start a thread", cause));
            }
            self.watch(execution);
        });
        self.control.note(News::Enters(JobState::Restarting));

        let figures = || Task::contain(|| Ok(self.info.export_figures()?));
        let ending =
            execution.wait().and_then(|()| figures().map_err(|own| (Stamp::default(), own)));
        let sendable =
            |(position, error)| (position, (&self.job.cache.name_originals(error)).into());
        self.info.scratch.remove();
        self.connection.send(&Report::Ended(ending.map_err(sendable)));
    }

    fn watch(&self, execution: &Execution) {
        let (mut phase, mut passed, mut stop) = (Phase::Starting, None, None);
        loop {
            let has_news = |barriers: &Barriers| {
                barriers.phase() != phase
                    || barriers.passed().is_some_and(|own| Some(own) != passed)
                    || self.control.has_request()
                    || self.control.own_stop() != stop
            };
            let has_ended = execution.ends_before(None, has_news);
            let (now, barrier, had_finished) =
                execution.steer(|own| (own.phase(), own.passed(), own.had_all_finished()));
            if std::mem::replace(&mut phase, now) != now {
                (now >= Phase::Ready).then(|| self.info.forget_restored());
                self.control.note(News::Enters(JobState::Running));
                self.connection.send(&Report::Reached(now));
            }
            if has_ended {
                return;
            }
            if barrier.is_some() && std::mem::replace(&mut passed, barrier) != barrier {
                self.info.awaits_checkpoint.store(false, Relaxed);
                self.hand_over(had_finished).unwrap_or_else(|error| execution.abort(error));
            }
            if let Some((Request { savepoint, then }, reply)) = self.control.next_request() {
                lock(&self.state).replies.push_back(reply);
                self.connection
                    .send(&Report::Request { savepoint: savepoint.map(Into::into), then });
            }
            if let Some(signal) = self.control.own_stop().filter(|&own| Some(own) != stop) {
                stop = Some(signal);
                self.connection.send(&Report::Signalled(signal));
            }
        }
    }

    fn hand_over(&self, had_finished: bool) -> Result<(), Error> {
        let (snapshots, layers) = Task::contain(|| Ok(self.info.export_snapshots()?))?;
        let transactions = self.sinks.hand_over(self.info.attempt_id)?;
        lock(&self.state).layers = layers;
        self.connection.send(&Report::Passed(Handover { had_finished, snapshots, transactions }));
        Ok(())
    }

    /// Returns the order if it is not about the attempt.
    pub(super) fn obey(&self, order: Order) -> Option<Order> {
        // Orders that need it come only after it has reported.
        let (execution, connection) = (lock(&self.state).execution.clone(), self.connection);
        match order {
            Order::Barrier { round, barrier, holds } => {
                self.info.awaits_checkpoint.store(true, Relaxed);
                execution?.steer(|barriers| barriers.set(round, barrier, holds));
                connection.send(&Report::Confirmed);
            }
            Order::Place(destination) => reply(connection, self.place(&destination, &*execution?)),
            Order::Step(step) => step.take(&*execution?),
            Order::CountActivity => {
                reply(connection, Ok(execution.map_or(0, |own| own.reads()) + self.info.alarms()));
            }
            Order::Answer(answer) => {
                let answer = answer.map(|(number, path)| (number, path.map(Into::into)));
                lock(&self.state).replies.pop_front()?(answer.map_err(Into::into));
            }
            Order::Abort => self.abort(),
            other => return Some(other),
        }
        None
    }

    /// It waits for the operators, so it has a thread of its own.
    pub(super) fn answer(&self, number: u64, Inquiry { operator, question, patience }: Inquiry) {
        let (execution, info) = (lock(&self.state).execution.clone(), Arc::clone(&self.info));
        let attempt =
            execution.map(|execution| Attempt { execution, info, followers: Arc::default() });
        let wants_figures = matches!(question, Question::Accumulators);
        let mut finding = attempt.and_then(|own| own.inquire(operator, question, patience).ok());
        match wants_figures.then(|| Task::contain(|| Ok(self.info.export_figures()?))) {
            Some(Ok(figures)) => self.connection.send(&Report::Figures(figures)),
            Some(Err(error)) => finding = Some(Err(error)),
            None => {}
        }
        let finding = finding.map(|own| own.map_err(|error| (&error).into()));
        self.connection.send(&Report::Finding(number, finding));
    }

    fn place(&self, to: &Destination, execution: &Execution) -> Result<Vec<SegmentInfo>, Error> {
        let layers = lock(&self.state).layers.clone();
        let placed = to.place(&Location::new(&to.folder, &self.info.config)?, &layers)?;
        placed.sync().inspect_err(|error| {
            // The next checkpoint would link to the same file, and sync it again.
            if to.sharing == Sharing::Link {
                execution.abort(Error::new(error.kind(), error));
            }
        })?;
        Ok(placed.segments)
    }

    pub(super) fn abort(&self) {
        let mut state = lock(&self.state);
        state.is_aborted = true;
        state.execution.iter().for_each(|execution| execution.abort(aborted()));
    }
}

fn aborted() -> Error {
    Error::new(ErrorKind::Disconnected, "process 0 has ended the attempt")
}
