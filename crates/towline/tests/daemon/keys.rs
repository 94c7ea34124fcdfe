//! Keys that expire, are narrowed, and rotate.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{Daemon, Stage, Stream, assert_has, request, tool_call};

async fn status(daemon: &Daemon, token: &str) -> u16 {
    Stream::of(daemon.request(Method::GET, "/api/v1/status").bearer_auth(token)).status().await
}

#[tokio::test]
async fn expiry_closes_a_key_s_sockets_and_streams_and_only_a_rotation_renews_it() {
    let daemon = Daemon::start("").await;
    let token = daemon.key(&["ci", "--role", "viewer", "--expires", "3s"]).await;
    let mut socket = daemon.socket_as(&token, "/api/v1/events").await;
    let stream = daemon.request(Method::GET, "/api/v1/events").bearer_auth(&token).send().await.unwrap();
    assert_eq!(socket.next().await, 1008);
    stream.error_for_status().unwrap().text().await.unwrap();
    assert_has(daemon.cli(&["key", "list"]).await.stdout, "expired");
    assert_has(daemon.cli(&["key", "rotate", "ci"]).await.stderr, "it has expired");
    let renewed = daemon.cli(&["key", "rotate", "ci", "--expires", "1h"]).await.stdout;
    assert_eq!((status(&daemon, &token).await, status(&daemon, renewed.trim()).await), (401, 200));
    daemon.key(&["brief", "--role", "admin", "--expires", "1h"]).await;
    assert_has(daemon.cli(&["key", "revoke", "admin"]).await.stderr, "only key with the scope admin");
}

#[tokio::test]
async fn a_rotated_key_is_the_same_caller_and_its_old_token_lasts_for_the_overlap() {
    let (_stage, mut daemon, client, mut server) = Stage::session("").await;
    let old = daemon.token("agent");
    let mut socket = daemon.socket("/api/v1/events").await;
    let new = daemon.cli(&["key", "rotate", "agent"]).await.stdout.trim().to_owned();
    assert_eq!(daemon.token("agent"), new);
    for token in [&old, &new] {
        let mut call = client.with_token(token.clone()).post(tool_call(1, "a"));
        server.echo().await;
        assert!(call.next().await["result"].is_object());
    }
    client.with_token(daemon.key(&["other"]).await).post(tool_call(1, "a")).error(404, -32600).await;

    let admin = daemon.token("admin");
    daemon.cli(&["key", "rotate", "admin", "--overlap", "0s"]).await;
    while socket.next().await != 1008 {}
    daemon.restart(Signal::KILL).await;
    let statuses = [&admin, &daemon.token("admin"), &old].map(|token| token.to_owned());
    let statuses = futures_util::future::join_all(statuses.iter().map(|token| status(&daemon, token))).await;
    assert_eq!(statuses, [401, 200, 403]);
}

#[tokio::test]
async fn a_narrowed_key_reaches_only_its_servers_and_runners() {
    let (stage, daemon) = Stage::daemon("[servers.other]\ncommand = 'touch'\nargs = ['started']\n[runners.safe]").await;
    let token = daemon.key(&["ci", "--role", "operator", "--server", "s", "--runner", "safe"]).await;
    let client = |name| daemon.mcp(name).with_token(token.clone());
    assert_has(client("other").stateless(tool_call(1, "a")).error(403, -32600).await, "narrowed to: s");
    assert_has(client("").stateless(tool_call(1, "other__a")).next().await, "narrowed to: s");
    let mut list = client("").stateless(request(1, "tools/list", json!({})));
    let mut server = stage.modern().await;
    server.tools = None;
    server.answer("tools/list", json!({"tools": [{"name": "a"}]})).await;
    assert_eq!(list.next().await["result"]["tools"], json!([{"name": "s__a", "inputSchema": {"type": "object"}}]));
    assert!(!daemon.path("started").exists());

    let post = async |path: &str, body| {
        Stream::of(daemon.request(Method::POST, path).bearer_auth(&token).json(&body)).status().await
    };
    assert_eq!(post("/api/v1/runs", json!({"command": "true", "runner": "safe"})).await, 201);
    assert_eq!(post("/api/v1/runs", json!({"command": "true"})).await, 403);
    assert_eq!(post("/execute/stream", json!({"question": "true"})).await, 403);
    let shell = daemon.run(json!({"command": "sh", "stdin": true})).await;
    assert_eq!(post(&format!("/api/v1/runs/{shell}/input"), json!({"data": "id\n"})).await, 403);
    assert_has(
        daemon.cli(&["key", "create", "x", "--role", "admin", "--server", "s"]).await.stderr,
        "can't be narrowed",
    );
}

#[tokio::test]
async fn a_long_wait_ends_when_its_key_does() {
    let (_stage, daemon, _agent, message, _) = Stage::turn("").await;
    let token = daemon.key(&["brief", "--role", "viewer", "--expires", "2s"]).await;
    let path = format!("/api/v1/messages/{}?wait=50", message["id"].as_str().unwrap());
    assert_eq!(daemon.request(Method::GET, &path).bearer_auth(token).send().await.unwrap().status(), 401);
}
