//! `/mcp?tools=search`, where two tools stand in for all others.

use std::process::Stdio;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::fixture::{ASK, Daemon, Mcp, Project, Stage, assert_has, eventually, listing, request, soon, tool};

const SEARCH: &str = "?tools=search";

fn call(tool: &str, arguments: Value) -> Value {
    request(1, "tools/call", json!({"name": tool, "arguments": arguments}))
}

fn wrapped(tool: &str, arguments: Value) -> Value {
    call("call_tool", json!({"name": tool, "arguments": arguments}))
}

/// Sends a request in the client's session, or with none if it has none.
async fn result(client: &Mcp, request: Value) -> Value {
    let mut answer = if client.session.is_some() { client.post(request) } else { client.stateless(request) };
    let mut reply = answer.next().await;
    assert!(reply["result"].is_object(), "{reply}");
    reply["result"].take()
}

fn names(tools: &Value) -> Vec<String> {
    tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
}

pub(crate) async fn found(client: &Mcp, query: &str) -> Vec<String> {
    names(&result(client, call("search_tools", json!({"query": query}))).await["structuredContent"]["tools"])
}

#[tokio::test]
async fn with_500_tools_the_list_is_a_small_fixed_pair_and_any_tool_is_found_and_called_in_both_eras() {
    let mut tools: Vec<_> = (0..499).map(|n| tool(&format!("report_{n}"), "Makes a report of the sales.")).collect();
    let schema = json!({"type": "object", "properties": {"berthNumber": {"type": "integer"}}});
    tools.push(json!({"name": "moorVessel", "description": "Ties a boat up.", "inputSchema": schema}));
    let daemon = Daemon::with_tools(&listing("harbour", ""), &[("harbour", json!(tools))]).await;
    let stateless = daemon.mcp(SEARCH);
    let session = stateless.session().await;
    let list = || request(1, "tools/list", json!({}));
    let first_list = session.post(list()).next_text().await.unwrap();

    for (calls, client) in [&session, &stateless].into_iter().enumerate() {
        let listed = result(client, list()).await;
        assert_eq!(names(&listed["tools"]), ["search_tools", "call_tool"]);
        assert!(listed.to_string().len() < 2000, "{listed}");

        for query in ["mooring vessels", "which berth", "tie up boats", "harbour__moorVessel"] {
            assert_eq!(found(client, query).await[0], "harbour__moorVessel", "{query}");
        }
        assert_eq!(found(client, "harbour").await.len(), 5);
        let best = result(client, call("search_tools", json!({"query": "moor report", "limit": 1}))).await;
        let expected = json!({"name": "harbour__moorVessel", "description": "Ties a boat up.", "inputSchema": schema});
        let text: Value = serde_json::from_str(best["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(text, json!({"tools": [expected]}));

        assert_has(result(client, wrapped("harbour__moorVessel", json!({"berthNumber": 7}))).await, "ran");
        let sent = &daemon.calls_of("harbour")[calls];
        assert_eq!(sent["name"], "moorVessel");
        assert_eq!(sent["arguments"], json!({"berthNumber": 7}));
    }

    daemon.announce_tools("harbour", json!([tool("dredge", "Deepens the channel.")])).await;
    assert_eq!(found(&session, "deepen the channel for a report").await, ["harbour__dredge"]);
    assert_eq!(session.post(list()).next_text().await.unwrap(), first_list);
}

#[tokio::test]
async fn a_tool_s_name_counts_for_more_than_a_mention_and_a_shared_name_leads_to_its_own_server() {
    let config = listing("a", "prefix = ''") + &listing("b", "prefix = ''");
    let first = json!([tool("hoist", "Lifts the anchor."), tool("anchor", "Holds the ship.")]);
    let daemon = Daemon::with_tools(&config, &[("a", first), ("b", json!([tool("hoist", "Raises a flag.")]))]).await;
    let client = daemon.mcp(SEARCH);
    assert_eq!(found(&client, "anchors").await, ["anchor", "hoist"]);
    result(&client, wrapped(&found(&client, "flag").await[0], json!({}))).await;
    assert_eq!(daemon.calls_of("b")[0]["name"], "hoist");
}

#[tokio::test]
async fn nobody_finds_or_calls_a_tool_that_they_can_not_use() {
    let stage = Stage::new().await;
    let rules = "[[rules]]\non = 'tool:a/denied'\nthen = 'deny'\n\
                 [[rules]]\non = 'tool:a/picky'\nwhen = 'args.force == true'\nthen = 'deny'";
    let agent = stage.agent("dev", "") + "servers = ['a']\ntools = 'search'\n";
    let config = listing("a", "exclude = ['excluded']") + &listing("b", "") + &agent + rules;
    let tools = json!(["denied", "excluded", "picky"].map(|name| tool(name, "Splices rope.")));
    let daemon = Daemon::with_tools(&config, &[("a", tools), ("b", json!([tool("other", "Coils rope.")]))]).await;
    let mut all = found(&daemon.mcp(SEARCH), "rope").await;
    all.sort();
    assert_eq!(all, ["a__picky", "b__other"]);

    daemon.send("dev", "first").await;
    let agent = stage.acp().await;
    assert_eq!(agent.hello["mcpServers"][0]["url"], format!("{}/mcp{SEARCH}", daemon.url));
    let client = daemon.mcp(SEARCH).with_token(agent.token());
    assert_eq!(found(&client, "rope").await, ["a__picky"]);
    assert_has(result(&client, call("search_tools", json!({"query": "b__other"}))).await, "name of a server: a.");
    assert_has(result(&client, wrapped("b__other", json!({}))).await, "can't use the server");
    assert_has(result(&client, wrapped("a__denied", json!({}))).await, "denied");
    assert_has(client.stateless(wrapped("a__excluded", json!({}))).error(200, -32602).await, "offers no tool");
    assert!(daemon.calls_of("a").is_empty() && daemon.calls_of("b").is_empty());

    let reader = daemon.mcp(SEARCH).with_token(daemon.key(&["reader", "--scope", "read"]).await);
    assert_eq!(reader.stateless(call("search_tools", json!({"query": "rope"}))).status().await, 403);
}

#[tokio::test]
async fn approvals_grants_mcp_tasks_metrics_and_the_record_are_about_the_real_tool() {
    let daemon = Daemon::with_tools(&listing("s", ASK), &[("s", json!([tool("a", ""), tool("b", "")]))]).await;
    let mut client = daemon.mcp(SEARCH);
    let mut held = client.stateless(wrapped("s__a", json!({"n": 1})));
    let approval = daemon.settle(json!({"status": "approved", "always": true})).await;
    assert_eq!(approval["action"], "tool:s/a");
    assert_eq!(approval["arguments"], json!({"n": 1}));
    assert_has(held.next().await, "ran");
    assert_has(result(&client, wrapped("s__a", json!({"n": 2}))).await, "ran");

    client.capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    let task = result(&client, wrapped("s__b", json!({}))).await;
    assert_eq!(daemon.settle("approved").await["action"], "tool:s/b");
    let get = || request(1, "tasks/get", json!({"taskId": task["taskId"]}));
    assert_has(eventually("the task", async || result(&client, get()).await.get("result").cloned()).await, "ran");

    let records = eventually("three records", async || {
        daemon.get("/api/v1/activity").await["items"].as_array().filter(|items| items.len() >= 3).cloned()
    })
    .await;
    let actions: Vec<_> = records.iter().map(|record| &record["action"]).collect();
    assert_eq!(actions, ["tool:s/b", "tool:s/a", "tool:s/a"]);
    let metrics = daemon.as_admin(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    assert_has(metrics, r#"_count{server="s",method="tools/call",outcome="ok"} 3"#);
}

#[tokio::test]
async fn progress_questions_and_cancellation_pass_through() {
    let (stage, daemon) = Stage::daemon("").await;
    let session = daemon.mcp(SEARCH).session().await;
    let mut slow = wrapped("s__slow", json!({}));
    slow["params"]["_meta"] = json!({"progressToken": "mine"});
    let mut answer = session.post(slow);
    let mut server = stage.legacy().await;
    let first = server.expect("tools/call").await;
    server.progress(&first, 1).await;
    assert_eq!(answer.next().await["params"]["progressToken"], "mine");
    let question = json!({"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}});
    server.send(request("q", "elicitation/create", question.clone())).await;
    let asked = answer.next().await;
    session.post(json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"action": "accept"}})).status().await;
    assert_eq!(server.next().await["result"]["action"], "accept");
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    session.post(cancel).status().await;
    assert_eq!(server.expect("notifications/cancelled").await["params"]["requestId"], first["id"]);

    // A stateless client answers by repeating the wrapper's call.
    let (stage, daemon) = Stage::daemon("").await;
    let client = daemon.mcp(SEARCH);
    let mut answer = client.stateless(wrapped("s__slow", json!({})));
    let mut server = stage.legacy().await;
    let second = server.expect("tools/call").await;
    server.send(request("q", "elicitation/create", question)).await;
    let mut retry = wrapped("s__slow", json!({}));
    retry["params"]["requestState"] = answer.next().await["result"]["requestState"].take();
    retry["params"]["inputResponses"] = json!({"ask-q": {"action": "decline"}});
    let mut answer = client.stateless(retry);
    assert_eq!(server.next().await["result"]["action"], "decline");
    server.reply(&second, json!({"content": [{"type": "text", "text": "left alone"}]})).await;
    assert_has(answer.next().await, "left alone");
}

#[tokio::test]
async fn a_session_s_wish_for_an_mcp_task_reaches_only_a_tool_that_takes_one() {
    let mut long = tool("long", "Works.");
    long["execution"] = json!({"taskSupport": "optional"});
    let daemon = Daemon::with_tools(&listing("s", ""), &[("s", json!([long, tool("short", "Works.")]))]).await;
    let session = daemon.mcp(SEARCH).session().await;
    assert_eq!(found(&session, "work").await.len(), 2);
    for name in ["s__long", "s__short"] {
        let mut request = wrapped(name, json!({}));
        request["params"]["task"] = json!({"ttl": 1000});
        result(&session, request).await;
    }
    let tasks: Vec<_> = daemon.calls_of("s").iter().map(|params| params["task"].clone()).collect();
    assert_eq!(tasks, [json!({"ttl": 1000}), Value::Null]);
}

#[tokio::test]
async fn a_mistake_is_explained_to_the_model() {
    let daemon = Daemon::with_tools(&listing("s", ""), &[("s", json!([tool("a", "")]))]).await;
    let session = daemon.mcp(SEARCH).session().await;
    let mistakes = [
        (call("search_tools", json!({"query": " "})), "needs the string \"query\""),
        (call("search_tools", json!({"query": "a".repeat(1001)})), "longer than 1000 bytes"),
        (call("search_tools", json!({"query": "a", "limit": 0})), "from 1 to 50"),
        (call("call_tool", json!({})), "needs the string \"name\""),
        (call("call_tool", json!({"name": "s__a", "path": "/"})), "go inside \"arguments\""),
        (call("call_tool", json!({"name": "s__a", "Name": "s__b"})), "twice"),
        (wrapped("s__a", json!("{}")), "must be an object"),
        (wrapped("call_tool", json!({"name": "s__a"})), "Find its name with search_tools"),
    ];
    for (request, advice) in mistakes {
        let refusal = result(&session, request).await;
        assert_eq!(refusal["isError"], true);
        assert_has(refusal["content"][0]["text"].as_str().unwrap(), advice);
    }
    assert!(daemon.calls_of("s").is_empty());
    for (path, advice) in [("?tools=serach", "as in /mcp?tools=search"), ("s?tools=search", "with no server's name")] {
        assert_has(daemon.mcp(path).stateless(request(1, "tools/list", json!({}))).next().await, advice);
    }
}

#[tokio::test]
async fn stdio_websockets_and_connect_can_search_even_with_a_sole_server() {
    let daemon = Daemon::with_tools(&listing("default", ""), &[("default", json!([tool("tow", "Pulls.")]))]).await;
    let search = call("search_tools", json!({"query": "pull"}));
    let mut relay =
        daemon.command(&["stdio", "--search"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let hello = request(0, "initialize", json!({"protocolVersion": "2025-11-25"}));
    relay.stdin.take().unwrap().write_all(format!("{hello}\n{search}\n").as_bytes()).await.unwrap();
    let output = soon("the relay", relay.wait_with_output()).await.unwrap();
    assert_has(String::from_utf8(output.stdout).unwrap(), r#"{"name":"tow","description":"Pulls.""#);

    let mut socket = daemon.socket("/mcp?tools=search").await;
    socket.send_text(hello).await;
    assert_has(socket.next().await, "the tools of these servers: default.");
    socket.send_text(search).await;
    assert_eq!(names(&socket.next().await["result"]["structuredContent"]["tools"]), ["tow"]);

    assert_has(daemon.cli(&["connect", "claude-desktop", "--search"]).await.stdout, "\"--search\"");
    daemon.cli(&["connect", "cursor", "--write"]).await;
    let plain = daemon.read(".cursor/mcp.json");
    assert_has(daemon.cli(&["connect", "cursor", "--write", "--search"]).await.stderr, "now searches");
    let entry = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    assert_eq!(entry(&daemon.read(".cursor/mcp.json")), entry(&plain.replace("/mcp\"", "/mcp?tools=search\"")));
    assert_has(daemon.cli(&["connect", "cursor", "--write", "--search"]).await.stderr, "Nothing was changed");
}

#[tokio::test]
async fn a_task_s_agent_searches_as_its_config_says() {
    let project = Project::with_agent("", "tools = 'search'", "").await;
    let (_task, agent, _prompt) = project.working(json!({})).await;
    assert_eq!(agent.hello["mcpServers"][0]["url"], format!("{}/mcp{SEARCH}", project.daemon.url));
}

#[tokio::test]
async fn a_list_that_a_person_had_to_approve_lacks_the_hidden_tools_too() {
    let rules = "[[rules]]\non = 'tool:s/denied'\nthen = 'deny'\n[[rules]]\non = 'mcp:s/tools/list'\nthen = 'ask'\n";
    let tools = json!([tool("open", "Is listed."), tool("denied", "Is not."), tool("excluded", "Is not.")]);
    let daemon = Daemon::with_tools(&(listing("s", "exclude = ['excluded']") + rules), &[("s", tools)]).await;
    let mut reply = daemon.mcp("s").stateless(request(1, "tools/list", json!({})));
    daemon.settle("approved").await;
    assert_eq!(reply.next().await["result"]["tools"], json!([tool("open", "Is listed.")]));
}

#[tokio::test]
async fn a_tool_that_is_only_for_its_server_s_widget_is_not_found() {
    let mut tools = json!([tool("draw_chart", "Draws."), tool("redraw_chart", "Draws.")]);
    tools[0]["_meta"] = json!({"ui": {"visibility": ["model", "app"]}});
    tools[1]["_meta"] = json!({"ui": {"visibility": ["app"]}});
    let daemon = Daemon::with_tools(&listing("s", ""), &[("s", tools)]).await;
    assert_eq!(found(&daemon.mcp(SEARCH), "chart").await, ["s__draw_chart"]);
}
