//! What the instances of a running job hand in. The maps are ordered, so that sums do not depend on
//! timing.

mod transfer;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::{Arc, MutexGuard},
};

use serde::{Deserialize, Serialize};
pub(crate) use transfer::{Figures, Snapshots};

use super::{
    InstanceInfo, JobInfo, OperatorInfo,
    accumulator::Accumulators,
    metrics::{MetricGroup, Metrics, Registry},
};
use crate::{
    basics::{
        lock::lock,
        time::{NO_TIME, Timestamp},
    },
    checkpoint::{SavedOperator, Snapshot},
    flow::SplitId,
};

/// An operator's number in the plan, and the index of one of its instances.
type InstanceKey = (usize, usize);

#[derive(Default)]
pub(crate) struct Reports {
    accumulators: BTreeMap<InstanceKey, Accumulators>,
    /// Those of them that other processes have sent.
    imported: BTreeSet<InstanceKey>,
    progress: BTreeMap<InstanceKey, (u64, u64)>,
    /// For an operator's name, each instance's count.
    oddities: BTreeMap<(Oddity, Arc<str>), BTreeMap<InstanceKey, u64>>,
    /// Each with its operator's identity.
    snapshots: BTreeMap<InstanceKey, (Arc<str>, Snapshot, Accumulators)>,
    /// For a checkpoint: the names of each source instance's splits, and how far any instance that
    /// makes watermarks has seen them come. The source hears that only rounds later.
    splits: BTreeMap<InstanceKey, Vec<(SplitId, String)>>,
    split_watermarks: BTreeMap<SplitId, Timestamp>,
    /// The identity of an operator, and the name of a state that it has declared.
    states: BTreeSet<(String, String)>,
    metrics: Registry,
    other_processes_metrics: Registry,
    wants_first_checkpoint: bool,
}

/// The kinds of record that are no error, but that the user must hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Oddity {
    Late,
    Future,
    DroppedTimer,
}

/// How many records of each odd kind each operator has had.
pub(crate) type Oddities = BTreeMap<(Oddity, Arc<str>), u64>;

impl Oddity {
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Late => "late records dropped",
            Self::Future => "records too far ahead of the clock to move the watermark",
            Self::DroppedTimer => "timers that batch mode dropped",
        }
    }
}

impl JobInfo {
    fn reports(&self) -> MutexGuard<'_, Reports> {
        lock(&self.reports)
    }

    pub(crate) fn oddities(&self) -> Oddities {
        self.reports()
            .oddities
            .iter()
            .map(|(key, counts)| (key.clone(), counts.values().sum()))
            .collect()
    }

    pub(crate) fn oddities_of(&self, oddity: Oddity, instance: InstanceKey) -> u64 {
        let reports = self.reports();
        let counts = reports.oddities.iter().filter(|((own, _), _)| *own == oddity);
        counts.filter_map(|(_, counts)| counts.get(&instance)).sum()
    }

    pub(crate) fn restore_oddities(&self, operator: &OperatorInfo, saved: &SavedOperator) {
        for instance in &saved.instances {
            let counts =
                [(Oddity::Late, instance.late_records), (Oddity::Future, instance.future_records)];
            for (oddity, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
                self.reports().count(oddity, (operator, 0), count);
            }
        }
    }

    /// The restored accumulators and those that the instances have handed in, merged.
    pub(crate) fn merge_accumulators(&self) -> Accumulators {
        let instances: Vec<_> =
            self.reports().accumulators.values().map(Accumulators::copy).collect();
        self.merged(instances)
    }

    /// What the instances of these operators have handed in, merged.
    pub(crate) fn merge_accumulators_of(&self, nodes: &[usize]) -> Accumulators {
        let (mut merged, reports) = (self.accumulators.copy(), self.reports());
        let own = reports.accumulators.iter().filter(|((node, _), _)| nodes.contains(node));
        own.for_each(|(_, instance)| merged.merge(instance.copy()));
        merged
    }

    /// The aggregators of these operators' instances in this process, merged.
    pub(crate) fn own_aggregates(&self, nodes: &[usize]) -> Accumulators {
        let (mut merged, reports) = (self.accumulators.copy(), self.reports());
        for (key, instance) in reports.accumulators.iter().filter(|_| !self.aggregators.is_empty())
        {
            if nodes.contains(&key.0) && !reports.imported.contains(key) {
                let mut share = self.accumulators.copy();
                share.copy_from(instance, &self.aggregators);
                merged.merge(share);
            }
        }
        merged
    }

    fn merged(&self, instances: Vec<Accumulators>) -> Accumulators {
        let mut merged = self.restored_accumulators.copy();
        instances.into_iter().for_each(|instance| merged.merge(instance));
        merged
    }

    /// The instances' snapshots in their order, and the accumulators at that point.
    pub(crate) fn take_snapshots(&self) -> (Vec<(Arc<str>, Snapshot)>, Accumulators) {
        let mut reports = self.reports();
        let (mut handed_in, watermarks) =
            (mem::take(&mut reports.snapshots), mem::take(&mut reports.split_watermarks));
        for (source, (_, snapshot, _)) in &mut handed_in {
            let splits = reports.splits.remove(source).into_iter().flatten();
            snapshot
                .instance
                .split_watermarks
                .extend(splits.filter_map(|(id, name)| Some((name, *watermarks.get(&id)?))));
        }
        drop(reports);
        let (snapshots, accumulators) = handed_in
            .into_values()
            .map(|(operator, snapshot, own)| ((operator, snapshot), own))
            .unzip();
        (snapshots, self.merged(accumulators))
    }

    pub(crate) fn declared_states(&self) -> BTreeSet<(String, String)> {
        self.reports().states.clone()
    }

    /// Those of this process.
    pub(crate) fn metrics(&self) -> Metrics {
        let registry = self.reports().metrics.clone();
        registry.read()
    }

    /// With those that other processes have last sent.
    pub(crate) fn all_metrics(&self) -> Metrics {
        let mut metrics = self.metrics();
        metrics.0.extend(self.reports().other_processes_metrics.read().0);
        metrics.0.sort();
        metrics
    }

    pub(crate) fn wants_first_checkpoint(&self) -> bool {
        self.reports().wants_first_checkpoint
    }

    /// How much the sources have read, and how much there is.
    pub(crate) fn progress(&self) -> (u64, u64) {
        let sum =
            |a: (u64, u64), b: &(u64, u64)| (a.0.saturating_add(b.0), a.1.saturating_add(b.1));
        self.reports().progress.values().fold((0, 0), sum)
    }
}

