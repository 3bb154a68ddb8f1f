//! Runs a graph of stages on timely's workers. No other module knows timely.
//!
//! A *stage* is a chain of operators inside one timely operator. Sources cut their input into
//! *rounds*, and every piece of work has a [`Stamp`](stamp::Stamp), which is timely's timestamp.
//! Stamps are totally ordered, in an order in which one thread could do all the work. Three rules
//! follow from that order:
//!
//! - **Order.** A stage takes its input in the order of the stamps, once timely's frontier has
//!   passed them. So results do not depend on timing, and runs of records that were dealt to
//!   several workers come together again as they were.
//! - **Back-pressure.** A source stays within a few rounds of the oldest unfinished work, and a
//!   stage with too much output waits in the middle of its callback until its earlier parts are
//!   done. Each stage runs on a [`fiber`] so that it can.
//! - **No deadlock.** The earliest piece of work can always go on, because nothing waits for later
//!   work that could itself be waiting (see [`link`]).

mod barrier;
mod chain;
mod consumer;
mod execution;
mod exit;
mod fiber;
mod gate;
mod graph;
mod inputs;
mod link;
mod meters;
mod outflow;
mod pace;
mod parcel;
mod rounds;
mod spares;
mod stage;
mod stamp;
mod supersteps;
mod threads;
mod waiting;
mod wire;
mod worker;

pub(crate) use barrier::{Barriers, Phase};
pub(crate) use execution::{Execution, Failure};
pub(crate) use graph::{ChainedOperator, Graph, Input, Opening, Output, Role, Sender, Stage};
pub(crate) use meters::{Metered, Meters};
pub(crate) use stamp::{Round, Stamp};
pub(crate) use threads::Peers;
