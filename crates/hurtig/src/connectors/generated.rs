//! Sources whose records come from the program itself.

use std::{
    sync::{Arc, Mutex},
    task::Poll,
};

use super::{feed::Feed, generator::Generator, lock};
use crate::{
    Boundedness, CheckpointId, Collector, Data, Environment, Error, ErrorKind, OperatorState,
    OperatorStates, Origin, ReadStatus, Result, RuntimeContext, Source, SourceContext,
    SourceReader, Stream,
};

/// How far an iterator's thread may run ahead of the job.
const FEED_CAPACITY: usize = 4_096;

impl Environment {
    /// The elements of an array or any other collection, in their order. Records own their data,
    /// so for text write `["a", "b"].map(String::from)`.
    #[doc(
        alias = "fromData",
        alias = "fromElements",
        alias = "fromCollection",
        alias = "from_collection"
    )]
    #[track_caller]
    pub fn from_elements<T>(&self, elements: impl IntoIterator<Item = T>) -> Stream<T>
    where
        T: Data + Clone + Sync,
    {
        self.add_source("Collection", Collection(Arc::new(elements.into_iter().collect())))
    }

    /// The items of an iterator, in their order. It runs on a thread of its own, so it may block,
    /// as the receiver of a channel does.
    ///
    /// It counts as bounded if its `size_hint` has an upper bound. It cannot be replayed: after a
    /// restart it goes on where it was, without the items since the last checkpoint.
    #[track_caller]
    pub fn from_iter<I>(&self, items: I) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Data, IntoIter: Send + 'static>,
    {
        let items = items.into_iter();
        let boundedness =
            items.size_hint().1.map_or(Boundedness::Unbounded, |_| Boundedness::Bounded);
        let items = Some(Items { unstarted: Some(items), feed: None, read: 0 });
        self.add_source("Iterator", Blocking { items: Arc::new(Mutex::new(items)), boundedness })
    }

    /// A parallel source: each instance reads the iterator that `make` returns for its index and
    /// the number of instances. The iterators run on the workers, so they should not block.
    ///
    /// A restored job makes the same iterators again, whatever its parallelism is now, and skips
    /// the items that have been read. So `make` must give the same items every time.
    ///
    /// ```
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let numbers = env.generate(|instance, instances| (instance..5).step_by(instances)).collect();
    /// env.execute("count")?;
    /// assert_eq!(numbers.take_sorted(), [0, 1, 2, 3, 4]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[doc(alias = "fromSequence", alias = "DataGeneratorSource")]
    #[track_caller]
    pub fn generate<I>(
        &self,
        make: impl Fn(usize, usize) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Data, IntoIter: 'static>,
    {
        self.add_source("Generator", Generator { make, boundedness: Boundedness::Bounded })
    }

    /// Like [`Self::generate`], for iterators that may never end.
    #[track_caller]
    pub fn generate_endless<I>(
        &self,
        make: impl Fn(usize, usize) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Data, IntoIter: 'static>,
    {
        self.add_source("Generator", Generator { make, boundedness: Boundedness::Unbounded })
    }
}

struct Collection<T>(Arc<Vec<T>>);

struct CollectionReader<T> {
    elements: Arc<Vec<T>>,
    read: usize,
    saved: OperatorState<usize>,
}

impl<T: Data + Clone + Sync> Source for Collection<T> {
    type Out = T;
    type Reader = CollectionReader<T>;

    fn boundedness(&self) -> Boundedness {
        Boundedness::Bounded
    }

    fn is_replayable(&self) -> bool {
        true
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<Self::Reader> {
        let saved = rt.operator_list_state("position")?;
        let read = rt.operator_state.get(saved).first().copied().unwrap_or(0);
        if read > self.0.len() {
            let message = format!(
                "{read} elements had been read at the checkpoint, but there are only {}; give the \
                 job the same elements, or start afresh",
                self.0.len()
            );
            return Err(Error::new(ErrorKind::Invalid, message).into());
        }
        Ok(CollectionReader { elements: Arc::clone(&self.0), read, saved })
    }
}

impl<T: Data + Clone> SourceReader for CollectionReader<T> {
    type Out = T;

    fn read(&mut self, ctx: &mut SourceContext<'_>, out: &mut Collector<T>) -> Result<ReadStatus> {
        out.set_origin(Some(Origin::new("collection")));
        for element in self.elements[self.read..].iter().take(ctx.limit()) {
            self.read += 1;
            out.set_line(self.read as u64);
            out.collect(element.clone());
        }
        ctx.report_progress(self.read as u64, self.elements.len() as u64);
        Ok(if self.read < self.elements.len() { ReadStatus::More } else { ReadStatus::Finished })
    }

    fn has_backlog(&self) -> bool {
        true
    }

    fn snapshot_state(&mut self, _: CheckpointId, state: &mut OperatorStates) -> Result {
        *state.get(self.saved) = vec![self.read];
        Ok(())
    }
}

struct Blocking<I: Iterator> {
    /// Here between two readers, since an iterator cannot be made again after a restart.
    items: Arc<Mutex<Option<Items<I>>>>,
    boundedness: Boundedness,
}

struct Items<I: Iterator> {
    unstarted: Option<I>,
    feed: Option<Feed<I::Item>>,
    read: u64,
}

struct BlockingReader<I: Iterator> {
    items: Option<Items<I>>,
    home: Arc<Mutex<Option<Items<I>>>>,
}

impl<I: Iterator<Item: Data> + Send + 'static> Source for Blocking<I> {
    type Out = I::Item;
    type Reader = BlockingReader<I>;

    fn boundedness(&self) -> Boundedness {
        self.boundedness
    }

    fn open(&self, _: &mut RuntimeContext) -> Result<Self::Reader> {
        Ok(BlockingReader { items: lock(&self.items).take(), home: Arc::clone(&self.items) })
    }
}

impl<I: Iterator<Item: Data> + Send + 'static> SourceReader for BlockingReader<I> {
    type Out = I::Item;

    fn read(
        &mut self,
        ctx: &mut SourceContext<'_>,
        out: &mut Collector<I::Item>,
    ) -> Result<ReadStatus> {
        let lost = "the iterator was lost in an earlier failure";
        let Items { unstarted, feed, read } = self.items.as_mut().ok_or(lost)?;
        if let Some(items) = unstarted.take() {
            *feed = Some(Feed::start(items, FEED_CAPACITY)?);
        }
        let feed = feed.as_mut().filter(|feed| !feed.has_panicked()).ok_or(lost)?;
        out.set_origin(Some(Origin::new("iterator")));
        for _ in 0..ctx.limit() {
            out.set_line(*read + 1);
            match feed.poll(ctx.waker()) {
                Poll::Ready(Some(item)) => {
                    *read += 1;
                    out.collect(item);
                }
                Poll::Ready(None) => return Ok(ReadStatus::Finished),
                Poll::Pending => return Ok(ReadStatus::Pending),
            }
        }
        Ok(ReadStatus::More)
    }
}

impl<I: Iterator> Drop for BlockingReader<I> {
    fn drop(&mut self) {
        if let Some(items) = self.items.take() {
            *lock(&self.home) = Some(items);
        }
    }
}
