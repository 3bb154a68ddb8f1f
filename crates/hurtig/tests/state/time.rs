//! Watermarks, timers and back-pressure, across checkpoints.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use hurtig::prelude::*;

use crate::{
    BACKENDS, MEMORY,
    counting::{Ledger, Numbers},
    driver,
    support::*,
};

fn tens(times: Stream<i64>) -> Stream<i64> {
    times
        .key_by(|_| 'a')
        .window(TumblingWindows::of(Duration::from_millis(10)))
        .reduce("sum", |a, b| a + b)
}

fn timed(times: Stream<i64>) -> Stream<i64> {
    times.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&time| time)
}

#[test]
fn a_window_that_has_fired_stays_closed() {
    for backend in BACKENDS {
        let driver = driver(2, backend);
        let (input, times) = driver.input("in");
        let sums = driver.output(tens(timed(times)));
        let mut job = driver.start().unwrap();
        [1, 12, 2].into_iter().for_each(|time| input.push(time));
        assert_eq!(job.take(&sums).unwrap(), [1]);
        job.rescale(3).unwrap();
        input.push(3);
        assert_eq!(job.finish().unwrap().late_records(), 2);
        assert_eq!(job.take(&sums).unwrap(), [12]);
    }
}

#[test]
fn a_silent_split_still_has_its_watermark() {
    for parallelisms in [[1, 2, 3], [3, 1, 1]] {
        let driver = driver(parallelisms[0], MEMORY);
        let ((ahead, first), (behind, second)) = (driver.input("ahead"), driver.input("behind"));
        let sums = driver.output(tens(timed(first).union(timed(second))));
        let mut job = driver.start().unwrap();
        ahead.push(50);
        behind.push(1);
        job.rescale(parallelisms[1]).unwrap();
        job.rescale(parallelisms[2]).unwrap();
        behind.push(11);
        assert_eq!(job.take(&sums).unwrap(), [1]);
    }
}

#[test]
fn processing_time_does_not_fall_in_the_next_run() {
    let job = |from| {
        let driver = driver(2, MEMORY);
        let (input, records) = driver.input::<u8>("in");
        let times = driver.output(records.process("clock", |_| {
            Ok(each(|_: u8, ctx, out| {
                out.collect(ctx.time.processing_time());
                Ok(())
            }))
        }));
        (
            input,
            times,
            if let Some(from) = from { driver.start_from(from) } else { driver.start() }.unwrap(),
        )
    };
    let (_, _, mut first) = job(None);
    first.set_clock(5_000).unwrap();
    let checkpoint = first.checkpoint().unwrap();
    let (input, times, mut second) = job(Some(&checkpoint));
    input.push(0);
    assert_eq!(second.take(&times).unwrap(), [5_000]);
}

/// Sets a timer for each key, all for one time.
struct Storm {
    timers: Timers,
    fired: Arc<AtomicU64>,
    is_slow: bool,
}

impl KeyedProcessFunction<u64, u64> for Storm {
    type Out = u64;

    fn process_element(
        &mut self,
        _: u64,
        ctx: &mut KeyedContext<u64>,
        _: &mut Collector<u64>,
    ) -> Result {
        ctx.timers.register(self.timers, 1_000);
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        ctx: &mut KeyedContext<u64>,
        out: &mut Collector<u64>,
    ) -> Result {
        self.fired.fetch_add(1, SeqCst);
        if self.is_slow {
            thread::sleep(Duration::from_millis(2));
        }
        out.collect(*ctx.key);
        Ok(())
    }
}

