//! Which request starts next, and what may leave.
//!
//! Requests are numbered as they arrive. A mark leaves after all requests before it and before all
//! that follow it. Between two marks, requests leave in their order or as they end.

use std::collections::{BTreeMap, VecDeque};

use crate::flow::Event;

/// Requests `R`, which end with an outcome `O`, and the marks between them.
pub(super) struct Queue<R, O> {
    is_ordered: bool,
    /// How many may have started and not left.
    capacity: usize,
    /// The number of the first that is waiting.
    started: u64,
    waiting: VecDeque<R>,
    running: BTreeMap<u64, R>,
    ended: BTreeMap<u64, (R, O)>,
    /// Each with the number of the request that follows it.
    marks: VecDeque<(u64, Event)>,
}

pub(super) enum Leaving<R, O> {
    Request(R, O),
    Mark(Event),
}

impl<R, O> Queue<R, O> {
    pub(super) fn new(is_ordered: bool, capacity: usize) -> Self {
        let (waiting, running, ended, marks) = Default::default();
        Self { is_ordered, capacity, started: 0, waiting, running, ended, marks }
    }

    pub(super) fn add(&mut self, request: R) {
        self.waiting.push_back(request);
    }

    /// A watermark replaces one that no request has followed.
    pub(super) fn add_mark(&mut self, event: Event) {
        let next = self.added();
        match (self.marks.back_mut(), event) {
            (Some((at, Event::Watermark(last))), Event::Watermark(time)) if *at == next => {
                *last = time;
            }
            _ => self.marks.push_back((next, event)),
        }
    }

    /// Has `start` start the next request, if there is one and room for it. It may end at once.
    pub(super) fn start(&mut self, start: impl FnOnce(u64, &R) -> Option<O>) -> bool {
        if !self.can_start() {
            return false;
        }
        let (number, request) = (self.started, self.waiting.pop_front().expect("one is waiting"));
        self.started += 1;
        match start(number, &request) {
            Some(outcome) => drop(self.ended.insert(number, (request, outcome))),
            None => drop(self.running.insert(number, request)),
        }
        true
    }

    pub(super) fn end(&mut self, number: u64, outcome: O) {
        let request = self.running.remove(&number).expect("a request ends once");
        self.ended.insert(number, (request, outcome));
    }

    pub(super) fn leave(&mut self) -> Option<Leaving<R, O>> {
        if self.can_mark_leave() {
            return self.marks.pop_front().map(|(_, event)| Leaving::Mark(event));
        }
        let (_, (request, outcome)) =
            self.can_request_leave().then(|| self.ended.pop_first())??;
        Some(Leaving::Request(request, outcome))
    }

    pub(super) fn can_start(&self) -> bool {
        !self.waiting.is_empty() && self.running.len() + self.ended.len() < self.capacity
    }

    pub(super) fn can_leave(&self) -> bool {
        self.can_mark_leave() || self.can_request_leave()
    }

    fn can_mark_leave(&self) -> bool {
        self.marks.front().is_some_and(|&(next, _)| next <= self.oldest())
    }

    fn can_request_leave(&self) -> bool {
        self.ended.first_key_value().is_some_and(|(&number, _)| {
            self.marks.front().is_none_or(|&(next, _)| number < next)
                && (!self.is_ordered || number == self.oldest())
        })
    }

    /// All requests before this one have left.
    pub(super) fn oldest(&self) -> u64 {
        let firsts = [self.running.keys().next(), self.ended.keys().next()];
        firsts.into_iter().flatten().copied().fold(self.started, u64::min)
    }

    /// How many requests there have been.
    pub(super) fn added(&self) -> u64 {
        self.started + self.waiting.len() as u64
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.oldest() == self.added() && self.marks.is_empty()
    }

