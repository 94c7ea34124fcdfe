//! A grant covers what was approved, and no more.

use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Stage, assert_has, request};

const PUSH_ASKS: &str =
    "[[rules]]\non = '{agent:execute,run:*}'\nwhen = 'args.command.contains(\"push\")'\nthen = 'ask'\n";

fn for_an_hour() -> Value {
    json!({"status": "approved", "allow_for": 3600})
}

async fn uses(daemon: &Daemon) -> Vec<Value> {
    let mut log = daemon.get("/api/v1/audit").await["items"].as_array().unwrap().clone();
    log.retain(|entry| entry["action"] == "grant.use");
    log
}

#[tokio::test]
async fn a_grant_for_an_agent_s_command_covers_only_its_leading_words_and_each_use_is_audited() {
    let (_stage, daemon, mut agent, ..) = Stage::turn(PUSH_ASKS).await;
    agent.ask_to_run(1, "touch a.tmp").await;
    daemon.settle(for_an_hour()).await;
    assert_eq!(agent.verdict(1).await, "yes");
    agent.ask_to_run(2, "touch a.tmp").await;
    assert_eq!(agent.verdict(2).await, "yes");

    for (id, command) in [(3, "git push"), (4, "rm -rf build"), (5, "touch a.tmp; rm -rf build"), (6, "touch ../a")] {
        agent.ask_to_run(id, command).await;
        assert_eq!(daemon.settle("rejected").await["arguments"]["command"], command);
        assert_eq!(agent.verdict(id).await, "no");
    }
    // One grant is for the command, and one for what it writes.
    let uses = uses(&daemon).await;
    assert_eq!(uses.len(), 2);
    assert_eq!(uses[0]["detail"]["command"], "touch a.tmp");
    assert_has(daemon.cli(&["grants"]).await.stdout, r#"commands that start with "touch""#);
}

#[tokio::test]
async fn a_grant_for_a_run_covers_neither_other_variables_nor_another_folder() {
    let daemon = Daemon::start(PUSH_ASKS).await;
    let approved = json!({"command": "echo push", "cwd": "/"});
    let id = daemon.run(approved.clone()).await;
    daemon.settle(for_an_hour()).await;
    daemon.ended(&id).await;
    assert_eq!(daemon.ended(&daemon.run(approved).await).await["approval_id"], Value::Null);

    daemon.run(json!({"command": "echo push", "cwd": "/tmp"})).await;
    daemon.run(json!({"command": "echo push", "cwd": "/", "env": {"BASH_ENV": "/tmp/x"}})).await;
    daemon.run(json!({"command": "echo push again", "cwd": "/"})).await;
    daemon.pending(3).await;
    assert_eq!(uses(&daemon).await.len(), 1);
}

#[tokio::test]
async fn a_grant_lifts_only_the_rule_that_held_its_request() {
    let rule = |argument| format!("[[rules]]\non = 'tool:*'\nwhen = 'has(args.{argument})'\nthen = 'ask'\n");
    let (_stage, daemon, client, mut server) = Stage::session(&(rule("path") + &rule("force"))).await;
    let call = |arguments| client.post(request(1, "tools/call", json!({"name": "a", "arguments": arguments})));
    let mut first = call(json!({"path": "a"}));
    daemon.settle(for_an_hour()).await;
    tokio::join!(first.next(), server.echo());
    let mut granted = call(json!({"path": "b"}));
    tokio::join!(granted.next(), server.echo());

    let _by_the_other_rule = call(json!({"force": true}));
    let _by_both = call(json!({"path": "a", "force": true}));
    daemon.pending(2).await;
}

#[tokio::test]
async fn a_grant_for_an_agent_s_edit_covers_only_the_ordinary_files_in_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let (_stage, daemon, mut agent, ..) = Stage::turn(&format!("cwd = {:?}", folder.path())).await;
    let edit = |path: &str| json!({"toolCallId": path, "kind": "edit", "locations": [{"path": path}]});
    agent.ask(1, edit("a.txt")).await;
    daemon.settle(for_an_hour()).await;
    assert_eq!(agent.verdict(1).await, "yes");
    agent.ask(2, edit("src/b.txt")).await;
    assert_eq!(agent.verdict(2).await, "yes");

    for (id, path) in [(3, "../elsewhere.txt"), (4, ".claude/settings.json"), (5, "opencode.json")] {
        agent.ask(id, edit(path)).await;
        daemon.settle("rejected").await;
        assert_eq!(agent.verdict(id).await, "no");
    }
    assert_has(&uses(&daemon).await[0]["detail"]["paths"], "src/b.txt");
    assert_has(daemon.cli(&["grants"]).await.stdout, "ordinary files in");
}

