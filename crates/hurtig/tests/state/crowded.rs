//! Keys with so many timers, windows and joined records that the disk backend stows them as pages.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    time::Duration,
};

use hurtig::{
    prelude::*,
    savepoint::{Savepoint, Selection},
    testing::{TestInput, TestJob, TestOutput},
};
use proptest::{collection::vec, prelude::*};

use crate::{
    BACKENDS, DISK, MEMORY, driver,
    fixture::{Firings, copy_savepoint},
    reading::{lines, selected},
    support::*,
    verified,
};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/state/fixtures/crowded-1");
const OPERATORS: [&str; 5] = ["alarms", "sessions", "late", "slices", "join"];

/// Sets a timer for each record in one of two sets, and deletes one in the other.
struct Alarms([Timers; 2]);

impl KeyedProcessFunction<u64, u64> for Alarms {
    type Out = String;

    fn process_element(
        &mut self,
        n: u64,
        ctx: &mut KeyedContext<u64>,
        _: &mut Collector<String>,
    ) -> Result {
        let (time, set) = (time_of(n), n as usize % 2);
        ctx.timers.register(self.0[set], time);
        ctx.timers.delete(self.0[1 - set], time + 1);
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        ctx: &mut KeyedContext<u64>,
        out: &mut Collector<String>,
    ) -> Result {
        emit(out, format!("alarm {} {} {}", *ctx.key, timer.time, timer.is_from(self.0[0])))
    }
}

/// A record is a number that holds its key and its time.
fn record(key: u64, time: Timestamp, noise: u64) -> u64 {
    (key << 40) | ((time as u64) << 8) | (noise & 0xFF)
}

fn time_of(record: u64) -> Timestamp {
    Timestamp::from((record >> 8) as u32)
}

struct Crowded {
    job: TestJob,
    input: TestInput<u64>,
    output: TestOutput<String>,
}

impl Crowded {
    /// The sets of timers are declared in the reverse order at an odd parallelism.
    fn start(parallelism: usize, backend: &[(&str, &str)], from: Option<&Path>) -> Self {
        let from = from.map(|path| ("execution.state-recovery.path", path.to_str().unwrap()));
        let driver = driver(parallelism, &[backend, from.as_slice()].concat());
        let (input, stream) = driver.timed_input::<u64>("in");
        let (keyed, millis) = (|| stream.clone().key_by(|n| n >> 40), Duration::from_millis);
        let outputs = [
            keyed().process("alarms", move |rt| {
                let (mut names, turn) = (["even", "odd"], parallelism % 2);
                names.rotate_left(turn);
                let mut sets = [rt.event_time_timers(names[0])?, rt.event_time_timers(names[1])?];
                sets.rotate_left(turn);
                Ok(Alarms(sets))
            }),
            keyed().window(SessionWindows::with_gap(millis(3))).apply(
                "sessions",
                |key, window, records| {
                    Some(format!("session {key} {window:?} {}", records.iter().sum::<u64>()))
                },
            ),
            keyed()
                .window(TumblingWindows::of(millis(5)))
                .allowed_lateness(millis(2_000))
                .process("late", |rt| Ok(Firings(rt.per_window(|rt| rt.value_state("firings"))?))),
            keyed()
                .window(SlidingWindows::of(millis(8), millis(4)))
                .reduce_commutative("slices", |a, b| a + b)
                .map(|sum| format!("slices {sum}")),
            keyed()
                .interval_join(stream.clone().filter(|n| n % 4 == 0).key_by(|n| n >> 40), -2..=2)
                .map("join", |left, right| format!("join {left} {right}")),
        ];
        let output = driver.output(outputs.into_iter().reduce(Stream::union).unwrap());
        Self { job: driver.start().unwrap(), input, output }
    }

    /// Gives one of three keys its records, and then a few others one each, which evicts it.
    fn feed(&mut self, seed: u64, from: Timestamp, (count, spread): (u64, u64)) -> Vec<String> {
        for noise in (0..count).map(|index| mix(seed, index)) {
            let time = from + ((noise >> 8) % spread) as Timestamp;
            self.input.push_at(record(seed % 3, time, noise), time);
        }
        self.job.settle().unwrap();
        (3..40).for_each(|key| self.input.push_at(record(key, from, seed), from));
        sorted(self.job.take(&self.output).unwrap())
    }

