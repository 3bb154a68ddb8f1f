//! The answer to a look-up, which stays small however large the state is.

use super::{
    Described, Item, MAX_ELEMENTS, Object, PageRef, Part, Schema, StateKind, Visit,
    excerpt::MAX_LOADED_PAGES,
};
use crate::basics::{codec::Dictionary, error::Error};

/// The states share this evenly.
const MAX_BYTES: usize = 900 << 10;

/// Stands for a single value that is too large.
const OMITTED: &[u8] = br#"{"$omitted":true}"#;

pub(in crate::state) struct Report {
    /// One for each state of the schema.
    shown: Vec<Shown>,
    pub(in crate::state) bytes_per_state: usize,
    pub(super) omitted_timers: usize,
    item: Object,
}

#[derive(Clone, Default)]
struct Shown {
    elements: Vec<Element>,
    bytes: usize,
    pages: usize,
    omitted: usize,
}

/// What it is sorted by, and its JSON. Sorting is stable.
type Element = (i128, Vec<u8>);

impl Report {
    pub(in crate::state) fn new(schema: &Schema) -> Self {
        let states = schema.0.len();
        Self {
            shown: vec![Shown::default(); states],
            bytes_per_state: MAX_BYTES / states.max(1),
            omitted_timers: 0,
            item: Object::new(),
        }
    }

    pub(in crate::state) fn omit(&mut self, state: &Described, elements: usize) {
        self.shown[state.index].omitted += elements;
    }

    /// Adds what there is for one key to `answer`.
    pub(super) fn add_keyed(mut self, schema: &Schema, answer: &mut Object) {
        let (mut states, mut timers) = (Vec::new(), Vec::new());
        for (state, mut shown) in schema.0.iter().zip(self.shown) {
            if state.kind == StateKind::Timers {
                self.omitted_timers += shown.omitted;
                timers.append(&mut shown.elements);
            } else if !shown.elements.is_empty() || shown.omitted > 0 {
                let mut object = Object::new();
                object.add("name", &state.name);
                object.add("kind", state.kind);
                let value = match shown.elements.first() {
                    _ if !state.kind.is_single() || state.is_per_window() => shown.array(state),
                    Some((_, value)) => value.clone(),
                    None => OMITTED.to_vec(),
                };
                object.add_json("value", &value);
                object.add("omitted", shown.omitted);
                states.push(object);
            }
        }
        timers.sort();
        answer.add_json("states", &array(states.iter().map(Object::text)));
        answer.add_json("timers", &array(timers.iter().map(|(_, timer)| &timer[..])));
        answer.add("omitted_timers", self.omitted_timers);
    }

    pub(in crate::state) fn into_broadcast(self, schema: &Schema) -> String {
        let describe = |(state, mut shown): (&Described, Shown)| {
            let mut object = Object::new();
            object.add("name", &state.name);
            object.add_json("entries", &shown.array(state));
            object.add("omitted", shown.omitted);
            object
        };
        let states: Vec<_> = schema.0.iter().zip(self.shown).map(describe).collect();
        let mut answer = Object::new();
        answer.add_json("states", &array(states.iter().map(Object::text)));
        String::from_utf8_lossy(answer.text()).into_owned()
    }

    fn element(&mut self, item: &Item<'_>, dictionary: &Dictionary) -> Result<Element, Error> {
        self.item.truncate(0);
        if let Part::Timer(_, time) = item.part {
            self.item.add("name", &item.state.name);
            self.item.add_item(item, dictionary)?;
            return Ok((time.into(), self.item.text().to_vec()));
        }
        self.item.add_item(&Item { stamp: None, ..*item }, dictionary)?;
        Ok(match (self.item.fields(), self.item.get("map_key"), self.item.get("value")) {
            ([_], None, Some(value)) => (0, value.to_vec()),
            ([_, _], Some(key), Some(value)) => {
                let number = str::from_utf8(key).ok().and_then(|key| key.parse().ok());
                (number.unwrap_or(0), array([key, value].into_iter()))
            }
            _ => (0, self.item.text().to_vec()),
        })
    }
}

impl Visit for Report {
    fn item(&mut self, item: &Item<'_>, dictionary: &Dictionary) -> Result<(), Error> {
        let (index, limit) = (item.state.index, self.bytes_per_state);
        let key = if let Part::MapKey(key) = item.part { key } else { &[] };
        let encoded = key.len() + item.value.map_or(0, <[u8]>::len);
        let may_fit = self.shown[index].has_room() && encoded <= limit;
        let element = may_fit.then(|| self.element(item, dictionary)).transpose()?;
        let shown = &mut self.shown[index];
        match element.filter(|(_, json)| shown.bytes + json.len() < limit) {
            Some(element) => {
                shown.bytes += element.1.len() + 1;
                shown.elements.push(element);
            }
            None => shown.omitted += 1,
        }
        Ok(())
    }

    fn opens(&mut self, state: &Described, page: PageRef) -> Result<bool, Error> {
        let shown = &mut self.shown[state.index];
        shown.pages += 1;
        let opens = shown.has_room() && shown.pages <= MAX_LOADED_PAGES;
        shown.omitted += if opens { 0 } else { page.len };
        Ok(opens)
    }
}

impl Shown {
    /// What is shown of a list has no gaps.
    fn has_room(&self) -> bool {
        self.omitted == 0 && self.elements.len() < MAX_ELEMENTS
    }

    fn array(&mut self, state: &Described) -> Vec<u8> {
        if matches!(state.kind, StateKind::Map | StateKind::Broadcast) {
            self.elements.sort();
        }
        array(self.elements.iter().map(|(_, json)| &json[..]))
    }
}

fn array<'a>(elements: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    [b"[", &elements.collect::<Vec<_>>().join(&b',')[..], b"]"].concat()
}
