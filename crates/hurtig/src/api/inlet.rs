//! Attaching an operator to the streams that it reads.

use std::{any::TypeId, rc::Rc};

use super::{
    Stream,
    plan::{Edge, Factory, Kind, Part, SharedPlan, Tap},
};
use crate::{
    basics::{error::Result, handle::Ticket},
    flow::{Cloner, Codec, Operator},
    operators::{Partitioning, Wiring},
    runtime::Role,
};

/// A stream without its type: all that one input of the next operator will get.
#[derive(Clone)]
pub(super) struct Inlet {
    pub(super) plan: SharedPlan,
    /// More than one after a union.
    pub(super) taps: Vec<Tap>,
    pub(super) variables: Vec<Ticket>,
    pub(super) role: Role,
}

/// Adds an operator whose inputs are the `inlets`, and returns its main output.
#[track_caller]
pub(super) fn add_operator<Out: Send + 'static, const N: usize>(
    inlets: [Inlet; N],
    name: &str,
    kind: Kind,
    open: impl Fn(Wiring) -> Result<Box<dyn Operator>> + Send + Sync + 'static,
) -> Stream<Out> {
    let (plan, node) = add_node(inlets.into(), name, kind, Box::new(open));
    Stream::of_node(&plan, node)
}

#[track_caller]
pub(super) fn add_node(
    inlets: Vec<Inlet>,
    name: &str,
    kind: Kind,
    factory: Box<dyn Factory>,
) -> (SharedPlan, usize) {
    let shared = Rc::clone(&inlets[0].plan);
    let mut plan = shared.borrow_mut();
    let node = plan.add(name, kind, factory);
    for (port, Inlet { plan: own, taps, variables, role }) in inlets.into_iter().enumerate() {
        if !Rc::ptr_eq(&own, &shared) {
            plan.refuse(OTHER_JOB);
            continue;
        }
        plan.nodes[node].inputs.extend(taps.into_iter().map(|tap| Edge { tap, port, role }));
        for variable in variables {
            let gatherer = plan.nodes.iter().position(|node| node.kind == Kind::Variable(variable));
            let Some(gatherer) = gatherer else {
                plan.refuse("the broadcast variable belongs to another job");
                continue;
            };
            let cloner = *plan.cloners.entry(TypeId::of::<()>()).or_insert(Cloner::of::<()>());
            plan.codecs.insert(TypeId::of::<()>(), Codec::of::<()>());
            let partitioning = Some(Partitioning::broadcast(cloner));
            let tap = Tap { partitioning, ..Tap::of::<()>(gatherer) };
            plan.nodes[node].inputs.push(Edge { tap, port, role: Role::Variable });
            plan.nodes[node].variables.push(variable);
        }
    }
    let mut senders = plan.nodes[node].inputs.iter().map(|edge| &plan.nodes[edge.tap.node]);
    plan.nodes[node].iteration = match kind {
        Kind::Iteration(Part::Head) => Some(node),
        Kind::Iteration(Part::Exit(_)) => None,
        _ => senders.find_map(|sender| sender.iteration),
    };
    drop(plan);
    (shared, node)
}

pub(super) const OTHER_JOB: &str = "the streams belong to different environments";

impl Tap {
    pub(super) fn of<T: 'static>(node: usize) -> Self {
        Self { node, side_output: None, record_type: TypeId::of::<T>(), partitioning: None }
    }
}

impl Inlet {
    /// Whether any of its records are made anew in each superstep of an iteration.
    pub(super) fn changes(&self) -> bool {
        self.taps.iter().any(|tap| self.plan.borrow().nodes[tap.node].iteration.is_some())
    }

    pub(super) fn has_changing_variable(&self) -> bool {
        let is_given = |kind| matches!(kind, Kind::Variable(own) if self.variables.contains(&own));
        self.plan.borrow().nodes.iter().any(|node| is_given(node.kind) && node.iteration.is_some())
    }

    /// The node whose main output this is, as `method` needs it.
    #[track_caller]
    pub(super) fn producer(&self, method: &str) -> Option<usize> {
        if let [Tap { node, side_output: None, partitioning: None, .. }] = self.taps[..] {
            return Some(node);
        }
        let problem = format!("`{method}` must come right after the operator that it is for");
        self.plan.borrow_mut().refuse(problem);
        None
    }
}
