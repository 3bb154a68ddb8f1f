//! `status`.

use serde_json::Value;

use crate::{
    running::{Running, SHOWN_NAME},
    support::{Ending, Run, wait_until},
};

/// Waits for a screen that has all the texts, however many spaces are between their words.
#[track_caller]
fn screen_with(job: &Running, texts: &[&str]) -> Ending {
    let mut last = None;
    wait_until(&format!("the screen has {texts:?}"), || {
        let ending = last.insert(job.command(&["status"]).env("TZ", "UTC0").run());
        let screen = ending.stdout.join("\n") + &ending.stderr;
        assert!(!screen.contains(['\x1b', '\x07', '\u{202e}']), "{screen:?}");
        let words = Vec::from_iter(screen.split_whitespace()).join(" ");
        texts.iter().all(|text| words.contains(text))
    });
    last.unwrap()
}

#[test]
fn the_screen_says_what_a_job_does_and_why_it_is_stuck() {
    let mut job = Running::start("--state-dir state --padding 30");
    job.process.send("hot\u{9b} 7201000\n".repeat(5000) + "late 5\n");
    let expected = [
        &format!("{SHOWN_NAME} is RUNNING since"),
        &format!("Job {}, 2 workers in 1 process", job.id),
        "1970-01-01 02:00:00 (",
        r#"Heavy keys in `hourly`: "hot\u{9b}" 100%"#,
        "Late records 1 in `hourly`",
        "was completed",
        "Accumulators seen = 5001",
        "more, which --all shows",
    ];
    let screen = screen_with(&job, &expected).success();
    let all = job.run(&["status", "--all"]).success();
    let is_operator = |line: &&String| line.contains("%  ");
    let rows = [&screen, &all].map(|lines| lines.iter().filter(is_operator).count());
    assert!(rows[0] == 16 && rows[1] > 30 && screen.len() < 36, "{screen:#?}");

    job.process.send("hang 0\n");
    let stuck = screen_with(&job, &["STUCK Instance", "of `gate` has not returned"]);
    assert!(stuck.stdout.iter().any(|row| row.starts_with("gate ")), "{stuck:#?}");
    stuck.fails(4, "is stuck");

    let json = job.run(&["status", "--json"]).fails(4, r#""code":4"#).stdout.concat();
    assert!(json.is_ascii(), "{json}");
    let json: Value = serde_json::from_str(&json).unwrap();
    assert!(json["is_healthy"] == false && json["concerns"][0]["is_blocking"] == true);

    job.run(&["checkpoint", "-Dclient.timeout=2s"]).fails(1, "gave up waiting for the checkpoint");
}

#[test]
fn a_job_that_restarts_is_not_healthy_and_shows_its_failure() {
    let mut job = Running::start(
        "-D restart-strategy.type=fixed-delay -D restart-strategy.fixed-delay.delay=1h",
    );
    job.process.send("fail 0\n");
    let expected = ["is RESTARTING since", "Last failure at", r"bad\u{1b}]0;title\u{7}"];
    screen_with(&job, &expected).fails(4, "is RESTARTING");
}
