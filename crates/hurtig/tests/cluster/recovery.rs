//! Stopping, saving and resuming a cluster, also as another one.

use std::{collections::BTreeMap, fs, path::Path, process::Command, thread, time::Duration};

use hurtig::{ErrorKind, connectors::FileSink, prelude::*};

use crate::{
    sums::{Backend, Sums, input, with_enough_lines},
    support::*,
};

const LINES: u64 = 600_000;

fn commits(job: &Sums) -> usize {
    committed_files(job.scratch.path("out")).len()
}

/// Returns once the cluster has committed something.
fn start_and_commit(job: &Sums, hosts: &Hosts, command: impl Fn() -> Command) -> Vec<Process> {
    let (before, processes) = (commits(job), hosts.start_all(|_| command()));
    wait_until("a file is committed", || commits(job) > before);
    processes
}

/// Waits for more than so many files. `None` if a process ends first, which must be with success.
#[track_caller]
fn await_files(folder: String, count: usize, processes: &mut Vec<Process>) -> Option<()> {
    let has_them = || committed_files(&folder).len() > count;
    wait_until("files are committed", || {
        has_them() || processes.iter_mut().any(Process::has_ended)
    });
    if !has_them() {
        all_succeed(processes.extract_if(.., Process::has_ended).collect());
        return None;
    }
    Some(())
}

#[test]
fn a_job_resumes_on_any_number_of_processes() {
    with_enough_lines(LINES, |lines| {
        let mut job = Sums::new(&input(lines));
        for (processes, workers, backend) in [
            (3, 1, Backend::Memory),
            (2, 2, Backend::Disk),
            (1, 3, Backend::Memory),
            (4, 1, Backend::Disk),
        ] {
            drop(start_and_commit(&job, &Hosts::new(processes), || job.command(workers, backend)));
            job.check();
            job.midway()?;
        }
        all_succeed(Hosts::new(2).start_all(|_| job.command(1, Backend::Memory)));
        job.check_complete();
        Some(())
    });
}

/// For processes that have been signalled. After the job's end, that has its usual effect.
#[track_caller]
fn stop_midway(job: &mut Sums, mut processes: Vec<Process>) -> Option<()> {
    wait_until("they end", || processes.iter_mut().all(Process::has_ended));
    job.midway()?;
    all_succeed(processes);
    job.check();
    Some(())
}

#[test]
fn signals_stop_the_cluster_or_let_one_process_leave() {
    with_enough_lines(LINES, |lines| {
        let (mut job, hosts) = (Sums::new(&input(lines)), Hosts::new(3));
        let command = |job: &Sums| job.command(1, Backend::Memory);
        for (signal, targets) in [("INT", 1..2), ("TERM", 0..3)] {
            let processes = start_and_commit(&job, &hosts, || command(&job));
            processes[targets].iter().for_each(|process| process.signal(signal));
            stop_midway(&mut job, processes)?;
        }
        let mut processes = start_and_commit(&job, &hosts, || command(&job));
        for index in [2, 0] {
            processes[index].signal("TERM");
            stop_midway(&mut job, vec![processes.remove(index)])?;
            let before = commits(&job);
            processes.insert(index, hosts.start(command(&job), index));
            wait_until("the job goes on", || commits(&job) > before);
        }
        all_succeed(processes);
        job.check_complete();
        Some(())
    });
}

#[test]
fn a_process_that_comes_back_after_the_end_does_not_wait() {
    let (scratch, hosts) = (Scratch::new(), Hosts::new(2));
    let (input, state) = (scratch.write("in", "hello\n"), scratch.path("state"));
    let arguments = ["--input", &input, "--state-dir", &state, "-D", "heartbeat.timeout=5s"];
    let command = || command("accumulators", &arguments);
    all_succeed(hosts.start_all(|_| command()));
    for index in [1, 0] {
        assert_eq!(all_succeed(vec![hosts.start(command(), index)]), [["hello-lines: 1"]]);
    }
    scratch.write("in", "other\n");
    for ending in finish_all(hosts.start_all(|_| command())) {
        assert_says(ending.failure(), "is not the input that it was");
    }
}

/// Gives a folder's content a new folder at the same path, which no lock on the old one covers.
/// That is what another machine sees of a network file system.
fn shake_off_lock(folder: &str) {
    let old = format!("{folder}-old");
    fs::rename(folder, &old).unwrap();
    fs::create_dir(folder).unwrap();
    for name in names(&old) {
        fs::rename(Path::new(&old).join(&name), Path::new(folder).join(&name)).unwrap();
    }
}

