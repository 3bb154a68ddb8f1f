//! The examples, as commands.

use std::{collections::BTreeMap, path::Path, process::Command, sync::LazyLock};

use serde_json::Value;

use super::{Ending, Process};

/// Each example's binary. Cargo builds them only when it tests all targets, so it is asked to here.
static BINARIES: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--examples", "--message-format=json-render-diagnostics"]);
    cargo.arg("--target-dir").arg(Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    let built = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let binary = |message: Value| {
        let (name, path) = (message["target"]["name"].as_str()?, message["executable"].as_str()?);
        Some((name.to_owned(), path.to_owned()))
    };
    messages.map(Result::unwrap).filter_map(binary).collect()
});

pub(crate) fn command(example: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(&BINARIES[example]);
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
