//! The output folder of the file sink, while a job has it.

mod commit;
mod receipt;

use std::{
    fs::File,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
};

pub(super) use commit::{Part, Parts};
use receipt::Receipt;
use walkdir::WalkDir;

use super::{
    Overwriting, STAGING, Timing, check_lease, check_unlocked,
    disk::{self, anywhere},
    draft_folder, failed, has_later_output, has_output_name, holds_other_things, is_output,
    is_part_of, lease_folder, lock_folder,
    part_name::{PartName, PartNames},
    refusal, timing,
};
use crate::{
    CheckpointId, Config, Error, Fence, JobContext,
    connectors::{listing::is_hidden, lock},
    storage::{Drafts, Lease, Location},
};

#[derive(Debug)]
pub(super) struct Folder {
    path: Location,
    staging: Location,
    drafts: Drafts,
    /// For finding the folder that a restored transaction was staged in.
    config: Config,
    /// Process 0 has it.
    lock: Option<Lock>,
    fence: Fence,
    is_new: bool,
    has_buckets: bool,
    pub(super) timing: Timing,
    pub(super) names: Arc<PartNames>,
    /// Set once the way to staging has been synced.
    is_anchored: OnceLock<()>,
    has_finished: OnceLock<()>,
    /// Another job's files, until there are new ones. Whoever publishes holds this.
    old: Mutex<Vec<Location>>,
}

#[derive(Debug)]
enum Lock {
    Local(File),
    Remote(Lease),
}

impl Folder {
    pub(super) fn claim(
        mut path: Location,
        overwriting: Overwriting,
        has_buckets: bool,
        job: &JobContext<'_>,
    ) -> Result<Self, Error> {
        let is_new = path.as_local().is_some_and(|path| !path.exists());
        let (is_first, mut lock) = (job.config().process_index() == 0, None);
        if is_first && anywhere::has_file(&path)? {
            return Err(refusal(path.address(), "it exists, and is not a folder"));
        }
        if let Some(local) = path.as_local() {
            if is_first {
                check_unlocked(&draft_folder(&disk::resolve(local)?), local)?;
                path.create_folder().map_err(failed("create", local))?;
            }
            let local = disk::resolve(local)?;
            lock = is_first.then(|| lock_folder(&local, &local).map(Lock::Local)).transpose()?;
            path = Location::local(local);
        } else if is_first {
            lock = Some(Lock::Remote(lease_folder(&path, path.address())?));
        }
        let folder = Self {
            staging: path.join(STAGING),
            drafts: Drafts::default(),
            config: job.config().clone(),
            lock,
            fence: job.fence(),
            is_new,
            has_buckets,
            timing: timing(job),
            names: PartNames::new(job, path.is_remote()),
            path,
            is_anchored: OnceLock::new(),
            has_finished: OnceLock::new(),
            old: Mutex::default(),
        };
        job.require_shared_folder(folder.staging.address());
        if !is_first {
            return Ok(folder);
        }
        folder.take_over(overwriting, job.restored_checkpoint()).inspect_err(|_| {
            // This fails, as it should, if anything is staged.
            folder.staging.remove_empty_folder().ok();
            folder.unlock();
        })?;
        Ok(folder)
    }

    /// Deals with what earlier runs have left. A job that is refused removes nothing that another
    /// may need.
    fn take_over(
        &self,
        overwriting: Overwriting,
        restored: Option<CheckpointId>,
    ) -> Result<(), Error> {
        let job = &self.names.job;
        if let Some(restored) = restored {
            self.check_nothing_after(restored)?;
        }
        self.complete_dead_commit()?;
        let mut old = Vec::new();
        for entry in self.visible()? {
            let entry = entry?;
            if !self.is_output(&entry) {
                // Whatever has been put there since must not keep a job from resuming.
                if restored.is_none() {
                    return Err(holds_other_things(self.path.address(), entry.address()));
                }
            } else if restored.is_none() || !is_part_of(job, entry.address()) {
                old.push(entry);
            }
        }
        if !old.is_empty() {
            overwriting.check(self.path.address())?;
        }
        *self.old() = old;
        self.staging.create_folder().map_err(failed("create", self.staging.address()))
    }

    fn check_nothing_after(&self, restored: CheckpointId) -> Result<(), Error> {
        let is_later = |job: &str, checkpoint| job == self.names.job && checkpoint > restored.0;
        let receipt = Receipt::latest(&self.path)?;
        let mut found = receipt.is_some_and(|receipt| is_later(&receipt.job, receipt.checkpoint.0));
        for entry in self.visible()? {
            let name = PartName::parse(&entry?.name());
            found |= name.is_some_and(|name| is_later(&name.job, name.checkpoint));
        }
        if found { Err(has_later_output(self.path.address())) } else { Ok(()) }
    }

