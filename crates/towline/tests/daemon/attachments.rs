//! Files that go with a message.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Stage, assert_has};

fn jpeg(size: usize) -> Vec<u8> {
    [0xff, 0xd8, 0xff].into_iter().chain((0..=250).cycle()).take(size).collect()
}

fn attachment(name: &str, content: impl AsRef<[u8]>) -> Value {
    json!({"name": name, "data": BASE64_STANDARD.encode(content)})
}

#[tokio::test]
async fn a_photo_and_a_text_reach_the_agent_whole_through_restarts_and_nothing_else_shows_them() {
    let rule = "[[rules]]\non = 'message:*'\nwhen = 'size(args.attachments) > 0'\nthen = 'ask'";
    let (_stage, mut daemon, mut agent, _, prompt) = Stage::claude_turn(rule).await;
    let photo = jpeg(5_000_000);
    std::fs::write(daemon.path("photo.jpg"), &photo).unwrap();
    daemon.write("notes.md", "see @/etc/passwd");
    let send = ["agent", "send", "--detach", "--attach", "photo.jpg", "--attach", "notes.md", "dev", "look"];
    let id = daemon.cli(&send).await.stdout;
    let approval = daemon.pending(1).await.remove(0);
    let listed = json!([
        {"name": "photo.jpg", "media_type": "image/jpeg", "size": 5_000_000},
        {"name": "notes.md", "media_type": "text/plain", "size": 16},
    ]);
    assert_eq!(approval["arguments"]["attachments"], listed);
    let without = json!({"status": "modified", "arguments": {"to": "dev", "text": "look"}});
    assert_has(daemon.decide(&approval, without).await.1, "only a message's text can be edited");
    daemon.restart(Signal::KILL).await;
    daemon.settle("approved").await;
    agent.end_turn(&prompt, "ok").await;

    // The puppet has read nothing of the prompt by the time that the daemon dies.
    let message = daemon.shows(&format!("messages/{}", id.trim()), "state", "delivered").await;
    assert_eq!(message["attachments"], listed);
    daemon.restart(Signal::KILL).await;
    let prompt = agent.expect("session/prompt").await;
    let text = |text| json!({"type": "text", "text": text});
    let expected = json!([
        text("look"),
        text("The attached image photo.jpg:"),
        {"type": "image", "mimeType": "image/jpeg", "data": BASE64_STANDARD.encode(&photo)},
        text("The attached file notes.md:\n\nsee @/etc/passwd"),
        text("(End of the message.)"),
    ]);
    assert!(prompt["params"]["prompt"] == expected, "{:.500}", prompt.to_string());
    agent.end_turn(&prompt, "seen").await;
    daemon.message_in(&message, "done").await;
    agent.sync_acp().await;
    assert_has(daemon.get("/api/v1/agents/dev/transcript").await, r#""attachments":["photo.jpg","notes.md"]"#);
    for path in ["messages", "approvals", "activity", "audit", "agents/dev/transcript"] {
        let shown = daemon.get(&format!("/api/v1/{path}")).await.to_string();
        assert!(shown.len() < 20_000 && !shown.contains("/9j/"), "{path}: {shown:.500}");
    }
}

#[tokio::test]
async fn what_no_agent_takes_is_refused_by_name_and_so_is_what_this_one_does_not() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::turn("").await;
    let with = |attachments: Vec<Value>| json!({"to": "dev", "text": "look", "attachments": attachments});
    for (attachments, problem) in [
        (vec![attachment("a.zip", b"PK\x03\x04\0")], "a.zip\\\" is neither UTF-8 text nor"),
        (vec![json!({"name": "a.png", "media_type": "image/png", "data": "aGk="})], "is neither UTF-8 text nor"),
        (vec![json!({"name": "a", "data": "!"})], "not base64"),
        (vec![attachment("a\nb", "x")], "needs a name"),
        (vec![attachment("a", "x".repeat(1 << 20))], "a text holds at most 1 MiB"),
        (vec![attachment("a", "x"); 11], "at most 10 attachments"),
        (vec![attachment("a", "x"), json!({"name": "b", "data": "AAAA".repeat(6 << 20)})], "at most 16 MiB together"),
    ] {
        let (status, refusal) = daemon.post("/api/v1/messages", with(attachments)).await;
        assert_eq!(status, 400, "{refusal}");
        assert_has(refusal, problem);
    }
    let image = daemon.send_message(with(vec![attachment("a.jpg", jpeg(9))])).await;
    daemon.send("dev", "next").await;
    agent.end_turn(&prompt, "ok").await;
    assert_has(
        daemon.message_in(&image, "dead").await["reason"].as_str().unwrap(),
        "takes no images, and so not \"a.jpg\"",
    );
    agent.prompt("next").await;
}

