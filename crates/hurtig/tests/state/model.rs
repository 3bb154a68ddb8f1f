//! Both backends against one naive model, through checkpoints, crashes, rescales and changes of
//! backend.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use hurtig::{
    prelude::*,
    scope::KeyedBroadcast,
    testing::{TestCheckpoint, TestInput, TestJob, TestOutput},
};
use proptest::{collection::vec, option, prelude::*};
use serde::{Deserialize, Serialize};

use crate::{BACKENDS, driver, support::*, verified};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Op {
    Set(u64),
    /// So many values, which may be enough for several pages.
    Push(u64),
    Put(u64, u64),
    Lookup(u64),
    Remove(u64),
    /// Keeps what is not a multiple of this.
    Retain(u64),
    Timer(Timestamp),
    DeleteTimer(Timestamp),
    Read,
    Clear,
}

#[derive(Clone, Debug)]
enum Step {
    /// For a range of keys, this long after the watermark.
    Records(std::ops::Range<u32>, i64, Op),
    Watermark(i64),
    VisitAll,
    Checkpoint,
    Crash,
    /// Goes on with this parallelism and backend.
    Move(usize, usize),
}

/// A time to live, and whether reading refreshes it.
type Life = Option<(i64, bool)>;

/// A key, and what it saw.
type Seen = (u32, String);

struct Subject {
    plain: ValueState<u64>,
    value: ExpiringValueState<u64>,
    list: ListState<u64>,
    map: MapState<u64, String>,
    sum: ReducingState<u64>,
    timers: Timers,
}

impl Subject {
    fn open(rt: &mut RuntimeContext<KeyedBroadcast>, life: Life) -> Result<Self> {
        let ttl = |(millis, on_read): (i64, bool)| {
            let ttl = Ttl::event_time(Duration::from_millis(millis as u64));
            if on_read { ttl.refresh_on_read() } else { ttl }
        };
        let (list, map, sum) = match life.map(ttl) {
            Some(ttl) => (
                rt.list_state_with_ttl("list", ttl)?,
                rt.map_state_with_ttl("map", ttl)?,
                rt.reducing_state_with_ttl("sum", |a, b| a + b, ttl)?,
            ),
            None => (
                rt.list_state("list")?,
                rt.map_state("map")?,
                rt.reducing_state("sum", |a, b| a + b)?,
            ),
        };
        let value = rt.value_state_with_ttl("value", ttl(life.unwrap_or((1 << 40, false))))?;
        Ok(Self {
            plain: rt.value_state("plain")?,
            value,
            list,
            map,
            sum,
            timers: rt.event_time_timers("timers")?,
        })
    }

    fn apply(&self, op: Op, ctx: &mut KeyedContext<u32>) -> Result<Option<String>> {
        let (plain, mut value, mut list, mut map, mut sum) =
            ctx.state.get((self.plain, self.value, self.list, self.map, self.sum))?;
        match op {
            Op::Set(n) => {
                *plain = Some(n);
                value.set(n);
                sum.add(n);
            }
            Op::Push(count) => list.extend(0..count),
            Op::Put(first, count) => {
                (first..first + count).try_for_each(|key| map.insert(key, text(count)).map(drop))?
            }
            Op::Lookup(key) => return Ok(Some(format!("{:?}", map.get(&key)?))),
            Op::Remove(key) => return Ok(Some(format!("{:?}", map.remove(&key)?))),
            Op::Retain(factor) => {
                list.retain(|n| n % factor != 0)?;
                map.retain(|key, _| key % factor != 0)?;
            }
            Op::Timer(time) => ctx.timers.register(self.timers, time),
            Op::DeleteTimer(time) => ctx.timers.delete(self.timers, time),
            Op::Read => {
                let (mut values, mut entries) = (Vec::new(), BTreeMap::new());
                list.for_each(|&n| {
                    values.push(n);
                    Ok(())
                })?;
                map.for_each(|&key, text| {
                    entries.insert(key, text.clone());
                    Ok(())
                })?;
                assert_eq!((list.len(), map.len()), (values.len(), entries.len()));
                if values.len() % 2 == 1 {
                    assert!(list.iter()?.eq(&values) && map.iter()?.count() == entries.len());
                }
                return Ok(Some(digest(
                    [*plain, value.get().copied(), sum.get().copied()],
                    values,
                    entries,
                )));
            }
            Op::Clear => {
                *plain = None;
                value.take();
                sum.clear();
                map.clear();
                return Ok(Some(digest([None; 3], list.take()?, BTreeMap::new())));
            }
        }
        Ok(None)
    }
}

