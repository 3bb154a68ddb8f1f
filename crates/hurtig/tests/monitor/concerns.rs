//! What the monitor says about a job that is stuck or slow.
