//! Times a command's output through a pipe, websocketd or Towline's `/ws/mcp`, on loopback only.
//!
//! Usage: `bench-viewer DIALECT PORT COMMAND REPEATS SECONDS [BEARER]`
//!
//! It runs the command once, and again until either limit is reached. For each run it prints a JSON line: `first_ms` is
//! the time to the first output, and `mb_per_s` is the output's size over the time to its end. The clock starts before
//! the connect, or the spawn. While it runs, output is only stored. Afterwards the output is decoded and compared with
//! what `sh -c COMMAND` prints. The exit status is 1 if there was any error.

use std::io::Read;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, str};

use towline_bench::Result;
use towline_bench::json::{field, fields, string_field, unquote};
use towline_bench::websocket::Socket;

const USAGE: &str = "usage: bench-viewer (pipe | lines | binary | executor) PORT COMMAND REPEATS SECONDS [BEARER]";
/// A longer message can only be output, so it is not parsed while the clock runs.
const LONGEST_STATUS: usize = 1024;
/// The buffer has this much room for the handshake and for status messages.
const SPARE_BYTES: usize = 1024 * 1024;
/// The buffer has this many bytes for each byte of output, to leave room for framing and escapes.
const BYTES_PER_OUTPUT_BYTE: usize = 4;

enum Dialect {
    /// The viewer starts the command itself, and ignores the port.
    Pipe,
    /// websocketd was started with the command, and sends each line as a message.
    Lines,
    /// websocketd was started with the command and `--binary`.
    Binary,
    /// Towline is sent the command.
    Executor,
}

struct Config {
    dialect: Dialect,
    port: u16,
    command: String,
    repeats: u32,
    time_limit: Duration,
    bearer: Option<String>,
}

impl Config {
    fn parse(args: &[String]) -> Result<Config> {
        if !(5..=6).contains(&args.len()) {
            return Err(USAGE.into());
        }
        let dialect = match args[0].as_str() {
            "pipe" => Dialect::Pipe,
            "lines" => Dialect::Lines,
            "binary" => Dialect::Binary,
            "executor" => Dialect::Executor,
            _ => return Err(USAGE.into()),
        };
        Ok(Config {
            dialect,
            port: args[1].parse()?,
            command: args[2].clone(),
            repeats: args[3].parse()?,
            time_limit: Duration::try_from_secs_f64(args[4].parse()?)?,
            bearer: args.get(5).cloned(),
        })
    }
}

struct TimedRun {
    first_output: Option<Duration>,
    end: Duration,
    output: Vec<u8>,
}

enum ExecutorMessage {
    Output,
    Completed,
    Other,
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let config = Config::parse(&args)?;
    let expected = shell(&config.command).output()?.stdout;
    // The buffer is filled with ones, not zeros, so that its pages are mapped before the clock starts.
    let mut buffer = vec![1; BYTES_PER_OUTPUT_BYTE * expected.len() + SPARE_BYTES];
    let start = Instant::now();
    for _ in 0..config.repeats {
        let timed = match config.dialect {
            Dialect::Pipe => time_pipe(&config.command, &mut buffer)?,
            Dialect::Lines => time_websocketd(config.port, b"\n", &mut buffer)?,
            Dialect::Binary => time_websocketd(config.port, b"", &mut buffer)?,
            Dialect::Executor => time_executor(&config, &mut buffer)?,
        };
        check_output(&timed.output, &expected)?;
        let first_ms = timed.first_output.ok_or("the command printed nothing")?.as_secs_f64() * 1000.0;
        let mb_per_s = timed.output.len() as f64 / 1e6 / timed.end.as_secs_f64();
        println!(r#"{{"first_ms":{first_ms},"mb_per_s":{mb_per_s}}}"#);
        if start.elapsed() >= config.time_limit {
            break;
        }
    }
    Ok(())
}

fn check_output(output: &[u8], expected: &[u8]) -> Result<()> {
    if output == expected {
        return Ok(());
    }
    let same = output.iter().zip(expected).take_while(|(got, wanted)| got == wanted).count();
    Err(format!("got {} bytes for {}, of which the first {same} are right", output.len(), expected.len()).into())
}

fn shell(command: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).stdin(Stdio::null()).stdout(Stdio::piped());
    shell
}

