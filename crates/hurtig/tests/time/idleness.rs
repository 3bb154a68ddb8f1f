//! Which inputs hold the watermark back: not the silent, the finished or those without time.

use std::{
    sync::{Arc, Barrier},
    time::{Duration, Instant},
};

use hurtig::{Boundedness, prelude::*, testing::TestJob};

use crate::{pieces::*, support::*, topic::Topic};

const IDLE: Timestamp = 30_000;

fn holders(job: &mut TestJob) -> Vec<(String, Option<Timestamp>)> {
    let describe =
        |held: hurtig::SplitStatus| (format!("{}, {}", held.source, held.split), held.watermark);
    job.watermark_holders().unwrap().into_iter().map(describe).collect()
}

fn pass<C>(time: Timestamp, _: &mut C, out: &mut Collector<Timestamp>) -> Result {
    out.collect(time);
    Ok(())
}

#[test]
fn an_input_without_a_strategy_does_not_hold_the_watermark() {
    type Combine = fn(Stream<Timestamp>, Stream<()>) -> Stream<Timestamp>;
    let ways: [Combine; 5] = [
        |events, rules| {
            events
                .connect(rules.broadcast())
                .process("both", |_| Ok(Both(each(pass), each_rule(|(), _, _| Ok(())))))
        },
        |events, rules| {
            let keyed = events.key_by(|&time| time).connect(rules.broadcast());
            keyed
                .process("both", |_| Ok(Both(each_keyed(pass), each_keyed_rule(|(), _, _| Ok(())))))
        },
        |events, rules| events.connect(rules).co_flat_map(Some, |()| None),
        |events, rules| rules.connect(events).co_flat_map(|()| None, Some),
        |events, rules| {
            let keyed = events.key_by(|_| 0).connect(rules.key_by(|_| 0));
            keyed.process("both", |_| Ok(Both(each_keyed(pass), each_keyed(|(), _, _| Ok(())))))
        },
    ];
    for combine in ways {
        for driver in drivers() {
            let (events, event_stream) = driver.endless_input("events");
            let (rules, rule_stream) = driver.endless_input("rules");
            let windows = driver.output(tens(combine(timed(event_stream), rule_stream)));
            let mut job = driver.start().unwrap();
            rules.push(());
            events.push(1);
            events.push(12);
            assert_eq!(job.take(&windows).unwrap(), [(0, 1)]);
        }
    }
}

#[test]
fn an_instance_without_partitions_never_counts() {
    for boundedness in [Boundedness::Unbounded, Boundedness::Bounded] {
        let (driver, topic) = (driver(4), Topic::new(2, boundedness));
        let never = WatermarkStrategy::monotonous().idleness(None);
        let windows = driver.output(tens(timed_by(topic.read(driver.env()), never)));
        let mut job = driver.start().unwrap();
        topic.append(0, [1, 12]);
        topic.append(1, [2, 25]);
        assert_eq!(job.take(&windows).unwrap(), [(0, 2)], "{boundedness:?}");
    }
}

#[test]
fn a_silent_partition_is_named_and_then_goes_idle() {
    for (readers, assigners) in [(4, 4), (1, 1), (1, 4), (4, 1), (2, 3), (3, 2)] {
        println!("{readers} readers, {assigners} assigners");
        let (driver, topic) = (driver(4), Topic::live(2));
        let times = timed(topic.read(driver.env()).set_parallelism(readers));
        let windows = driver.output(tens(times.set_parallelism(assigners)));
        let mut job = driver.start().unwrap();
        job.set_clock(IDLE - 1).unwrap();
        topic.append(0, [1]);
        topic.append(0, [12]);
        assert_eq!(job.take(&windows).unwrap(), NOTHING);
        assert_eq!(holders(&mut job), [("topic, partition 1".into(), None)]);

        job.set_clock(IDLE).unwrap();
        assert_eq!(job.take(&windows).unwrap(), [(0, 1)]);
        assert_eq!(holders(&mut job), [("topic, partition 0".into(), Some(11))]);

        // A record wakes its partition, which then counts again.
        topic.append(1, [15]);
        job.settle().unwrap();
        topic.append(0, [35]);
        assert_eq!(job.take(&windows).unwrap(), NOTHING);
        topic.append(1, [21]);
        assert_eq!(job.take(&windows).unwrap(), [(10, 2)]);
        topic.close();
        assert_eq!(job.finish().unwrap().late_records(), 0);
        assert_eq!(job.take(&windows).unwrap(), [(20, 1), (30, 1)]);
    }
}

#[test]
fn the_idle_timeout_can_be_changed_or_switched_off() {
    for (timeout, fired) in [(Some(ms(100)), &[(0, 1)][..]), (None, &[])] {
        let (driver, topic) = (driver(2), Topic::live(2));
        let strategy = WatermarkStrategy::monotonous().idleness(timeout);
        let windows = driver.output(tens(timed_by(topic.read(driver.env()), strategy)));
        let mut job = driver.start().unwrap();
        topic.append(0, [1, 12]);
        job.set_clock(99).unwrap();
        assert_eq!(job.take(&windows).unwrap(), NOTHING);
        job.set_clock(if timeout.is_some() { 100 } else { 100 * IDLE }).unwrap();
        assert_eq!(job.take(&windows).unwrap(), fired);
    }
}

