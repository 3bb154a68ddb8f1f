//! Tumbling and sliding windows with the default trigger, at one update per record.
//!
//! Time is cut into *slices* at every window's start and end, and a record is folded into its
//! slice alone. A key has one timer, for the next window that has contents. A tumbling window is
//! one slice. A sliding window is the merge of a [`Queue`] of slices.

use std::{ops::Range, sync::Arc};

use super::{Emit, Firing, Fold, Windowing, bad_record, slice_queue::Queue, time_of};
use crate::{
    basics::{
        data::Data,
        error::{Error, Result},
        time::{TimeDomain, Timestamp},
    },
    functions::{
        Collector, KeyedContext, RuntimeContext, scope,
        window::{SlidingWindows, Window},
    },
    state::{Cell, OwnState, Reader, SmallMap, Stored, Timer, TimerService, WindowState, Writer},
};

pub(super) struct Slices<T, F: Fold<T>> {
    windows: SlidingWindows,
    slice_size: i64,
    /// The slice of the last record, which saves most records a division.
    recent: Slice,
    fold: Arc<F>,
    state: OwnState<KeySlices<F::Acc>>,
}

struct Slice {
    span: Range<Timestamp>,
    /// The earliest and the latest window that it is part of.
    first: Window,
    last: Window,
}

struct KeySlices<Acc> {
    /// The slice of the key's last record, taken out of `waiting` to be found without a search.
    hot: Option<Acc>,
    hot_start: Timestamp,
    /// What has come since the last firing, or is for later windows, by the start of its slice.
    waiting: SmallMap<Timestamp, Acc>,
    /// The slices of the last sliding window that are also in the next.
    queue: Option<Box<Queue<Acc>>>,
}

impl<Acc> Default for KeySlices<Acc> {
    fn default() -> Self {
        Self { hot: None, hot_start: 0, waiting: SmallMap::default(), queue: None }
    }
}

impl<Acc: Stored> Cell for KeySlices<Acc> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.hot.is_none() && self.waiting.is_empty() && self.queue.is_none()
    }

    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        self.put_hot_back();
        writer.sequence(2);
        self.waiting.write(writer)?;
        writer.each(self.queue.iter_mut(), |writer, queue| queue.write(writer))
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.sequence()?;
        let waiting = SmallMap::read(reader)?;
        Ok(Self { waiting, queue: reader.optional()?.map(Box::new), ..Self::default() })
    }
}

impl<Acc: Stored> KeySlices<Acc> {
    /// It loads no page, since `switch` has looked for the same slice.
    fn put_hot_back(&mut self) {
        if let Some(hot) = self.hot.take() {
            self.waiting.get_or_insert_with(self.hot_start, || hot);
        }
    }
}

impl<T: Data, F: Fold<T>> Slices<T, F> {
    pub(super) fn open(
        rt: &mut RuntimeContext<scope::Window>,
        windows: SlidingWindows,
        fold: Arc<F>,
    ) -> Result<Self> {
        let (mut slice_size, mut rest) = (windows.size(), windows.slide());
        while rest > 0 {
            (slice_size, rest) = (rest, slice_size % rest);
        }
        let recent = Slice { span: 0..0, first: Window::GLOBAL, last: Window::GLOBAL };
        let kind =
            format!("{} slices of {} {}", F::KIND, windows.describe(), windows.domain.phrase());
        Ok(Self { windows, slice_size, recent, fold, state: rt.own_state("windows", &kind)? })
    }

    #[inline(never)]
    fn slice_of(&self, time: Timestamp) -> Result<Slice> {
        let (first, last) =
            self.windows.first_and_last(time)?.expect("these windows leave no gaps");
        let start = self.windows.floor(time.into(), self.slice_size) as Timestamp;
        Ok(Slice { span: start..start + self.slice_size, first, last })
    }

