//! Which paths each job reads, so that its sinks can refuse to remove input that is still unread.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
};

use super::lock;
use crate::{JobId, local_path};

static PATHS: Mutex<Vec<(JobId, PathBuf)>> = Mutex::new(Vec::new());

/// The paths count as read until this is dropped.
pub(super) struct Reading(JobId);

impl Reading {
    pub(super) fn announce(job: JobId, paths: &[PathBuf]) -> Self {
        let real = paths.iter().filter_map(|path| fs::canonicalize(local_path(path).ok()?).ok());
        lock(&PATHS).extend(real.map(|path| (job, path)));
        Self(job)
    }

    /// Whether files in this folder would be taken for the job's input.
    pub(super) fn lists(job: JobId, folder: &Path) -> bool {
        let Ok(folder) = fs::canonicalize(folder) else { return false };
        let is_visible = |inner: &Path| {
            !inner.iter().any(|name| matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]))
        };
        lock(&PATHS)
            .iter()
            .any(|(own, input)| *own == job && folder.strip_prefix(input).is_ok_and(is_visible))
    }

    /// Whether the job reads this path, something in it, or a folder that it is in.
    pub(super) fn overlaps(job: JobId, path: &Path) -> bool {
        let Ok(path) = fs::canonicalize(path) else { return false };
        let overlaps = |input: &Path| input.starts_with(&path) || path.starts_with(input);
        lock(&PATHS).iter().any(|(own, input)| *own == job && overlaps(input))
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        lock(&PATHS).retain(|(job, _)| *job != self.0);
    }
}