#[test]
fn a_silent_input_goes_idle_on_the_real_clock() {
    let (env, topic) = (environment(2), Topic::live(2));
    let strategy = WatermarkStrategy::monotonous().idleness(ms(20));
    topic.append(0, [1, 12]);
    let windows = tens(timed_by(topic.read(&env), strategy)).collect();
    let _job = start(env);
    assert_eq!(next_records(&windows, 1), [(0, 1)]);
}

#[test]
fn a_bounded_input_never_goes_idle() {
    let driver = driver(2);
    let ((_slow, file), (live, socket)) = (driver.input("file"), driver.endless_input("socket"));
    let windows = driver.output(tens(timed(file.union(socket))));
    let mut job = driver.start().unwrap();
    live.push(1);
    live.push(12);
    job.set_clock(100 * IDLE).unwrap();
    assert_eq!(job.take(&windows).unwrap(), NOTHING);
    assert_eq!(holders(&mut job), [("file, instance 0".into(), None)]);
}

/// The second partition has been found empty when the sink stalls, and gets records meanwhile. The
/// result is `None` if the machine was so slow that it had gone idle before.
fn late_after_a_stall(parallelism: usize, timeout: Duration) -> Option<u64> {
    let (env, topic, turn) = (environment(parallelism), Topic::live(2), Arc::new(Barrier::new(2)));
    let times = timed_by(topic.read(&env), WatermarkStrategy::monotonous().idleness(timeout));
    tens(times.clone()).discard();
    let sinks_turn = Arc::clone(&turn);
    times.add_sink("stalling", move |_| {
        let turn = Arc::clone(&sinks_turn);
        Ok(Consume(move |time| {
            if time == 0 {
                turn.wait();
                turn.wait();
            }
            Ok(())
        }))
    });
    topic.append(0, [0]);
    let (started, job) = (Instant::now(), start(env));
    turn.wait();
    topic.append(1, 1..1_000);
    topic.append(0, 1_000..2_000);
    let was_in_time = started.elapsed() < timeout / 2;
    wait_until("the timeout has passed", || started.elapsed() > 2 * timeout);
    turn.wait();
    topic.close();
    Some(wait(job).unwrap().late_records()).filter(|_| was_in_time)
}

#[test]
fn a_partition_behind_a_stalled_sink_is_not_idle() {
    for parallelism in [1, 2] {
        let mut timeouts = [100, 1_000, 10_000].into_iter().map(ms);
        assert_eq!(timeouts.find_map(|timeout| late_after_a_stall(parallelism, timeout)), Some(0));
    }
}

#[test]
fn a_paused_partition_is_not_idle() {
    const MANY: i64 = 500_000;
    let (driver, topic) = (driver(1), Topic::live(1));
    let (slow, slow_stream) = driver.input("slow");
    let times = timed(topic.read(driver.env())).union(timed(slow_stream));
    driver.output(tens(times.filter(|time| time % 1_000 == 0)));
    let mut job = driver.start().unwrap();
    topic.append(0, 0..MANY);
    job.set_clock(IDLE).unwrap();
    job.set_clock(3 * IDLE).unwrap();
    assert!(topic.unread(0) > 0);
    slow.push(2 * MANY);
    job.settle().unwrap();
    topic.close();
    assert_eq!(job.finish().unwrap().late_records(), 0);
}

type Meeting = fn(Stream<Timestamp>, Stream<Timestamp>) -> Stream<Timestamp>;

/// The places at which the watermarks of two sources can meet.
const MEETINGS: [Meeting; 7] = [
    |a, b| timed(a.union(b)),
    |a, b| timed(a).union(timed(b)),
    |a, b| timed(a).union(timed(b)).map(|time| time),
    |a, b| timed(a).connect(timed(b)).co_map(|time| time, |time| time),
    |a, b| timed(a).map(|time| time).set_parallelism(3).union(timed(b)),
    |a, b| timed(a).rebalance().map(|time| time).union(timed(b)),
    |a, b| {
        let keyed =
            timed(a).key_by(|&time| time).filter_with_state("a", |_: &mut Option<()>, _| true);
        keyed.connect(timed(b)).co_map(|time| time, |time| time)
    },
];

fn meetings() -> impl Iterator<Item = (Meeting, hurtig::testing::TestDriver)> {
    let numbered = MEETINGS.into_iter().enumerate().inspect(|(way, _)| println!("meeting {way}"));
    numbered.flat_map(|(_, meet)| drivers().map(move |driver| (meet, driver)))
}

#[test]
fn an_input_that_ends_does_not_make_an_idle_one_late() {
    for (meet, driver) in meetings() {
        let ((a, a_stream), (b, b_stream)) = (driver.input("a"), driver.endless_input("b"));
        let windows = driver.output(tens(meet(a_stream, b_stream)));
        let mut job = driver.start().unwrap();
        a.push(3);
        b.push(5);
        job.set_clock(IDLE).unwrap();
        a.finish();
        assert_eq!(job.take(&windows).unwrap(), NOTHING);
        b.push(7);
        b.push(12);
        assert_eq!(job.take(&windows).unwrap(), [(0, 3)]);
        assert_eq!(job.finish().unwrap().late_records(), 0);
    }
}

