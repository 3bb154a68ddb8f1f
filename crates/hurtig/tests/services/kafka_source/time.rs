//! Watermarks, idleness, pausing and back-pressure.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use hurtig::{connectors::kafka::KafkaRecord, prelude::*};

use super::*;

/// The start of each second that has records, and how many. No record may be late.
fn count_seconds(times: Stream<Timestamp>) -> Collected<(Timestamp, u64)> {
    let seconds =
        times.map(|time| (time / 1_000, 1)).key_by(|_| ()).window(TumblingWindows::of(SECOND));
    seconds.reduce("count", |a: (i64, u64), b: (i64, u64)| (a.0, a.1 + b.1)).collect()
}

const SECOND: Duration = Duration::from_secs(1);

fn timed(env: &Environment, source: KafkaSource, idleness: Duration) -> Stream<Timestamp> {
    let strategy = WatermarkStrategy::monotonous().idleness(idleness);
    let times = env.read_kafka(source).values(Text::parsed_by(|text| Ok(text.parse()?)));
    times.assign_timestamps_and_watermarks(strategy, |time| *time)
}

#[test]
fn a_silent_partition_goes_idle_and_kafkas_timestamps_close_windows() {
    create_lasting("silent", 2);
    send(&producer(&[]), "silent", 0, [1_000, 1_500, 2_000, 9_000]);
    let env = environment(4);
    let strategy = WatermarkStrategy::monotonous().idleness(OFTEN);
    let records = env.read_kafka(source("silent")).records(Text, Text);
    let records = records.assign_timestamps_and_watermarks(strategy, KafkaRecord::event_time);
    let counts = count_seconds(records.map(|record| record.event_time()));
    assert_eq!(next(2, &start(env), &counts), [(1, 2), (2, 1)]);
}

#[test]
fn a_partition_that_is_ahead_is_paused_and_loses_nothing() {
    const COUNT: i64 = 900_000;
    KAFKA.create_topic("ahead", 2);
    produce("ahead", 0, 1_000_000..1_000_000 + COUNT);
    produce("ahead", 1, [0]);
    let env = environment(1);
    let counts = count_seconds(timed(&env, source("ahead"), HANG));
    let job = start(env);
    let read = || job.metrics().sum("numRecordsIn").unwrap_or(0);
    wait_until("it is far ahead", || read() > 262_144);
    // Records of the other partition come through the same queue, and so after a turn of this one.
    for time in 1..=8 {
        produce("ahead", 1, [time]);
        wait_until("the other is read", || offset(&job, "1") == Some(time));
    }
    assert!(read() < COUNT / 2, "{}", read());
    assert_eq!(job.watermark_holders()[0].split, "topic ahead partition 1");

    (0..2).for_each(|partition| produce("ahead", partition, [9_000_000]));
    let expected = [(0, 9)].into_iter().chain((1_000..1_900).map(|second| (second, 1_000)));
    assert_same(&next(901, &job, &counts), &Vec::from_iter(expected));
}

fn offset(job: &Job, partition: &str) -> Option<i64> {
    let metrics = job.metrics();
    let mut offsets = metrics.iter().filter(|own| own.name == "currentOffset");
    offsets.find(|own| own.labels["partition"] == partition).map(|own| own.value)
}

#[test]
fn a_blocked_job_shows_its_lag_and_makes_no_record_late() {
    KAFKA.create_topic("blocked", 2);
    (0..2).for_each(|partition| produce("blocked", partition, [0]));
    let (env, is_blocked) = (environment(1), Arc::new(AtomicBool::new(true)));
    let gate = Arc::clone(&is_blocked);
    let times = timed(&env, source("blocked"), SECOND).map(move |time| {
        wait_until("the gate opens", || !gate.load(SeqCst));
        time
    });
    let counts = count_seconds(times);
    let job = start(env);
    // The first fills the queue, so that the second cannot be fetched.
    produce("blocked", 0, 100_000..200_000);
    produce("blocked", 1, 1_000..2_000);
    wait_until("the lag shows", || job.metrics().sum("pendingRecords") >= Some(101_000));
    std::thread::sleep(SECOND);
    is_blocked.store(false, SeqCst);
    assert_eq!(next(3, &job, &counts)[..3], [(0, 2), (1, 1_000), (100, 1_000)]);
    wait_until("the lag is gone", || job.metrics().sum("pendingRecords") == Some(0));
}

#[test]
fn a_broker_that_is_down_makes_no_partition_idle_and_is_read_again_when_it_is_back() {
    let kafka = Kafka::start();
    kafka.create_topic("restarted", 2);
    let put = |partition, times: &[i64]| produce_on(&kafka, "restarted", &[partition], times);
    put("-p0", &[1_000, 50_000]);
    put("-p1", &[1_000]);
    let source = KafkaSource::new(kafka.address(), ["restarted"]).group("restarted");
    // It must outlast the three seconds in which a silent broker is noticed, and a slow kill.
    let (env, idleness) = (environment(2), Duration::from_secs(10));
    let counts = count_seconds(timed(&env, source.clone(), idleness));
    let other = environment(2);
    let early = count_seconds(timed(&other, source, OFTEN));
    let other = start(other);
    next(1, &other, &early);
    wait_until("both are idle", || other.watermark_holders().is_empty());
    let job = start(env);
    wait_until("all is read", || job.metrics().sum("numRecordsIn") == Some(3));
    kafka.kill();
    std::thread::sleep(idleness + SECOND);
    assert_eq!(counts.take(), []);
    // Or else the first to be read after the outage would make the other's records late.
    wait_until("those that were idle count again", || !other.watermark_holders().is_empty());
    cancel(other);

    kafka.restart();
    put("-p1", &[1_500, 50_000]);
    assert_eq!(next(1, &job, &counts), [(1, 3)]);
}
