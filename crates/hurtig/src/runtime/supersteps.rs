//! A stage that runs once for each superstep of an iteration.
//!
//! When its inputs have ended it finishes and closes as usual, and then waits. A head begins again when
//! the verdict is known, and any other stage when the first parcel of the next superstep comes. After
//! the last there is one more pass, of stand-ins, whose end the rest of the job hears of.
//!
//! An input from outside ends only once. Its records are kept here, where they have already been
//! shuffled, and are given to the operator in each superstep after the others of their role.

use std::{sync::Arc, task::Waker};

use super::{Graph, Input, Role, Stage, chain::Chain, link::Link};
use crate::{basics::error::Result, functions::Iteration, spill::Spool};

pub(super) struct Supersteps<'a> {
    iteration: &'a Arc<Iteration>,
    stage: &'a Stage,
    /// The last that it has begun.
    number: u32,
    pub(super) is_between: bool,
    pub(super) is_over: bool,
    /// By input.
    repeated: Vec<Option<Spool>>,
}

impl<'a> Supersteps<'a> {
    pub(super) fn of(graph: &Graph, stage: &'a Stage, waker: &Waker) -> Option<Self> {
        let iteration = stage.iteration.as_ref()?;
        stage.is_head().then(|| iteration.watch(waker));
        let spool = |input: &Input| input.repeats.then(|| Spool::new(input.codec(), &graph.spill));
        let repeated = stage.inputs.iter().map(spool).collect();
        Some(Self { iteration, stage, number: 0, is_between: true, is_over: false, repeated })
    }

    /// Whether this is a head that can begin.
    pub(super) fn is_due(&self) -> bool {
        self.is_between && self.stage.is_head() && self.iteration.superstep().number() > self.number
    }

    pub(super) fn begin(&mut self) {
        let superstep = self.iteration.superstep();
        (self.number, self.is_between, self.is_over) =
            (superstep.number(), false, superstep.is_over);
        if self.is_over {
            self.repeated.clear();
        }
    }

    /// Where the records of an input go, if they are not to be processed now.
    pub(super) fn spool(&mut self, input: usize) -> Option<&mut Spool> {
        self.repeated.get_mut(input)?.as_mut()
    }

    pub(super) fn repeat(&self, role: Role, chain: &Chain<'_>, link: &Link) -> Result {
        let inputs = self.stage.inputs.iter().zip(&self.repeated);
        for (input, spool) in inputs.filter(|(input, _)| input.role == role) {
            let mut copies = spool.iter().flat_map(|spool| spool.copies(input.cloner));
            while let Some(batch) = copies.next().filter(|_| !link.task.is_halted()) {
                chain.head().push(input.port, &mut *batch?);
            }
        }
        Ok(())
    }
}
