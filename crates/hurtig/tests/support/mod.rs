//! What the test binaries share. Every wait in here gives up after [`HANG`], and fails the test.

#![allow(dead_code, unused_imports, reason = "each test binary uses a part")]

mod clusters;
mod examples;
mod folders;
mod functions;
mod jobs;
mod processes;
mod sockets;
mod stages;

use std::{
    fmt::{Debug, Display},
    thread,
    time::{Duration, Instant},
};

use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngSeed, TestRunner},
};

pub(crate) use self::{
    clusters::*, examples::*, folders::*, functions::*, jobs::*, processes::*, sockets::*,
    stages::*,
};

/// Far longer than anything takes, even on a crowded machine.
pub(crate) const HANG: Duration = Duration::from_secs(90);

#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < HANG, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub(crate) fn assert_says(text: impl Display, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected `{part}` in: {text}");
}

/// Like `assert_eq!` for long lists: it shows only the first difference.
#[track_caller]
pub(crate) fn assert_same<A: Debug + PartialEq<E>, E: Debug>(actual: &[A], expected: &[E]) {
    let at = actual.iter().zip(expected).take_while(|(a, e)| a == e).count();
    assert!(
        at == actual.len() && at == expected.len(),
        "{} items where {} were expected; item {at} is {:?}, not {:?}",
        actual.len(),
        expected.len(),
        actual.get(at),
        expected.get(at),
    );
}

pub(crate) fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

/// Puts the items of each key together, in the order that they had.
pub(crate) fn grouped<T, K: Ord>(mut items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
    items.sort_by_key(key);
    items
}

/// A hash of two numbers. Folding with it gives a value that depends on the order.
pub(crate) fn mix(a: u64, b: u64) -> u64 {
    let x = (a.rotate_left(23) ^ b).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (x ^ (x >> 29)).wrapping_mul(0xBF58_476D_1CE4_E5B9).rotate_left(32)
}

/// Runs `test` on the same random values every time. For a longer search, set `PROPTEST_CASES`
/// and `PROPTEST_RNG_SEED`.
pub(crate) fn for_random<S: Strategy>(cases: u32, values: S, test: impl Fn(S::Value)) {
    let mut config =
        Config { failure_persistence: None, max_shrink_time: 60_000, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let outcome = TestRunner::new(config).run(&values, |value| {
        test(value);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}
