//! Rewards a customer each time that their purchases reach a limit.

use clap::Parser;
use hurtig::prelude::*;
use serde::{Deserialize, Serialize};

// Records are freed on another thread than the one that made them, which this does quickly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "ada 6000\nbo 2500\nada 4500\nbo 1000";

/// Reads lines `customer cents`, and writes one for each reward.
#[derive(Parser)]
struct Args {
    /// What a customer must spend for a reward
    #[arg(long, value_name = "CENTS", default_value_t = 10_000)]
    limit: u64,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Serialize, Deserialize)]
struct Purchase {
    customer: String,
    cents: u64,
}

fn parse(line: &str) -> Result<Purchase> {
    let (customer, cents) = fields(line)?;
    Ok(Purchase { customer, cents })
}

struct Rewards {
    limit: u64,
    /// What each customer has spent since their last reward.
    spent: ValueState<u64>,
    granted: Counter,
}

impl KeyedProcessFunction<String, Purchase> for Rewards {
    type Out = String;

    fn process_element(
        &mut self,
        purchase: Purchase,
        ctx: &mut KeyedContext<String>,
        out: &mut Collector<String>,
    ) -> Result {
        let spent = ctx.state.get(self.spent)?;
        let total = spent.take().unwrap_or(0).saturating_add(purchase.cents);
        if total < self.limit {
            *spent = Some(total);
        } else {
            ctx.accumulators.add(self.granted, 1);
            out.collect(format!("{} {total}", purchase.customer));
        }
        Ok(())
    }
}

/// The job without its input and output, so that the test can call it too. The names of the
/// operator, its state and the counter identify them in checkpoints.
fn rewards(env: &Environment, purchases: Stream<Purchase>, limit: u64) -> Stream<String> {
    let granted = env.counter("granted");
    purchases.key_by_ref(|purchase| &purchase.customer).process("rewards", move |rt| {
        Ok(Rewards { limit, spent: rt.value_state("spent")?, granted })
    })
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;
    let purchases = args.io.read(&env, SAMPLE, parse);
    args.io.write(rewards(&env, purchases, args.limit));
    env.execute(env!("CARGO_PKG_NAME"))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use hurtig::testing::TestDriver;

    use super::*;

    #[test]
    fn purchases_add_up_for_each_customer_and_survive_a_crash() -> Result {
        let driver = TestDriver::new();
        let (purchases, stream) = driver.input("purchases");
        let rewarded = driver.output(rewards(driver.env(), stream, 100));
        let mut job = driver.start()?;

        purchases.push(parse("ada 60")?);
        purchases.push(parse("bo 70")?);
        assert!(job.take(&rewarded)?.is_empty());

        let checkpoint = job.checkpoint()?;
        job.restore(&checkpoint)?;

        purchases.push(parse("ada 45")?);
        purchases.push(parse("ada 99")?);
        assert_eq!(job.take(&rewarded)?, ["ada 105"]);
        job.finish()?;
        Ok(())
    }
}
