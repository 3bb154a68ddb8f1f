//! The five kinds of keyed state.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock, mpsc},
};

use hurtig::{ErrorKind, KeyedStates, prelude::*, scope::KeyedProcess};
use proptest::{collection::vec, prelude::*};

use crate::support::*;

/// The values that were added, as text. Unlike a sum, it shows their order.
struct Join;

impl AggregateFunction for Join {
    type In = u64;
    type Accumulator = Vec<u64>;
    type Out = String;

    fn create_accumulator(&self) -> Vec<u64> {
        Vec::new()
    }

    fn add(&self, all: &mut Vec<u64>, value: &u64) {
        all.push(*value);
    }

    fn merge(&self, all: &mut Vec<u64>, other: &Vec<u64>) {
        all.extend(other);
    }

    fn result(&self, all: &Vec<u64>) -> String {
        format!("{all:?}")
    }
}

#[derive(Clone, Copy)]
struct Handles {
    value: ValueState<u64>,
    list: ListState<u64>,
    map: MapState<u64, u64>,
    reducing: ReducingState<u64>,
    aggregating: AggregatingState<Join>,
}

/// All the state of one key.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
struct Model {
    value: Option<u64>,
    list: Vec<u64>,
    map: BTreeMap<u64, u64>,
    reducing: Option<u64>,
    aggregating: Option<String>,
}

/// The changes are numbered. Those below `CLEAR_ALL` each touch one state.
const CLEAR_ALL: u64 = 20;

impl Handles {
    fn declare(rt: &mut RuntimeContext<KeyedProcess>) -> Result<Self> {
        Ok(Self {
            value: rt.value_state("value")?,
            list: rt.list_state("list")?,
            map: rt.map_state("map")?,
            reducing: rt.reducing_state("reducing", mix)?,
            aggregating: rt.aggregating_state("aggregating", Join)?,
        })
    }

    /// Makes a change, and returns what it read and the state that it leaves.
    fn change(self, states: &mut KeyedStates, change: u64, n: u64) -> Result<(Option<u64>, Model)> {
        let (value, mut list, mut map, mut reducing, mut aggregating) =
            states.get((self.value, self.list, self.map, self.reducing, self.aggregating))?;
        let mut read = None;
        match change {
            0 | 1 => read = value.replace(n),
            2 => read = value.take(),
            3 => list.push(n),
            4 => list.extend([n, n + 1]),
            5 => list.update(0..n % 3),
            6 => read = list.take()?.pop(),
            7 => list.retain(|own| own % 2 == 0)?,
            8 | 9 => read = map.insert(n % 3, n)?,
            10 => read = map.remove(&(n % 3))?,
            11 => *map.get_or_insert_with(n % 3, || 7)? += 1,
            12 => map.get_mut(&(n % 3))?.into_iter().for_each(|own| *own = n),
            13 => map.retain(|_, own| *own % 2 == 0)?,
            14 => read = map.get(&(n % 3))?.copied(),
            15 | 16 => read = Some(*reducing.add(n)),
            17 => read = reducing.take(),
            18 => aggregating.add(&n),
            19 => aggregating.clear(),
            _ => {
                *value = None;
                list.clear();
                map.clear();
                reducing.clear();
                aggregating.clear();
            }
        }
        let left = Model {
            value: *value,
            list: list.iter()?.copied().collect(),
            map: map.iter()?.map(|(key, own)| (*key, *own)).collect(),
            reducing: reducing.get().copied(),
            aggregating: aggregating.get(),
        };
        assert_eq!((list.len(), list.is_empty()), (left.list.len(), left.list.is_empty()));
        assert_eq!((map.len(), map.is_empty()), (left.map.len(), left.map.is_empty()));
        assert_eq!(map.contains_key(&0)?, left.map.contains_key(&0));
        Ok((read, left))
    }
}

