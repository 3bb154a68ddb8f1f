//! The sources and sinks that need no server. The driver counts the lines that a job has written.

use std::{
    fs::File,
    io,
    net::{Ipv4Addr, TcpListener, TcpStream},
    thread,
};

use hurtig::{
    Sink, StreamSink,
    connectors::{Compression, Csv, FileSink, Format, JsonLines},
    prelude::*,
};

use crate::{
    case::{Case, IO, Kind, LOCAL, MOVED, SAVED, case},
    input::{INPUT, Job, OUTPUT, Record, per_record},
};

pub(crate) fn cases() -> Vec<Case> {
    vec![
        case("generate", LOCAL, per_record, |job| job.records()),
        case("from-elements", MOVED, per_record, |job| job.env.from_elements(job.input.all())),
        case("from-iter", MOVED, per_record, |job| job.env.from_iter(job.input.all())),
        reader("read-text", MOVED, "write-files", |job| parse(job, files(job))),
        reader("read-lines", IO, "write-files", |job| {
            let lines = job.env.read_text(files(job)).lines();
            lines.map(|line| Record { key: 0, value: line.len() as i64 })
        }),
        reader("read-many-files", IO, "write-buckets", |job| parse(job, files(job))),
        reader("read-csv", IO, "write-csv", records),
        reader("read-json", IO, "write-json", records),
        reader("read-gzip", IO, "write-gzip", |job| parse(job, files(job))),
        reader("read-socket", IO, "write-text", |job| {
            let file = job.path(INPUT);
            let port = serve(job, |mut client| io::copy(&mut File::open(file)?, &mut client));
            parse(job, TextSource::socket(&format!("{}:{port}", Ipv4Addr::LOCALHOST)))
        }),
        case("discard", LOCAL, per_record, |job| {
            let records = job.records();
            records.clone().discard();
            records
        }),
        case(
            "collect",
            SAVED,
            |_| 0,
            |job| {
                let (all, collected) = (job.input.records, job.records().collect());
                job.afterwards(move || match collected.take().len() as u64 {
                    count if count == all => Ok(()),
                    count => Err(format!("collected {count} of {all} records").into()),
                });
                nothing(job)
            },
        ),
        case("print", IO, per_record, |job| written(job, job.records().print())),
        case("write-socket", IO, per_record, |job| {
            let file = job.path(OUTPUT);
            let port = serve(job, |mut client| io::copy(&mut client, &mut File::create(file)?));
            written(job, job.records().write_to_socket(&Ipv4Addr::LOCALHOST.to_string(), port))
        }),
        case("write-text", SAVED, per_record, |job| {
            written(job, job.records().write_as_text(job.path(OUTPUT)))
        }),
        case("write-files", SAVED, per_record, |job| write(job, folder(job))),
        case("write-buckets", SAVED, per_record, |job| {
            write(job, folder(job).bucket_by_key(|record| record.key % 100))
        }),
        case("write-csv", IO, per_record, |job| write(job, folder(job).encoded_as(Csv::new()))),
        case("write-json", IO, per_record, |job| write(job, folder(job).encoded_as(JsonLines))),
        case("write-gzip", IO.slow(), per_record, |job| {
            write(job, folder(job).compressed(Compression::Gzip))
        }),
    ]
}

fn reader(
    name: &'static str,
    kind: Kind,
    writer: &'static str,
    job: fn(&Job) -> Stream<Record>,
) -> Case {
    let mut case = case(name, kind, per_record, job);
    case.reads = Some(writer);
    case
}

fn files(job: &Job) -> TextSource {
    TextSource::file(job.path(INPUT))
}

fn parse(job: &Job, source: TextSource) -> Stream<Record> {
    job.env.read_text(source).parse(|line| fields(line).map(|(key, value)| Record { key, value }))
}

fn records(job: &Job) -> Stream<Record> {
    job.env.read_records(files(job), Format::new())
}

fn folder(job: &Job) -> FileSink<Record> {
    FileSink::new(job.path(OUTPUT))
}

fn write(job: &Job, sink: impl Sink<Record>) -> Stream<Record> {
    written(job, job.records().sink_to("write", sink))
}

/// A job with a sink of its own leaves nothing to tally.
fn written(job: &Job, _: StreamSink<Record>) -> Stream<Record> {
    nothing(job)
}

fn nothing(job: &Job) -> Stream<Record> {
    job.env.from_elements([])
}

/// Serves one client on loopback, from a thread whose CPU time counts as the job's.
fn serve(job: &Job, talk: impl FnOnce(TcpStream) -> io::Result<u64> + Send + 'static) -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
    let port = listener.local_addr().expect("a bound socket").port();
    let server = thread::spawn(move || talk(listener.accept()?.0));
    job.afterwards(|| Ok(server.join().map_err(|_| "the server panicked")?.map(drop)?));
    port
}