    /// Completes the commit that a run was making when it was killed.
    fn complete_dead_commit(&self) -> Result<(), Error> {
        let Some(receipt) = Receipt::read(&Receipt::staged(&self.path))? else { return Ok(()) };
        self.publish(&receipt.parts)?;
        if receipt.replaces {
            let mut old = self.visible()?.collect::<Result<Vec<_>, _>>()?;
            old.retain(|file| self.is_output(file) && !is_part_of(&receipt.job, file.address()));
            self.remove_output(&mut old)?;
        }
        if receipt.is_resumable || receipt.job == self.names.job {
            Receipt::leave(&self.path)
        } else {
            self.staging.remove_folder().map_err(failed("remove", self.staging.address()))
        }
    }

    /// All that is not hidden. Local subfolders are entered only by a sink that makes them.
    fn visible(&self) -> Result<Box<dyn Iterator<Item = Result<Location, Error>> + '_>, Error> {
        let root = self.path.address();
        if self.path.is_remote() {
            let files = self.path.files().map_err(failed("list", root))?.into_iter();
            // Some tools stand for a folder by an empty object.
            let files = files.filter(|file| file.size() > 0).map(|file| file.location().clone());
            let depth = root.iter().count();
            let is_visible =
                move |file: &Location| !file.address().iter().skip(depth).any(is_hidden);
            return Ok(Box::new(files.filter(is_visible).map(Ok)));
        }
        let depth = if self.has_buckets { usize::MAX } else { 1 };
        let walk = WalkDir::new(root).min_depth(1).max_depth(depth).into_iter();
        Ok(Box::new(walk.filter_entry(move |entry| !is_hidden(entry.file_name())).filter_map(
            |entry| match entry {
                Ok(entry) if self.has_buckets && entry.file_type().is_dir() => None,
                Ok(entry) => Some(Ok(Location::local(entry.into_path()))),
                // A consumer may take a bucket away at any time.
                Err(error) => {
                    disk::if_found(Err(error.into())).map_err(failed("list", root)).transpose()
                }
            },
        )))
    }

    fn is_output(&self, entry: &Location) -> bool {
        let is_in_bucket = entry.address().parent() != Some(self.path.address());
        entry.as_local().map_or_else(|| has_output_name(&entry.name()), is_output)
            && (!is_in_bucket || self.has_buckets && PartName::parse(&entry.name()).is_some())
    }

    fn old(&self) -> MutexGuard<'_, Vec<Location>> {
        lock(&self.old)
    }

    /// An error, if another process has taken the job or the folder over.
    fn check_fence(&self) -> Result<(), Error> {
        self.fence.check()?;
        match &self.lock {
            Some(Lock::Remote(lease)) => check_lease(lease, self.path.address()),
            _ => Ok(()),
        }
    }

    pub(super) fn clear_staging(&self) -> Result<(), Error> {
        self.drafts.retain(|_| false);
        let staged = self.staged_files()?;
        self.check_fence()?;
        self.path.for_each(&staged, anywhere::remove)
    }

    fn staged_files(&self) -> Result<Vec<Location>, Error> {
        let mut files = self.staging.entries().map_err(failed("list", self.staging.address()))?;
        let receipt = Receipt::staged(&self.path);
        files.retain(|file| *file != receipt);
        Ok(files)
    }

    pub(super) fn finish(&self) -> Result<(), Error> {
        // No output is output too, and replaces the old.
        if !self.old().is_empty() {
            self.commit_parts(Vec::new(), self.names.last_commit())?;
        }
        Receipt::remove(&self.path)?;
        self.has_finished.set(()).ok();
        Ok(())
    }

    pub(super) fn release(&self) {
        if self.lock.is_none() {
            return;
        }
        if let Err(error) = self.remove_empty_staging() {
            tracing::warn!("{error}");
        }
        if self.is_new && self.has_finished.get().is_none() {
            // This fails, as it should, if anything has been published or is still staged.
            self.path.remove_empty_folder().ok();
        }
        self.unlock();
    }

    fn remove_empty_staging(&self) -> Result<(), Error> {
        // A commit that is incomplete must be found again, even if only its removals are left.
        let is_replacing =
            !self.old().is_empty() && anywhere::has_file(&Receipt::staged(&self.path))?;
        if self.staged_files()?.is_empty() && !is_replacing {
            self.check_fence()?;
            Receipt::leave(&self.path)?;
            self.staging.remove_empty_folder().map_err(failed("remove", self.staging.address()))?;
        }
        Ok(())
    }

    fn unlock(&self) {
        match &self.lock {
            // A thread that was left behind may keep the handle open.
            Some(Lock::Local(handle)) => drop(handle.unlock()),
            Some(Lock::Remote(lease)) => lease.release(),
            None => {}
        }
    }
}
