//! Batch mode. The cases that were recorded on Flink run in the crate `hurtig-conformance`.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use hurtig::{Config, prelude::*, testing::TestDriver};
use proptest::collection::vec;

use crate::support::*;

const BATCH: (&str, &str) = ("execution.runtime-mode", "batch");
const LITTLE_MEMORY: (&str, &str) = ("taskmanager.memory.managed.size", "1kb");

/// A key, a timestamp and a value.
type Record = (u32, Timestamp, u64);

fn timed(env: &Environment, records: &[Record]) -> Stream<Record> {
    env.from_elements(records.to_vec())
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |record| record.1)
}

fn fold(held: Record, new: Record) -> Record {
    (held.0, held.1, mix(held.2, new.2))
}

/// Folds the values of both inputs. A timer reports the result, and sets another in vain.
struct Folder {
    folded: ValueState<u64>,
    timers: Timers,
}

impl Folder {
    fn add(&self, value: u64, ctx: &mut KeyedContext<u32>) -> Result {
        assert_eq!(ctx.time.watermark(), Timestamp::MIN);
        let folded = ctx.state.get(self.folded)?.get_or_insert(0);
        *folded = mix(*folded, value);
        ctx.timers.register(self.timers, 7);
        Ok(())
    }
}

impl KeyedCoProcessFunction<u32, Record, (u32, String)> for Folder {
    type Out = (u32, u64);

    fn process_element1(
        &mut self,
        record: Record,
        ctx: &mut KeyedContext<u32>,
        _: &mut Collector<Self::Out>,
    ) -> Result {
        assert_eq!((*ctx.key, ctx.time.timestamp()), (record.0, Some(record.1)));
        self.add(record.2, ctx)
    }

    fn process_element2(
        &mut self,
        (_, value): (u32, String),
        ctx: &mut KeyedContext<u32>,
        _: &mut Collector<Self::Out>,
    ) -> Result {
        self.add(value.parse()?, ctx)
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<u32>,
        out: &mut Collector<Self::Out>,
    ) -> Result {
        assert_eq!(ctx.time.watermark(), Timestamp::MAX);
        ctx.timers.register(self.timers, timer.time + 1);
        emit(out, (*ctx.key, ctx.state.get(self.folded)?.unwrap()))
    }
}

/// Each key's records, in the order that they have.
fn groups(records: impl IntoIterator<Item = Record>) -> BTreeMap<u32, Vec<Record>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    records.into_iter().for_each(|record| groups.entry(record.0).or_default().push(record));
    groups
}

fn by_time(records: &[Record]) -> BTreeMap<u32, Vec<Record>> {
    groups(grouped(records.to_vec(), |record| record.1))
}

/// Each key's windows in their order, with the records that they hold.
fn windows(records: &[Record], size: i64, slide: i64) -> Vec<Vec<Record>> {
    let mut windows = BTreeMap::<_, Vec<_>>::new();
    for record in by_time(records).into_values().flatten() {
        for start in (record.1 - size + 1..=record.1).filter(|start| start % slide == 0) {
            windows.entry((record.0, start)).or_default().push(record);
        }
    }
    windows.into_values().collect()
}

