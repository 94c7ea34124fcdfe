//! A minimal, fast stdio MCP server with one tool, `echo`, to put behind a gateway under test.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Write};

use towline_bench::json::{fields, string_field, unquote};

const READ_BUFFER_BYTES: usize = 64 * 1024;
const NEWEST_VERSION: &str = "2025-11-25";
/// These are the protocol revisions that open with `initialize`.
const VERSIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", NEWEST_VERSION];
const TOOLS: &str = r#"{"tools":[{"name":"echo","description":"Returns its text.","inputSchema":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}}]}"#;

fn main() -> io::Result<()> {
    let mut input = BufReader::with_capacity(READ_BUFFER_BYTES, io::stdin());
    let mut output = io::stdout().lock();
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        if let Some(reply) = reply_to(&line) {
            output.write_all(reply.as_bytes())?;
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}

/// Returns the line that answers a request. Notifications, responses and anything unreadable get none.
fn reply_to(message: &str) -> Option<String> {
    let [id, method, params] = fields(message, ["id", "method", "params"]);
    let id = id?;
    let method = unquote(method?)?;
    let params = params.unwrap_or("{}");
    let reply = match method {
        "initialize" => result_line(id, initialize(params)),
        "ping" => result_line(id, "{}"),
        "tools/list" => result_line(id, TOOLS),
        "tools/call" => match echo_text(params) {
            // `format_args!` saves a copy of the text, which may be a megabyte.
            Some(text) => result_line(id, format_args!(r#"{{"content":[{{"type":"text","text":"{text}"}}]}}"#)),
            None => error_line(id, -32602, "Expected tool echo with a string text"),
        },
        _ => error_line(id, -32601, "Method not found"),
    };
    Some(reply)
}

fn initialize(params: &str) -> String {
    let version = match string_field(params, "protocolVersion") {
        Some(asked) if VERSIONS.contains(&asked) => asked,
        _ => NEWEST_VERSION,
    };
    format!(
        r#"{{"protocolVersion":"{version}","capabilities":{{"tools":{{}}}},"serverInfo":{{"name":"echo","version":"1.0.0"}}}}"#
    )
}

/// Returns the `text` argument of a call to `echo`, still escaped.
fn echo_text(params: &str) -> Option<&str> {
    let [name, arguments] = fields(params, ["name", "arguments"]);
    if unquote(name?)? != "echo" {
        return None;
    }
    string_field(arguments?, "text")
}

fn result_line(id: &str, result: impl Display) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}}}\n")
}

fn error_line(id: &str, code: i32, message: &str) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"error\":{{\"code\":{code},\"message\":\"{message}\"}}}}\n")
}
