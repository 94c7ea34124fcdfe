//! Telling a server's era, and translating between the two.

use serde_json::{Value, json};

use crate::fixture::{Stage, Stream, assert_has, request, tool_call};

fn retry(tool: &str, result: &Value, answer: Value) -> Value {
    let responses = Value::from_iter(
        result["inputRequests"].as_object().into_iter().flatten().map(|(key, _)| (key.clone(), answer.clone())),
    );
    request(2, "tools/call", json!({"name": tool, "requestState": result["requestState"], "inputResponses": responses}))
}

#[tokio::test]
async fn an_empty_result_silence_or_an_exit_means_the_old_era() {
    for reaction in ["empty", "silence", "exit", "old versions"] {
        let (stage, daemon) = Stage::daemon("").await;
        let opening = daemon.mcp("s").open("2025-11-25");
        let mut server = stage.enter().await;
        let probe = server.expect("server/discover").await;
        match reaction {
            "empty" => server.reply(&probe, json!({})).await,
            "old versions" => server.fail(&probe, -32022, json!({"supported": ["2025-11-25"]})).await,
            "exit" => {
                drop(server);
                server = stage.enter().await;
            }
            _ => {}
        }
        let hello = server.next().await;
        server.initialize(hello).await;
        opening.await.unwrap();
        assert_eq!(daemon.server_in("s", "ready").await["failures"], 0, "{reaction}");
    }
}

#[tokio::test]
async fn a_slow_server_of_both_eras_is_not_left_in_the_old_one() {
    let (stage, daemon) = Stage::daemon("").await;
    let opening = daemon.mcp("s").open("2025-11-25");
    let mut slow = stage.enter().await;
    let probe = slow.expect("server/discover").await;
    let hello = slow.expect("initialize").await;
    slow.reply(&probe, json!({"supportedVersions": ["2026-07-28"]})).await;
    slow.reply(&hello, json!({"protocolVersion": "2025-11-25"})).await;
    let _server = stage.modern().await;
    opening.await.unwrap();
    assert_eq!(daemon.server_in("s", "ready").await["protocol_version"], "2026-07-28");
}

#[tokio::test]
async fn a_call_is_parked_for_its_question_and_only_its_own_retry_resumes_it() {
    let (_stage, daemon, _session, mut server) = Stage::session("").await;
    let client = daemon.mcp("s");
    let mut call = client.stateless(tool_call(1, "a"));
    let upstream = server.expect("tools/call").await;
    assert_eq!(upstream["params"], json!({"name": "a"}));
    server.send(request(9, "elicitation/create", json!({"message": "name?"}))).await;
    let parked = call.next().await["result"].clone();
    assert_eq!(parked["resultType"], "input_required");

    let answer = || json!({"action": "accept"});
    client.with_token(daemon.key(&["other"]).await).stateless(retry("a", &parked, answer())).error(200, -32602).await;
    client.stateless(retry("b", &parked, answer())).error(200, -32602).await;
    let again = client.stateless(retry("a", &parked, Value::Null)).next().await["result"].clone();
    assert_eq!(again["inputRequests"], parked["inputRequests"]);
    assert_has(client.stateless(retry("a", &parked, answer())).error(200, -32602).await, "used already");

    let mut resumed = client.stateless(retry("a", &again, answer()));
    assert_eq!(server.next().await, json!({"jsonrpc": "2.0", "id": 9, "result": answer()}));
    server.reply(&upstream, json!({"content": []})).await;
    let reply = resumed.next().await;
    assert_eq!((&reply["id"], &reply["result"]["resultType"]), (&json!(2), &json!("complete")));
}

