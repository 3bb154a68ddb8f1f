//! Parquet files, written and read without other tools.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod damage;
mod memory;
mod order;
mod recovery;
mod types;
mod writing;

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use arrow_array::{ArrayRef, RecordBatch};
use hurtig::{
    Error,
    connectors::{
        FileSink, Format, Moment,
        parquet::{Parquet, ParquetSource},
    },
    prelude::*,
};
use parquet::{arrow::ArrowWriter, file::properties::WriterProperties};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Reading {
    sensor: String,
    time: Moment,
    celsius: f64,
    note: Option<String>,
}

fn reading(number: i64) -> Reading {
    Reading {
        sensor: format!("s{}", number % 7),
        time: Moment(number),
        celsius: number as f64 / 4.0,
        note: (number % 3 == 0).then(|| format!("note {number}")),
    }
}

/// Writes one file, and returns its path.
fn write<T: Data + Clone + Sync>(records: &[T], folder: &str) -> Result<PathBuf, Error> {
    let env = environment(1);
    env.from_elements(records.to_vec())
        .sink_to("out", FileSink::new(folder).encoded_as(Parquet::new()));
    outcome(env).map(|_| committed_files(folder).remove(0))
}

/// Writes columns with the library alone, in row groups of this size and in small pages.
fn save(path: &str, columns: Vec<(&str, ArrayRef)>, group_rows: usize) {
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(group_rows))
        .set_data_page_row_count_limit(1_000);
    std::fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, rows.schema(), Some(properties.build())).unwrap();
    writer.write(&rows).unwrap();
    writer.close().unwrap();
}

/// A file of [`reading`]s.
fn save_readings(path: &str, numbers: impl IntoIterator<Item = i64>, group_rows: usize) {
    use std::sync::Arc;

    use arrow_array::{Float64Array, Int64Array, StringArray};
    let all: Vec<_> = numbers.into_iter().map(reading).collect();
    let columns: Vec<(_, ArrayRef)> = vec![
        ("sensor", Arc::new(StringArray::from_iter_values(all.iter().map(|own| &own.sensor)))),
        ("time", Arc::new(Int64Array::from_iter_values(all.iter().map(|own| own.time.0)))),
        ("celsius", Arc::new(Float64Array::from_iter_values(all.iter().map(|own| own.celsius)))),
        ("note", Arc::new(StringArray::from_iter(all.iter().map(|own| own.note.as_ref())))),
    ];
    save(path, columns, group_rows);
}

fn readings(env: &Environment, path: impl AsRef<Path>) -> Stream<Reading> {
    env.read_parquet(ParquetSource::file(path), Format::new())
}

fn read<T: Data + DeserializeOwned>(
    path: impl AsRef<Path>,
    format: Format,
) -> Result<Vec<T>, Error> {
    let env = environment(2);
    let records = env.read_parquet(ParquetSource::file(path), format).collect();
    outcome(env).map(|_| records.take())
}
