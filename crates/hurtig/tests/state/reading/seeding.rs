//! Savepoints that a bounded job makes or modifies.

use std::{
    iter,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use hurtig::{TimeDomain, scope::KeyedProcess};
use proptest::prelude::prop;
use serde_json::json;

use super::*;
use crate::BACKENDS;

/// A key, and a number that is also its time.
type Event = (u8, i64);

/// Reminds of each event a little later, and of each key at once by the clock.
struct Reminder {
    timers: [Timers; 2],
    seen: OperatorState<i64>,
}

impl Reminder {
    fn open(rt: &mut RuntimeContext<KeyedProcess>) -> Result<Self> {
        let timers = [rt.event_time_timers("later")?, rt.processing_time_timers("now")?];
        Ok(Self { timers, seen: rt.operator_list_state("seen")? })
    }
}

impl KeyedProcessFunction<u8, Event> for Reminder {
    type Out = String;

    fn process_element(
        &mut self,
        (_, time): Event,
        ctx: &mut KeyedContext<u8>,
        _: &mut Collector<String>,
    ) -> Result {
        ctx.timers.register(self.timers[0], time + 7);
        ctx.timers.register(self.timers[1], time);
        ctx.operator_state.get(self.seen).push(time);
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<u8>,
        out: &mut Collector<String>,
    ) -> Result {
        let is_event = timer.domain == TimeDomain::EventTime;
        out.collect(format!("timer {is_event} {} {}", ctx.key, timer.time));
        Ok(())
    }

    fn finish(&mut self, ctx: &mut Context, out: &mut Collector<String>) -> Result {
        out.collect_all(ctx.operator_state.get(self.seen).iter().map(|n| format!("seen {n}")));
        Ok(())
    }
}

fn operators(env: &Environment, events: &[Event]) -> [Stream<String>; 5] {
    let timed = env
        .from_elements(events.to_vec())
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |event| event.1);
    let (keyed, ms) = (|| timed.clone().key_by(|event| event.0), Duration::from_millis);
    let describe = |name: &'static str| {
        move |_: &u8, window: Window, events: &[Event]| {
            Some(format!("{name} {window:?} {:?}", sorted(events)))
        }
    };
    [
        keyed().process("reminder", Reminder::open),
        keyed().window(TumblingWindows::of(ms(10))).apply("tumbling", describe("tumbling")),
        keyed().window(SlidingWindows::of(ms(12), ms(4))).apply("sliding", describe("sliding")),
        keyed().window(SessionWindows::with_gap(ms(6))).apply("sessions", describe("session")),
        keyed().count_window(3).apply("threes", |_, _, events| Some(format!("three {events:?}"))),
    ]
}

#[test]
fn seeding_with_history_and_running_on_is_like_running_on_everything() {
    let steps = prop::collection::vec((0..4_u8, 1..5_i64), 0..60);
    let layout = || (1..4_usize, 0..2_usize);
    for_random(12, (steps, 0..60_usize, layout(), layout()), |(steps, cut, seeding, running)| {
        let mut now = 0;
        let mut advance = |&(key, wait): &Event| {
            now += wait;
            (key, now)
        };
        let (events, scratch) = (Vec::from_iter(steps.iter().map(&mut advance)), Scratch::new());
        let (history, rest) = events.split_at(cut.min(events.len()));
        let output_of = |env: Environment, events| {
            let output =
                operators(&env, events).into_iter().reduce(Stream::union).unwrap().collect();
            assert_eq!(run(env).late_records(), 0);
            output.take()
        };

        let env = configured(seeding.0, BACKENDS[seeding.1]);
        let streams = operators(&env, history);
        let early = streams.iter().cloned().reduce(Stream::union).unwrap().collect();
        streams.into_iter().for_each(Stream::seed);
        let saved = SavepointWriter::new().write(env, scratch.path("saved")).unwrap();
        let early = early.take();
        assert!(early.iter().all(|line| line.starts_with("three")), "{early:?}");

        let restore = [("execution.state-recovery.path", saved.to_str().unwrap())];
        let late =
            output_of(configured(running.0, &[BACKENDS[running.1], &restore].concat()), rest);
        assert_same(
            &sorted(early.into_iter().chain(late)),
            &sorted(output_of(environment(2), &events)),
        );
    });
}

