//! Who may join a cluster, and what the others are told.

use std::{io::Write, net::TcpStream, process::Command};

use crate::support::*;

fn sum(arguments: &[&str]) -> Command {
    let mut command = command("keyed_sum", arguments);
    command.args((!arguments.contains(&"-p")).then_some(["-p", "1"]).into_iter().flatten());
    command
}

#[track_caller]
fn assert_sample_is_summed(processes: Vec<Process>) {
    assert_eq!(all_succeed(processes).concat().len(), 5);
}

#[test]
fn a_cluster_needs_a_long_secret() {
    for index in [0, 1] {
        let mut command = Hosts::new(2).join(sum(&[]), index);
        let error = Process::start(command.env_remove(SECRET_VARIABLE)).finish().failure();
        assert_says(error, "HURTIG_CLUSTER_SECRET is not set");
        let error = Process::start(command.env(SECRET_VARIABLE, "hunter2")).finish().failure();
        assert_says(&error, "fewer than 16 characters");
        assert!(!error.contains("hunter2"));
    }
}

#[test]
fn a_wrong_secret_is_refused_and_harms_nothing() {
    let hosts = Hosts::new(2);
    let mut first = hosts.start(sum(&[]), 0);
    let mut wrong = hosts.join(sum(&[]), 1);
    let error = Process::start(wrong.env(SECRET_VARIABLE, "x".repeat(32))).finish().failure();
    assert_says(error, &format!("process 0 at {} has another HURTIG_CLUSTER_SECRET", hosts.0[0]));
    first.wait_for_log("it has another HURTIG_CLUSTER_SECRET");
    assert_sample_is_summed(vec![first, hosts.start(sum(&[]), 1)]);
}

#[test]
fn processes_start_in_any_order_and_say_whom_they_wait_for() {
    let hosts = Hosts::new(3);
    let mut last = hosts.start(sum(&[]), 2);
    last.wait_for_log(&format!("waiting for process 0 at {}", hosts.0[0]));
    let mut first = hosts.start(sum(&[]), 0);
    first.wait_for_log(&format!("waiting for process 1 at {}", hosts.0[1]));
    assert_sample_is_summed(vec![first, hosts.start(sum(&[]), 1), last]);
}

#[test]
fn a_mismatch_is_an_error_on_both_sides() {
    for (other, problem) in [
        (sum(&["-p", "2"]), "process 0 has 2 workers, and process 1 has 4 workers"),
        (command("distinct_users", &["-p", "1"]), "the job's plan differs"),
        (sum(&["--output", "-"]), "process 1 has the flag `--output`"),
        (sum(&["-D", "pipeline.global-job-parameters.a=b"]), "job parameters"),
    ] {
        let hosts = Hosts::new(2);
        for ending in finish_all(vec![hosts.start(sum(&[]), 0), hosts.start(other, 1)]) {
            assert_says(ending.failure(), problem);
        }
    }
    let three = Hosts::new(3);
    let two = Hosts(three.0[..2].to_vec());
    for ending in finish_all(vec![two.start(sum(&[]), 0), three.start(sum(&[]), 1)]) {
        assert_says(ending.failure(), "process 0 has 2 hosts, and process 1 has 3");
    }
}

#[test]
fn probes_and_stray_bytes_are_turned_away() {
    let hosts = Hosts::new(3);
    let mut processes = vec![hosts.start(sum(&[]), 0), hosts.start(sum(&[]), 1)];
    processes[0].wait_for_log("waiting for");
    processes[1].wait_for_log("waiting for");
    let mut silent = Vec::new();
    for address in &hosts.0[..2] {
        let random: Vec<_> = (0..100_000).map(|n| mix(n, 0) as u8).collect();
        for bytes in [&b""[..], b"GET / HTTP/1.1\r\n\r\n", &[0; 8], &[22, 3, 1, 0, 9, 1], &random] {
            // It may hang up before it has read all.
            TcpStream::connect(address).unwrap().write_all(bytes).ok();
        }
        silent.extend((0..200).map(|_| TcpStream::connect(address).unwrap()));
    }
    processes.push(hosts.start(sum(&[]), 2));
    assert_sample_is_summed(processes);
}

