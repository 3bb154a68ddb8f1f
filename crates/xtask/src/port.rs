//! Loopback ports that stay free while their server is down.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::ops::Range;
use std::time::Duration;

/// The tests of clusters take the ports below these, and cannot see that one is claimed.
const PORTS: Range<u16> = 30_000..32_768;

/// A TCP port below those that the kernel hands out, so that no connection takes it by chance.
#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) number: u16,
    /// Holding the UDP port of the same number keeps other tests away, in any process.
    _claim: UdpSocket,
}

impl Port {
    pub(crate) fn free() -> Self {
        let random = RandomState::new();
        let claim = |number| {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            // A process that another thread is forking may hold this listener for a moment more,
            // which is over long before a server has started.
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _claim: claim })
        };
        (0..1000)
            .find_map(|attempt| {
                claim(PORTS.start + random.hash_one(attempt) as u16 % PORTS.len() as u16)
            })
            .expect("no port is free on loopback")
    }

    /// Sends a request, and reads until the server closes the connection.
    pub(crate) fn ask(&self, request: &str) -> io::Result<String> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.number))?;
        stream.set_read_timeout(Some(Duration::from_secs(120)))?;
        stream.write_all(request.as_bytes())?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "127.0.0.1:{}", self.number)
    }
}
