//! How other threads reach a running job, whichever attempt it is on.

use std::{
    collections::VecDeque,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc::channel},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::Attempt;
use crate::{
    basics::{
        error::{Error, ErrorKind},
        lock::lock,
    },
    flow::TaskStatus,
    functions::{JobInfo, accumulator::Accumulators},
    monitor::{Answer, Board, JobState, News, Reply, Request},
};

#[derive(Default)]
pub(in crate::api) struct Control {
    state: Mutex<State>,
    changed: Condvar,
    signals: StopSignals,
    board: Option<Arc<Board>>,
}

/// What reaches a sink that keeps the supervisor waiting.
#[derive(Clone, Default)]
pub(super) struct StopSignals {
    pub(super) cancel: Arc<TaskStatus>,
    pub(super) stop: Arc<TaskStatus>,
}

#[derive(Default)]
struct State {
    attempt: Option<Attempt>,
    /// Each with whether it has come from another process.
    requests: VecDeque<(Request, Reply, bool)>,
    is_cancelled: bool,
    /// What a signal to this process asks for, and one to another.
    own_stop: Option<Stop>,
    other_stop: Option<Stop>,
    is_closed: bool,
}

/// Both begin with a checkpoint, and differ only in a cluster.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Stop {
    /// This process is being moved or restarted, and the others wait for it.
    Leave,
    End,
}

impl Control {
    pub(super) fn new(board: Option<Arc<Board>>) -> Self {
        Self { board, ..Self::default() }
    }

    pub(super) fn board(&self) -> Option<&Arc<Board>> {
        self.board.as_ref()
    }

    /// Tells the monitor, if there is one.
    pub(super) fn note(&self, news: News<'_>) {
        if let Some(board) = &self.board {
            board.note(news);
        }
    }

    pub(in crate::api) fn cancel(&self) {
        self.note(News::Enters(JobState::Cancelling));
        self.tell(|state| state.is_cancelled = true).inspect(|attempt| attempt.execution.cancel());
        self.signals.cancel.halt();
        self.signals.stop.halt();
    }

    pub(super) fn signals(&self) -> StopSignals {
        self.signals.clone()
    }

    /// Waits until the job has answered.
    pub(in crate::api) fn request(&self, request: Request) -> Answer {
        let (reply, answer) = channel();
        self.submit(request, Box::new(move |answer| drop(reply.send(answer))), false);
        answer.recv().unwrap_or_else(|_| Err(ended()))
    }

    /// If the job ends first, `reply` is dropped.
    pub(super) fn submit(&self, request: Request, reply: Reply, is_remote: bool) {
        self.tell(|state| {
            state.requests.extend((!state.is_closed).then_some((request, reply, is_remote)))
        });
    }

    /// Returns false if the job has ended, or has been asked before.
    pub(super) fn ask_to_stop(&self, stop: Stop) -> bool {
        let mut is_news = false;
        self.signals.stop.halt();
        self.tell(|state| is_news = state.own_stop.replace(stop).is_none() && !state.is_closed);
        is_news
    }

    pub(super) fn stop_for_another(&self, stop: Stop) {
        if stop == Stop::End {
            self.signals.stop.halt();
        }
        self.tell(|state| state.other_stop = state.other_stop.max(Some(stop)));
    }

    pub(in crate::api) fn info(&self) -> Option<Arc<JobInfo>> {
        self.state().attempt.as_ref().map(|attempt| Arc::clone(&attempt.info))
    }

    /// The latest one, in the process that leads.
    pub(super) fn attempt(&self) -> Option<Attempt> {
        self.state().attempt.clone().filter(|own| own.info.placement.process == 0)
    }

    /// `None` unless an attempt is running.
    pub(in crate::api) fn live_accumulators(&self) -> Option<Accumulators> {
        let attempt = self.attempt()?;
        attempt.gather_accumulators(None).then(|| attempt.info.merge_accumulators())
    }

    /// The supervisor holds the execution's lock while it takes ours, so this must not do the reverse.
    fn tell(&self, change: impl FnOnce(&mut State)) -> Option<Attempt> {
        let mut state = self.state();
        change(&mut state);
        self.changed.notify_all();
        let attempt = state.attempt.clone();
        drop(state);
        attempt.inspect(|attempt| attempt.execution.steer(|_| ()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

/// The supervisor's side.
impl Control {
    pub(super) fn show(&self, attempt: &Attempt) {
        let mut state = self.state();
        state.attempt = Some(attempt.clone());
        let is_cancelled = state.is_cancelled;
        drop(state);
        if is_cancelled {
            attempt.execution.cancel();
        }
    }

    pub(super) fn own_stop(&self) -> Option<Stop> {
        self.state().own_stop
    }

    pub(super) fn stop(&self) -> Option<Stop> {
        let state = self.state();
        state.own_stop.max(state.other_stop)
    }

    /// Whether this process should start no further attempt.
    pub(super) fn is_ending(&self) -> bool {
        let state = self.state();
        state.is_cancelled || state.own_stop.is_some() || state.other_stop == Some(Stop::End)
    }

    /// After an attempt, those that wanted to leave have, and those that asked have been turned down.
    pub(super) fn forget_others(&self) {
        let mut state = self.state();
        state.other_stop.take_if(|stop| *stop == Stop::Leave);
        state.requests.retain(|(.., is_remote)| !is_remote);
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.state().is_cancelled
    }

    pub(super) fn has_request(&self) -> bool {
        !self.state().requests.is_empty()
    }

    pub(super) fn next_request(&self) -> Option<(Request, Reply)> {
        self.state().requests.pop_front().map(|(request, reply, _)| (request, reply))
    }

    /// Returns false if the job is cancelled or stopped meanwhile.
    pub(super) fn sleep(&self, time: Duration) -> bool {
        let is_wanted = |state: &mut State| !state.is_cancelled && state.own_stop.is_none();
        let waited = self.changed.wait_timeout_while(self.state(), time, is_wanted);
        is_wanted(&mut waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    /// Turns all requests down, and lets go of the attempt.
    pub(super) fn close(&self) {
        let mut state = self.state();
        (state.is_closed, state.attempt) = (true, None);
        state.requests.clear();
    }
}

pub(super) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the job was cancelled")
}

pub(super) fn ended() -> Error {
    Error::new(ErrorKind::Cancelled, "the job has ended or failed, so there is no checkpoint")
}
