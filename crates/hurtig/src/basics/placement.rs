//! Which process runs what.

use std::ops::Range;

/// Every process has equally many workers, and they are numbered through.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    pub(crate) process: usize,
    pub(crate) processes: usize,
    /// The workers of one process.
    pub(crate) threads: usize,
}

impl Placement {
    pub(crate) fn is_cluster(self) -> bool {
        self.processes > 1
    }

    /// Those of this process.
    pub(crate) fn workers(self) -> Range<usize> {
        self.process * self.threads..(self.process + 1) * self.threads
    }

    /// This process's share of an operator whose instance `i` runs on worker `i * stride`.
    pub(crate) fn instances(self, parallelism: usize, stride: usize) -> Range<usize> {
        let Range { start, end } = self.workers();
        start.div_ceil(stride).min(parallelism)..end.div_ceil(stride).min(parallelism)
    }
}