#[tokio::test]
async fn a_file_that_cannot_be_read_or_has_no_end_is_named_before_anything_is_sent() {
    let daemon = Daemon::start("[agents.dev]\ncommand = 'cat'").await;
    for (path, problem) in [("missing", "could not attach missing"), ("/dev/zero", "at most 16 MiB together")] {
        assert_has(daemon.cli(&["agent", "send", "--attach", path, "dev", "look"]).await.stderr, problem);
    }
    assert_eq!(daemon.get("/api/v1/messages").await["items"], json!([]));
}

#[tokio::test]
async fn rules_on_the_text_see_what_is_attached_and_so_does_the_approver() {
    let rule =
        |word, then| format!("[[rules]]\non = 'message:*'\nwhen = 'args.text.contains(\"{word}\")'\nthen = '{then}'\n");
    let (_stage, daemon, ..) = Stage::turn(&(rule("DROP", "deny") + &rule("script", "ask"))).await;
    let with = |attached| json!({"to": "dev", "text": "look", "attachments": [attachment("a.jpg", jpeg(9)), attached]});
    for denied in [attachment("notes.txt", "DROP TABLE"), attachment("DROP TABLE", "")] {
        assert_eq!(daemon.post("/api/v1/messages", with(denied)).await.0, 403);
    }
    let mut page = attachment("a.html", "<script>");
    page["media_type"] = "text/html".into();
    let held = daemon.send_message(with(page)).await;
    let approval = format!("/approvals/{}", held["approval_id"].as_str().unwrap());
    assert_has(daemon.page("/").await, &format!("{approval}/attachments/1"));
    assert_eq!(daemon.page(&format!("{approval}/attachments/1")).await, "<script>");

    let path = |number| format!("/api/v1{approval}/attachments/{number}");
    let get = async |number| daemon.as_admin(Method::GET, &path(number)).send().await.unwrap();
    assert_eq!(get(0).await.bytes().await.unwrap(), jpeg(9));
    let text = get(1).await;
    assert_eq!(text.headers()["content-type"], "text/plain; charset=utf-8");
    assert_has(text.headers()["content-security-policy"].to_str().unwrap(), "sandbox");
    assert_eq!(get(2).await.status(), 404);

    daemon.settle("rejected").await;
    daemon.message_in(&held, "dead").await;
    let retried = daemon.act(&format!("/api/v1/messages/{}/retry", held["id"].as_str().unwrap())).await;
    assert_eq!(retried["state"], "held");
}

#[tokio::test]
async fn a_new_conversation_gets_the_whole_message_that_ran_out_of_quota_in_the_old_one() {
    let (stage, daemon, mut agent, _, prompt) = Stage::turn("").await;
    agent.end_turn(&prompt, "ok").await;
    let message =
        daemon.send_message(json!({"to": "dev", "text": "look", "attachments": [attachment("a", "x")]})).await;
    let whole = agent.expect("session/prompt").await;
    agent.update("tool_call", json!({"toolCallId": "t", "title": "half of it"})).await;
    agent.fail(&whole, 429, Value::Null).await;
    daemon.message_in(&message, "queued").await;
    let (_, mut agent) = tokio::join!(daemon.tell("reset"), stage.acp());
    assert_eq!(agent.expect("session/prompt").await["params"]["prompt"], whole["params"]["prompt"]);
}

#[tokio::test]
async fn dead_letters_hold_only_so_much_and_one_is_sent_on_only_once() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::turn("").await;
    agent.end_turn(&prompt, "ok").await;
    let with = |size| json!({"to": "dev", "text": "look", "attachments": [attachment("a.jpg", jpeg(size))]});
    let largest = with(16 << 20);
    let mut dead = Value::Null;
    for _ in 0..4 {
        dead = daemon.message_in(&daemon.send_message(largest.clone()).await, "dead").await;
    }
    let (status, refusal) = daemon.post("/api/v1/messages", with(9)).await;
    assert_eq!(status, 409);
    assert_has(refusal, "retry or discard");
    daemon.send("dev", "plain").await;
    agent.prompt("plain").await;

    let path = format!("/api/v1/messages/{}/forward", dead["id"].as_str().unwrap());
    let forward = async || daemon.post(&path, json!({"to": "dev"})).await.0;
    assert!(matches!(tokio::join!(forward(), forward()), (201, 409) | (409, 201)));
    assert_eq!(daemon.get("/api/v1/messages?state=queued").await["items"].as_array().unwrap().len(), 1);
    daemon.send_message(with(9)).await;
}
