//! What the plan implies about time: which streams have it, and whose watermarks meet.

use std::{mem, sync::Arc};

use super::{Kind, Node, Plan, mistake_at};
use crate::{
    basics::error::Error,
    functions::{Alignment, NEEDS_EVENT_TIME, OperatorInfo, SplitRules, WatermarkRules},
    runtime::Role,
};

impl Plan {
    /// For each node, whether it has the `property` or a node that feeds it records does.
    pub(super) fn inherited(&self, property: impl Fn(&Node) -> bool) -> Vec<bool> {
        let mut has: Vec<bool> = Vec::new();
        for node in &self.nodes {
            let mut inputs = node.inputs.iter().filter(|edge| edge.role != Role::Variable);
            has.push(property(node) || inputs.any(|edge| has[edge.tap.node]));
        }
        has
    }

    pub(super) fn has_event_time(&self) -> Vec<bool> {
        let mut has: Vec<bool> = Vec::new();
        for node in &self.nodes {
            let mut inputs = node.inputs.iter().filter(|edge| edge.role != Role::Variable);
            has.push(match node.kind {
                Kind::Timestamps(_) | Kind::Source { has_event_time: true, .. } => true,
                _ if node.ends_time() || node.iteration.is_some() => false,
                _ => inputs.any(|edge| has[edge.tap.node]),
            });
        }
        has
    }

    /// The sources of a node's records, if all come without a shuffle and so have their splits,
    /// and whether any come by more than one way.
    pub(super) fn splits_into(&self, node: usize) -> Option<(Vec<usize>, bool)> {
        let mut feeds = vec![false; self.nodes.len()];
        feeds[node] = true;
        let (mut sources, mut is_rejoined) = (Vec::new(), false);
        for (index, own) in self.nodes.iter().enumerate().rev() {
            match own.kind {
                _ if !feeds[index] => continue,
                Kind::Timestamps(_) if index != node => return None,
                _ if own.ends_time() => return None,
                Kind::Source { .. } => sources.push(index),
                _ => {}
            }
            for edge in own.inputs.iter().filter(|edge| edge.role == Role::Data) {
                if edge.tap.partitioning.is_some() {
                    return None;
                }
                is_rejoined |= mem::replace(&mut feeds[edge.tap.node], true);
            }
        }
        Some((sources, is_rejoined))
    }

    /// For each node, one that stands for all those that its watermarks meet where there is state.
    fn time_groups(&self, has_event_time: &[bool]) -> Vec<usize> {
        let mut groups: Vec<_> = (0..self.nodes.len()).collect();
        let is_stateful = |&node: &usize| self.nodes[node].is_stateful();
        let feeds_state = self.feeding((0..self.nodes.len()).filter(is_stateful));
        for (index, node) in self.nodes.iter().enumerate().filter(|&(index, _)| feeds_state[index])
        {
            for edge in node
                .inputs
                .iter()
                .filter(|edge| edge.role != Role::Variable && has_event_time[edge.tap.node])
            {
                let (old, new) = (groups[index], groups[edge.tap.node]);
                groups[..=index]
                    .iter_mut()
                    .filter(|group| **group == old)
                    .for_each(|group| *group = new);
            }
        }
        groups
    }

    /// What each operator's instances are told, and the groups of splits that are kept in step.
    pub(in crate::api) fn operator_infos(&self) -> (Vec<OperatorInfo>, Vec<Arc<Alignment>>) {
        let (has_event_time, is_endless) =
            (self.has_event_time(), self.inherited(Node::is_endless_source));
        let describe = |(node, own): (usize, &Node)| OperatorInfo {
            node,
            name: self.label(node).into(),
            parallelism: self.parallelism_of(node),
            variables: own.variables.clone(),
            has_event_time: has_event_time[node],
            is_endless: is_endless[node],
            ..OperatorInfo::default()
        };
        let mut infos: Vec<_> = self.nodes.iter().enumerate().map(describe).collect();

        let (groups, awaited) = (self.time_groups(&has_event_time), self.feeding_awaited());
        let mut alignments = std::collections::BTreeMap::<usize, Arc<Alignment>>::new();
        for (node, own) in self.nodes.iter().enumerate() {
            let (Kind::Timestamps(rules), false) = (own.kind, self.is_batch()) else { continue };
            let Some((sources, is_rejoined)) = self.splits_into(node) else { continue };
            // A source follows only the first assigner that it feeds; others may read other times.
            let leads = sources.iter().all(|&source| infos[source].split_rules.is_none());
            let group = if rules.aligns && leads { groups[node] } else { self.nodes.len() + node };
            let alignment = alignments.entry(group).or_default();
            for &source in &sources {
                let idleness = rules.idleness.filter(|_| is_endless[source]);
                let may_pause = rules.aligns && leads && !awaited[source];
                infos[source].split_rules.get_or_insert(SplitRules {
                    alignment: Arc::clone(alignment),
                    idleness,
                    may_pause,
                });
                infos[source].is_dealt |= self.is_dealt(source, node);
            }
            infos[node].is_rejoined = is_rejoined;
            infos[node].reports_to = leads.then(|| Arc::clone(alignment));
            infos[node].split_sources =
                Some(sources.into_iter().map(|source| source as u16).collect());
        }
        (infos, alignments.into_values().collect())
    }

    /// Whether the records of one instance of `source` may reach several instances of `node`.
    fn is_dealt(&self, source: usize, node: usize) -> bool {
        let between = self
            .feeding([node])
            .into_iter()
            .enumerate()
            .filter(|&(other, feeds)| feeds && other > source);
        between
            .map(|(other, _)| self.parallelism_of(other))
            .any(|count| count != self.parallelism_of(source))
    }

    pub(super) fn check_time(&self) -> Result<(), Error> {
        let has_event_time = self.has_event_time();
        for (index, node) in self.nodes.iter().enumerate() {
            let mut data = node.inputs.iter().filter(|edge| edge.role == Role::Data);
            let problem = match node.kind {
                Kind::Timed { needs_event_time: true, .. } if data.any(|edge| !has_event_time[edge.tap.node]) => {
                    format!("`{}` goes by event time, but {NEEDS_EVENT_TIME}", node.name)
                }
                Kind::Timestamps(WatermarkRules { idleness: Some(timeout), .. })
                    if Some(timeout) != WatermarkRules::DEFAULT.idleness && self.splits_into(index).is_none() =>
                {
                    "only a source can tell that it is idle; assign timestamps before the first shuffle".to_owned()
                }
                _ => continue,
            };
            return Err(mistake_at(node.written_at, problem));
        }
        Ok(())
    }
}
