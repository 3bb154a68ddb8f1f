//! The inputs of a text source.

use std::{
    io::{self, Cursor, Read},
    ops::Range,
    path::Path,
    sync::Arc,
};

use encoding_rs::{Encoding, UTF_8};

use crate::{
    Error,
    connectors::{Compression, formats::Sniffer, listing::Listed, text::splitter::has_wide_start},
    storage::{File, OpenFile},
};

const START_BYTES: usize = 64;

pub(super) struct Input {
    /// For errors, and for the watermark of its split.
    pub(super) name: String,
    /// What a checkpoint knows it by. It stays the same when the source's one path is moved.
    pub(super) key: String,
    pub(super) content: Content,
    /// When it was found. It is 0 if that is not known.
    pub(super) size: u64,
}

pub(super) enum Content {
    File(File),
    Text(Arc<[u8]>),
    /// Standard input or a socket.
    Stream,
}

impl Input {
    pub(super) fn single(name: String, content: Content) -> Self {
        let size = if let Content::Text(text) = &content { text.len() as u64 } else { 0 };
        Self { name, key: String::new(), content, size }
    }

    pub(super) fn of(Listed { key, file }: Listed) -> Self {
        let (name, size) = (file.location().to_string(), file.size());
        Self { name, key, content: Content::File(file), size }
    }

    /// Unless it is a pipe, which can be read only once.
    pub(super) fn regular_file(&self) -> Option<&File> {
        if let Content::File(file) = &self.content {
            Some(file).filter(|own| !own.is_pipe())
        } else {
            None
        }
    }

    pub(super) fn is_replayable(&self) -> bool {
        self.regular_file().is_some() || matches!(self.content, Content::Text(_))
    }

    pub(super) fn unreadable(&self, cause: io::Error) -> Error {
        Error::io(format!("cannot read {}", self.name), cause)
    }

    /// For one that is replayable.
    pub(super) fn open(&self) -> io::Result<Bytes> {
        Ok(match &self.content {
            Content::File(file) => Bytes::File(file.open()?),
            Content::Text(text) => Bytes::Text(Arc::clone(text)),
            Content::Stream => unreachable!("a stream is opened by its source"),
        })
    }

    /// Opening a named pipe waits.
    fn bytes_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let Content::Text(text) = &self.content else {
            let Content::File(file) = &self.content else {
                unreachable!("a stream is opened by its source")
            };
            return file.read_from(offset);
        };
        let mut text = Cursor::new(Arc::clone(text));
        text.set_position(offset);
        Ok(Box::new(text))
    }

    /// Its text from an offset on, up to the size that it had when it was found.
    pub(super) fn text_from(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        // The files of `/proc` have text, but no size.
        let end = if self.size == 0 { u64::MAX } else { self.size };
        let Some(compression) = self.compression()? else {
            return Ok(Box::new(self.bytes_from(offset)?.take(end.saturating_sub(offset))));
        };
        let mut text = compression.decoder(self.bytes_from(0)?.take(end))?;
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
        let is_file = self.regular_file().is_some();
        Ok(if is_file { Compression::of(&self.open()?.range(0..4)?) } else { None })
    }

    /// Enough of the start of its text to tell the encoding and the format.
    pub(super) fn start(&self) -> io::Result<Vec<u8>> {
        let mut start = Vec::with_capacity(START_BYTES);
        self.text_from(0)?.take(START_BYTES as u64).read_to_end(&mut start).map(|_| start)
    }

    /// The path of a local UTF-8 file, and where its text starts. Any other input must be read
    /// from start to end.
    pub(super) fn as_utf8_file(
        &self,
        sniffer: Option<&Sniffer>,
    ) -> io::Result<Option<(&Path, u64)>> {
        let path = self.regular_file().and_then(|file| file.location().as_local());
        let (Some(path), 1..) = (path, self.size) else { return Ok(None) };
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
    File(OpenFile),
    Text(Arc<[u8]>),
}

impl Bytes {
    /// As much of the range as there is.
    pub(super) fn range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        match self {
            Self::File(file) => file.range(range),
            Self::Text(text) => {
                let [start, end] = [range.start, range.end].map(|at| text.len().min(at as usize));
                Ok(text[start..end].to_vec())
            }
        }
    }
}
