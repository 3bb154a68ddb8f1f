//! How a [`TextFileSink`](super::TextFileSink) gets its output into a store.
//!
//! Nothing can be appended there. So the job writes locally, and sends the whole files at each
//! commit: at its end, and at savepoints.

use std::{path::PathBuf, sync::Mutex};

use tempfile::TempDir;

use super::{
    Overwriting, Timing, disk::if_found, failed, has_output_name, holds_other_things, refusal,
    timing,
};
use crate::{
    Error, JobContext,
    connectors::{listing::is_hidden, lock},
    storage::{File, Lease, Location},
};

#[derive(Debug)]
pub(super) struct Upload {
    to: Location,
    local: TempDir,
    progress: Mutex<Progress>,
    lease: Lease,
}

#[derive(Debug)]
struct Progress {
    /// Another job's output, until there is new output.
    old: Vec<Location>,
    /// How many bytes had been committed when they were last sent.
    sent: Option<u64>,
}

impl Upload {
    pub(super) fn claim(
        to: Location,
        overwriting: Overwriting,
        job: &JobContext<'_>,
    ) -> Result<Self, Error> {
        let path = to.address();
        if timing(job) != Timing::AtEnd
            || job.restored_checkpoint().is_some()
            || job.config().processes() > 1
        {
            let problem = "nothing can be appended in a store, so `write_as_text` needs one process, \
                           bounded input and no state to resume; use `FileSink`";
            return Err(refusal(path, problem));
        }
        let beside = to.parent().ok_or_else(|| refusal(path, "it names no file or folder"))?;
        let lease = super::lease_folder(&beside.join(&format!(".{}", to.name())), path)?;
        let is_own =
            |file: &Location| has_output_name(&file.name()) && file.parent().as_ref() == Some(&to);
        let mut old = to.files().map_err(failed("list", path))?;
        // Some tools stand for a folder by an empty object.
        old.retain(|file| file.size() > 0 || is_own(file.location()));
        let mut old: Vec<_> = old.iter().map(|file| file.location().clone()).collect();
        old.retain(|file| !file.address().file_name().is_some_and(is_hidden));
        if let Some(other) = old.iter().find(|file| !is_own(file)) {
            return Err(holds_other_things(path, other.address()));
        }
        old.extend(to.file().map_err(failed("find", path))?.map(|_| to.clone()));
        if !old.is_empty() {
            overwriting.check(path)?;
        }
        let temporary = job.config().temp_dir();
        let local = tempfile::tempdir_in(&temporary).map_err(failed("write to", &temporary))?;
        Ok(Self { to, local, progress: Mutex::new(Progress { old, sent: None }), lease })
    }

    /// Where the job writes.
    pub(super) fn path(&self) -> PathBuf {
        self.local.path().join("output")
    }

    /// Sends what has been committed there, unless the store has it.
    pub(super) fn send(&self) -> Result<(), Error> {
        let (from, to, mut progress) =
            (Location::local(self.path()), &self.to, lock(&self.progress));
        let inner = |own: File| (to.join(&own.location().name()), own);
        let list = || match from.file()? {
            Some(file) => Ok(vec![(to.clone(), file)]),
            None => from.files().map(|all| all.into_iter().map(inner).collect()),
        };
        let files = if_found(list()).map_err(failed("list", from.address()))?.unwrap_or_default();
        let bytes = Some(files.iter().map(|(_, own)| own.size()).sum());
        if files.is_empty() || bytes == progress.sent {
            return Ok(());
        }
        let mut old = progress.old.clone();
        let send = || {
            old.retain(|own| files.iter().all(|(new, _)| new != own));
            // HDFS cannot have a file and a folder of one name.
            if old.contains(to) || files.iter().any(|(new, _)| new == to) && !old.is_empty() {
                old.drain(..).chain([to.clone()]).try_for_each(|own| own.remove_file())?;
            }
            for (new, own) in files {
                new.write_from(own.read_from(0)?)?;
            }
            old.iter().try_for_each(Location::remove_file)
        };
        super::check_lease(&self.lease, to.address())?;
        send().map_err(failed("write to", to.address()))?;
        *progress = Progress { old: Vec::new(), sent: bytes };
        Ok(())
    }

    pub(super) fn release(&self) {
        self.lease.release();
    }
}
