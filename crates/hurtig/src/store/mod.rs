//! Keyed state in files: the memory of a checkpoint, and of the disk backend.
//!
//! A [`Store`] is a stack of *layers*. Each is the changes of some time, sorted by key hash, in an
//! immutable file, a *segment*. The newest layer that has a key decides its value.
//!
//! ```text
//! worker ──changes──▶ layer 3   ░░            a checkpoint links the segments
//!                     layer 2   ░░░░          that the last one lacked
//!                     layer 1   ░░░░░░░░░░░░  a thread merges layers
//! ```
//!
//! Keys are sorted by hash, and so by key group. After a rescale, an instance therefore takes over
//! a range of each old segment without copying it.
//!
//! This is not a library's LSM tree because a checkpoint needs sorted, merged files in a format
//! that we keep stable anyway. A look-up in them adds only [`lookup`], and costs one small read.

mod agenda;
mod changes;
mod entry;
mod layer;
mod lookup;
mod merge;
mod scratch;
mod segment;
#[cfg(test)]
mod tests;

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
};

pub(crate) use agenda::Agenda;
pub(crate) use changes::Changes;
pub(crate) use entry::Entry;
pub(crate) use layer::{Layer, LayerRef};
pub(crate) use merge::Merge;
pub(crate) use scratch::{Scratch, link_or_copy};
pub(crate) use segment::SegmentInfo;

use crate::basics::error::Error;

/// A layer is merged with those above it once they are this many times its size. For the bottom
/// layer the factor is 1, which bounds the space that old values take.
const FAN_IN: u64 = 6;

/// Smaller layers count as this size, or a trickle of changes would pile up files.
const MIN_WEIGHT: u64 = 4 << 10;

/// With more layers than this, a new one waits for the merge that is under way.
const MAX_LAYERS: usize = 32;

pub(crate) struct Store {
    scratch: Arc<Scratch>,
    /// The oldest first.
    layers: Vec<Layer>,
    merging: Option<Merging>,
    buffer: Vec<u8>,
}

/// A thread that merges some of the layers. It gives up when this is dropped.
struct Merging {
    layers: Range<usize>,
    thread: Option<JoinHandle<Result<Layer, Error>>>,
    is_cancelled: Arc<AtomicBool>,
}

impl Store {
    pub(crate) fn new(scratch: Arc<Scratch>, layers: Vec<Layer>) -> Self {
        Self { scratch, layers, merging: None, buffer: Vec::new() }
    }

    pub(crate) fn scratch(&self) -> &Arc<Scratch> {
        &self.scratch
    }

    pub(crate) fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// Adds a layer. Whoever first needs its segment writes it, and until then `get` passes it by.
    pub(crate) fn add(&mut self, changes: Changes) -> Result<(), Error> {
        if !changes.is_empty() {
            self.layers.push(Layer::new(&self.scratch, changes));
        }
        let must_wait = self.layers.len() > MAX_LAYERS;
        if let Some(merging) = self.merging.take_if(|merging| must_wait || merging.is_done()) {
            let replaced = merging.layers.clone();
            let merged = merging.join()?;
            self.layers.splice(replaced, (merged.bytes() > 0).then_some(merged));
        }
        if self.merging.is_none() {
            self.merging = self.first_to_merge().map(|first| self.merge_from(first)).transpose()?;
        }
        Ok(())
    }

    pub(crate) fn clear(&mut self) {
        self.merging = None;
        self.layers.clear();
    }

    /// Writes the segments that nobody has written yet.
    pub(crate) fn settle(&self) -> Result<(), Error> {
        self.layers.iter().try_for_each(|layer| layer.segment().map(drop))
    }

    /// Starts to load what a `get` looks at first.
    #[inline]
    pub(crate) fn prefetch(&self, hash: u32) {
        let segments = self.layers.iter().filter_map(|layer| layer.written_with(hash));
        segments.for_each(|segment| segment.lookup.prefetch(hash));
    }

    pub(crate) fn get(&mut self, hash: u32, key: &[u8]) -> Result<Option<&[u8]>, Error> {
        let fingerprint = lookup::fingerprint(key);
        for segment in self.layers.iter().rev().filter_map(|layer| layer.written_with(hash)) {
            if let Some(value) = segment.find((hash, fingerprint), key, &mut self.buffer)? {
                return Ok(value.map(|value| &self.buffer[value]));
            }
        }
        Ok(None)
    }

    /// The memory that look-ups need.
    pub(crate) fn memory(&self) -> usize {
        self.layers.iter().map(Layer::memory).sum()
    }

    fn first_to_merge(&self) -> Option<usize> {
        let weights: Vec<_> =
            self.layers.iter().map(|layer| layer.bytes().max(MIN_WEIGHT)).collect();
        let first = (0..self.layers.len()).find(|&index| {
            // After a rescale, some layers are beside each other.
            let later = self.layers.iter().zip(&weights).skip(index + 1);
            let above = later.filter(|(layer, _)| layer.overlaps(&self.layers[index]));
            let is_bottom = index == 0 && self.layers.len() > 2;
            above.map(|(_, weight)| weight).sum::<u64>()
                >= weights[index] * if is_bottom { 1 } else { FAN_IN }
        });
        first.or((self.layers.len() > MAX_LAYERS).then_some(MAX_LAYERS / 2))
    }

    fn merge_from(&self, first: usize) -> Result<Merging, Error> {
        let (layers, scratch) = (self.layers[first..].to_vec(), Arc::clone(&self.scratch));
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let stop = Arc::clone(&is_cancelled);
        // Below the bottom there is nothing left for a removal to hide.
        let merge =
            move || Merge::of(&layers)?.into_layer(&scratch, first > 0, || stop.load(Relaxed));
        let thread = thread::Builder::new().name("hurtig-merge".into()).spawn(merge);
        let thread = thread.map_err(|cause| Error::io("cannot start a thread", cause))?;
        Ok(Merging { layers: first..self.layers.len(), thread: Some(thread), is_cancelled })
    }
}

impl Merging {
    fn is_done(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    fn join(mut self) -> Result<Layer, Error> {
        let thread = self.thread.take().expect("only `join` and `drop` take it");
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Merging {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Relaxed);
        self.thread.take().map(JoinHandle::join);
    }
}
