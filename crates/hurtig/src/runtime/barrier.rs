//! How all stage instances agree on the point at which to take their snapshots.
//!
//! At the end of a round, an instance has had all input of that round and none of the next. So a
//! *barrier* is just a round that nobody has ended yet: when each has taken its snapshot at the end
//! of that round, every record is either in all of them or in none.
//!
//! Instances that have finished keep going through rounds, so that they are in every checkpoint.
//!
//! In a cluster, process 0 knows only its own instances' rounds. But no source anywhere gets more
//! than a few rounds ahead of them. So it chooses a round beyond that, and its instances end no
//! further round until the other processes have confirmed the choice.

use std::{task::Waker, time::Instant};

use serde::{Deserialize, Serialize};

use super::{Execution, chain::Chain, link::Link, pace::ROUNDS_IN_FLIGHT, stamp::Round};
use crate::{
    basics::{ids::CheckpointId, time::Timestamp},
    flow::Barrier,
};

/// How far all instances of a process have come.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Phase {
    #[default]
    Starting,
    Opened,
    Ready,
    Finished,
}

#[derive(Default)]
pub(crate) struct Barriers {
    /// How many instances have yet to end a round, to take data, to finish, and to take their
    /// snapshots.
    unopened: usize,
    unready: usize,
    unfinished: usize,
    missing: usize,
    instances: usize,
    /// In process 0: the others, and how many have yet to confirm the barrier.
    followers: Vec<Phase>,
    unconfirmed: usize,
    /// No instance has ended a later round.
    pub(super) latest_round: Round,
    current: Option<(Round, Barrier)>,
    /// Whether the instances wait after their snapshots.
    is_holding: bool,
    /// From then on, no instance ends a further round.
    stall_at: Option<Instant>,
    had_finished: bool,
    pub(super) is_dismissed: bool,
    completed: Option<CheckpointId>,
    /// A round that a worker has yet to ask for.
    pub(super) wanted: Option<Round>,
    pub(super) wakers: Vec<Waker>,
}

impl Barriers {
    pub(super) fn new(instances: usize, followers: usize) -> Self {
        Self {
            followers: vec![Phase::Starting; followers],
            unopened: instances,
            unready: instances,
            unfinished: instances,
            instances,
            ..Self::default()
        }
    }

    pub(crate) fn phase(&self) -> Phase {
        let own = match (self.unopened, self.unready, self.unfinished) {
            (0, 0, 0) => Phase::Finished,
            (0, 0, _) => Phase::Ready,
            (0, ..) => Phase::Opened,
            _ => Phase::Starting,
        };
        self.followers.iter().copied().fold(own, Phase::min)
    }

    /// Whether every opener has run, except those that await a broadcast variable.
    pub(crate) fn has_all_opened(&self) -> bool {
        self.phase() >= Phase::Opened
    }

    /// Until then, input may be waiting for rules or variables, where no snapshot has it.
    pub(crate) fn is_ready(&self) -> bool {
        self.phase() >= Phase::Ready
    }

    pub(crate) fn has_all_finished(&self) -> bool {
        self.phase() == Phase::Finished
    }

    /// Whether all instances took their last snapshots after they had finished.
    pub(crate) fn had_all_finished(&self) -> bool {
        self.had_finished
    }

    pub(crate) fn has_all_snapshots(&self) -> bool {
        self.missing == 0
    }

    /// If it `holds`, nothing happens after the snapshots until `release` or `dismiss`.
    pub(crate) fn request(&mut self, barrier: Barrier, holds: bool) -> Round {
        let lead = if self.followers.is_empty() { 0 } else { ROUNDS_IN_FLIGHT };
        let round = self.latest_round + 1 + lead;
        self.set(round, barrier, holds);
        (self.wanted, self.unconfirmed) = (Some(round), self.followers.len());
        round
    }

    /// Takes the barrier that process 0 has chosen.
    pub(crate) fn set(&mut self, round: Round, barrier: Barrier, holds: bool) {
        self.current = Some((round, barrier));
        self.missing = self.instances + self.followers.len();
        (self.is_holding, self.had_finished) = (holds, true);
    }

    /// The barrier whose snapshots have all been taken.
    pub(crate) fn passed(&self) -> Option<Barrier> {
        self.current.filter(|_| self.has_all_snapshots()).map(|(_, barrier)| barrier)
    }

    pub(crate) fn follower_has_reached(&mut self, process: usize, phase: Phase) {
        self.followers[process - 1] = phase;
    }

    pub(crate) fn follower_has_confirmed(&mut self) {
        self.unconfirmed -= 1;
        if self.unconfirmed == 0 {
            self.wakers.iter().for_each(Waker::wake_by_ref);
        }
    }

