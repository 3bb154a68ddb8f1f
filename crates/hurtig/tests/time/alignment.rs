//! The order in which files, partitions and sources are read makes nothing late, and piles nothing up.

use hurtig::{Boundedness, prelude::*};

use crate::{pieces::*, support::*, topic::Topic};

/// The lead at which a split is paused, and the rounds that are under way by then.
const FEW: u64 = 500_000;
const MANY: i64 = 800_000;

/// Counts records, and shows how many are in windows that are still open.
struct Held(Gauge);

impl AggregateFunction for Held {
    type In = Timestamp;
    type Accumulator = u64;
    type Out = u64;

    fn create_accumulator(&self) -> u64 {
        0
    }

    fn add(&self, count: &mut u64, _: &Timestamp) {
        *count += 1;
        self.0.raise();
    }

    fn merge(&self, count: &mut u64, other: &u64) {
        *count += other;
    }

    fn result(&self, count: &u64) -> u64 {
        self.0.lower(*count);
        *count
    }
}

fn counts(times: Stream<Timestamp>, held: &Gauge) -> Stream<u64> {
    let windows = times.key_by(|time| time % 2 == 0).window(TumblingWindows::of(ms(100)));
    windows.aggregate("count", Held(held.clone()))
}

/// Checks that all `records` are counted in time, and returns the most that windows held at once.
#[track_caller]
fn peak(env: Environment, times: Stream<Timestamp>, records: i64) -> u64 {
    let held = Gauge::default();
    let counts = counts(times, &held).collect();
    assert_eq!(run(env).late_records(), 0);
    assert_eq!(counts.take().iter().sum::<u64>(), records as u64);
    println!("at most {} records were held", held.peak());
    held.peak()
}

fn folder(files: impl IntoIterator<Item: AsRef<[u8]>>) -> (Scratch, TextSource) {
    let scratch = Scratch::new();
    for (number, contents) in files.into_iter().enumerate() {
        scratch.write(&format!("in/{number:04}"), contents);
    }
    let source = TextSource::file(scratch.path("in"));
    (scratch, source)
}

#[test]
fn unread_files_hold_the_watermark_back() {
    let (_scratch, source) = folder([lines(100..=200), String::new(), lines(0..100)]);
    for env in environments() {
        let windows = tens(timed(read_times(&env, source.clone()))).collect();
        assert_eq!(run(env).late_records(), 0);
        let full = (0..20).map(|window| (window * 10, 10));
        assert_eq!(windows.take(), Vec::from_iter(full.chain([(200, 1)])));
    }
}

#[test]
fn files_of_any_size_and_order_have_no_late_records() {
    let files = proptest::collection::vec((-5_000..5_000_i64, 0..400_i64, 1..20_i64), 1..12);
    for_random(
        16,
        (files, 1..5_usize, 1..5_usize, proptest::bool::ANY),
        |(files, readers, assigners, is_delimited)| {
            let text = |&(first, count, step): &(i64, i64, i64)| {
                lines((0..count).map(|n| first + n * step))
            };
            let ((_scratch, source), env) = (folder(files.iter().map(text)), environment(readers));
            let source = if is_delimited { source.delimiter("\n") } else { source };
            let times = timed(read_times(&env, source)).set_parallelism(assigners);
            peak(env, times, files.iter().map(|file| file.1).sum());
        },
    );
}

#[test]
fn files_that_overlap_in_time_are_read_side_by_side() {
    let ((_scratch, source), env) = (folder(vec![lines(0..MANY); 2]), environment(2));
    let times = timed(read_times(&env, source));
    assert!(peak(env, times, 2 * MANY) < FEW);
}

#[test]
fn files_in_the_wrong_order_are_read_in_the_right_one() {
    let files = (0..10).rev().map(|file| lines(file * MANY / 10..(file + 1) * MANY / 10));
    let ((_scratch, source), env) = (folder(files), environment(2));
    let times = timed(read_times(&env, source));
    assert!(peak(env, times, MANY) < FEW / 2);
}

/// Such a file is cut by a thread, and not by ranges.
#[test]
fn a_file_with_a_delimiter_makes_way_for_an_earlier_one() {
    let ((_scratch, source), env) = (folder([lines(100..MANY), lines(0..100)]), environment(2));
    let times = timed(read_times(&env, source.delimiter("\n")));
    assert!(peak(env, times, MANY) < FEW);
}

