//! Paths with wildcards.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use glob::{MatchOptions, Pattern};
use walkdir::WalkDir;

use super::input::{is_hidden, unreadable};
use crate::{Error, ErrorKind, local_path};

const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: false,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// The paths, with each pattern replaced by what matches it. A path that exists is no pattern.
pub(super) fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut all = Vec::new();
    for path in paths {
        let path = local_path(path)?;
        if path.exists() || !has_wildcard(path.as_os_str()) {
            all.push(path);
        } else {
            all.extend(matches_of(&path)?);
        }
    }
    Ok(all)
}

fn has_wildcard(text: &OsStr) -> bool {
    text.to_string_lossy().contains(['*', '?', '['])
}

/// The library's own search misses names that are not UTF-8, and ignores case only beside a wildcard.
fn matches_of(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let refusal = |why: &str| {
        Error::new(ErrorKind::Invalid, format!("cannot read {}: {why}", path.display()))
    };
    let compile =
        |text: &OsStr| Pattern::new(&text.to_string_lossy()).map_err(|cause| refusal(cause.msg));
    let is_plain = |start: &&Path| start.is_dir() || !has_wildcard(start.as_os_str());
    let start = path.ancestors().find(is_plain).unwrap_or("".as_ref());
    let (root, rest) = (Path::new(".").join(start), path.strip_prefix(start).unwrap_or(path));
    let pattern = compile(rest.as_os_str())?;
    // As in a folder, hidden names are left out, unless the pattern spells their start.
    let asked =
        rest.iter().filter(|part| is_hidden(part)).map(compile).collect::<Result<Vec<_>, _>>()?;
    let is_shown = |name: &OsStr| {
        !is_hidden(name)
            || asked.iter().any(|part| part.matches_with(&name.to_string_lossy(), OPTIONS))
    };

    let depth = if rest.iter().any(|part| part == "**") { usize::MAX } else { rest.iter().count() };
    let walk = WalkDir::new(&root).min_depth(1).max_depth(depth).sort_by_file_name();
    let mut walk =
        walk.follow_links(true).into_iter().filter_entry(|own| is_shown(own.file_name()));
    let mut found = Vec::new();
    while let Some(entry) = walk.next() {
        let own = entry.as_ref().map_or_else(|error| error.path(), |entry| Some(entry.path()));
        let inner = own.and_then(|own| own.strip_prefix(&root).ok()).unwrap_or("".as_ref());
        let (is_match, inner) =
            (pattern.matches_with(&inner.to_string_lossy(), OPTIONS), inner.to_owned());
        match entry {
            Ok(entry) if is_match => {
                found.push(start.join(inner));
                if entry.file_type().is_dir() {
                    walk.skip_current_dir();
                }
            }
            Ok(_) => {}
            // A link that leads nowhere matters only if it is asked for.
            Err(_) if !is_match && !start.join(&inner).exists() => {}
            Err(error) => return Err(unreadable(&root, error)),
        }
    }
    if found.is_empty() { Err(refusal("nothing matches it")) } else { Ok(found) }
}
