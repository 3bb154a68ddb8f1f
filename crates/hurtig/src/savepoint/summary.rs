//! What a manifest says, for people.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::{StateKind, with_newest};
use crate::{
    CheckpointId, Config, Error, JobId, TimeDomain, Timestamp,
    basics::time::NO_TIME,
    checkpoint::{Manifest, SavedOperator},
    state::inspect::Schema,
    storage::Location,
};

/// What a checkpoint or savepoint holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The address of its manifest.
    #[serde(serialize_with = "lossy")]
    pub manifest: PathBuf,
    /// If not, it is a checkpoint in a state directory.
    pub is_savepoint: bool,
    /// The job that it is of.
    #[serde(serialize_with = "displayed")]
    pub job: JobId,
    /// Its number.
    pub checkpoint: CheckpointId,
    /// When it was taken, by the job's clock.
    pub time: Timestamp,
    /// Whether all of the job's input had ended.
    pub is_finished: bool,
    /// The size of its segments.
    pub bytes: u64,
    /// Those that have state, by name.
    pub operators: Vec<OperatorSummary>,
    /// The names of the accumulators.
    pub accumulators: Vec<String>,
}

/// An operator in a [`Summary`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OperatorSummary {
    /// Its name, with `#2`, `#3` after equal ones.
    pub name: String,
    /// How many instances it had.
    pub parallelism: usize,
    /// The least of theirs, if each had one.
    pub watermark: Option<Timestamp>,
    /// The size of its lists and transactions, and of the segments that it uses.
    pub bytes: u64,
    /// Whether it is a sink with output that a restore commits.
    pub has_transactions: bool,
    /// Its states, by name.
    pub states: Vec<StateSummary>,
}

/// A state in an [`OperatorSummary`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StateSummary {
    /// Its name. Those of windows and joins are in parentheses.
    pub name: String,
    /// Its kind.
    pub kind: StateKind,
    /// The kind in full, such as the size of windows or the clock of timers.
    pub description: String,
    /// The clock of its time to live, if it has one.
    pub ttl: Option<TimeDomain>,
    /// The length of that, if the checkpoint says.
    pub ttl_millis: Option<i64>,
    /// See [`Environment::migrate_state`](crate::Environment::migrate_state).
    pub version: u32,
}

impl Summary {
    /// Reads only the manifest of what [`Savepoint::open_with`](super::Savepoint::open_with) opens.
    pub fn read(address: impl AsRef<Path>, config: &Config) -> Result<Self, Error> {
        with_newest(address.as_ref(), config, |path| Self::of(path, &Manifest::read(path)?))
    }

    pub(super) fn of(path: &Location, manifest: &Manifest) -> Result<Self, Error> {
        let operators = manifest.operators.iter().filter(|(_, own)| own.has_state());
        let operators = operators.map(|(name, own)| OperatorSummary::of(name, own, manifest));
        Ok(Self {
            manifest: path.address().to_owned(),
            is_savepoint: manifest.is_savepoint,
            job: manifest.job,
            checkpoint: manifest.checkpoint,
            time: manifest.processing_time,
            is_finished: manifest.is_finished(),
            bytes: manifest.segments.iter().map(|segment| segment.bytes).sum(),
            operators: operators.collect::<Result<_, _>>()?,
            accumulators: manifest.accumulators.keys().cloned().collect(),
        })
    }
}

impl OperatorSummary {
    fn of(name: &str, saved: &SavedOperator, manifest: &Manifest) -> Result<Self, Error> {
        let watermark = saved.instances.iter().map(|instance| instance.watermark).min();
        let states = Schema::of(&saved.states)?.0.into_iter().zip(saved.states.values());
        let states = states.map(|(state, info)| StateSummary {
            name: state.name,
            kind: state.kind,
            description: info.kind.clone(),
            ttl: info.ttl,
            ttl_millis: info.ttl_millis,
            version: info.version,
        });
        Ok(Self {
            name: name.to_owned(),
            parallelism: saved.instances.len(),
            watermark: watermark.filter(|&time| time != NO_TIME),
            bytes: manifest.bytes_of(saved),
            has_transactions: saved.transactions.is_some(),
            states: states.collect(),
        })
    }
}

fn displayed<S: Serializer>(value: &JobId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

pub(super) fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
