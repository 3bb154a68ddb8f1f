//! The record of a folder's latest commit.
//!
//! It is written into staging before the first file is moved. So the next run can complete a commit
//! that was cut short, and can tell a file that a consumer has taken from one that was lost with
//! staging. A job that stops early leaves it in the output folder, and one that finishes removes it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::Part;
use crate::{
    CheckpointId, Error, ErrorKind, Fence,
    connectors::files::{
        RECEIPT, STAGING,
        disk::{self, failed, if_found},
    },
};

#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    pub(super) job: String,
    pub(super) checkpoint: CheckpointId,
    pub(super) parts: Vec<Part>,
    /// Whether the commit ends by removing the output of other jobs.
    pub(super) replaces: bool,
    /// Whether the job has a state directory, and so may come back for what it has staged.
    pub(super) is_resumable: bool,
}

impl Receipt {
    /// Where it is while its commit may be incomplete.
    pub(super) fn staged(folder: &Path) -> PathBuf {
        folder.join(STAGING).join(RECEIPT)
    }

    pub(super) fn latest(folder: &Path) -> Result<Option<Self>, Error> {
        let staged = Self::read(&Self::staged(folder))?;
        if staged.is_some() { Ok(staged) } else { Self::read(&folder.join(RECEIPT)) }
    }

    pub(super) fn read(path: &Path) -> Result<Option<Self>, Error> {
        let bytes = if_found(fs::read(path)).map_err(failed("read", path))?;
        bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose().map_err(|cause| {
            let message = format!("{} is damaged; remove it", path.display());
            Error::new(ErrorKind::Invalid, message).caused_by(cause)
        })
    }

    pub(super) fn write(&self, folder: &Path, fence: &Fence) -> Result<(), Error> {
        let path = Self::staged(folder);
        let draft = path.with_extension("new");
        let json = serde_json::to_vec(self).expect("it has only text and numbers");
        fs::write(&draft, json).map_err(failed("write to", &draft))?;
        disk::sync(&draft)?;
        fence.check()?;
        fs::rename(&draft, &path).map_err(failed("write to", &path))?;
        disk::sync(&folder.join(STAGING))
    }

    /// Whether the commit of this file has begun.
    pub(super) fn covers(&self, part: &Part) -> bool {
        self.job == part.name.job && self.checkpoint.0 >= part.name.checkpoint
    }

    /// Moves it out of staging, which is about to go.
    pub(super) fn leave(folder: &Path) -> Result<(), Error> {
        let path = folder.join(RECEIPT);
        let moved = if_found(fs::rename(Self::staged(folder), &path));
        moved.map_err(failed("write to", &path))?.map_or(Ok(()), |()| disk::sync(folder))
    }

    pub(super) fn remove(folder: &Path) -> Result<(), Error> {
        disk::remove(&folder.join(RECEIPT))?;
        disk::remove(&Self::staged(folder))
    }
}
