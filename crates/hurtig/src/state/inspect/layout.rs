//! What a checkpoint says about an operator's states, as far as reading them needs.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use crate::{
    basics::{
        error::Error,
        time::{TimeDomain, Timestamp},
    },
    checkpoint::StateInfo,
    state::StateId,
};

/// The kinds of state. Each displays as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StateKind {
    /// A value per key.
    Value,
    /// A list per key.
    List,
    /// A map per key.
    Map,
    /// A reduced value per key.
    Reducing,
    /// An aggregate's accumulator per key.
    Aggregating,
    /// The timers of a function, or of windows or a join.
    Timers,
    /// What windows have gathered.
    Windows,
    /// One side of an interval join.
    Join,
    /// Broadcast state, or the records of a broadcast variable.
    Broadcast,
    /// A list per instance.
    Operator,
}

impl StateKind {
    /// Whether it belongs to keys.
    pub fn is_keyed(self) -> bool {
        !matches!(self, Self::Broadcast | Self::Operator)
    }

    pub(crate) fn is_single(self) -> bool {
        matches!(self, Self::Value | Self::Reducing | Self::Aggregating)
    }
}

impl fmt::Display for StateKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An operator's states.
#[derive(Clone)]
pub(crate) struct Schema(pub(crate) Vec<Described>);

#[derive(Clone)]
pub(crate) struct Described {
    pub(crate) name: String,
    /// Its place in the schema.
    pub(crate) index: usize,
    pub(in crate::state) id: StateId,
    pub(crate) kind: StateKind,
    /// The clock of a function's timers. Those of windows and joins have both.
    pub(super) domain: Option<TimeDomain>,
    /// Whether windows keep their records.
    pub(super) is_buffered: bool,
    /// The size and the slide of windows that are kept as slices.
    pub(crate) slices: Option<(i64, i64)>,
    /// Values with stamps up to this have expired.
    pub(crate) cutoff: Option<Timestamp>,
}

impl Schema {
    /// Nothing in it expires until it is given cutoffs.
    pub(crate) fn of(states: &BTreeMap<String, StateInfo>) -> Result<Self, Error> {
        let describe = |(index, (name, info)): (_, (&String, &StateInfo))| {
            Described::of(index, name, &info.kind).ok_or_else(|| {
                let kind = &info.kind;
                Error::invalid(format!("state `{name}` is {kind}, which only a later hurtig reads"))
            })
        };
        states.iter().enumerate().map(describe).collect::<Result<_, _>>().map(Self)
    }

    pub(in crate::state) fn of_broadcast<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let describe = |(index, name)| Described::of(index, name, "broadcast state");
        Self(names.enumerate().filter_map(describe).collect())
    }

    pub(super) fn find(&self, id: StateId) -> Result<&Described, Error> {
        let found = self.0.iter().find(|state| state.id == id && state.kind.is_keyed());
        found.ok_or_else(|| Error::invalid("it has a state that the manifest does not list"))
    }
}

impl Described {
    pub(crate) fn is_per_window(&self) -> bool {
        self.name.ends_with(" (per window)")
    }

    /// `kind` is in the words that are part of the checkpoint format.
    fn of(index: usize, name: &str, kind: &str) -> Option<Self> {
        let (mut domain, mut slices) = (None, None);
        let is_buffered = kind.starts_with("buffered ");
        let kind = match kind {
            "a value" => StateKind::Value,
            "a list" => StateKind::List,
            "a map" => StateKind::Map,
            "a reduced value" => StateKind::Reducing,
            "an aggregate" => StateKind::Aggregating,
            "the records of a join" => StateKind::Join,
            "broadcast state" => StateKind::Broadcast,
            "operator state" => StateKind::Operator,
            "timers" => StateKind::Timers,
            "event-time timers" => {
                domain = Some(TimeDomain::EventTime);
                StateKind::Timers
            }
            "processing-time timers" => {
                domain = Some(TimeDomain::ProcessingTime);
                StateKind::Timers
            }
            _ if name == "(windows)" => {
                if let Some((_, windows)) = kind.split_once(" slices of windows of ") {
                    let (size, rest) = windows.split_once(" ms, every ")?;
                    slices = Some((size.parse().ok()?, rest.split_once(" ms")?.0.parse().ok()?));
                }
                StateKind::Windows
            }
            _ => return None,
        };
        let (name, id) = (name.to_owned(), StateId::of(name));
        Some(Self { name, index, id, kind, domain, is_buffered, slices, cutoff: None })
    }
}
