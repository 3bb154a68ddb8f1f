//! An item of state as a JSON object.

use std::ops::Range;

use serde::Serialize;

use super::{Item, Part};
use crate::basics::{
    codec::{Dictionary, plain_json},
    error::Error,
    time::{NO_TIMESTAMP, TimeDomain},
};

/// The text is a whole object after each change. Its memory serves one object after another.
pub(crate) struct Object {
    text: Vec<u8>,
    fields: Vec<(&'static str, Range<usize>)>,
}

impl Object {
    pub(crate) fn new() -> Self {
        Self { text: b"{}".to_vec(), fields: Vec::new() }
    }

    pub(crate) fn text(&self) -> &[u8] {
        &self.text
    }

    /// Each field's name, and where its value is in the text.
    pub(crate) fn fields(&self) -> &[(&'static str, Range<usize>)] {
        &self.fields
    }

    pub(crate) fn get(&self, name: &str) -> Option<&[u8]> {
        self.fields.iter().find(|(own, _)| *own == name).map(|(_, place)| &self.text[place.clone()])
    }

    /// Keeps so many fields.
    pub(crate) fn truncate(&mut self, fields: usize) {
        self.fields.truncate(fields);
        self.text.truncate(self.fields.last().map_or(1, |(_, place)| place.end));
        self.text.push(b'}');
    }

    /// Adds a field whose value `write` appends.
    pub(crate) fn add_with<R>(
        &mut self,
        name: &'static str,
        write: impl FnOnce(&mut Vec<u8>) -> R,
    ) -> R {
        self.text.pop();
        self.text.extend_from_slice(if self.fields.is_empty() { b"\"" } else { b",\"" });
        self.text.extend_from_slice(name.as_bytes());
        self.text.extend_from_slice(b"\":");
        let (start, outcome) = (self.text.len(), write(&mut self.text));
        self.fields.push((name, start..self.text.len()));
        self.text.push(b'}');
        outcome
    }

    pub(crate) fn add(&mut self, name: &'static str, value: impl Serialize) {
        self.add_with(name, |text| plain_json(value, text));
    }

    pub(crate) fn add_json(&mut self, name: &'static str, json: &[u8]) {
        self.add_with(name, |text| text.extend_from_slice(json));
    }

    /// Adds all that an item says besides the state that it is of.
    pub(crate) fn add_item(&mut self, item: &Item<'_>, shapes: &Dictionary) -> Result<(), Error> {
        item.window.into_iter().for_each(|window| self.add("window", window));
        match item.part {
            Part::Plain | Part::Trigger => {}
            Part::MapKey(key) => self.add_with("map_key", |text| shapes.write_json(key, text))?,
            Part::Timer(domain, time) => {
                let is_event = domain == TimeDomain::EventTime;
                self.add("domain", if is_event { "event" } else { "processing" });
                self.add("time", time);
            }
            Part::Slice(start) => self.add("slice", start),
            Part::SlicesFrom(start) => self.add("slices_from", start),
        }
        let timestamp = item.timestamp.filter(|&time| time != NO_TIMESTAMP);
        timestamp.into_iter().for_each(|time| self.add("timestamp", time));
        item.stamp.into_iter().for_each(|time| self.add("refreshed", time));
        let name = if matches!(item.part, Part::Trigger) { "trigger" } else { "value" };
        item.value.map_or(Ok(()), |value| self.add_with(name, |own| shapes.write_json(value, own)))
    }
}
