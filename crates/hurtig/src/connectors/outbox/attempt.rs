//! What a sink's instances in one process share until the job restarts.

use std::{ops::Range, sync::Arc};

use super::{Couriers, Relay, Timing};
use crate::{Error, RuntimeContext, StopSignal};

pub(super) struct Attempt {
    pub(super) id: u64,
    pub(super) stop: StopSignal,
    pub(super) relay: Option<Arc<Relay>>,
}

impl Attempt {
    pub(super) fn start(
        rt: &RuntimeContext,
        (timing, instances): (Timing, &Range<usize>),
        couriers: &Couriers,
    ) -> Result<Self, Error> {
        let relay = (timing == Timing::AsWritten).then(|| {
            let halt = couriers.halt.fork();
            Relay::start(couriers.make(true, &halt), halt, instances.clone())
        });
        Ok(Self { id: rt.attempt_id(), stop: rt.stop_signal(), relay: relay.transpose()? })
    }

    pub(super) fn end(self, is_late: impl Fn() -> bool) {
        self.relay.inspect(|relay| relay.close(is_late));
    }
}
