//! Reads lines `x y`, and writes lines `cluster x y points`.
//!
//! It is a bulk iteration on the centroids. Each superstep gives them to all instances as a broadcast
//! variable, while the points stay where they are.

use std::sync::Arc;

use clap::Parser;
use hurtig::{accumulator::Maximum, prelude::*};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "0 0\n9 9\n0 9\n1 0\n8 9\n1 8\n0 1\n9 8";

/// Clusters points, from lines `x y`. The first points that differ are the first centroids.
#[derive(Parser)]
struct Args {
    /// How many clusters to start with. One that is left without points is dropped
    #[arg(short, long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    k: u16,
    /// Stop after this many supersteps, even if the centroids still move
    #[arg(long, default_value_t = 100)]
    supersteps: u32,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

/// Beyond this, the square of a distance could overflow.
const LIMIT: f64 = 1e150;

type Point = (f64, f64);

/// With `points`, `at` is the sum of theirs, until it is divided.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cluster {
    id: usize,
    at: Point,
    points: u64,
}

fn distance(a: Point, b: Point) -> f64 {
    (a.0 - b.0).powi(2) + (a.1 - b.1).powi(2)
}

fn point(line: &str) -> Result<Point> {
    let (x, y): Point = fields(line)?;
    if x.abs() <= LIMIT && y.abs() <= LIMIT {
        Ok((x, y))
    } else {
        Err(format!("a coordinate must be a number from -{LIMIT:e} to {LIMIT:e}").into())
    }
}

/// Makes a cluster of each new point, until there are `k`.
struct Start {
    k: usize,
    taken: Vec<Point>,
}

impl ProcessFunction<Point> for Start {
    type Out = Cluster;

    fn process_element(
        &mut self,
        at: Point,
        _: &mut Context,
        out: &mut Collector<Cluster>,
    ) -> Result {
        if self.taken.len() < self.k && !self.taken.contains(&at) {
            out.collect(Cluster { id: self.taken.len(), at, points: 0 });
            self.taken.push(at);
        }
        Ok(())
    }
}

struct Nearest(Arc<Vec<Cluster>>);

impl RichMapFunction<Point> for Nearest {
    type Out = Cluster;

    fn map(&mut self, at: Point, _: &mut Context) -> Result<Cluster> {
        let distances = self.0.iter().map(|cluster| (distance(cluster.at, at), cluster.id));
        let nearest = distances.reduce(|best, next| if next.0 < best.0 { next } else { best });
        Ok(Cluster { id: nearest.ok_or("there is no centroid")?.1, at, points: 1 })
    }
}

struct Centre {
    before: Arc<Vec<Cluster>>,
    moved: Aggregator<Maximum<f64>>,
}

impl RichMapFunction<Cluster> for Centre {
    type Out = Cluster;

    fn map(&mut self, sum: Cluster, ctx: &mut Context) -> Result<Cluster> {
        let at = (sum.at.0 / sum.points as f64, sum.at.1 / sum.points as f64);
        let before = self.before.iter().find(|cluster| cluster.id == sum.id);
        ctx.accumulators.add(self.moved, before.map_or(0.0, |own| distance(own.at, at).sqrt()));
        Ok(Cluster { at, ..sum })
    }
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;
    let moved = env.aggregator("moved", Maximum::new());

    let points = args.io.read(&env, SAMPLE, point);
    let start = move |_: &mut RuntimeContext| Ok(Start { k: args.k.into(), taken: Vec::new() });
    let first = points.clone().process("first points", start).set_parallelism(1);
    let clusters = first.iterate("move", args.supersteps, |clusters| {
        let centroids = clusters.into_broadcast_variable_with("centroids", |mut all| {
            all.sort_by_key(|cluster| cluster.id);
            Ok(all)
        });
        points
            .clone()
            .with_broadcast_variable(centroids)
            .rich_map("nearest", move |rt| Ok(Nearest(rt.broadcast_variable(centroids)?)))
            .key_by(|cluster| cluster.id)
            .grouped()
            .reduce("sum", |a, b| Cluster {
                at: (a.at.0 + b.at.0, a.at.1 + b.at.1),
                points: a.points + b.points,
                ..a
            })
            .with_broadcast_variable(centroids)
            .rich_map("centre", move |rt| {
                Ok(Centre { before: rt.broadcast_variable(centroids)?, moved })
            })
            .until(moved, |moved| moved.is_none_or(|moved| moved < 1e-9))
    });
    args.io.write(
        clusters.map(|Cluster { id, at: (x, y), points }| format!("{id} {x:.6} {y:.6} {points}")),
    );

    env.execute("k_means")?;
    Ok(())
}
