//! Follows `/api/v1/events` on many WebSockets, each read by its own thread, on loopback only.
//!
//! Usage: `bench-subscribers PORT SOCKETS TURNS SECONDS [BEARER]`
//!
//! Every agent must be idle at the start. It prints SOCKETS once all are open. When each has seen TURNS turns end, it
//! prints a JSON line for each: `events`, the number of events of any kind, and `changes`, which has
//! `[agent, state, message, time]` for each `agent-status` with a new state. The time is when the event had been read,
//! in nanoseconds by the realtime clock. Exits 1 on any error, and after SECONDS.

use std::collections::HashMap;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, str, thread};

use towline_bench::json::{field, fields};
use towline_bench::websocket::{Offer, Socket};
use towline_bench::{Result, clock, watchdog};

const USAGE: &str = "usage: bench-subscribers PORT SOCKETS TURNS SECONDS [BEARER]";
/// Room for a `message-update` with the longest reply.
const BUFFER_BYTES: usize = 1 << 19;
/// How long past SECONDS the whole program may live.
const GRACE: Duration = Duration::from_secs(10);
const IDLE: &str = r#""idle""#;

/// Returns the socket's line of output. Names, states and ids stay JSON throughout.
fn follow(socket: &mut Socket, mut turns: usize) -> Result<String> {
    let (mut events, mut changes, mut states) = (0, Vec::new(), HashMap::new());
    while turns > 0 {
        socket.forget();
        let place = socket.receive()?.ok_or("the daemon closed it")?;
        let time = clock::now().as_nanos();
        events += 1;
        let event = str::from_utf8(socket.message(place))?;
        let data = match fields(event, ["event", "data"]) {
            [Some(r#""agent-status""#), Some(data)] => data,
            [Some(r#""reset""#), _] => return Err("it was told that it had missed events".into()),
            _ => continue,
        };
        let [Some(agent), Some(state), Some(current), Some(last)] =
            fields(data, ["id", "state", "message_id", "last_turn"])
        else {
            return Err(format!("not an agent's status: {event:.300}").into());
        };
        if states.get(agent).map_or(IDLE, String::as_str) != state {
            states.insert(agent.to_owned(), state.to_owned());
            let message = if state == IDLE { field(last, "message_id").unwrap_or("null") } else { current };
            changes.push(format!("[{agent},{state},{message},{time}]"));
            turns -= usize::from(state == IDLE);
        }
    }
    Ok(format!(r#"{{"events":{events},"changes":[{}]}}"#, changes.join(",")))
}

fn run(args: &[String]) -> Result<()> {
    let ([port, sockets, turns, seconds] | [port, sockets, turns, seconds, _]) = args else {
        return Err(USAGE.into());
    };
    let (port, sockets, turns) = (port.parse()?, sockets.parse()?, turns.parse()?);
    let (limit, bearer) = (Duration::try_from_secs_f64(seconds.parse()?)?, args.get(4).map(String::as_str));
    watchdog::exit_after("bench-subscribers", limit + GRACE);

    let (start, (report, reports)) = (Instant::now(), mpsc::sync_channel(sockets));
    for number in 0..sockets {
        let socket = Socket::open(port, "/api/v1/events", bearer, Offer::Nothing, vec![0; BUFFER_BYTES].leak());
        let (mut socket, report) = (socket.map_err(|error| format!("socket {number}: {error}"))?, report.clone());
        thread::spawn(move || {
            let line = follow(&mut socket, turns).map_err(|error| format!("socket {number}: {error}"));
            // The socket goes along, so that closing it does not delay the others' last event.
            report.send((line, socket)).ok();
        });
    }
    println!("{sockets}");

    let mut finished = Vec::new();
    while finished.len() < sockets {
        let (line, socket) = reports
            .recv_timeout(limit.saturating_sub(start.elapsed()))
            .map_err(|_| format!("only {} of {sockets} saw {turns} turns end within {limit:?}", finished.len()))?;
        finished.push((line?, socket));
    }
    finished.iter().for_each(|(line, _)| println!("{line}"));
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