/// Runs every kind of keyed operator in one job, and compares each with a naive model.
fn check(env: Environment, left: &[Record], right: &[Record]) {
    let (key, millis) = (|record: &Record| record.0, Duration::from_millis);
    let (lefts, rights) = (timed(&env, left).key_by(key), timed(&env, right));
    let texts = rights.clone().map(|(key, _, value)| (key, value.to_string()));
    let both = lefts.clone().connect(texts.key_by(|text| text.0)).process("both", |rt| {
        Ok(Folder { folded: rt.value_state("folded")?, timers: rt.event_time_timers("end")? })
    });
    let both = both.collect();
    let pairs = lefts.clone().interval_join(rights.key_by(key), -1..=2);
    let pairs = pairs.map("pairs", |left, right| (*left, *right)).collect();
    let sliding = || lefts.clone().window(SlidingWindows::of(millis(9), millis(3)));
    let folds = sliding().allowed_lateness(millis(4)).reduce("folds", fold).collect();
    let sums = sliding().reduce_commutative("sums", |a, b| (a.0, 0, a.2 + b.2));
    let sums = sums.map(|(key, _, sum)| (key, sum)).collect();
    let tumbling = lefts.clone().window(TumblingWindows::of(millis(5))).reduce("tumbling", fold);
    let (tumbling, in_time) = (tumbling.collect(), lefts.reduce("in time", fold).collect());
    let in_order = env.from_elements(left.to_vec()).key_by(key).reduce("in order", fold).collect();
    let result = run(env);

    let folded = |group: Vec<Record>| group.into_iter().reduce(fold).unwrap();
    let all = by_time(&[left, right].concat());
    let hash = |group: &[Record]| group.iter().fold(0, |hash, record| mix(hash, record.2));
    let expected = Vec::from_iter(all.iter().map(|(&key, group)| (key, hash(group))));
    assert_same(&both.take_sorted(), &expected);
    assert_eq!((result.late_records(), result.dropped_timers()), (0, all.len() as u64));

    let mut partners = BTreeMap::<_, Vec<_>>::new();
    right.iter().for_each(|&own| partners.entry((own.0, own.1)).or_default().push(own));
    let expected = left.iter().flat_map(|&own| {
        let near = partners.range((own.0, own.1 - 1)..=(own.0, own.1 + 2));
        near.flat_map(|(_, partners)| partners).map(move |&partner| (own, partner))
    });
    assert_same(&pairs.take_sorted(), &sorted(expected));

    let sum = |group: &Vec<Record>| (group[0].0, group.iter().map(|own| own.2).sum::<u64>());
    let expected = Vec::from_iter(windows(left, 9, 3).iter().map(sum));
    assert_same(&grouped(sums.take(), |sum| sum.0), &expected);
    for (actual, groups) in [
        (folds, windows(left, 9, 3)),
        (tumbling, windows(left, 5, 5)),
        (in_time, by_time(left).into_values().collect()),
        (in_order, groups(left.to_vec()).into_values().collect()),
    ] {
        assert_same(&grouped(actual.take(), key), &Vec::from_iter(groups.into_iter().map(folded)));
    }
}

fn scattered(count: u64, keys: u64, span: u64, seed: u64) -> Vec<Record> {
    let record = |n| ((mix(n, seed) % keys) as u32, (mix(seed, n) % span) as i64 - 20, n);
    (0..count).map(record).collect()
}

#[test]
fn keyed_operators_equal_the_model_with_little_memory() {
    let sides = vec((0..1_500_u64, 1..400_u64), 2);
    for_random(12, (1..4_usize, 0..7_u32, sides), |(parallelism, log_keys, sides)| {
        let [left, right] = [0, 1].map(|side| {
            scattered(sides[side].0, 3_u64.pow(log_keys), 40 + sides[side].1, side as u64)
        });
        check(configured(parallelism, &[BATCH, LITTLE_MEMORY]), &left, &right);
    });
}

#[test]
fn empty_input_gives_no_output() {
    check(configured(3, &[BATCH]), &[], &[]);
    check(configured(1, &[BATCH]), &[], &[(1, 1, 1)]);
}

#[test]
fn one_key_may_be_far_larger_than_the_memory() {
    let env = configured(2, &[BATCH, ("taskmanager.memory.managed.size", "256kb")]);
    check(env, &scattered(30_000, 1, 30_000, 1), &scattered(10_000, 1, 30_000, 2));
}

#[test]
fn two_processes_equal_the_model() {
    let Some(member) = Member::current() else { return Member::run(2, "", &Scratch::new()) };
    let env = member.environment(2, &[BATCH, LITTLE_MEMORY]);
    check(env, &scattered(3_000, 50, 300, 1), &scattered(2_000, 60, 300, 2));
}

