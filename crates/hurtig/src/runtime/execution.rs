//! One run of a graph: starting its workers, stopping them, and waiting for the outcome.

use std::{
    io,
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    task::Waker,
    thread::{JoinHandle, Thread},
    time::{Duration, Instant},
};

use super::{
    Barriers, Graph, Meters, Peers,
    stamp::{Round, Stamp},
    threads,
    wire::Traffic,
};
use crate::{
    basics::{
        error::{Error, ErrorKind},
        lock::lock,
        placement::Placement,
    },
    network::Connection,
};

/// How long a failure waits for earlier work, which might fail too.
const EARLIER_WORK: Duration = Duration::from_millis(500);

/// How long callbacks have to return, and operators to close, before their threads are abandoned.
const AFTER_CANCEL: Duration = Duration::from_millis(800);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

/// An error, with its place in the order of all work.
pub(crate) type Failure = (Stamp, Error);

pub(crate) struct Execution {
    graph: Graph,
    /// To the other processes.
    connections: Vec<Arc<Connection>>,
    pub(super) traffic: Arc<Traffic>,
    meters: Meters,
    stopped: AtomicBool,
    /// How many times a source has read something.
    reads: AtomicU64,
    tick_requested: AtomicBool,
    round_requested: AtomicBool,
    is_draining: AtomicBool,
    is_dismissed: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    threads: Vec<Thread>,
    running: usize,
    is_ticking: bool,
    barriers: Barriers,
    sources: Vec<Waker>,
    failure: Option<Failure>,
    stop_at: Option<Instant>,
    abandon_at: Option<Instant>,
}

impl Execution {
    /// With an error in place of the `peers`, the execution has failed from the start.
    pub(crate) fn start(graph: Graph, peers: Result<Option<Peers>, Error>) -> Arc<Self> {
        let meters = Meters::of(&graph);
        let own = meters.iter().count();
        let Placement { process, processes, .. } = graph.placement;
        let barriers = Barriers::new(own, if process == 0 { processes - 1 } else { 0 });
        if graph.placement.is_cluster() {
            graph.alignments.iter().for_each(|alignment| alignment.lock().start_bulletins());
        }
        let meshes = peers.iter().flatten().map(|peers| &peers.mesh);
        let execution = Arc::new(Self {
            connections: meshes.flatten().flatten().cloned().collect(),
            graph,
            meters,
            traffic: Arc::default(),
            stopped: AtomicBool::new(false),
            reads: AtomicU64::new(0),
            tick_requested: AtomicBool::new(false),
            round_requested: AtomicBool::new(false),
            is_draining: AtomicBool::new(false),
            is_dismissed: AtomicBool::new(false),
            state: Mutex::new(State { barriers, ..State::default() }),
            changed: Condvar::new(),
        });
        if let Err(error) = peers.and_then(|peers| threads::start(&execution, peers)) {
            execution.abort(error);
        }
        execution
    }

    pub(super) fn add_worker(
        &self,
        spawn: impl FnOnce() -> io::Result<JoinHandle<()>>,
    ) -> io::Result<()> {
        let mut state = self.state();
        state.threads.push(spawn()?.thread().clone());
        state.running += 1;
        Ok(())
    }

    pub(super) fn end_worker(&self) {
        let mut state = self.state();
        state.running -= 1;
        if state.running == 0 && self.graph.placement.is_cluster() {
            self.traffic.log(state.barriers.latest_round + 1);
        }
        self.changed.notify_all();
    }

    pub(crate) fn cancel(&self) {
        self.abort(Error::new(ErrorKind::Cancelled, "the job was cancelled"));
        let mut state = self.state();
        state.abandon_at = state.abandon_at.min(Some(Instant::now() + AFTER_CANCEL));
        self.changed.notify_all();
    }

    /// Waits until this process's workers have ended, and returns their outcome.
    pub(crate) fn wait(&self) -> Result<(), Failure> {
        self.wait_for_end(None, |_| false);
        let failure = self.state().failure.take();
        failure.map_or(Ok(()), |(position, error)| Err((position, self.name_stuck(error))))
    }

    /// Returns true if the job ends before `until` has come, and before `is_enough`.
    pub(crate) fn ends_before(
        &self,
        until: Option<Instant>,
        is_enough: impl Fn(&Barriers) -> bool,
    ) -> bool {
        self.wait_for_end(until, |state| is_enough(&state.barriers))
    }

    /// Lets the job's supervisor read or change the barriers, and has it look at its conditions.
    pub(crate) fn steer<R>(&self, steer: impl FnOnce(&mut Barriers) -> R) -> R {
        let mut state = self.state();
        let result = steer(&mut state.barriers);
        if state.barriers.wanted.is_some() {
            self.round_requested.store(true, Ordering::SeqCst);
            state.threads.iter().take(1).for_each(Thread::unpark);
        }
        if state.barriers.is_dismissed && !self.is_dismissed.swap(true, Ordering::SeqCst) {
            state.threads.iter().for_each(Thread::unpark);
        }
        self.changed.notify_all();
        result
    }

