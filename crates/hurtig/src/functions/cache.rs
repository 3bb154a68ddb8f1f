//! The distributed cache: files and folders that functions get as local paths.
//!
//! Each is copied once before the job starts, so that every instance sees the same contents and
//! the original is never touched. The copies are removed when the job ends.

mod transfer;

use std::{
    fs::{self, File, Metadata, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

pub(crate) use transfer::{CachePiece, CacheReceiver};
use walkdir::WalkDir;

use crate::{
    basics::{
        config::Config,
        error::Error,
        handle::{Registry, handle},
        ids::random,
    },
    storage::Location,
    store::Scratch,
};

handle! {
    /// A file or folder in the distributed cache, registered by
    /// [`Environment::register_cached_file`](crate::Environment::register_cached_file) and read by
    /// [`RuntimeContext::cached_file`](super::RuntimeContext::cached_file).
    CachedFile<>
}

pub(crate) struct CacheEntry {
    pub(crate) original: PathBuf,
    pub(crate) executable: bool,
    copy: PathBuf,
}

impl CacheEntry {
    pub(crate) fn new(original: &Path, executable: bool) -> Self {
        Self { original: original.to_owned(), executable, copy: PathBuf::new() }
    }

    pub(super) fn path(&self) -> &Path {
        &self.copy
    }
}

pub(crate) struct Cache {
    pub(super) entries: Registry<CacheEntry>,
    folder: Scratch,
    /// The copies in other processes have the same.
    pub(crate) id: u64,
}

impl Cache {
    pub(crate) fn fill(mut entries: Registry<CacheEntry>, config: &Config) -> Result<Self, Error> {
        let names: Vec<_> = entries.names().map(str::to_owned).collect();
        let scratch = Scratch::new(config.temp_dir(), None);
        for (index, (entry, name)) in entries.values_mut().zip(names).enumerate() {
            let (original, folder) = (Location::new(&entry.original, config)?, scratch.path()?);
            let file_name = original.address().file_name().unwrap_or("file".as_ref());
            entry.copy = folder.join(index.to_string()).join(file_name);
            let copied = match original.as_local() {
                Some(path) => copy_tree(path, &entry.copy, entry.executable, &folder),
                None => download(&original, &entry.copy, entry.executable),
            };
            copied.map_err(|cause| {
                Error::io(format!("cannot cache {original} as `{name}`"), cause)
            })?;
        }
        Ok(Self { entries, folder: scratch, id: random() })
    }

    /// For a process that has yet to receive the files.
    pub(crate) fn empty(temp_dir: &Path) -> Self {
        Self { entries: Registry::default(), folder: Scratch::new(temp_dir.into(), None), id: 0 }
    }

    /// Removes the copies. Threads that outlive the job must not delay that.
    pub(crate) fn remove(&self) {
        self.folder.remove();
    }

    /// Makes an error name the original file, since the copy will be gone when it is read.
    pub(crate) fn name_originals(&self, error: Error) -> Error {
        error.rename_input(|input| {
            self.entries.iter().find_map(|(_, _, entry)| {
                let inner = input.strip_prefix(entry.copy.to_str()?)?;
                Some(format!("{}{inner}", entry.original.display()))
            })
        })
    }
}

fn copy_tree(from: &Path, to: &Path, executable: bool, cache: &Path) -> io::Result<()> {
    fs::metadata(from)?;
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    let walk = WalkDir::new(from).follow_links(true).into_iter();
    for entry in walk.filter_entry(|entry| Some(entry.file_name()) != cache.file_name()) {
        let entry = entry?;
        let inner = entry.path().strip_prefix(from).map_err(io::Error::other)?;
        let target = if entry.depth() == 0 { to.to_owned() } else { to.join(inner) };
        if entry.file_type().is_dir() {
            fs::create_dir(target)?;
        } else {
            let mut copy = File::create_new(target)?;
            io::copy(&mut File::open(entry.path())?, &mut copy)?;
            copy.set_permissions(permissions(executable || is_executable(&entry.metadata()?)))?;
        }
    }
    Ok(())
}

fn download(from: &Location, to: &Path, executable: bool) -> io::Result<()> {
    let files = from.file()?.map_or_else(|| from.files(), |file| Ok(vec![file]))?;
    if files.is_empty() {
        return if from.exists()? {
            fs::create_dir_all(to)
        } else {
            Err(io::ErrorKind::NotFound.into())
        };
    }
    for file in files {
        let inner = file.location().address().strip_prefix(from.address());
        let target: PathBuf = to.iter().chain(inner.map_err(io::Error::other)?).collect();
        fs::create_dir_all(target.parent().unwrap_or(to))?;
        // Some tools stand for a folder by an empty object, which is listed but cannot be read.
        if file.size() == 0 && file.location().file()?.is_none() {
            fs::create_dir_all(target)?;
        } else {
            let mut copy = File::create_new(target)?;
            io::copy(&mut file.read_from(0)?, &mut copy)?;
            copy.set_permissions(permissions(executable))?;
        }
    }
    Ok(())
}

fn is_executable(file: &Metadata) -> bool {
    file.permissions().mode() & 0o100 != 0
}

fn permissions(is_executable: bool) -> Permissions {
    Permissions::from_mode(if is_executable { 0o700 } else { 0o600 })
}