#[test]
fn a_cluster_that_was_replaced_while_it_hung_can_change_nothing() {
    with_enough_lines(LINES, |lines| {
        let mut job = Sums::new(&input(lines));
        let command = |job: &Sums| {
            let mut command = job.command(1, Backend::Memory);
            command.args(["-D", "heartbeat.timeout=10min"]);
            command
        };
        let signal =
            |processes: &[Process], name| processes.iter().for_each(|own| own.signal(name));
        let old = start_and_commit(&job, &Hosts::new(2), || command(&job));
        signal(&old, "STOP");
        job.midway()?;
        ["state", "out"].into_iter().for_each(|name| shake_off_lock(&job.scratch.path(name)));
        let mut new = start_and_commit(&job, &Hosts::new(3), || command(&job));
        // Then it has a checkpoint of its own.
        await_files(job.scratch.path("out"), commits(&job) + 6, &mut new)?;
        signal(&new, "STOP");
        job.midway()?;

        let published = |job: &Sums| {
            let visible = |name| committed_files(job.scratch.path(name));
            [visible("state"), visible("out")]
        };
        let before = published(&job);
        signal(&old, "CONT");
        for ending in finish_all(old) {
            assert_says(ending.failure(), "another process has taken");
        }
        assert_eq!(published(&job), before);
        signal(&new, "CONT");
        all_succeed(new);
        job.check_complete();
        Some(())
    });
}

/// Numbers up to `end`, summed by key, with a count and two kinds of output.
fn sums(member: &Member, env: &Environment, end: u64) -> Counter {
    let count = env.counter("count");
    // A job that is to be stopped takes minutes, so that it cannot end first.
    let pause = Duration::from_micros(if member.task == "save" { 500 } else { 0 });
    let numbers = env.generate(move |index, all| {
        (index as u64..end).step_by(all).inspect(move |_| thread::sleep(pause))
    });
    let sums = numbers.key_by(|n| n % 1_000).process("count", move |rt| {
        let seen = rt.value_state::<u64>("seen")?;
        Ok(each_keyed(move |n: u64, ctx: &mut KeyedContext<u64>, out| {
            let seen = ctx.state.get(seen)?.get_or_insert(0);
            *seen += 1;
            ctx.accumulators.add(count, 1);
            emit(out, format!("{} {seen}", n % 1_000))
        }))
    });
    sums.clone().sink_to("files", FileSink::new(member.path("files")));
    sums.write_as_text(member.path("text"));
    count
}

#[track_caller]
fn assert_counted(scratch: &Scratch, end: u64) {
    for output in ["files", "text"] {
        let mut counts = BTreeMap::<_, Vec<u64>>::new();
        for line in committed_lines(scratch.path(output)) {
            let (key, count) = line.split_once(' ').unwrap();
            counts.entry(key.to_owned()).or_default().push(count.parse().unwrap());
        }
        assert_eq!(counts.len(), 1_000);
        counts
            .into_values()
            .for_each(|own| assert_same(&sorted(own), &Vec::from_iter(1..=end / 1_000)));
    }
}

#[test]
fn any_process_can_stop_the_job_with_a_savepoint_that_fewer_restore() {
    let Some(member) = Member::current() else {
        let scratch = Scratch::new();
        Member::run(3, "save", &scratch);
        assert!(committed_lines(scratch.path("files")).len() < LINES as usize);
        Member::run(2, "restore", &scratch);
        return assert_counted(&scratch, LINES);
    };
    if member.task == "restore" {
        let savepoint = committed_files(member.path("saves")).remove(0);
        let env = member
            .environment(1, &[("execution.state-recovery.path", savepoint.to_str().unwrap())]);
        let count = sums(&member, &env, LINES);
        return assert_eq!(run(env).accumulator(count), LINES as i64);
    }
    let env = member.environment(1, &[]);
    let (count, job) = (sums(&member, &env, LINES), start(env));
    if member.index == 0 {
        wait_until("all have counted", || job.accumulator(count) > Some(3_000));
        fs::write(member.path("go"), "").unwrap();
    } else if member.index == 2 {
        wait_until("it is time", || Path::new(&member.path("go")).exists());
        assert!(job.stop_with_savepoint(member.path("saves")).unwrap().exists());
    }
    let result = wait(job).unwrap();
    assert!(!result.is_finished() && result.savepoint().is_some());
    assert_eq!(result.accumulator(count), committed_lines(member.path("files")).len() as i64);
}

