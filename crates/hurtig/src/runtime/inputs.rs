//! What a stage instance knows about those that send to it: who has caught up or ended, and how
//! far their watermarks have come.

use std::{mem, ops::Range};

use super::{Graph, Role, Stage, parcel::Notice};
use crate::{
    basics::time::Timestamp,
    flow::{Event, Mark, TaskMeter, Valves, push_mark},
};

pub(super) struct Inputs {
    inputs: Vec<Senders>,
    valves: Valves,
    /// The ports and lanes that have ended in this round.
    ended: Vec<(usize, usize)>,
    spare: Vec<Mark>,
}

struct Senders {
    role: Role,
    port: usize,
    /// How many have yet to give each notice.
    behind: usize,
    unended: usize,
    lanes: Lanes,
}

enum Lanes {
    /// The input has no watermarks.
    None,
    /// The senders take turns on one ordered stream, so each one's watermark holds for all.
    Shared(usize),
    /// Each of these senders has its own, from this lane on.
    Own(Range<usize>, usize),
}

impl Inputs {
    pub(super) fn new(graph: &Graph, stage: &Stage, instance: usize) -> Self {
        let mut lanes_per_port = [0; 2];
        let senders = |input: &super::Input| {
            let (from, sender) = (&graph.stages[input.stage], graph.sender(input));
            let reaches =
                |&index: &usize| sender.receivers_of(index, from.parallelism).contains(&instance);
            let first = (0..from.parallelism).find(reaches).unwrap_or(0);
            let connected = first..first + (first..from.parallelism).take_while(reaches).count();
            let next = lanes_per_port[input.port];
            let (lanes, count) = match (input.has_event_time, graph.is_one_sequence(input.stage)) {
                (false, _) => (Lanes::None, 0),
                (true, true) => (Lanes::Shared(next), 1),
                (true, false) => (Lanes::Own(connected.clone(), next), connected.len()),
            };
            lanes_per_port[input.port] += count;
            Senders {
                role: input.role,
                port: input.port,
                behind: from.parallelism,
                unended: from.parallelism,
                lanes,
            }
        };
        let inputs: Vec<_> = stage.inputs.iter().map(senders).collect();
        let holds_end = inputs.iter().any(Senders::may_send_untimed_data);
        let mut valves = Valves::new(lanes_per_port, holds_end);
        stage.input_watermarks.into_iter().for_each(|watermarks| valves.restore(watermarks));
        Self { inputs, valves, ended: Vec::new(), spare: Vec::new() }
    }

    pub(super) fn watermarks(&self) -> [Timestamp; 2] {
        self.valves.input_watermarks()
    }

    pub(super) fn show_watermarks(&self, meter: &TaskMeter) {
        for (senders, (watermark, is_active)) in self.inputs.iter().zip(&meter.inputs) {
            let lanes = match &senders.lanes {
                Lanes::None => continue,
                Lanes::Shared(lane) => *lane..lane + 1,
                Lanes::Own(own, first) => *first..first + own.len(),
            };
            let least = self.valves.least(senders.port, lanes);
            watermark.set(least.0);
            is_active.set(least.1);
        }
    }

    /// Expects those that are not constant to end again.
    pub(super) fn reopen(&mut self, graph: &Graph, stage: &Stage) {
        for (senders, input) in self.inputs.iter_mut().zip(&stage.inputs) {
            senders.unended =
                if input.is_constant { 0 } else { graph.stages[input.stage].parallelism };
        }
    }

    pub(super) fn notice(&mut self, input: usize, sender: usize, notice: Notice) {
        let senders = &mut self.inputs[input];
        match notice {
            Notice::CaughtUp => senders.behind -= 1,
            Notice::End => {
                senders.unended -= 1;
                if senders.unended == 0 || matches!(senders.lanes, Lanes::Own(..)) {
                    self.ended.extend(senders.lane(sender).map(|lane| (senders.port, lane)));
                }
            }
        }
    }

    /// Turns the marks of one sender into those of the operator.
    pub(super) fn combine(&mut self, input: usize, sender: usize, marks: &mut Vec<Mark>) {
        let senders = &self.inputs[input];
        if let Some(lane) = senders.lane(sender) {
            mem::swap(marks, &mut self.spare);
            for Mark { at, event } in self.spare.drain(..) {
                self.valves
                    .pass(senders.port, lane, event, |event| push_mark(marks, Mark { at, event }));
            }
        }
    }

    /// What follows from the lanes that have ended. This waits for the end of the round, because
    /// other instances may still be passing on those lanes' last records.
    pub(super) fn take_endings(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for (port, lane) in self.ended.drain(..) {
            self.valves.finish(port, lane, |event| events.push(event));
        }
        if !self.inputs.iter().any(Senders::may_send_untimed_data) {
            events.extend(self.valves.release_end());
        }
        events
    }

    /// Whether all inputs whose role passes the test have given a notice.
    pub(super) fn all(&self, notice: Notice, test: impl Fn(Role) -> bool) -> bool {
        self.inputs.iter().filter(|senders| test(senders.role)).all(|senders| match notice {
            Notice::CaughtUp => senders.behind == 0,
            Notice::End => senders.unended == 0,
        })
    }
}

impl Senders {
    fn may_send_untimed_data(&self) -> bool {
        self.role == Role::Data && matches!(self.lanes, Lanes::None) && self.unended > 0
    }

    fn lane(&self, sender: usize) -> Option<usize> {
        match &self.lanes {
            Lanes::None => None,
            Lanes::Shared(lane) => Some(*lane),
            Lanes::Own(senders, first) => {
                senders.contains(&sender).then(|| first + sender - senders.start)
            }
        }
    }
}
