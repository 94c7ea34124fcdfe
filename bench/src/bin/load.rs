//! A closed-loop load client for MCP over Streamable HTTP, for loopback servers only.
//!
//! Usage: `bench-load URL CONNECTIONS SECONDS PAYLOAD_BYTES [BEARER]`
//!
//! Each keep-alive connection opens its own session, finds the tool whose name ends in `echo`, and
//! calls it with a unique text, checking every reply's id and text. One JSON line goes to stdout;
//! `calls` and the latencies count correct replies only. The lines `start` and `stop` on stderr
//! bracket the timed part, so a harness can leave session set-up out. Exits 1 on any error.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{env, process, thread};

use towline_bench::json::{field, fields, items, unquote};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: bench-load URL CONNECTIONS SECONDS PAYLOAD_BYTES [BEARER]";
const VERSION: &str = "2025-06-18";
const IO_TIMEOUT: Duration = Duration::from_secs(10);
/// How long past SECONDS the whole program may live, whatever the server does.
const GRACE: Duration = Duration::from_secs(60);
/// A connection gives up after this many failed calls.
const MAX_ERRORS: u64 = 100;

struct Config {
    address: SocketAddr,
    path: String,
    /// Header lines sent with every request.
    headers: String,
    connections: usize,
    duration: Duration,
    payload: usize,
}

impl Config {
    fn parse(args: &[String]) -> Result<Config> {
        let ([url, connections, seconds, payload] | [url, connections, seconds, payload, _]) = args else {
            return Err("wrong number of arguments".into());
        };
        let rest = url.strip_prefix("http://").ok_or("URL must start with http://")?;
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let address = host.to_socket_addrs()?.find(|a| a.ip().is_loopback()).ok_or("URL must be on loopback")?;
        let mut headers = format!(
            "Host: {host}\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
        );
        if let Some(bearer) = args.get(4) {
            headers += &format!("Authorization: Bearer {bearer}\r\n");
        }
        Ok(Config {
            address,
            path: format!("/{path}"),
            headers,
            connections: connections.parse()?,
            duration: Duration::try_from_secs_f64(seconds.parse()?)?,
            payload: payload.parse()?,
        })
    }
}

#[derive(Default)]
struct Response {
    status: u16,
    session_id: Option<String>,
    is_sse: bool,
    closes: bool,
    body: String,
}

fn read_line(stream: &mut impl BufRead) -> Result<String> {
    let mut line = String::new();
    if stream.read_line(&mut line)? == 0 {
        return Err("connection closed".into());
    }
    line.truncate(line.trim_end().len());
    Ok(line)
}

fn read_more(stream: &mut impl BufRead, length: usize, body: &mut Vec<u8>) -> Result<()> {
    let start = body.len();
    body.resize(start + length, 0);
    Ok(stream.read_exact(&mut body[start..])?)
}

/// Reads one whole HTTP response; an SSE stream is read to its end, so the connection can be reused.
fn read_response(stream: &mut BufReader<TcpStream>) -> Result<Response> {
    let status = read_line(stream)?.split(' ').nth(1).ok_or("bad status line")?.parse()?;
    let mut response = Response { status, ..Response::default() };
    let (mut length, mut chunked) = (None, false);
    while let Some((name, value)) = read_line(stream)?.split_once(':') {
        let value = value.trim();
        match name.to_ascii_lowercase().as_str() {
            "content-length" => length = Some(value.parse()?),
            "transfer-encoding" => chunked = value.eq_ignore_ascii_case("chunked"),
            "content-type" => response.is_sse = value.starts_with("text/event-stream"),
            "connection" => response.closes = value.eq_ignore_ascii_case("close"),
            "mcp-session-id" => response.session_id = Some(value.to_owned()),
            _ => {}
        }
    }
    let mut body = Vec::new();
    if chunked {
        loop {
            let size = usize::from_str_radix(read_line(stream)?.split(';').next().unwrap_or(""), 16)?;
            if size == 0 {
                break;
            }
            read_more(stream, size, &mut body)?;
            read_line(stream)?;
        }
        while !read_line(stream)?.is_empty() {} // trailers
    } else if let Some(length) = length {
        read_more(stream, length, &mut body)?;
    } else if status != 204 {
        stream.read_to_end(&mut body)?;
        response.closes = true;
    }
    response.body = String::from_utf8(body)?;
    Ok(response)
}

/// The data of each event in an SSE stream.
fn sse_events(body: &str) -> Vec<String> {
    let (mut events, mut data) = (Vec::new(), String::new());
    for line in body.lines() {
        if let Some(part) = line.strip_prefix("data:") {
            data.push_str(part);
        } else if line.is_empty() && !data.is_empty() {
            events.push(std::mem::take(&mut data));
        }
    }
    events
}

