//! A folder that checkpoints are published in.
//!
//! A checkpoint exists once its manifest has its name. Before that rename, every file that it needs
//! and their folder are synced; after it, its own folder is. Only then is output committed, or
//! anything older removed. So after any crash or power cut, the newest manifest is whole, and no
//! output is ahead of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Destination, Fence, Lease, Manifest, placing::Placed};
use crate::{
    basics::{error::Error, ids::CheckpointId},
    store::{Layer, SegmentInfo},
};

const MANIFEST_PREFIX: &str = "checkpoint-";
const DRAFT: &str = ".checkpoint-draft";
pub(super) const SEGMENTS: &str = "segments";
const SEGMENT_SUFFIX: &str = ".segment";

/// It is locked for as long as this lives.
pub(crate) struct Folder {
    path: PathBuf,
    lock: File,
    lease: Option<Lease>,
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
    destination: Destination,
    placed: Placed,
    checkpoint: CheckpointId,
    segments: Vec<u64>,
    pub(crate) bytes: u64,
}

impl Folder {
    pub(crate) fn claim(path: &Path, sharing: Sharing) -> Result<Self, Error> {
        let path = std::path::absolute(path).map_err(failed("find", path))?;
        if path.exists() && !path.is_dir() {
            return Err(Error::invalid(format!(
                "cannot keep state in {}: it is not a folder",
                path.display()
            )));
        }
        let new = path.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&path).map_err(failed("create", &path))?;
        let lock = File::open(&path).map_err(failed("open", &path))?;
        lock.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => Error::invalid(format!(
                "another job is using {}; stop it, or give this one a folder of its own",
                path.display()
            )),
            TryLockError::Error(cause) => failed("lock", &path)(cause),
        })?;
        let folder = Self { path, lock, lease: None, sharing, published: BTreeMap::new() };
        // A run that was killed may have made the folder, and not yet synced its parent.
        folder
            .path
            .ancestors()
            .skip(1)
            .take(new.max(1))
            .try_for_each(|parent| folder.sync(parent))?;
        Ok(folder)
    }

    /// Keeps every process that has had the folder before from changing it. `is_shared` says that
    /// the next may be on another machine, where the lock does not reach.
    pub(crate) fn take_over(&mut self, is_shared: bool) -> Result<(), Error> {
        self.lease = is_shared.then(|| Lease::take(&self.path)).transpose()?;
        Lease::end_others(&self.path, self.lease.as_ref())
    }

    pub(crate) fn fence(&self) -> Fence {
        Fence(self.lease.clone())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Learns what is in the folder, and returns its newest manifest.
    pub(crate) fn scan(&mut self) -> Result<Option<PathBuf>, Error> {
        // A run may have ended between renaming its manifest and syncing that.
        self.sync(&self.path)?;
        let manifests = manifests_in(&self.path)?;
        let segments = |path| {
            let manifest = Manifest::read(path).ok();
            manifest.iter().flat_map(|own| &own.segments).map(|segment| segment.id).collect()
        };
        self.published = manifests.iter().map(|(&id, path)| (id, segments(path))).collect();
        Ok(manifests.into_values().next_back())
    }

    /// Where the processes put the segments of the next checkpoint.
    pub(crate) fn destination(&self) -> Result<Destination, Error> {
        let folder = self.path.join(SEGMENTS);
        fs::create_dir_all(&folder).map_err(failed("create", &folder))?;
        let (folder, known) = (self.path.clone().into(), self.known_segments());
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
        let (placed, others) = (destination.place(layers), others());
        let (placed, others) = (placed?, others?);
        let all = placed.segments.iter().chain(&others);
        let segments: BTreeMap<_, _> = all.map(|&segment| (segment.id, segment)).collect();
        manifest.segments = segments.values().copied().collect();

        let (path, bytes) = (self.draft_path(), manifest.to_bytes()?);
        fs::write(&path, &bytes).map_err(failed("write", &path))?;
        Ok(Draft {
            bytes: placed.new_bytes + bytes.len() as u64,
            destination,
            placed,
            checkpoint: manifest.checkpoint,
            segments: segments.into_keys().collect(),
        })
    }

    /// After an error here, the same files must not be synced again.
    pub(crate) fn publish(&mut self, draft: Draft) -> Result<(), Error> {
        draft.destination.sync(&draft.placed)?;
        self.sync(&self.draft_path())?;
        if self.published.is_empty() {
            self.sync(&self.path)?;
        }
        let path = self.manifest_path(draft.checkpoint);
        fs::rename(self.draft_path(), &path).map_err(failed("publish", &path))?;
        self.sync(&self.path)?;
        self.published.insert(draft.checkpoint, draft.segments);
        Ok(())
    }

    fn draft_path(&self) -> PathBuf {
        self.lease.as_ref().map_or(&*self.path, Lease::path).join(DRAFT)
    }

    fn discard(&self, file: &Path) -> Result<(), Error> {
        let removed = self.lease.as_ref().map_or_else(|| remove(file), |own| own.remove(file));
        removed.map_err(failed("remove", file))
    }

    /// Removes all but the newest `retained` checkpoints, and the segments that those do not need.
    pub(crate) fn collect_garbage(&mut self, retained: usize) -> Result<(), Error> {
        while let Some(&oldest) = self.published.keys().next()
            && self.published.len() > retained
        {
            self.discard(&self.manifest_path(oldest))?;
            self.published.remove(&oldest);
        }
        let (folder, known) = (self.path.join(SEGMENTS), self.known_segments());
        for (name, path) in entries(&folder)? {
            let id = name.strip_suffix(SEGMENT_SUFFIX).map(|id| u64::from_str_radix(id, 16));
            if matches!(id, Some(Ok(id)) if !known.contains(&id)) {
                self.discard(&path)?;
            }
        }
        Ok(())
    }

    fn known_segments(&self) -> BTreeSet<u64> {
        self.published.values().flatten().copied().collect()
    }

    pub(crate) fn manifest_path(&self, checkpoint: CheckpointId) -> PathBuf {
        self.path.join(format!("{MANIFEST_PREFIX}{checkpoint}"))
    }

    fn sync(&self, path: &Path) -> Result<(), Error> {
        self.sharing.sync(path)
    }

    /// The newest manifest in a folder, or the manifest that the path names itself.
    pub(crate) fn find_manifest(path: &Path) -> Result<Option<PathBuf>, Error> {
        if path.is_file() {
            return Ok(Some(path.to_owned()));
        }
        Ok(manifests_in(path)?.into_values().next_back())
    }
}

