//! The plan: a job's operators and the edges between them, without their types.
//!
//! Building a plan never fails on the spot, so that pipelines read as one expression. The first
//! mistake is kept, with the line that made it, and returned by `execute`.

mod async_io;
mod bounded;
mod check;
mod cluster;
mod identity;
mod json;
#[cfg(feature = "web")]
mod layout;
mod stages;
mod time;

use std::{
    any::TypeId, cell::RefCell, collections::HashMap, fmt::Display, panic::Location, rc::Rc,
    sync::Arc,
};

pub(super) use bounded::Part;

use super::Console;
use crate::{
    basics::{
        config::{Config, MAX_PARALLELISM},
        error::{Error, Result},
        handle::{Registry, Ticket},
        ids::CheckpointId,
        time::Clock,
    },
    flow::{Cloner, Codec, Operator},
    functions::{
        Boundedness, CacheEntry, JobContext, SideOutputInfo, WatermarkRules,
        accumulator::Accumulators,
    },
    operators::{Partitioning, Wiring},
    runtime::Role,
    state::Migration,
};

pub(super) type SharedPlan = Rc<RefCell<Plan>>;

pub(super) struct Plan {
    pub(super) config: Config,
    pub(super) parallelism: usize,
    /// A dry run has one, whatever the settings say.
    pub(super) processes: usize,
    pub(super) console: Option<Console>,
    /// The job's own, each with its values.
    pub(super) flags: Vec<Vec<String>>,
    pub(super) clock: Arc<Clock>,
    /// Each after those that feed it.
    pub(super) nodes: Vec<Node>,
    pub(super) accumulators: Accumulators,
    pub(super) aggregators: Vec<Ticket>,
    pub(super) side_outputs: Registry<SideOutputInfo>,
    pub(super) variables: Registry<()>,
    pub(super) cache: Registry<CacheEntry>,
    pub(super) migrations: Vec<(Migration, &'static Location<'static>)>,
    /// The nodes whose state is for another job, and whether this one is being run to save that.
    pub(super) seeded: Vec<usize>,
    pub(super) is_seeding: bool,
    /// What the API's bounds have revealed about the record types.
    pub(super) cloners: HashMap<TypeId, Cloner>,
    pub(super) codecs: HashMap<TypeId, Codec>,
    pub(super) mistake: Option<Error>,
}

pub(super) struct Node {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) written_at: &'static Location<'static>,
    pub(super) parallelism: Option<usize>,
    /// Whether each process has one instance, which gets all records.
    pub(super) is_per_process: bool,
    /// Whether it has one instance, whatever its kind.
    pub(super) is_alone: bool,
    /// The head of the iteration in whose supersteps it runs.
    pub(super) iteration: Option<usize>,
    pub(super) inputs: Vec<Edge>,
    /// The broadcast variables that it was given.
    pub(super) variables: Vec<Ticket>,
    /// The side outputs that are read from it.
    pub(super) side_outputs: Vec<Ticket>,
    /// Until the job is prepared.
    pub(super) factory: Option<Box<dyn Factory>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Source {
        boundedness: Boundedness,
        is_parallel: bool,
        is_replayable: bool,
        has_event_time: bool,
    },
    Stateless,
    Stateful,
    #[cfg_attr(not(feature = "async-io"), expect(dead_code, reason = "only async I/O is this"))]
    Async {
        is_ordered: bool,
    },
    /// Windows or a join.
    Timed {
        needs_event_time: bool,
        is_single: bool,
    },
    Timestamps(WatermarkRules),
    /// Needs its input to end.
    Bounded {
        holds_records: bool,
        /// For each input, whether it keeps that through the supersteps of an iteration itself.
        keeps: [bool; 2],
    },
    Iteration(Part),
    /// Gathers a broadcast variable.
    Variable(Ticket),
    Sink {
        prints: bool,
    },
}

