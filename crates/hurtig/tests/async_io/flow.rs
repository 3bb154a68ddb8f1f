//! Order, capacity, back-pressure and the ends of a job.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use hurtig::ErrorKind;

use crate::{
    service::{NEVER, Service, dawdle},
    support::*,
};

#[test]
fn a_file_keeps_its_order_for_each_key_through_two_look_ups() {
    let scratch = Scratch::new();
    let path = scratch.write("in", (0..5_000).map(|n| format!("{n}\n")).collect::<String>());
    for env in environments() {
        let mut numbers = env.read_text_file(&path).try_map(|line| Ok(line.parse::<u64>()?));
        for (seed, name) in [(1, "first"), (2, "second")] {
            numbers = numbers.async_ordered(NEVER).map(name, move |n| async move {
                dawdle(mix(seed, n)).await;
                Ok(n)
            });
        }
        let numbers = numbers.key_by(|n| n % 5).into_stream().collect();
        run(env);
        let by_key = |numbers| grouped(numbers, |n| n % 5);
        assert_same(&by_key(numbers.take()), &by_key((0..5_000).collect()));
    }
}

#[test]
fn a_slow_request_holds_later_ones_back_only_in_ordered_mode() {
    let (env, service) = (environment(2), Service::holding(|n| n == 1));
    let numbers = env.from_elements(0..50_i64);
    let ordered = numbers.clone().async_ordered(NEVER).apply("a", service.opener()).collect();
    let unordered = numbers.async_unordered(NEVER).capacity(2).apply("b", service.opener());
    let unordered = unordered.collect();
    let job = start(env);
    assert_eq!(sorted(next_records(&unordered, 49)), sorted((0..50).filter(|&n| n != 1)));
    assert_eq!(next_records(&ordered, 1), [0]);
    service.release();
    wait(job).unwrap();
    assert_eq!((unordered.take(), ordered.take_sorted()), (vec![1], (1..50).collect()));
}

#[test]
fn a_full_operator_pauses_its_own_sources_and_nothing_else() {
    let scratch = Scratch::new();
    let env = configured(2, &[("execution.checkpointing.dir", &scratch.path("state"))]);
    let (service, read) = (Service::holding(|_| true), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&read);
    let numbers = env.generate_endless(|_, _| 0_i64..).map(move |n| {
        counter.fetch_add(1, SeqCst);
        n
    });
    let answers = numbers.async_unordered(NEVER).capacity(7).apply("a", service.opener()).collect();
    let others = env.from_elements(0..20_000).collect();
    let job = start(env);
    service.await_requests(14);
    next_records(&others, 20_000);
    // Each checkpoint takes rounds, in which the sources must not be read.
    let after_checkpoints = || {
        (0..10).for_each(|_| _ = job.checkpoint().unwrap());
        read.load(SeqCst)
    };
    let paused_at = after_checkpoints();
    assert!(paused_at < 1_000, "{paused_at}");
    assert_eq!((after_checkpoints(), service.requests().len()), (paused_at, 14));

    service.hold(|n| n >= 2_000);
    next_records(&answers, 2_000);
    assert_eq!(service.most_open(), 14);
    assert_eq!(cancel(job).to_string(), "the job was cancelled");
    wait_until("the requests are dropped", || service.open() == 0);
}

#[test]
fn records_that_multiply_are_made_no_faster_than_they_are_answered() {
    let (env, service) = (environment(1), Service::holding(|_| true));
    let made = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&made);
    let numbers = env.from_elements([()]).flat_map(move |()| {
        let counter = Arc::clone(&counter);
        (0_i64..).inspect(move |_| _ = counter.fetch_add(1, SeqCst))
    });
    numbers.async_ordered(NEVER).apply("a", service.opener()).discard();
    let job = start(env);
    wait_until("the queue has filled", || made.load(SeqCst) > 150_000);
    service.hold(|n| n >= 100_000);
    service.await_requests(100_100);
    assert_eq!(cancel(job).kind(), ErrorKind::Cancelled);
    assert!(made.load(SeqCst) < 500_000);
}

#[test]
fn results_reach_a_union_with_an_endless_stream_after_their_own_input_has_ended() {
    let (env, service) = (environment(2), Service::holding(|_| true));
    let answers = env.from_elements(1..=3).async_ordered(NEVER).apply("a", service.opener());
    let (_keep, silent) = std::sync::mpsc::channel::<i64>();
    let all = answers.union(env.from_iter(silent)).collect();
    let job = start(env);
    service.await_requests(3);
    service.release();
    assert_eq!(sorted(next_records(&all, 3)), [1, 2, 3]);
    cancel(job);
}

#[test]
fn a_drain_waits_for_pending_requests() {
    let (env, service, scratch) = (environment(2), Service::holding(|_| true), Scratch::new());
    let numbers = env.generate_endless(|index, count| (index as i64..).step_by(count));
    let all = numbers.clone().collect();
    let answers = numbers.async_unordered(NEVER).apply("a", service.opener()).collect();
    let job = start(env);
    service.await_requests(200);
    std::thread::scope(|scope| {
        scope.spawn(|| service.release());
        job.drain_with_savepoint(scratch.path("")).unwrap();
    });
    wait(job).unwrap();
    assert_same(&answers.take_sorted(), &all.take_sorted());
}

#[test]
fn rules_and_variables_that_are_looked_up_still_come_before_the_data() {
    let env = environment(2);
    let slowly = |name| {
        env.from_elements([1, 2, 3_u64]).async_unordered(NEVER).map(name, |n| async move {
            tokio::time::sleep(std::time::Duration::from_millis(10 * n)).await;
            Ok(n)
        })
    };
    let variable = slowly("variable").into_broadcast_variable("all");
    let data = env.from_elements(0..100_i64).with_broadcast_variable(variable);
    let data = data.async_ordered(NEVER).apply("data", move |rt| {
        assert_eq!(rt.broadcast_variable(variable)?.len(), 3);
        Ok(Service::holding(|_| false))
    });
    let seen = data.connect(slowly("rules").broadcast()).process("count", |rt| {
        let rules = rt.broadcast_state::<u64, ()>("rules")?;
        Ok(Both(
            each(move |_, ctx, out| emit(out, ctx.broadcast.get(rules).len())),
            each_rule(move |rule, ctx, _| {
                ctx.broadcast.get_mut(rules).insert(rule, ());
                Ok(())
            }),
        ))
    });
    let seen = seen.collect();
    run(env);
    assert_eq!(seen.take(), [3; 100]);
}
