//! Watermark generators, assigners, triggers and evictors that a user has written.

use hurtig::{
    TimeDomain, WatermarkGenerator,
    prelude::*,
    window::{Evictor, Trigger, TriggerContext, TriggerResult, WindowAssigner, WindowBuffer},
};

use crate::{pieces::*, support::*, topic::Topic};

/// A multiple of 10 says that all before it has come.
#[derive(Clone)]
struct Punctuated;

impl WatermarkGenerator<Timestamp> for Punctuated {
    fn on_event(&mut self, record: &Timestamp, time: Timestamp) -> Option<Timestamp> {
        (record % 10 == 0).then_some(time - 1)
    }
}

#[derive(Clone, Default)]
struct Periodic(Option<Timestamp>);

impl WatermarkGenerator<Timestamp> for Periodic {
    fn on_event(&mut self, _: &Timestamp, time: Timestamp) -> Option<Timestamp> {
        self.0 = self.0.max(Some(time));
        None
    }

    fn on_periodic(&mut self, _: Timestamp) -> Option<Timestamp> {
        self.0.map(|latest| latest - 5)
    }
}

/// Follows the clock, 100 ms behind.
#[derive(Clone)]
struct Lagging;

impl WatermarkGenerator<Timestamp> for Lagging {
    fn on_event(&mut self, _: &Timestamp, _: Timestamp) -> Option<Timestamp> {
        None
    }

    fn on_periodic(&mut self, now: Timestamp) -> Option<Timestamp> {
        Some(now - 100)
    }
}

#[test]
fn a_punctuated_watermark_follows_its_record_and_never_falls() {
    for env in environments() {
        let times = env.from_elements([1, 15, 2, 20, 3, 10, 14, 21]);
        let windows =
            tens(timed_by(times, WatermarkStrategy::from_generator(Punctuated))).collect();
        assert_eq!(run(env).late_records(), 3);
        assert_eq!(windows.take(), [(0, 2), (10, 1), (20, 2)]);
    }
}

#[test]
fn each_partition_has_a_periodic_generator_of_its_own() {
    for (readers, assigners) in [(1, 1), (2, 2), (1, 3), (2, 3)] {
        let (driver, topic) = (driver(2), Topic::live(2));
        let strategy = WatermarkStrategy::from_generator(Periodic::default());
        let times = timed_by(topic.read(driver.env()).set_parallelism(readers), strategy);
        let windows = driver.output(tens(times.set_parallelism(assigners)));
        let mut job = driver.start().unwrap();
        topic.append(0, [1, 50]);
        topic.append(1, [13]);
        assert_eq!(job.take(&windows).unwrap(), NOTHING);
        topic.append(1, [14]);
        assert_eq!(job.take(&windows).unwrap(), [(0, 1)], "{readers} and {assigners}");
    }
}

#[test]
fn a_periodic_generator_moves_the_watermark_without_records_even_when_idle() {
    for driver in drivers() {
        let (input, stream) = driver.endless_input("in");
        let windows =
            driver.output(tens(timed_by(stream, WatermarkStrategy::from_generator(Lagging))));
        let mut job = driver.start().unwrap();
        input.push(1);
        input.push(50_000);
        job.set_clock(108).unwrap();
        assert_eq!(job.take(&windows).unwrap(), NOTHING);
        job.set_clock(109).unwrap();
        assert_eq!(job.take(&windows).unwrap(), [(0, 1)]);
        job.set_clock(40_000).unwrap();
        job.set_clock(50_109).unwrap();
        assert_eq!(job.take(&windows).unwrap(), [(50_000, 1)]);
    }
}

#[test]
fn a_periodic_generator_runs_by_itself_on_the_real_clock() {
    let (env, topic) = (environment(2), Topic::live(1));
    let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let times = timed_by(topic.read(&env), WatermarkStrategy::from_generator(Lagging));
    let rung = times.key_by(|_| 0).process("alarm", |rt| Ok(alarm(rt.event_time_timers("t")?)));
    let rung = rung.collect();
    topic.append(0, [now + 100]);
    let _job = start(env);
    assert_eq!(next_records(&rung, 1), [now + 100]);
}

#[test]
fn a_second_assigner_replaces_timestamps_and_watermarks() {
    for env in environments() {
        let backwards = env.from_elements([1, 12, 3, 25]);
        let backwards = backwards
            .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |n| 1_000 - n);
        let windows = tens(timed(backwards)).collect();
        assert_eq!(run(env).late_records(), 1);
        assert_eq!(windows.take(), [(0, 1), (10, 1), (20, 1)]);
    }
}

/// Each record lists its own windows.
struct Listed {
    merges: bool,
}

impl WindowAssigner<Vec<(i64, i64)>> for Listed {
    fn assign(&self, spans: &Vec<(i64, i64)>, _: Timestamp, windows: &mut Vec<Window>) -> Result {
        windows.extend(spans.iter().map(|&(start, end)| Window { start, end }));
        if spans.len() > 3 { Err("too many windows".into()) } else { Ok(()) }
    }

