//! Bulk and delta iterations.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use hurtig::{accumulator::LongCounter, prelude::*};

use crate::{laid_out, layouts, pairs, support::*};

/// Logs its life, counts its records, and adds them to an aggregator.
struct Witness {
    log: Log,
    superstep: u32,
    seen: Counter,
    sum: Aggregator<LongCounter>,
}

impl RichMapFunction<i64> for Witness {
    type Out = i64;

    fn map(&mut self, number: i64, ctx: &mut Context) -> Result<i64> {
        ctx.accumulators.add(self.seen, 1);
        ctx.accumulators.add(self.sum, number * 2);
        Ok(number * 2)
    }

    fn close(&mut self, _: &mut Context) -> Result {
        self.log.add(format!("close {}", self.superstep));
        Ok(())
    }
}

/// Doubles 1, 2 and 3 until their sum passes 90.
fn check_doubling(env: Environment, own_instances: usize) {
    let (log, seen, sum) =
        (Log::default(), env.counter("seen"), env.aggregator("sum", LongCounter::new()));
    let doubled = env.from_elements([1, 2, 3]).iterate("double", 100, |numbers| {
        let greatest = numbers
            .clone()
            .into_broadcast_variable_with("greatest", |all| Ok(all.into_iter().max()));
        let log = log.clone();
        let doubled = numbers.with_broadcast_variable(greatest).rich_map("witness", move |rt| {
            let (superstep, greatest) = (rt.superstep()?, rt.broadcast_variable(greatest)?);
            log.add(format!(
                "open {} {:?} {greatest:?}",
                superstep.number(),
                superstep.previous(sum)
            ));
            Ok(Witness { log: log.clone(), superstep: superstep.number(), seen, sum })
        });
        doubled.rebalance().until(sum, |sum| sum > 90)
    });
    let doubled = doubled.collect();
    let result = run(env);
    assert_eq!(doubled.take_sorted(), [16, 32, 48]);
    assert_eq!([result.accumulator(seen), result.accumulator(sum)], [12, 96]);
    assert_eq!(result.metrics().sum("supersteps"), Some(4));
    let opens =
        ["1 None Some(3)", "2 Some(12) Some(6)", "3 Some(24) Some(12)", "4 Some(48) Some(24)"];
    let expected = (1..)
        .zip(opens)
        .flat_map(|(number, own)| [format!("open {own}"), format!("close {number}")]);
    assert_eq!(sorted(log.events()), sorted(expected.flat_map(|own| vec![own; own_instances])));
}

#[test]
fn functions_open_in_each_superstep_with_fresh_variables_and_aggregates() {
    match Member::current() {
        Some(member) => check_doubling(member.environment(2, &[]), 2),
        None => {
            environments().for_each(|env| {
                let instances = env.parallelism();
                check_doubling(env, instances);
            });
            Member::run(2, "", &Scratch::new());
        }
    }
}

#[test]
fn a_bulk_iteration_ends_at_its_limit_or_with_an_empty_criterion() {
    for env in environments() {
        let empty =
            env.from_elements(Vec::<u8>::new()).iterate("empty", 5, |own| own.map(|n| n)).collect();
        let unchanged = env.from_elements([7]).iterate("same", 3, |own| own).collect();
        let counted = env.from_elements([0, 3]).iterate("count", 100, |numbers| {
            let next = numbers.map(|n| n + 1);
            next.clone().until_empty(next.filter(|&n| n < 5))
        });
        // One iteration's result is the next one's input, and a constant of it.
        let limit = counted.clone().key_by(|_| ()).grouped().max("limit", |n| n);
        let again = counted
            .iterate("again", 2, |own| own.cross("add", limit.clone(), |n, limit| n + limit));
        let again = again.collect();
        run(env);
        assert_eq!(
            (empty.take(), unchanged.take(), again.take_sorted()),
            (vec![], vec![7], vec![21, 24])
        );
    }
}

#[test]
fn a_step_with_every_kind_of_constant_input_agrees_with_a_model() {
    for_random(24, (layouts(), pairs(), pairs()), |(layout, initial, constant)| {
        let (env, prepared) = (laid_out(layout), Arc::new(AtomicU64::new(0)));
        let [initial, constant] = [initial, constant].map(BTreeMap::from_iter);
        let own = Arc::clone(&prepared);
        let fixed =
            env.from_elements(constant.clone()).map(move |pair| (own.fetch_add(1, SeqCst), pair).1);
        let keyed = |stream: Stream<(String, u64)>| stream.key_by_ref(|(key, _)| key);
        let value = |pair: Option<&(String, u64)>| pair.map_or(0, |pair| pair.1);
        let result = env.from_elements(initial.clone()).iterate("mix", 3, |now| {
            let sums = keyed(now.union(fixed.clone())).grouped().sum("sum", |pair| &mut pair.1);
            let left = keyed(fixed.clone()).equi_join(keyed(sums));
            let left =
                left.right_outer("left stays", move |a, b| (b.0.clone(), mix(value(a), b.1) >> 8));
            let probing = keyed(fixed.clone()).equi_join(keyed(left.clone())).broadcast_right();
            let probing = probing.inner("probes stay", |a, b| (a.0.clone(), a.1 ^ b.1));
            let partly = keyed(left).equi_join(keyed(probing.union(fixed.clone())));
            let partly = partly.left_outer("partly", move |a, b| (a.0.clone(), a.1 + value(b)));
            keyed(partly)
                .equi_join(keyed(fixed.clone()))
                .co_group("group stays", |key, a, b, out| {
                    emit(out, (key, a.chain(b).map(|pair| pair.1).sum::<u64>() >> 4))
                })
        });
        let result = result.collect();
        run(env);

        let mut model = initial;
        for _ in 0..3 {
            constant
                .iter()
                .for_each(|(key, value)| *model.entry(key.clone()).or_default() += value);
            for (key, value) in &mut model {
                let left = mix(constant.get(key).copied().unwrap_or(0), *value) >> 8;
                *value =
                    constant.get(key).map_or(left, |own| 2 * left + (own ^ left) + 2 * own) >> 4;
            }
        }
        assert_same(&result.take_sorted(), &Vec::from_iter(model));
        assert_eq!(prepared.load(SeqCst), constant.len() as u64);
    });
}

