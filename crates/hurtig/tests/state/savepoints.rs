//! Savepoints, and stopping with one.

use std::{fs, path::Path, time::Duration};

use hurtig::{ErrorKind, Job, prelude::*};

use crate::{
    BACKENDS,
    counting::{Ledger, Numbers, counted, counts},
    support::*,
};

const FROM: &str = "execution.state-recovery.path";
const STATE_DIR: &str = "execution.checkpointing.dir";

fn counting(
    settings: &[(&str, &str)],
    numbers: &Numbers,
    ledger: &Ledger<(u64, u64)>,
) -> Environment {
    let env = configured(2, settings);
    counted(numbers.stream(&env), 50).sink_to("ledger", ledger.clone());
    env
}

/// Sums the numbers in windows of ten, by taking them as timestamps.
fn summing(settings: &[(&str, &str)], numbers: &Numbers, ledger: &Ledger<u64>) -> Job {
    let env = configured(2, settings);
    let timed = numbers
        .stream(&env)
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&n| n as i64);
    timed
        .window_all(TumblingWindows::of(Duration::from_millis(10)))
        .reduce("sum", |a, b| a + b)
        .sink_to("ledger", ledger.clone());
    start(env)
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn a_savepoint_can_be_moved_outlives_its_job_and_is_never_changed() {
    for (backend, has_state_dir) in
        BACKENDS.into_iter().flat_map(|backend| [(backend, false), (backend, true)])
    {
        let (scratch, numbers, ledger) = (Scratch::new(), Numbers::default(), Ledger::new());
        let state = scratch.path("state");
        let settings = [backend, &[(STATE_DIR, &*state)][..usize::from(has_state_dir)]].concat();
        let job = start(counting(&settings, &numbers, &ledger));
        numbers.read_up_to(120);
        let savepoint = job.savepoint(scratch.path("saved")).unwrap();
        numbers.end_at(200);
        assert!(wait(job).unwrap().is_finished());
        assert_eq!(ledger.sorted(), counts(200, 50));

        let moved = scratch.path("moved");
        fs::rename(savepoint, &moved).unwrap();
        fs::remove_dir_all(&state).ok();
        let size = bytes_under(&moved);
        let (ledger, other) = (Ledger::new(), scratch.path("other"));
        run(counting(&[(FROM, &moved), (STATE_DIR, &other)], &Numbers::up_to(121), &ledger));
        assert_eq!((ledger.sorted(), bytes_under(&moved)), (vec![(20, 3)], size));
    }
}

#[test]
fn a_stop_fires_nothing_and_a_drain_everything() {
    let (scratch, numbers, ledger) = (Scratch::new(), Numbers::default(), Ledger::new());
    let job = summing(&[], &numbers, &ledger);
    numbers.read_up_to(13);
    let stopped = job.stop_with_savepoint(scratch.path("saved")).unwrap();
    let result = wait(job).unwrap();
    assert_eq!(
        (result.is_finished(), result.savepoint(), ledger.sorted()),
        (false, Some(&*stopped), vec![45])
    );

    let job = summing(&[(FROM, text(&stopped))], &numbers, &ledger);
    numbers.read_up_to(14);
    let drained = job.drain_with_savepoint(scratch.path("saved")).unwrap();
    assert!(wait(job).unwrap().is_finished());
    assert_eq!(ledger.sorted(), [45, 46]);

    assert!(
        wait(summing(&[(FROM, text(&drained))], &Numbers::up_to(99), &ledger))
            .unwrap()
            .is_finished()
    );
    assert_eq!(ledger.sorted(), [45, 46]);
}

#[test]
fn a_savepoint_that_cannot_be_written_does_not_stop_the_job() {
    for has_state_dir in [false, true] {
        let (scratch, numbers, ledger) = (Scratch::new(), Numbers::default(), Ledger::new());
        let state = [(STATE_DIR, &*scratch.path("state"))];
        let job = start(counting(&state[..usize::from(has_state_dir)], &numbers, &ledger));
        numbers.read_up_to(10);
        let file = scratch.write("file", "");
        assert_says(job.stop_with_savepoint(&file).unwrap_err(), &file);
        assert_says(job.drain_with_savepoint(&file).unwrap_err(), &file);
        numbers.end_at(20);
        assert!(wait(job).unwrap().is_finished());
        assert_eq!(ledger.sorted(), counts(20, 50));
    }
}

#[test]
fn the_same_command_resumes_a_job_that_was_started_from_a_savepoint() {
    let (scratch, numbers, ledger) = (Scratch::new(), Numbers::default(), Ledger::new());
    let state = scratch.path("state");
    let job = start(counting(&[(STATE_DIR, &state)], &numbers, &ledger));
    numbers.read_up_to(10);
    let older = job.savepoint(scratch.path("saved")).unwrap();
    numbers.read_up_to(20);
    let savepoint = job.stop_with_savepoint(scratch.path("saved")).unwrap();
    wait(job).unwrap();

    let error = failure(counting(&[(STATE_DIR, &state), (FROM, text(&older))], &numbers, &ledger));
    assert_says(error, "has gone past it");
    for end in [30, 40] {
        let job =
            start(counting(&[(STATE_DIR, &state), (FROM, text(&savepoint))], &numbers, &ledger));
        numbers.read_up_to(end);
        job.checkpoint().unwrap();
        cancel(job);
        assert_eq!(ledger.sorted(), counts(end, 50));
    }
}

