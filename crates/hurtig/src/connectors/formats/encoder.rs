//! What the file sink needs of a format, be it text or a bulk format such as Parquet.
//!
//! A format only makes bytes, which are appended to the file. The sink decides when, and where.

use std::borrow::Cow;

use super::TextEncoder;
use crate::{
    Error, Result,
    connectors::{Compression, line_writer::BUFFER_BYTES},
};

/// Turns records into files, each of which is an `F` until it ends. Each instance has a clone.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot write records of type `{T}`",
    note = "lines need `Display`, CSV and JSON Lines need `Serialize`, and Parquet `Deserialize` too"
)]
pub trait Encoder<T, F>: Clone + Send + Sync + 'static {
    /// Runs once, before any file is started or any clone is made.
    fn prepare(&mut self, compression: Option<Compression>) -> Result;

    /// An empty file, and what its name ends in.
    fn start(&self, compression: Option<Compression>) -> (F, String);

    /// Adds a record.
    fn encode(&mut self, record: &T, file: &mut F) -> Result;
}

/// The part of a file that is still in memory.
pub trait EncodedFile: 'static {
    /// Whether it must gather many records to write them well. If not, they are written out after
    /// each group.
    const IS_BULK: bool;

    /// Records are written out once they take this much memory.
    const BUFFER_BYTES: usize;

    /// How much memory its records take.
    fn buffered(&self) -> usize;

    /// How much memory it needs besides, until it ends.
    fn kept(&self) -> usize {
        0
    }

    /// The next bytes of the file, which hold its records. `is_last` says that it ends with them.
    fn unwritten_bytes(&mut self, is_last: bool) -> Result<Cow<'_, [u8]>, Error>;

    /// Says that those have been written.
    fn clear(&mut self) {}

    /// Gives spare memory back.
    fn shrink(&mut self) {}
}

/// The lines of a file that have yet to be written.
#[derive(Debug)]
pub struct TextPart {
    text: String,
    is_new: bool,
    compression: Option<Compression>,
}

#[diagnostic::do_not_recommend]
impl<T, E: TextEncoder<T>> Encoder<T, TextPart> for E {
    fn prepare(&mut self, _: Option<Compression>) -> Result {
        self.check()
    }

    fn start(&self, compression: Option<Compression>) -> (TextPart, String) {
        let extension = [self.extension(), compression.map_or("", Compression::extension)];
        (TextPart { text: String::new(), is_new: true, compression }, extension.concat())
    }

    #[inline]
    fn encode(&mut self, record: &T, file: &mut TextPart) -> Result {
        TextEncoder::encode(self, record, std::mem::take(&mut file.is_new), &mut file.text)
    }
}

impl EncodedFile for TextPart {
    const IS_BULK: bool = false;
    const BUFFER_BYTES: usize = BUFFER_BYTES;

    #[inline]
    fn buffered(&self) -> usize {
        self.text.len()
    }

    fn unwritten_bytes(&mut self, _: bool) -> Result<Cow<'_, [u8]>, Error> {
        let text = self.text.as_bytes();
        let Some(compression) = self.compression.filter(|_| !text.is_empty()) else {
            return Ok(text.into());
        };
        let piece = compression.piece(text).map(Cow::Owned);
        piece.map_err(|cause| Error::io("cannot compress the output", cause))
    }

    fn clear(&mut self) {
        self.text.clear();
    }

    fn shrink(&mut self) {
        self.text.shrink_to_fit();
    }
}
