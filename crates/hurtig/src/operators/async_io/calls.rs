//! Running requests on tokio, with their timeouts and retries.

use std::{
    future::poll_fn,
    sync::{Arc, LazyLock},
    task::{Context, Poll, Waker},
    time::Duration,
};

use tokio::{
    runtime::{Builder, Runtime},
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{AsyncFunction, AsyncRules};
use crate::{
    basics::error::{BoxError, Error, ErrorKind, Result},
    flow::Task,
};

/// One for the process. A client's connections belong to the runtime that opened them, and the
/// client may well outlive an attempt or a job.
static RUNTIME: LazyLock<Result<Runtime, String>> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().thread_name("hurtig-async").enable_all().build();
    runtime.map_err(|error| format!("cannot start the threads for async I/O: {error}"))
});

/// How a request has ended, after all its attempts.
pub(super) enum Outcome<U> {
    Answered(Result<Vec<U>>),
    TimedOut(Error),
    Panicked(Error),
}

/// One instance's function, and its requests that are under way. Dropping it cancels them.
pub(super) struct Calls<T, F: AsyncFunction<T>> {
    /// Until it is dropped, which may need the runtime.
    callee: Option<Arc<Callee<T, F>>>,
    tasks: JoinSet<(u64, Outcome<F::Out>)>,
    runtime: &'static Runtime,
}

struct Callee<T, F: AsyncFunction<T>> {
    function: F,
    rules: Arc<AsyncRules<T, F::Out>>,
}

impl<T: Send + Sync + 'static, F: AsyncFunction<T>> Calls<T, F> {
    pub(super) fn open(
        rules: Arc<AsyncRules<T, F::Out>>,
        opener: impl FnOnce() -> Result<F>,
    ) -> Result<Self> {
        let runtime = RUNTIME.as_ref().map_err(|problem| Error::new(ErrorKind::Io, problem))?;
        let _inside = runtime.enter();
        let callee = Some(Arc::new(Callee { function: opener()?, rules }));
        Ok(Self { callee, tasks: JoinSet::new(), runtime })
    }

    /// Starts a request. One that ends at once, as on a hit in a cache, never leaves this thread.
    ///
    /// Others go on on the runtime's threads. Were they polled by the worker, a slow sink would make
    /// them time out.
    pub(super) fn start(&mut self, number: u64, record: Arc<T>) -> Option<Outcome<F::Out>> {
        let _inside = self.runtime.enter();
        let mut request = Box::pin(Arc::clone(self.callee.as_ref()?).request(record));
        let mut poll = move |context: &mut Context<'_>| {
            Task::contain(|| Ok(request.as_mut().poll(context)))
                .unwrap_or_else(|panic| Poll::Ready(Outcome::Panicked(panic)))
        };
        if let Poll::Ready(outcome) = poll(&mut Context::from_waker(Waker::noop())) {
            return Some(outcome);
        }
        self.tasks.spawn(async move { (number, poll_fn(poll).await) });
        None
    }

    /// A request that has ended, and has let go of its record. If there is none, the next wakes
    /// the `waker`.
    pub(super) fn next_ended(&mut self, waker: &Waker) -> Result<Option<(u64, Outcome<F::Out>)>> {
        match self.tasks.poll_join_next(&mut Context::from_waker(waker)) {
            Poll::Ready(Some(ended)) => Ok(Some(ended?)),
            Poll::Ready(None) | Poll::Pending => Ok(None),
        }
    }
}

impl<T, F: AsyncFunction<T>> Drop for Calls<T, F> {
    fn drop(&mut self) {
        let _inside = self.runtime.enter();
        self.callee = None;
    }
}

impl<T, F: AsyncFunction<T>> Callee<T, F> {
    async fn request(self: Arc<Self>, record: Arc<T>) -> Outcome<F::Out> {
        let mut last_error = None;
        let answer = timeout(self.rules.timeout, self.attempts(&record, &mut last_error)).await;
        answer.map_or_else(|_| timed_out(self.rules.timeout, last_error), Outcome::Answered)
    }

    async fn attempts(&self, record: &T, last_error: &mut Option<BoxError>) -> Result<Vec<F::Out>> {
        let AsyncRules { retry, retries_error, retries_result, .. } = &*self.rules;
        let mut delays = retry.map(|retry| retry.delays());
        loop {
            let answer = self.function.invoke(record).await;
            let Some(delay) = delays.as_mut().and_then(Iterator::next) else { return answer };
            let is_retried = match &answer {
                Ok(results) => retries_result.as_ref().is_some_and(|test| test(results)),
                Err(error) => retries_error.as_ref().is_none_or(|test| test(error)),
            };
            if !is_retried {
                return answer;
            }
            *last_error = answer.err();
            sleep(delay).await;
        }
    }
}

fn timed_out<U>(timeout: Duration, last_error: Option<BoxError>) -> Outcome<U> {
    let problem = format!("the request timed out after {timeout:?}");
    Outcome::TimedOut(match last_error {
        Some(cause) => Error::new(ErrorKind::Io, problem + ", and had failed").caused_by(cause),
        None => Error::new(ErrorKind::Io, problem),
    })
}
