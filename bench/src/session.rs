//! An MCP session over Streamable HTTP that calls an echo tool and checks every reply.

use crate::Result;
use crate::http::Connection;
use crate::json::{field, fields, items, string_field};

const INITIALIZE_PARAMS: &str =
    r#"{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"load","version":"1"}}"#;
const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

pub struct Session {
    connection: Connection,
    tool: String,
    last_id: u64,
}

impl Session {
    /// Initializes, and finds the tool whose name ends in `echo`.
    pub fn open(connection: Connection) -> Result<Self> {
        let mut session = Session { connection, tool: String::new(), last_id: 0 };
        let hello = session.request("initialize", INITIALIZE_PARAMS)?;
        let version = string_field(&hello, "protocolVersion").ok_or("no protocolVersion")?;
        session.connection.add_header("MCP-Protocol-Version", version);
        session.connection.exchange("POST", INITIALIZED)?;

        let list = session.request("tools/list", "{}")?;
        session.tool = echo_tool(&list).ok_or("no tool whose name ends in echo")?.to_owned();
        Ok(session)
    }

    pub fn echo(&mut self, text: &str) -> Result<()> {
        let params = format!(r#"{{"name":"{}","arguments":{{"text":"{text}"}}}}"#, self.tool);
        let result = self.request("tools/call", &params)?;
        if first_text(&result) != Some(text) {
            return Err(format!("wrong text in {result:.200}").into());
        }
        Ok(())
    }

    pub fn close(mut self) {
        // A server may refuse to end a session.
        let _ = self.connection.exchange("DELETE", "");
    }

    /// Sends a JSON-RPC request and returns the raw `result` of the reply that has its id.
    fn request(&mut self, method: &str, params: &str) -> Result<String> {
        self.last_id += 1;
        let id = self.last_id.to_string();
        let request = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
        let response = self.connection.exchange("POST", &request)?;
        if method == "initialize"
            && let Some(session_id) = &response.session_id
        {
            self.connection.add_header("Mcp-Session-Id", session_id);
        }
        for message in response.into_messages() {
            let [reply_id, result, error] = fields(&message, ["id", "result", "error"]);
            if let Some(error) = error {
                return Err(format!("{method}: {error:.200}").into());
            }
            // A message with no result is a notification, or a request from the server.
            let Some(result) = result else { continue };
            if reply_id != Some(&id) {
                return Err(format!("{method}: reply has id {reply_id:?}, not {id}").into());
            }
            return Ok(result.to_owned());
        }
        Err(format!("{method}: no reply").into())
    }
}

/// A gateway may put a prefix before the tool's name.
fn echo_tool(list: &str) -> Option<&str> {
    let tools = field(list, "tools")?;
    items(tools).filter_map(|tool| string_field(tool, "name")).find(|name| name.ends_with("echo"))
}

fn first_text(result: &str) -> Option<&str> {
    let content = field(result, "content")?;
    let first = items(content).next()?;
    string_field(first, "text")
}
