//! What is meant for one client never reaches another.

use serde_json::json;

use crate::fixture::{Daemon, Stage, Stream, all_end, assert_has, request, tool_call};

#[tokio::test]
async fn a_request_or_log_that_could_be_for_two_clients_reaches_neither() {
    let (_stage, daemon, first, mut server) = Stage::session("").await;
    let second = daemon.mcp("s").session().await;
    let mut calls = [first.post(tool_call(1, "a")), second.post(tool_call(1, "b"))];
    let upstream = [server.expect("tools/call").await, server.expect("tools/call").await];
    server.notify("message", json!({"level": "error", "data": "whose?"})).await;
    server.send(request("q", "elicitation/create", json!({"message": "whose?"}))).await;
    assert_has(server.next().await["error"]["message"].as_str().unwrap(), "isolation = \"client\"");
    for call in &upstream {
        server.reply(call, json!({})).await;
    }
    for call in &mut calls {
        assert_eq!(call.next().await["result"], json!({}));
    }
}

#[tokio::test]
async fn what_a_server_sends_in_the_background_never_reaches_another_key_s_call() {
    let (_stage, daemon, first, mut server) = Stage::session("").await;
    let mut call = first.post(tool_call(1, "a"));
    server.echo().await;
    call.next().await;

    let stranger = daemon.mcp("s").with_token(daemon.key(&["other"]).await).session().await;
    let mut call = stranger.post(tool_call(1, "b"));
    let upstream = server.expect("tools/call").await;
    server.notify("message", json!({"level": "error", "data": "the first key's job failed"})).await;
    server.notify("elicitation/complete", json!({"elicitationId": "the first key's"})).await;
    server.send(request("q", "elicitation/create", json!({"message": "retry the first key's job?"}))).await;
    server.reply(&upstream, json!({})).await;
    assert_eq!(call.next().await, json!({"jsonrpc": "2.0", "id": 1, "result": {}}));
    assert_has(&server.next().await["error"]["message"], "isolation");
}

#[tokio::test]
async fn a_key_that_only_lists_gets_no_log_and_takes_none_from_the_key_that_calls() {
    let (_stage, daemon, owner, mut server) = Stage::session("").await;
    let mut call = owner.post(tool_call(1, "a"));
    let working = server.expect("tools/call").await;
    let stranger = daemon.mcp("s").with_token(daemon.key(&["other"]).await).session().await;
    let mut list = stranger.post(request(1, "prompts/list", json!({})));
    let listing = server.expect("prompts/list").await;
    server.notify("message", json!({"level": "error", "data": "during the call"})).await;
    server.reply(&working, json!({})).await;
    assert_eq!(call.next().await["params"]["data"], "during the call");

    server.notify("message", json!({"level": "error", "data": "after the call"})).await;
    server.reply(&listing, json!({"prompts": []})).await;
    assert_eq!(list.next().await["result"]["prompts"], json!([]));
}

#[tokio::test]
async fn callers_without_a_key_are_not_taken_for_one_client_even_when_clients_are_isolated() {
    let stage = Stage::new().await;
    let mut daemon = Daemon::prepare(&(stage.server("") + "isolation = 'client'"));
    daemon.launch(|serve| _ = serve.arg("--no-auth")).await;
    let keyless = |tool| {
        let (http, request) = daemon.mcp("s").stateless_http(tool_call(1, tool)).build_split();
        let mut request = request.unwrap();
        request.headers_mut().remove("authorization");
        Stream::of(reqwest::RequestBuilder::from_parts(http, request))
    };
    let _calls = [keyless("a"), keyless("b")];
    let mut server = stage.legacy().await;
    server.expect("tools/call").await;
    server.expect("tools/call").await;
    server.send(request("q", "elicitation/create", json!({}))).await;
    assert_has(&server.next().await["error"], "can't tell which client");
}

#[tokio::test]
async fn a_question_gets_a_fresh_id_and_a_client_without_the_capability_is_not_asked() {
    let (_stage, _daemon, client, mut server) = Stage::session("").await;
    let mut call = client.post(tool_call(1, "a"));
    server.expect("tools/call").await;
    server.send(request("s", "sampling/createMessage", json!({}))).await;
    assert_has(&server.next().await["error"], "sampling");

    server.send(request("q", "elicitation/create", json!({"message": "name?"}))).await;
    let question = call.next().await;
    assert_eq!(
        client.post(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "decline"}})).status().await,
        202
    );
    assert_eq!(server.next().await, json!({"jsonrpc": "2.0", "id": "q", "result": {"action": "decline"}}));

    server.send(request("q", "elicitation/create", json!({}))).await;
    let question = call.next().await;
    server.notify("cancelled", json!({"requestId": "q"})).await;
    assert_eq!(call.next().await["params"]["requestId"], question["id"]);
}

