//! Watches a command's output through a pipe, websocketd or Towline's `/ws/mcp`, on loopback only.
//!
//! `bench-viewer time DIALECT PORT COMMAND REPEATS SECONDS [BEARER]` runs the command once, and again until either
//! limit is reached. For each run it prints a JSON line with `bytes`, and `first_s` and `end_s`: the times from before
//! the connect (or spawn) to the first output and to the end. DIALECT is `pipe`, which ignores PORT; `lines` or
//! `binary`, for a websocketd that was started with this command; or `executor`. While the clock runs, output is only
//! stored. Afterwards it is decoded and compared with what `sh -c COMMAND` prints.
//!
//! `bench-viewer stall PORT COMMAND [BEARER]` starts a run on `/ws/mcp` and prints its id. It then holds the
//! connection, reading nothing more, until its standard input ends.
//!
//! Exits 1 on any error.

use std::io::{self, Read};
use std::ops::Range;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, str};

use towline_bench::Result;
use towline_bench::json::{field, fields, unquote};
use towline_bench::websocket::{Offer, Socket};

const USAGE: &str = "usage: bench-viewer time (pipe | lines | binary | executor) PORT COMMAND REPEATS SECONDS [BEARER]
       bench-viewer stall PORT COMMAND [BEARER]";
/// A longer message can only be output, so it is not parsed while the clock runs.
const LONGEST_NOTICE: usize = 1024;
/// Buffer space for the handshake and notices. Output gets a multiple of its size, for framing and escapes.
const SPARE_BYTES: usize = 1 << 20;

struct Watched {
    first: Option<Duration>,
    end: Duration,
    output: Vec<u8>,
}

enum Notice<'a> {
    Running { id: &'a str },
    Output,
    Completed,
    Other,
}

fn shell(command: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).stdin(Stdio::null()).stdout(Stdio::piped());
    shell
}

fn watch_pipe(command: &str, buffer: &mut [u8]) -> Result<Watched> {
    let start = Instant::now();
    let mut child = shell(command).spawn()?;
    let mut stdout = child.stdout.take().ok_or("no pipe")?;
    let (mut first, mut filled) = (None, 0);
    while let length @ 1.. = stdout.read(&mut buffer[filled..])? {
        first.get_or_insert_with(|| start.elapsed());
        filled += length;
    }
    let end = start.elapsed();
    drop(stdout);
    child.wait()?;
    Ok(Watched { first, end, output: buffer[..filled].to_vec() })
}

/// `terminator` is what websocketd took off the end of each message.
fn watch_websocketd(port: u16, terminator: &[u8], buffer: &mut [u8]) -> Result<Watched> {
    let start = Instant::now();
    let mut socket = Socket::open(port, "/", None, Offer::Nothing, buffer)?;
    let (mut first, mut places) = (None, Vec::new());
    while let Some(place) = socket.receive()? {
        first.get_or_insert_with(|| start.elapsed());
        places.push(place);
    }
    let end = start.elapsed();
    let mut output = Vec::new();
    for place in places {
        output.extend(socket.message(place));
        output.extend(terminator);
    }
    Ok(Watched { first, end, output })
}

fn watch_executor(port: u16, command: &str, bearer: Option<&str>, buffer: &mut [u8]) -> Result<Watched> {
    let start = Instant::now();
    let mut socket = execute(port, command, bearer, buffer)?;
    let (mut first, mut places) = (None, Vec::new());
    loop {
        let place = receive(&mut socket)?;
        match classify(socket.message(place.clone()))? {
            Notice::Output => {
                first.get_or_insert_with(|| start.elapsed());
                places.push(place);
            }
            Notice::Completed => break,
            Notice::Running { .. } | Notice::Other => {}
        }
    }
    let end = start.elapsed();
    let mut output = Vec::new();
    for place in places {
        let message = str::from_utf8(socket.message(place))?;
        let content = field(message, "params").and_then(|params| field(params, "content")).and_then(unquote);
        unescape(content.ok_or_else(|| format!("not output: {message:.300}"))?, &mut output)?;
    }
    Ok(Watched { first, end, output })
}

