//! `new`. The template's job is compiled and tested as an example, and `install.sh` builds a whole project.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Run, hurtig};

const OWN: &str = env!("CARGO_MANIFEST_DIR");

/// A package as cargo reads it.
fn package(folder: impl AsRef<Path>, name: &str) -> Value {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["metadata", "--format-version=1", "--no-deps", "--offline", "--quiet"])
        .current_dir(folder);
    named(&cargo.run().json()["packages"], name)
}

fn named(list: &Value, name: &str) -> Value {
    let found = list.as_array().into_iter().flatten().find(|own| own["name"] == name);
    found.unwrap_or_else(|| panic!("there is no `{name}`")).clone()
}

#[test]
fn a_project_has_the_dependencies_that_its_job_is_tested_with() {
    let folder = TempDir::new().unwrap();
    // It must not be taken for a member of this.
    fs::write(folder.path().join("Cargo.toml"), "[workspace]").unwrap();
    hurtig(&["new", "jobs/my-job"]).current_dir(&folder).run().success();
    let project = folder.path().join("jobs/my-job");
    for file in ["Cargo.toml", "README.md", ".gitignore", "src/main.rs"] {
        assert!(!fs::read_to_string(project.join(file)).unwrap().contains("{{"), "{file}");
    }

    let (job, own) = (package(&project, "my-job"), package(OWN, "hurtig-cli"));
    assert_eq!([&job["edition"], &job["rust_version"]], [&own["edition"], &own["rust_version"]]);
    assert_eq!(job["dependencies"].as_array().unwrap().len(), 4);
    for (name, field) in
        [("clap", "req"), ("mimalloc", "req"), ("serde", "req"), ("hurtig", "path")]
    {
        let [given, tested] = [&job, &own].map(|package| named(&package["dependencies"], name));
        assert!(given[field].is_string() && given[field] == tested[field], "{given} {tested}");
    }
}

#[test]
fn the_library_comes_from_where_it_is_said_or_was_installed_from() {
    let folder = TempDir::new().unwrap();
    let library = |name: &str, mut command: Command| {
        command.current_dir(&folder).run().success();
        named(&package(folder.path().join(name), name)["dependencies"], "hurtig")
    };
    let new = |name, flags: &[&str]| library(name, hurtig(&[&["new", name], flags].concat()));
    assert_eq!(new("a", &["--git", "file:///a", "--tag", "v1"])["source"], "git+file:///a?tag=v1");
    assert_eq!(new("b", &["--version", "0.1"])["req"], "^0.1");
    let checkout = Path::new(OWN).join("../..").canonicalize().unwrap();
    let path = &new("c", &["--path", checkout.to_str().unwrap()])["path"];
    assert_eq!(path, &json!(checkout.join("crates/hurtig")));

    let odd = folder.path().canonicalize().unwrap().join("a \"b\" \\ {{name}}\n\x7f");
    fs::create_dir(&odd).unwrap();
    fs::write(odd.join("Cargo.toml"), "[package]\nname = \"hurtig\"\n[lib]\npath = \"lib.rs\"")
        .unwrap();
    // Cargo reads the manifest there, but leaves DEL out of what it prints.
    let odd = odd.to_str().unwrap();
    assert_eq!(new("d", &["--path", odd])["path"], odd.trim_end_matches('\x7f'));

    // As `cargo install --git` leaves it.
    let root = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::create_dir(root.path().join("bin")).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_hurtig"), root.path().join("bin/hurtig")).unwrap();
    let id = format!("hurtig-cli {} (git+file:///e?branch=next#1f2e)", env!("CARGO_PKG_VERSION"));
    fs::write(root.path().join(".crates2.json"), json!({"installs": {id: {}}}).to_string())
        .unwrap();
    let mut installed = Command::new(root.path().join("bin/hurtig"));
    installed.args(["new", "e"]);
    assert_eq!(library("e", installed)["source"], "git+file:///e?rev=1f2e");
}

#[test]
fn mistakes_are_refused_before_anything_is_made() {
    let folder = TempDir::new().unwrap();
    let new = |line: &str| hurtig(&["new"]).args(line.split(' ')).current_dir(&folder).run();
    for (line, message) in [
        ("1st", "start with a letter"),
        ("my.job", "start with a letter"),
        (&"a".repeat(65), "at most 64"),
        ("hurtig", "try `hurtig-job`"),
        ("proc-macro", "has that name"),
        ("a --git git@host:hurtig", "cargo needs a URL"),
        ("a --git https://ada:hunter2@host/x", "`https://ada:******@host/x`: its secret"),
        ("a --path .", "is neither a checkout"),
        ("a --version latest", "is no version"),
        ("a --path . --version 1", "cannot be used with"),
        ("a --path . --rev 1", "cannot be used with"),
    ] {
        new(line).fails(2, message);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);

    fs::create_dir_all(folder.path().join("cloned/.git")).unwrap();
    let here = hurtig(&["new", ".", "--json"]).current_dir(folder.path().join("cloned")).run();
    assert_eq!(here.json()["name"], "cloned");
    new("cloned").fails(1, "it is not empty");
}

#[test]
fn the_packages_have_what_their_code_includes() {
    let library = ["README.md", "docs/state.md", "src/monitor/page/index.html"];
    let command = ["template/Cargo.toml.in", "template/gitignore", "template/src/main.rs"];
    for (name, needed) in [("hurtig", library), ("hurtig-cli", command)] {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["package", "--list", "--quiet", "--allow-dirty", "--offline", "-p", name]);
        let files = cargo.current_dir(OWN).run().success();
        for file in needed.into_iter().chain(["LICENSE"]) {
            assert!(files.iter().any(|own| own == file), "`{name}` lacks {file}");
        }
        let is_bulk = |own: &&String| own.ends_with(".png") || own.contains("node_modules");
        assert_eq!(files.iter().find(is_bulk), None);
    }
}
