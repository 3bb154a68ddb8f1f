//! Reads text, and writes lines `word count` when it has ended.

use clap::Parser;
use hurtig::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "To be, or not to be,\nthat is the question";

/// Counts the words of a text: runs of letters and digits, in lower case.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

fn words(line: &str) -> Result<Vec<(String, u64)>> {
    let words = line.split(|letter: char| !letter.is_alphanumeric());
    Ok(words.filter(|word| !word.is_empty()).map(|word| (word.to_lowercase(), 1)).collect())
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;

    let counts = args
        .io
        .read(&env, SAMPLE, words)
        .flat_map(|words| words)
        .key_by_ref(|(word, _)| word)
        .grouped()
        .sum("count", |(_, count)| count)
        .map(|(word, count)| format!("{word} {count}"));
    args.io.write(counts);

    env.execute("word_count")?;
    Ok(())
}
