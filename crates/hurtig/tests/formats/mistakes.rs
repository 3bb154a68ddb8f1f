//! What is wrong or ambiguous is named, with its place and the remedy.

use hurtig::connectors::{Format, TextSource};

use crate::{Reading, read, reading, support::*};

const HEADER: &str = "Title\nsensor_id;time;celsius\n\"two\nlines\";1;1\n";

#[test]
fn a_bad_row_is_named_with_its_line_and_column() {
    for (row, problem) in [
        (
            "a;1;1,234",
            "column 3 (`celsius`), `1,234`: it may be 1234 or 1.234; say which with `Format::decimal_mark` or `--decimal-mark`",
        ),
        (
            "a;03/04/2026;1",
            "column 2 (`time`), `03/04/2026`: it is neither RFC 3339 nor epoch milliseconds; give its spelling with `Format::time_format` or `--time-format`",
        ),
        (
            "a;2026-03-04 12:00:00;1",
            "column 2 (`time`), `2026-03-04 12:00:00`: it has no offset; give its zone with `Format::time_zone`",
        ),
        ("a;1.77E+12;1", "column 2 (`time`), `1.77E+12`: it is neither"),
        ("a;1;NaN", "column 3 (`celsius`), `NaN`: not a number"),
        ("a;1;1e999", "column 3 (`celsius`), `1e999`: not a number"),
        ("a;1;", "column 3 (`celsius`) is empty"),
        ("a;1", "the header has 3 columns, and the row 2"),
        ("a;b;1;2", "the header has 3 columns, and the row 4; a value with `;` needs quotes"),
        ("\"a\"b;1;2", "column 1 goes on after its closing quote"),
        ("a;1;\"2\nb;1;2", "a quote opens here, and does not close before the end"),
    ] {
        let error = read::<Reading>(format!("{HEADER}{row}\n"), Format::new()).unwrap_err();
        assert_says(error, &format!("IN.CSV:5: {problem}"));
    }
}

#[test]
fn a_bad_file_is_named() {
    for (text, problem) in [
        ("a,1,2\n", "none of its first 100 lines is a header with `sensor_id`, `time`, `celsius`"),
        (
            "sensor_id,time,kelvin\na,1,2\n",
            "the header on line 1 has no `celsius`, only `sensor_id`, `time`, `kelvin`",
        ),
        (
            "sensor_id,time,celsius,time\n",
            "columns 2 and 4 of the header on line 1 both mean `time`",
        ),
        (
            "a,1,2\nsensor_id,time,celsius\n",
            "line 1 may be a record, but is above the header on line 2",
        ),
        ("sensor_id,time\n\"a\nb\",1\n", "the header on line 1 has no `celsius`"),
        ("[{\"a\": 1}]", "it is one JSON array"),
    ] {
        assert_says(
            read::<Reading>(text, Format::new()).unwrap_err(),
            &format!("IN.CSV: {problem}"),
        );
    }
}

#[test]
fn bad_json_is_named_with_its_line_and_column() {
    let good = r#"{"sensor_id": "a", "time": 1, "celsius": 2}"#;
    for (line, problem) in [
        (good.replace('2', "\"x\""), "column 44: invalid type: string \"x\", expected f64"),
        (good.replace('1', "1.5"), "column 30: invalid type: floating point `1.5`"),
        (good.replace('}', ""), "column 42: EOF while parsing"),
    ] {
        let error = read::<Reading>(format!("{good}\n\n{line}"), Format::new()).unwrap_err();
        assert_says(error, &format!("IN.CSV:3: {problem}"));
    }
    let error = read::<serde_json::Value>("[".repeat(100_000), Format::json_lines()).unwrap_err();
    assert_says(error, "recursion limit exceeded");
}

#[test]
fn a_time_that_comes_twice_is_not_guessed() {
    let format = Format::new().time_zone("Europe/Oslo");
    let error = read::<Reading>(format!("{HEADER}a;2026-10-25 02:30;1"), format).unwrap_err();
    assert_says(error, "ambiguous");
}

#[test]
fn bad_options_are_refused_before_any_record() {
    for (format, problem) in [
        (Format::new().separator('"'), "the separator must be"),
        (Format::new().decimal_mark(';'), "the decimal mark must be"),
        (Format::new().time_zone("UTC+1"), "there is no time zone `UTC+1`; try `UTC`, `+01:00`"),
        (Format::new().time_zone("Mars/Olympus"), "there is no time zone `Mars/Olympus`"),
    ] {
        assert_says(read::<Reading>("", format).unwrap_err(), problem);
    }
}

#[test]
fn bad_rows_can_be_set_aside() {
    let env = environment(2);
    let letters = env.side_output("letters");
    let source = TextSource::from_string("in", &format!("{HEADER}\"b\nc\";x;1\nd;2;3\n"));
    let records = env.read_records::<Reading>(source, Format::new().dead_letters_to(letters));
    let (letters, records) = (records.side_output(letters).collect(), records.collect());
    run(env);
    assert_eq!(records.take(), [reading("two\nlines", 1, 1.0), reading("d", 2, 3.0)]);
    let letter = letters.take().remove(0);
    assert_eq!((&*letter.record, letter.place.unwrap().line), ("\"b\nc\";x;1", 5));
}

#[test]
fn a_quote_that_stays_open_does_not_fill_memory() {
    let (env, text) = (environment(1), format!("{HEADER}\"{}", "a;1;2\n".repeat(100_000)));
    let source = TextSource::from_string("in", &text).max_line_bytes(1_000);
    env.read_records::<Reading>(source, Format::new()).discard();
    assert_says(
        failure(env),
        "in:5: a quote opens here, and does not close before the limit of 1000",
    );
}

#[test]
fn a_second_header_in_another_order_is_not_set_aside() {
    let env = environment(1);
    let letters = env.side_output("letters");
    let source = TextSource::from_string("in", &format!("{HEADER}sensor_id;celsius;time\na;2;3\n"));
    let records = env.read_records::<Reading>(source, Format::new().dead_letters_to(letters));
    records.side_output(letters).discard();
    records.discard();
    assert_says(failure(env), "in:5: a header with its columns in another order");
}

#[test]
fn near_misses_are_not_rounded_to_a_value() {
    #[derive(Debug, serde::Serialize, serde::Deserialize)]
    enum Grade {
        A,
    }
    assert_says(read::<(Grade,)>("A-", Format::new()).unwrap_err(), "unknown variant `A-`");
    let format = Format::new().time_format("%d.%m.%Y").time_zone("UTC");
    let error = read::<Reading>("sensor_id;time;celsius\na;01.03.26;1", format).unwrap_err();
    assert_says(error, "fewer than four digits");
}
