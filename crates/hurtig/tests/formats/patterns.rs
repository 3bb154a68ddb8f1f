//! Paths with wildcards.

use hurtig::connectors::TextSource;

use crate::support::*;

fn lines(
    scratch: &Scratch,
    pattern: &str,
    settings: &[(&str, &str)],
) -> Result<Vec<String>, hurtig::Error> {
    let env = configured(2, settings);
    let lines = env.read_text(TextSource::file(scratch.path(pattern))).lines().collect();
    outcome(env).map(|_| lines.take())
}

#[test]
fn a_pattern_reads_each_match_once_in_the_order_of_names() {
    let scratch = Scratch::new();
    for name in ["a.csv", "B.CSV", "c.txt", "_d.csv", "e/f.csv", "e/.g/h.csv", "e/i/j.csv", "k[1]"]
    {
        scratch.write(name, name);
    }
    for (pattern, expected) in [
        ("*.csv", &["B.CSV", "a.csv"][..]),
        ("**/*.csv", &["B.CSV", "a.csv", "e/f.csv", "e/i/j.csv"]),
        ("e/**/*", &["e/f.csv", "e/i/j.csv"]),
        ("e/**", &["e/f.csv", "e/i/j.csv"]),
        ("*/F.csv", &["e/f.csv"]),
        ("e/.*", &["e/.g/h.csv"]),
        ("_*", &["_d.csv"]),
        ("[ac].???", &["a.csv", "c.txt"]),
        ("k[1]", &["k[1]"]),
    ] {
        assert_eq!(lines(&scratch, pattern, &[]).unwrap(), expected, "{pattern}");
    }
    assert_says(lines(&scratch, "*.json", &[]).unwrap_err(), "*.json: nothing matches it");
}

#[test]
fn a_restore_knows_the_only_match_among_new_ones() {
    let scratch = Scratch::new();
    let state = [("execution.checkpointing.dir", &*scratch.path("state"))];
    scratch.write("b.csv", "b\n");
    assert_eq!(lines(&scratch, "*.csv", &state).unwrap(), ["b"]);
    scratch.write("a.csv", "a\n");
    lines(&scratch, "*.csv", &state).unwrap();
    scratch.write("b.csv", "x\n");
    assert_says(
        lines(&scratch, "*.csv", &state).unwrap_err(),
        "b.csv is not the input that it was",
    );
}

#[test]
fn a_restored_job_does_not_read_its_own_output() {
    let scratch = Scratch::new();
    scratch.write("in/a", "a\n");
    let copy = |is_stopped: bool| {
        let env = configured(1, &[("execution.checkpointing.dir", &scratch.path("state"))]);
        let slow = env.read_text_file(scratch.path("in/**")).map(move |line| {
            std::thread::sleep(std::time::Duration::from_millis(is_stopped.into()));
            line
        });
        slow.sink_to("copy", hurtig::connectors::FileSink::new(scratch.path("in/out")));
        start(env)
    };
    scratch.write("in/b", "b\n".repeat(50_000));
    let job = copy(true);
    wait_until("it has output", || {
        job.checkpoint().is_ok() && !committed_files(scratch.path("in/out")).is_empty()
    });
    cancel(job);
    wait(copy(false)).unwrap();
    assert_eq!(committed_lines(scratch.path("in/out")).len(), 50_001);
}
