//! Async I/O, through the public API.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod failures;
mod flow;
mod random;
mod restores;
mod server;
mod service;
#[path = "../support/mod.rs"]
mod support;
mod time;
