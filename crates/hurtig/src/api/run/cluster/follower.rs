//! A process other than the first: it joins, and carries out orders.

use std::{
    io,
    sync::Arc,
    thread::{self, Scope},
    time::Instant,
};

use serde::Serialize;

use super::{
    Waiting, check_no_savepoint_is_owed,
    children::Parent,
    finished::Finished,
    listen,
    messages::{Briefing, Order, Outcome, Report},
    resumes,
    shared::{Doubts, not_shared},
    watch::Watch,
};
use crate::{
    api::{
        JobResult,
        plan::Plan,
        run::{Control, Prepared, Purpose, Sinks, Start, Workspace, control::cancelled},
    },
    basics::{
        codec,
        error::{Error, SentError},
        handle::Registry,
        lock::lock,
    },
    checkpoint::Checkpoint,
    functions::{Cache, CacheEntry, CacheReceiver, JobInfo, OperatorInfo},
    network::{Connection, Endpoint, RETRY, Refusal, Secret},
    storage::Location,
};

pub(super) struct Follower {
    job: Prepared,
    cached_files: Registry<CacheEntry>,
    sinks: Sinks,
    /// Preparing is tried only once.
    prepared: Option<Result<(), SentError>>,
    endpoint: Arc<Endpoint>,
    control: Arc<Control>,
    parent: Option<Parent>,
    started: Instant,
    finished: Finished,
}

/// An attempt that is ready to start.
pub(super) struct Briefed {
    pub(super) start: Start,
    pub(super) info: Arc<JobInfo>,
    pub(super) operators: Vec<OperatorInfo>,
}

/// Why a connection to process 0 is over.
enum Parting {
    Again,
    End(Result<Outcome, SentError>),
    Lost(io::Error),
}

impl Follower {
    pub(super) fn new(
        mut plan: Plan,
        name: String,
        purpose: Purpose,
        control: Arc<Control>,
        parent: Option<Parent>,
    ) -> Result<Self, Error> {
        let (secret, port) = (Secret::from_environment()?, parent.map_or(0, |own| own.port));
        let endpoint = listen((&plan, &name), &secret, port, |visitor| {
            visitor.err().inspect(|error| tracing::error!("{error}"));
        })?;
        let finished = Finished::of(&plan, &name);
        let (cached_files, cache) =
            (std::mem::take(&mut plan.cache), Cache::empty(&plan.config.temp_dir()));
        let (job, mut sinks) = (Prepared::new(plan, name, purpose, cache), Sinks::default());
        sinks.signals = control.signals();
        let started = Instant::now();
        Ok(Self {
            job,
            cached_files,
            sinks,
            prepared: None,
            endpoint,
            control,
            parent,
            started,
            finished,
        })
    }

    pub(super) fn run(mut self) -> Result<JobResult, Error> {
        let result = self.follow();
        self.control.close();
        self.endpoint.stop_listening();
        self.job.cache.remove();
        let Self { sinks, parent, .. } = self;
        drop(sinks);
        parent.inspect(|parent| parent.leave(&result));
        result
    }

    fn follow(&mut self) -> Result<JobResult, Error> {
        let mut waiting = Waiting::new();
        loop {
            if self.control.is_cancelled() {
                return Err(cancelled());
            } else if self.control.own_stop().is_some() {
                check_no_savepoint_is_owed(&self.job.plan)?;
                return Ok(JobResult::unstarted(&self.job.plan, &self.job.name));
            } else if let Some(Err(error)) = self.prepared.take_if(|prepared| prepared.is_err()) {
                return Err(error.into());
            }
            let first = self.endpoint.name_of(0);
            let called = self.endpoint.call_first(|| {
                waiting
                    .log(|| format!("{first}: it is busy, or has another process with this index"));
                self.is_wanted()
            });
            let parting = match called {
                Ok(connection) => self.obey(&connection),
                Err(Refusal::ForGood(problem)) => return Err(Error::invalid(problem)),
                Err(Refusal::ForNow(why)) if self.parent.is_some() => {
                    Parting::Lost(io::Error::other(why))
                }
                Err(Refusal::ForNow(why)) => match self.finished.outcome(self.started) {
                    Some(outcome) => Parting::End(Ok(outcome)),
                    None => {
                        waiting.log(|| format!("{first}: {why}"));
                        self.control.sleep(RETRY);
                        continue;
                    }
                },
            };
            match parting {
                Parting::End(outcome) => {
                    return outcome?.into_result(&self.job.plan, &self.job.name, self.started);
                }
                Parting::Lost(cause) if resumes(&self.job.plan) || !self.has_started() => {
                    tracing::warn!("{}", self.endpoint.lost(0, cause));
                }
                Parting::Lost(cause) => return Err(self.endpoint.lost(0, cause)),
                Parting::Again => {}
            }
            waiting = Waiting::new();
        }
    }

    fn is_wanted(&self) -> bool {
        !self.control.is_cancelled() && self.control.own_stop().is_none()
    }

    fn has_started(&self) -> bool {
        self.prepared.is_some() || self.parent.is_some()
    }

    fn obey(&mut self, connection: &Connection) -> Parting {
        let parting = self.await_start(connection).map(|(briefed, ports)| {
            let watch = Watch::new(connection, (&self.job, &self.sinks), &self.control, &briefed);
            thread::scope(|scope| self.take_part(scope, &watch, briefed, ports))
        });
        connection.close();
        parting.unwrap_or_else(|parting| parting)
    }