    /// Counts the snapshot of an instance, or all those of a follower.
    pub(crate) fn count_snapshot(&mut self, had_finished: bool) {
        self.missing -= 1;
        self.had_finished &= had_finished;
    }

    /// Has the functions told, at the end of a round or of the hold.
    pub(crate) fn complete(&mut self, checkpoint: CheckpointId) {
        self.completed = Some(checkpoint);
        if !self.is_holding {
            self.want_round();
        }
    }

    pub(crate) fn release(&mut self) {
        self.is_holding = false;
        self.want_round();
        self.wakers.iter().for_each(Waker::wake_by_ref);
    }

    /// Has the job stand still from then on, or with `None` go on. Process 0 has every first instance,
    /// so the other processes stop within a few rounds.
    pub(crate) fn stall_at(&mut self, time: Option<Instant>) {
        if std::mem::replace(&mut self.stall_at, time).is_some_and(|own| own <= Instant::now()) {
            self.wakers.iter().for_each(Waker::wake_by_ref);
        }
    }

    fn may_end(&self, round: Round) -> bool {
        round <= self.latest_round
            || (self.unconfirmed == 0 && self.stall_at.is_none_or(|time| Instant::now() < time))
    }

    /// Has the instances that are held close their operators and end.
    pub(crate) fn dismiss(&mut self) {
        self.is_dismissed = true;
        self.wakers.iter().for_each(Waker::wake_by_ref);
    }

    fn want_round(&mut self) {
        self.wanted = self.wanted.max(Some(self.latest_round + 1));
    }
}

/// One instance's side of this.
#[derive(Default)]
pub(super) struct Participant {
    is_ready: bool,
    is_finished: bool,
    completed: Option<CheckpointId>,
}

impl Participant {
    /// Goes from the end of a round to the next. `input_watermarks` are `None` while any input is
    /// held back. Returns false when the instance's work is over.
    pub(super) fn next_round(
        &mut self,
        execution: &Execution,
        link: &Link,
        chain: &Chain<'_>,
        input_watermarks: Option<[Timestamp; 2]>,
    ) -> bool {
        if link.task.is_halted() {
            return false;
        }
        let becomes = |was: &mut bool, is: bool| usize::from(is && !std::mem::replace(was, true));
        let ready = becomes(&mut self.is_ready, input_watermarks.is_some());
        let finished = becomes(&mut self.is_finished, chain.is_finished());
        let only_barrier = execution.graph().only_barrier;
        let (mut barrier, mut holds) = (only_barrier.filter(|_| self.is_finished), false);
        let opened = usize::from(link.round() == 0);
        if only_barrier.is_none() || opened + ready > 0 {
            let mut completed = None;
            let mut end_round = |barriers: &mut Barriers| {
                if !barriers.may_end(link.round()) {
                    return false;
                }
                barriers.unopened -= opened;
                barriers.unready -= ready;
                barriers.unfinished -= if only_barrier.is_none() { finished } else { 0 };
                barriers.latest_round = barriers.latest_round.max(link.round());
                if let Some((_, own)) = barriers.current.filter(|(round, _)| *round == link.round())
                {
                    (barrier, holds) = (Some(own), barriers.is_holding);
                }
                completed = barriers.completed;
                true
            };
            let is_news = opened + ready + finished > 0;
            let is_back_pressured = &link.task.meter().is_back_pressured;
            is_back_pressured
                .during(|| chain.wait_until(|| execution.with_barriers(is_news, &mut end_round)));
            self.tell(chain, completed);
        }

        if let Some((barrier, input_watermarks)) = barrier.zip(input_watermarks) {
            chain.snapshot(barrier, input_watermarks);
            if only_barrier.is_some() || link.task.is_halted() {
                return false;
            }
            execution.with_barriers(true, |barriers| barriers.count_snapshot(self.is_finished));
        }
        link.next_round();
        !holds || self.hold(execution, link, chain, barrier)
    }

    fn hold(
        &mut self,
        execution: &Execution,
        link: &Link,
        chain: &Chain<'_>,
        own: Option<Barrier>,
    ) -> bool {
        let (mut is_dismissed, mut completed) = (false, None);
        link.wait_until(|| {
            chain.answer();
            execution.with_barriers(false, |barriers| {
                (is_dismissed, completed) = (barriers.is_dismissed, barriers.completed);
                let is_held = barriers.is_holding && barriers.current.map(|(_, held)| held) == own;
                is_dismissed || !is_held || link.task.is_halted()
            })
        });
        self.tell(chain, completed);
        !is_dismissed
    }

    fn tell(&mut self, chain: &Chain<'_>, completed: Option<CheckpointId>) {
        if let Some(checkpoint) = completed.filter(|_| completed > self.completed) {
            self.completed = completed;
            chain.checkpoint_complete(checkpoint);
        }
    }
}
