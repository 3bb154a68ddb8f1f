//! All that a savepoint holds, as JSON.

use std::{fmt, ops::ControlFlow};

use serde_json::Value;

use super::{
    Savepoint, StateKind,
    scan::{VisitRows, unreadable},
};
use crate::{
    Error,
    basics::{
        codec::{self, Dictionary},
        suggest::unknown_name,
    },
    state::inspect::{Described, Item, Object, PageRef, Schema, Visit},
    store,
};

/// Which entries [`Savepoint::for_each`] shows. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Only those of this operator.
    pub operator: Option<String>,
    /// Only those of the states with this name.
    pub state: Option<String>,
    /// Only those of this key, which is JSON, or plain text for a string.
    pub key: Option<String>,
}

/// One value, element, map entry or timer, as a JSON object. `docs/savepoints.md` lists its fields.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    json: &'a str,
    object: &'a Object,
}

impl<'a> Entry<'a> {
    /// All of it, on one line.
    pub fn json(self) -> &'a str {
        self.json
    }

    /// Each field's name, and its value as JSON.
    pub fn fields(self) -> impl Iterator<Item = (&'static str, &'a str)> {
        self.object.fields().iter().map(|(name, place)| (*name, &self.json[place.clone()]))
    }

    /// A field's value as JSON.
    pub fn get(self, name: &str) -> Option<&'a str> {
        self.fields().find(|(own, _)| *own == name).map(|(_, value)| value)
    }
}

impl fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.json)
    }
}

impl Savepoint {
    /// Shows entries to `visit` until that breaks, and returns what it broke with. Values that had
    /// expired when the savepoint was taken are left out.
    ///
    /// Operators come by name, and accumulators last. The entries of a key come together, and
    /// those of a list in its order. Only one key's row is in memory at a time, and one part of a
    /// long list or map.
    pub fn for_each<B>(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(Entry<'_>) -> ControlFlow<B>,
    ) -> Result<Option<B>, Error> {
        let mut broken = None;
        let mut visit = |entry: Entry<'_>| visit(entry).map_break(|with| broken = Some(with));
        let key = selection.key.as_deref().map(TypedKey::new);
        let (object, visit) = (Object::new(), &mut visit);
        self.show(&mut Shower { selection, key, object, shared: 0, visit, is_done: false })?;
        Ok(broken)
    }

    fn show(&self, shower: &mut Shower<'_>) -> Result<(), Error> {
        let (manifest, selection) = (&self.0.manifest, shower.selection);
        let operators = match &selection.operator {
            Some(name) => vec![(name, self.operator(name)?)],
            None => manifest.operators.iter().collect(),
        };
        let accumulators = manifest.accumulators.iter().filter(|_| selection.operator.is_none());
        let names = operators.iter().flat_map(|(_, saved)| saved.states.keys());
        let names = names.chain(accumulators.clone().map(|(name, _)| name)).map(String::as_str);
        if let Some(name) = &selection.state
            && names.clone().all(|own| own != name)
        {
            return Err(unknown_name("state", name, names));
        }

        if selection.key.is_some() {
            let mut has_keys = false;
            for (_, saved) in &operators {
                let is_keyed = |own: &Described| own.kind.is_keyed() && shower.wants(&own.name);
                has_keys |= Schema::of(&saved.states)?.0.iter().any(is_keyed);
            }
            let name = selection.state.as_ref().or(selection.operator.as_ref());
            if let Some(name) = name.filter(|_| !has_keys) {
                return Err(Error::invalid(format!("`{name}` has no keys; read it without one")));
            }
        }

        for (operator, saved) in operators {
            let (mut states, instances) = (Schema::of(&saved.states)?.0, 0..saved.instances.len());
            states.retain(|state| shower.wants(&state.name));
            shower.object.truncate(0);
            shower.object.add("operator", operator);
            for state in states.iter().filter(|own| !own.kind.is_keyed() && selection.key.is_none())
            {
                let is_shared = state.kind == StateKind::Broadcast;
                for instance in if is_shared { 0..1 } else { instances.clone() } {
                    shower.object.truncate(1);
                    (!is_shared).then(|| shower.object.add("instance", instance));
                    shower.shared = shower.object.fields().len();
                    self.visit_unkeyed((operator, instance), state, shower)?;
                }
            }
            for instance in instances.filter(|_| states.iter().any(|own| own.kind.is_keyed())) {
                if shower.is_done {
                    return Ok(());
                }
                let mut scan =
                    self.scan((operator, instance), &self.hashes_of(operator, instance))?;
                while !shower.is_done && scan.peek().is_some() {
                    scan.step(shower)?;
                }
            }
            if let (Some(bytes), None) = (&saved.transactions, &selection.state) {
                shower.object.truncate(1);
                let shown = shower.encoded("transactions", bytes);
                shown.map_err(|cause| unreadable("the transactions", operator, cause))?;
            }
        }
        for (name, bytes) in accumulators {
            if shower.wants(name) {
                shower.object.truncate(0);
                shower.object.add("state", name);
                shower.encoded("accumulator", bytes).map_err(|cause| {
                    Error::invalid(format!("cannot read accumulator `{name}`")).caused_by(cause)
                })?;
            }
        }
        Ok(())
    }
}

struct Shower<'a> {
    selection: &'a Selection,
    key: Option<TypedKey>,
    object: Object,
    /// How many of its fields stay from one item to the next.
    shared: usize,
    visit: &'a mut dyn FnMut(Entry<'_>) -> ControlFlow<()>,
    is_done: bool,
}

