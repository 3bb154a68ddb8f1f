//! Jobs in several real processes.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod errors;
mod examples;
mod faults;
mod features;
mod joining;
mod namespaces;
mod recovery;
mod sharing;
#[allow(dead_code, reason = "the tests of single processes use the rest")]
#[path = "../crash/sums.rs"]
mod sums;
#[path = "../support/mod.rs"]
mod support;