/// One output of a node, on its way to a consumer.
#[derive(Clone)]
pub(super) struct Tap {
    pub(super) node: usize,
    pub(super) side_output: Option<Ticket>,
    pub(super) record_type: TypeId,
    /// `None` keeps the order of the records.
    pub(super) partitioning: Option<Partitioning>,
}

pub(super) struct Edge {
    pub(super) tap: Tap,
    pub(super) port: usize,
    pub(super) role: Role,
}

/// Makes the instances of one operator. Sources and sinks also act once for the whole job.
pub(super) trait Factory: Send + Sync {
    fn prepare(&mut self, _job: &JobContext<'_>) -> Result {
        Ok(())
    }

    fn open(&self, wiring: Wiring) -> Result<Box<dyn Operator>>;

    fn committer(&self) -> Option<Arc<dyn Committer>> {
        None
    }
}

/// A [`Sink`](crate::Sink) without its types, with the transactions that its writers hand in.
pub(super) trait Committer: Send + Sync {
    /// Syncs an attempt's transactions and adds those that `others` have sealed. Returns all as
    /// bytes, if there are any.
    fn seal(&self, attempt: u64, others: &[&[u8]]) -> Result<Option<Vec<u8>>>;
    /// Forgets those, which process 0 now has.
    fn hand_over(&self);
    /// Commits them.
    fn commit(&self, checkpoint: CheckpointId) -> Result;
    fn recommit(&self, transactions: Option<&[u8]>, checkpoint: CheckpointId) -> Result;
    fn abort(&self) -> Result;
    fn finish(&self) -> Result;
    fn close(&self);
}

impl<F: Fn(Wiring) -> Result<Box<dyn Operator>> + Send + Sync> Factory for F {
    fn open(&self, wiring: Wiring) -> Result<Box<dyn Operator>> {
        self(wiring)
    }
}

