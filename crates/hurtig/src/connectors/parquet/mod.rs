//! Apache Parquet files, as records of a type that serde knows.

mod schema;
mod shred;
mod write;

pub use write::Parquet;

/// The most that a row may take in memory, as for a line of text.
const MAX_ROW_BYTES: usize = super::MAX_LINE_BYTES;
