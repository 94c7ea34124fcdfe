//! The executor protocol, from both ends.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{Daemon, assert_has, until};

#[tokio::test]
async fn a_fast_command_s_output_all_comes_between_its_two_statuses() {
    let daemon = Daemon::start("").await;
    let mut socket = daemon.executor().await;
    for code in 0..10 {
        assert!(
            socket.execute(json!({"command": format!("seq 1 20000; exit {code}"), "theirOwn": 1})).await["pid"]
                .is_u64()
        );
        let (text, last) = socket.outputs().await;
        assert_eq!(
            (text.lines().count(), &last["status"], &last["exit_code"]),
            (20_000, &json!("COMPLETED"), &json!(code))
        );
    }
}

#[tokio::test]
async fn a_prompt_appears_at_once_and_each_control_is_confirmed_by_a_status() {
    let daemon = Daemon::start("").await;
    let mut socket = daemon.executor().await;
    socket
        .execute(json!({"command": "printf 'name? ' >&2; read name; printf \"hi $name\"; sleep 600", "stdin": true}))
        .await;
    let prompt = socket.expect("output").await;
    assert_eq!((&prompt["type"], &prompt["content"]), (&json!("stderr"), &json!("name? ")));
    socket.send("input", json!({"data": "you\n"})).await;
    assert_eq!(socket.expect("output").await["content"], "hi you");

    socket.send("execute", json!({"command": "true"})).await;
    assert_eq!(socket.expect("error").await["message"], "A task is already running for this session.");
    for (control, status) in [("PAUSE", "PAUSED"), ("RESUME", "RUNNING"), ("CANCEL", "CANCELLED")] {
        socket.send("control", json!({"type": control})).await;
        assert_eq!(socket.expect("statusUpdate").await["status"], status);
    }
    socket.send("control", json!({"type": "PAUSE"})).await;
    assert_has(socket.expect("error").await, "has ended");
}

#[tokio::test]
async fn a_fault_gets_an_error_and_the_connection_stays_usable() {
    let daemon = Daemon::start("[runners.missing]\ncommand = 'no-such-command'").await;
    let mut socket = daemon.executor().await;
    for (message, advice) in [
        ("{".to_owned(), "Invalid JSON"),
        (json!({"method": "control", "params": {"type": "PAUSE"}}).to_string(), "No task is running"),
        (json!({"method": "nope"}).to_string(), "Method not found"),
        (json!({"method": "execute"}).to_string(), "missing field `command`"),
        (json!({"method": "execute", "params": {"command": "x", "runner": "nope"}}).to_string(), "there is no runner"),
        (json!({"method": "execute", "params": {"command": "x", "cwd": "/no/such"}}).to_string(), "change cwd"),
        (json!({"method": "attach", "params": {"runId": "nope"}}).to_string(), "there is no run"),
        (json!({"method": "execute", "params": {"command": "x", "runner": "missing"}}).to_string(), "was not found"),
    ] {
        socket.send_text(message).await;
        assert_has(socket.expect("error").await, advice);
    }
    assert_eq!(socket.expect("statusUpdate").await["status"], "FAILED");
    socket.send_text(json!({"jsonrpc": "2.0", "id": 7, "method": "execute", "params": {"command": "true"}})).await;
    let reply = socket.next().await;
    assert_eq!((&reply["id"], &reply["result"]["runId"]), (&json!(7), &socket.expect("statusUpdate").await["runId"]));
}

#[tokio::test]
async fn closing_cancels_a_run_and_a_detached_one_is_attached_again_inside_a_character() {
    let daemon = Daemon::start("").await;
    let tied = daemon.executor().await.execute(json!({"command": "sleep 600"})).await;
    assert_eq!(daemon.ended(tied["runId"].as_str().unwrap()).await["state"], "cancelled");

    let mut socket = daemon.executor().await;
    socket
        .execute(
            json!({"command": r"printf 'a\342\202'; read x; printf '\254 \377 \342'", "stdin": true, "detach": true}),
        )
        .await;
    let first = socket.expect("output").await;
    assert_eq!(first["content"], "a");
    socket = daemon.executor().await;
    socket.send("attach", json!({"runId": first["runId"], "cursor": "9-0-0.."})).await;
    assert_has(socket.expect("error").await, "cursor");
    socket.send("attach", json!({"runId": first["runId"], "cursor": first["cursor"]})).await;
    assert_eq!(socket.expect("statusUpdate").await["status"], "RUNNING");
    socket.send("input", json!({"eof": true})).await;
    assert_eq!(socket.outputs().await.0, "€ \u{fffd} \u{fffd}");
}

