//! The batch workloads and the iterations.

use compact_str::CompactString;
use rustc_hash::FxHashMap;
use yardstick::{
    args::Args,
    batch::{Cluster, Vertex, customers, damped, has_converged},
    lines::Lines,
    parse,
    spec::*,
    tally::{Tally, text_field},
};

pub fn word_count(args: &Args) -> Tally {
    let mut counts = FxHashMap::<CompactString, i64>::default();
    let mut lines = Lines::open(&args.input, 0, 1);
    while let Some(line) = lines.next_line() {
        for word in parse::words(line) {
            crate::text::update(&mut counts, word, |count| *count += 1);
        }
    }
    counts.iter().map(|(word, &count)| [text_field(word), count, 0, 0]).collect()
}

pub fn join(args: &Args) -> Tally {
    let customers = (0..customers(args.records)).map(|i| args.generator.left(i));
    let values: FxHashMap<_, _> = customers.map(|event| (event.key, event.value)).collect();
    (0..args.records)
        .map(|i| args.generator.order(i, args.records))
        .filter_map(|order| Some([order.key as i64, *values.get(&order.key)?, order.value, 0]))
        .collect()
}

pub fn k_means(args: &Args) -> Tally {
    let points: Vec<_> = (0..args.records).map(|i| args.generator.point(i)).collect();
    let mut centroids = args.generator.first_centroids();
    for _ in 0..K_MEANS_STEPS {
        let mut sums = FxHashMap::<u64, Cluster>::default();
        for one in points.iter().map(|point| point.assign(&centroids)) {
            sums.entry(one.id).and_modify(|sum| *sum = sum.merge(one)).or_insert(one);
        }
        centroids = sums.into_values().map(Cluster::centre).collect();
    }
    centroids.into_iter().map(Cluster::row).collect()
}

fn edges(args: &Args) -> impl Iterator<Item = (Vertex, Vertex)> {
    (0..args.records).map(|i| args.generator.edge(i, args.records))
}

fn neighbours(edges: impl Iterator<Item = (Vertex, Vertex)>) -> FxHashMap<Vertex, Vec<Vertex>> {
    let mut neighbours = FxHashMap::<_, Vec<_>>::default();
    edges.for_each(|(from, to)| neighbours.entry(from).or_default().push(to));
    neighbours
}

pub fn page_rank(args: &Args) -> Tally {
    let links = neighbours(edges(args));
    let mut ranks: FxHashMap<_, _> = links.keys().map(|&vertex| (vertex, FIRST_RANK)).collect();
    let mut received = FxHashMap::<Vertex, i64>::default();
    for _ in 0..STEP_LIMIT {
        for (vertex, targets) in &links {
            let share = ranks[vertex] / targets.len() as i64;
            targets.iter().for_each(|&target| *received.entry(target).or_default() += share);
        }
        let mut change = 0;
        for (vertex, rank) in &mut ranks {
            let next = damped(received.get(vertex).copied().unwrap_or(0));
            change += (next - *rank).abs();
            *rank = next;
        }
        received.clear();
        if has_converged(change, args.records) {
            break;
        }
    }
    ranks.into_iter().map(|(vertex, rank)| [vertex as i64, rank, 0, 0]).collect()
}

pub fn connected_components(args: &Args) -> Tally {
    let links = neighbours(edges(args).flat_map(|(a, b)| [(a, b), (b, a)]));
    let mut components: FxHashMap<_, _> = links.keys().map(|&vertex| (vertex, vertex)).collect();
    let mut changed = components.clone();
    for _ in 0..STEP_LIMIT {
        let mut offers = FxHashMap::<Vertex, Vertex>::default();
        for (vertex, &component) in &changed {
            for &neighbour in &links[vertex] {
                let least = offers.entry(neighbour).or_insert(component);
                *least = component.min(*least);
            }
        }
        offers.retain(|vertex, offer| *offer < components[vertex]);
        components.extend(&offers);
        changed = offers;
    }
    components.into_iter().map(|(vertex, least)| [vertex as i64, least as i64, 0, 0]).collect()
}
