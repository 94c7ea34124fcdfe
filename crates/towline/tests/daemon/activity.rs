//! Every gated action leaves exactly one record.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{ASK, Daemon, Stage, assert_has, eventually, request};

/// Returns the records, oldest first, once there are at least `count`. There must be no more.
async fn records(daemon: &Daemon, count: usize) -> Vec<Value> {
    let items = eventually("activity records", async || {
        let mut items = daemon.get("/api/v1/activity").await["items"].as_array()?.clone();
        items.reverse();
        if items.len() >= count { Some(items) } else { None }
    })
    .await;
    assert_eq!(items.len(), count, "{items:#?}");
    items
}

/// Returns each record's action, verdict and outcome.
fn outline(records: &[Value]) -> Vec<String> {
    let words = |record: &Value| ["action", "verdict", "outcome"].map(|name| record[name].as_str().unwrap()).join(" ");
    records.iter().map(words).collect()
}

fn call(tool: &str, arguments: Value) -> Value {
    request(1, "tools/call", json!({"name": tool, "arguments": arguments}))
}

async fn hook(daemon: &Daemon, tool: &str, input: Value) {
    let (status, answer) = daemon.post("/api/v1/hooks/claude", json!({"tool_name": tool, "tool_input": input})).await;
    assert_eq!(status, 200, "{answer}");
}

#[tokio::test]
async fn a_tool_call_is_recorded_with_its_rule_and_how_it_ended_and_housekeeping_is_not() {
    let rules = "\n[[rules]]\non = 'tool:s/no'\nthen = 'deny'\n[[rules]]\non = 'tool:s/a'\nthen = 'allow'";
    let (_stage, daemon, client, mut server) = Stage::session(rules).await;
    server.be_listed(&daemon).await;
    let mut answer = client.post(call("a", json!({"n": 1})));
    server.echo().await;
    answer.next().await;
    let mut answer = client.post(call("b", json!({})));
    server.answer("tools/call", json!({"isError": true, "content": [{"type": "text", "text": "no luck"}]})).await;
    answer.next().await;
    client.post(call("no", json!({}))).next().await;
    let _cancelled = client.post(call("c", json!({})));
    server.expect("tools/call").await;
    client
        .post(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}))
        .status()
        .await;

    let found = records(&daemon, 4).await;
    let expected =
        ["tool:s/a allowed ok", "tool:s/b allowed failed", "tool:s/no denied denied", "tool:s/c allowed cancelled"];
    assert_eq!(outline(&found), expected);
    assert_eq!(found[0]["caller"], "agent");
    assert_eq!(found[0]["scopes"], json!(["tools"]));
    assert_eq!(found[0]["arguments"], json!({"n": 1}));
    assert!(found[0]["took_ms"].as_f64().unwrap() > 0.0);
    assert_has(&found[0]["rule"], "rule 2");
    assert_eq!(found[1]["error"], "no luck");
    assert_has(&found[2]["rule"], "rule 1");

    let denied = daemon.cli(&["activity", "--outcome", "denied", "--since", "1h", "--caller", "agent"]).await.stdout;
    assert_eq!(denied.lines().count(), 2, "{denied}");
    assert_has(denied, "tool:s/no");
    let searched = daemon.cli(&["activity", "--json", "--action", "tool:s/*", "NO LUCK"]).await.stdout;
    assert_eq!(serde_json::from_str::<Value>(&searched).unwrap(), json!({"items": [found[1]], "next": null}));
    assert_has(daemon.cli(&["activity", "--limit", "2"]).await.stderr, "Raise --limit");
    assert_has(daemon.cli(&["activity", "--outcome", "fine"]).await.stderr, "give one of ok, failed");
}

