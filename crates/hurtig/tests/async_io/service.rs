//! A service that answers each number with itself, when the test lets it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use hurtig::prelude::*;
use tokio::sync::watch;

use crate::support::wait_until;

pub(crate) const NEVER: Duration = Duration::MAX;

type Test = Box<dyn Fn(i64) -> bool + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Service {
    holds: watch::Sender<Test>,
    log: Arc<Mutex<Log>>,
}

#[derive(Default)]
struct Log {
    requests: Vec<i64>,
    open: usize,
    most_open: usize,
}

impl Service {
    pub(crate) fn holding(holds: impl Fn(i64) -> bool + Send + Sync + 'static) -> Self {
        Self { holds: watch::Sender::new(Box::new(holds)), log: Arc::default() }
    }

    /// Answers all but these, now and later.
    pub(crate) fn hold(&self, holds: impl Fn(i64) -> bool + Send + Sync + 'static) {
        drop(self.holds.send_replace(Box::new(holds)));
    }

    pub(crate) fn release(&self) {
        self.hold(|_| false);
    }

    pub(crate) fn opener(&self) -> impl Fn(&mut RuntimeContext) -> Result<Self> + use<> {
        let service = self.clone();
        move |_| Ok(service.clone())
    }

    pub(crate) fn requests(&self) -> Vec<i64> {
        self.log.lock().unwrap().requests.clone()
    }

    pub(crate) fn open(&self) -> usize {
        self.log.lock().unwrap().open
    }

    pub(crate) fn most_open(&self) -> usize {
        self.log.lock().unwrap().most_open
    }

    #[track_caller]
    pub(crate) fn await_requests(&self, count: usize) {
        wait_until("the requests are sent", || self.log.lock().unwrap().requests.len() >= count);
    }
}

impl AsyncFunction<i64> for Service {
    type Out = i64;

    async fn invoke(&self, &number: &i64) -> Result<Vec<i64>> {
        {
            let mut log = self.log.lock().unwrap();
            log.requests.push(number);
            log.open += 1;
            log.most_open = log.most_open.max(log.open);
        }
        let _open = scopeguard::guard((), |()| self.log.lock().unwrap().open -= 1);
        self.holds.subscribe().wait_for(|holds| !holds(number)).await?;
        Ok(vec![number])
    }
}

/// Ends after a time that depends on `luck`: at once, on another thread, or in a millisecond or two.
pub(crate) async fn dawdle(luck: u64) {
    match luck % 16 {
        0 => tokio::time::sleep(Duration::from_millis(1)).await,
        1..8 => tokio::task::yield_now().await,
        _ => {}
    }
}
