//! What every other layer builds on: errors, keys, bytes and settings.

pub(crate) mod codec;
pub(crate) mod config;
pub(crate) mod data;
pub(crate) mod error;
pub(crate) mod handle;
pub(crate) mod ids;
pub(crate) mod key_hash;
pub(crate) mod lock;
pub(crate) mod open_files;
pub(crate) mod origin;
pub(crate) mod path;
pub(crate) mod place;
pub(crate) mod placement;
pub(crate) mod restart;
pub(crate) mod secret;
pub(crate) mod suggest;
pub(crate) mod time;
