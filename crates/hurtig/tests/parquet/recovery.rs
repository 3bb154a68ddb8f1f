//! Restores, crashes and watched folders.

use std::{fs, thread, time::Duration};

use hurtig::{
    connectors::{
        FileSink, Format,
        parquet::{Parquet, ParquetSource},
    },
    prelude::*,
};

use crate::{Reading, read, reading, readings, save_readings, support::*};

fn watched(env: &Environment, folder: &str) -> Stream<Reading> {
    env.read_parquet(ParquetSource::file(folder).watch(Duration::from_millis(10)), Format::new())
}

#[test]
fn a_restored_job_reads_on_from_its_row_at_any_parallelism() {
    let scratch = Scratch::new();
    save_readings(&scratch.path("in/a"), 0..50, 20);
    save_readings(&scratch.path("in/b"), 50..30_000, 12_000);
    let input = scratch.path("in");
    let mut stages = Stages::of(move |env| readings(env, &input));
    assert_same(&stages.run_at(&[1, 3, 2, 5, 2]), &Vec::from_iter((0..30_000).map(reading)));
}

#[test]
fn a_changed_or_removed_file_is_refused_and_a_new_one_is_read() {
    let scratch = Scratch::new();
    let (input, first) = (scratch.path("in"), scratch.path("in/a"));
    save_readings(&first, 1_000..59_000, 3_000);
    let original = fs::read(&first).unwrap();
    let mut stages = Stages::of(move |env| readings(env, &input));
    let mut rows = stages.stop_after(30, 2);

    save_readings(&first, 1_000..59_001, 3_000);
    assert_says(
        stages.finish(2).unwrap_err(),
        "in/a is not the input that it was at the checkpoint: it had",
    );
    let mut other = original.clone();
    other[original.len() - 5_000] ^= 1;
    fs::write(&first, other).unwrap();
    assert_says(stages.finish(2).unwrap_err(), "its contents are different");
    fs::remove_file(&first).unwrap();
    assert_says(stages.finish(2).unwrap_err(), "the file `a` has been removed");

    fs::write(&first, original).unwrap();
    save_readings(&scratch.path("in/b"), 59_000..59_100, 3_000);
    rows.extend(stages.finish(3).unwrap());
    assert_same(&rows, &Vec::from_iter((1_000..59_100).map(reading)));
}

#[test]
fn a_watched_folder_gives_each_whole_file_once() {
    let scratch = Scratch::new();
    let (input, state) = (scratch.path("in"), scratch.path("state"));
    let begin = || {
        let env = configured(
            2,
            &[
                ("execution.checkpointing.dir", &state),
                ("execution.checkpointing.interval", "10ms"),
            ],
        );
        let times = watched(&env, &input).map(|own| own.time.0).collect();
        (start(env), times)
    };
    let add = |name: &str, numbers| {
        save_readings(&scratch.path("draft"), numbers, 40);
        fs::rename(scratch.path("draft"), format!("{input}/{name}")).unwrap();
    };
    save_readings(&scratch.path("whole"), 200..300, 40);
    let whole = fs::read(scratch.path("whole")).unwrap();
    scratch.write("in/a-slow", &whole[..500]);
    add("b", 0..100);
    let (job, times) = begin();
    assert_eq!(next_records(&times, 100), Vec::from_iter(0..100));
    add("c", 100..200);
    assert_eq!(next_records(&times, 100), Vec::from_iter(100..200));
    scratch.write("in/a-slow", &whole);
    assert_eq!(next_records(&times, 100), Vec::from_iter(200..300));
    job.stop_with_savepoint(scratch.path("savepoints")).unwrap();
    wait(job).unwrap();

    fs::remove_file(scratch.path("in/b")).unwrap();
    add("d", 300..400);
    let (job, times) = begin();
    assert_eq!(next_records(&times, 100), Vec::from_iter(300..400));
    add("c", 100..200);
    add("e", 400..500);
    assert_eq!(next_records(&times, 100), Vec::from_iter(400..500));
    add("c", 0..7);
    assert_says(wait(job).unwrap_err(), "in/c has changed since it was read");
}

#[test]
fn parquet_to_parquet_is_exactly_once_through_kills() {
    const ROWS: i64 = 60_000;
    if let Some(argument) = child_argument() {
        let (parallelism, folder) = argument.split_once(' ').unwrap();
        let (parallelism, state) = (parallelism.parse().unwrap(), format!("{folder}state"));
        let env = configured(
            parallelism,
            &[
                ("execution.checkpointing.dir", &state),
                ("execution.checkpointing.interval", "20ms"),
            ],
        );
        let sink = FileSink::new(format!("{folder}out")).encoded_as(Parquet::new());
        let pause = Duration::from_micros(if parallelism == 4 { 0 } else { 1_000 });
        let rows = readings(&env, format!("{folder}in")).map(move |row| {
            thread::sleep(pause);
            row
        });
        rows.sink_to("out", sink.bucket_by_key(|own: &Reading| own.time.0 % 2));
        return drop(run(env));
    }
    let scratch = Scratch::new();
    save_readings(&scratch.path("in"), 0..ROWS, 9_000);
    let job = |parallelism| {
        Process::start(&mut this_test(&format!("{parallelism} {}", scratch.path(""))))
    };
    let count = || committed_files(scratch.path("out/0")).len();
    for parallelism in [2, 1, 3] {
        let (before, process) = (count(), job(parallelism));
        wait_until("more is committed", || count() > before + 3);
        assert_eq!(process.finish_now().code, None);
    }
    assert_eq!(job(4).finish().code, Some(0));
    let written = read::<Reading>(scratch.path("out"), Format::new()).unwrap();
    assert_same(&grouped(written, |own| own.time), &Vec::from_iter((0..ROWS).map(reading)));
}
