//! The order of rows, among workers, processes and files.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use hurtig::prelude::*;

use crate::{reading, readings, save_readings, support::*};

#[test]
fn rows_keep_their_order_and_all_workers_have_some() {
    let scratch = Scratch::new();
    save_readings(&scratch.path("in/a"), 0..30_000, 20_000);
    save_readings(&scratch.path("in/b"), 0..0, 10);
    save_readings(&scratch.path("in/c/d"), 30_000..31_000, 7);
    let expected: Vec<_> = (0..31_000).map(reading).collect();
    for env in environments() {
        let (workers, parallelism) = (Arc::new(AtomicU32::new(0)), env.parallelism());
        let seen = Arc::clone(&workers);
        let rows = with_instance(readings(&env, scratch.path("in"))).map(move |(instance, row)| {
            seen.fetch_or(1 << instance, Relaxed);
            row
        });
        let rows = rows.collect();
        run(env);
        assert_same(&rows.take(), &expected);
        assert!(workers.load(Relaxed).count_ones() as usize >= parallelism.min(3));
    }
}

#[test]
fn no_file_is_late_for_being_read_after_another() {
    let scratch = Scratch::new();
    save_readings(&scratch.path("in/1"), 20_000..30_000, 3_000);
    save_readings(&scratch.path("in/2"), (0..20_000).step_by(2), 3_000);
    save_readings(&scratch.path("in/3"), (1..20_000).step_by(2), 50);
    for parallelism in [1, 3] {
        let env = environment(parallelism);
        let times =
            with_lateness(readings(&env, scratch.path("in/*")).map(|own| own.time.0)).collect();
        run(env);
        assert_same(&times.take_sorted(), &Vec::from_iter((0..30_000).map(|time| (time, false))));
    }
}

#[test]
fn a_file_that_is_far_ahead_is_put_aside_and_taken_up_again() {
    #[derive(serde::Deserialize)]
    struct Timed {
        time: i64,
    }
    // More than a file may be ahead, and than the rounds that are read before that is known.
    let (scratch, env, rows) = (Scratch::new(), environment(2), 600_000);
    for file in 0..2 {
        let times = arrow_array::Int64Array::from_iter_values((0..rows).map(|row| 2 * row + file));
        crate::save(&scratch.path(&format!("in/{file}")), vec![("time", Arc::new(times))], 1 << 20);
    }
    let source = hurtig::connectors::parquet::ParquetSource::file(scratch.path("in"));
    let times = env.read_parquet(source, Default::default()).map(|own: Timed| own.time);
    let times = times
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&own| own)
        .collect();
    run(env);
    let times = times.take();
    let stretches = times.chunk_by(|a, b| a % 2 == b % 2).filter(|own| own.len() > 1_000);
    assert!(stretches.count() > 2, "each file was read in one go");
    let expected = grouped((0..2 * rows).collect(), |time| time % 2);
    assert_same(&grouped(times, |time| time % 2), &expected);
}

#[test]
fn a_cluster_keeps_the_order_of_each_key() {
    let Some(member) = Member::current() else {
        let scratch = Scratch::new();
        save_readings(&scratch.path("in"), 0..20_000, 9_000);
        Member::run(2, "", &scratch);
        let written =
            crate::read::<crate::Reading>(scratch.path("out"), Default::default()).unwrap();
        let by_sensor = |all| grouped(all, |own: &crate::Reading| own.sensor.clone());
        return assert_same(&by_sensor(written), &by_sensor((0..20_000).map(reading).collect()));
    };
    let env = member.environment(2, &[]);
    let sink = hurtig::connectors::FileSink::new(member.path("out"));
    readings(&env, member.path("in"))
        .key_by(|own| own.sensor.clone())
        .into_stream()
        .sink_to("out", sink.encoded_as(hurtig::connectors::parquet::Parquet::new()));
    run(env);
}
