//! Savepoints in a store, read and written without their job.

use std::{thread, time::Duration};

use hurtig::savepoint::{Savepoint, SavepointWriter, Verification};

use super::store::Store;
use crate::support::*;

super::on_both_stores! {
    a_running_jobs_state_is_read_and_modified
}

fn a_running_jobs_state_is_read_and_modified(store: Store) {
    let (state_dir, config) = (store.address("state"), store.config(&[]));
    let interval = ("execution.checkpointing.interval", "200ms");
    let env = store.environment(2, &[("execution.checkpointing.dir", &state_dir), interval]);
    let pause = |_: &u64| thread::sleep(Duration::from_millis(1));
    let numbers = env.generate_endless(move |_, _| (0..).inspect(pause));
    numbers.key_by(|n| n % 20).reduce("greatest", u64::max).discard();
    let job = start(env);
    job.checkpoint().unwrap();
    wait_until("all keys have state", || {
        let found = Verification::run(&state_dir, &config).unwrap();
        assert_eq!(found.problems, [""; 0]);
        found.keys == 20
    });
    let base = Savepoint::open_with(&state_dir, &config).unwrap();
    // These remove the files that it has been opened from.
    (0..2).for_each(|_| _ = job.checkpoint().unwrap());
    cancel(job);

    let env = store.environment(2, &[]);
    let old = base.values::<u64, u64>(&env, "greatest", "state").unwrap();
    old.map(|(key, _)| key).key_by(|&key| key).reduce("greatest", u64::max).seed();
    let saved = SavepointWriter::based_on(&base).write(env, store.address("saved")).unwrap();

    let (env, modified) = (environment(3), Savepoint::open_with(&saved, &config).unwrap());
    let values = modified.values::<u64, u64>(&env, "greatest", "state").unwrap().collect();
    run(env);
    assert_eq!(values.take_sorted(), Vec::from_iter((0..20).map(|key| (key, key))));

    let segments = hurtig::storage::Location::new(&saved, &config).unwrap().join("segments");
    let lost = segments.entries().unwrap().remove(0);
    lost.remove_file().unwrap();
    assert_says(&Verification::run(&saved, &config).unwrap().problems[0], &lost.to_string());
}