#[test]
fn an_input_that_has_ended_is_not_counted_when_the_rest_goes_idle() {
    for (meet, driver) in meetings() {
        let ((a, a_stream), (b, b_stream)) = (driver.endless_input("a"), driver.endless_input("b"));
        let windows = driver.output(tens(meet(a_stream, b_stream)));
        let mut job = driver.start().unwrap();
        a.push(100);
        b.push(5);
        a.finish();
        job.set_clock(IDLE).unwrap();
        b.push(7);
        assert_eq!(job.finish().unwrap().late_records(), 0);
        assert_eq!(job.take(&windows).unwrap(), [(0, 2), (100, 1)]);
    }
}

#[test]
fn inputs_that_end_while_idle_fire_every_window() {
    for (meet, driver) in meetings() {
        let ((a, a_stream), (b, b_stream)) = (driver.endless_input("a"), driver.endless_input("b"));
        let windows = driver.output(tens(meet(a_stream, b_stream)));
        let mut job = driver.start().unwrap();
        a.push(3);
        b.push(25);
        job.set_clock(IDLE).unwrap();
        assert_eq!(job.take(&windows).unwrap(), [(0, 1)], "the greatest watermark holds");
        job.finish().unwrap();
        assert_eq!(job.take(&windows).unwrap(), [(20, 1)]);
    }
}

#[test]
fn a_function_sees_the_end_of_time_when_it_finishes() {
    struct Last;

    impl ProcessFunction<Timestamp> for Last {
        type Out = Timestamp;

        fn process_element(&mut self, _: i64, _: &mut Context, _: &mut Collector<i64>) -> Result {
            Ok(())
        }

        fn finish(&mut self, ctx: &mut Context, out: &mut Collector<Timestamp>) -> Result {
            out.collect(ctx.time.watermark());
            Ok(())
        }
    }

    for chaining in [false, true] {
        let env = chained(1, chaining);
        let last = timed(env.from_elements([1, 2])).process("last", |_| Ok(Last)).collect();
        run(env);
        assert_eq!(last.take(), [Timestamp::MAX], "chaining {chaining}");
    }
}

const NOW: Timestamp = 1_700_000_000_000;
const YEAR: Timestamp = 365 * 86_400_000;

#[test]
fn a_timestamp_from_the_far_future_is_processed_but_moves_no_watermark() {
    for driver in drivers() {
        let (input, stream) = driver.endless_input("live");
        let windows = driver.output(tens(timed(stream)));
        let mut job = driver.start().unwrap();
        job.set_clock(NOW).unwrap();
        [NOW, NOW + YEAR, NOW + 1_000].into_iter().for_each(|time| input.push(time));
        assert_eq!(job.take(&windows).unwrap(), [(NOW, 1)]);
        let result = job.finish().unwrap();
        assert_eq!((result.late_records(), result.future_records()), (0, 1));
        assert_says(result, "too far ahead of the clock to move the watermark: 1");
        assert_eq!(job.take(&windows).unwrap(), [(NOW + 1_000, 1), (NOW + YEAR, 1)]);
    }
}

#[test]
fn the_future_starts_where_the_strategy_says_and_only_for_live_inputs() {
    let cases = [
        (true, Some(ms(YEAR - 1)), (0, 1)),
        (true, Some(ms(YEAR)), (1, 0)),
        (true, None, (1, 0)),
        (false, Some(ms(1)), (1, 0)),
    ];
    for (is_live, lead, late_and_future) in cases {
        let driver = driver(2);
        let (input, stream) = if is_live { driver.endless_input("in") } else { driver.input("in") };
        let strategy = WatermarkStrategy::monotonous().max_clock_lead(lead);
        driver.output(tens(timed_by(stream, strategy)));
        let mut job = driver.start().unwrap();
        [0, YEAR, 1_000].into_iter().for_each(|time| input.push(time));
        let result = job.finish().unwrap();
        assert_eq!((result.late_records(), result.future_records()), late_and_future);
    }
}

#[test]
fn a_watched_folder_whose_files_have_all_ended_has_the_greatest_of_their_watermarks() {
    let scratch = Scratch::new();
    scratch.write("a", "100\n200\n");
    scratch.write("b", "0\n".repeat(50_000) + "99\n");
    let env = environment(2);
    let source = TextSource::file(scratch.path("")).watch(Duration::from_millis(10));
    let times = env.read_text(source).lines().try_map(|line| Ok(line.parse()?));
    let strategy = WatermarkStrategy::monotonous().idleness(Duration::from_millis(20));
    let windows = tens(times.assign_timestamps_and_watermarks(strategy, |&time| time)).collect();
    let job = start(env);
    let fired = next_records(&windows, 3);
    assert_eq!(sorted(fired), [(0, 50_000), (90, 1), (100, 1)]);
    cancel(job);
}
