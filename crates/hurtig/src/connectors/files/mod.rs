//! The two sinks that write files, and the rules that they share.
//!
//! Both stage their output in a hidden folder and publish it when it is committed, so a failed job
//! leaves the old output as it was. Both hold a lock, so that two jobs cannot mix their output, and
//! so that a hidden folder without a lock is known to be a dead job's.
//!
//! In a cluster that is process 0's part. The others only stage files, under names of their own.

mod buckets;
mod disk;
mod draft;
mod file_sink;
mod folder;
mod part_name;
mod part_writer;
mod text_file;
mod upload;

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

use disk::file_name;
pub use file_sink::FileSink;
pub use text_file::TextFileSink;

use super::{
    errors::{failed, invalid},
    listing::Reading,
    timing::Timing,
};
use crate::{
    Error, JobContext,
    storage::{Lease, Location},
};

/// The hidden folder of a [`FileSink`], inside its output.
const STAGING: &str = ".inprogress";

/// The hidden file in which a [`FileSink`] records its latest commit.
const RECEIPT: &str = ".committed";

/// The hidden folder of a [`TextFileSink`], beside its output.
fn draft_folder(output: &Path) -> PathBuf {
    output.with_file_name(format!(".{}{STAGING}", file_name(output)))
}

/// In a cluster only process 0 may publish, so the writers do not.
fn timing(job: &JobContext<'_>) -> Timing {
    match Timing::of(job) {
        Timing::AsWritten if job.config().processes() > 1 => Timing::AtCheckpoints,
        other => other,
    }
}

/// Whether output that is at a sink's path may be replaced.
#[derive(Clone, Copy, Debug)]
enum Overwriting {
    NotChosen,
    /// The job reads it, and would replace it before it has read all.
    TooEarly,
    Allowed,
}

impl Overwriting {
    fn of(path: &Location, is_chosen: bool, job: &JobContext<'_>) -> Self {
        if !is_chosen && !job.config().overwrite_files() {
            Self::NotChosen
        } else if timing(job) != Timing::AtEnd && Reading::overlaps(job.job_id(), path) {
            Self::TooEarly
        } else {
            Self::Allowed
        }
    }

    /// For a path that has output.
    fn check(self, path: &Path) -> Result<(), Error> {
        let problem = match self {
            Self::NotChosen => {
                "it already has output; choose another path, or set `fs.overwrite-files=true`"
            }
            Self::TooEarly => {
                "it is input of the job, and would be replaced before it has been read; choose \
                 another path"
            }
            Self::Allowed => return Ok(()),
        };
        Err(refusal(path, problem))
    }
}

fn refusal(path: &Path, problem: &str) -> Error {
    invalid(format!("cannot write to {}: {problem}", path.display()))
}

fn has_later_output(path: &Path) -> Error {
    refusal(
        path,
        "it holds output from after the checkpoint that is being restored, which would be written \
         twice; restore the latest checkpoint, or choose another path",
    )
}

fn holds_other_things(path: &Path, thing: &Path) -> Error {
    let thing = thing.strip_prefix(path).unwrap_or(thing).display();
    refusal(path, &format!("it holds `{thing}`, which is not output of a job; choose another path"))
}

/// For restored output that cannot be found, where that need not mean that anything is wrong.
fn warn_of_missing(path: &Path) {
    tracing::warn!(
        "the last output of the restored checkpoint is not in {}; unless it was moved from there \
         after it had been published, it is lost",
        path.display()
    );
}

/// Whether a file looks like a sink's output. Overwriting removes nothing else, so a slip in the
/// path cannot wipe a folder of other things.
fn is_output(path: &Path) -> bool {
    path.is_file() && has_output_name(&file_name(path))
}

fn has_output_name(name: &str) -> bool {
    name.starts_with("part-") || name.parse::<u16>().is_ok()
}

/// Whether a [`FileSink`] of this job has written the file.
pub(super) fn is_part_of(job: &str, file: &Path) -> bool {
    part_name::PartName::parse(&file_name(file)).is_some_and(|name| name.job == job)
}

/// Locks a folder until the result is dropped or the process ends.
fn lock_folder(folder: &Path, output: &Path) -> Result<File, Error> {
    let handle = File::open(folder).map_err(failed("open", folder))?;
    match handle.try_lock() {
        Ok(()) => Ok(handle),
        Err(TryLockError::WouldBlock) => Err(in_use(output)),
        Err(TryLockError::Error(cause)) => Err(failed("lock", folder)(cause)),
    }
}

/// Likewise in a store.
fn lease_folder(folder: &Location, output: &Path) -> Result<Lease, Error> {
    Lease::take(folder).map_err(failed("write to", output))?.ok_or_else(|| in_use(output))
}

fn check_lease(lease: &Lease, output: &Path) -> Result<(), Error> {
    let is_held = lease.is_held().map_err(failed("write to", output))?;
    is_held.then_some(()).ok_or_else(|| in_use(output))
}

fn in_use(output: &Path) -> Error {
    refusal(output, "another job or sink is writing there, or it is the state directory")
}

/// Checks that no sink of the other kind holds its lock on `folder`.
fn check_unlocked(folder: &Path, output: &Path) -> Result<(), Error> {
    if folder.is_dir() {
        // A child process that is just starting may share the handle, so closing is not enough.
        lock_folder(folder, output)?.unlock().map_err(failed("unlock", folder))?;
    }
    Ok(())
}
