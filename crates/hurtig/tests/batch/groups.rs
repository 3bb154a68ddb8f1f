//! The operators on one stream.

use std::collections::{BTreeMap, BTreeSet};

use hurtig::prelude::*;

use crate::{laid_out, layouts, pairs, support::*};

type Pair = (String, u64);

fn by_key(pairs: &[Pair]) -> BTreeMap<String, Vec<u64>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    pairs.iter().for_each(|(key, value)| groups.entry(key.clone()).or_default().push(*value));
    groups
}

/// An order with many ties.
fn coarse(a: &Pair, b: &Pair) -> std::cmp::Ordering {
    (b.1 / 10_000).cmp(&(a.1 / 10_000))
}

fn listed(
    key: String,
    records: &mut Group<Pair>,
    out: &mut Collector<(String, Vec<u64>)>,
) -> Result {
    emit(out, (key, records.map(|pair| pair.1).collect()))
}

#[test]
fn grouped_operators_agree_with_a_model() {
    for_random(40, (layouts(), pairs()), |(layout, pairs)| {
        let env = laid_out(layout);
        let keyed = env.from_elements(pairs.clone()).map(|pair| pair).key_by_ref(|(key, _)| key);
        let grouped = || keyed.clone().grouped();
        let lists = grouped().reduce_group("lists", listed).collect();
        let ordered = grouped().sorted_by(coarse).reduce_group("ordered", listed).collect();
        let folds =
            grouped().sorted_by(coarse).reduce("fold", |a, b| (a.0, mix(a.1, b.1))).collect();
        let sums = grouped().sum("sum", |pair| &mut pair.1).collect();
        let counts = grouped().count("count").collect();
        let firsts = grouped().first("first", 3).collect();
        let distinct = grouped().distinct("distinct").collect();
        let tops = grouped().sorted_by(|a, b| b.1.cmp(&a.1)).first("top", 2).collect();
        let total = |all: Vec<Pair>| [(all[0].0.clone(), all.iter().map(|pair| pair.1).sum())];
        let combined = grouped().combine("partial", total);
        let combined = combined
            .reduce_group("whole", move |_, all, out| emit(out, total(all.collect())[0].clone()));
        let combined = combined.collect();
        run(env);

        let model = by_key(&pairs);
        let each = |of: &dyn Fn(Vec<u64>) -> Vec<u64>| {
            let records = |(key, values): (String, _)| {
                of(values).into_iter().map(move |own| (key.clone(), own))
            };
            Vec::from_iter(model.clone().into_iter().flat_map(records))
        };
        let by_order =
            |mut values: Vec<u64>| (values.sort_by_key(|own| u64::MAX - own / 10_000), values).1;
        let key = |pair: &Pair| pair.0.clone();
        assert_same(&lists.take_sorted(), &Vec::from_iter(model.clone()));
        assert_same(
            &ordered.take_sorted(),
            &Vec::from_iter(model.clone().into_iter().map(|(key, own)| (key, by_order(own)))),
        );
        assert_same(
            &folds.take_sorted(),
            &each(&|own| Vec::from_iter(by_order(own).into_iter().reduce(mix))),
        );
        assert_same(&sums.take_sorted(), &each(&|own| vec![own.iter().sum()]));
        assert_same(&combined.take_sorted(), &each(&|own| vec![own.iter().sum()]));
        assert_same(&counts.take_sorted(), &each(&|own| vec![own.len() as u64]));
        assert_same(
            &crate::grouped(firsts.take(), key),
            &each(&|own| own.into_iter().take(3).collect()),
        );
        assert_same(&distinct.take_sorted(), &each(&|own| vec![own[0]]));
        assert_same(
            &crate::grouped(tops.take(), key),
            &each(&|own| sorted(own).into_iter().rev().take(2).collect()),
        );
    });
}

