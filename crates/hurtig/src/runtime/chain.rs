//! The operators of one stage instance.

use std::{rc::Rc, sync::Arc, task::Waker, time::Instant};

use super::{
    Execution, Opening, Stage,
    exit::Exit,
    link::Link,
    parcel::{Notice, Parcel},
    waiting::Waiting,
};
use crate::{
    basics::{
        ids::CheckpointId,
        time::{NO_TIME, Timestamp},
    },
    flow::{Barrier, Inquiry, Outlet, Slot},
};

pub(super) struct Chain<'a> {
    execution: &'a Arc<Execution>,
    stage: &'a Stage,
    link: &'a Rc<Link>,
    waker: &'a Waker,
    /// The operators, and then the senders.
    slots: Vec<Rc<Slot>>,
    told_caught_up: bool,
    is_finished: bool,
}

impl<'a> Chain<'a> {
    pub(super) fn new(execution: &'a Arc<Execution>, link: &'a Rc<Link>, waker: &'a Waker) -> Self {
        let stage = &execution.graph().stages[link.stage];
        let slot =
            |(index, name)| Rc::new(Slot::new(Arc::clone(name), index, Rc::clone(&link.task)));
        let slots = stage.slot_names().enumerate().map(slot).collect();
        Self { execution, stage, link, waker, slots, told_caught_up: false, is_finished: false }
    }

    pub(super) fn head(&self) -> &Slot {
        &self.slots[0]
    }

    fn senders(&self) -> &[Rc<Slot>] {
        &self.slots[self.stage.operators.len()..]
    }

    /// Opens each operator after those that it feeds.
    pub(super) fn open(&self) {
        let instance = self.link.instance;
        for (output, (sender, slot)) in self.stage.senders.iter().zip(self.senders()).enumerate() {
            if !slot.is_open() {
                let channel = Box::new(Exit::new(self.execution, self.link, output));
                slot.open(|| Ok((sender.open)(channel, instance)));
            }
        }
        for (operator, slot) in self.stage.operators.iter().zip(&self.slots).rev() {
            let outlets = operator.outputs.iter().map(|output| {
                let operators = output.operators.iter().map(|&index| &self.slots[index]);
                let senders = output.senders.iter().map(|&index| &self.senders()[index]);
                let consumers = senders.chain(operators).cloned().collect();
                Outlet::new(consumers, output.cloner, Arc::clone(slot.meter()))
            });
            let (status, meter) = (Arc::clone(self.link.task.status()), Arc::clone(slot.meter()));
            let (outlets, shelf) = (outlets.collect(), Rc::clone(&self.link.shelf));
            slot.open(|| {
                (operator.open)(Opening { index: instance, status, meter, outlets, shelf })
            });
        }
        if self.stage.is_async {
            self.head().call(|head| {
                head.attach(Rc::new(Waiting::new(self.link, self.waker)));
                Ok(())
            });
        }
    }

    /// Answers the questions that have come. No operator may be in a call.
    pub(super) fn answer(&self) {
        for Inquiry { operator, question, answers, .. } in self.link.task.meter().mailbox.take() {
            let asked = operator.map_or(&self.slots[..], |(_, slot)| &self.slots[slot..=slot]);
            for answer in asked.iter().filter_map(|slot| slot.ask(&question)) {
                answers.send(answer).ok();
            }
        }
    }

    /// Waits for a condition on the progress of the job or for a halt, and answers meanwhile.
    pub(super) fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        self.link.wait_until(|| {
            self.answer();
            self.link.task.is_halted() || condition()
        });
    }

    /// Sends what has gathered, at the current position.
    pub(super) fn send(&self) {
        for sender in self.senders() {
            sender.call(|sender| sender.end_round());
        }
    }

    /// Returns the earliest time at which an operator wants another round.
    pub(super) fn end_round(&self) -> Option<Instant> {
        let running = self.slots.iter().filter(|_| !self.is_finished);
        running.filter_map(|slot| slot.call(|operator| operator.end_round())?).min()
    }

    pub(super) fn is_busy(&self) -> bool {
        self.slots.iter().any(|slot| slot.call(|operator| Ok(operator.is_busy())) == Some(true))
    }

    pub(super) fn wants_round(&self) -> bool {
        self.stage.is_async && self.head().call(|head| head.wants_round()) == Some(true)
    }

    /// Whether all that had come in at the first of these calls has had its effect.
    pub(super) fn has_passed_backlog(&self) -> bool {
        !self.stage.is_async || self.head().call(|head| Ok(head.has_passed_backlog())) == Some(true)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.is_finished
    }

    pub(super) fn snapshot(&self, barrier: Barrier, mut input_watermarks: [Timestamp; 2]) {
        for slot in &self.slots {
            slot.call(|operator| operator.snapshot(barrier, input_watermarks));
            input_watermarks = [NO_TIME; 2];
        }
    }

    pub(super) fn checkpoint_complete(&self, checkpoint: CheckpointId) {
        for slot in &self.slots {
            slot.call(|operator| operator.checkpoint_complete(checkpoint));
        }
    }

    /// Whether a snapshot would lack records that it holds.
    pub(super) fn is_blocking(&self) -> bool {
        self.stage.is_blocking && !self.is_finished
    }

    /// Tells the next stages, once.
    pub(super) fn caught_up(&mut self) {
        if !self.is_blocking() && !std::mem::replace(&mut self.told_caught_up, true) {
            self.notify(Notice::CaughtUp);
        }
    }

    pub(super) fn finish(&mut self) {
        self.is_finished = true;
        let finish = || self.slots.iter().for_each(|slot| _ = slot.call(|own| own.finish()));
        if self.stage.is_blocking {
            self.link.flow_out(finish)
        } else {
            finish()
        }
        self.link.task.meter().is_finished.set(true);
        self.send();
        self.caught_up();
        self.notify(Notice::End);
    }

    /// Each operator closes before the next finishes, so that its aggregators are in by then.
    pub(super) fn end_superstep(&self) {
        for slot in &self.slots[..self.stage.operators.len()] {
            self.link.flow_out(|| slot.call(|operator| operator.finish()));
            slot.close();
        }
        self.send();
        self.notify(Notice::End);
    }

    pub(super) fn close(&self) {
        self.slots.iter().for_each(|slot| slot.close());
    }

    fn notify(&self, notice: Notice) {
        let senders = self.stage.senders.iter().enumerate();
        for (output, sender) in senders.filter(|(_, own)| self.is_finished || !own.leaves_iteration)
        {
            for receiver in 0..sender.receivers {
                self.link.send(output, receiver * sender.stride, Parcel::Notice(notice));
            }
        }
    }
}
