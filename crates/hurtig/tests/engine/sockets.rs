//! The socket source and the socket sink, against servers on the loopback interface.

use hurtig::{
    ErrorKind, Job,
    connectors::{Collected, SocketSink},
    prelude::*,
};

use crate::support::*;

fn read(source: TextSource) -> (Job, Collected<String>) {
    let env = environment(3);
    let lines = env.read_text(source).lines().collect();
    (start(env), lines)
}

#[test]
fn a_line_can_be_split_anywhere_between_packets() {
    let server = Server::new();
    let (job, lines) = read(TextSource::socket(&server.address()));
    let mut peer = server.accept();
    let text = "blå 🦀\r\n".as_bytes();
    for cut in 0..text.len() {
        // Once the line before it has arrived, the first part has been read by itself.
        peer.send([b"before\n", &text[..cut]].concat());
        assert_eq!(next_records(&lines, 1), ["before"]);
        peer.send(&text[cut..]);
        assert_eq!(next_records(&lines, 1), ["blå 🦀"]);
    }
    drop(peer);
    wait(job).unwrap();
}

#[test]
fn a_socket_has_flinks_line_ends() {
    for (delimiter, sent, expected) in [
        ("\n", "a\rb\r\r\n\nlast\r", &["a\rb\r", "", "last\r"][..]),
        ("||", "a\r||b\n|||c|", &["a\r", "b\n", "|c|"]),
    ] {
        let server = Server::new();
        let (job, lines) = read(TextSource::socket(&server.address()).delimiter(delimiter));
        server.accept().send(sent);
        wait(job).unwrap();
        assert_eq!(lines.take(), expected);
    }
}

#[test]
fn a_delimiter_can_be_split_between_packets() {
    let server = Server::new();
    let (_job, lines) = read(TextSource::socket(&server.address()).delimiter("<end>"));
    let mut peer = server.accept();
    peer.send("a<end>b<en");
    assert_eq!(next_records(&lines, 1), ["a"]);
    peer.send("d>");
    assert_eq!(next_records(&lines, 1), ["b"]);
}

#[test]
fn a_partial_line_carries_over_a_reconnect() {
    let server = Server::new();
    let (job, lines) = read(TextSource::socket(&server.address()).max_connections(Some(2)));
    server.accept().send("a\nb");
    server.accept().send("c\nd");
    wait(job).unwrap();
    assert_eq!(lines.take(), ["a", "bc", "d"]);
}

#[test]
fn a_refused_connection_names_the_operator_and_the_address() {
    let closed = ClosedPort::new();
    let address = format!("{HOST}:{}", closed.port());
    let (source, sink) = (environment(2), environment(2));
    source.socket_text_stream(HOST, closed.port()).discard();
    sink.from_elements([1]).write_to_socket(HOST, closed.port());
    for (env, name) in [(source, format!("tcp://{address}")), (sink, "Socket".to_owned())] {
        let error = failure(env);
        assert_eq!((error.kind(), error.operator()), (ErrorKind::Io, Some(name.as_str())));
        assert_says(error, &format!("cannot connect to {address}: Connection refused"));
    }
}

#[test]
fn an_address_without_a_port_is_a_mistake_with_a_remedy() {
    for address in [HOST, "127.0.0.1:", "127.0.0.1:port", "127.0.0.1:99999", ":9000", ""] {
        let env = environment(1);
        env.read_text(TextSource::socket(address)).lines().discard();
        let error = failure(env);
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
        assert_says(error, "give a host and a port, such as `localhost:9000`");
    }
}

#[test]
fn bad_text_from_a_socket_has_a_line_number() {
    let endless = [b"a\n".to_vec(), vec![b'x'; 200]].concat();
    for (sent, problem) in [(&b"a\n\xFF\n"[..], "invalid text"), (&endless, "the line is longer")] {
        let server = Server::new();
        let (job, _) = read(TextSource::socket(&server.address()).max_line_bytes(100));
        let mut peer = server.accept();
        peer.send(sent);
        assert_says(wait(job).unwrap_err(), &format!("at {}:2: {problem}", server.url()));
    }
}

#[test]
fn cancelling_hangs_up() {
    let server = Server::new();
    let (job, lines) = read(TextSource::socket(&server.address()).max_connections(None));
    let mut peer = server.accept();
    peer.send("a\n");
    next_records(&lines, 1);
    assert_eq!(cancel(job).to_string(), "the job was cancelled");
    assert_eq!(peer.line(), None);
}

#[test]
fn lines_keep_their_order_from_socket_to_socket() {
    for env in environments() {
        let (input, output) = (Server::new(), Server::new());
        let lines = env.socket_text_stream(HOST, input.port());
        lines.map(|line| line + "!").write_to_socket(HOST, output.port());
        let job = start(env);
        let (mut input, mut output) = (input.accept(), output.accept());
        input.send("first\n");
        assert_eq!(output.line().unwrap(), "first!");
        let text: String = (0..50_000).map(|n| format!("{n}\n")).collect();
        std::thread::spawn(move || input.send(text));
        assert_same(&output.rest(), &Vec::from_iter((0..50_000).map(|n| format!("{n}!"))));
        wait(job).unwrap();
    }
}

#[test]
fn each_instance_of_a_socket_sink_has_its_own_connection() {
    let (env, server) = (environment(3), Server::new());
    env.from_elements(0..3).rebalance().sink_to("out", SocketSink::new(&server.address()));
    run(env);
    assert_eq!(sorted((0..3).map(|_| server.accept().rest())), [["0"], ["1"], ["2"]]);
}

#[test]
fn a_server_that_hangs_up_fails_the_sink() {
    let (env, server) = (environment(2), Server::new());
    env.generate_endless(|_, _| 0_u64..).write_to_socket(HOST, server.port());
    let job = start(env);
    drop(server.accept());
    let error = wait(job).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert_says(error, &format!("cannot write to {}", server.address()));
}

#[test]
fn a_sink_whose_server_does_not_read_can_be_cancelled() {
    let (env, server) = (environment(1), Server::new());
    // Far more than the buffers of a connection hold, in one write.
    let huge = env.from_elements([0]).map(|_| format!("first\n{}", "x".repeat(64 << 20)));
    huge.write_to_socket(HOST, server.port());
    let job = start(env);
    let mut peer = server.accept();
    assert_eq!(peer.line().unwrap(), "first");
    assert_eq!(cancel(job).to_string(), "the job was cancelled");
}

#[test]
fn a_source_and_a_sink_connect_again_after_a_restart() {
    let (scratch, input, output) = (Scratch::new(), Server::new(), Server::new());
    let env = restarting(1, &scratch.path("state"));
    let lines = env.read_text(TextSource::socket(&input.address())).lines();
    failing_once_at(lines, vec!["bad".to_owned()])
        .sink_to("out", SocketSink::new(&output.address()));
    let job = start(env);
    let (mut sender, receiver) = (input.accept(), output.accept());
    sender.send("bad\n");
    assert!(receiver.rest().is_empty());
    input.accept().send("good\n");
    assert_eq!(output.accept().rest(), ["good"]);
    wait(job).unwrap();
}