#[test]
fn a_running_job_ignores_callers_that_do_not_belong() {
    let (server, hosts) = (Server::new(), Hosts::new(2));
    let live = || sum(&["--input", &server.url()]);
    let mut processes = hosts.start_all(|_| live());
    let mut input = server.accept();
    input.send("a 1\n");

    let elsewhere = Hosts(vec![hosts.0[0].clone(), Hosts::new(1).0.remove(0)]);
    let error = elsewhere.start(sum(&[]), 1).finish().failure();
    assert_says(error, "the job's plan differs");
    processes[0].wait_for_log("the job's plan differs");
    let mut twin = elsewhere.start(live(), 1);
    twin.wait_for_log("has another process with this index");
    twin.kill();

    input.send("a 2\n");
    drop(input);
    let printed = all_succeed(processes).concat();
    assert_eq!(Vec::from_iter(printed.iter().map(|line| &line[3..])), ["a 1", "a 3"]);
}

#[test]
fn flags_that_do_not_fit_together_are_refused() {
    for (arguments, problem) in [
        (&["--hosts", "a:1,b:1"][..], "`--hosts` needs `--process-index`"),
        (&["--process-index", "0"], "`--process-index` needs `--hosts`"),
        (&["--hosts", "a:1,b:1", "--process-index", "2"], "there is no process 2 among 2 hosts"),
        (&["--hosts", "a:1,b", "--process-index", "0"], "`b` is not a `host:port`"),
        (&["--hosts", "a:1, a:1", "--process-index", "0"], "`a:1` is listed twice"),
        (&["--hosts", "a:1,b:1", "--processes", "2"], "`--processes` goes with neither"),
        (&["--processes", "3", "-p", "100"], "3 processes of 100 workers are more than 256"),
    ] {
        assert_says(execute("keyed_sum", arguments).failure(), problem);
    }
}

#[test]
fn a_port_that_is_taken_is_named() {
    let server = Server::new();
    let hosts = Hosts(vec![server.address(), Hosts::new(1).0.remove(0)]);
    let error = hosts.start(sum(&[]), 0).finish().failure();
    assert_says(error, &format!("process 0 cannot listen on {}", server.address()));
}

#[test]
fn the_jobs_own_flags_must_agree_except_for_cached_files() {
    let hosts = Hosts::new(2);
    let sessions = |index: usize, compares: &str| {
        let setting = format!("cluster.compare-flags={compares}");
        command("sessions", &["-p", "1", "--gap", ["30", "31"][index], "-D", &setting])
    };
    for ending in finish_all(hosts.start_all(|index| sessions(index, "true"))) {
        assert_says(ending.failure(), "the flag `--gap`");
    }
    all_succeed(hosts.start_all(|index| sessions(index, "false")));

    let scratch = Scratch::new();
    let files = [scratch.write("cache", "no A\nde B\n"), scratch.path("missing")];
    let cached =
        |index: usize| command("distributed_cache", &["-p", "1", "--cache", &files[index]]);
    assert_eq!(all_succeed(hosts.start_all(cached)).concat().len(), 3);
}

#[test]
fn ctrl_c_on_any_process_ends_all_that_wait() {
    for signalled in [0, 1] {
        let (scratch, hosts) = (Scratch::new(), Hosts::new(3));
        let start = |index| hosts.start(sum(&["--state-dir", &scratch.path("state")]), index);
        let mut processes = vec![start(0), start(1)];
        processes[1].wait_for_log("waiting for process 0 to gather");
        processes[signalled].signal("INT");
        all_succeed(processes);
    }
}
