//! Accepts connections, so that no caller can hold up another.

use std::{
    collections::VecDeque,
    io,
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
};

use super::RETRY;

/// With more callers than this that have yet to prove themselves, the oldest is hung up on.
const MAX_STRANGERS: usize = 128;

/// Dropping it frees the port.
pub(super) struct Door {
    address: SocketAddr,
    is_closed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

/// A caller can be hung up on until this is dropped.
pub(super) type Probation = Arc<TcpStream>;

impl Door {
    /// `greet` runs on a thread of its own for each caller.
    pub(super) fn open(
        listener: TcpListener,
        greet: impl Fn(TcpStream, Probation) + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let (address, is_closed) = (listener.local_addr()?, Arc::new(AtomicBool::new(false)));
        let closed = Arc::clone(&is_closed);
        let thread = thread::Builder::new().name("hurtig-door".into()).spawn(move || {
            let mut strangers = VecDeque::new();
            for socket in listener.incoming().take_while(|_| !closed.load(SeqCst)) {
                if socket.and_then(|socket| admit(socket, &mut strangers, greet.clone())).is_err() {
                    // The process may have run out of files or threads for now.
                    thread::sleep(RETRY);
                }
            }
        })?;
        Ok(Self { address, is_closed, thread: Some(thread) })
    }
}

fn admit(
    socket: TcpStream,
    strangers: &mut VecDeque<Weak<TcpStream>>,
    greet: impl FnOnce(TcpStream, Probation) + Send + 'static,
) -> io::Result<()> {
    strangers.retain(|stranger| stranger.strong_count() > 0);
    if strangers.len() >= MAX_STRANGERS
        && let Some(oldest) = strangers.pop_front().and_then(|oldest| oldest.upgrade())
    {
        oldest.shutdown(Shutdown::Both).ok();
    }
    let probation = Arc::new(socket.try_clone()?);
    strangers.push_back(Arc::downgrade(&probation));
    let greeter = thread::Builder::new().name("hurtig-handshake".into());
    greeter.spawn(move || greet(socket, probation)).map(drop)
}

impl Drop for Door {
    fn drop(&mut self) {
        self.is_closed.store(true, SeqCst);
        // Only a caller ends the wait for one.
        if TcpStream::connect_timeout(&self.address, RETRY).is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}
