//! Fallible operators that set a bad record aside and go on, and where such records meet.

use std::path::{Path, PathBuf};

use super::{Environment, Stream};
use crate::{
    basics::{error::Result, handle::opaque_debug},
    functions::{Collector, DeadLetter, SideOutput},
};

/// A stream whose next operator sends the records that it fails on to a side output.
///
/// The closures borrow their record, so that it is still there when they fail.
#[must_use = "it does nothing without an operator"]
pub struct WithDeadLetters<T> {
    stream: Stream<T>,
    letters: SideOutput<DeadLetter<T>>,
}

opaque_debug!(WithDeadLetters<T>);

impl<T: Send + 'static> Stream<T> {
    /// Has the next operator send the records that it fails on to `letters`. If the job does not
    /// read that side output, an error fails the job as usual. A panic always does.
    ///
    /// ```
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let rejected = env.side_output("rejected");
    /// let numbers = env
    ///     .from_elements(["1", "x", "3"].map(String::from))
    ///     .dead_letters_to(rejected)
    ///     .try_map(|text| Ok(text.parse::<i64>()?));
    /// let letters = numbers.side_output(rejected).collect();
    /// let numbers = numbers.collect();
    /// env.execute("numbers")?;
    /// assert_eq!(numbers.take(), [1, 3]);
    /// assert_eq!(letters.take()[0].record, "x");
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    pub fn dead_letters_to(self, letters: SideOutput<DeadLetter<T>>) -> WithDeadLetters<T> {
        WithDeadLetters { stream: self, letters }
    }
}

impl<T: Send + 'static> WithDeadLetters<T> {
    /// See [`Stream::try_map`].
    #[track_caller]
    pub fn try_map<U: Send + 'static>(
        self,
        map: impl Fn(&T) -> Result<U> + Send + Sync + 'static,
    ) -> Stream<U> {
        self.attempt("Map", map, |_, mapped, out| out.collect(mapped))
    }

    /// See [`Stream::try_filter`].
    #[track_caller]
    pub fn try_filter(
        self,
        keep: impl Fn(&T) -> Result<bool> + Send + Sync + 'static,
    ) -> Stream<T> {
        self.attempt("Filter", keep, |record, kept, out| out.collect_if(kept, record))
    }

    /// See [`Stream::try_flat_map`].
    #[track_caller]
    pub fn try_flat_map<I>(
        self,
        expand: impl Fn(&T) -> Result<I> + Send + Sync + 'static,
    ) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Send + 'static>,
    {
        self.attempt("Flat Map", expand, |_, all, out| out.collect_all(all))
    }

    #[track_caller]
    fn attempt<R, U: Send + 'static>(
        self,
        name: &str,
        attempt: impl Fn(&T) -> Result<R> + Send + Sync + 'static,
        emit: impl Fn(T, R, &mut Collector<U>) + Send + Sync + 'static,
    ) -> Stream<U> {
        let letters = self.letters;
        self.stream.each(name, move |record, ctx, out| {
            match attempt(&record) {
                Ok(result) => emit(record, result, out),
                Err(error) => letters.reject(record, error, ctx, out)?,
            }
            Ok(())
        })
    }
}

type Letters = Stream<DeadLetter<String>>;

/// A sink for the dead letters of several inputs. Two sinks cannot write to one folder.
pub(super) struct SharedSink {
    address: PathBuf,
    letters: Letters,
    add: fn(&Path, Letters),
}

impl SharedSink {
    pub(super) fn add(self) {
        (self.add)(&self.address, self.letters);
    }
}

impl Environment {
    /// Has `add` called once for each address, with all its letters, when the job is described.
    pub(crate) fn share_sink(&self, address: &Path, mut letters: Letters, add: fn(&Path, Letters)) {
        let mut sinks = self.shared_sinks.borrow_mut();
        if let Some(earlier) = sinks.extract_if(.., |own| own.address == address).next() {
            letters = earlier.letters.union(letters);
        }
        sinks.push(SharedSink { address: address.to_owned(), letters, add });
    }
}
