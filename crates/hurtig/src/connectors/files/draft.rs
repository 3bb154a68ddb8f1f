//! The output of the text file sink, and the hidden folder beside it.
//!
//! Writers stage *pieces*. Each checkpoint records every file's length and where in them each piece
//! belongs, and its commit copies the pieces there and removes them. Copying again writes the same
//! bytes, so a crash is repaired by committing again, and nothing that has appeared is taken back.
//!
//! The first commit builds the output as `new` in the hidden folder and renames it into place. It
//! moves a piece that starts a file, so a job without checkpoints copies nothing.

mod layout;
mod restore;

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

pub(super) use layout::Layout;
use serde::{Deserialize, Serialize};

use super::{
    Overwriting, RECEIPT, STAGING, Timing, check_unlocked, disk, draft_folder, failed,
    holds_other_things, is_output, lock_folder,
    part_name::{PartName, PartNames},
    refusal, timing,
};
use crate::{CheckpointId, Error, Fence, JobContext, connectors::lock};

#[derive(Debug)]
pub(super) struct Draft {
    path: PathBuf,
    staging: PathBuf,
    /// Process 0 has it.
    lock: Option<File>,
    fence: Fence,
    overwriting: Overwriting,
    pub(super) timing: Timing,
    pub(super) names: Arc<PartNames>,
    /// What output has that is not restored.
    new_layout: Layout,
    /// With room for every piece that has been handed over.
    layout: Mutex<Layout>,
    /// Held through a commit, which must not keep the workers from `layout`.
    stage: Mutex<Stage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// The restored checkpoint has yet to tell whether what is at the path is this job's.
    Restoring,
    Unpublished,
    Published,
}

/// Where the output is, and its size once all pieces that have been given room are in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Extent {
    /// Not a `PathBuf`, which serde refuses unless it is valid text.
    path: OsString,
    layout: Layout,
}

/// What an instance of a [`TextFileSink`](super::TextFileSink) adds to the output at a checkpoint.
#[derive(Debug, Serialize, Deserialize)]
pub struct Addition {
    extent: Extent,
    piece: Piece,
}

#[derive(Debug, Serialize, Deserialize)]
struct Piece {
    name: PartName,
    file: usize,
    offset: u64,
    bytes: u64,
}

impl Draft {
    pub(super) fn claim(
        path: &Path,
        overwriting: Overwriting,
        layout: Layout,
        job: &JobContext<'_>,
    ) -> Result<Self, Error> {
        // A link stays, and what it leads to is replaced.
        let path = disk::resolve(path)?;
        if path.exists() && !path.is_file() && !path.is_dir() {
            return Err(refusal(&path, "it is neither a file nor a folder"));
        }
        let (staging, is_first) = (draft_folder(&path), job.config().process_index() == 0);
        if is_first {
            fs::create_dir_all(&staging).map_err(failed("create", &staging))?;
        }
        job.require_shared_folder(&staging);
        let stage =
            if job.restored_checkpoint().is_some() { Stage::Restoring } else { Stage::Unpublished };
        let draft = Self {
            lock: is_first.then(|| lock_folder(&staging, &path)).transpose()?,
            path,
            staging,
            fence: job.fence(),
            overwriting,
            timing: timing(job),
            names: PartNames::new(job, false),
            new_layout: layout.clone(),
            layout: Mutex::new(layout),
            stage: Mutex::new(stage),
        };
        if !is_first {
            return Ok(draft);
        }
        let ready = draft.restore_old().and_then(|()| match stage {
            Stage::Restoring => check_unlocked(&draft.path, &draft.path),
            _ => draft.check_replaceable(),
        });
        ready.inspect_err(|_| draft.release())?;
        Ok(draft)
    }

    fn check_replaceable(&self) -> Result<(), Error> {
        let mut has_output = disk::exists(&self.path)?;
        if self.path.is_dir() {
            check_unlocked(&self.path, &self.path)?;
            let mut old = disk::entries(&self.path)?;
            old.retain(|entry| !entry.ends_with(STAGING) && !entry.ends_with(RECEIPT));
            if let Some(other) = old.iter().find(|entry| !is_output(entry)) {
                return Err(holds_other_things(&self.path, other));
            }
            has_output = !old.is_empty();
        }
        if has_output { self.overwriting.check(&self.path) } else { Ok(()) }
    }

