//! A paced job whose keys keep coming and going, so that its state should neither grow nor shrink.
//!
//! A block of [`KEYS`] new keys has [`TURNS`] records for each, and then they are never seen again.
//! Each of four branches writes one line for a key: its own name, the key, and the sum of the indices
//! of the key's records.

use std::{
    thread,
    time::{Duration, Instant},
};

use hurtig::{Config, connectors::FileSink, prelude::*};

use crate::input::{Record, add, key};

const KEYS: u64 = 1_000;
const TURNS: u64 = 8;
const BLOCK: u64 = KEYS * TURNS;

/// How long a key has state. A block must take less.
const LIFE: Duration = Duration::from_secs(5);
const LIFE_MILLIS: i64 = LIFE.as_millis() as i64;

pub(crate) fn run(records: u64, rate: u64, output: &str, settings: &[&str]) -> Result {
    if !records.is_multiple_of(BLOCK) || rate < BLOCK {
        return Err(format!("give a multiple of {BLOCK} records, and as many a second").into());
    }
    let mut config = Config::new();
    for setting in settings {
        let (key, value) = setting.split_once('=').ok_or("a setting is KEY=VALUE")?;
        config.set(key, value)?;
    }
    let env = Environment::with_config(config);
    let time = move |record: &Record| record.value * 1_000 / rate as i64;
    let records = env
        .from_iter(paced(records, rate))
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), time);
    let keyed = || records.clone().key_by(key);
    let turn = |turn| records.clone().filter(move |one| one.value as u64 / KEYS % TURNS == turn);

    let timers = keyed().process("timers", |rt| {
        Ok(Cleared {
            list: rt.list_state("list")?,
            map: rt.map_state("map")?,
            is_recent: rt.value_state("is recent")?,
            ends: rt.event_time_timers("ends")?,
            ages: rt.processing_time_timers("ages")?,
        })
    });
    let ttl = keyed().process("ttl", |rt| {
        Ok(Expiring {
            list: rt.list_state_with_ttl("list", Ttl::event_time(LIFE))?,
            map: rt.map_state_with_ttl("map", Ttl::event_time(LIFE))?,
            last: rt.value_state_with_ttl("last", Ttl::processing_time(LIFE))?,
        })
    });
    let sessions = keyed().window(SessionWindows::with_gap(LIFE)).reduce("sessions", add);
    let join =
        (turn(0).key_by(key)).interval_join(turn(TURNS - 1).key_by(key), 0..=LIFE_MILLIS).map(
            "join",
            |first, last| Record { value: (first.value + last.value) * TURNS as i64 / 2, ..*first },
        );

    let branches = [("timers", timers), ("ttl", ttl), ("sessions", sessions), ("join", join)];
    let lines = branches.map(|(name, sums)| sums.map(move |sum| format!("{name} {sum}")));
    let lines = lines.into_iter().reduce(Stream::union).expect("there are branches");
    lines.sink_to("sums", FileSink::new(output));
    println!("{}", env.execute("endurance")?.checkpoints());
    Ok(())
}

fn paced(records: u64, rate: u64) -> impl Iterator<Item = Record> {
    let start = Instant::now();
    (0..records).map(move |i| {
        if i.is_multiple_of(KEYS) {
            let due = Duration::from_secs_f64(i as f64 / rate as f64);
            thread::sleep(due.saturating_sub(start.elapsed()));
        }
        Record { key: i / BLOCK * KEYS + i % KEYS, value: i as i64 }
    })
}

type Ctx = KeyedContext<u64>;
type Out = Collector<Record>;

/// State that timers clear.
struct Cleared {
    list: ListState<Record>,
    map: MapState<i64, Record>,
    is_recent: ValueState<()>,
    ends: Timers,
    ages: Timers,
}

impl KeyedProcessFunction<u64, Record> for Cleared {
    type Out = Record;

    fn process_element(&mut self, record: Record, ctx: &mut Ctx, _: &mut Out) -> Result {
        let (mut list, mut map) = ctx.state.get((self.list, self.map))?;
        if list.is_empty() {
            let time = ctx.time.timestamp().ok_or("a record without a timestamp")?;
            ctx.timers.register(self.ends, time + LIFE_MILLIS);
        }
        list.push(record);
        map.insert(record.value, record)?;
        if ctx.state.get(self.is_recent)?.replace(()).is_none() {
            ctx.timers.register(self.ages, ctx.time.processing_time() + LIFE_MILLIS);
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Ctx, out: &mut Out) -> Result {
        if timer.is_from(self.ages) {
            ctx.state.get(self.is_recent)?.take();
            return Ok(());
        }
        let (mut list, mut map) = ctx.state.get((self.list, self.map))?;
        if map.len() == TURNS as usize {
            out.collect_all(list.take()?.into_iter().reduce(add));
        }
        map.clear();
        Ok(())
    }
}

/// State that only its time to live clears. No output depends on the machine's clock.
struct Expiring {
    list: ListState<Record>,
    map: MapState<i64, Record>,
    last: ExpiringValueState<Record>,
}

impl KeyedProcessFunction<u64, Record> for Expiring {
    type Out = Record;

    fn process_element(&mut self, record: Record, ctx: &mut Ctx, out: &mut Out) -> Result {
        ctx.state.get(self.last)?.set(record);
        let (mut list, mut map) = ctx.state.get((self.list, self.map))?;
        list.push(record);
        map.insert(record.value, record)?;
        if map.len() == TURNS as usize {
            out.collect_all(list.iter()?.copied().reduce(add));
        }
        Ok(())
    }
}
