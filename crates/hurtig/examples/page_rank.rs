//! Reads lines `from to` of links, and writes lines `page rank`. The ranks add up to 1.
//!
//! It is a bulk iteration with two aggregators. One says when the ranks have settled. The other takes
//! the rank of the pages without links to the next superstep, which spreads it over all.

use clap::Parser;
use hurtig::{accumulator::DoubleCounter, prelude::*};
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "1 2\n2 3\n3 1\n3 2\n4 3\n2 5";

/// The chance that a reader follows a link, and does not jump to any page.
const DAMPING: f64 = 0.85;

/// Ranks pages, from lines `from to` of links between integers.
#[derive(Parser)]
struct Args {
    /// Stop when all ranks together have changed by less than this
    #[arg(long, default_value_t = 1e-9)]
    tolerance: f64,
    /// Stop after this many supersteps in any case
    #[arg(long, default_value_t = 200)]
    supersteps: u32,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Page {
    id: i64,
    links: u64,
    rank: f64,
}

struct Rank {
    /// What every page gets in this superstep, besides what is passed on to it.
    base: f64,
    change: Aggregator<DoubleCounter>,
    stranded: Aggregator<DoubleCounter>,
}

impl RichMapFunction<(Page, f64)> for Rank {
    type Out = Page;

    fn map(&mut self, (page, passed_on): (Page, f64), ctx: &mut Context) -> Result<Page> {
        let rank = self.base + DAMPING * passed_on;
        ctx.accumulators.add(self.change, (rank - page.rank).abs());
        ctx.accumulators.add(self.stranded, if page.links == 0 { rank } else { 0.0 });
        Ok(Page { rank, ..page })
    }
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;
    let [change, stranded] =
        ["change", "stranded"].map(|name| env.aggregator(name, DoubleCounter::new()));

    let links = args.io.read(&env, SAMPLE, fields::<(i64, i64)>);
    let ends = links.clone().flat_map(|(from, to)| [(from, 1), (to, 0)]).key_by(|end| end.0);
    let pages = ends.grouped().sum("links", |end| &mut end.1).map(|(id, links)| Page {
        id,
        links,
        rank: 0.0,
    });
    let count =
        pages.clone().count("pages").into_broadcast_variable_with("count", |all| Ok(all[0] as f64));
    let links = links.key_by(|link| link.0);

    // All rank is stranded at first, so the first superstep spreads it evenly.
    let pages = pages.iterate("rank", args.supersteps, |pages| {
        let pages = pages.key_by(|page| page.id);
        let passed_on = pages
            .clone()
            .equi_join(links.clone())
            .inner("pass on", |page, link| (link.1, page.rank / page.links as f64))
            .key_by(|share| share.0)
            .grouped()
            .sum("gather", |share| &mut share.1);
        pages
            .equi_join(passed_on.key_by(|share| share.0))
            .left_outer("meet", |page, share| (*page, share.map_or(0.0, |share| share.1)))
            .with_broadcast_variable(count)
            .rich_map("new rank", move |rt| {
                let spread =
                    1.0 - DAMPING + DAMPING * rt.superstep()?.previous(stranded).unwrap_or(1.0);
                Ok(Rank { base: spread / *rt.broadcast_variable(count)?, change, stranded })
            })
            .until(change, move |change| change < args.tolerance)
    });
    args.io.write(pages.map(|page| format!("{} {:.9}", page.id, page.rank)));

    env.execute("page_rank")?;
    Ok(())
}