/// With so many entries, the values are long, so that the disk backend has a page for every few.
const DEEP: u64 = 3_000;

fn text(count: u64) -> String {
    format!("{count:0width$}", width = if count < DEEP { 0 } else { 300 })
}

fn digest(scalars: [Option<u64>; 3], list: Vec<u64>, map: BTreeMap<u64, String>) -> String {
    let entries =
        map.iter().fold(0, |hash, (key, text)| mix(mix(hash, *key), text.parse().unwrap()));
    format!(
        "{scalars:?} {} {} {} {entries}",
        list.len(),
        list.iter().fold(0, |hash, n| mix(hash, *n)),
        map.len()
    )
}

impl KeyedBroadcastProcessFunction<u32, (u32, Op), ()> for Subject {
    type Out = Seen;

    fn process_element(
        &mut self,
        (key, op): (u32, Op),
        ctx: &mut KeyedContext<u32>,
        out: &mut Collector<Seen>,
    ) -> Result {
        out.collect_all(self.apply(op, ctx)?.map(|seen| (key, seen)));
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        (): (),
        ctx: &mut KeyedBroadcastContext<u32>,
        out: &mut Collector<Seen>,
    ) -> Result {
        ctx.keys.for_each(self.plain, |&key, plain| {
            *plain = plain.map(|n| n / 2).filter(|&n| n > 0);
            out.collect((key, format!("{plain:?}")));
            Ok(())
        })
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<u32>,
        out: &mut Collector<Seen>,
    ) -> Result {
        let seen = self.apply(Op::Read, ctx)?.unwrap();
        out.collect((*ctx.key, format!("{}: {seen}", timer.time)));
        Ok(())
    }
}

/// Everything has the time at which it was last refreshed.
#[derive(Clone, Default)]
struct Row {
    plain: Option<u64>,
    value_and_sum: Option<((u64, u64), i64)>,
    list: Vec<(u64, i64)>,
    map: BTreeMap<u64, (String, i64)>,
    timers: BTreeSet<i64>,
}

