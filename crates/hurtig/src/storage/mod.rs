//! Files on a local disk, in an object store or in HDFS, behind one type.
//!
//! A [`Location`] offers what a file system does, as far as the built-in connectors and the
//! checkpoints need it. All calls block. Where a store differs, the method says so:
//!
//! | A store has no | In its place |
//! |---|---|
//! | folders | A folder exists while something is in it |
//! | appending | [`Drafts`] gathers a file locally, and sends it whole |
//! | locks | a [`Lease`] |
//! | atomic rename, except in HDFS | a copy, and then a removal |

mod bucket;
mod drafts;
mod file;
mod lease;
mod location;
#[cfg(feature = "object-store")]
mod objects;
mod pending;

pub use drafts::Drafts;
pub use file::{File, OpenFile};
pub use lease::Lease;
pub use location::Location;
pub(crate) use pending::give_up_when;
