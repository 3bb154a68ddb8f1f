//! The HTTP server.
//!
//! One thread drives all `connections`. A request passes the `guard`, and is then answered on a pool
//! of threads that may block (`call`), by one of the `routes`: `flink`'s, hurtig's `own`, or the `page`'s.

mod call;
mod connections;
mod flink;
mod guard;
mod metrics;
mod own;
mod page;
mod reply;
mod routes;

use std::{
    io,
    net::{SocketAddr, TcpListener, ToSocketAddrs},
    ops::RangeInclusive,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use tokio::sync::watch;

use self::{
    call::{Call, Shared},
    guard::Guard,
    reply::Response,
};
use super::Subject;
use crate::basics::{error::Error, lock::lock};

/// They are started when needed, and end after ten idle seconds.
const MAX_THREADS: usize = 2 * call::MAX_QUESTIONS;

/// An open page asks for the status again within this time.
const NEXT_POLL: Duration = Duration::from_millis(1_500);

type Request = hyper::Request<hyper::body::Incoming>;

/// When a page last asked for the status.
type Polled = Arc<Mutex<Option<Instant>>>;

pub(crate) struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
    polled: Polled,
    is_stopping: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Listens where the subject's settings say, and serves on threads of its own until it is dropped.
    pub(crate) fn start(subject: Arc<dyn Subject>) -> Result<Self, Error> {
        let config = subject.config();
        let (host, ports) = config.web_address().expect("the job has asked for a server");
        let addresses = resolve(host)?;
        let guard = Guard::new(config, &addresses)?;
        let listener = bind(&addresses, ports)?;

        let shared = Arc::new(Shared::new(subject));
        let polled = Polled::default();
        let site = Site { guard, polled: Arc::clone(&polled), shared: Arc::clone(&shared) };
        let (is_stopping, stop) = watch::channel(false);
        let started = listener.local_addr().and_then(|address| {
            Ok(Self {
                address,
                shared,
                polled,
                is_stopping,
                thread: Some(spawn(listener, site, stop)?),
            })
        });
        started.map_err(|cause| Error::io("cannot start the monitor", cause))
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// The job has ended. Waits up to 15 s for the results that callers have yet to fetch, and
    /// until the open pages have seen how it ended.
    pub(crate) fn finish(self) {
        let polled = *lock(&self.polled);
        self.shared.triggers.wait_until_fetched();
        thread::sleep(
            polled.map_or(Duration::ZERO, |time| NEXT_POLL.saturating_sub(time.elapsed())),
        );
    }
}

impl Drop for Server {
    /// The requests that have arrived are still answered.
    fn drop(&mut self) {
        self.is_stopping.send_replace(true);
        self.thread.take().map(JoinHandle::join);
    }
}

fn resolve(host: &str) -> Result<Vec<SocketAddr>, Error> {
    let found = (host.trim_matches(['[', ']']), 0).to_socket_addrs().map_err(|cause| {
        Error::invalid(format!("the monitor cannot listen on `{host}`")).caused_by(cause)
    })?;
    let mut addresses = Vec::from_iter(found);
    // Flink's client takes `localhost` for 127.0.0.1.
    addresses.sort_by_key(SocketAddr::is_ipv6);
    Ok(addresses)
}

/// Takes the first free port, at the first of the addresses that this machine has.
fn bind(addresses: &[SocketAddr], ports: RangeInclusive<u16>) -> Result<TcpListener, Error> {
    let mut problem = Error::invalid("the monitor has no address to listen on");
    for ip in addresses.iter().map(SocketAddr::ip) {
        let is_taken = |cause: &io::Error| cause.kind() == io::ErrorKind::AddrInUse;
        let mut attempts = ports.clone().map(|port| TcpListener::bind((ip, port)));
        let mut place = SocketAddr::new(ip, *ports.start()).to_string();
        if ports.len() > 1 {
            place += &format!("-{}", ports.end());
        }
        let cannot = format!("the monitor cannot listen on {place}");
        match attempts.find(|attempt| !attempt.as_ref().is_err_and(is_taken)) {
            Some(Ok(listener)) => return Ok(listener),
            Some(Err(cause)) => problem = Error::invalid(cannot).caused_by(cause),
            None => {
                let remedy = "choose another with `--web` or `rest.port`, or 0 for any free one";
                return Err(Error::invalid(format!("{cannot}: the port is in use; {remedy}")));
            }
        }
    }
    Err(problem)
}

fn spawn(
    listener: TcpListener,
    site: Site,
    stop: watch::Receiver<bool>,
) -> io::Result<JoinHandle<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_name("hurtig-web-call")
        .max_blocking_threads(MAX_THREADS)
        .build()?;
    // Unlike a drop, this waits for no handler, and is allowed in a caller's own async code.
    let runtime = scopeguard::guard(runtime, tokio::runtime::Runtime::shutdown_background);
    listener.set_nonblocking(true)?;
    let listener = {
        let _entered = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    thread::Builder::new()
        .name("hurtig-web".into())
        .spawn(move || runtime.block_on(connections::serve(listener, Arc::new(site), stop)))
}

/// All that lies between a request and its response.
struct Site {
    guard: Guard,
    polled: Polled,
    shared: Arc<Shared>,
}

impl Site {
    async fn answer(&self, request: Request) -> Response {
        let reply = async {
            self.guard.admit(&request)?;
            if request.uri() == "/hurtig/status?polling" {
                *lock(&self.polled) = Some(Instant::now());
            }
            Call::answer(Arc::clone(&self.shared), request).await
        };
        let mut response = reply.await.unwrap_or_else(Into::into);
        guard::restrict(response.headers_mut());
        response
    }
}
