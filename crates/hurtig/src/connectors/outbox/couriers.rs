//! Making a sink's couriers, and naming their markers.

use std::time::{Duration, Instant};

use xxhash_rust::xxh3::xxh3_64;

use super::{Courier, Dial, Halt, Options, random};
use crate::{Fence, JobContext};

pub(super) struct Couriers {
    dial: Dial,
    /// That of the marker, which no other job, sink or target has.
    name: String,
    target: String,
    options: Options,
    pub(super) halt: Halt,
    pub(super) fence: Fence,
}

impl Couriers {
    pub(super) fn new(
        job: &JobContext<'_>,
        (sink, target): (u64, String),
        options: Options,
        dial: Dial,
    ) -> Self {
        let name = format!("{}-{:016x}", job.job_id(), sink ^ xxh3_64(target.as_bytes()));
        Self { dial, name, target, options, halt: Halt::of(job), fence: job.fence() }
    }

    /// One that `is_private` has a marker that no later run will look for.
    pub(super) fn make(&self, is_private: bool, halt: &Halt) -> Courier {
        let suffix = if is_private { format!("-{:016x}", random()) } else { String::new() };
        let server = (self.dial)(&format!("{}{suffix}", self.name), halt.clone());
        Courier::new(server, (&self.target, self.options), (halt.clone(), self.fence.clone()))
    }

    /// Tells when couriers have had time enough, from now on, to end their connections in order.
    pub(super) fn lateness(&self) -> impl Fn() -> bool {
        let is_cancelled = self.halt.check().is_err();
        let until = Instant::now() + Duration::from_millis(if is_cancelled { 200 } else { 2_000 });
        move || Instant::now() > until
    }
}