    /// Makes the recent slice the key's hot one, which is `None` if the key has no record in it.
    #[inline(never)]
    fn switch(
        &self,
        slices: &mut KeySlices<F::Acc>,
        watermark: Timestamp,
        timers: &mut TimerService,
    ) {
        slices.put_hot_back();
        slices.hot_start = self.recent.span.start;
        slices.hot = slices.waiting.remove(slices.hot_start);
        if slices.hot.is_none() {
            timers.wake_by(self.windows.domain, self.next_closing(watermark));
        }
    }

    /// The window that closes at this time.
    fn window_of(&self, timer: Timer) -> Window {
        let end = timer.time + i64::from(timer.domain == TimeDomain::EventTime);
        Window { start: end - self.windows.size(), end }
    }

    /// The first window of the recent slice that has not fired.
    fn next_closing(&self, watermark: Timestamp) -> Timestamp {
        let closing = self.recent.first.closing_time(self.windows.domain);
        if self.windows.domain == TimeDomain::ProcessingTime || closing > watermark {
            return closing;
        }
        let slide = self.windows.slide();
        closing + (watermark - closing) / slide * slide + slide
    }
}

impl<K, T: Data, F: Fold<T>> Windowing<K, T> for Slices<T, F> {
    type Acc = F::Acc;

    #[inline]
    fn add<E: Emit<K, F::Acc>>(
        &mut self,
        record: T,
        _: &mut Firing<E>,
        ctx: &mut KeyedContext<K>,
        _: &mut Collector<E::Out>,
    ) -> Result<Option<T>> {
        let domain = self.windows.domain;
        let time = match domain {
            TimeDomain::EventTime => time_of(&record, domain, ctx)?,
            TimeDomain::ProcessingTime => ctx.time.0.arrival(),
        };
        if !self.recent.span.contains(&time) {
            self.recent = self.slice_of(time).map_err(|cause| bad_record(&record, cause))?;
        }
        let watermark = ctx.time.watermark();
        if self.recent.last.end - 1 <= watermark && domain == TimeDomain::EventTime {
            return Ok(Some(record));
        }
        let slices = ctx.state.get(self.state)?;
        if slices.hot_start != self.recent.span.start || slices.hot.is_none() {
            self.switch(slices, watermark, &mut ctx.timers);
        }
        self.fold.add(&mut slices.hot, record, ctx.time.0.timestamp.get())?;
        Ok(None)
    }

    fn on_timer<E: Emit<K, F::Acc>>(
        &mut self,
        timer: Timer,
        firing: &mut Firing<E>,
        ctx: &mut KeyedContext<K>,
        out: &mut Collector<E::Out>,
    ) -> Result {
        let (window, slide, fold) = (self.window_of(timer), self.windows.slide(), &*self.fold);
        let slices = ctx.state.get(self.state)?;
        if slices.hot_start < window.end {
            slices.put_hot_back();
        }
        let KeySlices { hot, hot_start, waiting, queue } = slices;
        let mut contents = None;
        if slide == self.windows.size() {
            contents = waiting.pop_first_if(|start| start < window.end).map(|(_, slice)| slice);
        } else {
            let slices = queue.get_or_insert_with(Queue::boxed);
            while let Some((start, slice)) = waiting.pop_first_if(|start| start < window.end) {
                slices.push(fold, start, slice)?;
            }
            slices.parts().try_for_each(|part| fold.merge(&mut contents, part))?;
            slices.drop_before(fold, window.start + slide)?;
            queue.take_if(|slices| slices.parts().next().is_none());
        }

        match (
            &queue,
            waiting.first_key().into_iter().chain(hot.as_ref().map(|_| *hot_start)).min(),
        ) {
            (Some(_), _) => ctx.timers.wake_by(timer.domain, timer.time + slide),
            (None, Some(start)) => ctx
                .timers
                .wake_by(timer.domain, self.slice_of(start)?.first.closing_time(timer.domain)),
            (None, None) => {}
        }
        contents.map_or(Ok(()), |mut contents| {
            firing.fire((window, &mut WindowState::default()), &mut contents, ctx, out)
        })
    }
}
