//! One process's place in the network: it listens, and calls others.
//!
//! Each process keeps a connection to process 0 for control, and one to every other for records.
//! Of two processes, the one with the higher index calls.

use std::{
    io,
    net::{TcpListener, TcpStream, ToSocketAddrs},
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use super::{
    Connection, Refusal, SECRET_VARIABLE, Secret, Visitor,
    door::{Door, Probation},
    handshake::{Hello, Identity, Mismatch},
    secret::{Tls, is_other_secret},
};
use crate::basics::{
    config::Host,
    error::{Error, ErrorKind},
    lock::lock,
};

/// The pause between two tries to reach a process.
pub(crate) const RETRY: Duration = Duration::from_millis(100);

/// A new try is quicker than TCP's own, which doubles its pauses.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// Callers with another secret are logged no more often than this.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// For each process, the connection for its records. This process has none.
pub(crate) type Mesh = Vec<Option<Arc<Connection>>>;

pub(crate) struct Endpoint {
    hosts: Vec<Host>,
    port: u16,
    shared: Arc<Shared>,
    door: Mutex<Option<Door>>,
}

struct Shared {
    identity: Identity,
    tls: Tls,
    timeout: Duration,
    has_run: AtomicBool,
    /// The attempt whose connections are accepted, and those that have been.
    expected: Mutex<Option<(u64, Mesh)>>,
    arrived: Condvar,
    warned_at: Mutex<Option<Instant>>,
    /// Takes callers for control, and the error when the job turns out to be set up wrongly.
    receive: Box<dyn Fn(Result<Visitor, Error>) + Send + Sync>,
}

impl Endpoint {
    /// Listens on the process's own entry in `hosts`, or on that port of `bind_host`.
    pub(crate) fn listen(
        (hosts, process): (Vec<Host>, usize),
        bind_host: Option<&str>,
        (secret, plan): (&Secret, Vec<String>),
        timeout: Duration,
        receive: impl Fn(Result<Visitor, Error>) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let name = bind_host.unwrap_or(&hosts[process].name).to_owned();
        let own = Host { name, port: hosts[process].port };
        let failed = |cause| Error::io(format!("process {process} cannot listen on {own}"), cause);
        let listener = TcpListener::bind((&*own.name, own.port)).map_err(failed)?;
        let port = listener.local_addr().map_err(failed)?.port();
        let shared = Arc::new(Shared {
            identity: Identity { process, processes: hosts.len(), plan },
            tls: secret.tls().map_err(|cause| failed(io::Error::other(cause)))?,
            timeout,
            has_run: AtomicBool::new(false),
            expected: Mutex::new(None),
            arrived: Condvar::new(),
            warned_at: Mutex::new(None),
            receive: Box::new(receive),
        });
        let greeter = Arc::clone(&shared);
        let door = Door::open(listener, move |socket, probation| greeter.greet(socket, probation));
        Ok(Self { hosts, port, shared, door: Mutex::new(Some(door.map_err(failed)?)) })
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// Such as `process 2 at c:7000`.
    pub(crate) fn name_of(&self, process: usize) -> String {
        match &self.hosts[process] {
            Host { port: 0, .. } => format!("process {process}"),
            host => format!("process {process} at {host}"),
        }
    }

    pub(crate) fn lost(&self, process: usize, cause: io::Error) -> Error {
        Error::new(ErrorKind::Disconnected, format!("lost {}", self.name_of(process)))
            .caused_by(cause)
    }

    pub(crate) fn stop_listening(&self) {
        lock(&self.door).take();
    }

    /// Tries once to get a connection for control. Process 0 answers only between attempts.
    pub(crate) fn call_first(
        &self,
        is_patient: impl FnMut() -> bool,
    ) -> Result<Arc<Connection>, Refusal> {
        self.call(0, self.hosts[0].port, None, is_patient)
    }

    /// From now on, connections for records are accepted for this attempt, and for no other.
    pub(crate) fn expect(&self, attempt: u64) {
        self.shared.has_run.store(true, SeqCst);
        *lock(&self.shared.expected) = Some((attempt, vec![None; self.hosts.len()]));
    }

    /// Connects to all others, which must expect the attempt too and listen on these `ports`.
    pub(crate) fn mesh(
        &self,
        attempt: u64,
        ports: &[u16],
        is_abandoned: impl Fn() -> bool,
    ) -> Result<Mesh, Error> {
        let (own, deadline) = (self.shared.identity.process, Instant::now() + self.shared.timeout);
        let is_over = || is_abandoned() || Instant::now() > deadline;
        let unreachable = |other, problem: &str| {
            let problem = format!("process {own} cannot reach {}: {problem}", self.name_of(other));
            Error::new(ErrorKind::Disconnected, problem)
        };
        let mut mesh = Vec::new();
        while mesh.len() < own {
            match self.call(mesh.len(), ports[mesh.len()], Some(attempt), || !is_over()) {
                Ok(connection) => mesh.push(Some(connection)),
                Err(Refusal::ForGood(problem)) => return Err(Error::invalid(problem)),
                Err(Refusal::ForNow(why)) if is_over() => {
                    return Err(unreachable(mesh.len(), &why));
                }
                Err(Refusal::ForNow(_)) => thread::sleep(RETRY),
            }
        }
        mesh.push(None);
        loop {
            let mut expected = lock(&self.shared.expected);
            let (_, arrived) = expected.as_mut().expect("`expect` comes first");
            match (own + 1..arrived.len()).find(|&other| arrived[other].is_none()) {
                Some(missing) if is_over() => {
                    return Err(unreachable(missing, "it has not called"));
                }
                Some(_) => drop(self.shared.arrived.wait_timeout(expected, RETRY)),
                None => {
                    mesh.extend(arrived.drain(own + 1..));
                    *expected = None;
                    return Ok(mesh);
                }
            }
        }
    }

    fn call(
        &self,
        callee: usize,
        port: u16,
        attempt: Option<u64>,
        is_patient: impl FnMut() -> bool,
    ) -> Result<Arc<Connection>, Refusal> {
        let Shared { identity, tls, timeout, has_run, .. } = &*self.shared;
        let (identity, has_run) = (identity.clone(), has_run.load(SeqCst));
        let hello = Hello { identity, callee, port: self.port, attempt, has_run };
        let shake_hands = || {
            let mut socket = Err(io::ErrorKind::HostUnreachable.into());
            for address in (&*self.hosts[callee].name, port).to_socket_addrs()? {
                socket = socket.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
            }
            let client = tls.client().map_err(io::Error::other)?;
            let connection = Connection::open(socket?, client, *timeout)?;
            io::Result::Ok(hello.say(&connection, is_patient)?.map_or(Ok(connection), Err))
        };
        shake_hands().unwrap_or_else(|cause| {
            Err(if is_other_secret(&cause) {
                Refusal::ForGood(format!("{} has another {SECRET_VARIABLE}", self.name_of(callee)))
            } else {
                Refusal::ForNow(cause.to_string())
            })
        })
    }
}

impl Shared {
    fn greet(&self, socket: TcpStream, probation: Probation) {
        let Ok(caller) = socket.peer_addr() else { return };
        let server = self.tls.server().map_err(io::Error::other);
        let connection = server.and_then(|server| Connection::open(socket, server, self.timeout));
        drop(probation);
        match connection.and_then(|connection| Visitor::hear(connection, &self.identity)) {
            Ok(Ok(visitor)) if visitor.attempt.is_none() => (self.receive)(Ok(visitor)),
            Ok(Ok(visitor)) => self.take_for_records(visitor),
            // Only if both are new is it certain that neither is left over from another job.
            Ok(Err(Mismatch { problem, has_run: false })) if !self.has_run.load(SeqCst) => {
                (self.receive)(Err(Error::invalid(problem)));
            }
            Ok(Err(Mismatch { problem, .. })) => tracing::error!("turned {caller} away: {problem}"),
            Err(cause) if is_other_secret(&cause) && self.is_warning_due() => {
                tracing::warn!("turned {caller} away: it has another {SECRET_VARIABLE}");
            }
            Err(cause) => tracing::debug!("turned {caller} away: {cause}"),
        }
    }

    fn take_for_records(&self, visitor: Visitor) {
        match &mut *lock(&self.expected) {
            Some((attempt, mesh)) if Some(*attempt) == visitor.attempt => {
                let process = visitor.process;
                mesh[process] = Some(visitor.welcome());
                self.arrived.notify_all();
            }
            _ => {
                tracing::warn!("turned process {} away: it is on another attempt", visitor.process);
                visitor.put_off("it is on another attempt");
            }
        }
    }

    fn is_warning_due(&self) -> bool {
        let mut warned_at = lock(&self.warned_at);
        let is_due = warned_at.is_none_or(|time| time.elapsed() > WARNING_INTERVAL);
        if is_due {
            *warned_at = Some(Instant::now());
        }
        is_due
    }
}