#[test]
fn what_cannot_be_done_says_why() {
    let (scratch, numbers, ledger) = (Scratch::new(), Numbers::default(), Ledger::new());
    assert_says(
        failure(counting(&[(FROM, &scratch.path(""))], &numbers, &ledger)),
        "holds no complete savepoint",
    );
    assert_says(failure(counting(&[(FROM, &scratch.path("absent"))], &numbers, &ledger)), "absent");

    let job = start(counting(&[], &numbers, &ledger));
    assert_says(job.checkpoint().unwrap_err(), "needs a state directory");
    numbers.end_at(1);
    wait_until("the job ends", || job.is_finished());
    assert_eq!(job.savepoint(scratch.path("saved")).unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn a_broadcast_variable_is_restored_and_not_read_again() {
    let (scratch, numbers, ledger) = (Scratch::new(), Numbers::default(), Ledger::new());
    let job = |settings: &[(&str, &str)], offsets: &Numbers| {
        let env = configured(2, settings);
        let offset = offsets
            .stream(&env)
            .name("offsets")
            .into_broadcast_variable_with("offset", |all| Ok(all.len() as u64));
        let shifted =
            numbers.stream(&env).with_broadcast_variable(offset).process("shift", move |rt| {
                let offset = rt.broadcast_variable(offset)?;
                Ok(mapping(move |n: u64| n + *offset))
            });
        shifted.sink_to("ledger", ledger.clone());
        start(env)
    };
    let offsets = Numbers::default();
    let first = job(&[("execution.checkpointing.timeout", "50ms")], &offsets);
    offsets.read_up_to(100);
    assert_says(
        first.savepoint(scratch.path("saved")).unwrap_err(),
        "while input waits for a broadcast variable",
    );
    cancel(first);

    let first = job(&[], &Numbers::up_to(100));
    numbers.read_up_to(1);
    let savepoint = first.stop_with_savepoint(scratch.path("saved")).unwrap();
    numbers.end_at(2);
    wait(job(&[(FROM, text(&savepoint))], &Numbers::up_to(5))).unwrap();
    assert_eq!(ledger.sorted(), [100, 101]);
}

#[test]
fn the_state_of_a_finished_job_can_take_a_new_input() {
    let (scratch, ledger) = (Scratch::new(), Ledger::new());
    let state = scratch.path("state");
    run(counting(&[(STATE_DIR, &state)], &Numbers::up_to(2), &ledger));
    let env = configured(3, &[(FROM, &state)]);
    let more = Numbers::up_to(2).stream(&env).name("more");
    counted(Numbers::up_to(2).stream(&env).union(more), 50).sink_to("ledger", ledger.clone());
    run(env);
    assert_eq!(ledger.sorted(), [(0, 1), (0, 2), (1, 1), (1, 2)]);
}

struct FailsToClose;

impl SinkFunction<u64> for FailsToClose {
    fn invoke(&mut self, _: u64, _: &mut Context) -> Result {
        Ok(())
    }

    fn close(&mut self, _: &mut Context) -> Result {
        Err(std::io::Error::other("the connection was reset").into())
    }
}

#[test]
fn a_job_that_has_stopped_does_not_restart() {
    let (scratch, numbers) = (Scratch::new(), Numbers::default());
    let env = configured(2, &[(STATE_DIR, &scratch.path("state"))]);
    numbers.stream(&env).add_sink("flaky", |_| Ok(FailsToClose));
    let job = start(env);
    job.stop_with_savepoint(scratch.path("saved")).unwrap();
    assert_says(wait(job).unwrap_err(), "the connection was reset");
}

#[test]
fn a_savepoint_is_no_state_directory() {
    let (scratch, numbers, ledger) = (Scratch::new(), Numbers::default(), Ledger::new());
    let savepoint =
        start(counting(&[], &numbers, &ledger)).stop_with_savepoint(scratch.path("saved")).unwrap();
    assert_says(
        failure(counting(&[(STATE_DIR, text(&savepoint))], &numbers, &ledger)),
        "`--from-savepoint`",
    );
    assert_eq!(names(savepoint), ["checkpoint-1", "segments"]);
}

#[test]
fn folders_that_will_not_do_are_refused_at_the_start() {
    let scratch = Scratch::new();
    let (file, inner) = (scratch.write("in/file", "1"), scratch.path("in/state"));
    for (settings, problem) in [
        (&[(STATE_DIR, &*file)][..], "it is not a folder"),
        (&[("execution.checkpointing.savepoint-dir", &file)], "cannot write to"),
        (
            &[("state.backend.type", "disk"), ("state.backend.rocksdb.localdir", &file)],
            "cannot write to",
        ),
        (&[(STATE_DIR, &inner)], "is inside the input"),
    ] {
        let env = configured(2, settings);
        env.read_text_file(scratch.path("in")).discard();
        assert_says(failure(env), problem);
    }
}

#[test]
fn an_endless_input_that_has_ended_is_read_on_by_the_next_run() {
    let (scratch, ledger) = (Scratch::new(), Ledger::new());
    for _ in 0..2 {
        let env = configured(2, &[(STATE_DIR, &scratch.path("state"))]);
        let (sender, receiver) = std::sync::mpsc::channel();
        counted(env.from_iter(receiver), 1).sink_to("ledger", ledger.clone());
        sender.send(0).unwrap();
        drop(sender);
        assert!(run(env).is_finished());
    }
    assert_eq!(ledger.sorted(), counts(2, 1));
}
