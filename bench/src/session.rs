//! A legacy MCP session that calls an echo tool and checks every reply, in the same way on either transport.

use std::str;

use crate::Result;
use crate::http::Connection;
use crate::json::{field, fields, items, unquote};
use crate::websocket::Socket;

const VERSION: &str = "2025-06-18";
const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

pub enum Transport<'a> {
    Http(Connection),
    WebSocket(Socket<'a>),
}

pub struct Session<'a> {
    pub transport: Transport<'a>,
    tool: String,
    last_id: u64,
}

impl<'a> Session<'a> {
    /// Initializes, and finds the tool whose name ends in `echo`.
    pub fn open(transport: Transport<'a>) -> Result<Self> {
        let mut session = Session { transport, tool: String::new(), last_id: 0 };
        let hello = session.request(
            "initialize",
            &format!(
                r#"{{"protocolVersion":"{VERSION}","capabilities":{{}},"clientInfo":{{"name":"load","version":"1"}}}}"#
            ),
        )?;
        let version = field(&hello, "protocolVersion").and_then(unquote).ok_or("no protocolVersion")?;
        match &mut session.transport {
            Transport::Http(connection) => {
                connection.add_header("MCP-Protocol-Version", version);
                connection.exchange("POST", INITIALIZED)?;
            }
            Transport::WebSocket(socket) => socket.send_text(INITIALIZED)?,
        }
        let list = session.request("tools/list", "{}")?;
        session.tool = items(field(&list, "tools").unwrap_or(""))
            .filter_map(|tool| unquote(field(tool, "name")?))
            .find(|name| name.ends_with("echo"))
            .ok_or("no tool whose name ends in echo")?
            .to_owned();
        Ok(session)
    }

    pub fn echo(&mut self, text: &str) -> Result<()> {
        let result =
            self.request("tools/call", &format!(r#"{{"name":"{}","arguments":{{"text":"{text}"}}}}"#, self.tool))?;
        let echoed = field(&result, "content").and_then(|content| unquote(field(items(content).next()?, "text")?));
        if echoed != Some(text) {
            return Err(format!("wrong text in {result:.200}").into());
        }
        Ok(())
    }

    /// Ends the session. A server may refuse that.
    pub fn close(self) {
        match self.transport {
            Transport::Http(mut connection) => drop(connection.exchange("DELETE", "")),
            Transport::WebSocket(socket) => drop(socket.close()),
        }
    }

    /// Sends a JSON-RPC request and returns the raw `result` of the reply that has its id.
    fn request(&mut self, method: &str, params: &str) -> Result<String> {
        self.last_id += 1;
        let id = self.last_id.to_string();
        let request = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
        match &mut self.transport {
            Transport::Http(connection) => {
                let response = connection.exchange("POST", &request)?;
                if let ("initialize", Some(session_id)) = (method, &response.session_id) {
                    connection.add_header("Mcp-Session-Id", session_id);
                }
                for message in response.into_messages() {
                    if let Some(result) = result_in(&message, method, &id)? {
                        return Ok(result);
                    }
                }
            }
            Transport::WebSocket(socket) => {
                socket.send_text(&request)?;
                socket.forget();
                while let Some(place) = socket.receive()? {
                    let message = str::from_utf8(socket.message(place))?;
                    if let Some(result) = result_in(message, method, &id)? {
                        return Ok(result);
                    }
                }
            }
        }
        Err(format!("{method}: no reply").into())
    }
}

/// `None` for a notification or a request from the server.
fn result_in(message: &str, method: &str, id: &str) -> Result<Option<String>> {
    match fields(message, ["id", "result", "error"]) {
        [_, _, Some(error)] => Err(format!("{method}: {error:.200}").into()),
        [Some(got), Some(result), _] if got == id => Ok(Some(result.to_owned())),
        [got, Some(_), _] => Err(format!("{method}: reply has id {got:?}, not {id}").into()),
        _ => Ok(None),
    }
}
