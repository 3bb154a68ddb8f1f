//! The plan as the monitor shows it, in the order of the runtime's stages.

use super::{Edge, Kind, Plan};
use crate::{
    monitor::status::{Input, Operator, OperatorKind, Stage, StageInstance, id_of},
    runtime::Role,
};

impl Plan {
    pub(in crate::api) fn layout(&self) -> Vec<Stage> {
        let (heads, has_event_time) = (self.heads(), self.has_event_time());
        let (order, placement) = (self.stage_order(&heads), self.placement());
        let takes_dead_letters = self.takes_dead_letters();
        let ids: Vec<_> = self.identities().iter().map(|identity| id_of(identity)).collect();
        let operator = |index: usize| {
            let node = &self.nodes[index];
            Operator {
                id: ids[index].clone(),
                name: self.label(index),
                kind: match node.kind {
                    Kind::Source { .. } => OperatorKind::Source,
                    Kind::Sink { .. } => OperatorKind::Sink,
                    _ => OperatorKind::Function,
                },
                is_keyed: self.is_keyed(index),
                has_broadcast_state: node.inputs.iter().any(|edge| edge.role == Role::Rules),
                // In batch mode no watermark moves until the input has ended.
                has_event_time: has_event_time[index] && !self.is_batch(),
                takes_dead_letters: takes_dead_letters[index],
                state_bytes: None,
                heavy_keys: Vec::new(),
                instances: vec![Default::default(); self.parallelism_of(index)],
            }
        };
        let stage = |&head: &usize| {
            let chain = || (0..heads.len()).filter(|&node| heads[node] == head);
            let input = |edge: &Edge| Input {
                stage: order.iter().take_while(|&&other| other != heads[edge.tap.node]).count(),
                operator: ids[edge.tap.node].clone(),
                port: edge.port,
                strategy: self.partitioning(head, edge).strategy,
                has_event_time: has_event_time[edge.tap.node]
                    && has_event_time[head]
                    && edge.role != Role::Variable,
                holds_watermark: false,
            };
            let mut edges: Vec<_> = self.nodes[head].inputs.iter().collect();
            edges.sort_by_key(|edge| edge.role);
            let instance = |index| StageInstance {
                process: index * self.stride_of(head, placement) / placement.threads,
                inputs: vec![Default::default(); edges.len()],
                ..StageInstance::default()
            };
            Stage {
                id: ids[head].clone(),
                name: Vec::from_iter(chain().map(|node| self.nodes[node].flink_name()))
                    .join(" -> "),
                operators: chain().map(operator).collect(),
                instances: (0..self.parallelism_of(head)).map(instance).collect(),
                inputs: edges.into_iter().map(input).collect(),
            }
        };
        order.iter().map(stage).collect()
    }

    /// For each node, whether all its records are dead letters, or were made from those.
    fn takes_dead_letters(&self) -> Vec<bool> {
        let mut found = Vec::new();
        for node in &self.nodes {
            let has_letters = |Edge { tap, .. }: &Edge| {
                let side = tap.side_output.and_then(|own| self.side_outputs.get(own));
                side.is_some_and(|own| own.has_dead_letters) || found.get(tap.node) == Some(&true)
            };
            let mut data = node.inputs.iter().filter(|edge| edge.role == Role::Data).peekable();
            found.push(data.peek().is_some() && data.all(has_letters));
        }
        found
    }
}
