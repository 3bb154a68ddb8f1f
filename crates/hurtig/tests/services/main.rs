//! The connectors against real servers and independent clients. Run `cargo xtask services`.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod avro;
mod flink;
mod kafka_sink;
mod kafka_source;
mod parquet;
mod postgres;
mod prometheus;
mod remote;
