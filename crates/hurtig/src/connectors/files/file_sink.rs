//! The file sink: a folder of whole files.

use std::{
    fmt::{self, Display, Write},
    marker::PhantomData,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{
    Overwriting,
    buckets::{Buckets, Rule},
    folder::{Folder, Parts},
    part_writer::{PartWriter, Rolling},
};
use crate::{
    CheckpointId, Error, ErrorKind, JobContext, Result, RuntimeContext, Secret, Sink, TimeDomain,
    connectors::{
        Compression, Lines,
        formats::{EncodedFile, Encoder, TextPart},
    },
    storage::Location,
};

/// Writes each record as a line, exactly once, into files named `part-<checkpoint>-<number>-<job>`.
///
/// The files whose names start with neither `.` nor `_` are the output. Each appears whole and
/// never changes, and their names sort in the order of their commits. A job with a state directory
/// publishes at each checkpoint. Without one, a job with bounded input publishes all at its
/// successful end, and an endless job publishes each file when it rolls.
///
/// A folder that has another job's output is refused, unless [`Self::overwrite`] or
/// `fs.overwrite-files` is set.
///
/// ```
/// use hurtig::{connectors::FileSink, prelude::*};
///
/// let folder = tempfile::tempdir()?;
/// let env = Environment::new();
/// let sink = FileSink::new(&folder).bucket_by_key(|n: &u32| ["even", "odd"][*n as usize % 2]);
/// env.from_elements([1, 2, 3]).sink_to("numbers", sink);
/// env.execute("write")?;
///
/// let env = Environment::new();
/// let lines = env.read_text_file(folder.path().join("odd")).collect();
/// env.execute("read")?;
/// assert_eq!(lines.take_sorted(), ["1", "3"]);
/// # Ok::<(), hurtig::BoxError>(())
/// ```
pub struct FileSink<T, E = Lines, F = TextPart> {
    encoder: E,
    file: PhantomData<fn() -> F>,
    compression: Option<Compression>,
    path: PathBuf,
    overwrite: bool,
    rolling: Rolling,
    buckets: Arc<Buckets<T>>,
    folder: Option<Arc<Folder>>,
}

impl<T> FileSink<T> {
    /// A sink into this folder, which is created if need be.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        Self {
            encoder: Lines,
            file: PhantomData,
            compression: None,
            path: folder.as_ref().to_owned(),
            overwrite: false,
            rolling: Rolling { bytes: 128 << 20, interval: Duration::from_secs(10) },
            buckets: Arc::new(Buckets::none()),
            folder: None,
        }
    }

    /// Writes the records in another form, such as [`Csv`](crate::connectors::Csv),
    /// [`JsonLines`](crate::connectors::JsonLines), `Parquet`, or that of your own
    /// [`TextEncoder`](crate::connectors::TextEncoder).
    #[doc(alias = "forRowFormat", alias = "forBulkFormat")]
    pub fn encoded_as<E: Encoder<T, F>, F>(self, encoder: E) -> FileSink<T, E, F> {
        let Self { compression, path, overwrite, rolling, buckets, folder, .. } = self;
        FileSink {
            encoder,
            file: PhantomData,
            compression,
            path,
            overwrite,
            rolling,
            buckets,
            folder,
        }
    }
}

impl<T, E, F> FileSink<T, E, F> {
    /// Compresses each file, or each page of a Parquet file.
    #[must_use]
    pub fn compressed(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// Replaces the output of an earlier job, once there is new output to publish.
    #[must_use]
    pub fn overwrite(self) -> Self {
        Self { overwrite: true, ..self }
    }

    /// Starts a new file once one has this size. The default is 128 MiB, and in a store the most is 4 GiB.
    #[doc(alias = "withMaxPartSize")]
    #[must_use]
    pub fn roll_at_size(mut self, bytes: u64) -> Self {
        self.rolling.bytes = bytes;
        self
    }

    /// Starts a new file this long after a file's first record, unless the job publishes only at
    /// its end. The default is ten seconds. Each checkpoint starts a new file too.
    #[doc(alias = "withRolloverInterval")]
    #[must_use]
    pub fn roll_after(mut self, interval: Duration) -> Self {
        self.rolling.interval = interval;
        self
    }

    /// Puts each record into a subfolder that is named after its key. Each `bucket_by_` call adds
    /// a level of subfolders.
    ///
    /// Any text can be a key. Slashes, `%`, control characters and a leading `.` or `_` are written
    /// as in a URL, the empty key as `%`, and the end of a name past 255 bytes as a hash.
    #[doc(alias = "withBucketAssigner")]
    #[must_use]
    pub fn bucket_by_key<K: Display>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        self.bucket_by(Rule::Key(Arc::new(move |record, name| write!(name, "{}", key(record)))))
    }