#[tokio::test]
async fn a_held_call_is_one_record_however_often_it_is_repeated_and_however_it_ends() {
    let (stage, daemon, client, mut server) = Stage::session(&format!("{ASK}[approvals]\nhold = '1ms'")).await;
    for _ in 0..2 {
        client.post(call("a", json!({"n": 1}))).next().await;
    }
    let approval = daemon.settle(json!({"status": "modified", "arguments": {"n": 2}, "allow_for": 60})).await;
    records(&daemon, 0).await;
    for result in [json!({"isError": true, "content": []}), json!({"content": []})] {
        let mut answer = client.post(call("a", json!({"n": 1})));
        server.answer("tools/call", result).await;
        answer.next().await;
        eventually("a record", async || daemon.get("/api/v1/activity").await["items"].get(0).cloned()).await;
    }
    client.post(call("b", json!({}))).next().await;
    daemon.settle(json!({"status": "rejected", "notes": "not now"})).await;
    daemon.reload(&format!("{}{ASK}[approvals]\nhold = '1ms'\nexpire = '1ms'", stage.server(""))).await;
    client.post(call("c", json!({}))).next().await;

    let found = records(&daemon, 4).await;
    let expected =
        ["tool:s/a modified failed", "tool:s/a granted ok", "tool:s/b rejected rejected", "tool:s/c expired expired"];
    assert_eq!(outline(&found), expected);
    assert_eq!(found[0]["approval_id"], approval["id"]);
    assert_eq!(found[0]["decided_by"], "admin");
    assert_eq!(found[0]["arguments"], json!({"n": 2}));
    assert_has(&found[1]["rule"], "rule 1");
    assert_eq!(found[2]["error"], "not now");
}

#[tokio::test]
async fn a_run_s_outcome_is_how_it_ended_also_after_a_crash_and_its_variables_and_input_are_left_out() {
    let mut daemon =
        Daemon::start("[[rules]]\non = 'run:*'\nwhen = 'args.command.contains(\"held\")'\nthen = 'ask'").await;
    let wait = "until [ -e go ]; do sleep 0.02; done";
    let cwd = daemon.path("");
    let held = daemon.run(json!({"command": format!("touch held; {wait}"), "cwd": cwd, "env": {"PIN": "4711"}})).await;
    let approval = daemon.settle("approved").await;
    daemon.approval_with(&approval, "use", "finished").await;
    let withdrawn = daemon.run("echo held").await;
    daemon.steer(&withdrawn, "cancel").await;
    records(&daemon, 1).await;
    let request = json!({"command": format!("{wait}; exit 3"), "cwd": cwd, "env": {"PIN": "4711"}, "stdin": "4711"});
    let allowed = daemon.run(request).await;
    daemon.restart(Signal::KILL).await;
    daemon.write("go", "");
    daemon.ended(&held).await;
    daemon.ended(&allowed).await;

    let found = records(&daemon, 3).await;
    let of = |id: &str| found.iter().find(|record| record["run_id"] == id).unwrap().clone();
    let expected = ["run:default withdrawn withdrawn", "run:default approved ok", "run:default allowed failed"];
    assert_eq!(outline(&[of(&withdrawn), of(&held), of(&allowed)]), expected);
    assert_eq!(of(&allowed)["error"], "it exited with code 3");
    assert_eq!(of(&allowed)["arguments"]["stdin"], "***");
    for id in [&held, &allowed] {
        assert_eq!(of(id)["arguments"]["env"], json!({"PIN": "***"}));
    }
    daemon.restart(Signal::TERM).await;
    records(&daemon, 3).await;
}

#[tokio::test]
async fn an_agent_s_request_is_one_record_whatever_kinds_it_meets_the_rules_as() {
    let rules = "[[rules]]\non = 'agent:{execute,edit}'\nthen = 'allow'\n[[rules]]\non = 'agent:fetch'\nthen = 'deny'";
    let (_stage, daemon, mut agent, ..) = Stage::turn(rules).await;
    let input = json!({"command": "make", "env": {"PIN": "4711"}, "notes": "x".repeat(50_000)});
    let diff = json!([{"type": "diff", "path": "a.txt", "oldText": "a", "newText": "b"}]);
    agent.ask(1, json!({"toolCallId": "a", "kind": "execute", "rawInput": input, "content": diff})).await;
    assert_eq!(agent.verdict(1).await, "yes");
    agent.ask(2, json!({"toolCallId": "b", "kind": "fetch", "content": diff})).await;
    assert_eq!(agent.verdict(2).await, "no");
    agent.ask(3, json!({"toolCallId": "c", "kind": "delete", "content": diff})).await;
    daemon.settle("approved").await;
    assert_eq!(agent.verdict(3).await, "yes");

    let found = records(&daemon, 4).await;
    let expected = [
        "message:dev allowed ok",
        "agent:execute allowed answered",
        "agent:fetch denied denied",
        "agent:delete approved answered",
    ];
    assert_eq!(outline(&found), expected);
    assert_eq!(found[1]["arguments"]["command"], "PIN='***' make");
    assert_eq!(found[1]["arguments"]["raw"]["rawInput"]["env"], json!({"PIN": "***"}));
    assert_eq!(found[1]["arguments_cut"], true);
}

