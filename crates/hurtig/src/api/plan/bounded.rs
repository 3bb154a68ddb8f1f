//! What the plan must know about operators that wait for the end of their input, and about iterations.

use std::sync::Arc;

use super::{Edge, Kind, Node, Plan, mistake_at};
use crate::{
    basics::{config::RuntimeMode, error::Error},
    checkpoint::{Manifest, SavedOperator},
    functions::{Boundedness, Iteration, OperatorInfo},
    runtime::Role,
    spill::SOLUTION_SHARES,
};

/// The parts of an iteration whose instances share a worker's shelf, and so have one parallelism.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::api) enum Part {
    Head,
    Within,
    /// With the number of the head.
    Exit(usize),
}

impl Plan {
    pub(in crate::api) fn is_batch(&self) -> bool {
        match self.config.runtime_mode() {
            RuntimeMode::Streaming => false,
            RuntimeMode::Batch => true,
            RuntimeMode::Automatic => !self.nodes.iter().any(Node::is_endless_source),
        }
    }

    /// Has each source that lasts until it is closed count as bounded if the job needs its end.
    pub(in crate::api) fn decide_boundedness(&mut self) {
        let waits =
            |&node: &usize| self.nodes[node].ends_time() || self.nodes[node].iteration.is_some();
        let is_awaited = self.feeding((0..self.nodes.len()).filter(waits));
        let all_must_end = self.is_seeding || self.config.runtime_mode() == RuntimeMode::Batch;
        for (node, is_awaited) in self.nodes.iter_mut().zip(is_awaited) {
            if let Kind::Source { boundedness: own @ Boundedness::UntilClosed, .. } = &mut node.kind
                && (is_awaited || all_must_end)
            {
                *own = Boundedness::Bounded;
            }
        }
    }

    /// Whether it holds records that no snapshot has, and emits when its input has ended.
    pub(super) fn is_blocking(&self, node: usize) -> bool {
        let own = &self.nodes[node];
        own.ends_time() || own.iteration.is_some() || (self.is_batch() && self.is_keyed(node))
    }

    /// If not, a restart would have a blocking operator take part of its input for the whole.
    pub(in crate::api) fn can_redo_bounded(&self) -> bool {
        let feeds = self.feeding((0..self.nodes.len()).filter(|&node| self.is_blocking(node)));
        self.nodes.iter().zip(feeds).all(|(node, feeds)| !feeds || node.is_replayable())
    }

    pub(super) fn is_keyed(&self, node: usize) -> bool {
        let own = &self.nodes[node];
        let is_hashed = |edge| self.partitioning(node, edge).strategy == "HASH";
        own.is_stateful() && !own.is_async() && own.inputs.iter().any(is_hashed)
    }

    /// Whether the edge leads into an iteration, and so ends only once.
    pub(super) fn is_constant(&self, node: usize, edge: &Edge) -> bool {
        self.nodes[node].iteration.is_some() && self.nodes[edge.tap.node].iteration.is_none()
    }

    /// Whether the runtime keeps such an edge's records for each superstep, since its operator does not.
    pub(super) fn repeats(&self, node: usize, edge: &Edge) -> bool {
        let is_kept = match self.nodes[node].kind {
            Kind::Bounded { keeps, .. } => keeps[edge.port],
            kind => kind == Kind::Iteration(Part::Head),
        };
        self.is_constant(node, edge) && edge.role != Role::Variable && !is_kept
    }

    /// How many shares of the memory an instance of the node has: to itself, and as a holder of records.
    pub(in crate::api) fn memory_shares(&self, node: usize) -> (usize, usize) {
        let own = &self.nodes[node];
        let repeated = own.inputs.iter().filter(|edge| self.repeats(node, edge)).count();
        let is_delta = own.inputs.iter().any(|edge| edge.port > 0);
        match own.kind {
            Kind::Bounded { holds_records, .. } => (0, repeated + usize::from(holds_records)),
            Kind::Iteration(Part::Head) => (if is_delta { SOLUTION_SHARES } else { 0 }, 1),
            _ => (0, repeated + usize::from(self.is_batch() && self.is_keyed(node))),
        }
    }

    /// Gives each iteration's operators their common state.
    pub(in crate::api) fn start_iterations(
        &self,
        infos: &mut [OperatorInfo],
        restored: Option<&Manifest>,
    ) {
        for (exit, node) in self.nodes.iter().enumerate() {
            let Kind::Iteration(Part::Exit(head)) = node.kind else { continue };
            let saved = restored.and_then(|own| own.operators.get(&*infos[exit].identity));
            let is_over = saved.is_some_and(SavedOperator::is_finished) && !infos[exit].is_reopened;
            let nodes =
                Vec::from_iter((0..exit).filter(|&own| self.nodes[own].iteration == Some(head)));
            let iteration = Arc::new(Iteration::new(nodes.clone(), is_over));
            nodes.into_iter().for_each(|own| infos[own].iteration = Some(Arc::clone(&iteration)));
        }
    }

    pub(super) fn check_bounded(&self) -> Result<(), Error> {
        let is_endless = self.inherited(Node::is_endless_source);
        for (index, node) in self.nodes.iter().enumerate() {
            let name = &node.name;
            let problem = if is_endless[index] && (node.ends_time() || node.iteration.is_some()) {
                let mut feeders = self.nodes.iter().zip(self.feeding([index]));
                let source = feeders.find(|(own, feeds)| *feeds && own.is_endless_source());
                let source = source.map_or("its input", |(own, _)| &own.name);
                format!(
                    "`{name}` waits for the end of its input, but `{source}` may never end; use a window"
                )
            } else if let Some(problem) = node.iteration.and_then(|head| self.misfit(index, head)) {
                problem
            } else {
                continue;
            };
            return Err(mistake_at(node.written_at, problem));
        }
        Ok(())
    }

    /// What is wrong with a node that gets records from within the iteration of this `head`.
    fn misfit(&self, index: usize, head: usize) -> Option<String> {
        let (node, iteration) = (&self.nodes[index], &self.nodes[head].name);
        let exit = self.nodes.iter().position(|own| own.kind == Kind::Iteration(Part::Exit(head)));
        let is_foreign =
            |edge: &Edge| self.nodes[edge.tap.node].iteration.is_some_and(|own| own != head);
        let why = match node.kind {
            _ if node.inputs.iter().any(is_foreign) => {
                "iterations cannot be nested, or share a step"
            }
            _ if !self.feeding(exit)[index] => {
                "it does not lead to the step's result; use the iteration's result"
            }
            _ if node.inputs.iter().any(|edge| edge.role == Role::Rules) => {
                "it has broadcast state; use a broadcast variable"
            }
            _ if node.inputs.iter().all(|edge| self.is_constant(index, edge)) && index != head => {
                "its input is the same in each superstep"
            }
            _ if node.inputs.iter().any(|edge| {
                self.repeats(index, edge) && !self.codecs.contains_key(&edge.tap.record_type)
            }) =>
            {
                "the records from outside must be kept for each superstep; call `rescale()` on them"
            }
            Kind::Timestamps(_) | Kind::Async { .. } => "a superstep has no time",
            _ => return None,
        };
        Some(format!("`{}` cannot be in the iteration `{iteration}`: {why}", node.name))
    }
}

impl Node {
    /// Whether its results have no timestamps, whatever its input has.
    pub(super) fn ends_time(&self) -> bool {
        matches!(self.kind, Kind::Bounded { .. } | Kind::Iteration(_))
    }
}
