//! Declaring state, in an opener.

use std::{mem, rc::Rc};

use super::{
    RuntimeContext,
    scope::{self, HasBroadcastState, HasKeyedState, HasTimers},
};
use crate::{
    basics::{
        data::{Data, Key},
        error::Error,
        time::TimeDomain,
    },
    state::{
        AggregateFunction, AggregatingState, BroadcastState, Cell, ExpiringValueState, Expiry,
        KeyedStates, Kind, ListState, MapState, OperatorState, OwnState, Redistribution,
        ReducingState, Timers, Ttl, ValueState,
    },
};

pub(crate) const NEEDS_EVENT_TIME: &str = "the input has no timestamps; call `assign_timestamps_and_watermarks` on it, or use processing time";

/// The kinds of state, as checkpoints name them.
const VALUE: &str = "a value";
const LIST: &str = "a list";
const MAP: &str = "a map";
const REDUCING: &str = "a reduced value";
const AGGREGATING: &str = "an aggregate";

/// Declaring state. A name is unique within its operator, and identifies the state in checkpoints.
impl<S> RuntimeContext<S> {
    /// Declares one value per key.
    #[doc(alias = "getState")]
    pub fn value_state<V: Data>(&mut self, name: &str) -> Result<ValueState<V>, Error>
    where
        S: HasKeyedState,
    {
        self.keyed_state(name, VALUE, (), None)
    }

    /// Declares a list per key.
    #[doc(alias = "getListState")]
    pub fn list_state<V: Data>(&mut self, name: &str) -> Result<ListState<V>, Error>
    where
        S: HasKeyedState,
    {
        self.keyed_state(name, LIST, (), None)
    }

    /// Declares a map per key.
    #[doc(alias = "getMapState")]
    pub fn map_state<K: Key, V: Data>(&mut self, name: &str) -> Result<MapState<K, V>, Error>
    where
        S: HasKeyedState,
    {
        self.keyed_state(name, MAP, (), None)
    }

    /// Declares a value per key that is `reduce(held, added)` after each addition.
    #[doc(alias = "getReducingState")]
    pub fn reducing_state<V: Data>(
        &mut self,
        name: &str,
        reduce: impl Fn(V, V) -> V + 'static,
    ) -> Result<ReducingState<V>, Error>
    where
        S: HasKeyedState,
    {
        self.keyed_state::<ReducingState<V>>(name, REDUCING, Box::new(reduce), None)
    }

    /// Declares an aggregate per key.
    #[doc(alias = "getAggregatingState")]
    pub fn aggregating_state<F: AggregateFunction>(
        &mut self,
        name: &str,
        function: F,
    ) -> Result<AggregatingState<F>, Error>
    where
        S: HasKeyedState,
    {
        self.keyed_state::<AggregatingState<F>>(name, AGGREGATING, function, None)
    }

    /// Declares timers that the watermark fires. It is an error if the input has no watermarks.
    pub fn event_time_timers(&mut self, name: &str) -> Result<Timers, Error>
    where
        S: HasTimers,
    {
        if !self.instance.operator.is_seeded {
            self.need_event_time(|| format!("timers `{name}` would never fire"))?;
        }
        let id = self.ledger.declare(name, "event-time timers", None)?;
        Ok(self.timers.declare((name, id), TimeDomain::EventTime))
    }

    /// Declares timers that the machine's clock fires. Those that are pending when the input ends
    /// fire then, once; timers that they register do not.
    pub fn processing_time_timers(&mut self, name: &str) -> Result<Timers, Error>
    where
        S: HasTimers,
    {
        let id = self.ledger.declare(name, "processing-time timers", None)?;
        Ok(self.timers.declare((name, id), TimeDomain::ProcessingTime))
    }

    /// Declares a map of which every instance holds an equal copy.
    #[doc(alias = "getBroadcastState")]
    pub fn broadcast_state<K: Key, V: Data>(
        &mut self,
        name: &str,
    ) -> Result<BroadcastState<K, V>, Error>
    where
        S: HasBroadcastState,
    {
        let id = self.ledger.declare(name, "broadcast state", None)?;
        self.broadcast.declare((name, id), &self.ledger)
    }

    /// Declares a list for this instance. A restore gives each instance its own list back; at
    /// another parallelism, it deals the values of all lists out evenly.
    #[doc(alias = "getOperatorStateStore")]
    pub fn operator_list_state<V: Data>(&mut self, name: &str) -> Result<OperatorState<V>, Error> {
        self.operator_list(name, Redistribution::Split)
    }

    /// Declares a list for this instance. A restore gives each instance the values of all lists, of
    /// which it should keep only its share.
    #[doc(alias = "getUnionListState")]
    pub fn operator_union_state<V: Data>(&mut self, name: &str) -> Result<OperatorState<V>, Error> {
        self.operator_list(name, Redistribution::Union)
    }

