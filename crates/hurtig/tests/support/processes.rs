//! Jobs in processes of their own.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, RecvTimeoutError, channel},
    thread,
};

use super::{HANG, wait_until};

const CHILD_ARGUMENT: &str = "HURTIG_TEST_CHILD";

/// A child that is killed if the test ends first.
pub(crate) struct Process {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

/// How a process ended, and the lines that had not been taken yet.
#[derive(Debug)]
pub(crate) struct Ending {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<String>,
    pub(crate) stderr: String,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self::start_into(command, Stdio::piped())
    }

    pub(crate) fn start_into(command: &mut Command, stdout: impl Into<Stdio>) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(stdout).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (stdout, stderr) = (lines_of(child.stdout.take()), lines_of(child.stderr.take()));
        Self { child, stdout, stderr }
    }

    pub(crate) fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    /// The next line of standard output.
    #[track_caller]
    pub(crate) fn line(&mut self) -> String {
        match self.stdout.recv_timeout(HANG) {
            Ok(line) => line,
            Err(RecvTimeoutError::Timeout) => panic!("no line came"),
            Err(_) => panic!("the process ended: {:?}", Vec::from_iter(&self.stderr)),
        }
    }

    /// Skips standard error up to a line with this text, and returns that.
    #[track_caller]
    pub(crate) fn wait_for_log(&mut self, text: &str) -> String {
        let mut skipped = Vec::<String>::new();
        while !skipped.last().is_some_and(|line| line.contains(text)) {
            let line = self.stderr.recv_timeout(HANG);
            skipped.push(line.unwrap_or_else(|_| panic!("expected `{text}` in {skipped:#?}")));
        }
        skipped.pop().unwrap()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Closes standard input, and waits for the end.
    #[track_caller]
    pub(crate) fn finish(mut self) -> Ending {
        self.child.stdin = None;
        wait_until("the process ends", || self.has_ended());
        Ending {
            code: self.child.wait().unwrap().code(),
            stdout: self.stdout.iter().collect(),
            stderr: Vec::from_iter(&self.stderr).join("\n"),
        }
    }

    /// Sends a signal, such as `TERM`. After a `STOP`, no thread of it does anything more.
    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        wait_until("the process has stopped", || name != "STOP" || self.stands_still());
    }

    fn stands_still(&self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).into_iter().flatten();
        let mut all = threads.flatten().flat_map(|own| fs::read_to_string(own.path().join("stat")));
        all.all(|stat| stat.contains(") T ") || stat.contains(") Z "))
    }

    /// Kills it unless it has ended. If it had not, the ending has no code.
    pub(crate) fn finish_now(mut self) -> Ending {
        self.child.kill().unwrap();
        self.finish()
    }

    /// As `kill -9` does.
    pub(crate) fn kill(self) {}
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if thread::panicking() {
            self.stderr.try_iter().for_each(|line| eprintln!("{}: {line}", self.child.id()));
        }
    }
}

impl Ending {
    /// The standard output of a process that must have succeeded without a word.
    #[track_caller]
    pub(crate) fn success(self) -> Vec<String> {
        assert_eq!((self.code, self.stderr.as_str()), (Some(0), ""));
        self.stdout
    }

    /// The message of a process that must have failed in an orderly way.
    #[track_caller]
    pub(crate) fn failure(self) -> String {
        assert_eq!(self.code, Some(1), "{}", self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self.stderr
    }
}

fn lines_of(pipe: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (sender, receiver) = channel();
    if let Some(pipe) = pipe {
        // Not `lines`, which would hide a stray CR.
        let lines = BufReader::new(pipe).split(b'\n');
        let mut lines = lines.map(|line| String::from_utf8(line.unwrap()).unwrap());
        thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
    }
    receiver
}

/// The same command, with a disk that is full once a file has a few kilobytes.
pub(crate) fn with_full_disk(command: &Command) -> Command {
    with_limit("trap '' XFSZ; ulimit -f 8", command)
}

/// The same command, after a line of shell that sets a limit.
pub(crate) fn with_limit(limit: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"{limit}; exec "$@""#), "sh"]);
    shell.arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
}

/// A command that runs the current test again, with `argument` as its [`child_argument`].
pub(crate) fn this_test(argument: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    command.env(CHILD_ARGUMENT, argument);
    command
}

pub(crate) fn child_argument() -> Option<String> {
    env::var(CHILD_ARGUMENT).ok()
}
