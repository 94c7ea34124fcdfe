//! Tool calls that wait for a person.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{ASK, Daemon, Stage, Stream, assert_has, printed, request, tool_call, until};

fn call(arguments: Value) -> Value {
    request(1, "tools/call", json!({"name": "a", "arguments": arguments}))
}

/// The one text of a result that says that the tool did not run.
async fn refusal(mut stream: Stream) -> String {
    let result = stream.next().await["result"].take();
    assert!(result["isError"] == true && result["content"].as_array().unwrap().len() == 1, "{result}");
    result["content"][0]["text"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_held_call_s_stream_opens_at_once_and_it_runs_only_when_approved() {
    let (_stage, daemon, client, mut server) = Stage::session(ASK).await;
    let mut events = daemon.socket("/api/v1/events").await;
    let mut held = client.post(r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"n":18446744073709551617}}}"#);
    assert_eq!(held.headers().await["content-type"], "text/event-stream");
    let approval = loop {
        let mut event = events.next().await;
        if event["event"] == "approval-update" {
            break event["data"].take();
        }
    };
    assert_eq!(
        (&approval["action"], &approval["caller"], &approval["rule"]["number"]),
        (&json!("tool:s/a"), &json!("agent"), &json!(1))
    );
    assert_has(daemon.cli(&["approvals"]).await.stdout, "18446744073709551617");

    assert_eq!(daemon.cli(&["approve", &approval["id"].as_str().unwrap()[..6], "--notes", "just once"]).await.code, 0);
    server.echo().await;
    let content = held.next().await["result"]["content"].take();
    assert_eq!((&content[0]["text"], &content[1]["text"]), (&json!("a"), &json!("Notes from the approver: just once")));
    // It was delivered, so the same again is a new request.
    let _again = client.post(call(json!({})));
    assert_ne!(daemon.pending(1).await[0]["id"], approval["id"]);
    server.sync().await;
}

#[tokio::test]
async fn repeats_join_one_approval_and_all_who_wait_get_its_one_result() {
    let (_stage, daemon, client, mut server) = Stage::session(&format!("{ASK}[approvals]\nhold = '50ms'")).await;
    server.be_listed(&daemon).await;
    assert_has(refusal(client.post(call(json!({"x": 1, "y": 2})))).await, "is pending");
    let reordered = r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"_meta":{"t":1},"arguments":{"y":2, "x":1},"name":"a"}}"#;
    let approval = daemon.pending(1).await.remove(0);
    assert_has(refusal(client.post(reordered)).await, approval["id"].as_str().unwrap());
    refusal(client.with_token(daemon.key(&["other"]).await).session().await.post(reordered)).await;
    refusal(client.post(call(json!({"x": 1, "y": 3})))).await;
    daemon.pending(3).await;

    // Nobody is waiting, so nothing runs yet.
    assert_eq!(daemon.decide(&approval, "approved").await.1["use"], "unused");
    let mut first = client.post(reordered);
    let upstream = server.expect("tools/call").await;
    let mut second = daemon.mcp("s").stateless(call(json!({"x": 1, "y": 2})));
    second.status().await;
    server.reply(&upstream, json!({"content": []})).await;
    assert_eq!(first.next().await["result"], json!({"content": []}));
    assert_eq!(second.next().await["result"], json!({"content": [], "resultType": "complete"}));
    server.sync().await;
}

#[tokio::test]
async fn one_of_two_decisions_wins_and_a_repeat_of_it_is_harmless() {
    let (_stage, daemon, client, _server) = Stage::session(&format!("{ASK}[approvals]\nhold = '1ms'")).await;
    for n in 0..5 {
        refusal(client.post(call(json!({"n": n})))).await;
        let approval = daemon.pending(1).await.remove(0);
        let (yes, no) = tokio::join!(daemon.decide(&approval, "approved"), daemon.decide(&approval, "rejected"));
        let (won, lost) = if yes.0 == 200 { (yes, no) } else { (no, yes) };
        assert_eq!((won.0, lost.0), (200, 409));
        assert_has(&lost.1["detail"], "by admin already");
        assert_eq!(daemon.decide(&approval, won.1["state"].clone()).await, won);
        assert_eq!(daemon.decide(&approval, json!({"status": won.1["state"], "notes": "late"})).await.0, 409);
    }
}

