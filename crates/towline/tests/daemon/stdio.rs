//! `towline stdio`.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::fixture::{Daemon, Puppet, Stage, assert_has, request, soon, tool_call};

struct Relay(Child, Lines<BufReader<ChildStdout>>);

impl Relay {
    fn start(daemon: &Daemon, args: &[&str]) -> Self {
        let mut command = daemon.command(&[&["stdio", "s"], args].concat());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    async fn open(stage: &Stage, daemon: &Daemon) -> (Self, Puppet) {
        let mut relay = Self::start(daemon, &[]);
        relay.send(request(0, "initialize", json!({"protocolVersion": "2025-11-25"}))).await;
        let server = stage.legacy().await;
        assert_eq!(relay.next().await["result"]["serverInfo"]["name"], "puppet");
        (relay, server)
    }

    async fn send(&mut self, message: impl std::fmt::Display) {
        self.0.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    /// The next message but for changes of lists, which come whenever the session is opened again.
    async fn next(&mut self) -> Value {
        loop {
            let line = soon("a line", self.1.next_line()).await.unwrap().expect("the relay ended");
            if !line.contains("list_changed") {
                return serde_json::from_str(&line).unwrap();
            }
        }
    }
}

#[tokio::test]
async fn a_restart_keeps_the_session_and_its_subscriptions_and_repeats_no_call() {
    let (stage, mut daemon) = Stage::daemon("").await;
    let (mut relay, mut server) = Relay::open(&stage, &daemon).await;
    relay.send(request(1, "resources/subscribe", json!({"uri": "a:b"}))).await;
    let subscription = server.expect("resources/subscribe").await;
    server.reply(&subscription, json!({})).await;
    relay.next().await;
    relay.send(tool_call(2, "cut off")).await;
    server.expect("tools/call").await;

    daemon.stop(Signal::KILL).await;
    relay.send(tool_call(3, "while down")).await;
    daemon.launch(|_| {}).await;
    let mut server = stage.legacy().await;
    let subscription = server.expect("resources/subscribe").await;
    server.reply(&subscription, json!({})).await;
    server.echo().await;
    let mut replies = [relay.next().await, relay.next().await];
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_has(&replies[0]["error"], "the outcome is unknown");
    assert_eq!(replies[1]["result"]["content"][0]["text"], "while down");
    server.notify("resources/updated", json!({"uri": "a:b"})).await;
    assert_eq!(relay.next().await["params"]["uri"], "a:b");
}

#[tokio::test]
async fn a_cancelled_call_gets_no_reply_and_the_end_of_input_waits_for_the_rest() {
    let (stage, daemon) = Stage::daemon("").await;
    let (mut relay, mut server) = Relay::open(&stage, &daemon).await;
    relay.send(tool_call(1, "cancelled")).await;
    let upstream = server.expect("tools/call").await;
    relay.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})).await;
    assert_eq!(server.expect("notifications/cancelled").await["params"]["requestId"], upstream["id"]);
    relay.send("junk").await;
    assert_eq!(relay.next().await["error"]["code"], -32700);

    relay.send(tool_call(2, "last")).await;
    let last = server.expect("tools/call").await;
    server.send(request("q", "acme/question", json!({}))).await;
    assert_eq!(relay.next().await["method"], "acme/question");
    relay.0.stdin.take();
    assert_has(&server.next().await["error"], "input has ended");
    server.reply(&last, json!({})).await;
    assert_eq!(relay.next().await["id"], 2);
    assert!(soon("the relay to exit", relay.0.wait()).await.unwrap().success());
    assert_eq!(daemon.get("/api/v1/status").await["sessions"], 0);
}

#[tokio::test]
async fn with_no_daemon_a_request_is_answered_with_the_way_out() {
    let daemon = Daemon::prepare("");
    let mut relay = Relay::start(&daemon, &["--wait", "10ms"]);
    relay.send(request(7, "initialize", json!({"protocolVersion": "2025-11-25"}))).await;
    let reply = relay.next().await;
    assert_eq!(reply["id"], 7);
    assert_has(&reply["error"], "towline serve");
}
