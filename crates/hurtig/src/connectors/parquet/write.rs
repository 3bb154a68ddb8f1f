//! Parquet as the format of a file sink.

use std::{borrow::Cow, fmt, mem, sync::Arc};

use bytes::Bytes;
use parquet::{
    basic::Compression as Codec,
    data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, FloatType, Int32Type, Int64Type},
    errors::ParquetError,
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    MAX_ROW_BYTES,
    schema::Schema,
    shred::{Columns, Leaf, Values},
};
use crate::{
    Error, ErrorKind, Result,
    connectors::{
        Compression,
        formats::{EncodedFile, Encoder, binary::Shape},
    },
};

/// Roughly what the library keeps for a file, and for each column of a row group that is written.
const WRITER_BYTES: usize = 10 << 10;
const CHUNK_BYTES: usize = 1 << 10;

/// Makes a [`FileSink`](crate::connectors::FileSink) write Parquet, with a column for each field.
///
/// The schema comes from what the record's type reads, so it needs `Deserialize` too. A
/// [`Moment`](crate::connectors::Moment) is a timestamp in UTC. Pages are compressed with Snappy,
/// unless [`FileSink::compressed`](crate::connectors::FileSink::compressed) says otherwise.
#[derive(Clone, Default)]
#[doc(alias = "AvroParquetWriters", alias = "ParquetWriterFactory")]
pub struct Parquet {
    prepared: Option<Arc<Prepared>>,
}

struct Prepared {
    schema: Schema,
    properties: Arc<WriterProperties>,
}

impl Parquet {
    /// With the default settings.
    pub fn new() -> Self {
        Self::default()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Encoder<T, ParquetPart> for Parquet {
    fn prepare(&mut self, compression: Option<Compression>) -> Result {
        let schema = Schema::of(&Shape::of::<T>()).map_err(|fault| {
            format!("cannot write `{}` as Parquet: {fault}", std::any::type_name::<T>())
        })?;
        let codec = match compression {
            None => Codec::SNAPPY,
            Some(Compression::Gzip) => Codec::GZIP(Default::default()),
            Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
        };
        // Row groups are small enough to be skipped whole, and an index of pages would stay in
        // memory until the file ends.
        let properties = WriterProperties::builder()
            .set_compression(codec)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        self.prepared = Some(Arc::new(Prepared { schema, properties: properties.build().into() }));
        Ok(())
    }

    fn start(&self, _: Option<Compression>) -> (ParquetPart, String) {
        let prepared = self.prepared.clone().expect("an encoder is prepared first");
        let columns = Columns::new(&prepared.schema);
        let kept = size_of::<ParquetPart>() + size_of_val(&*columns.leaves);
        (ParquetPart { prepared, columns, writer: None, kept }, ".parquet".into())
    }

    #[inline]
    fn encode(&mut self, record: &T, file: &mut ParquetPart) -> Result {
        let before = file.columns.bytes;
        file.columns.push(&file.prepared.schema, record)?;
        if file.columns.bytes - before > MAX_ROW_BYTES {
            return Err(format!("the record is over the limit of {MAX_ROW_BYTES} bytes").into());
        }
        Ok(())
    }
}

/// The next row group of a Parquet file, and what its footer will need.
pub struct ParquetPart {
    prepared: Arc<Prepared>,
    columns: Columns,
    writer: Option<Box<SerializedFileWriter<Vec<u8>>>>,
    kept: usize,
}

impl EncodedFile for ParquetPart {
    const IS_BULK: bool = true;
    const BUFFER_BYTES: usize = 16 << 20;

    #[inline]
    fn buffered(&self) -> usize {
        self.columns.bytes
    }

    #[inline]
    fn kept(&self) -> usize {
        self.kept
    }

    fn unwritten_bytes(&mut self, is_last: bool) -> Result<Cow<'_, [u8]>, Error> {
        let failed =
            |cause| Error::new(ErrorKind::Function, "cannot encode Parquet").caused_by(cause);
        self.encode(is_last).map(Cow::Owned).map_err(failed)
    }
}

impl ParquetPart {
    fn encode(&mut self, is_last: bool) -> Result<Vec<u8>, ParquetError> {
        let Prepared { schema, properties } = &*self.prepared;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                self.kept += WRITER_BYTES;
                let (message, properties) = (Arc::clone(&schema.parquet), Arc::clone(properties));
                none.insert(SerializedFileWriter::new(Vec::new(), message, properties)?.into())
            }
        };
        if self.columns.bytes > 0 {
            let mut group = writer.next_row_group()?;
            for leaf in mem::replace(&mut self.columns, Columns::new(schema)).leaves {
                let mut column = group.next_column()?.expect("each leaf has a column");
                write_leaf(leaf, &mut column)?;
                column.close()?;
                self.kept += CHUNK_BYTES;
            }
            group.close()?;
        }
        if is_last {
            writer.finish()?;
        }
        writer.flush()?;
        Ok(mem::take(writer.inner_mut()))
    }
}

fn write_leaf(leaf: Leaf, column: &mut SerializedColumnWriter<'_>) -> Result<usize, ParquetError> {
    let definitions = Some(&*leaf.definitions).filter(|own| !own.is_empty());
    macro_rules! write_as {
        ($type:ty, $values:expr) => {
            column.typed::<$type>().write_batch(&$values, definitions, leaf.repetitions.as_deref())
        };
    }
    match leaf.values {
        Values::Bool(values) => write_as!(BoolType, values),
        Values::I32(values) => write_as!(Int32Type, values),
        Values::I64(values) => write_as!(Int64Type, values),
        Values::F32(values) => write_as!(FloatType, values),
        Values::F64(values) => write_as!(DoubleType, values),
        Values::Bytes(all, ends) => {
            let (all, mut start) = (Bytes::from(all), 0);
            let value = |end| ByteArray::from(all.slice(mem::replace(&mut start, end)..end));
            write_as!(ByteArrayType, Vec::from_iter(ends.into_iter().map(value)))
        }
    }
}

impl fmt::Debug for Parquet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parquet").finish_non_exhaustive()
    }
}

impl fmt::Debug for ParquetPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParquetPart").finish_non_exhaustive()
    }
}
