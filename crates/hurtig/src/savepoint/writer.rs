//! Makes a savepoint from a bounded job.
//!
//! The job runs with a temporary state directory, so it ends with an ordinary checkpoint. The
//! savepoint is the seeded operators of that, and all others of the base. What the base has for the
//! seeded ones is the job's first checkpoint, so a restore's checks and versions apply to them.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::Savepoint;
use crate::{
    CheckpointId, Environment, Error, ErrorKind, Stream, Timestamp,
    basics::{ids::random, suggest::unknown_name, time::NO_TIME},
    checkpoint::{Folder, Manifest, SavedInstance, SavedOperator, Sharing},
    storage::Location,
    store::{Layer, Scratch},
};

impl<T: Send + 'static> Stream<T> {
    /// Has a [`SavepointWriter`] save the state of the operator that made this stream, for another
    /// job's operator of the same name. The records are dropped.
    ///
    /// Time stands still for the operator: it sees no watermark, no timer or window fires, and
    /// `finish` does not run.
    #[doc(alias = "bootstrapWith", alias = "withOperator")]
    #[track_caller]
    pub fn seed(self) {
        self.mark_as_seeded().discard();
    }
}

/// Runs a bounded job, and writes a savepoint of the operators that it [seeds](Stream::seed).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SavepointWriter {
    base: Option<Savepoint>,
    removed: BTreeSet<String>,
    amended: BTreeSet<String>,
}

impl SavepointWriter {
    /// For a savepoint with nothing else in it. A job that starts from that reads its sources from
    /// their start.
    pub fn new() -> Self {
        Self::default()
    }

    /// For a copy of `base`, with its sources' positions and its accumulators.
    ///
    /// A seeded operator that is in it starts empty, and takes its place and its watermark. It must
    /// declare the same states, so that none is lost by oversight.
    #[doc(alias = "fromExistingSavepoint")]
    pub fn based_on(base: &Savepoint) -> Self {
        Self { base: Some(base.clone()), ..Self::default() }
    }

    /// Leaves out all that the base has for an operator. One that is seeded under the same name may
    /// then have any states.
    #[doc(alias = "removeOperator")]
    pub fn without(mut self, operator: &str) -> Self {
        self.removed.insert(operator.to_owned());
        self
    }

    /// Has a seeded operator start with what the base has for it, so that it need only be sent
    /// what is to change.
    pub fn amending(mut self, operator: &str) -> Self {
        self.amended.insert(operator.to_owned());
        self
    }

    /// Runs the job in this process, and returns the path of a new savepoint inside `folder`.
    /// That needs no file of the base.
    pub fn write(self, env: Environment, folder: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let (config, seeded) = (env.config(), env.seeded(folder.as_ref())?);
        self.check(&seeded)?;
        let scratch = Scratch::new(config.local_state_dir(), None);
        let state_dir = std::path::absolute(scratch.path()?.join("state"))
            .map_err(|cause| Error::io("cannot find the temporary folder", cause))?;
        let has_start = self.write_start(&seeded, &state_dir)?;
        env.execute_seeding(&state_dir).map_err(|error| match error.operator() {
            Some(name) if has_start.contains(name) && error.kind() == ErrorKind::Invalid => {
                let remedy =
                    format!("to give it other states than the base has, use `without({name:?})`");
                error.with_note(remedy)
            }
            _ => error,
        })?;

        let own = Savepoint::open_with(&state_dir, &config)?;
        let (mut manifest, mut layers) = match &self.base {
            Some(base) => {
                base.copy(|name| !seeded.contains(name) && !self.removed.contains(name))?
            }
            None => own.copy(|_| false).map(|(own, layers)| {
                (Manifest { accumulators: Default::default(), ..own }, layers)
            })?,
        };
        let (Manifest { mut operators, shapes, processing_time, .. }, new_layers) =
            own.copy(|name| seeded.contains(name))?;
        for name in seeded {
            let mut operator =
                operators.remove(&name).filter(SavedOperator::has_state).ok_or_else(|| {
                    let remedy = "call `seed` right after an operator that has";
                    Error::invalid(format!("`{name}` is seeded, but has no state; {remedy}"))
                })?;
            // Its input has ended, which that of the job that takes it over has not.
            operator.instances.iter_mut().for_each(|own| own.input_watermarks = [NO_TIME; 2]);
            self.keep_time(&name, &mut operator);
            manifest.operators.insert(name, operator);
        }
        layers.extend(new_layers);
        manifest.shapes.extend(shapes);
        (manifest.processing_time, manifest.is_savepoint) = (processing_time, true);

        let target = Location::new(folder, &config)?.join(&manifest.savepoint_name());
        publish(target.clone(), Sharing::Copy, manifest, &layers)
            .inspect_err(|_| drop(target.remove_folder()))
    }

