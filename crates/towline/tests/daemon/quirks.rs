//! Servers, agents and clients that bend the protocol, and work all the same.

use reqwest::Method;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use serde_json::{Value, json};

use crate::fixture::{Daemon, Stage, Stream, assert_has, request, tool_call};

const ESCAPES: [&str; 3] = ["\x1b]0;a {title}\x07", "\x1b]0;title\x1b\\", "\x1b[?25l\r\x1b(B\x1b[0m"];

fn error_without_id(code: i64) -> Value {
    json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": "too deep"}})
}

#[tokio::test]
async fn terminal_escapes_before_a_server_s_message_are_ignored() {
    let (_stage, _daemon, client, mut server) = Stage::session("").await;
    for escape in ESCAPES {
        let mut call = client.post(tool_call(1, "a"));
        server.write(escape).await;
        server.echo().await;
        assert_eq!(call.next().await["result"]["content"][0]["text"], "a");
    }
}

#[tokio::test]
async fn terminal_escapes_before_an_agent_s_message_are_ignored() {
    let stage = Stage::new().await;
    let daemon = Daemon::start(&stage.agent("dev", r"printf '\033]0;title\007'")).await;
    let message = daemon.send("dev", "first").await;
    let mut agent = stage.acp().await;
    let prompt = agent.prompt("first").await;
    agent.end_turn(&prompt, "hello").await;
    daemon.message_in(&message, "done").await;
}

#[tokio::test]
async fn an_error_with_no_id_goes_to_the_only_call_that_can_be_meant() {
    let (_stage, _daemon, client, mut server) = Stage::session("").await;
    let mut first = client.post(tool_call(1, "a"));
    let asked = server.expect("tools/call").await;
    let mut second = client.post(tool_call(2, "b"));
    server.expect("tools/call").await;
    server.send(error_without_id(-32600)).await;
    server.reply(&asked, json!({"n": 1})).await;
    assert_eq!(first.next().await["result"]["n"], 1);

    // This is how some servers answer a notification.
    server.send(error_without_id(-32601)).await;
    server.send(error_without_id(-32700)).await;
    let reply = second.next().await;
    assert_eq!(reply, json!({"jsonrpc": "2.0", "id": 2, "error": {"code": -32700, "message": "too deep"}}));
}

#[tokio::test]
async fn a_server_that_refuses_the_newest_revision_is_asked_for_the_newest_that_it_lists() {
    let (stage, daemon) = Stage::daemon("protocol = 'legacy'").await;
    let opening = daemon.mcp("s").open("2025-11-25");
    let mut server = stage.enter().await;
    let first = server.expect("initialize").await;
    server.fail(&first, -32602, json!({"supported": ["2024-11-05", "2025-03-26"]})).await;
    let second = server.expect("initialize").await;
    assert_eq!(second["params"]["protocolVersion"], "2025-03-26");
    server.reply(&second, json!({"protocolVersion": "2025-03-26", "capabilities": {}})).await;
    opening.await.unwrap();
    assert_eq!(daemon.server_in("s", "ready").await["protocol_version"], "2025-03-26");
}

#[tokio::test]
async fn a_client_may_end_the_path_with_a_slash_and_accept_only_json() {
    let (_stage, daemon, _, mut server) = Stage::session("").await;
    let mut client = daemon.mcp("s/");
    client.capabilities = json!({"elicitation": {}});
    let client = client.session().await;
    let mut own_stream = client.get(None);
    assert_eq!(own_stream.status().await, 200);

    let only_json = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
    let body = request(1, "tools/call", json!({"name": "a", "_meta": {"progressToken": 1}}));
    let mut call = Stream::of(client.http(Method::POST).headers(only_json).body(body.to_string()));
    let asked = server.expect("tools/call").await;
    server.progress(&asked, 1).await;
    server.send(request("q", "elicitation/create", json!({"message": "?"}))).await;
    let question = own_stream.next().await;
    client.post(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "decline"}})).status().await;
    assert_eq!(server.next().await["id"], "q");
    server.reply(&asked, json!({"n": 1})).await;
    assert_eq!(call.headers().await["content-type"], "application/json");
    assert_eq!(call.next().await["result"]["n"], 1);
}

#[tokio::test]
async fn clients_are_told_to_ask_for_scopes_as_the_issuer_spells_them() {
    let jwt = "[jwt]\nissuer = 'http://127.0.0.1:1'\n";
    let daemon = Daemon::start(&format!("{jwt}scope_prefix = 'api://towline/'")).await;
    let metadata = daemon.get("/.well-known/oauth-protected-resource/mcp").await;
    assert_eq!(metadata["scopes_supported"], json!(["api://towline/tools"]));
    let refusal = daemon.request(Method::POST, "/mcp").send().await.unwrap();
    assert_has(refusal.headers()["www-authenticate"].to_str().unwrap(), "scope=\"api://towline/tools\"");

    let broken = Daemon::prepare(&format!("{jwt}scope_prefix = 'two words'"));
    assert_has(broken.cli(&["check"]).await.stderr, "scope_prefix must be");
}
