//! Holds many idle MCP sessions, each on its own WebSocket at `/mcp` with permessage-deflate, on loopback only.
//!
//! Usage: `bench-crowd PORT SOCKETS IDLE_SECONDS [BEARER]`
//!
//! Each socket initializes, lists the tools and calls `echo` once. When all have then been idle for IDLE_SECONDS, it
//! prints how many are open and waits for its standard input to end, which must be soon: it sends no heartbeats
//! meanwhile. Then it calls `echo` on each again, and prints how many answered. Exits 1 on any error.

use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use towline_bench::session::{Session, Transport};
use towline_bench::websocket::{Offer, Socket};
use towline_bench::{Result, watchdog};

const USAGE: &str = "usage: bench-crowd PORT SOCKETS IDLE_SECONDS [BEARER]";
const BUFFER_BYTES: usize = 4096;
/// As often as a browser answers Towline's pings.
const HEARTBEAT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(100);
/// How long past IDLE_SECONDS the whole program may live.
const GRACE: Duration = Duration::from_secs(180);

struct Crowd<'a> {
    sessions: Vec<Session<'a>>,
    last_heartbeat: Instant,
}

impl Crowd<'_> {
    fn keep_alive(&mut self) -> Result<()> {
        if self.last_heartbeat.elapsed() >= HEARTBEAT {
            self.last_heartbeat = Instant::now();
            for (number, session) in self.sessions.iter_mut().enumerate() {
                if let Transport::WebSocket(socket) = &mut session.transport {
                    socket.heartbeat().map_err(|error| format!("socket {number}, while idle: {error}"))?;
                }
            }
        }
        Ok(())
    }
}

fn join<'a>(port: u16, bearer: Option<&str>, number: usize, buffer: &'a mut [u8]) -> Result<Session<'a>> {
    let socket = Socket::open(port, "/mcp", bearer, Offer::McpAndDeflate, buffer)?;
    let mut session = Session::open(Transport::WebSocket(socket))?;
    session.echo(&format!("{number:x<64}"))?;
    Ok(session)
}

fn run(args: &[String]) -> Result<()> {
    let ([port, sockets, seconds] | [port, sockets, seconds, _]) = args else {
        return Err(USAGE.into());
    };
    let (port, sockets, bearer) = (port.parse()?, sockets.parse()?, args.get(3).map(String::as_str));
    let idle = Duration::try_from_secs_f64(seconds.parse()?)?;
    watchdog::exit_after("bench-crowd", idle + GRACE);

    let mut buffers = vec![[0; BUFFER_BYTES]; sockets];
    let mut crowd = Crowd { sessions: Vec::new(), last_heartbeat: Instant::now() };
    for (number, buffer) in buffers.iter_mut().enumerate() {
        let session = join(port, bearer, number, buffer).map_err(|error| format!("socket {number}: {error}"))?;
        crowd.sessions.push(session);
        crowd.keep_alive()?;
    }
    let opened = Instant::now();
    while opened.elapsed() < idle {
        thread::sleep(POLL);
        crowd.keep_alive()?;
    }
    println!("{}", crowd.sessions.len());
    io::copy(&mut io::stdin(), &mut io::sink())?;

    for number in 0..sockets {
        crowd.keep_alive()?;
        let answer = crowd.sessions[number].echo(&format!("{number:y<64}"));
        answer.map_err(|error| format!("socket {number}, after being idle: {error}"))?;
    }
    println!("{sockets}");
    Ok(())
}

fn main() -> ExitCode {
    match run(&env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
