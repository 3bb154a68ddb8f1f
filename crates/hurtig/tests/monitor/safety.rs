//! Whom the server answers, and what it makes of bad requests.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use hurtig::{Error, ErrorKind};
use serde_json::Value;

use crate::{operations::Running, support::*, watched};

impl Running {
    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.job.web_address().unwrap()).unwrap();
        stream.set_read_timeout(Some(HANG)).unwrap();
        stream
    }

    /// The status code of the reply to these very bytes. A refusal must have Flink's shape.
    #[track_caller]
    fn send(&self, request: impl AsRef<[u8]>) -> (u16, String) {
        let (mut stream, mut reply) = (self.connect(), String::new());
        stream.write_all(request.as_ref()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        let code = reply[9..12].parse().unwrap();
        if code >= 400 {
            let body = serde_json::from_str::<Value>(reply.split_once("\r\n\r\n").unwrap().1);
            assert!(body.is_ok_and(|body| body["errors"][0].is_string()), "{reply}");
        }
        (code, reply)
    }

    /// Headers are separated by `|`.
    #[track_caller]
    fn ask(&self, line: &str, headers: &str, body: &str) -> (u16, String) {
        let (line, length) = (line.replace("JOB", &self.path), body.len());
        let headers = format!("Connection: close|Content-Length: {length}|{headers}");
        let headers = headers.trim_end_matches('|').replace('|', "\r\n");
        self.send(format!("{line} HTTP/1.1\r\n{headers}\r\n\r\n{body}"))
    }
}

#[test]
fn foreign_hosts_and_origins_are_refused() {
    let running = Running::start(&[("rest.allowed-hosts", "Jobs.example, *.svc")]);
    for (headers, expected) in [
        ("Host: localhost:9999", 200),
        ("Host: [::1]:1", 200),
        ("Host: jobs.EXAMPLE.", 200),
        ("Host: sums.default.svc:80", 200),
        ("Host: other.example", 403),
        ("Host: localhost.other.example", 403),
        ("Host: 127.0.0.1.other.example", 403),
        ("Host: notsvc", 403),
        ("Host: 192.0.2.1", 403),
        ("Host: localhost|Host: other.example", 403),
        ("Host: other.example|X-Forwarded-Host: localhost", 403),
        ("Host: other.example@localhost", 400),
        ("Host: localhost:1|Origin: http://localhost:1", 200),
        ("Host: localhost:1|Origin: http://localhost:2", 403),
        ("Host: localhost:1|Origin: null", 403),
        ("Host: localhost|Origin: http://a.svc", 403),
        ("Host: localhost|Origin: http://proxy|X-Forwarded-Host: proxy", 200),
        ("Host: localhost|Origin: https://proxy|Sec-Fetch-Site: same-origin", 200),
        ("Host: localhost|Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: document", 200),
        ("Host: localhost|Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: script", 403),
        ("Host: localhost|Sec-Fetch-Site: same-site|Sec-Fetch-Dest: iframe", 403),
    ] {
        assert_eq!(running.ask("GET /jobs", headers, "").0, expected, "{headers}");
    }
    for line in ["PATCH JOB", "POST JOB/stop", "OPTIONS JOB"] {
        assert_eq!(running.ask(line, "Host: localhost|Origin: http://other.example", "").0, 403);
    }
    assert_eq!(cancel(running.job).kind(), ErrorKind::Cancelled);
}

#[test]
fn a_token_is_needed_for_all_but_the_probes() {
    if child_argument().is_none() {
        let ending = Process::start(this_test("").env("HURTIG_WEB_TOKEN", "s3:cret\n")).finish();
        return assert_eq!(ending.code, Some(0), "{ending:?}");
    }
    let running = Running::start(&[]);
    for path in ["/", "/metrics", "/v1/jobs", "/hurtig/status", "/none", "/health/../jobs"] {
        let (code, reply) = running.ask(&format!("GET {path}"), "", "");
        assert!(code == 401 && reply.contains("www-authenticate: Basic"), "{path}: {reply}");
    }
    for (headers, expected) in [
        ("Authorization: Bearer s3:cret", 200),
        ("Authorization: bearer s3:cret|Host: 192.0.2.1:8081", 200),
        // `ada:s3:cret`, and then `s3:cret`.
        ("Authorization: Basic YWRhOnMzOmNyZXQ=", 200),
        ("Authorization: Basic czM6Y3JldA==", 401),
        ("Authorization: Bearer s3:cre", 401),
        ("Authorization: Bearer ", 401),
        ("Authorization: s3:cret", 401),
        ("Authorization: Bearer s3:cret|Host: other.example", 403),
        ("Authorization: Bearer s3:cret|Host: localhost|Origin: http://other.example", 403),
    ] {
        assert_eq!(running.ask("GET /", headers, "").0, expected, "{headers}");
    }
    for probe in ["GET /health", "GET /ready"] {
        assert_eq!(running.ask(probe, "Host: 192.0.2.1:8081", "").0, 200);
    }
    cancel(running.job);
}

