//! Memory outside state stays flat. This is a binary of its own, because it counts every allocation.
//!
//! Each job here would need well over a hundred megabytes if its records or keys piled up.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod support;

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};

use hurtig::{Data, prelude::*};
use support::*;

const FLAT: usize = 96 << 20;
const MANY: u64 = 3_000_000;

type Record = [u64; 8];

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[expect(unsafe_code, reason = "an allocator cannot be written without it")]
// SAFETY: all the work is the system allocator's.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Keeps the other tests from allocating.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the stream into a sink that lags behind, and checks the count and the memory.
#[track_caller]
fn assert_flat<T: Data>(count: u64, build: impl FnOnce(&Environment) -> Stream<T>) {
    let (_alone, env, arrived) = (alone(), environment(2), Arc::new(AtomicU64::new(0)));
    let counter = Arc::clone(&arrived);
    let sink = build(&env).add_sink("slow", move |_| {
        let counter = Arc::clone(&counter);
        Ok(Consume(move |_| {
            if counter.fetch_add(1, Relaxed).is_multiple_of(50_000) {
                thread::sleep(Duration::from_millis(5));
            }
            Ok(())
        }))
    });
    sink.set_parallelism(1);
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    run(env);
    let grown = PEAK.load(Relaxed) - before;
    println!("the job took {} MiB", grown >> 20);
    assert_eq!(arrived.load(Relaxed), count);
    assert!(grown < FLAT);
}

fn records() -> impl Iterator<Item = Record> {
    (0..MANY).map(|n| [n; 8])
}

fn shuffled(records: Stream<Record>) -> Stream<Record> {
    records.key_by(|record| record[0] % 100).into_stream().map(|record| record)
}

fn from_one_callback(env: &Environment) -> Stream<Record> {
    env.from_elements([0]).process("expand", |_| {
        Ok(each(|_: u8, _, out| {
            records().for_each(|record| out.collect(record));
            Ok(())
        }))
    })
}

#[test]
fn a_slow_sink_holds_a_fast_source_back() {
    assert_flat(2 * MANY, |env| shuffled(env.generate(|_, _| records())));
}

#[test]
fn a_slow_sink_holds_a_file_back() {
    let scratch = Scratch::new();
    let file = {
        let _alone = alone();
        scratch.write("in", "a line of no great length\n".repeat(MANY as usize))
    };
    assert_flat(MANY, |env| env.read_text_file(file));
}

#[test]
fn an_iterator_can_expand_a_record_a_millionfold() {
    assert_flat(MANY, |env| env.from_elements([0]).flat_map(|_| records()));
    assert_flat(MANY, |env| shuffled(env.from_elements([0]).flat_map(|_| records())));
}

#[test]
fn one_callback_can_expand_a_record_a_millionfold() {
    assert_flat(MANY, from_one_callback);
    assert_flat(MANY, |env| shuffled(from_one_callback(env)));
}

#[test]
fn expansions_can_multiply_across_a_shuffle() {
    assert_flat(MANY, |env| {
        let thousands = env.from_elements([0]).flat_map(|_| (0..MANY / 1_000).map(|n| [n; 8]));
        shuffled(shuffled(thousands).flat_map(|record| std::iter::repeat_n(record, 1_000)))
    });
}

#[test]
fn input_that_waits_for_a_variable_is_not_in_memory() {
    assert_flat(MANY, |env| {
        let all = env.from_elements([0]).flat_map(|_| records());
        let first = all.clone().filter(|record| record[0] == 0).into_broadcast_variable("first");
        all.with_broadcast_variable(first).map(|record| record)
    });
}

#[test]
fn keys_whose_state_is_empty_take_no_memory() {
    assert_flat(MANY, |env| {
        let twice = env.generate(|_, _| (0..MANY).flat_map(|n| [n, n])).set_parallelism(1);
        twice.key_by(|&n| [n; 4]).process("pair", |rt| {
            let states = (rt.value_state("a")?, rt.list_state("b")?, rt.map_state("c")?);
            Ok(each_keyed(move |n: u64, ctx, out| {
                let (value, mut list, mut map) = ctx.state.get(states)?;
                if let Some(first) = value.take() {
                    list.retain(|_| false)?;
                    map.remove(&n)?;
                    out.collect(first);
                } else {
                    *value = Some(n);
                    list.push(n);
                    map.insert(n, ())?;
                }
                Ok(())
            }))
        })
    });
}

