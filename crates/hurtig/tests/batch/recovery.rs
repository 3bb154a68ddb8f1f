//! Bounded operators in jobs with checkpoints.

use std::{thread, time::Duration};

use hurtig::{accumulator::LongCounter, prelude::*};

use crate::support::*;

#[test]
fn a_batch_job_that_is_killed_again_and_again_publishes_its_output_once() {
    let scratch = Scratch::new();
    let input = scratch
        .write("in", String::from_iter((0..4_000).map(|n| format!("{n} {}\n", n / 40 * 40))));
    let expected = sorted((0..4_000).map(|n| format!("{n} {}", n / 40 * 40)));
    for (layout, mode) in [("--processes=1", "batch"), ("--processes=2", "streaming")] {
        let (output, state) = (scratch.path(mode), scratch.path(&format!("{mode}-state")));
        let mode = format!("-Dexecution.runtime-mode={mode}");
        let flags =
            ["--input", &input, "--output", &output, "--state-dir", &state, "-p2", layout, &mode];
        for millis in (0..).map(|step| 5.0 * 1.4_f64.powi(step)) {
            let mut process = launch("connected_components", &flags);
            thread::sleep(Duration::from_millis(millis as u64));
            if process.has_ended() && process.finish().code == Some(0) {
                break;
            }
            assert!(millis < HANG.as_millis() as f64, "it never finishes");
        }
        assert_eq!(execute("connected_components", &flags).code, Some(0));
        assert_same(&sorted(committed_lines(&output)), &expected);
    }
}

#[test]
fn an_endless_job_takes_checkpoints_once_its_bounded_part_has_ended_and_does_not_redo_that() {
    let (scratch, server) = (Scratch::new(), Server::new());
    let attempt = |parallelism| {
        let env =
            configured(parallelism, &[("execution.checkpointing.dir", &scratch.path("state"))]);
        let (steps, last) = (env.counter("steps"), env.aggregator("last", LongCounter::new()));
        let counted = env.from_iter(0..1_000).count("count").iterate("add", 5, |own| {
            own.process("step", move |_| {
                Ok(each(move |n: u64, ctx, out| {
                    [steps, last.into()].into_iter().for_each(|own| ctx.accumulators.add(own, 1));
                    emit(out, n + 1)
                }))
            })
        });
        let lines = env.read_text(TextSource::socket(&server.address())).parse(fields::<(u64,)>);
        let sums = counted.union(lines.map(|own| own.0)).key_by(|_| ()).sum("sum", |n| n).collect();
        let job = start(env);
        let mut peer = server.accept();
        job.checkpoint().unwrap();
        peer.send("10\n");
        let mut last_sum = 0;
        wait_until("the line is added", || {
            last_sum = sums.take().pop().unwrap_or(last_sum);
            last_sum == 1_005 + 10 * (parallelism as u64 - 1)
        });
        job.stop_with_savepoint(scratch.path("saved")).unwrap();
        let result = wait(job).unwrap();
        assert_eq!([result.accumulator(steps), result.accumulator(last)], [5, 1]);
    };
    [2, 3, 4].into_iter().for_each(attempt);
}

#[test]
fn an_operator_that_has_let_go_of_its_records_refuses_new_input() {
    type Sum = fn(KeyedStream<(), u64>) -> Stream<u64>;
    let rolling: Sum = |numbers| numbers.sum("sum", |n| n);
    let grouped: Sum = |numbers| numbers.grouped().sum("sum", |n| n);
    for (first_mode, sum) in [("batch", rolling), ("streaming", grouped)] {
        let scratch = Scratch::new();
        let (input, more) = (scratch.write("in", "1\n2\n"), scratch.write("more", "4\n"));
        let attempt = |mode, has_more: bool| {
            let state_dir = ("execution.checkpointing.dir", &*scratch.path("state"));
            let env = configured(2, &[state_dir, ("execution.runtime-mode", mode)]);
            let read = |path: &str, name: &str| {
                let lines = env.read_text(TextSource::file(path).named(name));
                lines.parse(fields::<(u64,)>).map(|own| own.0)
            };
            let mut numbers = read(&input, "old");
            if has_more {
                numbers = numbers.union(read(&more, "new"));
            }
            let sums = sum(numbers.key_by(|_| ())).collect();
            outcome(env).map(|_| sums.take())
        };
        assert_eq!(attempt(first_mode, false).unwrap(), [3]);
        assert_eq!(attempt("streaming", false).unwrap(), [0_u64; 0]);
        for mode in ["streaming", "batch"] {
            assert_says(attempt(mode, true).unwrap_err(), "kept nothing of its earlier input");
        }
    }
}

#[test]
fn a_job_does_not_restart_into_a_total_of_what_an_iterator_has_left() {
    let env = restarting(2, &Scratch::new().path("state"));
    failing_once_at(env.from_iter(0..50_000_u64), vec![40_000]).count("count").discard();
    assert_eq!(failure(env).kind(), hurtig::ErrorKind::Function);
}
