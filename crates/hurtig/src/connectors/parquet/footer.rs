//! The end of a file, which says what is in it.

use std::{fmt::Display, io, sync::Arc};

use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use bytes::Bytes;
use parquet::{
    arrow::{
        ARROW_SCHEMA_META_KEY,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
    },
    basic::Type as Physical,
    errors::ParquetError,
    file::metadata::{ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy},
};
use xxhash_rust::xxh3::xxh3_64;

use super::{cannot_read, thrift::schema_depth};
use crate::{
    Error,
    connectors::formats::binary::MAX_DEPTH,
    storage::{File, OpenFile},
};

const MAGIC: &[u8] = b"PAR1";

/// One request for this much has most footers, and all of a small file.
const TAIL_BYTES: u64 = 64 << 10;

const MAX_FOOTER_BYTES: u64 = 128 << 20;

/// A file whose last bytes have been read.
pub(super) struct Tail {
    pub(super) name: String,
    pub(super) file: OpenFile,
    pub(super) size: u64,
    pub(super) bytes: Bytes,
}

impl Tail {
    pub(super) fn read(file: &File) -> Result<Self, Error> {
        let (name, size) = (file.location().to_string(), file.size());
        if file.is_pipe() {
            return Err(cannot_read(
                &name,
                "Parquet is read from its end, so save it in a file first",
            ));
        }
        let file = file.open().map_err(|cause| unreadable(&name, cause))?;
        let mut tail = Self { name, file, size, bytes: Bytes::new() };
        let bytes = tail.range(size.saturating_sub(TAIL_BYTES), size);
        tail.bytes = bytes.map_err(|cause| unreadable(&tail.name, cause))?;
        Ok(tail)
    }

    /// What a checkpoint knows the file's contents by.
    pub(super) fn checksum(&self) -> u64 {
        xxh3_64(&self.bytes)
    }

    /// All of a range that is within the file's size.
    pub(super) fn range(&self, start: u64, end: u64) -> io::Result<Bytes> {
        if let Some(inside) = start.checked_sub(self.size - self.bytes.len() as u64) {
            return Ok(self.bytes.slice(inside as usize..(inside + end - start) as usize));
        }
        match self.file.range(start..end)? {
            bytes if bytes.len() as u64 == end - start => Ok(bytes.into()),
            _ => Err(io::Error::other("it shrank while it was read")),
        }
    }

    /// Whether it starts as Parquet does, and has no end yet.
    pub(super) fn is_unfinished(&self) -> Result<bool, Error> {
        if self.size > 8 && self.bytes.ends_with(MAGIC) {
            return Ok(false);
        }
        let start =
            self.range(0, self.size.min(4)).map_err(|cause| unreadable(&self.name, cause))?;
        Ok(MAGIC.starts_with(&start))
    }

    pub(super) fn metadata(&self) -> Result<ArrowReaderMetadata, Error> {
        let length = match self.bytes.last_chunk::<8>() {
            Some(&[length @ .., b'P', b'A', b'R', b'1']) if self.size > 8 => {
                u32::from_le_bytes(length)
            }
            Some([.., b'P', b'A', b'R', b'E']) => {
                return Err(cannot_read(&self.name, "it is encrypted; decrypt it first"));
            }
            _ if self.is_unfinished()? => {
                return Err(
                    self.damaged("it has no footer, so it is cut off or still being written")
                );
            }
            _ => {
                let problem = "it is not a Parquet file; read CSV and JSON Lines with \
                               `read_records`, or choose files with a pattern such as `*.parquet`";
                return Err(cannot_read(&self.name, problem));
            }
        };
        let start = (self.size - 8).checked_sub(length.into());
        let start = start.ok_or_else(|| self.damaged("its footer is longer than the file"))?;
        if u64::from(length) > MAX_FOOTER_BYTES {
            let problem = format!("its footer is over the limit of {MAX_FOOTER_BYTES} bytes");
            return Err(cannot_read(&self.name, problem));
        }
        let footer =
            self.range(start, self.size - 8).map_err(|cause| unreadable(&self.name, cause))?;
        match schema_depth(&footer) {
            None => Err(self.damaged("its footer makes no sense")),
            Some(depth) if depth > MAX_DEPTH => Err(too_deep(&self.name)),
            Some(_) => parse(&footer).map_err(|cause| self.damaged(cause)),
        }
    }

    pub(super) fn damaged(&self, how: impl Display) -> Error {
        damaged(&self.name, how)
    }
}

fn too_deep(name: &str) -> Error {
    cannot_read(name, format!("its columns are nested over {MAX_DEPTH} levels deep"))
}

pub(super) fn damaged(name: &str, how: impl Display) -> Error {
    cannot_read(name, format!("it is damaged: {how}; replace it, or move it out of the input"))
}

pub(super) fn unreadable(name: &str, cause: io::Error) -> Error {
    Error::io(format!("cannot read {name}"), cause)
}

fn parse(footer: &[u8]) -> Result<ArrowReaderMetadata, ParquetError> {
    let options =
        ParquetMetaDataOptions::new().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let parsed =
        Arc::new(ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))?);
    // Arrow's own schema, where a file has one, may be all that tells a timestamp from a number.
    let found = ArrowReaderMetadata::try_new(Arc::clone(&parsed), ArrowReaderOptions::new())?;
    let mut pairs = parsed.file_metadata().key_value_metadata().into_iter().flatten();
    let is_from_arrow = pairs.any(|pair| pair.key == ARROW_SCHEMA_META_KEY);
    let columns = found.parquet_schema().columns().iter();
    let mut are_int96 = columns.map(|own| own.physical_type() == Physical::INT96 && !is_from_arrow);
    let fields = found.schema().fields().iter().map(|field| plain(field, &mut are_int96));
    let schema = Schema::new(Vec::from_iter(fields));
    ArrowReaderMetadata::try_new(parsed, ArrowReaderOptions::new().with_schema(schema.into()))
}

/// The field with one of Arrow's many layouts for each kind of value. `are_int96` has an item for
/// each column that holds values.
fn plain(field: &Field, are_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    use DataType::*;
    let of_values =
        if let Dictionary(_, values) = field.data_type() { values } else { field.data_type() };
    let of_type = match of_values {
        Struct(fields) => Struct(fields.iter().map(|own| plain(own, are_int96)).collect()),
        Map(entries, is_sorted) => Map(plain(entries, are_int96), *is_sorted),
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => List(plain(item, are_int96)),
        // Spark and Hive write UTC, and in nanoseconds a year such as 9999 would wrap round.
        _ if are_int96.next() == Some(true) => Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        // A view points into its page, so a long value of a dictionary is not copied for each row.
        Utf8 | LargeUtf8 => Utf8View,
        Binary | LargeBinary => BinaryView,
        &(Decimal32(precision, scale) | Decimal64(precision, scale)) => {
            Decimal128(precision, scale)
        }
        Duration(_) => Int64,
        other => other.clone(),
    };
    field.clone().with_data_type(of_type).into()
}
