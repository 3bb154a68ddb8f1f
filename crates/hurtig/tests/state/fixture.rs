//! A savepoint of each format version, with every kind of state. Every later hurtig must open it.
//!
//! The job and its input here are frozen with the files. For a new version, add a folder with
//! `HURTIG_WRITE_FIXTURE=<folder> cargo test --test state fixture`.

use std::{fs, path::Path, time::Duration};

use hurtig::{
    Error,
    accumulator::Histogram,
    prelude::*,
    scope::KeyedBroadcast,
    testing::{TestDriver, TestInput, TestJob, TestOutput},
    window::{CountEvictor, CountTrigger},
};
use serde::{Deserialize, Serialize};

use crate::{BACKENDS, driver, support::*};

pub(crate) const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/state/fixtures/1");

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Account {
    region: Region,
    name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Region {
    North,
    Other(u8),
}

/// Uses each attribute that misleads a compact encoding.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Awkward {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    skipped: Option<u8>,
    #[serde(flatten)]
    flattened: Tagged,
    untagged: Untagged,
    json: serde_json::Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Amount { cents: i64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(i64),
    Text(String),
}

struct Total;

impl AggregateFunction for Total {
    type In = u64;
    type Accumulator = (u64, u64);
    type Out = (u64, u64);

    fn create_accumulator(&self) -> (u64, u64) {
        (0, 0)
    }

    fn add(&self, total: &mut (u64, u64), n: &u64) {
        self.merge(total, &(1, *n));
    }

    fn merge(&self, total: &mut (u64, u64), other: &(u64, u64)) {
        *total = (total.0 + other.0, total.1 + other.1);
    }

    fn is_commutative(&self) -> bool {
        true
    }

    fn result(&self, total: &(u64, u64)) -> (u64, u64) {
        *total
    }
}

type EachKind = (
    ValueState<Awkward>,
    ExpiringValueState<u64>,
    ListState<u64>,
    MapState<u64, u64>,
    ReducingState<u64>,
    AggregatingState<Total>,
);

struct Everything {
    keyed: EachKind,
    recent: (ListState<u64>, MapState<u64, u64>),
    timers: [Timers; 2],
    rules: BroadcastState<String, u64>,
    seen: OperatorState<u64>,
    sizes: AccumulatorHandle<Histogram<u64>>,
}

impl Everything {
    fn open(
        rt: &mut RuntimeContext<KeyedBroadcast>,
        sizes: AccumulatorHandle<Histogram<u64>>,
    ) -> Result<Self> {
        let ttl = Ttl::event_time(Duration::from_millis(300));
        Ok(Self {
            keyed: (
                rt.value_state("value")?,
                rt.value_state_with_ttl("expiring", Ttl::processing_time(Duration::from_secs(1)))?,
                rt.list_state("list")?,
                rt.map_state("map")?,
                rt.reducing_state("reduced", u64::max)?,
                rt.aggregating_state("aggregate", Total)?,
            ),
            recent: (
                rt.list_state_with_ttl("recent list", ttl)?,
                rt.map_state_with_ttl("recent map", ttl)?,
            ),
            timers: [rt.event_time_timers("event")?, rt.processing_time_timers("clock")?],
            rules: rt.broadcast_state("rules")?,
            seen: rt.operator_list_state("seen")?,
            sizes,
        })
    }
}

impl KeyedBroadcastProcessFunction<Account, u64, u64> for Everything {
    type Out = String;

    fn process_element(
        &mut self,
        n: u64,
        ctx: &mut KeyedContext<Account>,
        _: &mut Collector<String>,
    ) -> Result {
        let (value, mut expiring, mut list, mut map, mut reduced, mut total) =
            ctx.state.get(self.keyed)?;
        *value = Some(Awkward {
            skipped: n.is_multiple_of(2).then_some(1),
            flattened: Tagged::Amount { cents: -(n as i64) },
            untagged: if n.is_multiple_of(2) {
                Untagged::Number(1)
            } else {
                Untagged::Text("é".into())
            },
            json: serde_json::json!({"n": [n, null, 0.5]}),
        });
        expiring.set(n);
        list.push(n);
        map.insert(n, n * n)?;
        reduced.add(n);
        total.add(&n);
        let (mut list, mut map) = ctx.state.get(self.recent)?;
        list.push(n);
        map.insert(n, n)?;
        ctx.timers.register(self.timers[0], n as i64 / 100 * 100 + 150);
        ctx.timers.register(self.timers[1], 5_500);
        ctx.operator_state.get(self.seen).extend(n.is_multiple_of(100).then_some(n));
        ctx.accumulators.add(self.sizes, n / 200);
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        rule: u64,
        ctx: &mut KeyedBroadcastContext<Account>,
        _: &mut Collector<String>,
    ) -> Result {
        ctx.broadcast.get_mut(self.rules).insert("limit".into(), rule);
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<Account>,
        out: &mut Collector<String>,
    ) -> Result {
        let (list, map) = ctx.state.get(self.recent)?;
        let recent = (list.len(), map.len());
        let (value, mut expiring, mut list, mut map, mut reduced, mut total) =
            ctx.state.get(self.keyed)?;
        let collections = (
            list.iter()?.fold(0, |hash, n| mix(hash, *n)),
            map.iter()?.map(|(key, n)| key + n).sum::<u64>(),
        );
        let scalars =
            (value, expiring.get(), reduced.get(), total.get(), ctx.broadcast.get(self.rules));
        out.collect(format!(
            "{} {:?} {scalars:?} {collections:?} {recent:?}",
            timer.time, *ctx.key
        ));
        Ok(())
    }

    fn finish(&mut self, ctx: &mut Context, out: &mut Collector<String>) -> Result {
        out.collect_all(ctx.operator_state.get(self.seen).iter().map(|n| format!("seen {n}")));
        Ok(())
    }
}

/// Counts a window's firings in its own state.
pub(crate) struct Firings(pub(crate) ValueState<u64>);

impl ProcessWindowFunction<u64, u64> for Firings {
    type Out = String;

    fn process(
        &mut self,
        records: &[u64],
        window: &mut CurrentWindow,
        ctx: &mut KeyedContext<u64>,
        out: &mut Collector<String>,
    ) -> Result {
        let start = window.start;
        let firings = window.state.get(self.0)?.get_or_insert(0);
        *firings += 1;
        out.collect(format!(
            "late {} {start} {firings} {}",
            ctx.key,
            records.iter().fold(0, |hash, n| mix(hash, *n))
        ));
        Ok(())
    }
}

pub(crate) struct Frozen {
    job: TestJob,
    numbers: TestInput<u64>,
    rules: TestInput<u64>,
    output: TestOutput<String>,
}

impl Frozen {
    pub(crate) fn start(driver: TestDriver) -> Result<Self, Error> {
        let millis = Duration::from_millis;
        let ((numbers, stream), (rules, rule_stream)) =
            (driver.timed_input::<u64>("numbers"), driver.input("rules"));
        let sizes = driver.env().accumulator("sizes", Histogram::new());
        let offset = driver.env().from_elements([7_u64, 8]).into_broadcast_variable("offsets");
        let keyed = || stream.clone().key_by(|n| n % 3);
        let account = |n: &u64| Account {
            region: if n.is_multiple_of(3) { Region::North } else { Region::Other((n % 3) as u8) },
            name: format!("Åsa {}", n % 3),
        };
        let outputs = [
            stream
                .clone()
                .key_by(account)
                .connect(rule_stream.broadcast())
                .process("everything", move |rt| Everything::open(rt, sizes)),
            keyed().window(SlidingWindows::of(millis(300), millis(100))).aggregate_map(
                "slices",
                Total,
                |key, window, total| format!("slices {key} {window:?} {total:?}"),
            ),
            keyed()
                .window(SessionWindows::with_gap(millis(50)))
                .reduce("sessions", |a, b| a + b)
                .map(|sum| format!("session {sum}")),
            keyed()
                .window(TumblingWindows::of(millis(200)))
                .allowed_lateness(millis(250))
                .process("late", |rt| Ok(Firings(rt.per_window(|rt| rt.value_state("firings"))?))),
            keyed()
                .window(GlobalWindows)
                .trigger(CountTrigger::of(64))
                .evictor(CountEvictor::of(100))
                .apply("counted", |key, _, records| {
                    Some(format!("counted {key} {}", records.iter().sum::<u64>()))
                }),
            keyed()
                .interval_join(stream.clone().filter(|n| n % 50 == 0).key_by(|n| n % 3), -30..=30)
                .map("join", |left, right| format!("join {left} {right}")),
            stream.clone().filter(|n| n % 200 == 0).with_broadcast_variable(offset).process(
                "offset",
                move |rt| {
                    let (offset, instance) = (
                        rt.broadcast_variable(offset)?,
                        rt.operator_union_state::<u8>("instances")?,
                    );
                    *rt.operator_state.get(instance) = vec![1];
                    Ok(mapping(move |n: u64| format!("offset {}", n + offset[1])))
                },
            ),
        ];
        let output = driver.output(outputs.into_iter().reduce(Stream::union).unwrap());
        Ok(Self { job: driver.start()?, numbers, rules, output })
    }

    fn push(&mut self, numbers: impl Iterator<Item = u64>) {
        numbers.for_each(|n| self.numbers.push_at(n, n as i64));
        self.job.settle().unwrap();
    }

    fn before(&mut self) {
        self.job.set_clock(5_000).unwrap();
        self.rules.push(100);
        self.job.settle().unwrap();
        self.push(0..600);
        self.numbers.watermark(480);
        self.push([5, 390].into_iter());
        self.job.take(&self.output).unwrap();
    }

    /// The outputs, and the job's result without its first line.
    pub(crate) fn after(mut self) -> Vec<String> {
        self.push([391, 1].into_iter().chain(600..800));
        self.job.set_clock(5_600).unwrap();
        let result = self.job.finish().unwrap().to_string();
        sorted(
            self.job
                .take(&self.output)
                .unwrap()
                .into_iter()
                .chain(result.lines().skip(1).map(String::from)),
        )
    }
}

pub(crate) fn undisturbed() -> Vec<String> {
    let mut frozen = Frozen::start(driver(2, &[])).unwrap();
    frozen.before();
    if let Some(folder) = std::env::var_os("HURTIG_WRITE_FIXTURE") {
        copy_savepoint(frozen.job.checkpoint().unwrap().path(), folder.as_ref());
    }
    frozen.after()
}

pub(crate) fn copy_savepoint(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for name in names(from) {
        if from.join(&name).is_dir() {
            copy_savepoint(&from.join(&name), &to.join(&name));
        } else {
            fs::copy(from.join(&name), to.join(&name)).unwrap();
        }
    }
}

#[test]
fn version_1_opens_whole_on_both_backends_at_any_parallelism() {
    let expected = undisturbed();
    for kind in [
        "650 Account",
        "5500 Account",
        "seen",
        "slices",
        "session",
        "late 1 200 2",
        "counted",
        "join",
        "offset",
        "sizes",
        "`late`",
    ] {
        assert!(
            expected.iter().any(|line| line.starts_with(kind)),
            "no output starts with `{kind}`"
        );
    }
    for (backend, parallelism) in
        BACKENDS.into_iter().flat_map(|backend| [(backend, 2), (backend, 3), (backend, 1)])
    {
        let settings = [backend, &[("execution.state-recovery.path", VERSION_1)]].concat();
        assert_same(&Frozen::start(driver(parallelism, &settings)).unwrap().after(), &expected);
    }
}
