//! Checkpoints, savepoints, restarts, expiry and both backends, through the public API.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod counting;
mod crowded;
mod damage;
mod evolution;
mod fixture;
mod incremental;
mod loading;
mod model;
mod operator_state;
mod reading;
mod restarts;
mod savepoints;
mod slow_commit;
#[path = "../support/mod.rs"]
mod support;
mod time;
mod ttl;

use hurtig::{
    Config,
    savepoint::Verification,
    testing::{TestCheckpoint, TestDriver, TestJob},
};

/// Settings for each backend. The disk backend has room for a few rows only.
const MEMORY: &[(&str, &str)] = &[];
const DISK: &[(&str, &str)] =
    &[("state.backend.type", "disk"), ("taskmanager.memory.managed.size", "4kb")];
const BACKENDS: [&[(&str, &str)]; 2] = [MEMORY, DISK];

fn driver(parallelism: usize, settings: &[(&str, &str)]) -> TestDriver {
    let mut config = Config::new();
    settings.iter().for_each(|(key, value)| config.set(key, value).unwrap());
    let driver = TestDriver::with_config(config);
    driver.env().set_parallelism(parallelism);
    driver
}

/// A checkpoint that has every page that its rows refer to, and no other.
fn verified(job: &mut TestJob) -> TestCheckpoint {
    let checkpoint = job.checkpoint().unwrap();
    assert_eq!(Verification::run(checkpoint.path(), &Config::new()).unwrap().problems, [""; 0]);
    checkpoint
}
