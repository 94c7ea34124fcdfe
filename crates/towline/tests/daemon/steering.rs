//! Messages that join a turn, and the notes of rejections.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Puppet, Stage, assert_has, printed, soon, until};

const NOTE: &str = "admin rejected your request \"git push\", and says:\n\nopen a branch";

async fn steer(daemon: &Daemon, text: &str) -> Value {
    daemon.send_message(json!({"to": "dev", "text": text, "steer": true})).await
}

async fn take(agent: &mut Puppet, text: &str, outcome: &str) {
    let request = agent.steering(text).await;
    agent.reply(&request, json!({"outcome": outcome})).await;
}

async fn reject_with_note(daemon: &Daemon, agent: &mut Puppet) {
    agent.ask_to_run(0, "git push").await;
    daemon.settle(json!({"status": "rejected", "notes": "open a branch"})).await;
    assert_eq!(agent.verdict(0).await, "no");
}

#[tokio::test]
async fn messages_that_steer_join_the_turn_once_and_in_order_through_a_restart_and_settle_with_it() {
    let (_stage, mut daemon, mut agent, first, prompt) = Stage::steerable_turn("").await;
    let plain = daemon.send("dev", "plain").await;
    let one = steer(&daemon, "one").await;
    let two = steer(&daemon, "two").await;
    let request = agent.steering("one").await;
    assert_eq!(request["params"]["_meta"]["steering"]["idleBehavior"], "promptRequired");
    daemon.restart(Signal::KILL).await;
    agent.sync_acp().await;
    agent.reply(&request, json!({"outcome": "injected"})).await;
    take(&mut agent, "two", "injected").await;
    daemon.restart(Signal::KILL).await;
    agent.sync_acp().await;
    assert_eq!(daemon.message_in(&one, "delivered").await["joined"], first["id"]);
    daemon.message_in(&plain, "queued").await;

    agent.end_turn(&prompt, "all three").await;
    for message in [&first, &one, &two] {
        let done = daemon.message_in(message, "done").await;
        assert!(done["reply"] == "all three" && done["attempts"] == 1, "{done}");
    }
    agent.prompt("plain").await;
    let transcript = daemon.get("/api/v1/agents/dev/transcript").await;
    let about = |kind| {
        let entries = transcript["items"].as_array().unwrap().iter().filter(|entry| entry["type"] == kind);
        entries.map(|entry| &entry["message_id"]).collect::<Vec<_>>()
    };
    assert_eq!(about("prompt"), [&first["id"], &plain["id"]]);
    assert_eq!(about("steering"), [&one["id"], &two["id"]]);
    assert_eq!(about("turn_end"), [&first["id"]]);
}

#[tokio::test]
async fn one_that_comes_too_late_is_the_next_prompt_and_nothing_overtakes_it() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::steerable_turn("").await;
    let late = steer(&daemon, "late").await;
    steer(&daemon, "later").await;
    let request = agent.steering("late").await;
    agent.end_turn(&prompt, "done").await;
    agent.sync_acp().await;
    agent.reply(&request, json!({"outcome": "promptRequired"})).await;

    let prompt = agent.prompt("late").await;
    let request = agent.steering("later").await;
    agent.fail(&request, -32600, Value::Null).await;
    steer(&daemon, "last").await;
    agent.sync_acp().await;
    agent.end_turn(&prompt, "its own reply").await;
    let done = daemon.message_in(&late, "done").await;
    assert!(done["reply"] == "its own reply" && done["joined"].is_null(), "{done}");
    agent.prompt("later").await;
    agent.steering("last").await;
}

#[tokio::test]
async fn one_for_which_the_agent_starts_a_turn_itself_gets_that_turn_s_reply() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::steerable_turn("").await;
    let late = steer(&daemon, "late").await;
    let request = agent.steering("late").await;
    daemon.send("dev", "next").await;
    agent.end_turn(&prompt, "one").await;
    agent.reply(&request, json!({"outcome": "startedNewTurn"})).await;
    agent.ask_to_run(0, "ls").await;
    daemon.settle("approved").await;
    agent.verdict(0).await;
    daemon.message_in(&late, "delivered").await;
    agent.say("two").await;
    assert_eq!(daemon.message_in(&late, "done").await["reply"], "one\n\ntwo");
    agent.prompt("next").await;
}

