//! One watermark from many, by Flink's rules.
//!
//! The watermark is the least of the active lanes'. When the last lane goes idle, it rises to the
//! greatest. Unlike in Flink, a finished lane does not count as one at the end of time, so it
//! cannot make the records of an idle one late.

use std::ops::Range;

use super::Event;
use crate::basics::time::{NO_TIME, Timestamp};

/// The watermarks of an operator: over the lanes of each input, and then over the inputs.
pub(crate) struct Valves {
    ports: Vec<Valve>,
    combined: Valve,
    /// Whether records without timestamps may still come. They can register timers, which the last
    /// watermark must not leave behind.
    holds_end: bool,
}

struct Valve {
    lanes: Vec<Lane>,
    watermark: Timestamp,
    state: State,
    /// Whether a lane that wakes up behind the watermark is left out until it has caught up.
    ignores_laggards: bool,
}

#[derive(Clone, Copy)]
struct Lane {
    watermark: Timestamp,
    state: State,
    /// Only a lane that has said it is active can be a laggard. After a restore others may be behind
    /// too, but only because their senders do not know exactly where they were.
    has_woken: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Active,
    Idle,
    Finished,
}

/// What happens to a lane.
#[derive(Clone, Copy)]
enum Change {
    Watermark(Timestamp),
    State(State),
}

impl Valves {
    /// An input without lanes has no watermarks, and holds none back.
    pub(crate) fn new(lanes_per_port: impl IntoIterator<Item = usize>, holds_end: bool) -> Self {
        let ports: Vec<_> =
            lanes_per_port.into_iter().map(|lanes| Valve::new(lanes, true)).collect();
        let mut combined = Valve::new(ports.len(), false);
        for (lane, port) in combined.lanes.iter_mut().zip(&ports) {
            lane.state = if port.lanes.is_empty() { State::Finished } else { State::Active };
        }
        Self { ports, combined, holds_end }
    }

    pub(crate) fn input_watermarks(&self) -> [Timestamp; 2] {
        [0, 1].map(|port| self.ports.get(port).map_or(NO_TIME, |port| port.watermark))
    }

    /// The least watermark of these lanes, and whether any is active. Only those count then.
    pub(crate) fn least(&self, port: usize, lanes: Range<usize>) -> (Timestamp, bool) {
        let lanes = self.ports[port].lanes[lanes].iter();
        let least = lanes.map(|lane| match lane.state {
            State::Finished => (true, Timestamp::MAX),
            state => (state == State::Idle, lane.watermark),
        });
        least.min().map_or((NO_TIME, false), |(is_out, watermark)| (watermark, !is_out))
    }

    /// The lanes are not restored: their senders say again where they are.
    pub(crate) fn restore(&mut self, input_watermarks: [Timestamp; 2]) {
        let ports = self.ports.iter_mut().zip(&mut self.combined.lanes);
        for ((port, lane), watermark) in ports.zip(input_watermarks) {
            (port.watermark, lane.watermark) = (watermark, watermark);
        }
    }

    /// Takes an event of one lane, and emits what it means for the operator.
    #[inline]
    pub(crate) fn pass(
        &mut self,
        port: usize,
        lane: usize,
        event: Event,
        mut emit: impl FnMut(Event),
    ) {
        let change = match event {
            // This is how the end of an input looks once it has passed through an operator.
            Event::Watermark(Timestamp::MAX) => Change::State(State::Finished),
            Event::Watermark(time) => Change::Watermark(time),
            Event::Idle => Change::State(State::Idle),
            Event::Active => Change::State(State::Active),
            Event::Split(..) => return emit(event),
        };
        self.apply(port, lane, change, emit);
    }

    pub(crate) fn finish(&mut self, port: usize, lane: usize, emit: impl FnMut(Event)) {
        self.apply(port, lane, Change::State(State::Finished), emit);
    }

    /// No more records without timestamps will come.
    pub(crate) fn release_end(&mut self) -> Option<Event> {
        let is_due = std::mem::take(&mut self.holds_end) && self.combined.state == State::Finished;
        is_due.then_some(Event::Watermark(Timestamp::MAX))
    }

    #[inline]
    fn apply(&mut self, port: usize, lane: usize, change: Change, mut emit: impl FnMut(Event)) {
        self.ports[port].apply(lane, change, |change| {
            self.combined.apply(port, change, |change| match change {
                Change::Watermark(time) => emit(Event::Watermark(time)),
                Change::State(State::Idle) => emit(Event::Idle),
                Change::State(State::Active) => emit(Event::Active),
                Change::State(State::Finished) if self.holds_end => emit(Event::Idle),
                Change::State(State::Finished) => emit(Event::Watermark(Timestamp::MAX)),
            });
        });
    }
}

impl Valve {
    fn new(lanes: usize, ignores_laggards: bool) -> Self {
        let lanes =
            vec![Lane { watermark: NO_TIME, state: State::Active, has_woken: false }; lanes];
        Self { lanes, watermark: NO_TIME, state: State::Active, ignores_laggards }
    }

    #[inline]
    fn apply(&mut self, lane: usize, change: Change, mut emit: impl FnMut(Change)) {
        let lane = &mut self.lanes[lane];
        let wakes = matches!(change, Change::State(State::Active))
            && !std::mem::replace(&mut lane.has_woken, true);
        match change {
            _ if lane.state == State::Finished => return,
            Change::Watermark(time) if time > lane.watermark => lane.watermark = time,
            Change::State(state) if state != lane.state => lane.state = state,
            _ if wakes => {}
            _ => return,
        }
        let lanes = |state| self.lanes.iter().filter(move |lane| lane.state == state);
        let times = |state| lanes(state).map(|lane| lane.watermark);
        let (state, watermark) = if lanes(State::Active).next().is_some() {
            let is_laggard = |lane: &Lane| lane.watermark < self.watermark && lane.has_woken;
            let counted =
                lanes(State::Active).filter(|lane| !(self.ignores_laggards && is_laggard(lane)));
            (State::Active, counted.map(|lane| lane.watermark).min())
        } else if let Some(greatest) = times(State::Idle).max() {
            (State::Idle, Some(greatest))
        } else {
            (State::Finished, None)
        };

        let changed = std::mem::replace(&mut self.state, state) != state;
        if changed && state == State::Active {
            emit(Change::State(state));
        }
        if let Some(watermark) = watermark.filter(|&time| time > self.watermark) {
            self.watermark = watermark;
            emit(Change::Watermark(watermark));
        }
        if changed && state != State::Active {
            emit(Change::State(state));
        }
    }
}
