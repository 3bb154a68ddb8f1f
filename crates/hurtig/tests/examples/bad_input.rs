//! Files as people really save them.

use crate::{execute, launch, support::*};

/// The same lines, as different programs would save them.
fn spellings(text: &str) -> [Vec<u8>; 7] {
    [
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', "\n\n \t\n").into(),
        text.trim_end().into(),
        format!("\u{FEFF}{text}").into(),
        utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
        utf16(text, u16::to_be_bytes),
    ]
}

#[test]
fn every_input_gives_the_clean_result_however_it_was_saved() {
    let scratch = Scratch::new();
    for (example, input, flag, side_input, expected) in [
        ("broadcast_variable", "blå\ngrå\nrød\n", "--words", "blå\nrød\n", &["blå", "rød"][..]),
        ("distributed_cache", "å\nø\n", "--cache", "å én\nø två\n", &["å én", "ø två"]),
        ("rule_filter", "blå\nså blå\n", "--rules", "x\nblå\n", &["blå\tblå", "blå\tså blå"]),
        ("rewards", "1 Åse té 1 2\n1 Åse té 1 3\n", "--rules", "té 5\n", &["1 Åse"]),
    ] {
        for (input, side_input) in spellings(input).into_iter().zip(spellings(side_input)) {
            let (input, side) = (scratch.write("in", input), scratch.write("side", side_input));
            let ending = execute(example, &["-p", "1", "--input", &input, flag, &side]);
            assert_eq!(ending.success(), expected, "{example}");
        }
    }
}

#[test]
fn spaces_around_a_word_or_a_pattern_are_not_part_of_it() {
    let scratch = Scratch::new();
    let (input, rules) = (scratch.write("in", "disk error\n"), scratch.write("rules", " error \n"));
    for (example, flag, expected) in [
        ("broadcast_variable", "--words", "disk error"),
        ("rule_filter", "--rules", "error\tdisk error"),
    ] {
        let ending = execute(example, &["-p", "1", "--input", &input, flag, &rules]);
        assert_eq!(ending.success(), [expected]);
    }
}

#[test]
fn standard_input_gives_the_clean_result_however_it_was_saved() {
    for input in spellings("å 1\nå 2\n") {
        let mut job = launch("keyed_sum", &["-p", "1", "--input", "-"]);
        job.send(input);
        assert_eq!(job.finish().success(), ["å 1", "å 3"]);
    }
}

#[test]
fn a_bad_line_fails_with_its_place_and_publishes_nothing() {
    for (example, flag, text, problem) in [
        ("keyed_sum", "--input", &b"a 1\na x\n"[..], "field 2, `x`: invalid digit"),
        ("temperature_jump", "--input", b"a 1\na 20,5\n", "field 2, `20,5`"),
        ("distinct_users", "--input", b"a b\na\n", "expected 2 fields"),
        ("accumulators", "--input", b"a\nbl\xE5\n", "invalid text at byte 3"),
        ("distributed_cache", "--input", b"no\nse\n", "the cache has no key \"se\""),
        ("distributed_cache", "--cache", b"no Norway\nde\n", "expected 2 fields"),
        ("broadcast_variable", "--words", b"a\n\xE5\n", "invalid text at byte 1"),
        ("rewards", "--rules", b"tea 1\njam much\n", "field 2, `much`"),
    ] {
        let scratch = Scratch::new();
        let file = scratch.write("in", text);
        let said = execute(example, &[flag, &file, "--output", &scratch.path("out")]).failure();
        assert_says(&said, &format!("failed at {file}:2: {problem}"));
        assert_eq!((said.lines().count(), scratch.names().len()), (1, 1), "{said}");
    }
}

#[test]
fn bad_lines_can_be_set_aside() {
    let scratch = Scratch::new();
    let (input, letters) = (scratch.write("in", b"a 1\na x\n\xE5 2\na 3\n"), scratch.path("bad"));
    let ending = execute("keyed_sum", &["-p", "1", "--input", &input, "--dead-letters", &letters]);
    assert_eq!(ending.success(), ["a 1", "a 4"]);
    let letters = committed_lines(letters);
    assert_eq!(letters[0], format!("{input}:2\tfield 2, `x`: invalid digit found in string\ta x"));
    assert!(letters[1].starts_with(&format!("{input}:3\t")) && letters[1].ends_with("\t\\xE5 2"));
    assert_eq!(letters.len(), 2);
}

#[test]
fn an_input_that_is_not_there_is_named() {
    let (scratch, closed) = (Scratch::new(), ClosedPort::new());
    let (absent, refusing) = (scratch.path("absent"), format!("tcp://{HOST}:{}", closed.port()));
    for (example, flag, address, problem) in [
        ("keyed_sum", "--input", &absent, "No such file"),
        ("broadcast_variable", "--words", &absent, "No such file"),
        ("distributed_cache", "--cache", &absent, "No such file"),
        ("rewards", "--rules", &absent, "No such file"),
        ("rule_filter", "--rules", &refusing, "Connection refused"),
    ] {
        let said = execute(example, &[flag, address]).failure();
        assert_says(&said, address);
        assert_says(&said, problem);
    }
}

#[test]
fn two_inputs_cannot_share_standard_input() {
    let said = execute("rule_filter", &["--input", "-", "--rules", "-"]).failure();
    assert_says(said, "another source is reading standard input");
}

#[test]
fn bad_records_of_all_inputs_are_set_aside_in_one_place() {
    let scratch = Scratch::new();
    let input = scratch.write("in", "account,time,amount\nada,0,9\nada,never,1\n");
    let rules = scratch.write("rules", "id,limit\nodd,much\nlarge,5\n");
    for (index, layout) in ["-p1", "-p3", "--processes=2"].into_iter().enumerate() {
        let [out, bad] = ["out", "bad"].map(|name| scratch.path(&format!("{name}{index}")));
        let outputs = ["--output", &out, "--dead-letters", &bad];
        let arguments = [&[layout, "--input", &input, "--rules", &rules], &outputs[..]].concat();
        execute("fraud_rules", &arguments).success();
        assert_eq!(committed_lines(out), ["large ada 0 1 9.00"]);
        let letters = committed_lines(bad);
        let places = letters.iter().map(|letter| letter.split('\t').next().unwrap());
        assert_eq!(sorted(places), [format!("{input}:3"), format!("{rules}:2")]);
    }
}
