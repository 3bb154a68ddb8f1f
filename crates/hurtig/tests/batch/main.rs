//! Operators on bounded streams, and iterations, against plain models.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod examples;
mod groups;
mod iterations;
mod joins;
mod mistakes;
mod mode;
mod recovery;
mod spilling;
mod steps;
#[path = "../support/mod.rs"]
mod support;

use hurtig::Environment;
use proptest::{prelude::*, sample::select};
use support::*;

/// A parallelism, a memory budget, and whether operators are chained.
type Layout = (usize, &'static str, bool);

/// With the smallest budgets, everything spills and is merged in several passes.
fn layouts() -> impl Strategy<Value = Layout> {
    (select(vec![1, 2, 3]), select(vec!["1kb", "64kb", "1mb", "512mb"]), prop::bool::weighted(0.8))
}

fn laid_out((parallelism, memory, chaining): Layout) -> Environment {
    let chaining = ("pipeline.operator-chaining.enabled", &*chaining.to_string());
    configured(parallelism, &[("taskmanager.memory.managed.size", memory), chaining])
}

/// Keys and values, with few or many of each. The values are numbered, so that order shows.
fn pairs() -> impl Strategy<Value = Vec<(String, u64)>> + Clone {
    (select(vec![0, 1, 40, 3_000]), select(vec![1, 5, 2_000]), any::<u64>()).prop_map(
        |(count, keys, seed)| {
            let pair = |n| (format!("k{}", mix(seed, n) % keys), mix(n, seed) % 50 * 10_000 + n);
            (0..count).map(pair).collect()
        },
    )
}
