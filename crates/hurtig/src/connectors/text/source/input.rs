//! The inputs of a text source, and finding those of a folder.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::{File, Metadata},
    io::{self, Cursor, Read},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use encoding_rs::{Encoding, UTF_8};
use walkdir::WalkDir;

use crate::{
    Error,
    connectors::{
        Compression,
        formats::Sniffer,
        text::{lines::escape_invalid, splitter::has_wide_start},
    },
    local_path,
};

const START_BYTES: usize = 64;

pub(super) struct Input {
    /// For errors, and for the watermark of its split.
    pub(super) name: String,
    /// What a checkpoint knows it by. It stays the same when the source's one path is moved.
    pub(super) key: String,
    pub(super) content: Content,
    /// When the job started. It is 0 if that is not known.
    pub(super) size: u64,
}

pub(super) enum Content {
    File(PathBuf),
    Text(Arc<[u8]>),
    /// A named pipe or a device, which can be read only once.
    Pipe(PathBuf),
    /// Standard input or a socket.
    Stream,
}

impl Input {
    pub(super) fn single(name: String, content: Content) -> Self {
        let size = if let Content::Text(text) = &content { text.len() as u64 } else { 0 };
        Self { name, key: String::new(), content, size }
    }

    pub(super) fn is_replayable(&self) -> bool {
        matches!(self.content, Content::File(_) | Content::Text(_))
    }

    pub(super) fn unreadable(&self, cause: io::Error) -> Error {
        Error::io(format!("cannot read {}", self.name), cause)
    }

    /// Opens it, for reading at any offset unless it is a pipe. Opening a named pipe waits.
    pub(super) fn open(&self) -> io::Result<Bytes> {
        Ok(match &self.content {
            Content::File(path) => Bytes::File(File::open(path)?),
            Content::Pipe(path) => Bytes::Pipe(File::open(path)?),
            Content::Text(text) => Bytes::Text(Arc::clone(text)),
            Content::Stream => unreachable!("a stream is opened by its source"),
        })
    }

    /// Its text from an offset on, up to the size that it had at the start.
    pub(super) fn text_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        // The files of `/proc` have text, but no size.
        let end = if self.size == 0 { u64::MAX } else { self.size };
        let Some(compression) = self.compression()? else {
            return Ok(Box::new(
                Reader { bytes: self.open()?, offset }.take(end.saturating_sub(offset)),
            ));
        };
        let mut text = compression.decoder(Reader { bytes: self.open()?, offset: 0 }.take(end))?;
        if io::copy(&mut text.by_ref().take(offset), &mut io::sink())? < offset {
            return Err(io::Error::other("it ends before the part that had been read"));
        }
        Ok(text)
    }

    /// The offset in the file itself up to which it is sampled, when its text has been read up to
    /// `offset` and it has this `size`. Compressed text has no place in it.
    pub(super) fn sampled_up_to(&self, offset: u64, size: u64) -> io::Result<u64> {
        Ok(self.compression()?.map_or(offset, |_| size))
    }

    pub(super) fn compression(&self) -> io::Result<Option<Compression>> {
        let is_file = matches!(self.content, Content::File(_));
        Ok(if is_file { Compression::of(&self.open()?.range(0..4)?) } else { None })
    }

    /// Enough of the start of its text to tell the encoding and the format.
    pub(super) fn start(&self) -> io::Result<Vec<u8>> {
        let mut start = Vec::with_capacity(START_BYTES);
        self.text_from(0)?.take(START_BYTES as u64).read_to_end(&mut start).map(|_| start)
    }

    /// The path of a regular UTF-8 file, and where its text starts. Any other input must be read
    /// from start to end.
    pub(super) fn as_utf8_file(
        &self,
        sniffer: Option<&Sniffer>,
    ) -> io::Result<Option<(&Path, u64)>> {
        let (Content::File(path), 1..) = (&self.content, self.size) else { return Ok(None) };
        let start = self.open()?.range(0..START_BYTES as u64)?;
        let (encoding, mark) = Encoding::for_bom(&start).unwrap_or((UTF_8, 0));
        let is_plain =
            encoding == UTF_8 && !has_wide_start(&start) && Compression::of(&start).is_none();
        let is_json =
            |own: &Sniffer| own.is_json(&String::from_utf8_lossy(&start[mark..])) == Some(true);
        Ok((is_plain && sniffer.is_none_or(is_json)).then_some((path, mark as u64)))
    }
}

pub(super) enum Bytes {
    File(File),
    Text(Arc<[u8]>),
    Pipe(File),
}

struct Reader {
    bytes: Bytes,
    offset: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read_at(buffer, self.offset).inspect(|&count| self.offset += count as u64)
    }
}

impl Bytes {
    /// A pipe ignores the offset.
    pub(super) fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read_at(buffer, offset),
            Self::Text(text) => Cursor::new(&text[text.len().min(offset as usize)..]).read(buffer),
            Self::Pipe(pipe) => (&*pipe).read(buffer),
        }
    }

    /// As much of the range as there is.
    pub(super) fn range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let mut filled = 0;
        while filled < bytes.len() {
            match self.read_at(&mut bytes[filled..], range.start + filled as u64)? {
                0 => bytes.truncate(filled),
                count => filled += count,
            }
        }
        Ok(bytes)
    }
}

pub(super) fn is_pipe(path: &Path) -> bool {
    let metadata = local_path(path).ok().and_then(|path| path.metadata().ok());
    metadata.is_some_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

pub(super) fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'.' | b'_', ..])
}

pub(super) fn unreadable(root: &Path, error: walkdir::Error) -> Error {
    let message = format!("cannot read {}", error.path().unwrap_or(root).display());
    let cause = error.into_io_error().unwrap_or(io::Error::other("the link leads in a circle"));
    Error::io(message, cause)
}

/// All files at or under these paths. With `is_relative`, their keys leave the one path out.
pub(super) fn list(paths: &[PathBuf], is_relative: bool) -> Result<Vec<Input>, Error> {
    let (mut inputs, mut seen) = (Vec::new(), HashMap::new());
    for root in paths {
        for (path, metadata) in files_under(root)? {
            let own = path.strip_prefix(root).ok().filter(|_| is_relative).unwrap_or(&path);
            let mut key = escape_invalid(own.as_os_str().as_encoded_bytes());
            let count = seen.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count > 1 {
                // No path holds a zero byte.
                key = format!("{key}\0{count}");
            }
            let name = path.display().to_string();
            inputs.push(match metadata.is_file() {
                true => Input { name, key, content: Content::File(path), size: metadata.len() },
                false => Input { name, key, content: Content::Pipe(path), size: 0 },
            });
        }
    }
    Ok(inputs)
}

fn files_under(root: &Path) -> Result<Vec<(PathBuf, Metadata)>, Error> {
    let unreadable = |error| unreadable(root, error);
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let is_hidden = |path: &Path| path != root && path.file_name().is_some_and(is_hidden);
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| !is_hidden(entry.path())) {
        let entry = match entry {
            // A link is followed before the filter sees its name.
            Err(error) if error.path().is_some_and(is_hidden) => continue,
            entry => entry.map_err(unreadable)?,
        };
        let metadata = entry.metadata().map_err(unreadable)?;
        if !metadata.is_dir() {
            files.push((entry.into_path(), metadata));
        }
    }
    if files.is_empty() {
        tracing::warn!("there are no files to read in {}", root.display());
    }
    Ok(files)
}
