//! What the plan must know about async I/O, whose results leave later than their records came.

use super::{Kind, Node, Plan, mistake_at};
use crate::{basics::error::Error, runtime::Role};

impl Plan {
    /// Whether `node` would get runs of a sequence, at its own parallelism. Only stamps keep those
    /// in order, and the results of async I/O lose theirs, so it then has one instance.
    pub(super) fn would_be_dealt(&self, node: usize) -> bool {
        // The parallelism of each node, and whether it gets runs.
        let mut layout: Vec<(usize, bool)> = Vec::new();
        let gets_runs = |own: &Node, layout: &[(usize, bool)]| {
            let instances = self.own_parallelism(own);
            let kept = own.inputs.iter().filter(|edge| edge.tap.partitioning.is_none());
            let mut senders = kept.map(|edge| layout[edge.tap.node]);
            instances > 1 && senders.any(|(senders, is_dealt)| is_dealt || senders < instances)
        };
        for own in &self.nodes[..node] {
            layout.push(match gets_runs(own, &layout) {
                true if own.is_async() => (1, false),
                is_dealt => (self.own_parallelism(own), is_dealt),
            });
        }
        gets_runs(&self.nodes[node], &layout)
    }

    pub(super) fn check_async(&self) -> Result<(), Error> {
        for (index, node) in self.nodes.iter().enumerate() {
            let name = &node.name;
            let problem = match node.kind {
                Kind::Async { .. } if node.parallelism.is_some() && self.would_be_dealt(index) => {
                    format!(
                        "`{name}` has one instance, which keeps its input in order; raise its \
                         `capacity`, or call `key_by` or `rebalance` before it"
                    )
                }
                Kind::Timestamps(_) if let Some(mixer) = self.mixer_of_splits(index) => format!(
                    "`{}` changes the order of the records, so watermarks made after it would make \
                     some late; assign timestamps before it",
                    mixer.name
                ),
                _ => continue,
            };
            return Err(mistake_at(node.written_at, problem));
        }
        Ok(())
    }

    /// The async I/O that keeps an assigner from seeing its splits in order: it is unordered, or
    /// other records of those splits pass it by.
    fn mixer_of_splits(&self, assigner: usize) -> Option<&Node> {
        let (_, is_rejoined) = self.splits_into(assigner)?;
        let mut feeds = vec![false; assigner + 1];
        feeds[assigner] = true;
        for (index, node) in self.nodes[..=assigner].iter().enumerate().rev() {
            match node.kind {
                _ if !feeds[index] => continue,
                Kind::Async { is_ordered } if is_rejoined || !is_ordered => return Some(node),
                _ => {}
            }
            let data = node.inputs.iter().filter(|edge| edge.role == Role::Data);
            data.for_each(|edge| feeds[edge.tap.node] = true);
        }
        None
    }
}

impl Node {
    pub(super) fn is_async(&self) -> bool {
        matches!(self.kind, Kind::Async { .. })
    }
}
