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
    schema::types::ColumnDescPtr,
};

use super::{
    cannot_read,
    footer::{Tail, unreadable},
    thrift::PageSize,
};
use crate::{Error, connectors::lock};

const MAX_PAGE_BYTES: i64 = 256 << 20;

/// For a dictionary, which is decoded whole, and for lists, where one row may have all. A few bytes
/// can stand for any number of values.
const MAX_PAGE_VALUES: i64 = 32 << 20;

/// The windows of all columns together, and the bounds for one.
const ALL_WINDOWS_BYTES: u64 = 32 << 20;
const WINDOW_BYTES: Range<u64> = 64 << 10..4 << 20;

/// Where its bytes start, and those.
type Window = Mutex<(u64, Bytes)>;

/// Where a column is in the file, and which it is.
pub(super) type Chunk = (Range<u64>, ColumnDescPtr);

#[derive(Clone)]
pub(super) struct Pages(Arc<Shared>);

struct Shared {
    tail: Arc<Tail>,
    /// In their order in the file.
    columns: Vec<(Chunk, Window)>,
    window_bytes: u64,
    /// The library's errors do not tell a store that fails, or a limit, from a damaged file.
    failure: Mutex<Option<Error>>,
}

impl Pages {
    pub(super) fn new(tail: &Arc<Tail>, mut columns: Vec<Chunk>) -> Self {
        columns.sort_by_key(|(place, _)| place.start);
        let share = ALL_WINDOWS_BYTES / columns.len() as u64;
        Self(Arc::new(Shared {
            tail: Arc::clone(tail),
            columns: columns.into_iter().map(|own| (own, Mutex::default())).collect(),
            window_bytes: share.clamp(WINDOW_BYTES.start, WINDOW_BYTES.end),
            failure: Mutex::default(),
        }))
    }

    pub(super) fn take_failure(&self) -> Option<Error> {
        lock(&self.0.failure).take()
    }

    fn fail(&self, failure: Error) -> io::Error {
        *lock(&self.0.failure) = Some(failure);
        io::ErrorKind::Other.into()
    }

    fn column_of(&self, start: u64, end: u64) -> io::Result<&(Chunk, Window)> {
        let Shared { tail, columns, .. } = &*self.0;
        let before = &columns[..columns.partition_point(|((own, _), _)| own.start <= start)];
        let column = before.last().filter(|_| end <= tail.size);
        column.ok_or_else(|| io::Error::other("a page is outside of the file"))
    }

    /// Refuses the page whose header starts here, if it is past a limit.
    fn check(&self, start: u64) -> io::Result<()> {
        let ((_, column), _) = self.column_of(start, start)?;
        let length = PageSize::HEADER_BYTES.min(self.len() - start);
        let PageSize { bytes, values, is_dictionary } = PageSize::of(&self.bytes(start, length)?);
        let limit = if bytes > MAX_PAGE_BYTES {
            format!("{MAX_PAGE_BYTES} bytes")
        } else if values > MAX_PAGE_VALUES && (is_dictionary || column.max_rep_level() > 0) {
            format!("{MAX_PAGE_VALUES} values")
        } else {
            return Ok(());
        };
        let problem = format!(
            "a page of column `{}` is over the limit of {limit}; write the file with smaller pages \
             or row groups",
            column.path().string()
        );
        Err(self.fail(cannot_read(&self.0.tail.name, problem)))
    }

    fn bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let Shared { tail, window_bytes, .. } = &*self.0;
        let end = start.saturating_add(length);
        let ((column, _), window) = self.column_of(start, end)?;
        let (first, bytes) = &mut *lock(window);
        if start < *first || end > *first + bytes.len() as u64 {
            let end = end.max(column.end.min(start + window_bytes).min(tail.size));
            *bytes =
                tail.range(start, end).map_err(|cause| self.fail(unreadable(&tail.name, cause)))?;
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
        Ok(Header { pages: self.clone(), offset: start, is_checked: false })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.bytes(start, length as u64)?)
    }
}

/// Reads a page's header, whose length is not known.
pub(super) struct Header {
    pages: Pages,
    offset: u64,
    /// That waits for the first read, since the library also makes one where there is no header.
    is_checked: bool,
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.is_checked, true) {
            self.pages.check(self.offset)?;
        }
        let length = self.pages.len().saturating_sub(self.offset).min(buffer.len() as u64);
        buffer[..length as usize].copy_from_slice(&self.pages.bytes(self.offset, length)?);
        self.offset += length;
        Ok(length as usize)
    }
}
