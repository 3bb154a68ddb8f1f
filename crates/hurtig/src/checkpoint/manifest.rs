//! The file that makes a checkpoint complete. It names the segments, and holds all small state.
//!
//! These types are format version 1, field names included. A field that is added needs a default.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    basics::{
        codec,
        error::Error,
        ids::{CheckpointId, JobId},
        time::{NO_TIME, TimeDomain, Timestamp},
    },
    storage::Location,
    store::{Layer, LayerRef, SegmentInfo},
};

const MAGIC: &[u8; 8] = b"hurtigcp";
const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) job: JobId,
    pub(crate) checkpoint: CheckpointId,
    /// Random. Two runs from one savepoint count their checkpoints alike.
    pub(crate) nonce: u64,
    /// That of the savepoint that the job was last started from.
    pub(crate) origin: Option<u64>,
    pub(crate) processing_time: Timestamp,
    pub(crate) is_savepoint: bool,
    pub(crate) segments: Vec<SegmentInfo>,
    pub(crate) shapes: BTreeSet<Vec<String>>,
    pub(crate) accumulators: BTreeMap<String, ByteBuf>,
    pub(crate) operators: BTreeMap<String, SavedOperator>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SavedOperator {
    pub(crate) states: BTreeMap<String, StateInfo>,
    pub(crate) broadcast: BTreeMap<String, LayerRef>,
    /// What a sink commits once the checkpoint is complete, if there is anything.
    pub(crate) transactions: Option<ByteBuf>,
    pub(crate) instances: Vec<SavedInstance>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StateInfo {
    /// Such as `a value`. State is restored only as the same kind.
    pub(crate) kind: String,
    /// The clock of its time to live.
    pub(crate) ttl: Option<TimeDomain>,
    /// Its length, for readers without the job. A restore goes by the job's.
    #[serde(default)]
    pub(crate) ttl_millis: Option<i64>,
    /// Each migration raises it.
    pub(crate) version: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SavedInstance {
    /// Keyed state and timers, the oldest layer first.
    pub(crate) layers: Vec<LayerRef>,
    pub(crate) lists: BTreeMap<String, ByteBuf>,
    pub(crate) watermark: Timestamp,
    pub(crate) input_watermarks: [Timestamp; 2],
    /// A source's, by the name of the split.
    pub(crate) split_watermarks: Vec<(String, Timestamp)>,
    pub(crate) is_idle: bool,
    /// Some of the timers that the watermark has passed have yet to fire.
    pub(crate) is_firing: bool,
    pub(crate) is_finished: bool,
    /// It has let go of what it knew of its input, and so cannot take more.
    #[serde(default)]
    pub(crate) is_spent: bool,
    pub(crate) late_records: u64,
    pub(crate) future_records: u64,
}

impl Default for SavedInstance {
    fn default() -> Self {
        Self {
            layers: Vec::new(),
            lists: BTreeMap::new(),
            watermark: NO_TIME,
            input_watermarks: [NO_TIME; 2],
            split_watermarks: Vec::new(),
            is_idle: false,
            is_firing: false,
            is_finished: false,
            is_spent: false,
            late_records: 0,
            future_records: 0,
        }
    }
}

/// What one instance hands in for a checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(crate) instance: SavedInstance,
    pub(crate) states: BTreeMap<String, StateInfo>,
    pub(crate) broadcast: BTreeMap<String, LayerRef>,
    pub(crate) shapes: Vec<Vec<String>>,
    /// All that the above refer to. They stay in their process.
    #[serde(skip)]
    pub(crate) layers: Vec<Layer>,
}

impl SavedOperator {
    /// Whether a job that leaves it behind loses something.
    pub(crate) fn has_state(&self) -> bool {
        !self.states.is_empty() || self.transactions.is_some()
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = &LayerRef> {
        self.instances.iter().flat_map(|instance| &instance.layers).chain(self.broadcast.values())
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.instances.iter().all(|instance| instance.is_finished)
    }
}

impl Manifest {
    pub(crate) fn is_finished(&self) -> bool {
        self.operators.values().all(SavedOperator::is_finished)
    }

    /// The size of an operator's segments, lists and transactions.
    pub(crate) fn bytes_of(&self, saved: &SavedOperator) -> u64 {
        // After a rescale, instances share segments.
        let used: BTreeSet<_> = saved.layers().map(|layer| layer.segment).collect();
        let segments = self.segments.iter().filter(|segment| used.contains(&segment.id));
        let lists = saved.instances.iter().flat_map(|instance| instance.lists.values());
        let small = lists.chain(&saved.transactions).map(|bytes| bytes.len() as u64);
        segments.map(|segment| segment.bytes).chain(small).sum()
    }

    /// That of the folder of a savepoint.
    pub(crate) fn savepoint_name(&self) -> String {
        format!("savepoint-{}-{:016x}", self.checkpoint, self.nonce)
    }

    /// Adds an operator's next instance, and returns the layers that the checkpoint needs for it.
    pub(crate) fn add(&mut self, operator: &str, snapshot: Snapshot) -> Vec<Layer> {
        let saved = self.operators.entry(operator.to_owned()).or_default();
        saved.states.extend(snapshot.states);
        saved.broadcast.extend(snapshot.broadcast);
        saved.instances.push(snapshot.instance);
        self.shapes.extend(snapshot.shapes);
        snapshot.layers
    }

    pub(super) fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        codec::encode(self, &mut bytes)?;
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        Ok(bytes)
    }

    pub(crate) fn read(name: &Location) -> Result<Self, Error> {
        let unreadable = |cause| Error::io(format!("cannot read {name}"), cause);
        let damaged = || Error::invalid(format!("{name} is damaged, or is not a checkpoint"));
        // A wrong path may lead to a file of any size.
        if name.as_local().is_some_and(starts_wrongly) {
            return Err(damaged());
        }
        let bytes = name.read().map_err(unreadable)?;
        let (checked, sum) = bytes.split_last_chunk().ok_or_else(damaged)?;
        let content = checked.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
        match content.filter(|_| xxh3_64(checked) == u64::from_le_bytes(*sum)) {
            Some((version, body)) if *version == VERSION.to_le_bytes() => {
                codec::decode(body).map_err(|cause| damaged().caused_by(cause))
            }
            Some((version, _)) => {
                let version = u32::from_le_bytes(*version);
                let why = format!(
                    "it has format version {version}, and this hurtig reads version {VERSION}; \
                     upgrade hurtig"
                );
                let cause = io::Error::new(io::ErrorKind::Unsupported, why);
                Err(Error::invalid(format!("cannot read {name}")).caused_by(cause))
            }
            None => Err(damaged()),
        }
    }
}

fn starts_wrongly(path: &Path) -> bool {
    let mut start = *MAGIC;
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start != *MAGIC
}
