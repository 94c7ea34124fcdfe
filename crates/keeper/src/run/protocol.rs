//! What the daemon and a run's keeper say on the socket.
//!
//! A message is a frame whose kind is the protocol's version, and whose payload is a line of JSON followed by any input
//! data. The daemon sends a request and the keeper answers it, one at a time on each connection. A keeper refuses a
//! version that it doesn't know, so a newer daemon must keep speaking this one to the keepers that it finds.

use std::io;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::frame::{self, Frame};
use super::{Outcome, Position, Usage};
use crate::Program;

const VERSION: u8 = 1;

/// The most bytes of one input.
pub const MAX_INPUT: usize = 1 << 20;

/// What to run. It is the first message, from the daemon that started the keeper.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    pub program: Program,
    /// This input is there from the start.
    pub stdin: Option<String>,
    /// Whether more input may follow.
    pub stdin_open: bool,
    /// Neither limit counts paused time.
    pub timeout: Option<Duration>,
    pub silence: Option<Duration>,
    pub grace: Duration,
    /// The log may grow to this many bytes.
    pub log_limit: u64,
    /// The program only relays work that is done elsewhere: what it writes to stderr is why that failed.
    pub relay: bool,
    /// Unless it is empty, it is masked wherever it stands in the output.
    pub secret: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// This is answered once the status differs from the last that this connection was told.
    Watch,
    Pause,
    Resume,
    Cancel,
    /// An id that was seen before is acknowledged and ignored.
    Input {
        id: String,
        eof: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    /// It is done.
    Status(Box<Status>),
    /// The command has not read the earlier input yet; try again.
    Busy,
    /// The text is a sentence for a person.
    Refused(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub pid: Option<u32>,
    pub paused: bool,
    /// This counts pauses and resumes.
    pub revision: u64,
    /// The log ends here.
    pub end: Position,
    pub usage: Usage,
    /// This is present once the log is complete and synced.
    pub outcome: Option<Outcome>,
}

pub(super) fn encode(message: &impl Serialize, data: &[u8]) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(message)?;
    Ok(frame::encode(VERSION, &[&json, b"\n", data]))
}

/// Takes the first message and its data off `buffer`. Returns `None` while it is incomplete.
pub fn decode<T: DeserializeOwned>(buffer: &mut Vec<u8>) -> io::Result<Option<(T, Vec<u8>)>> {
    let mut rest = buffer.as_slice();
    let Some(Frame { kind, payload }) = frame::decode(&mut rest)? else { return Ok(None) };
    if kind != VERSION {
        let problem =
            format!("the keeper's protocol has version {kind} on one side and {VERSION} on the other; upgrade Towline");
        return Err(io::Error::new(io::ErrorKind::Unsupported, problem));
    }
    let mut parts = payload.splitn(2, |byte| *byte == b'\n');
    let message = serde_json::from_slice(parts.next().unwrap_or_default())?;
    let data = parts.next().unwrap_or_default().to_vec();
    let used = buffer.len() - rest.len();
    buffer.drain(..used);
    Ok(Some((message, data)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keepers_of_version_1_are_still_understood_and_understand() {
        let input = Command::Input { id: "a".into(), eof: true };
        let commands = serde_json::json!([Command::Watch, Command::Pause, Command::Resume, Command::Cancel, input]);
        assert_eq!(commands.to_string(), r#"["watch","pause","resume","cancel",{"input":{"eof":true,"id":"a"}}]"#);
        let status = r#"{"status":{"pid":7,"paused":false,"revision":0,"end":{"log":8,"streams":[0,0]},
            "usage":{"cpu_micros":1,"peak_memory":2,"memory":0},"outcome":null}}"#;
        for response in [r#""busy""#, r#"{"refused":"no"}"#, &status.replace('\n', "")] {
            let mut frame = frame::encode(1, &[response.as_bytes(), b"\n"]);
            assert!(decode::<Response>(&mut frame).unwrap().is_some());
        }
    }
}
