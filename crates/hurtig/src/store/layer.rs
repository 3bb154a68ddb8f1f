//! A range of hashes in one segment, which may have yet to be written.

use std::{
    fs::File,
    ops::RangeInclusive,
    path::Path,
    sync::{Arc, Mutex, OnceLock},
};

use serde::{Deserialize, Serialize};

use super::{
    Changes, Scratch, SegmentInfo,
    segment::{Segment, SegmentWriter},
};
use crate::basics::{error::Error, ids::random, lock::lock};

type Hashes = RangeInclusive<u32>;

#[derive(Clone)]
pub(crate) struct Layer {
    shared: Arc<Shared>,
    pub(super) hashes: Hashes,
}

struct Shared {
    id: u64,
    segment: OnceLock<Segment>,
    /// They stay until a write succeeds, so a full disk loses nothing.
    unwritten: Mutex<Option<(Changes, Arc<Scratch>)>>,
    unwritten_bytes: u64,
}

/// How a manifest names a layer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LayerRef {
    pub(crate) segment: u64,
    pub(crate) first: u32,
    pub(crate) last: u32,
}

impl Layer {
    pub(crate) fn new(scratch: &Arc<Scratch>, changes: Changes) -> Self {
        let unwritten_bytes = changes.bytes() as u64;
        let unwritten = Mutex::new(Some((changes, Arc::clone(scratch))));
        let shared = Shared { id: random(), segment: OnceLock::new(), unwritten, unwritten_bytes };
        Self { shared: Arc::new(shared), hashes: 0..=u32::MAX }
    }

    pub(super) fn of_segment(segment: Segment) -> Self {
        let (id, unwritten) = (segment.info.id, Mutex::new(None));
        let shared = Shared { id, segment: segment.into(), unwritten, unwritten_bytes: 0 };
        Self { shared: Arc::new(shared), hashes: 0..=u32::MAX }
    }

    /// All of a checkpoint's segment, once it has been checked.
    pub(crate) fn adopt(
        scratch: &Arc<Scratch>,
        path: &Path,
        info: SegmentInfo,
    ) -> Result<Self, Error> {
        Segment::adopt(scratch, path, info).map(Self::of_segment)
    }

    /// The same, for one that is only read, from a file that is open.
    pub(crate) fn in_place(
        scratch: &Scratch,
        file: (&Path, Arc<File>),
        info: SegmentInfo,
    ) -> Result<Self, Error> {
        Segment::in_place(scratch, file, info).map(Self::of_segment)
    }

    /// The part that is within `hashes`, if any is.
    pub(crate) fn within(&self, hashes: &Hashes) -> Option<Self> {
        let own = &self.hashes;
        let hashes = *own.start().max(hashes.start())..=*own.end().min(hashes.end());
        (!hashes.is_empty()).then(|| Self { shared: Arc::clone(&self.shared), hashes })
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.hashes.start() <= other.hashes.end() && other.hashes.start() <= self.hashes.end()
    }

    pub(crate) fn reference(&self) -> LayerRef {
        LayerRef { segment: self.shared.id, first: *self.hashes.start(), last: *self.hashes.end() }
    }

    /// Writes the segment first, if nobody has.
    pub(crate) fn segment(&self) -> Result<&Segment, Error> {
        let Shared { id, segment, unwritten, .. } = &*self.shared;
        if let Some(segment) = segment.get() {
            return Ok(segment);
        }
        let mut unwritten = lock(unwritten);
        if let Some((changes, scratch)) = &*unwritten {
            let mut writer = SegmentWriter::new(scratch, *id, changes.entries())?;
            changes.for_each_sorted(|entry| writer.put(entry))?;
            let written = writer.finish()?;
            segment.get_or_init(|| written);
            *unwritten = None;
        }
        Ok(segment.get().expect("it has been written"))
    }

    /// The segment, if it has been written and this hash is in the layer's range.
    #[inline]
    pub(super) fn written_with(&self, hash: u32) -> Option<&Segment> {
        self.shared.segment.get().filter(|_| self.hashes.contains(&hash))
    }

    pub(super) fn span(&self, segment: &Segment) -> std::ops::Range<u64> {
        segment.lookup.span(*self.hashes.start(), *self.hashes.end(), segment.info.bytes)
    }

    pub(super) fn bytes(&self) -> u64 {
        let span = self.shared.segment.get().map(|segment| self.span(segment));
        span.map_or(self.shared.unwritten_bytes, |span| span.end - span.start)
    }

    pub(super) fn memory(&self) -> usize {
        self.shared.segment.get().map_or(0, |segment| segment.lookup.memory())
    }
}
