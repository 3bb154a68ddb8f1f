//! How staged files become output.
//!
//! A file is written in staging, synced before the checkpoint that lists it is published, and
//! renamed into the folder after that. Each step of a commit can be repeated, so a crash in any of
//! them is repaired by committing again:
//!
//! ```text
//! write the receipt ─▶ rename the files ─▶ sync their folders ─▶ remove what is overwritten
//! ```

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Folder, receipt::Receipt};
use crate::{
    CheckpointId, Error,
    connectors::files::{
        STAGING, Timing,
        disk::{self, failed},
        part_name::{Namer, PartName},
        refusal, warn_of_missing,
    },
};

/// The files that an instance of a [`FileSink`](super::FileSink) has staged for a checkpoint.
#[derive(Debug, Serialize, Deserialize)]
pub struct Parts {
    /// Not a `PathBuf`, which serde refuses unless it is valid text.
    folder: OsString,
    parts: Vec<Part>,
    /// Whether the input had ended, so that the job may have removed its receipt since.
    is_last: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(crate) bucket: String,
    pub(crate) name: PartName,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) extension: String,
    pub(crate) bytes: u64,
}

impl Part {
    fn staged(&self, folder: &Path) -> PathBuf {
        folder.join(STAGING).join(self.name.while_staged())
    }

    fn published(&self, folder: &Path) -> PathBuf {
        folder.join(&self.bucket).join(format!("{}{}", self.name, self.extension))
    }

    /// Whether it has been published in `folder`, even if a consumer has taken it since.
    fn is_delivered(&self, folder: &Path, receipt: Option<&Receipt>) -> Result<bool, Error> {
        let is_covered = receipt.is_some_and(|receipt| receipt.covers(self));
        Ok(disk::exists(&self.published(folder))?
            || is_covered && !disk::exists(&self.staged(folder))?)
    }
}

impl Folder {
    pub(crate) fn stage(&self, part: &mut Part, lines: &[u8]) -> Result<(), Error> {
        disk::append(&part.staged(&self.path), part.bytes, lines)
            .map_err(failed("write to", &self.path))?;
        part.bytes += lines.len() as u64;
        Ok(())
    }

    pub(crate) fn transaction(&self, parts: Vec<Part>, is_last: bool) -> Option<Parts> {
        (!parts.is_empty()).then(|| Parts { folder: self.path.clone().into(), parts, is_last })
    }

    pub(crate) fn sync(&self, transactions: &[Parts]) -> Result<(), Error> {
        self.sync_files(transactions.iter().flat_map(|transaction| &transaction.parts))?;
        if transactions.is_empty() { Ok(()) } else { disk::sync(&self.staging) }
    }

    fn sync_files<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Result<(), Error> {
        for part in parts {
            disk::sync(&part.staged(&self.path))?;
            if self.is_anchored.get().is_none() {
                disk::sync_parents(&self.staging)?;
                self.is_anchored.set(()).ok();
            }
        }
        Ok(())
    }

    pub(crate) fn commit(
        &self,
        transactions: Vec<Parts>,
        checkpoint: CheckpointId,
    ) -> Result<(), Error> {
        let is_last = transactions.iter().any(|transaction| transaction.is_last);
        let mut parts = Vec::new();
        for transaction in transactions {
            parts.extend(self.find(transaction, is_last)?);
        }
        if !parts.is_empty() {
            self.commit_parts(parts, checkpoint)?;
        }
        self.names.note_commit(checkpoint);
        Ok(())
    }

    /// The files of a transaction that belong in this folder. It checks that none has been lost.
    fn find(&self, transaction: Parts, is_last: bool) -> Result<Vec<Part>, Error> {
        let (mut here, mut unstaged) = (Vec::new(), Vec::new());
        for part in transaction.parts {
            let staged = part.staged(&self.path);
            match disk::size(&staged)? {
                Some(bytes) if bytes == part.bytes => here.push(part),
                Some(_) => {
                    let problem = format!("{} has been changed; start afresh", staged.display());
                    return Err(refusal(&self.path, &problem));
                }
                None => unstaged.push(part),
            }
        }
        if unstaged.is_empty() {
            return Ok(here);
        }
        let origin = Path::new(&transaction.folder);
        let (own_receipt, origin_receipt) =
            (Receipt::latest(&self.path)?, Receipt::latest(origin)?);
        let mut is_missing = false;
        for part in unstaged {
            if part.is_delivered(&self.path, own_receipt.as_ref())? {
                here.push(part);
            } else if disk::exists(&part.staged(origin))? {
                let problem = format!(
                    "the checkpoint's output is still staged in {}; resume with that path first",
                    origin.display()
                );
                return Err(refusal(&self.path, &problem));
            } else if !part.is_delivered(origin, origin_receipt.as_ref())? {
                let may_be_tidied = is_last && (origin == self.path || origin_receipt.is_none());
                if !may_be_tidied && disk::exists(origin)? {
                    return Err(lost(&part, origin));
                }
                is_missing = true;
            }
        }
        if is_missing {
            warn_of_missing(origin);
        }
        Ok(here)
    }

