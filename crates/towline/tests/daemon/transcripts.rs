//! How a conversation reads afterwards, and what becomes of one whose agent is gone.

use serde_json::{Value, json};

use crate::fixture::{Daemon, Puppet, Stage, assert_has};

fn id(of: &Value) -> &str {
    of["id"].as_str().unwrap()
}

async fn transcript(daemon: &Daemon, args: &[&str]) -> String {
    let printed = daemon.cli(&[&["agent", "transcript"], args].concat()).await;
    assert_eq!(printed.code, 0, "{}", printed.stderr);
    printed.stdout
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { panic!("{part:?} is not at its place in:\n{text}") };
        rest = after;
    }
}

async fn complete(agent: &mut Puppet, call: &str, output: &str) {
    let content = json!([{"type": "content", "content": {"type": "text", "text": output}}]);
    agent.update("tool_call_update", json!({"toolCallId": call, "status": "completed", "content": content})).await;
}

#[tokio::test]
async fn every_attempt_stays_in_one_history_over_all_runs_in_the_order_of_time() {
    let (stage, daemon, mut agent, first, _) = Stage::turn("").await;
    agent.update("tool_call", json!({"toolCallId": "t", "title": "DROP TABLE", "status": "in_progress"})).await;
    agent.sync_acp().await;
    let first_run = daemon.tell("stop").await["run_id"].take();
    daemon.message_in(&first, "dead").await;

    let second = daemon.send("dev", "second").await;
    let mut agent = stage.acp().await;
    let prompt = agent.prompt("second").await;
    agent.end_turn(&prompt, "in between.").await;
    daemon.message_in(&second, "done").await;
    agent.say(" And later.").await;
    agent.sync_acp().await;
    daemon.act(&format!("/api/v1/messages/{}/retry", id(&first))).await;
    let prompt = agent.prompt("first").await;
    agent.end_turn(&prompt, "this time it worked").await;
    let done = daemon.message_in(&first, "done").await;
    let earlier = &done["earlier_deliveries"][0];
    assert!(earlier["run_id"] == first_run && earlier["attempt"] == 1, "{done}");

    let time = format!("{}Z  admin  message {}", &earlier["delivered_at"].as_str().unwrap()[..19], id(&first));
    let first_turn = [&*time, ", attempt 1\n> first", "[cut off] DROP TABLE\n", "[retried]", "stopped by admin"];
    let later_turns = ["> second", "in between. And later.", "[done]", "attempt 2\n> first", "it worked", "[done]"];
    assert_in_order(&transcript(&daemon, &["dev"]).await, &[&first_turn[..], &later_turns].concat());

    let of_first_run = transcript(&daemon, &[first_run.as_str().unwrap()]).await;
    assert_in_order(&of_first_run, &first_turn);
    assert!(!of_first_run.contains("second"), "{of_first_run}");
    assert_in_order(&transcript(&daemon, &[done["run_id"].as_str().unwrap()]).await, &later_turns);
    let as_json = transcript(&daemon, &["dev", "--json"]).await;
    let entries: Vec<Value> = as_json.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(json!(entries), daemon.get("/api/v1/agents/dev/transcript").await["items"]);
    let one_turn = daemon.get("/api/v1/agents/dev/transcript?by_turn=true").await;
    assert!(one_turn["next"].is_string() && !one_turn.to_string().contains("it worked"), "{one_turn}");
}

#[tokio::test]
async fn a_message_that_is_retried_without_end_keeps_its_last_deliveries() {
    let (_stage, daemon, mut agent, message, mut prompt) = Stage::turn("").await;
    for _ in 0..52 {
        agent.reply(&prompt, json!({"stopReason": "max_tokens"})).await;
        daemon.message_in(&message, "dead").await;
        daemon.act(&format!("/api/v1/messages/{}/retry", id(&message))).await;
        prompt = agent.prompt("first").await;
    }
    let kept = daemon.message_in(&message, "delivered").await["earlier_deliveries"].take();
    assert!(kept[0]["attempt"] == 3 && kept[49]["attempt"] == 52 && kept[50].is_null(), "{kept}");
}

#[tokio::test]
async fn each_request_has_its_own_decision_and_an_interrupt_withdraws_and_cuts_off() {
    let rule = "[[rules]]\non = 'agent:execute'\nwhen = 'args.command == \"ls\"'\nthen = 'allow'";
    let (_stage, daemon, mut agent, message, prompt) = Stage::turn(rule).await;
    agent.update("tool_call", json!({"toolCallId": "t0", "title": "ls", "status": "pending"})).await;
    agent.ask_to_run(0, "ls").await;
    agent.verdict(0).await;
    complete(&mut agent, "t0", "cart.js").await;
    agent.ask_to_run(1, "git push").await;
    let shorter = daemon.pending(1).await.remove(0);
    agent.ask_to_run(2, "git push --force").await;
    daemon.pending(2).await;
    daemon.decide(&shorter, "rejected").await;
    agent.verdict(1).await;
    agent.update("tool_call", json!({"toolCallId": "t3", "title": "sleep 100", "status": "in_progress"})).await;
    agent.sync_acp().await;
    let midway = transcript(&daemon, &["dev"]).await;
    let lines = ["[completed] ls: a rule allows it\n  | cart.js\n[refused] git push: ", "[waiting] git push --force\n"];
    assert_in_order(&midway, &[&lines[..], &["[running] sleep 100\n[under way]"]].concat());
    assert_eq!(midway.matches("] ls").count(), 1, "{midway}");

    tokio::join!(daemon.tell("interrupt"), async {
        agent.expect("session/cancel").await;
        agent.verdict(2).await;
        // Some agents call this a normal end.
        agent.reply(&prompt, json!({"stopReason": "end_turn"})).await;
    });
    let run = daemon.message_in(&message, "dead").await["run_id"].take();
    for which in ["dev", run.as_str().unwrap()] {
        let parts = ["[refused] git push: ", "[withdrawn] git push --force", "[cut off] sleep 100", "[dead]"];
        assert_in_order(&transcript(&daemon, &[which]).await, &parts);
    }
}

