//! How a [`TextFileSink`](super::TextFileSink) gets its output into a store.
//!
//! Nothing can be appended there. So the job writes locally, and sends the files at its end.

use std::{fs, path::PathBuf};

use tempfile::TempDir;

use super::{Overwriting, Timing, disk::failed, has_output_name, holds_other_things, refusal};
use crate::{
    Error, JobContext,
    storage::{Lease, Location},
};

#[derive(Debug)]
pub(super) struct Upload {
    to: Location,
    local: TempDir,
    /// Another job's output, until there is new output.
    old: Vec<Location>,
    lease: Lease,
}

impl Upload {
    pub(super) fn claim(
        to: Location,
        overwriting: Overwriting,
        job: &JobContext<'_>,
    ) -> Result<Self, Error> {
        let path = to.address();
        if Timing::of(job) != Timing::AtEnd
            || job.restored().is_some()
            || job.config().processes() > 1
        {
            let problem = "nothing can be appended in a store, so `write_as_text` needs one process, \
                           bounded input and no state to resume; use `FileSink`";
            return Err(refusal(path, problem));
        }
        let beside = to.parent().ok_or_else(|| refusal(path, "it names no file or folder"))?;
        let lease = super::lease_folder(&beside.join(&format!(".{}", to.name())), path)?;
        let mut old = to.files().map_err(failed("list", path))?;
        old.retain(|file| file.size() > 0 && !file.location().name().starts_with(['.', '_']));
        let mut old: Vec<_> = old.iter().map(|file| file.location().clone()).collect();
        let is_own =
            |file: &&Location| has_output_name(&file.name()) && file.parent().as_ref() == Some(&to);
        if let Some(other) = old.iter().find(|file| !is_own(file)) {
            return Err(holds_other_things(path, other.address()));
        }
        old.extend(to.file().map_err(failed("find", path))?.map(|_| to.clone()));
        if !old.is_empty() {
            overwriting.check(path)?;
        }
        let temporary = job.config().temp_dir();
        let local = tempfile::tempdir_in(&temporary).map_err(failed("write to", &temporary))?;
        Ok(Self { to, local, old, lease })
    }

    /// Where the job writes.
    pub(super) fn path(&self) -> PathBuf {
        self.local.path().join("output")
    }

    pub(super) fn send(&self) -> Result<(), Error> {
        let (from, to) = (Location::local(self.path()), &self.to);
        let send = || {
            let inner = |own: Location| (to.join(&own.name()), own);
            let files: Vec<_> = match from.file()? {
                Some(_) => vec![(to.clone(), from.clone())],
                None => from.entries()?.into_iter().map(inner).collect(),
            };
            let mut old = self.old.clone();
            old.retain(|own| files.iter().all(|(new, _)| new != own));
            // HDFS cannot have a file and a folder of one name.
            if old.contains(to) || files.iter().any(|(new, _)| new == to) && !old.is_empty() {
                old.drain(..).chain([to.clone()]).try_for_each(|own| own.remove_file())?;
            }
            for (new, own) in files {
                new.write_from(fs::File::open(own.address())?)?;
            }
            old.iter().try_for_each(Location::remove_file)
        };
        super::check_lease(&self.lease, to.address())?;
        send().map_err(failed("write to", to.address()))
    }

    pub(super) fn release(&self) {
        self.lease.release();
    }
}
