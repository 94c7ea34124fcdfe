//! MCP over a WebSocket.

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::fixture::{ASK, Stage, assert_has, request, signal, soon, tool_call, until};

fn stateless(mut request: Value) -> Value {
    request["params"]["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    request
}

fn cancel(id: u32) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

#[tokio::test]
async fn requests_overlap_a_server_can_ask_and_closing_the_socket_cancels_and_ends_the_session() {
    let (_stage, daemon, _client, mut server) = Stage::session("").await;
    let mut socket = daemon.mcp_socket("/mcp").await;
    socket.send_text(tool_call(1, "s__slow")).await;
    let slow = server.expect("tools/call").await;
    socket.send_text(tool_call(2, "s__quick")).await;
    server.echo().await;
    assert_eq!(socket.next().await["id"], 2);
    server.send(request("q", "elicitation/create", json!({"message": "?"}))).await;
    let question = socket.next().await;
    socket.send_text(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "decline"}})).await;
    assert_eq!(server.next().await["id"], "q");
    server.notify("tools/list_changed", json!({})).await;
    socket.expect("notifications/tools/list_changed").await;

    drop(socket);
    assert_eq!(server.expect("notifications/cancelled").await["params"]["requestId"], slow["id"]);
    until("the session to end", async || daemon.get("/api/v1/status").await["sessions"] == 1).await;
}

#[tokio::test]
async fn a_stateless_request_needs_no_session_and_its_cancel_withdraws_its_approval() {
    let (_stage, daemon, _client, mut server) = Stage::session("[[rules]]\non = 'tool:s/held'\nthen = 'ask'").await;
    let mut socket = daemon.socket("/mcp/s").await;
    for (text, problem) in [("{".to_owned(), "Parse error"), (tool_call(1, "a").to_string(), "initialize first")] {
        socket.send_text(text).await;
        assert_has(&socket.next().await["error"], problem);
    }
    socket.send_text(stateless(tool_call(2, "a"))).await;
    server.echo().await;
    assert_eq!(socket.next().await["result"]["resultType"], "complete");
    socket.send_text(stateless(tool_call(3, "held"))).await;
    let approval = daemon.pending(1).await.remove(0);
    socket.send_text(cancel(3)).await;
    daemon.approval_with(&approval, "state", "withdrawn").await;
}

#[tokio::test]
async fn a_batch_is_split_before_the_gate_and_only_a_batch_is_answered_by_an_array() {
    let rules =
        format!("[[rules]]\non = 'tool:s/no'\nthen = 'deny'\n[[rules]]\non = 'tool:s/yes'\nthen = 'allow'{ASK}");
    let (_stage, daemon, _client, mut server) = Stage::session(&rules).await;
    let mut socket = daemon.mcp_socket("/mcp/s").await;
    socket.send_text(json!([cancel(9)])).await;
    socket.send_text(json!([tool_call(1, "yes"), tool_call(2, "no"), 7, tool_call(3, "held")])).await;
    server.echo().await;
    socket.send_text(request(4, "ping", json!({}))).await;
    assert_eq!(socket.next().await["id"], 4);
    daemon.settle("rejected").await;
    let replies = socket.next().await;
    let ids: Vec<_> = replies.as_array().unwrap().iter().map(|reply| reply["id"].as_u64()).collect();
    assert_eq!(ids, [None, Some(1), Some(2), Some(3)]);
    assert!(replies[2].to_string().contains("denied") && replies[3].to_string().contains("rejected"), "{replies}");
    server.sync().await;
}

