//! What a job holds is what is looked up, what is exported, and what is read as streams.

use std::{
    collections::BTreeMap,
    sync::mpsc::{Sender, channel},
};

use hurtig::{Job, window::CountTrigger};
use proptest::prelude::{Just, Strategy, prop, prop_oneof};
use serde_json::json;

use super::*;
use crate::{BACKENDS, DISK, MEMORY};

/// A job that is fed through a channel, and asked through its monitor.
struct Live<T> {
    job: Job,
    input: Sender<(Timestamp, T)>,
    agent: ureq::Agent,
    counter: Counter,
    sent: i64,
}

impl<T: Data> Live<T> {
    /// `build` must have each record counted once in `changes`.
    fn start(
        parallelism: usize,
        backend: &[(&str, &str)],
        build: impl FnOnce(&Environment, Stream<T>),
    ) -> Self {
        let env = configured(parallelism, &[backend, &[("rest.port", "0")]].concat());
        let ((input, records), counter) = (channel(), env.counter("changes"));
        let strategy = WatermarkStrategy::monotonous().idleness(None);
        let timed = env
            .from_iter(records)
            .assign_timestamps_and_watermarks(strategy, |own: &(Timestamp, T)| own.0);
        build(&env, timed.map(|(_, record)| record));
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        Self { job: start(env), input, agent: agent.build().into(), counter, sent: 0 }
    }

    fn feed(&mut self, records: impl IntoIterator<Item = (Timestamp, T)>) {
        for record in records {
            self.input.send(record).unwrap();
            self.sent += 1;
        }
        wait_until("all is processed", || self.job.accumulator(self.counter) == Some(self.sent));
    }

    fn get(&self, path: &str, key: Option<&str>) -> (u16, String) {
        let request = self.agent.get(format!("http://{}{path}", self.job.web_address().unwrap()));
        let mut reply = request.query_pairs(key.map(|key| ("key", key))).call().unwrap();
        (reply.status().as_u16(), reply.body_mut().read_to_string().unwrap())
    }

    /// Without a key, for broadcast state. The instance is taken out.
    fn ask(&self, operator: &str, key: Option<&str>) -> Value {
        let status: Value = serde_json::from_str(&self.get("/hurtig/status", None).1).unwrap();
        let stages = status["stages"].as_array().unwrap().iter();
        let mut operators = stages.flat_map(|stage| stage["operators"].as_array().unwrap());
        let id = operators.find(|own| own["name"] == operator).unwrap()["id"].as_str().unwrap();
        let route = if key.is_some() { "key" } else { "broadcast" };
        let (_, body) = self.get(&format!("/hurtig/operators/{id}/{route}"), key);
        assert!(body.len() < 1 << 20, "the answer has {} bytes", body.len());
        let mut answer: Value = serde_json::from_str(&body).unwrap();
        answer.as_object_mut().unwrap().remove("instance");
        answer
    }
}

fn holder(parallelism: usize, backend: &[(&str, &str)], rules: u64) -> Live<Changed> {
    Live::start(parallelism, backend, |env, changes| {
        Holder::add(env, changes, env.from_elements(0..rules)).discard();
    })
}

