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
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    iter,
};

use serde::{Deserialize, Serialize};

use super::{Folder, receipt::Receipt};
use crate::{
    CheckpointId, Error,
    connectors::files::{
        STAGING, Timing,
        disk::{self, anywhere},
        failed,
        part_name::{Namer, PartName},
        refusal, warn_of_missing,
    },
    storage::Location,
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
    fn staged(&self, folder: &Location) -> Location {
        folder.join(STAGING).join(&self.name.while_staged())
    }

    fn published(&self, folder: &Location) -> Location {
        folder.join(&self.bucket).join(&format!("{}{}", self.name, self.extension))
    }

    /// Whether it has been published in `folder`, even if a consumer has taken it since.
    fn is_delivered(&self, folder: &Location, receipt: Option<&Receipt>) -> Result<bool, Error> {
        let is_covered = receipt.is_some_and(|receipt| receipt.covers(self));
        Ok(anywhere::has_file(&self.published(folder))?
            || is_covered && !anywhere::has_file(&self.staged(folder))?)
    }
}

impl Folder {
    pub(crate) fn stage(&self, part: &mut Part, lines: &[u8]) -> Result<(), Error> {
        let appended = self.drafts.append(&part.staged(&self.path), part.bytes, lines);
        appended.map_err(failed("write to", self.path.address()))?;
        part.bytes += lines.len() as u64;
        Ok(())
    }

    /// Gets whole files to a store, where `sync` would otherwise have to.
    pub(crate) fn send(&self, parts: &[Part]) -> Result<(), Error> {
        let sent = self.path.for_each(parts, |part| self.drafts.send(&part.staged(&self.path)));
        sent.map_err(failed("write to", self.path.address()))
    }

    pub(crate) fn transaction(&self, parts: Vec<Part>, is_last: bool) -> Option<Parts> {
        (!parts.is_empty()).then(|| Parts { folder: self.path.address().into(), parts, is_last })
    }

    pub(crate) fn sync(&self, transactions: &[Parts]) -> Result<(), Error> {
        let parts: Vec<_> =
            transactions.iter().flat_map(|transaction| &transaction.parts).collect();
        let Some(first) = parts.first() else { return Ok(()) };
        // Only process 0 is told to abort what an earlier attempt has left.
        self.drafts.retain(|draft| first.name.shares_attempt_with(&draft.name()));
        self.sync_files(&parts)?;
        anywhere::sync(&self.staging)
    }

    fn sync_files(&self, parts: &[&Part]) -> Result<(), Error> {
        self.path.for_each(parts, |part| {
            let file = part.staged(&self.path);
            self.drafts.sync(&file).map_err(failed("sync", file.address()))?;
            if let Some(staging) =
                self.staging.as_local().filter(|_| self.is_anchored.get().is_none())
            {
                disk::sync_parents(staging)?;
                self.is_anchored.set(()).ok();
            }
            Ok(())
        })
    }

    pub(crate) fn commit(
        &self,
        transactions: Vec<Parts>,
        checkpoint: CheckpointId,
    ) -> Result<(), Error> {
        let is_last = transactions.iter().any(|transaction| transaction.is_last);
        let (mut parts, sizes) =
            (Vec::new(), self.staged_sizes(transactions.iter().flat_map(|own| &own.parts))?);
        for transaction in transactions {
            parts.extend(self.find(transaction, &sizes, is_last)?);
        }
        if !parts.is_empty() {
            self.commit_parts(parts, checkpoint)?;
        }
        self.names.note_commit(checkpoint);
        Ok(())
    }

    /// Those of the files that are staged, at least. A store is asked once for all.
    fn staged_sizes<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Result<Sizes, Error> {
        let mut wanted = parts.into_iter().map(|part| part.staged(&self.path)).peekable();
        let files = if self.path.is_remote() && wanted.peek().is_some() {
            self.staging.files()
        } else {
            wanted.filter_map(|file| file.file().transpose()).collect()
        };
        let files = files.map_err(failed("list", self.staging.address()))?;
        Ok(files.iter().map(|file| (file.location().clone(), file.size())).collect())
    }

