//! The rounds of a stage whose head is asynchronous.
//!
//! Such a stage has work of its own after its input has ended, so like a source it takes only the
//! rounds that someone wants. It never holds a round up to wait for its results, so checkpoints get
//! through. Instead, the sources that feed it are not read while it is full.

use std::{cell::Cell, rc::Rc, task::Waker};

use super::{link::Link, pace::ROUNDS_IN_FLIGHT};
use crate::flow::Scheduler;

pub(super) struct Waiting {
    link: Rc<Link>,
    waker: Waker,
    is_full: Cell<bool>,
}

impl Waiting {
    pub(super) fn new(link: &Rc<Link>, waker: &Waker) -> Self {
        Self { link: Rc::clone(link), waker: waker.clone(), is_full: Cell::new(false) }
    }
}

/// Whether the stage may end its round. If not, it is woken when that may have changed.
pub(super) fn is_round_due(link: &Link) -> bool {
    let (rounds, round) = (&link.rounds, link.round());
    let is_due =
        rounds.is_wanted(round) && round < rounds.completed().saturating_add(ROUNDS_IN_FLIGHT);
    if !is_due {
        link.watch_progress();
    }
    is_due
}

impl Scheduler for Waiting {
    fn waker(&self) -> &Waker {
        &self.waker
    }

    fn wait(&self) {
        self.link.sleep(None);
    }

    fn has_begun(&self) -> bool {
        self.link.round() > 0
    }

    fn set_full(&self, is_full: bool) {
        if self.is_full.replace(is_full) != is_full {
            self.link.task.meter().is_full.set(is_full);
            self.link.rounds.announce_full(self.link.stage, is_full);
        }
    }

    fn give_way(&self) {
        self.link.rounds.announce_way(self.link.stage, self.link.round());
    }

    /// Only a later round is sure to sort after the other instance's output.
    fn has_way(&self) -> bool {
        let (rounds, round) = (&self.link.rounds, self.link.round());
        match rounds.way_given(self.link.stage) {
            Some(given) if round > given => return true,
            Some(given) => rounds.want(given + 1),
            None => self.link.watch_progress(),
        }
        false
    }
}
