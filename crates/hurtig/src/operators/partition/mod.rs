//! The last operator of a chain, which decides which instance of the next gets each record.
//!
//! A partitioner gathers records and sends them when its round ends. If too many gather before
//! that, they go out as a *part*, and the chain waits in the middle of whatever it is doing.
//! Watermarks go to every receiver.

mod scatter;
mod whole;

use std::{mem, sync::Arc, time::Instant};

use scatter::Scatter;
use whole::{Batches, WholeBatches};

use super::{KeySelector, keyed::hash_batch};
use crate::{
    basics::error::{Error, Result},
    flow::{AnyBatch, Batch, Channel, Cloner, Operator},
};

/// More than any round has, unless records multiply on the way.
const PART_SIZE: usize = 1 << 16;

/// With many receivers, rounds are larger, and so is a part.
const PART_SIZE_PER_RECEIVER: usize = 512;

type Open = dyn Fn(Box<dyn Channel>, usize) -> Box<dyn Operator> + Send + Sync;

/// How records get from the instances of one operator to those of the next.
#[derive(Clone)]
pub(crate) struct Partitioning {
    /// Flink's word for it.
    pub(crate) strategy: &'static str,
    /// Whether it fills batches of its own, and so can reuse those that its worker has emptied.
    pub(crate) reuses: bool,
    open: Arc<Open>,
}

impl Partitioning {
    /// Contiguous runs of records, one to each of the sender's receivers in turn. Taking the
    /// receivers' results in the same turn restores the order.
    pub(crate) fn runs(strategy: &'static str) -> Self {
        Self::whole_batches(strategy, whole::send_runs)
    }

    pub(crate) fn global() -> Self {
        Self::whole_batches("GLOBAL", whole::send_to_first)
    }

    pub(crate) fn broadcast(cloner: Cloner) -> Self {
        Self::whole_batches("BROADCAST", move |channel, batches| {
            whole::send_to_all(channel, batches, cloner)
        })
    }

    /// Like a broadcast, for records that are only known to be [`Data`](crate::Data).
    pub(crate) fn replicate() -> Self {
        Self::whole_batches("BROADCAST", |channel, batches| {
            for batch in batches {
                channel.receivers().skip(1).for_each(|to| channel.send_copy(to, &*batch));
                channel.send(0, batch);
            }
        })
    }

    pub(crate) fn rebalance<T: Send + 'static>() -> Self {
        Self::scatter("REBALANCE", |mut next| {
            move |batch: &mut Batch<T>, receivers, routes: &mut Vec<u16>| {
                routes.resize_with(batch.records.len(), || {
                    next = if next + 1 < receivers { next + 1 } else { 0 };
                    next as u16
                });
                Ok(())
            }
        })
    }

    pub(crate) fn custom<T: Send + 'static>(
        choose: impl Fn(&T, usize) -> usize + Send + Sync + 'static,
    ) -> Self {
        let choose = Arc::new(choose);
        Self::scatter("CUSTOM", move |_| {
            let choose = Arc::clone(&choose);
            move |batch: &mut Batch<T>, receivers, routes: &mut Vec<u16>| {
                for chosen in batch.records.iter().map(|record| choose(record, receivers)) {
                    if chosen >= receivers {
                        let problem = format!(
                            "it chose instance {chosen}, but the last is {}",
                            receivers - 1
                        );
                        return Err(Error::invalid(problem).into());
                    }
                    routes.push(chosen as u16);
                }
                Ok(())
            }
        })
    }

    pub(crate) fn hash<K: 'static, T: Send + 'static>(
        selector: Arc<dyn KeySelector<K, T>>,
    ) -> Self {
        Self::scatter("HASH", move |_| {
            let selector = Arc::clone(&selector);
            move |batch: &mut Batch<T>, receivers, routes: &mut Vec<u16>| {
                hash_batch(&*selector, batch)?;
                routes
                    .extend(batch.labels.hashes.iter().map(|hash| hash.instance(receivers as u16)));
                Ok(())
            }
        })
    }

    /// The partitioner of the sender with this index.
    pub(crate) fn open(&self, channel: Box<dyn Channel>, sender: usize) -> Box<dyn Operator> {
        (self.open)(channel, sender)
    }

    fn whole_batches(
        strategy: &'static str,
        send: impl Fn(&dyn Channel, Batches) + Clone + Send + Sync + 'static,
    ) -> Self {
        let open = move |channel, _| Partitioner::boxed(channel, WholeBatches::new(send.clone()));
        Self { strategy, reuses: false, open: Arc::new(open) }
    }

    /// `router` makes, for a sender, the function that lists the receiver of each record.
    fn scatter<T, F>(
        strategy: &'static str,
        router: impl Fn(usize) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: Send + 'static,
        F: FnMut(&mut Batch<T>, usize, &mut Vec<u16>) -> Result + 'static,
    {
        let open = move |channel: Box<dyn Channel>, sender| {
            let scatter = Scatter::new(channel.receivers().len(), Box::new(router(sender)));
            Partitioner::boxed(channel, scatter)
        };
        Self { strategy, reuses: true, open: Arc::new(open) }
    }
}

/// Holds records until they are sent.
trait Outbox {
    fn add(&mut self, batch: &mut dyn AnyBatch) -> Result;
    fn send(&mut self, channel: &dyn Channel);
}

struct Partitioner {
    channel: Box<dyn Channel>,
    outbox: Box<dyn Outbox>,
    /// Records, and 1 for each batch without any.
    held: usize,
    part_size: usize,
}

impl Partitioner {
    fn boxed(channel: Box<dyn Channel>, outbox: impl Outbox + 'static) -> Box<dyn Operator> {
        let part_size = PART_SIZE.max(channel.receivers().len() * PART_SIZE_PER_RECEIVER);
        Box::new(Self { channel, outbox: Box::new(outbox), held: 0, part_size })
    }
}

impl Operator for Partitioner {
    fn push(&mut self, _: usize, batch: &mut dyn AnyBatch) -> Result {
        self.held += batch.len().max(1);
        self.outbox.add(batch)?;
        if self.held >= self.channel.part_size().unwrap_or(self.part_size) {
            self.end_round()?;
            self.channel.end_part();
        }
        Ok(())
    }

    fn end_round(&mut self) -> Result<Option<Instant>> {
        if mem::take(&mut self.held) > 0 {
            self.outbox.send(&*self.channel);
        }
        Ok(None)
    }
}
