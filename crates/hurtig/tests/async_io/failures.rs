//! Errors, panics, timeouts, retries and mistakes.

use std::{io, time::Duration};

use hurtig::{AsyncStream, ErrorKind, prelude::*};

use crate::{
    service::{NEVER, Service},
    support::*,
};

const SHORT: Duration = Duration::from_millis(20);

#[test]
fn an_error_or_a_panic_names_the_operator_and_the_record() {
    for (waits, panics) in [(false, false), (true, false), (false, true), (true, true)] {
        let env = environment(2);
        let looked_up = env.from_elements(1..100).async_ordered(NEVER);
        let looked_up = looked_up.map("find", move |n| async move {
            if waits {
                tokio::task::yield_now().await;
            }
            assert!(n < 7 || !panics, "no {n}");
            if n < 7 { Ok(n) } else { Err(format!("no {n}").into()) }
        });
        looked_up.discard();
        let problem = if panics { "panicked: no 7" } else { "no 7" };
        let expected = format!("operator `find` failed at collection:7: {problem}");
        assert_eq!(failure(env).to_string(), expected);
    }
}

#[test]
fn a_timeout_fails_the_job_unless_there_is_a_substitute() {
    let (env, service) = (environment(1), Service::holding(|n| n == 2));
    env.from_elements(1..=3).async_ordered(SHORT).apply("find", service.opener()).discard();
    let error = failure(env);
    assert_eq!(error.kind(), ErrorKind::Io);
    assert_says(error, "`find` failed at collection:2: the request timed out after 20ms");

    let env = environment(1);
    let answers = env.from_elements(1..=3).async_ordered(SHORT).on_timeout(|&n| Ok([-n, -n]));
    let answers = answers.apply("find", service.opener()).collect();
    run(env);
    assert_eq!((answers.take(), service.open()), (vec![1, -2, -2, 3], 0));
}

#[test]
fn the_timeout_covers_all_attempts_and_tells_of_the_last_error() {
    let env = environment(1);
    let retried = env.from_elements([1]).async_ordered::<()>(SHORT).retry(Retry::fixed(1, NEVER));
    retried.map("find", |_| async { Err("busy".into()) }).discard();
    assert_says(failure(env), "timed out after 20ms, and had failed: busy");
}

#[test]
fn retries_follow_their_tests_and_what_still_fails_is_a_dead_letter() {
    let (env, log) = (environment(2), Log::default());
    let (letters, attempts) = (env.side_output("letters"), log.clone());
    let answers = env
        .from_elements(["flaky", "down", "refused", "late", "absent", "fine"].map(String::from))
        .async_ordered(NEVER)
        .retry(Retry::exponential(3, Duration::from_millis(1), SHORT))
        .retry_if_error(|error| error.is::<io::Error>())
        .retry_if_result(<[String]>::is_empty)
        .dead_letters_to(letters)
        .flat_map("find", move |word| {
            attempts.add(&word);
            let attempt = attempts.count(&word);
            async move {
                match (&*word, attempt) {
                    ("flaky", 1 | 2) | ("down", _) => Err(io::Error::other("reset").into()),
                    ("refused", _) => Err("not allowed".into()),
                    ("late", 1) | ("absent", _) => Ok(None),
                    _ => Ok(Some(word)),
                }
            }
        });
    let letters = answers.side_output(letters).map(|letter| letter.to_string()).collect();
    let answers = answers.collect();
    run(env);
    assert_eq!(answers.take_sorted(), ["fine", "flaky", "late"]);
    let expected = ["collection:2\treset\tdown", "collection:3\tnot allowed\trefused"];
    assert_eq!(letters.take_sorted(), expected);
    let counts = ["flaky", "down", "refused", "late", "absent", "fine"].map(|word| log.count(word));
    assert_eq!(counts, [3, 4, 1, 2, 4, 1]);
}

#[test]
fn a_timeout_is_a_dead_letter_and_a_panic_is_neither_that_nor_retried() {
    let (env, service) = (environment(1), Service::holding(|_| true));
    let letters = env.side_output("letters");
    let answers = env.from_elements([5]).async_unordered(SHORT).dead_letters_to(letters);
    let letters = answers.apply("find", service.opener()).side_output(letters).collect();
    run(env);
    assert_eq!(letters.take()[0].to_string(), "collection:1\tthe request timed out after 20ms\t5");

    let env = environment(1);
    let letters = env.side_output("letters");
    let answers = env.from_elements([5]).async_ordered::<()>(NEVER).retry(Retry::fixed(1, NEVER));
    let answers = answers.dead_letters_to(letters).map("find", |_| async { panic!("bug") });
    answers.side_output(letters).discard();
    assert_says(failure(env), "panicked: bug");
}

#[test]
fn mistakes_are_refused_before_any_request() {
    let service = Service::holding(|_| false);
    let find = |stream: AsyncStream<i64, i64>| stream.apply("find", service.opener());
    let timed = |stream: Stream<i64>| {
        stream.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&n| n)
    };
    let refuses = |build: &dyn Fn(Stream<i64>) -> Stream<i64>, problem| {
        let env = environment(2);
        build(env.from_elements([1])).discard();
        let error = failure(env);
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert_says(&error, problem);
        assert_says(&error, "failures.rs, line");
    };
    refuses(&|own| find(own.async_ordered(NEVER).capacity(0)), "capacity of at least 1");
    refuses(&|own| find(own.async_ordered(Duration::ZERO)), "timeout above zero");
    refuses(&|own| find(own.async_ordered(NEVER).retry_if_error(|_| true)), "call `retry` too");
    refuses(&|own| find(own.async_ordered(NEVER)).set_parallelism(2), "`key_by` or `rebalance`");
    refuses(&|own| find(find(own.async_ordered(NEVER)).async_ordered(NEVER)), "already named");
    refuses(&|own| timed(find(own.async_unordered(NEVER))), "assign timestamps before it");
    refuses(&|own| timed(own.clone().union(find(own.async_ordered(NEVER)))), "before it");
    assert_eq!(service.requests(), [0; 0]);
}