    fn operator_list<V: Data>(
        &mut self,
        name: &str,
        redistribution: Redistribution,
    ) -> Result<OperatorState<V>, Error> {
        if self.instance.operator.shares_name {
            return Err(Error::invalid(format!(
                "another operator has this one's name, which would identify state `{name}`; rename one"
            )));
        }
        let id = self.ledger.declare(name, "operator state", None)?;
        self.operator_state.declare((name, id), redistribution, &self.ledger)
    }

    fn keyed_state<H: Kind>(
        &mut self,
        name: &str,
        kind: &str,
        function: H::Function,
        ttl: Option<Ttl>,
    ) -> Result<H, Error> {
        if ttl.is_some_and(|ttl| ttl.millis == 0) {
            return Err(Error::invalid(format!(
                "the time to live of `{name}` is less than a millisecond"
            )));
        } else if ttl.is_some_and(|ttl| ttl.domain == TimeDomain::EventTime) {
            self.need_event_time(|| format!("state `{name}` would never expire"))?;
        }
        let is_seeded = self.instance.operator.is_seeded;
        let expiry = ttl.map(|ttl| Expiry { ttl, now: Rc::clone(&self.now), is_seeded });
        let name = if self.is_per_window { &format!("{name} (per window)") } else { name };
        let id = self.ledger.declare(name, kind, expiry.as_ref())?;
        let states = if self.is_per_window { &mut self.per_window } else { &mut self.keyed };
        Ok(states.declare((name, id), function, expiry))
    }

    fn need_event_time(&self, problem: impl FnOnce() -> String) -> Result<(), Error> {
        if self.instance.operator.has_event_time {
            return Ok(());
        }
        Err(Error::invalid(format!("{}: {NEEDS_EVENT_TIME}", problem())))
    }

    /// Declares a built-in operator's own state. `kind` must tell all that its meaning depends on.
    pub(crate) fn own_state<C: Cell>(
        &mut self,
        name: &str,
        kind: &str,
    ) -> Result<OwnState<C>, Error> {
        self.keyed_state(&format!("({name})"), kind, (), None)
    }

    pub(crate) fn own_timers(&mut self) -> Result<(), Error> {
        self.ledger.declare("(timers)", "timers", None).map(|id| self.timers.declare_own(id))
    }

    pub(crate) fn take_window_states(&mut self) -> Result<KeyedStates, Error> {
        self.keyed.expect_windows(&self.per_window)?;
        Ok(mem::replace(&mut self.per_window, KeyedStates::new()))
    }
}

/// Declaring keyed state that expires.
impl<S> RuntimeContext<S> {
    /// Like [`Self::value_state`], with a time to live.
    #[doc(alias = "enableTimeToLive")]
    pub fn value_state_with_ttl<V: Data>(
        &mut self,
        name: &str,
        ttl: Ttl,
    ) -> Result<ExpiringValueState<V>, Error>
    where
        S: HasKeyedState,
    {
        self.keyed_state(name, VALUE, (), Some(ttl))
    }

    /// Like [`Self::list_state`], with a time to live for each value.
    pub fn list_state_with_ttl<V: Data>(
        &mut self,
        name: &str,
        ttl: Ttl,
    ) -> Result<ListState<V>, Error>
    where
        S: HasKeyedState,
    {
        self.keyed_state(name, LIST, (), Some(ttl))
    }

    /// Like [`Self::map_state`], with a time to live for each entry.
    pub fn map_state_with_ttl<K: Key, V: Data>(
        &mut self,
        name: &str,
        ttl: Ttl,
    ) -> Result<MapState<K, V>, Error>
    where
        S: HasKeyedState,
    {
        self.keyed_state(name, MAP, (), Some(ttl))
    }

    /// Like [`Self::reducing_state`], with a time to live.
    pub fn reducing_state_with_ttl<V: Data>(
        &mut self,
        name: &str,
        reduce: impl Fn(V, V) -> V + 'static,
        ttl: Ttl,
    ) -> Result<ReducingState<V>, Error>
    where
        S: HasKeyedState,
    {
        self.keyed_state::<ReducingState<V>>(name, REDUCING, Box::new(reduce), Some(ttl))
    }

    /// Like [`Self::aggregating_state`], with a time to live.
    pub fn aggregating_state_with_ttl<F: AggregateFunction>(
        &mut self,
        name: &str,
        function: F,
        ttl: Ttl,
    ) -> Result<AggregatingState<F>, Error>
    where
        S: HasKeyedState,
    {
        self.keyed_state::<AggregatingState<F>>(name, AGGREGATING, function, Some(ttl))
    }
}

impl RuntimeContext<scope::Window> {
    /// Has `declare` declare state for each window of a key, and not for the key. Such state is in
    /// `window.state`, and goes when its window does. Windows that merge cannot have any.
    #[doc(alias = "windowState")]
    pub fn per_window<R>(&mut self, declare: impl FnOnce(&mut Self) -> R) -> R {
        let outer = mem::replace(&mut self.is_per_window, true);
        let declared = declare(self);
        self.is_per_window = outer;
        declared
    }
}
