//! Runs the real binary on the cases that were recorded on Flink, and compares as `check.py` does.

use std::{
    fs,
    io::{Seek, Write},
    path::Path,
    process::{Command, Output},
};

use hurtig::Result;
use serde::Deserialize;
use serde_json::{Map, Value, json};

const CASES: usize = 510;

#[test]
fn all_cases_pass_at_parallelism_1() -> Result {
    check_all(&["--parallelism", "1"])
}

#[test]
fn all_cases_pass_at_parallelism_2() -> Result {
    check_all(&["--parallelism", "2"])
}

#[test]
fn all_cases_pass_at_parallelism_3() -> Result {
    check_all(&["--parallelism", "3"])
}

#[test]
fn all_cases_pass_with_a_restore_after_each_step() -> Result {
    check_all(&["--restore-each-step"])
}

#[test]
fn all_cases_pass_with_every_shuffle_serialized() -> Result {
    check_all(&["--serialize", "--parallelism", "3"])
}

#[test]
fn all_cases_pass_on_disk() -> Result {
    check_all(&["--backend", "disk", "--parallelism", "2"])
}

#[test]
fn all_cases_pass_on_disk_with_a_restore_after_each_step() -> Result {
    check_all(&["--backend", "disk", "--restore-each-step"])
}

/// Flink emits only the last record here.
#[test]
fn a_record_that_spans_its_whole_session_does_not_empty_it() -> Result {
    let assigner = json!({"type": "dynamic_session"});
    let job = json!({"type": "window", "keyed": true, "assigner": assigner, "function": "reduce"});
    let steps = [(5, 5), (0, 6), (0, 10)].map(
        |(ts, gap)| json!({"type": "element", "input": 1, "key": "a", "ts": ts, "value": gap}),
    );
    let case = json!({"name": "session", "job": job, "steps": steps});
    let results = results_of(run_driver(&[], [&case])?)?;
    assert_eq!(results[0]["outputs"], json!([[], [], [], [["main", "a", 9, 21]]]));
    Ok(())
}

#[test]
fn a_bad_case_gets_an_error_and_the_next_still_runs() -> Result {
    let step = json!({"type": "element", "input": 1, "actions": [["value_get"]]});
    let cases = [
        json!({"name": "unknown", "job": {"type": "sort"}}),
        json!({"name": "not keyed", "job": {"type": "process"}, "steps": [step]}),
        json!({"name": "keyed", "job": {"type": "process", "keyed": true}, "steps": [step]}),
    ];
    let results = results_of(run_driver(&[], &cases)?)?;
    let errors: Vec<_> = results.iter().map(|result| result.get("error").is_some()).collect();
    assert_eq!(errors, [true, true, false], "{results:?}");
    Ok(())
}

#[test]
fn only_the_order_within_a_stream_and_key_counts() {
    let [a1, a2, b] = [("a", 1), ("a", 2), ("b", 0)].map(|(key, n)| json!(["main", key, 0, n]));
    let arranged = |outputs: [&Value; 3], unordered| arrange(&outputs.map(Value::clone), unordered);
    assert_eq!(arranged([&a1, &a2, &b], false), arranged([&b, &a1, &a2], false));
    assert_ne!(arranged([&a1, &a2, &b], false), arranged([&a2, &a1, &b], false));
    assert_eq!(arranged([&a1, &a2, &b], true), arranged([&a2, &b, &a1], true));
}

#[test]
fn numbers_are_compared_exactly_whatever_their_type() {
    assert_eq!(canonical(&json!([2.0, -0.0])), canonical(&json!([2, 0])));
    assert_ne!(canonical(&json!(true)), canonical(&json!(1)));
    assert_ne!(canonical(&json!(i64::MAX)), canonical(&json!(i64::MAX as f64)));
}

#[derive(Deserialize)]
struct Case {
    expect: Outcome,
    /// All that the driver is shown.
    #[serde(flatten)]
    question: Value,
}

