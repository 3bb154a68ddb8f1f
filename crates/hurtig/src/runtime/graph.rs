//! What the runtime is given to run.

use std::{ops::Range, rc::Rc, sync::Arc};

use crate::{
    basics::{error::Result, placement::Placement, time::Timestamp},
    flow::{Barrier, Channel, Cloner, Codec, Meter, Operator, Outlet, Shelf, TaskStatus},
    functions::{Alignment, Iteration},
    spill::Budget,
};

/// Stages, each after all those that feed it.
pub(crate) struct Graph {
    pub(crate) stages: Vec<Stage>,
    pub(crate) placement: Placement,
    /// Whether records become bytes between the workers of one process too.
    pub(crate) serializes: bool,
    /// Whether a monitor wants to know the heaviest keys.
    pub(crate) is_monitored: bool,
    /// The processes of a cluster tell each other of these.
    pub(crate) alignments: Vec<Arc<Alignment>>,
    /// For input that has to wait.
    pub(crate) spill: Budget,
    /// In a job that takes no checkpoints, each instance passes this when it finishes, and ends.
    pub(crate) only_barrier: Option<Barrier>,
}

/// A chain of operators. Instance `i` runs on worker `i * stride`.
#[derive(Default)]
pub(crate) struct Stage {
    pub(crate) parallelism: usize,
    pub(crate) stride: usize,
    /// The head, which takes the inputs or is a source, and then each after the one that feeds it.
    pub(crate) operators: Vec<ChainedOperator>,
    pub(crate) senders: Vec<Sender>,
    /// None for a source. Parcels with equal stamps are taken in this order.
    pub(crate) inputs: Vec<Input>,
    /// A source is not read until these stages take data.
    pub(crate) held_for: Vec<usize>,
    /// A source is not read while one of these stages is full.
    pub(crate) paused_by: Vec<usize>,
    /// Whether the head's results come from other threads.
    pub(crate) is_async: bool,
    /// Whether it holds records that no snapshot has, and emits them when its input has ended.
    pub(crate) is_blocking: bool,
    /// The one in whose supersteps it runs.
    pub(crate) iteration: Option<Arc<Iteration>>,
    /// A source that is not read at all.
    pub(crate) is_held: bool,
    /// Those of the head's inputs, in the checkpoint that the job starts from.
    pub(crate) input_watermarks: Option<[Timestamp; 2]>,
}

type OpenOperator = dyn Fn(Opening) -> Result<Box<dyn Operator>> + Send + Sync;
type OpenSender = dyn Fn(Box<dyn Channel>, usize) -> Box<dyn Operator> + Send + Sync;

pub(crate) struct ChainedOperator {
    /// Its number in the plan.
    pub(crate) node: usize,
    pub(crate) name: Arc<str>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) open: Box<OpenOperator>,
}

/// What an instance of an operator is opened with.
pub(crate) struct Opening {
    pub(crate) index: usize,
    pub(crate) status: Arc<TaskStatus>,
    pub(crate) meter: Arc<Meter>,
    /// One for each output.
    pub(crate) outlets: Vec<Outlet>,
    pub(crate) shelf: Rc<Shelf>,
}

/// The consumers of one output, as indices into the stage's lists.
#[derive(Default)]
pub(crate) struct Output {
    pub(crate) operators: Vec<usize>,
    pub(crate) senders: Vec<usize>,
    pub(crate) cloner: Option<Cloner>,
}

/// The end of a chain that leads to another stage.
pub(crate) struct Sender {
    pub(crate) name: Arc<str>,
    /// The parallelism and the stride of the receiving stage.
    pub(crate) receivers: usize,
    pub(crate) stride: usize,
    /// Present if a receiver may be in another process.
    pub(crate) codec: Option<Codec>,
    /// Each sender has a contiguous share of the receivers, and not all of them.
    pub(crate) pointwise: bool,
    /// It asks its channel for batches to reuse.
    pub(crate) reuses: bool,
    /// It leads out of an iteration, and so ends only once.
    pub(crate) leaves_iteration: bool,
    pub(crate) open: Box<OpenSender>,
}

pub(crate) struct Input {
    pub(crate) stage: usize,
    /// The index among that stage's senders.
    pub(crate) sender: usize,
    /// The input of the head operator.
    pub(crate) port: usize,
    pub(crate) role: Role,
    pub(crate) has_event_time: bool,
    /// Present if the input may have to wait for another, or come from another process.
    pub(crate) codec: Option<Codec>,
    pub(crate) cloner: Option<Cloner>,
    /// It leads into an iteration, and so ends only once.
    pub(crate) is_constant: bool,
    /// Its records are then given to the operator in each superstep.
    pub(crate) repeats: bool,
}

/// An input waits for all those with an earlier role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// Carries no records. When it ends, a broadcast variable is ready and the chain can open.
    Variable,
    /// Its backlog comes before any data.
    Rules,
    /// All of it does.
    Table,
    Data,
}

impl Graph {
    pub(crate) fn workers(&self) -> usize {
        self.stages.iter().map(|stage| stage.parallelism).max().unwrap_or(1)
    }

    /// The instances of a stage that run in this process.
    pub(super) fn own_instances(&self, stage: &Stage) -> Range<usize> {
        self.placement.instances(stage.parallelism, stage.stride)
    }

    /// Whether the stage's output, taken in the order of its stamps, is one stream in which every
    /// watermark is true at its place: it has one instance, or is only dealt runs of such streams.
    pub(super) fn is_one_sequence(&self, stage: usize) -> bool {
        let mut verdicts: Vec<bool> = Vec::new();
        for Stage { parallelism, inputs, is_blocking, .. } in &self.stages[..=stage] {
            let mut relevant =
                inputs.iter().filter(|input| input.role == Role::Data || input.has_event_time);
            let is_dealt =
                relevant.all(|input| self.sender(input).pointwise && verdicts[input.stage]);
            verdicts.push(*parallelism == 1 || (is_dealt && !inputs.is_empty() && !is_blocking));
        }
        verdicts[stage]
    }

    pub(super) fn sender(&self, input: &Input) -> &Sender {
        &self.stages[input.stage].senders[input.sender]
    }
}

impl Stage {
    /// Whether each superstep of its iteration begins here.
    pub(super) fn is_head(&self) -> bool {
        self.iteration.is_some() && self.inputs.iter().all(|input| input.is_constant)
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = usize> {
        self.operators.iter().map(|operator| operator.node)
    }

    /// The name of the operator in a slot of the chain, where the senders come last.
    pub(super) fn slot_names(&self) -> impl Iterator<Item = &Arc<str>> {
        let operators = self.operators.iter().map(|operator| &operator.name);
        operators.chain(self.senders.iter().map(|sender| &sender.name))
    }
}

impl Input {
    pub(super) fn codec(&self) -> Codec {
        self.codec.expect("the API asks for `Data` wherever records become bytes")
    }
}

impl Sender {
    pub(super) fn receivers_of(&self, instance: usize, senders: usize) -> Range<usize> {
        if !self.pointwise {
            return 0..self.receivers;
        }
        let start = instance * self.receivers / senders;
        start..((instance + 1) * self.receivers / senders).max(start + 1)
    }
}
