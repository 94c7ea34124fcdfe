//! What a caller says of itself besides its key: its client's name and its workspace.

use serde_json::{Value, json};

use crate::fixture::{ASK, Stage, Stream, assert_has, request, tool_call};

fn named(mut call: Value, client: &str) -> Value {
    call["params"]["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": client, "version": "1"},
    });
    call
}

#[tokio::test]
async fn an_approval_names_the_client_in_both_eras_over_http_and_on_a_socket() {
    let (_stage, daemon, client, mut server) = Stage::session(ASK).await;
    server.be_listed(&daemon).await;
    let _in_session = client.post(tool_call(1, "a"));
    assert_eq!(daemon.pending(1).await[0]["client"], "test");
    assert_has(daemon.cli(&["approvals"]).await.stdout, "agent (test)");
    daemon.settle("rejected").await;

    let _stateless = daemon.mcp("s").stateless(named(tool_call(2, "b"), "Visual Studio Code"));
    assert_eq!(daemon.settle("rejected").await["client"], "Visual Studio Code");

    let mut socket = daemon.socket_as(&daemon.token("agent"), "/mcp/s").await;
    socket.send_text(named(tool_call(3, "c"), "alone")).await;
    assert_eq!(daemon.settle("rejected").await["client"], "alone");
    let hello = json!({"protocolVersion": "2025-11-25", "clientInfo": {"name": "lasting"}});
    socket.send_text(request(4, "initialize", hello)).await;
    socket.send_text(tool_call(5, "d")).await;
    assert_eq!(daemon.settle("rejected").await["client"], "lasting");
}

#[tokio::test]
async fn a_client_s_name_is_short_and_plain_whatever_it_sends() {
    let (_stage, daemon, _client, mut server) = Stage::session(ASK).await;
    server.be_listed(&daemon).await;
    let name = format!("é) <b>\n\u{202e}\u{3164}{}", "x".repeat(1000));
    let _call = daemon.mcp("s").stateless(named(tool_call(1, "a"), &name));
    assert_eq!(daemon.settle("rejected").await["client"], format!("é_ _b____{}", "x".repeat(55)));
}

#[tokio::test]
async fn a_workspace_that_is_no_absolute_path_is_refused() {
    let (_stage, daemon, _client, _server) = Stage::session("").await;
    for folder in ["project", "=?base64?!?=", &"/a".repeat(3000)] {
        let call = daemon.mcp("s").stateless_http(tool_call(1, "a")).header("x-towline-workspace", folder);
        let mut answer = Stream::of(call);
        assert_eq!(answer.status().await, 400);
        assert_has(answer.next().await, "must be an absolute path");
    }
}
