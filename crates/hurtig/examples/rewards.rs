//! Rewards a user each time their spending in a category reaches that category's threshold.
//!
//! Orders are lines `id name category count price`, and rules are lines `category threshold`. Try
//! it with `nc -l 9000` and `nc -l 9001` in two windows, and
//! `--input tcp://localhost:9000 --rules tcp://localhost:9001`.

use clap::Parser;
use hurtig::prelude::*;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "1 Ada fruit 3 2.50\n2 Bo books 1 42.00\n1 Ada fruit 1 2.50\n2 Bo fruit 1 0.99\n2 Bo books 1 8.00";
const SAMPLE_RULES: &str = "fruit 10\nbooks 50";

/// Rewards spending, from lines `id name category count price`.
#[derive(Parser)]
struct Args {
    /// Lines `category threshold`, at any address that --input takes [default: a built-in sample]
    #[arg(long, value_name = "ADDRESS")]
    rules: Option<Address>,
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

/// A category and a user's id.
type Account = (String, String);

/// A category and its threshold.
type Rule = (String, Decimal);

#[derive(Serialize, Deserialize)]
struct Order {
    account: Account,
    name: String,
    cost: Decimal,
}

fn parse_order(line: &str) -> Result<Order> {
    let (id, name, category, count, price): (_, _, _, Decimal, _) = fields(line)?;
    let cost = count.checked_mul(price).ok_or("the cost is too large")?;
    Ok(Order { account: (category, id), name, cost })
}

struct Rewards {
    spent: ReducingState<Decimal>,
    thresholds: BroadcastState<String, Decimal>,
}

impl KeyedBroadcastProcessFunction<Account, Order, Rule> for Rewards {
    type Out = String;

    fn process_element(
        &mut self,
        order: Order,
        ctx: &mut KeyedContext<Account>,
        out: &mut Collector<String>,
    ) -> Result {
        let (category, id) = order.account;
        let mut spent = ctx.state.get(self.spent)?;
        let total = spent.add(order.cost);
        if ctx
            .broadcast
            .get(self.thresholds)
            .get(&category)
            .is_some_and(|threshold| total >= threshold)
        {
            spent.clear();
            out.collect(format!("{id} {}", order.name));
        }
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        (category, threshold): Rule,
        ctx: &mut KeyedBroadcastContext<Account>,
        _: &mut Collector<String>,
    ) -> Result {
        ctx.broadcast.get_mut(self.thresholds).insert(category, threshold);
        Ok(())
    }
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;

    let rules = args.io.other_input(&args.rules, SAMPLE_RULES).read(&env, fields);
    let rewards = args
        .io
        .read(&env, SAMPLE, parse_order)
        .key_by_ref(|order| &order.account)
        .connect(rules.broadcast())
        .process("rewards", |rt| {
            Ok(Rewards {
                spent: rt.reducing_state("spent", |total, cost| total + cost)?,
                thresholds: rt.broadcast_state("thresholds")?,
            })
        });
    args.io.write(rewards);

    env.execute("rewards")?;
    Ok(())
}
