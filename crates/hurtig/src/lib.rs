//! Stateful stream processing with Apache Flink's model, as one Rust binary.
//!
//! A job is an ordinary program. It describes its sources, operators and sinks on an
//! [`Environment`], and then runs them on every core:
//!
//! ```
//! use hurtig::prelude::*;
//!
//! let env = Environment::new();
//! let jumps = env
//!     .from_elements([(1, 35.0), (2, 20.0), (1, 36.0), (1, 50.0)])
//!     .key_by(|&(sensor, _)| sensor)
//!     .flat_map_with_state("jump", |last: &mut Option<f64>, (sensor, celsius)| {
//!         let before = last.replace(celsius)?;
//!         ((celsius - before).abs() > 10.0).then_some((sensor, before, celsius))
//!     })
//!     .collect();
//! env.execute("temperatures")?;
//! assert_eq!(jumps.take(), [(1, 36.0, 50.0)]);
//! # Ok::<(), hurtig::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | read and write | [`connectors`], [`Source`], [`Sink`], [`storage`] |
//! | transform | [`Stream`], [`ProcessFunction`] |
//! | remember things per key | [`KeyedStream`], [`KeyedProcessFunction`], [`RuntimeContext`] |
//! | apply rules that change | [`Stream::broadcast`], [`KeyedBroadcastProcessFunction`] |
//! | share data that does not | [`Stream::into_broadcast_variable`], [`Environment::register_cached_file`] |
//! | go by time | [`Stream::assign_timestamps_and_watermarks`], [`Timers`], [`window`], [`KeyedStream::interval_join`] |
//! | group, join and iterate over bounded streams | [`GroupedStream`], [`EquiJoined`], [`Stream::iterate`] |
//! | survive failures and upgrades | [`Job`], [`OperatorStates`], [`Ttl`], [`Environment::migrate_state`] |
//! | read, check and make savepoints | [`savepoint`] |
//! | test a job | [`testing`] |
//! | count | [`accumulator`], [`metrics`] |
//! | take the standard flags | [`cli`] |

#![cfg_attr(not(feature = "web"), expect(dead_code, reason = "only the monitor reads the meters"))]

mod api;
mod basics;
mod checkpoint;
pub mod cli;
pub mod connectors;
mod flow;
mod functions;
mod monitor;
mod network;
mod operators;
mod runtime;
pub mod savepoint;
mod spill;
mod state;
pub mod storage;
mod store;
pub mod testing;

pub use api::{
    BroadcastConnectedStreams, BroadcastStream, Canceller, CoWindowedStreams, Connect,
    ConnectedStreams, Either, Environment, EquiJoined, GroupedStream, IntervalJoined, Job,
    JobResult, KeyedBroadcastConnectedStreams, KeyedConnectedStreams, KeyedStream, RestoreReport,
    SolutionSet, Step, Stream, StreamSink, Summable, WindowedStream, WithDeadLetters,
};
pub use basics::{
    config::{Config, MAX_PARALLELISM},
    data::{Data, Key},
    error::{BoxError, Error, ErrorKind, Result},
    ids::{CheckpointId, JobId},
    origin::Origin,
    path::local_path,
    place::Place,
    secret::Secret,
    time::{TimeDomain, Timestamp},
};
pub use checkpoint::Fence;
pub use functions::{
    Aggregator, BoundedOutOfOrderness, Boundedness, BroadcastContext, BroadcastProcessFunction,
    BroadcastVariable, CachedFile, CoGroupFunction, CoProcessFunction, Collector, Context,
    DeadLetter, GroupFunction, JobContext, Joined, KeyedBroadcastContext,
    KeyedBroadcastProcessFunction, KeyedCoProcessFunction, KeyedContext, KeyedProcessFunction,
    ProcessFunction, ProcessJoinFunction, ReadStatus, RichFilterFunction, RichFlatMapFunction,
    RichMapFunction, RuntimeContext, SideOutput, SideOutputs, Sink, SinkFunction, Source,
    SourceContext, SourceReader, SplitStatus, StopSignal, Superstep, Time, WatermarkGenerator,
    WatermarkStrategy, accumulator, metrics, scope, window,
};
pub use spill::Group;
pub use state::{
    AggregateFunction, Aggregating, AggregatingState, AllKeys, BroadcastMap, BroadcastState,
    BroadcastStates, CurrentKey, ExpiringValue, ExpiringValueState, KeyedStates, List, ListState,
    Map, MapState, OperatorState, OperatorStates, ReadOnlyBroadcastStates, Reducing, ReducingState,
    StateHandles, Timer, TimerService, Timers, Ttl, ValueState,
};
#[cfg(feature = "async-io")]
pub use {
    api::AsyncStream,
    operators::{AsyncFunction, Retry},
};

/// What most jobs need, for `use hurtig::prelude::*`.
pub mod prelude {
    pub use crate::{
        AggregateFunction, AggregatingState, Aggregator, BroadcastContext,
        BroadcastProcessFunction, BroadcastState, CheckpointId, CoGroupFunction, CoProcessFunction,
        Collector, Config, Context, Data, DeadLetter, Either, Environment, ExpiringValueState,
        Group, GroupFunction, GroupedStream, Joined, Key, KeyedBroadcastContext,
        KeyedBroadcastProcessFunction, KeyedCoProcessFunction, KeyedContext, KeyedProcessFunction,
        KeyedStream, ListState, MapState, OperatorState, ProcessFunction, ProcessJoinFunction,
        ReducingState, Result, RichFilterFunction, RichFlatMapFunction, RichMapFunction,
        RuntimeContext, SideOutput, SinkFunction, Stream, Timer, Timers, Timestamp, Ttl,
        ValueState, WatermarkStrategy, WindowedStream,
        accumulator::{AccumulatorHandle, Counter},
        cli::{Address, FormatArgs, IoArgs, JobArgs},
        connectors::{FileSink, Format, Moment, TextSource, fields, fields_separated_by},
        scope,
        window::{
            CurrentWindow, GlobalWindows, ProcessWindowFunction, SessionWindows, SlidingWindows,
            TumblingWindows, Window,
        },
    };
    #[cfg(feature = "async-io")]
    pub use crate::{AsyncFunction, Retry};
}

/// Runs the code in the README and the guide as doc tests.
#[cfg(doctest)]
mod guide {
    macro_rules! pages {
        ($($(#[$only:meta])? $name:ident $path:literal)*) => {$(
            $(#[$only])?
            #[doc = include_str!(concat!("../", $path))]
            mod $name {}
        )*};
    }

    pages! {
        readme "README.md"
        first_job "docs/first-job.md"
        streams "docs/streams.md"
        functions "docs/functions.md"
        time "docs/time.md"
        windows "docs/windows.md"
        batch_mode "docs/batch-mode.md"
        state "docs/state.md"
        savepoints "docs/savepoints.md"
        batch "docs/batch.md"
        formats "docs/formats.md"
        testing "docs/testing.md"
        metrics "docs/metrics.md"
        #[cfg(feature = "async-io")] async_io "docs/async-io.md"
        #[cfg(feature = "avro")] avro "docs/avro.md"
        #[cfg(feature = "kafka")] kafka_sink "docs/kafka-sink.md"
        #[cfg(feature = "kafka")] kafka_source "docs/kafka-source.md"
        #[cfg(feature = "parquet")] parquet "docs/parquet.md"
        #[cfg(feature = "postgres")] postgres "docs/postgres.md"
    }
}
