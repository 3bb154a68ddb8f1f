//! Reports on their way to process 0, which files them as if its own instances had made them.

use std::{collections::BTreeMap, mem, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{InstanceKey, Oddity};
use crate::{
    basics::{error::Error, time::Timestamp},
    checkpoint::Snapshot,
    flow::SplitId,
    functions::{JobInfo, accumulator::SavedAccumulators, metrics::Metrics},
    store::Layer,
};

/// What a process's instances have counted so far.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Figures {
    accumulators: Vec<(InstanceKey, SavedAccumulators)>,
    oddities: BTreeMap<(Oddity, Arc<str>), BTreeMap<InstanceKey, u64>>,
    metrics: Metrics,
}

/// What they have handed in at a barrier.
#[derive(Serialize, Deserialize)]
pub(crate) struct Snapshots {
    snapshots: Vec<(InstanceKey, Arc<str>, Snapshot, SavedAccumulators)>,
    splits: BTreeMap<InstanceKey, Vec<(SplitId, String)>>,
    split_watermarks: BTreeMap<SplitId, Timestamp>,
}

impl JobInfo {
    pub(crate) fn export_figures(&self) -> Result<Figures, Error> {
        let reports = self.reports();
        let accumulators = reports.accumulators.iter().map(|(&key, own)| Ok((key, own.save()?)));
        let accumulators = accumulators.collect::<Result<_, Error>>()?;
        Ok(Figures {
            accumulators,
            oddities: reports.oddities.clone(),
            metrics: reports.metrics.read(),
        })
    }

    pub(crate) fn import_figures(&self, figures: Figures) -> Result<(), Error> {
        for (key, saved) in figures.accumulators {
            let accumulators = self.accumulators.restore(&saved)?;
            let mut reports = self.reports();
            reports.accumulators.insert(key, accumulators);
            reports.imported.insert(key);
        }
        for (key, counts) in figures.oddities {
            self.reports().oddities.entry(key).or_default().extend(counts);
        }
        self.reports().other_processes_metrics.import(figures.metrics);
        Ok(())
    }

    /// Also returns the layers that the snapshots refer to.
    pub(crate) fn export_snapshots(&self) -> Result<(Snapshots, Vec<Layer>), Error> {
        let mut reports = self.reports();
        let (handed_in, mut layers) = (mem::take(&mut reports.snapshots), Vec::new());
        let mut exported = Snapshots {
            snapshots: Vec::new(),
            splits: mem::take(&mut reports.splits),
            split_watermarks: mem::take(&mut reports.split_watermarks),
        };
        drop(reports);
        for (key, (operator, mut snapshot, accumulators)) in handed_in {
            layers.append(&mut snapshot.layers);
            exported.snapshots.push((key, operator, snapshot, accumulators.save()?));
        }
        Ok((exported, layers))
    }

    pub(crate) fn import_snapshots(&self, snapshots: Snapshots) -> Result<(), Error> {
        for (key, operator, snapshot, saved) in snapshots.snapshots {
            let accumulators = self.accumulators.restore(&saved)?;
            self.reports().snapshots.insert(key, (operator, snapshot, accumulators));
        }
        let mut reports = self.reports();
        reports.splits.extend(snapshots.splits);
        reports.raise(snapshots.split_watermarks);
        Ok(())
    }
}
