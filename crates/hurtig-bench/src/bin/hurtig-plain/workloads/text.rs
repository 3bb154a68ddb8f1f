//! Workloads that read text files.

use std::sync::Arc;

use hurtig::{connectors::TextInput, prelude::*};
use hurtig_bench::tally::COUNTED;
use serde::{Deserialize, Serialize};
use yardstick::{
    args::Args,
    tally::{Row, text_field},
};

fn splits(env: &Environment, args: &Args) -> TextInput {
    env.read_text(TextSource::file(args.input.join("part-*.txt")))
}

#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    name: String,
    amount: i64,
}

pub(super) fn keyed_sum(env: &Environment, args: &Args) -> Stream<Row> {
    splits(env, args)
        .parse(|line| fields(line).map(|(name, amount)| Sale { name, amount }))
        .key_by(|sale| sale.name.clone())
        .sum("sum", |sale| &mut sale.amount)
        .map(|total| [text_field(&total.name), total.amount, 0, 0])
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: i64,
    name: String,
    category: String,
    count: i64,
    price: i64,
}

fn order(line: &str) -> Result<Order> {
    let fields: Vec<&str> = line.split(' ').collect();
    Ok(Order {
        id: fields[0].parse()?,
        name: fields[1].to_string(),
        category: fields[2].to_string(),
        count: fields[3].parse()?,
        price: fields[4].parse()?,
    })
}

struct Rewards {
    spent: ReducingState<i64>,
    thresholds: BroadcastState<String, i64>,
}

impl KeyedBroadcastProcessFunction<String, Order, (String, i64)> for Rewards {
    type Out = Row;

    fn process_element(
        &mut self,
        order: Order,
        ctx: &mut KeyedContext<String>,
        out: &mut Collector<Row>,
    ) -> Result {
        let mut spent = ctx.state.get(self.spent)?;
        let total = *spent.add(order.count * order.price);
        if let Some(&threshold) = ctx.broadcast.get(self.thresholds).get(&order.category)
            && total >= threshold
        {
            spent.clear();
            out.collect([order.id, text_field(&order.name), total, 0]);
        }
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        (category, threshold): (String, i64),
        ctx: &mut KeyedBroadcastContext<String>,
        _: &mut Collector<Row>,
    ) -> Result {
        ctx.broadcast.get_mut(self.thresholds).insert(category, threshold);
        Ok(())
    }
}

pub(super) fn rewards(env: &Environment, args: &Args) -> Stream<Row> {
    let rules = env.read_text(TextSource::file(args.input.join("rules.txt"))).parse(fields);
    splits(env, args)
        .parse(order)
        .key_by(|order| format!("{}:{}", order.category, order.id))
        .connect(rules.broadcast())
        .process("rewards", |rt| {
            Ok(Rewards {
                spent: rt.reducing_state("spent", |total, cost| total + cost)?,
                thresholds: rt.broadcast_state("thresholds")?,
            })
        })
}

struct HasWord {
    words: Arc<Vec<String>>,
    kept: Counter,
}

impl RichFilterFunction<String> for HasWord {
    fn filter(&mut self, line: &String, ctx: &mut Context) -> Result<bool> {
        let has_word = self.words.iter().any(|word| line.contains(word));
        if has_word {
            ctx.accumulators.add(self.kept, 1);
        }
        Ok(has_word)
    }
}

pub(super) fn filter_count(env: &Environment, args: &Args) -> Stream<Row> {
    let words = env.read_text_file(args.input.join("words.txt")).into_broadcast_variable("words");
    let kept = env.counter(COUNTED);
    splits(env, args)
        .lines()
        .with_broadcast_variable(words)
        .rich_filter("filter", move |rt| Ok(HasWord { words: rt.broadcast_variable(words)?, kept }))
        .map(|line| [line.len() as i64, 0, 0, 0])
}