impl Row {
    fn apply(&mut self, op: Op, now: i64, life: Life) -> Option<String> {
        let is_alive = |stamp: i64| life.is_none_or(|(millis, _)| now - stamp < millis);
        self.value_and_sum.take_if(|(_, stamp)| !is_alive(*stamp));
        self.list.retain(|(_, stamp)| is_alive(*stamp));
        self.map.retain(|_, (_, stamp)| is_alive(*stamp));
        let read = |stamp: &mut i64| {
            *stamp = if matches!(life, Some((_, true))) { now.max(*stamp) } else { *stamp }
        };
        if matches!(op, Op::Read | Op::Retain(_)) {
            self.list.iter_mut().for_each(|(_, stamp)| read(stamp));
            self.map.values_mut().for_each(|(_, stamp)| read(stamp));
        }
        let values = self.list.iter().map(|(n, _)| *n).collect();
        match op {
            Op::Set(n) => {
                let ((_, sum), stamp) = self.value_and_sum.unwrap_or(((0, 0), now));
                (self.plain, self.value_and_sum) = (Some(n), Some(((n, sum + n), stamp.max(now))));
            }
            Op::Push(count) => self.list.extend((0..count).map(|n| (n, now))),
            Op::Put(first, count) => {
                for key in first..first + count {
                    let stamp = self.map.get(&key).map_or(now, |(_, stamp)| now.max(*stamp));
                    self.map.insert(key, (text(count), stamp));
                }
            }
            Op::Lookup(key) => {
                self.map.get_mut(&key).into_iter().for_each(|(_, stamp)| read(stamp));
                return Some(format!("{:?}", self.map.get(&key).map(|(text, _)| text)));
            }
            Op::Remove(key) => {
                return Some(format!("{:?}", self.map.remove(&key).map(|(text, _)| text)));
            }
            Op::Retain(factor) => {
                self.list.retain(|(n, _)| n % factor != 0);
                self.map.retain(|key, _| key % factor != 0);
            }
            Op::Timer(time) => drop(self.timers.insert(time)),
            Op::DeleteTimer(time) => drop(self.timers.remove(&time)),
            Op::Read => {
                self.value_and_sum.iter_mut().for_each(|(_, stamp)| read(stamp));
                let (value, sum) = self.value_and_sum.map(|(both, _)| both).unzip();
                let entries =
                    self.map.iter().map(|(key, (text, _))| (*key, text.clone())).collect();
                return Some(digest([self.plain, value, sum], values, entries));
            }
            Op::Clear => {
                *self = Self { timers: std::mem::take(&mut self.timers), ..Self::default() };
                return Some(digest([None; 3], values, BTreeMap::new()));
            }
        }
        None
    }
}

#[derive(Clone, Default)]
struct Model {
    rows: BTreeMap<u32, Row>,
    watermark: i64,
}

impl Model {
    fn advance(&mut self, watermark: i64, life: Life) -> Vec<Seen> {
        let mut seen = Vec::new();
        for (&key, row) in &mut self.rows {
            while let Some(time) = row.timers.first().copied().filter(|&time| time <= watermark) {
                row.timers.remove(&time);
                seen.push((
                    key,
                    format!(
                        "{time}: {}",
                        row.apply(Op::Read, time.max(self.watermark), life).unwrap()
                    ),
                ));
            }
        }
        self.watermark = watermark;
        seen
    }
}

struct Run {
    job: TestJob,
    records: TestInput<(u32, Op)>,
    rules: TestInput<()>,
    output: TestOutput<Seen>,
}

fn start(parallelism: usize, backend: usize, life: Life, from: Option<&TestCheckpoint>) -> Run {
    let driver = driver(parallelism, BACKENDS[backend]);
    let ((records, data), (rules, rule_stream)) =
        (driver.timed_input("records"), driver.input("rules"));
    let keyed = data.key_by(|(key, _): &(u32, Op)| *key).connect(rule_stream.broadcast());
    let output = driver.output(keyed.process("subject", move |rt| Subject::open(rt, life)));
    let job = match from {
        Some(checkpoint) => driver.start_from(checkpoint),
        None => driver.start(),
    };
    Run { job: job.unwrap(), records, rules, output }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let count = || prop_oneof![3 => 1..5_u64, 2 => 20..200_u64, 1 => 1_000..1_500_u64];
    let small = prop_oneof![
        3 => (1..100_u64).prop_map(Op::Set),
        3 => (0..300_i64).prop_map(Op::Timer),
        1 => (0..300_i64).prop_map(Op::DeleteTimer),
        2 => Just(Op::Read),
        1 => Just(Op::Clear),
    ];
    let large = prop_oneof![
        3 => count().prop_map(Op::Push),
        3 => (0..500_u64, count()).prop_map(|(first, count)| Op::Put(first, count)),
        1 => (0..500_u64).prop_map(Op::Lookup),
        1 => (0..500_u64).prop_map(Op::Remove),
        1 => (1..4_u64).prop_map(Op::Retain),
        2 => Just(Op::Read),
    ];
    let step = prop_oneof![
        6 => (0..20_u32, 1..400_u32, -5..30_i64, small).prop_map(|(first, count, ahead, op)| Step::Records(first / 2..first + count, ahead, op)),
        8 => (0..3_u32, -5..30_i64, large).prop_map(|(key, ahead, op)| Step::Records(key..key + 1, ahead, op)),
        3 => (1..40_i64).prop_map(Step::Watermark),
        1 => Just(Step::VisitAll),
        2 => Just(Step::Checkpoint),
        1 => Just(Step::Crash),
        2 => (1..5_usize, 0..2_usize).prop_map(|(parallelism, backend)| Step::Move(parallelism, backend)),
    ];
    vec(step, 10..45)
}