#[tokio::test]
async fn a_message_counts_by_its_size_after_decompression_and_against_the_key_s_rate() {
    let (_stage, daemon, _client, mut server) = Stage::session("[limits]\nmessage = 100000").await;
    let call = |bytes| request(1, "tools/call", json!({"name": "a", "arguments": {"text": "x".repeat(bytes)}}));
    let mut socket = daemon.mcp_socket("/mcp/s").await;
    socket.send_text(call(99_000)).await;
    let asked = server.expect("tools/call").await;
    server.reply(&asked, asked["params"]["arguments"].clone()).await;
    assert_eq!(socket.next().await["result"]["text"].as_str().unwrap().len(), 99_000);
    socket.send_text(call(100_000)).await;
    assert_eq!(socket.next().await, 1009);

    let mut slow = daemon.socket_as(&daemon.key(&["slow", "--rate", "3"]).await, "/mcp/towline").await;
    slow.send_text(Value::from(vec![stateless(request(1, "tools/list", json!({}))); 50])).await;
    assert_has(slow.next().await, "3 requests a second");
}

#[tokio::test]
async fn the_subprotocol_and_compression_are_agreed_and_a_client_that_answers_no_pings_is_dropped() {
    let (_stage, daemon) = Stage::daemon("[limits]\nping = '20ms'").await;
    let mut socket = TcpStream::connect(daemon.url.trim_start_matches("http://")).await.unwrap();
    let upgrade = "host: localhost\r\nconnection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\nsec-websocket-key: dGhlIHNhbXBsZSBub25jZQ==";
    let offers = format!(
        "sec-websocket-protocol: bearer.{}, other, mcp\r\nsec-websocket-extensions: permessage-deflate",
        daemon.token("agent")
    );
    socket.write_all(format!("GET /mcp HTTP/1.1\r\n{upgrade}\r\n{offers}\r\n\r\n").as_bytes()).await.unwrap();
    let mut received = Vec::new();
    soon("the socket to be dropped", socket.read_to_end(&mut received)).await.unwrap();
    let received = String::from_utf8_lossy(&received);
    // An empty ping is the bytes 0x89 and 0.
    for part in ["sec-websocket-protocol: mcp\r\n", "permessage-deflate", "\r\n\r\n\u{fffd}\0", "limits.ping"] {
        assert_has(&received, part);
    }
}

#[tokio::test]
async fn each_request_of_a_batch_counts_as_one_in_flight() {
    let (_stage, daemon, _client, _server) = Stage::session("concurrency = 1\nqueue = 5000").await;
    let mut socket = daemon.mcp_socket("/mcp/s").await;
    for first in [0, 1000] {
        socket.send_text((first..first + 600).map(|id| tool_call(id, "a")).collect::<Value>()).await;
    }
    socket.send_text(request("last", "ping", json!({}))).await;
    assert_has(socket.next().await, "1024 requests in flight");
    until("the calls to queue", async || daemon.get("/api/v1/servers/s").await["queued"] == 1023).await;
}

#[tokio::test]
async fn a_client_that_sends_and_never_reads_is_dropped() {
    let (_stage, daemon) = Stage::daemon("[limits]\nping = '200ms'").await;
    let mut socket = daemon.socket("/ws").await;
    let ping = json!({"type": "ping", "id": Vec::from_iter((0..999u64).map(|n| n.pow(6)))}).to_string();
    soon("the socket to be dropped", async { while socket.offer(&ping).await {} }).await;
}

#[tokio::test]
async fn shutdown_lets_a_socket_s_call_finish_and_then_tells_it_to_reconnect() {
    let (_stage, mut daemon, _client, mut server) = Stage::session("").await;
    let mut socket = daemon.mcp_socket("/mcp/s").await;
    socket.send_text(tool_call(1, "a")).await;
    let asked = server.expect("tools/call").await;
    signal(daemon.pid(), Signal::TERM);
    until("the shutdown", async || !daemon.path("data/url").exists()).await;
    socket.send_text(tool_call(2, "a")).await;
    assert_has(&socket.next().await["error"], "shutting down");
    server.reply(&asked, json!({})).await;
    assert_eq!(socket.next().await["id"], 1);
    assert_eq!(socket.next().await, 1012);
    assert!(daemon.exit().await.success());
}
