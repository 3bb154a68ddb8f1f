//! The examples, as commands.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod bad_input;
mod disorder;
mod flags;
mod live;
mod manual;
mod million_lines;
mod output;
mod samples;
#[path = "../support/mod.rs"]
mod support;

use support::{command, execute, launch};