/// Sums the first so many numbers by their parity.
fn sums(
    length: u64,
    settings: &[(&str, &str)],
) -> (Environment, hurtig::connectors::Collected<(u64, u64)>) {
    let env = configured(2, settings);
    env.migrate_state("sums", "state", 0, |(key, euros): (u64, u64)| Ok((key, euros * 100)));
    let numbers = env.generate(move |instance, _| (0..length).filter(move |_| instance == 0));
    numbers.clone().key_by(|_| ()).reduce("greatest", u64::max).discard();
    let sums =
        numbers.map(|n| (n % 2, n)).key_by(|own| own.0).reduce("sums", |a, b| (a.0, a.1 + b.1));
    env.counter("kept");
    (env, sums.collect())
}

#[test]
fn a_modified_savepoint_keeps_the_rest_and_the_versions() -> Result {
    let scratch = Scratch::new();
    run(sums(4, &[("execution.checkpointing.dir", &scratch.path("state"))]).0);
    let base = Savepoint::open(scratch.path("state"))?;

    // As Flink's users would set it.
    let env = configured(3, &[("execution.runtime-mode", "batch")]);
    let old = base.values::<u64, (u64, u64)>(&env, "sums", "state")?;
    old.map(|(key, (_, sum))| (key, sum + 10)).key_by(|own| own.0).reduce("sums", |_, b| b).seed();
    let saved = SavepointWriter::based_on(&base).write(env, scratch.path("saved"))?;
    let (before, after) = (base.summary()?, Savepoint::open(&saved)?.summary()?);
    assert_eq!((after.job, &after.accumulators), (before.job, &before.accumulators));
    for operator in ["greatest", "Generator"] {
        assert_eq!(lines(&saved, operator), lines(scratch.path("state"), operator));
    }
    std::fs::remove_dir_all(scratch.path("state"))?;

    // The source had ended, so the job would read no more.
    let env = environment(1);
    env.from_elements([(1_u64, 1_u64)])
        .key_by(|own| own.0)
        .reduce("sums", |a, b| (a.0, a.1 + b.1))
        .seed();
    let writer =
        SavepointWriter::based_on(&Savepoint::open(saved)?).without("Generator").amending("sums");
    let saved = writer.write(env, scratch.path("saved"))?;
    let (env, output) = sums(2, &[("execution.state-recovery.path", saved.to_str().unwrap())]);
    run(env);
    assert_eq!(output.take_sorted(), [(0, 12), (1, 16)]);
    Ok(())
}

