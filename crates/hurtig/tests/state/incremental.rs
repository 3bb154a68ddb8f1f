//! How much a checkpoint writes, and how much stays.

use std::{
    collections::BTreeSet,
    fs,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use hurtig::{Job, prelude::*};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    DISK, MEMORY,
    counting::{Numbers, counted},
    support::*,
};

fn checkpointed(parallelism: usize, scratch: &Scratch, settings: &[(&str, &str)]) -> Environment {
    let own = [
        ("execution.checkpointing.dir", &*scratch.path("state")),
        ("execution.checkpointing.interval", "1h"),
    ];
    configured(parallelism, &[&own, settings].concat())
}

/// Takes a checkpoint, and returns the size of the files that it has added.
fn written(job: &Job, scratch: &Scratch) -> u64 {
    let files = || {
        let segments = fs::read_dir(scratch.path("state/segments")).into_iter().flatten();
        let all = fs::read_dir(scratch.path("state")).unwrap().chain(segments);
        all.map(|entry| entry.unwrap().path())
            .filter(|path| path.is_file())
            .collect::<BTreeSet<_>>()
    };
    let before = files();
    job.checkpoint().unwrap();
    files().difference(&before).map(|path| path.metadata().unwrap().len()).sum()
}

#[test]
fn a_checkpoint_writes_what_has_changed_also_right_after_a_rescale() {
    const KEYS: u64 = 100_000;
    for backend in [MEMORY, &DISK[..1]] {
        let (scratch, numbers) = (Scratch::new(), Numbers::default());
        let mut all = 0;
        for (turn, parallelism) in (0..).zip([2, 2, 3]) {
            let env = checkpointed(parallelism, &scratch, backend);
            counted(numbers.stream(&env), KEYS).discard();
            let job = start(env);
            if turn == 0 {
                numbers.read_up_to(KEYS);
                all = written(&job, &scratch);
            }
            numbers.read_up_to(KEYS + (turn + 1) * KEYS / 100);
            let bytes = written(&job, &scratch);
            assert!(all > 10 * KEYS && bytes < all / 50, "{bytes} of {all} bytes");
            cancel(job);
        }
    }
}

#[test]
fn a_long_list_or_a_large_map_is_not_written_again_for_one_change() {
    let (scratch, numbers) = (Scratch::new(), Numbers::default());
    let env = checkpointed(2, &scratch, MEMORY);
    let kept = numbers.stream(&env).key_by(|_| ()).process("keep", |rt| {
        let states = (rt.list_state("list")?, rt.map_state("map")?);
        Ok(each_keyed(move |n: u64, ctx: &mut KeyedContext<()>, _: &mut Collector<u8>| {
            let (mut list, mut map) = ctx.state.get(states)?;
            list.push(n);
            Ok(map.insert(n, n).map(drop)?)
        }))
    });
    kept.discard();
    let job = start(env);
    numbers.read_up_to(50_000);
    let all = written(&job, &scratch);
    numbers.read_up_to(50_001);
    assert!(written(&job, &scratch) < all / 10);
    cancel(job);
}

#[test]
fn a_hot_value_that_outgrows_the_cache_is_not_loaded_for_every_batch() {
    const RECORDS: u64 = 40_000;
    static LOADED: AtomicU64 = AtomicU64::new(0);
    #[derive(Serialize, Deserialize)]
    struct Item(#[serde(deserialize_with = "load")] u64);
    fn load<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        LOADED.fetch_add(1, Relaxed);
        u64::deserialize(deserializer)
    }
    let env = configured(1, DISK);
    let keyed = env.from_elements(0..RECORDS).key_by(|_| ());
    let lengths = keyed.map_with_state("keep", |all: &mut Option<Vec<Item>>, n| {
        all.get_or_insert_default().push(Item(n));
        all.as_ref().map_or(0, Vec::len) as u64
    });
    let lengths = lengths.collect();
    run(env);
    assert_same(&lengths.take(), &Vec::from_iter(1..=RECORDS));
    assert!((1..5 * RECORDS).contains(&LOADED.load(Relaxed)), "{LOADED:?}");
}

#[test]
fn old_files_are_collected() {
    let (scratch, numbers) = (Scratch::new(), Numbers::default());
    let env = checkpointed(1, &scratch, MEMORY);
    counted(numbers.stream(&env), 10_000).discard();
    let job = start(env);
    numbers.read_up_to(10_000);
    let all = written(&job, &scratch);
    for turn in 11..100 {
        numbers.read_up_to(turn * 1_000);
        job.checkpoint().unwrap();
        assert!(bytes_under(scratch.path("state/segments")) < 5 * all);
    }
    cancel(job);
}

#[test]
fn broadcast_state_is_written_once_and_only_when_it_has_changed() {
    const RULES: u64 = 1_000;
    let (scratch, rules) = (Scratch::new(), Numbers::default());
    let env = checkpointed(8, &scratch, MEMORY);
    let ruled =
        env.from_elements([0_u8]).connect(rules.stream(&env).broadcast()).process("rules", |rt| {
            let state = rt.broadcast_state("rules")?;
            Ok(Both(
                mapping(|n: u8| n),
                each_rule(move |rule: u64, ctx, _| {
                    ctx.broadcast.get_mut(state).insert(rule, "x".repeat(10_000));
                    Ok(())
                }),
            ))
        });
    ruled.discard();
    let job = start(env);
    rules.read_up_to(RULES);
    assert!((10_000_000..10_100_000).contains(&written(&job, &scratch)));
    assert!(written(&job, &scratch) < 10_000);
    cancel(job);
}

#[test]
fn an_idle_job_takes_no_checkpoints_even_with_a_timer_pending() {
    let (scratch, numbers) = (Scratch::new(), Numbers::default());
    let env = checkpointed(2, &scratch, &[("execution.checkpointing.interval", "1ms")]);
    let seen = numbers.stream(&env).key_by(|&n| n).process("seen", |rt| {
        let seen =
            rt.value_state_with_ttl("seen", Ttl::processing_time(Duration::from_secs(3_600)))?;
        Ok(each_keyed(move |_: u64, ctx: &mut KeyedContext<u64>, _: &mut Collector<u8>| {
            ctx.state.get(seen)?.set(());
            Ok(())
        }))
    });
    seen.discard();
    let job = start(env);
    numbers.read_up_to(1);
    std::thread::sleep(Duration::from_millis(300));
    numbers.end_at(1);
    assert!(wait(job).unwrap().checkpoints() < 8);
}