    fn finish(mut self) -> Vec<String> {
        self.job.finish().unwrap();
        sorted(self.job.take(&self.output).unwrap())
    }
}

#[derive(Clone, Debug)]
enum Step {
    /// A seed, how far from the watermark they start, and their count and spread.
    Records(u64, i64, (u64, u64)),
    /// So many for one window, whose list has pages of its own.
    Burst(u64, i64),
    Watermark(i64),
    Checkpoint,
    /// Goes on from a checkpoint with this parallelism and backend.
    Move(usize, usize),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let count = prop_oneof![1..4_u64, 100..500_u64];
    let records = (any::<u64>(), -900..3_000_i64, (count, 1..3_000_u64));
    let step = prop_oneof![
        12 => records.prop_map(|(seed, ahead, size)| Step::Records(seed, ahead, size)),
        1 => (any::<u64>(), 1..3_000_i64).prop_map(|(seed, ahead)| Step::Burst(seed, ahead)),
        3 => (1..500_i64).prop_map(Step::Watermark),
        1 => Just(Step::Checkpoint),
        1 => (1..4_usize, 0..4_usize).prop_map(|(parallelism, own)| Step::Move(parallelism, own.min(1))),
    ];
    vec(step, 25..40)
}

#[test]
fn the_disk_backend_gives_and_saves_what_an_undisturbed_job_in_memory_does() {
    compare(6, steps());
}

#[test]
fn so_it_does_with_branches_over_its_pages() {
    let everywhere = |seed: u64, count| Step::Records(3 * seed, 0, (count, 20_000));
    let steps = [
        everywhere(0, 2_000),
        everywhere(1, 30),
        Step::Watermark(2_000),
        everywhere(2, 100),
        Step::Checkpoint,
        Step::Move(2, 1),
        everywhere(3, 30),
        Step::Watermark(9_000),
        everywhere(4, 30),
    ];
    compare(1, Just(steps.into()));
}

#[test]
fn timers_in_several_levels_of_pages_fire_like_those_in_a_set() {
    const SPREAD: u64 = 60_000;
    let driver = driver(1, DISK);
    let (input, stream) = driver.timed_input::<u64>("in");
    let fired = driver.output(stream.key_by(|n| n >> 40).process("alarms", |rt| {
        Ok(Alarms([rt.event_time_timers("even")?, rt.event_time_timers("odd")?]))
    }));
    let (mut job, mut model, mut watermark) = (driver.start().unwrap(), BTreeSet::new(), 0);
    for turn in 0..30 {
        let count = if turn == 0 { SPREAD / 2 } else { 1 << (turn % 7) };
        // The other keys evict the first.
        for (index, key) in (0..count).map(|_| 0).chain(1..40).enumerate() {
            let noise = mix(turn, index as u64);
            let (time, is_even) =
                (watermark + 1 + ((noise >> 8) % SPREAD) as i64, noise.is_multiple_of(2));
            input.push_at(record(key, time, noise), time);
            model.insert((time, key, is_even));
            model.remove(&(time + 1, key, !is_even));
            if index as u64 + 1 == count {
                job.settle().unwrap();
            }
        }
        if turn == 15 {
            let saved = verified(&mut job);
            job.restore(&saved).unwrap();
        }
        watermark += if turn == 29 { SPREAD } else { mix(turn, 0) % 1_000 + 1 } as i64;
        input.watermark(watermark);
        let due = model.extract_if(..(watermark + 1, 0, false), |_| true);
        let due = due.map(|(time, key, is_even)| format!("alarm {key} {time} {is_even}"));
        assert_same(&sorted(job.take(&fired).unwrap()), &sorted(Vec::from_iter(due)));
    }
    verified(&mut job);
}

