//! Parquet files, written and read without other tools.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod writing;

use std::path::PathBuf;

use hurtig::{
    Error,
    connectors::{FileSink, Moment, parquet::Parquet},
    prelude::*,
};
use serde::{Deserialize, Serialize};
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
