//! Remote runners: `POST {url}/execute/stream`, answered by a stream of plain text whose clean end means success.
//!
//! The request is made by a relay, this binary run again under a keeper like any command. So a remote run has the same
//! log and limits as a local one, and outlives the daemon too; cancelling it drops the request.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use towline_base::http;
use towline_keeper::Program;

/// The first argument that makes the binary a relay.
pub const SUBCOMMAND: &str = "relay";
/// This variable holds the `Remote` as JSON. Its headers are secrets, which other users could read among the arguments.
const VARIABLE: &str = "TOWLINE_REMOTE";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Serialize, Deserialize)]
pub struct Remote {
    pub url: String,
    pub headers: BTreeMap<String, String>,
}

impl Remote {
    /// Returns the program that has this runner do `command`.
    pub(crate) fn relay(&self, command: &str) -> io::Result<Program> {
        Ok(Program {
            command: towline_keeper::own_binary()?.to_string_lossy().into_owned(),
            args: vec![SUBCOMMAND.into(), command.into()],
            env: [(VARIABLE.into(), serde_json::to_string(self)?)].into(),
            cwd: Some("/".into()),
            ..Program::default()
        })
    }
}

/// The relay's side: copies the answer to standard output. The error is a sentence for the person who asked.
pub async fn relay(command: &str) -> Result<(), String> {
    let remote = std::env::var(VARIABLE).ok().and_then(|remote| serde_json::from_str(&remote).ok());
    let Remote { url, headers } = remote.ok_or("only the daemon starts a relay")?;
    // The URL may hold a password, so it is left out.
    let failed = |what: &str, error| format!("{what}: {}", http::cause(error));
    let builder = http::builder(&url).connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
    let client = builder.build().map_err(|error| failed("the relay could not start", error))?;
    let endpoint = format!("{}/execute/stream", url.trim_end_matches('/'));
    let mut request = client.post(endpoint).json(&serde_json::json!({"question": command}));
    for (name, value) in &headers {
        request = request.header(name, value);
    }

    let mut response = request.send().await.map_err(|error| failed("the remote runner could not be reached", error))?;
    let status = response.status();
    if !status.is_success() {
        let body = response.chunk().await.ok().flatten().unwrap_or_default();
        let hint = if matches!(status.as_u16(), 401 | 403) { " (its key goes in the runner's headers)" } else { "" };
        return Err(format!("the remote runner answered {status}{hint}: {:.500}", String::from_utf8_lossy(&body)));
    }
    while let Some(chunk) = response.chunk().await.map_err(|error| failed("the remote runner's stream broke", error))? {
        print_now(&chunk).map_err(|error| format!("the output could not be passed on: {error}"))?;
    }
    Ok(())
}

fn print_now(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(bytes)?;
    stdout.flush()
}
