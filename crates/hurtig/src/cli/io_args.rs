//! The flags of a job that reads lines and writes lines.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;

use crate::{
    Data, DeadLetter, Environment, Result, SideOutput, Stream, StreamSink,
    connectors::{FileSink, Format, SocketSink, Text, TextSource, tcp_address},
};

/// `--input`, `--output` and `--dead-letters`.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Input and output", about = None, long_about = None)]
#[non_exhaustive]
pub struct IoArgs {
    /// A file, a folder, - or tcp://host:port [default: a built-in sample]
    #[arg(long, value_name = "ADDRESS")]
    pub input: Option<PathBuf>,

    /// A folder or tcp://host:port [default: print]
    #[arg(long, value_name = "ADDRESS")]
    pub output: Option<PathBuf>,

    /// Set bad input lines aside in a folder, at tcp://host:port or on - [default: fail]
    #[arg(long, value_name = "ADDRESS")]
    pub dead_letters: Option<PathBuf>,
}

impl IoArgs {
    /// Parses the lines of `--input`, or else those of `sample`. Blank lines are skipped.
    #[track_caller]
    pub fn read<T: Send + 'static>(
        &self,
        env: &Environment,
        sample: &str,
        parse: impl Fn(&str) -> Result<T> + Send + Sync + 'static,
    ) -> Stream<T> {
        let text = env.read_text(self.source(sample));
        self.with_dead_letters(env, |letters| {
            letters.into_iter().fold(text, Text::dead_letters_to).parse(parse)
        })
    }

    /// The records of `--input`, or else those of `sample`, from CSV or JSON Lines.
    #[track_caller]
    pub fn read_records<T: DeserializeOwned + Send + 'static>(
        &self,
        env: &Environment,
        sample: &str,
        format: Format,
    ) -> Stream<T> {
        self.with_dead_letters(env, |letters| {
            let format = letters.into_iter().fold(format, Format::dead_letters_to);
            env.read_records(self.source(sample), format)
        })
    }

    /// Whether `--input` is standard input or a socket, which may never end.
    pub fn is_live(&self) -> bool {
        self.source("").is_live()
    }

    /// It is not named after the path, so that the input can move between two runs of a job.
    fn source(&self, sample: &str) -> TextSource {
        TextSource::address_or(self.input.as_ref(), sample).named("Input")
    }

    #[track_caller]
    fn with_dead_letters<T: Send + 'static>(
        &self,
        env: &Environment,
        read: impl FnOnce(Option<SideOutput<DeadLetter<String>>>) -> Stream<T>,
    ) -> Stream<T> {
        let Some(address) = &self.dead_letters else { return read(None) };
        let letters = env.side_output("dead-letters");
        let records = read(Some(letters));
        write_to(records.side_output(letters), address, "dead-letter").name("Dead letters");
        records
    }

    /// Writes the records as lines to `--output`, or else prints them.
    #[track_caller]
    pub fn write<T: Display + Data>(&self, records: Stream<T>) -> StreamSink<T> {
        write_to(records, self.output.as_deref().unwrap_or("-".as_ref()), "")
    }
}

#[track_caller]
fn write_to<T: Display + Data>(records: Stream<T>, address: &Path, label: &str) -> StreamSink<T> {
    match address.to_str().map(|text| (text, tcp_address(text))) {
        Some(("-", _)) => records.print_labeled(label),
        Some((_, Some(server))) => {
            records.sink_to("Socket", SocketSink::new(server)).set_parallelism(1)
        }
        _ => records.sink_to("Files", FileSink::new(address)),
    }
}
