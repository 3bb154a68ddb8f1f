//! Reads lines `a b` of undirected edges, and writes lines `vertex smallest-vertex-of-its-component`.
//!
//! It is a delta iteration: only the vertices whose label has just fallen tell their neighbours.

use clap::Parser;
use hurtig::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "1 2\n3 2\n4 5\n6 6";

/// Finds the connected components of a graph, from lines `a b` of edges between integers.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

/// No label travels further, in any graph that fits on a disk.
const SUPERSTEPS: u32 = u32::MAX - 1;

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;

    let edges =
        args.io.read(&env, SAMPLE, fields::<(i64, i64)>).flat_map(|(a, b)| [(a, b), (b, a)]);
    let labels = edges.clone().map(|(a, b)| (a, a.min(b))).key_by(|label| label.0);
    let labels = labels.grouped().min("nearest", |label| &mut label.1);
    let edges = edges.key_by(|edge| edge.0);

    let solution = labels.clone().key_by(|label| label.0);
    let components = solution.iterate_delta("spread", labels, SUPERSTEPS, |labels, changed| {
        let lower = changed
            .key_by(|label| label.0)
            .equi_join(edges.clone())
            .inner("offer", |label, edge| (edge.1, label.1))
            .key_by(|offer| offer.0)
            .grouped()
            .min("best offer", |offer| &mut offer.1)
            .key_by(|offer| offer.0)
            .join_solution("is lower", labels, |offer, own| {
                own.is_some_and(|own| offer.1 < own.1).then_some(offer)
            });
        (lower.clone(), lower)
    });
    args.io.write(components.map(|(vertex, label)| format!("{vertex} {label}")));

    env.execute("connected_components")?;
    Ok(())
}
