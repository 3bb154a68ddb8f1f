//! The command, run as a user runs it.

#![expect(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod connection;
mod new;
mod running;
mod state;
mod status;
mod steer;
mod support;
