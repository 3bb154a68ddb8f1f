//! Emitting what a request has ended with, under the labels of its record.

use std::{rc::Rc, sync::Arc};

use super::{AsyncRules, Request, calls::Outcome};
use crate::{
    basics::{error::Result, origin::Origin, time::Now},
    flow::Event,
    functions::{Collector, Context},
};

pub(super) struct Output<U> {
    pub(super) ctx: Context,
    pub(super) out: Collector<U>,
    now: Rc<Now>,
    /// What `out` has been told, which it takes as the end of a batch.
    origin: Option<Origin>,
}

impl<U: Send + 'static> Output<U> {
    pub(super) fn new(ctx: Context, out: Collector<U>, now: Rc<Now>) -> Self {
        Self { ctx, out, now, origin: None }
    }

    pub(super) fn request<T: Send + 'static>(
        &mut self,
        Request { record, timestamp, line, split }: Request<T>,
        outcome: Outcome<U>,
        rules: &AsyncRules<T, U>,
    ) -> Result {
        let (origin, line) = line.unzip();
        if origin != self.origin {
            self.origin.clone_from(&origin);
            self.out.set_origin(origin);
        }
        self.out.set_line(line.unwrap_or(0));
        self.out.set_split(split);
        self.ctx.side_outputs.collectors().for_each(|side| side.set_split(split));
        self.now.timestamp.set(timestamp);

        let answer = match (outcome, &rules.on_timeout) {
            (Outcome::Answered(answer), _) => answer,
            (Outcome::TimedOut(_), Some(substitute)) => substitute(&record),
            (Outcome::TimedOut(error), None) => Err(error.into()),
            (Outcome::Panicked(error), _) => return Err(error.into()),
        };
        match (answer, rules.dead_letters) {
            (Ok(results), _) => self.out.collect_all(results),
            (Err(error), None) => return Err(error),
            (Err(error), Some(letters)) => {
                let record = Arc::into_inner(record).expect("its request has ended");
                letters.reject(record, error, &mut self.ctx, &self.out)?;
            }
        }
        Ok(())
    }

    pub(super) fn mark(&mut self, event: Event) {
        if let Event::Watermark(time) = event {
            // After a restore, the sources say again what has been restored here.
            if time <= self.now.watermark.get() {
                return;
            }
            self.now.watermark.set(time);
        }
        self.out.mark(event);
        self.ctx.side_outputs.collectors().for_each(|side| side.mark(event));
    }

    pub(super) fn flush(&mut self) {
        self.origin = None;
        self.out.set_origin(None);
        self.ctx.side_outputs.collectors().for_each(|side| side.flush());
    }
}