#[test]
fn files_that_need_a_thread_are_read_in_the_right_order_too() {
    let files = (0..10).rev().map(|file| lines(file * MANY / 20..(file + 1) * MANY / 20));
    let ((_scratch, source), env) = (folder(files), environment(2));
    let times = timed(read_times(&env, source.delimiter("\n")));
    assert!(peak(env, times, MANY / 2) < FEW / 2);
}

#[test]
fn a_file_that_is_put_aside_keeps_its_line_numbers() {
    let files = [lines(5_000..9_000) + "bad\n", lines(0..5_000)];
    let (_scratch, source) = folder(files.iter().map(|text| utf16(text, u16::to_be_bytes)));
    let env = environment(2);
    tens(timed(read_times(&env, source))).discard();
    assert_says(failure(env), "0000:4001");
}

#[test]
fn a_short_file_whose_lines_multiply_makes_way_for_an_earlier_one() {
    const COPIES: i64 = 10_000;
    let ((_scratch, source), env) = (folder([lines(1_000..1_060), lines([0])]), environment(1));
    let times = timed(read_times(&env, source).flat_map(|time| (0..COPIES).map(move |_| time)));
    peak(env, times, 61 * COPIES);
}

#[test]
fn a_source_that_runs_far_ahead_waits_for_the_other() {
    let env = environment(2);
    let source = |first| timed(env.generate(move |_, _| first..first + MANY).set_parallelism(1));
    let times = source(10 * MANY).union(source(0));
    assert!(peak(env, times, 2 * MANY) < FEW);
}

#[test]
fn a_partition_that_runs_far_ahead_waits_for_the_other() {
    for parallelism in [1, 2] {
        let (env, topic) = (environment(parallelism), Topic::new(2, Boundedness::Bounded));
        topic.append(0, 1_000..MANY);
        topic.append(1, 0..1_000);
        topic.close();
        let times = timed(topic.read(&env));
        assert!(peak(env, times, MANY) < FEW);
    }
}

#[test]
fn a_file_waits_for_a_silent_input_unless_alignment_is_off() {
    let (_scratch, source) = folder([lines(0..MANY)]);
    let aligned = WatermarkStrategy::monotonous();
    for (strategy, waits) in [(aligned.clone(), true), (aligned.without_alignment(), false)] {
        let (driver, held) = (driver(2), Gauge::default());
        let file = timed_by(read_times(driver.env(), source.clone()), strategy);
        let (silent, stream) = driver.input("silent");
        let counts = driver.output(counts(file.union(timed(stream)), &held));
        let mut job = driver.start().unwrap();
        assert!(if waits { held.now() < FEW } else { held.now() == MANY as u64 }, "{}", held.now());

        silent.push(2 * MANY);
        assert_eq!(job.take(&counts).unwrap().iter().sum::<u64>(), MANY as u64);
    }
}

#[test]
fn streams_whose_watermarks_never_meet_do_not_wait_for_each_other() {
    let (driver, held) = (driver(2), Gauge::default());
    let busy = driver.env().generate(|_, _| 0..FEW as i64).set_parallelism(1);
    let counts = driver.output(counts(timed(busy), &held));
    driver.output(tens(timed(driver.input("silent").1)));
    let mut job = driver.start().unwrap();
    assert_eq!(job.take(&counts).unwrap().iter().sum::<u64>(), FEW);
}

#[test]
fn streams_that_meet_only_in_a_sink_do_not_wait_for_each_other() {
    let (driver, held) = (driver(2), Gauge::default());
    let busy = driver.env().generate(|_, _| 0..FEW as i64).set_parallelism(1);
    let silent = tens(timed(driver.input("silent").1)).map(|(_, count)| count as u64);
    let counts = driver.output(counts(timed(busy), &held).union(silent));
    let mut job = driver.start().unwrap();
    assert_eq!(job.take(&counts).unwrap().iter().sum::<u64>(), FEW);
}

#[test]
fn a_live_source_is_not_paused_for_keeping_up_with_the_clock() {
    const NOW: Timestamp = 3_600_000;
    for (time, is_current) in [(NOW, true), (NOW / 2, false)] {
        let (driver, held) = (driver(2), Gauge::default());
        let ((live, first), (behind, second)) =
            (driver.endless_input("live"), driver.input("behind"));
        driver.output(counts(timed(first).union(timed(second)), &held));
        let mut job = driver.start().unwrap();
        job.set_clock(NOW).unwrap();
        behind.push(0);
        (0..FEW).for_each(|_| live.push(time));
        job.settle().unwrap();
        assert_eq!(held.now() > FEW, is_current);
    }
}