    fn merges(&self) -> bool {
        self.merges
    }
}

fn listed(
    merges: bool,
    records: &[&[(i64, i64)]],
) -> Result<Vec<(i64, i64, usize)>, hurtig::Error> {
    let env = environment(2);
    let windows = env
        .from_elements(records.iter().map(|spans| spans.to_vec()))
        .assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |_| 0)
        .window_all(Listed { merges })
        .apply("listed", |_, window, all| [(window.start, window.end, all.len())])
        .collect();
    outcome(env).map(|_| windows.take())
}

#[test]
fn an_assigner_may_give_any_number_of_windows_which_may_merge() {
    let records: [&[_]; 4] = [&[(0, 10), (20, 30)], &[], &[(0, 10)], &[(10, 20), (40, 41)]];
    assert_eq!(
        listed(false, &records).unwrap(),
        [(0, 10, 2), (10, 20, 1), (20, 30, 1), (40, 41, 1)]
    );
    assert_eq!(listed(true, &records).unwrap(), [(0, 30, 4), (40, 41, 1)]);
}

#[test]
fn an_assigner_that_fails_or_gives_an_empty_window_names_the_record() {
    let error = listed(false, &[&[(5, 5)]]).unwrap_err();
    assert_says(&error, "[[5,5]]");
    assert_says(&error, "which is empty");
    assert_says(listed(false, &[&[(0, 1); 4]]).unwrap_err(), "too many windows");
}

/// Fires and purges after three records, or 100 ms after the first. A zero purges.
struct Batches;

impl Trigger<i64> for Batches {
    /// A count and a deadline.
    type State = (u32, Timestamp);

    fn on_element(
        &self,
        record: &i64,
        state: &mut Option<Self::State>,
        ctx: &mut TriggerContext<'_>,
    ) -> TriggerResult {
        let (count, deadline) = state.get_or_insert((0, ctx.time.processing_time() + 100));
        *count += 1;
        if *count < 3 && *record != 0 {
            ctx.register_timer(TimeDomain::ProcessingTime, *deadline);
            return TriggerResult::Continue;
        }
        ctx.delete_timer(TimeDomain::ProcessingTime, *deadline);
        *state = None;
        if *record == 0 { TriggerResult::Purge } else { TriggerResult::FireAndPurge }
    }

    fn on_timer(
        &self,
        _: Timer,
        state: &mut Option<Self::State>,
        _: &mut TriggerContext<'_>,
    ) -> TriggerResult {
        *state = None;
        TriggerResult::FireAndPurge
    }
}

#[test]
fn a_trigger_has_state_and_timers_for_each_window() {
    let driver = driver(2);
    let (input, stream) = driver.input::<i64>("in");
    let windows = stream.key_by(|n| n % 2).window(GlobalWindows).trigger(Batches);
    let batches = driver.output(windows.apply("batches", |_, _, all| [all.to_vec()]));
    let mut job = driver.start().unwrap();
    [1, 2, 3, 5].into_iter().for_each(|n| input.push(n));
    job.set_clock(50).unwrap();
    assert_eq!(job.take(&batches).unwrap(), [[1, 3, 5]]);
    input.push(7);
    job.set_clock(100).unwrap();
    assert_eq!(job.take(&batches).unwrap(), [[2]]);
    [4, 0, 6].into_iter().for_each(|n| input.push(n));
    job.finish().unwrap();
    assert_eq!(sorted(job.take(&batches).unwrap()), [[6], [7]]);
}

/// Hides negative records from the function, and afterwards forgets those from before time 5.
struct Tidy;

impl Evictor<i64> for Tidy {
    fn evict_before(&self, records: &mut WindowBuffer<i64>, _: Window) {
        records.retain(|&record, _| record >= 0);
    }

    fn evict_after(&self, records: &mut WindowBuffer<i64>, window: Window) {
        records.retain(|_, time| time >= Some(window.start + 5));
    }
}

#[test]
fn an_evictor_removes_records_before_and_after_the_function() {
    let driver = driver(2);
    let (input, stream) = driver.timed_input::<i64>("in");
    let windows = || {
        stream
            .clone()
            .window_all(TumblingWindows::of(ms(10)))
            .allowed_lateness(ms(100))
            .evictor(Tidy)
    };
    let all = driver.output(windows().apply("all", |_, _, all| [all.to_vec()]));
    let sums = driver.output(windows().reduce("sum", |a, b| a + b));
    let mut job = driver.start().unwrap();
    [(1, 2), (-2, 6), (4, 7), (-8, 15)].into_iter().for_each(|(n, time)| input.push_at(n, time));
    input.watermark(19);
    input.push_at(16, 0);
    assert_eq!(job.take(&all).unwrap(), [vec![1, 4], vec![], vec![4, 16]]);
    assert_eq!(job.take(&sums).unwrap(), [5, 20]);
}
