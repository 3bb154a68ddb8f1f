//! A checkpoint that a job starts from, and each instance's share of it.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    sync::{Arc, Mutex},
};

use super::{
    Manifest, SavedInstance, SavedOperator,
    folder::{failed, segment_in},
};
use crate::{
    basics::{
        codec::Dictionary, error::Error, key_hash::KeyHash, lock::lock,
        open_files::allow_many_open_files,
    },
    storage::Location,
    store::{Layer, LayerRef, Scratch, SegmentInfo, Store},
};

pub(crate) struct Checkpoint {
    /// That of the manifest.
    pub(crate) path: Location,
    pub(crate) manifest: Manifest,
    scratch: Arc<Scratch>,
    /// Each is verified and taken into the scratch folder when it is first needed, so a process of
    /// a cluster reads only its share.
    segments: BTreeMap<u64, (SegmentInfo, Mutex<Option<Layer>>)>,
    /// Those that are read where they are.
    held: BTreeMap<u64, Arc<File>>,
}

impl Checkpoint {
    pub(crate) fn open(path: Location, scratch: &Arc<Scratch>) -> Result<Self, Error> {
        let manifest = Manifest::read(&path)?;
        let segments = manifest.segments.iter().map(|&own| (own.id, (own, Mutex::default())));
        let (segments, scratch) = (segments.collect(), Arc::clone(scratch));
        Ok(Self { path, segments, manifest, scratch, held: BTreeMap::new() })
    }

    /// For a reader beside a job that may remove the files: opens them, or fetches those of a state
    /// directory in a store, unless an `earlier` checkpoint has.
    pub(crate) fn hold(&mut self, earlier: Option<Self>) -> Result<(), Error> {
        for (id, known) in earlier.into_iter().flat_map(|earlier| earlier.segments) {
            self.segments.entry(id).and_modify(|own| *own = known);
        }
        allow_many_open_files();
        // The small ones are the first to be replaced.
        let (mut all, mut outcome) = (self.manifest.segments.clone(), Ok(()));
        all.sort_by_key(|segment| segment.bytes);
        for SegmentInfo { id, .. } in all {
            let location = self.location_of(id);
            if let Some(path) = location.as_local() {
                let file = File::open(path).map_err(failed("read state from", &location));
                outcome = outcome.and(file.map(|file| drop(self.held.insert(id, file.into()))));
            } else if !self.manifest.is_savepoint {
                self.segment(id)?;
            }
        }
        outcome
    }

    pub(crate) fn store_of(&self, layers: Vec<Layer>) -> Store {
        Store::new(Arc::clone(&self.scratch), layers)
    }

    fn location_of(&self, segment: u64) -> Location {
        segment_in(&self.path.parent().unwrap_or(Location::local("")), segment)
    }

    pub(crate) fn verify(&self) -> Result<(), Error> {
        self.segments.keys().try_for_each(|&id| self.segment(id).map(drop))
    }

    pub(crate) fn layer(&self, layer: &LayerRef) -> Result<Option<Layer>, Error> {
        Ok(self.segment(layer.segment)?.within(&(layer.first..=layer.last)))
    }

    pub(crate) fn segment(&self, id: u64) -> Result<Layer, Error> {
        let (info, adopted) = self.segments.get(&id).ok_or_else(|| {
            Error::invalid(format!("{} uses a segment that it does not list", self.path))
        })?;
        let path = self.location_of(id);
        let mut adopted = lock(adopted);
        let layer = adopted.take().map_or_else(|| self.adopt(&path, *info), Ok)?;
        Ok(adopted.insert(layer).clone())
    }

    fn adopt(&self, segment: &Location, info: SegmentInfo) -> Result<Layer, Error> {
        if let Some(file) = self.held.get(&info.id) {
            return Layer::in_place(&self.scratch, (segment.address(), Arc::clone(file)), info);
        } else if let Some(path) = segment.as_local() {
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
