//! Counters, gauges and histograms, which say how a job is doing.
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

mod histogram;

use std::{
    collections::BTreeMap,
    fmt::Display,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use serde::{Deserialize, Serialize};

use self::histogram::Real;
pub use self::histogram::{Distribution, Histogram};
use crate::basics::lock::lock;

/// Makes the metrics of one instance. It comes from
/// [`RuntimeContext::metrics`](crate::RuntimeContext::metrics), and may be kept to make more later.
/// Asking twice for a name of one kind in the same group gives the same metric.
#[derive(Clone, Debug)]
#[must_use]
pub struct MetricGroup {
    registry: Registry,
    operator: Arc<str>,
    node: usize,
    instance: usize,
    groups: Vec<String>,
    labels: BTreeMap<String, String>,
}

impl MetricGroup {
    /// A group within this one. Its name becomes part of its metrics' names in Prometheus.
    #[doc(alias = "addGroup")]
    pub fn group(&self, name: &str) -> Self {
        let mut group = self.clone();
        group.groups.push(name.to_owned());
        group
    }

    /// A [`group`](Self::group) whose metrics have this label too, such as a topic or a partition.
    #[doc(alias = "addGroup")]
    pub fn label(&self, name: &str, value: impl Display) -> Self {
        let mut group =
            if self.labels.contains_key(name) { self.clone() } else { self.group(name) };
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

    /// A gauge for a fraction, such as a ratio.
    pub fn float_gauge(&self, name: &str) -> FloatGauge {
        FloatGauge(self.cell(name, MetricKind::FloatGauge))
    }

    /// Counts values, such as latencies, and gives the quantiles of the last 1,024.
    pub fn histogram(&self, name: &str) -> Histogram {
        Histogram(self.cell(name, MetricKind::Histogram))
    }

    fn cell(&self, name: &str, kind: MetricKind) -> Arc<Cell> {
        let Self { registry, operator, node, instance, groups, labels } = self.clone();
        let (name, value, distribution, float) = (name.to_owned(), 0, None, None);
        let key = Metric {
            name,
            operator,
            node,
            instance,
            labels,
            groups,
            kind,
            value,
            distribution,
            float,
        };
        let new = || {
            let recent = (kind == MetricKind::Histogram).then(histogram::new_ring);
            Arc::new(Cell { recent: recent.unwrap_or_default(), ..Cell::default() })
        };
        Arc::clone(lock(&registry.0).entry(key).or_insert_with(new))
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
        self.0.value.fetch_add(count as i64, Relaxed);
    }

    /// What all threads have counted so far.
    #[doc(alias = "getCount")]
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.value.load(Relaxed) as u64
    }
}

/// See [`MetricGroup::gauge`]. An update is one atomic operation.
#[derive(Clone, Debug)]
pub struct Gauge(Arc<Cell>);

impl Gauge {
    /// Replaces the value.
    #[inline]
    pub fn set(&self, value: i64) {
        self.0.value.store(value, Relaxed);
    }

    /// Raises it, or lowers it by a negative change.
    #[inline]
    pub fn add(&self, change: i64) {
        self.0.value.fetch_add(change, Relaxed);
    }

    /// The value that was last set, by any thread.
    #[inline]
    pub fn get(&self) -> i64 {
        self.0.value.load(Relaxed)
    }
}

/// See [`MetricGroup::float_gauge`]. An update is one atomic operation.
#[derive(Clone, Debug)]
pub struct FloatGauge(Arc<Cell>);

impl FloatGauge {
    /// Replaces the value.
    #[inline]
    pub fn set(&self, value: f64) {
        self.0.value.store(value.to_bits() as i64, Relaxed);
    }

    /// The value that was last set, by any thread.
    #[inline]
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.value.load(Relaxed) as u64)
    }
}

/// It has a cache line to itself, so that workers do not slow each other.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Cell {
    /// The bits of a float, or how many values a histogram has had.
    value: AtomicI64,
    /// Empty unless it is a histogram's.
    recent: Box<[AtomicI64]>,
    /// What another process has read, which stands in for both.
    imported: Option<Box<Metric>>,
}

impl Cell {
    fn read(self: Arc<Self>, key: Metric) -> Metric {
        if let Some(metric) = &self.imported {
            return Metric::clone(metric);
        }
        if key.kind == MetricKind::FloatGauge {
            let float = FloatGauge(self).get();
            return Metric { value: float.round() as i64, float: Some(Real(float)), ..key };
        }
        let distribution = histogram::read_ring(&self.recent).map(Box::new);
        Metric { value: self.value.load(Relaxed), distribution, ..key }
    }
}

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

/// One metric of one instance, as it was read.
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
    /// The names of its groups and labels, the outermost first.
    pub groups: Vec<String>,
    /// How its value behaves.
    pub kind: MetricKind,
    /// Its value. A float's is rounded, and a histogram's is how many values it has had.
    pub value: i64,
    /// A histogram's, once it has had a value.
    pub distribution: Option<Box<Distribution>>,
    float: Option<Real>,
}

impl Metric {
    /// Its value, with a float's fraction.
    pub fn as_f64(&self) -> f64 {
        self.float.map_or(self.value as f64, |float| float.0)
    }
}

/// The kinds of [`Metric`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MetricKind {
    /// It only rises, until a restart.
    Counter,
    /// It rises and falls.
    Gauge,
    /// A gauge whose value is [`Metric::as_f64`].
    FloatGauge,
    /// It has a [`Metric::distribution`].
    Histogram,
}

/// The metrics of an attempt in one process. The keys have no values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Registry(Arc<Mutex<BTreeMap<Metric, Arc<Cell>>>>);

impl Registry {
    pub(crate) fn group(&self, operator: &Arc<str>, node: usize, instance: usize) -> MetricGroup {
        let (registry, operator) = (self.clone(), Arc::clone(operator));
        MetricGroup {
            registry,
            operator,
            node,
            instance,
            groups: Vec::new(),
            labels: BTreeMap::new(),
        }
    }

    pub(crate) fn read(&self) -> Metrics {
        // Histograms are sorted outside the lock, for which a worker may be waiting.
        let cells = lock(&self.0).clone();
        Metrics(cells.into_iter().map(|(key, cell)| cell.read(key)).collect())
    }

    /// Files what another process has read, in place of what it sent before.
    pub(crate) fn import(&self, metrics: Metrics) {
        let file = |own: Metric| {
            let key = Metric { value: 0, distribution: None, float: None, ..own.clone() };
            (key, Arc::new(Cell { imported: Some(own.into()), ..Cell::default() }))
        };
        lock(&self.0).extend(metrics.0.into_iter().map(file));
    }
}
