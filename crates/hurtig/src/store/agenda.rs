//! Keys on disk, in the order of the times at which they must be looked at.
//!
//! Timers are stored with their keys, so this is only an index, and no checkpoint has it. An entry
//! may be stale. It is kept in segments whose hashes and keys spell the time, so they sort by it.

use std::{mem, sync::Arc};

use super::{Changes, Entry, Layer, Merge, Scratch};
use crate::basics::{error::Error, time::Timestamp};

/// Each segment that is being read takes a buffer.
const MAX_SEGMENTS: usize = 16;

#[derive(Default)]
pub(crate) struct Agenda {
    written: Merge,
    new: Changes,
    key: Vec<u8>,
}

impl Agenda {
    /// It counts from the next `write` on.
    pub(crate) fn add(&mut self, time: Timestamp, hash: u32, key: &[u8]) {
        let time = (time ^ Timestamp::MIN).cast_unsigned();
        self.key.clear();
        self.key.extend([time as u32, hash].into_iter().flat_map(u32::to_be_bytes));
        self.key.extend_from_slice(key);
        self.new.put(Entry { hash: (time >> 32) as u32, key: &self.key, value: None });
    }

    pub(crate) fn write(&mut self, scratch: &Arc<Scratch>) -> Result<(), Error> {
        if !self.new.is_empty() {
            self.written.add(Layer::new(scratch, mem::take(&mut self.new)))?;
        }
        if self.written.width() > MAX_SEGMENTS {
            let merged = self.written.split_off_small().into_layer(scratch, true, || false)?;
            self.written.add(merged)?;
        }
        Ok(())
    }

    /// The earliest time, with its key's hash and bytes.
    #[inline]
    pub(crate) fn peek(&self) -> Option<(Timestamp, u32, &[u8])> {
        let entry = self.written.peek()?;
        let (low, rest) = entry.key.split_first_chunk()?;
        let (hash, key) = rest.split_first_chunk()?;
        let time = u64::from(entry.hash) << 32 | u64::from(u32::from_be_bytes(*low));
        Some((time.cast_signed() ^ Timestamp::MIN, u32::from_be_bytes(*hash), key))
    }

    pub(crate) fn advance(&mut self) -> Result<(), Error> {
        self.written.advance()
    }
}
