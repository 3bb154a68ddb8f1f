//! Workloads that read text files. Short strings are of a kind that is stored inline.

use std::sync::Arc;

use compact_str::CompactString;
use hurtig::{
    connectors::{Format, TextInput},
    prelude::*,
};
use serde::{Deserialize, Serialize};
use yardstick::{
    args::Args,
    lines::split_path,
    parse,
    spec::SPLITS,
    tally::{Row, text_field},
};

use crate::tally::COUNTED;

fn files(args: &Args) -> TextSource {
    TextSource::files((0..SPLITS).map(|split| split_path(&args.input, split)))
}

pub(crate) fn splits(env: &Environment, args: &Args) -> TextInput {
    env.read_text(files(args))
}

fn named_amount(line: &str) -> Result<(CompactString, i64)> {
    let (name, amount) = parse::named_amount(line);
    Ok((name.into(), amount))
}

pub(crate) fn keyed_sum(env: &Environment, args: &Args) -> Stream<Row> {
    running_sums(splits(env, args).parse(named_amount))
}

#[derive(Deserialize)]
struct Sale {
    name: CompactString,
    amount: i64,
}

pub(crate) fn format_sum(env: &Environment, args: &Args) -> Stream<Row> {
    let sales = env.read_records(files(args), Format::new());
    running_sums(sales.map(|Sale { name, amount }| (name, amount)))
}

fn running_sums(amounts: Stream<(CompactString, i64)>) -> Stream<Row> {
    amounts.key_by_ref(|(name, _)| name).map_with_state(
        "sum",
        |total: &mut Option<i64>, (name, amount)| {
            [text_field(&name), *total.insert(total.unwrap_or(0) + amount), 0, 0]
        },
    )
}

#[derive(Serialize, Deserialize)]
struct Order {
    key: CompactString,
    category_length: usize,
    name: CompactString,
    cost: i64,
}

fn order(line: &str) -> Result<Order> {
    let order = parse::order(line);
    let mut key = CompactString::new(order.category);
    key.push(':');
    key.push_str(order.id);
    Ok(Order {
        key,
        category_length: order.category.len(),
        name: order.name.into(),
        cost: order.cost,
    })
}

type Rule = (CompactString, i64);

struct Rewards {
    spent: ReducingState<i64>,
    thresholds: BroadcastState<CompactString, i64>,
}

impl KeyedBroadcastProcessFunction<CompactString, Order, Rule> for Rewards {
    type Out = Row;

    fn process_element(
        &mut self,
        order: Order,
        ctx: &mut KeyedContext<CompactString>,
        out: &mut Collector<Row>,
    ) -> Result {
        let (category, id) = order.key.split_at(order.category_length);
        let mut spent = ctx.state.get(self.spent)?;
        let total = *spent.add(order.cost);
        if ctx
            .broadcast
            .get(self.thresholds)
            .get(category)
            .is_some_and(|&threshold| total >= threshold)
        {
            spent.clear();
            out.collect([parse::integer(&id[1..]), text_field(&order.name), total, 0]);
        }
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        (category, threshold): Rule,
        ctx: &mut KeyedBroadcastContext<CompactString>,
        _: &mut Collector<Row>,
    ) -> Result {
        ctx.broadcast.get_mut(self.thresholds).insert(category, threshold);
        Ok(())
    }
}

pub(crate) fn rewards(env: &Environment, args: &Args) -> Stream<Row> {
    let rules = env.read_text(TextSource::file(args.input.join("rules.txt"))).parse(named_amount);
    splits(env, args)
        .parse(order)
        .key_by_ref(|order| &order.key)
        .connect(rules.broadcast())
        .process("rewards", |rt| {
            Ok(Rewards {
                spent: rt.reducing_state("spent", |total, cost| total + cost)?,
                thresholds: rt.broadcast_state("thresholds")?,
            })
        })
}

struct FilterCount {
    words: Arc<Vec<String>>,
    kept: Counter,
}

impl ProcessFunction<&str> for FilterCount {
    type Out = Row;

    fn process_element(
        &mut self,
        line: &str,
        ctx: &mut Context,
        out: &mut Collector<Row>,
    ) -> Result {
        if self.words.iter().any(|word| line.contains(word.as_str())) {
            ctx.accumulators.add(self.kept, 1);
            out.collect([line.len() as i64, 0, 0, 0]);
        }
        Ok(())
    }
}

pub(crate) fn filter_count(env: &Environment, args: &Args) -> Stream<Row> {
    let words = env.read_text_file(args.input.join("words.txt")).into_broadcast_variable("words");
    let kept = env.counter(COUNTED);
    splits(env, args)
        .with_broadcast_variable(words)
        .process("filter", move |rt| Ok(FilterCount { words: rt.broadcast_variable(words)?, kept }))
}
