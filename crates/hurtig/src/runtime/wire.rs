//! Our connections, as the streams of timely's network threads.
//!
//! Those threads panic on any error, and take the workers with them. So they never see one. Each
//! frame holds whole messages, and a connection that fails seems to them to have ended properly,
//! while the job hears of the loss and stops.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use timely::communication::{allocator::zero_copy::stream::Stream, networking::MessageHeader};

use crate::network::Connection;

/// Timely's last message is a header of zeros.
const FAREWELL: [u8; size_of::<MessageHeader>()] = [0; _];

pub(super) struct Wire {
    connection: Arc<Connection>,
    on_loss: Arc<dyn Fn(io::Error) + Send + Sync>,
    traffic: Arc<Traffic>,
    /// The frame that is being read, or the start of a message whose rest has yet to be written.
    buffer: Vec<u8>,
    consumed: usize,
    has_ended: bool,
}

/// What a process has sent to the others.
#[derive(Default)]
pub(super) struct Traffic {
    pub(super) all: Tally,
    pub(super) records: Tally,
}

#[derive(Default)]
pub(super) struct Tally {
    messages: AtomicU64,
    bytes: AtomicU64,
}

impl Tally {
    pub(super) fn add(&self, messages: u64, bytes: usize) {
        self.messages.fetch_add(messages, Relaxed);
        self.bytes.fetch_add(bytes as u64, Relaxed);
    }
}

impl Traffic {
    /// Control is all but the records themselves.
    pub(super) fn log(&self, rounds: u64) {
        let [all, records] = [&self.all, &self.records]
            .map(|tally| (tally.messages.load(Relaxed), tally.bytes.load(Relaxed)));
        tracing::debug!(
            rounds,
            record_messages = records.0,
            record_bytes = records.1,
            control_messages = all.0.saturating_sub(records.0),
            control_bytes = all.1.saturating_sub(records.1),
            "sent to other processes"
        );
    }
}

impl Wire {
    pub(super) fn new(
        connection: Arc<Connection>,
        on_loss: Arc<dyn Fn(io::Error) + Send + Sync>,
        traffic: Arc<Traffic>,
    ) -> Self {
        Self { connection, on_loss, traffic, buffer: Vec::new(), consumed: 0, has_ended: false }
    }

    /// Sends the whole messages that `bytes` start with, and returns their length.
    fn send_whole(&self, bytes: &[u8]) -> usize {
        let (mut messages, mut end) = (0, 0);
        while let Some(header) = MessageHeader::try_read(&bytes[end..]) {
            (messages, end) = (messages + 1, end + header.required_bytes());
        }
        self.traffic.all.add(messages, end);
        // A failure shows on the reading side.
        self.connection.send_frame(&bytes[..end]).ok();
        end
    }
}

impl Read for Wire {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.consumed == self.buffer.len() && !self.has_ended {
            self.consumed = 0;
            if let Err(cause) = self.connection.receive_frame(&mut self.buffer) {
                (self.on_loss)(cause);
                self.buffer = FAREWELL.to_vec();
            }
            // It is always written by itself, after a flush.
            self.has_ended = self.buffer == FAREWELL;
        }
        let count = (&self.buffer[self.consumed..]).read(out)?;
        self.consumed += count;
        Ok(count)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.is_empty() {
            let sent = self.send_whole(bytes);
            self.buffer.extend_from_slice(&bytes[sent..]);
        } else {
            self.buffer.extend_from_slice(bytes);
            self.buffer.drain(..self.send_whole(&self.buffer));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Wire {
    fn try_clone(&self) -> io::Result<Self> {
        let Self { connection, on_loss, traffic, .. } = self;
        Ok(Self::new(Arc::clone(connection), Arc::clone(on_loss), Arc::clone(traffic)))
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        Ok(())
    }
}
