//! Against a store in memory.
