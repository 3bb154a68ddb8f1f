//! The state that the `profiles` workload keeps for each key.

use serde::{Deserialize, Serialize};

use crate::{
    generator::{Event, GOLDEN, mix},
    spec::PROFILE_WORDS,
    tally::Row,
};

/// Words that do not compress. A new key starts from the default.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Profile([u64; PROFILE_WORDS]);

impl Profile {
    /// Changes every word, and returns an output that depends on all the old ones.
    #[inline]
    pub fn update(&mut self, event: Event) -> Row {
        let mut hash = event.key.wrapping_mul(GOLDEN).wrapping_add(event.value as u64);
        for word in &mut self.0 {
            hash = mix(hash.wrapping_add(*word).wrapping_add(GOLDEN));
            *word = hash;
        }
        [event.key as i64, hash as i64, 0, 0]
    }
}
