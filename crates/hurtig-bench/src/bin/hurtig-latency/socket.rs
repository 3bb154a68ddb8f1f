//! Measures a job from socket to socket through one shuffle: its CPU use while idle, and its
//! latency at 10,000 records a second. The servers are threads of this process, on loopback.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use hurtig::prelude::*;

const IDLE: Duration = Duration::from_secs(5);
const RECORDS: u32 = 100_000;
const INTERVAL: Duration = Duration::from_micros(100);
const KEYS: u32 = 1_000;

pub(crate) fn run() -> Result {
    let (input, output) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    let env = Environment::new();
    env.set_parallelism(2);
    env.read_text(TextSource::socket(&input.local_addr()?.to_string()))
        .parse(fields::<(u32, u32)>)
        .key_by(|&(key, _)| key)
        .map_with_state("count", |count: &mut Option<u32>, (_, number)| {
            *count.get_or_insert(0) += 1;
            number
        })
        .write_to_socket("127.0.0.1", output.local_addr()?.port());
    let job = env.execute_async("latency")?;
    let (input, output) = (input.accept()?.0, output.accept()?.0);

    let before = cpu_time()?;
    thread::sleep(IDLE);
    let idle_percent = 100.0 * (cpu_time()? - before).div_duration_f64(IDLE);

    let start = Instant::now();
    let sender = thread::spawn(move || send(input, start));
    let mut latencies = Vec::new();
    for line in BufReader::new(output).lines() {
        // From when the record was due, so that a stall of the sender counts too.
        latencies.push(start.elapsed().saturating_sub(INTERVAL * line?.parse()?));
    }
    sender.join().map_err(|_| "the sender panicked")??;
    job.wait()?;
    assert_eq!(latencies.len(), RECORDS as usize);

    latencies.sort();
    let [p50, p99, p999] =
        [500, 990, 999].map(|rank| latencies[latencies.len() * rank / 1000].as_micros());
    println!(
        r#"{{"idle_cpu_percent":{idle_percent:.3},"p50_us":{p50},"p99_us":{p99},"p99.9_us":{p999}}}"#
    );
    Ok(())
}

fn send(mut socket: TcpStream, start: Instant) -> Result {
    socket.set_nodelay(true)?;
    for number in 0..RECORDS {
        thread::sleep((INTERVAL * number).saturating_sub(start.elapsed()));
        socket.write_all(format!("{} {number}\n", number % KEYS).as_bytes())?;
    }
    Ok(())
}

/// Of all threads, on Linux.
fn cpu_time() -> Result<Duration> {
    let mut nanos = 0;
    for task in fs::read_dir("/proc/self/task")? {
        let statistics = fs::read_to_string(task?.path().join("schedstat"))?;
        nanos += fields::<(u64, u64, u64)>(&statistics)?.0;
    }
    Ok(Duration::from_nanos(nanos))
}