#[tokio::test]
async fn a_parked_call_that_nobody_retries_is_cancelled() {
    let (stage, daemon) = Stage::daemon("[limits]\nsession_idle = '1s'").await;
    let mut call = daemon.mcp("s").stateless(tool_call(1, "a"));
    let mut server = stage.legacy().await;
    let upstream = server.expect("tools/call").await;
    server.send(request(9, "elicitation/create", json!({}))).await;
    let parked = call.next().await["result"].clone();
    assert_eq!(server.expect("notifications/cancelled").await["params"]["requestId"], upstream["id"]);
    assert_eq!(server.next().await["error"]["code"], -32603);
    daemon.mcp("s").stateless(retry("a", &parked, json!({}))).error(200, -32602).await;
}

#[tokio::test]
async fn a_call_that_is_too_large_to_read_whole_can_still_be_continued() {
    let (stage, daemon) = Stage::daemon("").await;
    let mut params = json!({"name": "a", "arguments": {"all": vec![0; 200_001]}});
    let mut call = daemon.mcp("s").stateless(request(1, "tools/call", params.clone()));
    let mut server = stage.modern().await;
    server.answer("tools/call", json!({"resultType": "input_required", "requestState": "mine"})).await;
    params["requestState"] = call.next().await["result"]["requestState"].take();
    let _retry = daemon.mcp("s").stateless(request(2, "tools/call", params));
    assert_eq!(server.expect("tools/call").await["params"]["requestState"], "mine");
}

#[tokio::test]
async fn a_retry_reaches_the_process_that_asked_with_that_process_s_own_state() {
    let (stage, daemon) = Stage::daemon("pool = 2").await;
    let client = daemon.mcp("s");
    let mut busy = client.stateless(tool_call(1, "busy"));
    let mut first = stage.modern().await;
    let busy_upstream = first.expect("tools/call").await;
    let mut call = client.stateless(tool_call(1, "a"));
    let mut second = stage.modern().await;
    let upstream = second.expect("tools/call").await;
    second.reply(&upstream, json!({"resultType": "input_required", "requestState": "mine"})).await;
    first.reply(&busy_upstream, json!({})).await;
    busy.next().await;

    let _retry = client.stateless(retry("a", &call.next().await["result"], Value::Null));
    assert_eq!(second.expect("tools/call").await["params"]["requestState"], "mine");
}

#[tokio::test]
async fn a_session_is_asked_for_the_input_that_a_stateless_server_requires() {
    let (stage, daemon) = Stage::daemon("").await;
    let opening = daemon.mcp("s").open("2025-06-18");
    let mut server = stage.modern().await;
    let client = opening.await.unwrap();
    let mut call = client.post(tool_call(1, "a"));
    let upstream = server.expect("tools/call").await;
    assert_eq!(upstream["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"], client.capabilities);
    let requests = json!({"who": {"method": "elicitation/create", "params": {"message": "name?"}}});
    server
        .reply(&upstream, json!({"resultType": "input_required", "inputRequests": requests, "requestState": "1"}))
        .await;

    let question = call.next().await;
    assert_eq!(question["params"]["message"], "name?");
    client.post(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "cancel"}})).status().await;
    let second = server.expect("tools/call").await;
    assert_eq!(
        (&second["params"]["inputResponses"], &second["params"]["requestState"]),
        (&json!({"who": {"action": "cancel"}}), &json!("1"))
    );
    server.reply(&second, json!({"resultType": "complete", "content": []})).await;
    assert_eq!(call.next().await, json!({"jsonrpc": "2.0", "id": 1, "result": {"content": []}}));
}

