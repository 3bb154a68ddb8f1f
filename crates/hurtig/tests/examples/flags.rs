//! The standard flags.

use hurtig::prelude::*;
use serde_json::Value;

use crate::{command, execute, samples::SAMPLES, support::*};

fn plan(example: &str, arguments: &[&str]) -> Vec<Value> {
    let printed = execute(example, &[&["--plan"], arguments].concat()).success();
    let plan: Value = serde_json::from_str(&printed.concat()).unwrap();
    plan["nodes"].as_array().unwrap().clone()
}

#[test]
fn plan_prints_json_and_runs_nothing() {
    let scratch = Scratch::new();
    let (input, output) = (scratch.path("absent"), scratch.path("out"));
    for (example, _) in SAMPLES {
        let nodes = plan(example, &["--input", &input, "--output", &output]);
        assert_eq!(nodes[0]["pact"], "Data Source");
        assert_eq!(nodes.last().unwrap()["type"], "Sink: Files");
    }
    assert!(scratch.names().is_empty());
}

#[test]
fn the_flag_wins_over_a_setting_and_that_over_the_file() {
    let scratch = Scratch::new();
    let config = file_address(&scratch.write("config.yaml", "parallelism:\n  default: 5\n"));
    let arguments = ["--config", &config, "-Dparallelism.default=6", "-p7"];
    let cores = std::thread::available_parallelism().unwrap().get();
    for (count, expected) in [(0, cores), (2, 5), (3, 6), (4, 7)] {
        assert_eq!(plan("keyed_sum", &arguments[..count]).last().unwrap()["parallelism"], expected);
    }
}

#[test]
fn a_bad_setting_is_explained() {
    let scratch = Scratch::new();
    let (absent, bad) = (scratch.path("absent"), scratch.write("bad", "parallelism.default: x\n"));
    for (arguments, expected) in [
        (["-D", "paralelism.default=2"], "did you mean `parallelism.default`?"),
        (["-D", "pipeline.name"], "write `-D key=value`"),
        (["--config", &absent], &format!("cannot read {absent}")),
        (["--config", &bad], &format!("{bad}: cannot set `parallelism.default`")),
    ] {
        assert_says(execute("keyed_sum", &arguments).failure(), expected);
    }
    let zero = execute("keyed_sum", &["-p", "0"]);
    assert_eq!(zero.code, Some(2));
    assert_says(zero.stderr, "0 is not in 1..=256");
}

#[test]
fn a_key_for_the_jvm_is_reported_as_ignored() {
    let ending = execute("keyed_sum", &["-D", "taskmanager.memory.process.size=1g"]);
    assert_eq!((ending.code, ending.stdout.len()), (Some(0), 5));
    assert_says(ending.stderr, "its JVM: taskmanager.memory.process.size");
}

#[test]
fn logs_go_to_standard_error_when_asked_for() {
    let mut command = command("accumulators", &["-D", "pipeline.name=greetings"]);
    let ending = Process::start(command.env("RUST_LOG", "info")).finish();
    assert_eq!((ending.code, ending.stdout.len()), (Some(0), 4));
    assert_says(&ending.stderr, "job `greetings` finished in");
    assert_says(&ending.stderr, "hello-lines: 2");
}

#[test]
fn help_says_what_the_example_does_and_lists_the_flags() {
    for (example, _) in SAMPLES {
        let help = execute(example, &["--help"]).success().join("\n");
        assert!(!help.starts_with("Usage"), "{help}");
        for flag in ["--input", "--output", "--parallelism", "-D", "--config", "--plan"] {
            assert_says(&help, flag);
        }
    }
}

#[test]
fn no_password_shows_in_a_plan_or_in_a_mistake() {
    let kafka = "kafka://127.0.0.1:1/t?sasl.username=ada&sasl.password=hunter2";
    let postgres = "postgres://ada:hunter2@127.0.0.1:1/d?table=t";
    let without = |has_feature, feature| if has_feature { "Data Source" } else { feature };
    for (arguments, expected) in [
        (&["--plan", "--input", kafka][..], without(cfg!(feature = "kafka"), "--features kafka")),
        (&["--plan", "--rules", kafka], without(cfg!(feature = "kafka"), "--features kafka")),
        (
            &["--plan", "--dead-letters", kafka],
            without(cfg!(feature = "kafka"), "--features kafka"),
        ),
        (
            &["--plan", "--output", postgres],
            without(cfg!(feature = "postgres"), "--features postgres"),
        ),
        (&["--input", postgres], "not an input"),
        (&["--inptu", kafka], "unexpected argument '--inptu'"),
        (&[kafka], "sasl.password=******"),
        (&["-p", postgres], "ada:******@"),
    ] {
        let ending = execute("fraud_rules", arguments);
        let said = ending.stdout.concat() + &ending.stderr;
        assert_says(&said, expected);
        assert!(!said.contains("hunter2"), "{said}");
    }

    #[derive(clap::Parser, Debug)]
    struct Args {
        #[command(flatten)]
        io: IoArgs,
        #[command(flatten)]
        job: JobArgs,
    }
    let words =
        ["job", "--input", kafka, "--state-dir", "s3://a:hunter2@b", "-Ds3.secret-key=hunter2"];
    let shown = format!("{:?}", <Args as clap::Parser>::parse_from(words));
    assert!(shown.contains("s3.secret-key") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn watch_reads_each_new_file() {
    let scratch = Scratch::new();
    scratch.write("in/b", "ada 1\n");
    let mut job = launch("keyed_sum", &["-p1", "--input", &scratch.path("in"), "--watch", "20ms"]);
    assert_eq!(job.line(), "ada 1");
    scratch.write("in/a", "ada 2\n");
    assert_eq!(job.line(), "ada 3");
}

#[test]
fn watch_reads_new_rules_too() {
    let scratch = Scratch::new();
    let (input, rules) = (scratch.path("in"), scratch.path("rules"));
    scratch.write("rules/1", "cat\n");
    scratch.write("in/0", "cat dog\n");
    let arguments = ["-p1", "--input", &input, "--rules", &rules, "--watch", "20ms"];
    let mut job = launch("rule_filter", &arguments);
    assert_eq!(job.line(), "cat\tcat dog");
    scratch.write("rules/2", "dog\n");
    let mut names = 1..;
    wait_until("the new rule applies", || {
        scratch.write(&format!("in/{}", names.next().unwrap()), "cat dog\n");
        job.line() == "dog\tcat dog"
    });
}

#[test]
fn typed_records_are_written_as_json_lines() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Sale {
        shop: char,
        time: Moment,
    }

    let (scratch, server) = (Scratch::new(), Server::new());
    for output in [scratch.path("out"), server.url()] {
        let (env, mut io) = (environment(2), IoArgs::default());
        io.output = Some(output.into());
        io.write_records(io.read_records::<Sale>(&env, "time,shop\n7,å", Format::new()));
        env.execute("sales").unwrap();
    }
    let expected = r#"{"shop":"å","time":7}"#;
    assert_eq!(committed_lines(scratch.path("out")), [expected]);
    assert_eq!(server.accept().line().unwrap(), expected);
}