impl Model {
    fn change(&mut self, change: u64, n: u64) -> (Option<u64>, Model) {
        let mut read = None;
        match change {
            0 | 1 => read = self.value.replace(n),
            2 => read = self.value.take(),
            3 => self.list.push(n),
            4 => self.list.extend([n, n + 1]),
            5 => self.list = (0..n % 3).collect(),
            6 => read = self.list.drain(..).next_back(),
            7 => self.list.retain(|own| own % 2 == 0),
            8 | 9 => read = self.map.insert(n % 3, n),
            10 => read = self.map.remove(&(n % 3)),
            11 => *self.map.entry(n % 3).or_insert(7) += 1,
            12 => self.map.get_mut(&(n % 3)).into_iter().for_each(|own| *own = n),
            13 => self.map.retain(|_, own| *own % 2 == 0),
            14 => read = self.map.get(&(n % 3)).copied(),
            15 | 16 => {
                self.reducing = Some(self.reducing.map_or(n, |held| mix(held, n)));
                read = self.reducing;
            }
            17 => read = self.reducing.take(),
            18 => {
                let before = self.aggregating.as_ref().map(|text| text.replace(']', ", "));
                self.aggregating = Some(format!("{}{n}]", before.as_deref().unwrap_or("[")));
            }
            19 => self.aggregating = None,
            _ => *self = Self::default(),
        }
        (read, self.clone())
    }
}

/// Random changes to so many keys, and then the clearing of all but one key in so many. Many keys
/// make the tables grow, and few survivors make them compact.
fn waves() -> impl Strategy<Value = Vec<(u64, u64)>> {
    vec((prop_oneof![1..50_u64, 10_000..30_000_u64], 1..100_u64), 2..4)
}

#[test]
fn all_kinds_of_state_act_like_a_map_from_keys() {
    for_random(5, (1..=3_usize, any::<u64>(), waves()), |(parallelism, seed, waves)| {
        let mut changes = Vec::new();
        for (wave, (keys, rarity)) in (0..).zip(waves) {
            let random = |n, salt| mix(mix(seed, wave), mix(n, salt));
            let change = |n| (random(n, 0) % keys, random(n, 1) % (CLEAR_ALL + 1), n);
            changes.extend((0..(2 * keys).max(2_000)).map(change));
            changes.extend((0..keys).filter(|key| key % rarity > 0).map(|k| (k, CLEAR_ALL, 0)));
        }
        let mut model = HashMap::<u64, Model>::new();
        let apply = |&(key, change, n): &_| (key, model.entry(key).or_default().change(change, n));
        let expected: Vec<_> = changes.iter().map(apply).collect();

        let env = environment(parallelism);
        let results = env.from_elements(changes).key_by(|change| change.0).process("all", |rt| {
            let handles = Handles::declare(rt)?;
            Ok(each_keyed(move |(_, change, n), ctx: &mut KeyedContext<u64>, out| {
                out.collect((*ctx.key, handles.change(&mut ctx.state, change, n)?));
                Ok(())
            }))
        });
        let results = results.collect();
        run(env);
        assert_same(&grouped(results.take(), |r| r.0), &grouped(expected, |r| r.0));
    });
}

#[test]
fn one_can_emit_more_than_a_round_holds_while_iterating_state() {
    let env = environment(2);
    let numbers = env.from_elements((0..100_000).flat_map(|n| [(0, n), (1, n)]));
    let replayed = numbers.key_by(|record| record.0).process("replay", |rt| {
        let held = rt.list_state("held")?;
        Ok(each_keyed(move |record: (u8, u32), ctx, out| {
            let mut held = ctx.state.get(held)?;
            held.push(record);
            if held.len() == 100_000 {
                out.collect_all(held.iter()?.copied());
            }
            Ok(())
        }))
    });
    let replayed = replayed.collect();
    run(env);
    let expected = (0..2).flat_map(|key| (0..100_000).map(move |n| (key, n)));
    assert_same(&grouped(replayed.take(), |record| record.0), &Vec::from_iter(expected));
}

