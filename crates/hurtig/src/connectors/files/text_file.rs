//! Text output in the layout of Flink's `writeAsText`.

use std::{
    fmt::Display,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf, is_separator},
    sync::{Arc, Mutex, PoisonError},
};

use super::{
    STAGING, already_exists, check_replaceable, check_unlocked, draft_folder, entries, failed,
    lock, refusal, remove, resolve, sync_folder,
};
use crate::{
    Error, JobContext, Result, RuntimeContext, Sink, Stream, StreamSink,
    connectors::{LineWriter, line_writer::Destination},
    local_path,
};

/// Writes each record as a line. With one instance the path is a file. With more, with
/// `fs.output.always-create-directory` or with a slash at its end, it is a folder of files `1`, `2`
/// and so on.
///
/// A job with bounded input publishes the path at its successful end. An endless job publishes it
/// with the first record and then appends, so that it can be followed; for whole files only, use
/// [`FileSink`](super::FileSink).
///
/// Existing output is refused, unless [`Self::overwrite`] or `fs.overwrite-files` is set.
#[derive(Debug)]
pub struct TextFileSink {
    path: PathBuf,
    overwrite: bool,
    draft: Option<Arc<Draft>>,
}

impl TextFileSink {
    /// A sink to this path. Its parent folders are created if need be.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().to_owned(), overwrite: false, draft: None }
    }

    /// Replaces what is at the path, when the new output is published.
    #[doc(alias = "OVERWRITE")]
    #[must_use]
    pub fn overwrite(self) -> Self {
        Self { overwrite: true, ..self }
    }

    fn draft(&self) -> &Arc<Draft> {
        self.draft.as_ref().expect("a sink is prepared first")
    }
}

impl<T: Display + Send + 'static> Stream<T> {
    /// Writes the records to a [`TextFileSink`].
    #[doc(alias = "writeAsText")]
    #[track_caller]
    pub fn write_as_text(self, path: impl AsRef<Path>) -> StreamSink<T> {
        self.sink_to("Text File", TextFileSink::new(path))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Display> Sink<T> for TextFileSink {
    type Writer = LineWriter;
    type Transaction = ();

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        let path = local_path(&self.path)?;
        let overwrite = self.overwrite || job.config().overwrite_files();
        let always_folder = job.config().always_create_directory()
            || path.to_string_lossy().ends_with(is_separator);
        let mut draft = Draft::claim(&path, overwrite, job.is_bounded())?;
        let ready = draft.tidy().and_then(|()| draft.check());
        let ready = ready.and_then(|()| draft.create(job.parallelism(), always_folder));
        ready.inspect_err(|_| draft.release())?;
        self.draft = Some(Arc::new(draft));
        Ok(())
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<LineWriter> {
        let file = OwnFile { draft: Arc::clone(self.draft()), index: rt.instance_index() };
        Ok(LineWriter::new(String::new(), file))
    }

    fn finish(&self) -> Result {
        self.draft().publish()?;
        self.draft().release();
        Ok(())
    }

    fn close(&self) {
        self.draft().release();
    }
}

/// A hidden folder beside the output. It holds the `new` output, and briefly the `old`.
#[derive(Debug)]
struct Draft {
    path: PathBuf,
    staging: PathBuf,
    lock: File,
    overwrite: bool,
    is_bounded: bool,
    files: Vec<File>,
    published: Mutex<bool>,
}

impl Draft {
    fn claim(path: &Path, overwrite: bool, is_bounded: bool) -> Result<Self, Error> {
        // A link stays, and what it leads to is replaced.
        let path = resolve(path)?;
        if path.exists() && !path.is_file() && !path.is_dir() {
            return Err(refusal(&path, "it is neither a file nor a folder"));
        }
        let staging = draft_folder(&path);
        fs::create_dir_all(&staging).map_err(failed("create", &staging))?;
        let lock = lock(&staging, &path)?;
        Ok(Self {
            path,
            staging,
            lock,
            overwrite,
            is_bounded,
            files: Vec::new(),
            published: Mutex::new(false),
        })
    }

    /// Clears up after a job that was killed.
    fn tidy(&self) -> Result<(), Error> {
        self.restore_old()?;
        entries(&self.staging)?.iter().try_for_each(|leftover| remove(leftover))
    }

    /// Checks that what is at the path may be replaced.
    fn check(&self) -> Result<(), Error> {
        if self.path.is_dir() {
            check_unlocked(&self.path, &self.path)?;
            let mut old = entries(&self.path)?;
            old.retain(|entry| !entry.ends_with(STAGING));
            check_replaceable(&self.path, &old, self.overwrite)
        } else if self.path.exists() && !self.overwrite {
            Err(already_exists(&self.path))
        } else {
            Ok(())
        }
    }

    fn create(&mut self, instances: usize, always_folder: bool) -> Result<(), Error> {
        let new = self.staging.join("new");
        let mut paths = vec![new.clone()];
        if instances > 1 || always_folder {
            fs::create_dir(&new).map_err(failed("create", &self.path))?;
            paths = (1..=instances).map(|number| new.join(number.to_string())).collect();
        }
        let files = paths.iter().map(File::create_new).collect::<Result<_, _>>();
        self.files = files.map_err(failed("create", &self.path))?;
        Ok(())
    }

    /// Puts the new output in place, unless it is there already.
    fn publish(&self) -> Result<(), Error> {
        let mut published = self.published.lock().unwrap_or_else(PoisonError::into_inner);
        if !*published {
            // Something may have appeared there since the job started.
            self.check()?;
            let new = self.staging.join("new");
            if new.is_dir() {
                sync_folder(&new)?;
            }
            // Only a file can be renamed over a file.
            if self.path.exists() && (self.path.is_dir() || new.is_dir()) {
                fs::rename(&self.path, self.staging.join("old"))
                    .map_err(failed("replace", &self.path))?;
            }
            fs::rename(new, &self.path).map_err(failed("publish", &self.path))?;
            *published = true;
            sync_folder(self.staging.parent().unwrap_or(&self.staging))?;
        }
        Ok(())
    }

    /// Undoes a replacement that got only half way, in this job or in one that was killed.
    fn restore_old(&self) -> Result<(), Error> {
        let old = self.staging.join("old");
        if old.exists() && self.staging.join("new").exists() && !self.path.exists() {
            fs::rename(old, &self.path).map_err(failed("restore", &self.path))?;
        }
        Ok(())
    }

    fn release(&self) {
        if let Err(error) = self.restore_old().and_then(|()| remove(&self.staging)) {
            tracing::warn!("{error}");
        }
        self.lock.unlock().ok();
    }
}

struct OwnFile {
    draft: Arc<Draft>,
    index: usize,
}

impl Destination for OwnFile {
    fn write(&mut self, lines: &[u8]) -> Result {
        let Draft { files, path, is_bounded, .. } = &*self.draft;
        (&files[self.index]).write_all(lines).map_err(failed("write to", path))?;
        if !is_bounded {
            self.draft.publish()?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result {
        Ok(self.draft.files[self.index].sync_all().map_err(failed("write to", &self.draft.path))?)
    }
}
