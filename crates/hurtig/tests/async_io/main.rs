//! Async I/O.
