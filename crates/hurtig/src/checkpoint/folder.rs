//! A folder that checkpoints are published in.
//!
//! A checkpoint exists once its manifest has its name. Before that rename, every file that it needs
//! and their folder are synced; after it, its own folder is. Only then is output committed, or
//! anything older removed. So after any crash or power cut, the newest manifest is whole, and no
//! output is ahead of it.
//!
//! In a store, the manifest is created only if its name is free, and counts as published only if the
//! lease still holds afterwards: then every successor sees it. One that appears behind the holder's
//! back is a predecessor's that came too late. Nothing was committed for it, and it is removed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    fs::{self, File, TryLockError},
    io,
};

use serde::{Deserialize, Serialize};

use super::{Destination, Fence, Lease, Manifest, lease::Hold, placing::Placed};
use crate::{
    basics::{
        error::{Error, ErrorKind},
        ids::CheckpointId,
    },
    storage::{self, Location},
    store::{Layer, SegmentInfo},
};

const MANIFEST_PREFIX: &str = "checkpoint-";
const DRAFT: &str = ".checkpoint-draft";
pub(super) const SEGMENTS: &str = "segments";
const SEGMENT_SUFFIX: &str = ".segment";

/// It is locked for as long as this lives.
pub(crate) struct Folder {
    location: Location,
    /// A local one has it.
    lock: Option<File>,
    hold: Option<Hold>,
    is_scanned: bool,
    sharing: Sharing,
    /// The segments of each checkpoint in it.
    published: BTreeMap<CheckpointId, Vec<u64>>,
}

/// How segments get from a job's scratch folder into a [`Folder`].
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Sharing {
    Link,
    /// So that damage to one cannot reach the other.
    Copy,
    /// Links, and nothing is synced. This is for tests' own checkpoints.
    Volatile,
}

/// The files of a checkpoint that is written, but neither synced nor published.
#[must_use]
pub(crate) struct Draft {
    manifest: Vec<u8>,
    placed: Placed,
    checkpoint: CheckpointId,
    segments: Vec<u64>,
    pub(crate) bytes: u64,
}

impl Folder {
    /// In a store, only a state directory is locked. A savepoint has a name that no other job knows.
    pub(crate) fn claim(location: Location, sharing: Sharing) -> Result<Self, Error> {
        let published = BTreeMap::new();
        let mut folder =
            Self { location, lock: None, hold: None, is_scanned: false, sharing, published };
        if folder.location.file().map_err(failed("find", &folder.location))?.is_some() {
            let problem = format!("cannot keep state in {}: it is not a folder", folder.location);
            return Err(Error::invalid(problem));
        } else if !folder.location.is_remote() {
            folder.lock_local()?;
        } else if sharing == Sharing::Link {
            let lease =
                storage::Lease::take(&folder.location).map_err(failed("lock", &folder.location))?;
            folder.hold = Some(Hold::Remote(lease.ok_or_else(|| folder.in_use())?));
        }
        Ok(folder)
    }

