//! Rules: they come first, and in one order for all.

use std::{collections::BTreeSet, sync::mpsc, thread, time::Duration};

use hurtig::prelude::*;

use crate::support::*;

/// Pairs each record with the latest rule.
fn with_latest(data: Stream<u64>, rules: Stream<u64>, name: &str) -> Stream<(u64, Option<u64>)> {
    data.connect(rules.broadcast()).process(name, |rt| {
        let latest = rt.broadcast_state("latest")?;
        Ok(Both(
            each(move |n, ctx, out| {
                out.collect((n, ctx.broadcast.get(latest).get(&()).copied()));
                Ok(())
            }),
            each_rule(move |rule, ctx, _| {
                ctx.broadcast.get_mut(latest).insert((), rule);
                Ok(())
            }),
        ))
    })
}

fn slowly<T>(record: T) -> T {
    thread::sleep(Duration::from_millis(2));
    record
}

#[test]
fn a_slow_rule_file_comes_before_data_that_is_ready() {
    let scratch = Scratch::new();
    let text: String = (81..=100).map(|limit| format!("{limit}\n")).collect();
    let files = [scratch.write("utf8", &text), scratch.write("16", utf16(&text, u16::to_le_bytes))];
    for file in files {
        for env in environments() {
            let rules = env.read_text(TextSource::file(&file)).parse(|line| Ok(line.parse()?));
            let paired = with_latest(env.from_elements([150]), rules.map(slowly), "limit");
            let paired = paired.collect();
            run(env);
            assert_eq!(paired.take(), [(150, Some(100))]);
        }
    }
}

#[test]
fn rules_come_first_through_a_shuffle_and_ahead_of_live_data() {
    for env in environments() {
        let rules = env.from_elements([1; 20]).map(slowly).key_by(|_| ()).sum("sum", |n| n);
        let paired = with_latest(env.from_iter([7]), rules, "limit").collect();
        run(env);
        assert_eq!(paired.take(), [(7, Some(20))]);
    }
}

#[test]
fn generated_rules_come_first_if_they_end() {
    for env in environments() {
        let rules = env.generate(|index, _| (1..=20).filter(move |_| index == 0)).map(slowly);
        let paired = with_latest(env.from_elements([7]), rules, "limit").collect();
        run(env);
        assert_eq!(paired.take(), [(7, Some(20))]);
    }
}

#[test]
fn a_silent_live_rule_source_causes_no_wait_and_later_rules_apply() {
    for env in environments() {
        let ((numbers, data), (rules, live)) = (mpsc::channel(), mpsc::channel());
        let all_rules = env.from_elements([1]).union(env.from_iter(live));
        let paired = with_latest(env.from_iter(data), all_rules, "limit").collect();
        let job = start(env);
        numbers.send(7).unwrap();
        assert_eq!(next_records(&paired, 1), [(7, Some(1))]);
        rules.send(2).unwrap();
        drop(rules);
        wait_until("the new rule applies", || {
            numbers.send(8).unwrap();
            next_records(&paired, 1) == [(8, Some(2))]
        });
        drop(numbers);
        wait(job).unwrap();
    }
}

#[test]
fn all_instances_see_the_rules_of_parallel_sources_in_one_order() {
    for env in environments() {
        let instances = env.parallelism();
        let own = |instance, _| (0..2_000).map(move |n| instance as u64 * 10_000 + n);
        let rules = env.generate(own).set_parallelism(2).union(env.from_iter(50_000..52_000));
        let seen = env.from_elements([0_u8; 0]).connect(rules.broadcast()).process("fold", |_| {
            let (mut count, mut history) = (0, 0);
            let fold = each_rule(move |rule, _, out| {
                (count, history) = (count + 1, mix(history, rule));
                out.collect_all((count == 6_000).then_some(history));
                Ok(())
            });
            Ok(Both(each(|_, _, _| Ok(())), fold))
        });
        let seen = seen.collect();
        run(env);
        let seen = seen.take();
        assert_eq!((seen.len(), BTreeSet::from_iter(seen).len()), (instances, 1));
    }
}

#[test]
fn two_streams_can_be_each_others_rules() {
    for env in environments() {
        let (low, high) = (env.from_elements(0..3_000), env.from_elements(3_000..9_000));
        let first = with_latest(low.clone(), high.clone(), "first").collect();
        let second = with_latest(high, low, "second").collect();
        run(env);
        assert_same(&first.take(), &Vec::from_iter((0..3_000).map(|n| (n, Some(8_999)))));
        assert_same(&second.take(), &Vec::from_iter((3_000..9_000).map(|n| (n, Some(2_999)))));
    }
}

#[test]
fn data_flows_when_there_are_no_rules() {
    for env in environments() {
        let paired = with_latest(env.from_elements([1]), env.from_elements([]), "limit").collect();
        run(env);
        assert_eq!(paired.take(), [(1, None)]);
    }
}

#[test]
fn a_bad_rule_fails_the_job_before_any_data() {
    for env in environments() {
        let rules = env.read_text(TextSource::from_string("rules", "1\nx\n"));
        let rules = rules.parse(|line| Ok(line.parse()?));
        let paired = with_latest(env.from_elements([1]), rules, "limit").collect();
        assert_says(failure(env), "failed at rules:2: invalid digit");
        assert_eq!(paired.take(), []);
    }
}

#[test]
fn a_name_is_declared_once() {
    let env = environment(1);
    let pair = env.from_elements([1]).connect(env.from_elements([1]).broadcast());
    let twice = pair.process("twice", |rt| {
        rt.broadcast_state::<u8, u8>("rules")?;
        rt.broadcast_state::<u8, u8>("rules")?;
        Ok(Both(mapping(|n: u8| n), each_rule(|_: u8, _, _| Ok(()))))
    });
    twice.discard();
    assert_says(failure(env), "state `rules` is declared twice");
}
