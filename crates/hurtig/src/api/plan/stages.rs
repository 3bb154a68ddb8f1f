//! From the plan's nodes to the runtime's stages.

use std::sync::Arc;

use super::{Edge, Factory, Kind, Part, Plan};
use crate::{
    basics::placement::Placement,
    checkpoint::Manifest,
    flow::Codec,
    functions::{InstanceInfo, JobInfo, OperatorInfo},
    operators::{Wiring, open_retired},
    runtime::{ChainedOperator, Graph, Input, Opening, Output, Role, Sender, Stage},
};

impl Plan {
    /// `infos` and `factories` have one for each node.
    pub(in crate::api) fn to_graph(
        &self,
        job: &Arc<JobInfo>,
        infos: Vec<OperatorInfo>,
        factories: &[Arc<dyn Factory>],
        restored: Option<&Manifest>,
    ) -> Graph {
        let (heads, has_event_time) = (self.heads(), self.has_event_time());
        let order = self.stage_order(&heads);
        let mut stages: Vec<_> = order.iter().map(|_| Stage::default()).collect();
        let mut stage_of_head = vec![0; self.nodes.len()];
        order.iter().enumerate().for_each(|(stage, &head)| stage_of_head[head] = stage);

        // A dry run needs its broadcast variables, or their readers could not open.
        let gatherers =
            (0..heads.len()).filter(|&node| matches!(self.nodes[node].kind, Kind::Variable(_)));
        let feeds_variable = self.feeding(gatherers);

        // The stage of each node so far, and its index in that stage's chain.
        let mut places: Vec<(usize, usize)> = Vec::new();
        for ((index, node), info) in self.nodes.iter().enumerate().zip(infos) {
            let stage = stage_of_head[heads[index]];
            let own = stages[stage].operators.len();
            stages[stage].parallelism = self.parallelism_of(index);
            stages[stage].stride = self.stride_of(index, job.placement);
            stages[stage].is_blocking |= self.is_blocking(index);
            if own == 0 {
                stages[stage].iteration.clone_from(&info.iteration);
                stages[stage].is_async = node.is_async();
                stages[stage].is_held = job.is_dry_run && !feeds_variable[index];
                let saved = restored.and_then(|manifest| manifest.operators.get(&*info.identity));
                let instances = saved.iter().flat_map(|saved| &saved.instances);
                stages[stage].input_watermarks = instances
                    .filter(|_| info.restores_time)
                    .map(|instance| instance.input_watermarks)
                    .reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1])]);
            }
            stages[stage].operators.push(self.operator(info, job, &factories[index]));
            places.push((stage, own));
            for edge in &node.inputs {
                let (from, producer) = places[edge.tap.node];
                let Stage { operators, senders, .. } = &mut stages[from];
                let output = &mut operators[producer].outputs[self.output_index(edge)];
                output.cloner = self.cloners.get(&edge.tap.record_type).copied();
                if heads[index] != index {
                    output.operators.push(own);
                    continue;
                }
                let sender = senders.len();
                output.senders.push(sender);
                let codec = self.codecs.get(&edge.tap.record_type).copied();
                senders.push(self.sender(index, edge, codec, job.placement));
                let Edge { port, role, .. } = *edge;
                let role = if role == Role::Rules && job.is_batch { Role::Table } else { role };
                let has_event_time = has_event_time[edge.tap.node]
                    && has_event_time[index]
                    && role != Role::Variable;
                stages[stage].inputs.push(Input {
                    stage: from,
                    sender,
                    port,
                    role,
                    has_event_time,
                    codec,
                    cloner: self.cloners.get(&edge.tap.record_type).copied(),
                    is_constant: self.is_constant(index, edge),
                    repeats: self.repeats(index, edge),
                });
            }
            stages[stage].inputs.sort_by_key(|input| input.role);
        }
        for (source, waiting) in self.held_sources() {
            stages[places[source].0].held_for.push(places[waiting].0);
        }
        for node in (0..self.nodes.len()).filter(|&node| self.nodes[node].is_async()) {
            for (&(stage, _), _) in places.iter().zip(self.feeding([node])).filter(|own| own.1) {
                let source = &mut stages[stage];
                if source.inputs.is_empty() && !source.paused_by.contains(&places[node].0) {
                    source.paused_by.push(places[node].0);
                }
            }
        }
        Graph {
            stages,
            placement: job.placement,
            serializes: job.config.serializes_shuffles(),
            is_monitored: false,
            alignments: job.alignments.clone(),
            spill: job.spill.clone(),
            only_barrier: None,
        }
    }

    /// For each node, the first node of its chain.
    pub(super) fn heads(&self) -> Vec<usize> {
        let mut heads: Vec<usize> = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            heads.push(match &node.inputs[..] {
                [only]
                    if self.config.chaining()
                        && !node.is_async()
                        && node.iteration == self.nodes[only.tap.node].iteration
                        && self.is_forward(index, only) =>
                {
                    heads[only.tap.node]
                }
                _ => index,
            });
        }
        heads
    }

    /// The heads, each after those that feed it. Those that feed rules come first, so that within
    /// a round, too, rules come before data.
    pub(super) fn stage_order(&self, heads: &[usize]) -> Vec<usize> {
        let awaited = self.feeding_awaited();
        let mut order: Vec<_> = (0..heads.len()).filter(|&node| heads[node] == node).collect();
        order.sort_by_key(|&head| !awaited[head]);
        order
    }

    /// For each node, whether it feeds a broadcast variable or rules.
    pub(super) fn feeding_awaited(&self) -> Vec<bool> {
        let edges = self.nodes.iter().flat_map(|node| &node.inputs);
        self.feeding(edges.filter(|edge| edge.role != Role::Data).map(|edge| edge.tap.node))
    }

    /// Pairs of a source and a node that it must wait for. A source that feeds anything awaited is
    /// never held, or two operators could each hold back what the other awaits.
    fn held_sources(&self) -> Vec<(usize, usize)> {
        let awaited = self.feeding_awaited();
        let mut pairs = Vec::new();
        for (waiting, node) in self.nodes.iter().enumerate() {
            if node.inputs.iter().any(|edge| edge.role != Role::Data) {
                for (source, feeds) in self.feeding([waiting]).into_iter().enumerate() {
                    let is_source = matches!(self.nodes[source].kind, Kind::Source { .. });
                    if feeds && is_source && !awaited[source] {
                        pairs.push((source, waiting));
                    }
                }
            }
        }
        pairs
    }

    /// The main output comes first, and then the side outputs.
    pub(super) fn output_index(&self, edge: &Edge) -> usize {
        let sides = &self.nodes[edge.tap.node].side_outputs;
        sides.iter().position(|&side| Some(side) == edge.tap.side_output).map_or(0, |at| at + 1)
    }

    fn operator(
        &self,
        info: OperatorInfo,
        job: &Arc<JobInfo>,
        factory: &Arc<dyn Factory>,
    ) -> ChainedOperator {
        let sides = self.nodes[info.node].side_outputs.clone();
        let (job, factory, operator) = (Arc::clone(job), Arc::clone(factory), Arc::new(info));
        ChainedOperator {
            node: operator.node,
            name: Arc::clone(&operator.name),
            outputs: (0..=sides.len()).map(|_| Output::default()).collect(),
            open: Box::new(move |Opening { index, status, meter, mut outlets, shelf }| {
                let (job, operator) = (Arc::clone(&job), Arc::clone(&operator));
                let instance = Arc::new(InstanceInfo { job, operator, index, status, meter });
                let main = outlets.remove(0);
                let is_over =
                    instance.operator.iteration.as_ref().is_some_and(|own| own.superstep().is_over);
                let side = sides.iter().copied().zip(outlets).collect();
                let wiring = Wiring { instance, main, side, shelf };
                if is_over { Ok(open_retired(wiring)) } else { factory.open(wiring) }
            }),
        }
    }

    fn sender(
        &self,
        receiver: usize,
        edge: &Edge,
        codec: Option<Codec>,
        placement: Placement,
    ) -> Sender {
        let partitioning = self.partitioning(receiver, edge);
        Sender {
            name: format!("partitioner of {}", self.label(receiver)).into(),
            receivers: self.parallelism_of(receiver),
            stride: self.stride_of(receiver, placement),
            codec: codec.filter(|_| !self.is_forward(receiver, edge)),
            reuses: partitioning.reuses,
            pointwise: self.is_pointwise(receiver, edge),
            leaves_iteration: matches!(self.nodes[receiver].kind, Kind::Iteration(Part::Exit(_))),
            open: Box::new(move |channel, sender| partitioning.open(channel, sender)),
        }
    }
}