    fn new_output(&self) -> PathBuf {
        self.staging.join("new")
    }

    fn old_output(&self) -> PathBuf {
        self.staging.join("old")
    }

    fn staged(&self, piece: &PartName) -> PathBuf {
        self.staging.join(piece.while_staged())
    }

    pub(super) fn stage(&self, piece: &PartName, written: u64, lines: &[u8]) -> Result<(), Error> {
        disk::append(&self.staged(piece), written, lines).map_err(failed("write to", &self.path))
    }

    /// Writes straight to the output, for a job that does not commit.
    pub(super) fn append(&self, instance: usize, lines: &[u8]) -> Result<(), Error> {
        let mut stage = lock(&self.stage);
        let layout = lock(&self.layout).clone();
        if *stage != Stage::Published {
            self.publish(&layout, &[], &mut stage)?;
        }
        let path = layout.file(&self.path, layout.file_of(instance));
        let written = File::options().append(true).open(path);
        written.and_then(|mut file| file.write_all(lines)).map_err(failed("write to", &self.path))
    }

    /// Gives an instance's latest lines their place.
    pub(super) fn make_room(
        &self,
        instance: usize,
        name: PartName,
        bytes: u64,
    ) -> (Extent, Option<Addition>) {
        let mut layout = lock(&self.layout);
        let file = layout.file_of(instance);
        let piece = Piece { name, file, offset: layout.lengths[file], bytes };
        layout.lengths[file] += bytes;
        let extent = Extent { path: self.path.clone().into(), layout: layout.clone() };
        // A process knows the lengths of its own files only, and the commit needs all.
        let is_needed = (bytes > 0 && self.timing != Timing::AsWritten) || self.names.is_cluster();
        (extent.clone(), is_needed.then_some(Addition { extent, piece }))
    }

    pub(super) fn sync(&self, additions: &[Addition]) -> Result<(), Error> {
        let (pieces, stage) = (pieces(additions), *lock(&self.stage));
        if self.timing == Timing::AsWritten && stage == Stage::Published {
            let layout = lock(&self.layout).clone();
            return layout.files(&self.path).try_for_each(|file| disk::sync(&file));
        }
        if pieces.is_empty() {
            return Ok(());
        }
        pieces.iter().try_for_each(|piece| disk::sync(&self.staged(&piece.name)))?;
        disk::sync(&self.staging)?;
        match stage {
            // The hidden folder may be new in this run.
            Stage::Published => disk::sync(self.parent()),
            _ => disk::sync_parents(&self.staging),
        }
    }

    fn parent(&self) -> &Path {
        self.staging.parent().unwrap_or(&self.staging)
    }

    pub(super) fn commit(
        &self,
        additions: &[Addition],
        checkpoint: CheckpointId,
    ) -> Result<(), Error> {
        let mut stage = lock(&self.stage);
        self.names.note_commit(checkpoint);
        let extents = additions.iter().map(|addition| addition.extent.clone());
        let extent = extents.reduce(Extent::longest).filter(|own| !own.layout.is_empty());
        let Some(extent) = extent else { return Ok(()) };
        let pieces = pieces(additions);
        if *stage == Stage::Restoring && !self.restore(&extent, &pieces, &mut stage)? {
            return Ok(());
        }
        match *stage {
            Stage::Published => self.insert(&self.path, &extent.layout, &pieces),
            _ => self.publish(&extent.layout, &pieces, &mut stage),
        }
    }

    /// Builds the output from its first pieces, and puts it in place.
    fn publish(&self, layout: &Layout, pieces: &[&Piece], stage: &mut Stage) -> Result<(), Error> {
        // Something may have appeared there since the job started.
        self.check_replaceable()?;
        let new = self.new_output();
        layout.create(&new).map_err(failed("create", &self.path))?;
        let sync = || disk::sync(&new).and_then(|()| disk::sync(&self.staging));
        sync()?;
        for piece in pieces.iter().filter(|piece| piece.offset == 0) {
            let moved = fs::rename(self.staged(&piece.name), layout.file(&new, piece.file));
            disk::if_found(moved).map_err(failed("write to", &self.path))?;
        }
        self.insert(&new, layout, pieces)?;
        sync()?;
        self.fence.check()?;
        // Only a file can be renamed over a file.
        if disk::exists(&self.path)? && (self.path.is_dir() || layout.is_folder) {
            disk::remove(&self.old_output())?;
            fs::rename(&self.path, self.old_output()).map_err(failed("replace", &self.path))?;
        }
        fs::rename(new, &self.path).map_err(failed("publish", &self.path))?;
        *stage = Stage::Published;
        disk::sync(self.parent())?;
        disk::remove(&self.old_output())
    }

