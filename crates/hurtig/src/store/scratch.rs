//! A folder for a running job's working files, such as its segments.
//!
//! Nothing in it outlives the job: a checkpoint has links or copies of its own. It is locked, so
//! one without a lock is a killed job's, and the next job removes it.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use crate::basics::{error::Error, ids::random, lock::lock};

const PREFIX: &str = ".hurtig-work-";

pub(crate) struct Scratch {
    parent: PathBuf,
    /// Made when it is first needed.
    folder: Mutex<Option<(PathBuf, File)>>,
    /// How much memory each segment may take to speed up look-ups. `None` if those are rare.
    pub(super) lookup_bytes: Option<usize>,
}

impl Scratch {
    pub(crate) fn new(parent: PathBuf, lookup_bytes: Option<usize>) -> Self {
        Self { parent, folder: Mutex::new(None), lookup_bytes }
    }

    /// For a store that is read by key, with this much memory in all. One segment may take a share of
    /// that for its index, and again for its filter.
    pub(crate) fn for_look_ups(parent: PathBuf, memory: usize) -> Self {
        Self::new(parent, Some(memory / 32))
    }

    pub(crate) fn path(&self) -> Result<PathBuf, Error> {
        let mut folder = lock(&self.folder);
        let own = folder.take().map_or_else(|| self.create(), Ok).map_err(|cause| {
            Error::io(format!("cannot make a working folder in {}", self.parent.display()), cause)
        })?;
        Ok(folder.insert(own).0.clone())
    }

    /// For the end of a job, when a thread that is just ending may still hold this.
    pub(crate) fn remove(&self) {
        if let Some((path, _)) = &*lock(&self.folder) {
            fs::remove_dir_all(path).ok();
        }
    }

    /// Removes those of killed jobs.
    pub(crate) fn remove_abandoned(parent: &Path) {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(PREFIX)
                && let Ok(other) = File::open(entry.path())
                && other.try_lock().is_ok()
            {
                fs::remove_dir_all(entry.path()).ok();
            }
        }
    }

    fn create(&self) -> io::Result<(PathBuf, File)> {
        fs::create_dir_all(&self.parent)?;
        Self::remove_abandoned(&self.parent);
        loop {
            let path = self.parent.join(format!("{PREFIX}{:016x}", random()));
            std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700)
                .create(&path)?;
            // Until it is locked, another job may take it for a dead one's.
            match File::open(&path).and_then(|lock| lock.lock().map(|()| lock)) {
                Ok(lock) if path.exists() => return Ok((path, lock)),
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
                _ => {}
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.remove();
    }
}

/// Gives a file that never changes a second name, which must be new.
pub(crate) fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    match fs::hard_link(from, to) {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => fs::copy(from, to).map(drop),
        linked => linked,
    }
}
