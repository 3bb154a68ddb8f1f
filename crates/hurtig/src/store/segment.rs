//! A file of sorted entries, in blocks with checksums. `docs/checkpoint-format.md` has the layout.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Entry, Scratch, link_or_copy, lookup::Lookup};
use crate::basics::error::Error;

/// A look-up reads, checks and searches a whole block.
const BLOCK_BYTES: usize = 1 << 10;

/// A block's length and its checksum.
const HEADER_BYTES: usize = 12;

const IO_BYTES: usize = 64 << 10;

/// What a manifest says about a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SegmentInfo {
    pub(crate) id: u64,
    pub(crate) bytes: u64,
    pub(crate) entries: u64,
}

/// A segment in the scratch folder, from which dropping it removes it, or one that is only read.
pub(crate) struct Segment {
    pub(crate) info: SegmentInfo,
    pub(crate) path: PathBuf,
    pub(super) lookup: Lookup,
    /// Open once it has had a look-up. One that is only read always is, since its name may go.
    file: OnceLock<Arc<File>>,
    /// `None` if it is only read.
    scratch: Option<Arc<Scratch>>,
}

impl Segment {
    fn new(scratch: &Arc<Scratch>, id: u64, entries: usize) -> Result<Self, Error> {
        Ok(Self {
            info: SegmentInfo { id, bytes: 0, entries: 0 },
            path: scratch.path()?.join(format!("{id:016x}")),
            lookup: Lookup::new(entries, scratch.lookup_bytes),
            file: OnceLock::new(),
            scratch: Some(Arc::clone(scratch)),
        })
    }

    /// Checks all of a checkpoint's segment, and takes it into the scratch folder.
    pub(super) fn adopt(
        scratch: &Arc<Scratch>,
        path: &Path,
        info: SegmentInfo,
    ) -> Result<Self, Error> {
        let file = File::open(path).map_err(unreadable(path))?;
        let mut segment = Self::in_place(scratch, (path, Arc::new(file)), info)?;
        let own = scratch.path()?.join(format!("{:016x}", info.id));
        link_or_copy(path, &own).map_err(unwritable(&own))?;
        (segment.path, segment.file) = (own, OnceLock::new());
        segment.scratch = Some(Arc::clone(scratch));
        Ok(segment)
    }

    /// Checks all of a checkpoint's segment, and leaves it where it is.
    pub(super) fn in_place(
        scratch: &Scratch,
        (path, file): (&Path, Arc<File>),
        info: SegmentInfo,
    ) -> Result<Self, Error> {
        let length = file.metadata().map_err(unreadable(path))?.len();
        if length != info.bytes || info.entries > length {
            return Err(damaged(path, length.min(info.bytes)));
        }
        let mut segment = Self {
            info: SegmentInfo { entries: 0, ..info },
            path: path.to_owned(),
            lookup: Lookup::new(info.entries as usize, scratch.lookup_bytes),
            file: file.into(),
            scratch: None,
        };
        let (mut blocks, mut last, mut last_key) = (Blocks::new(0..length), None, Vec::new());
        while let (offset, Some(body)) = (blocks.unread.start, blocks.next(&segment)?) {
            let mut body = &blocks.buffer[body];
            let mut is_first = true;
            while !body.is_empty() {
                let entry = Entry::read(&mut body).ok_or_else(|| damaged(path, offset))?;
                if (Some(entry.hash), entry.key) <= (last, &last_key[..]) {
                    return Err(
                        damaged(path, offset).with_note("its entries are out of order".into())
                    );
                }
                entry.key.clone_into(&mut last_key);
                segment.note(entry, std::mem::take(&mut is_first).then_some(offset), &mut last);
            }
        }
        if segment.info != info {
            let (found, listed) = (segment.info.entries, info.entries);
            let counts = format!("it has {found} entries, and its manifest says {listed}");
            return Err(damaged(path, length).with_note(counts));
        }
        segment.lookup.flush();
        Ok(segment)
    }

    /// `block` is the offset of the block that the entry starts, and `last` the hash before it.
    #[inline]
    fn note(&mut self, entry: Entry<'_>, block: Option<u64>, last: &mut Option<u32>) {
        if let Some(offset) = block.filter(|_| *last != Some(entry.hash)) {
            self.lookup.add_block(entry.hash, offset);
        }
        *last = Some(entry.hash);
        self.lookup.add_key(entry.hash, entry.key);
        self.info.entries += 1;
    }

    /// If the segment has the key: where its value now is in `buffer`, unless it is a removal.
    pub(super) fn find(
        &self,
        (hash, fingerprint): (u32, u64),
        key: &[u8],
        buffer: &mut Vec<u8>,
    ) -> Result<Option<Option<Range<usize>>>, Error> {
        if !self.lookup.may_have(hash, fingerprint) {
            return Ok(None);
        }
        let span = self.lookup.span(hash, hash, self.info.bytes);
        buffer.resize((span.end - span.start) as usize, 0);
        self.file()
            .and_then(|file| file.read_exact_at(buffer, span.start))
            .map_err(unreadable(&self.path))?;
        let mut start = 0;
        while start < buffer.len() {
            let offset = span.start + start as u64;
            let block = check_block(&buffer[start..], self.info.id, offset);
            let mut body = block.ok_or_else(|| damaged(&self.path, offset))?;
            start += HEADER_BYTES + body.len();
            while let Some(entry) = Entry::read(&mut body) {
                if entry.hash > hash {
                    return Ok(None);
                } else if entry.hash == hash && entry.key == key {
                    let end = start - body.len();
                    return Ok(Some(entry.value.map(|value| end - value.len()..end)));
                }
            }
        }
        Ok(None)
    }