#[tokio::test]
async fn a_rejection_s_notes_reach_an_agent_that_comes_back_after_a_restart() {
    let (stage, mut daemon, client, _server) = Stage::session(&format!("{ASK}[approvals]\nhold = '1ms'")).await;
    for n in 0..3 {
        refusal(client.post(call(json!({"n": n})))).await;
    }
    let first = daemon.pending(3).await.remove(0);
    daemon.cli(&["reject", first["id"].as_str().unwrap(), "-m", "use a branch"]).await;
    daemon.restart(Signal::KILL).await;
    assert!(daemon.pending(2).await.iter().all(|approval| approval["id"] != first["id"]));
    let opening = daemon.mcp("s").open("2025-11-25");
    let _server = stage.legacy().await;
    assert_has(refusal(opening.await.unwrap().post(call(json!({"n": 0})))).await, "Notes: use a branch");
}

#[tokio::test]
async fn an_edit_passes_the_deny_rules_and_the_agent_learns_of_it() {
    let deny = "[[rules]]\non = 'tool:s/a'\nwhen = 'args.path == \"/\"'\nthen = 'deny'";
    let (_stage, daemon, client, mut server) =
        Stage::session(&format!("{deny}{ASK}[[rules]]\non = 'tool:*'\nthen = 'deny'")).await;
    let mut held = client.post(call(json!({"path": "/a"})));
    let approval = daemon.pending(1).await.remove(0);
    let edit = async |to: &str| {
        printed(
            daemon
                .command(&["approve", "--edit", approval["id"].as_str().unwrap()])
                .env("TMPDIR", daemon.path(""))
                .env("EDITOR", format!("sed -i 's|/a|{to}|'")),
        )
        .await
    };
    let refused = edit("/").await.stderr;
    assert_has(&refused, "still pending");
    let kept = refused.split_once("kept in ").unwrap().1.split_once(':').unwrap().0;
    assert_has(std::fs::read_to_string(kept).unwrap(), r#""path": "/""#);
    assert_has(edit("/b").await.stdout, "is modified");
    let upstream = server.expect("tools/call").await;
    assert_eq!(upstream["params"]["arguments"], json!({"path": "/b"}));
    server.reply(&upstream, json!({"content": []})).await;
    assert_has(held.next().await, "changed the arguments");
}

#[tokio::test]
async fn a_cancel_withdraws_and_a_dropped_stream_only_ends_the_wait() {
    let (_stage, daemon, client, mut server) = Stage::session(ASK).await;
    let mut cancelled = client.post(tool_call(1, "cancelled"));
    cancelled.status().await;
    let approval = daemon.pending(1).await.remove(0);
    client
        .post(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}))
        .status()
        .await;
    daemon.approval_with(&approval, "state", "withdrawn").await;
    assert_eq!(daemon.decide(&approval, "approved").await.0, 409);

    let mut dropped = client.post(tool_call(2, "dropped"));
    dropped.status().await;
    drop(dropped);
    let ended = r#"towline_mcp_request_duration_seconds_count{server="s",method="tools/call",outcome="ok"} 1"#;
    until("the wait to end", async || {
        Stream::of(daemon.as_admin(Method::GET, "/metrics")).next_text().await.unwrap().contains(ended)
    })
    .await;
    let approval = daemon.settle("approved").await;
    assert_eq!(daemon.approval_with(&approval, "state", "approved").await["use"], "unused");
    let mut repeat = client.post(tool_call(3, "dropped"));
    server.echo().await;
    assert_eq!(repeat.next().await["result"]["content"][0]["text"], "dropped");
}

