//! Shares a process's memory among those that hold records.
//!
//! An even split would have one large table spill while the memory of ten small ones lay idle. So only
//! a holder's buffers are sized by its even *share*, and take up to a quarter of it. What it holds comes from
//! a pool, first come first served, and an eighth of its share is always granted.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use crate::flow::TaskStatus;

/// A solution set is read at random, so it needs memory most. It has this many shares to itself.
pub(crate) const SOLUTION_SHARES: usize = 2;

/// The memory of one holder of records, and where the rest goes.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    pub(crate) share: usize,
    pub(crate) folder: PathBuf,
    pool: Arc<Pool>,
    pub(super) status: Arc<TaskStatus>,
}

#[derive(Debug)]
struct Pool {
    size: usize,
    taken: AtomicUsize,
}

/// Memory from the pool, which goes back when this is dropped.
pub(crate) struct Reservation {
    pool: Arc<Pool>,
    bytes: usize,
    granted: usize,
}

impl Budget {
    pub(crate) fn new(share: usize, holders: usize, folder: PathBuf) -> Self {
        let pool = Pool { size: share * holders / 8 * 7, taken: AtomicUsize::new(0) };
        Self { share, folder, pool: Arc::new(pool), status: Arc::default() }
    }

    /// Once the holder's task has halted, what it has sorted seems to end. So no merge delays a cancel.
    pub(crate) fn ending_with(&self, status: &Arc<TaskStatus>) -> Self {
        Self { status: Arc::clone(status), ..self.clone() }
    }

    /// For each of several things that one holder has.
    pub(crate) fn divided(&self, parts: usize) -> Self {
        Self { share: self.share / parts, ..self.clone() }
    }

    pub(crate) fn reserve(&self) -> Reservation {
        Reservation { pool: Arc::clone(&self.pool), bytes: 0, granted: self.share / 8 }
    }
}

impl Reservation {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns false, and stays as it is, if there is not that much.
    pub(crate) fn resize(&mut self, bytes: usize) -> bool {
        let update = |taken: usize| {
            let then = taken - self.bytes + bytes;
            (bytes <= self.bytes.max(self.granted) || then <= self.pool.size).then_some(then)
        };
        let is_granted = self.pool.taken.fetch_update(Relaxed, Relaxed, update).is_ok();
        if is_granted {
            self.bytes = bytes;
        }
        is_granted
    }

    pub(crate) fn grow(&mut self, bytes: usize) -> bool {
        self.resize(self.bytes + bytes)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_holder_may_take_the_pool_but_starves_no_other() {
        let budget = Budget::new(80, 4, PathBuf::new());
        let (mut large, mut small) = (budget.reserve(), budget.reserve());
        assert!(large.resize(280) && !large.grow(1));
        assert!(small.resize(10) && !small.grow(1));
        drop(large);
        assert!(small.resize(280) && !small.grow(1));
    }
}
