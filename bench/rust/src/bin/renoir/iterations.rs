//! The iterative workloads.
//!
//! Renoir's join would index the edges anew in each superstep. So, as in its example
//! `pagerank_stateful`, they stay in a map. Here each replica has the map of its own vertices.

use std::mem;

use renoir::{Stream, StreamContext, operator::Operator};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use yardstick::{
    args::Args,
    batch::{Cluster, Vertex, damped, has_converged},
    spec::*,
};

use crate::{generated::source, sink};

#[derive(Clone, Serialize, Deserialize)]
struct Centroids {
    current: Vec<Cluster>,
    next: Vec<Cluster>,
}

/// A replayed loop's body gives what it takes, so the points travel as clusters of one.
pub fn k_means(context: &StreamContext, args: &Args) {
    let generator = args.generator;
    source(context, args.records)
        .map(move |i| Cluster { id: 0, point: generator.point(i), count: 1 })
        .replay(
            K_MEANS_STEPS,
            Centroids { current: generator.first_centroids(), next: Vec::new() },
            |points, centroids| {
                points
                    .map(move |one| one.point.assign(&centroids.get().current))
                    .group_by_reduce(|one| one.id, |sum, other| *sum = sum.merge(other))
                    .drop_key()
            },
            |found: &mut Vec<Cluster>, sum| found.push(sum.centre()),
            |centroids, found| centroids.next.extend(found),
            |centroids| {
                centroids.current = mem::take(&mut centroids.next);
                true
            },
        )
        .flat_map(|centroids| centroids.current)
        .map(Cluster::row)
        .for_each(sink::tally());
}

/// A vertex in a loop, which stays on one replica from each superstep to the next.
#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    vertex: Vertex,
    value: i64,
    change: i64,
    /// Only on the way into the loop.
    links: Option<Box<[Vertex]>>,
}

impl Visit {
    fn row(self) -> [i64; 4] {
        [self.vertex as i64, self.value, 0, 0]
    }
}

#[derive(Clone, Default)]
struct Links(FxHashMap<Vertex, &'static [Vertex]>);

impl Links {
    /// The lists are leaked, since an operator's output cannot borrow from the operator.
    fn of(&mut self, visit: &mut Visit) -> &'static [Vertex] {
        match visit.links.take() {
            Some(links) => self.0.entry(visit.vertex).or_insert(Box::leak(links)),
            None => self.0[&visit.vertex],
        }
    }
}

fn first_visits(
    edges: Stream<impl Operator<Out = (Vertex, Vertex)> + 'static>,
    value: fn(Vertex) -> i64,
) -> Stream<impl Operator<Out = Visit>> {
    edges.group_by(|&(from, _)| from).fold(Vec::new(), |links, (_, to)| links.push(to)).unkey().map(
        move |(vertex, links)| Visit {
            vertex,
            value: value(vertex),
            change: 0,
            links: Some(links.into()),
        },
    )
}

pub fn page_rank(context: &StreamContext, args: &Args) {
    let (generator, edges) = (args.generator, args.records);
    let graph = source(context, edges).map(move |i| generator.edge(i, edges));
    let (mut links, mut rank) = (Links::default(), FIRST_RANK);
    let (change, ranks) = first_visits(graph, |_| FIRST_RANK).iterate(
        STEP_LIMIT,
        0,
        move |ranks, _| {
            ranks
                .rich_flat_map(move |mut visit| {
                    let targets = links.of(&mut visit);
                    let share = visit.value / targets.len() as i64;
                    // The share of nothing keeps a vertex that no edge leads to.
                    targets.iter().map(move |&target| (target, share)).chain([(visit.vertex, 0)])
                })
                .group_by_fold(
                    |&(vertex, _)| vertex,
                    0,
                    |sum, (_, share)| *sum += share,
                    |sum, part| *sum += part,
                )
                .rich_map(move |(&vertex, received)| {
                    let before = mem::replace(&mut rank, damped(received));
                    Visit { vertex, value: rank, change: (rank - before).abs(), links: None }
                })
                .drop_key()
        },
        |change: &mut i64, visit| *change += visit.change,
        |change, part| *change += part,
        move |change| !has_converged(mem::take(change), edges),
    );
    change.for_each(drop);
    ranks.map(Visit::row).for_each(sink::tally());
}

pub fn connected_components(context: &StreamContext, args: &Args) {
    let (generator, edges) = (args.generator, args.records);
    let graph = source(context, edges).map(move |i| generator.edge(i, edges));
    let both_ways = graph.flat_map(|(a, b)| [(a, b), (b, a)]);
    let mut solution = Solution::default();
    let mut links = Links::default();
    let (changes, rest) = first_visits(both_ways, |vertex| vertex as i64).iterate(
        STEP_LIMIT,
        0,
        |changed, _| {
            changed
                .rich_flat_map(move |mut visit| {
                    // A vertex enters the solution by a first offer to itself.
                    let own = visit.links.is_some().then_some((visit.vertex, visit.value));
                    links.of(&mut visit).iter().map(move |&other| (other, visit.value)).chain(own)
                })
                .group_by_fold(
                    |&(vertex, _)| vertex,
                    i64::MAX,
                    |least, (_, offer)| *least = offer.min(*least),
                    |least, offer| *least = offer.min(*least),
                )
                .unkey()
                .rich_filter_map(move |(vertex, offer)| solution.improve(vertex, offer))
        },
        |changes: &mut i64, visit| *changes += visit.change,
        |changes, part| *changes += part,
        |changes| mem::take(changes) > 0,
    );
    changes.for_each(drop);
    rest.for_each(drop);
}

/// The components of one replica's vertices. Keyed state cannot be read out when a loop ends, so
/// this is a plain map that goes to the sink when the replica does.
#[derive(Clone, Default)]
struct Solution(FxHashMap<Vertex, i64>);

impl Solution {
    fn improve(&mut self, vertex: Vertex, offer: i64) -> Option<Visit> {
        let component = self.0.entry(vertex).or_insert(vertex as i64);
        (offer < *component).then(|| {
            *component = offer;
            Visit { vertex, value: offer, change: 1, links: None }
        })
    }
}

impl Drop for Solution {
    fn drop(&mut self) {
        let rows = self.0.iter().map(|(&vertex, &component)| [vertex as i64, component, 0, 0]);
        rows.for_each(sink::tally());
    }
}