#[tokio::test]
async fn an_agent_keeps_a_grant_for_always_through_a_restart_and_it_covers_what_its_card_said() {
    let (stage, daemon, mut agent, ..) = Stage::turn("").await;
    agent.ask_to_run(1, "npm run build -- --watch").await;
    let card = daemon.pending(1).await.remove(0);
    assert_has(card["grant"][0].as_str().unwrap(), r#"commands that start with "npm run build""#);
    let approved = daemon.cli(&["approve", "--always", card["id"].as_str().unwrap()]).await;
    assert_has(approved.stdout, card["grant"][0].as_str().unwrap());
    assert_eq!(agent.verdict(1).await, "yes");

    daemon.tell("stop").await;
    let (_, mut agent) = tokio::join!(daemon.tell("start"), stage.acp());
    daemon.send("dev", "again").await;
    agent.prompt("again").await;
    agent.ask_to_run(1, "npm run build").await;
    assert_eq!(agent.verdict(1).await, "yes");
    for (id, command) in [(2, "npm run deploy"), (3, "cd / && npm run build"), (4, "npm run build $(id)")] {
        agent.ask_to_run(id, command).await;
        daemon.settle("rejected").await;
        assert_eq!(agent.verdict(id).await, "no");
    }
    let grants = daemon.get("/api/v1/grants").await["items"].take();
    assert_eq!(grants[0]["always"], true);
    assert_eq!(grants[0]["covers"], card["grant"][0]);
}

#[tokio::test]
async fn granting_the_same_twice_leaves_one_grant_and_that_ends_with_its_key() {
    let daemon = Daemon::start("[[rules]]\ncommands = ['echo']\nthen = 'ask'").await;
    let token = daemon.key(&["ci", "--scope", "run"]).await;
    for command in ["echo a", "echo b"] {
        let request = daemon.request(Method::POST, "/api/v1/runs").bearer_auth(&token);
        request.json(&json!({"command": command})).send().await.unwrap();
    }
    let pending = daemon.pending(2).await;
    daemon.decide(&pending[0], json!({"status": "approved", "always": true})).await;
    daemon.decide(&pending[1], for_an_hour()).await;
    let grants = daemon.get("/api/v1/grants").await["items"].take();
    assert_eq!(grants.as_array().unwrap().len(), 1);
    assert_eq!(grants[0]["always"], true);

    assert_eq!(daemon.cli(&["key", "revoke", "ci"]).await.code, 0);
    assert_eq!(daemon.get("/api/v1/grants").await["items"], json!([]));
}

#[tokio::test]
async fn a_grant_for_one_part_does_not_allow_the_part_of_which_towline_has_no_opinion() {
    let daemon = Daemon::start("preset = 'coding'").await;
    let token = daemon.token("agent");
    let ask = async |command: &str| {
        let body = json!({"tool_name": "Bash", "tool_input": {"command": command}, "cwd": daemon.path("")});
        let request = daemon.request(Method::POST, "/api/v1/hooks/claude").bearer_auth(&token).json(&body);
        request.send().await.unwrap().json::<Value>().await.unwrap()["decision"].take()
    };
    let (first, _) = tokio::join!(ask("git push"), daemon.settle(for_an_hour()));
    assert_eq!(first, "allow");
    assert_eq!(ask("git push origin main").await, "allow");
    assert_eq!(ask("git push && curl example.org").await, "none");
}
