//! A job that is run in stages, each from the savepoint at which the last one stopped.

use std::{path::PathBuf, thread, time::Duration};

use hurtig::{Error, connectors::Collected, prelude::*};

use super::{Log, Scratch, configured, each_keyed, mapping, next_records, outcome, start, wait};

type AddSource<T> = Box<dyn Fn(&Environment) -> Stream<T>>;

pub(crate) struct Stages<T> {
    source: AddSource<T>,
    /// Adds what else takes the records.
    rest: Box<dyn Fn(Stream<T>)>,
    pub(crate) savepoint: Option<PathBuf>,
    /// Whether each stage has a state directory, a new one. Its savepoint then has nothing to commit.
    pub(crate) is_checkpointed: bool,
    scratch: Scratch,
}

impl<T: Data + Clone> Stages<T> {
    pub(crate) fn of(source: impl Fn(&Environment) -> Stream<T> + 'static) -> Self {
        let (source, rest) = (Box::new(source), Box::new(|_| {}));
        Self { source, rest, savepoint: None, is_checkpointed: false, scratch: Scratch::new() }
    }

    /// Changes the source, for the stages from now on.
    pub(crate) fn set_source(&mut self, source: impl Fn(&Environment) -> Stream<T> + 'static) {
        self.source = Box::new(source);
    }

    pub(crate) fn set_rest(&mut self, rest: impl Fn(Stream<T>) + 'static) {
        self.rest = Box::new(rest);
    }

    fn job(&self, parallelism: usize, pause: Duration) -> (Environment, Collected<T>) {
        let path = self.savepoint.iter().map(|path| path.to_str().unwrap());
        let mut settings: Vec<_> =
            path.map(|path| ("execution.state-recovery.path", path)).collect();
        let state = self.scratch.path(&format!("state-{}", self.scratch.names().len()));
        if self.is_checkpointed {
            settings.push(("execution.checkpointing.dir", &state));
            settings.push(("execution.checkpointing.interval", "20ms"));
        }
        let env = configured(parallelism, &settings);
        let records = (self.source)(&env).map(move |record| {
            thread::sleep(pause);
            record
        });
        (self.rest)(records.clone());
        (env, records.collect())
    }

    /// Runs slowly, and stops soon after so many records. Returns all that there were.
    #[track_caller]
    pub(crate) fn stop_after(&mut self, count: usize, parallelism: usize) -> Vec<T> {
        let (env, collected) = self.job(parallelism, Duration::from_micros(500));
        let job = start(env);
        let mut records = next_records(&collected, count);
        self.savepoint = Some(job.stop_with_savepoint(self.scratch.path("")).unwrap());
        assert!(!wait(job).unwrap().is_finished());
        records.extend(collected.take());
        records
    }

    /// Runs to the end of the input.
    #[track_caller]
    pub(crate) fn finish(&self, parallelism: usize) -> Result<Vec<T>, Error> {
        let (env, collected) = self.job(parallelism, Duration::ZERO);
        outcome(env).map(|_| collected.take())
    }

    /// The records of a stage at each parallelism, the last of which runs to the end.
    #[track_caller]
    pub(crate) fn run_at(&mut self, parallelisms: &[usize]) -> Vec<T> {
        let (&last, stopped) = parallelisms.split_last().unwrap();
        let mut records = Vec::new();
        for &parallelism in stopped {
            records.extend(self.stop_after(30, parallelism));
        }
        records.extend(self.finish(last).unwrap());
        records
    }
}

/// A job that checkpoints often, and restarts at once after each failure.
pub(crate) fn restarting(parallelism: usize, state: &str) -> Environment {
    let settings = [
        ("execution.checkpointing.dir", state),
        ("execution.checkpointing.interval", "5ms"),
        ("restart-strategy.type", "fixed-delay"),
        ("restart-strategy.fixed-delay.attempts", "100"),
        ("restart-strategy.fixed-delay.delay", "1ms"),
    ];
    configured(parallelism, &settings)
}

/// Passes the records on, and fails once at each of these.
pub(crate) fn failing_once_at<T: Data + PartialEq>(records: Stream<T>, bad: Vec<T>) -> Stream<T> {
    let bad = std::sync::Mutex::new(bad);
    records.try_map(move |record| {
        let mut bad = bad.lock().unwrap();
        match bad.iter().position(|bad| *bad == record).map(|at| bad.remove(at)) {
            Some(_) => Err("once".into()),
            None => Ok(record),
        }
    })
}

/// Logs `open <attempt>` for each instance that opens.
pub(crate) fn logging_opens<T: Data>(records: Stream<T>, log: &Log) -> Stream<T> {
    let log = log.clone();
    records.process("log", move |rt| {
        log.add(format!("open {}", rt.attempt()));
        Ok(mapping(|record| record))
    })
}

/// Gives rising times their watermarks, and pairs each with whether it is late after a shuffle.
pub(crate) fn with_lateness(times: Stream<Timestamp>) -> Stream<(Timestamp, bool)> {
    let times =
        times.assign_timestamps_and_watermarks(WatermarkStrategy::monotonous(), |&time| time);
    times.key_by(|time| time % 7).process("lateness", |_| {
        Ok(each_keyed(|time, ctx, out| {
            out.collect((time, time <= ctx.time.watermark()));
            Ok(())
        }))
    })
}
