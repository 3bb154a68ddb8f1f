//! The flags of a job that reads lines and writes lines.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use crate::{
    Data, Environment, Result, Stream, StreamSink,
    connectors::{FileSink, SocketSink, TextSource, tcp_address},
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
        // Not named after the path, so that the input can move between two runs of a job.
        let text =
            env.read_text(TextSource::address_or(self.input.as_ref(), sample).named("Input"));
        let Some(address) = &self.dead_letters else { return text.parse(parse) };
        let letters = env.side_output("dead-letters");
        let records = text.dead_letters_to(letters).parse(parse);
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
