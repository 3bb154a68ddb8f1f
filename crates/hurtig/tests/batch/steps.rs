//! Iterations together with the rest of the engine.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use hurtig::{accumulator::LongCounter, prelude::*, testing::TestDriver};
use proptest::{prelude::*, sample::select};

use crate::support::*;

const COUNT: u64 = 1_500;

/// Has a side output, keyed state, a variable, and operators with these parallelisms.
fn stir(env: &Environment, name: &str, input: Stream<u64>, widths: [usize; 3]) -> Stream<u64> {
    let (odd, part) = (env.side_output::<u64>(name), |part| format!("{name} {part}"));
    input.iterate(name, 3, |numbers| {
        let least = numbers.clone().grouped_all().min(&part("min"), |n| n);
        let least = least.into_broadcast_variable_with(&part("least"), |all| Ok(all[0]));
        let numbers = numbers.rescale().process(&part("split"), move |_| {
            Ok(each(move |n: u64, ctx, out| {
                if n % 2 == 1 {
                    ctx.side_outputs.collect(odd, n + 2)
                } else {
                    out.collect(n + 4)
                }
                Ok(())
            }))
        });
        let numbers = numbers.set_parallelism(widths[0]);
        let numbers = numbers.side_output(odd).union(numbers).key_by(|n| *n);
        let numbers = numbers.map_with_state(&part("seen"), |seen: &mut Option<()>, n| {
            n + 1_000_000 * u64::from(seen.replace(()).is_some())
        });
        let numbers = numbers.set_parallelism(widths[1]).with_broadcast_variable(least);
        let numbers = numbers.process(&part("add"), move |rt| {
            let least = *rt.broadcast_variable(least)?;
            Ok(mapping(move |n: u64| n + 2 * least))
        });
        numbers.set_parallelism(widths[2])
    })
}

fn stirred(mut numbers: Vec<u64>) -> Vec<u64> {
    for _ in 0..3 {
        let least = *numbers.iter().min().unwrap();
        numbers.iter_mut().for_each(|n| *n += 4 - *n % 2 * 2 + 2 * least);
    }
    numbers
}

/// Two side by side. One's result is a variable of a third, and the other's is its join's table.
fn check_three(env: Environment, widths: [usize; 3]) {
    let numbers = env.from_iter(0..COUNT);
    let sum = stir(&env, "a", numbers.clone(), widths);
    let sum = sum.into_broadcast_variable_with("sum", |all| Ok(all.iter().sum::<u64>()));
    let table = stir(&env, "b", env.from_iter(1..COUNT), widths).key_by(|n| *n);
    let start = env.from_iter(0..COUNT).map(|n| (n, 0_u64)).key_by(|own| own.0);
    let result = start.iterate_delta("c", numbers, 2, |solution, work| {
        let found = work.clone().key_by(|n| *n).equi_join(table.clone()).inner("find", |n, _| *n);
        let found = found.set_parallelism(widths[0]).with_broadcast_variable(sum);
        let found = found.process("offer", move |rt| {
            let sum = *rt.broadcast_variable(sum)?;
            Ok(mapping(move |n: u64| (n, sum)))
        });
        let add = |(n, sum), own: Option<&(u64, u64)>| own.map(|own| (n, own.1 + sum));
        (found.key_by(|own| own.0).join_solution("add", solution, add), work)
    });
    let result = result.collect();
    run(env);
    let (sum, table) = (stirred((0..COUNT).collect()), stirred((1..COUNT).collect()));
    let sum: u64 = sum.iter().sum();
    let model = (0..COUNT).map(|n| (n, 2 * sum * u64::from(table.contains(&n))));
    assert_same(&result.take_sorted(), &Vec::from_iter(model));
}

