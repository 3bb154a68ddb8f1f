//! An error in one process is that of all.

use std::{fs, thread, time::Duration};

use hurtig::{ErrorKind, prelude::*};
use serde::{Deserialize, Serialize};

use crate::support::*;

#[test]
fn all_report_the_first_bad_line_with_the_same_status() {
    for bad in [1, 7_000, 23_456] {
        let scratch = Scratch::new();
        let line = |n| if n >= bad && (n - bad) % 100 == 0 { "a x\n" } else { "a 1\n" };
        let (input, out) =
            (scratch.write("in", String::from_iter((1..40_000).map(line))), scratch.path("out"));
        let arguments = ["-p", "1", "--input", &input, "--output", &out];
        for ending in finish_all(Hosts::new(3).start_all(|_| command("keyed_sum", &arguments))) {
            assert_says(ending.failure(), &format!("in:{bad}: field 2, `x`: invalid digit"));
        }
        assert_eq!(scratch.names(), ["in"]);
    }
}

#[test]
fn all_hear_that_the_input_is_missing() {
    let processes =
        Hosts::new(3).start_all(|_| command("keyed_sum", &["--input", "/no/such/file"]));
    for ending in finish_all(processes) {
        assert_says(ending.failure(), "cannot read /no/such/file");
    }
}

#[test]
fn errors_and_panics_keep_their_operator_kind_and_cause() {
    let Some(member) = Member::current() else {
        for task in ["error", "panic", "opener", "close"] {
            let endings = finish_all(Member::start_all(&Hosts::new(3), task, &Scratch::new()));
            assert!(endings.iter().all(|own| own.code == Some(0)), "{endings:#?}");
        }
        return;
    };
    struct Fragile(String, bool);
    impl SinkFunction<u32> for Fragile {
        fn invoke(&mut self, n: u32, _: &mut Context) -> Result {
            assert!(!(self.1 && n == 500 && self.0 == "panic"), "the cause");
            if self.1 && n == 500 && self.0 == "error" { Err("the cause".into()) } else { Ok(()) }
        }

        fn close(&mut self, _: &mut Context) -> Result {
            if self.1 && self.0 == "close" { Err("the cause".into()) } else { Ok(()) }
        }
    }
    let (env, task) = (member.environment(1, &[]), member.task.clone());
    env.generate(|_, _| 0..1_000_u32).add_sink("fragile", move |rt| match rt.instance_index() {
        2 if task == "opener" => Err("the cause".into()),
        index => Ok(Fragile(task.clone(), index == 2)),
    });
    let error = failure(env);
    assert_eq!((error.kind(), error.operator()), (ErrorKind::Function, Some("fragile")));
    assert_says(error, "the cause; that was in process 2");
}

#[test]
fn a_failure_that_passes_is_restarted_in_all_and_one_that_repeats_is_not() {
    let Some(member) = Member::current() else {
        return ["passes", "repeats"]
            .into_iter()
            .for_each(|task| Member::run(2, task, &Scratch::new()));
    };
    let state = member.path("state");
    let settings = [
        ("execution.checkpointing.dir", &*state),
        ("restart-strategy.type", "fixed-delay"),
        ("restart-strategy.fixed-delay.delay", "0ms"),
        ("restart-strategy.fixed-delay.attempts", "5"),
    ];
    let (env, passes) = (member.environment(1, &settings), member.task == "passes");
    let numbers = env.generate(|index, _| (0..1_000).map(move |n| n * 2 + index));
    let numbers = numbers.process("flaky", move |rt| {
        let fails = rt.attempt() == 0 || !passes;
        Ok(each(move |n, _, out| if fails && n == 1_001 { Err("no".into()) } else { emit(out, n) }))
    });
    let numbers = numbers.collect();
    match outcome(env) {
        Ok(_) if passes => assert_same(&numbers.take_sorted(), &Vec::from_iter(0..2_000)),
        other => assert_says(other.unwrap_err(), "it failed there before the restart too"),
    }
}

#[test]
fn without_a_state_directory_a_lost_process_fails_the_job() {
    for lost in [0, 2, 5] {
        let server = Server::new();
        let hosts = Hosts::new(6);
        let mut processes = hosts.start_all(|_| {
            let mut command = command("keyed_sum", &["--input", &server.url()]);
            command.env("RUST_LOG", "info");
            command
        });
        let _input = server.accept();
        processes[0].wait_for_log("starts");
        // The others hear first, and hang up. Process 0 then finds all its connections for records closed.
        processes[0].signal("STOP");
        processes.remove(lost).kill();
        thread::sleep(Duration::from_millis(100));
        processes[0].signal("CONT");
        for ending in finish_all(processes) {
            assert_says(ending.failure(), &format!("lost process {lost} at {}", hosts.0[lost]));
        }
    }
}

