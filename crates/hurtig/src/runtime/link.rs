//! A stage instance's connection to timely: its inbox, its outputs and its position.
//!
//! The position is the stamp of the earliest work that the instance may still do. It holds a
//! capability for no later than that, so timely's frontier bounds the positions of all.
//!
//! The capability is for the [shared](Stamp::shared) stamp. With a stamp for each sender, every
//! worker would have to count each sender's message to each receiver, at a cost of the cube of the
//! parallelism. So an instance's output is taken only once all others have finished their first
//! part of the same work. That is the one wait for later work, and it is safe, because a first part
//! needs nothing but its own input.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, VecDeque},
    rc::Rc,
    time::Instant,
};

use timely::{
    dataflow::{
        channels::pushers::Output,
        operators::{Capability, InputCapability},
    },
    scheduling::Activator,
};

use super::{
    fiber::Suspender,
    outflow::Outflow,
    parcel::{Arrival, Envelope, Parcel, Post},
    rounds::Rounds,
    spares::Spares,
    stamp::{Round, Stamp},
};
use crate::flow::{Shelf, Task};

/// How many parts an instance may have under way: one being consumed, and one waiting.
const PARTS_IN_FLIGHT: usize = 2;

pub(super) struct Link {
    pub(super) stage: usize,
    pub(super) instance: usize,
    pub(super) task: Rc<Task>,
    pub(super) rounds: Rc<Rounds>,
    pub(super) spares: Rc<Spares>,
    pub(super) shelf: Rc<Shelf>,
    pub(super) outflow: Outflow,
    activator: Activator,
    suspender: Suspender,
    alarm: Cell<Option<Instant>>,
    /// Never borrowed while the fiber is suspended.
    ports: RefCell<Ports>,
}

pub(super) struct Ports {
    /// By the position at which the instance will work on them.
    inbox: BTreeMap<Stamp, Vec<Arrival>>,
    frontier: Option<Stamp>,
    outputs: Vec<(Output<Stamp, Post>, Capability<Stamp>)>,
    position: Stamp,
    round: Round,
    /// For each part that may be under way, the stamp after it.
    parts: VecDeque<Stamp>,
}

impl Ports {
    pub(super) fn new(outputs: Vec<(Output<Stamp, Post>, Capability<Stamp>)>) -> Self {
        let (inbox, parts, position) = Default::default();
        Self { inbox, frontier: Some(Stamp::default()), outputs, position, round: 0, parts }
    }

    fn has_passed(&self, stamp: &Stamp) -> bool {
        self.frontier.as_ref().is_none_or(|frontier| frontier > stamp)
    }

    fn advance(&mut self, position: Stamp) {
        let shared = position.shared();
        for (_, capability) in &mut self.outputs {
            if shared > *capability.time() {
                capability.downgrade(&shared);
            }
        }
        self.position = position;
    }
}

/// The side that timely's operator uses.
impl Link {
    pub(super) fn new(
        (stage, instance): (usize, usize),
        task: Rc<Task>,
        (rounds, spares, shelf): (Rc<Rounds>, Rc<Spares>, Rc<Shelf>),
        outflow: Outflow,
        activator: Activator,
        suspender: Suspender,
        ports: Ports,
    ) -> Self {
        let (alarm, ports) = (Cell::new(None), RefCell::new(ports));
        let link = Self {
            stage,
            instance,
            task,
            rounds,
            spares,
            shelf,
            outflow,
            activator,
            suspender,
            alarm,
            ports,
        };
        link.rest();
        link
    }

    pub(super) fn receive(
        &self,
        input: usize,
        capability: &InputCapability<Stamp>,
        post: &mut Post,
    ) {
        let ports = &mut *self.ports.borrow_mut();
        for Envelope { position, sender, parcel, .. } in post.drain(..) {
            let position = position.then(self.stage, self.instance);
            if position < ports.position {
                for (port, (_, held)) in ports.outputs.iter_mut().enumerate() {
                    *held = capability.delayed(&position.shared(), port);
                }
                ports.position = position.clone();
            }
            ports.inbox.entry(position).or_default().push(Arrival { input, sender, parcel });
        }
    }

    pub(super) fn set_frontier(&self, frontier: Option<Stamp>) {
        self.ports.borrow_mut().frontier = frontier;
    }
}

/// The side that the stage's fiber uses.
impl Link {
    pub(super) fn round(&self) -> Round {
        self.ports.borrow().round
    }

