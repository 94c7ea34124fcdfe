//! Messages to agents: their order, their addresses, and the dead-letter list.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Stage, Stream, assert_has, request};

fn id(message: &Value) -> &str {
    message["id"].as_str().unwrap()
}

#[tokio::test]
async fn messages_to_a_busy_agent_wait_in_order_through_a_crash_and_each_is_delivered_once() {
    let (_stage, mut daemon, mut agent, _, mut prompt) = Stage::turn("[limits]\nmessages = 4").await;
    let mut sent = Vec::new();
    for text in ["second", "dropped", "third"] {
        sent.push(daemon.send("dev", text).await);
    }
    assert_has(daemon.cli(&["agent", "send", "dev", "more"]).await.stderr, "limits.messages");
    assert_has(daemon.cli(&["agent", "discard", id(&sent[1])]).await.stdout, "is discarded");
    for text in ["second", "third"] {
        daemon.restart(Signal::KILL).await;
        agent.sync_acp().await;
        agent.end_turn(&prompt, "ok").await;
        prompt = agent.prompt(text).await;
    }
    agent.end_turn(&prompt, "ok").await;
    assert_eq!(daemon.get(&format!("/api/v1/messages/{}?wait=60", id(&sent[2]))).await["state"], "done");
    agent.sync_acp().await;
}

#[tokio::test]
async fn a_dead_message_runs_again_only_when_a_person_retries_it() {
    let (_stage, daemon, mut agent, message, prompt) = Stage::turn("").await;
    assert_has(daemon.cli(&["agent", "retry", id(&message)]).await.stderr, "only a dead one");
    assert_has(daemon.cli(&["agent", "discard", id(&message)]).await.stderr, "interrupt its agent");
    agent.reply(&prompt, json!({"stopReason": "max_tokens"})).await;
    daemon.message_in(&message, "dead").await;
    agent.sync_acp().await;
    assert_has(daemon.cli(&["agent", "messages", "--state", "dead"]).await.stdout, "stopped with \"max_tokens\"");
    assert_has(daemon.cli(&["agent", "list"]).await.stdout, "(its turn was cut off");

    assert_eq!(daemon.cli(&["agent", "retry", &id(&message)[..8]]).await.code, 0);
    let prompt = agent.prompt("first").await;
    agent.end_turn(&prompt, "ok").await;
    assert_eq!(daemon.message_in(&message, "done").await["attempts"], 2);
    assert_has(daemon.cli(&["audit"]).await.stdout, "message.retry");
}

#[tokio::test]
async fn the_orchestrator_picks_the_least_busy_of_a_role_and_a_repeat_sends_nothing_new() {
    let stage = Stage::new().await;
    let agents = [("a", "dev"), ("b", "dev"), ("c", "qa")]
        .map(|(name, role)| format!("{}role = '{role}'\n", stage.agent(name, "")));
    let mut daemon = Daemon::start(&agents.concat()).await;
    let send = async |daemon: &Daemon, key: &str, body: Value| {
        let mut answer =
            Stream::of(daemon.as_admin(Method::POST, "/api/v1/messages").header("idempotency-key", key).json(&body));
        let status = answer.status().await;
        let sent = answer.next().await;
        (
            status,
            sent["items"].as_array().into_iter().flatten().map(|it| it["agent"].as_str().unwrap()).collect::<String>(),
        )
    };
    let to_developers = json!({"to": "orchestrator", "role": "dev", "text": "x"});
    for (key, agent) in [("1", "a"), ("2", "b"), ("1", "a"), ("3", "a"), ("4", "b")] {
        assert_eq!(send(&daemon, key, to_developers.clone()).await, (201, agent.into()));
    }
    assert_eq!(send(&daemon, "5", json!({"to": "orchestrator", "text": "x"})).await, (201, "c".into()));
    for _ in 0..2 {
        assert_eq!(send(&daemon, "6", json!({"to": "all", "text": "x"})).await, (201, "abc".into()));
        daemon.restart(Signal::KILL).await;
    }
    for (body, status) in [
        (json!({"to": "all", "text": "y"}), 409),
        (json!({"to": "all", "text": " "}), 400),
        (json!({"to": "all", "text": "x".repeat(600_000)}), 400),
    ] {
        assert_eq!(send(&daemon, "6", body).await.0, status);
    }
    for body in [json!({"to": "nobody", "text": "x"}), json!({"to": "all", "role": "none", "text": "x"})] {
        assert_eq!(send(&daemon, "7", body).await.0, 404);
    }
    assert_eq!(daemon.get("/api/v1/messages").await["items"].as_array().unwrap().len(), 8);
}

#[tokio::test]
async fn a_rule_holds_a_message_through_a_crash_and_a_retry_of_a_rejected_one_is_held_again() {
    let stage = Stage::new().await;
    let rules = "[[rules]]\non = 'message:dev'\nwhen = 'args.to != \"dev\"'\nthen = 'ask'\n[[rules]]\non = 'message:other'\nthen = 'deny'";
    let mut daemon = Daemon::start(&(stage.agent("dev", "") + &stage.agent("other", "") + rules)).await;
    assert_eq!(daemon.post("/api/v1/messages", json!({"to": "all", "text": "x"})).await.0, 403);
    let message = daemon.send("orchestrator", "first").await;
    assert_eq!(message["state"], "held");
    daemon.settle("rejected").await;
    assert_has(&daemon.message_in(&message, "dead").await["reason"], "rejected by admin");
    assert_has(daemon.cli(&["agent", "retry", id(&message)]).await.stdout, "is held");

    daemon.restart(Signal::KILL).await;
    let edit = |to| json!({"status": "modified", "arguments": {"to": to, "text": "edited"}});
    assert_eq!(daemon.decide(&daemon.pending(1).await[0], edit("other")).await.0, 400);
    let blank = json!({"status": "modified", "arguments": {"to": "orchestrator", "text": " "}});
    assert_eq!(daemon.decide(&daemon.pending(1).await[0], blank).await.0, 400);
    daemon.settle(edit("orchestrator")).await;
    stage.acp().await.prompt("edited").await;

    let discarded = daemon.send("orchestrator", "second").await;
    daemon.cli(&["agent", "discard", id(&discarded)]).await;
    daemon.pending(0).await;
}

#[tokio::test]
async fn one_agent_hands_work_to_another_and_sees_only_its_own_messages() {
    let other = Stage::new().await;
    let (_stage, daemon, agent, first, _) = Stage::turn(&other.agent("qa", "")).await;
    let client = daemon.mcp("towline").with_token(agent.token());
    let call = |tool: &str, arguments| {
        client.stateless(request(1, "tools/call", json!({"name": tool, "arguments": arguments})))
    };
    let listed = call("agent_list", json!({})).next().await;
    assert_eq!(
        listed["result"]["structuredContent"]["items"][1],
        json!({"name": "qa", "role": null, "state": "offline", "queued": 0})
    );
    let sent = call("message_send", json!({"to": "all", "text": "check it"})).next().await["result"]["structuredContent"]["items"].take();
    assert!(sent[0]["agent"] == "qa" && sent[1].is_null(), "{sent}");

    let mut waiting = call("message_wait", json!({"id": sent[0]["id"], "wait": 50}));
    let mut qa = other.acp().await;
    let prompt = qa.prompt("check it").await;
    qa.end_turn(&prompt, "it works").await;
    assert_eq!(waiting.next().await["result"]["structuredContent"]["reply"], "it works");
    assert_has(call("message_wait", json!({"id": first["id"]})).next().await, "there is no message");
}
