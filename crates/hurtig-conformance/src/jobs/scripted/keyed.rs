//! The actions on keyed state and timers.

use hurtig::{
    AllKeys, KeyedStates, Time, TimerService,
    prelude::*,
    scope::{HasKeyedState, HasTimers},
};

use super::{
    action::{AllKeysAction, StateAction, TimerAction},
    script::Main,
};
use crate::event::{Event, Row, SumAndCount};

/// One state of each kind, and timers.
#[derive(Clone, Copy)]
pub(super) struct KeyedHandles {
    value: ValueState<i64>,
    list: ListState<i64>,
    map: MapState<String, i64>,
    reducing: ReducingState<i64>,
    aggregating: AggregatingState<SumAndCount>,
    timers: Timers,
}

impl KeyedHandles {
    pub(super) fn declare(rt: &mut RuntimeContext<impl HasKeyedState + HasTimers>) -> Result<Self> {
        Ok(Self {
            value: rt.value_state("value")?,
            list: rt.list_state("list")?,
            map: rt.map_state("map")?,
            reducing: rt.reducing_state("reducing", i64::wrapping_sub)?,
            aggregating: rt.aggregating_state("aggregating", SumAndCount)?,
            timers: rt.event_time_timers("timers")?,
        })
    }

    pub(super) fn use_state(
        self,
        action: &StateAction,
        states: &mut KeyedStates,
        main: &mut Main<'_>,
    ) -> Result {
        let (value, mut list, mut map, mut reducing, mut aggregating) =
            states.get((self.value, self.list, self.map, self.reducing, self.aggregating))?;
        match action {
            StateAction::ValueSet(n) => *value = Some(*n),
            StateAction::ValueGet => main.report("value_get", value),
            StateAction::ValueClear => *value = None,

            StateAction::ListAdd(n) => list.push(*n),
            StateAction::ListAddAll(all) => list.extend(all.iter().copied()),
            StateAction::ListUpdate(all) => list.update(all.iter().copied()),
            StateAction::ListGet => main.report("list_get", Vec::from_iter(list.iter()?)),
            StateAction::ListClear => list.clear(),

            StateAction::MapPut(k, n) => _ = map.insert(k.clone(), *n)?,
            StateAction::MapRemove(k) => _ = map.remove(k)?,
            StateAction::MapGet(k) => main.report("map_get", map.get(k)?),
            StateAction::MapContains(k) => main.report("map_contains", map.contains_key(k)?),
            StateAction::MapIsEmpty => main.report("map_is_empty", map.is_empty()),
            StateAction::MapEntries => main.report_entries("map_entries", map.iter()?),
            StateAction::MapClear => map.clear(),

            StateAction::ReducingAdd(n) => _ = reducing.add(*n),
            StateAction::ReducingGet => main.report("reducing_get", reducing.get()),
            StateAction::ReducingClear => reducing.clear(),

            StateAction::AggregatingAdd(n) => {
                aggregating.add(&Event { value: *n, ..Event::default() })
            }
            StateAction::AggregatingGet => main.report("aggregating_get", aggregating.get()),
            StateAction::AggregatingClear => aggregating.clear(),
        }
        Ok(())
    }

    pub(super) fn use_timers(
        self,
        action: TimerAction,
        service: &mut TimerService,
        time: &Time,
    ) -> Result {
        let now = time.timestamp().ok_or("the element or timer has no timestamp")?;
        match action {
            TimerAction::Set(time) => service.register(self.timers, time),
            TimerAction::Delete(time) => service.delete(self.timers, time),
            TimerAction::SetRelative(delay, limit) => {
                if (limit.wrapping_neg()..=limit).contains(&now) {
                    service.register(self.timers, now.wrapping_add(delay));
                }
            }
            TimerAction::DeleteRelative(delay) => {
                service.delete(self.timers, now.wrapping_add(delay))
            }
        }
        Ok(())
    }

    pub(super) fn use_all_keys(
        self,
        action: AllKeysAction,
        keys: &mut AllKeys<String>,
        out: &mut Collector<Row>,
    ) -> Result {
        keys.for_each(self.value, |key, value| {
            let held = value.ok_or("a key without a value was visited")?;
            match action {
                AllKeysAction::Get => Main { key, out }.report("keys_get", held),
                AllKeysAction::Add(n) => *value = Some(held.wrapping_add(n)),
                AllKeysAction::ClearBelow(n) => *value = (held >= n).then_some(held),
            }
            Ok(())
        })
    }
}
