//! The generated workloads give the results that `bench/README.md` states, and the plain versions
//! those of the tuned ones.

use std::{fs, process::Command};

const TUNED: &str = env!("CARGO_BIN_EXE_hurtig-bench");
const PLAIN: &str = env!("CARGO_BIN_EXE_hurtig-plain");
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
    let line = result_line(TUNED, words);
    assert!(line.contains(expected), "{words:?}: expected {expected}, got {line}");
}

/// Without the seconds.
fn result_line(program: &str, words: &[&str]) -> String {
    let run = Command::new(program).args(words).output().expect("a runnable program");
    assert!(run.status.success(), "{words:?}: {}", String::from_utf8_lossy(&run.stderr));
    let line = String::from_utf8_lossy(&run.stdout);
    line.split_once(r#""seconds""#).expect("a result line").0.to_owned()
}

fn check_plain(words: &[&str]) {
    let tuned = result_line(TUNED, words);
    assert!(!tuned.contains(r#""outputs":0,"#), "{tuned}");
    assert_eq!(result_line(PLAIN, words), tuned);
    assert_eq!(result_line(PLAIN, &[&["text-keys"], words].concat()), tuned);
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

#[test]
fn plain_generated_workloads() {
    // A key times out only after 200,000 records.
    let sizes = [
        ("250000", &["timeout", "session"][..]),
        ("50000", &["temp-jump", "temp-jump-wide", "tumble", "slide", "interval-join", "co-join"]),
    ];
    for (records, workloads) in sizes {
        for workload in workloads {
            check_plain(&[workload, "--records", records, "--parallelism", "3"]);
        }
    }
}

#[test]
fn plain_text_workloads() {
    // Each split has keys of its own, in place of the `#`.
    let inputs = [
        ("keyed-sum", "ann# 5\nbo# 7\nann# 11\n"),
        ("rewards", "# ann café 2 30\n# ann toys 9 90\n# ann café 1 40\n# ann café 1 99\n"),
        ("filter-count", "trust me #\nnot this\nzig and rust\n"),
    ];
    for (workload, lines) in inputs {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
        write("rules.txt", "café 100\n");
        write("words.txt", "rust\nzig\n");
        for split in 0..8 {
            write(&format!("part-{split}.txt"), &lines.replace('#', &split.to_string()));
        }
        check_plain(&[workload, "--input", folder.path().to_str().unwrap(), "--parallelism", "3"]);
    }
}
