//! Looking records up in other systems, many at a time.

use std::{sync::Arc, time::Duration};

use super::{KeyedStream, Stream, inlet::add_operator, plan::Kind};
use crate::{
    basics::{
        data::{Data, Key},
        error::{BoxError, Result},
        handle::opaque_debug,
    },
    functions::{DeadLetter, RuntimeContext, SideOutput},
    operators::{AsyncFunction, AsyncRules, Retry, open_async},
};

/// As in Flink.
const DEFAULT_CAPACITY: usize = 100;

/// A stream whose next operator sends a request for each record `T`, and emits results `U`.
///
/// Results have the timestamp of their record, and none crosses a watermark. Records without
/// results yet are in every checkpoint, under the operator's name, and a restore sends their
/// requests again. Futures run on a tokio runtime.
///
/// The operator has one instance if its input is one ordered sequence, such as a file. After
/// `key_by`, `rebalance` or a parallel source it has as many as any other.
#[doc(alias = "AsyncDataStream")]
#[must_use = "it does nothing without `map`, `flat_map` or `apply`"]
pub struct AsyncStream<T, U> {
    stream: Stream<T>,
    rules: AsyncRules<T, U>,
}

opaque_debug!(AsyncStream<T, U>);

impl<T: Data + Sync> Stream<T> {
    /// Starts async I/O whose results keep the order of their records. A request that has no answer
    /// after `timeout`, retries included, fails the job.
    ///
    /// ```
    /// use std::time::Duration;
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let lengths = env
    ///     .from_elements(["one", "three"].map(String::from))
    ///     .async_ordered(Duration::from_secs(5))
    ///     .map("length", |word| async move { Ok(word.len()) })
    ///     .collect();
    /// env.execute("words")?;
    /// assert_eq!(lengths.take(), [3, 5]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[doc(alias = "orderedWait", alias = "orderedWaitWithRetry")]
    pub fn async_ordered<U>(self, timeout: Duration) -> AsyncStream<T, U> {
        self.async_io(true, timeout)
    }

    /// Like [`Self::async_ordered`], but between two watermarks, results leave as they come.
    #[doc(alias = "unorderedWait", alias = "unorderedWaitWithRetry")]
    pub fn async_unordered<U>(self, timeout: Duration) -> AsyncStream<T, U> {
        self.async_io(false, timeout)
    }

    fn async_io<U>(self, is_ordered: bool, timeout: Duration) -> AsyncStream<T, U> {
        let rules = AsyncRules {
            is_ordered,
            capacity: DEFAULT_CAPACITY,
            timeout,
            on_timeout: None,
            retry: None,
            retries_error: None,
            retries_result: None,
            dead_letters: None,
        };
        AsyncStream { stream: self.serializable(), rules }
    }
}

impl<K: Key, T: Data + Sync> KeyedStream<K, T> {
    /// See [`Stream::async_ordered`]. The results of each key keep their order.
    pub fn async_ordered<U>(self, timeout: Duration) -> AsyncStream<T, U> {
        self.into_stream().async_ordered(timeout)
    }

    /// See [`Stream::async_unordered`].
    pub fn async_unordered<U>(self, timeout: Duration) -> AsyncStream<T, U> {
        self.into_stream().async_unordered(timeout)
    }
}

