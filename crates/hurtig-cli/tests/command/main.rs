//! The command, run as a user runs it.

#![cfg(test)]

mod connection;
mod new;
mod running;
mod status;
mod steer;
mod support;
