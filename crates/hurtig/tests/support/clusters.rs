//! Jobs in several processes, on the loopback interface.

use std::{
    net::{Shutdown, TcpListener, TcpStream},
    os::fd::OwnedFd,
    process::Command,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
};

use hurtig::{Config, Environment};

use super::{Ending, HOST, Process, Scratch, child_argument, this_test};

pub(crate) const SECRET_VARIABLE: &str = "HURTIG_CLUSTER_SECRET";
const SECRET: &str = "a secret that only these tests use";

/// `host:port` for each process.
#[derive(Clone)]
pub(crate) struct Hosts(pub(crate) Vec<String>);

impl Hosts {
    /// Free ports from below those that the system hands out, so that they stay free.
    pub(crate) fn new(processes: usize) -> Self {
        static TAKEN: AtomicU32 = AtomicU32::new(0);
        let ports =
            (0..).map(|_| (std::process::id() * 1_009 + TAKEN.fetch_add(1, SeqCst)) % 20_000);
        let addresses = ports.map(|port| format!("{HOST}:{}", 10_000 + port));
        Self(addresses.filter(|own| is_free(own)).take(processes).collect())
    }

    /// Makes the command of a job that of one of its processes.
    pub(crate) fn join(&self, mut command: Command, index: usize) -> Command {
        command.args(["--hosts", &self.0.join(","), "--process-index", &index.to_string()]);
        command.env(SECRET_VARIABLE, SECRET);
        command
    }

    pub(crate) fn start(&self, command: Command, index: usize) -> Process {
        Process::start(&mut self.join(command, index))
    }

    pub(crate) fn start_all(&self, command: impl Fn(usize) -> Command) -> Vec<Process> {
        (0..self.0.len()).map(|index| self.start(command(index), index)).collect()
    }
}

/// To close the listener is not enough: a child that another test is just starting may share it.
fn is_free(address: &str) -> bool {
    let end = |listener| TcpStream::from(OwnedFd::from(listener)).shutdown(Shutdown::Both).ok();
    TcpListener::bind(address).map(end).is_ok()
}

#[track_caller]
pub(crate) fn finish_all(processes: Vec<Process>) -> Vec<Ending> {
    processes.into_iter().map(Process::finish).collect()
}

/// The standard output of processes that must all have succeeded.
#[track_caller]
pub(crate) fn all_succeed(processes: Vec<Process>) -> Vec<Vec<String>> {
    let endings = finish_all(processes);
    let is_well = |own: &Ending| own.code == Some(0) && !own.stderr.contains("panicked");
    assert!(endings.iter().all(is_well), "{endings:#?}");
    endings.into_iter().map(|ending| ending.stdout).collect()
}

/// The current test, running again as one process of a cluster.
pub(crate) struct Member {
    pub(crate) index: usize,
    /// What the test wants it to do.
    pub(crate) task: String,
    hosts: String,
    folder: String,
}

impl Member {
    pub(crate) fn start(hosts: &Hosts, index: usize, task: &str, scratch: &Scratch) -> Process {
        let argument = format!("{index}\n{task}\n{}\n{}", hosts.0.join(","), scratch.path(""));
        Process::start(this_test(&argument).env(SECRET_VARIABLE, SECRET))
    }

    pub(crate) fn start_all(hosts: &Hosts, task: &str, scratch: &Scratch) -> Vec<Process> {
        (0..hosts.0.len()).map(|index| Self::start(hosts, index, task, scratch)).collect()
    }

    #[track_caller]
    pub(crate) fn run(processes: usize, task: &str, scratch: &Scratch) {
        all_succeed(Self::start_all(&Hosts::new(processes), task, scratch));
    }

    /// `None` in the test itself.
    pub(crate) fn current() -> Option<Self> {
        let lines: Vec<_> = child_argument()?.lines().map(str::to_owned).collect();
        let [index, task, hosts, folder] = lines.try_into().unwrap();
        Some(Self { index: index.parse().unwrap(), task, hosts, folder })
    }

    /// The path of something in the test's scratch folder.
    pub(crate) fn path(&self, name: &str) -> String {
        format!("{}{name}", self.folder)
    }

    pub(crate) fn environment(&self, workers: usize, settings: &[(&str, &str)]) -> Environment {
        let (mut config, index, workers) =
            (Config::new(), self.index.to_string(), workers.to_string());
        let own = [
            ("cluster.hosts", &*self.hosts),
            ("cluster.process-index", &index),
            ("parallelism.default", &workers),
        ];
        own.iter().chain(settings).for_each(|(key, value)| config.set(key, value).unwrap());
        Environment::with_config(config)
    }
}
