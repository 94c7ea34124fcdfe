//! A held run starts as it was approved or not at all, waits out a shortage, and keeps its secrets.

use std::fs;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Stream, assert_has, request, until};

const HELD: &str = "[[rules]]\non = 'run:*'\nwhen = 'args.command.contains(\"held\")'\nthen = 'ask'\n";

#[tokio::test]
async fn a_run_whose_folder_has_become_a_symlink_does_not_start() {
    let daemon = Daemon::start(HELD).await;
    for folder in ["work", "private"] {
        fs::create_dir(daemon.path(folder)).unwrap();
    }
    let id = daemon.run(json!({"command": "touch held", "cwd": daemon.path("work")})).await;
    fs::remove_dir(daemon.path("work")).unwrap();
    std::os::unix::fs::symlink("private", daemon.path("work")).unwrap();
    daemon.settle("approved").await;

    let run = daemon.ended(&id).await;
    assert_eq!(run["state"], "failed");
    assert_has(&run["error"], "but would now run in");
    assert!(!daemon.path("private/held").exists());
}

#[tokio::test]
async fn an_approved_run_waits_for_room_also_through_a_crash_and_then_runs_once() {
    let mut daemon = Daemon::start(&format!("{HELD}[limits]\nruns = 1")).await;
    let occupant = daemon.run(json!({"command": "cat", "stdin": true})).await;
    let id = daemon.run("echo held >> count").await;
    let unwanted = daemon.run("echo held too >> count").await;
    let approvals = daemon.pending(2).await;
    for approval in &approvals {
        daemon.decide(approval, "approved").await;
    }
    daemon.restart(Signal::KILL).await;
    assert_eq!(daemon.steer(&unwanted, "cancel").await["state"], "cancelled");
    assert_eq!(daemon.get(&format!("/api/v1/runs/{id}")).await["state"], "waiting");
    daemon.approval_with(&approvals[0], "use", "unused").await;

    daemon.steer(&occupant, "cancel").await;
    assert_eq!(daemon.ended(&id).await["exit_code"], 0);
    assert_eq!(daemon.approval_with(&approvals[0], "use", "finished").await["error"], Value::Null);
    assert_eq!(daemon.read("count"), "held\n");
}

#[tokio::test]
async fn an_approved_proposal_waits_for_room_to_be_applied() {
    let daemon =
        Daemon::start("[approvals.proposals.pipelock-block]\napply = 'cat >> applied'\n[limits]\nruns = 1").await;
    let occupant = daemon.run(json!({"command": "cat", "stdin": true})).await;
    let arguments = json!({"allowlist": "a.example\n", "justification": "why"});
    let call = request(1, "tools/call", json!({"name": "pipelock-block", "arguments": arguments}));
    let _waiting = daemon.mcp("supervise").stateless(call);
    let approval = daemon.settle("approved").await;
    // Each of these is committed in turn, so by their end a daemon that does not wait has tried and failed.
    for number in 0..5 {
        daemon.key(&[&format!("key-{number}")]).await;
    }
    daemon.steer(&occupant, "cancel").await;
    assert_eq!(daemon.approval_with(&approval, "use", "finished").await["error"], Value::Null);
    assert_eq!(daemon.read("applied"), "a.example\n");
}

#[tokio::test]
async fn only_who_may_decide_sees_a_held_run_s_variables_and_only_until_it_is_over() {
    let mut daemon = Daemon::start(HELD).await;
    let viewer = daemon.key(&["viewer", "--role", "viewer"]).await;
    let command = "test $TOKEN = hunter$((1 + 1)) && echo held";
    let id = daemon.run(json!({"command": command, "env": {"TOKEN": "hunter2"}})).await;
    daemon.restart(Signal::KILL).await;
    let approval = daemon.pending(1).await.remove(0);
    assert_eq!(approval["arguments"]["env"], json!({"TOKEN": "hunter2"}));

    let as_viewer = |path: &str| Stream::of(daemon.request(Method::GET, path).bearer_auth(&viewer));
    let mut shown = as_viewer("/api/v1/approvals").next().await["items"][0].take();
    assert_eq!(shown["arguments"]["env"], json!({"TOKEN": "***"}));
    let path = format!("/api/v1/approvals/{}", approval["id"].as_str().unwrap());
    assert_eq!(as_viewer(&path).next().await, shown);
    let mut events = as_viewer("/api/v1/events?after=0");
    assert_eq!(events.next().await["data"], shown);

    // An edit of what an event showed keeps the values.
    shown["arguments"]["command"] = format!("{command} and edited").into();
    let decision = json!({"status": "modified", "arguments": shown["arguments"]});
    assert_eq!(daemon.decide(&approval, decision.clone()).await.0, 200);
    assert_eq!(daemon.output(&id, "follow=true").await, b"held and edited\n");
    let over = daemon.approval_with(&approval, "use", "finished").await;
    assert!(!over.to_string().contains("hunter2"), "{over}");
    assert_eq!(daemon.decide(&approval, decision).await.0, 200);

    daemon.stop(Signal::TERM).await;
    for file in ["towline.db", "towline.db-wal"] {
        let bytes = fs::read(daemon.path("data").join(file)).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"), "{file}");
    }
}

#[tokio::test]
async fn approvals_that_are_over_are_removed_as_runs_are() {
    let daemon = Daemon::start(&format!("{HELD}[limits]\nkeep_runs_for = '1s'")).await;
    daemon.run("echo held").await;
    daemon.settle("rejected").await;
    daemon.run("echo still held").await;
    let left = async || daemon.get("/api/v1/approvals").await["items"].take();
    until("the rejected approval to go", async || left().await.as_array().unwrap().len() == 1).await;
    assert_eq!(left().await[0]["state"], "pending");
}
