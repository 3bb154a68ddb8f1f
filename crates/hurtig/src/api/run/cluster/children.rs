//! A cluster on one machine: process 0 runs its own command again for each of the others.

use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    ops::Range,
    process::{Child, ChildStdout, Command, Stdio, exit},
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crate::{
    api::JobResult,
    basics::{
        config::Config,
        error::{Error, ErrorKind},
    },
    network::{SECRET_VARIABLE, Secret},
};

/// Gives a child its index and the port of process 0.
const VARIABLE: &str = "HURTIG_LOCAL_PROCESS";

/// How long children that have been sent away have to exit.
const PATIENCE: Duration = Duration::from_secs(5);

/// Each with the thread that passes its output on.
pub(super) struct Children(Vec<(Child, JoinHandle<io::Result<()>>)>);

/// The process that has started this one.
#[derive(Clone, Copy)]
pub(in crate::api::run) struct Parent {
    pub(super) port: u16,
}

impl Children {
    pub(super) fn start(indices: Range<usize>, port: u16, secret: &Secret) -> Result<Self, Error> {
        static HAS_STARTED: AtomicBool = AtomicBool::new(false);
        if !indices.is_empty() && HAS_STARTED.swap(true, SeqCst) {
            return Err(Error::invalid(
                "with `--processes` a program can execute only one job, since new processes would \
                 run the first again; use `--hosts`",
            ));
        }
        let start = |index| {
            let mut child = Command::new(env::current_exe()?)
                .args(env::args_os().skip(1))
                .env(VARIABLE, format!("{index} {port}"))
                .env(SECRET_VARIABLE, secret.expose())
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .spawn()?;
            let output = child.stdout.take().expect("it is piped");
            let thread = thread::Builder::new().name("hurtig-output".into());
            Ok((child, thread.spawn(|| pass_on(output))?))
        };
        let children = indices.map(start).collect::<io::Result<_>>();
        children.map(Self).map_err(|cause| Error::io("cannot start another process", cause))
    }

    pub(super) fn check(&mut self) -> Result<(), Error> {
        for (index, (child, _)) in self.0.iter_mut().enumerate() {
            if let Ok(Some(status)) = child.try_wait() {
                let problem =
                    format!("process {} has ended before it joined ({status})", index + 1);
                return Err(Error::new(ErrorKind::Disconnected, problem));
            }
        }
        Ok(())
    }

    /// The error is that of passing their output on.
    pub(super) fn end(&mut self) -> Result<(), Error> {
        let (deadline, mut written) = (Instant::now() + PATIENCE, Ok(()));
        for (mut child, output) in self.0.drain(..) {
            while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(1));
            }
            child.kill().and_then(|()| child.wait()).ok();
            written = written.and(output.join().unwrap_or(Ok(())));
        }
        written.map_err(|cause| Error::cannot_print("standard output", cause))
    }
}

/// In whole lines, which processes that wrote to one pipe themselves would cut into each other.
fn pass_on(output: ChildStdout) -> io::Result<()> {
    let (mut output, mut lines) = (BufReader::with_capacity(1 << 16, output), Vec::new());
    while output.read_until(b'\n', &mut lines)? > 0 {
        if !output.buffer().contains(&b'\n') {
            io::stdout().write_all(&lines)?;
            lines.clear();
        }
    }
    io::stdout().flush()
}

impl Parent {
    /// Also sets the index of this process.
    pub(in crate::api::run) fn of(config: &mut Config) -> Result<Option<Self>, Error> {
        let given = env::var(VARIABLE).ok().filter(|_| config.is_local_cluster());
        let given = given.as_ref().and_then(|given| given.split_once(' '));
        let Some((index, Ok(port))) = given.map(|(index, port)| (index, port.parse())) else {
            return Ok(None);
        };
        config.set("cluster.process-index", index).map(|()| Some(Self { port }))
    }

    /// What the program does with the result, the parent does once for all.
    pub(super) fn leave(self, result: &Result<JobResult, Error>) {
        io::stdout().flush().ok();
        exit(i32::from(result.is_err()));
    }
}
