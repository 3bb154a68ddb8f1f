//! Getting a process's segments into a folder of checkpoints.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs, io,
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::folder::{SEGMENTS, Sharing, failed, segment_in};
use crate::{
    basics::{error::Error, ids::random},
    storage::Location,
    store::{Layer, SegmentInfo},
};

/// A folder, as far as any process must know it to add segments.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Destination {
    /// Not a `PathBuf`, which serde refuses unless it is valid text.
    pub(crate) folder: OsString,
    pub(crate) sharing: Sharing,
    /// The segments that it has.
    pub(super) known: BTreeSet<u64>,
}

/// Segments that are in the folder, but may have yet to be synced.
#[must_use]
pub(crate) struct Placed {
    pub(crate) segments: Vec<SegmentInfo>,
    /// The new ones, and their folder if there are any.
    unsynced: Vec<Location>,
    sharing: Sharing,
    pub(crate) new_bytes: u64,
}

impl Destination {
    /// `folder` is where its address leads.
    pub(crate) fn place(&self, folder: &Location, layers: &[Layer]) -> Result<Placed, Error> {
        let mut segments = BTreeMap::new();
        for layer in layers {
            let segment = layer.segment()?;
            segments.insert(segment.info.id, segment);
        }
        let (mut unsynced, mut new_bytes) = (Vec::new(), 0);
        for segment in segments.values().filter(|own| !self.known.contains(&own.info.id)) {
            let file = segment_in(folder, segment.info.id);
            self.put(&segment.path, &file, folder).map_err(failed("write", &file))?;
            unsynced.push(file);
            new_bytes += segment.info.bytes;
        }
        unsynced.extend((!unsynced.is_empty()).then(|| folder.join(SEGMENTS)));
        let segments = segments.values().map(|segment| segment.info).collect();
        Ok(Placed { segments, unsynced, sharing: self.sharing, new_bytes })
    }

    /// The file appears whole and never goes, since another process may have put it there too.
    fn put(&self, from: &Path, to: &Location, folder: &Location) -> io::Result<()> {
        let link = |to: &Location| {
            self.sharing != Sharing::Copy && fs::hard_link(from, to.address()).is_ok()
        };
        if to.is_remote() {
            return to.write_from(fs::File::open(from)?);
        } else if link(to) {
            return Ok(());
        }
        // Under such a name, one that is left behind is collected as garbage.
        let unfinished = segment_in(folder, random());
        if !link(&unfinished) {
            fs::copy(from, unfinished.address())?;
        }
        // A rename does nothing if both are links to one file.
        unfinished.rename(to).and_then(|()| unfinished.remove_file())
    }
}

impl Placed {
    /// After an error here, the same files must not be synced again: the system may have dropped
    /// the writes, and would then report success.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.unsynced.iter().try_for_each(|own| self.sharing.sync(own))
    }
}
