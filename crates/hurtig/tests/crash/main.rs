//! Exactly once, with real processes that are killed, and with a disk that fails.

#![expect(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod faults;
mod kills;
mod refusals;
mod sums;
#[path = "../support/mod.rs"]
mod support;
