//! The stream API: it records a plan, and hands that to the runtime.

#[cfg(feature = "async-io")]
mod async_io;
mod bounded;
mod broadcast;
mod connected;
mod console;
mod dead_letters;
mod either;
mod environment;
mod inlet;
mod job;
mod job_result;
mod join;
mod keyed;
mod plan;
mod rolling;
mod run;
mod seed;
mod sink;
mod stream;
mod time;
mod window;

#[cfg(feature = "async-io")]
pub use async_io::AsyncStream;
pub use bounded::{EquiJoined, GroupedStream, SolutionSet, Step};
pub use broadcast::{BroadcastConnectedStreams, BroadcastStream, KeyedBroadcastConnectedStreams};
pub use connected::{Connect, ConnectedStreams, KeyedConnectedStreams};
pub(crate) use console::Console;
pub use dead_letters::WithDeadLetters;
pub use either::Either;
pub use environment::Environment;
pub use job::{Canceller, Job};
pub use job_result::JobResult;
pub use join::{CoWindowedStreams, IntervalJoined};
pub use keyed::KeyedStream;
pub use rolling::Summable;
pub use run::RestoreReport;
pub(crate) use run::{Purpose, Running};
pub use sink::StreamSink;
pub use stream::Stream;
pub use window::WindowedStream;
