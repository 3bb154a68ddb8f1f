//! Where a chain's records leave for another stage: as they are, or as bytes for another process.

use std::{cell::Cell, ops::Range, rc::Rc, sync::Arc};

use super::{Execution, Sender, link::Link, parcel::Parcel};
use crate::flow::{AnyBatch, Channel};

pub(super) struct Exit {
    execution: Arc<Execution>,
    link: Rc<Link>,
    output: usize,
    /// The next batch is probably about as large.
    last_bytes: Cell<usize>,
}

impl Exit {
    pub(super) fn new(execution: &Arc<Execution>, link: &Rc<Link>, output: usize) -> Self {
        let (execution, link) = (Arc::clone(execution), Rc::clone(link));
        Self { execution, link, output, last_bytes: Cell::new(0) }
    }

    fn sender(&self) -> &Sender {
        &self.execution.graph().stages[self.link.stage].senders[self.output]
    }

    fn is_remote(&self, receiver: usize) -> bool {
        !self.execution.graph().placement.workers().contains(&(receiver * self.sender().stride))
    }

    fn route(&self, receiver: usize) -> (usize, usize, usize) {
        (self.link.stage, self.output, receiver)
    }
}

impl Channel for Exit {
    fn receivers(&self) -> Range<usize> {
        let senders = self.execution.graph().stages[self.link.stage].parallelism;
        self.sender().receivers_of(self.link.instance, senders)
    }

    fn send(&self, receiver: usize, batch: Box<dyn AnyBatch>) {
        let sender = self.sender();
        let is_tested = self.execution.graph().serializes && sender.codec.is_some();
        if !is_tested && !self.is_remote(receiver) {
            return self.link.send(self.output, receiver * sender.stride, Parcel::Records(batch));
        }
        self.send_copy(receiver, &*batch);
        if sender.reuses {
            self.link.spares.keep(self.route(receiver), batch);
        }
    }

    fn send_copy(&self, receiver: usize, batch: &dyn AnyBatch) {
        let (sender, mut bytes) = (self.sender(), Vec::with_capacity(self.last_bytes.get()));
        let codec = sender.codec.expect("the plan has checked that there is one");
        if let Err(error) = (codec.encode)(batch, &mut bytes) {
            return self.link.task.fail(error.in_operator(&sender.name));
        }
        self.last_bytes.set(bytes.len() + bytes.len() / 8);
        self.link.task.meter().bytes_out.add(bytes.len() as u64);
        if self.is_remote(receiver) {
            self.execution.traffic.records.add(1, bytes.len());
        }
        self.link.send(self.output, receiver * sender.stride, Parcel::Bytes(bytes));
    }

    fn reuse(&self, receiver: usize) -> Option<Box<dyn AnyBatch>> {
        self.link.spares.take(self.route(receiver))
    }

    fn separate(&self) {
        self.link.separate();
    }

    fn end_part(&self) {
        if self.link.flow_on() {
            // The job has not settled.
            self.execution.count_read();
        } else {
            self.link.end_part();
        }
    }

    fn part_size(&self) -> Option<usize> {
        self.link.outflow.round_size()
    }
}
