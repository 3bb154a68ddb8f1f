//! Reads checkpoints and savepoints without their job, and makes savepoints for a job to start from.
//!
//! | To | Use |
//! |---|---|
//! | see what one holds | [`Summary`] |
//! | read state as JSON | [`Savepoint::for_each`] |
//! | read state as a typed stream | [`Savepoint::values`] and the methods after it |
//! | check one | [`Verification`] |
//! | make or modify one | [`Stream::seed`](crate::Stream::seed), [`SavepointWriter`] |
//!
//! ```
//! use hurtig::{prelude::*, savepoint::{Savepoint, SavepointWriter}};
//!
//! # let folder = tempfile::tempdir()?;
//! let env = Environment::new();
//! env.from_elements([('a', 2), ('b', 5), ('a', 1)])
//!     .key_by(|&(letter, _)| letter)
//!     .map_with_state("totals", |total: &mut Option<u64>, (_, n)| *total.get_or_insert(0) += n)
//!     .seed();
//! let path = SavepointWriter::new().write(env, &folder)?;
//!
//! let env = Environment::new();
//! let totals = Savepoint::open(path)?.values::<char, u64>(&env, "totals", "state")?.collect();
//! env.execute("read")?;
//! assert_eq!(totals.take_sorted(), [('a', 3), ('b', 5)]);
//! # Ok::<(), hurtig::BoxError>(())
//! ```

mod entries;
mod scan;
mod source;
mod streams;
mod summary;
mod verify;
mod writer;

use std::{fmt, path::Path, sync::Arc};

pub use entries::{Entry, Selection};
pub use summary::{OperatorSummary, StateSummary, Summary};
pub use verify::Verification;
pub use writer::SavepointWriter;

pub use crate::state::inspect::StateKind;
use crate::{
    Config, Error, ErrorKind,
    basics::suggest::unknown_name,
    checkpoint::{Checkpoint, Folder, SavedOperator},
    storage::Location,
    store::Scratch,
};

/// How often a running job may replace its checkpoint while that is being opened.
const ATTEMPTS: usize = 20;

/// What each segment may take for its index, and again for its filter.
const LOOKUP_BYTES: usize = 1 << 20;

/// A checkpoint or savepoint that is open for reading. Nothing in it is ever changed.
///
/// It stays readable if a running job removes its files. Those in a store are fetched into the
/// temporary folder.
#[doc(alias = "SavepointReader")]
#[derive(Clone)]
pub struct Savepoint(Arc<Checkpoint>);

impl Savepoint {
    /// Opens a savepoint's folder, the newest checkpoint in a state directory, or a manifest.
    pub fn open(address: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(address, &Config::new())
    }

    /// Like [`Self::open`], with the settings for a store and for the temporary folder.
    pub fn open_with(address: impl AsRef<Path>, config: &Config) -> Result<Self, Error> {
        let mut opener = Opener::new(config);
        with_newest(address.as_ref(), config, |manifest| opener.open(manifest))
    }

    /// What it holds.
    pub fn summary(&self) -> Result<Summary, Error> {
        Summary::of(&self.0.path, &self.0.manifest)
    }

    fn operator(&self, name: &str) -> Result<&SavedOperator, Error> {
        let operators = &self.0.manifest.operators;
        let with_state = operators.iter().filter(|(_, own)| own.has_state());
        operators.get(name).ok_or_else(|| {
            unknown_name("operator with state", name, with_state.map(|(name, _)| name.as_str()))
        })
    }
}

impl fmt::Debug for Savepoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Savepoint").field(&self.0.path).finish()
    }
}

struct Opener {
    scratch: Arc<Scratch>,
    /// The last attempt. The next needs most of the files that it has fetched.
    earlier: Option<Checkpoint>,
}

impl Opener {
    fn new(config: &Config) -> Self {
        let scratch = Scratch::new(config.local_state_dir(), Some(LOOKUP_BYTES));
        Self { scratch: Arc::new(scratch), earlier: None }
    }

    fn open(&mut self, manifest: &Location) -> Result<Savepoint, Error> {
        let mut checkpoint = Checkpoint::open(manifest.clone(), &self.scratch)?;
        match checkpoint.hold(self.earlier.take()) {
            // A job removes a manifest before its segments. Any other fault shows when they are read.
            Err(error) if !is_there(manifest) => {
                self.earlier = Some(checkpoint);
                Err(error)
            }
            _ => Ok(Savepoint(Arc::new(checkpoint))),
        }
    }
}

/// Has `read` read the newest manifest at an address, and again if a job removes that meanwhile.
fn with_newest<T>(
    address: &Path,
    config: &Config,
    mut read: impl FnMut(&Location) -> Result<T, Error>,
) -> Result<T, Error> {
    let location = Location::new(address, config)?;
    for _ in 0..ATTEMPTS {
        // A listing can miss both a manifest that comes and one that goes.
        let find = || Folder::find_manifest(&location);
        let manifest = find()?.map_or_else(find, |found| Ok(Some(found)))?.ok_or_else(|| {
            Error::invalid(format!(
                "there is no checkpoint or savepoint at {location}; give a folder that has a file \
                 `checkpoint-<number>`, or that file"
            ))
        })?;
        match read(&manifest) {
            Err(_) if !is_there(&manifest) => {}
            outcome => return outcome,
        }
    }
    let problem = format!("a job replaces the checkpoints in {location} before they can be read");
    Err(Error::new(ErrorKind::Io, format!("{problem}; take a savepoint, and read that")))
}

fn is_there(manifest: &Location) -> bool {
    !matches!(manifest.file(), Ok(None))
}