#[test]
fn only_the_present_of_one_key_is_held_as_state() {
    static LIVE: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);

    #[derive(Clone, serde::Serialize, serde::Deserialize)]
    struct Counted;

    impl Counted {
        fn new() -> Self {
            MOST.fetch_max(LIVE.fetch_add(1, SeqCst) + 1, SeqCst);
            Self
        }
    }

    impl Drop for Counted {
        fn drop(&mut self) {
            LIVE.fetch_sub(1, SeqCst);
        }
    }

    struct Count;

    impl AggregateFunction for Count {
        type In = Record;
        type Accumulator = Counted;
        type Out = ();

        fn create_accumulator(&self) -> Counted {
            Counted::new()
        }

        fn add(&self, _: &mut Counted, _: &Record) {}

        fn merge(&self, _: &mut Counted, _: &Counted) {}

        fn result(&self, _: &Counted) {}
    }

    let records = Vec::from_iter((0..10_000).rev().map(|n| (n, n.into(), 0)));
    let env = configured(1, &[BATCH]);
    let ttl = Ttl::event_time(Duration::from_secs(60));
    let keep = timed(&env, &records).key_by(|record| record.0).process("keep", move |rt| {
        let state = rt.value_state_with_ttl("kept", ttl)?;
        Ok(each_keyed(move |_: Record, ctx, out| {
            assert!(ctx.state.get(state)?.set(Counted::new()).is_none());
            emit(out, ())
        }))
    });
    keep.discard();
    run(env);
    assert_eq!(MOST.load(SeqCst), 1);

    let env = configured(1, &[BATCH]);
    let windows = timed(&env, &records).window_all(TumblingWindows::of(Duration::from_millis(1)));
    let fired = windows.aggregate("count", Count).collect();
    run(env);
    assert_eq!(fired.take().len(), records.len());
    assert!(MOST.load(SeqCst) < 1_000, "{MOST:?} windows at once");
}

fn driver(mode: &str) -> TestDriver {
    let mut config = Config::new();
    config.set(BATCH.0, mode).unwrap();
    TestDriver::with_config(config)
}

#[test]
fn rules_that_come_last_and_from_an_aggregate_still_precede_all_data() {
    let driver = driver("batch");
    let ((numbers, data), (amounts, rules)) = (driver.input("data"), driver.input("rules"));
    let total = rules.key_by(|_: &u64| ()).reduce("total", |a, b| a + b).broadcast();
    let shifted = driver.output(data.connect(total).process("shift", |rt| {
        let total = rt.broadcast_state::<(), u64>("total")?;
        let data = each(move |n: u64, ctx, out| emit(out, n + ctx.broadcast.get(total)[&()]));
        let rules = each_rule(move |rule, ctx, _| {
            assert_eq!(ctx.broadcast.get_mut(total).insert((), rule), None);
            Ok(())
        });
        Ok(Both(data, rules))
    }));
    let mut job = driver.start().unwrap();
    numbers.push(1);
    assert_eq!(job.take(&shifted).unwrap(), [0_u64; 0]);
    amounts.push(10);
    amounts.push(20);
    job.finish().unwrap();
    assert_eq!(job.take(&shifted).unwrap(), [31]);
}

#[test]
fn the_test_driver_moves_no_time_and_refuses_checkpoints() {
    let start = || {
        let driver = driver("batch");
        let (input, numbers) = driver.timed_input::<u64>("numbers");
        let second = TumblingWindows::of(Duration::from_secs(1));
        let by_event = numbers.clone().window_all(second).reduce("event", |a, b| a + b);
        let by_clock = numbers.window_all(second.processing_time()).reduce("clock", |a, b| a * b);
        let results = driver.output(by_event.union(by_clock));
        (input, results, driver.start().unwrap())
    };
    let (input, results, mut job) = start();
    input.push_at(2, 500);
    input.watermark(5_000);
    job.set_clock(5_000).unwrap();
    input.push_at(3, 100);
    assert_eq!(job.take(&results).unwrap(), [0_u64; 0]);
    job.finish().unwrap();
    assert_eq!(sorted(job.take(&results).unwrap()), [5, 6]);

    assert_says(start().2.checkpoint().unwrap_err(), "the end of a bounded stream");
}

