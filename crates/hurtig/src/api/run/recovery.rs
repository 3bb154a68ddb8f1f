//! What an attempt starts from.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    api::plan::{Node, Plan},
    basics::{
        config::{Config, StateBackend},
        error::Error,
        ids::{CheckpointId, JobId},
        path::local_path,
    },
    checkpoint::{Checkpoint, Folder, Manifest, SavedOperator},
    state::LEAVE_BEHIND,
    storage::Location,
    store::Scratch,
};

pub(super) struct Start {
    pub(super) job: JobId,
    pub(super) checkpoint: Option<Arc<Checkpoint>>,
    /// The nonce of the savepoint that the job was last started from.
    pub(super) origin: Option<u64>,
    pub(super) scratch: Arc<Scratch>,
}

/// Where an attempt keeps its segments.
pub(super) struct Workspace {
    scratch: Arc<Scratch>,
    /// In a cluster, each process verifies only what its instances open.
    takes_all: bool,
}

impl Workspace {
    /// The disk backend reads them all the time, so it wants a local disk. The memory backend only
    /// writes them for checkpoints, which can link to them if they are in the same place.
    /// But in a shared one, a process could take another machine's folder for abandoned.
    pub(super) fn of(plan: &Plan) -> Self {
        match (plan.config.state_backend(), plan.config.state_dir().map(local_path)) {
            _ if plan.processes > 1 => Self { takes_all: false, ..Self::local(&plan.config) },
            (StateBackend::Memory, Some(Ok(folder))) => {
                Self { scratch: Arc::new(Scratch::new(folder, None)), takes_all: true }
            }
            _ => Self::local(&plan.config),
        }
    }

    pub(super) fn into_scratch(self) -> Arc<Scratch> {
        self.scratch
    }

    pub(super) fn local(config: &Config) -> Self {
        let folder = config.local_state_dir();
        let scratch = match config.state_backend() {
            StateBackend::Disk => Scratch::for_look_ups(folder, config.managed_memory() as usize),
            StateBackend::Memory => Scratch::new(folder, None),
        };
        Self { scratch: Arc::new(scratch), takes_all: true }
    }
}

impl Start {
    /// `latest` is the newest manifest in the state directory. It wins over a savepoint that it has
    /// grown from, so that the same command resumes a job. There is no falling back on an older one:
    /// output may have been committed past it.
    pub(super) fn choose(
        latest: Option<Location>,
        savepoint: Option<Location>,
        workspace: Workspace,
    ) -> Result<Self, Error> {
        let own = latest.as_ref().map(Manifest::read).transpose()?;
        if let Some(path) =
            latest.as_ref().filter(|_| own.as_ref().is_some_and(|own| own.is_savepoint))
        {
            return Err(Error::invalid(format!(
                "{path} is of a savepoint, which a state directory would replace; start from it with \
                 `--from-savepoint`"
            )));
        }
        let Some(savepoint) = savepoint else { return Self::open(latest, workspace) };
        let path = Folder::find_manifest(&savepoint)?.ok_or_else(|| {
            let remedy = "give the folder of one savepoint, which has a file `checkpoint-<number>`";
            Error::invalid(format!("{savepoint} holds no complete savepoint; {remedy}"))
        })?;
        let nonce = Manifest::read(&path)?.nonce;
        if let Some((latest, own)) = latest.as_ref().zip(own)
            && own.nonce != nonce
            && own.origin != Some(nonce)
        {
            return Err(Error::invalid(format!(
                "cannot start from {savepoint}: {latest} does not stem from it, or has gone past it; \
                 to go on from that, leave out `--from-savepoint`, or else give an empty state directory"
            )));
        }
        Ok(Self { origin: Some(nonce), ..Self::open(latest.or(Some(path)), workspace)? })
    }

    pub(super) fn open(
        manifest: Option<Location>,
        Workspace { scratch, takes_all }: Workspace,
    ) -> Result<Self, Error> {
        let checkpoint =
            manifest.map(|path| Checkpoint::open(path, &scratch).map(Arc::new)).transpose()?;
        checkpoint.iter().filter(|_| takes_all).try_for_each(|checkpoint| checkpoint.verify())?;
        let manifest = checkpoint.as_ref().map(|checkpoint| &checkpoint.manifest);
        if let Some(Checkpoint { path, manifest, .. }) = checkpoint.as_deref() {
            if manifest.is_finished() {
                warn_of_finished(path);
            } else {
                tracing::info!("restoring {path}");
            }
        }
        let job = manifest.map_or_else(JobId::fresh, |manifest| manifest.job);
        Ok(Self { job, origin: manifest.and_then(|manifest| manifest.origin), checkpoint, scratch })
    }

    pub(super) fn saved(&self, identity: &str) -> Option<(CheckpointId, &SavedOperator)> {
        let manifest = &self.checkpoint.as_ref()?.manifest;
        Some((manifest.checkpoint, manifest.operators.get(identity)?))
    }

    /// Checks that the job has every operator and accumulator that has state. Each operator checks
    /// its own states when it has opened.
    pub(super) fn check_claimed(&self, plan: &Plan) -> Result<(), Error> {
        let Some(Checkpoint { path, manifest, .. }) = self.checkpoint.as_deref() else {
            return Ok(());
        };
        let identities: BTreeSet<_> = plan.identities().into_iter().collect();
        check_namesakes(manifest, plan)?;
        let operators = manifest
            .operators
            .iter()
            .filter(|(name, own)| own.has_state() && !identities.contains(*name));
        let accumulators = manifest
            .accumulators
            .keys()
            .filter(|name| plan.accumulators.names().all(|own| own != *name));
        let unclaimed: Vec<_> = operators
            .map(|(name, _)| format!("operator `{name}`"))
            .chain(accumulators.map(|name| format!("accumulator `{name}`")))
            .collect();
        let problem =
            format!("{path} has state of {}, which the job lacks", unclaimed.join(" and "));
        if unclaimed.is_empty() {
            Ok(())
        } else if plan.config.ignores_unclaimed_state() {
            tracing::warn!("{problem}; it is left behind");
            Ok(())
        } else {
            Err(Error::invalid(format!("{problem}; use the same names and inputs, {LEAVE_BEHIND}")))
        }
    }
}

pub(super) fn warn_of_finished(manifest: &Location) {
    let remedy = "to run it anew, start it from nothing";
    tracing::warn!("the job had finished at {manifest}, so it reads no more; {remedy}");
}

/// Sources and sinks that share a name are told apart by their order, which one more or one less
/// would shift.
fn check_namesakes(manifest: &Manifest, plan: &Plan) -> Result<(), Error> {
    let ends = || plan.nodes.iter().filter(|node| !node.is_function());
    for Node { name, .. } in ends() {
        let group =
            [name.clone()].into_iter().chain((2..).map(|number| format!("{name}#{number}")));
        let saved: Vec<_> = group.map_while(|name| manifest.operators.get(&name)).collect();
        let count = ends().filter(|other| other.name == *name).count();
        if count != saved.len() && saved.iter().any(|own| own.has_state()) {
            return Err(Error::invalid(format!(
                "the checkpoint has {} operators named `{name}`, and the job {count}, so their states \
                 cannot be told apart; keep the old ones, and give a new one a name of its own",
                saved.len()
            )));
        }
    }
    Ok(())
}