impl Plan {
    pub(super) fn new(config: Config) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let mut cache = Registry::default();
        for file in config.cached_files() {
            cache.add(&file.name, CacheEntry::new(&file.path, file.executable));
        }
        let processes = config.processes();
        let threads = config.parallelism().unwrap_or(cores().min(MAX_PARALLELISM / processes));
        let too_many = (threads * processes > MAX_PARALLELISM).then(|| {
            format!("{processes} processes of {threads} workers are more than {MAX_PARALLELISM}")
        });
        Self {
            mistake: config.check_cluster().err().or(too_many).map(Error::invalid),
            parallelism: threads * processes,
            processes,
            config,
            console: None,
            flags: Vec::new(),
            clock: Arc::new(Clock::system()),
            nodes: Vec::new(),
            accumulators: Accumulators::none(),
            aggregators: Vec::new(),
            side_outputs: Registry::default(),
            variables: Registry::default(),
            cache,
            migrations: Vec::new(),
            seeded: Vec::new(),
            is_seeding: false,
            cloners: HashMap::new(),
            codecs: HashMap::new(),
        }
    }

    #[track_caller]
    pub(super) fn add(&mut self, name: &str, kind: Kind, factory: Box<dyn Factory>) -> usize {
        self.nodes.push(Node {
            name: name.to_owned(),
            kind,
            written_at: Location::caller(),
            parallelism: None,
            is_per_process: matches!(kind, Kind::Variable(_)),
            is_alone: false,
            iteration: None,
            inputs: Vec::new(),
            variables: Vec::new(),
            side_outputs: Vec::new(),
            factory: Some(factory),
        });
        self.nodes.len() - 1
    }

    /// Notes a mistake made by the user's line that is being run.
    #[track_caller]
    pub(super) fn refuse(&mut self, problem: impl Display) {
        self.mistake.get_or_insert(mistake_at(Location::caller(), problem));
    }

    #[track_caller]
    pub(super) fn accepts_parallelism(&mut self, parallelism: usize) -> bool {
        let valid = (1..=MAX_PARALLELISM).contains(&parallelism);
        if !valid {
            self.refuse(format!("a parallelism must be 1 to {MAX_PARALLELISM}, not {parallelism}"));
        }
        valid
    }

    #[track_caller]
    pub(super) fn set_parallelism(&mut self, node: usize, parallelism: usize) {
        if let Kind::Iteration(_) = self.nodes[node].kind {
            let name = &self.nodes[node].name;
            self.refuse(format!(
                "`{name}` is part of an iteration, which has the job's parallelism"
            ));
        } else if parallelism > 1 && self.nodes[node].is_single() {
            let name = &self.nodes[node].name;
            self.refuse(format!(
                "`{name}` cannot run in parallel; set the next operator's parallelism"
            ));
        } else if self.accepts_parallelism(parallelism) {
            self.nodes[node].parallelism = Some(parallelism);
        }
    }

    pub(super) fn parallelism_of(&self, node: usize) -> usize {
        let own = &self.nodes[node];
        if own.is_async() && self.would_be_dealt(node) { 1 } else { self.own_parallelism(own) }
    }

    fn own_parallelism(&self, node: &Node) -> usize {
        match node.parallelism {
            _ if node.is_per_process => self.processes,
            _ if node.is_single() => 1,
            own => own.unwrap_or(self.parallelism),
        }
    }

    /// A node's name, with the line that added it if that is needed to tell it from another.
    pub(super) fn label(&self, node: usize) -> String {
        let Node { name, written_at, .. } = &self.nodes[node];
        match self.nodes.iter().filter(|other| other.name == *name).count() {
            1 => name.clone(),
            _ => format!("{name} ({}, line {})", written_at.file(), written_at.line()),
        }
    }

    /// Whether each instance keeps its own records on an edge into `node`.
    fn is_forward(&self, node: usize, edge: &Edge) -> bool {
        self.is_pointwise(node, edge)
            && self.parallelism_of(edge.tap.node) == self.parallelism_of(node)
    }

    /// Whether the edge keeps the order of the records, by dealing them in runs.
    fn is_pointwise(&self, node: usize, edge: &Edge) -> bool {
        edge.tap.partitioning.is_none() && !self.is_replicated(node)
    }

    /// The partitioning of an edge into `node`, which is chosen here if the job named none.
    fn partitioning(&self, node: usize, edge: &Edge) -> Partitioning {
        if self.is_replicated(node) {
            return Partitioning::replicate();
        }
        let automatic =
            || Partitioning::runs(if self.is_forward(node, edge) { "FORWARD" } else { "RESCALE" });
        edge.tap.partitioning.clone().unwrap_or_else(automatic)
    }

    /// For each node, whether it is one of `nodes` or feeds one, however indirectly.
    fn feeding(&self, nodes: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let mut feeds = vec![false; self.nodes.len()];
        nodes.into_iter().for_each(|node| feeds[node] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if feeds[index] {
                node.inputs.iter().for_each(|edge| feeds[edge.tap.node] = true);
            }
        }
        feeds
    }
}

impl Node {
    fn is_single(&self) -> bool {
        self.is_per_process
            || self.is_alone
            || matches!(
                self.kind,
                Kind::Source { is_parallel: false, .. } | Kind::Timed { is_single: true, .. }
            )
    }

    pub(super) fn is_endless_source(&self) -> bool {
        matches!(self.kind, Kind::Source { boundedness, .. } if boundedness != Boundedness::Bounded)
    }

    /// Whether it is anything but a source that cannot be replayed.
    pub(super) fn is_replayable(&self) -> bool {
        !matches!(self.kind, Kind::Source { is_replayable: false, .. })
    }

    pub(super) fn is_sink(&self) -> bool {
        matches!(self.kind, Kind::Sink { .. })
    }
}

fn mistake_at(location: &Location<'_>, problem: impl Display) -> Error {
    Error::invalid(format!("{problem} ({}, line {})", location.file(), location.line()))
}
