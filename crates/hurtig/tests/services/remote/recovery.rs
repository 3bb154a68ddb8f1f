//! Exactly once, with state, input and output all in a store.

use std::{collections::HashMap, process::Command, thread, time::Duration};

use hurtig::{
    ErrorKind,
    connectors::FileSink,
    prelude::*,
    storage::{Lease, Location},
};

use super::store::Store;
use crate::support::*;

super::on_both_stores! {
    kills_and_rescales_lose_and_repeat_nothing
    savepoints_move_between_a_store_and_a_disk
}

const KEYS: u64 = 1_000;

/// The example `keyed_sum` on a watched folder, to which the test adds files.
struct Sums {
    store: Store,
    files: u64,
    scratch: Scratch,
}

impl Sums {
    const FILE_LINES: u64 = 5_000;

    fn new(store: Store) -> Self {
        Self { store, files: 0, scratch: Scratch::new() }
    }

    fn add_file(&mut self) {
        let lines =
            (0..Self::FILE_LINES).map(|line| format!("key{} 1\n", mix(line, self.files) % KEYS));
        let file = self.store.location(&format!("in/{:04}", self.files));
        file.write(lines.collect::<String>().as_bytes()).unwrap();
        self.files += 1;
    }

    /// A process with a temporary folder of its own cannot tell that another is on its machine.
    fn command(&self, parallelism: u64, machine: &str) -> Command {
        let mut command = self.store.command("keyed_sum", &["-p", &parallelism.to_string()]);
        for (flag, name) in [("--input", "in"), ("--output", "out"), ("--state-dir", "state")] {
            command.args([flag, &self.store.address(name)]);
        }
        let temporary = format!("io.tmp.dirs={}", self.scratch.path(machine));
        std::fs::create_dir_all(self.scratch.path(machine)).unwrap();
        command.args([
            "--watch",
            "20ms",
            "-D",
            "execution.checkpointing.interval=20ms",
            "-D",
            &temporary,
        ]);
        command
    }

    fn start(&self, parallelism: u64) -> Process {
        Process::start(&mut self.command(parallelism, "a"))
    }

    fn committed_lines(&self) -> u64 {
        let read = |name| self.store.location(&format!("out/{name}")).read().unwrap();
        let files = self.store.visible("out").into_iter().map(read);
        files.map(|text| text.iter().filter(|&&byte| byte == b'\n').count() as u64).sum()
    }

    fn catch_up(&self, process: &mut Process) {
        wait_until("all input is committed", || {
            if process.has_ended() {
                process.wait_for_log("the process should be running");
            }
            thread::sleep(Duration::from_millis(50));
            self.committed_lines() >= self.files * Self::FILE_LINES
        });
    }

    /// In the order of the files' names, each key's sum must rise by exactly one.
    fn check(&self) {
        let (copy, mut sums) = (self.store.download("out"), HashMap::<_, u64>::new());
        for line in committed_lines(copy.path("all")) {
            let (key, sum) = line.split_once(' ').unwrap();
            let expected = sums.entry(key.to_owned()).or_default();
            *expected += 1;
            assert_eq!(sum.parse(), Ok(*expected), "{key}");
        }
        assert_eq!(sums.values().sum::<u64>(), self.files * Self::FILE_LINES);
    }

    fn stop(&self, mut process: Process) {
        self.catch_up(&mut process);
        process.signal("TERM");
        assert_eq!(process.finish().code, Some(0));
        self.check();
    }
}

/// For a longer search, set `HURTIG_KILLS`.
fn kills_and_rescales_lose_and_repeat_nothing(store: Store) {
    let mut sums = Sums::new(store);
    for kill in 0..std::env::var("HURTIG_KILLS").map_or(10, |text| text.parse().unwrap()) {
        sums.add_file();
        let (before, mut command) =
            (sums.store.visible("out").len(), sums.command(1 + mix(kill, 1) % 4, "a"));
        if kill % 3 == 0 {
            command.args([
                "-D",
                "state.backend.type=disk",
                "-D",
                "taskmanager.memory.managed.size=64kb",
            ]);
        }
        let mut process = Process::start(&mut command);
        // Every other kill comes in the middle of a commit, or during the next checkpoint.
        if kill % 2 == 1 {
            wait_until("a file is committed", || {
                process.has_ended() || sums.store.visible("out").len() > before
            });
            sums.add_file();
        }
        thread::sleep(Duration::from_millis(mix(kill, 2) % [400, 60][kill as usize % 2]));
        let ending = process.finish_now();
        assert_eq!(ending.code, None, "{}", ending.stderr);
    }
    sums.stop(sums.start(2));
    let state = sums.store.visible("state");
    assert_eq!(state.iter().filter(|name| name.starts_with("checkpoint-")).count(), 1, "{state:?}");
}

fn survives_a_restart_of_the_server(store: Store) {
    let mut sums = Sums::new(store);
    sums.add_file();
    let mut process = sums.start(2);
    sums.catch_up(&mut process);
    (0..5).for_each(|_| sums.add_file());
    sums.store.server().kill();
    process.wait_for_log("restarting");
    sums.store.server().restart();
    wait_until("the server answers", || sums.store.location("ping").write(b"").is_ok());
    sums.add_file();
    sums.stop(process);
}

