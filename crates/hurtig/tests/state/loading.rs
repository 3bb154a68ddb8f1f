//! How much the disk backend reads back for a record or a timer, counted by decoded values.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use hurtig::{
    prelude::*,
    testing::{TestCheckpoint, TestInput, TestJob, TestOutput},
    window::CountTrigger,
};
use serde::{Deserialize, Serialize};

use crate::{DISK, MEMORY, driver, support::*};

const TESTS: usize = 7;
const CACHE: &[(&str, &str)] = &[DISK[0], ("taskmanager.memory.managed.size", "200kb")];

static DECODED: [AtomicUsize; TESTS] = [const { AtomicUsize::new(0) }; TESTS];
/// Of the decoded values: how many are in memory, and the most that were.
static IN_MEMORY: [[AtomicUsize; 2]; TESTS] = [const { [const { AtomicUsize::new(0) }; 2] }; TESTS];

/// Each test has counters of its own.
#[derive(Serialize, Deserialize)]
struct Counted<const TEST: usize> {
    key: u64,
    #[serde(skip, default = "count_decoded::<TEST>")]
    was_decoded: bool,
}

fn count_decoded<const TEST: usize>() -> bool {
    let [now, most] = &IN_MEMORY[TEST];
    DECODED[TEST].fetch_add(1, Relaxed);
    most.fetch_max(now.fetch_add(1, Relaxed) + 1, Relaxed);
    true
}

impl<const TEST: usize> Clone for Counted<TEST> {
    fn clone(&self) -> Self {
        Self { key: self.key, was_decoded: false }
    }
}

impl<const TEST: usize> Drop for Counted<TEST> {
    fn drop(&mut self) {
        IN_MEMORY[TEST][0].fetch_sub(usize::from(self.was_decoded), Relaxed);
    }
}

/// Each record opens a session, which stays after it has fired, for the allowed lateness.
struct Sessions<const TEST: usize> {
    input: TestInput<Counted<TEST>>,
    fired: TestOutput<u64>,
    job: TestJob,
}

impl<const TEST: usize> Sessions<TEST> {
    fn start(backend: &[(&str, &str)], from: Option<&TestCheckpoint>) -> Self {
        let driver = driver(1, backend);
        let (input, records) = driver.timed_input::<Counted<TEST>>("in");
        let windows = records
            .key_by(|record| record.key)
            .window(SessionWindows::with_gap(Duration::from_millis(2)))
            .allowed_lateness(Duration::from_secs(1_000));
        let firsts = windows.reduce("sessions", |first, _| first);
        let fired = driver.output(firsts.map(|record| record.key));
        let job = match from {
            Some(checkpoint) => driver.start_from(checkpoint),
            None => driver.start(),
        };
        Self { input, fired, job: job.unwrap() }
    }

    fn feed(&mut self, key: u64, windows: impl IntoIterator<Item = u64>) {
        for n in windows {
            self.input.push_at(Counted { key, was_decoded: false }, 10 * n as Timestamp);
        }
        self.job.settle().unwrap();
    }

    /// Returns how many sessions have fired.
    fn fire_before(&mut self, window: u64) -> usize {
        self.input.watermark(10 * window as Timestamp);
        self.job.take(&self.fired).unwrap().len()
    }
}

#[test]
fn records_and_timers_load_only_a_part_of_their_keys_windows() {
    const WINDOWS: u64 = 3_000;
    let mut sessions = Sessions::<0>::start(CACHE, None);
    (0..8).for_each(|key| sessions.feed(key, 0..WINDOWS));
    DECODED[0].store(0, Relaxed);
    (0..200).for_each(|turn| sessions.feed(turn % 8, [(mix(turn, 1) >> 8) % WINDOWS]));
    let per_record = DECODED[0].load(Relaxed) / 200;
    assert!((1..WINDOWS as usize / 10).contains(&per_record), "{per_record}");

    IN_MEMORY[0][1].store(0, Relaxed);
    assert_eq!(sessions.fire_before(WINDOWS), 8 * WINDOWS as usize);
    let most = IN_MEMORY[0][1].load(Relaxed);
    assert!((1..WINDOWS as usize).contains(&most), "{most}");
}

