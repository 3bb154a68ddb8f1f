//! How a restored job finds out whose output is at the path, and how far it had come with it.

use std::path::Path;

use super::{Draft, Extent, Layout, Piece, Stage};
use crate::{
    Error,
    connectors::{
        files::{disk, draft_folder, has_later_output, part_name::Namer, refusal, warn_of_missing},
        lock,
    },
};

impl Draft {
    /// Goes on from the writers' state, unless a commit has restored the output already.
    pub(crate) fn resume(
        &self,
        extents: Vec<Extent>,
        namer: &Namer,
        instances: usize,
    ) -> Result<(), Error> {
        let mut stage = lock(&self.stage);
        let fresh = || Extent { path: self.path.clone().into(), layout: self.new_layout.clone() };
        let extent = extents.into_iter().reduce(Extent::longest).unwrap_or_else(fresh);
        if self.lock.is_none() {
            let is_own = self.is_own(extent.path.as_ref(), &extent.layout, &[])?;
            *lock(&self.layout) = if is_own { extent.layout } else { fresh().layout };
        } else if *stage == Stage::Restoring {
            self.restore(&extent, &[], &mut stage)?;
            self.discard(*stage, |name| namer.has_staged(name))?;
        }
        let files = lock(&self.layout).lengths.len();
        if self.names.is_cluster() && instances > files {
            let problem = format!(
                "processes cannot share the {files} files that it has; give the sink a parallelism \
                 of {files}, or choose another path"
            );
            return Err(refusal(&self.path, &problem));
        }
        Ok(())
    }

    /// Returns whether the output is the one that the checkpoint has.
    pub(super) fn restore(
        &self,
        extent: &Extent,
        pieces: &[&Piece],
        stage: &mut Stage,
    ) -> Result<bool, Error> {
        let Extent { path, layout } = extent;
        let is_own = self.is_own(path.as_ref(), layout, pieces)?;
        *stage = if is_own && self.is_published(layout, pieces)? {
            Stage::Published
        } else {
            self.check_replaceable().map(|()| Stage::Unpublished)?
        };
        if is_own {
            *lock(&self.layout) = layout.clone();
        }
        Ok(is_own)
    }

    /// Whether a restored job goes on with the output that it had at `origin`. If not, it starts
    /// new output, and all that it had must have been published.
    fn is_own(&self, origin: &Path, layout: &Layout, pieces: &[&Piece]) -> Result<bool, Error> {
        let lengths = layout.lengths_at(&self.path)?;
        if lengths.as_ref() == Some(&layout.lengths) || (origin == self.path && !layout.is_empty())
        {
            return Ok(true);
        }
        for piece in pieces {
            if disk::exists(&self.staged(&piece.name))? {
                return Ok(true);
            }
        }
        if !layout.is_empty() && !layout.is_complete_at(origin)? {
            if disk::exists(&draft_folder(origin))? || disk::exists(origin)? {
                let problem = format!(
                    "the checkpoint's output to {} is incomplete; resume with that path first",
                    origin.display()
                );
                return Err(refusal(&self.path, &problem));
            }
            warn_of_missing(origin);
        }
        Ok(false)
    }

    /// Whether a restored job's own output is in place. It checks that that has not gone further.
    fn is_published(&self, layout: &Layout, pieces: &[&Piece]) -> Result<bool, Error> {
        let is_first = pieces.iter().map(|piece| piece.bytes).sum::<u64>() == layout.total();
        // The first commit creates `new` before it touches a piece.
        let is_untouched = match pieces.first() {
            Some(first) if is_first => disk::exists(&self.staged(&first.name))?,
            _ => false,
        };
        if is_untouched || (is_first && disk::exists(&self.new_output())?) {
            return Ok(false);
        }
        let lengths = layout.lengths_at(&self.path)?.ok_or_else(|| self.lost())?;
        if lengths.iter().zip(&layout.lengths).any(|(actual, saved)| actual > saved) {
            return Err(has_later_output(&self.path));
        }
        // The run that renamed it may have been killed before it could do this.
        disk::sync(self.parent())?;
        Ok(true)
    }
}