    pub(super) fn commit_parts(
        &self,
        parts: Vec<Part>,
        checkpoint: CheckpointId,
    ) -> Result<(), Error> {
        let mut old = self.old();
        let receipt = Receipt {
            job: self.names.job.clone(),
            checkpoint,
            parts,
            replaces: !old.is_empty(),
            is_resumable: self.timing == Timing::AtCheckpoints,
        };
        let published =
            receipt.write(&self.path, &self.fence).and_then(|()| self.publish(&receipt.parts));
        let is_repeat = checkpoint <= self.names.last_commit();
        if published.is_err() && self.timing == Timing::AtEnd && !is_repeat {
            self.withdraw(&receipt.parts);
        }
        published.and_then(|()| self.remove_output(&mut old))
    }

    /// Publishes files for a job that does not commit. They are named again, in the order in which
    /// they appear.
    pub(crate) fn publish_now(&self, mut parts: Vec<Part>, namer: &Namer) -> Result<(), Error> {
        self.sync_files(&parts)?;
        let mut old = self.old();
        for part in &mut parts {
            let staged = part.staged(&self.path);
            part.name = namer.next();
            fs::rename(&staged, part.staged(&self.path)).map_err(failed("publish", &staged))?;
        }
        self.publish(&parts)?;
        self.remove_output(&mut old)
    }

    /// Moves those of the files that are still staged, in the order of their names.
    pub(super) fn publish(&self, parts: &[Part]) -> Result<(), Error> {
        let mut moves: Vec<_> = parts
            .iter()
            .map(|part| (part.staged(&self.path), part.published(&self.path)))
            .collect();
        moves.sort();
        for (staged, published) in &moves {
            if disk::exists(staged)? {
                let bucket = published.parent().unwrap_or(&self.path);
                if bucket != self.path {
                    fs::create_dir_all(bucket).map_err(failed("create", bucket))?;
                }
                fs::rename(staged, published).map_err(failed("publish", staged))?;
            }
        }
        // A run that was killed may have moved a file without syncing its folder.
        self.sync_folders_of(moves.iter().map(|(_, published)| published))
    }

    /// Undoes a commit that failed, so that a job without checkpoints publishes all or nothing. If
    /// that fails too, the receipt stays, and the next run completes the commit.
    fn withdraw(&self, parts: &[Part]) {
        let move_back = |part: &Part| {
            let published = part.published(&self.path);
            disk::if_found(fs::rename(&published, part.staged(&self.path)))
                .map(drop)
                .map_err(failed("withdraw", &published))
        };
        let moved = parts.iter().try_for_each(move_back).and_then(|()| disk::sync(&self.staging));
        if let Err(error) = moved.and_then(|()| disk::remove(&Receipt::staged(&self.path))) {
            tracing::warn!("{error}");
        }
    }

    /// Removes files and the buckets that they leave empty, and then clears the list.
    pub(super) fn remove_output(&self, files: &mut Vec<PathBuf>) -> Result<(), Error> {
        files.iter().try_for_each(|file| disk::remove(file))?;
        for bucket in self.folders_of(&*files).iter().rev().filter(|&&path| path != self.path) {
            // This fails, as it should, if the bucket has new output.
            fs::remove_dir(bucket).ok();
        }
        self.sync_folders_of(&*files)?;
        files.clear();
        Ok(())
    }

    /// The folders from the output folder down to each of these files, outer ones first.
    fn folders_of<'a>(&self, files: impl IntoIterator<Item = &'a PathBuf>) -> BTreeSet<&'a Path> {
        let folders = files.into_iter().flat_map(|file| file.ancestors().skip(1));
        folders.filter(|folder| folder.starts_with(&self.path)).collect()
    }

    fn sync_folders_of<'a>(
        &self,
        files: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<(), Error> {
        for folder in self.folders_of(files) {
            // A consumer may take a bucket away at any time.
            let synced = disk::if_found(File::open(folder).and_then(|handle| handle.sync_all()));
            synced.map_err(failed("sync", folder))?;
        }
        Ok(())
    }
}

fn lost(part: &Part, folder: &Path) -> Error {
    let problem = format!(
        "`{}` belongs to a checkpoint, but is neither in `{STAGING}` nor known to have been \
         published; put it back, or start afresh, or go on without it by renaming the folder and \
         writing to a new path",
        part.name
    );
    refusal(folder, &problem)
}
