//! What a build without the feature `web` has in the place of `monitored.rs`.

use std::{net::SocketAddr, sync::Arc};

use super::Control;
use crate::{
    api::{JobResult, plan::Plan},
    basics::error::Error,
    monitor::Board,
};

pub(super) enum Monitor {}

impl Monitor {
    pub(super) fn board(_: &Plan, _: &str) -> Option<Arc<Board>> {
        None
    }

    pub(super) fn start(plan: &Plan, _: &Arc<Control>) -> Result<Option<Self>, Error> {
        let problem = "this job was built without hurtig's feature `web`, so it has no monitor";
        plan.config.web_address().map_or(Ok(None), |_| Err(Error::invalid(problem)))
    }

    pub(super) fn address(&self) -> SocketAddr {
        match *self {}
    }

    pub(super) fn finish(self, _: &Result<JobResult, Error>) {}
}
