//! The unit in which rows are dealt to the workers.

use std::sync::Arc;

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Serialize, Deserialize)]
pub(super) enum Block {
    Rows {
        file: Arc<About>,
        /// How many rows of the file come before these.
        before: u64,
        #[serde(with = "ipc")]
        rows: RecordBatch,
    },
    Empty,
}

/// What errors say of a file.
#[derive(Serialize, Deserialize)]
pub(super) struct About {
    pub(super) name: String,
    /// All, also those that are not read.
    pub(super) columns: Vec<String>,
}

impl About {
    pub(super) fn lacks(&self, field: &str) -> Error {
        let columns = self.columns.join("`, `");
        super::cannot_read(&self.name, format!("it has no column `{field}`, only `{columns}`"))
    }
}

/// For a worker in another process.
mod ipc {
    use arrow_array::{ArrayRef, cast::AsArray};
    use arrow_ipc::{reader::StreamReader, writer::StreamWriter};
    use arrow_schema::ArrowError;
    use serde::{Deserializer, Serializer, de, ser};

    use super::*;

    pub(super) fn serialize<S: Serializer>(rows: &RecordBatch, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(&bytes_of(rows).map_err(ser::Error::custom)?)
    }

    fn bytes_of(rows: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
        // Text points into its pages, which would be sent whole.
        let compact = |column: &ArrayRef| -> ArrayRef {
            match (column.as_string_view_opt(), column.as_binary_view_opt()) {
                (Some(text), _) => Arc::new(text.gc()),
                (_, Some(bytes)) => Arc::new(bytes.gc()),
                _ => Arc::clone(column),
            }
        };
        let rows =
            RecordBatch::try_new(rows.schema(), rows.columns().iter().map(compact).collect())?;
        let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
        writer.write(&rows)?;
        writer.into_inner()
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        input: D,
    ) -> Result<RecordBatch, D::Error> {
        let bytes = serde_bytes::ByteBuf::deserialize(input)?;
        let mut reader = StreamReader::try_new(&bytes[..], None).map_err(de::Error::custom)?;
        reader
            .next()
            .ok_or_else(|| de::Error::custom("a block has no rows"))?
            .map_err(de::Error::custom)
    }
}