/// A record's key is taken where it is shuffled, and where it is put into a table or sorted.
#[test]
fn more_supersteps_do_not_shuffle_or_index_a_constant_input_again() {
    let keys_taken = |supersteps| {
        let (env, taken) = (environment(3), Arc::new(AtomicU64::new(0)));
        let fixed = || {
            let taken = Arc::clone(&taken);
            env.from_elements(0..500).key_by(move |n: &u32| (taken.fetch_add(1, SeqCst), *n).1)
        };
        let by = |stream: Stream<u32>| stream.key_by(|n| *n);
        let result = env.from_elements(0..9).iterate("all", supersteps, |now| {
            let now = by(now).equi_join(fixed()).inner("right", |a, _| *a);
            let now = fixed().equi_join(by(now)).inner("left", |a, _| *a);
            let now = by(now).equi_join(fixed()).broadcast_right().inner("small", |a, _| *a);
            by(now).equi_join(fixed()).co_group("group", |_, now, _, out| {
                out.collect_all(now);
                Ok(())
            })
        });
        let result = result.collect();
        run(env);
        assert_eq!(result.take_sorted(), Vec::from_iter(0..9));
        taken.load(SeqCst)
    };
    assert_eq!(keys_taken(4), keys_taken(1));
}

#[test]
fn a_superstep_sees_the_solution_set_as_the_last_one_left_it() {
    for_random(16, (layouts(), pairs()), |(layout, pairs)| {
        let env = laid_out(layout);
        let (initial, work) = pairs.split_at(pairs.len() / 2);
        let [initial, work] = [initial, work].map(|own| BTreeMap::from_iter(own.iter().cloned()));
        let solution = env.from_elements(initial.clone()).key_by_ref(|(key, _)| key);
        let result = solution.iterate_delta(
            "halve",
            env.from_elements(work.clone()),
            6,
            |solution, work| {
                let work = work.key_by_ref(|(key, _)| key);
                let changes = work.clone().join_solution("add", solution, |(key, n), held| {
                    [(key, mix(held.map_or(0, |own| own.1), n))]
                });
                // This comes after the changes have been made, and must not see them.
                let next = changes.clone().key_by_ref(|(key, _)| key).grouped().distinct("wait");
                let next = next
                    .key_by_ref(|(key, _)| key)
                    .equi_join(work)
                    .inner("back", |_, work| work.clone());
                let next = next.key_by_ref(|(key, _)| key).join_solution(
                    "go on",
                    solution,
                    |(key, n), held| (held.map_or(1, |own| own.1) % 3 > 0).then_some((key, n / 2)),
                );
                (changes, next)
            },
        );
        let result = result.collect();
        run(env);

        let (mut model, mut work) = (initial, work);
        for _ in 0..6 {
            work.retain(|key, n| {
                let held = model.insert(key.clone(), mix(model.get(key).copied().unwrap_or(0), *n));
                *n /= 2;
                held.unwrap_or(1) % 3 > 0
            });
        }
        assert_same(&result.take_sorted(), &Vec::from_iter(model));
    });
}

#[test]
fn supersteps_of_many_rounds_lose_nothing() {
    let grow = |env: Environment| {
        let grown = env.from_iter(0..300_u64).iterate("grow", 2, |numbers| {
            numbers.flat_map(|n| (0..25).map(move |digit| n * 25 + digit)).distinct("shuffle")
        });
        let sum = grown.grouped_all().sum("sum", |n| n).collect();
        run(env);
        assert_eq!(sum.take(), [(0..300 * 625).sum::<u64>()]);
    };
    let Some(member) = Member::current() else {
        [(3, "256kb", true), (2, "512mb", false)].into_iter().map(laid_out).for_each(grow);
        return Member::run(2, "", &Scratch::new());
    };
    grow(member.environment(2, &[]));
}

#[test]
fn a_failure_or_a_cancel_ends_an_iteration() {
    let env = environment(3);
    let failing = |n: u32| if n == 40 { Err("forty".into()) } else { Ok(n + 1) };
    env.from_elements([0]).iterate("count", 100, |own| own.try_map(failing).name("add")).discard();
    assert_says(failure(env), "operator `add` failed: forty");

    let (env, log) = (environment(3), Log::default());
    let endless = env.from_elements([0]).iterate("spin", u32::MAX - 1, |own| {
        let log = log.clone();
        own.map(move |n| (log.add("step"), n).1)
    });
    endless.discard();
    let job = start(env);
    wait_until("it spins", || log.count("step") > 20);
    assert_eq!(cancel(job).kind(), hurtig::ErrorKind::Cancelled);
}
