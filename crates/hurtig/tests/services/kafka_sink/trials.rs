//! What each exactly-once sink must get through.

use std::{
    collections::HashMap,
    fs,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use xtask::Server;

use super::job::Run;
use crate::support::*;

const OFTEN: &str = "--state-dir @state -D execution.checkpointing.interval=50ms";
/// A thousand records a second for each worker, so that the input lasts until the test has stopped
/// the job. It needs a `-p` beside it, or a machine with many cores would be through at once.
const SLOW: &str = "--pace 1";

/// A new topic or table, as an independent client sees it.
pub(crate) trait Target {
    /// It has a `?`, and a password if the server takes one.
    fn address(&self) -> String;
    fn password(&self) -> &str;
    fn server(&self) -> &Server;
    /// The committed keys and counts, each key's in their order.
    fn rows(&self) -> Vec<(u64, u64)>;
    fn has_open_transaction(&self) -> bool;
    /// Waits until the server has completed that, or given up on it.
    fn await_transactions(&self);
    fn remove_markers(&self);

    /// Checks that nothing is missing, repeated or out of order so far. Returns how much there is.
    #[track_caller]
    fn check(&self) -> u64 {
        let mut counts = HashMap::<u64, u64>::new();
        for (key, count) in self.rows() {
            let expected = counts.entry(key).or_default();
            *expected += 1;
            assert_eq!(count, *expected, "for key {key}");
        }
        counts.values().sum()
    }

    /// Likewise, for all that a job has committed before it ended.
    #[track_caller]
    fn check_all(&self) -> u64 {
        self.await_transactions();
        self.check()
    }

    #[track_caller]
    fn await_more(&self, process: &mut Process) {
        let before = self.check();
        wait_until("more is committed", || {
            assert!(!process.has_ended(), "the job has ended");
            self.check() > before
        });
    }
}

#[track_caller]
fn succeeds(process: Process) -> String {
    let ending = process.finish();
    assert_eq!(ending.code, Some(0), "{}", ending.stderr);
    ending.stderr
}

/// Lets the job run in short steps, and leaves it stopped once `is_there`.
#[track_caller]
fn stop_when(process: &mut Process, what: &str, is_there: impl Fn() -> bool) {
    wait_until(what, || {
        assert!(!process.has_ended(), "the job has ended");
        process.signal("CONT");
        thread::sleep(Duration::from_millis(15));
        process.signal("STOP");
        // What it had sent may still have ended the transaction.
        is_there() && is_there()
    });
}

fn files_under(folder: String) -> impl Iterator<Item = walkdir::DirEntry> {
    walkdir::WalkDir::new(folder).into_iter().flatten().filter(|own| own.file_type().is_file())
}

fn logs(run: &Run) -> usize {
    let is_log = |file: &walkdir::DirEntry| file.path().extension().is_some_and(|own| own == "log");
    files_under(run.scratch.path("state")).filter(is_log).count()
}

pub(crate) fn kills_and_rescales(target: &impl Target) {
    let run = Run::new(target.address(), 100_000);
    let ending = run.start(&format!("{OFTEN} {SLOW} -p 2 --die-at 1")).finish();
    assert_eq!((ending.code, target.check()), (None, 0), "{}", ending.stderr);
    assert!(logs(&run) > 0, "the checkpoint has output");

    let mut process = run.start(&format!("{OFTEN} {SLOW} -p 3"));
    target.await_more(&mut process);
    stop_when(&mut process, "a transaction is open", || target.has_open_transaction());
    process.kill();
    target.await_transactions();
    for file in files_under(run.scratch.path("state")) {
        let bytes = fs::read(file.path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(target.password()), "{file:?}");
    }

    for parallelism in [1, 4] {
        let mut process = run.start(&format!("{OFTEN} {SLOW} -p {parallelism}"));
        target.await_more(&mut process);
    }
    let log = succeeds(Process::start(run.command(OFTEN).env("RUST_LOG", "debug")));
    assert!(log.contains("restoring") && !log.contains(target.password()), "{log}");
    assert_eq!((target.check_all(), logs(&run)), (run.records, 0));
    succeeds(run.start(OFTEN));
    assert_eq!(target.check_all(), run.records);
}

/// The one checkpoint takes several transactions. The markers are then lost too.
pub(crate) fn a_kill_in_mid_delivery(target: &impl Target) {
    let run = Run::new(target.address(), 20_000);
    let flags = "--state-dir @state -D execution.checkpointing.interval=1h --padding 2000 -p 2";
    let mut process = run.start(flags);
    wait_until("the checkpoint exists", || {
        fs::exists(run.scratch.path("state/checkpoint-1")).unwrap()
    });
    stop_when(&mut process, "some is committed", || target.check() > 0);
    process.kill();
    assert!(target.check() < run.records);
    succeeds(run.start(flags));
    assert_eq!(target.check_all(), run.records);

    target.remove_markers();
    succeeds(run.start(flags));
    assert_eq!(target.check_all(), run.records, "the receipt shows that all was delivered");
}

pub(crate) fn doubts_are_refused(target: &impl Target) {
    let run = Run::new(target.address(), 50_000);
    let mut process = run.start(&format!("{OFTEN} {SLOW} -p 2 -D state.savepoints.dir=@saved"));
    target.await_more(&mut process);
    process.signal("TERM");
    succeeds(process);
    let (saved, name) = (target.check_all(), names(run.scratch.path("saved")).remove(0));

    assert_eq!(run.start(&format!("{OFTEN} {SLOW} -p 2 --die-at 1")).finish().code, None);
    target.remove_markers();
    assert_says(run.start(OFTEN).finish().failure(), "unknown how much");
    assert_eq!(target.check_all(), saved);
    succeeds(run.start(&format!("{OFTEN} &force_resume=true")));
    assert_eq!(target.check_all(), run.records);

    let older = format!("--state-dir @other -s @saved/{name}");
    assert_says(run.start(&older).finish().failure(), "has output from after checkpoint");
    assert_eq!(target.check_all(), run.records);
    succeeds(run.start(&format!("{older} &force_resume=true")));
    target.await_transactions();
    assert_eq!(target.rows().len() as u64, 2 * run.records - saved);
}

/// The copy of the state directory lets both believe that the job is theirs.
pub(crate) fn a_process_that_hangs_is_fenced(target: &impl Target) {
    let run = Run::new(target.address(), 50_000);
    let mut zombie = run.start(&format!("{OFTEN} {SLOW} -p 2"));
    target.await_more(&mut zombie);
    stop_when(&mut zombie, "a transaction is open", || target.has_open_transaction());
    let [state, copy] = ["state", "copy"].map(|name| run.scratch.path(name));
    xtask::run(Command::new("cp").args(["-r", &state, &copy]));
    succeeds(run.start("--state-dir @copy"));
    zombie.signal("CONT");
    assert_says(zombie.finish().failure(), "a copy of the job has written there");
    assert_eq!(target.check_all(), run.records);
}

pub(crate) fn a_cluster_with_its_state_in_a_store(
    target: &impl Target,
    store: &str,
    variables: &[(&str, String)],
) {
    let (run, hosts) = (Run::new(target.address(), 100_000), Hosts::new(2));
    let start = |index: usize, more: &str| {
        let state = format!("--state-dir {store}/state");
        let place = format!("--hosts {} --process-index {index}", hosts.0.join(","));
        let flags = format!("{state} -D execution.checkpointing.interval=100ms {place} {more}");
        Process::start(run.command(&flags).envs(variables.iter().cloned()))
    };
    let slow = &format!("{SLOW} -p 2");
    let (mut first, second) = (start(0, slow), start(1, slow));
    target.await_more(&mut first);
    second.kill();
    let second = start(1, slow);
    first.wait_for_log("goes on from its last checkpoint");
    target.await_more(&mut first);
    first.kill();
    second.kill();
    all_succeed(vec![start(0, "-p 1"), start(1, "-p 1")]);
    assert_eq!(target.check_all(), run.records);
}

/// Unchecked, the job would stage or queue a gigabyte. `other` gets a job without a state directory.
pub(crate) fn an_outage(target: &impl Target, other: &impl Target) {
    let runs = [target.address(), other.address()].map(|address| Run::new(address, 1_000_000));
    let flags = "--padding 1000 -p 2 --pace 20";
    let mut logged = runs[0].start(&format!("{OFTEN} {flags}"));
    target.await_more(&mut logged);
    stop_when(&mut logged, "a transaction is open", || target.has_open_transaction());
    // Only now, or it would read on for as long as that takes.
    let mut direct = runs[1].start(&format!("{flags} --endless"));
    other.await_more(&mut direct);
    target.server().kill();
    logged.signal("CONT");
    let (mut read, mut since) = ([0; 2], Instant::now());
    wait_until("both jobs stand still", || {
        let now = runs.each_ref().map(|run| run.status().0);
        if std::mem::replace(&mut read, now) != now {
            since = Instant::now();
        }
        since.elapsed() > Duration::from_secs(2)
    });
    let staged = bytes_under(runs[0].scratch.path("state")) >> 20;
    let peaks = runs.each_ref().map(|run| run.status().1);
    println!("read {read:?} records, staged {staged} MiB, and had {peaks:?} MiB at most");
    assert!(read.iter().all(|&own| own < 500_000) && staged < 200);
    assert!(peaks.iter().all(|&own| own < 200));

    target.server().restart();
    for (run, read) in runs.iter().zip(read) {
        wait_until("the job goes on", || run.status().0 > read + 10_000);
    }
    direct.kill();
    logged.signal("TERM");
    assert!(!succeeds(logged).contains(target.password()));
    assert!(target.check_all() > read[0] && other.check() > 0);
}

/// The job's own thread is in the sink's commit by then.
pub(crate) fn cancel_answers_while_paused(server: &Server, sink: impl hurtig::Sink<u32>) {
    let scratch = Scratch::new();
    let env = configured(2, &[("execution.checkpointing.dir", &scratch.path("state"))]);
    env.from_elements([1]).sink_to("out", sink);
    let (_sender, nothing) = std::sync::mpsc::channel::<u32>();
    env.from_iter(nothing).discard();
    let job = start(env);
    server.pause();
    let has_checkpoint = |name: &String| name.starts_with("checkpoint");
    wait_until("there is a checkpoint", || names(scratch.path("state")).iter().any(has_checkpoint));
    let started = Instant::now();
    assert_eq!(cancel(job).kind(), hurtig::ErrorKind::Cancelled);
    println!("cancelled after {:?}", started.elapsed());
    server.resume();
}
