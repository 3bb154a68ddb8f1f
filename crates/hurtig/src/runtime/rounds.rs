//! What one worker knows about the progress of the whole job.
//!
//! The frontier comes from timely. It shows only the slowest instance, so a source with nothing to
//! read could not tell that others are waiting for it to end a round. That, and the little else
//! that is news to every worker, travels on a channel of its own.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use timely::{
    Bincode,
    communication::Push,
    dataflow::{
        Scope, Stream, channels::pact::Pipeline, operators::generic::builder_rc::OperatorBuilder,
    },
    scheduling::Activator,
};

use super::{
    Execution,
    parcel::Post,
    stamp::{Round, Stamp},
};
use crate::functions::Bulletin;

#[derive(Clone, Serialize, Deserialize)]
enum News {
    /// Every source should end this round, with or without records.
    Wanted(Round),
    /// This stage no longer holds its data back.
    Opened(usize),
    /// An instance of an asynchronous stage has become full, or has room again.
    Full { stage: usize, is_full: bool },
    /// The instances of an asynchronous stage may emit after this round.
    Way { stage: usize, round: Round },
    /// From the first worker of one process to those of the others, about one of the alignments.
    Aligned { process: usize, alignment: usize, bulletin: Bulletin },
}

/// What is known of an asynchronous stage.
#[derive(Clone, Default)]
struct Backlog {
    /// How many instances are full, and how often one has become so.
    full: usize,
    overflows: u64,
    way_given: Option<Round>,
}

pub(super) struct Rounds {
    /// The earliest unfinished work, or `None` when all is done.
    frontier: RefCell<Option<Stamp>>,
    /// All rounds before this one are wanted.
    wanted: Cell<Round>,
    opened: RefCell<Vec<usize>>,
    parts: Cell<u64>,
    /// By stage.
    backlogs: RefCell<Vec<Backlog>>,
    /// The stages to wake at the next change of the frontier or the news.
    watchers: RefCell<Vec<Option<Activator>>>,
    post: RefCell<Option<Box<dyn Push<Bincode<News>>>>>,
}

impl Rounds {
    pub(super) fn new(stages: usize) -> Rc<Self> {
        Rc::new(Self {
            frontier: RefCell::new(Some(Stamp::default())),
            wanted: Cell::new(0),
            opened: RefCell::default(),
            parts: Cell::new(0),
            backlogs: RefCell::new(vec![Backlog::default(); stages]),
            watchers: RefCell::new(vec![None; stages]),
            post: RefCell::new(None),
        })
    }

