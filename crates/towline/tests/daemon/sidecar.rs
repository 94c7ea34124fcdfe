//! `towline supervise`, on the wire and on disk. The test plays the host by writing files.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use crate::fixture::{Daemon, assert_has, eventually, printed, request, signal, soon, until};

const TIMEOUT: &str = "SUPERVISE_RESPONSE_TIMEOUT_SECONDS";

struct Sidecar {
    child: Child,
    url: String,
    /// Never launched: it lends its folder and its client.
    home: Daemon,
}

fn command(home: &Daemon) -> Command {
    let mut command = home.command(&["supervise"]);
    command.env("SUPERVISE_QUEUE_DIR", home.path("queue")).env("SUPERVISE_PORT", "0");
    command.env("SUPERVISE_BOTTLE_SLUG", "dev");
    command
}

impl Sidecar {
    async fn start(env: &[(&str, &str)]) -> Self {
        Self::start_in(Daemon::prepare(""), env).await
    }

    async fn start_in(home: Daemon, env: &[(&str, &str)]) -> Self {
        let mut child = command(&home).envs(env.iter().copied()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let url = soon("the address", lines.next_line()).await.unwrap().unwrap();
        Self { child, url, home }
    }

    fn post(&self, body: impl ToString) -> JoinHandle<Value> {
        let sent = self.home.http.post(&self.url).body(body.to_string()).send();
        tokio::spawn(async {
            let response = sent.await.unwrap();
            assert_eq!(response.status(), 200);
            assert_eq!(response.headers()["content-type"], "application/json");
            response.json().await.unwrap()
        })
    }

    /// The names in the queue, or in a folder within it.
    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.home.path("queue").join(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The id of the one proposal, once it is there.
    async fn proposed(&self) -> String {
        let find =
            async || self.names("").iter().find_map(|name| name.strip_suffix(".proposal.json").map(String::from));
        eventually("a proposal", find).await
    }

    fn respond(&self, id: &str, status: &str, notes: &str, final_file: Option<&str>) {
        let response = json!({"proposal_id": id, "status": status, "notes": notes, "final_file": final_file});
        fs::write(self.home.path(&format!("queue/{id}.response.json")), response.to_string()).unwrap();
    }
}

fn proposal(allowlist: &str) -> Value {
    let arguments = json!({"allowlist": allowlist, "justification": "to fetch"});
    request(1, "tools/call", json!({"name": "pipelock-block", "arguments": arguments}))
}

/// A call's text, and whether it is an error.
async fn told(call: JoinHandle<Value>) -> (String, bool) {
    let result = &call.await.unwrap()["result"];
    (result["content"][0]["text"].as_str().unwrap().to_owned(), result["isError"].as_bool().unwrap())
}

#[tokio::test]
async fn the_sidecar_answers_on_loopback_without_a_key_or_a_handshake() {
    let sidecar = Sidecar::start(&[(TIMEOUT, "")]).await;
    assert!(sidecar.url.starts_with("http://127.0.0.1:"));
    let health = sidecar.home.http.get(format!("{}/health", sidecar.url)).send().await.unwrap();
    assert_eq!(health.text().await.unwrap(), "ok\n");

    let listed = sidecar.post(request(Value::Null, "tools/list", json!({}))).await.unwrap();
    assert_eq!(listed.get("id"), Some(&Value::Null));
    let tools = listed["result"]["tools"].as_array().unwrap().iter();
    assert_eq!(
        tools.map(|tool| json!([tool["name"], tool["inputSchema"]["required"]])).collect::<Value>(),
        json!([
            ["cred-proxy-block", ["routes", "justification"]],
            ["pipelock-block", ["allowlist", "justification"]],
            ["capability-block", ["dockerfile", "justification"]],
        ])
    );
    for (params, version) in [(json!({}), "2024-11-05"), (json!({"protocolVersion": "2025-06-18"}), "2025-06-18")] {
        let hello = &sidecar.post(request(1, "initialize", params)).await.unwrap()["result"];
        assert_eq!(hello["protocolVersion"], version);
        assert_eq!(hello["serverInfo"]["name"], "claude-bottle-supervise");
    }
    let notification = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
    assert_eq!(sidecar.home.http.post(&sidecar.url).body(notification).send().await.unwrap().status(), 202);
}

#[tokio::test]
async fn a_bad_request_gets_its_code_and_queues_nothing() {
    let sidecar = Sidecar::start(&[]).await;
    for (body, code) in [
        ("{".to_owned(), -32700),
        ("[]".to_owned(), -32600),
        (r#"{"jsonrpc":"1.0","id":1,"method":"ping"}"#.to_owned(), -32600),
        (r#"{"jsonrpc":"2.0","id":1}"#.to_owned(), -32600),
        (request(1, "other", json!({})).to_string(), -32601),
        (request(1, "tools/call", json!({"name": "check-proposal"})).to_string(), -32602),
        (proposal("https://a.test").to_string(), -32602),
    ] {
        assert_eq!(sidecar.post(&body).await.unwrap()["error"]["code"], code, "{body}");
    }
    let post = || sidecar.home.http.post(&sidecar.url);
    let from_a_page = post().header("origin", "null").json(&proposal("a.test"));
    assert_eq!(from_a_page.send().await.unwrap().status(), 403);
    assert_eq!(post().body(vec![b' '; 8 << 20]).send().await.unwrap().status(), 413);
    assert!(sidecar.names("").is_empty());
}

#[tokio::test]
async fn a_call_writes_its_proposal_waits_for_the_response_and_puts_both_away() {
    for (status, notes, file, begins) in [
        ("approved", "", None, "status: approved"),
        ("rejected", "no", None, "status: rejected\nnotes: no"),
        ("modified", "", Some("b.test"), "status: modified\nthe operator modified"),
    ] {
        let sidecar = Sidecar::start(&[]).await;
        let call = sidecar.post(proposal("a.test\n"));
        let id = sidecar.proposed().await;
        let name = format!("queue/{id}.proposal.json");
        assert_eq!(sidecar.home.path(&name).metadata().unwrap().mode() & 0o777, 0o600);
        let written: Value = serde_json::from_str(&sidecar.home.read(&name)).unwrap();
        let time = written["arrival_timestamp"].as_str().unwrap();
        assert!(time.ends_with("+00:00") && time.parse::<jiff::Timestamp>().is_ok(), "{time}");
        let expected = json!({
            "id": id, "bottle_slug": "dev", "tool": "pipelock-block", "proposed_file": "a.test\n",
            "justification": "to fetch", "arrival_timestamp": time,
            "current_file_hash": hex::encode(Sha256::digest("a.test\n")),
        });
        assert_eq!(written, expected);

        sidecar.respond(&id, status, notes, file);
        let (text, failed) = told(call).await;
        assert!(text.starts_with(begins) && text.ends_with(file.unwrap_or(begins)), "{text}");
        assert_eq!(failed, status == "rejected");
        assert_eq!(sidecar.names(""), ["processed"]);
        assert_eq!(sidecar.names("processed"), [format!("{id}.proposal.json"), format!("{id}.response.json")]);
    }
}

#[tokio::test]
async fn a_repeat_joins_its_proposal_even_after_a_restart() {
    let mut sidecar = Sidecar::start(&[]).await;
    let call = sidecar.post(proposal("a.test"));
    let id = sidecar.proposed().await;
    let pending = (format!("status: pending\nproposal_id: {id}"), false);
    signal(sidecar.child.id().unwrap(), Signal::TERM);
    assert_eq!(told(call).await, pending);
    assert_eq!(soon("the exit", sidecar.child.wait()).await.unwrap().code(), Some(0));

    let sidecar = Sidecar::start_in(sidecar.home, &[(TIMEOUT, "0.1")]).await;
    assert_eq!(told(sidecar.post(proposal("a.test"))).await, pending);
    sidecar.respond(&id, "no such status", "", None);
    assert_eq!(told(sidecar.post(proposal("a.test"))).await, pending);
    sidecar.respond(&id, "approved", "", None);
    assert_eq!(told(sidecar.post(proposal("a.test"))).await.0, "status: approved");
}

#[tokio::test]
async fn a_decision_waits_for_a_client_that_left() {
    let sidecar = Sidecar::start(&[]).await;
    let mut stream = TcpStream::connect(sidecar.url.trim_start_matches("http://")).await.unwrap();
    let body = proposal("a.test").to_string();
    let message = format!("POST / HTTP/1.1\r\nhost: sidecar\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    stream.write_all(message.as_bytes()).await.unwrap();
    let id = sidecar.proposed().await;
    stream.shutdown().await.unwrap();
    soon("the sidecar to hang up", stream.read_to_end(&mut Vec::new())).await.unwrap();
    sidecar.respond(&id, "approved", "", None);
    assert_eq!(told(sidecar.post(body)).await.0, "status: approved");
}

#[tokio::test]
async fn calls_at_once_share_one_proposal_and_only_so_many_wait() {
    let sidecar = Sidecar::start(&[]).await;
    let calls: Vec<_> = (0..65).map(|_| sidecar.post(proposal("a.test"))).collect();
    until("one call to be let go", async || calls.iter().any(JoinHandle::is_finished)).await;
    assert_eq!(sidecar.names("").len(), 1);
    sidecar.respond(&sidecar.proposed().await, "approved", "", None);
    let answers = futures_util::future::join_all(calls.into_iter().map(told)).await;
    assert_eq!(answers.iter().filter(|(text, _)| text == "status: approved").count(), 64);
}

#[tokio::test]
async fn a_call_ends_when_its_proposal_is_removed() {
    let sidecar = Sidecar::start(&[]).await;
    let call = sidecar.post(proposal("a.test"));
    fs::remove_file(sidecar.home.path(&format!("queue/{}.proposal.json", sidecar.proposed().await))).unwrap();
    assert_has(&call.await.unwrap()["error"], "make it again");
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    let home = Daemon::prepare("");
    for (name, value) in [("SUPERVISE_BOTTLE_SLUG", ""), (TIMEOUT, "-1"), ("SUPERVISE_QUEUE_DIR", "towline.toml")] {
        let outcome = printed(command(&home).env(name, value)).await;
        assert_eq!(outcome.code, 1);
        assert_has(outcome.stderr, name);
    }
}
