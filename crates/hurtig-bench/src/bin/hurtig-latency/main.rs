//! Measures latency: from socket to socket if there are no arguments, or else for `bench/latency.py`.

mod paced;
mod socket;

use std::env;

use hurtig::Result;
use yardstick::args::{Args, misuse};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result {
    let words: Vec<_> = env::args().skip(1).collect();
    match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => socket::run(),
        [usual @ .., "--rate", rate, "--warm-up", warm_up, "--histogram", file] => {
            let args = Args::parse(usual.iter().map(|&word| word.into()));
            paced::run(&args, rate.parse()?, warm_up.parse()?, file.into())
        }
        _ => misuse("expected --rate PER_SECOND --warm-up RECORDS --histogram FILE at the end"),
    }
}