#[tokio::test]
async fn a_cancelled_turn_gives_back_only_what_its_model_cannot_have_seen_and_a_crash_nothing() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::claude_turn("").await;
    let seen = steer(&daemon, "seen").await;
    take(&mut agent, "seen", "injected").await;
    agent.update("tool_call", json!({"toolCallId": "t", "title": "sleep 100"})).await;
    agent.sync_acp().await;
    steer(&daemon, "unseen").await;
    take(&mut agent, "unseen", "injected").await;
    tokio::join!(daemon.tell("interrupt"), async {
        agent.expect("session/cancel").await;
        agent.update("tool_call_update", json!({"toolCallId": "t", "status": "failed"})).await;
        agent.reply(&prompt, json!({"stopReason": "cancelled"})).await;
    });
    assert_has(&daemon.message_in(&seen, "dead").await["reason"], "it was interrupted by admin");
    agent.prompt("unseen").await;

    let unanswered = steer(&daemon, "unanswered").await;
    agent.steering("unanswered").await;
    drop(agent);
    assert_has(&daemon.message_in(&unanswered, "dead").await["reason"], "it may have acted");
}

#[tokio::test]
async fn steering_passes_no_command_or_mention_from_a_key_that_may_not_send_one() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::claude_turn("").await;
    let sender = daemon.key(&["sender", "--scope", "messages"]).await;
    let mut command = daemon.command(&["agent", "send", "--detach", "--steer", "dev", "/logout @.env"]);
    printed(command.env("TOWLINE_TOKEN", &sender)).await;
    let request = agent.expect("_session/steering").await;
    let blocks = &request["params"]["prompt"];
    assert_eq!(blocks[0]["text"], "A message from sender, as plain text:\n\n/logout @.env");
    assert_eq!(blocks[1]["text"], "(End of the message.)");
    agent.reply(&request, json!({"outcome": "injected"})).await;

    steer(&daemon, "/compact").await;
    agent.sync_acp().await;
    agent.end_turn(&prompt, "ok").await;
    agent.prompt("/compact").await;
}

#[tokio::test]
async fn send_prints_the_whole_reply_to_both_a_turn_s_first_message_and_one_that_joins() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::steerable_turn("").await;
    agent.end_turn(&prompt, "Ready").await;
    let (first, joined) = tokio::join!(daemon.cli(&["agent", "send", "dev", "one"]), async {
        let prompt = agent.prompt("one").await;
        agent.say("before, ").await;
        agent.sync_acp().await;
        let (joined, ()) = tokio::join!(daemon.cli(&["agent", "send", "--steer", "dev", "two"]), async {
            take(&mut agent, "two", "injected").await;
            agent.say("after").await;
            agent.update("tool_call", json!({"toolCallId": "t", "title": "ls", "status": "completed"})).await;
            agent.end_turn(&prompt, "the end").await;
        });
        joined
    });
    assert_eq!((first.code, first.stdout.as_str()), (0, "before, after\n\nthe end\n"));
    assert_eq!((joined.code, joined.stdout.as_str()), (0, "after\n\nthe end\n"));
}

#[tokio::test]
async fn a_note_follows_its_rejection_into_the_turn_and_begins_a_new_one_if_that_is_cancelled() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::claude_turn("").await;
    reject_with_note(&daemon, &mut agent).await;
    take(&mut agent, NOTE, "injected").await;
    agent.reply(&prompt, json!({"stopReason": "cancelled"})).await;

    let prompt = agent.prompt(NOTE).await;
    reject_with_note(&daemon, &mut agent).await;
    take(&mut agent, NOTE, "injected").await;
    agent.end_turn(&prompt, "I will.").await;
    daemon.agent_in("dev", "idle").await;
    agent.sync_acp().await;
    let note = daemon.get("/api/v1/messages").await["items"][0].take();
    assert!(note["state"] == "done" && note["caller"] == "admin" && note["note_of"].is_string(), "{note}");
}