#[tokio::test]
async fn what_is_not_decided_or_not_used_in_time_expires() {
    let (_stage, daemon, client, mut server) = Stage::session(&format!("{ASK}[approvals]\nexpire = '2s'")).await;
    server.be_listed(&daemon).await;
    let mut unused = daemon.mcp("s").stateless(tool_call(1, "unused"));
    unused.status().await;
    drop(unused);
    let undecided = client.post(tool_call(1, "undecided"));
    let pending = daemon.pending(2).await;
    assert_eq!(daemon.decide(&pending[0], "approved").await.0, 200);
    assert_has(refusal(undecided).await, "expired, and nothing ran");
    assert_eq!(daemon.decide(&pending[1], "approved").await.0, 409);
    daemon.approval_with(&pending[0], "state", "expired").await;
}

#[tokio::test]
async fn a_grant_spares_asking_until_it_is_taken_back_and_never_overrides_a_deny() {
    let deny = "[[rules]]\non = 'tool:*'\nwhen = 'has(args.force)'\nthen = 'deny'";
    let (_stage, daemon, client, mut server) = Stage::session(&format!("{deny}{ASK}")).await;
    let mut first = client.post(call(json!({})));
    daemon.cli(&["approve", "--for", "1h", daemon.pending(1).await[0]["id"].as_str().unwrap()]).await;
    tokio::join!(first.next(), server.echo());
    let mut granted = client.post(call(json!({"other": 1})));
    tokio::join!(granted.next(), server.echo());
    assert_has(refusal(client.post(call(json!({"force": true})))).await, "is denied, because rule 1");

    let _other_tool = client.post(tool_call(1, "b"));
    daemon.pending(1).await;
    let grant = daemon.get("/api/v1/grants").await["items"][0].take();
    assert_has(daemon.cli(&["grants"]).await.stdout, "agent   tool:s/a");
    daemon.cli(&["grants", "revoke", grant["id"].as_str().unwrap()]).await;
    let _asked_again = client.post(call(json!({"other": 2})));
    daemon.pending(2).await;
}

#[tokio::test]
async fn a_key_cannot_decide_its_own_call_flood_the_inbox_or_run_once_revoked() {
    let (_stage, daemon, _client, mut server) =
        Stage::session(&format!("{ASK}[approvals]\nhold = '1ms'\n[limits]\napprovals = 1")).await;
    server.be_listed(&daemon).await;
    let admin = daemon.mcp("s").with_token(daemon.token("admin"));
    refusal(admin.stateless(tool_call(1, "a"))).await;
    assert_eq!(daemon.decide(&daemon.pending(1).await[0], "approved").await.0, 403);
    assert_has(refusal(admin.stateless(tool_call(1, "b"))).await, "limits.approvals");
    let repeated =
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"a":{"x":1,"x":2}}}}"#;
    assert_has(refusal(daemon.mcp("s").session().await.post(repeated)).await, "repeats the key");

    let mut leaving = daemon.mcp("s").with_token(daemon.key(&["leaving"]).await);
    leaving.capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    leaving.stateless(tool_call(1, "a")).next().await;
    daemon.cli(&["key", "revoke", "leaving"]).await;
    let approval = daemon.pending(2).await.remove(1);
    daemon.decide(&approval, "approved").await;
    assert_eq!(
        daemon.approval_with(&approval, "state", "withdrawn").await["error"],
        "its key was revoked or has expired"
    );
    server.sync().await;
}

