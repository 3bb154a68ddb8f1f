//! A job that is killed or stopped goes on where its output ends.

use std::{env, thread, time::Duration};

use crate::{
    sums::{Backend, Sums, input, with_enough_lines},
    support::*,
};

const LINES: u64 = 150_000;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn a_job_that_is_killed_at_any_moment_loses_and_repeats_nothing() {
    with_enough_lines(LINES, |lines| kill_and_resume(lines, false));
}

#[test]
fn a_killed_job_resumes_after_a_consumer_has_taken_its_files() {
    with_enough_lines(LINES, |lines| kill_and_resume(lines, true));
}

/// For a longer search, set `HURTIG_KILLS` and `HURTIG_KILL_SEED`.
fn kill_and_resume(lines: u64, has_consumer: bool) -> Option<()> {
    let (wanted, mut seed) = (setting("HURTIG_KILLS", 30), setting("HURTIG_KILL_SEED", 1));
    println!("seed {seed}");
    let mut below = |limit: u64| {
        seed = mix(seed, 1);
        seed % limit
    };
    let input = input(lines);
    let undisturbed = Scratch::new();
    let (file, out) = (undisturbed.write("in", &input), undisturbed.path("out"));
    execute("keyed_sum", &["--input", &file, "--output", &out]).success();
    let expected = sorted(committed_lines(out));

    let (mut kills, mut early, mut midway, mut jobs) = (0, 0, 0, 0);
    while kills < wanted {
        let (mut job, mut committed, mut patience) = (Sums::new(&input), 0, 4_000);
        job.has_consumer = has_consumer;
        loop {
            let (parallelism, backend) =
                (1 + below(5), [Backend::Memory, Backend::Disk][below(2) as usize]);
            let longest = if below(5) == 0 { 8_000 } else { patience };
            let delay = Duration::from_micros(below(longest));
            let process = Process::start(&mut job.command(parallelism, backend));
            let ending = if kills < wanted {
                thread::sleep(delay);
                process.finish_now()
            } else {
                process.finish()
            };
            let what =
                format!("run {kills}, at parallelism {parallelism} on {backend:?}, {delay:?}");
            assert!(ending.code.is_none_or(|code| code == 0), "{what}: {}", ending.stderr);
            let before = std::mem::replace(&mut committed, job.check());
            if ending.code.is_some() {
                break;
            }
            kills += 1;
            early += u64::from(committed == 0);
            midway += u64::from((1..lines).contains(&committed));
            // Runs get longer until one reaches a checkpoint, however slow the machine is.
            patience = match committed {
                0 => patience * 3 / 2,
                _ if committed > before => patience * 3 / 4,
                _ => patience * 9 / 8,
            };
        }
        job.check_complete();
        let folder = job.scratch.path(if has_consumer { "taken" } else { "out" });
        assert_same(&sorted(committed_lines(folder)), &expected);
        jobs += 1;
    }
    println!(
        "{kills} kills of {jobs} jobs: {early} before any commit, {midway} with part of the output"
    );
    (early > 0 && midway > 0).then_some(())
}

#[test]
fn a_signal_stops_the_job_at_a_checkpoint() {
    let mut job = with_enough_lines(4 * LINES, |lines| {
        let mut job = Sums::new(&input(lines));
        for signal in ["TERM", "INT"] {
            let process = job.start_and_commit();
            process.signal(signal);
            let ending = process.finish();
            job.check();
            job.midway()?;
            assert_eq!(ending.code, Some(0), "{}", ending.stderr);
            assert!(!names(job.scratch.path("out")).contains(&".inprogress".to_owned()));
        }
        Some(job)
    });
    assert_eq!(job.start().finish().code, Some(0));
    job.check_complete();
}

#[test]
fn a_finished_job_that_is_run_again_adds_nothing() {
    let mut job = Sums::new(&input(1_000));
    for (parallelism, backend) in [(2, Backend::Memory), (2, Backend::Memory), (3, Backend::Disk)] {
        let ending = Process::start(&mut job.command(parallelism, backend)).finish();
        assert_eq!(ending.code, Some(0), "{}", ending.stderr);
        job.check_complete();
    }
}
