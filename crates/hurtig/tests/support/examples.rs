//! The examples, as commands.

use std::{collections::BTreeMap, path::Path, process::Command, sync::Mutex};

use serde_json::Value;

use super::{Ending, Process};

/// Those that this test may have been built with, and whether it was.
const FEATURES: [(&str, bool); 9] = [
    ("async-io", cfg!(feature = "async-io")),
    ("avro", cfg!(feature = "avro")),
    ("azure", cfg!(feature = "azure")),
    ("gcs", cfg!(feature = "gcs")),
    ("hdfs", cfg!(feature = "hdfs")),
    ("kafka", cfg!(feature = "kafka")),
    ("parquet", cfg!(feature = "parquet")),
    ("postgres", cfg!(feature = "postgres")),
    ("s3", cfg!(feature = "s3")),
];

/// An example's binary. Cargo builds them only when it tests all targets, so it is asked to here.
fn build(example: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--message-format=json-render-diagnostics"]);
    cargo.args(["--example", example]);
    let features = FEATURES.iter().filter(|(_, is_on)| *is_on);
    cargo.args(features.map(|(name, _)| format!("--features=hurtig/{name}")));
    cargo.arg("--target-dir").arg(Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    let built = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let binary = |message: Value| Some(message["executable"].as_str()?.to_owned());
    messages.map(Result::unwrap).find_map(binary).unwrap()
}

pub(crate) fn command(example: &str, arguments: &[&str]) -> Command {
    static BINARIES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut binaries = BINARIES.lock().unwrap();
    let binary = binaries.entry(example.to_owned()).or_insert_with(|| build(example));
    let mut command = Command::new(binary);
    command.args(arguments).env_remove("RUST_LOG");
    command
}

pub(crate) fn launch(example: &str, arguments: &[&str]) -> Process {
    Process::start(&mut command(example, arguments))
}

#[track_caller]
pub(crate) fn execute(example: &str, arguments: &[&str]) -> Ending {
    launch(example, arguments).finish()
}
