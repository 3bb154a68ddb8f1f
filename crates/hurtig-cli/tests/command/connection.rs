//! Addresses, the token, and servers that are no job.

use std::{
    io::{BufRead, BufReader, ErrorKind, Write},
    net::TcpListener,
    thread,
};

use crate::{
    running::{Running, TOKEN},
    support::{Ending, Run, hurtig},
};

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

fn had_no_caller(listener: &TcpListener) -> bool {
    listener.set_nonblocking(true).unwrap();
    listener.accept().is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

/// Runs the command against a server that gives these replies, each as its status, headers and body.
fn against(replies: &[(&str, &str)], arguments: &[&str]) -> Ending {
    let (listener, address) = listen();
    let reply = |(head, body): &(&str, &str)| {
        format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
    };
    let replies = Vec::from_iter(replies.iter().map(reply));
    thread::spawn(move || {
        for (reply, caller) in replies.iter().zip(listener.incoming().flatten()) {
            BufReader::new(&caller).lines().map_while(Result::ok).find(String::is_empty);
            (&caller).write_all(reply.as_bytes()).unwrap();
        }
    });
    let ending = hurtig(arguments).args(["-m", &address]).env("HURTIG_WEB_TOKEN", TOKEN).run();
    assert!(!format!("{ending:?}").contains(TOKEN), "{ending:?}");
    ending
}

#[test]
fn the_token_goes_to_the_job_and_nowhere_else() {
    let job = Running::start("");
    let list = |token: &str| job.command(&["list"]).env("HURTIG_WEB_TOKEN", token).run();
    list(&format!("{TOKEN}\n")).success();
    list("").fails(1, "needs a token; put it in HURTIG_WEB_TOKEN");
    assert!(!list("guess").fails(1, "does not accept the token").stderr.contains("guess"));
    assert!(!list("two\nlines").fails(2, "one line of ASCII").stderr.contains("two"));

    let (other, elsewhere) = listen();
    let port = job.address.rsplit(':').next().unwrap();
    for address in [format!("-mhttp://localhost:{port}/"), format!("-Drest.port={port}")] {
        let mut list = job.command(&["list", &address]);
        list.env("HURTIG_WEB_ADDRESS", &elsewhere).env("ALL_PROXY", format!("http://{elsewhere}"));
        list.env_remove("NO_PROXY").env_remove("no_proxy").run().success();
    }
    let redirect = format!("307 Moved\r\nlocation: http://{elsewhere}/jobs/overview");
    against(&[(&redirect, "")], &["list"]).fails(3, "a redirect, which is not followed");
    let login = format!("http://ada:hunter2@{elsewhere}");
    for arguments in [&["list", "-m", &login][..], &["list", &login], &["status", &login]] {
        assert!(!hurtig(arguments).run().fails(2, "error").stderr.contains("hunter2"));
    }
    assert!(had_no_caller(&other));
}

#[test]
fn what_is_no_job_cannot_be_reached() {
    against(&[("200 OK", "<html>")], &["list"]).fails(3, "does not answer as a job");
    against(&[("502 Bad Gateway", "")], &["status"]).fails(3, "answers 502");
    let echo = format!(r#"{{"errors": ["\u001b[31m{TOKEN}"]}}"#);
    against(&[("404 No", &echo)], &["cancel"]).fails(3, r"shows no job: \u{1b}[31m******");

    let (_silent, address) = listen();
    hurtig(&["list", "-m", &address, "--timeout", "200ms"])
        .run()
        .fails(3, "no answer within 200ms");
}

#[test]
fn a_relative_folder_is_refused_for_a_job_on_another_machine() {
    let id = "0".repeat(32);
    let jobs =
        format!(r#"{{"jobs": [{{"jid": "{id}", "name": "", "state": "", "start-time": 0}}]}}"#);
    let replies = [&jobs, r#"{"has_state_dir": false}"#, r#"{"processes": [{"host": "a pod"}]}"#];
    let stop = against(&replies.map(|body| ("200 OK", body)), &["stop", "-p", "saves"]);
    stop.fails(2, "it is relative, and the job runs on `a pod`");
}

#[test]
fn there_is_help_and_completion() {
    assert!(hurtig(&["--help"]).run().success().concat().contains("3  No job can be reached"));
    let mistake = hurtig(&["\x1b[2J"]).env("CLICOLOR_FORCE", "1").run();
    mistake.fails(2, r"\u{1b}[2J");
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            hurtig(&["completions", shell]).run().success().concat().contains("savepoint-path")
        );
    }
}
