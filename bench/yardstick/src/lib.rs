//! What every Rust implementation shares: the contract and the inputs of `bench/README.md`.

pub mod args;
pub mod batch;
pub mod generator;
pub mod lines;
pub mod parse;
pub mod profile;
pub mod spec;
pub mod tally;
