//! Runs of bytes, in memory or in a temporary file, which are written once and read any number of times.

use std::{fs::File, io, mem, os::unix::fs::FileExt, path::PathBuf, rc::Rc};

use crate::basics::error::{Error, ErrorKind};

const WRITE_BYTES: usize = 256 << 10;

/// One file for any number of runs. It is made when it is first needed.
pub(super) struct Disk {
    folder: PathBuf,
    file: Option<Rc<File>>,
    end: u64,
}

/// A place in a run. A clone reads on from there by itself.
#[derive(Clone, Default)]
pub(super) struct Cursor {
    window: Rc<Vec<u8>>,
    at: usize,
    /// The part of the run that follows the window, and how much of it to read at once.
    file: Option<Rc<File>>,
    next: u64,
    end: u64,
    block: usize,
}

pub(super) struct RunWriter<'a> {
    /// Without one, the run stays in memory.
    disk: Option<&'a mut Disk>,
    buffer: Vec<u8>,
    flushed: u64,
}

impl Disk {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, file: None, end: 0 }
    }

    fn write(&mut self, bytes: &[u8], offset: u64) -> Result<(), Error> {
        let file =
            self.file.take().map_or_else(|| tempfile::tempfile_in(&self.folder).map(Rc::new), Ok);
        file.and_then(|file| self.file.insert(file).write_all_at(bytes, self.end + offset)).map_err(
            |cause| {
                Error::io(
                    format!("cannot spill to {} (see `io.tmp.dirs`)", self.folder.display()),
                    cause,
                )
            },
        )
    }
}

impl<'a> RunWriter<'a> {
    pub(super) fn in_memory(bytes: usize) -> Self {
        Self { disk: None, buffer: Vec::with_capacity(bytes), flushed: 0 }
    }

    pub(super) fn on(disk: &'a mut Disk) -> Self {
        Self { disk: Some(disk), buffer: Vec::new(), flushed: 0 }
    }

    pub(super) fn len(&self) -> u64 {
        self.flushed + self.buffer.len() as u64
    }

    /// Writes the parts, after their length.
    #[inline]
    pub(super) fn frame(&mut self, parts: &[&[u8]]) -> Result<(), Error> {
        let length = u32::try_from(parts.iter().map(|part| part.len()).sum::<usize>());
        self.buffer.extend(length.map_err(|_| too_large())?.to_le_bytes());
        parts.iter().for_each(|part| self.buffer.extend_from_slice(part));
        if self.buffer.len() >= WRITE_BYTES { self.flush() } else { Ok(()) }
    }

    /// Replaces bytes within one frame.
    #[inline]
    pub(super) fn patch(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        match (offset.checked_sub(self.flushed), &mut self.disk) {
            (Some(at), _) => self.buffer[at as usize..][..bytes.len()].copy_from_slice(bytes),
            (None, disk) => disk.iter_mut().try_for_each(|disk| disk.write(bytes, offset))?,
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Error> {
        if let Some(disk) = &mut self.disk {
            disk.write(&self.buffer, self.flushed)?;
            self.flushed += self.buffer.len() as u64;
            self.buffer.clear();
        }
        Ok(())
    }

    /// The start of the run, which is read from a file in blocks of this size.
    pub(super) fn finish(mut self, block: usize) -> Result<Cursor, Error> {
        self.flush()?;
        let Some(disk) = self.disk else {
            return Ok(Cursor { window: Rc::new(self.buffer), ..Cursor::default() });
        };
        let end = disk.end + self.flushed;
        let next = mem::replace(&mut disk.end, end);
        Ok(Cursor { file: disk.file.clone(), next, end, block, ..Cursor::default() })
    }
}

impl Cursor {
    pub(super) fn is_on_disk(&self) -> bool {
        self.file.is_some()
    }

    /// How many bytes are left.
    #[inline]
    pub(super) fn len(&self) -> u64 {
        (self.window.len() - self.at) as u64 + (self.end - self.next)
    }

    #[inline]
    pub(super) fn frame(&mut self) -> Result<&[u8], Error> {
        let length = self.take(4)?.try_into().map_or(0, u32::from_le_bytes);
        self.take(length as usize)
    }

    #[inline]
    pub(super) fn skip(&mut self, bytes: u64) {
        let here = bytes.min((self.window.len() - self.at) as u64);
        self.at += here as usize;
        self.next += bytes - here;
    }

    #[inline]
    fn take(&mut self, bytes: usize) -> Result<&[u8], Error> {
        if self.window.len() - self.at < bytes {
            self.refill(bytes).map_err(|cause| Error::io("cannot read spilled records", cause))?;
        }
        self.at += bytes;
        Ok(&self.window[self.at - bytes..self.at])
    }

    #[cold]
    fn refill(&mut self, least: usize) -> io::Result<()> {
        let file = self.file.as_ref().filter(|_| least as u64 <= self.len());
        let start = self.end - self.len().min(self.end);
        let mut window = vec![0; self.len().min(least.max(self.block) as u64) as usize];
        file.ok_or(io::ErrorKind::UnexpectedEof)?.read_exact_at(&mut window, start)?;
        (self.next, self.at) = (start + window.len() as u64, 0);
        self.window = Rc::new(window);
        Ok(())
    }
}

#[cold]
pub(super) fn too_large() -> Error {
    Error::new(ErrorKind::Function, "a record of 4 GiB or more cannot be held")
}