#[test]
fn both_backends_behave_like_the_model_whatever_happens_to_the_job() {
    compare(24, steps());
}

#[test]
fn so_do_lists_and_maps_with_several_levels_of_pages() {
    let of_key = |op| Step::Records(0..1, 0, op);
    let large = prop_oneof![
        2 => (0..4_000_u64, DEEP..4_000).prop_map(|(first, count)| Op::Put(first, count)),
        1 => Just(Op::Push(33_000)),
        1 => (2..4_u64).prop_map(Op::Retain),
        1 => Just(Op::Clear),
    ];
    let steps = (vec((large, any::<prop::sample::Index>()), 4), steps());
    compare(
        4,
        steps.prop_map(move |(large, mut steps)| {
            steps.truncate(20);
            large.into_iter().for_each(|(op, at)| steps.insert(at.index(steps.len()), of_key(op)));
            let first = [Op::Put(0, DEEP), Op::Push(33_000)].map(of_key);
            let last = [of_key(Op::Read), of_key(Op::Clear), Step::Checkpoint];
            [&first[..], &[Step::Checkpoint], &steps, &last].concat()
        }),
    );
}

fn compare(cases: u32, steps: impl Strategy<Value = Vec<Step>>) {
    let lives = option::of((10..120_i64, any::<bool>()));
    for_random(cases, (0..2_usize, lives, steps), |(backend, life, steps)| {
        let (mut run, mut model) = (start(2, backend, life, None), Model::default());
        run.records.watermark(0);
        let mut saved = (run.job.checkpoint().unwrap(), model.clone());
        let last = [Step::Records(0..420, 0, Op::Read), Step::Watermark(1_000), Step::VisitAll];
        for step in steps.into_iter().chain(last) {
            let mut expected = Vec::new();
            match step.clone() {
                Step::Records(keys, ahead, op) => {
                    for key in keys {
                        run.records.push_at((key, op), model.watermark + ahead);
                        let seen = model.rows.entry(key).or_default().apply(
                            op,
                            model.watermark + ahead.max(0),
                            life,
                        );
                        expected.extend(seen.map(|seen| (key, seen)));
                    }
                }
                Step::Watermark(ahead) => {
                    expected = model.advance(model.watermark + ahead, life);
                    run.records.watermark(model.watermark);
                }
                Step::VisitAll => {
                    run.rules.push(());
                    for (&key, Row { plain, .. }) in
                        model.rows.iter_mut().filter(|(_, row)| row.plain.is_some())
                    {
                        *plain = plain.map(|n| n / 2).filter(|&n| n > 0);
                        expected.push((key, format!("{plain:?}")));
                    }
                }
                Step::Checkpoint => saved = (verified(&mut run.job), model.clone()),
                Step::Crash => {
                    run.job.restore(&saved.0).unwrap();
                    model = saved.1.clone();
                }
                Step::Move(parallelism, backend) => {
                    saved = (run.job.checkpoint().unwrap(), model.clone());
                    run = start(parallelism, backend, life, Some(&saved.0));
                }
            }
            println!("{step:?}");
            assert_same(&grouped(run.job.take(&run.output).unwrap(), |seen| seen.0), &expected);
        }
    });
}
