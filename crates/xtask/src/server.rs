//! A server's process and its data, neither of which outlives this process.
//!
//! Destructors do not run for statics, nor after `kill -9`. So each has a shell beside it that reads
//! a pipe from this process, and cleans up when the kernel closes that pipe.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use tempfile::TempDir;

use crate::OrPanic;

/// Becomes the server `$@`, and leaves a watcher that sends the signal `$0` to its process group.
/// The watcher is not the server's child, so it goes on while the server's family is paused.
const WATCHED: &str = r#"exec 3<&0 </dev/null
( (read -r _ <&3; kill -s CONT 0; kill -s "$0" 0) & )
exec "$@" 3<&-"#;

/// How to start a server.
pub(crate) struct Launch {
    pub(crate) command: Command,
    /// The user and group to run as, if not ours.
    pub(crate) user: Option<u32>,
    /// The signal that ends it for good.
    pub(crate) last_signal: &'static str,
    pub(crate) is_ready: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Launch {
    pub(crate) fn new(command: Command, ready: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { command, user: None, last_signal: "KILL", is_ready: Box::new(ready) }
    }
}

/// What all servers can do. Each kind dereferences to this.
pub struct Server {
    launch: Launch,
    process: Mutex<Option<Child>>,
    folder: Folder,
}

impl Server {
    pub(crate) fn start(folder: Folder, launch: Launch) -> Self {
        let server = Self { launch, process: Mutex::new(None), folder };
        server.restart();
        server
    }

    /// Ends the server as `kill -9` does, unless it is down already. Its data stays.
    pub fn kill(&self) {
        let Some(mut process) = self.process().take() else { return };
        let family = freeze(process.id());
        signal("KILL", &family);
        process.wait().or_panic("wait for a server");
        while family.iter().any(|id| status(*id).is_some_and(|(state, _)| state != 'Z')) {
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Kills the server if it is up, starts it on the same ports and data, and waits until it serves.
    pub fn restart(&self) {
        self.kill();
        let mut process = self.process();
        let child = process.insert(self.spawn());
        let deadline = Instant::now() + Duration::from_secs(180);
        while !(self.launch.is_ready)() {
            if let Some(status) = child.try_wait().or_panic("wait for a server") {
                *process = None;
                panic!("{self:?} ended as it started, with {status}:\n{}", self.end_of_log());
            }
            assert!(Instant::now() < deadline, "{self:?} does not start:\n{}", self.end_of_log());
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// Stops the server with `SIGSTOP`: connections stay open, and nothing is answered.
    pub fn pause(&self) {
        freeze(self.process().as_ref().expect("the server is down").id());
    }

    /// Lets a paused server go on.
    pub fn resume(&self) {
        if let Some(process) = &*self.process() {
            signal("CONT", &family(process.id()));
        }
    }

    /// The id of the server's main process, unless it has been killed.
    pub fn process_id(&self) -> Option<u32> {
        self.process().as_ref().map(Child::id)
    }

    /// The temporary folder that holds its data.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// All that it has printed, through all restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder().join("log")).unwrap_or_default()).into()
    }

    fn end_of_log(&self) -> String {
        let log = self.log();
        log[log.ceil_char_boundary(log.len().saturating_sub(6000))..].to_owned()
    }

    fn process(&self) -> MutexGuard<'_, Option<Child>> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn spawn(&self) -> Child {
        let Launch { command, user, last_signal, .. } = &self.launch;
        let log = || {
            let path = self.folder().join("log");
            File::options().create(true).append(true).open(path).or_panic("open a server's log")
        };
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCHED, last_signal]).arg(command.get_program());
        // The user's variables could point a server at other data, or at other hosts.
        shell.args(command.get_args()).env_clear().env("PATH", "/usr/bin:/bin");
        shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("HOME", self.folder()).env("LC_ALL", "C.UTF-8").current_dir(self.folder());
        shell.process_group(0).stdin(Stdio::piped()).stdout(log()).stderr(log());
        if let Some(user) = *user {
            shell.uid(user).gid(user);
        }
        shell.spawn().or_panic(format_args!("start {self:?}"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.resume();
        if let Some(mut process) = self.process().take() {
            // Waiting closes the watcher's pipe first.
            _ = process.wait();
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the server in {}", self.folder().display())
    }
}

/// A temporary folder that is removed however this process ends.
pub(crate) struct Folder {
    folder: TempDir,
    watcher: Child,
}

impl Folder {
    pub(crate) fn new(server: &str) -> Self {
        let folder = TempDir::with_prefix(format!("hurtig-{server}-")).or_panic("create a folder");
        // It tries again, since a server that is just ending may still create files.
        let watcher = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; rm -rf "$0" || { sleep 6; rm -rf "$0"; }"#])
            .arg(folder.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .or_panic("start a shell");
        Self { folder, watcher }
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        _ = self.watcher.wait();
    }
}

/// Stops a process and its children. The parent comes first, so that it starts no more.
fn freeze(parent: u32) -> Vec<u32> {
    signal("STOP", &[parent]);
    let family = family(parent);
    signal("STOP", &family);
    family
}

/// A process and its children. PostgreSQL's leave the process group, so that will not do.
fn family(parent: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").or_panic("list processes").flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(|id| *id == parent || status(*id).is_some_and(|(_, of)| of == parent)).collect()
}

/// A process's state and its parent.
fn status(id: u32) -> Option<(char, u32)> {
    let line = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let mut fields = line.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

fn signal(name: &str, ids: &[u32]) {
    // A child may have ended meanwhile, so the status says nothing.
    let mut kill = Command::new("/bin/sh");
    kill.args(["-c", r#"kill -s "$0" "$@""#, name]).args(ids.iter().map(u32::to_string));
    kill.output().or_panic("send a signal");
}