    fn file(&self) -> io::Result<&File> {
        match self.file.get() {
            Some(file) => Ok(file),
            None => File::open(&self.path).map(|file| &**self.file.get_or_init(|| file.into())),
        }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        if self.scratch.is_some() {
            fs::remove_file(&self.path).ok();
        }
    }
}

pub(super) struct SegmentWriter {
    segment: Segment,
    file: BufWriter<File>,
    block: Vec<u8>,
    last: Option<u32>,
}

impl SegmentWriter {
    /// For at most so many `entries`.
    pub(super) fn new(scratch: &Arc<Scratch>, id: u64, entries: usize) -> Result<Self, Error> {
        let segment = Segment::new(scratch, id, entries)?;
        let file = File::create_new(&segment.path).map_err(unwritable(&segment.path))?;
        let file = BufWriter::with_capacity(IO_BYTES, file);
        Ok(Self { segment, file, block: Vec::new(), last: None })
    }

    /// Entries must come by hash, and then by key.
    #[inline]
    pub(super) fn put(&mut self, entry: Entry<'_>) -> Result<(), Error> {
        if self.block.len() + entry.value.map_or(0, <[u8]>::len) > BLOCK_BYTES {
            self.end_block().map_err(unwritable(&self.segment.path))?;
        }
        let block = self.block.is_empty().then_some(self.segment.info.bytes);
        self.segment.note(entry, block, &mut self.last);
        entry.write(&mut self.block);
        Ok(())
    }

    fn end_block(&mut self) -> io::Result<()> {
        if !self.block.is_empty() {
            let SegmentInfo { id, bytes, .. } = &mut self.segment.info;
            let length = u32::try_from(self.block.len())
                .map_err(|_| io::Error::other("a value of state is larger than 4 GiB"))?;
            self.file.write_all(&length.to_le_bytes())?;
            self.file.write_all(&checksum(&self.block, *id, *bytes).to_le_bytes())?;
            self.file.write_all(&self.block)?;
            *bytes += (HEADER_BYTES + self.block.len()) as u64;
            self.block.clear();
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Segment, Error> {
        self.end_block()
            .and_then(|()| self.file.flush())
            .map_err(unwritable(&self.segment.path))?;
        self.segment.lookup.flush();
        Ok(self.segment)
    }
}

/// Reads blocks one after another. It opens a closed file for each read, because a restore at another
/// parallelism may have thousands of these at once.
pub(super) struct Blocks {
    pub(super) unread: Range<u64>,
    pub(super) buffer: Vec<u8>,
    /// Where in the buffer the unread part starts.
    start: usize,
}

impl Blocks {
    pub(super) fn new(unread: Range<u64>) -> Self {
        Self { unread, buffer: Vec::new(), start: 0 }
    }

    /// Where the next block's entries are in the buffer.
    pub(super) fn next(&mut self, segment: &Segment) -> Result<Option<Range<usize>>, Error> {
        let (path, id) = (&segment.path, segment.info.id);
        if self.unread.is_empty() {
            return Ok(None);
        }
        self.fill(segment, HEADER_BYTES)?;
        let length =
            self.buffer[self.start..].first_chunk().map_or(0, |&length| u32::from_le_bytes(length));
        self.fill(segment, HEADER_BYTES + length as usize)?;
        let body = check_block(&self.buffer[self.start..], id, self.unread.start);
        let size = HEADER_BYTES + body.ok_or_else(|| damaged(path, self.unread.start))?.len();
        self.start += size;
        self.unread.start += size as u64;
        Ok(Some(self.start - size + HEADER_BYTES..self.start))
    }

    fn fill(&mut self, segment: &Segment, needed: usize) -> Result<(), Error> {
        let (path, left) = (&segment.path, self.unread.end - self.unread.start);
        if needed as u64 > left {
            return Err(damaged(path, self.unread.start));
        } else if self.buffer.len() - self.start < needed {
            self.buffer.resize((needed.max(IO_BYTES) as u64).min(left) as usize, 0);
            self.start = 0;
            let mut read = |file: &File| file.read_exact_at(&mut self.buffer, self.unread.start);
            match segment.file.get() {
                Some(file) => read(file),
                None => File::open(path).and_then(|file| read(&file)),
            }
            .map_err(unreadable(path))?;
        }
        Ok(())
    }
}

/// The seed ties a block to its file and its place.
fn checksum(body: &[u8], id: u64, offset: u64) -> u64 {
    xxh3_64_with_seed(body, id ^ offset)
}

/// The entries of the block that `bytes` start with, if it is whole.
#[inline]
fn check_block(bytes: &[u8], id: u64, offset: u64) -> Option<&[u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (sum, rest) = rest.split_first_chunk()?;
    let body = rest.get(..u32::from_le_bytes(*length) as usize)?;
    (checksum(body, id, offset) == u64::from_le_bytes(*sum)).then_some(body)
}

fn damaged(path: &Path, offset: u64) -> Error {
    Error::invalid(format!("{} is damaged or cut short, near byte {offset}", path.display()))
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::io(format!("cannot read state from {}", path.display()), cause)
}

fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::io(format!("cannot write state to {}", path.display()), cause)
}
