//! The Nexmark queries give the results of Flink that `bench/nexmark.md` states.

use std::process::Command;

const PAGE: &str = include_str!("../../../bench/nexmark.md");

fn nexmark(words: &[&str]) -> String {
    let run = Command::new(env!("CARGO_BIN_EXE_hurtig-nexmark")).args(words).output();
    let run = run.expect("a runnable program");
    assert!(run.status.success(), "{words:?}: {}", String::from_utf8_lossy(&run.stderr));
    String::from_utf8_lossy(&run.stdout).into_owned()
}

#[test]
fn every_query_agrees_with_flink() {
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().to_str().unwrap();
    nexmark(&["gen", input, "28000", "250"]);

    let rows: Vec<_> = PAGE.lines().filter(|line| line.starts_with("| `q")).collect();
    assert_eq!(rows.len(), 10);
    for row in rows {
        let cells: Vec<_> = row.split('|').map(|cell| cell.replace([' ', ',', '`'], "")).collect();
        let query = &cells[1];
        let line =
            nexmark(&[query, "--input", input, "--parallelism", "3", "--checkpoint-ms", "50"]);
        let expected = format!(r#""outputs":{},"checksum":"{}""#, cells[4], cells[5]);
        assert!(line.contains(&expected), "{query}: expected {expected}, got {line}");
    }
}
