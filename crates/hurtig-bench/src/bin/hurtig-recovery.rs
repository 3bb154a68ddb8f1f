//! What a checkpoint costs when 1% of five million keys have changed, and what a restore costs.
//!
//! The pause is the longest that any record takes through the job while a checkpoint is taken, with
//! one sent every 200 µs.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::mpsc::{Receiver, Sender, channel},
    thread,
    time::{Duration, Instant},
};

use hurtig::{Config, Job, prelude::*};
use yardstick::generator::mix;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const KEYS: u64 = 5_000_000;
const CHECKPOINTS: u64 = 40;

/// Each record stands for a range of numbers, and is answered once those have been counted.
struct Counting {
    job: Job,
    ranges: Sender<(u64, u64)>,
    answers: Receiver<()>,
}

struct Answer(Sender<()>);

impl SinkFunction<()> for Answer {
    fn invoke(&mut self, (): (), _: &mut Context) -> Result {
        Ok(self.0.send(())?)
    }
}

impl Counting {
    fn start<K: Key>(folder: &Path, backend: &str, key: fn(u64) -> K) -> Result<Self> {
        let mut config = Config::new();
        config.set("execution.checkpointing.dir", &folder.to_string_lossy())?;
        config.set("execution.checkpointing.interval", "1h")?;
        config.set("state.backend.type", backend)?;
        let env = Environment::with_config(config);
        env.set_parallelism(2);
        let ((ranges, input), (answer, answers)) = (channel::<(u64, u64)>(), channel());
        env.from_iter(input)
            .flat_map(|(first, end)| (first..end).map(move |n| (n, n + 1 == end)))
            .key_by(move |&(n, _)| key(if n < KEYS { n } else { mix(n) % KEYS }))
            .flat_map_with_state("count", |count: &mut Option<u64>, (_, is_last)| {
                *count.get_or_insert(0) += 1;
                is_last.then_some(())
            })
            .add_sink("answer", move |_| Ok(Answer(answer.clone())));
        Ok(Self { job: env.execute_async("recovery")?, ranges, answers })
    }

    fn count(&self, first: u64, numbers: u64) -> Result<Duration> {
        let start = Instant::now();
        self.ranges.send((first, first + numbers))?;
        self.answers.recv()?;
        Ok(start.elapsed())
    }

    /// Returns the pause.
    fn checkpoint(&self) -> Result<Duration> {
        let (job, mut pause) = (&self.job, Duration::ZERO);
        thread::scope(|scope| {
            let taking = scope.spawn(|| job.checkpoint());
            while !taking.is_finished() {
                pause = pause.max(self.count(0, 1)?);
                thread::sleep(Duration::from_micros(200));
            }
            taking.join().map_err(|_| "the checkpoint panicked")??;
            Ok(pause)
        })
    }
}

fn segments(folder: &Path) -> Result<BTreeMap<PathBuf, u64>> {
    let sized = |entry: fs::DirEntry| Ok((entry.path(), entry.metadata()?.len()));
    fs::read_dir(folder.join("segments"))?.map(|entry| sized(entry?)).collect()
}

fn measure<K: Key>(name: &str, backend: &str, key: fn(u64) -> K) -> Result {
    let folder = tempfile::tempdir()?;
    let counting = Counting::start(folder.path(), backend, key)?;
    counting.count(0, KEYS)?;
    counting.checkpoint()?;
    let mut files = segments(folder.path())?;
    let size: u64 = files.values().sum();
    let (mut shares, mut pauses) = (Vec::new(), Vec::new());
    for turn in 0..CHECKPOINTS {
        counting.count(KEYS + turn * KEYS / 100, KEYS / 100)?;
        pauses.push(counting.checkpoint()?);
        let old = std::mem::replace(&mut files, segments(folder.path())?);
        let new = files.iter().filter(|(path, _)| !old.contains_key(*path));
        shares.push(100.0 * new.map(|(_, bytes)| bytes).sum::<u64>() as f64 / size as f64);
    }
    drop(counting);

    let start = Instant::now();
    let restored = Counting::start(folder.path(), backend, key)?;
    restored.count(0, 1)?;
    let (restore, mean) = (start.elapsed(), shares.iter().sum::<f64>() / shares.len() as f64);
    shares.sort_by(f64::total_cmp);
    pauses.sort();
    let (middle, last) = (shares.len() / 2, shares.len() - 1);
    println!(
        "{name} keys, {backend}: {} MiB; written {:.1}% (mean {mean:.1}%, most {:.1}%); pause {:.1?} (most {:.1?}); restore {restore:.2?}",
        size >> 20,
        shares[middle],
        shares[last],
        pauses[middle],
        pauses[last],
    );
    Ok(())
}

fn main() -> Result {
    for backend in ["memory", "disk"] {
        measure("integer", backend, |n| n)?;
        measure("text", backend, |n| format!("customer-{n}"))?;
    }
    Ok(())
}
