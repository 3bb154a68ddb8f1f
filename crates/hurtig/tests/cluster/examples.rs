//! Every example gives the result of a single process.

use std::{collections::BTreeSet, path::Path};

use crate::support::*;

const LINES: u64 = 20_000;

type Line = fn(u64, &dyn Fn(u64) -> u64) -> String;

fn sentence(_: u64, random: &dyn Fn(u64) -> u64) -> String {
    format!("{} {}", ["hello", "rust", "error", "go"][random(4) as usize], random(300))
}

/// A key and a time, of which some are far out of order.
fn disorderly(n: u64, random: &dyn Fn(u64) -> u64) -> String {
    let behind = random(if random(20) == 0 { 400_000 } else { 4_000 });
    format!("{} {}", random(30), 1_000_000 + n * 1_000 - behind)
}

/// An example, and each of its inputs. Which rows of a join are late depends on timing, so those
/// have none.
const INPUTS: [(&str, &[(&str, Line)]); 18] = [
    ("accumulators", &[("--input", sentence)]),
    ("broadcast_variable", &[("--input", sentence), ("--words", |n, _| format!("go {}", n % 9))]),
    ("connected_components", &[("--input", |_, r| format!("{} {}", r(9_000), r(8_999)))]),
    ("distinct_users", &[("--input", |_, r| format!("g{} u{}", r(50), r(500)))]),
    (
        "distributed_cache",
        &[("--input", |_, r| format!("k{}", r(LINES))), ("--cache", |n, _| format!("k{n} v{n}"))],
    ),
    (
        "fraud_rules",
        &[
            ("--input", |_, r| {
                format!(r#"{{"account":"a{}","time":{},"amount":{}}}"#, r(19), r(3_000_000), r(90))
            }),
            ("--rules", |n, r| format!(r#"{{"id":"r{}","limit":{}}}"#, n % 3, r(100))),
        ],
    ),
    ("inactivity_alert", &[("--input", disorderly)]),
    ("k_means", &[]),
    ("keyed_sum", &[("--input", |_, r| format!("n{} {}", r(500), r(100)))]),
    (
        "order_payments",
        &[
            ("--input", |n, _| format!("{n} {} tea", n * 1_000)),
            ("--payments", |n, r| format!("{n} {} 1.50", n * 1_000 + r(900))),
        ],
    ),
    ("page_rank", &[]),
    (
        "rewards",
        &[
            ("--input", |n, r| format!("{} name{n} c{} 1 {}", r(200), r(4), r(30))),
            ("--rules", |_, r| format!("c{} {}", r(3), 50 + r(100))),
        ],
    ),
    ("rule_filter", &[("--input", sentence), ("--rules", |_, r| format!("error {}", r(3)))]),
    (
        "sensor_windows",
        &[("--input", |n, r| match n {
            0 => "Time;Note;Sensor;Temperature".to_owned(),
            _ => format!("{};\"two\nlines\";s{};{},5", r(3_000_000), r(20), r(90)),
        })],
    ),
    ("sessions", &[("--input", disorderly)]),
    ("temperature_jump", &[("--input", |_, r| format!("s{} {}", r(100), r(30)))]),
    (
        "timeout_join",
        &[
            ("--input", |n, _| format!("{n} {} ping", n * 1_000)),
            ("--replies", |n, r| format!("{} {} pong", n + r(2) * LINES, n * 1_000 + r(900))),
        ],
    ),
    ("word_count", &[("--input", sentence)]),
];

/// Sorted, and without the numbers of the instances.
fn plain(lines: Vec<String>) -> Vec<String> {
    sorted(lines.into_iter().map(|line| match line.split_once("> ") {
        Some((prefix, rest)) => {
            format!("{} {rest}", prefix.trim_end_matches(|own: char| !own.is_alphabetic()))
        }
        None => line,
    }))
}

#[test]
fn every_example_is_listed() {
    let files = names(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples"));
    let examples: Vec<_> = files.iter().filter_map(|file| file.strip_suffix(".rs")).collect();
    assert_eq!(examples, INPUTS.map(|(example, _)| example));
}

#[test]
fn three_processes_give_the_result_of_one() {
    // Those without inputs add floats up, and are compared with a model elsewhere.
    for (number, (example, inputs)) in
        INPUTS.into_iter().filter(|own| !own.1.is_empty()).enumerate()
    {
        let (scratch, mut arguments) = (Scratch::new(), Vec::new());
        for (flag, line) in inputs {
            let lines = (0..LINES).map(|n| line(n, &|below| mix(n, below) % below) + "\n");
            arguments.extend([flag.to_string(), scratch.write(flag, String::from_iter(lines))]);
        }
        let command = |workers: &str, output: &str| {
            let mut command = command(example, &["-p", workers, "--output", &scratch.path(output)]);
            command.args(&arguments);
            command
        };
        let alone = Process::start(&mut command("2", "one")).finish().success();
        let workers = ["1", "2"][number % 2];
        let mut printed =
            all_succeed(Hosts::new(3).start_all(|_| command(workers, "three"))).concat();
        if example == "accumulators" {
            assert_eq!(BTreeSet::from_iter(printed.drain(1..)), BTreeSet::from_iter(alone.clone()));
        }
        let [one, three] = ["one", "three"].map(|own| sorted(committed_lines(scratch.path(own))));
        assert!(one.len() > 100, "{example} has little output");
        println!("{example}");
        assert_same(&three, &one);
        assert_same(&plain(printed), &plain(alone));
    }
}

#[test]
fn one_flag_starts_a_cluster_that_prints_as_one() {
    for (example, _) in INPUTS {
        let local = execute(example, &["--processes", "3", "-p", "1"]);
        assert_eq!(local.code, Some(0), "{}", local.stderr);
        assert_eq!(plain(local.stdout), plain(execute(example, &["-p", "3"]).success()));
    }
}

#[test]
fn a_cluster_of_one_flag_reports_an_error_once() {
    let scratch = Scratch::new();
    let input = scratch.write("in", "a 1\n".repeat(10_000) + "b x\n");
    let error = execute("keyed_sum", &["--processes", "3", "--input", &input]).failure();
    assert_eq!(error.matches("in:10001").count(), 1, "{error}");
}

#[test]
fn dead_letters_have_their_line_numbers_in_every_process() {
    let scratch = Scratch::new();
    let line = |n: u64| if n.is_multiple_of(1_000) { "a x\n" } else { "a 1\n" };
    let input = scratch.write("in", String::from_iter((1..=50_000).map(line)));
    let [out, letters] = ["out", "letters"].map(|name| scratch.path(name));
    let arguments = ["-p", "1", "--input", &input, "--output", &out, "--dead-letters", &letters];
    all_succeed(Hosts::new(3).start_all(|_| command("keyed_sum", &arguments)));
    let number =
        |letter: &String| letter.split([':', '\t']).nth(1).unwrap().parse::<u64>().unwrap();
    let numbers = sorted(committed_lines(letters).iter().map(number));
    assert_eq!(numbers, Vec::from_iter((1..=50).map(|n| n * 1_000)));
}
