//! The records of all cases, as streams for the jobs and as counts for checking them.
//!
//! There is one type of record and one of key, so that the cases share the operators' code.

use std::{
    cell::Cell,
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use hurtig::prelude::*;
use hurtig_bench::tally::Output;
use serde::{Deserialize, Serialize};
use yardstick::{
    args::Args,
    generator::{Generator, indices},
    spec::RECORDS_PER_MS,
    tally::Tally,
};

/// Inputs are multiples of this, so that they divide evenly into windows and blocks.
pub(crate) const GRAIN: u64 = 6_400;

/// The jobs that go by a key's number of records have an output for so many.
pub(crate) const EVERY: u64 = 8;

/// The subfolders of `--input` that a job reads and writes.
pub(crate) const INPUT: &str = "input";
pub(crate) const OUTPUT: &str = "output";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) key: u64,
    /// In the input, the record's index.
    pub(crate) value: i64,
}

pub(crate) type Keyed = KeyedStream<u64, Record>;

impl Output for Record {
    #[inline]
    fn add_to(self, tally: &mut Tally) {
        tally.add([self.key as i64, self.value, 0, 0]);
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.key, self.value)
    }
}

pub(crate) fn key(record: &Record) -> u64 {
    record.key
}

pub(crate) fn add(first: Record, second: Record) -> Record {
    Record { value: first.value + second.value, ..first }
}

pub(crate) fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub(crate) records: u64,
    pub(crate) keys: u64,
    /// Then half of the records have the key 0.
    is_skewed: bool,
    generator: Generator,
}

impl Input {
    pub(crate) fn new(args: &Args, keys: u64, is_skewed: bool) -> Result<Self> {
        let Args { records, generator, .. } = *args;
        if !records.is_multiple_of(GRAIN) || !(1..=records / 10).contains(&keys) {
            return Err(format!("give a multiple of {GRAIN} records, at least 10 for a key").into());
        }
        Ok(Self { records, keys, is_skewed, generator })
    }

    #[inline]
    pub(crate) fn record(self, i: u64) -> Record {
        let is_hot = self.is_skewed && self.generator.draw(i, 1, 2) == 0;
        Record {
            key: if is_hot { 0 } else { self.generator.draw(i, 0, self.keys) },
            value: i as i64,
        }
    }

    pub(crate) fn all(self) -> impl Iterator<Item = Record> {
        (0..self.records).map(move |i| self.record(i))
    }

    /// The first half, for jobs that read it twice.
    pub(crate) fn half(self) -> Self {
        Self { records: self.records / 2, ..self }
    }

    /// Adds up what `outputs` says for each index, in order. It has a state for each key.
    pub(crate) fn count<S: Clone + Default>(self, outputs: impl Fn(&mut S, u64) -> u64) -> u64 {
        let mut states = vec![S::default(); self.keys as usize];
        (0..self.records).map(|i| outputs(&mut states[self.record(i).key as usize], i)).sum()
    }

    /// The records whose number within their key, from 1, passes the test.
    pub(crate) fn count_nth(self, test: fn(u64) -> bool) -> u64 {
        self.count(|seen: &mut u64, _| {
            *seen += 1;
            test(*seen).into()
        })
    }
}

pub(crate) fn per_record(input: Input) -> u64 {
    input.records
}

pub(crate) fn per_pair(input: Input) -> u64 {
    input.half().records
}

pub(crate) fn per_key(input: Input) -> u64 {
    input.count_nth(|n| n == 1)
}

/// One for [`EVERY`] records of a key.
pub(crate) fn per_run(input: Input) -> u64 {
    input.count_nth(|n| n.is_multiple_of(EVERY))
}

/// What is left to do when the job has ended.
type Epilogue = Box<dyn FnOnce() -> Result>;

/// What a case builds its job from.
pub(crate) struct Job<'a> {
    pub(crate) env: &'a Environment,
    pub(crate) input: Input,
    folder: &'a Path,
    epilogue: Cell<Option<Epilogue>>,
}

impl<'a> Job<'a> {
    pub(crate) fn new(env: &'a Environment, input: Input, folder: &'a Path) -> Self {
        Self { env, input, folder, epilogue: Cell::new(None) }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(crate) fn afterwards(&self, epilogue: impl FnOnce() -> Result + 'static) {
        self.epilogue.set(Some(Box::new(epilogue)));
    }

    pub(crate) fn into_epilogue(self) -> Option<Epilogue> {
        self.epilogue.into_inner()
    }

    pub(crate) fn generate(
        &self,
        count: u64,
        record: impl Fn(u64) -> Record + Copy + Send + Sync + 'static,
    ) -> Stream<Record> {
        self.env.generate(move |instance, instances| {
            indices(count, instance as u64, instances as u64).map(record)
        })
    }

    pub(crate) fn stream_of(&self, input: Input) -> Stream<Record> {
        self.generate(input.records, move |i| input.record(i))
    }

    pub(crate) fn records(&self) -> Stream<Record> {
        self.stream_of(self.input)
    }

    pub(crate) fn half(&self) -> Stream<Record> {
        self.stream_of(self.input.half())
    }

    pub(crate) fn keyed(&self) -> Keyed {
        self.records().key_by(key)
    }

    /// The records in event time, [`RECORDS_PER_MS`] in a millisecond.
    pub(crate) fn timed(&self) -> Keyed {
        dense(self.records()).key_by(key)
    }

    /// One record for each key.
    pub(crate) fn table(&self) -> Stream<Record> {
        self.generate(self.input.keys, |key| Record { key, value: 0 })
    }
}

/// Gives [`RECORDS_PER_MS`] values one timestamp. The watermark is far enough behind for sessions
/// that touch to merge.
pub(crate) fn dense(records: Stream<Record>) -> Stream<Record> {
    let strategy = WatermarkStrategy::bounded_out_of_orderness(millis(1));
    records.assign_timestamps_and_watermarks(strategy, |one| one.value / RECORDS_PER_MS as i64)
}

/// Takes the value for the timestamp, so that each record raises the watermark, `lag` behind it.
pub(crate) fn sparse(records: Stream<Record>, lag: u64) -> Stream<Record> {
    let strategy = WatermarkStrategy::bounded_out_of_orderness(millis(lag));
    records.assign_timestamps_and_watermarks(strategy, |record| record.value)
}
