//! A file as it was found, and reading it.

use std::{
    collections::VecDeque,
    fs,
    io::{self, Cursor, Read},
    ops::Range,
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::Arc,
    time::SystemTime,
};

use super::{
    Location,
    bucket::{Bucket, HEAD_BYTES, Object, replaced},
    pending::Pending,
};

/// A reader's requests to a store grow to this size, and this many are under way.
const MAX_REQUEST_BYTES: u64 = 4 << 20;
const MAX_REQUESTS: usize = 4;

/// Each request repeats this much of the last, since HDFS does not say whether a file that has
/// become longer is still the same.
const OVERLAP: usize = 4 << 10;

/// A file, as it was when it was found. Reading an object that has been replaced since is an error.
#[derive(Clone, Debug)]
pub struct File {
    location: Location,
    size: u64,
    modified: SystemTime,
    version: Option<String>,
    is_pipe: bool,
}

/// A [`File`] that can be read at any offset, by several threads at once. A pipe ignores offsets.
#[derive(Debug)]
pub struct OpenFile {
    file: File,
    handle: Option<fs::File>,
}

impl File {
    /// The file at a path that has this metadata.
    pub fn local(path: PathBuf, metadata: &fs::Metadata) -> Self {
        let is_pipe = !metadata.is_file();
        Self {
            location: Location::local(path),
            size: if is_pipe { 0 } else { metadata.len() },
            modified: metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH),
            version: None,
            is_pipe,
        }
    }

    pub(super) fn remote(bucket: &Arc<Bucket>, object: Object) -> Self {
        let Object { key, size, modified, version } = object;
        Self { location: Location::within(bucket, &key), size, modified, version, is_pipe: false }
    }

    fn object(&self) -> Option<(&Arc<Bucket>, Object)> {
        let ((bucket, key), Self { size, modified, .. }) = (self.location.remote.as_ref()?, self);
        let (key, version) = (key.clone(), self.version.clone());
        Some((bucket, Object { key, size: *size, modified: *modified, version }))
    }

    /// Where it is.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Its bytes. It is 0 for a pipe.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// When it was last written, by the clock of whoever keeps it.
    pub fn modified(&self) -> SystemTime {
        self.modified
    }

    /// Whether it is a named pipe or a device, which can be read only once.
    pub fn is_pipe(&self) -> bool {
        self.is_pipe
    }

    /// Has a store send the start of the file, which will soon be read. It does not wait.
    pub fn prefetch(&self) {
        if let Some((bucket, object)) = self.object().filter(|_| self.size > 0) {
            bucket.ask_for_head(&object);
        }
    }

    /// Opening a named pipe waits for its writer.
    pub fn open(&self) -> io::Result<OpenFile> {
        let handle = self.location.as_local().map(fs::File::open).transpose()?;
        Ok(OpenFile { file: self.clone(), handle })
    }

    /// Its bytes from an offset on. A store sends them ahead, the more the further it is read.
    pub fn read_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let Some((bucket, object)) = self.object() else {
            return Ok(Box::new(LocalReader { file: self.open()?, offset }));
        };
        let head = offset..offset.max(HEAD_BYTES);
        let piece = Cursor::new(self.open()?.range(head.clone())?);
        let (bucket, coming) = (Arc::clone(bucket), VecDeque::new());
        Ok(Box::new(RemoteReader { bucket, object, piece, coming, asked: head.end, pieces: 0 }))
    }
}

impl OpenFile {
    /// As much of the range as there is. In a store, each call is a request.
    pub fn range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        if let Some((bucket, object)) = self.file.object() {
            let (start, end) = (range.start, range.end.min(object.size));
            return match end {
                _ if start >= end => Ok(Vec::new()),
                ..=HEAD_BYTES => Ok(bucket.head(&object)?[start as usize..end as usize].to_vec()),
                _ => bucket.store.fetch(&object, start..end).wait(),
            };
        }
        let (mut bytes, mut filled) = (vec![0; (range.end - range.start) as usize], 0);
        while filled < bytes.len() {
            match self.read_local(&mut bytes[filled..], range.start + filled as u64)? {
                0 => bytes.truncate(filled),
                count => filled += count,
            }
        }
        Ok(bytes)
    }

    fn read_local(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut handle = self.handle.as_ref().expect("a local file has a handle");
        if self.file.is_pipe { handle.read(buffer) } else { handle.read_at(buffer, offset) }
    }
}

struct LocalReader {
    file: OpenFile,
    offset: u64,
}

impl Read for LocalReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_local(buffer, self.offset).inspect(|&count| self.offset += count as u64)
    }
}

struct RemoteReader {
    bucket: Arc<Bucket>,
    object: Object,
    piece: Cursor<Vec<u8>>,
    coming: VecDeque<Pending<Vec<u8>>>,
    /// Where the next request starts.
    asked: u64,
    pieces: usize,
}

impl Read for RemoteReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            self.pieces += 1;
            let bytes = MAX_REQUEST_BYTES.min((HEAD_BYTES / 4) << self.pieces.min(8));
            while self.asked < self.object.size && self.coming.len() < self.pieces.min(MAX_REQUESTS)
            {
                let range = self.asked - OVERLAP as u64..self.object.size.min(self.asked + bytes);
                self.asked = range.end;
                self.coming.push_back(self.bucket.store.fetch(&self.object, range));
            }
            // One that has failed stays, and fails again, so that no read goes on past a gap.
            let Some(next) = self.coming.front().map(Pending::wait).transpose()? else {
                return Ok(0);
            };
            let last = self.piece.get_ref();
            if !next[..OVERLAP].ends_with(&last[last.len().saturating_sub(OVERLAP)..]) {
                return Err(replaced());
            }
            self.coming.pop_front();
            self.piece = Cursor::new(next);
            self.piece.set_position(OVERLAP as u64);
        }
        self.piece.read(buffer)
    }
}
