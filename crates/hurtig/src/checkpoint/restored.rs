//! A checkpoint that a job starts from, and each instance's share of it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Manifest, SavedInstance, SavedOperator, folder::segment_path};
use crate::{
    basics::{codec::Dictionary, error::Error, key_hash::KeyHash},
    store::{Layer, LayerRef, Scratch},
};

/// All its checksums have been verified.
pub(crate) struct Checkpoint {
    /// That of the manifest.
    pub(crate) path: PathBuf,
    pub(crate) manifest: Manifest,
    segments: HashMap<u64, Layer>,
}

impl Checkpoint {
    pub(crate) fn open(path: PathBuf, scratch: &Arc<Scratch>) -> Result<Self, Error> {
        let manifest = Manifest::read(&path)?;
        let (folder, mut segments) = (path.parent().unwrap_or(Path::new("")), HashMap::new());
        for &info in &manifest.segments {
            segments.insert(info.id, Layer::adopt(scratch, &segment_path(folder, info.id), info)?);
        }
        Ok(Self { path, manifest, segments })
    }

    pub(crate) fn layer(&self, layer: &LayerRef) -> Result<Option<Layer>, Error> {
        let segment = self.segments.get(&layer.segment).ok_or_else(|| {
            Error::invalid(format!("{} uses a segment that it does not list", self.path.display()))
        })?;
        Ok(segment.within(&(layer.first..=layer.last)))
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
            for layer in &instance.layers {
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
