//! `hurtig state`, on savepoints that the library writes and on the one of format version 1.

use std::{fs, io, path::PathBuf};

use hurtig::{prelude::*, savepoint::SavepointWriter};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../hurtig/tests/state/fixtures/1");

fn state(arguments: &[&str]) -> Ending {
    hurtig(&[&["state"], arguments].concat()).env("TZ", "UTC").run()
}

/// A savepoint in which `totals` has these keys, each with its length.
fn totals(keys: &[&str]) -> (TempDir, String) {
    let (folder, env) = (TempDir::new().unwrap(), Environment::new());
    env.set_parallelism(1);
    env.from_elements(keys.iter().map(|key| key.to_string()))
        .key_by(String::clone)
        .map_with_state("totals", |total: &mut Option<usize>, key| *total = Some(key.len()))
        .seed();
    let path = SavepointWriter::new().write(env, &folder).unwrap();
    (folder, path.to_str().unwrap().to_owned())
}

#[test]
fn list_names_every_state() {
    let lines = state(&["list", VERSION_1]).success();
    let words = |line: &String| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let lines: Vec<_> = lines.iter().map(words).collect();
    assert!(lines[0].starts_with("savepoint 1 of job "), "{lines:#?}");
    for line in [
        "OPERATOR INSTANCES SIZE WATERMARK STATE KIND",
        "recent list a list, expires in event time",
        "(windows) aggregated slices of windows of 300 ms, every 100 ms from 0 in event time",
        "accumulators: sizes",
    ] {
        assert!(lines.iter().any(|own| own == line), "no `{line}` in {lines:#?}");
    }
    let summary = state(&["list", "--json", VERSION_1]).json();
    let operators = summary["operators"].as_array().unwrap();
    let everything = operators.iter().find(|own| own["name"] == "everything").unwrap();
    assert_eq!([&everything["parallelism"], &everything["watermark"]], [2, 480]);
    assert_eq!(everything["states"][0]["kind"], "aggregating");
}

#[test]
fn show_is_for_a_person_and_export_for_a_program() {
    let key = r#"{"name": "Åsa 0", "region": "North"}"#;
    let show = |more: &[&str]| state(&[&["show", VERSION_1, "everything"], more].concat());
    assert_eq!(
        show(&["--key", key, "--state", "clock"]).success(),
        [r#"key {"region":"North","name":"Åsa 0"}"#, "  clock: timer at 5500  (processing time)"]
    );
    assert_eq!(
        show(&["--state", "rules"]).success(),
        ["all instances", r#"  rules["limit"]: 100"#]
    );
    let cut = show(&["--limit", "3", "--json"]).fails(0, "there are more than 3");
    assert_eq!(cut.stdout, state(&["export", VERSION_1, "everything"]).success()[..3]);
    assert!(show(&["--key", "-1"]).fails(0, "no state for key -1").stdout.is_empty());

    assert!(
        state(&["export", VERSION_1, "--key", "-1"])
            .fails(0, "no state for key -1")
            .stdout
            .is_empty()
    );
    show(&["--key", "-1", "--state", "rules"]).fails(1, "`rules` has no keys");

    let all = state(&["export", VERSION_1]).success();
    let all: Vec<Value> = all.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(state(&["verify", "--json", VERSION_1]).json()["entries"], all.len());

    show(&["--state", "rule"]).fails(1, "did you mean `rules`?");
    state(&["export", VERSION_1, "everythin"]).fails(1, "did you mean `everything`?");
    state(&["list", env!("CARGO_MANIFEST_DIR")]).fails(1, "there is no checkpoint or savepoint at");
    state(&["list", VERSION_1, "-D", "s3.endpoint"]).fails(2, "has no value");
}

#[test]
fn keys_stay_text_and_a_closed_pipe_is_no_error() {
    let key = "\x1b[2J\u{9b}\u{202e}";
    let (_folder, path) = totals(&[key]);
    let shown = state(&["show", &path, "totals"]).success();
    assert_eq!(shown, [r#"key "\u001b[2J\u{9b}\u{202e}""#, "  state: 9"]);
    assert!(state(&["export", &path]).success()[0].is_ascii());
    assert_eq!(
        state(&["export", &path, "--key", key]).json(),
        json!({"operator": "totals", "key": key, "state": "state", "kind": "value", "value": 9})
    );

    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    Process::start_into(&mut hurtig(&["state", "export", VERSION_1]), writer).finish().success();
}

#[test]
fn verify_tells_damage_from_failure() {
    let (folder, path) = totals(&["a", "bb"]);
    assert!(state(&["verify", &path]).success()[0].ends_with("2 keys, 2 entries"));

    let segment: PathBuf =
        fs::read_dir(path.clone() + "/segments").unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(&segment).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&segment, bytes).unwrap();
    let found = state(&["verify", &path]).fails(4, "has 1 problem").stdout;
    assert_eq!(found, [format!("{} is damaged or cut short, near byte 0", segment.display())]);
    assert!(state(&["export", &path]).fails(1, "is damaged").stdout.is_empty());

    drop(folder);
    state(&["verify", &path]).fails(1, "No such file or directory");
}
