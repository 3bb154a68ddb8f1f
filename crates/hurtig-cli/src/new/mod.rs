//! `hurtig new`: a project with a small job.
//!
//! The job in `template` is an example of this package, so it is formatted, linted and tested with it.

mod library;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use clap::ValueHint;
use serde_json::json;

use crate::{Output, Result, failure::Exit};
use library::Library;

/// Cargo would not package a folder with a `Cargo.toml`, and git would obey a `.gitignore` there.
const FILES: [(&str, &str); 4] = [
    ("Cargo.toml", include_str!("../../template/Cargo.toml.in")),
    (".gitignore", include_str!("../../template/gitignore")),
    ("README.md", include_str!("../../template/README.md")),
    ("src/main.rs", include_str!("../../template/src/main.rs")),
];

/// The job's dependencies, Rust's own crates, and the folders beside the binary.
const TAKEN: [&str; 13] = [
    "clap",
    "hurtig",
    "mimalloc",
    "serde",
    "alloc",
    "core",
    "proc_macro",
    "std",
    "test",
    "build",
    "deps",
    "examples",
    "incremental",
];
const MAX_NAME_LENGTH: usize = 64;

#[derive(clap::Args)]
pub(crate) struct Command {
    /// The folder to make. Its last part names the job
    #[arg(value_name = "NAME", value_hint = ValueHint::DirPath)]
    folder: PathBuf,
    #[command(flatten)]
    library: library::Choice,
}

pub(crate) fn run(Command { folder, library }: Command, out: &mut Output) -> Result {
    let name = name_of(&folder)?;
    let library = library.resolve()?;
    require_empty(&folder)?;
    write(&folder, &name, &library).map_err(|cause| {
        hurtig::Error::io(format!("cannot make the project in `{}`", folder.display()), cause)
    })?;
    if out.is_json() {
        let folder = folder.to_string_lossy();
        return out.json(&json!({"name": name, "folder": folder, "library": library}));
    }
    out.line(format_args!("Made the job `{name}` in {}, with", folder.display()))?;
    out.line(format_args!("    hurtig = {library}"))?;
    out.line("There, `cargo test` tests it and `cargo run --release` runs it.")
}

fn name_of(folder: &Path) -> Result<String> {
    // `.` has a name too.
    let whole =
        folder.file_name().map_or_else(|| folder.canonicalize().ok(), |own| Some(own.into()));
    let name = whole.as_deref().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    let why = if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.chars().all(is_plain)
    {
        "start with a letter, and use only ASCII letters, digits, `-` and `_`".to_owned()
    } else if name.len() > MAX_NAME_LENGTH {
        format!("use at most {MAX_NAME_LENGTH} characters")
    } else if TAKEN.contains(&&*name.replace('-', "_")) {
        format!("Rust, cargo or a dependency has that name; try `{name}-job`")
    } else {
        return Ok(name.into_owned());
    };
    Err(Exit::Misuse.because(format!("a job cannot be named `{name}`: {why}")))
}

/// A repository that has just been made or cloned counts as empty.
fn require_empty(folder: &Path) -> Result {
    let shown = folder.display();
    let why = match fs::read_dir(folder) {
        Ok(mut entries) => {
            match entries.all(|own| own.is_ok_and(|own| own.file_name() == ".git")) {
                true => return Ok(()),
                false => "it is not empty".to_owned(),
            }
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(cause) => cause.to_string(),
    };
    Err(Exit::Failed.because(format!("cannot make a project in `{shown}`: {why}; choose another")))
}

fn write(folder: &Path, name: &str, library: &Library) -> io::Result<()> {
    fs::create_dir_all(folder.join("src"))?;
    FILES.iter().try_for_each(|(path, text)| {
        let text = text
            .replace("{{name}}", name)
            .replace("{{rust-version}}", env!("CARGO_PKG_RUST_VERSION"))
            // Last, since a path may hold anything.
            .replace("{{library}}", &library.to_string());
        io::Write::write_all(&mut fs::File::create_new(folder.join(path))?, text.as_bytes())
    })
}
