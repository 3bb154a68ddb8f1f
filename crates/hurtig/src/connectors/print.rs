//! Printing records.

use std::{
    fmt::Display,
    io::{self, Write},
};

use super::line_writer::{Destination, LineWriter};
use crate::{Error, Result, RuntimeContext, Sink, Stream, StreamSink};

/// Prints each record on a line, after Flink's prefix.
///
/// | | no label | label |
/// |---|---|---|
/// | one instance | `record` | `label> record` |
/// | instance 2 of several, counted from 1 | `2> record` | `label:2> record` |
///
/// Lines of different instances never run into each other. After a restart, the records since the
/// last checkpoint are printed again.
#[derive(Clone, Debug)]
pub struct PrintSink {
    console: Console,
    label: String,
}

/// Where a [`PrintSink`] prints.
#[derive(Clone, Copy, Debug)]
pub enum Console {
    Out,
    Err,
}

impl PrintSink {
    /// To standard output.
    pub fn stdout() -> Self {
        Self { console: Console::Out, label: String::new() }
    }

    /// To standard error.
    pub fn stderr() -> Self {
        Self { console: Console::Err, label: String::new() }
    }

    /// Starts each line with a label.
    #[must_use]
    pub fn label(self, label: &str) -> Self {
        Self { label: label.to_owned(), ..self }
    }
}

impl<T: Display + Send + 'static> Stream<T> {
    /// Prints the records to standard output. See [`PrintSink`].
    #[track_caller]
    pub fn print(self) -> StreamSink<T> {
        self.print_labeled("")
    }

    /// Prints the records to standard output, after a label.
    #[track_caller]
    pub fn print_labeled(self, label: &str) -> StreamSink<T> {
        self.sink_to("Print to Std. Out", PrintSink::stdout().label(label))
    }

    /// Prints the records to standard error.
    #[doc(alias = "printToErr")]
    #[track_caller]
    pub fn print_to_err(self) -> StreamSink<T> {
        self.sink_to("Print to Std. Err", PrintSink::stderr())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Display> Sink<T> for PrintSink {
    type Writer = LineWriter<Console>;
    type Transaction = ();

    fn open(&self, rt: &mut RuntimeContext) -> Result<Self::Writer> {
        let number = rt.instance_index() + 1;
        let prefix = match (self.label.as_str(), rt.parallelism()) {
            ("", 1) => String::new(),
            ("", _) => format!("{number}> "),
            (label, 1) => format!("{label}> "),
            (label, _) => format!("{label}:{number}> "),
        };
        Ok(LineWriter::new(prefix, self.console))
    }

    fn prints(&self) -> bool {
        true
    }
}

impl Destination for Console {
    fn write(&mut self, lines: &[u8]) -> Result {
        let (name, written) = match self {
            Self::Out => ("standard output", io::stdout().lock().write_all(lines)),
            Self::Err => ("standard error", io::stderr().lock().write_all(lines)),
        };
        Ok(written.map_err(|cause| Error::cannot_print(name, cause))?)
    }
}
