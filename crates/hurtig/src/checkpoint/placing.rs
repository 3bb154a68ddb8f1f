//! Getting a process's segments into a folder of checkpoints.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::folder::{SEGMENTS, Sharing, failed, remove, segment_path};
use crate::{
    basics::{error::Error, ids::random},
    store::{Layer, SegmentInfo},
};

/// A folder, as far as any process must know it to add segments.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Destination {
    /// Not a `PathBuf`, which serde refuses unless it is valid text.
    pub(super) folder: OsString,
    pub(crate) sharing: Sharing,
    /// The segments that it has.
    pub(super) known: BTreeSet<u64>,
}

/// Segments that are in the folder, but may have yet to be synced.
#[must_use]
pub(crate) struct Placed {
    pub(crate) segments: Vec<SegmentInfo>,
    new: Vec<PathBuf>,
    pub(crate) new_bytes: u64,
}

impl Destination {
    pub(crate) fn place(&self, layers: &[Layer]) -> Result<Placed, Error> {
        let mut segments = BTreeMap::new();
        for layer in layers {
            let segment = layer.segment()?;
            segments.insert(segment.info.id, segment);
        }
        let infos = segments.values().map(|segment| segment.info).collect();
        let mut placed = Placed { segments: infos, new: Vec::new(), new_bytes: 0 };
        for segment in segments.values().filter(|own| !self.known.contains(&own.info.id)) {
            let path = segment_path(self.folder.as_ref(), segment.info.id);
            self.put(&segment.path, &path).map_err(failed("write", &path))?;
            placed.new.push(path);
            placed.new_bytes += segment.info.bytes;
        }
        Ok(placed)
    }

    /// After an error here, the same files must not be synced again: the system may have dropped
    /// the writes, and would then report success.
    pub(crate) fn sync(&self, placed: &Placed) -> Result<(), Error> {
        let folder = (!placed.new.is_empty()).then(|| Path::new(&self.folder).join(SEGMENTS));
        placed.new.iter().chain(&folder).try_for_each(|path| self.sharing.sync(path))
    }

    /// The file appears whole and never goes, since another process may have put it there too.
    fn put(&self, from: &Path, to: &Path) -> io::Result<()> {
        let link = |to: &Path| self.sharing != Sharing::Copy && fs::hard_link(from, to).is_ok();
        if link(to) {
            return Ok(());
        }
        // Under such a name, one that is left behind is collected as garbage.
        let unfinished = segment_path(self.folder.as_ref(), random());
        if !link(&unfinished) {
            fs::copy(from, &unfinished)?;
        }
        // A rename does nothing if both are links to one file.
        fs::rename(&unfinished, to).and_then(|()| remove(&unfinished))
    }
}