/// The slow run would take a quarter of an hour to fire them all.
#[test]
fn a_timer_storm_gives_way_to_a_checkpoint_and_each_timer_fires_once() {
    const TIMERS: u64 = 1_000_000;
    let on_disk = [("state.backend.type", "disk"), ("taskmanager.memory.managed.size", "16mb")];
    let (scratch, ledger, fired) = (Scratch::new(), Ledger::new(), Arc::new(AtomicU64::new(0)));
    let job = |parallelism, settings: &[(&str, &str)], is_slow| {
        let (env, fired) = (configured(parallelism, settings), Arc::clone(&fired));
        let keys = Numbers::up_to(TIMERS)
            .stream(&env)
            .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |_| 0);
        let open = move |rt: &mut RuntimeContext<_>| {
            Ok(Storm { timers: rt.event_time_timers("storm")?, fired: Arc::clone(&fired), is_slow })
        };
        keys.key_by(|&key| key).process("storm", open).sink_to("ledger", ledger.clone());
        start(env)
    };
    let slow = job(2, MEMORY, true);
    wait_until("timers fire", || fired.load(SeqCst) > 0);
    let savepoint = slow.stop_with_savepoint(scratch.path("saved")).unwrap();
    wait(slow).unwrap();
    assert!((1..TIMERS as usize / 2).contains(&ledger.sorted().len()));

    let settings =
        [&on_disk[..], &[("execution.state-recovery.path", savepoint.to_str().unwrap())]].concat();
    wait(job(3, &settings, false)).unwrap();
    assert_same(&ledger.sorted(), &Vec::from_iter(0..TIMERS));
    assert_eq!(fired.load(SeqCst), TIMERS);
}

#[test]
fn a_slow_sink_leaves_few_records_between_checkpoints() {
    let (scratch, taken) = (Scratch::new(), Arc::new(AtomicU64::new(0)));
    let env = configured(2, &[("execution.checkpointing.dir", &scratch.path("state"))]);
    let own = Arc::clone(&taken);
    let numbers = Numbers::up_to(u64::MAX).stream(&env).key_by(|n| n % 9).into_stream();
    let sink = numbers.add_sink("slow", move |_| {
        let taken = Arc::clone(&own);
        Ok(Consume(move |_| {
            thread::sleep(Duration::from_millis(10));
            taken.fetch_add(1, SeqCst);
            Ok(())
        }))
    });
    sink.set_parallelism(1);
    let job = start(env);
    wait_until("the sink is busy", || taken.load(SeqCst) > 50);
    for _ in 0..3 {
        let before = taken.load(SeqCst);
        job.checkpoint().unwrap();
        assert!(taken.load(SeqCst) - before < 1_000);
    }
    cancel(job);
}

/// The sources are stopped in mid-flow, which the test driver never does.
#[test]
fn sorted_sources_have_no_late_records_after_restores() {
    const EACH: u64 = 300_000;
    let (scratch, ledger) = (Scratch::new(), Ledger::new());
    let job = |numbers: &[Numbers; 2]| {
        let env = configured(2, &[("execution.checkpointing.dir", &scratch.path("state"))]);
        let ones = |index: usize| {
            let times = numbers[index].stream(&env).map(move |n| n as i64 + 100_000 * index as i64);
            timed(times).map(|_| 1)
        };
        tens(ones(0).union(ones(1))).sink_to("ledger", ledger.clone());
        start(env)
    };
    for stop in 1..=4 {
        let numbers = [(); 2].map(|()| Numbers::default());
        numbers.iter().for_each(|own| own.allow(EACH, false));
        let job = job(&numbers);
        numbers[0].await_reading(stop * 30_000);
        job.stop_with_savepoint(scratch.path("saved")).unwrap();
        wait(job).unwrap();
    }
    assert_eq!(wait(job(&[(); 2].map(|()| Numbers::up_to(EACH)))).unwrap().late_records(), 0);
    assert_eq!(ledger.sorted().iter().sum::<i64>(), 2 * EACH as i64);
}

#[test]
fn an_assigner_after_a_shuffle_goes_on_from_its_watermark() {
    let driver = driver(2, MEMORY);
    let (input, times) = driver.input::<i64>("in");
    let sums = driver.output(tens(timed(times.partition_custom(|&time, _| time as usize % 2))));
    let mut job = driver.start().unwrap();
    [50, 11].into_iter().for_each(|time| input.push(time));
    job.rescale(2).unwrap();
    for time in [8, 91, 52] {
        input.push(time);
        job.settle().unwrap();
    }
    assert_eq!(job.take(&sums).unwrap(), [11]);
    assert_eq!(job.finish().unwrap().late_records(), 1);
}

#[test]
fn each_assigner_counts_its_records_from_the_future_once() {
    let driver = driver(1, MEMORY);
    let inputs = ["a", "b"].map(|name| {
        let (input, times) = driver.endless_input(name);
        driver.output(timed(times));
        input
    });
    let mut job = driver.start().unwrap();
    inputs.iter().for_each(|input| input.push(1 << 40));
    job.rescale(1).unwrap();
    assert_eq!(job.finish().unwrap().future_records(), 2);
}