#[tokio::test]
async fn roots_are_offered_only_to_a_process_that_one_client_owns() {
    let (_stage, _daemon, _client, mut shared) = Stage::session("").await;
    assert!(shared.hello["capabilities"]["roots"].is_null());
    shared.send(request(0, "roots/list", json!({}))).await;
    assert_has(&shared.next().await["error"], "isolation");

    let (_stage, _daemon, client, mut own) = Stage::session("isolation = 'client'").await;
    assert_eq!((&own.hello["capabilities"], &own.hello["clientInfo"]["name"]), (&client.capabilities, &json!("test")));
    own.send(request(0, "roots/list", json!({}))).await;
    let question = client.get(None).next().await;
    client.post(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"roots": []}})).status().await;
    assert_eq!(own.next().await["result"], json!({"roots": []}));
}

#[tokio::test]
async fn each_client_gets_its_own_process_up_to_the_limit_and_takes_it_along() {
    let (stage, daemon, client, first) = Stage::session("isolation = 'client'\n[limits]\nprocesses = 2").await;
    let keyed = daemon.mcp("s").with_token(daemon.key(&["other"]).await);
    let mut call = keyed.stateless(tool_call(1, "a"));
    let mut second = stage.legacy().await;
    second.echo().await;
    assert_eq!(call.next().await["result"]["content"][0]["text"], "a");
    assert_has(daemon.mcp("s").stateless(tool_call(1, "a")).error(200, -32603).await, "limits.processes");

    Stream::of(client.http(reqwest::Method::DELETE)).status().await;
    daemon.cli(&["key", "revoke", "other"]).await;
    all_end(&[first.pid, second.pid]).await;
}

#[tokio::test]
async fn a_task_belongs_to_the_caller_that_made_it() {
    let (_stage, daemon, owner, mut server) = Stage::session("").await;
    let stranger = daemon.mcp("s").with_token(daemon.key(&["other"]).await).session().await;
    let mut bystander = stranger.post(tool_call(3, "b"));
    let busy = server.expect("tools/call").await;
    let mut call = owner.post(request(1, "tools/call", json!({"name": "a", "task": {}})));
    let created =
        json!({"jsonrpc": "2.0", "id": server.expect("tools/call").await["id"], "result": {"task": {"taskId": "t1"}}});
    let status = |id| json!({"jsonrpc": "2.0", "method": "notifications/tasks/status", "params": {"taskId": id}});
    server.write(format!("{created}\n{}\n{}\n", status("unknown"), status("t1"))).await;
    call.next().await;
    assert_eq!(owner.get(None).next().await["params"]["taskId"], "t1");
    server.reply(&busy, json!({})).await;
    assert_eq!(bystander.next().await["id"], 3);

    stranger.post(request(1, "tasks/result", json!({"taskId": "t1"}))).error(200, -32602).await;
    for (client, count) in [(&stranger, 0), (&owner, 1)] {
        let mut list = client.post(request(2, "tasks/list", json!({})));
        let upstream = server.expect("tasks/list").await;
        server.reply(&upstream, json!({"tasks": [{"taskId": "t1"}]})).await;
        assert_eq!(list.next().await["result"]["tasks"].as_array().unwrap().len(), count);
    }
}

#[tokio::test]
async fn a_refused_initialize_does_not_count_against_the_server() {
    let (stage, daemon) = Stage::daemon("isolation = 'client'\nprotocol = 'legacy'").await;
    let mut hello = daemon.mcp("s").post(request(1, "initialize", json!({"protocolVersion": "2025-11-25"})));
    let mut server = stage.enter().await;
    let upstream = server.expect("initialize").await;
    server.fail(&upstream, -32602, json!(null)).await;
    assert_has(hello.error(200, -32603).await, "refused to initialize");
    assert_eq!(daemon.server_in("s", "idle").await["failures"], 0);
}

#[tokio::test]
async fn a_client_that_vanishes_during_a_question_holds_nothing_for_long() {
    let (_stage, daemon, client, mut server) = Stage::session("[limits]\nsession_idle = '2s'").await;
    let mut call = client.post(tool_call(1, "a"));
    server.expect("tools/call").await;
    server.send(request("q", "elicitation/create", json!({}))).await;
    call.next().await;
    drop(call);
    let told = format!("{} {}", server.next().await, server.next().await);
    assert!(told.contains("notifications/cancelled") && told.contains("\"id\":\"q\""), "{told}");
    assert_eq!(daemon.get("/api/v1/status").await["sessions"], 0);
}

#[tokio::test]
async fn a_revoked_key_hears_nothing_more() {
    let (_stage, daemon, _client, _server) = Stage::session("").await;
    let client = daemon.mcp("s").with_token(daemon.key(&["other"]).await);
    let mut listening =
        client.stateless(request(1, "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}})));
    listening.next().await;
    daemon.cli(&["key", "revoke", "other"]).await;
    assert_eq!(listening.next_text().await, None);
}
