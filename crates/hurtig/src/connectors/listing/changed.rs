//! What a source says of a file that is not what it had read.

use super::invalid;
use crate::Error;

pub(in crate::connectors) const ANEW: &str = "to read it from its start, give the source a new name or path, with `--allow-non-restored-state`";

/// For a watched file.
pub(in crate::connectors) fn rewritten(name: &str, how: &str) -> Error {
    invalid(format!(
        "{name} has changed since it was read: {how}; remove it from the watched folder, and give \
         each new file a new name"
    ))
}

pub(in crate::connectors) fn changed(name: &str, how: &str) -> Error {
    invalid(format!(
        "{name} is not the input that it was at the checkpoint: {how}; put that input back, or \
         {ANEW}"
    ))
}
