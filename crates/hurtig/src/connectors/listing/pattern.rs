//! Paths with wildcards.
//!
//! The library's own search misses names that are not UTF-8, and ignores case only beside a wildcard.

use std::{ffi::OsStr, iter, path::Path};

use glob::{MatchOptions, Pattern};
use walkdir::WalkDir;

use super::{cannot_read, is_hidden, unreadable, unwalkable};
use crate::{
    Error,
    storage::{File, Location},
};

const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: false,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

pub(super) struct Wildcards {
    /// The folder that the pattern is relative to.
    start: Location,
    pattern: Pattern,
    /// Its first part, if that may leave out much of a store.
    first: Option<Pattern>,
    /// As in a folder, hidden names are left out, unless a part of the pattern spells their start.
    hidden_parts: Vec<Pattern>,
    depth: usize,
}

impl Wildcards {
    pub(super) fn of(path: &Location) -> Result<Self, Error> {
        let compile = |text: &OsStr| {
            Pattern::new(&text.to_string_lossy()).map_err(|cause| cannot_read(path, cause.msg))
        };
        let is_plain = |start: &Location| {
            start.as_local().is_some_and(Path::is_dir) || !has_wildcard(start.address().as_os_str())
        };
        let start = iter::successors(path.parent(), Location::parent).find(is_plain);
        let start = start.unwrap_or(Location::local(""));
        let rest = path.address().strip_prefix(start.address()).unwrap_or(path.address());
        // One listing of everything takes fewer requests than one for each folder.
        let takes_all = |first: &OsStr| first == "**" || first == "*" && first != rest;
        Ok(Self {
            pattern: compile(rest.as_os_str())?,
            first: rest
                .iter()
                .next()
                .filter(|own| !takes_all(own))
                .and_then(|own| compile(own).ok()),
            hidden_parts: rest
                .iter()
                .filter(|part| is_hidden(part))
                .map(compile)
                .collect::<Result<_, _>>()?,
            depth: if rest.iter().any(|part| part == "**") {
                usize::MAX
            } else {
                rest.iter().count()
            },
            start,
        })
    }

    fn matches(&self, inner: &Path) -> bool {
        self.pattern.matches_with(&inner.to_string_lossy(), OPTIONS)
    }

    fn shows(&self, name: &OsStr) -> bool {
        let is_asked = |part: &Pattern| part.matches_with(&name.to_string_lossy(), OPTIONS);
        !is_hidden(name) || self.hidden_parts.iter().any(is_asked)
    }

    /// The files and folders that match.
    pub(super) fn local_matches(&self) -> Result<Vec<Location>, Error> {
        let start = self.start.address();
        let root = Path::new(".").join(start);
        let walk = WalkDir::new(&root).min_depth(1).max_depth(self.depth).sort_by_file_name();
        let mut walk =
            walk.follow_links(true).into_iter().filter_entry(|own| self.shows(own.file_name()));
        let mut found = Vec::new();
        while let Some(entry) = walk.next() {
            let own = entry.as_ref().map_or_else(|error| error.path(), |entry| Some(entry.path()));
            let inner = own.and_then(|own| own.strip_prefix(&root).ok()).unwrap_or("".as_ref());
            let (is_match, path) = (self.matches(inner), start.join(inner));
            match entry {
                Ok(entry) if is_match => {
                    found.push(Location::local(path));
                    if entry.file_type().is_dir() {
                        walk.skip_current_dir();
                    }
                }
                Ok(_) => {}
                // A link that leads nowhere matters only if it is asked for.
                Err(_) if !is_match && !path.exists() => {}
                Err(error) => return Err(unwalkable(&root, error)),
            }
        }
        Ok(found)
    }

    /// The files that match, or are in a folder that does.
    pub(super) fn remote_matches(&self) -> Result<Vec<File>, Error> {
        let files = match &self.first {
            Some(first) => self.start.files_of(|name| first.matches_with(name, OPTIONS)),
            None => self.start.files(),
        };
        let mut files = files.map_err(unreadable(&self.start))?;
        files.retain(|file| self.takes(file.location()));
        Ok(files)
    }

    /// Whether a file there would match, or be in a folder that does.
    pub(super) fn takes(&self, file: &Location) -> bool {
        file.address().strip_prefix(self.start.address()).is_ok_and(|inner| {
            let mut own_and_folders = inner.ancestors().take(inner.iter().count());
            inner.iter().all(|name| self.shows(name))
                && own_and_folders.any(|own| self.matches(own))
        })
    }
}

pub(super) fn has_wildcard(text: &OsStr) -> bool {
    text.to_string_lossy().contains(['*', '?', '['])
}
