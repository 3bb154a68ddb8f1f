//! The record of a folder's latest commit.
//!
//! It is written into staging before the first file is moved. So the next run can complete a commit
//! that was cut short, and can tell a file that a consumer has taken from one that was lost with
//! staging. A job that stops early leaves it in the output folder, and one that finishes removes it.

use serde::{Deserialize, Serialize};

use super::{Folder, Part};
use crate::{
    CheckpointId, Error,
    connectors::files::{
        RECEIPT, STAGING,
        disk::{anywhere, if_found},
        failed, invalid,
    },
    storage::Location,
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
    pub(super) fn staged(folder: &Location) -> Location {
        folder.join(STAGING).join(RECEIPT)
    }

    pub(super) fn latest(folder: &Location) -> Result<Option<Self>, Error> {
        let staged = Self::read(&Self::staged(folder))?;
        if staged.is_some() { Ok(staged) } else { Self::read(&folder.join(RECEIPT)) }
    }

    pub(super) fn read(path: &Location) -> Result<Option<Self>, Error> {
        let bytes = if_found(path.read()).map_err(failed("read", path.address()))?;
        bytes
            .map(|bytes| serde_json::from_slice(&bytes))
            .transpose()
            .map_err(|cause| invalid(format!("{path} is damaged; remove it")).caused_by(cause))
    }

    pub(super) fn write(&self, folder: &Folder) -> Result<(), Error> {
        let path = Self::staged(&folder.path);
        let json = serde_json::to_vec(self).expect("it has only text and numbers");
        if path.is_remote() {
            folder.check_fence()?;
            return path.write(&json).map_err(failed("write to", path.address()));
        }
        let draft = Location::local(path.address().with_extension("new"));
        draft.write(&json).map_err(failed("write to", draft.address()))?;
        anywhere::sync(&draft)?;
        folder.check_fence()?;
        draft.rename(&path).map_err(failed("write to", path.address()))?;
        anywhere::sync(&folder.staging)
    }

    /// Whether the commit of this file has begun.
    pub(super) fn covers(&self, part: &Part) -> bool {
        self.job == part.name.job && self.checkpoint.0 >= part.name.checkpoint
    }

    /// Moves it out of staging, which is about to go.
    pub(super) fn leave(folder: &Location) -> Result<(), Error> {
        let path = folder.join(RECEIPT);
        let moved = if_found(Self::staged(folder).rename(&path));
        moved
            .map_err(failed("write to", path.address()))?
            .map_or(Ok(()), |()| anywhere::sync(folder))
    }

    pub(super) fn remove(folder: &Location) -> Result<(), Error> {
        anywhere::remove(&folder.join(RECEIPT))?;
        anywhere::remove(&Self::staged(folder))
    }
}