    /// Carries out the orders that come before the workers start.
    fn await_start(&mut self, connection: &Connection) -> Result<(Briefed, Vec<u16>), Parting> {
        let (mut receiver, mut briefed, mut waiting) = (None, None, Waiting::new());
        loop {
            match connection.receive().map_err(Parting::Lost)? {
                None if !self.is_wanted() => {
                    let stop = self.control.own_stop();
                    connection.send(&stop.map_or(Report::Cancelled, Report::Signalled));
                    return Err(Parting::Again);
                }
                None if briefed.is_none() && receiver.is_none() => {
                    waiting.log(|| "process 0 to gather the others, and to start".to_owned());
                }
                Some(Order::OfferCache(id)) => {
                    let temp_dir = self.job.plan.config.temp_dir();
                    receiver = (id != self.job.cache.id)
                        .then(|| CacheReceiver::new(id, &self.cached_files, &temp_dir));
                    reply(connection, Ok(receiver.is_some()));
                }
                Some(Order::Cache(piece)) => drop(receiver.as_mut().map(|own| own.add(piece))),
                Some(Order::Start(briefing)) => {
                    let outcome = self.prepare(&briefing, receiver.take());
                    reply(connection, outcome.map(|(own, doubts)| (briefed = Some(own), doubts).1));
                }
                Some(Order::Connect(ports)) => {
                    return Ok((briefed.expect("`Start` has succeeded"), ports));
                }
                Some(order) => self.parting(order).map_or(Ok(()), Err)?,
                None => {}
            }
        }
    }

    fn prepare(
        &mut self,
        briefing: &Briefing,
        cache: Option<CacheReceiver>,
    ) -> Result<(Briefed, Doubts), Error> {
        let Briefing { job, attempt, attempt_id, ref manifest, ref probe, is_monitored } =
            *briefing;
        self.job.is_monitored = is_monitored;
        self.endpoint.expect(attempt_id);
        if let Some(cache) = cache {
            std::mem::replace(&mut self.job.cache, Arc::new(cache.finish()?)).remove();
        }
        let config = &self.job.plan.config;
        probe.check_state_dir(config)?;
        let scratch = Workspace::local(config).into_scratch();
        let open = |(path, nonce): &(std::ffi::OsString, u64)| {
            let checkpoint = Checkpoint::open(Location::new(path, config)?, &scratch)?;
            let is_same = checkpoint.manifest.nonce == *nonce;
            is_same.then(|| Arc::new(checkpoint)).ok_or_else(|| not_shared(path.display()))
        };
        let checkpoint = manifest.as_ref().map(open).transpose()?;
        let start = Start { job, checkpoint, origin: None, scratch };
        let (info, operators) = self.job.describe(&start, (attempt, attempt_id))?;
        let (own, sinks) = (&mut self.job, &mut self.sinks);
        let prepare = || own.prepare(&info, &operators, &start, sinks).map_err(|own| (&own).into());
        self.prepared.get_or_insert_with(prepare).clone()?;
        let doubts = probe.check(&lock(&self.job.shared), &info.config)?;
        Ok((Briefed { start, info, operators }, doubts))
    }

    /// Carries out the orders while a second thread runs and watches the workers.
    fn take_part<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        watch: &'s Watch<'s>,
        briefed: Briefed,
        ports: Vec<u16>,
    ) -> Parting {
        let run = move || watch.run(&self.endpoint, briefed, &ports);
        if let Err(cause) =
            thread::Builder::new().name("hurtig-job".into()).spawn_scoped(scope, run)
        {
            return Parting::Lost(cause);
        }
        let parting = loop {
            match watch.connection.receive() {
                Ok(Some(Order::Inquire(number, inquiry))) => {
                    let answer = move || watch.answer(number, inquiry);
                    if let Err(cause) = thread::Builder::new().spawn_scoped(scope, answer) {
                        break Parting::Lost(cause);
                    }
                }
                Ok(order) => match order.and_then(|order| self.parting(watch.obey(order)?)) {
                    Some(parting) => break parting,
                    None => continue,
                },
                Err(cause) => break Parting::Lost(cause),
            }
        };
        watch.abort();
        parting
    }

    fn parting(&self, order: Order) -> Option<Parting> {
        match order {
            Order::End { goes_on: true, outcome: Ok(_) } if self.is_wanted() => {
                Some(Parting::Again)
            }
            Order::End { goes_on: true, outcome: Err(error) } if self.prepared.is_some() => {
                tracing::warn!("a new process 0 has failed: {}", Error::from(error));
                Some(Parting::Again)
            }
            Order::End { outcome, .. } => Some(Parting::End(outcome)),
            Order::Again(cause) => {
                tracing::warn!("{cause}; the job goes on from its last checkpoint");
                Some(Parting::Again)
            }
            _ => None,
        }
    }
}

pub(super) fn reply(connection: &Connection, outcome: Result<impl Serialize, Error>) {
    let mut bytes = Vec::new();
    let encoded = outcome.and_then(|value| codec::encode(&value, &mut bytes));
    connection.send(&Report::Reply(encoded.map(|()| bytes.into()).map_err(|own| (&own).into())));
}