fn time_pipe(command: &str, buffer: &mut [u8]) -> Result<TimedRun> {
    let start = Instant::now();
    let mut child = shell(command).spawn()?;
    let mut stdout = child.stdout.take().ok_or("no pipe")?;
    let mut first_output = None;
    let mut filled = 0;
    loop {
        let length = stdout.read(&mut buffer[filled..])?;
        if length == 0 {
            break;
        }
        if first_output.is_none() {
            first_output = Some(start.elapsed());
        }
        filled += length;
    }
    let end = start.elapsed();
    // A command that has overfilled the buffer ends only once its pipe is closed.
    drop(stdout);
    child.wait()?;
    Ok(TimedRun { first_output, end, output: buffer[..filled].to_vec() })
}

/// `terminator` is what websocketd took off the end of each message.
fn time_websocketd(port: u16, terminator: &[u8], buffer: &mut [u8]) -> Result<TimedRun> {
    let start = Instant::now();
    let mut socket = Socket::open(port, "/", None, buffer)?;
    let mut first_output = None;
    let mut ranges = Vec::new();
    while let Some(range) = socket.receive()? {
        if first_output.is_none() {
            first_output = Some(start.elapsed());
        }
        ranges.push(range);
    }
    let end = start.elapsed();

    let mut output = Vec::new();
    for range in ranges {
        output.extend(socket.message(range));
        output.extend(terminator);
    }
    Ok(TimedRun { first_output, end, output })
}

fn time_executor(config: &Config, buffer: &mut [u8]) -> Result<TimedRun> {
    let start = Instant::now();
    let mut socket = Socket::open(config.port, "/ws/mcp", config.bearer.as_deref(), buffer)?;
    // The request does not wait for the greeting. For printable ASCII, Rust's quoting is JSON's.
    let request = format!(r#"{{"jsonrpc":"2.0","method":"execute","params":{{"command":{:?}}}}}"#, config.command);
    socket.send_text(&request)?;
    let mut first_output = None;
    let mut ranges = Vec::new();
    loop {
        let range = socket.receive()?.ok_or("the connection closed before the final status")?;
        match classify(socket.message(range.clone()))? {
            ExecutorMessage::Output => {
                if first_output.is_none() {
                    first_output = Some(start.elapsed());
                }
                ranges.push(range);
            }
            ExecutorMessage::Completed => break,
            ExecutorMessage::Other => {}
        }
    }
    let end = start.elapsed();

    let mut output = Vec::new();
    for range in ranges {
        decode_output(str::from_utf8(socket.message(range))?, &mut output)?;
    }
    Ok(TimedRun { first_output, end, output })
}

/// Fails on an error, and on any end of the run but exit code 0.
fn classify(message: &[u8]) -> Result<ExecutorMessage> {
    if message.len() > LONGEST_STATUS {
        return Ok(ExecutorMessage::Output);
    }
    let message = str::from_utf8(message)?;
    let [method, params] = fields(message, ["method", "params"]);
    match method.and_then(unquote) {
        Some("connected") => return Ok(ExecutorMessage::Other),
        Some("output") => return Ok(ExecutorMessage::Output),
        _ => {}
    }
    let [status, exit_code] = fields(params.unwrap_or(""), ["status", "exit_code"]);
    match status.and_then(unquote) {
        Some("RUNNING") => Ok(ExecutorMessage::Other),
        Some("COMPLETED") if exit_code == Some("0") => Ok(ExecutorMessage::Completed),
        _ => Err(format!("unexpected message: {message}").into()),
    }
}

/// Appends the content of an `output` message. It knows only the escape that lines of plain text need.
fn decode_output(message: &str, output: &mut Vec<u8>) -> Result<()> {
    let params = field(message, "params").unwrap_or("");
    let Some(content) = string_field(params, "content") else {
        return Err(format!("not output: {message:.300}").into());
    };
    let mut bytes = content.bytes();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            output.push(byte);
        } else if bytes.next() == Some(b'n') {
            output.push(b'\n');
        } else {
            return Err("the output has an escape other than \\n".into());
        }
    }
    Ok(())
}
