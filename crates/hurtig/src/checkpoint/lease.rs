//! Keeps a process that has been replaced from changing the state directory.
//!
//! A lock cannot do that between machines: its holder may hang or be cut off, lose it, and come back
//! in the middle of publishing. So the holder has a folder of its own, and each change that matters
//! is a rename out of that folder or into it. A successor first takes the folder away, after which
//! the file system itself refuses those renames.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::folder::{entries, failed};
use crate::basics::{error::Error, ids::random};

const PREFIX: &str = ".lease-";

#[derive(Clone, Debug)]
pub(super) struct Lease(PathBuf);

/// Tells process 0 of a cluster whether another has replaced it, from
/// [`JobContext::fence`](crate::JobContext::fence).
///
/// The job checks it before each call to a sink. But a process may hang at any point. So a sink that
/// finds what to remove, and then checks the fence, removes nothing of its successor's.
#[derive(Clone, Debug, Default)]
pub struct Fence(pub(super) Option<Lease>);

impl Fence {
    /// An error, if another process has taken the job over.
    pub fn check(&self) -> Result<(), Error> {
        let Some(path) = self.path() else { return Ok(()) };
        // A network file system may answer from its cache whether the folder exists.
        match tempfile::tempfile_in(path).map_err(|cause| cause.kind()) {
            Err(io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle) => {
                let folder = path.parent().unwrap_or(path).display();
                Err(Error::invalid(format!(
                    "another process has taken {folder} over, so this one ends"
                )))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.0.as_ref().map(Lease::path)
    }
}

impl Lease {
    pub(super) fn take(folder: &Path) -> Result<Self, Error> {
        let path = fresh_name(folder);
        fs::create_dir(&path).map_err(failed("create", &path))?;
        Ok(Self(path))
    }

    /// Ends all leases of a folder but this one. Of two that do so at once, at most one is left.
    pub(super) fn end_others(folder: &Path, own: Option<&Self>) -> Result<(), Error> {
        for (name, path) in entries(folder)? {
            if name.starts_with(PREFIX) && own.is_none_or(|own| own.0 != path) {
                // Removing takes several steps, and its holder could add a file in between.
                let ended = fresh_name(folder);
                match fs::rename(&path, &ended).and_then(|()| fs::remove_dir_all(&ended)) {
                    Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                    other => other.map_err(failed("remove", &path))?,
                }
            }
        }
        Ok(())
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    /// Removes a file of the state directory, unless the lease has ended.
    pub(super) fn remove(&self, file: &Path) -> io::Result<()> {
        let own = self.0.join("removed");
        match fs::rename(file, &own) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && self.0.exists() => Ok(()),
            moved => moved.and_then(|()| fs::remove_file(own)),
        }
    }
}

fn fresh_name(folder: &Path) -> PathBuf {
    folder.join(format!("{PREFIX}{:016x}", random()))
}