#[test]
fn a_rule_can_read_and_change_the_state_of_every_key() {
    const KEYS: u64 = 20_000;
    for env in environments() {
        let (numbers, data) = mpsc::channel::<u64>();
        let (rules, divisors) = mpsc::channel::<u64>();
        let divisors = env.from_iter(divisors).broadcast();
        let seen = env.from_iter(data).key_by(|&n| n).connect(divisors).process("sieve", |rt| {
            let (count, untouched) = (rt.value_state("count")?, rt.list_state::<u8>("untouched")?);
            Ok(Both(
                each_keyed(move |n: u64, ctx, out| {
                    let count: &mut u32 = ctx.state.get(count)?.get_or_insert(0);
                    *count += 1;
                    out.collect((n, *count));
                    Ok(())
                }),
                each_keyed_rule(move |divisor: u64, ctx: &mut KeyedBroadcastContext<u64>, out| {
                    ctx.keys.for_each(untouched, |_, _| Err("visited an empty state".into()))?;
                    ctx.keys.for_each((count, untouched), |&key, (count, _)| {
                        out.collect((key, count.unwrap()));
                        count.take_if(|_| key % divisor > 0);
                        Ok(())
                    })
                }),
            ))
        });
        let (seen, job) = (seen.collect(), start(env));
        let expect = |expected: Vec<(u64, u32)>| {
            assert_same(&sorted(next_records(&seen, expected.len())), &expected);
        };
        let send_all = || (0..KEYS).for_each(|n| numbers.send(n).unwrap());

        send_all();
        expect((0..KEYS).map(|n| (n, 1)).collect());
        rules.send(100).unwrap();
        expect((0..KEYS).map(|n| (n, 1)).collect());
        rules.send(1).unwrap();
        expect((0..KEYS).step_by(100).map(|n| (n, 1)).collect());
        send_all();
        expect((0..KEYS).map(|n| (n, 1 + u32::from(n % 100 == 0))).collect());
        drop((numbers, rules));
        wait(job).unwrap();
        assert_eq!(seen.take(), []);
    }
}

#[test]
fn a_name_is_declared_once() {
    let env = environment(1);
    let open = |rt: &mut RuntimeContext<KeyedProcess>| {
        rt.value_state::<u8>("seen")?;
        rt.list_state::<u8>("seen")?;
        Ok(each_keyed::<u8, u8, u8>(|_, _, _| Ok(())))
    };
    env.from_elements([1]).key_by(|&n| n).process("twice", open).discard();
    let error = failure(env);
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert_says(error, "operator `twice` failed: state `seen` is declared twice");
}

#[test]
fn one_handle_cannot_be_borrowed_twice() {
    let env = environment(1);
    let open = |rt: &mut RuntimeContext<KeyedProcess>| {
        let seen = rt.value_state::<u8>("seen")?;
        Ok(each_keyed::<u8, u8, u8>(move |_, ctx, _| Ok(ctx.state.get((seen, seen)).map(drop)?)))
    };
    env.from_elements([1]).key_by(|&n| n).process("alias", open).discard();
    assert_says(failure(env), "operator `alias` failed: a state handle was used twice");
}

#[test]
fn a_handle_of_another_operator_is_refused() {
    let (env, leaked) = (environment(1), Arc::new(OnceLock::new()));
    let leak = Arc::clone(&leaked);
    let first = env.from_elements([1_u8]).key_by(|&n| n).process("owner", move |rt| {
        leak.set(rt.value_state::<String>("seen")?).unwrap();
        Ok(each_keyed(|n: u8, _, out| {
            out.collect(n);
            Ok(())
        }))
    });
    let second = first.key_by(|&n| n).process("borrower", move |rt| {
        rt.value_state::<u8>("seen")?;
        let leaked = Arc::clone(&leaked);
        Ok(each_keyed::<u8, u8, u8>(move |_, ctx, _| {
            Ok(ctx.state.get(*leaked.wait()).map(drop)?)
        }))
    });
    second.discard();
    let error = failure(env);
    assert_eq!((error.kind(), error.operator()), (ErrorKind::Invalid, Some("borrower")));
    assert_says(error, "outside the operator instance whose opener declared it");
}
