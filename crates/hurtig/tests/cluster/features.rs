//! What works in one process works in several. Every process checks the result for itself.

use std::{
    collections::BTreeMap,
    fs,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use hurtig::{accumulator::Histogram, prelude::*};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::*;

/// Runs the test's body in clusters of several shapes. It gets the workers of each process.
fn in_clusters(body: impl Fn(&Member, usize)) {
    match Member::current() {
        Some(member) => body(&member, member.task.parse().unwrap()),
        None => [(2, "1"), (3, "2")]
            .into_iter()
            .for_each(|(processes, workers)| Member::run(processes, workers, &Scratch::new())),
    }
}

#[test]
fn collect_and_accumulators_give_every_process_all_in_order() {
    in_clusters(|member, workers| {
        let env = member.environment(workers, &[]);
        let digits = env.accumulator("digits", Histogram::new());
        let squares = env.from_elements(0..30_000_u64).process("square", move |_| {
            Ok(each(move |n: u64, ctx, out| {
                ctx.accumulators.add(digits, n % 10);
                out.collect(n * n);
                Ok(())
            }))
        });
        let squares = squares.collect();
        let result = run(env);
        assert_same(&squares.take(), &Vec::from_iter((0..30_000).map(|n| n * n)));
        assert_eq!(result.accumulator(digits), (0..10).map(|digit| (digit, 3_000)).collect());
    });
}

#[test]
fn each_key_keeps_its_order_through_a_shuffle() {
    in_clusters(|member, workers| {
        let env = member.environment(workers, &[]);
        let pairs = env.from_elements(0..30_000_u64).map(|n| (n % 97, n)).key_by(|pair| pair.0);
        let folds = pairs.reduce("fold", |a, b| (a.0, mix(a.1, b.1))).collect();
        run(env);
        let fold = |key| (key, (key..30_000).step_by(97).reduce(mix).unwrap());
        assert_eq!(BTreeMap::from_iter(folds.take()), (0..97).map(fold).collect());
    });
}

#[test]
fn all_instances_see_rules_in_one_order_and_before_any_data() {
    in_clusters(|member, workers| {
        let env = member.environment(workers, &[]);
        let instances = env.parallelism();
        let rules = env.from_elements(0..5_000_u64).rebalance().map(|n| n).broadcast();
        let seen = env.generate(|_, _| [()]).connect(rules).process("rules", |rt| {
            let state = rt.broadcast_state::<(), (u64, u64)>("seen")?;
            let data = each(move |(), ctx, out| emit(out, ctx.broadcast.get(state)[&()]));
            let rules = each_rule(move |rule, ctx, _| {
                let (count, hash) = ctx.broadcast.get_mut(state).entry(()).or_default();
                (*count, *hash) = (*count + 1, mix(*hash, rule));
                Ok(())
            });
            Ok(Both(data, rules))
        });
        let seen = seen.collect();
        run(env);
        let seen = seen.take();
        assert_eq!(seen, vec![(5_000, seen[0].1); instances]);
    });
}

#[test]
fn a_broadcast_variable_is_made_once_in_each_process() {
    static MADE: AtomicU64 = AtomicU64::new(0);
    in_clusters(|member, workers| {
        let env = member.environment(workers, &[]);
        let numbers = env.from_elements(1..=20_000_u64).map(|n| n);
        let total = numbers.clone().into_broadcast_variable_with("total", |all| {
            MADE.fetch_add(1, SeqCst);
            Ok(all.into_iter().reduce(mix).unwrap())
        });
        let pairs = numbers.with_broadcast_variable(total).process("pair", move |rt| {
            let total = rt.broadcast_variable(total)?;
            Ok(mapping(move |n| (n, *total)))
        });
        let pairs = pairs.collect();
        run(env);
        let total = (1..=20_000).reduce(mix).unwrap();
        assert_same(&pairs.take(), &Vec::from_iter((1..=20_000).map(|n| (n, total))));
        assert_eq!(MADE.load(SeqCst), 1);
    });
}

#[test]
fn serde_attributes_survive_the_way() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Record {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<u32>,
        #[serde(flatten)]
        tagged: Tagged,
        loose: Loose,
        json: Value,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tagged {
        Even { half: u32 },
        Odd,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Loose {
        Number(u32),
        Text(String),
    }
    let record = |n: u32| Record {
        note: n.is_multiple_of(3).then_some(n),
        tagged: if n.is_multiple_of(2) { Tagged::Even { half: n / 2 } } else { Tagged::Odd },
        loose: if n < 50 { Loose::Number(n) } else { Loose::Text(n.to_string()) },
        json: json!({"n": n, "more": [null, 1.5, {}]}),
    };
    in_clusters(|member, workers| {
        let env = member.environment(workers, &[]);
        let records = env.from_elements((0..100).map(record)).rebalance().map(|own| own).collect();
        run(env);
        let records = grouped(records.take(), |own| own.json["n"].as_u64());
        assert_eq!(records, Vec::from_iter((0..100).map(record)));
    });
}

#[test]
fn late_records_are_counted_over_all() {
    in_clusters(|member, workers| {
        let env = member.environment(workers, &[]);
        let times = (0..100).map(|key| (key, 100_000)).chain((0..100).map(|key| (key, 0)));
        env.from_elements::<(u32, i64)>(times)
            .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |event| event.1)
            .key_by(|event| event.0)
            .window(TumblingWindows::of(Duration::from_secs(1)))
            .reduce("any", |a, _| a)
            .discard();
        assert_eq!(run(env).late_records(), 100);
    });
}

#[test]
fn a_source_in_one_process_waits_for_a_slower_one_in_another() {
    static READ: AtomicU64 = AtomicU64::new(0);
    let Some(member) = Member::current() else { return Member::run(2, "", &Scratch::new()) };
    let env = member.environment(1, &[]);
    // The first instance stays at time 0 for as many records as the second has in all.
    let times = env.generate(|index, _| {
        (0..2_000_000_i64).map(move |n| n * index as i64).inspect(|_| _ = READ.fetch_add(1, SeqCst))
    });
    let leads = times
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |time| *time)
        .filter(|time| time % 100_000 == 1)
        .key_by(|_| ())
        .process("lead", |_| {
            Ok(each_keyed(|time: i64, ctx: &mut KeyedContext<()>, out| {
                emit(out, time - ctx.time.watermark().max(0))
            }))
        })
        .collect();
    run(env);
    assert_eq!(READ.load(SeqCst), 2_000_000);
    let leads = leads.take();
    assert!(leads.len() == 20 && leads.iter().all(|&lead| lead < 1_000_000), "{leads:?}");
}