#[test]
fn a_timer_loads_no_more_keys_ahead_than_can_stay_in_memory() {
    const KEYS: u64 = 300;
    const WINDOWS: u64 = 60;
    let mut sessions = Sessions::<1>::start(CACHE, None);
    // The keys' timers take turns. Each key has a page, and then some windows in its row.
    for windows in [0..40, 40..WINDOWS] {
        (0..KEYS).for_each(|key| sessions.feed(key, windows.clone().map(|n| n * KEYS + key)));
    }
    DECODED[1].store(0, Relaxed);
    assert_eq!(sessions.fire_before(2 * KEYS), 2 * KEYS as usize);
    let per_timer = DECODED[1].load(Relaxed) / (2 * KEYS as usize);
    assert!((1..3 * WINDOWS as usize).contains(&per_timer), "{per_timer}");
}

#[test]
fn a_key_that_a_checkpoint_has_written_whole_is_loaded_in_parts_too() {
    const WINDOWS: u64 = 500;
    let fill = |backend| {
        let mut sessions = Sessions::<2>::start(backend, None);
        sessions.feed(0, 0..WINDOWS);
        (sessions.job.checkpoint().unwrap(), sessions)
    };
    let ((_, running), (saved, _)) = (fill(CACHE), fill(MEMORY));
    for mut sessions in [running, Sessions::start(CACHE, Some(&saved))] {
        (1..50).for_each(|key| sessions.feed(key, 0..30));
        DECODED[2].store(0, Relaxed);
        sessions.feed(0, [WINDOWS / 2]);
        let decoded = DECODED[2].load(Relaxed);
        assert!((1..WINDOWS as usize / 4).contains(&decoded), "{decoded}");
    }
}

#[test]
fn pages_that_each_record_needs_stay_in_memory() {
    const PARTNERS: usize = 10_000;
    const RECORDS: usize = 20;
    let driver = driver(1, CACHE);
    let (rights, partners) = driver.timed_input::<Counted<3>>("right");
    let (lefts, records) = driver.timed_input::<u64>("left");
    let partners = partners.key_by(|partner| partner.key);
    let join = records.key_by(|key| *key).interval_join(partners, 0..=1_000_000);
    let pairs = driver.output(join.map("join", |_, _| ()));
    let mut job = driver.start().unwrap();
    for time in (1_000..).take(PARTNERS) {
        rights.push_at(Counted { key: 0, was_decoded: false }, time);
    }
    job.settle().unwrap();
    DECODED[3].store(0, Relaxed);
    for time in (1..).take(RECORDS) {
        lefts.push_at(0, time);
        assert_eq!(job.take(&pairs).unwrap().len(), PARTNERS);
    }
    let decoded = DECODED[3].load(Relaxed);
    assert!((1..3 * PARTNERS).contains(&decoded), "{decoded}");
}

#[test]
fn a_record_loads_no_more_of_many_windows_than_of_few() {
    let [few, many] = [1_000, 25_000].map(|windows| {
        let mut sessions = Sessions::<4>::start(DISK, None);
        sessions.feed(0, 0..windows);
        DECODED[4].store(0, Relaxed);
        for turn in 0..20 {
            sessions.feed(0, [(mix(turn, 1) >> 8) % windows]);
            (1..20).for_each(|key| sessions.feed(key, 0..3));
        }
        let decoded = DECODED[4].load(Relaxed);
        assert_eq!(sessions.fire_before(windows), windows as usize + 19 * 3);
        decoded
    });
    assert!((1..few + few / 4).contains(&many), "{few} {many}");
}

struct Remember(MapState<u64, Counted<5>>);

impl KeyedProcessFunction<u64, (u64, u64)> for Remember {
    type Out = ();

    fn process_element(
        &mut self,
        (key, entry): (u64, u64),
        ctx: &mut KeyedContext<u64>,
        _: &mut Collector<()>,
    ) -> Result {
        ctx.state.get(self.0)?.insert(entry, Counted { key, was_decoded: false })?;
        Ok(())
    }
}

