//! Drives a stage that has inputs.

use super::{
    Execution, Graph, Role, Stage,
    barrier::Participant,
    chain::Chain,
    gate::Gate,
    inputs::Inputs,
    link::Link,
    pace::MAX_SIZE,
    parcel::{Arrival, Notice, Parcel},
    waiting::is_round_due,
};
use crate::basics::error::Result;

pub(super) struct Consumer<'a, 'c> {
    graph: &'a Graph,
    stage: &'a Stage,
    link: &'a Link,
    chain: &'a mut Chain<'c>,
    inputs: Inputs,
    /// Each holds the inputs of its role until it is opened and removed.
    rules_gate: Option<Gate>,
    data_gate: Option<Gate>,
}

impl<'a, 'c> Consumer<'a, 'c> {
    pub(super) fn new(graph: &'a Graph, link: &'a Link, chain: &'a mut Chain<'c>) -> Self {
        let stage = &graph.stages[link.stage];
        let gate = |role| {
            stage.inputs.iter().any(|input| input.role < role).then(|| Gate::new(&graph.temp_dir))
        };
        let inputs = Inputs::new(graph, stage, link.instance);
        Self {
            graph,
            stage,
            link,
            chain,
            inputs,
            rules_gate: gate(Role::Rules),
            data_gate: gate(Role::Data),
        }
    }

    pub(super) fn run(&mut self, execution: &Execution) -> Result {
        let link = self.link;
        if self.rules_gate.is_none() {
            self.chain.open();
        }
        let (mut deadline, mut participant) = (None, Participant::default());
        self.show_gates();
        while !link.task.is_halted() {
            self.chain.answer();
            if let Some(delivery) = link.next_delivery() {
                self.deliver(delivery)?;
            } else if link.is_turn() && (!self.stage.is_async || is_round_due(link)) {
                self.open_gates()?;
                self.show_gates();
                link.take_turn();
                for event in self.inputs.take_endings() {
                    self.chain.head().mark(event);
                }
                self.inputs.show_watermarks(link.task.meter());
                deadline = self.chain.end_round();
                if self.stage.is_async && self.chain.is_busy() {
                    // The job has not settled, and is not idle.
                    execution.count_read();
                }
                if self.inputs.all(Notice::CaughtUp, |_| true) && self.chain.has_passed_backlog() {
                    self.chain.caught_up();
                }
                if self.inputs.all(Notice::End, |_| true)
                    && !self.chain.is_finished()
                    && !self.chain.is_busy()
                {
                    self.chain.finish();
                    deadline = None;
                }
                let is_open = self.rules_gate.is_none() && self.data_gate.is_none();
                if !participant.next_round(
                    execution,
                    link,
                    self.chain,
                    is_open.then(|| self.inputs.watermarks()),
                ) {
                    break;
                }
            } else if !link.rounds.is_wanted(link.round()) && self.chain.wants_round() {
                link.rounds.want(link.round());
            } else if !link.task.is_halted() {
                link.sleep(deadline);
            }
        }
        Ok(())
    }

    fn deliver(&mut self, delivery: Vec<Arrival>) -> Result {
        let mut dealt = false;
        for arrival in delivery {
            let gate = match self.stage.inputs[arrival.input].role {
                Role::Variable => None,
                Role::Rules => self.rules_gate.as_mut(),
                Role::Data => self.data_gate.as_mut(),
            };
            match gate {
                Some(gate) => gate.hold(&self.stage.inputs, self.link.position(), arrival)?,
                None => dealt |= self.take(arrival)?,
            }
        }
        if dealt {
            self.chain.send();
        }
        if !self.link.task.is_halted() {
            self.link.rest();
        }
        Ok(())
    }

    /// Returns whether the parcel is one run of a sequence. Its results must then go out under a
    /// stamp derived from its own, while others can gather until the end of the round.
    fn take(&mut self, Arrival { input, sender, parcel }: Arrival) -> Result<bool> {
        let own = &self.stage.inputs[input];
        let (mut batch, is_spare) = match parcel {
            Parcel::Notice(notice) => {
                self.inputs.notice(input, sender, notice);
                return Ok(false);
            }
            Parcel::Bytes(bytes) => {
                self.link.task.meter().bytes_in.add(bytes.len() as u64);
                ((own.codec().decode)(&bytes)?, false)
            }
            Parcel::Records(batch) => (batch, true),
        };
        self.inputs.combine(input, sender, &mut batch.labels().marks);
        self.chain.head().push(own.port, &mut *batch);
        let sent_by = self.graph.sender(own);
        if is_spare
            && sent_by.reuses
            && self.link.instance < self.graph.stages[own.stage].parallelism
        {
            self.link.spares.keep((own.stage, own.sender, sender), batch);
        }
        Ok(sent_by.pointwise)
    }

    fn show_gates(&self) {
        self.link.task.meter().awaits_variables.set(self.rules_gate.is_some());
        self.link.task.meter().awaits_rules.set(self.data_gate.is_some());
    }

    /// Notices reach all instances in the same round, so all open their gates in the same turn.
    fn open_gates(&mut self) -> Result {
        if self.inputs.all(Notice::End, |role| role == Role::Variable)
            && let Some(gate) = self.rules_gate.take()
        {
            self.chain.open();
            self.release(gate, Role::Rules)?;
        }
        if self.rules_gate.is_none()
            && self.inputs.all(Notice::CaughtUp, |role| role == Role::Rules)
            && let Some(gate) = self.data_gate.take()
        {
            self.release(gate, Role::Data)?;
            if self.link.instance == 0 {
                self.link.rounds.announce_open(self.link.stage);
            }
        }
        Ok(())
    }

    /// Replays what a gate has held, in parts of the size of a round.
    fn release(&mut self, gate: Gate, role: Role) -> Result {
        let (turn, mut records) = (self.link.turn(), 0);
        for held in gate.open(&self.stage.inputs)? {
            if self.link.task.is_halted() {
                break;
            }
            let (position, arrival) = held?;
            self.link.advance(turn.resumed(role as u64, &position).max(self.link.position()));
            if let Parcel::Records(batch) = &arrival.parcel {
                records += batch.len().max(1);
            }
            if self.take(arrival)? {
                self.chain.send();
            }
            if records >= MAX_SIZE {
                records = 0;
                self.link.end_part();
            }
        }
        Ok(())
    }
}
