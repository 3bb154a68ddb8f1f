//! Running the command, and reading what it has printed.

#[expect(dead_code, reason = "the library's tests use the rest")]
#[path = "../../../hurtig/tests/support/processes.rs"]
mod processes;

use std::{
    process::Command,
    thread,
    time::{Duration, Instant},
};

pub(crate) use processes::{Ending, Process, child_argument, this_test};
use serde_json::Value;

const HANG: Duration = Duration::from_secs(60);

#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < HANG, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// The command. Its address is one that it refuses, so no test can reach a job that is not its own.
pub(crate) fn hurtig(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hurtig"));
    command.args(arguments).env("HURTIG_WEB_ADDRESS", "").env_remove("HURTIG_WEB_TOKEN");
    command
}

pub(crate) trait Run {
    fn run(&mut self) -> Ending;
}

impl Run for Command {
    fn run(&mut self) -> Ending {
        Process::start(self).finish()
    }
}

impl Ending {
    /// The one value that a successful command has printed.
    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.success().join("\n")).unwrap()
    }

    #[track_caller]
    pub(crate) fn fails(self, code: i32, message: &str) -> Self {
        assert!(self.code == Some(code) && self.stderr.contains(message), "{self:#?}");
        self
    }
}
