//! An agent's model and cost, and what Towline does when it is out of quota, goes on by itself or falls silent.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Host, Puppet, Stage, assert_has, eventually};

fn notify(host: &Host) -> String {
    format!("\n[[notify]]\nurl = '{}/t'", host.url())
}

async fn next_notice(host: &Host) -> Value {
    host.next().await.answer(200, "", "").await.message
}

/// Returns the next process, once it has answered the request `method` with `session`.
async fn resumable(stage: &Stage, method: &str, session: Value) -> Puppet {
    let mut agent = stage.enter().await;
    let hello = agent.expect("initialize").await;
    assert!(
        hello["id"].is_u64() && hello["params"]["clientCapabilities"]["elicitation"]["form"].is_object(),
        "{hello}"
    );
    let capabilities = json!({"sessionCapabilities": {"resume": {}}});
    agent.reply(&hello, json!({"protocolVersion": 1, "agentCapabilities": capabilities})).await;
    agent.answer(method, session).await;
    agent
}

fn with_models() -> Value {
    let options = json!([{"value": "small"}, {"group": "more", "options": [{"value": "large"}]}]);
    json!({"sessionId": "s", "configOptions": [{"id": "m", "category": "model", "currentValue": "small", "options": options}]})
}

async fn report_cost(agent: &mut Puppet, amount: f64) {
    agent.update("usage_update", json!({"used": 1, "size": 9, "cost": {"amount": amount, "currency": "USD"}})).await;
    agent.sync_acp().await;
}

async fn claude_says(agent: &mut Puppet, news: Value) {
    agent.send(json!({"jsonrpc": "2.0", "method": "_claude/sdkMessage", "params": {"message": news}})).await;
}

async fn in_background(agent: &mut Puppet, tasks: Value) {
    claude_says(agent, json!({"subtype": "background_tasks_changed", "tasks": tasks})).await;
}

async fn takes_own_turn(agent: &mut Puppet, state: &str) {
    claude_says(agent, json!({"subtype": "session_state_changed", "state": state})).await;
    agent.sync_acp().await;
}

#[tokio::test]
async fn an_unknown_model_fails_the_start_once_with_the_choices_and_a_known_one_is_set_at_each_start() {
    let stage = Stage::new().await;
    let daemon = Daemon::start(&(stage.agent("dev", "") + "model = 'huge'")).await;
    let message = daemon.send("dev", "first").await;
    let _refused = resumable(&stage, "session/new", with_models()).await;
    let failed = daemon.agent_in("dev", "error").await;
    assert_eq!(failed["error"], "it has no model \"huge\"; choose one of: small, large");
    assert_eq!(failed["retry_at"], Value::Null);
    daemon.message_in(&message, "queued").await;

    daemon.reload(&(stage.agent("dev", "") + "model = 'large'")).await;
    let mut agent = resumable(&stage, "session/new", with_models()).await;
    let setting = agent.expect("session/set_config_option").await;
    assert_eq!(setting["params"], json!({"sessionId": "s", "configId": "m", "value": "large"}));
    agent.reply(&setting, json!({})).await;
    let prompt = agent.prompt("first").await;
    agent.end_turn(&prompt, "ok").await;
    assert_eq!(daemon.agent_in("dev", "idle").await["model"], "large");

    daemon.tell("stop").await;
    daemon.send("dev", "second").await;
    let older = json!({"models": {"currentModelId": "small", "availableModels": [{"modelId": "large"}]}});
    let mut agent = resumable(&stage, "session/resume", older).await;
    assert_eq!(agent.expect("session/set_model").await["params"]["modelId"], "large");
}

