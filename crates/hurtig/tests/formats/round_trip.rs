//! What is written is read back, in order, also across restores.

use std::{fs, thread, time::Duration};

use hurtig::{
    connectors::{Compression, Csv, FileSink, Format, JsonLines, TextEncoder, TextSource},
    prelude::*,
};
use proptest::prelude::*;
use serde::Serialize;

use crate::{Reading, reading, support::*};

fn write<T: Data + Clone + Sync>(
    records: &[T],
    folder: &str,
    encoder: impl TextEncoder<T>,
    compression: Option<Compression>,
) -> Result<(), hurtig::Error> {
    let (env, sink) =
        (environment(1), FileSink::new(folder).encoded_as(encoder).roll_at_size(150_000));
    let sink = compression.into_iter().fold(sink, FileSink::compressed);
    env.from_elements(records.to_vec()).sink_to("files", sink);
    outcome(env).map(drop)
}

const COMPRESSIONS: [Option<Compression>; 3] =
    [None, Some(Compression::Gzip), Some(Compression::Zstd)];

#[test]
fn any_text_comes_back_at_any_parallelism() {
    let records = prop::collection::vec(("[a\"\n,;\t '=+é-]{0,6}", any::<i64>(), -1e9..1e9), 1..40);
    for_random(
        30,
        (records, 1..400_usize, 1..5_usize, 0..6_usize),
        |(some, repeats, parallelism, form)| {
            let records = some.iter().map(|(text, time, value)| reading(text, *time, *value));
            let records: Vec<_> = records.cycle().take(some.len() * repeats).collect();
            let (scratch, compression) = (Scratch::new(), COMPRESSIONS[form / 2]);
            match form % 2 {
                0 => write(&records, &scratch.path("out"), Csv::new(), compression).unwrap(),
                _ => write(&records, &scratch.path("out"), JsonLines, compression).unwrap(),
            }
            let env = environment(parallelism);
            let read = env
                .read_records::<Reading>(TextSource::file(scratch.path("out")), Format::new())
                .collect();
            run(env);
            assert_same(&read.take(), &records);
        },
    );
}

#[test]
fn a_restored_job_reads_on_with_the_header_and_the_line_numbers() {
    const ROWS: i64 = 60_000;
    let rows = (0..ROWS).map(|n| format!("{n};\"a\n\nb\";{n},5\n"));
    let text = format!("Title\ntime;sensor_id;celsius\n{}x;y;z\n", String::from_iter(rows));
    for bytes in [text.clone().into_bytes(), zstd::encode_all(text.as_bytes(), 1).unwrap()] {
        let (scratch, mut all, mut stops) = (Scratch::new(), Vec::new(), 0);
        let (input, state) = (scratch.write("in", bytes), scratch.path("state"));
        let letters = loop {
            let env = configured(1 + stops % 3, &[("execution.checkpointing.dir", &state)]);
            let (letters, seen) = (env.side_output("letters"), Log::default());
            let records = env.read_records::<Reading>(
                TextSource::file(&input),
                Format::new().dead_letters_to(letters),
            );
            let (letters, log) = (records.side_output(letters).collect(), seen.clone());
            // The first run is slow, so that it cannot end before it is stopped.
            let (pause, enough) = if stops == 0 { (1, 100) } else { (0, 2_000) };
            let records = records.map(move |own| {
                thread::sleep(Duration::from_millis(pause));
                log.add("");
                own
            });
            let records = records.collect();
            let job = start(env);
            wait_until("it has read some", || seen.count("") > enough || job.is_finished());
            job.stop_with_savepoint(scratch.path("saves")).ok();
            let is_finished = wait(job).unwrap().is_finished();
            all.extend(records.take());
            let letters = letters.take();
            if is_finished || !letters.is_empty() {
                break letters;
            }
            stops += 1;
        };
        assert!(stops > 0, "the job ended before it could be stopped");
        assert_same(&all, &Vec::from_iter((0..ROWS).map(|n| reading("a\n\nb", n, n as f64 + 0.5))));
        assert_eq!(letters[0].place.as_ref().unwrap().line, 3 + 3 * ROWS as u64);
    }
}

