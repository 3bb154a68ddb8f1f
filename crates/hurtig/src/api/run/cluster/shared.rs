//! Finding out whether the processes see the same files.
//!
//! A folder is shared if a file that process 0 has just put there shows. Input may be read-only, so
//! it is compared instead: by what the file system says if that proves it the same file, and by its
//! content if not.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fmt::Display,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use scopeguard::ScopeGuard;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::{
    basics::{config::Config, error::Error},
    checkpoint::Fence,
    functions::{JobInfo, SharedPaths},
    storage::Location,
};

/// What process 0 sees.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Probe {
    /// The state directory, and something of process 0's in it.
    lease: Option<(OsString, String)>,
    /// The name of the file in each folder.
    marker: String,
    files: Vec<(OsString, Stat)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Stat {
    size: u64,
    inode: u64,
    changed: (i64, i64),
}

/// For each file that may be another, its index and the hash of its content.
pub(super) type Doubts = Vec<(usize, u128)>;

/// Dropping it removes the files.
pub(super) type Markers = ScopeGuard<Vec<Location>, fn(Vec<Location>)>;

impl Probe {
    pub(super) fn of(
        paths: &SharedPaths,
        fence: &Fence,
        job: &JobInfo,
    ) -> Result<(Self, Markers), Error> {
        let marker = format!(".shared-{:016x}", job.attempt_id);
        let remove = |all: Vec<Location>| all.iter().for_each(|own| drop(own.remove_file()));
        let mut markers: Markers = scopeguard::guard(Vec::new(), remove);
        for folder in &paths.folders {
            let folder = Location::new(folder, &job.config)?;
            markers.push(folder.join(&marker));
            let written = folder.join(&marker).write(b"");
            written.map_err(|cause| Error::io(format!("cannot write to {folder}"), cause))?;
        }
        let describe =
            |path: &PathBuf| Ok((path.into(), Stat::of(path).map_err(unreadable(path))?));
        let files = paths.files.iter().map(describe).collect::<Result<_, Error>>()?;
        let lease = fence.token().map(|(folder, token)| (folder.address().into(), token));
        Ok((Self { lease, marker, files }, markers))
    }

    /// Segments are written by process 0's path, so that must lead there too.
    pub(super) fn check_state_dir(&self, config: &Config) -> Result<(), Error> {
        let Some((own, (theirs, token))) = config.state_dir().zip(self.lease.as_ref()) else {
            return Ok(());
        };
        for folder in [own, theirs.as_ref()] {
            if !sees(folder, token, config)? {
                return Err(not_shared(format_args!("the state directory {}", folder.display())));
            }
        }
        Ok(())
    }

    pub(super) fn check(&self, own: &SharedPaths, config: &Config) -> Result<Doubts, Error> {
        for folder in &own.folders {
            if !sees(folder, &self.marker, config)? {
                return Err(not_shared(folder.display()));
            }
        }
        let mut doubts = Vec::new();
        for (index, (path, theirs)) in self.files.iter().enumerate() {
            let path = Path::new(path);
            let unshared = |cause| not_shared(path.display()).caused_by(cause);
            if Stat::of(path).map_err(unshared)? != *theirs {
                doubts.push((index, hash(path, theirs.size).map_err(unshared)?));
            }
        }
        Ok(doubts)
    }

    /// Takes the doubts of each process.
    pub(super) fn settle(&self, all: impl Iterator<Item = (usize, Doubts)>) -> Result<(), Error> {
        let mut hashes = BTreeMap::new();
        for (process, doubts) in all {
            for (index, theirs) in doubts {
                let (path, size) = (Path::new(&self.files[index].0), self.files[index].1.size);
                let own = hashes.remove(&index).map_or_else(|| hash(path, size), Ok);
                if *hashes.entry(index).or_insert(own.map_err(unreadable(path))?) != theirs {
                    return Err(not_shared(path.display())
                        .with_note(format!("it differs in process {process}")));
                }
            }
        }
        Ok(())
    }
}

impl Stat {
    fn of(path: &Path) -> io::Result<Self> {
        let own = fs::metadata(path)?;
        Ok(Self { size: own.len(), inode: own.ino(), changed: (own.ctime(), own.ctime_nsec()) })
    }
}

/// Of the first `size` bytes, since the file may be growing.
fn hash(path: &Path, size: u64) -> io::Result<u128> {
    let mut hasher = Xxh3::new();
    io::copy(
        &mut io::BufReader::with_capacity(1 << 16, File::open(path)?.take(size)),
        &mut hasher,
    )?;
    Ok(hasher.digest128())
}

pub(super) fn not_shared(what: impl Display) -> Error {
    Error::invalid(format!(
        "{what} is not shared with process 0, as it must be, at the same path on every host"
    ))
}

/// Whether this process sees what process 0 has put into a folder.
fn sees(folder: &Path, name: &str, config: &Config) -> Result<bool, Error> {
    let own = Location::new(folder, config)?.join(name);
    match own.exists() {
        Err(cause) if own.is_remote() => Err(unreadable(folder)(cause)),
        exists => Ok(exists.unwrap_or(false)),
    }
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::io(format!("cannot read {}", path.display()), cause)
}
