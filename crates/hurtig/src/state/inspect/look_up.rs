//! One key's state in a running job. Nothing here takes a slot, or touches or loads a row.

use std::{any::type_name, collections::BTreeMap};

use serde_json::Value;

use super::{Excerpt, Object, Report, Schema, Walk};
use crate::{
    basics::{
        codec::{Dictionary, FixedEncoder},
        data::Key,
        error::Error,
        key_hash::KeyHash,
    },
    checkpoint::StateInfo,
    state::{KeySlot, KeyedStates, Table, TimerService, backing::Backing, keys::AnyKeys},
};

/// How much of a text an error repeats.
const MAX_QUOTED: usize = 200;

/// How many slots are searched for an example of a key.
const MAX_SEARCHED: usize = 4_096;

impl<K: Key> Table<'_, K> {
    /// The state and timers of the key that a person has typed, as JSON, if it is this instance's.
    pub(crate) fn look_up(
        self,
        typed: &str,
        (instance, parallelism): (usize, usize),
        states: &BTreeMap<String, StateInfo>,
    ) -> Result<Option<String>, Error> {
        let keys = &self.0.table;
        let key: K =
            parse(typed).map_err(|cause| not_a_key(typed, &cause, type_name::<K>(), keys))?;
        let hash = KeyHash::of(&key).map_err(Error::invalid)?;
        if !KeyHash::range_of(instance, parallelism).contains(&hash.0) {
            return Ok(None);
        }
        let backing = self.0.backing.as_deref();
        // An excerpt may refer to pages, which have the store's shapes.
        let shapes = backing.map(|own| Dictionary::clone(&own.pager().dictionary()));
        let mut encoder = FixedEncoder::new(shapes.unwrap_or_default());
        encoder.put_key::<K, K>(&key)?;
        let row = Row { hash, encoder, slot: keys.existing_slot(hash, &key), backing };
        row.describe(instance, Schema::of(states)?, self.1, self.2).map(Some)
    }
}

struct Row<'a> {
    hash: KeyHash,
    /// It holds the key.
    encoder: FixedEncoder,
    slot: Option<KeySlot>,
    backing: Option<&'a Backing>,
}

impl Row<'_> {
    fn describe(
        mut self,
        instance: usize,
        mut schema: Schema,
        states: &mut KeyedStates,
        timers: &mut TimerService,
    ) -> Result<String, Error> {
        for state in &mut schema.0 {
            let column = states.columns.values_mut().find(|column| column.id() == state.id);
            state.cutoff = column.and_then(|column| column.cutoff());
        }
        let (key, mut answer) = (std::mem::take(self.encoder.bytes()), Object::new());
        answer.add_with("key", |text| self.encoder.dictionary().write_json(&key, text))?;
        answer.add("instance", instance);

        let (schema, mut report) = (&schema, Report::new(&schema));
        if let Some(pager) =
            self.backing.filter(|own| own.is_in_store(self.slot)).map(Backing::pager)
        {
            let (mut store, dictionary) = (pager.store.borrow_mut(), &*pager.dictionary());
            let row = store.get(self.hash.0, &key)?.unwrap_or_default().to_vec();
            Walk { schema, dictionary, pages: Some(&mut store), visitor: &mut report }.row(&row)?;
        } else if let Some(slot) = self.slot {
            let encoder = &mut self.encoder;
            encoder.limit_to(report.bytes_per_state);
            let walk = |encoder: &mut FixedEncoder, visitor: &mut Report| {
                let row = std::mem::take(encoder.bytes());
                let pager = self.backing.map(Backing::pager);
                let mut store = pager.map(|pager| pager.store.borrow_mut());
                Walk {
                    schema,
                    dictionary: encoder.dictionary(),
                    pages: store.as_deref_mut(),
                    visitor,
                }
                .row(&row)
            };
            for column in states.columns.values_mut().filter(|column| !column.is_empty(slot)) {
                let state = schema.find(column.id())?;
                if state.kind.is_single() && state.cutoff >= Some(column.earliest(slot)) {
                    continue;
                }
                let omitted = Excerpt::write(encoder, state.cutoff, |writer| {
                    writer.start_state(state.id);
                    column.write(slot, writer)
                })?;
                walk(encoder, &mut report)?;
                report.omit(state, omitted);
            }
            report.omitted_timers = Excerpt::write(encoder, None, |own| timers.write(slot, own))?;
            walk(encoder, &mut report)?;
        }
        report.add_keyed(schema, &mut answer);
        Ok(String::from_utf8_lossy(answer.text()).into_owned())
    }
}

/// Takes the text as JSON, or else as a string.
fn parse<K: Key>(typed: &str) -> Result<K, serde_json::Error> {
    serde_json::from_str(typed).or_else(|cause| K::deserialize(as_shown(typed)).map_err(|_| cause))
}

fn as_shown(typed: &str) -> Value {
    let tagged = serde_json::from_str(typed).ok().filter(|_| typed.contains("\"$bytes\""));
    tagged.map_or_else(|| typed.into(), untag_bytes)
}

/// Spells bytes as serde reads them, so that a key can be typed as it is shown.
fn untag_bytes(value: Value) -> Value {
    let bytes = value.get("$bytes").and_then(Value::as_str).and_then(|hex| {
        let byte = |start| u8::from_str_radix(hex.get(start..start + 2)?, 16).ok();
        (0..hex.len()).step_by(2).map(byte).collect::<Option<Vec<_>>>()
    });
    match (bytes, value) {
        (Some(bytes), _) => bytes.into(),
        (_, Value::Array(parts)) => parts.into_iter().map(untag_bytes).collect(),
        (_, Value::Object(fields)) => {
            fields.into_iter().map(|(name, value)| (name, untag_bytes(value))).collect()
        }
        (_, value) => value,
    }
}

fn not_a_key(typed: &str, cause: &serde_json::Error, expected: &str, keys: &dyn AnyKeys) -> Error {
    let cut = |text: &str| text.chars().take(MAX_QUOTED).collect::<String>();
    let cause = if cause.is_data() { cut(&cause.to_string()) } else { "it is not JSON".into() };
    let typed = cut(typed);
    let example = example_of(keys).map(|key| format!(", such as {key}")).unwrap_or_default();
    Error::invalid(format!(
        "`{typed}` is not a key of this operator: {cause}; give a `{expected}` as JSON{example}"
    ))
}

fn example_of(keys: &dyn AnyKeys) -> Option<String> {
    let (mut encoder, mut json) = (FixedEncoder::new(Dictionary::default()), Vec::new());
    encoder.limit_to(MAX_QUOTED);
    let mut slots = 0..keys.slots().min(MAX_SEARCHED) as KeySlot;
    slots.find(|&slot| matches!(keys.write(slot, &mut encoder), Ok(Some(_))))?;
    let key = std::mem::take(encoder.bytes());
    encoder.dictionary().write_json(&key, &mut json).ok()?;
    String::from_utf8(json).ok()
}
