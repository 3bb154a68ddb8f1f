//! The library's layers use each other as the table in ARCHITECTURE.md says.

use std::{collections::BTreeMap, fs, path::Path};

use walkdir::WalkDir;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn layers_depend_one_way_and_only_the_runtime_names_timely() {
    let (rows, source) = (rows(), Path::new(CRATE).join("src"));
    let exports = exports(&rows);
    let mut faults = Vec::new();
    for entry in WalkDir::new(&source) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&source).unwrap().to_str().unwrap();
        let Some(module) = name.strip_suffix(".rs").filter(|own| *own != "lib") else { continue };
        let module = Vec::from_iter(module.trim_end_matches("/mod").split('/'));
        let (layer, code) = (module[0], code_of(&path));
        let row = *rows.get(layer).unwrap_or_else(|| panic!("the table lacks `{layer}`"));

        let is_allowed = |used: &str| match (layer, used) {
            ("connectors", _) if rows.contains_key(used) => {
                ["connectors", "storage"].contains(&used)
            }
            ("cli" | "testing" | "savepoint", "runtime") => false,
            _ => rows.get(used).or(exports.get(used)).is_none_or(|&other| other <= row),
        };
        let roots = ["crate::".to_owned(), "super::".repeat(module.len())];
        let used = roots.iter().flat_map(|root| code.split(root).skip(1)).flat_map(heads);
        let wrong = used.filter(|used| !is_allowed(used));
        faults.extend(wrong.map(|used| format!("{name} uses `{used}`")));
        if layer != "runtime" && words(&code).any(|word| word.starts_with("timely")) {
            faults.push(format!("{name} names timely"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn imports_are_read_through_their_groups() {
    assert_eq!(heads("flow::{Task, api}; use runtime"), ["flow"]);
    assert_eq!(
        heads("{\n Error, basics::{api, b::{c}},\n flow,\n}; {api}"),
        ["Error", "basics", "flow"]
    );
}

/// Each layer's row in the table.
fn rows() -> BTreeMap<String, usize> {
    let text = fs::read_to_string(format!("{CRATE}/../../ARCHITECTURE.md")).expect("a checkout");
    let table = text.lines().skip_while(|line| !line.starts_with("| Layer |")).skip(2);
    let cells = table.map_while(|line| line.split('|').nth(1)).enumerate();
    cells.flat_map(|(row, cell)| words(cell).map(move |layer| (layer.to_owned(), row))).collect()
}

/// For each name that `lib.rs` exports, the row of the layer that it is from.
fn exports(rows: &BTreeMap<String, usize>) -> BTreeMap<String, usize> {
    let (code, mut row) = (code_of(&Path::new(CRATE).join("src/lib.rs")), 0);
    let statements = code.split(';').filter_map(|own| Some(own.split_once("\npub use ")?.1));
    let export = |word: &str| {
        row = rows.get(word).copied().unwrap_or(row);
        (word.to_owned(), row)
    };
    statements.flat_map(words).map(export).collect()
}

/// The first name of the path that `text` starts with, or of each in the group that it starts with.
fn heads(text: &str) -> Vec<&str> {
    let (mut starts, mut depth) = (vec![0], 0);
    for (at, mark) in text.char_indices() {
        depth += i32::from(mark == '{') - i32::from(mark == '}');
        match (depth, mark) {
            (..=0, '}') => {
                return Vec::from_iter(
                    starts.iter().filter_map(|&own| words(&text[own..at]).next()),
                );
            }
            (0, _) => break,
            (1, ',') => starts.push(at),
            _ => {}
        }
    }
    Vec::from_iter(words(text).next())
}

/// Without its lines of comment, whose links may lead anywhere.
fn code_of(path: &Path) -> String {
    let text = fs::read_to_string(path).expect("the source is text");
    text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}
