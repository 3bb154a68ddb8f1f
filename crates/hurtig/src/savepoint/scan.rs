//! Goes through an operator's stored state.

use std::ops::RangeInclusive;

use super::Savepoint;
use crate::{
    Error, ErrorKind, TimeDomain,
    basics::{codec::Dictionary, key_hash::KeyHash, time::NO_TIME},
    state::{
        inspect::{Described, Schema, StateKind, Visit, Walk},
        row_of,
    },
    store::{Entry, Merge, Store},
};

/// The keyed state of one saved instance, in the order of the hashes.
pub(super) struct Scan {
    operator: String,
    schema: Schema,
    dictionary: Dictionary,
    entries: Merge,
    pages: Store,
}

pub(super) trait VisitRows: Visit {
    /// Comes before the items of a row, and says whether they are wanted.
    fn row(&mut self, entry: Entry<'_>, dictionary: &Dictionary) -> Result<bool, Error>;
}

impl Savepoint {
    /// The hashes of the keys that an instance had.
    pub(super) fn hashes_of(&self, operator: &str, instance: usize) -> RangeInclusive<u32> {
        KeyHash::range_of(instance, self.0.manifest.operators[operator].instances.len())
    }

    pub(super) fn scan(
        &self,
        (operator, instance): (&str, usize),
        hashes: &RangeInclusive<u32>,
    ) -> Result<Scan, Error> {
        let saved = self.operator(operator)?;
        let (instance, mut schema) = (&saved.instances[instance], Schema::of(&saved.states)?);
        for (state, info) in schema.0.iter_mut().zip(saved.states.values()) {
            let now = match info.ttl {
                Some(TimeDomain::ProcessingTime) => self.0.manifest.processing_time,
                _ if instance.is_firing => NO_TIME,
                _ => instance.watermark,
            };
            state.cutoff = info.ttl_millis.map(|millis| now.saturating_sub(millis));
        }
        let layers = instance.layers.iter().filter_map(|layer| self.0.layer(layer).transpose());
        let layers = layers.collect::<Result<Vec<_>, _>>()?;
        let within: Vec<_> = layers.iter().filter_map(|layer| layer.within(hashes)).collect();
        Ok(Scan {
            operator: operator.to_owned(),
            schema,
            dictionary: Dictionary::of(&self.0.manifest.shapes)?,
            entries: Merge::of(&within)?,
            pages: self.0.store_of(layers),
        })
    }

    /// Shows a broadcast state, or one instance's list of operator state.
    pub(super) fn visit_unkeyed(
        &self,
        (operator, instance): (&str, usize),
        state: &Described,
        visitor: &mut dyn Visit,
    ) -> Result<(), Error> {
        let (saved, name) = (self.operator(operator)?, &state.name);
        let (schema, dictionary) = (&Schema(Vec::new()), &Dictionary::of(&self.0.manifest.shapes)?);
        let mut walk = Walk { schema, dictionary, pages: None, visitor };
        let stored = match saved.broadcast.get(name) {
            Some(layer) => Merge::of(self.0.layer(layer)?.as_slice())?,
            None => Merge::default(),
        };
        let bytes = match state.kind {
            StateKind::Broadcast => stored.peek().and_then(|entry| entry.value),
            // An instance that does not declare a list has none.
            _ => match saved.instances[instance].lists.get(name) {
                Some(list) => Some(&list[..]),
                None => return Ok(()),
            },
        };
        let read = bytes.ok_or_else(|| Error::invalid("it is missing"));
        read.and_then(|bytes| walk.unkeyed(state, bytes))
            .map_err(|cause| unreadable(&format!("state `{name}`"), operator, cause))
    }
}

impl Scan {
    pub(super) fn peek(&self) -> Option<Entry<'_>> {
        self.entries.peek()
    }

    /// Passes the entry that `peek` gives, and shows it if it is a row.
    pub(super) fn step(&mut self, visitor: &mut impl VisitRows) -> Result<(), Error> {
        let Self { operator, schema, dictionary, entries, pages } = self;
        if let Some((entry, row)) = entries.peek().and_then(|own| Some((own, row_of(own)?))) {
            let shown = visitor.row(entry, dictionary).and_then(|is_wanted| {
                let mut walk = Walk { schema, dictionary, pages: Some(pages), visitor };
                if is_wanted { walk.row(row) } else { Ok(()) }
            });
            shown.map_err(|cause| {
                let mut key = Vec::new();
                dictionary.write_json(entry.key, &mut key).ok();
                let key: String = String::from_utf8_lossy(&key).chars().take(200).collect();
                unreadable(&format!("the state of key {key}"), operator, cause)
            })?;
        }
        entries.advance()
    }
}

pub(super) fn unreadable(what: &str, operator: &str, cause: Error) -> Error {
    let kind = if cause.kind() == ErrorKind::Io { ErrorKind::Io } else { ErrorKind::Invalid };
    Error::new(kind, format!("cannot read {what} in operator `{operator}`")).caused_by(cause)
}