#[test]
fn memory_comes_back_when_many_keys_are_cleared() {
    const KEYS: u64 = 1_000_000;
    let (_alone, env, (sender, receiver)) = (alone(), environment(2), mpsc::channel());
    let toggled = env
        .from_iter(receiver)
        .flat_map(|()| 0..KEYS)
        .key_by(|&n| n)
        .filter_with_state("toggle", |state: &mut Option<Record>, &n| {
            *state = state.xor(Some([n; 8]));
            n == KEYS - 1
        })
        .collect();
    let (before, _job) = (LIVE.load(Relaxed), start(env));
    let grown = || LIVE.load(Relaxed).saturating_sub(before);
    sender.send(()).unwrap();
    next_records(&toggled, 1);
    assert!(grown() > KEYS as usize * size_of::<Record>());
    sender.send(()).unwrap();
    wait_until("the memory is freed", || grown() < FLAT / 4);
}

/// Runs a keyed function on the disk backend, with a small share of what its state needs.
#[track_caller]
fn assert_within_budget<F>(
    keys: u64,
    open: fn(&mut RuntimeContext<scope::KeyedProcess>) -> Result<F>,
) -> Vec<u64>
where
    F: KeyedProcessFunction<u64, u64, Out = u64>,
{
    const BUDGET: usize = 8 << 20;
    let _alone = alone();
    let size = BUDGET.to_string();
    let env = configured(
        2,
        &[("state.backend.type", "disk"), ("taskmanager.memory.managed.size", &size)],
    );
    let numbers = env.generate(|instance, instances| (instance as u64..STORED).step_by(instances));
    let timed = numbers.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |_| 0);
    let sums =
        timed.key_by(move |n| n % keys).process("keep", open).filter(|&sum| sum > 0).collect();
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    run(env);
    let grown = PEAK.load(Relaxed) - before;
    println!("the job took {} MiB", grown >> 20);
    assert!(grown < 4 * BUDGET);
    sums.take()
}

/// Each takes 1,000 bytes in a list, and again in a map.
const STORED: u64 = 40_000;

/// Keeps a text for each record, and counts them when a timer at the end of the input fires.
struct Hoard {
    states: (ListState<String>, MapState<u64, String>),
    timers: Timers,
}

impl Hoard {
    fn open(rt: &mut RuntimeContext<scope::KeyedProcess>) -> Result<Self> {
        Ok(Self {
            states: (rt.list_state("list")?, rt.map_state("map")?),
            timers: rt.event_time_timers("end")?,
        })
    }
}

impl KeyedProcessFunction<u64, u64> for Hoard {
    type Out = u64;

    fn process_element(
        &mut self,
        n: u64,
        ctx: &mut KeyedContext<u64>,
        _: &mut Collector<u64>,
    ) -> Result {
        let (mut list, mut map) = ctx.state.get(self.states)?;
        list.push("x".repeat(1_000));
        map.insert(n, "x".repeat(1_000))?;
        ctx.timers.register(self.timers, 1);
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        ctx: &mut KeyedContext<u64>,
        out: &mut Collector<u64>,
    ) -> Result {
        let ((mut list, mut map), mut bytes) = (ctx.state.get(self.states)?, 0);
        let mut count = |text: &String| {
            bytes += text.len() as u64;
            Ok(())
        };
        list.for_each(&mut count)?;
        map.for_each(|_, text| count(text))?;
        out.collect(bytes);
        Ok(())
    }
}

#[test]
fn many_keys_with_timers_stay_within_the_disk_backends_budget() {
    assert_same(&assert_within_budget(STORED, Hoard::open), &[2_000; STORED as usize]);
}

#[test]
fn one_keys_list_and_map_can_be_larger_than_the_budget() {
    assert_eq!(assert_within_budget(1, Hoard::open), [2_000 * STORED]);
}
