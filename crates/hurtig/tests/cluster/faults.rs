//! The job whose sums must rise by exactly one, while its processes die, hang and are cut off.

use std::{collections::BTreeMap, env, process::Command, thread, time::Duration};

use crate::{
    sums::{Backend, Sums, input, with_enough_lines},
    support::*,
};

pub(crate) const PROCESSES: usize = 3;
const LINES: u64 = 400_000;
const TIMEOUT_MILLIS: u64 = 1_000;

/// Where the processes run.
pub(crate) trait Network {
    fn start(&self, command: Command, index: usize) -> Process;

    /// The ways to cut a process off for a while.
    fn cuts(&self) -> &[&'static str] {
        &[]
    }

    fn cut(&self, _how: &str, _index: usize, _meanwhile: &dyn Fn()) {}
}

impl Network for Hosts {
    fn start(&self, command: Command, index: usize) -> Process {
        Self::start(self, command, index)
    }
}

#[test]
fn nothing_is_lost_or_repeated_when_processes_die_or_hang() {
    inflict(&Hosts::new(PROCESSES), 20);
}

#[test]
fn a_process_that_hangs_is_noticed_and_waited_for() {
    for hung in [0, 2] {
        let (mut job, hosts, mut processes) = with_enough_lines(LINES, |lines| {
            let (job, hosts) = (Sums::new(&input(lines)), Hosts::new(PROCESSES));
            let processes = hosts.start_all(|_| command_of(&job, Backend::Memory));
            wait_until("a file is committed", || {
                !committed_files(job.scratch.path("out")).is_empty()
            });
            processes[hung].signal("STOP");
            job.midway().map(|()| (job, hosts, processes))
        });
        processes[1].wait_for_log(&format!("process {hung} at {}", hosts.0[hung]));
        processes[hung].signal("CONT");
        all_succeed(processes);
        job.check_complete();
    }
}

fn command_of(job: &Sums, backend: Backend) -> Command {
    let mut command = job.command(1, backend);
    command.args(["-D", &format!("heartbeat.timeout={TIMEOUT_MILLIS}")]);
    command
}

/// For a longer search, set `HURTIG_FAULTS` and `HURTIG_FAULT_SEED`.
pub(crate) fn inflict(network: &impl Network, default_faults: u64) {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let (wanted, mut seed) =
        (setting("HURTIG_FAULTS", default_faults), setting("HURTIG_FAULT_SEED", 1));
    println!("seed {seed}");
    let mut below = |limit: u64| {
        seed = mix(seed, 1);
        seed % limit
    };
    let kinds = [&["KILL", "KILL", "KILL", "STOP", "TERM"], network.cuts()].concat();
    let (input, mut counts, mut jobs) = (input(LINES), BTreeMap::<_, u64>::new(), 0);
    while counts.values().sum::<u64>() < wanted {
        let mut job = Sums::new(&input);
        let backend = [Backend::Memory, Backend::Disk][jobs % 2];
        let start = |index| network.start(command_of(&job, backend), index);
        let commits = || committed_files(job.scratch.path("out")).len();
        let mut processes: Vec<_> = (0..PROCESSES).map(start).collect();
        while counts.values().sum::<u64>() < wanted {
            // The other faults strike while the cluster is still recovering.
            let (before, awaits_commit) = (commits(), below(3) > 0);
            let mut has_ended = || processes.iter_mut().any(Process::has_ended);
            wait_until("the job goes on", || !awaits_commit || commits() > before || has_ended());
            thread::sleep(Duration::from_millis(below(if awaits_commit { 40 } else { 300 })));
            if has_ended() {
                break;
            }
            let (index, kind) =
                (below(PROCESSES as u64) as usize, kinds[below(kinds.len() as u64) as usize]);
            let outage = Duration::from_millis(below(2 * TIMEOUT_MILLIS));
            println!("{kind} of process {index}");
            match kind {
                "KILL" | "TERM" => {
                    processes[index].signal(kind);
                    let ending = processes.remove(index).finish();
                    assert!(ending.code.is_none_or(|code| code == 0), "{}", ending.stderr);
                    processes.insert(index, start(index));
                }
                "STOP" => {
                    processes[index].signal("STOP");
                    thread::sleep(outage);
                    processes[index].signal("CONT");
                }
                how => network.cut(how, index, &|| thread::sleep(outage)),
            }
            *counts.entry((kind, index)).or_default() += 1;
        }
        all_succeed(processes);
        job.check_complete();
        jobs += 1;
    }
    println!("{jobs} jobs; faults by kind and process: {counts:?}");
}