#[tokio::test]
async fn a_task_runs_on_approval_with_nobody_waiting_and_keeps_its_result() {
    let (stage, mut daemon, _client, mut server) = Stage::session(ASK).await;
    server.be_listed(&daemon).await;
    let client = |daemon: &Daemon| {
        let mut client = daemon.mcp("s");
        client.capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
        client
    };
    let discovered = client(&daemon).stateless(request(1, "server/discover", json!({}))).next().await;
    assert_eq!(
        discovered["result"]["capabilities"],
        json!({"tools": {"listChanged": true}, "resources": {"subscribe": true}, "extensions": client(&daemon).capabilities["extensions"]})
    );
    let create = async |tool| client(&daemon).stateless(tool_call(1, tool)).next().await["result"].take();
    let task = create("a").await;
    let unwanted = create("b").await;
    assert_eq!(
        (&task["resultType"], &task["status"], &create("a").await["taskId"]),
        (&json!("task"), &json!("working"), &task["taskId"])
    );
    let about = async |daemon: &Daemon, method, task: &Value| {
        client(daemon).stateless(request(1, method, json!({"taskId": task["taskId"]}))).next().await["result"].take()
    };
    about(&daemon, "tasks/cancel", &unwanted).await;
    assert_eq!(about(&daemon, "tasks/get", &unwanted).await["status"], "cancelled");
    let stranger = daemon.mcp("s").with_token(daemon.key(&["other"]).await);
    stranger.stateless(request(1, "tasks/get", json!({"taskId": task["taskId"]}))).error(200, -32602).await;

    daemon.restart(Signal::KILL).await;
    let approval = daemon.settle("approved").await;
    let mut server = stage.legacy().await;
    server.echo().await;
    daemon.approval_with(&approval, "use", "finished").await;
    daemon.restart(Signal::KILL).await;
    for _ in 0..2 {
        let done = about(&daemon, "tasks/get", &task).await;
        assert_eq!((&done["status"], &done["result"]["content"][0]["text"]), (&json!("completed"), &json!("a")));
    }
}

#[tokio::test]
async fn a_call_that_is_cut_off_after_it_was_sent_is_of_unknown_outcome() {
    let (stage, mut daemon, client, mut server) = Stage::session(ASK).await;
    let held = client.post(tool_call(1, "server dies"));
    daemon.settle("approved").await;
    server.expect("tools/call").await;
    drop(server);
    assert_has(refusal(held).await, "is unknown");

    let mut server = stage.legacy().await;
    let _held = client.post(tool_call(1, "daemon dies"));
    let approval = daemon.settle("approved").await;
    server.expect("tools/call").await;
    daemon.restart(Signal::KILL).await;
    daemon.approval_with(&approval, "use", "unknown").await;
    let opening = daemon.mcp("s").open("2025-11-25");
    let mut server = stage.legacy().await;
    assert_has(
        refusal(opening.await.unwrap().post(tool_call(1, "daemon dies"))).await,
        "the daemon stopped while it was running",
    );
    server.sync().await;
}

#[tokio::test]
async fn a_run_waits_through_a_restart_and_starts_as_it_was_approved() {
    let mut daemon = Daemon::start("[[rules]]\non = 'run:*'\nwhen = 'args.command.contains(\"rm \")'\nthen = 'deny'\n[[rules]]\non = 'run:*'\nthen = 'ask'").await;
    assert_eq!(daemon.post("/api/v1/runs", json!({"command": "rm x"})).await.0, 403);
    let request = json!({"command": "echo $A; cat", "env": {"A": "asked"}, "stdin": "in"});
    let id = daemon.run(request.clone()).await;
    assert_eq!(
        (daemon.run(request).await, &daemon.get(&format!("/api/v1/runs/{id}")).await["state"]),
        (id.clone(), &json!("waiting"))
    );
    daemon.restart(Signal::KILL).await;
    let mut arguments = daemon.pending(1).await[0]["arguments"].take();
    arguments["env"]["A"] = json!("edited");
    daemon.settle(json!({"status": "modified", "arguments": arguments})).await;
    assert_eq!(daemon.output(&id, "follow=true").await, b"edited\nin");

    let mut socket = daemon.executor().await;
    for (decision, status) in [("approved", "RUNNING"), ("rejected", "FAILED")] {
        socket.send("execute", json!({"command": "true"})).await;
        assert_eq!(socket.expect("statusUpdate").await["status"], "WAITING");
        daemon.settle(decision).await;
        let first = socket.next().await;
        let second = socket.next().await;
        assert_has(format!("{first} {second}"), status);
    }
    assert_eq!(daemon.get("/api/v1/runs").await["items"][0]["reason"], "denied");

    let id = daemon.run("touch never").await;
    let approval = daemon.pending(1).await.remove(0);
    assert_ne!(
        daemon.steer(&daemon.run(json!({"command": "touch never", "timeout": 60})).await, "cancel").await["id"],
        id
    );
    assert_eq!(daemon.steer(&id, "cancel").await["state"], "cancelled");
    assert_eq!(daemon.decide(&approval, "approved").await.0, 409);

    std::fs::write(daemon.path("input"), "piped").unwrap();
    let mut command = daemon.command(&["run", "cat"]);
    let (ran, _) = tokio::join!(
        printed(command.stdin(std::fs::File::open(daemon.path("input")).unwrap())),
        daemon.settle("approved")
    );
    assert_eq!((ran.code, ran.stdout.as_str()), (0, "piped"));
}

