//! Logs: what each instance has staged for a checkpoint, and reading those back in one order.
//!
//! A log is the bytes `hurtigob`, the version in 4 bytes, and [blocks](super::block). This is stored
//! data: a later hurtig must deliver what an earlier one has staged.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    io::{self, Read},
};

use serde::{Deserialize, Serialize};

use super::{Block, Store, invalid, random};
use crate::Error;

const MAGIC: &[u8; 8] = b"hurtigob";
const VERSION: u32 = 1;
const START_BYTES: usize = MAGIC.len() + 4;
const BUFFER_BYTES: usize = 64 << 10;

/// What a checkpoint says of a log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Log {
    /// Random, so that no process can ever write to another's.
    pub(super) id: u64,
    pub(super) instance: usize,
    pub(super) bytes: u64,
    pub(super) records: u64,
}

pub(super) struct LogWriter {
    pub(super) log: Log,
    /// Its last bytes. Trickling records make many tiny blocks.
    unwritten: Vec<u8>,
}

impl LogWriter {
    pub(super) fn new(instance: usize) -> Self {
        let log = Log { id: random(), instance, bytes: START_BYTES as u64, records: 0 };
        Self { log, unwritten: [&MAGIC[..], &VERSION.to_le_bytes()].concat() }
    }

    pub(super) fn append(&mut self, block: &mut Block, store: &Store) -> Result<(), Error> {
        self.log.records += block.count();
        let bytes = block.seal(self.log.id ^ self.log.bytes);
        if bytes.len() + self.unwritten.len() < BUFFER_BYTES {
            self.unwritten.extend(bytes);
        } else {
            self.write_out(store)?;
            store.append(self.log.id, self.log.bytes, bytes)?;
        }
        self.log.bytes += bytes.len() as u64;
        Ok(())
    }

    pub(super) fn finish(mut self, store: &Store) -> Result<Log, Error> {
        self.write_out(store).map(|()| self.log)
    }

    fn write_out(&mut self, store: &Store) -> Result<(), Error> {
        if !self.unwritten.is_empty() {
            let written = self.log.bytes - self.unwritten.len() as u64;
            store.append(self.log.id, written, &self.unwritten)?;
            self.unwritten.clear();
        }
        Ok(())
    }
}

/// The blocks of several logs, by round and then by instance. That is the order in which a sink with
/// one instance would have got their records, and it is the same each time.
pub(super) struct Merged<'a> {
    readers: Vec<LogReader<'a>>,
    /// The round and instance of each reader's next block, and the reader's index.
    order: BinaryHeap<Reverse<(u64, usize, usize)>>,
}

impl<'a> Merged<'a> {
    pub(super) fn open(store: &'a Store, logs: &'a [Log]) -> Result<Self, Error> {
        let readers = logs.iter().map(|log| LogReader::open(store, log));
        let readers = readers.collect::<Result<_, _>>()?;
        let mut merged = Self { readers, order: BinaryHeap::new() };
        (0..logs.len()).try_for_each(|index| merged.advance(index).map(drop))?;
        Ok(merged)
    }

    pub(super) fn next(&mut self) -> Result<Option<Block>, Error> {
        self.order.pop().map_or(Ok(None), |Reverse((.., index))| self.advance(index))
    }

    /// Returns the block that was the reader's next.
    fn advance(&mut self, index: usize) -> Result<Option<Block>, Error> {
        let reader = &mut self.readers[index];
        let next = reader.read()?;
        let place = |block: &Block| Reverse((block.round(), reader.log.instance, index));
        self.order.extend(next.as_ref().map(place));
        Ok(std::mem::replace(&mut reader.next, next))
    }
}

struct LogReader<'a> {
    store: &'a Store,
    log: &'a Log,
    file: Box<dyn Read>,
    offset: u64,
    next: Option<Block>,
}

impl<'a> LogReader<'a> {
    fn open(store: &'a Store, log: &'a Log) -> Result<Self, Error> {
        let file = store.open(log.id)?.ok_or_else(|| unusable(store, log, "is missing"))?;
        let mut reader =
            Self { store, log, file: Box::new(file), offset: START_BYTES as u64, next: None };
        let mut start = [0; START_BYTES];
        reader.file.read_exact(&mut start).map_err(|cause| reader.failed(cause))?;
        match start.strip_prefix(MAGIC) {
            Some(version) if version == VERSION.to_le_bytes() => Ok(reader),
            Some(_) => Err(unusable(store, log, "is from a later version of hurtig")),
            None => Err(reader.damaged()),
        }
    }

    fn read(&mut self) -> Result<Option<Block>, Error> {
        let rest = self.log.bytes - self.offset;
        if rest == 0 {
            return Ok(None);
        }
        let block = Block::read(&mut self.file, self.log.id ^ self.offset, rest);
        let block = block.map_err(|cause| self.failed(cause))?.ok_or_else(|| self.damaged())?;
        self.offset += block.size() as u64;
        Ok(Some(block))
    }

    fn failed(&self, cause: io::Error) -> Error {
        if cause.kind() == io::ErrorKind::UnexpectedEof {
            return self.damaged();
        }
        self.store.failed("read", self.log.id)(cause)
    }

    fn damaged(&self) -> Error {
        unusable(self.store, self.log, "is damaged")
    }
}

fn unusable(store: &Store, log: &Log, problem: &str) -> Error {
    invalid(format!(
        "{} {problem}, and holds output that has yet to be delivered; put it back, or resume with \
         the state directory that has it, or remove it and go on without it by `force_resume`",
        store.name(log.id)
    ))
}