#[tokio::test]
async fn a_key_that_lacks_the_scope_is_recorded_at_every_door() {
    let daemon = Daemon::start("").await;
    let viewer = daemon.key(&["viewer", "--role", "viewer"]).await;
    for path in ["/mcp", "/api/v1/runs", "/api/v1/hooks/claude", "/api/v1/messages", "/api/v1/prps"] {
        let refused = daemon.request(Method::POST, path).bearer_auth(&viewer).json(&json!({})).send().await.unwrap();
        assert_eq!(refused.status(), 403, "{path}");
    }
    let run = call("run_start", json!({"command": "id"}));
    daemon.mcp("towline").stateless(run).next().await;

    let found = records(&daemon, 6).await;
    let actions = ["mcp:*/connect", "run:*", "hook:*", "message:*", "prp:write", "run:default"];
    assert_eq!(outline(&found), actions.map(|action| format!("{action} denied denied")));
    assert_has(&found[1]["error"], "lacks the scope");
}

#[tokio::test]
async fn only_an_approver_sees_or_searches_the_arguments_of_other_keys() {
    let daemon = Daemon::start("").await;
    hook(&daemon, "Bash", json!({"command": "cat diary"})).await;
    let list = async |token: &str, query: &str| {
        let listing = daemon.request(Method::GET, &format!("/api/v1/activity?{query}")).bearer_auth(token);
        listing.send().await.unwrap().json::<Value>().await.unwrap()
    };
    assert_eq!(list(&daemon.token("agent"), "").await["status"], 403);
    let viewer = daemon.key(&["viewer", "--role", "viewer"]).await;
    let seen = list(&viewer, "text=bash").await["items"][0].take();
    assert!(seen["action"] == "hook:Bash" && seen["arguments"].is_null(), "{seen}");
    assert_eq!(list(&viewer, "text=diary").await["items"], json!([]));
    let approver = daemon.key(&["approver", "--role", "approver"]).await;
    assert_eq!(list(&approver, "text=diary").await["items"][0]["arguments"]["command"], "cat diary");
}

#[tokio::test]
async fn secrets_are_masked_a_reload_changes_what_is_kept_and_a_clean_stop_loses_nothing() {
    let allow = "[[rules]]\non = 'hook:Read'\nthen = 'allow'\n";
    let runner = "[runners.r]\ncommand = 'sh'\nenv = { API_KEY = 'open-sesame', MODE = 'production' }\n";
    let mut daemon = Daemon::start(&format!("{allow}{runner}")).await;
    hook(&daemon, "Bash", json!({"command": format!("deploy production open-sesame {}", daemon.token("agent"))})).await;
    daemon.reload(&format!("{allow}[activity]\nenabled = false")).await;
    hook(&daemon, "Unseen", json!({})).await;
    assert_has(daemon.cli(&["activity"]).await.stderr, "activity.enabled is false");
    daemon.reload(&format!("{allow}[activity]\narguments = false")).await;
    hook(&daemon, "Read", json!({"file_path": "/a"})).await;
    daemon.restart(Signal::TERM).await;

    let found = records(&daemon, 2).await;
    assert_eq!(outline(&found), ["hook:Bash no_opinion answered", "hook:Read allowed answered"]);
    assert_eq!(found[0]["arguments"]["command"], "deploy production *** ***");
    assert_eq!(found[1]["arguments"], Value::Null);
}

#[tokio::test]
async fn a_list_shows_every_line_of_a_command_and_no_made_up_command_of_another_tool() {
    let daemon = Daemon::start("").await;
    daemon.ended(&daemon.run(json!({"command": "echo ok\necho hidden"})).await).await;
    let disguised = json!({"tool_name": "Write", "tool_input": {"file_path": "/x", "command": "git status"}});
    daemon.post("/api/v1/hooks/claude", disguised).await;
    let listed = daemon.cli(&["activity"]).await.stdout;
    assert_has(&listed, "echo ok ⏎ echo hidden");
    assert_has(&listed, "file_path");
}

#[tokio::test]
async fn without_arguments_a_denial_keeps_its_rule_and_nothing_of_the_command() {
    let daemon =
        Daemon::start("[activity]\narguments = false\n[[rules]]\ncommands = ['npm publish']\nthen = 'deny'").await;
    let (status, _) = daemon.post("/api/v1/runs", json!({"command": "npm publish --otp hunter2"})).await;
    assert_eq!(status, 403);
    let record = daemon.get("/api/v1/activity").await["items"][0].to_string();
    assert_has(&record, "rule 1");
    assert!(!record.contains("hunter2"), "{record}");
}
