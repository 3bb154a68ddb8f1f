//! The manual's code is compiled, and its links lead somewhere.

use std::{fs, path::PathBuf};

use crate::support::*;

/// Each page's path from the checkout's root, and its text.
fn pages() -> impl Iterator<Item = (String, String)> {
    let docs = names(root().join("docs")).into_iter().map(|name| format!("docs/{name}"));
    let paths = docs.chain(["README.md".to_owned()]).filter(|path| path.ends_with(".md"));
    paths.map(|path| (path.clone(), fs::read_to_string(root().join(path)).unwrap()))
}

fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..")
}

#[test]
fn all_rust_in_the_manual_is_a_doc_test() {
    let guide = include_str!("../../src/lib.rs");
    for (path, text) in pages() {
        for fence in text.lines().filter(|line| line.starts_with("```rust")) {
            assert!(guide.contains(&format!("{path:?}")), "add {path} to the guide in lib.rs");
            assert!(!fence.contains("ignore"), "{path} has a block that is not compiled");
        }
    }
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    for (path, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let page = root().join(&path);
            let target = if file.is_empty() { page } else { page.with_file_name(file) };
            assert!(target.exists(), "{path}: {link}");
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            assert!(wanted.is_empty() || has_heading(), "{path}: {link}");
        }
    }
}