impl Shower<'_> {
    fn wants(&self, state: &str) -> bool {
        !self.is_done && self.selection.state.as_deref().is_none_or(|own| own == state)
    }

    fn encoded(&mut self, kind: &str, bytes: &[u8]) -> Result<(), Error> {
        if !self.is_done && self.key.is_none() {
            self.object.add("kind", kind);
            self.object.add_with("value", |text| codec::write_json(bytes, text))?;
            self.emit();
        }
        Ok(())
    }

    fn emit(&mut self) {
        let json = simdutf8::basic::from_utf8(self.object.text()).expect("JSON is text");
        self.is_done = (self.visit)(Entry { json, object: &self.object }).is_break();
    }
}

impl VisitRows for Shower<'_> {
    fn row(&mut self, entry: store::Entry<'_>, dictionary: &Dictionary) -> Result<bool, Error> {
        self.object.truncate(1);
        self.object.add_with("key", |text| dictionary.write_json(entry.key, text))?;
        self.shared = 2;
        Ok(self.key.as_ref().zip(self.object.get("key")).is_none_or(|(key, own)| key.is(own)))
    }
}

impl Visit for Shower<'_> {
    fn item(&mut self, item: &Item<'_>, dictionary: &Dictionary) -> Result<(), Error> {
        if self.wants(&item.state.name) {
            self.object.truncate(self.shared);
            self.object.add("state", &item.state.name);
            self.object.add("kind", item.state.kind);
            self.object.add_item(item, dictionary)?;
            self.emit();
        }
        Ok(())
    }

    fn opens(&mut self, state: &Described, page: PageRef) -> Result<bool, Error> {
        Ok((page.is_shared && !self.is_done) || self.wants(&state.name))
    }
}

/// A key's hash depends on its type, so without that it is found by its JSON.
struct TypedKey {
    /// As it was typed, and as a string.
    spellings: [String; 2],
    /// For JSON that can be spelt in many ways. A 128-bit integer would be rounded in it.
    parsed: Option<Value>,
}

impl TypedKey {
    fn new(typed: &str) -> Self {
        let parsed = serde_json::from_str(typed).ok().filter(|own: &Value| !own.is_number());
        let spellings = [typed.to_owned(), Value::from(typed).to_string()];
        Self { spellings, parsed: parsed.filter(is_exact) }
    }

    fn is(&self, json: &[u8]) -> bool {
        let is_equal =
            |own: &Value| serde_json::from_slice::<Value>(json).is_ok_and(|key| key == *own);
        self.spellings.iter().any(|own| own.as_bytes() == json)
            || self.parsed.as_ref().is_some_and(is_equal)
    }
}

fn is_exact(value: &Value) -> bool {
    match value {
        Value::Array(parts) => parts.iter().all(is_exact),
        Value::Object(fields) => fields.values().all(is_exact),
        other => !other.is_f64(),
    }
}
