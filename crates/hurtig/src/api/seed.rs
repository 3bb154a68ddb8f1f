//! Jobs that fill operators with state for another job. `savepoint::SavepointWriter` runs them.

use std::{collections::BTreeSet, path::Path};

use super::{
    Environment, Stream,
    plan::{Kind, Node, Plan},
    run::check_writable,
};
use crate::basics::error::{Error, ErrorKind};

impl<T> Stream<T> {
    #[track_caller]
    pub(crate) fn mark_as_seeded(self) -> Self {
        if let Some(node) = self.inlet.producer("seed") {
            self.inlet.plan.borrow_mut().seeded.push(node);
        }
        self
    }
}

impl Plan {
    pub(super) fn check_seeded(&self) -> Result<(), Error> {
        match self.seeded.first().filter(|_| !self.is_seeding) {
            Some(&node) => Err(Error::invalid(format!(
                "`{}` is seeded, so run the job with `SavepointWriter::write`",
                self.nodes[node].name
            ))),
            None => Ok(()),
        }
    }
}

impl Node {
    fn can_be_seeded(&self) -> bool {
        matches!(self.kind, Kind::Stateless | Kind::Stateful | Kind::Timed { .. })
    }
}

impl Environment {
    /// Checks that the job can write a savepoint into `folder`, and returns the identities of the
    /// operators that will be in it.
    pub(crate) fn seeded(&self, folder: &Path) -> Result<BTreeSet<String>, Error> {
        self.plan.borrow_mut().is_seeding = true;
        self.complete_plan();
        let plan = self.plan.borrow();
        let seeded = || plan.seeded.iter().map(|&node| &plan.nodes[node]);
        let problem = if let Some(mistake) = &plan.mistake {
            mistake.to_string()
        } else if plan.seeded.is_empty() {
            "the job seeds nothing; end the stream of an operator that has state with `seed`".into()
        } else if let Some(node) = seeded().find(|node| !node.can_be_seeded()) {
            format!(
                "`{}` cannot be seeded; call `seed` right after a function with state",
                node.name
            )
        } else if let Some(source) = plan.nodes.iter().find(|node| node.is_endless_source()) {
            format!("the savepoint would never be written, because `{}` may never end", source.name)
        } else if plan.config.state_dir().or(plan.config.restore_path()).is_some() {
            "a job that seeds takes neither `--state-dir` nor `--from-savepoint`; to build on a \
             savepoint, use `SavepointWriter::based_on`"
                .into()
        } else if plan.processes > 1 {
            "a job that seeds runs in one process; its savepoint suits a cluster too".into()
        } else {
            plan.check()?;
            check_writable(folder, &plan.config)?;
            let identities = plan.identities();
            return Ok(plan.seeded.iter().map(|&node| identities[node].clone()).collect());
        };
        Err(Error::invalid(problem))
    }

    /// Runs the job, which takes its only checkpoint when it has finished.
    pub(crate) fn execute_seeding(self, state_dir: &Path) -> Result<(), Error> {
        self.set_setting("execution.checkpointing.dir", &state_dir.to_string_lossy())?;
        self.set_setting("execution.checkpointing.interval", "3650 d")?;
        self.set_setting("restart-strategy.type", "none")?;
        if self.execute("seed")?.is_finished() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Cancelled, "the job was stopped, so there is no savepoint"))
    }
}