#[test]
fn operators_on_a_whole_stream_agree_with_a_model() {
    for_random(24, (layouts(), pairs()), |(layout, pairs)| {
        let env = laid_out(layout);
        let all = env.from_elements(pairs.clone()).map(|pair| pair);
        let count = all.clone().count("count").collect();
        let keys = all.clone().map(|pair| pair.0).distinct("keys").collect();
        let first = all.clone().first("first", 700).collect();
        let in_order = all.clone().sort_by("sort", coarse).map(|pair| pair).collect();
        let greatest = all.clone().grouped_all().max_by("greatest", |pair| pair.1).collect();
        let shares =
            all.map_partition("shares", |own, out| emit(out, Vec::from_iter(own))).collect();
        run(env);

        assert_eq!(count.take(), [pairs.len() as u64]);
        let distinct = BTreeSet::from_iter(pairs.iter().map(|pair| pair.0.clone()));
        assert_same(&keys.take_sorted(), &Vec::from_iter(distinct));
        assert_same(&first.take(), &pairs[..pairs.len().min(700)]);
        let mut expected = pairs.clone();
        expected.sort_by(coarse);
        assert_same(&in_order.take(), &expected);
        assert_eq!(
            greatest.take(),
            Vec::from_iter(pairs.iter().max_by_key(|pair| pair.1).cloned())
        );
        let shares = shares.take();
        assert_eq!(shares.len(), layout.0);
        assert_same(&sorted(shares.concat()), &sorted(pairs));
    });
}

#[test]
fn one_huge_group_is_sorted_on_disk_and_emitted_over_many_rounds() {
    const COUNT: u64 = 200_000;
    let env = laid_out((3, "256kb", true));
    let numbers = env.from_iter(0..COUNT).map(|n| n * 7_919 % COUNT).key_by(|_| 0).grouped();
    let in_order = numbers.sorted_by(Ord::cmp).reduce_group("all", |_, all, out| {
        out.collect_all(all);
        Ok(())
    });
    let in_order = in_order.global().collect();
    run(env);
    assert_same(&in_order.take(), &Vec::from_iter(0..COUNT));
}

#[test]
fn keys_with_one_hash_stay_apart() {
    // Tuples hash alike whatever their nesting.
    #[derive(
        Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
    )]
    #[serde(untagged)]
    enum Key {
        Flat(u8, u8, u8),
        Nested(u8, (u8, u8)),
    }
    let keys = [Key::Flat(1, 2, 3), Key::Nested(1, (2, 3))];
    for memory in ["1kb", "1mb"] {
        let env = laid_out((2, memory, true));
        let records = env.from_elements((0..2_000).map(|n| keys[usize::from(n % 4 == 0)].clone()));
        let sizes = records.key_by(Key::clone).grouped();
        let sizes =
            sizes.reduce_group("size", |key, all, out| emit(out, (key, all.count()))).collect();
        run(env);
        assert_eq!(sizes.take_sorted(), [(keys[0].clone(), 1_500), (keys[1].clone(), 500)]);
    }
}

#[test]
fn results_that_become_rules_come_before_the_data() {
    let env = environment(3);
    let banned = env.from_iter(0..50_000_u64).map(|n| n % 5_000 * 2).distinct("banned").broadcast();
    let kept = env.from_iter(0..10_000_u64).connect(banned).process("ban", |rt| {
        let banned = rt.broadcast_state::<u64, ()>("banned")?;
        let data = each(move |n, ctx, out| {
            out.collect_all(ctx.broadcast.get(banned).get(&n).is_none().then_some(n));
            Ok(())
        });
        Ok(Both(
            data,
            each_rule(move |n, ctx, _| Ok(_ = ctx.broadcast.get_mut(banned).insert(n, ()))),
        ))
    });
    let kept = kept.collect();
    run(env);
    assert_same(&kept.take(), &Vec::from_iter((1..10_000).step_by(2)));
}

#[test]
fn time_starts_anew_after_a_bounded_operator() {
    for chaining in [true, false] {
        let env = laid_out((1, "1mb", chaining));
        let timed = |times: Stream<Timestamp>| {
            times.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |time| *time)
        };
        let passed = timed(env.from_iter((0..5_000).rev())).key_by(|_| ()).into_stream();
        let seconds = TumblingWindows::of(std::time::Duration::from_secs(1));
        let lasts = timed(passed.sort_by("sort", Ord::cmp)).window_all(seconds).max("last", |n| n);
        let lasts = lasts.collect();
        assert_eq!(run(env).late_records(), 0);
        assert_eq!(lasts.take(), [999, 1_999, 2_999, 3_999, 4_999]);
    }
}
