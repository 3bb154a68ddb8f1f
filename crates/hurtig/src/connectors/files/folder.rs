//! The file sink: a folder of whole files.

use std::{
    fmt::Display,
    fs::{self, File},
    io::Write,
    mem,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use super::{
    STAGING, check_replaceable, check_unlocked, draft_folder, entries, failed, file_name, lock,
    refusal, remove, resolve, sync_folder,
};
use crate::{
    Error, JobContext, Result, RuntimeContext, Sink,
    connectors::{LineWriter, line_writer::Destination},
    local_path,
};

/// With the run after it, the name of a file in staging that says that all there is to be published.
const COMMITTING: &str = ".commit-";

/// Writes each record as a line, into files named `part-<run>-<instance>-<number>` in a folder.
///
/// The files whose names start with neither `.` nor `_` are the output, and each appears whole. A
/// job with bounded input publishes them all at its successful end. An endless job publishes each
/// file when it rolls, and the last ones at its end.
///
/// A folder that has output is refused, unless [`Self::overwrite`] or `fs.overwrite-files` is set.
///
/// ```
/// use hurtig::{connectors::FileSink, prelude::*};
///
/// let folder = tempfile::tempdir()?;
/// let env = Environment::new();
/// env.from_elements([1, 2, 3]).sink_to("numbers", FileSink::new(&folder));
/// env.execute("write")?;
///
/// let env = Environment::new();
/// let lines = env.read_text_file(&folder).collect();
/// env.execute("read")?;
/// assert_eq!(lines.take_sorted(), ["1", "2", "3"]);
/// # Ok::<(), hurtig::BoxError>(())
/// ```
#[derive(Debug)]
pub struct FileSink {
    path: PathBuf,
    overwrite: bool,
    rolling: Rolling,
    folder: Option<Arc<Folder>>,
}

#[derive(Clone, Copy, Debug)]
struct Rolling {
    bytes: u64,
    interval: Duration,
}

impl FileSink {
    /// A sink into this folder, which is created if need be.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        let rolling = Rolling { bytes: 128 << 20, interval: Duration::from_secs(10) };
        Self { path: folder.as_ref().to_owned(), overwrite: false, rolling, folder: None }
    }

    /// Replaces the output of an earlier run, once there is new output to publish.
    #[must_use]
    pub fn overwrite(self) -> Self {
        Self { overwrite: true, ..self }
    }

    /// Starts a new file once one has this size. The default is 128 MiB.
    #[doc(alias = "withMaxPartSize")]
    #[must_use]
    pub fn roll_at_size(mut self, bytes: u64) -> Self {
        self.rolling.bytes = bytes;
        self
    }

    /// In an endless job, starts a new file this long after a file's first record. The default is
    /// ten seconds.
    #[doc(alias = "withRolloverInterval")]
    #[must_use]
    pub fn roll_after(mut self, interval: Duration) -> Self {
        self.rolling.interval = interval;
        self
    }

    fn folder(&self) -> &Arc<Folder> {
        self.folder.as_ref().expect("a sink is prepared first")
    }
}

#[diagnostic::do_not_recommend]
impl<T: Display> Sink<T> for FileSink {
    type Writer = LineWriter;
    type Transaction = ();

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        let overwrite = self.overwrite || job.config().overwrite_files();
        self.folder =
            Some(Arc::new(Folder::claim(local_path(&self.path)?, overwrite, job.is_bounded())?));
        Ok(())
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<LineWriter> {
        let (folder, instance) = (Arc::clone(self.folder()), rt.instance_index());
        let parts = Parts { folder, rolling: self.rolling, instance, count: 0, current: None };
        Ok(LineWriter::new(String::new(), parts))
    }

    fn finish(&self) -> Result {
        let folder = self.folder();
        let marker = folder.staging.join(format!("{COMMITTING}{}", folder.run));
        File::create(&marker).map_err(failed("create", &marker))?;
        sync_folder(&folder.staging)?;
        folder.publish(&visible(&folder.staging)?)?;
        folder.release();
        Ok(())
    }

    fn close(&self) {
        let folder = self.folder();
        folder.release();
        if folder.is_new {
            // This fails, as it should, if an endless job has published something.
            fs::remove_dir(&folder.path).ok();
        }
    }
}

/// The output folder, while a job has it.
#[derive(Debug)]
struct Folder {
    path: PathBuf,
    staging: PathBuf,
    lock: File,
    is_new: bool,
    is_bounded: bool,
    /// Part of every file's name, so that no new file takes the place of an old one.
    run: u128,
    /// The earlier run's files, until there are new ones.
    old: Mutex<Vec<PathBuf>>,
}

