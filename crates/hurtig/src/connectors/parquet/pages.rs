//! The bytes of a row group's columns, fetched a window at a time.
//!
//! The library asks for each page's header and then for the page. That would be two requests to a
//! store for a few kilobytes, and fetching whole columns would take memory without a bound.

use std::{
    io::{self, Read},
    ops::Range,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use parquet::{
    errors::ParquetError,
    file::reader::{ChunkReader, Length},
};

use super::footer::Tail;
use crate::connectors::lock;

/// The windows of all columns together, and the bounds for one.
const ALL_WINDOWS_BYTES: u64 = 32 << 20;
const WINDOW_BYTES: Range<u64> = 64 << 10..4 << 20;

/// Where its bytes start, and those.
type Window = Mutex<(u64, Bytes)>;

#[derive(Clone)]
pub(super) struct Pages(Arc<Shared>);

struct Shared {
    tail: Arc<Tail>,
    /// Where each column is, in their order in the file.
    columns: Vec<(Range<u64>, Window)>,
    window_bytes: u64,
    /// The library's errors do not tell a store that fails from a damaged file.
    failure: Mutex<Option<io::Error>>,
}

impl Pages {
    pub(super) fn new(tail: &Arc<Tail>, mut columns: Vec<Range<u64>>) -> Self {
        columns.sort_by_key(|own| own.start);
        let share = ALL_WINDOWS_BYTES / columns.len() as u64;
        Self(Arc::new(Shared {
            tail: Arc::clone(tail),
            columns: columns.into_iter().map(|own| (own, Mutex::default())).collect(),
            window_bytes: share.clamp(WINDOW_BYTES.start, WINDOW_BYTES.end),
            failure: Mutex::default(),
        }))
    }

    pub(super) fn take_failure(&self) -> Option<io::Error> {
        lock(&self.0.failure).take()
    }

    fn bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let Shared { tail, columns, window_bytes, failure } = &*self.0;
        let end = start.saturating_add(length);
        let column = columns[..columns.partition_point(|(own, _)| own.start <= start)].last();
        let Some((column, window)) = column.filter(|_| end <= tail.size) else {
            return Err(io::Error::other("a page is outside of the file"));
        };
        let (first, bytes) = &mut *lock(window);
        if start < *first || end > *first + bytes.len() as u64 {
            let end = end.max(column.end.min(start + window_bytes).min(tail.size));
            *bytes = tail.range(start, end).map_err(|cause| lock(failure).insert(cause).kind())?;
            *first = start;
        }
        Ok(bytes.slice((start - *first) as usize..(end - *first) as usize))
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.0.tail.size
    }
}

impl ChunkReader for Pages {
    type T = Header;

    fn get_read(&self, start: u64) -> Result<Header, ParquetError> {
        Ok(Header { pages: self.clone(), offset: start })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.bytes(start, length as u64)?)
    }
}

/// Reads a page's header, whose length is not known.
pub(super) struct Header {
    pages: Pages,
    offset: u64,
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.pages.len().saturating_sub(self.offset).min(buffer.len() as u64);
        buffer[..length as usize].copy_from_slice(&self.pages.bytes(self.offset, length)?);
        self.offset += length;
        Ok(length as usize)
    }
}
