//! Looks each key up in a table of lines `key value`, which comes from the distributed cache.
//!
//! A key that the table lacks fails the job with its line.

use std::{collections::HashMap, path::Path};

use clap::Parser;
use hurtig::{connectors::for_each_line, prelude::*};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "no\nde\nno";
const SAMPLE_TABLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/countries.txt");

/// Looks up each line, which is a key, in a table.
#[derive(Parser)]
struct Args {
    /// A file of lines `key value` [default: a built-in sample]
    #[arg(long, value_name = "ADDRESS")]
    cache: Option<Address>,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

struct LookUp {
    table: HashMap<String, String>,
}

impl LookUp {
    fn load(path: &Path) -> Result<Self> {
        let mut table = HashMap::new();
        for_each_line(path, |line| {
            let (key, value) = fields(line)?;
            table.insert(key, value);
            Ok(())
        })?;
        Ok(Self { table })
    }
}

impl RichMapFunction<String> for LookUp {
    type Out = String;

    fn map(&mut self, key: String, _: &mut Context) -> Result<String> {
        let value = self.table.get(&key).ok_or_else(|| format!("the cache has no key {key:?}"))?;
        Ok(format!("{key} {value}"))
    }
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;
    let table = env.register_cached_file("table", args.cache.unwrap_or(SAMPLE_TABLE.into()));

    let entries = args
        .io
        .read(&env, SAMPLE, |key| Ok(key.trim().to_owned()))
        .rich_map("look up", move |rt| LookUp::load(rt.cached_file(table)?));
    args.io.write(entries);

    env.execute("distributed_cache")?;
    Ok(())
}
