//! The bytes that a server sends, over one connection after another.

use std::{
    io::{self, Read},
    net::{Shutdown, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use crate::connectors::{lock, socket::connect};

const RECONNECT_DELAY: Duration = Duration::from_millis(500);

/// The connection, until the job hangs up.
type Current = Arc<Mutex<Option<Arc<TcpStream>>>>;

pub(super) struct SocketInput {
    address: String,
    current: Current,
    /// How many more connections to make; `None` is any number.
    reconnects: Option<u32>,
}

/// Ends the input when it is dropped, even in the middle of a read.
pub(super) struct HangUp(Current);

impl SocketInput {
    pub(super) fn new(
        address: &str,
        stream: TcpStream,
        connections: Option<u32>,
    ) -> (Self, HangUp) {
        let current = Arc::new(Mutex::new(Some(Arc::new(stream))));
        let reconnects = connections.map(|count| count.saturating_sub(1));
        (
            Self { address: address.to_owned(), current: Arc::clone(&current), reconnects },
            HangUp(current),
        )
    }

    fn stream(&self) -> Option<Arc<TcpStream>> {
        lock(&self.current).clone()
    }
}

impl Read for SocketInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = self.stream() {
            let count = (&*stream).read(buffer)?;
            if count > 0 || self.reconnects == Some(0) {
                return Ok(count);
            }
            self.reconnects = self.reconnects.map(|left| left - 1);
            stream.shutdown(Shutdown::Both).ok();
            thread::sleep(RECONNECT_DELAY);
            if self.stream().is_some() {
                let next = connect(&self.address).map_err(io::Error::other)?;
                let mut current = lock(&self.current);
                *current = current.take().map(|_| Arc::new(next));
            }
        }
        Ok(0)
    }
}

impl Drop for HangUp {
    fn drop(&mut self) {
        if let Some(stream) = lock(&self.0).take() {
            stream.shutdown(Shutdown::Both).ok();
        }
    }
}
