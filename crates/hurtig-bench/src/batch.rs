//! The batch workloads and the iterations.

use std::sync::Arc;

use compact_str::CompactString;
use hurtig::{Aggregator, accumulator::LongCounter, prelude::*};
use serde::{Deserialize, Serialize};
use yardstick::{
    args::Args,
    batch::{Cluster, Point, Vertex, customers, damped, has_converged},
    parse,
    spec::{FIRST_RANK, K_MEANS_STEPS, STEP_LIMIT},
    tally::{Row, text_field},
};

use crate::{generated::source, text::splits};

struct Words;

impl ProcessFunction<&str> for Words {
    type Out = (CompactString, i64);

    fn process_element(
        &mut self,
        line: &str,
        _: &mut Context,
        out: &mut Collector<Self::Out>,
    ) -> Result {
        out.collect_all(parse::words(line).map(|word| (word.into(), 1)));
        Ok(())
    }
}

pub(crate) fn word_count(env: &Environment, args: &Args) -> Stream<Row> {
    splits(env, args)
        .process("words", |_| Ok(Words))
        .key_by_ref(|(word, _)| word)
        .grouped()
        .sum("count", |(_, count)| count)
        .map(|(word, count)| [text_field(&word), count, 0, 0])
}

pub(crate) fn join(env: &Environment, args: &Args) -> Stream<Row> {
    let (generator, orders) = (args.generator, args.records);
    let customers = source(env, customers(orders), move |i| generator.left(i));
    source(env, orders, move |i| generator.order(i, orders))
        .key_by(|order| order.key)
        .equi_join(customers.key_by(|customer| customer.key))
        .inner("join", |order, customer| [order.key as i64, customer.value, order.value, 0])
}

struct Assign(Arc<Vec<Cluster>>);

impl RichMapFunction<Point> for Assign {
    type Out = Cluster;

    fn map(&mut self, point: Point, _: &mut Context) -> Result<Cluster> {
        Ok(point.assign(&self.0))
    }
}

pub(crate) fn k_means(env: &Environment, args: &Args) -> Stream<Row> {
    let generator = args.generator;
    let points = source(env, args.records, move |i| generator.point(i));
    env.from_elements(generator.first_centroids())
        .iterate("k-means", K_MEANS_STEPS as u32, |centroids| {
            let centroids = centroids.into_broadcast_variable("centroids");
            points
                .clone()
                .with_broadcast_variable(centroids)
                .rich_map("assign", move |rt| Ok(Assign(rt.broadcast_variable(centroids)?)))
                .key_by(|one| one.id)
                .grouped()
                .reduce("sum", Cluster::merge)
                .map(Cluster::centre)
        })
        .map(Cluster::row)
}

fn edges(env: &Environment, args: &Args) -> Stream<(Vertex, Vertex)> {
    let (generator, edges) = (args.generator, args.records);
    source(env, edges, move |i| generator.edge(i, edges))
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Page {
    vertex: Vertex,
    links: i64,
    rank: i64,
}

struct Damp(Aggregator<LongCounter>);

impl RichMapFunction<(Page, i64)> for Damp {
    type Out = Page;

    fn map(&mut self, (page, received): (Page, i64), ctx: &mut Context) -> Result<Page> {
        let rank = damped(received);
        ctx.accumulators.add(self.0, (rank - page.rank).abs());
        Ok(Page { rank, ..page })
    }
}

pub(crate) fn page_rank(env: &Environment, args: &Args) -> Stream<Row> {
    let (links, size) = (edges(env, args).key_by(|&(from, _)| from), args.records);
    let change = env.aggregator("change", LongCounter::default());
    let degrees = links.clone().grouped().count("links");
    degrees
        .map(|(vertex, links)| Page { vertex, links: links as i64, rank: FIRST_RANK })
        .iterate("ranks", STEP_LIMIT as u32, |pages| {
            let received = pages
                .clone()
                .map(|page| (page.vertex, page.rank / page.links))
                .key_by(|&(vertex, _)| vertex)
                .equi_join(links.clone())
                .inner("spread", |&(_, share), &(_, to)| (to, share))
                .key_by(|&(vertex, _)| vertex)
                .grouped()
                .sum("gather", |(_, share)| share);
            pages
                .key_by(|page| page.vertex)
                .equi_join(received.key_by(|&(vertex, _)| vertex))
                .left_outer("receive", |&page, received| (page, received.map_or(0, |own| own.1)))
                .rich_map("damp", move |_| Ok(Damp(change)))
                .until(change, move |change| has_converged(change, size))
        })
        .map(|page| [page.vertex as i64, page.rank, 0, 0])
}

pub(crate) fn connected_components(env: &Environment, args: &Args) -> Stream<Row> {
    let first = |&(vertex, _): &(Vertex, Vertex)| vertex;
    let links = edges(env, args).flat_map(|(a, b)| [(a, b), (b, a)]).key_by(first);
    let alone = links.clone().grouped().distinct("vertices").map(|(vertex, _)| (vertex, vertex));
    let components = alone.clone().key_by(first);
    components
        .iterate_delta("components", alone, STEP_LIMIT as u32, |components, changed| {
            let changes = changed
                .key_by(first)
                .equi_join(links.clone())
                .inner("offer", |&(_, component), &(_, neighbour)| (neighbour, component))
                .key_by(first)
                .grouped()
                .reduce("least", Ord::min)
                .key_by(first)
                .join_solution("improve", components, |offer, known| {
                    known.is_some_and(|known| offer < *known).then_some(offer)
                });
            (changes.clone(), changes)
        })
        .map(|(vertex, component)| [vertex as i64, component as i64, 0, 0])
}
