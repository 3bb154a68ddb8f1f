//! The source of one iterator, which may block.

use std::{
    sync::{Arc, Mutex},
    task::Poll,
};

use super::{feed::Feed, lock};
use crate::{
    Boundedness, Collector, Data, Environment, Origin, ReadStatus, Result, RuntimeContext, Source,
    SourceContext, SourceReader, Stream,
};

/// How far an iterator's thread may run ahead of the job.
const FEED_CAPACITY: usize = 4_096;

impl Environment {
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
