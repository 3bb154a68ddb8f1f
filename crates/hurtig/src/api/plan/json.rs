//! The plan in the JSON of Flink's `getExecutionPlan`.

use serde::Serialize;

use super::{Kind, Plan};

#[derive(Serialize)]
struct Document {
    nodes: Vec<Node>,
}

#[derive(Serialize)]
struct Node {
    id: usize,
    r#type: String,
    pact: &'static str,
    contents: String,
    parallelism: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    predecessors: Vec<Predecessor>,
}

#[derive(Serialize)]
struct Predecessor {
    id: usize,
    ship_strategy: &'static str,
    side: &'static str,
}

impl Plan {
    pub(in crate::api) fn to_json(&self) -> String {
        let mut order: Vec<_> = (0..self.nodes.len()).collect();
        order.sort_by_key(|&index| self.nodes[index].is_sink());
        let nodes = order.into_iter().map(|index| self.json_node(index)).collect();
        serde_json::to_string_pretty(&Document { nodes }).expect("strings and numbers are JSON")
    }

    fn json_node(&self, index: usize) -> Node {
        let node = &self.nodes[index];
        let pact = match node.kind {
            Kind::Source { .. } => "Data Source",
            Kind::Sink { .. } => "Data Sink",
            _ => "Operator",
        };
        let predecessors = node.inputs.iter().map(|edge| Predecessor {
            id: edge.tap.node + 1,
            ship_strategy: self.partitioning(index, edge).strategy,
            // Flink says so for every input.
            side: "second",
        });
        let name = node.flink_name();
        Node {
            id: index + 1,
            r#type: name.clone(),
            pact,
            contents: name,
            parallelism: self.parallelism_of(index),
            predecessors: predecessors.collect(),
        }
    }
}

impl super::Node {
    pub(super) fn flink_name(&self) -> String {
        let prefix = match self.kind {
            Kind::Source { .. } => "Source: ",
            Kind::Sink { .. } => "Sink: ",
            Kind::Variable(_) => "Broadcast Variable: ",
            _ => "",
        };
        format!("{prefix}{}", self.name)
    }
}
