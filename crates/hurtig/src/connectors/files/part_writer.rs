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
    connectors::{
        Compression,
        formats::{EncodedFile, Encoder},
    },
};

/// How much memory the unfinished files of a bulk format may hold, in all of an instance's buckets.
const MAX_HELD_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(super) struct Rolling {
    pub(super) bytes: u64,
    pub(super) interval: Duration,
}

/// An instance of a [`FileSink`](super::FileSink). It stages one file at a time for each bucket.
pub struct PartWriter<T, E, F> {
    encoder: E,
    compression: Option<Compression>,
    folder: Arc<Folder>,
    rolling: Rolling,
    buckets: Arc<Buckets<T>>,
    /// That of the current record.
    bucket: String,
    growing: BTreeMap<String, Growing<F>>,
    /// The memory that those hold, if the format is a bulk one.
    held: usize,
    rolled: Vec<Part>,
    namer: Namer,
    has_finished: bool,
}

struct Growing<F> {
    part: Part,
    encoded: F,
    roll_at: Option<Instant>,
}

impl<F: EncodedFile> Growing<F> {
    fn write_out(&mut self, folder: &Folder, is_last: bool) -> Result<(), Error> {
        let bytes = self.encoded.unwritten_bytes(is_last)?;
        if !bytes.is_empty() {
            folder.stage(&mut self.part, &bytes)?;
        }
        drop(bytes);
        self.encoded.clear();
        Ok(())
    }

    fn held(&self) -> usize {
        if F::IS_BULK { self.encoded.buffered() + self.encoded.kept() } else { 0 }
    }
}

impl<T, E: Encoder<T, F>, F: EncodedFile> PartWriter<T, E, F> {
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
            held: 0,
            rolled: Vec::new(),
            namer: folder.names.namer(rt),
            has_finished: false,
        }
    }

    /// Ends every file, and gives up those that have not been published.
    pub(super) fn hand_over(&mut self, checkpoint: CheckpointId) -> Result<Option<Parts>, Error> {
        let all = mem::take(&mut self.growing);
        self.end(all.into_values())?;
        self.namer.last_checkpoint = checkpoint;
        Ok(self.folder.transaction(mem::take(&mut self.rolled), self.has_finished))
    }

    #[cold]
    fn start(&self) -> Growing<F> {
        let (encoded, extension) = self.encoder.start(self.compression);
        let part =
            Part { bucket: self.bucket.clone(), name: self.namer.next(), extension, bytes: 0 };
        let roll_at = Instant::now().checked_add(self.rolling.interval);
        let roll_at = roll_at.filter(|_| self.folder.timing != Timing::AtEnd);
        Growing { part, encoded, roll_at }
    }

    /// Frees half of the memory, from the files that hold the most. One that holds more for its end
    /// than for its records is ended.
    #[cold]
    fn make_room(&mut self) -> Result<(), Error> {
        let mut largest: Vec<_> = self.growing.iter_mut().collect();
        largest.sort_by_key(|(_, file)| file.held());
        let (mut held, mut ending) = (self.held, Vec::new());
        while held > MAX_HELD_BYTES / 2
            && let Some((bucket, file)) = largest.pop()
        {
            let before = file.held();
            if file.encoded.kept() > file.encoded.buffered() {
                ending.push(bucket.clone());
            } else {
                file.write_out(&self.folder, false)?;
                self.held = self.held + file.held() - before;
                held += file.held();
            }
            held -= before;
        }
        let ending: Vec<_> = ending.iter().filter_map(|own| self.growing.remove(own)).collect();
        self.roll(ending)
    }

    /// Sending the files to a store is what holds a job back that writes faster than that takes them.
    fn roll(&mut self, files: impl IntoIterator<Item = Growing<F>>) -> Result<(), Error> {
        let before = self.rolled.len();
        self.end(files)?;
        self.folder.send(&self.rolled[before..])
    }

    fn end(&mut self, files: impl IntoIterator<Item = Growing<F>>) -> Result<(), Error> {
        for mut file in files {
            self.held -= file.held();
            file.write_out(&self.folder, true)?;
            self.rolled.push(file.part);
        }
        if self.folder.timing == Timing::AsWritten && !self.rolled.is_empty() {
            self.folder.publish_now(mem::take(&mut self.rolled), &self.namer)?;
        }
        Ok(())
    }
}

impl<T: 'static, E: Encoder<T, F>, F: EncodedFile> SinkFunction<T> for PartWriter<T, E, F> {
    fn invoke(&mut self, record: T, ctx: &mut Context) -> Result {
        // Looking the empty name up would take several times as long as writing a number.
        let file = if self.buckets.is_empty() {
            self.growing.first_entry().map(OccupiedEntry::into_mut)
        } else {
            self.buckets.assign(&record, &ctx.time, &mut self.bucket)?;
            self.growing.get_mut(&self.bucket)
        };
        let file = match file {
            Some(file) => file,
            None => {
                let new = self.start();
                self.held += new.held();
                self.growing.entry(self.bucket.clone()).or_insert(new)
            }
        };
        let before = file.held();
        self.encoder.encode(&record, &mut file.encoded)?;
        let buffered = file.encoded.buffered();
        let is_full = file.part.bytes + buffered as u64 >= self.rolling.bytes;
        if !is_full && buffered >= F::BUFFER_BYTES {
            file.write_out(&self.folder, false)?;
        }
        self.held = self.held + file.held() - before;
        if is_full {
            let full = self.growing.remove(&self.bucket);
            self.roll(full)?;
        } else if F::IS_BULK && self.held > MAX_HELD_BYTES {
            self.make_room()?;
        }
        Ok(())
    }

    fn flush(&mut self, _: &mut Context) -> Result {
        let has_many = self.growing.len() > 1;
        for file in self.growing.values_mut().take_while(|_| !F::IS_BULK) {
            file.write_out(&self.folder, false)?;
            if has_many {
                // Otherwise every bucket would keep the memory of its busiest moment.
                file.encoded.shrink();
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

impl<T, E, F> fmt::Debug for PartWriter<T, E, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PartWriter").field("folder", &self.folder).finish_non_exhaustive()
    }
}
