//! A savepoint's states as typed streams.

use std::sync::Arc;

use super::{
    Savepoint, StateKind,
    source::{Record, StateSource, Wanted},
};
use crate::{
    Data, Environment, Error, Key, Stream, TimeDomain, Timestamp,
    basics::{codec::Dictionary, key_hash::KeyHash, suggest::unknown_name},
    state::inspect::{Described, Item, Part, Schema},
    store::Entry,
    window::Window,
};

/// Each of these adds a bounded, replayable source named `operator/state` to a job. Keyed state is
/// read in parallel.
///
/// Types are matched as in a restore, and one that does not fit fails the job. Values that had
/// expired when the savepoint was taken are left out. Those with a time to live in event time have
/// their last refresh as their timestamp.
impl Savepoint {
    /// Each key with its value, its reduced value or its aggregate's accumulator. The state of
    /// `reduce`, `map_with_state` and the like is named `state`.
    #[doc(alias = "readKeyedState")]
    #[track_caller]
    pub fn values<K: Key, V: Data>(
        &self,
        env: &Environment,
        operator: &str,
        state: &str,
    ) -> Result<Stream<(K, V)>, Error> {
        self.stream(env, (operator, state), "values", with_key)
    }

    /// Each element of each key's list, with the key. Those of one key come in their order.
    #[track_caller]
    pub fn list_elements<K: Key, V: Data>(
        &self,
        env: &Environment,
        operator: &str,
        state: &str,
    ) -> Result<Stream<(K, V)>, Error> {
        self.stream(env, (operator, state), "list_elements", with_key)
    }

    /// Each entry of each key's map, with the key in front.
    #[track_caller]
    pub fn map_entries<K: Key, MapKey: Key, V: Data>(
        &self,
        env: &Environment,
        operator: &str,
        state: &str,
    ) -> Result<Stream<(K, MapKey, V)>, Error> {
        self.stream(env, (operator, state), "map_entries", |key: Option<&K>, item, shapes| {
            let (map_key, value) = (map_key(item, shapes)?, value(item, shapes)?);
            Ok(key.map(|key| (key.clone(), map_key, value)))
        })
    }

    /// The key and the time of each timer in a set.
    #[track_caller]
    pub fn timers<K: Key>(
        &self,
        env: &Environment,
        operator: &str,
        timers: &str,
    ) -> Result<Stream<(K, Timestamp)>, Error> {
        self.stream(env, (operator, timers), "timers", |key: Option<&K>, item, _| {
            let Part::Timer(_, time) = item.part else { return Ok(None) };
            Ok(key.map(|key| (key.clone(), time)))
        })
    }

    /// What each open window has gathered: its reduced value, its accumulator, or each record.
    ///
    /// It is an error for sliding windows that are kept as slices.
    #[doc(alias = "WindowSavepointReader")]
    #[track_caller]
    pub fn windows<K: Key, V: Data>(
        &self,
        env: &Environment,
        operator: &str,
    ) -> Result<Stream<(K, Window, V)>, Error> {
        self.stream(env, (operator, "(windows)"), "windows", |key: Option<&K>, item, shapes| {
            let (Some(key), Some((start, end)), Part::Plain) = (key, item.window, item.part) else {
                return Ok(None);
            };
            Ok(Some((key.clone(), Window { start, end }, value(item, shapes)?)))
        })
    }

    /// Each entry of a broadcast state, once.
    #[doc(alias = "readBroadcastState")]
    #[track_caller]
    pub fn broadcast_entries<K: Key, V: Data>(
        &self,
        env: &Environment,
        operator: &str,
        state: &str,
    ) -> Result<Stream<(K, V)>, Error> {
        self.stream(env, (operator, state), "broadcast_entries", |_: Option<&()>, item, shapes| {
            Ok(Some((map_key(item, shapes)?, value(item, shapes)?)))
        })
    }

    /// The values of a list or union state, instance by instance.
    #[doc(alias = "readListState", alias = "readUnionState")]
    #[track_caller]
    pub fn operator_values<V: Data>(
        &self,
        env: &Environment,
        operator: &str,
        state: &str,
    ) -> Result<Stream<V>, Error> {
        self.stream(env, (operator, state), "operator_values", |_: Option<&()>, item, shapes| {
            value(item, shapes).map(Some)
        })
    }

    #[track_caller]
    fn stream<K: Key, T: Data>(
        &self,
        env: &Environment,
        (operator, name): (&str, &str),
        method: &str,
        record: Record<K, T>,
    ) -> Result<Stream<T>, Error> {
        let (state, has_event_time) = self.find(operator, name, method)?;
        let (savepoint, name) = (self.clone(), format!("{operator}/{name}"));
        let operator = operator.to_owned();
        let wanted = Wanted { savepoint, operator, state, has_event_time, key, record };
        Ok(env.add_source(&name, StateSource(Arc::new(wanted))))
    }

    /// Tells also whether the state expires in event time.
    fn find(&self, operator: &str, name: &str, method: &str) -> Result<(Described, bool), Error> {
        let states = &self.operator(operator)?.states;
        let found = Schema::of(states)?.0.into_iter().find(|own| own.name == name);
        let state = found.ok_or_else(|| {
            unknown_name(&format!("state of `{operator}`"), name, states.keys().map(String::as_str))
        })?;
        let (info, fitting) = (&states[name], method_for(&state));
        if fitting != method {
            let problem = format!("state `{name}` of `{operator}` is {}", info.kind);
            return Err(Error::invalid(format!("{problem}; read it with `{fitting}`")));
        } else if info.ttl.is_some() && info.ttl_millis.is_none() {
            let consequence = "values that had just expired are read too";
            tracing::warn!("{} does not say how long `{name}` lives: {consequence}", self.0.path);
        }
        Ok((state, info.ttl == Some(TimeDomain::EventTime)))
    }
}

fn method_for(state: &Described) -> &'static str {
    match state.kind {
        _ if state.is_per_window() => "for_each",
        StateKind::Value | StateKind::Reducing | StateKind::Aggregating => "values",
        StateKind::List => "list_elements",
        StateKind::Map => "map_entries",
        StateKind::Timers => "timers",
        StateKind::Windows if state.slices.is_none_or(|(size, slide)| size == slide) => "windows",
        StateKind::Windows | StateKind::Join => "for_each",
        StateKind::Broadcast => "broadcast_entries",
        StateKind::Operator => "operator_values",
    }
}

/// A type that drops a part of the key would run different keys together, which its hash shows.
fn key<K: Key>(Entry { hash, mut key, .. }: Entry<'_>, shapes: &Dictionary) -> Result<K, Error> {
    let wrong = || Error::invalid(format!("it is not a `{}`", std::any::type_name::<K>()));
    let key = shapes.take(&mut key).map_err(|cause| wrong().caused_by(cause))?;
    if KeyHash::of(&key).is_ok_and(|own| own.0 == hash) { Ok(key) } else { Err(wrong()) }
}

fn with_key<K: Key, V: Data>(
    key: Option<&K>,
    item: &Item<'_>,
    shapes: &Dictionary,
) -> Result<Option<(K, V)>, Error> {
    key.map(|key| Ok((key.clone(), value(item, shapes)?))).transpose()
}

fn value<V: Data>(item: &Item<'_>, shapes: &Dictionary) -> Result<V, Error> {
    shapes.take(&mut item.value.unwrap_or_default())
}

fn map_key<K: Key>(item: &Item<'_>, shapes: &Dictionary) -> Result<K, Error> {
    let mut key = if let Part::MapKey(key) = item.part { key } else { &[] };
    shapes.take(&mut key)
}
