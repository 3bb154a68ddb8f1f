//! Where a new project gets hurtig.
//!
//! By default that is where this command came from, so the two match. A registry is never guessed:
//! the name may be someone else's there.

use std::{
    collections::BTreeMap,
    env, fmt, fs,
    path::{Path, PathBuf},
};

use clap::ValueHint;
use hurtig::Secret;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::{Result, failure::Exit};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
#[command(next_help_heading = "The library (by default, from where this command was installed)")]
pub(super) struct Choice {
    /// From a git repository
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url, group = "source")]
    git: Option<String>,
    /// At this commit
    #[arg(long, requires = "git", conflicts_with_all = ["path", "version"], group = "reference")]
    rev: Option<String>,
    /// At this tag
    #[arg(long, requires = "git", conflicts_with_all = ["path", "version"], group = "reference")]
    tag: Option<String>,
    /// On this branch
    #[arg(long, requires = "git", conflicts_with_all = ["path", "version"], group = "reference")]
    branch: Option<String>,
    /// From a checkout, or from the library's own folder
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath, group = "source")]
    path: Option<PathBuf>,
    /// From a registry that you have put it in, or through a [patch] of your own
    #[arg(long, group = "source")]
    version: Option<String>,
    /// That registry's name in cargo's configuration
    #[arg(long, value_name = "NAME", requires = "version", conflicts_with_all = ["git", "path"])]
    registry: Option<String>,
}

/// The keys of a dependency in `Cargo.toml`.
#[derive(Serialize)]
pub(super) struct Library(BTreeMap<&'static str, String>);

/// Cargo's record of what it has installed, as `NAME VERSION (SOURCE)`.
#[derive(Deserialize)]
struct Record {
    installs: BTreeMap<String, IgnoredAny>,
}

impl Choice {
    pub(super) fn resolve(self) -> Result<Library> {
        let Self { git, rev, tag, branch, path, version, registry } = self;
        if let Some(url) = git {
            Ok(Library::git(url)?.with("rev", rev).with("tag", tag).with("branch", branch))
        } else if let Some(path) = path {
            Library::at([path.join("crates/hurtig"), path.clone()]).ok_or_else(|| {
                Exit::Misuse.because(format!(
                    "`{}` is neither a checkout of hurtig nor the library's folder",
                    path.display()
                ))
            })
        } else if let Some(version) = version {
            Library::version(version).map(|library| library.with("registry", registry))
        } else {
            own()
        }
    }
}

fn own() -> Result<Library> {
    let source = installed_from().unwrap_or_default();
    if let Some((url, rev)) = source.strip_prefix("git+").and_then(|own| own.rsplit_once('#')) {
        let url = url.split('?').next().unwrap_or(url);
        return Ok(Library::git(url.to_owned())?.with("rev", Some(rev.to_owned())));
    }
    // The library is beside the command in a checkout, and where their packages are unpacked.
    let built = Path::new(env!("CARGO_MANIFEST_DIR"));
    let beside = ["hurtig", &format!("hurtig-{VERSION}")].map(|name| built.with_file_name(name));
    let library = Library::at(beside).filter(|_| !is_in_cargos_cache(built));
    library.ok_or_else(|| {
        Exit::Misuse.because(
            "the source that this command was built from is not at hand; say where the library is \
             with `--git URL`, `--path FOLDER` or `--version VERSION`",
        )
    })
}

fn installed_from() -> Option<String> {
    let record = env::current_exe().ok()?.parent()?.with_file_name(".crates2.json");
    let Record { installs } = serde_json::from_slice(&fs::read(record).ok()?).ok()?;
    let start = format!("{} {VERSION} (", env!("CARGO_PKG_NAME"));
    installs.keys().find_map(|id| Some(id.strip_prefix(&start)?.strip_suffix(')')?.to_owned()))
}

/// Cargo removes what it keeps there, once it has not been used for a while.
fn is_in_cargos_cache(path: &Path) -> bool {
    path.ancestors().any(|own| own.ends_with("git/checkouts") || own.ends_with("registry/src"))
}

impl Library {
    fn of(key: &'static str, value: String) -> Self {
        Self(BTreeMap::from([(key, value)]))
    }

    fn with(mut self, key: &'static str, value: Option<String>) -> Self {
        self.0.extend(value.map(|value| (key, value)));
        self
    }

    fn git(url: String) -> Result<Self> {
        let shown = Secret::hide_in(&url);
        let why = if !url.contains("://") {
            "cargo needs a URL, such as `https://host/path`, `ssh://git@host/path` or `file:///path`"
        } else if shown != url {
            "its secret would be in `Cargo.toml`; give `--git` without it, and use git's credential helper"
        } else {
            return Ok(Self::of("git", url));
        };
        Err(Exit::Misuse.because(format!("cannot use the repository `{shown}`: {why}")))
    }

    /// The first of the folders that holds the library.
    fn at(folders: [PathBuf; 2]) -> Option<Self> {
        folders.into_iter().find_map(|folder| {
            let manifest = fs::read_to_string(folder.join("Cargo.toml")).ok()?;
            let name = manifest.lines().find(|line| line.starts_with("name = "))?;
            let path = folder.canonicalize().ok()?.into_os_string().into_string().ok()?;
            (name == r#"name = "hurtig""#).then(|| Self::of("path", path))
        })
    }

    fn version(requirement: String) -> Result<Self> {
        let number = requirement.trim_start_matches(['^', '~', '=', '>', '<', ' ']);
        if !number.starts_with(|c: char| c.is_ascii_digit()) {
            let message = format!("`{requirement}` is no version; write one such as `{VERSION}`");
            return Err(Exit::Misuse.because(message));
        }
        Ok(Self::of("version", requirement))
    }
}

/// An inline table of TOML, whose strings take JSON's escapes, and must have one for DEL too.
impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pair = |(key, text): (_, &String)| format!("{key} = {}", serde_json::json!(text));
        let pairs = Vec::from_iter(self.0.iter().map(pair)).join(", ");
        write!(f, "{{ {} }}", pairs.replace('\x7f', r"\u007f"))
    }
}
