//! Output that waits for its checkpoint.