impl Sharing {
    pub(super) fn sync(self, path: &Path) -> Result<(), Error> {
        if self == Self::Volatile {
            return Ok(());
        }
        File::open(path).and_then(|file| file.sync_all()).map_err(failed("sync", path))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Some(lease) = &self.lease {
            fs::remove_dir_all(lease.path()).ok();
        }
        // A child process that is just starting may share the handle, so closing is not enough.
        self.lock.unlock().ok();
    }
}

pub(super) fn segment_path(folder: &Path, id: u64) -> PathBuf {
    folder.join(SEGMENTS).join(format!("{id:016x}{SEGMENT_SUFFIX}"))
}

fn manifests_in(folder: &Path) -> Result<BTreeMap<CheckpointId, PathBuf>, Error> {
    let numbered = |(name, path): (String, PathBuf)| {
        Some((CheckpointId(name.strip_prefix(MANIFEST_PREFIX)?.parse().ok()?), path))
    };
    Ok(entries(folder)?.into_iter().filter_map(numbered).collect())
}

pub(super) fn entries(folder: &Path) -> Result<Vec<(String, PathBuf)>, Error> {
    let named = |entry: io::Result<fs::DirEntry>| {
        entry.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
    };
    fs::read_dir(folder)
        .and_then(|entries| entries.map(named).collect())
        .map_err(failed("list", folder))
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|cause| match cause.kind() {
        io::ErrorKind::NotFound => Ok(()),
        _ => Err(cause),
    })
}

pub(super) fn failed<'a>(verb: &'a str, path: &'a Path) -> impl FnOnce(io::Error) -> Error + 'a {
    move |cause| Error::io(format!("cannot {verb} {}", path.display()), cause)
}
