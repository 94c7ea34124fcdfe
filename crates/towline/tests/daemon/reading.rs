//! JSON that programs can read in different ways: keys that differ only in case, and lone surrogates.

use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::{ASK, Daemon, Stage, Stream, assert_has, request};

const REFUSAL: &str = "repeats the key \"Force\"";

fn call_with(arguments: Value) -> Value {
    request(1, "tools/call", json!({"name": "push", "arguments": arguments}))
}

/// `json` as text, with half of a surrogate pair in place of each `HALF`. A `Value` can't hold one.
fn with_half(json: Value) -> String {
    json.to_string().replace("HALF", r"\ud83d")
}

fn post_text(daemon: &Daemon, path: &str, body: String) -> Stream {
    Stream::of(daemon.as_admin(Method::POST, path).header("content-type", "application/json").body(body))
}

#[tokio::test]
async fn keys_that_differ_only_in_case_pass_no_rule_at_any_depth() {
    let rule = "[[rules]]\non = 'tool:*'\nwhen = 'args.options.force'\nthen = 'deny'";
    let (_stage, _daemon, client, mut server) = Stage::session(rule).await;
    for arguments in [
        json!({"options": {"force": false, "Force": true}}),
        json!({"options": {"force": false}, "steps": [{"env": {"force": "no", "Force": "yes"}}]}),
    ] {
        // A `Value` sorts its keys, so the one in lower case is the repeat.
        let mut call = client.post(call_with(arguments));
        assert_has(&call.next().await["result"]["content"][0]["text"], r#"repeats the key \"force\""#);
    }
    let agreeing = json!({"options": {"force": false}, "env": {"http_proxy": "a", "HTTP_PROXY": "a"}});
    let mut call = client.post(call_with(agreeing));
    server.echo().await;
    assert_eq!(call.next().await["result"]["content"][0]["text"], "push");
}

#[tokio::test]
async fn keys_that_differ_only_in_case_reach_no_person_and_pass_in_no_edit() {
    let (_stage, daemon, client, _server) = Stage::session(ASK).await;
    let ambiguous = r#"{"options":{"force":false,"Force":true}}"#;
    let text = call_with("ARGUMENTS".into()).to_string().replace("\"ARGUMENTS\"", ambiguous);
    assert_has(client.post(text).next().await["result"]["content"][0]["text"].as_str().unwrap(), REFUSAL);

    let _call = client.post(call_with(json!({})));
    let path = format!("/api/v1/approvals/{}/decision", daemon.pending(1).await[0]["id"].as_str().unwrap());
    let mut edit = post_text(&daemon, &path, format!(r#"{{"status":"modified","arguments":{ambiguous}}}"#));
    assert_eq!(edit.status().await, 400);
    assert_has(edit.next().await["detail"].as_str().unwrap(), REFUSAL);
}

#[tokio::test]
async fn a_run_and_an_agent_s_command_may_set_variables_that_differ_only_in_case() {
    let rule = "[[rules]]\non = '{run,agent}:*'\nwhen = 'args.command != \"\"'\nthen = 'ask'";
    let (_stage, daemon, mut agent, ..) = Stage::turn(rule).await;
    let env = json!({"http_proxy": "lower", "HTTP_PROXY": "upper"});
    let id = daemon.run(json!({"command": "echo $http_proxy $HTTP_PROXY", "env": env})).await;
    daemon.settle("approved").await;
    assert_eq!(daemon.output(&id, "follow=true").await, b"lower upper\n");

    agent.ask(1, json!({"toolCallId": "a", "kind": "execute", "rawInput": {"command": "make", "env": env}})).await;
    daemon.settle("approved").await;
    assert_eq!(agent.verdict(1).await, "yes");
    agent.ask(2, json!({"toolCallId": "b", "kind": "execute", "rawInput": {"command": "make", "Command": "rm"}})).await;
    assert_eq!(agent.verdict(2).await, "no");
}

#[tokio::test]
async fn a_lone_surrogate_is_one_replacement_character_to_rules_and_reaches_the_server_unchanged() {
    let rule = "[[rules]]\non = 'tool:*'\nwhen = 'args.text == \"cut \u{fffd} here\"'\nthen = 'ask'";
    let (_stage, daemon, client, mut server) = Stage::session(rule).await;
    let _call = client.post(with_half(call_with(json!({"text": "cut HALF here"}))));
    let listed = crate::fixture::eventually("the approval", async || {
        let listed = daemon.cli(&["approvals", "--json"]).await.stdout;
        listed.contains("pending").then_some(listed)
    })
    .await;
    assert_has(&listed, r"cut \ud83d here");
    let listed: Value = towline_wire::json::read(&listed).unwrap();
    let id = listed["items"][0]["id"].as_str().unwrap();

    let decision = with_half(json!({"status": "approved", "notes": "fine HALF"}));
    let mut decided = post_text(&daemon, &format!("/api/v1/approvals/{id}/decision"), decision);
    assert_has(decided.next_text().await.unwrap(), "fine \u{fffd}");
    loop {
        let line = server.next_text().await;
        if line.contains("tools/call") {
            break assert_has(line, r#""text":"cut \ud83d here""#);
        }
    }
}

#[tokio::test]
async fn a_lone_surrogate_costs_an_agent_s_reply_and_transcript_one_character() {
    let (_stage, daemon, mut agent, message, prompt) = Stage::turn("").await;
    for update in [
        json!({"sessionUpdate": "tool_call", "toolCallId": "a", "title": "grep", "rawInput": {"pattern": "find HALF"}}),
        json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "cut HALF here"}}),
    ] {
        let params = json!({"sessionId": "s", "update": update});
        agent.write(with_half(json!({"jsonrpc": "2.0", "method": "session/update", "params": params})) + "\n").await;
    }
    agent.reply(&prompt, json!({"stopReason": "end_turn"})).await;
    assert_eq!(daemon.message_in(&message, "done").await["reply"], "cut \u{fffd} here");
    assert_has(daemon.get("/api/v1/agents/dev/transcript").await, "find \u{fffd}");
    assert_has(daemon.cli(&["agent", "transcript", "dev"]).await.stdout, "cut \u{fffd} here");
}

#[tokio::test]
async fn a_lone_surrogate_is_read_at_every_door_that_starts_a_run() {
    let daemon = Daemon::start("").await;
    let run = json!({"command": "echo cut HALF here"});
    let expected = "cut \u{fffd} here\n";

    let started = post_text(&daemon, "/api/v1/runs", with_half(run.clone())).next().await;
    let id = started["id"].as_str().unwrap_or_else(|| panic!("{started}"));
    assert_eq!(daemon.output(id, "follow=true").await, expected.as_bytes());

    let mut executor = daemon.executor().await;
    executor.send_text(with_half(json!({"jsonrpc": "2.0", "method": "execute", "params": run}))).await;
    executor.expect("statusUpdate").await;
    assert_eq!(executor.outputs().await.0, expected);

    let client = daemon.mcp("towline").with_token(daemon.token("admin")).session().await;
    let call = request(1, "tools/call", json!({"name": "run_start", "arguments": run}));
    assert_has(client.post(with_half(call)).next().await, "cut \u{fffd} here");
}
