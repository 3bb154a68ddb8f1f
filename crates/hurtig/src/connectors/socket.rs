//! TCP connections, and the sink that writes to one. Both sources and sinks are clients.

use std::{
    fmt::Display,
    io::{self, Write},
    net::{Shutdown, TcpStream, ToSocketAddrs},
    sync::Mutex,
    time::Duration,
};

use super::{
    line_writer::{Destination, LineWriter},
    lock,
};
use crate::{
    Data, Error, ErrorKind, JobContext, Result, RuntimeContext, Sink, StopSignal, Stream,
    StreamSink,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How often a write that is blocked looks whether the job has stopped.
const WRITE_TIMEOUT: Duration = Duration::from_millis(100);

/// The `host:port` of a `tcp://host:port`.
pub(crate) fn tcp_address(address: &str) -> Option<&str> {
    let (scheme, rest) = address.split_once("://")?;
    scheme.eq_ignore_ascii_case("tcp").then_some(rest.trim_end_matches('/'))
}

pub(super) fn join_host_and_port(host: &str, port: u16) -> String {
    let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
    if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub(super) fn connect(address: &str) -> Result<TcpStream, Error> {
    let parts = address.rsplit_once(':');
    if !parts.is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok()) {
        let remedy = "give a host and a port, such as `localhost:9000`";
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("cannot connect to `{address}`: {remedy}"),
        ));
    }
    let attempt = || {
        let mut outcome = Err(io::ErrorKind::HostUnreachable.into());
        for resolved in address.to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&resolved, CONNECT_TIMEOUT));
        }
        outcome
    };
    attempt().map_err(|cause| Error::io(format!("cannot connect to {address}"), cause))
}

/// Sends each record as a line to a server. Every instance has a connection of its own.
///
/// After a restart it connects again, and sends the records since the last checkpoint again.
#[derive(Debug)]
pub struct SocketSink {
    address: String,
    connections: Mutex<Vec<TcpStream>>,
}

impl SocketSink {
    /// A sink to `host:port`.
    pub fn new(address: &str) -> Self {
        Self { address: address.to_owned(), connections: Mutex::default() }
    }
}

impl<T: Display + Data> Stream<T> {
    /// Sends each record as a line to a server, over one connection.
    #[doc(alias = "writeToSocket")]
    #[track_caller]
    pub fn write_to_socket(self, host: &str, port: u16) -> StreamSink<T> {
        self.sink_to("Socket", SocketSink::new(&join_host_and_port(host, port))).set_parallelism(1)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Display> Sink<T> for SocketSink {
    type Writer = LineWriter<Connection>;
    type Transaction = ();

    fn prepare(&mut self, job: &JobContext<'_>) -> Result {
        let connections = job.instances().map(|_| connect(&self.address));
        self.connections = Mutex::new(connections.collect::<Result<_, _>>()?);
        Ok(())
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<Self::Writer> {
        let prepared = lock(&self.connections).pop();
        let stream = prepared.map_or_else(|| connect(&self.address), Ok)?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let (address, stop) = (self.address.clone(), rt.stop_signal());
        Ok(LineWriter::new(String::new(), Connection { stream, address, stop }))
    }
}

/// Where an instance of a [`SocketSink`] writes.
#[derive(Debug)]
pub struct Connection {
    stream: TcpStream,
    address: String,
    stop: StopSignal,
}

impl Connection {
    fn error(&self, cause: io::Error) -> Error {
        Error::io(format!("cannot write to {}", self.address), cause)
    }
}

impl Destination for Connection {
    fn write(&mut self, mut lines: &[u8]) -> Result {
        use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
        while !lines.is_empty() && !self.stop.is_set() {
            match self.stream.write(lines) {
                Ok(written) => lines = &lines[written..],
                Err(cause) if matches!(cause.kind(), Interrupted | TimedOut | WouldBlock) => {}
                Err(cause) => return Err(self.error(cause).into()),
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result {
        if let Some(cause) = self.stream.take_error()? {
            return Err(self.error(cause).into());
        }
        // Closing with unread input would reset the connection, and drop what is still on its way.
        self.stream.set_nonblocking(true)?;
        io::copy(&mut self.stream, &mut io::sink()).ok();
        self.stream.shutdown(Shutdown::Write).ok();
        Ok(())
    }
}
