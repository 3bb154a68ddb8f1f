//! What the plan implies for a job in several processes.

use std::{fmt::Debug, path::Path};

use xxhash_rust::xxh3::xxh3_64;

use super::{Plan, mistake_at};
use crate::basics::{error::Error, placement::Placement};

impl Plan {
    pub(in crate::api) fn placement(&self) -> Placement {
        let workers = (0..self.nodes.len()).map(|node| self.parallelism_of(node)).max();
        let (processes, threads) = (self.processes, workers.unwrap_or(1).div_ceil(self.processes));
        let process = if processes > 1 { self.config.process_index() } else { 0 };
        Placement { process, processes, threads }
    }

    /// How many workers lie between two instances of a node.
    pub(in crate::api) fn stride_of(&self, node: usize, placement: Placement) -> usize {
        if self.is_replicated(node) { placement.threads } else { 1 }
    }

    pub(super) fn is_replicated(&self, node: usize) -> bool {
        self.processes > 1 && self.nodes[node].is_per_process
    }

    /// Where the parallelism changes, the API cannot always ask for a type that can be sent.
    pub(super) fn check_codecs(&self) -> Result<(), Error> {
        for (index, node) in self.nodes.iter().enumerate().filter(|_| self.processes > 1) {
            let mut moving = node.inputs.iter().filter(|edge| !self.is_forward(index, edge));
            if let Some(edge) = moving.find(|edge| !self.codecs.contains_key(&edge.tap.record_type))
            {
                let problem = format!(
                    "the records from `{}` to `{}` must move between processes; call `rescale()` \
                     between the two",
                    self.nodes[edge.tap.node].name, node.name
                );
                return Err(mistake_at(node.written_at, problem));
            }
        }
        Ok(())
    }

    /// All that the processes must agree on, as phrases for the error if they do not.
    pub(in crate::api) fn outline(&self, job_name: &str) -> Vec<String> {
        let config = &self.config;
        let mut lines = vec![
            format!("the job `{job_name}`"),
            format!("{} workers", self.parallelism),
            format!("{} state directory", config.state_dir().map_or("no", |_| "a")),
            format!("{} mode", if self.is_batch() { "batch" } else { "streaming" }),
            format!("chaining {}", if config.chaining() { "on" } else { "off" }),
            format!("job parameters with the hash {}", hash(config.job_parameters())),
            format!("a heartbeat timeout of {:?}", config.heartbeat_timeout()),
        ];
        lines.extend(self.accumulators.names().map(|name| format!("the accumulator `{name}`")));
        lines.extend(self.cache.names().map(|name| format!("the cached file `{name}`")));
        for (index, node) in self.nodes.iter().enumerate() {
            lines.push(format!("`{}` with parallelism {}", node.name, self.parallelism_of(index)));
            lines.extend(node.inputs.iter().map(|edge| {
                let (from, strategy) = (edge.tap.node, self.partitioning(index, edge).strategy);
                let (output, input) = (self.output_index(edge), edge.port);
                format!("a {strategy} edge from node {from}.{output} to `{}`.{input}", node.name)
            }));
        }
        // Only process 0 needs to know where the cached files are.
        let is_cached =
            |value| self.cache.iter().any(|(.., file)| file.original == Path::new(value));
        let flags = self.flags.iter().filter(|flag| !flag[1..].iter().any(is_cached));
        lines.extend(
            flags.map(|flag| format!("the flag `{}` with the hash {}", flag[0], hash(flag))),
        );
        lines
    }
}

/// For values that may hold passwords. It is short, so that it does not confirm a guess.
fn hash(values: &impl Debug) -> String {
    format!("{:06x}", xxh3_64(format!("{values:?}").as_bytes()) >> 40)
}