#[tokio::test]
async fn cost_shows_in_mid_turn_and_is_counted_once_through_restarts_and_resumes() {
    let stage = Stage::new().await;
    let mut daemon = Daemon::start(&stage.agent("dev", "")).await;
    daemon.send("dev", "first").await;
    let mut agent = resumable(&stage, "session/new", json!({"sessionId": "s"})).await;
    agent.prompt("first").await;
    agent.say("working").await;
    report_cost(&mut agent, 0.5).await;
    assert_eq!(daemon.get("/api/v1/agents/dev").await["cost_usd"], 0.5);
    daemon.restart(Signal::KILL).await;
    report_cost(&mut agent, 0.75).await;

    // The total goes on in the second run, and begins anew in the third.
    for (reported, expected) in [(1.0, 1.0), (0.25, 1.25)] {
        daemon.tell("stop").await;
        daemon.send("dev", "more").await;
        agent = resumable(&stage, "session/resume", json!({})).await;
        agent.prompt("more").await;
        report_cost(&mut agent, reported).await;
        daemon.restart(Signal::KILL).await;
        agent.sync_acp().await;
        assert_eq!(daemon.get("/api/v1/agents/dev").await["cost_usd"], expected);
    }
    assert_has(daemon.cli(&["agent", "list"]).await.stdout, "$1.25");
}

#[tokio::test]
async fn out_of_quota_it_is_never_given_up_and_goes_on_where_it_was_and_a_person_is_told_once() {
    let host = Host::new().await;
    let (_stage, mut daemon, mut agent, message, prompt) = Stage::turn(&format!("attempts = 1{}", notify(&host))).await;
    let error = json!({"code": -32003, "message": "You have hit your usage limit."});
    let refusal = |prompt: &Value| json!({"jsonrpc": "2.0", "id": prompt["id"], "error": error});
    daemon.send("dev", "second").await;
    agent.send(refusal(&prompt)).await;
    assert_eq!(next_notice(&host).await["type"], "agent.out_of_quota");

    let prompt = agent.prompt("first").await;
    agent.update("tool_call", json!({"toolCallId": "t", "title": "half of it"})).await;
    agent.send(refusal(&prompt)).await;
    assert_has(&daemon.message_in(&message, "queued").await["reason"], "it is out of quota: You have hit");
    daemon.restart(Signal::KILL).await;
    let prompt = agent.expect("session/prompt").await;
    let text = prompt["params"]["prompt"][0]["text"].as_str().unwrap();
    assert!(text.contains("Go on from where you stopped") && text.ends_with("\n\nfirst"), "{text}");
    agent.end_turn(&prompt, "the rest").await;
    assert_eq!(daemon.message_in(&message, "done").await["attempts"], 3);

    agent.prompt("second").await;
    agent.ask_to_run(0, "ls").await;
    assert_eq!(next_notice(&host).await["type"], "approval.pending");
}

#[tokio::test]
async fn a_command_in_the_background_keeps_its_turn_open_for_what_follows_its_end() {
    let (_stage, mut daemon, mut agent, message, prompt) = Stage::claude_turn("").await;
    in_background(&mut agent, json!([{"task_id": "tests"}, {"task_id": "watcher", "ambient": true}])).await;
    agent.end_turn(&prompt, "The tests run.").await;
    takes_own_turn(&mut agent, "idle").await;
    daemon.restart(Signal::KILL).await;
    agent.sync_acp().await;
    assert_eq!(daemon.get("/api/v1/agents/dev").await["message_id"], message["id"]);

    in_background(&mut agent, json!([{"task_id": "watcher", "ambient": true}])).await;
    takes_own_turn(&mut agent, "running").await;
    agent.say("They pass.").await;
    takes_own_turn(&mut agent, "idle").await;
    assert_eq!(daemon.message_in(&message, "done").await["reply"], "The tests run.\n\nThey pass.");
    daemon.agent_in("dev", "idle").await;
}

