//! The output folder of the file sink, while a job has it.

mod commit;
mod receipt;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock},
};

pub(super) use commit::{Part, Parts};
use receipt::Receipt;
use walkdir::WalkDir;

use super::{
    Overwriting, STAGING, Timing, check_unlocked,
    disk::{self, failed, file_name},
    draft_folder, has_later_output, holds_other_things, is_output, is_part_of, lock_folder,
    part_name::{PartName, PartNames},
    refusal,
};
use crate::{CheckpointId, Error, Fence, JobContext, connectors::lock};

#[derive(Debug)]
pub(super) struct Folder {
    path: PathBuf,
    staging: PathBuf,
    /// Process 0 has it.
    lock: Option<File>,
    fence: Fence,
    is_new: bool,
    has_buckets: bool,
    pub(super) timing: Timing,
    pub(super) names: Arc<PartNames>,
    /// Set once the way to staging has been synced.
    is_anchored: OnceLock<()>,
    has_finished: OnceLock<()>,
    /// Another job's files, until there are new ones. Whoever publishes holds this.
    old: Mutex<Vec<PathBuf>>,
}

impl Folder {
    pub(super) fn claim(
        path: PathBuf,
        overwriting: Overwriting,
        has_buckets: bool,
        job: &JobContext<'_>,
    ) -> Result<Self, Error> {
        let (is_new, is_first) = (!path.exists(), job.config().process_index() == 0);
        if is_first {
            if !is_new && !path.is_dir() {
                return Err(refusal(&path, "it exists, and is not a folder"));
            }
            check_unlocked(&draft_folder(&disk::resolve(&path)?), &path)?;
            fs::create_dir_all(&path).map_err(failed("create", &path))?;
        }
        let path = disk::resolve(&path)?;
        let folder = Self {
            staging: path.join(STAGING),
            lock: is_first.then(|| lock_folder(&path, &path)).transpose()?,
            path,
            fence: job.fence(),
            is_new,
            has_buckets,
            timing: Timing::of(job),
            names: PartNames::new(job),
            is_anchored: OnceLock::new(),
            has_finished: OnceLock::new(),
            old: Mutex::default(),
        };
        job.require_shared_folder(&folder.staging);
        if !is_first {
            return Ok(folder);
        }
        folder.take_over(overwriting, job.restored()).inspect_err(|_| {
            // This fails, as it should, if anything is staged.
            fs::remove_dir(&folder.staging).ok();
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
        for entry in self.visible() {
            let entry = entry?;
            if !self.is_output(&entry) {
                // Whatever has been put there since must not keep a job from resuming.
                if restored.is_none() {
                    return Err(holds_other_things(&self.path, &entry));
                }
            } else if restored.is_none() || !is_part_of(job, &entry) {
                old.push(entry);
            }
        }
        if !old.is_empty() {
            overwriting.check(&self.path)?;
        }
        *self.old() = old;
        fs::create_dir_all(&self.staging).map_err(failed("create", &self.staging))
    }

    fn check_nothing_after(&self, restored: CheckpointId) -> Result<(), Error> {
        let is_later = |job: &str, checkpoint| job == self.names.job && checkpoint > restored.0;
        let receipt = Receipt::latest(&self.path)?;
        let mut found = receipt.is_some_and(|receipt| is_later(&receipt.job, receipt.checkpoint.0));
        for entry in self.visible() {
            let name = PartName::parse(&file_name(&entry?));
            found |= name.is_some_and(|name| is_later(&name.job, name.checkpoint));
        }
        if found { Err(has_later_output(&self.path)) } else { Ok(()) }
    }

    /// Completes the commit that a run was making when it was killed.
    fn complete_dead_commit(&self) -> Result<(), Error> {
        let Some(receipt) = Receipt::read(&Receipt::staged(&self.path))? else { return Ok(()) };
        self.publish(&receipt.parts)?;
        if receipt.replaces {
            let mut old = self.visible().collect::<Result<Vec<_>, _>>()?;
            old.retain(|file| self.is_output(file) && !is_part_of(&receipt.job, file));
            self.remove_output(&mut old)?;
        }
        let is_wanted = receipt.is_resumable || receipt.job == self.names.job;
        if is_wanted { Receipt::leave(&self.path) } else { disk::remove(&self.staging) }
    }

    /// All that is not hidden. Subfolders are entered only by a sink that makes them.
    fn visible(&self) -> impl Iterator<Item = Result<PathBuf, Error>> {
        let depth = if self.has_buckets { usize::MAX } else { 1 };
        let walk = WalkDir::new(&self.path).min_depth(1).max_depth(depth).into_iter();
        walk.filter_entry(|entry| !file_name(entry.path()).starts_with(['.', '_'])).filter_map(
            |entry| match entry {
                Ok(entry) if self.has_buckets && entry.file_type().is_dir() => None,
                Ok(entry) => Some(Ok(entry.into_path())),
                // A consumer may take a bucket away at any time.
                Err(error) => disk::if_found(Err(error.into()))
                    .map_err(failed("list", &self.path))
                    .transpose(),
            },
        )
    }

    fn is_output(&self, entry: &Path) -> bool {
        let is_in_bucket = entry.parent() != Some(&self.path);
        is_output(entry) && (!is_in_bucket || PartName::parse(&file_name(entry)).is_some())
    }

    fn old(&self) -> MutexGuard<'_, Vec<PathBuf>> {
        lock(&self.old)
    }

    pub(super) fn clear_staging(&self) -> Result<(), Error> {
        let staged = self.staged_files()?;
        self.fence.check()?;
        staged.iter().try_for_each(|file| disk::remove(file))
    }

    fn staged_files(&self) -> Result<Vec<PathBuf>, Error> {
        let (mut files, receipt) = (disk::entries(&self.staging)?, Receipt::staged(&self.path));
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
            fs::remove_dir(&self.path).ok();
        }
        self.unlock();
    }

    fn remove_empty_staging(&self) -> Result<(), Error> {
        // A commit that is incomplete must be found again, even if only its removals are left.
        let is_replacing = !self.old().is_empty() && disk::exists(&Receipt::staged(&self.path))?;
        if self.staged_files()?.is_empty() && !is_replacing {
            self.fence.check()?;
            Receipt::leave(&self.path)?;
            fs::remove_dir(&self.staging).map_err(failed("remove", &self.staging))?;
        }
        Ok(())
    }

    fn unlock(&self) {
        // A thread that was left behind may keep the handle open.
        self.lock.as_ref().map(File::unlock);
    }
}