#[tokio::test]
async fn a_tool_s_input_is_named_its_edit_is_a_diff_and_its_long_output_has_both_ends() {
    let (_stage, daemon, mut agent, message, prompt) = Stage::turn("").await;
    let arguments = r#"{"to":5,"from":3,"big":18446744073709551617,"name":"3"}"#;
    let call = json!({"sessionUpdate": "tool_call", "toolCallId": "a", "title": "move", "rawInput": "ARGUMENTS"});
    let line = json!({"jsonrpc": "2.0", "method": "session/update", "params": {"update": call}});
    agent.write(line.to_string().replace("\"ARGUMENTS\"", arguments) + "\n").await;
    let printed: String = (0..5000).map(|number| format!("\x1b[32mok\x1b[0m test {number}\n")).collect();
    complete(&mut agent, "a", &printed).await;
    let diff = json!([{"type": "diff", "path": "a.txt", "oldText": "tries = 3", "newText": "tries = 5"}]);
    agent
        .update("tool_call", json!({"toolCallId": "b", "title": "edit", "status": "completed", "content": diff}))
        .await;
    agent.update("tool_call", json!({"toolCallId": "c", "title": "dots"})).await;
    for _ in 0..3 {
        let meta = json!({"terminal_output_delta": {"data": "."}});
        agent.update("tool_call_update", json!({"toolCallId": "c", "_meta": meta})).await;
    }
    let entries = json!([{"content": "test", "status": "completed"}, {"content": "ship", "status": "pending"}]);
    agent.update("plan", json!({"entries": entries})).await;
    let link = json!({"type": "resource_link", "name": "report", "uri": "file:///srv/report.md"});
    agent.update("agent_message_chunk", json!({"content": link})).await;
    agent.end_turn(&prompt, "").await;
    daemon.message_in(&message, "done").await;

    let usual = transcript(&daemon, &["dev"]).await;
    assert_in_order(
        &usual,
        &[
            "[completed] move\n    to: 5\n    from: 3\n    big: 18446744073709551617\n    name: \"3\"\n",
            "  | ok test 0\n",
            "4980 more lines (--full shows them)",
            "  | ok test 4999\n",
            "    -tries = 3\n    +tries = 5\n",
            "[no result] dots\n  | ...\n",
            "[plan]\n  [x] test\n  [ ] ship\n",
            "[link: report (file:///srv/report.md)]",
        ],
    );
    assert!(!usual.contains("[32m") && !usual.contains("test 2500"), "{usual}");
    assert_has(transcript(&daemon, &["dev", "--full"]).await, "  | ok test 2500\n");
    let entry = daemon.get("/api/v1/agents/dev/transcript").await["items"][1].take();
    assert!(entry["arguments"] == arguments && entry["input"] == "3", "{entry}");
}

#[tokio::test]
async fn a_renamed_agent_s_messages_are_listed_read_and_sent_on_as_what_they_were() {
    let stage = Stage::new().await;
    let daemon = Daemon::start(&stage.agent("old", "")).await;
    let token = daemon.key(&["bot", "--scope", "messages"]).await;
    let mut sending = daemon.command(&["agent", "send", "--detach", "old", "/logout"]);
    let dead = json!({"id": crate::fixture::printed(sending.env("TOWLINE_TOKEN", token)).await.stdout.trim()});
    let mut agent = stage.acp().await;
    agent.expect("session/prompt").await;
    agent.say("half an answer").await;
    agent.sync_acp().await;
    let queued = daemon.send("old", "next").await;
    assert_has(daemon.cli(&["agent", "retry", id(&queued), "--to", "old"]).await.stderr, "only a dead one");
    daemon.reload(&stage.agent("new", "")).await;
    daemon.message_in(&dead, "dead").await;

    let listed = daemon.cli(&["agent", "list"]).await.stdout;
    assert_in_order(&listed, &["old is no longer in the config, and has 1 dead message", "1 queued message"]);
    assert_in_order(
        &transcript(&daemon, &["old"]).await,
        &["/logout", "half an answer", "[dead]", "> next", "[queued]"],
    );
    assert_has(daemon.cli(&["agent", "retry", id(&dead)]).await.stderr, "--to NAME");
    assert_has(daemon.cli(&["agent", "retry", id(&dead), "--to", "nobody"]).await.stderr, "name one of: new");

    for stuck in [&dead, &queued] {
        assert_has(daemon.cli(&["agent", "retry", id(stuck), "--to", "new"]).await.stdout, "to new, and is queued");
        daemon.message_in(stuck, "discarded").await;
    }
    let mut agent = stage.acp().await;
    let prompt = agent.prompt("A message from admin, as plain text:\n\n/logout").await;
    agent.end_turn(&prompt, "no").await;
    agent.prompt("next").await;
    assert!(!daemon.cli(&["agent", "list"]).await.stdout.contains("no longer"));
}