    pub(super) fn position(&self) -> Stamp {
        self.ports.borrow().position.clone()
    }

    /// After this round's input, and before the instance ends the round.
    pub(super) fn turn(&self) -> Stamp {
        Stamp::turn(self.round(), self.stage)
    }

    /// The parcels at the current position, if nothing earlier can still arrive.
    pub(super) fn next_delivery(&self) -> Option<Vec<Arrival>> {
        let mut ports = self.ports.borrow_mut();
        let is_next = *ports.inbox.first_key_value()?.0 == ports.position;
        if !is_next || !ports.has_passed(&ports.position) {
            return None;
        }
        let (_, mut delivery) = ports.inbox.pop_first()?;
        delivery.sort_by_key(|arrival| arrival.input);
        Some(delivery)
    }

    /// Whether all input of this round has been taken.
    pub(super) fn is_turn(&self) -> bool {
        let (ports, turn) = (self.ports.borrow(), self.turn());
        ports.position == turn && ports.has_passed(&turn)
    }

    pub(super) fn advance(&self, position: Stamp) {
        self.ports.borrow_mut().advance(position);
    }

    /// Moves on to the next work in the inbox, or else to the turn.
    pub(super) fn rest(&self) {
        let turn = self.turn();
        let mut ports = self.ports.borrow_mut();
        let waiting = ports.inbox.keys().next().filter(|first| **first < turn).cloned();
        ports.advance(waiting.unwrap_or(turn));
    }

    /// Moves to where the instance's own work in this round goes.
    pub(super) fn take_turn(&self) {
        if !self.task.is_halted() {
            self.advance(Stamp::of_round(self.round()).then(self.stage, self.instance));
        }
    }

    /// Moves to the next round, and lets the worker pass that on. A task that has failed stays
    /// where it is.
    pub(super) fn next_round(&self) {
        if self.task.is_halted() {
            return;
        }
        self.ports.borrow_mut().round += 1;
        self.rest();
        self.activator.activate();
        self.suspend();
    }

    /// Gives up the position for good.
    pub(super) fn leave(&self) {
        self.ports.borrow_mut().outputs.clear();
    }

    pub(super) fn send(&self, output: usize, worker: usize, parcel: Parcel) {
        if !self.task.is_halted() {
            let position = self.position();
            let (output, capability) = &mut self.ports.borrow_mut().outputs[output];
            output.activate().give(
                capability,
                &mut vec![Envelope { position, sender: self.instance, worker, parcel }],
            );
        }
    }

    /// Makes what has been sent a part.
    pub(super) fn separate(&self) {
        self.advance(self.position().next_part());
    }

    /// Does that, and waits until few enough parts are under way.
    pub(super) fn end_part(&self) {
        self.separate();
        let next = self.position();
        let oldest = {
            let mut ports = self.ports.borrow_mut();
            ports.parts.push_back(next);
            (ports.parts.len() >= PARTS_IN_FLIGHT).then(|| ports.parts.pop_front()).flatten()
        };
        self.rounds.count_part();
        self.rounds.want(self.round());
        self.activator.activate();
        self.task.meter().is_back_pressured.during(|| {
            self.suspend();
            if let Some(oldest) = oldest {
                self.wait_until(|| self.task.is_halted() || self.rounds.has_reached(&oldest));
            }
        });
    }

    /// Waits for a condition on the progress of the job.
    pub(super) fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        while !condition() {
            self.watch_progress();
            self.suspend();
        }
    }

    /// Has the next [`Self::sleep`] end when the job makes progress.
    pub(super) fn watch_progress(&self) {
        self.rounds.watch(self.stage, &self.activator);
    }

    /// Waits for input or a wake-up. Once the `deadline` has passed, it asks for a round.
    pub(super) fn sleep(&self, deadline: Option<Instant>) {
        if let Some(deadline) = deadline {
            let now = Instant::now();
            if deadline <= now {
                self.rounds.want(self.round());
            } else if self.alarm.get().is_none_or(|alarm| alarm <= now || deadline < alarm) {
                self.alarm.set(Some(deadline));
                self.activator.activate_after(deadline - now);
            }
        }
        self.suspend();
    }

    fn suspend(&self) {
        self.task.meter().has_worker.set(false);
        self.task.while_running(None, || self.suspender.suspend());
        self.task.meter().has_worker.set(true);
    }
}
