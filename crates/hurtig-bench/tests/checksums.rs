//! The generated workloads give the results that `bench/README.md` states.

use std::process::Command;

const CONTRACT: &str = include_str!("../../../bench/README.md");

/// The table there has `workload`, its default size, and the outputs and checksum of this run.
fn check(workload: &str, records: &str) {
    let start = format!("| `{workload}` |");
    let row = CONTRACT.lines().find(|line| line.starts_with(&start)).expect("a row");
    let cells: Vec<_> = row.split('|').map(|cell| cell.replace([' ', ',', '`'], "")).collect();
    let expected = format!(r#""outputs":{},"checksum":"{}""#, cells[3], cells[4]);
    expect(&[workload, "--records", records, "--parallelism", "3"], &expected);
}

fn expect(words: &[&str], expected: &str) {
    let run = Command::new(env!("CARGO_BIN_EXE_hurtig-bench"))
        .args(words)
        .output()
        .expect("a runnable program");
    let (line, errors) =
        (String::from_utf8_lossy(&run.stdout), String::from_utf8_lossy(&run.stderr));
    assert!(line.contains(expected), "{words:?}: expected {expected}, got {line}{errors}");
}

#[test]
fn workloads_without_time() {
    check("startup", "3");
    ["temp-jump", "temp-jump-wide", "co-join"].iter().for_each(|name| check(name, "2000000"));
}

#[test]
fn workloads_in_event_time() {
    for workload in ["timeout", "tumble", "slide", "session", "interval-join"] {
        check(workload, "2000000");
    }
}

#[test]
fn batch_workloads() {
    for workload in ["join", "k-means", "page-rank", "connected-components"] {
        check(workload, "100000");
    }
}

#[test]
fn the_jobs_that_measure_limits_output_their_right_results() {
    let jobs = [
        ("empty-bulk", "50", 1),
        ("empty-delta", "50", 1),
        ("spilled-groups", "64000", 4000),
        ("spilled-reduce", "64000", 64000),
    ];
    for (job, records, outputs) in jobs {
        let words = [job, "--records", records, "--parallelism", "2", "--memory-mb", "1"];
        expect(&words, &format!(r#""outputs":{outputs},"#));
    }
}
