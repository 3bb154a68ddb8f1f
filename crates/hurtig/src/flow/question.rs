//! What an operator can be asked between two of its callbacks.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    /// It hands them in to the job, and says nothing.
    Accumulators,
    /// The state and timers of the key that a person has typed. Only its owner answers.
    Key(String),
    /// The first instance answers, since all have the same.
    BroadcastState,
}
