//! The note in the state directory that a cluster has finished its job.
//!
//! A process that is killed at the very end is started again when the others have gone, and would
//! wait for them for ever. So process 0 leaves the result here, after the last commit and before it
//! lets any process go. If all come back, they run the job once more, with every check of a restore.

use std::{
    ffi::OsString,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::messages::Outcome;
use crate::{
    api::{
        JobResult,
        plan::Plan,
        run::{locate, recovery::warn_of_finished},
    },
    basics::{codec, error::Error},
    checkpoint::{Folder, Manifest},
    storage::Location,
};

const NAME: &str = ".finished";

pub(in crate::api::run) struct Finished {
    folder: Option<Location>,
    command: Command,
    patience: Duration,
}

/// Another command may have more to do, or must be refused.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Command {
    outline: Vec<String>,
    savepoint: Option<OsString>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    command: Command,
    /// That of the last manifest.
    nonce: u64,
    outcome: Outcome,
}

impl Finished {
    pub(super) fn of(plan: &Plan, name: &str) -> Self {
        let savepoint = plan.config.restore_path().map(Into::into);
        let command = Command { outline: plan.outline(name), savepoint };
        Self {
            // Whoever claims it says what is wrong with its address.
            folder: locate(plan.config.state_dir(), &plan.config).unwrap_or_default(),
            command,
            patience: plan.config.heartbeat_timeout(),
        }
    }

    pub(in crate::api::run) fn leave_note(&self, result: &JobResult) -> Result<(), Error> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let Some((_, manifest)) = latest(folder).filter(|(_, own)| own.is_finished()) else {
            return Ok(());
        };
        let (command, mut bytes) = (self.command.clone(), Vec::new());
        let note = Note { command, nonce: manifest.nonce, outcome: Outcome::of(result)? };
        codec::encode(&note, &mut bytes)?;
        // One that is cut short does not decode, and counts as none.
        folder
            .join(NAME)
            .write(&bytes)
            .map_err(|cause| Error::io(format!("cannot write to {folder}"), cause))
    }

    pub(super) fn remove_note(&self) {
        self.folder.as_ref().map(|folder| folder.join(NAME).remove_file());
    }

    /// For a process that has been waiting for others `since` long enough.
    pub(super) fn outcome(&self, since: Instant) -> Option<Outcome> {
        let folder = self.folder.as_ref().filter(|_| since.elapsed() > self.patience)?;
        let note: Note = codec::decode(&folder.join(NAME).read().ok()?).ok()?;
        let (path, manifest) = latest(folder)?;
        (note.command == self.command && note.nonce == manifest.nonce).then(|| {
            warn_of_finished(&path);
            note.outcome
        })
    }
}

fn latest(folder: &Location) -> Option<(Location, Manifest)> {
    let path = Folder::find_manifest(folder).ok()??;
    Manifest::read(&path).ok().map(|manifest| (path, manifest))
}