    /// Adds the operator that keeps this up to date. Every stage must lead to one of the `ends`.
    pub(super) fn track<'s>(
        self: &Rc<Self>,
        scope: Scope<'s, Stamp>,
        execution: &Arc<Execution>,
        ends: Vec<Stream<'s, Stamp, Post>>,
    ) {
        let mut builder = OperatorBuilder::new("rounds".to_owned(), scope);
        let inputs: Vec<_> = ends.into_iter().map(|end| builder.new_input(end, Pipeline)).collect();
        let worker = scope.worker();
        let address = builder.operator_info().address;
        let (post, mut mailbox) =
            worker.broadcast::<Bincode<News>>(worker.new_identifier(), address);
        *self.post.borrow_mut() = Some(post);

        let (rounds, execution) = (Rc::clone(self), Arc::clone(execution));
        let placement = execution.graph().placement;
        let relays = placement.is_cluster() && scope.index() == placement.workers().start;
        builder.build(move |_| {
            move |frontiers| {
                let _carry_nothing = &inputs;
                let earliest =
                    frontiers.iter().filter_map(|input| input.frontier().first().cloned()).min();
                let mut changed = *rounds.frontier.borrow() != earliest;
                *rounds.frontier.borrow_mut() = earliest;
                while let Some(news) = mailbox.recv() {
                    match news.payload {
                        News::Wanted(round) => rounds.note_wanted(round),
                        News::Opened(stage) => rounds.opened.borrow_mut().push(stage),
                        News::Full { stage, is_full } => rounds.note_full(stage, is_full),
                        News::Way { stage, round } => {
                            rounds.backlogs.borrow_mut()[stage].way_given = Some(round);
                        }
                        News::Aligned { process, alignment, bulletin } => {
                            if relays && process != placement.process {
                                let group = &execution.graph().alignments[alignment];
                                group.lock().read_bulletin(process, bulletin);
                                execution.wake_sources();
                            }
                            continue;
                        }
                    }
                    changed = true;
                }
                // Whatever changes an alignment is part of a round, and so moves the frontier later.
                let alignments = execution.graph().alignments.iter().filter(|_| relays);
                for (alignment, group) in alignments.enumerate() {
                    if let Some(bulletin) = group.lock().write_bulletin() {
                        rounds.tell(News::Aligned {
                            process: placement.process,
                            alignment,
                            bulletin,
                        });
                    }
                }
                if changed {
                    let mut watchers = rounds.watchers.borrow_mut();
                    watchers.iter_mut().filter_map(Option::take).for_each(|stage| stage.activate());
                }
            }
        });
    }

    fn note_wanted(&self, round: Round) {
        self.wanted.set(self.wanted.get().max(round + 1));
    }

    fn note_full(&self, stage: usize, is_full: bool) {
        let Backlog { full, overflows, .. } = &mut self.backlogs.borrow_mut()[stage];
        *full = if is_full { *full + 1 } else { *full - 1 };
        *overflows += u64::from(is_full);
    }

    fn tell(&self, news: News) {
        let mut post = self.post.borrow_mut();
        let post = post.as_mut().expect("stages run after `track`");
        post.send(Bincode::from(news));
        post.done();
    }

    pub(super) fn watch(&self, stage: usize, activator: &Activator) {
        self.watchers.borrow_mut()[stage].get_or_insert_with(|| activator.clone());
    }

    /// All rounds before this one are done, in every stage and on every worker.
    pub(super) fn completed(&self) -> Round {
        self.frontier.borrow().as_ref().map_or(Round::MAX, Stamp::round)
    }

    /// Whether all work before `stamp` is done.
    pub(super) fn has_reached(&self, stamp: &Stamp) -> bool {
        self.frontier.borrow().as_ref().is_none_or(|frontier| frontier >= stamp)
    }

    pub(super) fn want(&self, round: Round) {
        if !self.is_wanted(round) {
            self.note_wanted(round);
            self.tell(News::Wanted(round));
        }
    }

    /// Asks for a round that nobody has asked for yet, as far as this worker knows.
    pub(super) fn want_another(&self) -> Round {
        let round = self.wanted.get();
        self.want(round);
        round
    }

    pub(super) fn is_wanted(&self, round: Round) -> bool {
        round < self.wanted.get()
    }

    pub(super) fn announce_open(&self, stage: usize) {
        self.tell(News::Opened(stage));
    }

    pub(super) fn is_open(&self, stage: usize) -> bool {
        self.opened.borrow().contains(&stage)
    }

    pub(super) fn announce_full(&self, stage: usize, is_full: bool) {
        self.tell(News::Full { stage, is_full });
    }

    pub(super) fn is_any_full(&self, stages: &[usize]) -> bool {
        stages.iter().any(|&stage| self.backlogs.borrow()[stage].full > 0)
    }

    pub(super) fn announce_way(&self, stage: usize, round: Round) {
        self.tell(News::Way { stage, round });
    }

    pub(super) fn way_given(&self, stage: usize) -> Option<Round> {
        self.backlogs.borrow()[stage].way_given
    }

    pub(super) fn count_part(&self) {
        self.parts.set(self.parts.get() + 1);
    }

    /// How many times a stage on this worker had more output than fits a round, or one of these
    /// stages became full.
    pub(super) fn overflows(&self, stages: &[usize]) -> u64 {
        let backlogs = self.backlogs.borrow();
        self.parts.get() + stages.iter().map(|&stage| backlogs[stage].overflows).sum::<u64>()
    }
}