#[test]
fn a_job_survives_a_restart_of_s3() {
    survives_a_restart_of_the_server(Store::own_s3());
}

#[test]
fn a_job_survives_a_restart_of_hdfs() {
    survives_a_restart_of_the_server(Store::own_hdfs());
}

#[test]
fn a_second_job_is_refused_and_one_that_hangs_is_replaced() {
    let mut sums = Sums::new(Store::s3("replacing"));
    let start = |sums: &Sums, machine| {
        Process::start(sums.command(2, machine).args(["-D", "heartbeat.timeout=6s"]))
    };
    sums.add_file();
    let mut first = start(&sums, "a");
    sums.catch_up(&mut first);
    for machine in ["a", "b"] {
        assert_says(start(&sums, machine).finish().failure(), "another job is using s3://");
    }

    (0..3).for_each(|_| sums.add_file());
    thread::sleep(Duration::from_millis(70));
    first.signal("STOP");
    let mut second = start(&sums, "b");
    sums.add_file();
    sums.catch_up(&mut second);
    sums.add_file();
    first.signal("CONT");
    assert_says(first.finish().failure(), "another process has taken s3://");
    sums.stop(second);
}

#[test]
fn a_cluster_needs_no_shared_disk() {
    let (mut sums, hosts) = (Sums::new(Store::s3("cluster")), Hosts::new(2));
    let start = |sums: &Sums, index: usize| hosts.start(sums.command(1, ["a", "b"][index]), index);
    let mut processes = vec![start(&sums, 0), start(&sums, 1)];
    for victim in [1, 0, 1] {
        sums.add_file();
        sums.catch_up(&mut processes[0]);
        sums.add_file();
        thread::sleep(Duration::from_millis(70));
        processes.remove(victim).kill();
        processes.insert(victim, start(&sums, victim));
    }
    sums.catch_up(&mut processes[0]);
    drop(processes);
    sums.add_file();
    sums.stop(sums.start(3));
}

fn savepoints_move_between_a_store_and_a_disk(store: Store) {
    let scratch = Scratch::new();
    let count = |round: u64, from: Option<&str>, to: &str| {
        let from = Vec::from_iter(from.map(|path| ("execution.state-recovery.path", path)));
        let env = store.environment(round as usize, &from);
        store.location(&format!("in/{round}")).write(b"a\n").unwrap();
        let source = TextSource::file(store.address("in")).watch(Duration::from_millis(20));
        let counts = env.read_text(source).lines().map(|key| (key, 1_u64));
        let counts = counts.key_by_ref(|(key, _)| key).sum("count", |(_, n)| n).collect();
        let job = env.execute_async("count")?;
        assert_eq!(next_records(&counts, 1), [("a".to_owned(), round)]);
        let savepoint = job.stop_with_savepoint(to)?.display().to_string();
        wait(job).map(|_| savepoint)
    };
    let remote = count(1, None, &store.address("saved")).unwrap();
    assert!(remote.starts_with(&store.address("saved/savepoint-")), "{remote}");
    let local = count(2, Some(&remote), &scratch.path("saved")).unwrap();
    store.upload(&local, "copied");
    count(3, Some(&store.address("copied")), &scratch.path("saved")).unwrap();

    let segment = store.location("copied/segments").files().unwrap().remove(0);
    let mut bytes = segment.location().read().unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    segment.location().write(&bytes).unwrap();
    let error = count(4, Some(&store.address("copied")), "").unwrap_err();
    assert_says(&error, &format!("cannot restore {}", segment.location()));
    assert_says(&error, "is damaged");
}

#[test]
fn a_store_that_hangs_holds_the_job_back_and_does_not_hold_up_a_cancel() {
    let (store, made) = (Store::own_s3(), Log::default());
    let env = store.environment(2, &[("execution.checkpointing.dir", &store.address("state"))]);
    let log = made.clone();
    env.generate_endless(|_, _| 0_u64..)
        .map(move |n| {
            if n.is_multiple_of(1_000) {
                log.add("thousand");
            }
            format!("{n:0100}")
        })
        .sink_to("out", FileSink::new(store.address("out")).roll_at_size(1 << 20));
    let job = start(env);
    wait_until("a file is committed", || !store.visible("out").is_empty());
    let scratch = Scratch::new();
    let config = store.config(&[("io.tmp.dirs", &scratch.path(""))]);
    let lease = Lease::take(&Location::new(store.address("other"), &config).unwrap()).unwrap();
    store.server().pause();
    let mut last = 0;
    wait_until("the job stands still", || {
        thread::sleep(Duration::from_millis(500));
        std::mem::replace(&mut last, made.count("thousand")) == last
    });
    // Without giving up, the requests would outlast the test's patience.
    assert_eq!(cancel(job).kind(), ErrorKind::Cancelled);

    // Else the next job on this machine would be refused, until the store has heard of the release.
    lease.unwrap().release();
    std::fs::File::open(scratch.path(&scratch.names()[0])).unwrap().try_lock().unwrap();
}