impl<T: Data + Sync, U: Send + 'static> AsyncStream<T, U> {
    /// How many requests each instance may have under way, counting those whose results wait for
    /// earlier ones. The default is 100.
    pub fn capacity(mut self, capacity: usize) -> Self {
        self.rules.capacity = capacity;
        self
    }

    /// Gives the results of a record whose request has timed out, so that the job goes on.
    pub fn on_timeout<I: IntoIterator<Item = U>>(
        mut self,
        substitute: impl Fn(&T) -> Result<I> + Send + Sync + 'static,
    ) -> Self {
        self.rules.on_timeout = Some(Box::new(move |own| substitute(own).map(Vec::from_iter)));
        self
    }

    /// Sends a request again after an error. The last attempt's answer counts, whatever it is.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.rules.retry = Some(retry);
        self
    }

    /// Limits [`Self::retry`] to the errors that pass the test.
    #[doc(alias = "ifException")]
    pub fn retry_if_error(
        mut self,
        test: impl Fn(&BoxError) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.rules.retries_error = Some(Box::new(test));
        self
    }

    /// Extends [`Self::retry`] to the results that pass the test, such as none at all.
    #[doc(alias = "ifResult")]
    pub fn retry_if_result(mut self, test: impl Fn(&[U]) -> bool + Send + Sync + 'static) -> Self {
        self.rules.retries_result = Some(Box::new(test));
        self
    }

    /// Sends the records whose requests fail or time out to `letters`. If the job does not read
    /// that side output, they fail the job as usual. A panic always does.
    pub fn dead_letters_to(mut self, letters: SideOutput<DeadLetter<T>>) -> Self {
        self.rules.dead_letters = Some(letters);
        self
    }

    /// Turns each record into one result. Each attempt gets a clone of the record.
    #[track_caller]
    pub fn map<R>(self, name: &str, request: impl Fn(T) -> R + Send + Sync + 'static) -> Stream<U>
    where
        T: Clone,
        R: Future<Output = Result<U>> + Send,
    {
        self.flat_map(name, move |record| {
            let answer = request(record);
            async move { Ok([answer.await?]) }
        })
    }

    /// Like [`Self::map`], for any number of results, such as an `Option` or a `Vec`.
    #[track_caller]
    pub fn flat_map<R, I>(
        self,
        name: &str,
        request: impl Fn(T) -> R + Send + Sync + 'static,
    ) -> Stream<U>
    where
        T: Clone,
        R: Future<Output = Result<I>> + Send,
        I: IntoIterator<Item = U>,
    {
        let request = Arc::new(request);
        self.apply(name, move |_| Ok(Closure(Arc::clone(&request))))
    }

    /// Applies an [`AsyncFunction`], which `open` builds in each instance.
    ///
    /// The opener runs within the tokio runtime's context, and may wait for a future with
    /// `tokio::runtime::Handle::current().block_on`.
    #[track_caller]
    pub fn apply<F: AsyncFunction<T, Out = U>>(
        self,
        name: &str,
        open: impl Fn(&mut RuntimeContext) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<U> {
        if let Some(problem) = self.mistake() {
            self.stream.inlet.plan.borrow_mut().refuse(format!("`{name}` {problem}"));
        }
        let (kind, rules) =
            (Kind::Async { is_ordered: self.rules.is_ordered }, Arc::new(self.rules));
        add_operator([self.stream.inlet], name, kind, move |own| open_async(own, &rules, &open))
    }

    fn mistake(&self) -> Option<&'static str> {
        let AsyncRules { capacity, timeout, retry, retries_error, retries_result, .. } =
            &self.rules;
        if *capacity == 0 {
            Some("needs a capacity of at least 1")
        } else if timeout.is_zero() {
            Some("needs a timeout above zero; `Duration::MAX` waits for ever")
        } else if retry.is_none() && (retries_error.is_some() || retries_result.is_some()) {
            Some("says what to retry, but not how often; call `retry` too")
        } else {
            None
        }
    }
}

struct Closure<F>(Arc<F>);

impl<T, F, R, I> AsyncFunction<T> for Closure<F>
where
    T: Clone + Sync,
    F: Fn(T) -> R + Send + Sync + 'static,
    R: Future<Output = Result<I>> + Send,
    I: IntoIterator<Item: Send + 'static>,
{
    type Out = I::Item;

    async fn invoke(&self, record: &T) -> Result<Vec<I::Item>> {
        (self.0)(record.clone()).await.map(Vec::from_iter)
    }
}
