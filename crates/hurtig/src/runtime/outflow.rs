//! Lets a stage that emits all it has held, in one call, do so over many rounds.
//!
//! Parts would not do: all of one instance's sort before any of the next one's, so the instances would
//! take turns. Here each ends a round whenever it has filled one, at a source's pace. No barrier can fall
//! in those rounds, since a job takes no checkpoint before such a stage has finished.

use std::{
    cell::{Cell, RefCell},
    time::Instant,
};

use super::{
    link::Link,
    pace::{Pace, ROUNDS_IN_FLIGHT},
};

/// Operators pass whole batches on, so a smaller round would be no smaller.
const FIRST_SIZE: usize = 1_024;

pub(super) struct Outflow {
    /// While the stage emits like this: when the present round began.
    since: Cell<Option<Instant>>,
    /// It lasts through the supersteps.
    pace: RefCell<Pace>,
}

impl Outflow {
    pub(super) fn new(workers: usize) -> Self {
        Self {
            since: Cell::new(None),
            pace: RefCell::new(Pace::new(workers).starting_at(FIRST_SIZE)),
        }
    }

    /// How many records fill a round.
    pub(super) fn round_size(&self) -> Option<usize> {
        self.since.get().map(|_| self.pace.borrow().size())
    }
}

impl Link {
    /// All the stage's input must have ended. Round 0 is left alone, since its end says that a stage has opened.
    pub(super) fn flow_out<R>(&self, emit: impl FnOnce() -> R) -> R {
        self.outflow.since.set((self.round() > 0).then(Instant::now));
        let result = emit();
        self.outflow.since.set(None);
        result
    }

    /// Returns false unless the stage is flowing out.
    pub(super) fn flow_on(&self) -> bool {
        let (Outflow { since, pace }, rounds) = (&self.outflow, &self.rounds);
        let Some(started) = since.get() else { return false };
        pace.borrow_mut().started(self.round(), started, true);
        rounds.want(self.round() + 1);
        self.task.meter().is_back_pressured.during(|| {
            self.next_round();
            let needed = (self.round() + 1).saturating_sub(ROUNDS_IN_FLIGHT);
            self.wait_until(|| self.task.is_halted() || rounds.completed() >= needed);
        });
        let now = Instant::now();
        pace.borrow_mut().observe(rounds.completed(), rounds.overflows(&[]), now);
        since.set(Some(now));
        self.take_turn();
        true
    }
}
