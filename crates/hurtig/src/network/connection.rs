//! Frames over TLS, which one thread can send while another receives.
//!
//! A frame is its length in 8 bytes, and its content. An empty one is a heartbeat.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, IoSlice, Read, Write},
    net::{Shutdown, TcpStream},
    sync::{Arc, Mutex, Weak},
    thread,
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::basics::{codec, lock::lock};

/// How many heartbeats are sent within the timeout.
const BEATS: u32 = 10;

/// This much is encrypted, written or read at a time.
const CHUNK_BYTES: usize = 128 << 10;

pub(crate) struct Connection {
    socket: TcpStream,
    timeout: Duration,
    /// Never held while the socket is waited for, or sending and receiving could block each other.
    tls: Mutex<rustls::Connection>,
    outgoing: Mutex<Vec<u8>>,
    incoming: Mutex<BufReader<TcpStream>>,
}

impl Connection {
    /// Completes the TLS handshake, and starts the heartbeats.
    pub(super) fn open(
        mut socket: TcpStream,
        mut tls: rustls::Connection,
        timeout: Duration,
    ) -> io::Result<Arc<Self>> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        while tls.is_handshaking() {
            tls.complete_io(&mut socket).map_err(|cause| explain(cause, timeout))?;
        }
        tls.set_buffer_limit(None);
        let incoming = Mutex::new(BufReader::with_capacity(CHUNK_BYTES, socket.try_clone()?));
        let (tls, outgoing) = (Mutex::new(tls), Mutex::default());
        let connection = Arc::new(Self { socket, timeout, tls, outgoing, incoming });
        let beating = Arc::downgrade(&connection);
        thread::Builder::new()
            .name("hurtig-heartbeat".into())
            .spawn(move || beat(&beating, timeout / BEATS))?;
        Ok(connection)
    }

    /// After an error the connection is closed, so the receiving thread hears of it too.
    pub(crate) fn send_frame(&self, frame: &[u8]) -> io::Result<()> {
        self.write(frame).map_err(|cause| self.fail(cause))
    }

    /// Replaces the content of `frame`.
    pub(crate) fn receive_frame(&self, frame: &mut Vec<u8>) -> io::Result<()> {
        self.read(frame).map_err(|cause| self.fail(cause))
    }

    /// A failure shows in [`Self::receive`].
    pub(crate) fn send(&self, message: &impl Serialize) {
        let mut frame = Vec::new();
        codec::encode(message, &mut frame).expect("messages are plain data");
        self.send_frame(&frame).ok();
    }

    /// The next message, or `None` for a heartbeat.
    pub(crate) fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        let mut frame = Vec::new();
        self.receive_frame(&mut frame)?;
        let message = (!frame.is_empty()).then(|| codec::decode(&frame)).transpose();
        message.map_err(|cause| self.fail(io::Error::new(ErrorKind::InvalidData, cause)))
    }

    /// Makes all that is waiting for the connection fail, at both ends.
    pub(crate) fn close(&self) {
        self.socket.shutdown(Shutdown::Both).ok();
    }

    fn fail(&self, cause: io::Error) -> io::Error {
        self.close();
        explain(cause, self.timeout)
    }

    fn write(&self, mut frame: &[u8]) -> io::Result<()> {
        let (mut encrypted, length) = (lock(&self.outgoing), (frame.len() as u64).to_le_bytes());
        let mut header = &length[..];
        while !header.is_empty() || !frame.is_empty() {
            let (chunk, rest) = frame.split_at(frame.len().min(CHUNK_BYTES));
            let mut tls = lock(&self.tls);
            let taken = tls.writer().write_vectored(&[header, chunk].map(IoSlice::new))?;
            assert_eq!(taken, header.len() + chunk.len(), "the buffer has no limit");
            encrypted.clear();
            while tls.wants_write() {
                tls.write_tls(&mut *encrypted)?;
            }
            drop(tls);
            (&self.socket).write_all(&encrypted)?;
            (header, frame) = (&[], rest);
        }
        Ok(())
    }

    fn read(&self, frame: &mut Vec<u8>) -> io::Result<()> {
        let mut plaintext = Plaintext { tls: &self.tls, incoming: &mut lock(&self.incoming) };
        let mut length = [0; 8];
        plaintext.read_exact(&mut length)?;
        frame.resize(u64::from_le_bytes(length) as usize, 0);
        plaintext.read_exact(frame)
    }
}

struct Plaintext<'a> {
    tls: &'a Mutex<rustls::Connection>,
    incoming: &'a mut BufReader<TcpStream>,
}

impl Read for Plaintext<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let mut tls = lock(self.tls);
            match tls.reader().read(buffer) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                read => return read,
            }
            if self.incoming.buffer().is_empty() {
                drop(tls);
                if self.incoming.fill_buf()?.is_empty() {
                    return Ok(0);
                }
            } else {
                tls.read_tls(self.incoming)?;
                tls.process_new_packets().map_err(io::Error::other)?;
            }
        }
    }
}

fn beat(connection: &Weak<Connection>, interval: Duration) {
    loop {
        thread::sleep(interval);
        if connection.upgrade().is_none_or(|own| own.send_frame(&[]).is_err()) {
            return;
        }
    }
}

fn explain(cause: io::Error, timeout: Duration) -> io::Error {
    let problem = match cause.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("no heartbeat for {timeout:?}"),
        ErrorKind::UnexpectedEof => "the connection was closed".to_owned(),
        _ => return cause,
    };
    io::Error::new(cause.kind(), problem)
}