    /// Copies the pieces that are still staged into the files at `output`, which are then complete.
    fn insert(&self, output: &Path, layout: &Layout, pieces: &[&Piece]) -> Result<(), Error> {
        for piece in pieces {
            let (staged, file) = (self.staged(&piece.name), layout.file(output, piece.file));
            let Some(bytes) = disk::size(&staged)? else { continue };
            if bytes != piece.bytes || disk::size(&file)? < Some(piece.offset) {
                return Err(self.lost());
            }
            copy(&staged, &file, piece.offset).map_err(failed("write to", &self.path))?;
            disk::remove(&staged)?;
        }
        if layout.is_complete_at(output)? { Ok(()) } else { Err(self.lost()) }
    }

    fn lost(&self) -> Error {
        let problem = format!(
            "some of the checkpoint's output is neither there nor in {}; put it back, or start afresh",
            self.staging.display()
        );
        refusal(&self.path, &problem)
    }

    pub(super) fn abort(&self) -> Result<(), Error> {
        let stage = lock(&self.stage);
        // A job that may yet be refused must not remove what another needs.
        if *stage == Stage::Restoring { Ok(()) } else { self.discard(*stage, |_| false) }
    }

    fn discard(&self, stage: Stage, is_kept: impl Fn(&str) -> bool) -> Result<(), Error> {
        self.restore_old()?;
        let mut staged = disk::entries(&self.staging)?;
        staged.retain(|file| !is_kept(&disk::file_name(file)));
        self.fence.check()?;
        staged.iter().try_for_each(|file| disk::remove(file))?;
        let mut layout = lock(&self.layout);
        layout.lengths = match stage {
            Stage::Published => layout.lengths_at(&self.path)?.ok_or_else(|| self.lost())?,
            _ => vec![0; layout.lengths.len()],
        };
        Ok(())
    }

    /// Publishes empty files if there was no record.
    pub(super) fn finish(&self) -> Result<(), Error> {
        let mut stage = lock(&self.stage);
        let layout = lock(&self.layout).clone();
        match *stage {
            // The commit that renamed it may have failed to do this.
            Stage::Published => disk::sync(self.parent()),
            _ => self.publish(&layout, &[], &mut stage),
        }
    }

    /// Undoes a replacement that got only half way, in this job or in one that was killed.
    fn restore_old(&self) -> Result<(), Error> {
        let old = self.old_output();
        if disk::exists(&old)? && disk::exists(&self.new_output())? && !disk::exists(&self.path)? {
            fs::rename(old, &self.path).map_err(failed("restore", &self.path))?;
            disk::sync(self.parent())?;
        }
        Ok(())
    }

    pub(super) fn release(&self) {
        let Some(lock) = &self.lock else { return };
        if let Err(error) = self.restore_old() {
            tracing::warn!("{error}");
        }
        // This fails, as it should, if anything is staged.
        fs::remove_dir(&self.staging).ok();
        lock.unlock().ok();
    }
}

impl Extent {
    fn longest(self, other: Self) -> Self {
        Self { layout: self.layout.longest(other.layout), ..self }
    }
}

/// In the order in which they are written.
fn pieces(additions: &[Addition]) -> Vec<&Piece> {
    let mut pieces: Vec<_> = additions.iter().map(|addition| &addition.piece).collect();
    pieces.retain(|piece| piece.bytes > 0);
    pieces.sort_by_key(|piece| (piece.name.checkpoint, piece.offset));
    pieces
}

fn copy(piece: &Path, file: &Path, offset: u64) -> io::Result<()> {
    let mut file = File::options().write(true).open(file)?;
    file.seek(SeekFrom::Start(offset))?;
    io::copy(&mut File::open(piece)?, &mut file)?;
    file.sync_all()
}