#[tokio::test]
async fn without_steering_a_note_is_the_next_prompt_exactly_once_and_other_messages_queue() {
    let (_stage, mut daemon, mut agent, _, prompt) = Stage::turn("").await;
    steer(&daemon, "earlier").await;
    agent.ask_to_run(0, "git push").await;
    daemon.pending(1).await;
    daemon.tell("pause").await;
    daemon.settle(json!({"status": "rejected", "notes": "open a branch"})).await;
    daemon.restart(Signal::KILL).await;
    daemon.tell("resume").await;
    assert_eq!(agent.verdict(0).await, "no");
    assert_eq!(daemon.get("/api/v1/messages?state=queued").await["items"][0]["text"], NOTE);
    daemon.restart(Signal::KILL).await;
    agent.reply(&prompt, json!({"stopReason": "end_turn"})).await;

    let prompt = agent.prompt(NOTE).await;
    agent.end_turn(&prompt, "I will.").await;
    agent.prompt("earlier").await;
    assert_eq!(daemon.get("/api/v1/messages").await["items"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn one_that_is_declined_is_shown_once_and_its_sender_gets_only_its_own_reply() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::steerable_turn("").await;
    let (sent, ()) = tokio::join!(daemon.cli(&["agent", "send", "--steer", "dev", "two"]), async {
        take(&mut agent, "two", "promptRequired").await;
        agent.end_turn(&prompt, "for the first").await;
        let prompt = agent.prompt("two").await;
        agent.end_turn(&prompt, "for the second").await;
    });
    assert_eq!(sent.stdout, "for the second\n");
    let shown = daemon.cli(&["agent", "transcript", "dev"]).await.stdout;
    assert_eq!(shown.matches("> two").count(), 1, "{shown}");
}

#[tokio::test]
async fn a_steered_turn_is_followed_to_its_end_and_stays_in_the_console() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::steerable_turn("").await;
    for number in 0..11 {
        let text = format!("hint {number}");
        steer(&daemon, &text).await;
        take(&mut agent, &text, "injected").await;
    }
    let shown = std::fs::File::create(daemon.path("shown")).unwrap();
    let mut following = daemon.command(&["agent", "transcript", "--follow", "dev"]).stdout(shown).spawn().unwrap();
    until("the last hint", async || daemon.read("shown").contains("> hint 10")).await;
    agent.end_turn(&prompt, "All heeded.").await;
    until("the reply", async || daemon.read("shown").contains("All heeded.")).await;
    assert_has(daemon.read("shown"), "Sent while it worked, by admin");
    daemon.agent_in("dev", "idle").await;
    let page = daemon.page("/agents/dev").await;
    assert_has(&page, "All heeded.");
    assert_eq!(page.matches("admin · sent while it worked").count(), 11);

    daemon.send("dev", "second").await;
    agent.prompt("second").await;
    let unanswered = steer(&daemon, "unanswered").await;
    agent.steering("unanswered").await;
    daemon.tell("stop").await;
    daemon.message_in(&unanswered, "dead").await;
    let page = daemon.page("/agents/dev").await;
    let (_, turn) = page.split_once(&format!("turn-{}", unanswered["id"].as_str().unwrap())).unwrap();
    assert_has(turn.split_once("</article>").unwrap().0, "before the agent had said what became of it");
    soon("the command to end", following.wait()).await.unwrap();
}

#[tokio::test]
async fn after_a_wait_for_quota_one_that_the_model_never_read_is_sent_whole() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::steerable_turn("").await;
    agent.update("tool_call", json!({"toolCallId": "t", "title": "half of it"})).await;
    agent.sync_acp().await;
    steer(&daemon, "unread").await;
    take(&mut agent, "unread", "injected").await;
    agent.fail(&prompt, 429, Value::Null).await;
    assert_has(&agent.expect("session/prompt").await["params"]["prompt"], "Go on from where you stopped");
    agent.steering("unread").await;
}