#[test]
fn a_folder_of_files_keeps_its_watermarks_apart() {
    let Some(member) = Member::current() else {
        let scratch = Scratch::new();
        for file in 0..7 {
            let times = (0..3_000).map(|n| format!("{}\n", (6 - file) * 2_000 + n));
            scratch.write(&format!("in/{file}"), String::from_iter(times));
        }
        return Member::run(3, "", &scratch);
    };
    let env = member.environment(1, &[]);
    let counts = env
        .read_text(TextSource::file(member.path("in")))
        .parse(|line| Ok((line.parse::<i64>()?, 1)))
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |event| event.0)
        .window_all(TumblingWindows::of(Duration::from_secs(1)))
        .reduce("count", |a, b| (a.0, a.1 + b.1))
        .collect();
    assert_eq!(run(env).late_records(), 0);
    assert_eq!(counts.take().iter().map(|window| window.1).sum::<u32>(), 21_000);
}

#[test]
fn text_files_are_written_by_all() {
    in_clusters(|member, workers| {
        let env = member.environment(workers, &[]);
        let instances = env.parallelism();
        env.generate(|index, _| vec![index; index * 1_000]).write_as_text(member.path("out"));
        run(env);
        for index in 0..instances {
            let text = fs::read_to_string(member.path(&format!("out/{}", index + 1))).unwrap();
            assert!(text == format!("{index}\n").repeat(index * 1_000));
        }
    });
}

#[test]
fn an_endless_job_without_state_commits_as_it_goes() {
    let (scratch, server) = (Scratch::new(), Server::new());
    let out = scratch.path("out");
    let arguments = ["-p", "1", "--input", &server.url(), "--output", &out];
    let processes = Hosts::new(3).start_all(|_| command("keyed_sum", &arguments));
    let mut input = server.accept();
    for round in 1..=2 {
        input.send(String::from_iter((0..20).map(|key| format!("k{key} 1\n"))));
        wait_until("the output is committed", || committed_lines(&out).len() == round * 20);
    }
    drop(input);
    all_succeed(processes);
    assert_eq!(names(&out).len(), committed_files(&out).len());
}

#[test]
fn a_program_runs_one_job_after_another() {
    in_clusters(|member, workers| {
        for n in 0..5 {
            let env = member.environment(workers, &[]);
            env.set_parallelism(n + 1);
            let doubled = env.from_elements([n]).map(|n| n * 2).collect();
            run(env);
            assert_eq!(doubled.take(), [n * 2]);
        }
    });
}
