//! Typed records as CSV and JSON Lines.
//!
//! Reading is the text source's work, with one more step. The thread that splits a CSV input into
//! lines also learns its [`Layout`] and joins the lines of a quoted value. So every block holds whole
//! rows, and all workers can parse at once.

#[cfg(any(feature = "avro", feature = "parquet"))]
pub(super) mod binary;
mod cells;
mod encoder;
mod format;
mod header;
mod layout;
mod moment;
pub(super) mod names;
mod number;
mod row;
mod write;

use std::marker::PhantomData;

pub(super) use cells::ends_in_quotes;
pub(super) use encoder::{EncodedFile, Encoder, TextPart};
pub use format::Format;
pub(super) use layout::{Layout, Sniffer};
pub use moment::Moment;
pub(super) use moment::TimeRules;
use serde::de::DeserializeOwned;
pub use write::{Csv, JsonLines, Lines, TextEncoder};

use super::{TextSource, text::is_blank};
use crate::{Collector, Context, Environment, ProcessFunction, Result, Stream};

impl Environment {
    /// The records of a CSV or JSON Lines input, in their order. Its content tells which it is, and
    /// the names of `T`'s fields tell which row is the header. See [`Format`].
    ///
    /// ```
    /// use hurtig::{connectors::{Format, Moment}, prelude::*};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Reading {
    ///     time: Moment,
    ///     celsius: f64,
    /// }
    ///
    /// let text = "Boiler 3\n\nCelsius;Note;Time\n21,5;\"new;\nseal\";1970-01-01 01:00:02+01:00\n";
    /// let env = Environment::new();
    /// let readings = env
    ///     .read_records(TextSource::from_string("readings", text), Format::new())
    ///     .map(|reading: Reading| (reading.time.0, reading.celsius))
    ///     .collect();
    /// env.execute("readings")?;
    /// assert_eq!(readings.take(), [(2_000, 21.5)]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[doc(alias = "CsvReaderFormat", alias = "JsonDeserializationSchema", alias = "read_csv")]
    #[track_caller]
    pub fn read_records<T>(&self, source: TextSource, format: Format) -> Stream<T>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let mut text = self.read_text(source.sniffed_by(Sniffer::of::<T>(&format)));
        if let Some(letters) = format.letters {
            text = text.dead_letters_to(letters);
        }
        let open = move |_: &mut _| {
            Ok(Parser { layout: None, times: TimeRules::of(&format)?, record: PhantomData })
        };
        text.process_rows(open, |parser, layout| parser.layout = layout.cloned())
    }
}

struct Parser<T> {
    /// That of the current block. JSON has none.
    layout: Option<Layout>,
    times: TimeRules,
    record: PhantomData<T>,
}

impl<T: DeserializeOwned + Send + 'static> ProcessFunction<&str> for Parser<T> {
    type Out = T;

    fn process_element(&mut self, line: &str, _: &mut Context, out: &mut Collector<T>) -> Result {
        if is_blank(line) {
            return Ok(());
        }
        let record = self.times.apply(|| match &self.layout {
            Some(layout) => row::parse(line, layout, None).map_err(row::Fault::into_error),
            None => serde_json::from_str(line).map(Some).map_err(in_one_line),
        })?;
        record.into_iter().for_each(|record| out.collect(record));
        Ok(())
    }
}

/// The parser counts lines from the start of the record.
fn in_one_line(error: serde_json::Error) -> crate::BoxError {
    let (text, column) = (error.to_string(), error.column());
    let problem = text.strip_suffix(&format!(" at line 1 column {column}")).unwrap_or(&text);
    format!("column {column}: {problem}").into()
}
