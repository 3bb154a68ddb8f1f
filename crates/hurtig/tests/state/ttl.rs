//! State that expires. `model` covers event time for every kind of state.

use std::time::Duration;

use hurtig::{
    prelude::*,
    testing::{TestCheckpoint, TestDriver, TestInput, TestJob, TestOutput},
};

use crate::{BACKENDS, MEMORY, driver, support::*};

const HOUR: i64 = 3_600_000;

fn an_hour() -> Duration {
    Duration::from_secs(3_600)
}

/// Emits how many values a key's list and map have, and its reduced sum, before adding to them.
fn remembering(
    driver: TestDriver,
    ttl: Option<Ttl>,
    from: Option<&TestCheckpoint>,
) -> (TestJob, TestInput<u32>, TestOutput<[usize; 3]>) {
    let (input, keys) = driver.input("in");
    let output = driver.output(keys.key_by(|&key: &u32| key).process("remember", move |rt| {
        let sum = |a, b| a + b;
        let states = match ttl {
            Some(ttl) => (
                rt.list_state_with_ttl("list", ttl)?,
                rt.map_state_with_ttl("map", ttl)?,
                rt.reducing_state_with_ttl("sum", sum, ttl)?,
            ),
            None => (rt.list_state("list")?, rt.map_state("map")?, rt.reducing_state("sum", sum)?),
        };
        Ok(each_keyed(move |_: u32, ctx: &mut KeyedContext<u32>, out| {
            let (mut list, mut map, mut sum) = ctx.state.get(states)?;
            out.collect([list.len(), map.len(), sum.get().copied().unwrap_or(0)]);
            list.push("x".repeat(50));
            map.insert(ctx.time.processing_time(), ())?;
            sum.add(1_usize);
            Ok(())
        }))
    }));
    let job = match from {
        Some(checkpoint) => driver.start_from(checkpoint),
        None => driver.start(),
    };
    (job.unwrap(), input, output)
}

fn at(
    (job, input, output): &mut (TestJob, TestInput<u32>, TestOutput<[usize; 3]>),
    time: i64,
) -> [usize; 3] {
    job.set_clock(time).unwrap();
    input.push(1);
    job.take(output).unwrap()[0]
}

#[test]
fn a_replay_expires_by_the_time_in_its_records() {
    for env in environments() {
        let ids = env.from_elements([0, HOUR - 1, 2 * HOUR]);
        let firsts = ids
            .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&time| time)
            .key_by(|_| 'a')
            .process("deduplicate", |rt| {
                let seen = rt.value_state_with_ttl("seen", Ttl::event_time(an_hour()))?;
                Ok(each_keyed(move |time: i64, ctx: &mut KeyedContext<char>, out| {
                    let mut seen = ctx.state.get(seen)?;
                    if seen.get().is_none() {
                        seen.set(());
                        out.collect(time);
                    }
                    Ok(())
                }))
            })
            .collect();
        run(env);
        assert_eq!(firsts.take(), [0, 2 * HOUR]);
    }
}

#[test]
fn each_entry_has_its_own_time_on_the_clock() {
    for backend in BACKENDS {
        let mut run = remembering(driver(2, backend), Some(Ttl::processing_time(an_hour())), None);
        let seen = [0, 1, HOUR - 1, HOUR, HOUR + 1, 3 * HOUR].map(|time| at(&mut run, time));
        assert_eq!(seen, [[0; 3], [1; 3], [2; 3], [2, 2, 3], [2, 2, 4], [0; 3]]);
    }
}

#[test]
fn state_that_nobody_touches_is_swept() {
    for backend in BACKENDS {
        let (mut job, input, _) =
            remembering(driver(2, backend), Some(Ttl::processing_time(an_hour())), None);
        (0..2_000).for_each(|key| input.push(key));
        job.rescale(3).unwrap();
        job.set_clock(HOUR + HOUR / 8).unwrap();
        // Without a time to live, whatever is left would show.
        let (mut job, input, output) =
            remembering(driver(2, backend), None, Some(&job.checkpoint().unwrap()));
        (0..2_000).for_each(|key| input.push(key));
        assert_same(&job.take(&output).unwrap(), &[[0; 3]; 2_000]);
    }
}

#[test]
fn a_time_to_live_can_be_switched_on_and_off_across_a_restore() {
    let ttl = Some(Ttl::processing_time(an_hour()));
    for backend in BACKENDS {
        let mut without = remembering(driver(2, backend), None, None);
        (0..200).for_each(|time| assert_eq!(at(&mut without, time)[0], time as usize));
        without.0.set_clock(5 * HOUR).unwrap();
        let mut with = remembering(driver(3, backend), ttl, Some(&without.0.checkpoint().unwrap()));
        let switched_on = with.0.checkpoint().unwrap();
        assert_eq!(
            [6 * HOUR - 1, 6 * HOUR].map(|time| at(&mut with, time)),
            [[200; 3], [1, 1, 201]]
        );

        let mut without = remembering(driver(1, backend), None, Some(&switched_on));
        assert_eq!(at(&mut without, 100 * HOUR), [200; 3]);
    }
}

#[test]
fn a_time_to_live_that_cannot_work_is_refused() {
    for (ttl, problem) in [
        (Ttl::event_time(an_hour()), "would never expire"),
        (Ttl::processing_time(Duration::ZERO), "less than a millisecond"),
    ] {
        let driver = driver(2, MEMORY);
        driver.output(driver.input::<u8>("in").1.key_by(|&key| key).process(
            "remember",
            move |rt| {
                rt.list_state_with_ttl::<u8>("list", ttl)?;
                Ok(each_keyed(|_: u8, _: &mut KeyedContext<u8>, _: &mut Collector<u8>| Ok(())))
            },
        ));
        assert_says(driver.start().unwrap_err(), problem);
    }
}
