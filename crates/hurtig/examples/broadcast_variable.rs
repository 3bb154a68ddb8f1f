//! Keeps the lines that contain any word of a list, which is a broadcast variable.

use std::sync::Arc;

use clap::Parser;
use hurtig::{cli::Input, prelude::*};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "we write rust\nthey write go\nshe writes swift";
const SAMPLE_WORDS: &str = "rust\nswift";

/// Keeps the lines that contain any of the words.
#[derive(Parser)]
struct Args {
    /// Words, one on each line, at any address that --input takes and that ends [default: a built-in sample]
    #[arg(long, value_name = "ADDRESS")]
    words: Option<Address>,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

struct ContainsAny {
    words: Arc<Vec<String>>,
}

impl RichFilterFunction<String> for ContainsAny {
    fn filter(&mut self, line: &String, _: &mut Context) -> Result<bool> {
        Ok(self.words.iter().any(|word| line.contains(word)))
    }
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;

    let words = Input::new(&args.words, SAMPLE_WORDS)
        .read(&env, |word| Ok(word.trim().to_owned()))
        .into_broadcast_variable("words");
    let matches = args
        .io
        .read(&env, SAMPLE, |line| Ok(line.to_owned()))
        .with_broadcast_variable(words)
        .rich_filter("match", move |rt| Ok(ContainsAny { words: rt.broadcast_variable(words)? }));
    args.io.write(matches);

    env.execute("broadcast_variable")?;
    Ok(())
}