    /// The files of a transaction that belong in this folder. It checks that none has been lost.
    fn find(&self, transaction: Parts, sizes: &Sizes, is_last: bool) -> Result<Vec<Part>, Error> {
        let (mut here, mut unstaged) = (Vec::new(), Vec::new());
        for part in transaction.parts {
            let staged = part.staged(&self.path);
            match sizes.get(&staged) {
                Some(&bytes) if bytes == part.bytes => here.push(part),
                Some(_) => {
                    let problem = format!("{staged} has been changed; start afresh");
                    return Err(refusal(self.path.address(), &problem));
                }
                None => unstaged.push(part),
            }
        }
        if unstaged.is_empty() {
            return Ok(here);
        }
        let origin = &Location::new(&transaction.folder, &self.config)?;
        let (own_receipt, origin_receipt) =
            (Receipt::latest(&self.path)?, Receipt::latest(origin)?);
        let mut is_missing = false;
        for part in unstaged {
            if part.is_delivered(&self.path, own_receipt.as_ref())? {
                here.push(part);
            } else if anywhere::has_file(&part.staged(origin))? {
                let problem = format!(
                    "the checkpoint's output is still staged in {origin}; resume with that path first"
                );
                return Err(refusal(self.path.address(), &problem));
            } else if !part.is_delivered(origin, origin_receipt.as_ref())? {
                let may_be_tidied = is_last && (*origin == self.path || origin_receipt.is_none());
                if !may_be_tidied && origin.exists().map_err(failed("find", origin.address()))? {
                    return Err(lost(&part, origin));
                }
                is_missing = true;
            }
        }
        if is_missing {
            warn_of_missing(origin.address());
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
        let published = receipt.write(self).and_then(|()| self.publish(&receipt.parts));
        let is_repeat = checkpoint <= self.names.last_commit();
        if published.is_err() && self.timing == Timing::AtEnd && !is_repeat {
            self.withdraw(&receipt.parts);
        }
        published.and_then(|()| self.remove_output(&mut old))
    }

    /// Publishes files for a job that does not commit. They are named again, in the order in which
    /// they appear.
    pub(crate) fn publish_now(&self, parts: Vec<Part>, namer: &Namer) -> Result<(), Error> {
        self.sync_files(&Vec::from_iter(&parts))?;
        let mut old = self.old();
        self.check_fence()?;
        let rename = |part: Part| {
            let staged = part.staged(&self.path);
            (Some(staged), Part { name: namer.next(), ..part }.published(&self.path))
        };
        self.move_out(parts.into_iter().map(rename).collect())?;
        self.remove_output(&mut old)
    }

    /// Moves those of the files that are still staged.
    pub(super) fn publish(&self, parts: &[Part]) -> Result<(), Error> {
        let sizes = self.staged_sizes(parts)?;
        let staged =
            |part: &Part| Some(part.staged(&self.path)).filter(|own| sizes.contains_key(own));
        self.move_out(parts.iter().map(|part| (staged(part), part.published(&self.path))).collect())
    }

    /// Within a bucket, the files appear in the order of their names.
    fn move_out(&self, mut moves: Vec<(Option<Location>, Location)>) -> Result<(), Error> {
        moves.sort_by_cached_key(|(_, published)| (published.parent(), published.clone()));
        let buckets: Vec<_> = moves.chunk_by(|(_, a), (_, b)| a.parent() == b.parent()).collect();
        self.path.for_each(&buckets, |moves| {
            for (staged, published) in *moves {
                let Some(staged) = staged else { continue };
                if let Some(bucket) = published.parent().filter(|own| *own != self.path) {
                    bucket.create_folder().map_err(failed("create", bucket.address()))?;
                }
                staged.rename(published).map_err(failed("publish", staged.address()))?;
            }
            Ok::<_, Error>(())
        })?;
        // A run that was killed may have moved a file without syncing its folder.
        self.sync_folders_of(moves.iter().map(|(_, published)| published))
    }

    /// Undoes a commit that failed, so that a job without checkpoints publishes all or nothing. If
    /// that fails too, the receipt stays, and the next run completes the commit.
    fn withdraw(&self, parts: &[Part]) {
        let move_back = |part: &Part| {
            let published = part.published(&self.path);
            disk::if_found(published.rename(&part.staged(&self.path)))
                .map(drop)
                .map_err(failed("withdraw", published.address()))
        };
        let moved =
            parts.iter().try_for_each(move_back).and_then(|()| anywhere::sync(&self.staging));
        if let Err(error) = moved.and_then(|()| anywhere::remove(&Receipt::staged(&self.path))) {
            tracing::warn!("{error}");
        }
    }

    /// Removes files and the buckets that they leave empty, and then clears the list.
    pub(super) fn remove_output(&self, files: &mut Vec<Location>) -> Result<(), Error> {
        self.path.for_each(files, anywhere::remove)?;
        for bucket in self.folders_of(&*files).iter().rev().filter(|&path| *path != self.path) {
            // This fails, as it should, if the bucket has new output.
            bucket.remove_empty_folder().ok();
        }
        self.sync_folders_of(&*files)?;
        files.clear();
        Ok(())
    }

    /// The folders from the output folder down to each of these files, outer ones first.
    fn folders_of<'a>(&self, files: impl IntoIterator<Item = &'a Location>) -> BTreeSet<Location> {
        let folders =
            files.into_iter().flat_map(|file| iter::successors(file.parent(), Location::parent));
        folders.filter(|folder| folder.address().starts_with(self.path.address())).collect()
    }

    fn sync_folders_of<'a>(
        &self,
        files: impl IntoIterator<Item = &'a Location>,
    ) -> Result<(), Error> {
        for folder in self.folders_of(files) {
            // A consumer may take a bucket away at any time.
            disk::if_found(folder.sync()).map_err(failed("sync", folder.address()))?;
        }
        Ok(())
    }
}

type Sizes = BTreeMap<Location, u64>;

fn lost(part: &Part, folder: &Location) -> Error {
    let problem = format!(
        "`{}` belongs to a checkpoint, but is neither in `{STAGING}` nor known to have been \
         published; put it back, or start afresh, or go on without it by renaming the folder and \
         writing to a new path",
        part.name
    );
    refusal(folder.address(), &problem)
}