#[derive(Clone, Serialize, serde::Deserialize)]
struct Note {
    text: String,
    #[serde(skip_serializing_if = "Option::is_none", default)]
    tags: Option<Vec<u8>>,
    amount: Option<f32>,
}

fn note(text: &str, amount: Option<f32>) -> Note {
    Note { text: text.to_owned(), tags: Some(vec![1, 2]), amount }
}

#[test]
fn text_in_csv_is_no_formula() {
    let notes = [note("=1+1", Some(-0.1)), note("a;@b", None)];
    for (csv, first) in [(Csv::new(), "'=1+1"), (Csv::new().keep_formulas(), "=1+1")] {
        let scratch = Scratch::new();
        write(&notes, &scratch.path("out"), csv, None).unwrap();
        let file = committed_files(scratch.path("out")).remove(0);
        assert_eq!(file.extension().unwrap(), "csv");
        let expected = format!("text,tags,amount\n{first},\"[1,2]\",-0.1\n\"a;@b\",\"[1,2]\",\n");
        assert_eq!(fs::read_to_string(file).unwrap(), expected);
    }
}

#[test]
fn csv_has_a_choice_of_separator() {
    let notes = [note("a|b", Some(1.5)), note("c", None)];
    for (separator, extension, expected) in [
        ('|', "csv", "text|tags|amount\n\"a|b\"|\"[1,2]\"|1.5\nc|\"[1,2]\"|\n"),
        ('\t', "tsv", "text\ttags\tamount\na|b\t\"[1,2]\"\t1.5\nc\t\"[1,2]\"\t\n"),
    ] {
        let scratch = Scratch::new();
        write(&notes, &scratch.path("out"), Csv::new().separator(separator), None).unwrap();
        let file = committed_files(scratch.path("out")).remove(0);
        assert_eq!(file.extension().unwrap(), extension);
        assert_eq!(fs::read_to_string(file).unwrap(), expected);
    }
    let error = write(&notes, &Scratch::new().path("out"), Csv::new().separator('"'), None);
    assert_says(error.unwrap_err(), "the separator must be");
}

#[test]
fn records_that_make_no_table_are_refused() {
    let (scratch, notes) =
        (Scratch::new(), [note("a", None), Note { tags: None, ..note("b", None) }]);
    let error = write(&notes, &scratch.path("out"), Csv::new(), None).unwrap_err();
    assert_says(
        error,
        "the columns are `text`, `tags`, `amount`, but a record has `text`, `amount`",
    );
    assert_says(
        write(&[1], &scratch.path("out"), Csv::new(), None).unwrap_err(),
        "must be a struct",
    );
}

#[test]
fn a_restored_sink_knows_its_files_by_their_extensions() {
    let scratch = Scratch::new();
    for _ in 0..2 {
        let env = configured(2, &[("execution.checkpointing.dir", &scratch.path("state"))]);
        let sink =
            FileSink::new(scratch.path("out")).encoded_as(JsonLines).compressed(Compression::Gzip);
        env.from_elements([1]).sink_to("files", sink);
        run(env);
        assert!(matches!(&names(scratch.path("out"))[..], [only] if only.ends_with(".jsonl.gz")));
    }
}

#[test]
fn records_that_look_like_no_record_come_back() {
    #[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
    struct Odd {
        word: Option<String>,
        nested: Option<(u8, Vec<bool>)>,
    }
    fn check<T: Data + Clone + Sync + std::fmt::Debug + PartialEq>(records: &[T]) {
        let scratch = Scratch::new();
        write(records, &scratch.path("out"), Csv::new(), None).unwrap();
        let text = committed_text(scratch.path("out"));
        assert_eq!(crate::read::<T>(&text, Format::new()).unwrap(), records, "{text}");
    }
    #[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
    struct Word {
        word: String,
    }
    check(&["word", "", "WORD"].map(|word| Word { word: word.to_owned() }));
    check(&[Odd { word: None, nested: None }, Odd { word: None, nested: Some((1, vec![true])) }]);
    check(&[("a".to_owned(), 1), (String::new(), 2)]);
}