#[test]
fn a_seeded_operator_replaces_all_of_the_old_one_and_loses_no_state_by_oversight() -> Result {
    let scratch = Scratch::new();
    let path = holder_with(&scratch, ["a", "b"].map(|key| (key.into(), Change::Push(1))));
    let (base, env) = (Savepoint::open(&path)?, environment(2));
    copy_holder(&env, &base, |key| key != "a")?;
    let saved = SavepointWriter::based_on(&base).write(env, scratch.path("saved"))?;
    let mut expected = exported(path, "holder");
    expected.retain(|entry| entry["key"] != "a");
    assert_eq!((exported(saved, "holder"), expected.len()), (expected, 3));

    let write = |writer: SavepointWriter| {
        let env = environment(2);
        env.from_elements([5]).key_by(|_| 'k').reduce("holder", |a, b| a + b).seed();
        writer.write(env, scratch.path("other"))
    };
    let error = write(SavepointWriter::based_on(&base)).unwrap_err();
    assert_says(&error, "state `list`, which is not declared");
    assert_says(&error, r#"use `without("holder")`"#);
    assert_says(
        write(SavepointWriter::based_on(&base).without("hodler")).unwrap_err(),
        "did you mean",
    );
    assert_eq!(names(scratch.path("other")), [""; 0]);
    let saved = write(SavepointWriter::based_on(&base).without("holder"))?;
    assert_eq!(exported(saved, "holder")[0]["value"], json!(5));
    Ok(())
}

#[test]
fn a_window_that_had_fired_does_not_fire_again_after_its_operator_is_replaced() -> Result {
    let latest = |events: Stream<Event>| {
        let timed =
            events.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |own| own.1);
        let windows =
            timed.key_by(|own| own.0).window(TumblingWindows::of(Duration::from_millis(10)));
        windows.reduce("latest", Ord::max)
    };
    let (scratch, env, made) = (Scratch::new(), environment(2), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&made);
    let fired = latest(env.generate_endless(move |_, _| {
        let counter = Arc::clone(&counter);
        let times = iter::once(1).chain(iter::repeat(12)).inspect(move |_| {
            counter.fetch_add(1, Relaxed);
            std::thread::sleep(Duration::from_micros(100));
        });
        times.map(|time| (0, time))
    }))
    .collect();
    let job = start(env);
    wait_until("the first window fires", || !fired.take().is_empty());
    let base = Savepoint::open(job.stop_with_savepoint(scratch.path("saved"))?)?;
    wait(job)?;

    // The new key's window is due already.
    let env = environment(2);
    let open = base.windows::<u8, Event>(&env, "latest")?.map(|(_, _, event)| event);
    latest(open.union(env.from_elements([(1, 5)]))).seed();
    let saved = SavepointWriter::based_on(&base).write(env, scratch.path("saved"))?;

    let env = configured(2, &[("execution.state-recovery.path", saved.to_str().unwrap())]);
    let late = move |_, _| iter::repeat_n((0, 3), made.load(Relaxed) + 1);
    let fired = latest(env.generate(late)).collect();
    run(env);
    assert_eq!(fired.take_sorted(), [(0, 12), (1, 5)]);
    Ok(())
}

#[test]
fn jobs_that_cannot_seed_are_refused() {
    let scratch = Scratch::new();
    let refusal = |env| SavepointWriter::new().write(env, scratch.path("saved")).unwrap_err();
    let job = |settings: &[(&str, &str)], build: fn(&Environment)| {
        let env = configured(1, settings);
        build(&env);
        env
    };
    let sound =
        |env: &Environment| env.from_elements([1]).key_by(|_| 0).reduce("a", u8::max).seed();
    assert_says(
        failure(job(&[], sound)),
        "`a` is seeded, so run the job with `SavepointWriter::write`",
    );
    let state_dir = scratch.path("state");
    assert_says(
        refusal(job(&[("execution.checkpointing.dir", &state_dir)], sound)),
        "takes neither",
    );
    assert_says(refusal(job(&[], |env| drop(env.from_elements([1]).discard()))), "seeds nothing");
    assert_says(refusal(job(&[], |env| env.from_elements([1]).seed())), "cannot be seeded");
    assert_says(refusal(job(&[], |env| env.from_elements([1]).map(|n| n).seed())), "has no state");
    assert_says(
        refusal(job(&[], |env| env.generate_endless(|_, _| 0..1).map(|n| n).seed())),
        "may never end",
    );
    let untimed = |env: &Environment| {
        let [timed, untimed] =
            [(); 2].map(|()| env.from_elements([("a".into(), Change::SetRecent(1))]));
        let timed = timed.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |_| 0);
        Holder::add(env, timed.union(untimed), env.from_elements([])).seed();
    };
    assert_says(refusal(job(&[], untimed)), "a record without a timestamp cannot seed");
    assert_eq!(names(scratch.path("saved")), [""; 0]);
}
