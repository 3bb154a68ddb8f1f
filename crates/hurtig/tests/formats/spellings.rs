//! Files as people save them give the clean file's result.

use hurtig::connectors::{Format, Moment, TextSource};
use serde::{Deserialize, Serialize};

use crate::{Reading, read, reading, support::*};

const CLEAN: &str = "sensor_id,time,celsius\na,1772366400000,21.5\nb,1772366401500,-3.125\n";

#[test]
fn every_spelling_gives_the_same_records() {
    let expected = [reading("a", 1_772_366_400_000, 21.5), reading("b", 1_772_366_401_500, -3.125)];
    let with_times = |a, b| CLEAN.replace("1772366400000", a).replace("1772366401500", b);
    let texts = [
        CLEAN.to_owned(),
        format!("\u{FEFF}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace(',', ", "),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace("21.5", "\"21,5\"").replace("-3.125", "\"-3,125\""),
        CLEAN.replace("sensor_id,time,celsius", " Sensor ID ,\"TIME\", Celsius"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace('\n', "\n\n,,\n  \n"),
        format!("sep=,\nTime\nAll \"celsius, by sensor\n,,\n{CLEAN}"),
        CLEAN.replace("\nb", "\n\u{FEFF}SENSOR_ID,time,celsius\nb"),
        CLEAN.replace('\n', ",x\n").replacen(",x", ",\"Note\n(free text)\"", 1),
        CLEAN.replace('\n', ",x\n").replacen(",x", ",", 1),
        CLEAN.replace('\n', ",x\n").replacen(",x", ",Celsius %", 1),
        "celsius,x,time,sensor_id\n21.5,5\" disk,1772366400000,a\n-3.125,\"1,\n\"\"2\",1772366401500,\"b\"".into(),
        with_times("2026-03-01T12:00:00Z", "2026-03-01 13:30:01.5+01:30"),
        with_times("2026-03-01t04:00:00-0800", "2026-03-01 12:00:01.500999z"),
        r#"{"celsius": 21.5, "sensor_id": "a", "time": "2026-03-01T12:00:00Z", "more": [1]}

           {"sensor_id": "b", "time": 1772366401500, "celsius": -3.125}"#
            .into(),
    ];
    for text in texts {
        assert_eq!(read::<Reading>(&text, Format::new()).unwrap(), expected, "{text}");
        let wide = utf16(text.trim_start_matches('\u{FEFF}'), u16::to_le_bytes);
        assert_eq!(read::<Reading>(wide, Format::new()).unwrap(), expected, "{text}");
    }
}

#[test]
fn an_input_without_rows_has_no_records() {
    for text in ["", "\n \n", "sensor_id,time,celsius"] {
        assert_eq!(read::<Reading>(text, Format::new()).unwrap(), []);
    }
}

#[test]
fn each_file_of_a_folder_has_its_own_layout() {
    let (scratch, env) = (Scratch::new(), environment(2));
    scratch.write("in/1", "sensor_id,time,celsius\na,1,1.125");
    scratch.write("in/2", r#"{"sensor_id": "b", "time": 2, "celsius": 2}"#);
    scratch.write("in/3", "celsius;time;sensor_id\n3,125;3;c\n4,5;4;d");
    let records =
        env.read_records::<Reading>(TextSource::file(scratch.path("in")), Format::new()).collect();
    run(env);
    let expected = [("a", 1, 1.125), ("b", 2, 2.0), ("c", 3, 3.125), ("d", 4, 4.5)];
    assert_eq!(records.take(), expected.map(|(sensor, time, value)| reading(sensor, time, value)));
}

#[test]
fn a_live_input_gives_each_record_as_it_comes() {
    let (server, env) = (Server::new(), environment(2));
    let records =
        env.read_records::<Reading>(TextSource::socket(&server.address()), Format::new()).collect();
    let job = start(env);
    let mut input = server.accept();
    for part in ["Time\n", "sensor_id;time;celsius\n", "\"a\n", "b\";1;2,5\n"] {
        input.send(part);
    }
    assert_eq!(next_records(&records, 1), [reading("a\nb", 1, 2.5)]);
    cancel(job);
}

#[test]
fn fields_have_serdes_types_and_attributes() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Level {
        Low,
        VeryHigh,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row {
        #[serde(rename = "n", alias = "amount")]
        count: u32,
        level: Level,
        on: bool,
        limit: Option<i8>,
        absent: Option<String>,
        #[serde(default)]
        also_absent: u8,
    }
    let text = "Amount,Level,On,Limit\n\"1,234,567\",low,TRUE,\n12.0,very high,no,+5\n";
    let row =
        |count, level, on, limit| Row { count, level, on, limit, absent: None, also_absent: 0 };
    let expected =
        [row(1_234_567, Level::Low, true, None), row(12, Level::VeryHigh, false, Some(5))];
    assert_eq!(read::<Row>(text, Format::new()).unwrap(), expected);
}

#[test]
fn one_column_is_not_split() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Name {
        name: String,
    }
    let names = read::<Name>("name\na;b|c\n\"d,e\"\n", Format::new()).unwrap();
    assert_eq!(Vec::from_iter(names.iter().map(|own| &own.name)), ["a;b|c", "d,e"]);
}

#[test]
fn tuples_go_by_position() {
    let rows = read::<(String, f32)>("a;1,5\nb;2;\n", Format::new()).unwrap();
    assert_eq!(rows, [("a".to_owned(), 1.5), ("b".to_owned(), 2.0)]);
    let rows = read::<Reading>("a,1,2\n", Format::new().without_header()).unwrap();
    assert_eq!(rows, [reading("a", 1, 2.0)]);
}

#[test]
fn options_settle_times() {
    let oslo = Format::new().time_zone("Europe/Oslo");
    for (text, format, expected) in [
        ("2026-03-01 13:00", oslo.clone(), 1_772_366_400_000),
        ("2026-03-01", Format::new().time_zone("-12:00"), 1_772_366_400_000),
        ("01/03/2026 13:00", oslo.time_format("%d/%m/%Y %H:%M"), 1_772_366_400_000),
        (
            "03/01/2026 14:00 +0200",
            Format::new().time_format("%m/%d/%Y %H:%M %z"),
            1_772_366_400_000,
        ),
        ("2026-03-01T07:00[America/New_York]", Format::new().time_zone("UTC"), 1_772_366_400_000),
        ("1772366400", Format::new().time_format("%s"), 1_772_366_400_000),
        ("1969-12-31T23:59:59.9995Z", Format::new(), -1),
    ] {
        let csv = read::<(Moment,)>(text, format.clone()).unwrap();
        assert_eq!(csv, [(Moment(expected),)], "{text}");
        let json = read::<Reading>(
            format!(r#"{{"sensor_id": "", "time": "{text}", "celsius": 0}}"#),
            format,
        );
        assert_eq!(json.unwrap()[0].time, Moment(expected), "{text}");
    }
}

#[test]
fn files_that_overlap_in_time_take_turns_and_lose_nothing() {
    const ROWS: i64 = 400_000;
    let (scratch, env) = (Scratch::new(), environment(2));
    for file in ["a", "b"] {
        let rows = String::from_iter((0..ROWS).map(|time| format!("{file},{time},1\n")));
        scratch.write(&format!("in/{file}"), format!("sensor_id,time,celsius\n{rows}"));
    }
    let counts = env
        .read_records::<Reading>(TextSource::file(scratch.path("in")), Format::new())
        .assign_timestamps_and_watermarks(hurtig::WatermarkStrategy::monotonous(), |own| own.time.0)
        .map(|own| own.time.0)
        .window_all(hurtig::window::TumblingWindows::of(std::time::Duration::from_secs(100)))
        .reduce("sum", |a, b| a + b)
        .collect();
    assert_eq!(run(env).late_records(), 0);
    assert_eq!(counts.take().iter().sum::<i64>(), ROWS * (ROWS - 1));
}