struct Session<'a> {
    config: &'a Config,
    stream: Option<BufReader<TcpStream>>,
    /// Header lines that `initialize` settled.
    headers: String,
    tool: String,
    last_id: u64,
}

impl<'a> Session<'a> {
    fn open(config: &'a Config) -> Result<Self> {
        let mut session = Session { config, stream: None, headers: String::new(), tool: String::new(), last_id: 0 };
        let hello = session.request(
            "initialize",
            &format!(
                r#"{{"protocolVersion":"{VERSION}","capabilities":{{}},"clientInfo":{{"name":"load","version":"1"}}}}"#
            ),
        )?;
        let version = field(&hello, "protocolVersion").and_then(unquote).ok_or("no protocolVersion")?;
        session.headers += &format!("MCP-Protocol-Version: {version}\r\n");
        session.http("POST", r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#)?;
        let list = session.request("tools/list", "{}")?;
        session.tool = items(field(&list, "tools").unwrap_or(""))
            .filter_map(|tool| unquote(field(tool, "name")?))
            .find(|name| name.ends_with("echo"))
            .ok_or("no tool whose name ends in echo")?
            .to_owned();
        Ok(session)
    }

    /// One HTTP exchange. Reconnects first if the last one failed or closed the connection.
    fn http(&mut self, method: &str, body: &str) -> Result<Response> {
        let Config { address, path, headers, .. } = self.config;
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => {
                let stream = TcpStream::connect_timeout(address, IO_TIMEOUT)?;
                stream.set_nodelay(true)?;
                stream.set_read_timeout(Some(IO_TIMEOUT))?;
                stream.set_write_timeout(Some(IO_TIMEOUT))?;
                BufReader::with_capacity(1 << 16, stream)
            }
        };
        let request = format!(
            "{method} {path} HTTP/1.1\r\n{headers}{}Content-Length: {}\r\n\r\n{body}",
            self.headers,
            body.len()
        );
        stream.get_mut().write_all(request.as_bytes())?;
        let response = read_response(&mut stream)?;
        self.stream = (!response.closes).then_some(stream);
        if !(200..300).contains(&response.status) {
            return Err(format!("HTTP {}: {:.200}", response.status, response.body).into());
        }
        Ok(response)
    }

    /// Sends a JSON-RPC request and returns the raw `result` of the reply that has its id.
    fn request(&mut self, method: &str, params: &str) -> Result<String> {
        self.last_id += 1;
        let id = self.last_id.to_string();
        let response =
            self.http("POST", &format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#))?;
        if let ("initialize", Some(session_id)) = (method, &response.session_id) {
            self.headers += &format!("Mcp-Session-Id: {session_id}\r\n");
        }
        let messages = if response.is_sse { sse_events(&response.body) } else { vec![response.body] };
        for message in &messages {
            match fields(message, ["id", "result", "error"]) {
                [_, _, Some(error)] => return Err(format!("{method}: {error:.200}").into()),
                [Some(got), Some(result), _] if got == id => return Ok(result.to_owned()),
                [got, Some(_), _] => return Err(format!("{method}: reply has id {got:?}, not {id}").into()),
                _ => {} // a notification or a request from the server
            }
        }
        Err(format!("{method}: no reply").into())
    }

    fn echo(&mut self, text: &str) -> Result<()> {
        let result =
            self.request("tools/call", &format!(r#"{{"name":"{}","arguments":{{"text":"{text}"}}}}"#, self.tool))?;
        let echoed = field(&result, "content").and_then(|content| unquote(field(items(content).next()?, "text")?));
        if echoed != Some(text) {
            return Err(format!("wrong text in {result:.200}").into());
        }
        Ok(())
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
    let mut session = Session::open(config).map_err(|error| tally.fail(connection, &*error)).ok();
    let padding = "x".repeat(config.payload);
    barrier.wait();
    if let Some(session) = &mut session {
        let deadline = Instant::now() + config.duration;
        while Instant::now() < deadline && tally.errors < MAX_ERRORS {
            let mut text = format!("{connection}-{}-", session.last_id);
            text += padding.get(text.len()..).unwrap_or("");
            let sent = Instant::now();
            match session.echo(&text) {
                Ok(()) => tally.latencies.push(sent.elapsed()),
                Err(error) => tally.fail(connection, &*error),
            }
        }
    }
    barrier.wait();
    if let Some(session) = &mut session {
        let _ = session.http("DELETE", ""); // a server may refuse this
    }
    tally
}

fn main() {
    let config = Config::parse(&env::args().skip(1).collect::<Vec<_>>()).unwrap_or_else(|error| {
        eprintln!("bench-load: {error}\n{USAGE}");
        process::exit(2)
    });
    let limit = config.duration + GRACE;
    thread::spawn(move || {
        thread::sleep(limit);
        eprintln!("bench-load: still running after {limit:?}");
        process::exit(1)
    });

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
