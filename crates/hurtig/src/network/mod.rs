//! Connections between the processes of a cluster: encrypted, authenticated, and watched.
//!
//! Nothing here knows what they carry. A connection that is silent for too long counts as lost,
//! so a process that hangs or is cut off looks like one that has died.

mod connection;
mod door;
mod endpoint;
mod handshake;
mod secret;

pub(crate) use connection::Connection;
pub(crate) use endpoint::{Endpoint, Mesh, RETRY};
pub(crate) use handshake::{Refusal, Visitor};
pub(crate) use secret::{SECRET_VARIABLE, Secret};
