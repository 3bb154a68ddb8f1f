//! Going on after a failure, in the same process and in the next.

use std::{
    fs, io,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use hurtig::{ErrorKind, prelude::*};

use crate::{
    BACKENDS,
    counting::{Ledger, Numbers, counted, counts},
    support::*,
};

fn checkpointed(parallelism: usize, scratch: &Scratch, settings: &[(&str, &str)]) -> Environment {
    let own = [
        ("execution.checkpointing.dir", &*scratch.path("state")),
        ("execution.checkpointing.interval", "1h"),
        ("restart-strategy.exponential-delay.initial-backoff", "1ms"),
    ];
    configured(parallelism, &[&own, settings].concat())
}

/// Passes the numbers on and counts them, also once in each opener. It fails where `fail` says so,
/// which is told the attempt.
fn failing(
    env: &Environment,
    numbers: Stream<u64>,
    fail: impl Fn(u32, u64) -> Result + Copy + Send + Sync + 'static,
) -> (Stream<u64>, Counter, Arc<AtomicU32>) {
    let (seen, attempts) = (env.counter("seen"), Arc::new(AtomicU32::new(0)));
    let own = Arc::clone(&attempts);
    let numbers = numbers.process("flaky", move |rt| {
        let attempt = rt.attempt();
        own.fetch_max(attempt + 1, SeqCst);
        rt.accumulators.add(seen, 1_000_000);
        Ok(each(move |n: u64, ctx, out| {
            fail(attempt, n)?;
            ctx.accumulators.add(seen, 1);
            out.collect(n);
            Ok(())
        }))
    });
    (numbers, seen, attempts)
}

fn unless(is_well: bool) -> Result {
    if is_well { Ok(()) } else { Err("no".into()) }
}

#[test]
fn output_and_accumulators_are_those_of_an_undisturbed_run() {
    for backend in BACKENDS {
        let (scratch, numbers, ledger) = (Scratch::new(), Numbers::default(), Ledger::new());
        let env = checkpointed(2, &scratch, backend);
        let (stream, seen, attempts) =
            failing(&env, numbers.stream(&env), |attempt, n| unless((attempt, n) != (0, 80)));
        counted(stream, 7).sink_to("ledger", ledger.clone());
        let job = start(env);
        numbers.read_up_to(60);
        wait_until("they are counted", || job.accumulator(seen) >= Some(2_000_060));
        assert_eq!((ledger.sorted(), job.accumulator(seen)), (vec![], Some(2_000_060)));
        assert_eq!(job.checkpoint().unwrap(), CheckpointId(1));
        assert_eq!(ledger.sorted(), counts(60, 7));
        numbers.end_at(100);
        assert_eq!(wait(job).unwrap().accumulator(seen), 2_000_100);
        assert_eq!((ledger.sorted(), attempts.load(SeqCst)), (counts(100, 7), 2));
    }
}

#[test]
fn many_failures_under_frequent_checkpoints_lose_and_repeat_nothing() {
    for backend in BACKENDS {
        let (scratch, ledger) = (Scratch::new(), Ledger::new());
        let env = checkpointed(
            3,
            &scratch,
            &[backend, &[("execution.checkpointing.interval", "1ms")]].concat(),
        );
        let fail = |attempt, n| unless(n != 1_500 * (u64::from(attempt) + 1));
        let (stream, seen, attempts) = failing(&env, Numbers::up_to(20_000).stream(&env), fail);
        counted(stream, 997).sink_to("ledger", ledger.clone());
        assert_eq!(run(env).accumulator(seen), 3_020_000);
        assert_same(&ledger.sorted(), &counts(20_000, 997));
        assert_eq!(attempts.load(SeqCst), 14);
    }
}

#[test]
fn a_failure_that_repeats_at_the_same_record_stops_the_job() {
    for is_shuffled in [false, true] {
        let scratch = Scratch::new();
        let env = checkpointed(2, &scratch, &[]);
        let numbers = env.from_elements(0..100);
        let numbers = if is_shuffled { numbers.key_by(|&n| n).into_stream() } else { numbers };
        let (stream, _, attempts) = failing(&env, numbers, |_, n| unless(n != 50));
        stream.discard();
        assert_says(failure(env), "no; it failed there before the restart too");
        assert_eq!(attempts.load(SeqCst), 2);
    }
}

#[test]
fn the_strategy_says_how_often_to_restart() {
    let attempts_with = |settings: &[(&str, &str)]| {
        let scratch = Scratch::new();
        let env = checkpointed(2, &scratch, settings);
        let refused = |_, _| Err(io::Error::from(io::ErrorKind::ConnectionRefused).into());
        let (stream, _, attempts) = failing(&env, Numbers::up_to(1).stream(&env), refused);
        stream.discard();
        assert_eq!(failure(env).kind(), ErrorKind::Io);
        attempts.load(SeqCst)
    };
    assert_eq!(attempts_with(&[("restart-strategy.type", "none")]), 1);
    let fixed = [
        ("restart-strategy.type", "fixed-delay"),
        ("restart-strategy.fixed-delay.attempts", "3"),
        ("restart-strategy.fixed-delay.delay", "1ms"),
    ];
    assert_eq!(attempts_with(&fixed), 4);
    assert_eq!(
        attempts_with(&[("restart-strategy.exponential-delay.attempts-before-reset-backoff", "5")]),
        6
    );
}

#[test]
fn nothing_restarts_by_default_if_that_could_lose_records_or_cannot_help() {
    let scratch = Scratch::new();
    let env = checkpointed(2, &scratch, &[]);
    let (stream, _, attempts) =
        failing(&env, env.from_iter(0..10), |attempt, _| unless(attempt > 0));
    stream.discard();
    assert_eq!((failure(env).kind(), attempts.load(SeqCst)), (ErrorKind::Function, 1));

    let env = checkpointed(2, &scratch, &[]);
    let opened =
        |_: &mut RuntimeContext| Ok(fs::read("/no/such/model").map(|_| mapping(|n: u64| n))?);
    Numbers::up_to(1).stream(&env).process("score", opened).discard();
    assert_eq!(failure(env).kind(), ErrorKind::Io);
}

#[test]
fn a_cancel_ends_the_wait_for_a_restart() {
    let scratch = Scratch::new();
    let env = checkpointed(
        2,
        &scratch,
        &[("restart-strategy.type", "fixed-delay"), ("restart-strategy.fixed-delay.delay", "1h")],
    );
    let numbers = Numbers::default();
    failing(&env, numbers.stream(&env), |_, _| unless(false)).0.discard();
    let job = start(env);
    numbers.read_up_to(1);
    assert!(!job.is_finished());
    job.cancel();
    assert!(wait(job).is_err());
}

#[test]
fn the_next_process_goes_on_at_any_parallelism_on_either_backend() {
    let (scratch, numbers, ledger) = (Scratch::new(), Numbers::default(), Ledger::new());
    for (turn, (parallelism, backend)) in (1..).zip([(2, 0), (200, 0), (3, 1), (1, 1), (2, 0)]) {
        let env = checkpointed(parallelism, &scratch, BACKENDS[backend]);
        counted(numbers.stream(&env), 500).sink_to("ledger", ledger.clone());
        let job = start(env);
        numbers.read_up_to(turn * 700);
        job.checkpoint().unwrap();
        numbers.read_up_to(turn * 700 + 9);
        cancel(job);
        assert_same(&ledger.sorted(), &counts(turn * 700, 500));
    }
    assert_eq!(names(scratch.path("state")), ["checkpoint-5", "segments"]);
}

#[test]
fn a_state_directory_has_one_job_and_a_damaged_checkpoint_no_stand_in() {
    let (scratch, numbers) = (Scratch::new(), Numbers::default());
    let job = || {
        let env = checkpointed(2, &scratch, &[("execution.checkpointing.num-retained", "2")]);
        counted(numbers.stream(&env), 3).discard();
        env
    };
    let first = start(job());
    for end in 1..=3 {
        numbers.read_up_to(end);
        first.checkpoint().unwrap();
    }
    assert_says(failure(job()), "another job is using");
    cancel(first);

    let before = (names(scratch.path("state")), names(scratch.path("state/segments")));
    assert_eq!(before.0, ["checkpoint-2", "checkpoint-3", "segments"]);
    scratch.write("state/checkpoint-3", "");
    assert_says(failure(job()), "checkpoint-3 is damaged");
    assert_eq!((names(scratch.path("state")), names(scratch.path("state/segments"))), before);
}

#[test]
fn a_checkpoint_that_cannot_be_written_leaves_its_output_to_the_next() {
    for tolerated in ["0", "1"] {
        let (scratch, numbers, ledger) = (Scratch::new(), Numbers::default(), Ledger::new());
        let env = checkpointed(
            2,
            &scratch,
            &[("execution.checkpointing.tolerable-failed-checkpoints", tolerated)],
        );
        counted(numbers.stream(&env), 7).sink_to("ledger", ledger.clone());
        let job = start(env);
        numbers.read_up_to(10);
        job.checkpoint().unwrap();
        numbers.read_up_to(20);
        let obstacle = scratch.path("state/.checkpoint-draft");
        fs::create_dir(&obstacle).unwrap();
        assert!(job.checkpoint().is_err());
        assert_eq!(ledger.sorted(), counts(10, 7));
        fs::remove_dir(obstacle).unwrap();
        numbers.end_at(30);
        wait(job).unwrap();
        assert_eq!(ledger.sorted(), counts(30, 7));
    }
}

#[test]
fn an_interval_without_a_state_directory_is_refused() {
    let env = configured(2, &[("execution.checkpointing.interval", "1s")]);
    env.from_elements([1]).discard();
    assert_says(failure(env), "--state-dir");
}