    /// Puts each record into a subfolder that is named after its timestamp, in UTC. In `format`,
    /// `%Y`, `%m`, `%d`, `%H`, `%M` and `%S` stand for the year to the second, and `/` adds a level.
    #[must_use]
    pub fn bucket_by_event_time(self, format: &str) -> Self {
        self.bucket_by_time(TimeDomain::EventTime, format)
    }

    /// Like [`Self::bucket_by_event_time`], by the time at which the record is written.
    #[doc(alias = "DateTimeBucketAssigner")]
    #[must_use]
    pub fn bucket_by_processing_time(self, format: &str) -> Self {
        self.bucket_by_time(TimeDomain::ProcessingTime, format)
    }

    fn bucket_by_time(self, domain: TimeDomain, format: &str) -> Self {
        let levels = format.split('/').filter(|level| !level.is_empty());
        levels.fold(self, |sink, level| sink.bucket_by(Rule::Time(domain, level.to_owned())))
    }

    fn bucket_by(mut self, rule: Rule<T>) -> Self {
        self.buckets_mut().add(rule);
        self
    }

    fn buckets_mut(&mut self) -> &mut Buckets<T> {
        Arc::get_mut(&mut self.buckets).expect("no writer has been opened")
    }

    fn folder(&self) -> &Arc<Folder> {
        self.folder.as_ref().expect("a sink is prepared first")
    }
}

#[diagnostic::do_not_recommend]
impl<T: 'static, E: Encoder<T, F>, F: EncodedFile> Sink<T> for FileSink<T, E, F> {
    type Writer = PartWriter<T, E, F>;
    type Transaction = Parts;

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        self.buckets.check()?;
        let prepared = self.encoder.prepare(self.compression);
        prepared.map_err(|problem| Error::new(ErrorKind::Invalid, problem))?;
        let path = Location::new(&self.path, job.config())?;
        if path.is_remote() {
            // S3 cannot move a file of over 5 GiB.
            self.rolling.bytes = self.rolling.bytes.min(4 << 30);
            self.buckets_mut().escapes_colon = true;
        }
        let overwriting = Overwriting::of(&path, self.overwrite, job);
        self.folder =
            Some(Arc::new(Folder::claim(path, overwriting, !self.buckets.is_empty(), job)?));
        Ok(())
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<PartWriter<T, E, F>> {
        Ok(PartWriter::new(
            self.folder(),
            self.rolling,
            &self.buckets,
            (self.encoder.clone(), self.compression),
            rt,
        ))
    }

    fn pre_commit(
        &self,
        writer: &mut PartWriter<T, E, F>,
        checkpoint: CheckpointId,
    ) -> Result<Option<Parts>> {
        Ok(writer.hand_over(checkpoint)?)
    }

    fn sync(&self, transactions: &[Parts]) -> Result {
        Ok(self.folder().sync(transactions)?)
    }

    fn commit(&self, transactions: Vec<Parts>, checkpoint: CheckpointId) -> Result {
        Ok(self.folder().commit(transactions, checkpoint)?)
    }

    fn abort(&self) -> Result {
        Ok(self.folder().clear_staging()?)
    }

    fn finish(&self) -> Result {
        Ok(self.folder().finish()?)
    }

    fn close(&self) {
        self.folder().release();
    }
}

impl<T, E, F> fmt::Debug for FileSink<T, E, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSink")
            .field("path", &Secret::hide_in(&self.path.to_string_lossy()))
            .finish_non_exhaustive()
    }
}
