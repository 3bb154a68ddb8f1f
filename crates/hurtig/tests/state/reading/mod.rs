//! State outside its job: looked up, exported, read as streams, verified and seeded.

mod json;
#[cfg(feature = "web")]
mod live;
mod seeding;
mod streams;
mod verify;

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::Duration,
};

use hurtig::{
    Config, Environment,
    prelude::*,
    savepoint::{Savepoint, SavepointWriter, Selection, Verification},
    scope::KeyedBroadcast,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::*;

const TTL: i64 = 40;

/// Does one thing to a key's state.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Change {
    Set(u64),
    Push(u64),
    Insert(u64, u64),
    Remove(u64),
    Timer(Timestamp),
    SetRecent(u64),
    PushRecent(u64),
    InsertRecent(u64, u64),
    Clear,
    Nothing,
}

type Changed = (String, Change);

struct Holder {
    lasting: (ValueState<u64>, ListState<u64>, MapState<u64, u64>),
    recent: (ExpiringValueState<u64>, ListState<u64>, MapState<u64, u64>),
    timers: Timers,
    rules: BroadcastState<u64, u64>,
    changes: Counter,
}

impl Holder {
    /// Adds it as `holder`. Each rule maps a number to its square.
    fn add(env: &Environment, changes: Stream<Changed>, rules: Stream<u64>) -> Stream<()> {
        let counter = env.counter("changes");
        let keyed = changes.key_by(|(key, _)| key.clone());
        keyed.connect(rules.broadcast()).process("holder", move |rt| Self::open(rt, counter))
    }

    fn open(rt: &mut RuntimeContext<KeyedBroadcast>, changes: Counter) -> Result<Self> {
        let ttl = Ttl::event_time(Duration::from_millis(TTL as u64)).refresh_on_read();
        Ok(Self {
            lasting: (rt.value_state("value")?, rt.list_state("list")?, rt.map_state("map")?),
            recent: (
                rt.value_state_with_ttl("recent value", ttl)?,
                rt.list_state_with_ttl("recent list", ttl)?,
                rt.map_state_with_ttl("recent map", ttl)?,
            ),
            timers: rt.event_time_timers("timers")?,
            rules: rt.broadcast_state("rules")?,
            changes,
        })
    }
}

impl KeyedBroadcastProcessFunction<String, Changed, u64> for Holder {
    type Out = ();

    fn process_element(
        &mut self,
        (_, change): Changed,
        ctx: &mut KeyedContext<String>,
        _: &mut Collector<()>,
    ) -> Result {
        let (value, mut list, mut map) = ctx.state.get(self.lasting)?;
        match change {
            Change::Set(n) => *value = Some(n),
            Change::Push(n) => list.push(n),
            Change::Insert(key, n) => drop(map.insert(key, n)?),
            Change::Remove(key) => drop(map.remove(&key)?),
            Change::Timer(time) => ctx.timers.register(self.timers, time),
            Change::SetRecent(n) => drop(ctx.state.get(self.recent.0)?.set(n)),
            Change::PushRecent(n) => ctx.state.get(self.recent.1)?.push(n),
            Change::InsertRecent(key, n) => drop(ctx.state.get(self.recent.2)?.insert(key, n)?),
            Change::Clear => {
                *value = None;
                list.clear();
                map.clear();
            }
            Change::Nothing => {}
        }
        ctx.accumulators.add(self.changes, 1);
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        rule: u64,
        ctx: &mut KeyedBroadcastContext<String>,
        _: &mut Collector<()>,
    ) -> Result {
        ctx.broadcast.get_mut(self.rules).insert(rule, rule * rule);
        Ok(())
    }
}

/// A savepoint of a [`Holder`] that has had these changes, all at time 0, and the rules 1 and 2.
fn holder_with(scratch: &Scratch, changes: impl IntoIterator<Item = Changed>) -> PathBuf {
    let env = environment(2);
    let changes = env.from_elements(changes);
    let timed = changes.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |_| 0);
    Holder::add(&env, timed, env.from_elements([1, 2])).seed();
    SavepointWriter::new().write(env, scratch.path("saved")).unwrap()
}

/// All that a sound savepoint has for an operator.
pub(crate) fn lines(savepoint: impl AsRef<Path>, operator: &str) -> Vec<String> {
    let problems = Verification::run(&savepoint, &Config::new()).unwrap().problems;
    assert!(problems.is_empty(), "{problems:#?}");
    selected(savepoint, &Selection { operator: Some(operator.into()), ..Selection::default() })
}

pub(crate) fn selected(savepoint: impl AsRef<Path>, selection: &Selection) -> Vec<String> {
    let mut lines = Vec::new();
    let shown = Savepoint::open(savepoint).unwrap().for_each(selection, |entry| {
        lines.push(entry.json().to_owned());
        ControlFlow::<()>::Continue(())
    });
    assert_eq!(shown.unwrap(), None);
    lines
}

/// An operator's entries, in an order that does not depend on hashes.
fn exported(savepoint: impl AsRef<Path>, operator: &str) -> Vec<Value> {
    let lines = lines(savepoint, operator).into_iter();
    in_order(lines.map(|line| serde_json::from_str(&line).unwrap()).collect())
}

fn in_order(mut entries: Vec<Value>) -> Vec<Value> {
    entries.sort_by_cached_key(|entry| {
        let [key, state] = ["key", "state"].map(|field| entry[field].to_string());
        (key, state, entry["map_key"].as_u64(), entry["time"].as_i64())
    });
    entries
}

/// Has a [`Holder`] rebuilt from the typed streams of a savepoint, without the keys `keeps` rejects.
fn copy_holder(env: &Environment, from: &Savepoint, keeps: fn(&str) -> bool) -> Result {
    let plain = |stream: Stream<(String, u64)>, change: fn(u64) -> Change| {
        stream.map(move |(key, n)| (key, change(n)))
    };
    let map = |name, change: fn(u64, u64) -> Change| -> Result<_> {
        Ok(from.map_entries(env, "holder", name)?.map(move |(key, a, b)| (key, change(a, b))))
    };
    let changes = [
        plain(from.values(env, "holder", "value")?, Change::Set),
        plain(from.values(env, "holder", "recent value")?, Change::SetRecent),
        plain(from.list_elements(env, "holder", "list")?, Change::Push),
        plain(from.list_elements(env, "holder", "recent list")?, Change::PushRecent),
        map("map", Change::Insert)?,
        map("recent map", Change::InsertRecent)?,
        from.timers(env, "holder", "timers")?.map(|(key, time)| (key, Change::Timer(time))),
    ];
    let changes = changes.into_iter().reduce(Stream::union).unwrap();
    let rules = from.broadcast_entries::<u64, u64>(env, "holder", "rules")?.map(|(rule, _)| rule);
    Holder::add(env, changes.filter(move |(key, _)| keeps(key)), rules).seed();
    Ok(())
}
