//! Look-ups over real connections.

use std::{
    io::{BufRead, BufReader, ErrorKind, Write},
    net::{SocketAddr, TcpListener},
    sync::{Arc, Barrier},
    thread,
    time::Duration,
};

use hurtig::prelude::*;
use tokio::{net::TcpStream, runtime::Handle};

use crate::{service::NEVER, support::*};

/// Answers a line with its capitals, but only ten at a time. It hangs up on the first five.
fn serve(connections: usize) -> SocketAddr {
    let listener = TcpListener::bind((HOST, 0)).unwrap();
    let (address, together) = (listener.local_addr().unwrap(), Arc::new(Barrier::new(10)));
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten().skip(5).take(connections) {
            let together = Arc::clone(&together);
            thread::spawn(move || {
                let mut line = String::new();
                BufReader::new(&stream).read_line(&mut line).unwrap();
                together.wait();
                stream.write_all(line.to_uppercase().as_bytes()).unwrap();
            });
        }
    });
    address
}

struct Capitals(SocketAddr);

impl AsyncFunction<String> for Capitals {
    type Out = String;

    async fn invoke(&self, word: &String) -> Result<Vec<String>> {
        let stream = TcpStream::connect(self.0).await?;
        stream.writable().await?;
        stream.try_write(format!("{word}\n").as_bytes())?;
        let mut answer = [0; 64];
        loop {
            stream.readable().await?;
            match stream.try_read(&mut answer) {
                Ok(0) => return Err("the server hung up".into()),
                Ok(length) => return Ok(vec![str::from_utf8(&answer[..length])?.trim().into()]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

#[test]
fn requests_overlap_and_are_retried_on_a_real_server() {
    let (env, address) = (environment(2), serve(50).to_string());
    let answers = env
        .from_elements((0..50).map(|n| format!("word{n}")))
        .async_ordered(NEVER)
        .capacity(10)
        .retry(Retry::fixed(5, Duration::from_millis(1)))
        .apply("capitals", move |_| {
            let mut found = Handle::current().block_on(tokio::net::lookup_host(&address))?;
            Ok(Capitals(found.next().ok_or("no address")?))
        })
        .global()
        .collect();
    run(env);
    assert_same(&answers.take(), &Vec::from_iter((0..50).map(|n| format!("WORD{n}"))));
}
