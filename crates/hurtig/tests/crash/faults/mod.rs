//! A kill, a power cut and an error at each call that a job makes to the file system.
//!
//! `shim.c` is loaded into the job's process, and makes its nth call go wrong. For each n, the
//! failure must be loud or harmless, and another run must end with an undisturbed run's output.

mod disk;
mod job;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use disk::{Disk, Tree, read_tree};

use crate::support::*;

const ON_DISK: &str = "state.backend.type=disk taskmanager.memory.managed.size=256kb";

static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fault-shim.so");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-O1", "-o"]).arg(&library);
    cc.args([
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/crash/faults/shim.c"),
        "-ldl",
        "-lpthread",
    ]);
    let built = cc.output().expect("these tests need a C compiler");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    library
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Kill,
    Error,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scenario {
    /// From the first start to the end, with checkpoints.
    Fresh,
    /// Restoring on the other backend, at another parallelism, from a checkpoint whose run was
    /// killed as soon as it had been published.
    Restore,
    WithoutState,
}

struct Bench {
    scenario: Scenario,
    scratch: Scratch,
    root: PathBuf,
}

/// How a run ended, and the lines that it logged.
struct Run {
    ending: Ending,
    log: String,
}

impl Bench {
    fn command(&self, parallelism: usize, settings: &str, fault: Fault, at: usize) -> Command {
        let root = self.root.display();
        let mut argument =
            format!("{root} {parallelism} {settings} state.backend.rocksdb.localdir={root}/state");
        if self.scenario != Scenario::WithoutState {
            argument += &format!(
                " execution.checkpointing.dir={root}/state execution.checkpointing.interval=1ms \
                 restart-strategy.type=fixed-delay restart-strategy.fixed-delay.delay=1ms"
            );
        }
        let mut command = this_test(&argument);
        command.env("LD_PRELOAD", &*SHIM).env("FAULT_ROOT", &self.root);
        command.env("FAULT_LOG", self.scratch.path("log")).env("FAULT_AT", at.to_string());
        command.env("FAULT_KIND", if fault == Fault::Kill { "kill" } else { "error" });
        command
    }

    fn run(&self, command: &mut Command, disk: &mut Disk) -> Run {
        let path = self.scratch.write("log", "");
        let ending = Process::start(command).finish();
        let log = fs::read_to_string(path).unwrap();
        disk.replay(&log);
        Run { ending, log }
    }

    /// Runs the scenario with a fault at one call. Returns that call, if the job made so many.
    fn strike(&self, fault: Fault, at: usize) -> Option<String> {
        let mut disk = Disk::with(&self.root, &job::old_output());
        let mut command = self.command(2, "", fault, at);
        if self.scenario == Scenario::Restore {
            let mut first = self.command(2, "", Fault::Kill, 1);
            let killed = self.run(first.env("FAULT_AFTER", "/checkpoint-2"), &mut disk);
            assert_eq!(killed.ending.code, None, "{}", killed.ending.stderr);
            command = self.command(1, ON_DISK, fault, at);
        }
        let run = self.run(&mut command, &mut disk);
        let call = run.log.lines().find_map(|line| line.strip_prefix("fault ")).map(str::to_owned);
        if let Err(problem) = self.check(&run, call.as_ref().map(|_| fault), &disk) {
            let calls = run
                .log
                .lines()
                .filter(|line| line.starts_with("call") || line.starts_with("fault"));
            let calls = calls.collect::<Vec<_>>().join("\n");
            panic!("{calls}\n\n{fault:?} at call {at}, {call:?}: {problem}\n{:?}", run.ending);
        }
        call
    }

    fn check(&self, run: &Run, fault: Option<Fault>, disk: &Disk) -> Result<(), String> {
        let (seen, Ending { code, stderr, .. }) = (read_tree(&self.root), &run.ending);
        let mut outcomes = vec![("no power cut", seen.clone())];
        let cuts =
            [("only names kept", disk.only_names()), ("only syncs kept", disk.only_synced())];
        match (fault, code) {
            (Some(Fault::Kill), None) => {}
            (_, Some(0)) => {
                job::check_complete(&seen)?;
                cuts.iter().try_for_each(|(_, tree)| job::check_complete(tree))?;
            }
            (Some(Fault::Error), Some(1))
                if stderr.contains("os error") && !stderr.contains("panicked") =>
            {
                if self.scenario == Scenario::WithoutState {
                    job::check_all_or_nothing(&seen)?;
                }
            }
            _ => return Err("the job did not end as it should".to_owned()),
        }
        for (name, tree) in cuts {
            if outcomes.iter().all(|(_, other)| *other != tree) {
                outcomes.push((name, tree));
            }
        }
        outcomes.iter().try_for_each(|(name, tree)| {
            self.check_rerun(&seen, tree).map_err(|problem| format!("with {name}: {problem}"))
        })
    }

    /// Runs the job again on what is `left` of the folder that had been `seen`.
    fn check_rerun(&self, seen: &Tree, left: &Tree) -> Result<(), String> {
        job::check_old_is_kept(left)?;
        let mut disk = Disk::with(&self.root, left);
        let Run { ending, .. } = self.run(&mut self.command(3, "", Fault::Kill, 0), &mut disk);
        if ending.code != Some(0) {
            return Err(format!("the next run failed: {}", ending.stderr));
        }
        let end = read_tree(&self.root);
        job::check_complete(&end).and(job::check_tidy(&end))?;
        job::check_complete(&disk.only_synced())?;
        match self.scenario {
            // This run is another job, which overwrites.
            Scenario::WithoutState => Ok(()),
            _ => job::check_nothing_retracted(seen, &end),
        }
    }
}

fn strike_every_call(scenario: Scenario, fault: Fault) {
    if let Some(argument) = child_argument() {
        job::run_and_exit(&argument);
    }
    let scratch = Scratch::new();
    let root = fs::canonicalize(scratch.path("")).unwrap().join("root");
    let bench = Bench { scenario, scratch, root };
    let calls: Vec<_> = (1..).map_while(|at| bench.strike(fault, at)).collect();
    println!("{} calls", calls.len());
    for name in ["open", "write", "fsync", "rename", "unlink", "mkdir"] {
        assert!(calls.iter().any(|call| call.starts_with(name)), "the shim saw no `{name}`");
    }
}

#[test]
fn a_kill_at_every_call_of_a_checkpointed_job() {
    strike_every_call(Scenario::Fresh, Fault::Kill);
}

#[test]
fn an_error_at_every_call_of_a_checkpointed_job() {
    strike_every_call(Scenario::Fresh, Fault::Error);
}

#[test]
fn a_kill_at_every_call_of_a_restored_job() {
    strike_every_call(Scenario::Restore, Fault::Kill);
}

#[test]
fn an_error_at_every_call_of_a_restored_job() {
    strike_every_call(Scenario::Restore, Fault::Error);
}

#[test]
fn a_kill_at_every_call_of_a_job_without_state() {
    strike_every_call(Scenario::WithoutState, Fault::Kill);
}

#[test]
fn an_error_at_every_call_of_a_job_without_state() {
    strike_every_call(Scenario::WithoutState, Fault::Error);
}
