//! From an address to a source.

#[cfg(feature = "kafka")]
mod kafka;

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::{Address, address::Service, output::Output};
#[cfg(feature = "parquet")]
use crate::connectors::parquet::ParquetSource;
use crate::{
    Data, DeadLetter, Environment, Error, Result, SideOutput, Stream,
    connectors::{Format, TextInput, TextSource},
};

/// The input that a flag names, or else a sample. See [`IoArgs::other_input`](super::IoArgs::other_input).
///
/// An address is a file, a folder, a pattern, `-`, `tcp://host:port`, or with their cargo features
/// `kafka://`, `s3://` or `hdfs://`. One that will not do is an error of `execute`.
///
/// ```
/// use hurtig::{cli::Input, prelude::*};
///
/// let flag: Option<Address> = None;
/// let env = Environment::new();
/// let limits = Input::new(&flag, "tea 3").read(&env, fields::<(String, u32)>).collect();
/// env.execute("limits")?;
/// assert_eq!(limits.take(), [("tea".to_owned(), 3)]);
/// # Ok::<(), hurtig::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Input<'a> {
    name: Option<&'a str>,
    address: Option<&'a Address>,
    sample: &'a str,
    pub(super) watch: Option<Duration>,
    pub(super) dead_letters: Option<&'a Address>,
}

impl<'a> Input<'a> {
    /// One that is never watched and fails the job at a bad record, as suits a broadcast variable.
    /// `sample` is read if the flag was not given.
    pub fn new(address: &'a Option<Address>, sample: &'a str) -> Self {
        Self { name: None, address: address.as_ref(), sample, watch: None, dead_letters: None }
    }

    /// Has checkpoints know it by this name and not by its address, so that it can move between runs.
    pub fn named(self, name: &'a str) -> Self {
        Self { name: Some(name), ..self }
    }

    /// Parses each line that is not blank, or each value of a Kafka topic.
    #[track_caller]
    pub fn read<T: Send + 'static>(
        self,
        env: &Environment,
        parse: impl Fn(&str) -> Result<T> + Send + Sync + 'static,
    ) -> Stream<T> {
        match self.service() {
            #[cfg(feature = "kafka")]
            Some((Service::Kafka, address)) => {
                or_refuse(env, self.kafka_lines(env, address, parse))
            }
            Some((service, _)) => refuse(env, self.unreadable(service)),
            None => {
                let (text, letters) = (env.read_text(self.text()), self.letters(env));
                let records =
                    letters.into_iter().fold(text, TextInput::dead_letters_to).parse(parse);
                self.set_aside(env, letters.map(|own| records.side_output(own)));
                records
            }
        }
    }

    /// Reads CSV or JSON Lines, Parquet if that is the extension, or from Kafka JSON. With the option
    /// `registry=URL` in its address, Kafka's values are Avro.
    #[track_caller]
    pub fn read_records<T>(self, env: &Environment, format: Format) -> Stream<T>
    where
        T: DeserializeOwned + Send + 'static,
    {
        match self.service() {
            #[cfg(feature = "kafka")]
            Some((Service::Kafka, address)) => {
                or_refuse(env, self.kafka_records(env, address, format))
            }
            Some((service, _)) => refuse(env, self.unreadable(service)),
            #[cfg(not(feature = "parquet"))]
            None if let Some(path) = self.address.filter(|own| own.has_extension("parquet")) => {
                refuse(env, path.lacks_feature("parquet"))
            }
            None => {
                let letters = self.letters(env);
                let format = letters.into_iter().fold(format, Format::dead_letters_to);
                let records = self.file_records(env, format);
                self.set_aside(env, letters.map(|own| records.side_output(own)));
                records
            }
        }
    }

    /// Like [`Self::read_records`], for records that each replace the last with their key. That is
    /// Kafka's if there is one, and else what `key` says. A tombstone gives `None`.
    #[track_caller]
    pub fn read_changes<T>(
        self,
        env: &Environment,
        format: Format,
        key: impl Fn(&T) -> String + Send + Sync + 'static,
    ) -> Stream<(String, Option<T>)>
    where
        T: DeserializeOwned + Send + 'static,
    {
        #[cfg(feature = "kafka")]
        if let Some((Service::Kafka, address)) = self.service() {
            return or_refuse(env, self.kafka_changes(env, address, format, key));
        }
        self.read_records(env, format).map(move |record| (key(&record), Some(record)))
    }

    /// Whether it may never end.
    pub fn is_endless(&self) -> bool {
        #[cfg(feature = "kafka")]
        if let Some((Service::Kafka, address)) = self.service() {
            return self.kafka(address).is_ok_and(|(source, _)| source.is_endless());
        }
        self.text().is_endless()
    }

    fn service(&self) -> Option<(Service, &'a str)> {
        self.address?.service()
    }

    fn unreadable(&self, service: Service) -> Error {
        match (service, self.address) {
            (Service::Kafka, Some(address)) => address.lacks_feature("kafka"),
            _ => Error::invalid("PostgreSQL can be an output, but not an input"),
        }
    }

    fn text(&self) -> TextSource {
        let source = TextSource::address_or(self.address, self.sample);
        let source = self.name.into_iter().fold(source, TextSource::named);
        self.watch.into_iter().fold(source, TextSource::watch)
    }

    #[track_caller]
    fn file_records<T>(&self, env: &Environment, format: Format) -> Stream<T>
    where
        T: DeserializeOwned + Send + 'static,
    {
        #[cfg(feature = "parquet")]
        if let Some(path) =
            self.address.filter(|own| ParquetSource::is_meant_by(own, &env.config()))
        {
            let source =
                self.name.into_iter().fold(ParquetSource::file(path), ParquetSource::named);
            return env
                .read_parquet(self.watch.into_iter().fold(source, ParquetSource::watch), format);
        }
        env.read_records(self.text(), format)
    }

    fn letters<R: Data>(&self, env: &Environment) -> Option<SideOutput<DeadLetter<R>>> {
        self.dead_letters.map(|_| env.side_output("dead-letters"))
    }

    fn set_aside(&self, env: &Environment, letters: Option<Stream<DeadLetter<String>>>) {
        if let Some((letters, address)) = letters.zip(self.dead_letters) {
            env.share_sink(address.as_ref(), letters, |address, letters| {
                Output::new(&address.into()).dead_letters(letters);
            });
        }
    }
}

/// The stream stands in for the input, so that the rest of the job can be described.
#[track_caller]
fn refuse<T: Send + 'static>(env: &Environment, error: Error) -> Stream<T> {
    env.from_elements([(); 0]).refused(error).flat_map(|()| None)
}

#[cfg(feature = "kafka")]
#[track_caller]
fn or_refuse<T: Send + 'static>(env: &Environment, made: Result<Stream<T>, Error>) -> Stream<T> {
    made.unwrap_or_else(|error| refuse(env, error))
}