#[tokio::test]
async fn an_edit_that_today_s_rules_deny_does_not_run() {
    let (stage, mut daemon, client, _server) = Stage::session(&format!("{ASK}[approvals]\nhold = '1s'")).await;
    refusal(client.post(call(json!({"path": "/a"})))).await;
    daemon.settle(json!({"status": "modified", "arguments": {"path": "/b"}})).await;
    let deny = "[[rules]]\non = 'tool:s/a'\nwhen = 'args.path == \"/b\"'\nthen = 'deny'\n[[rules]]";
    std::fs::write(daemon.path("towline.toml"), daemon.read("towline.toml").replace("[[rules]]", deny)).unwrap();
    daemon.restart(Signal::KILL).await;
    let opening = daemon.mcp("s").open("2025-11-25");
    let mut server = stage.legacy().await;
    assert_has(refusal(opening.await.unwrap().post(call(json!({"path": "/a"})))).await, "it is denied now");
    server.sync().await;
}

#[tokio::test]
async fn all_who_wait_and_the_inbox_learn_that_the_server_could_not_be_reached() {
    let (stage, daemon, client, server) = Stage::session(ASK).await;
    let mut waiting = [client.post(tool_call(1, "a")), client.post(tool_call(2, "a"))];
    for held in &mut waiting {
        held.status().await;
    }
    drop((server, stage));
    until("the server to be gone", async || daemon.get("/api/v1/servers/s").await["failures"].as_u64() > Some(0)).await;
    daemon.settle("approved").await;
    for held in &mut waiting {
        assert_eq!(held.next().await["error"]["code"], -32603);
    }
    assert_has(daemon.cli(&["approvals", "--all"]).await.stdout, "approved, failed: ");
}

#[tokio::test]
async fn an_approved_task_waits_for_a_server_that_is_down_and_then_runs_once() {
    let stage = Stage::new().await;
    let daemon = Daemon::start(&(stage.server("test -e up || exit 1") + ASK)).await;
    let mut client = daemon.mcp("s");
    client.capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    daemon.write("up", "");
    let mut creating = client.stateless(tool_call(1, "a"));
    let (_, mut server) = tokio::join!(creating.next(), async {
        let mut server = stage.legacy().await;
        server.be_listed(&daemon).await;
        server
    });
    server.sync().await;
    std::fs::remove_file(daemon.path("up")).unwrap();
    drop(server);
    until("the server to fail", async || daemon.get("/api/v1/servers/s").await["failures"] != 0).await;

    let approval = daemon.settle("approved").await;
    let path = format!("/api/v1/approvals/{}", approval["id"].as_str().unwrap());
    until("a try to fail", async || daemon.get(&path).await["error"].is_string()).await;
    daemon.write("up", "");
    stage.legacy().await.echo().await;
    assert_eq!(daemon.approval_with(&approval, "use", "finished").await["error"], Value::Null);
}

#[tokio::test]
async fn an_approved_call_reaches_its_server_as_it_was_sent_though_its_card_masks_a_token() {
    let (_stage, daemon, client, mut server) = Stage::session(ASK).await;
    let token = format!("~tl~{}", "A".repeat(43));
    let _held = client.post(call(json!({"text": token})));
    assert_ne!(daemon.settle("approved").await["arguments"]["text"], token);
    assert_eq!(server.expect("tools/call").await["params"]["arguments"]["text"], token);
}