    /// The requests that have not left, in order, each with the marks between it and the next.
    pub(super) fn contents(&self) -> impl Iterator<Item = (&R, impl Iterator<Item = Event>)> {
        let ended = self.ended.iter().map(|(number, (request, _))| (number, request));
        let started: BTreeMap<_, _> = self.running.iter().chain(ended).collect();
        let started = started.into_iter().map(|(&number, request)| (number, request));
        let mut all = started.chain((self.started..).zip(&self.waiting)).peekable();
        std::iter::from_fn(move || {
            let (number, request) = all.next()?;
            let next = all.peek().map_or(u64::MAX, |&(next, _)| next);
            let up_to = |number| self.marks.partition_point(|&(at, _)| at <= number);
            Some((request, self.marks.range(up_to(number)..up_to(next)).map(|&(_, event)| event)))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::vec,
        test_runner::{Config, RngSeed, TestRunner},
    };

    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Item {
        Waiting(u64),
        Running(u64),
        Ended(u64),
        Mark,
    }

    /// The rules, on a plain list.
    fn leave(list: &mut Vec<Item>, is_ordered: bool) -> Option<Item> {
        let reach = if is_ordered { 1 } else { list.len() };
        let mut open = list.iter().take(reach).take_while(|item| **item != Item::Mark);
        let ended = open.position(|item| matches!(item, Item::Ended(_)));
        ended.or((list.first() == Some(&Item::Mark)).then_some(0)).map(|at| list.remove(at))
    }

    fn compare(is_ordered: bool, capacity: usize, steps: Vec<(u8, usize)>) {
        let (mut queue, mut list) = (Queue::<u64, ()>::new(is_ordered, capacity), Vec::new());
        for (step, choice) in steps {
            let find = |test: fn(&Item) -> bool| -> Vec<usize> {
                (0..list.len()).filter(|&at| test(&list[at])).collect()
            };
            let waiting = find(|item| matches!(item, Item::Waiting(_)));
            let running = find(|item| matches!(item, Item::Running(_)));
            let requests = find(|item| *item != Item::Mark).len();
            match step {
                0 | 1 => {
                    list.push(Item::Waiting(queue.added()));
                    queue.add(queue.added());
                }
                2 => {
                    list.push(Item::Mark);
                    queue.add_mark(Event::Active);
                }
                3 | 4 => {
                    let started = queue.start(|number, &request| {
                        assert_eq!((list[waiting[0]], number), (Item::Waiting(request), request));
                        list[waiting[0]] = Item::Running(number);
                        None
                    });
                    assert_eq!(started, !waiting.is_empty() && requests - waiting.len() < capacity);
                }
                5 | 6 if !running.is_empty() => {
                    let item = &mut list[running[choice % running.len()]];
                    let Item::Running(number) = *item else { unreachable!() };
                    *item = Item::Ended(number);
                    queue.end(number, ());
                }
                _ => {
                    let left = queue.leave().map(|leaving| match leaving {
                        Leaving::Request(number, ()) => Item::Ended(number),
                        Leaving::Mark(_) => Item::Mark,
                    });
                    assert_eq!(left, leave(&mut list, is_ordered));
                }
            }
            let saved = queue
                .contents()
                .flat_map(|(&number, marks)| [Some(number)].into_iter().chain(marks.map(|_| None)));
            let expected = list.iter().map(|item| match *item {
                Item::Waiting(number) | Item::Running(number) | Item::Ended(number) => Some(number),
                Item::Mark => None,
            });
            assert!(saved.eq(expected.skip_while(Option::is_none)));
            assert_eq!(queue.is_empty(), list.is_empty());
        }
    }

    #[test]
    fn agrees_with_a_list() {
        let config =
            Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let cases = (proptest::bool::ANY, 1..6_usize, vec((0..10_u8, 0..60_usize), 0..100));
        let outcome = TestRunner::new(config).run(&cases, |(is_ordered, capacity, steps)| {
            compare(is_ordered, capacity, steps);
            Ok(())
        });
        outcome.expect("no case differs");
    }
}
