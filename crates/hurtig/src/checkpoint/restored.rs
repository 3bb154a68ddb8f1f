//! A checkpoint that a job starts from, and each instance's share of it.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
};

use super::{
    Manifest, SavedInstance, SavedOperator,
    folder::{failed, segment_in},
};
use crate::{
    basics::{codec::Dictionary, error::Error, key_hash::KeyHash, lock::lock},
    storage::Location,
    store::{Layer, LayerRef, Scratch, SegmentInfo},
};

pub(crate) struct Checkpoint {
    /// That of the manifest.
    pub(crate) path: Location,
    pub(crate) manifest: Manifest,
    scratch: Arc<Scratch>,
    /// Each is verified and taken into the scratch folder when it is first needed, so a process of
    /// a cluster reads only its share.
    segments: BTreeMap<u64, (SegmentInfo, Mutex<Option<Layer>>)>,
}

impl Checkpoint {
    pub(crate) fn open(path: Location, scratch: &Arc<Scratch>) -> Result<Self, Error> {
        let manifest = Manifest::read(&path)?;
        let segments = manifest.segments.iter().map(|&own| (own.id, (own, Mutex::default())));
        Ok(Self { path, segments: segments.collect(), manifest, scratch: Arc::clone(scratch) })
    }

    pub(crate) fn verify(&self) -> Result<(), Error> {
        self.segments.keys().try_for_each(|&id| self.segment(id).map(drop))
    }

    pub(crate) fn layer(&self, layer: &LayerRef) -> Result<Option<Layer>, Error> {
        Ok(self.segment(layer.segment)?.within(&(layer.first..=layer.last)))
    }

    fn segment(&self, id: u64) -> Result<Layer, Error> {
        let (info, adopted) = self.segments.get(&id).ok_or_else(|| {
            Error::invalid(format!("{} uses a segment that it does not list", self.path))
        })?;
        let path = segment_in(&self.path.parent().unwrap_or(Location::local("")), id);
        let mut adopted = lock(adopted);
        let layer = adopted.take().map_or_else(|| self.adopt(&path, *info), Ok)?;
        Ok(adopted.insert(layer).clone())
    }

    fn adopt(&self, segment: &Location, info: SegmentInfo) -> Result<Layer, Error> {
        if let Some(path) = segment.as_local() {
            return Layer::adopt(&self.scratch, path, info);
        }
        let folder = self.scratch.path()?;
        let download = || {
            let mut copy = tempfile::NamedTempFile::new_in(folder)?;
            let mut bytes = segment.file()?.ok_or(io::ErrorKind::NotFound)?.read_from(0)?;
            io::copy(&mut bytes, &mut copy).map(|_| copy)
        };
        let copy = download().map_err(failed("read state from", segment))?;
        Layer::adopt(&self.scratch, copy.path(), info).map_err(|cause| {
            Error::new(cause.kind(), format!("cannot restore {segment}")).caused_by(cause)
        })
    }
}

/// One operator's state in a checkpoint, for one of the instances that it has now.
pub(crate) struct Restored {
    pub(crate) checkpoint: Arc<Checkpoint>,
    operator: String,
    pub(crate) index: usize,
    pub(crate) parallelism: usize,
}

impl Restored {
    pub(crate) fn of(
        checkpoint: Arc<Checkpoint>,
        operator: &str,
        (index, parallelism): (usize, usize),
    ) -> Option<Self> {
        let is_saved = checkpoint.manifest.operators.contains_key(operator);
        is_saved.then(|| Self { checkpoint, operator: operator.to_owned(), index, parallelism })
    }

    pub(crate) fn operator(&self) -> &SavedOperator {
        &self.checkpoint.manifest.operators[&self.operator]
    }

    pub(crate) fn is_rescaled(&self) -> bool {
        self.operator().instances.len() != self.parallelism
    }

    /// The instance that this one was, or all of them after a rescale.
    pub(crate) fn predecessors(&self) -> &[SavedInstance] {
        let all = &self.operator().instances;
        if self.is_rescaled() { all } else { &all[self.index..=self.index] }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.predecessors().iter().all(|instance| instance.is_finished)
    }

    /// The keyed state of this instance's key groups. Those of different predecessors have no key
    /// in common, so their order among each other does not matter.
    pub(crate) fn layers(&self) -> Result<Vec<Layer>, Error> {
        let (own, mut layers) = (KeyHash::range_of(self.index, self.parallelism), Vec::new());
        let all = &self.operator().instances;
        for (index, instance) in all.iter().enumerate() {
            let theirs = KeyHash::range_of(index, all.len());
            let overlaps = theirs.start() <= own.end() && own.start() <= theirs.end();
            for layer in instance.layers.iter().filter(|_| overlaps) {
                let layer = self.checkpoint.layer(layer)?;
                layers.extend(layer.and_then(|layer| layer.within(&theirs)?.within(&own)));
            }
        }
        Ok(layers)
    }

    pub(crate) fn dictionary(&self) -> Result<Dictionary, Error> {
        Dictionary::of(&self.checkpoint.manifest.shapes)
    }
}