    fn lock_local(&mut self) -> Result<(), Error> {
        let path =
            std::path::absolute(self.location.address()).map_err(failed("find", &self.location))?;
        let new = path.ancestors().take_while(|folder| !folder.exists()).count();
        self.location = Location::local(&path);
        self.location.create_folder().map_err(failed("create", &self.location))?;
        let lock = File::open(&path).map_err(failed("open", &self.location))?;
        lock.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => self.in_use(),
            TryLockError::Error(cause) => failed("lock", &self.location)(cause),
        })?;
        self.lock = Some(lock);
        // A run that was killed may have made the folder, and not yet synced its parent.
        let mut parents = path.ancestors().skip(1).take(new.max(1));
        parents.try_for_each(|parent| self.sharing.sync(&Location::local(parent)))
    }

    fn in_use(&self) -> Error {
        let remedy = "stop it, or give this one a folder of its own";
        Error::invalid(format!("another job is using {}; {remedy}", self.location))
    }

    /// Keeps every process that has had the folder before from changing it. `is_shared` says that
    /// the next may be on another machine, where the lock does not reach.
    pub(crate) fn take_over(&mut self, is_shared: bool) -> Result<(), Error> {
        let Some(path) = self.location.as_local() else { return Ok(()) };
        self.hold = is_shared.then(|| Lease::take(path).map(Hold::Local)).transpose()?;
        Lease::end_others(path, self.local_lease())
    }

    fn local_lease(&self) -> Option<&Lease> {
        if let Some(Hold::Local(lease)) = &self.hold { Some(lease) } else { None }
    }

    pub(crate) fn fence(&self) -> Fence {
        Fence(self.hold.clone().map(|hold| (self.location.clone(), hold)))
    }

    pub(crate) fn location(&self) -> &Location {
        &self.location
    }

    /// Learns what is in the folder, and returns its newest manifest.
    pub(crate) fn scan(&mut self) -> Result<Option<Location>, Error> {
        // A run may have ended between renaming its manifest and syncing that.
        self.sharing.sync(&self.location)?;
        if self.location.is_remote() && self.is_scanned {
            self.discard(self.latecomers()?)?;
        } else {
            let mut published = BTreeMap::new();
            for (id, location) in manifests_in(&self.location)? {
                // A store that fails for a moment must not make segments pass for garbage.
                let segments = match Manifest::read(&location) {
                    Err(error) if location.is_remote() && error.kind() == ErrorKind::Io => {
                        return Err(error);
                    }
                    manifest => manifest.into_iter().flat_map(|own| own.segments),
                };
                published.insert(id, segments.map(|segment| segment.id).collect());
            }
            (self.published, self.is_scanned) = (published, true);
        }
        Ok(self.published.keys().next_back().map(|&id| self.manifest(id)))
    }

    /// The manifests in a store that its holder has neither found at first nor published.
    fn latecomers(&self) -> Result<Vec<Location>, Error> {
        let mut all = manifests_in(&self.location)?;
        all.retain(|id, _| !self.published.contains_key(id));
        Ok(all.into_values().collect())
    }

    /// Where the processes put the segments of the next checkpoint.
    pub(crate) fn destination(&self) -> Result<Destination, Error> {
        let folder = self.location.join(SEGMENTS);
        folder.create_folder().map_err(failed("create", &folder))?;
        let (folder, known) = (self.location.address().into(), self.known_segments());
        Ok(Destination { folder, sharing: self.sharing, known })
    }

    /// Writes what the checkpoint needs and the folder lacks, and lists its segments in `manifest`.
    /// `others` waits until the other processes have placed and synced theirs.
    pub(crate) fn draft(
        &self,
        (manifest, layers): (&mut Manifest, &[Layer]),
        destination: Destination,
        others: impl FnOnce() -> Result<Vec<SegmentInfo>, Error>,
    ) -> Result<Draft, Error> {
        let (placed, others) = (destination.place(&self.location, layers), others());
        let (placed, others) = (placed?, others?);
        let all = placed.segments.iter().chain(&others);
        let segments: BTreeMap<_, _> = all.map(|&segment| (segment.id, segment)).collect();
        manifest.segments = segments.values().copied().collect();

        let bytes = manifest.to_bytes()?;
        if let Some(draft) = self.local_draft() {
            draft.write(&bytes).map_err(failed("write", &draft))?;
        }
        Ok(Draft {
            bytes: placed.new_bytes + bytes.len() as u64,
            manifest: bytes,
            placed,
            checkpoint: manifest.checkpoint,
            segments: segments.into_keys().collect(),
        })
    }

    /// After an error here, the same files must not be synced again.
    pub(crate) fn publish(&mut self, draft: Draft) -> Result<(), Error> {
        let manifest = self.manifest(draft.checkpoint);
        if let Some(file) = self.local_draft() {
            draft.placed.sync()?;
            self.sharing.sync(&file)?;
            if self.published.is_empty() {
                self.sharing.sync(&self.location)?;
            }
            file.rename(&manifest).map_err(failed("publish", &manifest))?;
            self.sharing.sync(&self.location)?;
        } else {
            self.fence().check()?;
            let written = if self.published.contains_key(&draft.checkpoint) {
                manifest.write(&draft.manifest)
            } else {
                manifest.write_new(&draft.manifest)
            };
            self.fence().check()?;
            written.map_err(failed("publish", &manifest))?;
        }
        self.published.insert(draft.checkpoint, draft.segments);
        Ok(())
    }

    fn local_draft(&self) -> Option<Location> {
        let folder = self.local_lease().map(Lease::path).or(self.location.as_local())?;
        Some(Location::local(folder).join(DRAFT))
    }

    /// The files must have been found before this is called, so that none can be a successor's.
    fn discard(&self, files: Vec<Location>) -> Result<(), Error> {
        if self.location.is_remote() && !files.is_empty() {
            self.fence().check()?;
        }
        files.iter().try_for_each(|file| {
            let lease = self.local_lease();
            let removed =
                lease.map_or_else(|| file.remove_file(), |own| own.remove(file.address()));
            removed.map_err(failed("remove", file))
        })
    }

    /// Removes all but the newest `retained` checkpoints, and the segments that those do not need.
    pub(crate) fn collect_garbage(&mut self, retained: usize) -> Result<(), Error> {
        while let Some(&oldest) = self.published.keys().next()
            && self.published.len() > retained
        {
            self.discard(vec![self.manifest(oldest)])?;
            self.published.remove(&oldest);
        }
        let mut garbage = if self.location.is_remote() { self.latecomers()? } else { Vec::new() };
        let known = self.known_segments();
        garbage.extend(entries(&self.location.join(SEGMENTS))?.into_iter().filter(|file| {
            let name = file.name();
            let id = name.strip_suffix(SEGMENT_SUFFIX).map(|id| u64::from_str_radix(id, 16));
            // HDFS writes a file under such a name first.
            matches!(id, Some(Ok(id)) if !known.contains(&id)) || name.contains(".segment.tmp.")
        }));
        self.discard(garbage)
    }

    fn known_segments(&self) -> BTreeSet<u64> {
        self.published.values().flatten().copied().collect()
    }

    pub(crate) fn manifest(&self, checkpoint: CheckpointId) -> Location {
        self.location.join(&format!("{MANIFEST_PREFIX}{checkpoint}"))
    }

    pub(crate) fn is_segment(folder: &Location, file: &Location) -> bool {
        file.parent() == Some(folder.join(SEGMENTS)) && file.name().ends_with(SEGMENT_SUFFIX)
    }

    /// The newest manifest in a folder, or the manifest that the location is itself.
    pub(crate) fn find_manifest(location: &Location) -> Result<Option<Location>, Error> {
        if location.file().map_err(failed("find", location))?.is_some() {
            return Ok(Some(location.clone()));
        }
        Ok(manifests_in(location)?.into_values().next_back())
    }
}

