//! Questions for a running task, which answers them between two batches. They need no round, so an
//! idle job stays idle, and one that is stuck elsewhere still answers.

use std::{
    mem,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc::Sender,
    },
    task::Waker,
    time::Instant,
};

use serde::{Deserialize, Serialize};

use crate::basics::{error::Error, lock::lock};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    /// It hands them in to the job, and says nothing.
    Accumulators,
    /// The state and timers of the key that a person has typed. Only its owner answers.
    Key(String),
    /// The first instance answers, since all have the same.
    BroadcastState,
}

/// It is dropped once it has been dealt with, or cannot be.
#[derive(Clone)]
pub(crate) struct Inquiry {
    /// A stage and a place in its chain. Without them, every operator is asked.
    pub(crate) operator: Option<(usize, usize)>,
    pub(crate) question: Question,
    /// After this nobody waits for the answer.
    pub(crate) deadline: Option<Instant>,
    pub(crate) answers: Sender<Result<String, Error>>,
}

#[derive(Default)]
pub(crate) struct Mailbox {
    has_mail: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    inquiries: Vec<Inquiry>,
    /// While the task runs.
    waker: Option<Waker>,
}

impl Inquiry {
    pub(crate) fn is_awaited(&self) -> bool {
        self.deadline.is_none_or(|time| Instant::now() < time)
    }
}

impl Mailbox {
    pub(crate) fn open(&self, waker: &Waker) {
        lock(&self.state).waker = Some(waker.clone());
    }

    pub(crate) fn close(&self) {
        *lock(&self.state) = State::default();
    }

    pub(crate) fn post(&self, inquiry: &Inquiry) {
        let State { inquiries, waker: Some(waker) } = &mut *lock(&self.state) else { return };
        inquiries.retain(Inquiry::is_awaited);
        inquiries.push(inquiry.clone());
        self.has_mail.store(true, Ordering::SeqCst);
        waker.wake_by_ref();
    }

    #[inline]
    pub(crate) fn take(&self) -> Vec<Inquiry> {
        if self.has_mail.load(Ordering::SeqCst) && self.has_mail.swap(false, Ordering::SeqCst) {
            return mem::take(&mut lock(&self.state).inquiries);
        }
        Vec::new()
    }
}