#[derive(Deserialize)]
struct Outcome {
    outputs: Vec<Vec<Value>>,
    #[serde(default)]
    accumulators: Map<String, Value>,
}

fn check_all(flags: &[&str]) -> Result {
    let cases = load_cases()?;
    assert_eq!(cases.len(), CASES);
    let questions = cases.iter().map(|case| &case.question);
    let results = results_of(run_driver(flags, questions)?)?;
    assert_eq!(results.len(), CASES);

    let mut failures = Vec::new();
    for (case, result) in cases.iter().zip(&results) {
        if let Err(difference) = compare(case, result) {
            failures.push(format!("{}: {difference}", case.question["name"]));
        }
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    Ok(())
}

fn load_cases() -> Result<Vec<Case>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../conformance/cases");
    let mut cases = Vec::new();
    for file in fs::read_dir(folder)? {
        let path = file?.path();
        if path.extension().is_some_and(|extension| extension == "jsonl") {
            for line in fs::read_to_string(path)?.lines() {
                cases.push(serde_json::from_str(line)?);
            }
        }
    }
    Ok(cases)
}

fn run_driver<'a>(flags: &[&str], cases: impl IntoIterator<Item = &'a Value>) -> Result<Output> {
    let lines: String = cases.into_iter().map(|case| format!("{case}\n")).collect();
    let mut input = tempfile::tempfile()?;
    input.write_all(lines.as_bytes())?;
    input.rewind()?;
    Ok(Command::new(env!("CARGO_BIN_EXE_hurtig-conformance")).args(flags).stdin(input).output()?)
}

fn results_of(run: Output) -> Result<Vec<Value>> {
    assert!(run.status.success(), "{}: {}", run.status, String::from_utf8_lossy(&run.stderr));
    String::from_utf8(run.stdout)?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}

/// The error is the first difference.
fn compare(Case { expect, question }: &Case, result: &Value) -> Result {
    let same = |place: &str, expected: String, actual: String| -> Result {
        if expected == actual {
            return Ok(());
        }
        Err(format!("{place}\n  expected {expected}\n  actual   {actual}").into())
    };
    same("name", question["name"].to_string(), result["name"].to_string())?;
    if let Some(error) = result.get("error") {
        return Err(format!("error: {error}").into());
    }
    let actual = Outcome::deserialize(result)?;
    same("lists of outputs", expect.outputs.len().to_string(), actual.outputs.len().to_string())?;

    let unordered = question["unordered"] == true;
    for (index, (expected, actual)) in expect.outputs.iter().zip(&actual.outputs).enumerate() {
        let step = question["steps"].get(index).filter(|_| question["batch"] != true);
        let place = step.map_or("end of input".to_owned(), |step| format!("step {index} {step}"));
        same(&place, arrange(expected, unordered), arrange(actual, unordered))?;
    }
    let [expected, actual] = [expect, &actual].map(|outcome| json!(outcome.accumulators));
    same("accumulators", canonical(&expected), canonical(&actual))
}

/// Prints one step's outputs, keeping only as much of their order as the case defines.
fn arrange(outputs: &[Value], unordered: bool) -> String {
    let mut outputs = outputs.to_vec();
    outputs.sort_by_cached_key(|output| {
        if unordered { canonical(output) } else { canonical(&json!([output[0], output[1]])) }
    });
    canonical(&Value::Array(outputs))
}

/// Prints a value so that 2.0 equals 2, while `true` differs from 1.
fn canonical(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(canonical)).join(","))
        }
        Value::Object(fields) => {
            let field = |(name, value)| format!("{name:?}:{}", canonical(value));
            let mut fields = Vec::from_iter(fields.iter().map(field));
            fields.sort_unstable();
            format!("{{{}}}", fields.join(","))
        }
        _ => match value.as_f64() {
            // Adding zero turns -0.0 into 0.0.
            Some(float) if value.is_f64() && float.fract() == 0.0 => format!("{:.0}", float + 0.0),
            _ => value.to_string(),
        },
    }
}
