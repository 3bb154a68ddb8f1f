//! Bulk and delta iterations.

use std::sync::Arc;

use crate::{
    api::{
        KeyedStream, Stream,
        inlet::{Inlet, add_operator},
        plan::{Kind, Part},
    },
    basics::{
        data::{Data, Key},
        error::Result,
        handle::opaque_debug,
    },
    flow::{Cloner, Operator},
    functions::{Aggregator, accumulator::Accumulator},
    operators::{
        Convergence, Ending, Partitioning, SolutionRules, Tally, Verdict, Wiring, open_exit,
        open_head, open_herald, open_judge, open_look_up, open_solution_exit, open_solution_input,
        open_solution_tail, open_tail, open_tally, open_work_counter,
    },
};

/// What a superstep gives to the next, and when there is none. A plain [`Stream`] converts into it.
#[must_use = "it does nothing unless an iteration's step returns it"]
pub struct Step<T> {
    next: Stream<T>,
    convergence: Vec<Convergence>,
    /// The records that call for another superstep.
    criterion: Option<Inlet>,
}

/// The solution set of a [delta iteration](KeyedStream::iterate_delta), for
/// [`KeyedStream::join_solution`].
pub struct SolutionSet<K, S>(Arc<SolutionRules<K, S>>);

opaque_debug!(Step<T>, SolutionSet<K, S>);

impl<T> From<Stream<T>> for Step<T> {
    fn from(next: Stream<T>) -> Self {
        Self { next, convergence: Vec::new(), criterion: None }
    }
}

impl<T: Data> Stream<T> {
    /// Runs `step` on this stream, then on its result, and so on, up to `max_supersteps` times. The
    /// result is that of the last superstep. The stream must be bounded.
    ///
    /// `step` is called once, to describe the operators. Those that get records or a broadcast variable
    /// from its argument are opened and closed in each superstep. Any other stream that they use is
    /// computed and shuffled once.
    ///
    /// ```
    /// use hurtig::prelude::*;
    ///
    /// let env = Environment::new();
    /// let numbers = env.from_elements(1..=3).iterate("add", 10, |numbers| numbers.map(|n| n + 1));
    /// let numbers = numbers.collect();
    /// env.execute("numbers")?;
    /// assert_eq!(numbers.take_sorted(), [11, 12, 13]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[doc(alias = "IterativeDataSet", alias = "closeWith")]
    #[track_caller]
    pub fn iterate<S: Into<Step<T>>>(
        self,
        name: &str,
        max_supersteps: u32,
        step: impl Fn(Self) -> S,
    ) -> Self {
        let input = add_operator([self.serializable().inlet], name, HEAD, |wiring| {
            open_head::<T, ()>(wiring, |_| Ok(()))
        });
        let head = input.inlet.taps[0].node;
        let step = step(input).into();
        close((name, head, max_supersteps), step, None, move |wiring| open_exit::<T>(wiring, head))
    }

    /// For an iteration's step: it ends after a superstep whose `aggregator` passes the test.
    #[doc(alias = "registerAggregationConvergenceCriterion")]
    pub fn until<A: Accumulator>(
        self,
        aggregator: Aggregator<A>,
        has_converged: impl Fn(A::Out) -> bool + Send + Sync + 'static,
    ) -> Step<T> {
        Step::from(self).until(aggregator, has_converged)
    }

    /// For a bulk iteration's step: it ends after a superstep in which `criterion` has no record.
    #[doc(alias = "terminationCriterion")]
    pub fn until_empty<C: Send + 'static>(self, criterion: Stream<C>) -> Step<T> {
        Step { criterion: Some(criterion.inlet), ..self.into() }
    }
}

impl<T> Step<T> {
    /// See [`Stream::until`]. The first condition that is met ends the iteration.
    pub fn until<A: Accumulator>(
        mut self,
        aggregator: Aggregator<A>,
        has_converged: impl Fn(A::Out) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.convergence.push(Arc::new(move |all| has_converged(all.get(aggregator))));
        self
    }
}