impl Sharing {
    pub(super) fn sync(self, location: &Location) -> Result<(), Error> {
        if self == Self::Volatile {
            Ok(())
        } else {
            location.sync().map_err(failed("sync", location))
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        match &self.hold {
            Some(Hold::Local(lease)) => drop(fs::remove_dir_all(lease.path())),
            Some(Hold::Remote(lease)) => lease.release(),
            None => {}
        }
        // A child process that is just starting may share the handle, so closing is not enough.
        self.lock.as_ref().map(File::unlock);
    }
}

pub(super) fn segment_in(folder: &Location, id: u64) -> Location {
    folder.join(&format!("{SEGMENTS}/{id:016x}{SEGMENT_SUFFIX}"))
}

fn manifests_in(folder: &Location) -> Result<BTreeMap<CheckpointId, Location>, Error> {
    let numbered = |file: Location| {
        Some((CheckpointId(file.name().strip_prefix(MANIFEST_PREFIX)?.parse().ok()?), file.clone()))
    };
    Ok(entries(folder)?.into_iter().filter_map(numbered).collect())
}

fn entries(folder: &Location) -> Result<Vec<Location>, Error> {
    folder.entries().map_err(failed("list", folder))
}

pub(super) fn failed(verb: &str, what: impl Display) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::io(format!("cannot {verb} {what}"), cause)
}
