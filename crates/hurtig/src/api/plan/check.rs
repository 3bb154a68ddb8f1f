//! The mistakes that only the whole plan shows.

use std::collections::{HashMap, HashSet};

use super::{Kind, Plan, mistake_at};
use crate::basics::error::Error;

/// The runtime numbers stages with 16 bits.
const MAX_OPERATORS: usize = 10_000;

impl Plan {
    pub(in crate::api) fn check(&self) -> Result<(), Error> {
        if let Some(mistake) = &self.mistake {
            return Err(Error::invalid(mistake));
        }
        if !self.nodes.iter().any(super::Node::is_sink) {
            return Err(Error::invalid(
                "the job has no sink, so it would produce nothing; end a stream with `print`, \
                 `sink_to`, `collect` or `discard`",
            ));
        }
        if self.nodes.len() > MAX_OPERATORS {
            return Err(Error::invalid(format!(
                "a job can have at most {MAX_OPERATORS} operators"
            )));
        }
        self.check_mode()?;
        self.check_seeded()?;
        self.check_names()?;
        self.check_migrations()?;
        self.check_variables()?;
        self.check_bounded()?;
        self.check_time()?;
        self.check_async()?;
        self.check_codecs()?;
        self.check_fan_out()
    }

    fn check_mode(&self) -> Result<(), Error> {
        let endless = self.nodes.iter().find(|node| node.is_endless_source());
        let Some(source) = endless.filter(|_| self.is_batch()) else { return Ok(()) };
        let problem = format!(
            "batch mode needs bounded input, but `{}` may never end; set `execution.runtime-mode` \
             to `streaming` or `automatic`",
            source.name
        );
        Err(mistake_at(source.written_at, problem))
    }

    fn check_names(&self) -> Result<(), Error> {
        let mut first_use = HashMap::new();
        for node in self.nodes.iter().filter(|node| node.is_stateful()) {
            if let Some(first) = first_use.insert(&node.name, node.written_at) {
                let problem = format!(
                    "the stateful operator on line {} is already named `{}`; the name identifies \
                     its state, so choose another",
                    first.line(),
                    node.name
                );
                return Err(mistake_at(node.written_at, problem));
            }
        }
        Ok(())
    }

    fn check_variables(&self) -> Result<(), Error> {
        for (index, variable) in self.nodes.iter().enumerate() {
            let Kind::Variable(_) = variable.kind else { continue };
            let mut feeders = self.nodes.iter().zip(self.feeding([index]));
            if let Some((source, _)) =
                feeders.find(|(node, feeds)| *feeds && node.is_endless_source())
            {
                let problem = format!(
                    "broadcast variable `{}` would never be complete, because `{}` may never end; \
                     use `broadcast` and broadcast state",
                    variable.name, source.name
                );
                return Err(mistake_at(variable.written_at, problem));
            }
        }
        Ok(())
    }

    /// A stream is moved into its consumer, but a side output can be asked for twice.
    fn check_fan_out(&self) -> Result<(), Error> {
        let mut seen = HashSet::new();
        for node in &self.nodes {
            for tap in node.inputs.iter().map(|edge| &edge.tap) {
                let again = !seen.insert((tap.node, tap.side_output.map(|ticket| ticket.index)));
                if again && !self.cloners.contains_key(&tap.record_type) {
                    let problem =
                        "a side output is read twice; take it once, and `clone` the stream";
                    return Err(mistake_at(node.written_at, problem));
                }
            }
        }
        Ok(())
    }
}
