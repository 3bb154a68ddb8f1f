//! Counters and gauges, which say how a job is doing.
//!
//! Unlike [accumulators](crate::accumulator), they are no part of its result: they are not
//! checkpointed, and start anew at a restart. In return any thread may update one, and reading them
//! never waits for the job.
//!
//! ```
//! use hurtig::{metrics, prelude::*};
//!
//! struct Halve(metrics::Counter);
//!
//! impl RichMapFunction<u32> for Halve {
//!     type Out = u32;
//!
//!     fn map(&mut self, number: u32, _: &mut Context) -> Result<u32> {
//!         self.0.add(u64::from(number % 2));
//!         Ok(number / 2)
//!     }
//! }
//!
//! let env = Environment::new();
//! env.from_elements([1, 2, 3])
//!     .rich_map("halve", |rt| Ok(Halve(rt.metrics().label("to", "even").counter("rounded"))))
//!     .discard();
//! let result = env.execute("halves")?;
//! assert_eq!(result.metrics().sum("rounded"), Some(2));
//! # Ok::<(), hurtig::Error>(())
//! ```

use std::{
    collections::BTreeMap,
    fmt::Display,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use serde::{Deserialize, Serialize};

use crate::basics::lock::lock;

/// Makes the metrics of one instance. It comes from
/// [`RuntimeContext::metrics`](crate::RuntimeContext::metrics), and may be kept to make more later.
/// Asking twice for a name with the same labels gives the same metric.
#[derive(Clone, Debug)]
#[must_use]
pub struct MetricGroup {
    registry: Registry,
    operator: Arc<str>,
    node: usize,
    instance: usize,
    labels: BTreeMap<String, String>,
}

impl MetricGroup {
    /// A group whose metrics have this label too, such as a topic or a partition.
    #[doc(alias = "addGroup")]
    pub fn label(&self, name: &str, value: impl Display) -> Self {
        let mut group = self.clone();
        group.labels.insert(name.to_owned(), value.to_string());
        group
    }

    /// A number that starts at 0 and only rises.
    pub fn counter(&self, name: &str) -> Counter {
        Counter(self.cell(name, MetricKind::Counter))
    }

    /// A number that is 0 until it is set.
    pub fn gauge(&self, name: &str) -> Gauge {
        Gauge(self.cell(name, MetricKind::Gauge))
    }

    fn cell(&self, name: &str, kind: MetricKind) -> Arc<Cell> {
        let Self { registry, operator, node, instance, labels } = self.clone();
        let metric =
            Metric { name: name.to_owned(), operator, node, instance, labels, kind, value: 0 };
        Arc::clone(lock(&registry.0).entry(metric).or_default())
    }
}

/// See [`MetricGroup::counter`]. An update is one atomic operation.
#[derive(Clone, Debug)]
pub struct Counter(Arc<Cell>);

impl Counter {
    /// Counts this many more.
    #[doc(alias = "inc")]
    #[inline]
    pub fn add(&self, count: u64) {
        self.0.0.fetch_add(count as i64, Relaxed);
    }
}

/// See [`MetricGroup::gauge`]. An update is one atomic operation.
#[derive(Clone, Debug)]
pub struct Gauge(Arc<Cell>);

impl Gauge {
    /// Replaces the value.
    #[inline]
    pub fn set(&self, value: i64) {
        self.0.0.store(value, Relaxed);
    }

    /// The value that was last set, by any thread.
    #[inline]
    pub fn get(&self) -> i64 {
        self.0.0.load(Relaxed)
    }
}

/// It has a cache line to itself, so that workers do not slow each other.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Cell(AtomicI64);

/// A job's metrics at one moment, ordered by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Metrics(pub(crate) Vec<Metric>);

impl Metrics {
    /// Every metric of every instance.
    pub fn iter(&self) -> impl Iterator<Item = &Metric> {
        self.0.iter()
    }

    /// The sum of the metrics with this name, or `None` if there are none.
    pub fn sum(&self, name: &str) -> Option<i64> {
        self.iter().filter(|own| own.name == name).map(|own| own.value).reduce(i64::saturating_add)
    }
}

/// One counter or gauge of one instance, as it was read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metric {
    /// The built-in ones have Flink's names, such as `pendingRecords`.
    pub name: String,
    /// The name of the operator that made it.
    pub operator: Arc<str>,
    pub(crate) node: usize,
    /// Which of that operator's instances did.
    pub instance: usize,
    /// The labels of its group.
    pub labels: BTreeMap<String, String>,
    /// How its value behaves.
    pub kind: MetricKind,
    /// Its value.
    pub value: i64,
}

/// The kinds of [`Metric`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MetricKind {
    /// It only rises, until a restart.
    Counter,
    /// It rises and falls.
    Gauge,
}

/// The metrics of an attempt in one process. The keys have no values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Registry(Arc<Mutex<BTreeMap<Metric, Arc<Cell>>>>);

impl Registry {
    pub(crate) fn group(&self, operator: &Arc<str>, node: usize, instance: usize) -> MetricGroup {
        let (registry, operator) = (self.clone(), Arc::clone(operator));
        MetricGroup { registry, operator, node, instance, labels: BTreeMap::new() }
    }

    pub(crate) fn read(&self) -> Metrics {
        let read = |(key, cell): (&Metric, &Arc<Cell>)| Metric {
            value: cell.0.load(Relaxed),
            ..key.clone()
        };
        Metrics(lock(&self.0).iter().map(read).collect())
    }

    /// Files what another process has read, in place of what it sent before.
    pub(crate) fn import(&self, metrics: Metrics) {
        let file = |own: Metric| (Arc::new(Cell(own.value.into())), Metric { value: 0, ..own });
        lock(&self.0).extend(metrics.0.into_iter().map(file).map(|(cell, key)| (key, cell)));
    }
}