#[tokio::test]
async fn a_command_that_never_ends_gives_way_to_the_next_message_and_to_an_interrupt() {
    let (_stage, daemon, mut agent, first, prompt) = Stage::claude_turn("").await;
    in_background(&mut agent, json!([{"task_id": "server"}])).await;
    agent.end_turn(&prompt, "It is up.").await;
    let second = daemon.send("dev", "second").await;
    let prompt = agent.prompt("second").await;
    daemon.message_in(&first, "done").await;
    agent.end_turn(&prompt, "Yes.").await;
    agent.sync_acp().await;
    assert_eq!(daemon.tell("interrupt").await["state"], "idle");
    agent.expect("session/cancel").await;
    daemon.message_in(&second, "done").await;
}

#[tokio::test]
async fn it_keeps_a_turn_open_only_so_long_and_later_work_still_shows_and_reaches_the_reply() {
    let (_stage, daemon, mut agent, message, prompt) = Stage::claude_turn("background_timeout = '1s'").await;
    in_background(&mut agent, json!([{"task_id": "slow"}])).await;
    agent.end_turn(&prompt, "It runs.").await;
    daemon.message_in(&message, "done").await;
    daemon.agent_in("dev", "idle").await;

    let mut events = daemon.socket("/api/v1/events").await;
    takes_own_turn(&mut agent, "running").await;
    while events.next().await["data"]["state"] != "working" {}
    agent.say("It is over.").await;
    takes_own_turn(&mut agent, "idle").await;
    daemon.shows(&format!("messages/{}", message["id"].as_str().unwrap()), "reply", "It runs.\n\nIt is over.").await;
    daemon.agent_in("dev", "idle").await;
}

#[tokio::test]
async fn an_agent_that_hangs_is_shown_as_silent_and_a_person_is_told_once_but_a_wait_is_no_silence() {
    let host = Host::new().await;
    let (_stage, mut daemon, mut agent, ..) = Stage::turn(&format!("silence_warning = '200ms'{}", notify(&host))).await;
    let silent_since = async |daemon: &Daemon| daemon.get("/api/v1/agents/dev").await["silent_since"].take();
    let notice = next_notice(&host).await;
    assert!(notice["type"] == "agent.silent" && notice["data"]["id"] == "dev", "{notice}");
    let since = silent_since(&daemon).await;
    assert!(since.is_string());
    assert_has(daemon.cli(&["agent", "list"]).await.stdout, "dev    silent");
    daemon.restart(Signal::KILL).await;
    assert_eq!(silent_since(&daemon).await, since);

    agent.say("still here").await;
    eventually("another silence", async || {
        Some(silent_since(&daemon).await).filter(|now| now.is_string() && *now != since)
    })
    .await;
    agent.ask_to_run(0, "ls").await;
    assert_eq!(daemon.agent_in("dev", "waiting").await["silent_since"], Value::Null);
    // A notification is sent at least once, so the restart may have repeated the first.
    let mut next = next_notice(&host).await;
    if next == notice {
        next = next_notice(&host).await;
    }
    assert_eq!(next["type"], "approval.pending");
}

#[tokio::test]
async fn a_clean_shutdown_logs_no_error_whatever_its_agent_is_doing() {
    let (_stage, mut daemon, mut agent, _, prompt) = Stage::turn("").await;
    daemon.restart(Signal::TERM).await;
    agent.ask_to_run(0, "ls").await;
    daemon.pending(1).await;
    daemon.restart(Signal::TERM).await;
    daemon.settle("approved").await;
    assert_eq!(agent.verdict(0).await, "yes");
    agent.end_turn(&prompt, "ok").await;
    daemon.agent_in("dev", "idle").await;
    assert!(daemon.stop(Signal::TERM).await.success());
    assert!(!daemon.read("log").contains("ERROR"), "{}", daemon.read("log"));
}

#[tokio::test]
async fn a_late_tool_call_that_never_ends_gives_way_to_the_next_message() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::turn("").await;
    agent.end_turn(&prompt, "ok").await;
    agent.update("tool_call", json!({"toolCallId": "t", "title": "dev server", "status": "in_progress"})).await;
    agent.sync_acp().await;
    daemon.send("dev", "second").await;
    agent.prompt("second").await;
}