#[test]
fn automatic_is_batch_unless_a_source_is_endless_which_batch_refuses() {
    let sums = |mode, is_endless| {
        let driver = driver(mode);
        let (input, numbers) =
            if is_endless { driver.endless_input("n") } else { driver.input("n") };
        let sums = driver.output(numbers.key_by(|_: &u64| ()).reduce("sum", |a, b| a + b));
        let mut job = driver.start()?;
        [1, 2].into_iter().for_each(|number| input.push(number));
        job.finish()?;
        job.take(&sums)
    };
    assert_eq!(sums("automatic", false).unwrap(), [3]);
    assert_eq!(sums("automatic", true).unwrap(), [1, 3]);
    assert_says(sums("batch", true).unwrap_err(), "`n` may never end");
}

#[test]
fn unfinished_state_is_refused_and_a_finished_job_does_not_run_again() {
    for is_timed in [false, true] {
        let sum = |numbers: Stream<u64>| {
            let strategy = WatermarkStrategy::monotonous();
            let numbers = match is_timed {
                true => numbers.assign_timestamps_and_watermarks(strategy, |_| 0),
                false => numbers,
            };
            numbers.key_by(|_| ()).reduce("sum", |a, b| a + b)
        };
        let [streaming, batch] = ["streaming", "batch"].map(driver);
        let (input, numbers) = streaming.input("numbers");
        streaming.output(sum(numbers));
        batch.output(sum(batch.input("numbers").1));
        let mut job = streaming.start().unwrap();
        input.push(1);
        let refusal = batch.start_from(&job.checkpoint().unwrap()).unwrap_err();
        assert_says(&refusal, "`sum`");
        assert_says(&refusal, "in streaming mode");

        let scratch = Scratch::new();
        for expected in [&[3][..], &[]] {
            let state_dir = ("execution.checkpointing.dir", &*scratch.path("state"));
            let env = configured(2, &[BATCH, state_dir]);
            let sums = sum(env.from_elements([1, 2])).collect();
            run(env);
            assert_eq!(sums.take(), expected);
        }
    }
}

#[test]
fn each_superstep_of_an_iteration_starts_without_keyed_state() {
    let env = configured(3, &[BATCH]);
    let pairs = env.from_elements((0..64_u32).map(|key| (key, 1_u32)));
    let merged = pairs.iterate("halve", 4, |pairs| {
        let halved = pairs.map(|(key, count)| (key / 2, count)).key_by(|pair| pair.0);
        let sums = halved.sum("sum", |pair| &mut pair.1).key_by(|pair| pair.0);
        sums.filter_with_state("first", |seen: &mut Option<()>, _| seen.replace(()).is_none())
    });
    let merged = merged.collect();
    run(env);
    assert_eq!(merged.take_sorted(), [(0, 16), (1, 16), (2, 16), (3, 16)]);
}

#[test]
fn a_failure_among_the_keys_restarts_the_job_and_output_is_published_once() {
    let scratch = Scratch::new();
    let state_dir = ("execution.checkpointing.dir", &*scratch.path("state"));
    let often = ("execution.checkpointing.interval", "1 ms");
    let restarts = ("restart-strategy.type", "fixed-delay");
    let soon = ("restart-strategy.fixed-delay.delay", "1 ms");
    let env = configured(2, &[BATCH, state_dir, often, restarts, soon]);
    let keys = env.from_elements(0..6_000_u32).key_by(|number| number % 3_000);
    let log = Log::default();
    let shared = log.clone();
    let seconds = keys.process("second", move |rt| {
        let (log, fails) = (shared.clone(), rt.attempt() == 0 && rt.instance_index() == 0);
        let (seen, mut calls) = (rt.value_state::<()>("seen")?, 0);
        Ok(each_keyed(move |number: u32, ctx, out| {
            calls += 1;
            if fails && calls == 2_500 {
                log.add("failure");
                return Err("the first attempt fails".into());
            }
            out.collect_all(ctx.state.get(seen)?.replace(()).map(|()| number));
            Ok(())
        }))
    });
    seconds.write_as_text(scratch.path("out"));
    run(env);
    assert_eq!(log.count("failure"), 1);
    let expected = sorted((3_000..6_000).map(|number| number.to_string()));
    assert_same(&sorted(committed_lines(scratch.path("out"))), &expected);
}