#[tokio::test]
async fn a_socket_closes_when_its_key_is_revoked_or_the_daemon_stops() {
    let mut daemon = Daemon::start("").await;
    let mut revoked = daemon.socket_as(&daemon.key(&["runner", "--scope", "run"]).await, "/ws/mcp").await;
    revoked.expect("connected").await;
    daemon.cli(&["key", "revoke", "runner"]).await;
    assert_eq!(revoked.next().await, 1008);

    let mut socket = daemon.executor().await;
    let pid = socket.execute(json!({"command": "sleep 600"})).await["pid"].as_u64().unwrap();
    assert!(daemon.stop(Signal::TERM).await.success());
    assert_eq!(socket.next().await, 1012);
    crate::fixture::all_end(&[pid as u32]).await;
}

#[tokio::test]
async fn the_text_stream_is_whole_but_ends_cleanly_only_on_exit_0() {
    let daemon = Daemon::start("").await;
    let ask = async |question: String| {
        daemon.as_admin(Method::POST, "/execute/stream").json(&json!({"question": question})).send().await.unwrap()
    };
    for (size, code) in [(0, 0), (0, 1), (5, 1), (5_000_000, 0), (5_000_000, 1)] {
        let mut response = ask(format!("head -c {size} /dev/zero; exit {code}")).await;
        let mut length = 0;
        let clean = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => length += chunk.len(),
                end => break end.is_ok(),
            }
        };
        assert_eq!((length, clean), (size, code == 0));
    }
    let id = ask("sleep 600".into()).await.headers()["x-run-id"].to_str().unwrap().to_owned();
    assert_eq!(daemon.ended(&id).await["state"], "cancelled");
}

#[tokio::test]
async fn a_remote_runner_streams_fails_clearly_and_is_cancelled_by_dropping_it() {
    let mut remote = Daemon::start("").await;
    let url = &remote.url;
    let token = remote.token("admin");
    let config = format!(
        "[runners.default]\nurl = '{url}'\nheaders = {{ Authorization = 'Bearer {token}' }}\n[runners.keyless]\nurl = '{url}/'"
    );
    let mut daemon = Daemon::start(&config).await;
    let outcome = async |daemon: &Daemon, params| {
        let mut socket = daemon.executor().await;
        socket.execute(params).await;
        let (text, mut last) = socket.outputs().await;
        let error = last["message"].as_str().unwrap_or_default().to_owned();
        if !error.is_empty() {
            last = socket.expect("statusUpdate").await;
        }
        format!("{text}|{error}|{}", last["status"].as_str().unwrap())
    };
    assert_eq!(
        outcome(&daemon, json!({"command": "echo ERROR: means nothing"})).await,
        "ERROR: means nothing\n||COMPLETED"
    );
    let broken = outcome(&daemon, json!({"command": "echo part; exit 1"})).await;
    assert!(broken.starts_with("part\n|the remote runner's stream broke") && broken.ends_with("|FAILED"), "{broken}");
    assert_has(outcome(&daemon, json!({"command": "true", "runner": "keyless"})).await, "answered 401");
    assert_has(daemon.post("/api/v1/runs", json!({"command": "true", "cwd": "/"})).await.1, "takes no cwd");

    let id = daemon.run("echo up; sleep 600").await;
    daemon.restart(Signal::KILL).await;
    until("the output", async || daemon.output(&id, "").await == b"up\n").await;
    assert_has(
        daemon.post(&format!("/api/v1/runs/{id}/pause"), json!(null)).await.1,
        "not supported on a remote runner",
    );
    daemon.steer(&id, "cancel").await;
    until("the remote run to end", async || remote.get("/api/v1/runs").await["items"][0]["state"] == "cancelled").await;

    remote.stop(Signal::TERM).await;
    let run = daemon.ended(&daemon.run("true").await).await;
    assert_eq!(run["reason"], "upstream");
    assert_has(&run["error"], "could not be reached");
}

#[tokio::test]
async fn input_that_is_not_read_neither_blocks_a_cancel_nor_gets_a_gap() {
    let daemon = Daemon::start("").await;
    let mut socket = daemon.executor().await;
    socket.execute(json!({"command": "sleep 600", "stdin": true})).await;
    for _ in 0..20 {
        socket.send("input", json!({"data": "x".repeat(1 << 20)})).await;
    }
    socket.send_text(json!({"id": 1, "method": "input", "params": {"data": "would fit"}})).await;
    while socket.next().await["error"].is_null() {}
    socket.send("control", json!({"type": "CANCEL"})).await;
    while socket.next().await["params"]["status"] != "CANCELLED" {}
}
