//! A closed-loop load client for MCP over Streamable HTTP or a WebSocket, for loopback servers only.
//!
//! Usage: `bench-load URL CONNECTIONS SECONDS PAYLOAD_BYTES [BEARER]`
//!
//! A `ws://` URL, which must be on 127.0.0.1, gets a WebSocket with the subprotocol `mcp` and no compression.
//!
//! Each keep-alive connection opens its own session, finds the tool whose name ends in `echo`, and
//! calls it with a unique text, checking every reply's id and text. One JSON line goes to stdout;
//! `calls` and the latencies count correct replies only. The lines `start` and `stop` on stderr
//! bracket the timed part, so a harness can leave session set-up out. Exits 1 on any error.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, process, thread};

use towline_bench::http::Connection;
use towline_bench::session::{Session, Transport};
use towline_bench::websocket::{Offer, Socket};
use towline_bench::{Result, watchdog};

const USAGE: &str = "usage: bench-load URL CONNECTIONS SECONDS PAYLOAD_BYTES [BEARER]";
/// How long past SECONDS the whole program may live, whatever the server does.
const GRACE: Duration = Duration::from_secs(60);
/// A connection gives up after this many failed calls.
const MAX_ERRORS: u64 = 100;
/// Room in a WebSocket's buffer beyond the payload.
const SPARE_BYTES: usize = 1 << 16;

struct Config {
    is_websocket: bool,
    address: SocketAddr,
    host: String,
    path: String,
    bearer: Option<String>,
    connections: usize,
    duration: Duration,
    payload: usize,
}

impl Config {
    fn parse(args: &[String]) -> Result<Config> {
        let ([url, connections, seconds, payload] | [url, connections, seconds, payload, _]) = args else {
            return Err("wrong number of arguments".into());
        };
        let Some((scheme @ ("http" | "ws"), rest)) = url.split_once("://") else {
            return Err("URL must start with http:// or ws://".into());
        };
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let address = host.to_socket_addrs()?.find(|a| a.ip().is_loopback()).ok_or("URL must be on loopback")?;
        let is_websocket = scheme == "ws";
        if is_websocket && address.ip() != Ipv4Addr::LOCALHOST {
            return Err("a ws:// URL must be on 127.0.0.1".into());
        }
        Ok(Config {
            is_websocket,
            address,
            host: host.to_owned(),
            path: format!("/{path}"),
            bearer: args.get(4).cloned(),
            connections: connections.parse()?,
            duration: Duration::try_from_secs_f64(seconds.parse()?)?,
            payload: payload.parse()?,
        })
    }

    fn open<'a>(&self, buffer: &'a mut Vec<u8>) -> Result<Session<'a>> {
        let bearer = self.bearer.as_deref();
        Session::open(if self.is_websocket {
            buffer.resize(self.payload + SPARE_BYTES, 0);
            Transport::WebSocket(Socket::open(self.address.port(), &self.path, bearer, Offer::Mcp, buffer)?)
        } else {
            Transport::Http(Connection::new(self.address, &self.host, &self.path, bearer))
        })
    }
}

#[derive(Default)]
struct Tally {
    latencies: Vec<Duration>,
    errors: u64,
}

impl Tally {
    fn fail(&mut self, connection: usize, error: &dyn std::error::Error) {
        if self.errors == 0 {
            eprintln!("connection {connection}: {error}");
        }
        self.errors += 1;
    }
}

/// Runs one connection. All of them meet at `barrier` before and after the timed part.
fn run_connection(config: &Config, connection: usize, barrier: &Barrier) -> Tally {
    let mut tally = Tally::default();
    let mut buffer = Vec::new();
    let mut session = config.open(&mut buffer).map_err(|error| tally.fail(connection, &*error)).ok();
    let padding = "x".repeat(config.payload);
    barrier.wait();
    if let Some(session) = &mut session {
        let deadline = Instant::now() + config.duration;
        while Instant::now() < deadline && tally.errors < MAX_ERRORS {
            let mut text = format!("{connection}-{}-", tally.latencies.len() as u64 + tally.errors);
            text += padding.get(text.len()..).unwrap_or("");
            let sent = Instant::now();
            match session.echo(&text) {
                Ok(()) => tally.latencies.push(sent.elapsed()),
                Err(error) => tally.fail(connection, &*error),
            }
        }
    }
    barrier.wait();
    if let Some(session) = session {
        session.close();
    }
    tally
}

fn main() {
    let config = Config::parse(&env::args().skip(1).collect::<Vec<_>>()).unwrap_or_else(|error| {
        eprintln!("bench-load: {error}\n{USAGE}");
        process::exit(2)
    });
    watchdog::exit_after("bench-load", config.duration + GRACE);

    let (config, barrier) = (&config, &Barrier::new(config.connections + 1));
    let (tallies, elapsed) = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..config.connections).map(|n| scope.spawn(move || run_connection(config, n, barrier))).collect();
        barrier.wait();
        let started = Instant::now();
        eprintln!("start");
        barrier.wait();
        // This thread may wake late; without errors the run lasted at least its full duration.
        let elapsed = started.elapsed().max(config.duration);
        eprintln!("stop");
        (workers.into_iter().map(|worker| worker.join().expect("a connection panicked")).collect::<Vec<_>>(), elapsed)
    });

    let errors: u64 = tallies.iter().map(|tally| tally.errors).sum();
    let mut latencies: Vec<_> = tallies.into_iter().flat_map(|tally| tally.latencies).collect();
    latencies.sort_unstable();
    let calls = latencies.len();
    let percentile = |p: usize| latencies.get(calls * p / 100).map_or(0, Duration::as_micros);
    println!(
        r#"{{"calls":{calls},"errors":{errors},"calls_per_s":{:.1},"p50_us":{},"p99_us":{}}}"#,
        calls as f64 / elapsed.as_secs_f64(),
        percentile(50),
        percentile(99)
    );
    process::exit(i32::from(errors > 0));
}
