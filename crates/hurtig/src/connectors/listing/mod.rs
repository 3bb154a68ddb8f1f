//! Finding the files that a source reads: those of folders and patterns, on a disk or in a store.

mod arrivals;
mod changed;
mod pattern;
mod reading;
mod watch;

use std::{
    collections::HashMap,
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

pub(super) use arrivals::Arrivals;
pub(super) use changed::{ANEW, changed, rewritten};
use pattern::Wildcards;
pub(super) use reading::Reading;
use walkdir::WalkDir;

use super::{
    errors::{cannot_read, escape_invalid, failed, invalid},
    files::is_part_of,
};
use crate::{
    Error, JobContext, Secret,
    storage::{File, Location},
};

/// Programs give a file or a folder such a name, in any case, until they have written all of it.
const UNFINISHED: [&str; 6] =
    ["._copying_", ".crdownload", ".filepart", ".part", ".partial", ".tmp"];

/// The paths of one source.
pub(super) struct Listing {
    given: Vec<Location>,
    job: String,
    is_watched: bool,
    _reading: Option<Reading>,
}

/// One file of a [`Listing`].
#[derive(Clone)]
pub(super) struct Listed {
    /// What a checkpoint knows it by. It stays the same when the source's one path is moved.
    pub(super) key: String,
    pub(super) file: File,
}

impl Listing {
    /// Returns the files that there are now, too. A watched folder may be empty, or not exist yet
    /// in a store.
    pub(super) fn prepare(
        paths: &[PathBuf],
        watch_interval: Option<Duration>,
        job: &JobContext<'_>,
    ) -> Result<(Self, Vec<Listed>), Error> {
        if watch_interval == Some(Duration::ZERO) {
            return Err(invalid("the interval of a watch must not be zero"));
        }
        let is_watched = watch_interval.is_some();
        if let Some(pipe) = paths.iter().find(|path| is_watched && is_pipe(path)) {
            let remedy = "save its contents in a file, or read it without a watch";
            let problem = format!("cannot watch {}: it is a pipe or a device", pipe.display());
            return Err(invalid(format!("{problem}; {remedy}")));
        }
        let locate = |path: &Path| Location::new(path, job.config());
        let given = paths.iter().map(|path| locate(path)).collect::<Result<_, _>>()?;
        let mut own = Self { given, job: job.job_id().to_string(), is_watched, _reading: None };
        let found = own.find()?;
        own._reading = Some(Reading::announce(job.job_id(), found.iter().map(|(root, _)| root)));
        for folder in [job.config().state_dir(), job.config().savepoint_dir()].into_iter().flatten()
        {
            // In a store, no pattern has matched a folder that is still empty.
            let state = locate(folder)?;
            let takes_state = |path: &Location| {
                path.is_remote()
                    && pattern::has_wildcard(path.address().as_os_str())
                    && Wildcards::of(path).is_ok_and(|own| own.takes(&state))
            };
            if Reading::lists(job.job_id(), &state) || own.given.iter().any(takes_state) {
                let problem =
                    format!("{} is inside the input; keep state elsewhere", folder.display());
                return Err(invalid(problem));
            }
        }
        for (root, _) in found.iter().filter(|(_, files)| files.is_empty() && !is_watched) {
            tracing::warn!("there are no files to read in {root}");
        }
        let files = own.with_keys(found);
        // A store has no empty folders, so nothing else would show a slip in the address.
        for path in own.given.iter().filter(|own| is_watched && own.is_remote() && files.is_empty())
        {
            tracing::warn!("there are no files to read in {path} yet");
        }
        Ok((own, files))
    }

    /// The files that there are now, in the order of their names within each path.
    pub(super) fn files(&self) -> Result<Vec<Listed>, Error> {
        self.find().map(|found| self.with_keys(found))
    }

    /// Whether an attempt needs a listing of its own. An object that has been replaced since the
    /// first could never be read.
    pub(super) fn is_stale_in(&self, attempt: u32) -> bool {
        self.is_watched || attempt > 0 && self.given.iter().all(Location::is_remote)
    }

    /// Each path, or each match of a pattern, and its files. A path that exists is no pattern.
    fn find(&self) -> Result<Vec<(Location, Vec<File>)>, Error> {
        let mut found = Vec::new();
        for path in &self.given {
            let exists = || path.exists().map_err(unreadable(path));
            if !pattern::has_wildcard(path.address().as_os_str()) || exists()? {
                let files = self.files_under(path)?;
                if files.is_empty() && !self.is_watched && !exists()? {
                    return Err(unreadable(path)(io::Error::new(
                        io::ErrorKind::NotFound,
                        "nothing is there",
                    )));
                }
                found.push((path.clone(), files));
                continue;
            }
            let (wildcards, before) = (Wildcards::of(path)?, found.len());
            if path.is_remote() {
                let files = wildcards.remote_matches()?.into_iter();
                found.extend(files.map(|file| (file.location().clone(), vec![file])));
            } else {
                for root in wildcards.local_matches()? {
                    found.push((root.clone(), self.local_files(root.address(), true)?));
                }
            }
            if found.len() == before && !self.is_watched {
                return Err(cannot_read(path, "nothing matches it"));
            }
        }
        Ok(found)
    }

    fn files_under(&self, root: &Location) -> Result<Vec<File>, Error> {
        if let Some(path) = root.as_local() {
            return self.local_files(path, false);
        }
        let mut files = root.files().map_err(unreadable(root))?;
        if files.is_empty() {
            return Ok(Vec::from_iter(root.file().map_err(unreadable(root))?));
        }
        files.retain(|file| !inner_path(file, root).iter().any(is_hidden));
        Ok(files)
    }

    fn local_files(&self, root: &Path, is_match: bool) -> Result<Vec<File>, Error> {
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        let is_hidden = |path: &Path| path != root && path.file_name().is_some_and(is_hidden);
        // Others add and remove files while a watched folder is listed.
        let has_gone = |error: &walkdir::Error| {
            let is_missing =
                error.io_error().is_some_and(|own| own.kind() == io::ErrorKind::NotFound);
            self.is_watched && is_missing && (is_match || error.depth() > 0)
        };
        let mut files = Vec::new();
        for entry in walk.filter_entry(|entry| !is_hidden(entry.path())) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                Ok((metadata, _)) if metadata.is_dir() => {}
                Ok((metadata, path)) => files.push(File::local(path, &metadata)),
                // A link is followed before the filter sees its name.
                Err(error) if error.path().is_some_and(is_hidden) || has_gone(&error) => {}
                Err(error) => return Err(unwalkable(root, error)),
            }
        }
        Ok(files)
    }

    fn with_keys(&self, found: Vec<(Location, Vec<File>)>) -> Vec<Listed> {
        let (mut listed, mut seen) = (Vec::new(), HashMap::new());
        for (root, files) in found {
            let is_relative = matches!(&self.given[..], [only] if *only == root);
            for file in files.into_iter().filter(|file| self.is_input(file)) {
                let own =
                    if is_relative { inner_path(&file, &root) } else { file.location().address() };
                let mut key = escape_invalid(own.as_os_str().as_encoded_bytes());
                let count = seen.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1);
                if *count > 1 {
                    // No path holds a zero byte.
                    key = format!("{key}\0{count}");
                }
                listed.push(Listed { key, file });
            }
        }
        listed
    }

    fn is_input(&self, file: &File) -> bool {
        let location = file.location();
        // Some tools stand for a folder by an empty object.
        let is_marker = location.is_remote() && file.size() == 0;
        // A restored job finds its own output there, if that is inside its input.
        !(is_part_of(&self.job, location.address())
            || is_marker
            || self.is_watched && (file.is_pipe() || self.is_unfinished(location.address())))
    }

    /// The names that the user has spelt out do not count.
    fn is_unfinished(&self, path: &Path) -> bool {
        let shared =
            |own: &Location| own.address().iter().zip(path).take_while(|(a, b)| a == b).count();
        path.iter().skip(self.given.iter().map(shared).max().unwrap_or(0)).any(|name| {
            let name = name.as_encoded_bytes().to_ascii_lowercase();
            UNFINISHED.iter().any(|end| name.ends_with(end.as_bytes()))
        })
    }
}

/// What a source of these paths is called, unless it is given a name.
pub(super) fn name_of(paths: &[PathBuf]) -> String {
    match paths {
        [only] => Secret::hide_in(&only.to_string_lossy()).into_owned(),
        all => format!("{} paths", all.len()),
    }
}

/// Whether the path is that of a named pipe or a device.
pub(super) fn is_pipe(path: &Path) -> bool {
    let file = crate::local_path(path).ok().and_then(|path| Location::local(path).file().ok()?);
    file.is_some_and(|file| file.is_pipe())
}

fn inner_path<'a>(file: &'a File, root: &Location) -> &'a Path {
    let path = file.location().address();
    path.strip_prefix(root.address()).unwrap_or(path)
}

pub(super) fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'.' | b'_', ..])
}

fn unreadable(path: &Location) -> impl FnOnce(io::Error) -> Error {
    failed("read", path.address())
}

fn unwalkable(root: &Path, error: walkdir::Error) -> Error {
    let path = Location::local(error.path().unwrap_or(root));
    unreadable(&path)(
        error.into_io_error().unwrap_or(io::Error::other("the link leads in a circle")),
    )
}