#[test]
fn a_record_loads_no_more_of_a_large_map_than_of_a_small_one() {
    let [small, large] = [500, 8_000].map(|entries| {
        let driver = driver(1, DISK);
        let (input, records) = driver.input::<(u64, u64)>("in");
        let keyed = records.key_by(|(key, _)| *key);
        keyed.process("map", |rt| Ok(Remember(rt.map_state("map")?))).discard();
        let mut job = driver.start().unwrap();
        (0..entries).for_each(|entry| input.push((0, entry)));
        job.settle().unwrap();
        DECODED[5].store(0, Relaxed);
        for turn in 0..10 {
            input.push((0, turn));
            job.settle().unwrap();
            (1..200).for_each(|key| input.push((key + 200 * turn, 0)));
            job.settle().unwrap();
        }
        DECODED[5].load(Relaxed)
    });
    assert!((1..2 * small).contains(&large), "{small} {large}");
}

#[test]
fn a_large_window_that_fires_in_each_batch_stays_in_memory() {
    const RECORDS: usize = 20_000;
    let driver = driver(1, CACHE);
    let (input, records) = driver.input::<Counted<6>>("in");
    let windows = records.key_by(|record| record.key).window(GlobalWindows);
    let lengths = windows.trigger(CountTrigger::of(100)).apply("all", |_, _, all| [all.len()]);
    let lengths = driver.output(lengths);
    let mut job = driver.start().unwrap();
    for fed in (100..=RECORDS).step_by(100) {
        (0..100).for_each(|_| input.push(Counted { key: 0, was_decoded: false }));
        assert_eq!(job.take(&lengths).unwrap(), [fed]);
    }
    let decoded = DECODED[6].load(Relaxed);
    assert!((1..3 * RECORDS).contains(&decoded), "{decoded}");
}

static APPENDED: AtomicUsize = AtomicUsize::new(0);

/// It counts as appended for as long as it is in memory.
#[derive(Serialize, Deserialize)]
struct Appended(u64);

impl Drop for Appended {
    fn drop(&mut self) {
        APPENDED.fetch_sub(1, Relaxed);
    }
}

/// Key 1 appends to the second list and others to the first, which they read for a count of 0.
struct Append(ListState<u64>, ListState<Appended>);

impl KeyedProcessFunction<u64, (u64, u64)> for Append {
    type Out = usize;

    fn process_element(
        &mut self,
        (key, count): (u64, u64),
        ctx: &mut KeyedContext<u64>,
        out: &mut Collector<usize>,
    ) -> Result {
        let (mut plain, mut counted) = ctx.state.get((self.0, self.1))?;
        match (key, count) {
            (_, 0) => drop(plain.iter()?),
            (1, _) => {
                counted.extend((0..count).map(Appended));
                out.collect(APPENDED.fetch_add(count as usize, Relaxed));
            }
            _ => plain.extend((0..count).map(|n| n << 40)),
        }
        Ok(())
    }
}

#[test]
fn a_row_that_grows_is_evicted_whatever_other_keys_have_loaded() {
    let [alone, beside] = [false, true].map(|reads| {
        let driver = driver(1, &[DISK[0], ("taskmanager.memory.managed.size", "16mb")]);
        let (input, records) = driver.input::<(u64, u64)>("in");
        let in_memory = driver.output(records.key_by(|(key, _)| *key).process("append", |rt| {
            Ok(Append(rt.list_state("plain")?, rt.list_state("counted")?))
        }));
        let mut job = driver.start().unwrap();
        // Key 2 has key 0 evicted.
        let first = [(0, 50_000), (2, 2_000_000), (3, 1), (4, 1), (0, u64::from(!reads))];
        for record in first.into_iter().chain([(1, 3_300); 800]) {
            input.push(record);
            job.settle().unwrap();
        }
        job.take(&in_memory).unwrap().into_iter().max().unwrap()
    });
    assert!(beside < 2 * alone, "{alone} {beside}");
}