#[test]
fn a_record_that_cannot_be_read_back_fails_the_job() {
    #[derive(Serialize, Deserialize)]
    struct Lopsided(#[serde(serialize_with = "as_text")] u32);
    fn as_text<S: serde::Serializer>(n: &u32, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(n)
    }
    let env = configured(2, &[("cluster.serialize-shuffles", "true")]);
    env.generate(|_, _| (0..10).map(Lopsided)).rebalance().discard();
    assert_says(failure(env), "expected u32");
}

#[test]
fn records_of_an_unknown_type_are_refused_with_the_remedy() {
    let plan = |rescales: bool| {
        let env = configured(2, &[("cluster.local-processes", "2")]);
        let lengths = env.from_elements(["a".to_owned()]).map(|text| text.len());
        let lengths = if rescales { lengths.rescale() } else { lengths };
        lengths.map(|length| length > 0).name("one").set_parallelism(1).discard();
        env.execution_plan()
    };
    assert_says(
        plan(false).unwrap_err(),
        "from `Map` to `one` must move between processes; call `rescale()`",
    );
    plan(true).unwrap();
}

#[test]
fn all_end_quietly_when_the_reader_of_one_goes_away() {
    let (scratch, hosts) = (Scratch::new(), Hosts::new(2));
    let input = scratch.write("in", String::from_iter((0..10_000).map(|key| format!("{key} 1\n"))));
    let command = || command("keyed_sum", &["-p", "1", "--input", &input]);
    let (_, unread) = std::io::pipe().unwrap();
    let first = Process::start_into(&mut hosts.join(command(), 0), unread);
    all_succeed(vec![first, hosts.start(command(), 1)]);
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_passed_on_is_an_error() {
    // In some of these, process 0 has nothing to print itself.
    for key in ["a", "b", "c", "d"] {
        let scratch = Scratch::new();
        let input = scratch.write("in", format!("{key} 1\n"));
        let mut command = command("keyed_sum", &["--processes", "3", "--input", &input]);
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let error = Process::start_into(&mut command, full).finish().failure();
        assert_says(error, "cannot write to standard output");
    }
}

#[test]
fn a_lost_process_costs_a_socket_its_last_lines_or_ends_the_job() {
    for strategy in ["exponential-delay", "none"] {
        let (scratch, server, hosts) = (Scratch::new(), Server::new(), Hosts::new(2));
        let (state, strategy) =
            (scratch.path("state"), format!("restart-strategy.type={strategy}"));
        let arguments =
            ["-p", "1", "--input", &server.url(), "--state-dir", &state, "-D", &strategy];
        let mut processes = hosts.start_all(|_| command("keyed_sum", &arguments));
        let mut input = server.accept();
        input.send("a 1\n");
        wait_until("there is a checkpoint", || {
            names(&state).iter().any(|own| own.starts_with("checkpoint-"))
        });
        processes.remove(1).kill();
        if strategy.ends_with("none") {
            assert_says(processes.remove(0).finish().failure(), "lost process 1");
        } else {
            processes.push(hosts.start(command("keyed_sum", &arguments), 1));
            processes[0].wait_for_log("since the last checkpoint may be lost");
        }
    }
}

#[test]
fn a_lost_process_fails_a_job_that_has_grouped_part_of_standard_input() {
    let Some(member) = Member::current() else {
        let (scratch, hosts) = (Scratch::new(), Hosts::new(3));
        let mut processes = Member::start_all(&hosts, "", &scratch);
        processes[0].send("1\n");
        wait_until("the line is read", || scratch.names().contains(&"read".to_owned()));
        processes.remove(2).kill();
        let _replacement = Member::start(&hosts, 2, "", &scratch);
        return drop(all_succeed(processes));
    };
    let env = member.environment(1, &[("execution.checkpointing.dir", &member.path("state"))]);
    let marker = member.path("read");
    let ones = env.read_stdin().try_map(move |_| Ok(fs::write(&marker, "").map(|()| 1)?));
    let sum = ones.key_by(|_| ()).grouped().reduce("sum", |a: u64, b| a + b).collect();
    assert_says(outcome(env).map(|_| sum.take()).unwrap_err(), "lost process 2");
}

#[test]
fn a_stop_that_cannot_take_its_savepoint_fails() {
    let (scratch, hosts) = (Scratch::new(), Hosts::new(3));
    let saves = format!("execution.checkpointing.savepoint-dir={}", scratch.path("saves"));
    let arguments = ["--state-dir", &scratch.path("state"), "-D", &saves];
    let mut processes =
        Vec::from([0, 1].map(|index| hosts.start(command("keyed_sum", &arguments), index)));
    processes[1].wait_for_log("waiting for process 0 to gather");
    processes[1].signal("TERM");
    for ending in finish_all(processes) {
        assert_says(ending.failure(), "stopped without a savepoint");
    }
}

#[test]
fn a_cluster_of_one_flag_runs_only_one_job() {
    if child_argument().is_none() {
        return drop(all_succeed(vec![Process::start(&mut this_test(""))]));
    }
    let job = || {
        let env = configured(2, &[("cluster.local-processes", "2")]);
        env.from_elements([1]).discard();
        outcome(env)
    };
    job().unwrap();
    assert_says(job().unwrap_err(), "can execute only one job");
}
