//! What spares a server: its queue, and the cache.

use serde_json::{Value, json};

use crate::fixture::{Daemon, Mcp, Puppet, Stage, Stream, assert_has, request, tool_call, until};

async fn queued(daemon: &Daemon, count: usize) {
    until("calls to queue", async || daemon.get("/api/v1/servers/s").await["queued"] == count).await;
}

#[tokio::test]
async fn calls_beyond_the_concurrency_wait_in_order_and_those_beyond_the_queue_are_refused() {
    let (_stage, daemon, client, mut server) = Stage::session("concurrency = 1\nqueue = 3").await;
    let mut calls = vec![client.post(tool_call(0, "0"))];
    let first = server.expect("tools/call").await;
    for number in 1..=3 {
        calls.push(client.post(tool_call(number, &number.to_string())));
        queued(&daemon, number).await;
    }
    assert_has(client.post(tool_call(4, "4")).error(200, -32603).await, "servers.s.queue");
    client
        .post(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}}))
        .status()
        .await;
    queued(&daemon, 2).await;
    let mut list = client.post(request(5, "prompts/list", json!({})));
    server.answer("prompts/list", json!({"prompts": []})).await;
    list.next().await;

    server.reply(&first, json!({})).await;
    for name in ["1", "3"] {
        let call = server.expect("tools/call").await;
        assert_eq!(call["params"]["name"], name);
        server.sync().await;
        server.reply(&call, json!({})).await;
    }
    assert_eq!(calls[3].next().await["id"], 3);
}

fn call(client: &Mcp, id: u32, tool: &str, arguments: &str) -> Stream {
    client.post(format!(
        r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#
    ))
}

/// Makes a call that must reach the server, which gives `result`.
async fn missed(client: &Mcp, server: &mut Puppet, tool: &str, arguments: &str, result: Value) {
    let mut call = call(client, 1, tool, arguments);
    server.answer("tools/call", result.clone()).await;
    assert_eq!(call.next().await["result"], result);
}

#[tokio::test]
async fn a_result_is_kept_for_its_caller_and_arguments_behind_the_gate_and_an_error_is_not() {
    let (stage, daemon, client, mut server) = Stage::session("cache = { a = '1h' }").await;
    missed(&client, &mut server, "a", r#"{"x":1,"y":2}"#, json!({"isError": true})).await;
    missed(&client, &mut server, "a", r#"{"x":1,"y":2}"#, json!({"n": 1})).await;
    let again = daemon.mcp("s").session().await;
    assert_eq!(
        call(&again, 9, "a", r#"{"y": 2, "x": 1}"#).next().await,
        json!({"jsonrpc": "2.0", "id": 9, "result": {"n": 1}})
    );

    missed(&client, &mut server, "a", r#"{"x":2,"y":2}"#, json!({"n": 2})).await;
    let other = daemon.mcp("s").with_token(daemon.key(&["other"]).await).session().await;
    missed(&other, &mut server, "a", r#"{"x":1,"y":2}"#, json!({"n": 3})).await;
    for n in [4, 5] {
        missed(&client, &mut server, "unlisted", "{}", json!({"n": n})).await;
    }
    daemon.reload(&(stage.server("") + "cache = { a = '1h' }\n[[rules]]\non = 'tool:s/a'\nthen = 'deny'")).await;
    assert_has(call(&client, 1, "a", r#"{"x":1,"y":2}"#).next().await, "denied");
}

#[tokio::test]
async fn identical_calls_in_flight_are_sent_once_and_outlive_the_first_caller_s_cancel() {
    let (_stage, daemon, client, mut server) = Stage::session("cache = { a = '1h' }").await;
    let mut socket = daemon.mcp_socket("/mcp/s").await;
    let _first = call(&client, 1, "a", "{}");
    server.expect("tools/call").await;
    for message in [tool_call(2, "a"), tool_call(3, "a"), request(4, "ping", json!({}))] {
        socket.send_text(message).await;
    }
    assert_eq!(socket.next().await["id"], 4);
    server.sync().await;

    client
        .post(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}))
        .status()
        .await;
    server.expect("notifications/cancelled").await;
    server.answer("tools/call", json!({"n": 1})).await;
    for _ in 0..2 {
        assert_eq!(socket.next().await["result"]["n"], 1);
    }
    server.sync().await;
}

#[tokio::test]
async fn any_number_of_identical_calls_can_be_cancelled_before_the_last_is_answered() {
    let (_stage, daemon, _client, mut server) = Stage::session("cache = { a = '1h' }").await;
    let mut socket = daemon.mcp_socket("/mcp/s").await;
    for id in 0..=250 {
        socket.send_text(tool_call(id, "a")).await;
    }
    for id in 0..250 {
        server.expect("tools/call").await;
        socket.send("notifications/cancelled", json!({"requestId": id})).await;
        server.expect("notifications/cancelled").await;
    }
    server.echo().await;
    assert_eq!(socket.next().await["result"]["content"][0]["text"], "a");
}

#[tokio::test]
async fn the_cache_is_bounded_in_bytes_and_time_and_keeps_nothing_that_a_client_answered() {
    let (_stage, _daemon, client, mut server) =
        Stage::session("cache = { a = '1h', brief = '1ms' }\n[limits]\ncache = 10000").await;
    for arguments in [r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":1}"#] {
        missed(&client, &mut server, "a", arguments, json!({"text": "x".repeat(6000)})).await;
    }
    missed(&client, &mut server, "brief", "{}", json!({"n": 1})).await;
    let repeating =
        until("the result to expire", async || call(&client, 1, "brief", "{}").next().await["result"]["n"] == 2);
    tokio::join!(repeating, server.answer("tools/call", json!({"n": 2})));

    let mut asking = call(&client, 1, "a", "{}");
    let asked = server.expect("tools/call").await;
    server.send(request("q", "elicitation/create", json!({"message": "?"}))).await;
    client
        .post(json!({"jsonrpc": "2.0", "id": asking.next().await["id"], "result": {"action": "accept"}}))
        .status()
        .await;
    server.next().await;
    server.reply(&asked, json!({"n": 1})).await;
    asking.next().await;
    missed(&client, &mut server, "a", "{}", json!({"n": 2})).await;
}
