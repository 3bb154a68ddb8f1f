//! The flags of a job that has one main input, perhaps others, and one output.

use std::{fmt::Display, time::Duration};

use serde::de::DeserializeOwned;

use super::{Address, Input, output::Output};
use crate::{Data, Environment, Result, Stream, connectors::Format};

/// `--input`, `--watch`, `--output` and `--dead-letters`.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Input and output", about = None, long_about = None)]
#[non_exhaustive]
pub struct IoArgs {
    /// A file, folder or pattern, also at s3:// or hdfs://; -, tcp://host:port or kafka://host:port/topic [default: a built-in sample]
    #[arg(long, value_name = "ADDRESS")]
    pub input: Option<Address>,

    /// Go on for ever, and look for new files and lines in each input this often
    #[arg(long, value_name = "INTERVAL", num_args = 0..=1, default_missing_value = "1s", value_parser = interval, requires = "input")]
    pub watch: Option<Duration>,

    /// A folder, also at s3:// or hdfs://; tcp://host:port, kafka://host:port/topic or postgres://user@host/db?table=name [default: print]
    #[arg(long, value_name = "ADDRESS")]
    pub output: Option<Address>,

    /// Set bad input aside at any address that --output takes, or on - [default: fail]
    #[arg(long, value_name = "ADDRESS")]
    pub dead_letters: Option<Address>,
}

impl IoArgs {
    /// Parses the lines of `--input`, or else those of `sample`. See [`Input::read`].
    #[track_caller]
    pub fn read<T: Send + 'static>(
        &self,
        env: &Environment,
        sample: &str,
        parse: impl Fn(&str) -> Result<T> + Send + Sync + 'static,
    ) -> Stream<T> {
        self.main_input(sample).read(env, parse)
    }

    /// The records of `--input`, or else those of `sample`. See [`Input::read_records`].
    #[track_caller]
    pub fn read_records<T: DeserializeOwned + Send + 'static>(
        &self,
        env: &Environment,
        sample: &str,
        format: Format,
    ) -> Stream<T> {
        self.main_input(sample).read_records(env, format)
    }

    /// Whether `--input` may never end.
    pub fn is_endless(&self) -> bool {
        self.main_input("").is_endless()
    }

    fn main_input<'a>(&'a self, sample: &'a str) -> Input<'a> {
        self.other_input(&self.input, sample).named("Input")
    }

    /// The input that a flag of the job's own names, such as its rules, or else `sample`. `--watch`
    /// and `--dead-letters` apply to it too.
    pub fn other_input<'a>(&'a self, address: &'a Option<Address>, sample: &'a str) -> Input<'a> {
        let mut input = Input::new(address, sample);
        (input.watch, input.dead_letters) = (self.watch, self.dead_letters.as_ref());
        input
    }

    /// Writes the records as lines to `--output`, or else prints them. Kafka gets each line as a
    /// value, and a table gets it in its column `line`.
    #[track_caller]
    pub fn write<T: Display + Data>(&self, records: Stream<T>) {
        Output::new(&self.output_or_print()).lines(records);
    }

    /// Writes the records as JSON Lines to `--output`, or else prints them so. A table gets each field
    /// in its column, and Kafka gets JSON, or Avro if its address has the option `registry=URL`.
    #[track_caller]
    pub fn write_records<T: Data>(&self, records: Stream<T>) {
        let address = self.output_or_print();
        let output = Output::new(&address);
        output.records(records, |records| output.json_lines(records));
    }

    /// Like [`Self::write_records`], with lines that `line` makes in place of JSON Lines.
    #[track_caller]
    pub fn write_records_with<T: Data>(
        &self,
        records: Stream<T>,
        line: impl Fn(T) -> String + Send + Sync + 'static,
    ) {
        let address = self.output_or_print();
        let output = Output::new(&address);
        output.records(records, |records| output.lines(records.map(line)));
    }

    fn output_or_print(&self) -> Address {
        self.output.clone().unwrap_or_else(|| "-".into())
    }
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<jiff::SignedDuration>().ok().filter(|span| span.is_positive());
    span.map(|span| span.unsigned_abs())
        .ok_or("expected a time above zero, such as `500ms` or `10s`")
}
