//! The examples answer each line as it is typed.

use crate::{launch, support::*};

/// A printed line, without the number of its instance.
fn unnumbered(line: String) -> String {
    let (prefix, record) = line.split_once("> ").unwrap();
    if prefix.starts_with("unmatched") { format!("unmatched> {record}") } else { record.to_owned() }
}

#[test]
fn rule_filter_follows_rules_from_a_second_socket() {
    let (data, rules) = (Server::new(), Server::new());
    let arguments = ["-p", "3", "--input", &data.url(), "--rules", &rules.url()];
    let mut job = launch("rule_filter", &arguments);
    let (mut data, mut rules) = (data.accept(), rules.accept());
    let mut answer = |line: &str| {
        data.send(format!("{line}\n"));
        unnumbered(job.line())
    };
    assert_eq!(answer("a cat"), "unmatched> a cat");
    rules.send("cat\r\n");
    wait_until("the rule applies", || answer("a cat") == "cat\ta cat");
    rules.send("dog\n");
    wait_until("the next rule applies", || answer("a dog") == "dog\ta dog");
    assert_eq!(answer("a cat"), "unmatched> a cat");
    drop(rules);
    assert_eq!(answer("hot dog"), "dog\thot dog");
    drop(data);
    assert!(job.finish().success().is_empty());
}

#[test]
fn rewards_follows_rules_from_a_second_socket() {
    let [orders, rules, output] = [(); 3].map(|()| Server::new());
    let (input, rules_url, output_url) = (orders.url(), rules.url(), output.url());
    let arguments = ["-p", "2", "--input", &input, "--rules", &rules_url, "--output", &output_url];
    let job = launch("rewards", &arguments);
    let (mut orders, mut rules, mut output) = (orders.accept(), rules.accept(), output.accept());

    // Nothing shows when a rule has arrived, so orders are repeated until one is rewarded.
    rules.send("tea 10\nprobe 0\n");
    std::thread::scope(|scope| {
        let first = scope.spawn(|| output.line().unwrap());
        wait_until("the rules apply", || {
            orders.send("0 Probe probe 1 1\n");
            first.is_finished()
        });
    });
    let mut reward = || std::iter::from_fn(|| output.line()).find(|line| line != "0 Probe");
    orders.send("1 Early tea 2 4.50\n1 Ada tea 1 1\n");
    assert_eq!(reward().unwrap(), "1 Ada");
    orders.send("1 Early tea 1 9.99\n1 Again tea 1 0.01\n");
    assert_eq!(reward().unwrap(), "1 Again");
    drop((orders, rules));
    assert_eq!(reward(), None);
    job.finish().success();
}

#[test]
fn standard_input_is_answered_line_by_line() {
    let mut job = launch("keyed_sum", &["-p", "2", "--input", "-"]);
    for sum in 1..=3 {
        job.send("ada 1\n");
        assert_eq!(unnumbered(job.line()), format!("ada {sum}"));
    }
    job.send("ada x\n");
    assert_says(job.finish().failure(), "failed at stdin:4: field 2, `x`");
}

#[test]
fn standard_input_is_read_to_its_end_where_the_job_needs_that() {
    for (example, mode, expected) in [
        ("word_count", "streaming", &["1 2", "ada 2"][..]),
        ("keyed_sum", "batch", &["ada 2"]),
        ("keyed_sum", "automatic", &["ada 1", "ada 2"]),
    ] {
        let mut job =
            launch(example, &["-p1", "--input=-", &format!("-Dexecution.runtime-mode={mode}")]);
        job.send("ada 1\nada 1\n");
        assert_eq!(sorted(job.finish().success()), expected, "{example} in {mode} mode");
    }
}
