//! `temp-jump` on an open-loop source, with the latency of each output from when its record was due.

use std::{
    fs::OpenOptions,
    io::Write,
    iter::{self, Peekable},
    mem,
    num::NonZero,
    path::PathBuf,
    sync::{Mutex, OnceLock},
    task::Waker,
    thread,
    time::{Duration, Instant},
};

use hurtig::{Boundedness, ReadStatus, Source, SourceContext, SourceReader, prelude::*};
use yardstick::{
    args::Args,
    generator::indices,
    spec::{FEW_KEYS, JUMP},
    tally::Row,
};

// Times are in microseconds.
const SECOND: u64 = 1_000_000;
/// Records are released at the multiples of this.
const TICK: u64 = 100;
/// A source that has not ended so long after its last record was due gives up.
const PATIENCE: u64 = 500_000;
const BUCKET: u64 = 10;

pub(crate) fn run(args: &Args, rate: NonZero<u64>, warm_up: u64, histogram: PathBuf) -> Result {
    let (generator, schedule) = (args.generator, Schedule { rate, records: args.records });
    hurtig_bench::run(args, |env| {
        let own = move |instance, instances| indices(schedule.records, instance, instances);
        env.add_source("paced", Paced { schedule, indices: own })
            .map(move |i| (i, generator.event(i, FEW_KEYS)))
            .key_by(|(_, reading)| reading.key)
            .flat_map_with_state("jump", |last: &mut Option<i64>, (i, reading)| {
                let before = last.replace(reading.value)?;
                let row = [reading.key as i64, before, reading.value, 0];
                ((reading.value - before).abs() > JUMP).then_some((i, row))
            })
            .rich_map("latency", move |_| {
                Ok(Latencies { schedule, warm_up, counts: Vec::new(), file: histogram.clone() })
            })
    })
    .map(drop)
}

/// The time since the first read.
fn now() -> u64 {
    static START: OnceLock<Instant> = OnceLock::new();
    START.get_or_init(Instant::now).elapsed().as_micros() as u64
}

/// Has `waker` woken at every tick, by one thread for all.
fn subscribe(waker: &Waker) {
    static WAKERS: Mutex<Vec<Waker>> = Mutex::new(Vec::new());
    let wakers = || WAKERS.lock().expect("no panic while it is locked");
    let mut subscribers = wakers();
    if subscribers.is_empty() {
        thread::spawn(move || {
            loop {
                thread::sleep(Duration::from_micros(TICK - now() % TICK));
                wakers().iter().for_each(Waker::wake_by_ref);
            }
        });
    }
    subscribers.push(waker.clone());
}

#[derive(Clone, Copy)]
struct Schedule {
    rate: NonZero<u64>,
    records: u64,
}

impl Schedule {
    fn due(self, index: u64) -> u64 {
        index * SECOND / self.rate
    }

    /// The first index that has not been released at this time.
    fn released(self, time: u64) -> u64 {
        (time - time % TICK) * self.rate.get() / SECOND
    }
}

/// Gives each instance its indices as they are released.
struct Paced<F> {
    schedule: Schedule,
    indices: F,
}

impl<F, I> Source for Paced<F>
where
    F: Fn(u64, u64) -> I + Send + Sync + 'static,
    I: Iterator<Item = u64> + 'static,
{
    type Out = u64;
    type Reader = Reader<I>;

    fn boundedness(&self) -> Boundedness {
        Boundedness::Unbounded
    }

    fn is_parallel(&self) -> bool {
        true
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<Reader<I>> {
        let indices = (self.indices)(rt.instance_index() as u64, rt.parallelism() as u64);
        Ok(Reader { schedule: self.schedule, indices: indices.peekable(), is_subscribed: false })
    }
}

struct Reader<I: Iterator> {
    schedule: Schedule,
    indices: Peekable<I>,
    is_subscribed: bool,
}

impl<I: Iterator<Item = u64> + 'static> SourceReader for Reader<I> {
    type Out = u64;

    fn read(&mut self, ctx: &mut SourceContext, out: &mut Collector<u64>) -> Result<ReadStatus> {
        if !mem::replace(&mut self.is_subscribed, true) {
            subscribe(ctx.waker());
        }
        let time = now();
        let released = self.schedule.released(time);
        out.collect_all(
            iter::from_fn(|| self.indices.next_if(|&i| i < released)).take(ctx.limit()),
        );
        Ok(match self.indices.peek() {
            None => ReadStatus::Finished,
            _ if time > self.schedule.due(self.schedule.records) + PATIENCE => ReadStatus::Finished,
            Some(&next) if next < released => ReadStatus::More,
            Some(_) => ReadStatus::Pending,
        })
    }
}

/// Runs in the sink's chain. At the end it appends a line `microseconds count` for each bucket.
struct Latencies {
    schedule: Schedule,
    warm_up: u64,
    counts: Vec<u64>,
    file: PathBuf,
}

impl RichMapFunction<(u64, Row)> for Latencies {
    type Out = Row;

    fn map(&mut self, (index, row): (u64, Row), _: &mut Context) -> Result<Row> {
        let bucket = (now() - self.schedule.due(index)).div_ceil(BUCKET) as usize;
        if bucket >= self.counts.len() {
            self.counts.resize(bucket + 1, 0);
        }
        self.counts[bucket] += u64::from(index >= self.warm_up);
        Ok(row)
    }

    fn close(&mut self, _: &mut Context) -> Result {
        let used = (0..).zip(&self.counts).filter(|&(_, &count)| count > 0);
        let lines: String = used.map(|(i, count)| format!("{} {count}\n", i * BUCKET)).collect();
        let mut file = OpenOptions::new().create(true).append(true).open(&self.file)?;
        Ok(file.write_all(lines.as_bytes())?)
    }
}
