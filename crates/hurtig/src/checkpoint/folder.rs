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

use super::Manifest;
use crate::{
    basics::{error::Error, ids::CheckpointId},
    store::{Layer, link_or_copy},
};

const MANIFEST_PREFIX: &str = "checkpoint-";
const DRAFT: &str = ".checkpoint-draft";
const SEGMENTS: &str = "segments";
const SEGMENT_SUFFIX: &str = ".segment";

/// It is locked for as long as this lives.
pub(crate) struct Folder {
    path: PathBuf,
    lock: File,
    sharing: Sharing,
    /// The segments of each checkpoint in it.
    published: BTreeMap<CheckpointId, Vec<u64>>,
}

/// How segments get from a job's scratch folder into a [`Folder`].
#[derive(Clone, Copy, PartialEq, Eq)]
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
    new_segments: Vec<PathBuf>,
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
        let folder = Self { path, lock, sharing, published: BTreeMap::new() };
        // A run that was killed may have made the folder, and not yet synced its parent.
        folder
            .path
            .ancestors()
            .skip(1)
            .take(new.max(1))
            .try_for_each(|parent| folder.sync(parent))?;
        Ok(folder)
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

    /// Writes what the checkpoint needs and the folder lacks, and lists its segments in `manifest`.
    pub(crate) fn draft(&self, manifest: &mut Manifest, layers: &[Layer]) -> Result<Draft, Error> {
        let mut segments = BTreeMap::new();
        for layer in layers {
            let segment = layer.segment()?;
            segments.insert(segment.info.id, segment);
        }
        manifest.segments = segments.values().map(|segment| segment.info).collect();
        let mut draft = Draft {
            new_segments: Vec::new(),
            checkpoint: manifest.checkpoint,
            segments: segments.keys().copied().collect(),
            bytes: 0,
        };

        let (folder, known) = (self.path.join(SEGMENTS), self.known_segments());
        fs::create_dir_all(&folder).map_err(failed("create", &folder))?;
        for segment in segments.values().filter(|segment| !known.contains(&segment.info.id)) {
            let path = segment_path(&self.path, segment.info.id);
            let placed = remove(&path).and_then(|()| match self.sharing {
                Sharing::Copy => fs::copy(&segment.path, &path).map(drop),
                Sharing::Link | Sharing::Volatile => link_or_copy(&segment.path, &path),
            });
            placed.map_err(failed("write", &path))?;
            draft.new_segments.push(path);
            draft.bytes += segment.info.bytes;
        }

        let (path, bytes) = (self.path.join(DRAFT), manifest.to_bytes()?);
        fs::write(&path, &bytes).map_err(failed("write", &path))?;
        draft.bytes += bytes.len() as u64;
        Ok(draft)
    }

    /// After an error here, the same files must not be synced again: the system may have dropped
    /// the writes, and would then report success.
    pub(crate) fn publish(&mut self, draft: Draft) -> Result<(), Error> {
        draft.new_segments.iter().try_for_each(|path| self.sync(path))?;
        if !draft.new_segments.is_empty() {
            self.sync(&self.path.join(SEGMENTS))?;
        }
        self.sync(&self.path.join(DRAFT))?;
        if self.published.is_empty() {
            self.sync(&self.path)?;
        }
        let path = self.manifest_path(draft.checkpoint);
        fs::rename(self.path.join(DRAFT), &path).map_err(failed("publish", &path))?;
        self.sync(&self.path)?;
        self.published.insert(draft.checkpoint, draft.segments);
        Ok(())
    }

    /// Removes all but the newest `retained` checkpoints, and the segments that those do not need.
    pub(crate) fn collect_garbage(&mut self, retained: usize) -> Result<(), Error> {
        while let Some(&oldest) = self.published.keys().next()
            && self.published.len() > retained
        {
            let path = self.manifest_path(oldest);
            remove(&path).map_err(failed("remove", &path))?;
            self.published.remove(&oldest);
        }
        let (folder, known) = (self.path.join(SEGMENTS), self.known_segments());
        for (name, path) in entries(&folder)? {
            let id = name.strip_suffix(SEGMENT_SUFFIX).map(|id| u64::from_str_radix(id, 16));
            if matches!(id, Some(Ok(id)) if !known.contains(&id)) {
                remove(&path).map_err(failed("remove", &path))?;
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
        if self.sharing == Sharing::Volatile {
            return Ok(());
        }
        File::open(path).and_then(|file| file.sync_all()).map_err(failed("sync", path))
    }

    /// The newest manifest in a folder, or the manifest that the path names itself.
    pub(crate) fn find_manifest(path: &Path) -> Result<Option<PathBuf>, Error> {
        if path.is_file() {
            return Ok(Some(path.to_owned()));
        }
        Ok(manifests_in(path)?.into_values().next_back())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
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

fn entries(folder: &Path) -> Result<Vec<(String, PathBuf)>, Error> {
    let named = |entry: io::Result<fs::DirEntry>| {
        entry.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
    };
    fs::read_dir(folder)
        .and_then(|entries| entries.map(named).collect())
        .map_err(failed("list", folder))
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|cause| match cause.kind() {
        io::ErrorKind::NotFound => Ok(()),
        _ => Err(cause),
    })
}

fn failed<'a>(verb: &'a str, path: &'a Path) -> impl FnOnce(io::Error) -> Error + 'a {
    move |cause| Error::io(format!("cannot {verb} {}", path.display()), cause)
}
