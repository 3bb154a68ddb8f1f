//! Each example without any input of the user's.

use crate::{execute, support::*};

pub(crate) const SAMPLES: [(&str, &[&str]); 18] = [
    ("accumulators", &["hello flink", "hello rust", "goodbye jvm", "hello-lines: 2"]),
    ("broadcast_variable", &["we write rust", "she writes swift"]),
    ("connected_components", &["1 1", "2 1", "3 1", "4 4", "5 4", "6 6"]),
    ("distinct_users", &["shop 1", "shop 2", "blog 1", "shop 2", "shop 3"]),
    ("distributed_cache", &["no Norway", "de Germany", "no Norway"]),
    ("fraud_rules", &["large ada 1772366400000 2 1050.50", "watched bo 1772366400000 2 120.30"]),
    ("inactivity_alert", &["fan 10000", "fan 90000", "late> fan 20000", "pump 100000"]),
    ("k_means", &["0 0.333333 0.333333 3", "1 8.666667 8.666667 3", "2 0.500000 8.500000 2"]),
    ("keyed_sum", &["ada 1", "bo 10", "ada 3", "ada 6", "bo 30"]),
    ("order_payments", &["1 kettle 24.90 30000", "3 sofa 200.00 60000", "3 sofa 199.00 120000"]),
    (
        "page_rank",
        &["1 0.170717550", "2 0.315827467", "3 0.251954732", "4 0.063636789", "5 0.197863462"],
    ),
    ("rewards", &["1 Ada", "2 Bo"]),
    ("rule_filter", &["error\tdisk error on a", "unmatched> all is well", "error\terror 42 on b"]),
    ("sensor_windows", &["boiler 1772366400000 2 36.25", "freezer 1772366460000 1 -18"]),
    (
        "sessions",
        &[
            "ada 0 20000 3",
            "bo 10000 10000 1",
            "ada 100000 100000 1",
            "bo 110000 110000 1",
            "late> bo 15000",
        ],
    ),
    ("temperature_jump", &["boiler 36 50", "freezer -18 -7.5"]),
    (
        "timeout_join",
        &[
            "a ping pong",
            "unanswered> b 2000 hello",
            "unanswered> c 3000 anyone",
            "unasked> d 4000 surprise",
            "unasked> b 30000 sorry",
        ],
    ),
    ("word_count", &["be 2", "is 1", "not 1", "or 1", "question 1", "that 1", "the 1", "to 2"]),
];

#[test]
fn every_example_runs_on_its_sample() {
    for (example, expected) in SAMPLES {
        let printed = execute(example, &["-p", "1"]).success();
        assert_eq!(sorted(printed), sorted(expected.iter().copied()), "{example}");
        assert_eq!(execute(example, &[]).success().len(), expected.len(), "{example}");
    }
}

#[test]
fn several_instances_print_their_number() {
    let printed = execute("rule_filter", &["-p", "3"]).success();
    let without_number = |line: &String| line.replacen(['1', '2', '3'], "N", 1);
    assert_eq!(
        sorted(printed.iter().map(without_number)),
        ["N> error\tdisk error on a", "N> error\terror 42 on b", "unmatched:N> all is well"]
    );
}

#[test]
fn decimals_are_exact() {
    let scratch = Scratch::new();
    let readings = scratch.write("readings", "a 10.1\na 20.1\na 30.11\n");
    let jumps = execute("temperature_jump", &["-p", "1", "--input", &readings]);
    assert_eq!(jumps.success(), ["a 20.1 30.11"]);

    let orders = scratch.write("orders", "1 Ada tea 1 0.7\n1 Ada tea 1 0.1\n");
    let rules = scratch.write("rules", "tea 0.8\n");
    let rewards = execute("rewards", &["-p", "1", "--input", &orders, "--rules", &rules]);
    assert_eq!(rewards.success(), ["1 Ada"]);
}