#[test]
fn malformed_and_numerous_requests_leave_the_job_alone() {
    let running = Running::start(&[]);
    let zeros = "0".repeat(32);
    for (line, body, expected) in [
        ("GET /none", "", 404),
        ("GET /v2/jobs", "", 404),
        ("GET /jobs/zz", "", 400),
        ("GET /jobs/%FF", "", 400),
        (&format!("PATCH /jobs/{zeros}"), "", 404),
        (&format!("GET JOB/vertices/{zeros}"), "", 404),
        (&format!("GET JOB/savepoints/{zeros}"), "", 404),
        ("GET JOB/exceptions?maxExceptions=-1", "", 400),
        ("GET JOB/checkpoints/config", "", 404),
        ("GET /jobs/metrics?get=a&agg=mode", "", 400),
        ("GET /hurtig/history?after=x", "", 400),
        ("GET /hurtig/operators/x/key", "", 400),
        ("GET /v1/metrics", "", 404),
        ("GET /jobs//status", "", 404),
        ("GET /page/views/none.js", "", 404),
        ("GET /page/views/app.js", "", 200),
        ("GET /v1JOB/status/", "", 200),
        ("HEAD /health", "", 200),
        ("DELETE JOB", "", 405),
        ("POST /", "", 405),
        ("POST /health", "", 405),
        ("GET /v1JOB/stop", "", 405),
        ("PATCH JOB?mode=stop", "", 400),
        ("POST JOB/stop", "", 400),
        ("POST JOB/stop", "{", 400),
        ("POST JOB/checkpoints", "[null, null]", 400),
        ("POST JOB/checkpoints", r#"{"triggerId": "zz"}"#, 400),
        ("POST JOB/checkpoints", r#"{"checkpointType": 1}"#, 400),
        ("POST JOB/checkpoints", &r#"{"a":"#.repeat(10_000), 400),
        ("POST JOB/checkpoints", &" ".repeat(1 << 20), 413),
        ("no request at all", "", 400),
        (&format!("GET /{}", "a".repeat(1 << 20)), "", 431),
    ] {
        assert_eq!(running.ask(line, "", body).0, expected, "{line:.80} {body:.80}");
    }
    assert_eq!(running.ask("GET /jobs", &"A: b|".repeat(200), "").0, 431);
    assert_eq!(running.send(b"\x16\x03\x01\x00\xff\r\n\r\n").0, 400);
    let chunked =
        format!("POST {}/stop HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", running.path);
    assert_eq!(running.send(chunked.clone() + "20000\r\n" + &" ".repeat(0x20000)).0, 413);
    assert_eq!(running.send(chunked + "no size\r\n").0, 400);

    let mut crowd = Vec::from_iter((0..200).map(|_| running.connect()));
    crowd[199].write_all(b"GET /jobs HTTP/1.1\r\nHos").unwrap();
    assert_eq!(running.ask("GET /ready", "", "").0, 200);
    assert_eq!(crowd[0].read(&mut [0]).unwrap(), 0);
    assert_eq!(running.web.get("/hurtig/status")["restarts"], 0);
    cancel(running.job);
}

#[test]
fn a_job_does_not_start_on_an_open_address_or_a_port_in_use() {
    let refusal = |settings: &[(&str, &str)]| -> Error {
        let env = watched(1, settings);
        let seen = env.from_elements([1]).collect();
        let error = failure(env);
        assert!(seen.take().is_empty());
        error
    };
    let open = refusal(&[("rest.bind-address", "192.0.2.1")]);
    assert_says(
        open,
        "needs a token to listen on 192.0.2.1, which is not loopback; set HURTIG_WEB_TOKEN",
    );
    let other = Server::new();
    let in_use = refusal(&[("rest.port", &other.port().to_string())]);
    assert_says(in_use, &format!("{}: the port is in use", other.address()));

    let ports = other.port()..=other.port().saturating_add(100);
    let running =
        Running::start(&[("rest.bind-port", &format!("{}-{}", ports.start(), ports.end()))]);
    let address = running.job.web_address().unwrap();
    assert!(address.ip().is_loopback() && ports.contains(&address.port()));
    cancel(running.job);
}
