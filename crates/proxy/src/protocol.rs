//! What a proxy and the daemon say to each other. A proxy can outlive an upgrade of the daemon, so this has a version.
//!
//! Each connection to [`SOCKET_FILE`] carries one line of JSON with a [`Request`]. The daemon answers with any number of
//! [`Answer::Waiting`], and then with one last [`Answer`], each on a line.

use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use towline_base::ApprovalId;

use crate::{Destination, Owner};

pub const VERSION: u32 = 1;

/// These are in the data folder, which no sandbox can reach.
pub const SOCKET_FILE: &str = "proxy.sock";
pub const STANDING_FILE: &str = "proxy.json";

const MAX_LINE: u64 = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub version: u32,
    pub owner: Owner,
    /// The connections that the proxy let through while there was no daemon.
    pub unrecorded: Vec<Unrecorded>,
    pub question: Question,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Unrecorded {
    pub destination: Destination,
    pub is_listed: bool,
    pub count: u64,
}

/// May the sandbox connect to this?
#[derive(Debug, Serialize, Deserialize)]
pub struct Question {
    pub destination: Destination,
    pub is_listed: bool,
    /// A person has approved it for this sandbox already.
    pub is_approved: bool,
    /// An earlier connection waited for this approval, and never heard how it ended.
    pub awaited: Option<ApprovalId>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Waiting(ApprovalId),
    Allowed {
        by_person: bool,
        /// The answer stays the same while [`Standing::config`] is this. There is none for a grant, which ends by itself.
        lasts_under: Option<String>,
    },
    Refused {
        by_person: bool,
        reason: String,
    },
}

/// What a proxy goes by while there is no daemon. The daemon writes it to [`STANDING_FILE`] for each config.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub version: u32,
    /// This changes whenever the config does.
    pub config: String,
    /// The `on` of each rule that may hold or deny a listed host.
    pub guarded: Vec<String>,
}

/// A short path to the socket, since the data folder's own may be longer than a socket's can be.
pub struct SocketPath {
    folder: std::fs::File,
}

impl SocketPath {
    pub fn in_folder(data_folder: &Path) -> io::Result<Self> {
        Ok(Self { folder: std::fs::File::open(data_folder)? })
    }

    /// It is valid as long as `self` lives.
    pub fn get(&self) -> PathBuf {
        format!("/proc/self/fd/{}/{SOCKET_FILE}", self.folder.as_raw_fd()).into()
    }
}

pub async fn send(socket: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let line = serde_json::to_string(message)? + "\n";
    socket.write_all(line.as_bytes()).await
}

pub async fn receive<T: DeserializeOwned>(socket: &mut (impl AsyncBufRead + Unpin)) -> io::Result<T> {
    let mut line = String::new();
    socket.take(MAX_LINE).read_line(&mut line).await?;
    Ok(serde_json::from_str(&line)?)
}
