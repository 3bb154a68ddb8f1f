//! Which paths each job reads, so that its sinks can refuse to remove input that is still unread.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
};

use super::is_hidden;
use crate::{JobId, connectors::lock, storage::Location};

static PATHS: Mutex<Vec<(JobId, PathBuf)>> = Mutex::new(Vec::new());

/// The paths count as read until this is dropped.
pub(in crate::connectors) struct Reading(JobId);

impl Reading {
    pub(super) fn announce<'a>(job: JobId, paths: impl Iterator<Item = &'a Location>) -> Self {
        lock(&PATHS).extend(paths.filter_map(real).map(|path| (job, path)));
        Self(job)
    }

    /// Whether files in this folder would be taken for the job's input.
    pub(in crate::connectors) fn lists(job: JobId, folder: &Location) -> bool {
        let Some(folder) = real(folder) else { return false };
        let is_visible = |inner: &Path| !inner.iter().any(is_hidden);
        lock(&PATHS)
            .iter()
            .any(|(own, input)| *own == job && folder.strip_prefix(input).is_ok_and(is_visible))
    }

    /// Whether the job reads this path, something in it, or a folder that it is in.
    pub(in crate::connectors) fn overlaps(job: JobId, path: &Location) -> bool {
        let Some(path) = real(path) else { return false };
        let overlaps = |input: &Path| input.starts_with(&path) || path.starts_with(input);
        lock(&PATHS).iter().any(|(own, input)| *own == job && overlaps(input))
    }
}

fn real(location: &Location) -> Option<PathBuf> {
    location.as_local().map_or(Some(location.address().into()), |path| fs::canonicalize(path).ok())
}

impl Drop for Reading {
    fn drop(&mut self) {
        lock(&PATHS).retain(|(job, _)| *job != self.0);
    }
}