/// Sends `execute` straight after the handshake, without waiting for the greeting.
fn execute<'a>(port: u16, command: &str, bearer: Option<&str>, buffer: &'a mut [u8]) -> Result<Socket<'a>> {
    let mut socket = Socket::open(port, "/ws/mcp", bearer, Offer::Nothing, buffer)?;
    // For printable ASCII, Rust's quoting is JSON's.
    socket.send_text(&format!(r#"{{"jsonrpc":"2.0","method":"execute","params":{{"command":{command:?}}}}}"#))?;
    Ok(socket)
}

fn receive(socket: &mut Socket) -> Result<Range<usize>> {
    Ok(socket.receive()?.ok_or("the connection closed before the final status")?)
}

/// Fails on an error, and on any end of the run but exit code 0.
fn classify(message: &[u8]) -> Result<Notice<'_>> {
    if message.len() > LONGEST_NOTICE {
        return Ok(Notice::Output);
    }
    let message = str::from_utf8(message)?;
    let [method, params] = fields(message, ["method", "params"]);
    let [status, exit_code, id] = fields(params.unwrap_or(""), ["status", "exit_code", "runId"]);
    match (method.and_then(unquote), status.and_then(unquote), exit_code) {
        (Some("connected"), ..) => Ok(Notice::Other),
        (Some("output"), ..) => Ok(Notice::Output),
        (_, Some("RUNNING"), _) => Ok(Notice::Running { id: id.and_then(unquote).ok_or("no runId")? }),
        (_, Some("COMPLETED"), Some("0")) => Ok(Notice::Completed),
        _ => Err(format!("unexpected message: {message}").into()),
    }
}

/// Knows only the escape that lines of plain text need.
fn unescape(content: &str, output: &mut Vec<u8>) -> Result<()> {
    let mut bytes = content.bytes();
    while let Some(byte) = bytes.next() {
        output.push(match byte {
            b'\\' if bytes.next() == Some(b'n') => b'\n',
            b'\\' => return Err("the output has an escape other than \\n".into()),
            plain => plain,
        });
    }
    Ok(())
}

fn time(dialect: &str, port: u16, command: &str, repeats: u32, limit: Duration, bearer: Option<&str>) -> Result<()> {
    let expected = shell(command).output()?.stdout;
    // Not zeros, so that its pages are mapped before the clock starts.
    let mut buffer = vec![1; 4 * expected.len() + SPARE_BYTES];
    let start = Instant::now();
    for _ in 0..repeats {
        let Watched { first, end, output } = match dialect {
            "pipe" => watch_pipe(command, &mut buffer),
            "lines" => watch_websocketd(port, b"\n", &mut buffer),
            "binary" => watch_websocketd(port, b"", &mut buffer),
            "executor" => watch_executor(port, command, bearer, &mut buffer),
            _ => Err(USAGE.into()),
        }?;
        let (got, wanted) = (output.len(), expected.len());
        if output != expected {
            let same = output.iter().zip(&expected).take_while(|(a, b)| a == b).count();
            return Err(format!("got {got} bytes for {wanted}, of which the first {same} are right").into());
        }
        let first = first.ok_or("the command printed nothing")?;
        println!(r#"{{"bytes":{got},"first_s":{},"end_s":{}}}"#, first.as_secs_f64(), end.as_secs_f64());
        if start.elapsed() >= limit {
            break;
        }
    }
    Ok(())
}

fn stall(port: u16, command: &str, bearer: Option<&str>) -> Result<()> {
    let mut buffer = vec![0; SPARE_BYTES];
    let mut socket = execute(port, command, bearer, &mut buffer)?;
    loop {
        let place = receive(&mut socket)?;
        if let Notice::Running { id } = classify(socket.message(place))? {
            println!("{id}");
            io::copy(&mut io::stdin(), &mut io::sink())?;
            return Ok(());
        }
    }
}

fn run(args: &[&str]) -> Result<()> {
    match *args {
        ["time", dialect, port, command, repeats, seconds, ref bearer @ ..] if bearer.len() <= 1 => {
            let limit = Duration::try_from_secs_f64(seconds.parse()?)?;
            time(dialect, port.parse()?, command, repeats.parse()?, limit, bearer.first().copied())
        }
        ["stall", port, command, ref bearer @ ..] if bearer.len() <= 1 => {
            stall(port.parse()?, command, bearer.first().copied())
        }
        _ => Err(USAGE.into()),
    }
}

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    match run(&args.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
