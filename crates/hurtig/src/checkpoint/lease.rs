//! Keeps a process that has been replaced from changing the state directory.
//!
//! A lock cannot do that between machines: its holder may hang or be cut off, lose it, and come back
//! in the middle of publishing. So the holder has a folder of its own, and each change that matters
//! is a rename out of that folder or into it. A successor first takes the folder away, after which
//! the file system itself refuses those renames.
//!
//! In a store, the holder writes first and then asks whether its [lease](storage::Lease) still holds.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::folder::failed;
use crate::{
    basics::{
        error::{Error, ErrorKind},
        ids::random,
    },
    storage::{self, Location},
};

const PREFIX: &str = ".lease-";

#[derive(Clone, Debug)]
pub(super) struct Lease(PathBuf);

/// Tells a job whether another process has taken its state directory over, from
/// [`JobContext::fence`](crate::JobContext::fence). That can happen in a cluster, and in a store.
///
/// The job checks it before each call to a sink. But a process may hang at any point. So a sink that
/// finds what to remove, and then checks the fence, removes nothing of its successor's.
#[derive(Clone, Debug, Default)]
pub struct Fence(pub(super) Option<(Location, Hold)>);

#[derive(Clone, Debug)]
pub(super) enum Hold {
    Local(Lease),
    Remote(storage::Lease),
}

impl Fence {
    /// An error, if another process has taken the job over, or if a store does not say.
    pub fn check(&self) -> Result<(), Error> {
        let Some((folder, hold)) = &self.0 else { return Ok(()) };
        let is_held = match hold {
            Hold::Remote(lease) => lease.is_held().map_err(failed("reach", folder))?,
            // A network file system may answer from its cache whether the folder exists.
            Hold::Local(lease) => !matches!(
                tempfile::tempfile_in(lease.path()).map_err(|cause| cause.kind()),
                Err(io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle)
            ),
        };
        is_held.then_some(()).ok_or_else(|| {
            Error::invalid(format!("another process has taken {folder} over, so this one ends"))
        })
    }

    /// An error only if the job is known to have been taken over.
    pub(crate) fn check_for_successor(&self) -> Result<(), Error> {
        self.check()
            .or_else(|error| if error.kind() == ErrorKind::Io { Ok(()) } else { Err(error) })
    }

    /// The state directory, and the way from there to something that only its holder has made.
    pub(crate) fn token(&self) -> Option<(&Location, String)> {
        let (folder, hold) = self.0.as_ref()?;
        let token = match hold {
            Hold::Local(lease) => Location::local(lease.path()),
            Hold::Remote(lease) => lease.location(),
        };
        Some((folder, token.address().strip_prefix(folder.address()).ok()?.to_str()?.to_owned()))
    }
}

impl Lease {
    pub(super) fn take(folder: &Path) -> Result<Self, Error> {
        let path = fresh_name(folder);
        fs::create_dir(&path).map_err(failed("create", path.display()))?;
        Ok(Self(path))
    }

    /// Ends all leases of a folder but this one. Of two that do so at once, at most one is left.
    pub(super) fn end_others(folder: &Path, own: Option<&Self>) -> Result<(), Error> {
        for entry in Location::local(folder).entries().map_err(failed("list", folder.display()))? {
            let path = entry.address();
            if entry.name().starts_with(PREFIX) && own.is_none_or(|own| own.0 != path) {
                // Removing takes several steps, and its holder could add a file in between.
                let ended = fresh_name(folder);
                match fs::rename(path, &ended).and_then(|()| fs::remove_dir_all(&ended)) {
                    Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                    other => other.map_err(failed("remove", path.display()))?,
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