#[test]
fn iterations_feed_each_other_whatever_their_operators_widths_mode_and_backend() {
    if let Some(member) = Member::current() {
        return check_three(member.environment(1, &[]), [3, 1, 5]);
    }
    let settings = select(vec![
        ("execution.runtime-mode", "batch"),
        ("state.backend.type", "disk"),
        ("pipeline.operator-chaining.enabled", "false"),
        ("taskmanager.memory.managed.size", "64kb"),
    ]);
    let cases = (1..4_usize, [1..5_usize, 1..5, 1..5], settings.clone(), settings);
    for_random(6, cases.boxed(), |(parallelism, widths, a, b)| {
        check_three(configured(parallelism, &[a, b]), widths);
    });
    Member::run(2, "", &Scratch::new());
}

#[test]
fn a_restart_in_the_middle_begins_again_and_counts_once() {
    let scratch = Scratch::new();
    let env = restarting(3, &scratch.path("state"));
    let (seen, last) = (env.counter("seen"), env.aggregator("last", LongCounter::new()));
    let has_failed = Arc::new(AtomicBool::new(false));
    let start = env.from_elements(0..50_u64).map(|n| (n, 0)).key_by(|own| own.0);
    let result = start.iterate_delta("count", env.from_elements(0..50_u64), 6, |solution, work| {
        let has_failed = Arc::clone(&has_failed);
        let work = work.process("fail", move |rt| {
            if rt.superstep()?.number() == 4 && !has_failed.swap(true, SeqCst) {
                return Err("once".into());
            }
            Ok(each(move |n: u64, ctx, out| {
                [seen, last.into()].into_iter().for_each(|own| ctx.accumulators.add(own, 1));
                emit(out, n)
            }))
        });
        let add = |n, own: Option<&(u64, u8)>| own.map(|own| (n, own.1 + 1));
        (work.clone().key_by(|n| *n).join_solution("add", solution, add), work)
    });
    let result = result.collect();
    let job = run(env);
    assert!(has_failed.load(SeqCst));
    assert_same(&result.take_sorted(), &Vec::from_iter((0..50).map(|n| (n, 6))));
    assert_eq!([job.accumulator(seen), job.accumulator(last)], [300, 50]);
}

#[test]
fn the_test_driver_waits_for_all_supersteps() {
    let driver = TestDriver::new();
    let counted = driver
        .env()
        .from_elements([0])
        .iterate("count", 300, |own| own.map(|n| n + 1).rebalance().map(|n| n));
    let (_input, endless) = driver.endless_input::<u32>("endless");
    let output = driver.output(counted.union(endless));
    assert_eq!(driver.start().unwrap().take(&output).unwrap(), [300]);
}

#[test]
fn a_stop_waits_for_an_iteration_whose_result_is_a_variable_after_the_restore_too() {
    let (scratch, server) = (Scratch::new(), Server::new());
    let build = || {
        let env = configured(2, &[("execution.checkpointing.dir", &scratch.path("state"))]);
        let start = env.from_elements([(0, 0)]).key_by(|own: &(u8, u32)| own.0);
        let result = start.iterate_delta("count", env.from_elements([0]), 200, |solution, work| {
            let add = |key, own: Option<&(u8, u32)>| own.map(|own| (key, own.1 + 1));
            (work.clone().key_by(|key: &u8| *key).join_solution("add", solution, add), work)
        });
        let (result, log) = (result.into_broadcast_variable("result"), Log::default());
        let (lines, own) = (env.read_text(TextSource::socket(&server.address())), log.clone());
        let reader = lines.lines().with_broadcast_variable(result).process("read", move |rt| {
            own.add(format!("{:?}", rt.broadcast_variable(result)?));
            Ok(mapping(|line: String| line))
        });
        reader.discard();
        (env, log)
    };
    for _ in 0..2 {
        let (env, log) = build();
        let job = start(env);
        job.stop_with_savepoint(scratch.path("saved")).unwrap();
        wait(job).unwrap();
        assert_eq!(log.events(), ["[(0, 200)]"; 2]);
    }
    let report = build().0.dry_run().unwrap();
    assert_eq!((report.new, report.orphaned), (vec![], vec![]));
}
