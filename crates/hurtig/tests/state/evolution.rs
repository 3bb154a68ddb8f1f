//! Restoring into a job that has been edited.

use std::{fmt::Debug, time::Duration};

use hurtig::{
    Data, Error,
    prelude::*,
    testing::{TestCheckpoint, TestDriver},
};
use serde::{Deserialize, Serialize};

use crate::{BACKENDS, DISK, MEMORY, driver, support::*};

const LEAVE: &[(&str, &str)] = &[("execution.state-recovery.ignore-unclaimed-state", "true")];

/// Pushes the keys through the job, and returns its output and a checkpoint.
fn step<K: Data, Out: Data>(
    driver: TestDriver,
    from: Option<&TestCheckpoint>,
    keys: impl IntoIterator<Item = K>,
    build: impl FnOnce(Stream<K>) -> Stream<Out>,
) -> Result<(Vec<Out>, TestCheckpoint), Error> {
    let (input, stream) = driver.input("in");
    let output = driver.output(build(stream));
    let mut job = match from {
        Some(checkpoint) => driver.start_from(checkpoint)?,
        None => driver.start()?,
    };
    keys.into_iter().for_each(|key| input.push(key));
    Ok((job.take(&output)?, job.checkpoint()?))
}

fn count(keys: Stream<u8>) -> Stream<u64> {
    keys.key_by(|&key| key)
        .map_with_state("count", |n: &mut Option<u64>, _| *n.insert(n.unwrap_or(0) + 1))
}

fn counted_to_five() -> TestCheckpoint {
    step(driver(2, MEMORY), None, [1; 5], count).unwrap().1
}

/// Keeps a value, and a list and a map that are large enough to have pages. It shows what it finds
/// before it stores `new`.
fn holding<V: Data + Clone + Debug + Sync>(
    new: Option<V>,
) -> impl FnOnce(Stream<u8>) -> Stream<String> {
    move |keys| {
        keys.key_by(|&key| key).process("hold", move |rt| {
            let states = (
                rt.value_state::<V>("value")?,
                rt.list_state::<V>("list")?,
                rt.map_state::<u32, V>("map")?,
            );
            let new = new.clone();
            Ok(each_keyed(move |_: u8, ctx: &mut KeyedContext<u8>, out| {
                let (value, mut list, mut map) = ctx.state.get(states)?;
                out.collect(format!("{value:?} {:?} {:?}", list.iter()?.next(), map.get(&7)?));
                if let Some(new) = &new {
                    *value = Some(new.clone());
                    list.update(vec![new.clone(); 300]);
                    (0..300).try_for_each(|key| map.insert(key, new.clone()).map(drop))?;
                }
                Ok(())
            }))
        })
    }
}