    /// Gives a seeded operator the base's watermark. Until its inputs had told it that again, late
    /// records would pass, and fire windows a second time.
    fn keep_time(&self, name: &str, seeded: &mut SavedOperator) {
        let base = self.base.as_ref().filter(|_| !self.removed.contains(name));
        let old = base.and_then(|base| base.0.manifest.operators.get(name));
        let running = old.iter().flat_map(|old| &old.instances).filter(|own| !own.is_finished);
        let times = running.map(|own| own.watermark).filter(|&time| time < Timestamp::MAX);
        let watermark = times.max().unwrap_or(NO_TIME);
        for instance in seeded.instances.iter_mut().filter(|own| own.watermark < watermark) {
            // Timers that it has passed may have been seeded.
            (instance.watermark, instance.is_firing) = (watermark, true);
        }
    }

    fn check(&self, seeded: &BTreeSet<String>) -> Result<(), Error> {
        for name in self.removed.iter().chain(&self.amended) {
            let no_base = || Error::invalid(format!("there is no base that could have `{name}`"));
            self.base.as_ref().ok_or_else(no_base)?.operator(name)?;
        }
        if let Some(name) = self.amended.intersection(&self.removed).next() {
            return Err(Error::invalid(format!("`{name}` is both left out and amended")));
        }
        self.amended.difference(seeded).next().map_or(Ok(()), |name| {
            Err(unknown_name("seeded operator", name, seeded.iter().map(String::as_str)))
        })
    }

    /// Returns the operators that the job finds in its state directory.
    fn write_start(&self, seeded: &BTreeSet<String>, to: &Path) -> Result<BTreeSet<String>, Error> {
        let Some(base) = &self.base else { return Ok(BTreeSet::new()) };
        let (mut manifest, layers) = base.copy(|name| self.amended.contains(name))?;
        for instance in manifest.operators.values_mut().flat_map(|own| &mut own.instances) {
            // Timers that were due must wait, and fire when the next job hears of the time again.
            if instance.is_finished || instance.is_firing {
                (instance.watermark, instance.is_finished, instance.is_firing) =
                    (NO_TIME, false, false);
            }
        }
        for name in seeded.difference(&self.removed) {
            if let Some(SavedOperator { states, .. }) = base.0.manifest.operators.get(name) {
                manifest.operators.entry(name.clone()).or_insert_with(|| SavedOperator {
                    states: states.clone(),
                    instances: vec![SavedInstance::default()],
                    ..SavedOperator::default()
                });
            }
        }
        let names: BTreeSet<_> = manifest.operators.keys().cloned().collect();
        if !names.is_empty() {
            (manifest.checkpoint, manifest.is_savepoint) = (CheckpointId::FIRST, false);
            manifest.accumulators.clear();
            publish(Location::local(to), Sharing::Volatile, manifest, &layers)?;
        }
        Ok(names)
    }
}

impl Savepoint {
    /// A manifest with some of the operators, and the layers that those need.
    fn copy(&self, keeps: impl Fn(&str) -> bool) -> Result<(Manifest, Vec<Layer>), Error> {
        let mut manifest = Manifest { nonce: random(), ..self.0.manifest.clone() };
        manifest.operators.retain(|name, _| keeps(name));
        let layers = manifest.operators.values().flat_map(SavedOperator::layers);
        let layers = layers.map(|layer| self.0.segment(layer.segment)).collect::<Result<_, _>>()?;
        Ok((manifest, layers))
    }
}

fn publish(
    folder: Location,
    sharing: Sharing,
    mut manifest: Manifest,
    layers: &[Layer],
) -> Result<PathBuf, Error> {
    let mut folder = Folder::claim(folder, sharing)?;
    let draft = folder.draft((&mut manifest, layers), folder.destination()?, || Ok(Vec::new()))?;
    folder.publish(draft).map(|()| folder.location().address().to_owned())
}
