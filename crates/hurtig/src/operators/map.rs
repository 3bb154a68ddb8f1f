//! The operator for a plain `map`, `filter` or `filter_map`.
//!
//! These give at most one record for each, so a batch's labels pass through as columns, where a
//! function's collector would have to copy them record by record.

use std::{marker::PhantomData, mem, sync::Arc};

use super::Wiring;
use crate::{
    basics::{error::Result, place::Place, time::NO_TIMESTAMP},
    flow::{AnyBatch, Batch, Event, Mark, Operator, Outlet},
    functions::InstanceInfo,
};

/// Unless it `DROPS` records, `F` gives one for each.
pub(crate) struct MapOperator<T, U, F, const DROPS: bool> {
    map: Arc<F>,
    out: Batch<U>,
    /// If it drops records: the places of those that it has kept, and that of the current one.
    kept: Vec<usize>,
    current: usize,
    outlet: Outlet,
    instance: Arc<InstanceInfo>,
    input: PhantomData<fn(T)>,
}

impl<T: 'static, U: Send + 'static, F, const DROPS: bool> MapOperator<T, U, F, DROPS>
where
    F: Fn(T) -> Option<U> + 'static,
{
    pub(crate) fn open(wiring: Wiring, map: Arc<F>) -> Box<dyn Operator> {
        let Wiring { instance, main: outlet, .. } = wiring;
        let (out, kept, current, input) = Default::default();
        Box::new(Self { map, out, kept, current, outlet, instance, input })
    }
}

impl<T: 'static, U: Send + 'static, F, const DROPS: bool> Operator for MapOperator<T, U, F, DROPS>
where
    F: Fn(T) -> Option<U>,
{
    fn push(&mut self, _: usize, batch: &mut dyn AnyBatch) -> Result {
        let Self { map, out, kept, current, instance, .. } = self;
        let Batch { records, labels } = batch.typed::<T>();
        mem::swap(labels, &mut out.labels);
        out.labels.hashes.clear();
        if instance.operator.has_event_time {
            // After a union, some batches may have no timestamps.
            out.labels.times.resize(records.len(), NO_TIMESTAMP);
        }
        let (map, status, count) = (&**map, &*instance.status, records.len());
        let records = records.drain(..).take_while(|_| !status.is_halted());
        if DROPS {
            kept.clear();
            for (place, record) in records.enumerate() {
                *current = place;
                if let Some(mapped) = map(record) {
                    out.records.push(mapped);
                    kept.push(place);
                }
            }
            if kept.len() < count {
                out.labels.keep(kept);
            }
        } else {
            out.records.reserve(count);
            out.records.extend(records.map_while(map));
        }
        if out.records.is_empty() && out.labels.marks.is_empty() {
            out.labels.clear();
        } else {
            self.outlet.push(out);
        }
        Ok(())
    }

    fn mark(&mut self, event: Event) -> Result {
        self.out.labels.marks.push(Mark { at: 0, event });
        self.outlet.push(&mut self.out);
        Ok(())
    }

    fn place(&self) -> Option<Place> {
        let Batch { records, labels } = &self.out;
        let current = if DROPS { self.current } else { records.len() };
        Some(labels.origin.as_ref()?.place(*labels.lines.get(current)?))
    }
}
