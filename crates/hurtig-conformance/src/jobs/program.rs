//! The `program` jobs: small applications over lines of text.

use hurtig::{Data, connectors::Fields, prelude::*};
use serde::{Deserialize, Serialize};

use crate::{event::Row, wiring::Wiring};

/// A greater change of temperature is a jump.
const LARGEST_QUIET_CHANGE: f64 = 10.0;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Program {
    RuleFilter,
    CategoryReward,
    RunningSum,
    TemperatureJump,
    DistinctUsers,
}

impl Program {
    pub(super) fn build(self, wiring: &mut Wiring) {
        let rows = match self {
            Self::RuleFilter => rule_filter(wiring),
            Self::CategoryReward => category_reward(wiring),
            Self::RunningSum => running_sum(wiring),
            Self::TemperatureJump => temperature_jump(wiring),
            Self::DistinctUsers => distinct_users(wiring),
        };
        wiring.record_main(rows);
    }
}

fn next_lines(wiring: &mut Wiring) -> Stream<String> {
    wiring.next_input().map(|event| event.text)
}

fn next_fields<T: Fields + Data>(wiring: &mut Wiring) -> Stream<T> {
    next_lines(wiring).try_map(|line| fields(&line))
}

fn rule_filter(wiring: &mut Wiring) -> Stream<Row> {
    let unmatched = wiring.env().side_output("unmatched");
    let (lines, patterns) = (next_lines(wiring), next_lines(wiring));
    let matched = lines.connect(patterns.broadcast()).process("filter", move |rt| {
        Ok(RuleFilter { pattern: rt.broadcast_state("pattern")?, unmatched })
    });
    wiring.record("unmatched", matched.side_output(unmatched));
    matched
}

struct RuleFilter {
    pattern: BroadcastState<(), String>,
    unmatched: SideOutput<Row>,
}

impl BroadcastProcessFunction<String, String> for RuleFilter {
    type Out = Row;

    fn process_element(
        &mut self,
        line: String,
        ctx: &mut Context,
        out: &mut Collector<Row>,
    ) -> Result {
        match ctx.broadcast.get(self.pattern).get(&()) {
            Some(pattern) if line.contains(pattern) => {
                out.collect(Row::new(None, [pattern, &line]))
            }
            _ => ctx.side_outputs.collect(self.unmatched, Row::new(None, line)),
        }
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        pattern: String,
        ctx: &mut BroadcastContext,
        _: &mut Collector<Row>,
    ) -> Result {
        ctx.broadcast.get_mut(self.pattern).insert((), pattern);
        Ok(())
    }
}

fn category_reward(wiring: &mut Wiring) -> Stream<Row> {
    next_fields(wiring)
        .map(|(id, name, category, count, price): (_, _, _, i64, f64)| Order {
            id,
            name,
            category,
            amount: count as f64 * price,
        })
        .key_by(|order| format!("{}:{}", order.category, order.id))
        .connect(next_fields::<(String, f64)>(wiring).broadcast())
        .process("reward", |rt| {
            Ok(CategoryReward {
                spent: rt.reducing_state("spent", |held, added| held + added)?,
                thresholds: rt.broadcast_state("thresholds")?,
            })
        })
}

#[derive(Serialize, Deserialize)]
struct Order {
    id: String,
    name: String,
    category: String,
    amount: f64,
}

struct CategoryReward {
    spent: ReducingState<f64>,
    thresholds: BroadcastState<String, f64>,
}

impl KeyedBroadcastProcessFunction<String, Order, (String, f64)> for CategoryReward {
    type Out = Row;

    fn process_element(
        &mut self,
        order: Order,
        ctx: &mut KeyedContext<String>,
        out: &mut Collector<Row>,
    ) -> Result {
        let mut spent = ctx.state.get(self.spent)?;
        let total = *spent.add(order.amount);
        let threshold = ctx.broadcast.get(self.thresholds).get(&order.category);
        if threshold.is_some_and(|&threshold| total >= threshold) {
            out.collect(Row::keyed(&ctx.key, [order.id, order.name]));
            spent.clear();
        }
        Ok(())
    }

    fn process_broadcast_element(
        &mut self,
        (category, threshold): (String, f64),
        ctx: &mut KeyedBroadcastContext<String>,
        _: &mut Collector<Row>,
    ) -> Result {
        ctx.broadcast.get_mut(self.thresholds).insert(category, threshold);
        Ok(())
    }
}

fn running_sum(wiring: &mut Wiring) -> Stream<Row> {
    next_fields::<(String, i64)>(wiring)
        .key_by_ref(|(name, _)| name)
        .sum("sum", |(_, n)| n)
        .map(|(name, sum)| Row::keyed(&name, sum))
}

fn temperature_jump(wiring: &mut Wiring) -> Stream<Row> {
    next_fields::<(String, f64)>(wiring).key_by_ref(|(sensor, _)| sensor).flat_map_with_state(
        "jump",
        |last: &mut Option<f64>, (sensor, now)| {
            let before = last.replace(now)?;
            ((now - before).abs() > LARGEST_QUIET_CHANGE)
                .then(|| Row::keyed(&sensor, [before, now]))
        },
    )
}

fn distinct_users(wiring: &mut Wiring) -> Stream<Row> {
    next_fields::<(String, String)>(wiring)
        .key_by_ref(|(group, _)| group)
        .rich_map("distinct", |rt| Ok(DistinctUsers(rt.map_state("users")?)))
}

struct DistinctUsers(MapState<String, ()>);

impl RichMapFunction<(String, String), KeyedContext<String>> for DistinctUsers {
    type Out = Row;

    fn map(
        &mut self,
        (group, user): (String, String),
        ctx: &mut KeyedContext<String>,
    ) -> Result<Row> {
        let mut users = ctx.state.get(self.0)?;
        users.insert(user, ())?;
        Ok(Row::keyed(&group, users.len()))
    }
}
