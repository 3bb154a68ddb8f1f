//! Moving a server's marker forward, through outages and commits whose outcome is unknown.
//!
//! Each transaction first checks that the marker is where this process left it, and replaces it
//! together with its records. So a record is committed once, whoever else is trying.

use std::{
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use super::{Block, Fault, Halt, Marker, Options, POLL, Server, invalid};
use crate::{Error, ErrorKind, Fence};

/// The most that one transaction holds, unless all must be in one. It is in memory meanwhile.
pub(super) const CHUNK_BYTES: usize = 8 << 20;

const FIRST_PAUSE: Duration = Duration::from_millis(if cfg!(test) { 0 } else { 50 });
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Enough to replace a connection that has been closed for being idle.
const PATIENCE_AT_STOP: Duration = Duration::from_secs(1);
const NOTICE_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Courier {
    server: Box<dyn Server>,
    /// Such as ``topic `alerts` ``.
    pub(super) target: String,
    pub(super) options: Options,
    halt: Halt,
    fence: Fence,
    /// Where the output stands, unless a commit is in doubt.
    pub(super) marker: Marker,
    /// Whether the server has had a marker. Until then, having none means that nothing was committed.
    is_anchored: bool,
    in_doubt: Option<Marker>,
    pub(super) committed_at: Option<Instant>,
    outage: Option<Outage>,
}

struct Outage {
    since: Instant,
    pause: Duration,
    next_notice: Instant,
}

impl Courier {
    pub(super) fn new(
        server: Box<dyn Server>,
        (target, options): (&str, Options),
        (halt, fence): (Halt, Fence),
    ) -> Self {
        Self {
            server,
            target: target.to_owned(),
            options,
            halt,
            fence,
            marker: Marker::default(),
            is_anchored: false,
            in_doubt: None,
            committed_at: None,
            outage: None,
        }
    }

    /// Reads the server's marker, and takes it for where the output stands.
    pub(super) fn look(&mut self) -> Result<Option<Marker>, Error> {
        let found = self.persist(|own| {
            let found = own.server.begin();
            own.server.abort();
            found
        })?;
        (self.marker, self.is_anchored) = (found.unwrap_or_default(), found.is_some());
        self.in_doubt = None;
        Ok(found)
    }

    /// Commits a marker without any records.
    pub(super) fn mark(&mut self, marker: Marker) -> Result<(), Error> {
        self.deliver_at_once(marker, |_| Ok(()))
    }

    /// Commits, in one transaction, all that `fill` sends. It may be called several times.
    pub(super) fn deliver_at_once(
        &mut self,
        marker: Marker,
        fill: impl Fn(&mut dyn FnMut(&Block) -> Result<(), Fault>) -> Result<(), Fault>,
    ) -> Result<(), Error> {
        let halt = self.halt.clone();
        self.persist(|own| {
            own.transact(marker, |server| {
                fill(&mut |block| halt.check().and_then(|()| send(server, block, 0..u64::MAX)))
            })
        })
    }

    /// Commits those of the records that lie beyond the marker. `start` is the place of the first.
    pub(super) fn deliver(&mut self, chunk: &[Block], start: Marker) -> Result<(), Error> {
        let count = chunk.iter().map(Block::count).sum::<u64>();
        // It shrinks to close in on a rejected record, and to fit a slow server's time limit.
        let (mut most, mut rejection) = (count, None::<Error>);
        loop {
            let in_epoch = if self.marker.is_in_epoch_of(start) { self.marker.records } else { 0 };
            let done = in_epoch - start.records;
            if done >= count {
                return Ok(());
            }
            let taken = if rejection.is_some() { 1 } else { most.min(count - done) };
            let (marker, mut has_begun) = (Marker { records: in_epoch + taken, ..start }, false);
            let outcome = self.transact(marker, |server| {
                has_begun = true;
                let mut wanted = done..if rejection.is_some() { done } else { done + taken };
                chunk.iter().try_for_each(|block| {
                    send(server, block, wanted.clone())?;
                    let past = |index: u64| index.saturating_sub(block.count());
                    wanted = past(wanted.start)..past(wanted.end);
                    Ok(())
                })
            });
            match outcome {
                Ok(()) => {
                    self.note_success();
                    most = most.saturating_mul(2);
                    rejection.take().inspect(|error| tracing::warn!("skipped a record: {error}"));
                }
                Err(Fault::Rejected(error))
                    if self.options.skips_rejected && rejection.is_none() =>
                {
                    (most, rejection) = (taken.div_ceil(2), (taken == 1).then_some(error));
                }
                Err(fault) => {
                    most = if has_begun { taken.div_ceil(2) } else { most };
                    self.wait_out(fault)?;
                }
            }
        }
    }

    pub(super) fn forget(&mut self) {
        self.server.forget();
    }

    /// Tries one transaction. It also succeeds on finding that the last one was committed after all.
    fn transact(
        &mut self,
        marker: Marker,
        fill: impl FnOnce(&mut dyn Server) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let attempt = || {
            self.halt.check()?;
            let found = self.server.begin()?;
            if let Some(earlier) = self.in_doubt.filter(|&own| Some(own) == found) {
                self.server.abort();
                return Ok(earlier);
            }
            self.check(found, marker).map_err(Fault::Fatal)?;
            self.in_doubt = None;
            fill(&mut *self.server)?;
            self.halt.check()?;
            self.in_doubt = Some(marker);
            self.server.commit(marker).map(|()| marker)
        };
        self.marker = { attempt }().inspect_err(|_| self.server.abort())?;
        (self.in_doubt, self.is_anchored, self.committed_at) = (None, true, Some(Instant::now()));
        Ok(())
    }

    fn check(&self, found: Option<Marker>, wanted: Marker) -> Result<(), Error> {
        let (target, expected) = (&self.target, self.marker);
        match found {
            Some(found) if found == expected => Ok(()),
            None if self.in_doubt.is_none() || !self.is_anchored => Ok(()),
            None => Err(unknown_progress(target)),
            // A process that is left over may still deliver a complete checkpoint. A restart will do.
            Some(found) if found.is_in_epoch_of(wanted) && found.epoch != 0 => Err(Error::new(
                ErrorKind::Io,
                format!(
                    "the marker for {target} has moved to `{found}` while it was being written"
                ),
            )),
            Some(found) => Err(other_history(target, found, expected)),
        }
    }

    fn persist<R>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<R, Fault>,
    ) -> Result<R, Error> {
        loop {
            match attempt(self) {
                Ok(value) => {
                    self.note_success();
                    return Ok(value);
                }
                Err(fault) => self.wait_out(fault)?,
            }
        }
    }

    fn note_success(&mut self) {
        if let Some(outage) = self.outage.take() {
            tracing::info!("{} is back after {:.1?}", self.target, outage.since.elapsed());
        }
    }

    /// Returns when it is time to try again.
    fn wait_out(&mut self, fault: Fault) -> Result<(), Error> {
        let (now, outage) = (Instant::now(), self.outage.take());
        let error = match fault {
            Fault::Down(error) => error,
            Fault::Fatal(error) => return Err(error),
            Fault::Rejected(error) => {
                return Err(invalid(format!(
                    "{error}; remove the cause and run the job again, or have the sink leave such \
                     records out by `skip_rejected`"
                )));
            }
        };
        let mut outage =
            outage.unwrap_or(Outage { since: now, pause: FIRST_PAUSE, next_notice: now });
        if self.options.patience.is_some_and(|patience| now - outage.since >= patience) {
            return Err(error);
        } else if outage.next_notice <= now {
            outage.next_notice = now + NOTICE_INTERVAL;
            tracing::warn!("{error}; trying again");
        }
        while let Some(rest) = outage.pause.checked_sub(now.elapsed()) {
            self.halt.check()?;
            thread::sleep(rest.min(POLL));
        }
        if self.halt.is_stopping() && now - outage.since >= PATIENCE_AT_STOP {
            let message = format!("the job has stopped before {} got all its output", self.target);
            return Err(Error::new(ErrorKind::Cancelled, message).caused_by(error));
        }
        // Connecting again would cut the successor off.
        self.fence.check()?;
        self.outage = Some(Outage { pause: (outage.pause * 2).min(LONGEST_PAUSE), ..outage });
        Ok(())
    }
}

fn send(server: &mut dyn Server, block: &Block, wanted: Range<u64>) -> Result<(), Fault> {
    let wanted = wanted.start..wanted.end.min(block.count());
    if wanted.is_empty() { Ok(()) } else { server.send(block.records(wanted)) }
}

pub(super) fn unknown_progress(target: &str) -> Error {
    invalid(format!(
        "the server has no marker of this job's progress in {target}, so it is unknown how much of \
         the last checkpoint's output it got; if the sink had another target, resume with that first; \
         if the marker has expired or was deleted, `force_resume` sends that output again"
    ))
}

pub(super) fn other_history(target: &str, found: Marker, expected: Marker) -> Error {
    invalid(format!(
        "{target} stands at `{found}`, and this job left it at `{expected}`; either the server has \
         lost commits, or a copy of the job has written there; `force_resume` goes on regardless"
    ))
}
