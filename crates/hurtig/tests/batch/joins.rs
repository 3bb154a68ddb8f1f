//! The operators on two streams.

use std::collections::BTreeMap;

use crate::{laid_out, layouts, pairs, support::*};

type Pair = (String, u64);

/// A full outer join.
fn model(left: &[Pair], right: &[Pair]) -> Vec<(Option<u64>, Option<u64>)> {
    let padded = |own: Vec<u64>| {
        if own.is_empty() { vec![None] } else { own.into_iter().map(Some).collect() }
    };
    let product = |(left, right)| {
        let right = padded(right);
        padded(left).into_iter().flat_map(move |a| right.clone().into_iter().map(move |b| (a, b)))
    };
    sorted(co_grouped(left, right).into_values().flat_map(product))
}

fn co_grouped(left: &[Pair], right: &[Pair]) -> BTreeMap<String, (Vec<u64>, Vec<u64>)> {
    let mut groups = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    left.iter().for_each(|(key, value)| groups.entry(key.clone()).or_default().0.push(*value));
    right.iter().for_each(|(key, value)| groups.entry(key.clone()).or_default().1.push(*value));
    groups
}

#[test]
fn joins_agree_with_a_model() {
    for_random(
        40,
        (layouts(), pairs(), pairs(), proptest::bool::ANY),
        |(layout, mut left, mut right, is_left_long)| {
            let pairs = |left: &[Pair], right: &[Pair]| {
                left.len() * right.len() / co_grouped(left, right).len().max(1)
            };
            while pairs(&left, &right) > 20_000 {
                let shorter = if is_left_long { &mut right } else { &mut left };
                shorter.truncate(shorter.len() / 8);
            }
            let env = laid_out(layout);
            let [a, b] =
                [&left, &right].map(|side| env.from_elements(side.clone()).map(|pair| pair));
            let joined = || {
                a.clone()
                    .key_by_ref(|(key, _)| key)
                    .equi_join(b.clone().key_by(|pair| pair.0.clone()))
            };
            let value = |pair: Option<&Pair>| pair.map(|pair| pair.1);
            let [inner, left_outer] = [false, true].map(|is_outer| {
                [joined(), joined().broadcast_right()].map(|join| match is_outer {
                    false => join.inner("inner", |a, b| (Some(a.1), Some(b.1))).collect(),
                    true => join.left_outer("left", move |a, b| (Some(a.1), value(b))).collect(),
                })
            });
            let right_outer =
                joined().right_outer("right", move |a, b| (value(a), Some(b.1))).collect();
            let full = joined().full_outer("full", move |a, b| (value(a), value(b))).collect();
            let groups = joined().co_group("both", |key, a, b, out| {
                emit(
                    out,
                    (key, (Vec::from_iter(a.map(|own| own.1)), Vec::from_iter(b.map(|own| own.1)))),
                )
            });
            let groups = groups.collect();
            let crossed = a.first("few", 5).cross("cross", b, |a, b| (a.1, b.1)).collect();
            run(env);

            let all = model(&left, &right);
            let only = |a: bool, b: bool| {
                Vec::from_iter(
                    all.iter()
                        .copied()
                        .filter(|own| (!a || own.0.is_some()) && (!b || own.1.is_some())),
                )
            };
            inner.iter().for_each(|own| assert_same(&own.take_sorted(), &only(true, true)));
            left_outer.iter().for_each(|own| assert_same(&own.take_sorted(), &only(true, false)));
            assert_same(&right_outer.take_sorted(), &only(false, true));
            assert_same(&full.take_sorted(), &all);
            assert_same(&groups.take_sorted(), &Vec::from_iter(co_grouped(&left, &right)));
            let pairs = left.iter().take(5).flat_map(|a| right.iter().map(|b| (a.1, b.1)));
            assert_same(&crossed.take_sorted(), &sorted(pairs));
        },
    );
}

#[test]
fn a_stream_joins_itself_and_its_own_aggregate() {
    for memory in ["64kb", "512mb"] {
        let env = laid_out((3, memory, true));
        let numbers = env.from_iter(0..60_000_u64).key_by(|n| n / 2);
        let sums = numbers.clone().equi_join(numbers.clone()).inner("pairs", |a, b| (a / 2, a + b));
        let sums =
            sums.key_by(|own| own.0).grouped().sum("sum", |own| &mut own.1).key_by(|own| own.0);
        let checked = numbers.equi_join(sums).inner("check", |n, sum| sum.1 == 16 * (n / 2) + 4);
        let right = checked.filter(|&is_right| is_right).count("right").collect();
        run(env);
        assert_eq!(right.take(), [60_000]);
    }
}

#[test]
fn unions_are_joined_grouped_and_sorted_on_disk_by_two_processes() {
    let Some(member) = Member::current() else { return Member::run(2, "", &Scratch::new()) };
    let env = member.environment(2, &[("taskmanager.memory.managed.size", "64kb")]);
    let side =
        |keys, seed| Vec::from_iter((0..2_000).map(|n| (format!("{}", mix(n, seed) % keys), n)));
    let (left, right) = (side(1_500, 1), side(1_000, 2));
    let [a, b] = [&left, &right].map(|side| {
        let shuffled = env.from_elements(side[..700].to_vec()).key_by(|pair| pair.1).into_stream();
        shuffled.union(env.from_elements(side[700..].to_vec())).key_by_ref(|(key, _)| key)
    });
    let (joined, value) = (|| a.clone().equi_join(b.clone()), |own: Option<&Pair>| Some(own?.1));
    let full = joined().full_outer("full", move |a, b| (value(a), value(b)));
    let full = full.sort_by("sort", Ord::cmp).collect();
    let inner = joined().broadcast_right().inner("inner", |_, _| ()).count("pairs").collect();
    let sizes = joined().co_group("both", |key, a, _, out| emit(out, (key, a.count() as u64)));
    let (sizes, counts) = (sizes.filter(|own| own.1 > 0).collect(), a.grouped().count("count"));
    let counts = counts.collect();
    run(env);

    let all = model(&left, &right);
    assert_same(&full.take(), &all);
    assert_eq!(inner.take(), [all.iter().filter(|own| own.0.and(own.1).is_some()).count() as u64]);
    let expected = co_grouped(&left, &[]).into_iter().map(|(key, own)| (key, own.0.len() as u64));
    let expected = Vec::from_iter(expected);
    [sizes, counts].iter().for_each(|own| assert_same(&own.take_sorted(), &expected));
}
