//! Timestamps, watermarks and the test driver.

use std::time::Duration;

use hurtig::{prelude::*, testing::TestDriver};

use crate::{
    service::{NEVER, Service, dawdle},
    support::*,
};

#[test]
fn the_driver_waits_for_results_which_keep_their_timestamps() -> Result {
    let driver = TestDriver::new();
    let (input, numbers) = driver.timed_input::<u64>("numbers");
    let answers = numbers.async_unordered(NEVER).flat_map("repeat", |n| async move {
        tokio::time::sleep(Duration::from_millis(10 * n)).await;
        Ok(vec![n; n as usize])
    });
    let windows = answers.clone().window_all(TumblingWindows::of(Duration::from_secs(1)));
    let (sums, answers) =
        (driver.output(windows.reduce("sum", |a, b| a + b)), driver.output(answers));
    let mut job = driver.start()?;
    input.push_at(2, 100);
    input.push_at(0, 200);
    input.watermark(999);
    input.push_at(1, 1_500);
    assert_eq!(job.take_timestamped(&answers)?, [(2, Some(100)), (2, Some(100)), (1, Some(1_500))]);
    assert_eq!(job.take(&sums)?, [4]);
    job.rescale(3)?;
    input.push_at(1, 1_600);
    job.finish()?;
    assert_eq!(job.take(&sums)?, [2]);
    Ok(())
}

#[test]
fn in_unordered_mode_nothing_crosses_a_watermark() {
    let (env, service) = (environment(2), Service::holding(|n| n == 1));
    // Only the first of each ten raises the watermark, which then follows it.
    let numbers = env.from_elements(0..30_i64);
    let numbers =
        numbers.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |n| n / 10);
    let answers = numbers.async_unordered(NEVER).apply("find", service.opener());
    let seen = answers.global().process("watermarks", |_| {
        Ok(each(|n: i64, ctx, out| emit(out, (n, ctx.time.watermark()))))
    });
    let seen = seen.collect();
    let job = start(env);
    service.await_requests(30);
    let mut records = next_records(&seen, 10);
    assert_eq!(sorted(records.iter().map(|own| own.0)), [0, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
    service.release();
    wait(job).unwrap();
    records.extend(seen.take());
    let expected = (1..30).map(|n| (n, (n - 1) / 10 - 1));
    assert_same(&sorted(records)[1..], &Vec::from_iter(expected));
}

#[test]
fn files_keep_their_own_watermarks_whether_those_are_made_before_or_after() {
    let scratch = Scratch::new();
    let lines = |times: std::ops::Range<i64>| times.map(|n| format!("{n}\n")).collect::<String>();
    scratch.write("in/a", lines(2_000..3_000) + "1500\n");
    scratch.write("in/b", lines(0..1_000));
    let look_up = |times: Stream<i64>| {
        times.async_ordered(NEVER).map("find", |time| async move {
            dawdle(mix(0, time as u64)).await;
            Ok(time)
        })
    };
    let late = |env: Environment, build: &dyn Fn(Stream<i64>) -> Stream<(i64, bool)>| {
        let times = env.read_text_file(scratch.path("in")).try_map(|line| Ok(line.parse()?));
        let all = build(times).collect();
        run(env);
        all.take_sorted()
    };
    let expected = late(environment(1), &with_lateness);
    assert_eq!(expected.len(), 2_001);
    for env in environments() {
        assert_same(&late(env, &|times| with_lateness(look_up(times))), &expected);
    }
    for env in environments() {
        let before = |times: Stream<i64>| {
            let strategy = WatermarkStrategy::monotonous();
            lateness(look_up(times.assign_timestamps_and_watermarks(strategy, |&time| time)))
        };
        assert_same(&late(env, &before), &expected);
    }
}

/// Pairs each time with whether it is late after a shuffle.
pub(crate) fn lateness(times: Stream<i64>) -> Stream<(i64, bool)> {
    times.key_by(|time| time % 7).process("lateness", |_| {
        Ok(each_keyed(|time, ctx, out| emit(out, (time, time <= ctx.time.watermark()))))
    })
}
