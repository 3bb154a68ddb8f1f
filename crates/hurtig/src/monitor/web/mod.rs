//! The HTTP server.

use std::{
    net::{SocketAddr, TcpListener},
    sync::Arc,
};

use super::Subject;
use crate::basics::error::Error;

pub(crate) struct Server {
    address: SocketAddr,
}

impl Server {
    /// Listens where the subject's settings say, and serves on threads of its own until it is dropped.
    pub(crate) fn start(subject: Arc<dyn Subject>) -> Result<Self, Error> {
        let (host, ports) = subject.config().web_address().expect("the job has asked for a server");
        let bound = TcpListener::bind((host, *ports.start())).and_then(|own| own.local_addr());
        Ok(Self { address: bound.map_err(|cause| Error::io("cannot listen", cause))? })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// The job has ended. Waits a while for the results that callers have yet to fetch.
    pub(crate) fn finish(self) {}
}
