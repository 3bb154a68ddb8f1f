//! Text output in the layout of Flink's `writeAsText`.

use std::{
    fmt::{self, Display},
    mem,
    path::{Path, PathBuf, is_separator},
    sync::Arc,
};

use super::{
    Overwriting, Timing,
    draft::{Addition, Draft, Extent, Layout},
    part_name::{Namer, PartName},
    refusal,
    upload::Upload,
};
use crate::{
    CheckpointId, JobContext, OperatorState, OperatorStates, Result, RuntimeContext, Secret, Sink,
    Stream, StreamSink,
    connectors::{
        line_writer::{Destination, LineWriter},
        listing::Reading,
    },
    storage::Location,
};

/// Writes each record as a line, exactly once. With one instance the path is a file. With more,
/// with `fs.output.always-create-directory` or with a slash at its end, it is a folder of files
/// `1`, `2` and so on. A restored job keeps the files that it had, whatever its parallelism.
///
/// A job with a state directory appends to the files at each checkpoint. Without one, a job with
/// bounded input publishes the path at its successful end, and an endless job appends as records
/// come. For whole files only, use [`FileSink`](super::FileSink). So must any job that writes to a
/// store, unless it is one process with bounded input and no state directory.
///
/// Another job's output is refused, unless [`Self::overwrite`] or `fs.overwrite-files` is set.
pub struct TextFileSink {
    path: PathBuf,
    overwrite: bool,
    draft: Option<Arc<Draft>>,
    upload: Option<Upload>,
}

impl TextFileSink {
    /// A sink to this path. Its parent folders are created if need be.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().to_owned(), overwrite: false, draft: None, upload: None }
    }

    /// Replaces what is at the path, when the new output is published.
    #[doc(alias = "OVERWRITE")]
    #[must_use]
    pub fn overwrite(self) -> Self {
        Self { overwrite: true, ..self }
    }

    fn claim(&mut self, job: &JobContext<'_>) -> Result {
        let location = Location::new(&self.path, job.config())?;
        let mut path = location.address().to_owned();
        if job.is_checkpointed()
            && job.restored_checkpoint().is_some()
            && Reading::lists(job.job_id(), &location)
        {
            let problem = "it is inside the input, where the job would read it; move it out";
            return Err(refusal(&path, problem).into());
        }
        let overwriting = Overwriting::of(&location, self.overwrite, job);
        let is_folder = job.parallelism() > 1
            || job.config().always_create_directory()
            || self.path.to_string_lossy().ends_with(is_separator);
        if location.is_remote() {
            path = self.upload.insert(Upload::claim(location, overwriting, job)?).path();
        }
        let layout = Layout { is_folder, lengths: vec![0; job.parallelism()] };
        self.draft = Some(Arc::new(Draft::claim(&path, overwriting, layout, job)?));
        Ok(())
    }

    fn writer(&self, rt: &mut RuntimeContext) -> Result<LineWriter<OwnLines>> {
        let draft = Arc::clone(self.draft());
        let extent = rt.operator_union_state("extent")?;
        let (instance, namer) = (rt.instance_index(), draft.names.namer(rt));
        draft.resume(mem::take(rt.operator_state.get(extent)), &namer, rt.parallelism())?;
        let lines = OwnLines {
            draft,
            instance,
            name: namer.next(),
            namer,
            bytes: 0,
            extent,
            addition: None,
        };
        Ok(LineWriter::new(String::new(), lines))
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
    type Writer = LineWriter<OwnLines>;
    type Transaction = Addition;

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        self.claim(job)
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<Self::Writer> {
        self.writer(rt)
    }

    fn pre_commit(
        &self,
        writer: &mut Self::Writer,
        checkpoint: CheckpointId,
    ) -> Result<Option<Addition>> {
        let lines = &mut writer.destination;
        // The barrier at the end of a job without checkpoints saves no state.
        Ok(lines.addition.take().or_else(|| lines.make_room(checkpoint).1))
    }

    fn sync(&self, additions: &[Addition]) -> Result {
        Ok(self.draft().sync(additions)?)
    }

    fn commit(&self, additions: Vec<Addition>, checkpoint: CheckpointId) -> Result {
        self.draft().commit(&additions, checkpoint)?;
        Ok(self.upload.iter().try_for_each(Upload::send)?)
    }

    fn abort(&self) -> Result {
        Ok(self.draft().abort()?)
    }

    fn finish(&self) -> Result {
        self.draft().finish()?;
        Ok(self.upload.iter().try_for_each(Upload::send)?)
    }

    fn close(&self) {
        self.draft().release();
        self.upload.iter().for_each(Upload::release);
    }
}

impl fmt::Debug for TextFileSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextFileSink")
            .field("path", &Secret::hide_in(&self.path.to_string_lossy()))
            .finish_non_exhaustive()
    }
}

/// What an instance of a [`TextFileSink`] has written since the last checkpoint.
#[derive(Debug)]
pub struct OwnLines {
    draft: Arc<Draft>,
    instance: usize,
    namer: Namer,
    name: PartName,
    bytes: u64,
    /// In every checkpoint, so that a restored job knows its output even if nothing was added.
    extent: OperatorState<Extent>,
    /// From when the state is saved until `pre_commit`.
    addition: Option<Addition>,
}

impl OwnLines {
    fn make_room(&mut self, checkpoint: CheckpointId) -> (Extent, Option<Addition>) {
        self.namer.last_checkpoint = checkpoint;
        let name = mem::replace(&mut self.name, self.namer.next());
        self.draft.make_room(self.instance, name, mem::take(&mut self.bytes))
    }
}

impl Destination for OwnLines {
    fn write(&mut self, lines: &[u8]) -> Result {
        match self.draft.timing {
            Timing::AsWritten => self.draft.append(self.instance, lines)?,
            _ => self.draft.stage(&self.name, self.bytes, lines)?,
        }
        self.bytes += lines.len() as u64;
        Ok(())
    }

    fn snapshot_state(&mut self, checkpoint: CheckpointId, state: &mut OperatorStates) {
        let (extent, addition) = self.make_room(checkpoint);
        *state.get(self.extent) = vec![extent];
        self.addition = addition;
    }
}
