//! What cannot be resumed rightly is refused, and nothing is lost by trying.

use std::{fs, path::PathBuf};

use crate::{
    sums::{Backend, Sums, input, with_enough_lines},
    support::*,
};

const LINES: u64 = 300_000;

/// A job that has committed some of its output, and has been stopped.
fn stopped() -> Sums {
    with_enough_lines(LINES, |lines| {
        let mut job = Sums::new(&input(lines));
        let process = job.start_and_commit();
        process.signal("TERM");
        let ending = process.finish();
        job.check();
        job.midway()?;
        assert_eq!(ending.code, Some(0), "{}", ending.stderr);
        Some(job)
    })
}

fn checkpoint_files(job: &Sums) -> Vec<(PathBuf, Vec<u8>)> {
    let state = job.scratch.path("state");
    let files = [committed_files(&state), committed_files(format!("{state}/segments"))].concat();
    files.into_iter().filter_map(|file| fs::read(&file).ok().map(|bytes| (file, bytes))).collect()
}

/// The message of a run that must fail, and must leave the state and the output as they are.
#[track_caller]
fn refusal(job: &mut Sums) -> String {
    let before = (checkpoint_files(job), job.check());
    let message = job.start().finish().failure();
    assert!((checkpoint_files(job), job.check()) == before, "the refused run changed something");
    message
}

#[track_caller]
fn resume(mut job: Sums) {
    let ending = job.start().finish();
    assert_eq!(ending.code, Some(0), "{}", ending.stderr);
    job.check_complete();
}

#[test]
fn a_second_copy_of_a_running_job_is_refused() {
    let (mut job, first) = with_enough_lines(LINES, |lines| {
        let job = Sums::new(&input(lines));
        let first = job.start_and_commit();
        first.signal("STOP");
        job.midway().map(|()| (job, first))
    });
    let mut second = command("keyed_sum", &["--input", &job.scratch.path("in")]);
    second.args(["--state-dir", &job.scratch.path("state")]);
    for mut command in [second, job.command(1, Backend::Disk)] {
        assert_says(Process::start(&mut command).finish().failure(), &job.scratch.path("state"));
    }
    first.signal("CONT");
    assert_eq!(first.finish().code, Some(0));
    job.check_complete();
}

#[test]
fn one_flipped_byte_in_a_checkpoint_is_found() {
    let mut job = stopped();
    let files = checkpoint_files(&job);
    assert!(files.len() > 1, "expected a manifest and segments");
    for (file, bytes) in files {
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        fs::write(&file, flipped).unwrap();
        assert_says(refusal(&mut job), file.file_name().unwrap().to_str().unwrap());
        fs::write(file, bytes).unwrap();
    }
    resume(job);
}

#[test]
fn a_swapped_input_file_is_refused_and_a_moved_copy_is_not() {
    let mut job = stopped();
    let original = fs::read_to_string(job.scratch.path("in")).unwrap();
    job.scratch.write("in", original.replace("key", "KEY"));
    let message = refusal(&mut job);
    assert_says(&message, &format!("{} is not the input that it was", job.scratch.path("in")));

    let mut moved = command("keyed_sum", &["--input", &job.scratch.write("moved", &original)]);
    moved.args(["--output", &job.scratch.path("out"), "--state-dir", &job.scratch.path("state")]);
    assert_eq!(Process::start(&mut moved).finish().code, Some(0));
    job.scratch.write("in", original);
    job.check_complete();
}

#[test]
fn an_older_checkpoint_is_refused_once_output_has_passed_it() {
    let mut job = stopped();
    let (state, older) = (job.scratch.path("state"), checkpoint_files(&job));
    let ending = job.start().finish();
    assert_eq!(ending.code, Some(0), "{}", ending.stderr);
    fs::remove_dir_all(&state).unwrap();
    fs::create_dir_all(format!("{state}/segments")).unwrap();
    older.into_iter().for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
    assert_says(refusal(&mut job), "it holds output from after the checkpoint");
    job.check_complete();
}
