//! Drives a stage that has inputs.

use std::{task::Waker, time::Instant};

use super::{
    Execution, Graph, Input, Role, Stage,
    barrier::Participant,
    chain::Chain,
    gate::Gate,
    inputs::Inputs,
    link::Link,
    pace::MAX_SIZE,
    parcel::{Arrival, Notice, Parcel},
    supersteps::Supersteps,
    waiting::is_round_due,
};
use crate::basics::error::Result;

pub(super) struct Consumer<'a, 'c> {
    execution: &'a Execution,
    graph: &'a Graph,
    stage: &'a Stage,
    link: &'a Link,
    chain: &'a mut Chain<'c>,
    inputs: Inputs,
    /// Each holds the inputs of its role until it is opened and removed. Tables wait with the rules.
    rules_gate: Option<Gate>,
    data_gate: Option<Gate>,
    has_announced: bool,
    supersteps: Option<Supersteps<'a>>,
}

impl<'a, 'c> Consumer<'a, 'c> {
    pub(super) fn new(
        execution: &'a Execution,
        link: &'a Link,
        chain: &'a mut Chain<'c>,
        waker: &Waker,
    ) -> Self {
        let graph = execution.graph();
        let stage = &graph.stages[link.stage];
        Self {
            execution,
            graph,
            stage,
            link,
            chain,
            inputs: Inputs::new(graph, stage, link.instance),
            rules_gate: None,
            data_gate: None,
            has_announced: false,
            supersteps: Supersteps::of(graph, stage, waker),
        }
    }

    pub(super) fn run(&mut self) -> Result {
        let (link, has_own_work) = (self.link, self.stage.is_async || self.stage.is_head());
        let (mut deadline, mut participant) = (None, Participant::default());
        self.begin();
        while !link.task.is_halted() {
            self.chain.answer();
            if let Some(delivery) = link.next_delivery() {
                self.deliver(delivery)?;
            } else if link.is_turn() && (!has_own_work || is_round_due(link)) {
                deadline = self.take_turn()?;
                let is_open = self.rules_gate.is_none() && self.data_gate.is_none();
                let watermarks =
                    (is_open && !self.chain.is_blocking()).then(|| self.inputs.watermarks());
                if !participant.next_round(self.execution, link, self.chain, watermarks) {
                    break;
                }
            } else if !link.rounds.is_wanted(link.round())
                && (self.chain.wants_round() || self.is_superstep_due())
            {
                link.rounds.want(link.round());
            } else if !link.task.is_halted() {
                link.sleep(deadline);
            }
        }
        Ok(())
    }

    /// Starts on the input, or on that of the next superstep.
    fn begin(&mut self) {
        self.supersteps.iter_mut().for_each(Supersteps::begin);
        let (inputs, repeats) = (
            &self.inputs,
            self.stage.inputs.iter().any(|own| own.repeats && own.role != Role::Data),
        );
        let gate = |is_needed: bool| {
            is_needed.then(|| Gate::new(&self.graph.spill, self.stage.is_blocking))
        };
        self.rules_gate = gate(!inputs.all(Notice::End, |role| role < Role::Rules));
        self.data_gate = gate(repeats || !inputs.all(Notice::End, |role| role < Role::Data));
        self.show_gates();
        if self.rules_gate.is_none() {
            self.chain.open();
        }
    }

    fn is_superstep_due(&self) -> bool {
        self.supersteps.as_ref().is_some_and(Supersteps::is_due)
    }

    /// Returns when an operator wants another round.
    fn take_turn(&mut self) -> Result<Option<Instant>> {
        let link = self.link;
        if self.is_superstep_due() {
            if self.graph.placement.is_cluster() {
                // By then the verdict is known in every process that this one's records reach.
                self.chain.wait_until(|| link.rounds.completed() >= link.round());
            }
            self.execution.count_read();
            self.begin();
        }
        self.open_gates()?;
        self.show_gates();
        link.take_turn();
        for event in self.inputs.take_endings() {
            self.chain.head().mark(event);
        }
        self.inputs.show_watermarks(link.task.meter());
        let deadline = self.chain.end_round();
        if self.stage.is_async && self.chain.is_busy() {
            // The job has not settled, and is not idle.
            self.execution.count_read();
        }
        if self.inputs.all(Notice::CaughtUp, |_| true) && self.chain.has_passed_backlog() {
            self.chain.caught_up();
        }
        if !self.inputs.all(Notice::End, |_| true)
            || self.chain.is_finished()
            || self.chain.is_busy()
        {
            return Ok(deadline);
        }
        match &mut self.supersteps {
            Some(supersteps) if supersteps.is_between => {}
            Some(supersteps) if !supersteps.is_over => {
                link.flow_out(|| supersteps.repeat(Role::Data, self.chain, link))?;
                self.chain.end_superstep();
                self.inputs.reopen(self.graph, self.stage);
                supersteps.is_between = true;
            }
            _ => self.chain.finish(),
        }
        Ok(None)
    }

    fn deliver(&mut self, delivery: Vec<Arrival>) -> Result {
        if self.supersteps.as_ref().is_some_and(|own| own.is_between) {
            self.begin();
        }
        let mut dealt = false;
        for arrival in delivery {
            let gate = match self.stage.inputs[arrival.input] {
                Input { repeats: true, .. } | Input { role: Role::Variable, .. } => None,
                Input { role: Role::Rules | Role::Table, .. } => self.rules_gate.as_mut(),
                Input { role: Role::Data, .. } => self.data_gate.as_mut(),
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
        match self.supersteps.as_mut().and_then(|supersteps| supersteps.spool(input)) {
            Some(spool) => spool.push(&mut *batch)?,
            None => self.chain.head().push(own.port, &mut *batch),
        }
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
        self.link
            .task
            .meter()
            .awaits_rules
            .set(!self.inputs.all(Notice::CaughtUp, |role| role == Role::Rules));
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
            && self.inputs.all(Notice::End, |role| role == Role::Table)
            && let Some(gate) = self.data_gate.take()
        {
            let repeat = |own: &Supersteps<'_>| own.repeat(Role::Table, self.chain, self.link);
            self.supersteps.iter().try_for_each(repeat)?;
            self.release(gate, Role::Data)?;
            if self.link.instance == 0 && !std::mem::replace(&mut self.has_announced, true) {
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
