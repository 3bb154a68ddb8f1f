//! One instance of the file sink.

use std::{
    collections::{BTreeMap, btree_map::OccupiedEntry},
    fmt, mem,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Timing,
    buckets::Buckets,
    folder::{Folder, Part, Parts},
    part_name::Namer,
};
use crate::{
    CheckpointId, Context, Error, Result, RuntimeContext, SinkFunction,
    connectors::{Compression, TextEncoder, line_writer::BUFFER_BYTES},
};

#[derive(Clone, Copy)]
pub(super) struct Rolling {
    pub(super) bytes: u64,
    pub(super) interval: Duration,
}

/// An instance of a [`FileSink`](super::FileSink). It stages one file at a time for each bucket.
pub struct PartWriter<T, E> {
    encoder: E,
    compression: Option<Compression>,
    folder: Arc<Folder>,
    rolling: Rolling,
    buckets: Arc<Buckets<T>>,
    /// That of the current record.
    bucket: String,
    growing: BTreeMap<String, Growing>,
    rolled: Vec<Part>,
    namer: Namer,
    has_finished: bool,
}

struct Growing {
    part: Part,
    unwritten: String,
    compression: Option<Compression>,
    roll_at: Option<Instant>,
}

impl Growing {
    fn write_out(&mut self, folder: &Folder) -> Result<(), Error> {
        if !self.unwritten.is_empty() {
            let text = self.unwritten.as_bytes();
            let piece = self.compression.map(|own| own.piece(text)).transpose();
            let piece = piece.map_err(|cause| Error::io("cannot compress the output", cause))?;
            folder.stage(&mut self.part, piece.as_deref().unwrap_or(text))?;
            self.unwritten.clear();
        }
        Ok(())
    }
}

impl<T, E: TextEncoder<T>> PartWriter<T, E> {
    pub(super) fn new(
        folder: &Arc<Folder>,
        rolling: Rolling,
        buckets: &Arc<Buckets<T>>,
        (encoder, compression): (E, Option<Compression>),
        rt: &RuntimeContext,
    ) -> Self {
        Self {
            encoder,
            compression,
            folder: Arc::clone(folder),
            rolling,
            buckets: Arc::clone(buckets),
            bucket: String::new(),
            growing: BTreeMap::new(),
            rolled: Vec::new(),
            namer: folder.names.namer(rt),
            has_finished: false,
        }
    }

    /// Ends every file, and gives up those that have not been published.
    pub(super) fn hand_over(&mut self, checkpoint: CheckpointId) -> Result<Option<Parts>, Error> {
        let all = mem::take(&mut self.growing);
        self.roll(all.into_values())?;
        self.namer.last_checkpoint = checkpoint;
        Ok(self.folder.transaction(mem::take(&mut self.rolled), self.has_finished))
    }

    #[cold]
    fn start(&self) -> Growing {
        let extension =
            [E::EXTENSION, self.compression.map_or("", Compression::extension)].concat();
        let part =
            Part { bucket: self.bucket.clone(), name: self.namer.next(), extension, bytes: 0 };
        let roll_at = Instant::now().checked_add(self.rolling.interval);
        let roll_at = roll_at.filter(|_| self.folder.timing != Timing::AtEnd);
        Growing { part, unwritten: String::new(), compression: self.compression, roll_at }
    }

    fn roll(&mut self, files: impl IntoIterator<Item = Growing>) -> Result<(), Error> {
        for mut file in files {
            file.write_out(&self.folder)?;
            self.rolled.push(file.part);
        }
        if self.folder.timing == Timing::AsWritten && !self.rolled.is_empty() {
            self.folder.publish_now(mem::take(&mut self.rolled), &self.namer)?;
        }
        Ok(())
    }
}

impl<T: 'static, E: TextEncoder<T>> SinkFunction<T> for PartWriter<T, E> {
    fn invoke(&mut self, record: T, ctx: &mut Context) -> Result {
        // Looking the empty name up would take several times as long as writing a number.
        let file = if self.buckets.is_empty() {
            self.growing.first_entry().map(OccupiedEntry::into_mut)
        } else {
            self.buckets.assign(&record, &ctx.time, &mut self.bucket)?;
            self.growing.get_mut(&self.bucket)
        };
        let (file, is_first) = match file {
            Some(file) => (file, false),
            None => {
                let new = self.start();
                (self.growing.entry(self.bucket.clone()).or_insert(new), true)
            }
        };
        self.encoder.encode(&record, is_first, &mut file.unwritten)?;
        let (written, unwritten) = (file.part.bytes, file.unwritten.len());
        if written + unwritten as u64 >= self.rolling.bytes {
            let full = self.growing.remove(&self.bucket);
            self.roll(full)?;
        } else if unwritten >= BUFFER_BYTES
            && let Some(file) = self.growing.get_mut(&self.bucket)
        {
            file.write_out(&self.folder)?;
        }
        Ok(())
    }

    fn flush(&mut self, _: &mut Context) -> Result {
        let has_many = self.growing.len() > 1;
        for file in self.growing.values_mut() {
            file.write_out(&self.folder)?;
            if has_many {
                // Otherwise every bucket would keep the memory of its busiest moment.
                file.unwritten.shrink_to_fit();
            }
        }
        let now = Instant::now();
        let due = self.growing.extract_if(.., |_, file| file.roll_at.is_some_and(|at| at <= now));
        let due: Vec<_> = due.map(|(_, file)| file).collect();
        Ok(self.roll(due)?)
    }

    fn flush_deadline(&self) -> Option<Instant> {
        self.growing.values().filter_map(|file| file.roll_at).min()
    }

    fn finish(&mut self, _: &mut Context) -> Result {
        self.has_finished = true;
        Ok(())
    }
}

impl<T, E> fmt::Debug for PartWriter<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PartWriter").field("folder", &self.folder).finish_non_exhaustive()
    }
}
