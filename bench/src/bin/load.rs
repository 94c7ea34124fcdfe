//! A load client for MCP over Streamable HTTP, for loopback servers only.
//!
//! Usage: `bench-load URL CONNECTIONS SECONDS PAYLOAD_BYTES [BEARER]`
//!
//! Each keep-alive connection opens its own session and finds the tool whose name ends in `echo`. It calls that with a
//! unique text, checks the reply's id and text, and calls again. One JSON line goes to stdout, in which `calls` and the
//! latencies count correct replies only. The exit status is 1 if there was any error.

use std::error::Error;
use std::net::{SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, process, thread};

use towline_bench::Result;
use towline_bench::http::Connection;
use towline_bench::session::Session;

const USAGE: &str = "usage: bench-load URL CONNECTIONS SECONDS PAYLOAD_BYTES [BEARER]";
/// The program ends this long after SECONDS, whatever the server does.
const GRACE: Duration = Duration::from_secs(60);
/// A connection gives up after this many failed calls.
const MAX_ERRORS: usize = 100;

struct Config {
    address: SocketAddr,
    host: String,
    path: String,
    bearer: Option<String>,
    connections: usize,
    duration: Duration,
    payload_bytes: usize,
}

impl Config {
    fn parse(args: &[String]) -> Result<Config> {
        if !(4..=5).contains(&args.len()) {
            return Err("wrong number of arguments".into());
        }
        let url = args[0].strip_prefix("http://").ok_or("URL must start with http://")?;
        let (host, path) = url.split_once('/').unwrap_or((url, ""));
        let address = host.to_socket_addrs()?.find(|address| address.ip().is_loopback());
        Ok(Config {
            address: address.ok_or("URL must be on loopback")?,
            host: host.to_owned(),
            path: format!("/{path}"),
            connections: args[1].parse()?,
            duration: Duration::try_from_secs_f64(args[2].parse()?)?,
            payload_bytes: args[3].parse()?,
            bearer: args.get(4).cloned(),
        })
    }
}

#[derive(Default)]
struct Tally {
    latencies: Vec<Duration>,
    errors: usize,
}

impl Tally {
    /// Counts an error, and prints it if it is the first.
    fn fail(&mut self, connection_number: usize, error: &dyn Error) {
        if self.errors == 0 {
            eprintln!("connection {connection_number}: {error}");
        }
        self.errors += 1;
    }
}

struct Measurement {
    tally: Tally,
    elapsed: Duration,
}

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let config = match Config::parse(&args) {
        Ok(config) => config,
        Err(error) => {
            eprintln!("bench-load: {error}\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    exit_after(config.duration + GRACE);

    let Measurement { mut tally, elapsed } = measure(&config);
    tally.latencies.sort_unstable();
    let calls = tally.latencies.len();
    let errors = tally.errors;
    let rate = calls as f64 / elapsed.as_secs_f64();
    let p50 = percentile(&tally.latencies, 50).as_micros();
    let p99 = percentile(&tally.latencies, 99).as_micros();
    println!(r#"{{"calls":{calls},"errors":{errors},"calls_per_s":{rate:.1},"p50_us":{p50},"p99_us":{p99}}}"#);
    if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn exit_after(limit: Duration) {
    thread::spawn(move || {
        thread::sleep(limit);
        eprintln!("bench-load: still running after {limit:?}");
        process::exit(1)
    });
}

/// Runs every connection on a thread of its own. They and this thread meet before and after the timed part.
fn measure(config: &Config) -> Measurement {
    let barrier = &Barrier::new(config.connections + 1);
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for number in 0..config.connections {
            workers.push(scope.spawn(move || run_connection(config, number, barrier)));
        }
        barrier.wait();
        let started = Instant::now();
        barrier.wait();
        // This thread may have started its clock late. Without errors, the calls lasted at least the full duration.
        let elapsed = started.elapsed().max(config.duration);

        let mut total = Tally::default();
        for worker in workers {
            let tally = worker.join().expect("a connection panicked");
            total.latencies.extend(tally.latencies);
            total.errors += tally.errors;
        }
        Measurement { tally: total, elapsed }
    })
}

fn run_connection(config: &Config, number: usize, barrier: &Barrier) -> Tally {
    let mut tally = Tally::default();
    let connection = Connection::new(config.address, &config.host, &config.path, config.bearer.as_deref());
    let mut session = Session::open(connection);
    let padding = "x".repeat(config.payload_bytes);
    barrier.wait();
    match &mut session {
        Ok(session) => tally = call_for(config.duration, session, number, &padding),
        Err(error) => tally.fail(number, error.as_ref()),
    }
    barrier.wait();
    if let Ok(session) = session {
        session.close();
    }
    tally
}

fn call_for(duration: Duration, session: &mut Session, connection_number: usize, padding: &str) -> Tally {
    let mut tally = Tally::default();
    let deadline = Instant::now() + duration;
    while Instant::now() < deadline && tally.errors < MAX_ERRORS {
        let call_number = tally.latencies.len() + tally.errors;
        let mut text = format!("{connection_number}-{call_number}-");
        text += padding.get(text.len()..).unwrap_or("");
        let sent = Instant::now();
        match session.echo(&text) {
            Ok(()) => tally.latencies.push(sent.elapsed()),
            Err(error) => tally.fail(connection_number, error.as_ref()),
        }
    }
    tally
}

fn percentile(sorted: &[Duration], percent: usize) -> Duration {
    sorted.get(sorted.len() * percent / 100).copied().unwrap_or_default()
}
