//! Pending requests in checkpoints, and which instance gets them back.
//!
//! After a rescale, nobody knows which instance gets the successors of a pending record. So in
//! ordered mode all are *moved* to the first instance, and the others emit nothing until those have
//! left. Moved records stay at the front of that instance's queue, so joining the queues in the
//! order of their instances keeps each key's order through any number of rescales.

use std::{mem, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Request, queue::Queue};
use crate::{
    basics::{codec, data::Data, error::Error, origin::Origin, time::Timestamp},
    checkpoint::Restored,
    flow::Event,
    functions::RuntimeContext,
    state::{OperatorState, OperatorStates},
};

/// The records are a state of their own, so that `migrate_state` can change their type.
pub(super) struct Saved<T> {
    records: OperatorState<T>,
    labels: OperatorState<Label>,
    instance: usize,
    /// How many records had been moved, at the restore.
    pub(super) moved: u64,
}

#[derive(Serialize, Deserialize)]
struct Label {
    /// None if the record has been moved.
    instance: Option<usize>,
    timestamp: Timestamp,
    line: Option<(Origin, u64)>,
    /// The watermark between this record and the next.
    watermark: Option<Timestamp>,
}

impl<T: Data + Sync> Saved<T> {
    /// Declares the state, and fills the queue with this instance's share of it.
    pub(super) fn restore<O>(
        rt: &mut RuntimeContext,
        is_ordered: bool,
        queue: &mut Queue<Request<T>, O>,
    ) -> Result<Self, Error> {
        let (instance, parallelism) = (rt.instance_index(), rt.parallelism());
        let mut saved = Self {
            records: rt.operator_union_state("requests")?,
            labels: rt.operator_union_state("(labels)")?,
            instance,
            moved: 0,
        };
        let records = mem::take(rt.operator_state.get(saved.records));
        let labels = mem::take(rt.operator_state.get(saved.labels));
        if rt.instance.job.is_dry_run {
            return Ok(saved);
        }
        let is_rescaled = rt.ledger.restored.as_ref().is_some_and(Restored::is_rescaled);
        // One instance's watermark may be too high for input that was another's. Those that are
        // left out are said again by the sources, after these records.
        let keeps_time = parallelism == 1 && !is_rescaled && rt.instance.operator.has_event_time;
        for (index, (record, label)) in records.into_iter().zip(labels).enumerate() {
            let owner = match label.instance.filter(|_| !is_rescaled) {
                Some(owner) => owner,
                None if is_ordered => {
                    saved.moved += 1;
                    0
                }
                None => index % parallelism,
            };
            if owner == instance {
                let Label { timestamp, line, watermark, .. } = label;
                queue.add(Request { record: Arc::new(record), timestamp, line, split: None });
                if let Some(watermark) = watermark.filter(|_| keeps_time) {
                    queue.add_mark(Event::Watermark(watermark));
                }
            }
        }
        Ok(saved)
    }

    /// Puts the queue into the `states` for as long as `write` runs.
    pub(super) fn save<O>(
        &self,
        queue: &Queue<Request<T>, O>,
        states: &mut OperatorStates,
        write: impl FnOnce(&OperatorStates) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // Their futures still need the records, which need not be `Clone`.
        let (records, mut bytes) = (queue.contents().map(|(own, _)| &*own.record), Vec::new());
        codec::encode(&Vec::from_iter(records), &mut bytes)?;
        *states.get(self.records) = codec::decode(&bytes)?;
        for (number, (request, marks)) in (queue.oldest()..).zip(queue.contents()) {
            // The end of time is not saved, since the next run may find more input.
            let watermarks = marks.filter_map(|event| match event {
                Event::Watermark(time) if time < Timestamp::MAX => Some(time),
                _ => None,
            });
            let is_moved = self.instance == 0 && number < self.moved;
            states.get(self.labels).push(Label {
                instance: (!is_moved).then_some(self.instance),
                timestamp: request.timestamp,
                line: request.line.clone(),
                watermark: watermarks.last(),
            });
        }
        let written = write(states);
        states.get(self.records).clear();
        states.get(self.labels).clear();
        written
    }
}