#[test]
fn accumulators_and_both_file_sinks_are_exact_after_kills() {
    let Some(member) = Member::current() else {
        return with_enough_lines(2 * LINES, |lines| {
            let (scratch, hosts, task) = (Scratch::new(), Hosts::new(3), &lines.to_string());
            let mut processes = Member::start_all(&hosts, task, &scratch);
            for index in [1, 0, 2, 0, 1] {
                let before = committed_files(scratch.path("files")).len();
                await_files(scratch.path("files"), before + 3, &mut processes)?;
                processes.remove(index).kill();
                processes.insert(index, Member::start(&hosts, index, task, &scratch));
            }
            all_succeed(processes);
            assert_counted(&scratch, lines);
            Some(())
        });
    };
    let state = member.path("state");
    let settings =
        [("execution.checkpointing.dir", &*state), ("execution.checkpointing.interval", "20ms")];
    let env = member.environment(1, &settings);
    let lines = member.task.parse().unwrap();
    let count = sums(&member, &env, lines);
    assert_eq!(run(env).accumulator(count), lines as i64);
}

#[test]
fn any_process_can_drain_or_cancel_the_job() {
    let Some(member) = Member::current() else {
        return ["drain", "cancel"]
            .into_iter()
            .for_each(|task| Member::run(2, task, &Scratch::new()));
    };
    let env = member.environment(1, &[]);
    let ticks = env.generate_endless(|_, _| 0_i64..);
    let seen = ticks.clone().filter(|&n| n == 1_000).collect();
    let windows = ticks
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |n| *n)
        .window_all(TumblingWindows::of(Duration::from_secs(1 << 40)))
        .reduce("last", i64::max)
        .collect();
    let job = start(env);
    if member.index == 1 {
        next_records(&seen, 2);
        match &*member.task {
            "drain" => drop(job.drain_with_savepoint(member.path("saves")).unwrap()),
            _ => job.cancel(),
        }
    }
    match wait(job) {
        Ok(result) => {
            assert!(member.task == "drain" && result.is_finished() && windows.take().len() == 1)
        }
        Err(error) => assert_eq!((&*member.task, error.kind()), ("cancel", ErrorKind::Cancelled)),
    }
}

#[test]
fn survivors_outlive_a_replacement_that_is_refused() {
    with_enough_lines(LINES, |lines| {
        let (mut job, hosts) = (Sums::new(&input(lines)), Hosts::new(2));
        let command = || job.command(1, Backend::Memory);
        let mut processes = start_and_commit(&job, &hosts, command);
        processes.remove(0).kill();
        job.midway()?;
        let lock = fs::File::open(job.scratch.path("state")).unwrap();
        lock.lock().unwrap();
        assert_says(hosts.start(command(), 0).finish().failure(), "another job is using");
        lock.unlock().unwrap();
        processes.push(hosts.start(command(), 0));
        all_succeed(processes);
        job.check_complete();
        Some(())
    });
}

/// Its transactions are its records, and a commit writes them to a file named after the checkpoint.
struct Carrying(String);

struct Carried(Vec<u64>, usize);

impl SinkFunction<u64> for Carried {
    fn invoke(&mut self, n: u64, _: &mut Context) -> Result {
        self.0.push(n);
        Ok(())
    }
}

impl hurtig::Sink<u64> for Carrying {
    type Writer = Carried;
    type Transaction = Vec<u64>;

    fn open(&self, rt: &mut RuntimeContext) -> Result<Carried> {
        Ok(Carried(Vec::new(), rt.instance_index()))
    }

    /// The last instance waits for the test, once its neighbour has handed in.
    fn pre_commit(&self, writer: &mut Carried, _: CheckpointId) -> Result<Option<Vec<u64>>> {
        fs::write(format!("{}reached-{}", self.0, writer.1), "")?;
        wait_until("it may go on", || writer.1 < 3 || Path::new(&format!("{}go", self.0)).exists());
        Ok(Some(std::mem::take(&mut writer.0)))
    }

    fn commit(&self, transactions: Vec<Vec<u64>>, checkpoint: CheckpointId) -> Result {
        let lines = String::from_iter(transactions.concat().iter().map(|n| format!("{n}\n")));
        fs::create_dir_all(format!("{}out", self.0))?;
        Ok(fs::write(format!("{}out/{checkpoint}", self.0), lines)?)
    }
}

#[test]
fn what_was_staged_for_a_dead_process_0_does_not_reach_the_next() {
    let Some(member) = Member::current() else {
        let (scratch, hosts) = (Scratch::new(), Hosts::new(2));
        let mut processes = Member::start_all(&hosts, "", &scratch);
        let has_reached = |name| Path::new(&scratch.path(name)).exists();
        wait_until("the barrier is half passed", || {
            has_reached("reached-2") && has_reached("reached-3")
        });
        processes.remove(0).kill();
        processes.push(Member::start(&hosts, 0, "", &scratch));
        scratch.write("go", "");
        all_succeed(processes);
        return assert_eq!(sorted(committed_lines(scratch.path("out"))), ["0", "1", "2", "3"]);
    };
    let env = member.environment(2, &[("execution.checkpointing.dir", &member.path("state"))]);
    env.generate(|index, _| [index as u64]).sink_to("carrying", Carrying(member.path("")));
    run(env);
}
