//! CSV, JSON Lines and compressed files.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod compressed;
mod mistakes;
mod patterns;
mod round_trip;
mod spellings;
#[path = "../support/mod.rs"]
mod support;

use hurtig::{
    Data, Error,
    connectors::{Format, Moment, TextSource},
};
use serde::{Deserialize, Serialize};
use support::{Scratch, environment, outcome};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Reading {
    sensor_id: String,
    time: Moment,
    celsius: f64,
}

fn reading(sensor: &str, time: i64, celsius: f64) -> Reading {
    Reading { sensor_id: sensor.to_owned(), time: Moment(time), celsius }
}

/// The records of a file with this content.
fn read<T: Data>(content: impl AsRef<[u8]>, format: Format) -> Result<Vec<T>, Error> {
    let (scratch, env) = (Scratch::new(), environment(3));
    let records =
        env.read_records(TextSource::file(scratch.write("IN.CSV", content)), format).collect();
    outcome(env).map(|_| records.take())
}