fn thrice(text: &str) -> [String; 1] {
    [[format!("Some({text})").as_str(); 3].join(" ")]
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct First {
    n: u64,
    gone: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Second {
    last: Option<i64>,
    n: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Third {
    gone: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct AsText {
    n: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct WithoutDefault {
    more: u8,
}

fn holding_first(backend: &[(&str, &str)]) -> TestCheckpoint {
    step(driver(2, backend), None, 0..20, holding(Some(First { n: 5, gone: true }))).unwrap().1
}

#[test]
fn stateless_edits_keep_the_state() {
    let edited = |keys: Stream<u8>| count(keys.filter(|&key| key < 9).map(|key| key)).map(|n| n);
    assert_eq!(step(driver(3, DISK), Some(&counted_to_five()), [1], edited).unwrap().0, [6]);
}

#[test]
fn unclaimed_state_is_an_error_unless_it_may_be_left_behind() {
    let renamed = |keys| count(keys).name("tally");
    let error = step(driver(2, MEMORY), Some(&counted_to_five()), [1], renamed).unwrap_err();
    assert_says(&error, "has state of operator `count`, which the job lacks");
    assert_says(&error, "--allow-non-restored-state");
    assert_eq!(step(driver(2, LEAVE), Some(&counted_to_five()), [1], renamed).unwrap().0, [1]);

    let other_state = |keys| holding::<u8>(None)(keys).name("count");
    let error = step(driver(2, MEMORY), Some(&counted_to_five()), [1], other_state).unwrap_err();
    assert_says(
        error,
        "operator `count` failed: the checkpoint has state `state`, which is not declared",
    );
    let (_, without) = step(driver(2, LEAVE), Some(&counted_to_five()), [], other_state).unwrap();
    assert_eq!(
        step(driver(2, LEAVE), Some(&without), [1], count).unwrap().0,
        [1],
        "it must not come back"
    );
}

#[test]
fn a_dry_run_lists_every_state_and_touches_no_sink() {
    let (scratch, checkpoint) = (Scratch::new(), holding_first(MEMORY));
    let env =
        configured(3, &[("execution.state-recovery.path", checkpoint.path().to_str().unwrap())]);
    let states = env.from_iter([1_u8]).key_by(|&key| key).process("hold", |rt| {
        rt.value_state::<Second>("value")?;
        rt.value_state::<u8>("fresh")?;
        Ok(each_keyed(|_: u8, _: &mut KeyedContext<u8>, _: &mut Collector<u8>| {
            Err("no record is read".into())
        }))
    });
    states.write_as_text(scratch.path("out"));
    let report = env.dry_run().unwrap().to_string();
    assert_eq!(
        report,
        "kept      hold/value\nnew       hold/fresh\norphaned  hold/list\norphaned  hold/map"
    );
    assert_eq!(scratch.names(), [""; 0]);

    let env =
        configured(2, &[("execution.state-recovery.path", checkpoint.path().to_str().unwrap())]);
    holding::<AsText>(None)(env.from_iter([1])).discard();
    assert_says(env.dry_run().unwrap_err(), "field `n`");
}

#[test]
fn fields_are_matched_by_name_and_a_removed_one_stays_away() {
    for backend in BACKENDS {
        let (_, untouched) =
            step(driver(3, backend), Some(&holding_first(backend)), [], holding::<Second>(None))
                .unwrap();
        let (seen, _) =
            step(driver(1, backend), Some(&untouched), [1], holding::<Second>(None)).unwrap();
        assert_eq!(seen, thrice("Second { last: None, n: 5 }"));
        let (seen, _) =
            step(driver(2, backend), Some(&untouched), [1], holding::<Third>(None)).unwrap();
        assert_eq!(seen, thrice("Third { gone: None }"));
    }
}

#[test]
fn other_changes_are_refused_before_any_record() {
    for backend in BACKENDS {
        let saved = holding_first(backend);
        let error =
            step(driver(2, backend), Some(&saved), [], holding::<AsText>(None)).unwrap_err();
        assert_says(&error, "operator `hold` failed: cannot restore state `value`");
        assert_says(&error, "field `n`: invalid type: integer `5`, expected a string");
        let error = step(driver(2, backend), Some(&saved), [], holding::<WithoutDefault>(None));
        assert_says(error.unwrap_err(), "`more`; give a new field `#[serde(default)]`");

        let as_list = |keys: Stream<u8>| {
            keys.key_by(|&key| key).process("count", |rt| {
                rt.list_state::<u64>("state")?;
                Ok(each_keyed(|_: u8, _: &mut KeyedContext<u8>, _: &mut Collector<u8>| Ok(())))
            })
        };
        let error = step(driver(2, backend), Some(&counted_to_five()), [], as_list).unwrap_err();
        assert_says(error, "it was saved as a value, and is declared as a list");

        let signed = |keys: Stream<u8>| {
            keys.key_by(|&key| i64::from(key)).map_with_state("count", |n: &mut Option<u64>, _| *n)
        };
        let error = step(driver(2, backend), Some(&counted_to_five()), [], signed).unwrap_err();
        assert_says(error, "the type of its key has changed");
    }
    let (_, wide) = step(driver(2, MEMORY), None, [1], holding(Some(0.1_f64))).unwrap();
    assert_says(
        step(driver(2, MEMORY), Some(&wide), [], holding::<f32>(None)).unwrap_err(),
        "an `f32` cannot hold",
    );
}

#[test]
fn windows_of_another_size_are_refused() {
    for lateness in [0, 1].map(Duration::from_millis) {
        let sums = |millis| {
            move |times: Stream<i64>| {
                times
                    .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&time| time)
                    .window_all(TumblingWindows::of(Duration::from_millis(millis)))
                    .allowed_lateness(lateness)
                    .reduce("sum", |a, b| a + b)
            }
        };
        let (_, saved) = step(driver(2, MEMORY), None, [1], sums(10)).unwrap();
        assert_says(
            step(driver(2, MEMORY), Some(&saved), [], sums(20)).unwrap_err(),
            "windows of 10 ms",
        );
        assert_eq!(step(driver(3, MEMORY), Some(&saved), [2, 10], sums(10)).unwrap().0, [3]);
    }
}

#[test]
fn an_integer_becomes_a_float_only_if_it_fits() {
    let as_float = |n: u64| {
        let (_, saved) = step(driver(2, MEMORY), None, [1], holding(Some(n))).unwrap();
        step(driver(2, MEMORY), Some(&saved), [1], holding::<f32>(None)).map(|(seen, _)| seen)
    };
    assert_eq!(as_float(5).unwrap(), thrice("5.0"));
    assert_says(as_float(16_777_217).unwrap_err(), "the float cannot hold");
}

#[test]
fn a_new_source_cannot_take_the_position_of_its_namesake() {
    let with_sources = |count, from: Option<&TestCheckpoint>| {
        let driver = driver(2, LEAVE);
        (0..count).for_each(|_| drop(driver.env().from_elements([1]).discard()));
        step(driver, from, [1], |keys: Stream<u8>| keys).map(|(_, checkpoint)| checkpoint)
    };
    let two = with_sources(2, None).unwrap();
    with_sources(2, Some(&two)).unwrap();
    for count in [1, 3] {
        assert_says(
            with_sources(count, Some(&two)).unwrap_err(),
            "has 2 operators named `Collection`",
        );
    }
}

#[test]
fn pages_go_with_a_map_that_is_emptied_or_left_behind() {
    let emptying = |keys: Stream<u8>| {
        keys.key_by(|&key| key).process("hold", |rt| {
            let states = (rt.value_state::<String>("value")?, rt.map_state::<u32, String>("map")?);
            Ok(each_keyed(move |_: u8, ctx: &mut KeyedContext<u8>, _: &mut Collector<u8>| {
                let (_, mut map) = ctx.state.get(states)?;
                Ok((0..300).try_for_each(|key| map.remove(&key).map(drop))?)
            }))
        })
    };
    let settings = [DISK, LEAVE].concat();
    let (_, full) = step(driver(1, DISK), None, [1], holding(Some("x".repeat(50)))).unwrap();
    let (_, emptied) = step(driver(1, &settings), Some(&full), [1], emptying).unwrap();
    // Enough checkpoints that all layers are merged.
    let driver = driver(1, &settings);
    let (input, keys) = driver.input("in");
    driver.output(emptying(keys));
    let mut job = driver.start_from(&emptied).unwrap();
    let size = |checkpoint: &TestCheckpoint| bytes_under(checkpoint.path());
    wait_until("the pages are gone", || {
        input.push(1);
        size(&job.checkpoint().unwrap()) < size(&full) / 10
    });
}

#[test]
fn a_new_time_to_live_needs_a_watermark_to_count_from() {
    let expiring = |keys: Stream<u8>| {
        let timed = keys.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |_| 0);
        timed.key_by(|&key| key).process("count", |rt| {
            rt.value_state_with_ttl::<u64>("state", Ttl::event_time(Duration::from_secs(1)))?;
            Ok(each_keyed(|_: u8, _: &mut KeyedContext<u8>, _: &mut Collector<u8>| Ok(())))
        })
    };
    assert_says(
        step(driver(2, MEMORY), Some(&counted_to_five()), [], expiring).unwrap_err(),
        "there is no watermark",
    );
}

#[test]
fn a_migration_runs_once_even_if_the_type_stays() {
    let swapping = |backend, from_version| {
        let driver = driver(3, backend);
        for state in ["value", "list", "map"] {
            driver.env().migrate_state("hold", state, from_version, |(a, b): (u8, u8)| Ok((b, a)));
        }
        driver
    };
    for backend in BACKENDS {
        let (_, old) = step(driver(2, backend), None, 0..20, holding(Some((1_u8, 2_u8)))).unwrap();
        let (_, migrated) =
            step(swapping(backend, 0), Some(&old), [], holding::<(u8, u8)>(None)).unwrap();
        for again in [swapping(backend, 0), driver(2, backend)] {
            assert_eq!(
                step(again, Some(&migrated), [1], holding::<(u8, u8)>(None)).unwrap().0,
                thrice("(2, 1)")
            );
        }
        let error =
            step(swapping(backend, 1), Some(&old), [], holding::<(u8, u8)>(None)).unwrap_err();
        assert_says(error, "there is no migration from its version 0");
    }
}

#[test]
fn a_migration_changes_the_type_and_mistakes_in_it_are_named() {
    let as_text = |keys: Stream<u8>| {
        keys.key_by(|&key| key).map_with_state("count", |n: &mut Option<String>, _| n.clone())
    };
    let migrated = |operator, state| {
        let driver = driver(2, MEMORY);
        driver.env().migrate_state(operator, state, 0, |n: u64| Ok(n.to_string()));
        driver
    };
    let saved = counted_to_five();
    assert_eq!(
        step(migrated("count", "state"), Some(&saved), [1], as_text).unwrap().0,
        [Some("5".to_owned())]
    );
    assert_says(
        step(migrated("cuont", "state"), Some(&saved), [], as_text).unwrap_err(),
        "did you mean `count`?",
    );
    assert_says(
        step(migrated("count", "stat"), Some(&saved), [], count).unwrap_err(),
        "did you mean `state`?",
    );
    assert_says(
        step(migrated("count", "state"), Some(&saved), [], count).unwrap_err(),
        "but it holds `u64`",
    );
}
