//! An agent's conversation outlives its process.

use serde_json::{Value, json};

use crate::fixture::{Daemon, Puppet, Stage, assert_has};

/// Gives the agent a turn to its end, and stops it.
async fn after_one_turn() -> (Stage, Daemon) {
    let (stage, daemon, mut agent, message, prompt) = Stage::turn("").await;
    agent.end_turn(&prompt, "noted").await;
    daemon.message_in(&message, "done").await;
    daemon.tell("stop").await;
    (stage, daemon)
}

async fn next_process(stage: &Stage, capabilities: Value) -> Puppet {
    let mut agent = stage.enter().await;
    agent.answer("initialize", json!({"protocolVersion": 1, "agentCapabilities": capabilities})).await;
    agent
}

#[tokio::test]
async fn a_loaded_session_s_history_is_neither_in_the_reply_nor_in_the_transcript() {
    let (stage, daemon) = after_one_turn().await;
    let message = daemon.send("dev", "second").await;
    let mut agent = next_process(&stage, json!({"loadSession": true})).await;
    let loading = agent.expect("session/load").await;
    assert_eq!(loading["params"]["sessionId"], "s");
    agent.say("old words").await;
    agent.sync_acp().await;
    let midway = daemon.get("/api/v1/agents/dev/transcript").await["cursor"].take();
    agent.say("more old words").await;
    agent.reply(&loading, Value::Null).await;

    let prompt = agent.prompt("second").await;
    agent.end_turn(&prompt, "new words").await;
    assert_eq!(daemon.message_in(&message, "done").await["reply"], "new words");
    for query in [String::new(), format!("?cursor={}", midway.as_str().unwrap())] {
        let transcript = daemon.get(&format!("/api/v1/agents/dev/transcript{query}")).await.to_string();
        assert_has(&transcript, "new words");
        assert!(!transcript.contains("old words"), "{transcript}");
    }
}

#[tokio::test]
async fn messages_wait_for_a_person_when_their_conversation_is_lost() {
    let (stage, daemon) = after_one_turn().await;
    let message = daemon.send("dev", "commit what you did").await;
    let mut agent = next_process(&stage, json!({"loadSession": true, "sessionCapabilities": {"resume": {}}})).await;
    let resuming = agent.expect("session/resume").await;
    agent.fail(&resuming, -32002, Value::Null).await;
    let failed = daemon.agent_in("dev", "error").await;
    assert_has(&failed["error"], "could not resume its conversation");
    assert_eq!(failed["retry_at"], Value::Null);
    assert_eq!(daemon.message_in(&message, "queued").await["attempts"], 0);

    let (_, mut agent) = tokio::join!(daemon.tell("reset"), stage.acp());
    agent.prompt("commit what you did").await;
}

#[tokio::test]
async fn an_agent_that_cannot_resume_is_shown_to_have_forgotten() {
    let (stage, daemon) = after_one_turn().await;
    let (started, _agent) = tokio::join!(daemon.tell("start"), stage.acp());
    assert_has(&started["warnings"], "it has forgotten what was said");
}

#[tokio::test]
async fn a_first_turn_that_was_cut_off_is_resumed_and_dying_on_that_costs_no_message() {
    let (stage, daemon, mut agent, ..) = Stage::turn("attempts = 1").await;
    agent.say("half an answer").await;
    agent.sync_acp().await;
    daemon.tell("stop").await;

    let message = daemon.send("dev", "go on").await;
    let mut agent = next_process(&stage, json!({"loadSession": true})).await;
    agent.expect("session/load").await;
    drop(agent);
    assert_has(&daemon.agent_in("dev", "error").await["error"], "towline agent reset");
    assert_eq!(daemon.message_in(&message, "queued").await["attempts"], 0);
}
