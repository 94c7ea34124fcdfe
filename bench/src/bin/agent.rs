//! A scripted ACP agent, which does as each prompt says and exits when its standard input ends.
//!
//! A prompt is `START INTERVAL COUNT`, with times in nanoseconds and START by the realtime clock. From START on, the
//! agent writes COUNT chunks of its reply, one each INTERVAL: `START:NUMBER`, filled with dots to 64 bytes. An INTERVAL
//! after the last, or at START if there are none, it reads the clock. In one write it then sends that time as a last
//! chunk, and ends its turn.

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use towline_bench::json::{field, fields, items, unquote};
use towline_bench::{Result, clock};

const HELLO: &str = r#"{"protocolVersion":1,"agentCapabilities":{"mcpCapabilities":{"http":true}},"agentInfo":{"name":"bench-agent","version":"1.0.0"}}"#;
const CHUNK_BYTES: usize = 64;
/// It reads nothing during a turn, so this bounds how long it can outlive its keeper.
const LONGEST_TURN: Duration = Duration::from_secs(300);

fn result(id: &str, result: &str) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\n")
}

fn chunk(text: &str) -> String {
    let update = format!(r#"{{"sessionUpdate":"agent_message_chunk","content":{{"type":"text","text":"{text}"}}}}"#);
    let params = format!(r#"{{"sessionId":"s","update":{update}}}"#);
    format!("{{\"jsonrpc\":\"2.0\",\"method\":\"session/update\",\"params\":{params}}}\n")
}

fn send(lines: &str) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(lines.as_bytes())?;
    output.flush()
}

fn sleep_until(time: Duration) {
    thread::sleep(time.saturating_sub(clock::now()));
}

fn take_turn(id: &str, params: &str) -> Result<()> {
    let block = field(params, "prompt").and_then(|blocks| items(blocks).next());
    let text = block.and_then(|block| field(block, "text")).and_then(unquote).unwrap_or("");
    let [start, interval, count] = text.split(' ').collect::<Vec<_>>()[..] else {
        return Err(format!("the prompt is not START INTERVAL COUNT: {text:.200}").into());
    };
    let (first, interval) = (Duration::from_nanos(start.parse()?), Duration::from_nanos(interval.parse()?));
    let count: u32 = count.parse()?;
    let end = first.saturating_add(interval.saturating_mul(count));
    if end > clock::now() + LONGEST_TURN {
        return Err(format!("the turn would last over {LONGEST_TURN:?}").into());
    }
    for number in 0..count {
        sleep_until(first + interval * number);
        send(&chunk(&format!("{:.<CHUNK_BYTES$}", format!("{start}:{number}"))))?;
    }
    let ending = result(id, r#"{"stopReason":"end_turn"}"#);
    sleep_until(end);
    Ok(send(&(chunk(&clock::now().as_nanos().to_string()) + &ending))?)
}

fn run() -> Result<()> {
    for line in io::stdin().lines() {
        let line = line?;
        let [Some(id), Some(method), params] = fields(&line, ["id", "method", "params"]) else { continue };
        match unquote(method) {
            Some("initialize") => send(&result(id, HELLO))?,
            Some("session/new") => send(&result(id, r#"{"sessionId":"s"}"#))?,
            Some("session/prompt") => take_turn(id, params.unwrap_or(""))?,
            _ => return Err(format!("an unexpected request: {method}").into()),
        }
    }
    Ok(())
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
