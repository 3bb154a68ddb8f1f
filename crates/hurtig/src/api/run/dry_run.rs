//! Trying a restore without changing anything.

use std::{collections::BTreeSet, fmt};

use super::{Prepared, Purpose, Sinks, Start, Workspace, locate};
use crate::{
    api::plan::Plan,
    basics::{
        error::{Error, Result},
        ids::CheckpointId,
    },
    checkpoint::Folder,
    flow::{AnyBatch, Operator, ReadRequest, ReadResult},
    operators::Wiring,
};

/// What a restore would do with each state, from
/// [`Environment::dry_run`](crate::Environment::dry_run). It displays as a line for each.
///
/// A state is named `operator/state`, and an accumulator `accumulators/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RestoreReport {
    /// What the checkpoint has and the job can read.
    pub kept: Vec<String>,
    /// What would start empty.
    pub new: Vec<String>,
    /// What the job has no place for. It starts only if that may be left behind.
    pub orphaned: Vec<String>,
}

impl RestoreReport {
    /// Opens every function and replayable source with its state, and reads no record. Sinks are
    /// not opened, so their state is taken to fit.
    pub(in crate::api) fn of(mut plan: Plan) -> Result<Self, Error> {
        plan.processes = 1;
        let config = &plan.config;
        let folder = locate(config.state_dir(), config)?.filter(|own| own.exists().unwrap_or(true));
        let latest = folder.as_ref().map(Folder::find_manifest).transpose()?.flatten();
        let start = Start::choose(
            latest,
            locate(config.restore_path(), config)?,
            Workspace::local(config),
        )?;
        let Some(checkpoint) = start.checkpoint.clone() else {
            return Err(Error::invalid(
                "there is nothing to restore; give a savepoint, or a state directory with a checkpoint",
            ));
        };
        let mut unopened = BTreeSet::new();
        for (identity, node) in plan.identities().into_iter().zip(&mut plan.nodes) {
            if node.is_sink() || !node.is_replayable() {
                node.factory =
                    Some(Box::new(|_: Wiring| Ok(Box::new(Absent) as Box<dyn Operator>)));
                unopened.insert(identity);
            }
        }
        let mut job = Prepared::first(plan, "dry run".to_owned(), Purpose::DryRun)?;
        let (info, operators) = job.describe(&start, (0, 0))?;
        job.prepare(&info, &operators, &start, &mut Sinks::default())?;
        let attempt = job.launch((info, operators), &start, CheckpointId::FIRST, Ok(None));
        let has_settled = attempt.execution.settle();
        attempt.execution.cancel();
        let outcome = attempt.wait();
        start.scratch.remove();
        job.cache.remove();
        outcome.or_else(|error| if has_settled { Ok(()) } else { Err(error) })?;

        let (mut saved, mut declared) = (BTreeSet::new(), attempt.info.declared_states());
        for (identity, operator) in &checkpoint.manifest.operators {
            let transactions = operator.transactions.as_ref().map(|_| "(transactions)");
            let names = operator.states.keys().map(String::as_str).chain(transactions);
            let states: Vec<_> = names.map(|name| (identity.clone(), name.to_owned())).collect();
            declared.extend(states.iter().filter(|_| unopened.contains(identity)).cloned());
            saved.extend(states);
        }
        let accumulator = |name: &str| ("accumulators".to_owned(), name.to_owned());
        saved.extend(checkpoint.manifest.accumulators.keys().map(|name| accumulator(name)));
        declared.extend(job.plan.accumulators.names().map(accumulator));
        let name = |(operator, state): &(String, String)| format!("{operator}/{state}");
        Ok(Self {
            kept: saved.intersection(&declared).map(name).collect(),
            new: declared.difference(&saved).map(name).collect(),
            orphaned: saved.difference(&declared).map(name).collect(),
        })
    }
}

impl fmt::Display for RestoreReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fates = [("kept", &self.kept), ("new", &self.new), ("orphaned", &self.orphaned)];
        let lines = fates.iter().flat_map(|(fate, states)| {
            states.iter().map(move |state| format!("{fate:8}  {state}"))
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

/// Stands in for an operator that would touch the world.
struct Absent;

impl Operator for Absent {
    fn push(&mut self, _: usize, _: &mut dyn AnyBatch) -> Result {
        Ok(())
    }

    fn read(&mut self, _: ReadRequest<'_>) -> Result<ReadResult> {
        Ok(ReadResult::default())
    }
}
