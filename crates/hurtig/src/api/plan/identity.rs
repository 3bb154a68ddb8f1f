//! How operators find their state in a checkpoint.

use std::collections::HashMap;

use super::{Kind, Node, Plan, mistake_at};
use crate::{
    basics::{error::Error, suggest::unknown_name},
    checkpoint::{Manifest, SavedOperator},
    functions::OperatorInfo,
};

impl Plan {
    /// Each node's name, with a number if others have it too. Adding a stateless function never
    /// changes that of a stateful operator, a source or a sink. An assigner of timestamps goes by
    /// its sources.
    pub(in crate::api) fn identities(&self) -> Vec<String> {
        let mut order: Vec<_> = self.nodes.iter().enumerate().collect();
        order.sort_by_key(|(_, node)| (!node.is_stateful(), node.is_function(), node.is_sink()));
        let (mut identities, mut counts) = (vec![String::new(); order.len()], HashMap::new());
        for (index, node) in order {
            let mut name = node.name.clone();
            let is_taken =
                || self.nodes.iter().any(|other| other.name == name && !other.is_function());
            if node.is_function() && !node.is_stateful() && is_taken() {
                name += " (function)";
            } else if let Kind::Timestamps(_) = node.kind {
                let feeding = self.feeding([index]).into_iter().zip(&self.nodes).zip(&identities);
                let sources = feeding.filter(|((feeds, node), _)| *feeds && node.inputs.is_empty());
                name = format!(
                    "{name} of {}",
                    sources.map(|(_, source)| source.as_str()).collect::<Vec<_>>().join(", ")
                );
            }
            identities[index] =
                match *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
                    1 => name,
                    count => format!("{name}#{count}"),
                };
        }
        identities
    }

    /// Tells the operators who they are in checkpoints, and how they go on from this one.
    pub(in crate::api) fn identify(&self, infos: &mut [OperatorInfo], restored: Option<&Manifest>) {
        let identities = self.identities();
        let is_finished = |node: usize| {
            restored
                .and_then(|own| own.operators.get(&identities[node]))
                .is_some_and(SavedOperator::is_finished)
        };
        let mut has_input = Vec::new();
        for ((index, node), info) in self.nodes.iter().enumerate().zip(infos) {
            let is_fed = node.inputs.iter().any(|edge| has_input[edge.tap.node]);
            has_input.push(is_fed || (node.inputs.is_empty() && !is_finished(index)));
            info.is_reopened = is_fed && is_finished(index);
            info.is_seeded = self.seeded.contains(&index);
            info.goes_by_key = self.is_batch() && self.is_keyed(index) && !info.is_seeded;
            info.spends_input =
                info.goes_by_key || matches!(node.kind, Kind::Bounded { holds_records: true, .. });
            info.identity = identities[index].as_str().into();
            info.is_stateful = node.is_stateful() && !node.is_async();
            info.shares_name = node.is_function() && !node.is_stateful() && *info.name != node.name;
            info.restores_time = !info.is_reopened
                && match node.kind {
                    Kind::Timestamps(_) => {
                        let base = identities[index].rsplit_once('#').map_or("", |(base, _)| base);
                        let twins = [base.to_owned(), format!("{}#2", identities[index])];
                        !identities.iter().any(|other| twins.contains(other))
                    }
                    Kind::Async { .. } => false,
                    _ => {
                        node.is_stateful()
                            || (node.inputs.iter().any(|edge| edge.port > 0) && !info.shares_name)
                    }
                };
            let migrations =
                self.migrations.iter().filter(|(own, _)| own.operator == identities[index]);
            info.migrations = migrations.map(|(own, _)| own.clone()).collect();
        }
    }

    pub(super) fn check_migrations(&self) -> Result<(), Error> {
        let identities = self.identities();
        match self.migrations.iter().find(|(own, _)| !identities.contains(&own.operator)) {
            Some((stray, written_at)) => {
                let known = identities.iter().map(String::as_str);
                Err(mistake_at(written_at, unknown_name("operator", &stray.operator, known)))
            }
            None => Ok(()),
        }
    }
}

impl Node {
    pub(super) fn is_stateful(&self) -> bool {
        matches!(self.kind, Kind::Stateful | Kind::Async { .. } | Kind::Timed { .. })
    }

    pub(in crate::api) fn is_function(&self) -> bool {
        !matches!(self.kind, Kind::Source { .. } | Kind::Sink { .. } | Kind::Variable(_))
    }
}