    /// Has the sources end as if their input had.
    pub(crate) fn drain(&self) {
        self.is_draining.store(true, Ordering::SeqCst);
        self.wake_sources();
    }

    pub(crate) fn reads(&self) -> u64 {
        self.reads.load(Ordering::SeqCst)
    }

    /// Waits until the sources have nothing to read, and all that they have read has had its full
    /// effect. Returns false if the job ends instead.
    ///
    /// A round goes through the whole job, so one in which no source reads anything shows that. It
    /// takes two, because the first may have begun before the call.
    pub(crate) fn settle(&self) -> bool {
        let mut quiet_ticks = 0;
        while quiet_ticks < 2 {
            let reads = self.reads();
            if !self.tick() {
                return false;
            }
            quiet_ticks = if self.reads() == reads { quiet_ticks + 1 } else { 0 };
        }
        true
    }

    /// Waits for a round to get through the job. Returns false if the job ends instead.
    fn tick(&self) -> bool {
        let mut state = self.state();
        state.is_ticking = true;
        self.tick_requested.store(true, Ordering::SeqCst);
        state.threads.iter().take(1).for_each(Thread::unpark);
        drop(state);
        !self.wait_for_end(None, |state| !state.is_ticking)
    }

    /// Returns false if the time is up, or `is_enough`, before the job has ended.
    fn wait_for_end(&self, until: Option<Instant>, is_enough: impl Fn(&State) -> bool) -> bool {
        let mut state = self.state();
        loop {
            let now = Instant::now();
            if state.running == 0 || state.abandon_at.is_some_and(|time| time <= now) {
                return true;
            }
            if state.stop_at.take_if(|time| *time <= now).is_some() {
                drop(state);
                self.stop();
                state = self.state();
                continue;
            }
            if until.is_some_and(|time| time <= now)
                || (is_enough(&state) && state.failure.is_none())
            {
                return false;
            }
            let next = [until, state.stop_at, state.abandon_at].into_iter().flatten().min();
            let pause = next.map_or(Duration::MAX, |time| time - now);
            state =
                self.changed.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// `is_news` says that the supervisor may be waiting for the change.
    pub(super) fn with_barriers<R>(
        &self,
        is_news: bool,
        change: impl FnOnce(&mut Barriers) -> R,
    ) -> R {
        let result = change(&mut self.state().barriers);
        if is_news {
            self.changed.notify_all();
        }
        result
    }

    pub(super) fn take_wanted_round(&self) -> Option<Round> {
        let is_requested = self.round_requested.load(Ordering::SeqCst)
            && self.round_requested.swap(false, Ordering::SeqCst);
        is_requested.then(|| self.state().barriers.wanted.take())?
    }

    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::SeqCst)
    }

    pub(super) fn is_dismissed(&self) -> bool {
        self.is_dismissed.load(Ordering::SeqCst)
    }

    pub(super) fn add_source(&self, waker: &Waker) {
        self.state().sources.push(waker.clone());
    }

    pub(super) fn wake_sources(&self) {
        self.state().sources.iter().for_each(Waker::wake_by_ref);
    }

    pub(super) fn count_read(&self) {
        self.reads.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) fn take_tick_request(&self) -> bool {
        self.tick_requested.load(Ordering::SeqCst)
            && self.tick_requested.swap(false, Ordering::SeqCst)
    }

    pub(super) fn end_tick(&self) {
        self.state().is_ticking = false;
        self.changed.notify_all();
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    pub(crate) fn meters(&self) -> &Meters {
        &self.meters
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Acquire)
    }

    /// Records a failure. Until the job stops, one at an earlier position replaces it.
    pub(super) fn fail(&self, position: Stamp, error: Error) {
        let mut state = self.state();
        let replaces = |(first, _): &Failure| position < *first && !self.is_stopped();
        if state.failure.as_ref().is_none_or(replaces) {
            state.failure = Some((position, error));
            state.stop_at.get_or_insert(Instant::now() + EARLIER_WORK);
            self.changed.notify_all();
        }
    }

    /// Has every stage close its operators and end.
    pub(super) fn stop(&self) {
        self.meters.iter().for_each(|own| own.status.halt());
        self.stopped.store(true, Ordering::Release);
        self.meters.iter().for_each(|own| own.meter.mailbox.close());
        self.connections.iter().for_each(|connection| connection.close());
        let mut state = self.state();
        state.abandon_at.get_or_insert(Instant::now() + AFTER_FAILURE);
        state.threads.iter().for_each(Thread::unpark);
        self.changed.notify_all();
    }

    /// Stops the job with this error, unless it has one.
    pub(crate) fn abort(&self, error: Error) {
        self.state().failure.get_or_insert((Stamp::default(), error));
        self.stop();
    }

    fn name_stuck(&self, error: Error) -> Error {
        let stages = &self.graph.stages;
        match self
            .meters
            .iter()
            .find_map(|own| stages[own.stage].slot_names().nth(own.status.running()?))
        {
            Some(name) => error.with_note(format!(
                "operator `{name}` did not return from a callback, and its thread was left behind"
            )),
            None => error,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}
