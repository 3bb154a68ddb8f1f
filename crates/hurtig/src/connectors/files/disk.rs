//! Calls to the file system, with errors that name the path.

use std::{
    borrow::Cow,
    fs::{self, File},
    io::{self, ErrorKind::*, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::failed;
use crate::{Error, storage::Location};

/// Turns the error for a path that does not exist into `None`.
pub(super) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// The absolute path, after any links, and without a slash at its end.
pub(super) fn resolve(path: &Path) -> Result<PathBuf, Error> {
    let path = path.components().as_path();
    fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(failed("find", path))
}

pub(super) fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

pub(super) fn entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    entries.map_err(failed("list", folder))
}

/// Unlike [`Path::exists`], this does not take a failing disk for a missing file.
pub(super) fn exists(path: &Path) -> Result<bool, Error> {
    Location::local(path).exists().map_err(failed("find", path))
}

/// The size of a file, if there is one.
pub(super) fn size(path: &Path) -> Result<Option<u64>, Error> {
    let metadata = if_found(path.metadata()).map_err(failed("find", path))?;
    Ok(metadata.filter(|metadata| metadata.is_file()).map(|file| file.len()))
}

/// Adds to a file, which is created if nothing has been `written` to it. It is not kept open, so
/// that a job may write to any number of files.
pub(super) fn append(path: &Path, written: u64, bytes: &[u8]) -> io::Result<()> {
    File::options().append(true).create_new(written == 0).open(path)?.write_all(bytes)
}

/// Removes a file or a folder, if there is one.
pub(super) fn remove(path: &Path) -> Result<(), Error> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    if_found(removed).map(drop).map_err(failed("remove", path))
}

/// Makes a file's contents, or the names in a folder, survive a power cut.
pub(super) fn sync(path: &Path) -> Result<(), Error> {
    Location::local(path).sync().map_err(failed("sync", path))
}

/// Makes the way to a folder survive a power cut, whichever run created it.
pub(super) fn sync_parents(folder: &Path) -> Result<(), Error> {
    let device = folder.metadata().map_err(failed("find", folder))?.dev();
    for parent in folder.ancestors().skip(1) {
        let sync = |handle: File| {
            if handle.metadata()?.dev() == device { handle.sync_all() } else { Ok(()) }
        };
        match File::open(parent).and_then(sync) {
            // No job has created a folder that it cannot read.
            Err(cause) if cause.kind() == PermissionDenied => break,
            synced => synced.map_err(failed("sync", parent))?,
        }
    }
    Ok(())
}

/// The same calls, for a file that may be in a store.
pub(super) mod anywhere {
    use super::{Error, Location, failed};

    pub(in crate::connectors::files) fn has_file(file: &Location) -> Result<bool, Error> {
        Ok(file.file().map_err(failed("find", file.address()))?.is_some())
    }

    pub(in crate::connectors::files) fn remove(file: &Location) -> Result<(), Error> {
        let remote = || file.remove_file().map_err(failed("remove", file.address()));
        file.as_local().map_or_else(remote, super::remove)
    }

    pub(in crate::connectors::files) fn sync(file: &Location) -> Result<(), Error> {
        file.as_local().map_or(Ok(()), super::sync)
    }
}