impl Folder {
    fn claim(path: PathBuf, overwrite: bool, is_bounded: bool) -> Result<Self, Error> {
        let is_new = !path.exists();
        if !is_new && !path.is_dir() {
            return Err(refusal(&path, "it exists, and is not a folder"));
        }
        check_unlocked(&draft_folder(&resolve(&path)?), &path)?;
        fs::create_dir_all(&path).map_err(failed("create", &path))?;
        let lock = lock(&path, &path)?;
        let staging = path.join(STAGING);
        clear_dead_run(&path, &staging)?;
        let old = visible(&path)?;
        check_replaceable(&path, &old, overwrite)?;
        fs::create_dir(&staging).map_err(failed("create", &staging))?;

        let mut run = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        while old.iter().any(|file| file_name(file).starts_with(&format!("part-{run}-"))) {
            run += 1;
        }
        Ok(Self { path, staging, lock, is_new, is_bounded, run, old: Mutex::new(old) })
    }

    /// Moves synced files out of staging: all of them, or none. The old output goes only after that.
    fn publish(&self, staged: &[PathBuf]) -> Result<(), Error> {
        let published = |file: &PathBuf| self.path.join(&*file_name(file));
        let moved = staged
            .iter()
            .try_for_each(|file| fs::rename(file, published(file)).map_err(failed("publish", file)))
            .and_then(|()| sync_folder(&self.path));
        if moved.is_err() {
            staged.iter().for_each(|file| drop(remove(&published(file))));
            return moved;
        }
        let old = mem::take(&mut *self.old.lock().unwrap_or_else(PoisonError::into_inner));
        old.iter().try_for_each(|file| remove(file))?;
        if old.is_empty() { Ok(()) } else { sync_folder(&self.path) }
    }

    fn release(&self) {
        if let Err(error) = remove(&self.staging) {
            tracing::warn!("{error}");
        }
        // A thread that was left behind may keep the handle open.
        self.lock.unlock().ok();
    }
}

fn visible(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files = entries(folder)?;
    files.retain(|file| !file_name(file).starts_with(['.', '_']));
    Ok(files)
}

/// Removes what a killed run left. If it had begun to commit, its output is published first.
fn clear_dead_run(path: &Path, staging: &Path) -> Result<(), Error> {
    let staged = if staging.is_dir() { entries(staging)? } else { Vec::new() };
    if let Some(run) =
        staged.iter().find_map(|file| Some(file_name(file).strip_prefix(COMMITTING)?.to_owned()))
    {
        for file in visible(staging)? {
            fs::rename(&file, path.join(&*file_name(&file))).map_err(failed("publish", &file))?;
        }
        let mut old = visible(path)?;
        old.retain(|file| !file_name(file).starts_with(&format!("part-{run}-")));
        check_replaceable(path, &old, true)?;
        old.iter().try_for_each(|file| remove(file))?;
        sync_folder(path)?;
    }
    remove(staging)
}

/// One instance's files.
struct Parts {
    folder: Arc<Folder>,
    rolling: Rolling,
    instance: usize,
    count: u64,
    current: Option<Part>,
}

struct Part {
    path: PathBuf,
    file: File,
    bytes: u64,
    roll_at: Option<Instant>,
}

impl Parts {
    fn start(&mut self) -> Result<Part, Error> {
        let Folder { staging, run, is_bounded, .. } = &*self.folder;
        let path = staging.join(format!("part-{run}-{}-{:06}", self.instance, self.count));
        self.count += 1;
        let file = File::create_new(&path).map_err(failed("create", &path))?;
        let roll_at = Instant::now().checked_add(self.rolling.interval).filter(|_| !is_bounded);
        Ok(Part { path, file, bytes: 0, roll_at })
    }

    /// Ends the current file, if there is one, and returns its path.
    fn close(&mut self) -> Result<Option<PathBuf>, Error> {
        let Some(Part { path, file, .. }) = self.current.take() else { return Ok(None) };
        file.sync_all().map_err(failed("write to", &self.folder.path))?;
        Ok(Some(path))
    }

    fn roll(&mut self) -> Result {
        let closed = self.close()?;
        if !self.folder.is_bounded {
            self.folder.publish(closed.as_slice())?;
        }
        Ok(())
    }
}

impl Destination for Parts {
    fn write(&mut self, lines: &[u8]) -> Result {
        let part = self.current.take().map_or_else(|| self.start(), Ok)?;
        let part = self.current.insert(part);
        part.file.write_all(lines).map_err(failed("write to", &self.folder.path))?;
        part.bytes += lines.len() as u64;
        if part.bytes >= self.rolling.bytes { self.roll() } else { Ok(()) }
    }

    fn room(&self) -> u64 {
        self.rolling.bytes.saturating_sub(self.current.as_ref().map_or(0, |part| part.bytes))
    }

    fn tick(&mut self) -> Result<Option<Instant>> {
        match self.current.as_ref().and_then(|part| part.roll_at) {
            Some(time) if time <= Instant::now() => self.roll().map(|()| None),
            later => Ok(later),
        }
    }

    fn finish(&mut self) -> Result {
        self.close()?;
        Ok(())
    }
}
