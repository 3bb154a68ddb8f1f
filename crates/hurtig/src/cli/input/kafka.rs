//! Inputs at `kafka://`.

use serde::de::DeserializeOwned;

use super::Input;
use crate::{
    DeadLetter, Environment, Error, Result, Stream,
    cli::payload::Typed,
    connectors::{
        Format,
        kafka::{KafkaInput, KafkaRecord, KafkaSource, RawRecord, Text},
    },
};

impl Input<'_> {
    fn kafka_source(&self, address: &str) -> Result<KafkaSource, Error> {
        Ok(self.name.into_iter().fold(KafkaSource::from_address(address)?, KafkaSource::named))
    }

    /// With the form of its values.
    pub(super) fn kafka(&self, address: &str) -> Result<(KafkaSource, Typed), Error> {
        let (values, address) = Typed::of(address)?;
        Ok((self.kafka_source(&address)?, values))
    }

    #[track_caller]
    pub(super) fn kafka_lines<T: Send + 'static>(
        &self,
        env: &Environment,
        address: &str,
        parse: impl Fn(&str) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Stream<T>, Error> {
        let source = self.kafka_source(address)?;
        let lines = Text::parsed_by(move |line| parse(line.trim_end_matches(['\r', '\n'])));
        Ok(self.decoded(env, source, |input| input.values(lines)))
    }

    #[track_caller]
    pub(super) fn kafka_records<T: DeserializeOwned + Send + 'static>(
        &self,
        env: &Environment,
        address: &str,
        format: Format,
    ) -> Result<Stream<T>, Error> {
        let (source, values) = self.kafka(address)?;
        Ok(self.decoded(env, source, |input| input.times_as_in(format).values(values)))
    }

    #[track_caller]
    pub(super) fn kafka_changes<T: DeserializeOwned + Send + 'static>(
        &self,
        env: &Environment,
        address: &str,
        format: Format,
        key_of: impl Fn(&T) -> String + Send + Sync + 'static,
    ) -> Result<Stream<(String, Option<T>)>, Error> {
        let (source, values) = self.kafka(address)?;
        let records =
            self.decoded(env, source, |input| input.times_as_in(format).records(Text, values));
        Ok(records.flat_map(move |KafkaRecord { key, value, .. }| {
            Some((key.or_else(|| value.as_ref().map(&key_of))?, value))
        }))
    }

    #[track_caller]
    fn decoded<T: Send + 'static>(
        &self,
        env: &Environment,
        source: KafkaSource,
        decode: impl FnOnce(KafkaInput<'_>) -> Stream<T>,
    ) -> Stream<T> {
        let letters = self.letters(env);
        let input = letters.into_iter().fold(env.read_kafka(source), KafkaInput::dead_letters_to);
        let records = decode(input);
        let as_text = |DeadLetter::<RawRecord> { record, error, place }| DeadLetter {
            record: record.to_string(),
            error,
            place,
        };
        self.set_aside(env, letters.map(|own| records.side_output(own).map(as_text).name("Text")));
        records
    }
}