fn compare(cases: u32, steps: impl Strategy<Value = Vec<Step>>) {
    for_random(cases, steps, |steps| {
        let mut runs = [Crowded::start(1, MEMORY, None), Crowded::start(1, DISK, None)];
        let (mut watermark, mut checkpoints) = (1_000, Vec::new());
        runs.iter().for_each(|run| run.input.watermark(watermark));
        for step in steps {
            println!("{step:?}");
            let [expected, actual] = match step {
                Step::Records(seed, ahead, size) => {
                    runs.each_mut().map(|run| run.feed(seed, watermark + ahead, size))
                }
                Step::Burst(seed, ahead) => {
                    runs.each_mut().map(|run| run.feed(seed, watermark + ahead, (300, 1)))
                }
                Step::Watermark(ahead) => {
                    watermark += ahead;
                    runs.iter().for_each(|run| run.input.watermark(watermark));
                    runs.each_mut().map(|run| sorted(run.job.take(&run.output).unwrap()))
                }
                Step::Checkpoint => runs.each_mut().map(|run| {
                    let saved = verified(&mut run.job);
                    // The order in a session, and when slices and joins wake, may differ.
                    let all = OPERATORS.map(|name| sorted(lines(saved.path(), name)));
                    let kept = |line: &String| line.contains("\"value\"");
                    let [alarms, sessions, late, rest @ ..] = all;
                    let rest = rest.into_iter().flatten().filter(kept);
                    [alarms, sessions, late].into_iter().flatten().chain(rest).collect()
                }),
                Step::Move(parallelism, backend) => {
                    checkpoints.push(runs[1].job.checkpoint().unwrap());
                    let from = checkpoints.last().map(|saved| saved.path());
                    runs[1] = Crowded::start(parallelism, BACKENDS[backend], from);
                    continue;
                }
            };
            assert_same(&actual, &expected);
        }
        let [expected, actual] = runs.map(Crowded::finish);
        assert_same(&actual, &expected);
    });
}

/// The job and this input are frozen with the files, which `HURTIG_WRITE_FIXTURE=<folder>` writes.
#[test]
fn pages_of_version_1_open_whole() {
    let mut run = Crowded::start(2, DISK, None);
    run.input.watermark(0);
    for seed in [0, 3, 1] {
        run.feed(seed, 1, (120, 1_500));
    }
    run.input.watermark(300);
    run.feed(2, 301, (1, 1));
    let saved = run.job.checkpoint().unwrap();
    if let Some(folder) = std::env::var_os("HURTIG_WRITE_FIXTURE") {
        fs::remove_dir_all(&folder).ok();
        copy_savepoint(saved.path(), folder.as_ref());
    }
    let expected = run.finish();
    for (parallelism, backend) in [(3, MEMORY), (1, DISK)] {
        let restored = Crowded::start(parallelism, backend, Some(FIXTURE.as_ref()));
        assert_same(&restored.finish(), &expected);
    }

    // Each set of timers can be read alone, though they share their pages.
    for (set, is_even) in [("even", true), ("odd", false)] {
        let env = environment(1);
        let timers = Savepoint::open(FIXTURE).unwrap().timers::<u64>(&env, "alarms", set).unwrap();
        let read = timers.map(move |(key, time)| format!("alarm {key} {time} {is_even}")).collect();
        self::run(env);
        let is_own =
            |line: &&String| line.starts_with("alarm") && line.ends_with(&is_even.to_string());
        assert_same(&sorted(read.take()), &Vec::from_iter(expected.iter().filter(is_own).cloned()));
    }
}

#[test]
fn a_state_that_is_selected_is_found_in_the_pages_of_others_too() {
    for operator in OPERATORS {
        let mut by_state = BTreeMap::<_, Vec<_>>::new();
        for line in lines(FIXTURE, operator) {
            let entry: serde_json::Value = serde_json::from_str(&line).unwrap();
            by_state.entry(entry["state"].as_str().map(String::from)).or_default().push(line);
        }
        assert!(by_state.len() > 1, "{operator}");
        for (state, expected) in by_state {
            let selection = Selection { operator: Some(operator.into()), state, key: None };
            assert_same(&selected(FIXTURE, &selection), &expected);
        }
    }
}