impl Reports {
    fn raise(&mut self, watermarks: impl IntoIterator<Item = (SplitId, Timestamp)>) {
        for (split, watermark) in watermarks {
            let greatest = self.split_watermarks.entry(split).or_insert(watermark);
            *greatest = watermark.max(*greatest);
        }
    }

    /// Returns the operator's total.
    fn count(
        &mut self,
        oddity: Oddity,
        (operator, index): (&OperatorInfo, usize),
        records: u64,
    ) -> u64 {
        let counts = self.oddities.entry((oddity, Arc::clone(&operator.name))).or_default();
        *counts.entry((operator.node, index)).or_default() += records;
        counts.values().sum()
    }
}

impl InstanceInfo {
    fn key(&self) -> InstanceKey {
        (self.operator.node, self.index)
    }

    /// In an iteration they go on from the last superstep's, except for the aggregators.
    pub(super) fn first_accumulators(&self) -> Accumulators {
        let JobInfo { accumulators: empty, aggregators, .. } = &*self.job;
        let earlier = || self.job.reports().accumulators.remove(&self.key());
        let mut own = self
            .operator
            .iteration
            .as_ref()
            .and_then(|_| earlier())
            .unwrap_or_else(|| empty.copy());
        own.copy_from(empty, aggregators);
        own
    }

    pub(crate) fn reported_accumulators(&self) -> Accumulators {
        self.job.reports().accumulators.get(&self.key()).unwrap_or(&self.job.accumulators).copy()
    }

    pub(crate) fn report_accumulators(&self, accumulators: Accumulators) {
        self.job.reports().accumulators.insert(self.key(), accumulators);
    }

    pub(super) fn metrics(&self) -> MetricGroup {
        self.job.reports().metrics.group(&self.operator.name, self.operator.node, self.index)
    }

    pub(super) fn want_first_checkpoint(&self) {
        self.job.reports().wants_first_checkpoint = true;
        self.job.count_alarm();
    }

    pub(super) fn report_progress(&self, done: u64, total: u64) {
        self.job.reports().progress.insert(self.key(), (done, total));
    }

    pub(super) fn report_states<'a>(&self, names: impl Iterator<Item = &'a String>) {
        let states = names.map(|name| (self.operator.identity.to_string(), name.clone()));
        self.job.reports().states.extend(states);
    }

    pub(crate) fn hand_in_splits(&self, splits: Vec<(SplitId, String)>) {
        self.job.reports().splits.insert(self.key(), splits);
    }

    pub(crate) fn hand_in_watermarks(
        &self,
        watermarks: impl Iterator<Item = (SplitId, Timestamp)>,
    ) {
        self.job.reports().raise(watermarks.filter(|(_, watermark)| *watermark != NO_TIME));
    }

    pub(crate) fn hand_in(&self, mut snapshot: Snapshot, accumulators: Accumulators) {
        snapshot.instance.late_records = self.job.oddities_of(Oddity::Late, self.key());
        snapshot.instance.future_records = self.job.oddities_of(Oddity::Future, self.key());
        self.job
            .reports()
            .snapshots
            .insert(self.key(), (Arc::clone(&self.operator.identity), snapshot, accumulators));
    }

    /// Counts odd records. The first is logged, and then one whenever the count gains a digit.
    pub(crate) fn count(&self, oddity: Oddity, records: u64, sample: impl FnOnce() -> String) {
        let total = self.job.reports().count(oddity, (&self.operator, self.index), records);
        if (total - records).checked_ilog10() != total.checked_ilog10() {
            let (name, what) = (&self.operator.name, oddity.description());
            tracing::warn!("`{name}`: {what}: {total} so far, such as {}", sample());
        }
    }
}