#[tokio::test]
async fn an_old_server_s_errors_reach_a_new_client_in_its_own_terms() {
    let (_stage, daemon, _session, mut server) = Stage::session("").await;
    let mut client = daemon.mcp("s");
    for (theirs, status, ours) in [(-32002, 200, -32602), (-32601, 404, -32601), (-32021, 200, -32603)] {
        let mut call = client.stateless(request(1, "resources/read", json!({"uri": "a:b"})));
        let upstream = server.expect("resources/read").await;
        server.fail(&upstream, theirs, Value::Null).await;
        call.error(status, ours).await;
    }

    let mut call = client.stateless(tool_call(1, "a"));
    let upstream = server.expect("tools/call").await;
    server.send(request(9, "sampling/createMessage", json!({}))).await;
    assert_eq!(server.next().await["error"]["code"], -32601);
    server.reply(&upstream, json!({"isError": true})).await;
    call.error(400, -32021).await;

    client.capabilities = json!({"elicitation": {"url": {}}});
    let mut call = client.stateless(tool_call(1, "a"));
    let upstream = server.expect("tools/call").await;
    server
        .fail(
            &upstream,
            -32042,
            json!({"elicitations": [{"mode": "url", "url": "https://example.net", "elicitationId": "e"}]}),
        )
        .await;
    let result = call.next().await["result"].clone();
    assert_eq!(result["inputRequests"]["url-0"]["params"], json!({"mode": "url", "url": "https://example.net"}));
    let _retry = client.stateless(retry("a", &result, json!({"action": "accept"})));
    assert_eq!(server.expect("tools/call").await["params"], json!({"name": "a"}));
}

#[tokio::test]
async fn a_stateless_call_gets_logs_only_at_its_level_and_is_cancelled_by_dropping_it() {
    let (_stage, daemon, _session, mut server) = Stage::session("").await;
    let mut quiet = daemon.mcp("s").stateless(tool_call(1, "a"));
    let upstream = server.expect("tools/call").await;
    server.notify("message", json!({"level": "error"})).await;
    server.reply(&upstream, json!({})).await;
    assert_eq!(quiet.next().await["id"], 1);

    let meta = json!({"io.modelcontextprotocol/logLevel": "warning"});
    let mut call = daemon.mcp("s").stateless(request(1, "tools/call", json!({"name": "a", "_meta": meta})));
    let upstream = server.expect("tools/call").await;
    server.notify("message", json!({"level": "info"})).await;
    server.notify("message", json!({"level": "error"})).await;
    assert_eq!(call.next().await["params"]["level"], "error");
    drop(call);
    assert_eq!(server.expect("notifications/cancelled").await["params"]["requestId"], upstream["id"]);
}

#[tokio::test]
async fn headers_must_mirror_the_arguments_and_the_cli_sends_them() {
    let (_stage, daemon, _session, mut server) = Stage::session("").await;
    server.tools = Some(json!([{"name": "a", "inputSchema": {"properties": {"region": {"x-mcp-header": "Region"}}}}]));
    let call =
        || daemon.mcp("s").stateless_http(request(1, "tools/call", json!({"name": "a", "arguments": {"region": "é"}})));
    let client = async {
        Stream::of(call()).error(400, -32020).await;
        Stream::of(call().header("mcp-param-region", "e")).error(400, -32020).await;
        Stream::of(call().header("mcp-param-region", "=?base64?w6k=?=").header("mcp-name", "b"))
            .error(400, -32020)
            .await;
        assert_eq!(daemon.cli(&["call", "s", "a", r#"{"region": "é"}"#]).await.stdout, "a\n");
    };
    tokio::join!(client, server.echo());
}

#[tokio::test]
async fn a_subscription_that_a_stateless_server_ends_is_opened_again() {
    let (stage, daemon) = Stage::daemon("").await;
    let opening = daemon.mcp("s").open("2025-11-25");
    let mut server = stage.enter().await;
    let probe = server.expect("server/discover").await;
    server
        .reply(&probe, json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {"listChanged": true}}}))
        .await;
    for ending in ["result", "cancelled", "none"] {
        let listen = server.expect("subscriptions/listen").await;
        let tag = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": listen["id"]}});
        server.notify("subscriptions/acknowledged", tag.clone()).await;
        match ending {
            "result" => server.reply(&listen, tag).await,
            "cancelled" => server.notify("cancelled", json!({"requestId": listen["id"]})).await,
            _ => server.notify("tools/list_changed", tag).await,
        }
    }
    assert_eq!(opening.await.unwrap().get(None).next().await["params"], json!({"_meta": {}}));
}
