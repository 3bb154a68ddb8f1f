//! Input that blocks, read on a thread of its own so that no worker waits for it.

use std::{
    panic::resume_unwind,
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, TryRecvError, sync_channel},
    },
    task::{Poll, Waker},
    thread::JoinHandle,
};

use super::{lock, threads::spawn};
use crate::Result;

/// The items of an iterator, as they come. Once this is dropped, the thread ends at its next item.
pub(super) struct Feed<T> {
    items: Receiver<T>,
    /// Whoever last found no item. After a restart that is another reader.
    waiting: Arc<Mutex<Option<Waker>>>,
    thread: Option<JoinHandle<()>>,
    has_panicked: bool,
}

impl<T: Send + 'static> Feed<T> {
    /// The thread stays at most `capacity` items ahead.
    pub(super) fn start<I>(items: I, capacity: usize) -> Result<Self>
    where
        I: IntoIterator<Item = T> + Send + 'static,
    {
        let (sender, receiver) = sync_channel(capacity);
        let waiting = Arc::new(Mutex::new(None));
        let waker = scopeguard::guard(Arc::clone(&waiting), |waiting| wake(&waiting));
        let feed = move || {
            // Dropped in reverse, so the last wake-up comes after the channel has closed.
            let (waker, sender) = (waker, sender);
            for item in items {
                if sender.send(item).is_err() {
                    break;
                }
                wake(&waker);
            }
        };
        let thread = spawn("input", feed)?;
        Ok(Self { items: receiver, waiting, thread: Some(thread), has_panicked: false })
    }

    /// The next item, or `None` at the end. If the iterator panicked, so does this.
    pub(super) fn poll(&mut self, waker: &Waker) -> Poll<Option<T>> {
        let next = self.items.try_recv().or_else(|_| {
            *lock(&self.waiting) = Some(waker.clone());
            // An item may have come just before the waker was in place.
            self.items.try_recv()
        });
        match next {
            Ok(item) => Poll::Ready(Some(item)),
            Err(TryRecvError::Empty) => Poll::Pending,
            Err(TryRecvError::Disconnected) => match self.thread.take().map(JoinHandle::join) {
                Some(Err(panic)) => {
                    self.has_panicked = true;
                    resume_unwind(panic)
                }
                _ => Poll::Ready(None),
            },
        }
    }

    /// If so, the end of the items is not the end of the input.
    pub(super) fn has_panicked(&self) -> bool {
        self.has_panicked
    }
}

fn wake(waiting: &Mutex<Option<Waker>>) {
    let waker = lock(waiting).take();
    waker.into_iter().for_each(Waker::wake);
}
