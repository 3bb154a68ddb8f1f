//! Checkpoints and savepoints as files: what they say, how they are published, and reading them.
//!
//! Both are a folder with a manifest and the segments that it names. `docs/checkpoint-format.md`
//! specifies them.

mod folder;
mod lease;
mod manifest;
mod placing;
mod restored;

pub(crate) use folder::{Draft, Folder, Sharing};
pub use lease::Fence;
use lease::Lease;
pub(crate) use manifest::{Manifest, SavedInstance, SavedOperator, Snapshot, StateInfo};
pub(crate) use placing::Destination;
pub(crate) use restored::{Checkpoint, Restored};