/// For a key and a state, its entries without the fields that all have.
#[derive(Default)]
struct Model(BTreeMap<(String, &'static str), Vec<Value>>);

impl Model {
    fn apply(&mut self, time: Timestamp, (key, change): &Changed) {
        let (state, mut entry) = match *change {
            Change::Set(n) => ("value", json!({"value": n})),
            Change::Push(n) => ("list", json!({"value": n})),
            Change::Insert(key, n) => ("map", json!({"map_key": key, "value": n})),
            Change::Remove(key) => ("map", json!({"map_key": key})),
            Change::Timer(time) => ("timers", json!({"domain": "event", "time": time})),
            Change::SetRecent(n) => ("recent value", json!({"value": n})),
            Change::PushRecent(n) => ("recent list", json!({"value": n})),
            Change::InsertRecent(key, n) => ("recent map", json!({"map_key": key, "value": n})),
            Change::Clear => {
                return self
                    .0
                    .retain(|own, _| own.0 != *key || !["value", "list", "map"].contains(&own.1));
            }
            Change::Nothing => return,
        };
        if state.starts_with("recent") {
            entry["refreshed"] = time.into();
        }
        let entries = self.0.entry((key.clone(), state)).or_default();
        if !state.ends_with("list") {
            entries.retain(|own| {
                (&own["map_key"], &own["time"]) != (&entry["map_key"], &entry["time"])
            });
        }
        entries.extend((!matches!(change, Change::Remove(_))).then_some(entry));
    }

    fn entries(&self, watermark: Timestamp) -> Vec<Value> {
        let mut all = Vec::new();
        for ((key, state), entries) in &self.0 {
            let is_alive =
                |own: &&Value| own["refreshed"].as_i64().is_none_or(|time| time + TTL > watermark);
            for mut entry in entries.iter().filter(is_alive).cloned() {
                (entry["operator"], entry["key"]) = (json!("holder"), json!(key));
                (entry["state"], entry["kind"]) =
                    (json!(state), json!(state.trim_start_matches("recent ")));
                all.push(entry);
            }
        }
        in_order(all)
    }
}

/// What a look-up should answer, given all entries in order.
fn answer(key: &str, entries: &[Value]) -> Value {
    let own: Vec<_> = entries.iter().filter(|entry| entry["key"] == key).collect();
    let (mut states, mut timers) = (Vec::new(), Vec::new());
    for entries in own.chunk_by(|a, b| a["state"] == b["state"]) {
        let (name, kind, each) = (&entries[0]["state"], &entries[0]["kind"], entries.iter());
        let value = match kind.as_str().unwrap() {
            "value" => entries[0]["value"].clone(),
            "list" => each.map(|own| own["value"].clone()).collect(),
            "map" => each.map(|own| json!([own["map_key"], own["value"]])).collect(),
            _ => {
                timers.extend(
                    each.map(|own| json!({"name": name, "domain": "event", "time": own["time"]})),
                );
                continue;
            }
        };
        states.push(json!({"name": name, "kind": kind, "value": value, "omitted": 0}));
    }
    json!({"key": key, "states": states, "timers": timers, "omitted_timers": 0})
}

/// Runs of like changes, some long enough to make pages.
fn runs() -> impl Strategy<Value = Vec<Change>> {
    (0..9, 0..300_u64, prop_oneof![3 => Just(1), 1 => 100..200_u64]).prop_map(
        |(kind, start, length)| {
            let change = |n: u64| match kind {
                0 => Change::Set(n),
                1 => Change::Push(n),
                2 => Change::Insert(n, start),
                3 => Change::Remove(n),
                4 => Change::Timer(10_000 + n as i64),
                5 => Change::SetRecent(n),
                6 => Change::PushRecent(n),
                7 => Change::InsertRecent(n, start),
                _ => Change::Clear,
            };
            (start..start + length).map(change).collect()
        },
    )
}

#[test]
fn look_ups_exports_and_streams_agree_with_a_model() {
    let steps = prop::collection::vec((0..4_usize, 0..4_i64, runs()), 1..40);
    for_random(
        8,
        (steps, 0..2_usize, 1..4_usize, 1..TTL),
        |(steps, backend, parallelism, pause)| {
            let (keys, scratch) = (["a", "b", "12", "é\"", "unseen"], Scratch::new());
            let (mut live, mut model, mut now) =
                (holder(parallelism, BACKENDS[backend], 0), Model::default(), 0);
            for half in steps.chunks(steps.len().div_ceil(2)) {
                let mut changes = Vec::new();
                for (key, wait, run) in half {
                    now += wait;
                    changes.extend(
                        run.iter().map(|change| (now, (keys[*key].to_owned(), change.clone()))),
                    );
                }
                // These bring the last watermark to every instance, and fill the disk backend's cache.
                now += pause;
                changes.extend((0..100).map(|n| (now, (format!("other {n}"), Change::Set(n)))));
                changes.iter().for_each(|(time, change)| model.apply(*time, change));
                live.feed(changes);

                let expected = model.entries(now - 1);
                let look = || {
                    keys.map(|key| {
                        assert_eq!(live.ask("holder", Some(key)), answer(key, &expected))
                    })
                };
                look();
                let saved = live.job.savepoint(scratch.path("saved")).unwrap();
                look();
                assert_same(&exported(&saved, "holder"), &expected);

                let env = configured(4 - parallelism, BACKENDS[1 - backend]);
                copy_holder(&env, &Savepoint::open(saved).unwrap(), |_| true).unwrap();
                let copy = SavepointWriter::new().write(env, scratch.path("copies")).unwrap();
                assert_same(&exported(copy, "holder"), &expected);
            }
        },
    );
}

#[test]
fn large_state_is_cut_off_and_counted() {
    let roomy: &[_] = &[DISK[0], ("taskmanager.memory.managed.size", "300kb")];
    for backend in [MEMORY, roomy] {
        let (mut live, scratch) = (holder(1, backend, 1_200), Scratch::new());
        let changes = (0..3_000)
            .flat_map(|n| [Change::Push(n), Change::Insert(n, n), Change::Timer(9 + n as i64)]);
        live.feed(changes.map(|change| (0, ("large".into(), change))));
        for round in 0..3 {
            // The row is in memory again, and its pages are not.
            live.feed((round == 2).then(|| (0, ("large".into(), Change::Nothing))));
            let found = live.ask("holder", Some("large"));
            let [list, map] = [0, 1].map(|index| &found["states"][index]);
            assert_eq!(list["value"], Value::from_iter(0..1_000));
            assert_eq!([&list["omitted"], &map["omitted"], &found["omitted_timers"]], [2_000; 3]);
            assert_eq!(map["value"].as_array().unwrap().len(), 1_000);
            assert_eq!(found["timers"][999]["time"], 1_008);
            live.job.savepoint(scratch.path("saved")).unwrap();
            live.feed((0..2_000).map(|n| (0, (format!("{round} {n}"), Change::Set(n)))));
        }
        let rules = &live.ask("holder", None)["states"][0];
        let entries = rules["entries"].as_array().unwrap();
        assert_eq!(
            (&rules["name"], entries.len(), &rules["omitted"]),
            (&json!("rules"), 1_000, &json!(200))
        );
        assert!(entries.iter().all(|entry| entry[1] == entry[0].as_u64().unwrap().pow(2)));
    }
}

struct Count(Counter);

impl<T> SinkFunction<T> for Count {
    fn invoke(&mut self, _: T, ctx: &mut Context) -> Result {
        ctx.accumulators.add(self.0, 1);
        Ok(())
    }
}

#[test]
fn windows_joins_huge_values_and_other_keys_are_looked_up() {
    for backend in BACKENDS {
        let mut live = Live::start(1, backend, |env, numbers: Stream<u64>| {
            let (keyed, ms) = (|| numbers.clone().key_by(|n| n % 2), Duration::from_millis);
            keyed().window(TumblingWindows::of(ms(10))).reduce("tumbling", |a, b| a + b).discard();
            let counted = keyed().window(TumblingWindows::of(ms(10))).trigger(CountTrigger::of(9));
            counted.apply("buffered", |_, _, _| None::<()>).discard();
            keyed().interval_join(keyed(), 0..=0).map("join", |_, _| ()).discard();
            let counter = env.counter("changes");
            let pairs = numbers.key_by(|&n| (n % 2, serde_bytes::ByteBuf::from([1, 255])));
            pairs
                .map_with_state("huge", |own: &mut Option<String>, n| {
                    *own = Some("x".repeat(1 << (n + 17)))
                })
                .add_sink("count", move |_| Ok(Count(counter)));
        });
        live.feed([(1, 1), (1, 3), (1, 4)]);
        let scratch = Scratch::new();
        live.job.savepoint(scratch.path("saved")).unwrap();

        let tumbling = live.ask("tumbling", Some("1"));
        assert_eq!(tumbling["states"][0]["value"], json!([{"window": [0, 10], "value": 4}]));
        assert_eq!(tumbling["timers"], json!([{"name": "(timers)", "domain": "event", "time": 9}]));
        let buffered = live.ask("buffered", Some("0"));
        assert_eq!(
            buffered["states"][0]["value"],
            json!([{"window": [0, 10], "timestamp": 1, "value": 4}, {"window": [0, 10], "trigger": 1}])
        );
        assert_eq!(buffered["timers"][0]["window"], json!([0, 10]));
        let right = &live.ask("join", Some("0"))["states"][1];
        assert_eq!(
            (&right["name"], &right["value"]),
            (&json!("(right)"), &json!([{"timestamp": 1, "value": 4}]))
        );

        let huge = &live.ask("huge", Some(r#"[0, {"$bytes": "01ff"}]"#))["states"][0];
        assert_eq!((&huge["value"], &huge["omitted"]), (&json!({"$omitted": true}), &json!(1)));
        let refusal = &live.ask("tumbling", Some("one"))["errors"][0];
        assert_says(refusal, "give a `u64` as JSON");
        if backend == MEMORY {
            assert_says(refusal, "such as 1");
        }
    }
    let mut live = holder(1, MEMORY, 0);
    live.feed([(0, ("alice".into(), Change::Set(1)))]);
    assert_eq!(live.ask("holder", Some(r#""alice""#)), live.ask("holder", Some("alice")));
}