impl<K: Key, S: Data> KeyedStream<K, S> {
    /// Runs an iteration whose supersteps change only some of a *solution set*. That has one record for
    /// each key, and starts as this stream.
    ///
    /// `step` gets the set and a *workset*. It returns records that replace those with their keys or are
    /// added, when the superstep has ended, and the next workset. The iteration ends when that is empty,
    /// or after `max_supersteps`. The result is the set. The rest is as in [`Stream::iterate`].
    ///
    /// ```
    /// use hurtig::prelude::*;
    ///
    /// // How many links each page is from page 0.
    /// let env = Environment::new();
    /// let links = env.from_elements([(0, 1), (1, 2), (0, 2), (2, 3)]).key_by(|link| link.0);
    /// let start = env.from_elements([(0, 0)]);
    /// let distances = start.clone().key_by(|page| page.0).iterate_delta("reach", start, 99, |known, latest| {
    ///     let new = latest
    ///         .key_by(|page| page.0)
    ///         .equi_join(links.clone())
    ///         .inner("follow", |page, link| (link.1, page.1 + 1))
    ///         .key_by(|page| page.0)
    ///         .join_solution("is new", known, |page, known| known.is_none().then_some(page));
    ///     (new.clone(), new)
    /// });
    /// let distances = distances.collect();
    /// env.execute("distances")?;
    /// assert_eq!(distances.take_sorted(), [(0, 0), (1, 1), (2, 1), (3, 2)]);
    /// # Ok::<(), hurtig::Error>(())
    /// ```
    #[doc(alias = "iterateDelta", alias = "DeltaIteration")]
    #[track_caller]
    pub fn iterate_delta<W: Data, N: Into<Step<W>>>(
        self,
        name: &str,
        workset: Stream<W>,
        max_supersteps: u32,
        step: impl Fn(&SolutionSet<K, S>, Stream<W>) -> (Stream<S>, N),
    ) -> Stream<S> {
        let head = workset.inlet.plan.borrow().nodes.len();
        let rules = Arc::new(SolutionRules { head, selector: self.selector });
        let [for_head, for_tail, for_exit] = [(); 3].map(|()| Arc::clone(&rules));
        let inlets = [workset.serializable().inlet, self.stream.inlet];
        let workset = add_operator(inlets, name, HEAD, move |wiring| {
            let solution = open_solution_input(&wiring, &for_head)?;
            open_head::<W, S>(wiring, solution)
        });
        let (changes, next) = step(&SolutionSet(Arc::clone(&rules)), workset);
        let changes = KeyedStream::new(changes, Arc::clone(&rules.selector)).stream.inlet;
        let changes =
            add_operator([changes], &format!("{name} (changes)"), WITHIN, move |wiring| {
                open_solution_tail(wiring, &for_tail)
            });
        close((name, head, max_supersteps), next.into(), Some(changes), move |wiring| {
            open_solution_exit(wiring, &for_exit)
        })
    }

    /// Within a delta iteration, makes any number of results, such as an `Option`, of each record and
    /// what the solution set has for its key.
    #[track_caller]
    pub fn join_solution<V: Data, I: IntoIterator<Item: Send + 'static> + 'static>(
        self,
        name: &str,
        solution: &SolutionSet<K, V>,
        join: impl Fn(S, Option<&V>) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        let (rules, join, head) = (Arc::clone(&solution.0), Arc::new(join), solution.0.head);
        let results = add_operator([self.stream.inlet], name, WITHIN, move |wiring| {
            open_look_up(wiring, &rules, (Arc::clone(&self.selector), Arc::clone(&join)))
        });
        results.within(head)
    }
}

const HEAD: Kind = Kind::Iteration(Part::Head);
const WITHIN: Kind = Kind::Iteration(Part::Within);

/// Adds all from the tails to the exit. Only a delta iteration has `changes`.
#[track_caller]
fn close<T: Data, U: Data>(
    (name, head, max_supersteps): (&str, usize, u32),
    Step { next, convergence, criterion }: Step<T>,
    changes: Option<Stream<()>>,
    open_exit: impl Fn(Wiring) -> Result<Box<dyn Operator>> + Send + Sync + 'static,
) -> Stream<U> {
    let (plan, is_delta) = (std::rc::Rc::clone(&next.inlet.plan), changes.is_some());
    if max_supersteps == 0 || max_supersteps == u32::MAX {
        plan.borrow_mut().refuse(format!("`{name}` must have 1 to {} supersteps", u32::MAX - 1));
    } else if is_delta && criterion.is_some() {
        plan.borrow_mut()
            .refuse(format!("`{name}` ends when its workset is empty; leave out `until_empty`"));
    }
    let part = |part: &str| format!("{name} ({part})");
    let ending =
        Ending { max_supersteps, needs_work: is_delta || criterion.is_some(), convergence };
    let tail = add_operator([next.serializable().inlet], &part("next"), WITHIN, move |wiring| {
        open_tail::<T>(wiring, head, is_delta)
    });
    #[expect(clippy::manual_map, reason = "a closure would lose the user's line")]
    let criterion = match criterion {
        Some(inlet) => Some(add_operator([inlet], &part("criterion"), WITHIN, open_work_counter)),
        None => None,
    };
    let others = changes.into_iter().chain(criterion);
    let tails = others.map(|own| own.within(head)).fold(tail.within(head), Stream::union);

    let tallies: Stream<Tally> =
        in_each_process(tails.serializable().inlet, &part("tally"), open_tally);
    let ending = Arc::new(ending);
    let verdict: Stream<Verdict> =
        add_operator([tallies.serializable().inlet], &part("judge"), WITHIN, move |wiring| {
            open_judge(wiring, &ending)
        });
    let over: Stream<()> =
        in_each_process(verdict.single_if(true).serializable().inlet, &part("herald"), open_herald);
    let over = over.partitioned(Partitioning::broadcast(Cloner::of::<()>()));
    add_operator([over.inlet], &part("result"), Kind::Iteration(Part::Exit(head)), open_exit)
        .serializable()
}

#[track_caller]
fn in_each_process<U: Send + 'static>(
    inlet: Inlet,
    name: &str,
    open: fn(Wiring) -> Result<Box<dyn Operator>>,
) -> Stream<U> {
    let stream: Stream<U> = add_operator([inlet], name, WITHIN, open);
    stream.inlet.plan.borrow_mut().nodes[stream.inlet.taps[0].node].is_per_process = true;
    stream
}

impl<T> Stream<T> {
    /// Has the operator that made this stream be part of an iteration, whatever its input is. The plan's
    /// check then finds an input that is not.
    fn within(self, head: usize) -> Self {
        self.inlet.plan.borrow_mut().nodes[self.inlet.taps[0].node].iteration = Some(head);
        self
    }
}
