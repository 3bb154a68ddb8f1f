//! Clients that share no code with hurtig, and running them.

use std::io::{Seek, Write};
use std::process::Command;

use crate::OrPanic;
use crate::install::{conda_program, python_program};

/// kcat, without arguments. [`Kafka::kcat`](crate::Kafka::kcat) knows a broker's address.
pub fn kcat() -> Command {
    Command::new(conda_program("kcat"))
}

/// psql, which stops at the first error and prints bare rows with `|` between their values.
/// [`Postgres::psql`](crate::Postgres::psql) knows a server's address.
pub fn psql() -> Command {
    let mut command = Command::new(conda_program("psql"));
    command.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "-vON_ERROR_STOP=1"]);
    command.env("PGCLIENTENCODING", "UTF8");
    command
}

/// A Python that has pyarrow, fastavro and boto3.
pub fn python() -> Command {
    let mut command = Command::new(python_program());
    command.env("PYTHONUTF8", "1").env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

/// Runs a command, which must succeed, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().or_panic(format_args!("run {command:?}"));
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{printed}{complaints}", output.status);
    printed
}

/// As [`run`], with `input` as the command's standard input.
#[track_caller]
pub fn run_with_input(command: &mut Command, input: impl AsRef<[u8]>) -> String {
    let mut file = tempfile::tempfile().or_panic("create a temporary file");
    file.write_all(input.as_ref()).and_then(|()| file.rewind()).or_panic("write a temporary file");
    run(command.stdin(file))
}
