//! What other threads may see and ask of this process's stage instances.

use std::sync::Arc;

use super::{Graph, Stage};
use crate::flow::{Inquiry, Meter, TaskMeter, TaskStatus};

/// By stage and instance.
pub(crate) struct Meters(Vec<Vec<Metered>>);

/// One instance of a stage.
pub(crate) struct Metered {
    pub(crate) stage: usize,
    pub(crate) instance: usize,
    pub(crate) status: Arc<TaskStatus>,
    pub(crate) meter: Arc<TaskMeter>,
}

impl Meters {
    pub(super) fn of(graph: &Graph) -> Self {
        let slot = || {
            let meter = Arc::<Meter>::default();
            graph.is_monitored.then(|| meter.heavy_keys.turn_on());
            meter
        };
        let instances = |(index, stage): (usize, &Stage)| {
            let meter = || TaskMeter {
                slots: stage.slot_names().map(|_| slot()).collect(),
                inputs: stage.inputs.iter().map(|_| Default::default()).collect(),
                ..TaskMeter::default()
            };
            let metered = |instance| Metered {
                stage: index,
                instance,
                status: Arc::default(),
                meter: Arc::new(meter()),
            };
            graph.own_instances(stage).map(metered).collect()
        };
        Self(graph.stages.iter().enumerate().map(instances).collect())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Metered> {
        self.0.iter().flatten()
    }

    pub(super) fn get(&self, stage: usize, instance: usize) -> &Metered {
        &self.0[stage][instance - self.0[stage][0].instance]
    }

    pub(crate) fn post(&self, inquiry: &Inquiry) {
        let is_asked =
            |own: &&Metered| inquiry.operator.is_none_or(|(stage, _)| stage == own.stage);
        self.iter().filter(is_asked).for_each(|own| own.meter.mailbox.post(inquiry));
    }
}
