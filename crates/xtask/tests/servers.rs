//! The servers do what the connectors' tests rely on.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use xtask::{Hdfs, Kafka, Postgres, S3, Server, run, run_with_input};

fn assert_listens_on_loopback_alone(server: &Server) {
    let id = server.process_id().expect("it runs");
    let files = fs::read_dir(format!("/proc/{id}/fd")).expect("its files").flatten();
    let targets: HashSet<_> = files.filter_map(|file| fs::read_link(file.path()).ok()).collect();
    let tables = ["tcp", "tcp6"]
        .map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default());
    let listeners: Vec<_> = (tables.iter().flat_map(|table| table.lines()))
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .filter(|row| row[3] == "0A")
        .filter(|row| targets.contains(std::path::Path::new(&format!("socket:[{}]", row[9]))))
        .map(|row| row[1])
        .collect();
    assert!(!listeners.is_empty());
    let loopback = ["0100007F:", "00000000000000000000000001000000:"];
    let is_local = |address: &&str| loopback.iter().any(|host| address.starts_with(host));
    assert!(listeners.iter().all(is_local), "{listeners:?}");
}

#[test]
fn kafka_keeps_a_transaction_through_a_kill_and_serves_it_on_each_listener() {
    let kafka = Kafka::start();
    assert_listens_on_loopback_alone(&kafka);
    kafka.create_topic_with("words", 1, &[("retention.ms", "-1")]);
    kafka.grow_topic("words", 2);
    let produce = ["-P", "-t", "words", "-p", "1", "-X", "transactional.id=test"];
    run_with_input(kafka.kcat().args(produce), "a\nb\n");
    assert_eq!(kafka.committed_offset("nobody", "words", 1), None);
    kafka.delete_groups("nobody");
    kafka.restart();
    kafka.delete_records("words", 1, 1);

    let read = |address: String, settings: &[&str]| {
        let mut kcat = xtask::kcat();
        kcat.args(["-C", "-c1", "-q", "-t", "words", "-p", "1", "-b", &address]);
        kcat.arg(format!("-Xssl.ca.location={}", kafka.ca_file().display()));
        run(kcat.args(settings.iter().map(|setting| format!("-X{setting}"))))
    };
    assert_eq!(read(kafka.address(), &[]), "b\n");
    assert_eq!(read(kafka.tls_address(), &["security.protocol=ssl"]), "b\n");
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let settings = [
            "security.protocol=sasl_ssl",
            &format!("sasl.mechanism={mechanism}"),
            &format!("sasl.username={}", Kafka::USER),
            &format!("sasl.password={}", Kafka::PASSWORD),
        ];
        assert_eq!(read(kafka.sasl_address(), &settings), "b\n");
    }
    kafka.delete_topic("words");
    assert!(!run(kafka.kcat().arg("-L")).contains("words"));
}

#[test]
fn postgres_keeps_rows_through_a_kill_and_checks_passwords() {
    let postgres = Postgres::start();
    assert_listens_on_loopback_alone(&postgres);
    postgres.query("create table t (n int, s text); insert into t values (1, 'å')");
    postgres.pause();
    let impatient = format!("{}?connect_timeout=1", postgres.url());
    let succeeds = |url: &str| {
        xtask::psql().args([url, "-c", "select"]).output().expect("psql runs").status.success()
    };
    assert!(!succeeds(&impatient));
    postgres.resume();
    let ca = postgres.ca_file();
    assert!(succeeds(&format!(
        "{}?sslmode=verify-full&sslrootcert={}",
        postgres.url(),
        ca.display()
    )));
    assert!(!succeeds(&postgres.url().replace(Postgres::PASSWORD, "wrong")));
    postgres.restart();
    assert_eq!(postgres.query("select * from t"), "1|å\n");

    let (folder, address) = (postgres.folder().to_owned(), postgres.address());
    drop(postgres);
    assert!(!folder.exists() && TcpStream::connect(address).is_err());
}

#[test]
fn s3_honours_conditions_and_keeps_an_upload_through_a_kill() {
    const PRELUDE: &str = "
import boto3, sys
s3 = boto3.client('s3')
at = dict(Bucket='bucket', Key='a')
def put(**condition):
    try: return s3.put_object(**at, Body=b'x', **condition)['ETag']
    except s3.exceptions.ClientError as error: return error.response['Error']['Code']
";
    let s3 = S3::start();
    assert_listens_on_loopback_alone(&s3);
    let python = |script: &str| run(s3.python().arg("-c").arg(format!("{PRELUDE}{script}")));
    let upload = python(
        "
tag = put(IfNoneMatch='*')
assert put(IfNoneMatch='*') == put(IfMatch='\"0\"') == 'PreconditionFailed'
assert put(IfMatch=tag) == tag
print(s3.create_multipart_upload(**at)['UploadId'], end='')",
    );
    s3.restart();
    let listing = python(&format!(
        "
at['UploadId'] = '{upload}'
tag = s3.upload_part(**at, PartNumber=1, Body=b'abc')['ETag']
s3.complete_multipart_upload(**at, MultipartUpload=dict(Parts=[dict(PartNumber=1, ETag=tag)]))
s3.copy_object(Bucket='bucket', Key='b', CopySource='bucket/a')
print([(o['Key'], o['Size']) for o in s3.list_objects_v2(Bucket='bucket')['Contents']])"
    ));
    assert_eq!(listing, "[('a', 3), ('b', 3)]\n");
}

#[test]
fn hdfs_keeps_a_file_through_a_kill() {
    let hdfs = Hdfs::start();
    assert_listens_on_loopback_alone(&hdfs);
    run_with_input(hdfs.shell().args(["-put", "-", "/a"]), "text");
    hdfs.kill();
    assert!(TcpStream::connect(hdfs.address()).is_err());
    hdfs.restart();
    assert_eq!(run(hdfs.shell().args(["-cat", "/a"])), "text");
}

#[test]
fn a_server_ends_when_its_owner_is_killed() {
    let mut owner = Command::new(env!("CARGO_BIN_EXE_xtask"))
        .args(["serve", "postgres"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("it starts");
    let mut url = String::new();
    BufReader::new(owner.stdout.take().expect("a pipe")).read_line(&mut url).expect("an address");
    let folder = run(xtask::psql().args([url.trim(), "-c", "show data_directory"]));
    owner.kill().and_then(|()| owner.wait()).expect("it ends");

    let address = url.split(['@', '/']).nth(3).expect("a host and a port");
    let deadline = Instant::now() + Duration::from_secs(60);
    while TcpStream::connect(address).is_ok() || fs::exists(folder.trim()).expect("an answer") {
        assert!(Instant::now() < deadline, "the server or its data is still there");
        thread::sleep(Duration::from_millis(20));
    }
}
