//! Sessions, their streams, and their subscriptions.

use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::{Stage, Stream, assert_has, request, tool_call, until};

#[tokio::test]
async fn an_unknown_ended_or_foreign_session_is_not_found() {
    let (_stage, daemon, client, _server) = Stage::session("").await;
    let ping = || request(1, "ping", json!({}));
    let mut unknown = client.clone();
    unknown.session = Some("nope".into());
    unknown.post(ping()).error(404, -32600).await;
    client.with_token(daemon.key(&["other"]).await).post(ping()).error(404, -32600).await;
    assert_eq!(client.post(ping()).next().await["result"], json!({}));
    assert_eq!(Stream::of(client.http(Method::DELETE)).status().await, 200);
    client.post(ping()).error(404, -32600).await;
    client.get(None).error(404, -32600).await;
}

#[tokio::test]
async fn sessions_are_limited_and_an_idle_one_expires() {
    let (_stage, daemon, client, _server) = Stage::session("[limits]\nsessions = 1\nsession_idle = '2s'").await;
    let hello = request(1, "initialize", json!({"protocolVersion": "2025-11-25"}));
    let mut attached = client.get(None);
    assert_eq!(attached.status().await, 200);
    assert_has(daemon.mcp("s").post(&hello).error(503, -32603).await, "limits.sessions");
    drop(attached);
    until("the session to expire", async || daemon.get("/api/v1/status").await["sessions"] == 0).await;
    client.post(tool_call(1, "a")).error(404, -32600).await;
    assert_eq!(daemon.mcp("s").post(&hello).status().await, 200);
}

#[tokio::test]
async fn a_dropped_stream_does_not_cancel_its_call_and_can_be_resumed() {
    let (_stage, daemon, client, mut server) = Stage::session("").await;
    let mut call = client.post(request(1, "tools/call", json!({"name": "a", "_meta": {"progressToken": 5}})));
    let upstream = server.expect("tools/call").await;
    server.progress(&upstream, 1).await;
    server.progress(&upstream, 2).await;
    assert_eq!(call.next().await["params"]["progress"], 1);
    let last = call.last_event.clone();
    drop(call);
    until("the connection to close", async || daemon.get("/api/v1/status").await["connections"] == 1).await;
    server.sync().await;
    server.reply(&upstream, json!({})).await;

    let mut resumed = client.get(last.as_deref());
    assert_eq!(resumed.next().await["params"]["progress"], 2);
    assert_eq!(resumed.next().await["id"], 1);
    assert_eq!(resumed.next_text().await, None);
    assert_eq!(client.get(resumed.last_event.as_deref()).status().await, 204);
}

#[tokio::test]
async fn a_batch_is_answered_as_one_in_the_revision_that_has_them() {
    let (_stage, daemon, _client, mut server) = Stage::session("").await;
    let client = daemon.mcp("s").open("2025-03-26").await.unwrap();
    let mut batch = client.post(
        json!([tool_call(1, "a"), {"jsonrpc": "2.0", "method": "notifications/initialized"}, 7, tool_call(2, "b")]),
    );
    server.echo().await;
    server.echo().await;
    let replies = batch.next().await;
    let ids: Vec<_> = replies.as_array().unwrap().iter().map(|reply| &reply["id"]).collect();
    assert_eq!(ids, [&Value::Null, &json!(1), &json!(2)]);
    assert_eq!(replies[2]["result"]["content"][0]["text"], "b");
    assert_has(client.post(json!(vec![7; 1001])).next().await, "a batch holds 1 to 1000");
}

#[tokio::test]
async fn answers_do_not_pile_up_for_a_server_that_asks_and_never_reads() {
    const PINGS: usize = 10_000;
    let (_stage, _daemon, client, mut server) = Stage::session("[limits]\ncalls = 10").await;
    server.write(format!("{}\n", request("x".repeat(4096), "ping", json!({}))).repeat(PINGS)).await;
    let mut call = client.post(tool_call(1, "a"));
    let mut answers = 0;
    let received = loop {
        match server.next().await {
            message if message["method"] == "tools/call" => break message,
            _ => answers += 1,
        }
    };
    assert!(answers < PINGS / 2, "{answers} were kept");
    server.reply(&received, json!({"content": []})).await;
    assert_eq!(call.next().await["result"]["content"], json!([]));
}

#[tokio::test]
async fn a_subscription_lasts_while_anyone_wants_it_and_through_a_restart() {
    let (stage, daemon, first, mut server) = Stage::session("").await;
    let second = daemon.mcp("s").session().await;
    let uri = json!({"uri": "file:///a"});
    for client in [&first, &second] {
        let mut subscribing = client.post(request(1, "resources/subscribe", uri.clone()));
        let upstream = server.expect("resources/subscribe").await;
        server.reply(&upstream, json!({})).await;
        assert_eq!(subscribing.next().await["result"], json!({}));
    }
    first.post(request(2, "resources/unsubscribe", uri.clone())).next().await;
    server.sync().await;

    drop(server);
    let mut server = stage.legacy().await;
    let again = server.expect("resources/subscribe").await;
    assert_eq!(again["params"], uri);
    server.reply(&again, json!({})).await;
    server.notify("resources/updated", uri.clone()).await;
    server.notify("tools/list_changed", json!({})).await;
    assert_eq!(second.get(None).next().await["params"], uri);
    assert_eq!(first.get(None).next().await["method"], "notifications/tools/list_changed");

    daemon.server_in("s", "ready").await;
    Stream::of(second.http(Method::DELETE)).status().await;
    assert_eq!(server.expect("resources/unsubscribe").await["params"], uri);
}
