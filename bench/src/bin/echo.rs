//! A minimal, fast stdio MCP server with one tool, `echo`, to put behind a gateway under test.
//!
//! Usage: `bench-echo [--tools N]`
//!
//! With `--tools` it lists N tools of about 400 bytes each. The first is `echo`, and the others can't be called.

use std::io::{self, BufRead, BufReader, Write};
use std::{env, process};

use towline_bench::json::{field, fields, unquote};

/// The protocol revisions that open with `initialize`, oldest first.
const VERSIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
const TOOLS: &str = r#"{"tools":[{"name":"echo","description":"Returns its text.","inputSchema":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}}]}"#;

fn main() -> io::Result<()> {
    let tools = tool_list(&env::args().skip(1).collect::<Vec<_>>()).unwrap_or_else(|| {
        eprintln!("usage: bench-echo [--tools N]");
        process::exit(2)
    });
    let mut input = BufReader::with_capacity(1 << 16, io::stdin());
    let mut output = io::stdout().lock();
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        if let Some(reply) = reply_to(&line, &tools) {
            output.write_all(reply.as_bytes())?;
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}

/// The result of `tools/list`; `None` for a bad command line.
fn tool_list(args: &[String]) -> Option<String> {
    match args {
        [] => Some(TOOLS.to_owned()),
        [option, count] if option == "--tools" => {
            let tools: Vec<_> = (0..count.parse().ok()?).map(definition).collect();
            Some(format!(r#"{{"tools":[{}]}}"#, tools.join(",")))
        }
        _ => None,
    }
}

fn definition(number: u16) -> String {
    let name = if number == 0 { "echo".to_owned() } else { format!("search_records_{number}") };
    format!(
        concat!(
            r#"{{"name":"{}","description":"Searches collection {} for records that match a text, newest first.","#,
            r#""inputSchema":{{"type":"object","properties":{{"#,
            r#""text":{{"type":"string","description":"The words to look for."}},"#,
            r#""limit":{{"type":"integer","minimum":1,"description":"The most records to return."}},"#,
            r#""state":{{"type":"string","enum":["open","closed"],"description":"Which records."}}"#,
            r#"}},"required":["text"]}}}}"#,
        ),
        name, number
    )
}

/// The reply line for a request; `None` for notifications, responses and anything unreadable.
fn reply_to(message: &str, tools: &str) -> Option<String> {
    let [id, method, params] = fields(message, ["id", "method", "params"]);
    let (id, params) = (id?, params.unwrap_or("{}"));
    let reply = |member: std::fmt::Arguments| format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},{member}}}\n");
    Some(match unquote(method?)? {
        "initialize" => {
            let version = field(params, "protocolVersion")
                .and_then(unquote)
                .filter(|asked| VERSIONS.contains(asked))
                .unwrap_or(VERSIONS[VERSIONS.len() - 1]);
            reply(format_args!(
                r#""result":{{"protocolVersion":"{version}","capabilities":{{"tools":{{}}}},"serverInfo":{{"name":"echo","version":"1.0.0"}}}}"#
            ))
        }
        "ping" => reply(format_args!(r#""result":{{}}"#)),
        "tools/list" => reply(format_args!(r#""result":{tools}"#)),
        "tools/call" => match echo_text(params) {
            Some(text) => reply(format_args!(r#""result":{{"content":[{{"type":"text","text":"{text}"}}]}}"#)),
            None => {
                reply(format_args!(r#""error":{{"code":-32602,"message":"Expected tool echo with a string text"}}"#))
            }
        },
        _ => reply(format_args!(r#""error":{{"code":-32601,"message":"Method not found"}}"#)),
    })
}

/// The still-escaped `text` argument of a call to `echo`.
fn echo_text(params: &str) -> Option<&str> {
    let [name, arguments] = fields(params, ["name", "arguments"]);
    if unquote(name?)? != "echo" {
        return None;
    }
    unquote(field(arguments?, "text")?)
}
