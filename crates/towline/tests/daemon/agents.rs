//! An agent's life: its status, steering it, and what a failure looks like.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Host, Stage, all_end, assert_has, eventually, printed, process, signal, tool_call};

#[tokio::test]
async fn a_first_message_starts_it_and_its_status_and_figures_follow_the_turn() {
    let stage = Stage::new().await;
    let daemon = Daemon::start(&(stage.agent("dev", "") + "role = 'developer'")).await;
    assert_eq!(daemon.get("/api/v1/agents").await["items"][0]["state"], "offline");
    let mut events = daemon.socket("/api/v1/events").await;
    let message = daemon.send("dev", "first").await;
    let mut agent = stage.acp().await;
    assert_eq!(agent.hello["cwd"], daemon.path("").canonicalize().unwrap().to_str().unwrap());
    let prompt = agent.prompt("first").await;
    agent.update("tool_call", json!({"toolCallId": "t", "title": "cargo test"})).await;
    agent.update("usage_update", json!({"used": 900, "size": 1000})).await;
    agent.sync_acp().await;
    let working = daemon.get("/api/v1/agents/dev").await;
    assert_eq!(
        ["state", "task", "activity", "implementation"].map(|it| &working[it]),
        ["working", "first", "cargo test", "puppet 1"]
    );

    agent.say("all ").await;
    agent.say("done").await;
    agent.reply(&prompt, json!({"stopReason": "end_turn", "usage": {"inputTokens": 7, "outputTokens": 3}})).await;
    assert_eq!(daemon.message_in(&message, "done").await["reply"], "all done");
    let measured =
        async || Some(daemon.get("/api/v1/status").await["agents"][0].take()).filter(|it| it["memory_bytes"].is_u64());
    let idle = eventually("its memory to be measured", measured).await;
    assert_eq!(idle["tokens"], json!({"input": 7, "output": 3, "context": 900}));
    assert!(idle["state"] == "idle" && idle["turns"]["done"] == 1 && idle["last_turn"]["seconds"].is_f64(), "{idle}");
    assert!(idle["pid"] == agent.pid && idle["cpu_seconds"].is_f64() && idle["last_activity"].is_string(), "{idle}");

    let mut agents = Vec::new();
    let mut messages = Vec::new();
    while !messages.contains(&json!("done")) {
        let mut event = events.next().await;
        match event["event"].as_str().unwrap() {
            "agent-status" => agents.push(event["data"]["state"].take()),
            "message-update" => messages.push(event["data"]["state"].take()),
            _ => {}
        }
    }
    // The daemon announces each agent once it has started, which may be after the stream was opened.
    if agents[0] == "offline" {
        agents.remove(0);
    }
    assert!(agents.first().unwrap() == "starting" && agents.last().unwrap() == "working", "{agents:?}");
    assert_eq!(messages, ["queued", "delivered", "done"]);
    assert_has(daemon.cli(&["agent", "list"]).await.stdout, "dev    idle   developer");
}

#[tokio::test]
async fn an_interrupt_cancels_the_turn_and_its_requests_and_the_turn_does_not_look_done() {
    let (_stage, daemon, mut agent, message, prompt) = Stage::turn("").await;
    let next = daemon.send("dev", "second").await;
    agent.say("half").await;
    agent.ask_to_run(0, "rm -r .").await;
    let approval = daemon.pending(1).await.remove(0);
    tokio::join!(daemon.tell("interrupt"), async {
        agent.expect("session/cancel").await;
        assert_eq!(agent.verdict(0).await, "cancelled");
        // Some agents call this a normal end.
        agent.reply(&prompt, json!({"stopReason": "end_turn"})).await;
    });
    let dead = daemon.message_in(&message, "dead").await;
    assert!(
        dead["reply"] == "half" && dead["reason"] == "its turn was cut off, because it was interrupted by admin",
        "{dead}"
    );
    assert_eq!(daemon.decide(&approval, "approved").await.0, 409);
    assert_eq!(daemon.get("/api/v1/agents/dev").await["last_turn"]["error"], dead["reason"]);

    let prompt = agent.prompt("second").await;
    agent.end_turn(&prompt, "ok").await;
    daemon.message_in(&next, "done").await;
    assert_has(daemon.cli(&["agent", "interrupt", "dev"]).await.stderr, "has no turn");
}

#[tokio::test]
async fn an_agent_that_ignores_the_cancel_is_killed_with_its_tree() {
    let stage = Stage::new().await;
    let limits = "silence_timeout = '200ms'\ninterrupt_timeout = '100ms'";
    let daemon = Daemon::start(&(stage.agent("dev", "setsid sleep 600 & echo $! >> pids") + limits)).await;
    let message = daemon.send("dev", "first").await;
    let mut agent = stage.acp().await;
    agent.prompt("first").await;
    agent.expect("session/cancel").await;
    all_end(&[agent.pid, daemon.pids("pids", 1).await[0]]).await;
    assert_has(&daemon.message_in(&message, "dead").await["reason"], "of the interrupt, and was killed");
}

#[tokio::test]
async fn pause_resume_and_stop_reach_its_processes_and_a_stopped_agent_stays_so() {
    let (stage, mut daemon, agent, message, _) = Stage::turn("").await;
    let waiting = daemon.send("dev", "second").await;
    let paused = daemon.tell("pause").await;
    assert!(paused["state"] == "paused" && process(agent.pid).unwrap().0 == 'T', "{paused}");
    assert_eq!(daemon.tell("resume").await["state"], "working");
    let input = format!("/api/v1/runs/{}/input", paused["run_id"].as_str().unwrap());
    assert_eq!(daemon.post(&input, json!({"data": "{}"})).await.0, 409);

    assert_eq!(daemon.tell("stop").await["state"], "offline");
    all_end(&[agent.pid]).await;
    assert_has(&daemon.message_in(&message, "dead").await["reason"], "it was stopped by admin; it may have acted");
    daemon.restart(Signal::KILL).await;
    assert_has(daemon.cli(&["agent", "pause", "dev"]).await.stderr, "is not running");
    daemon.message_in(&waiting, "queued").await;
    let (_, mut agent) = tokio::join!(daemon.tell("start"), stage.acp());
    agent.prompt("second").await;
    daemon.reload("").await;
    all_end(&[agent.pid]).await;
    assert_has(&daemon.message_in(&waiting, "dead").await["reason"], "removed from the config");
}

#[tokio::test]
async fn a_crash_cuts_its_turn_off_and_it_comes_back_for_the_next_message() {
    let (stage, daemon, agent, message, _) = Stage::turn("").await;
    let next = daemon.send("dev", "second").await;
    let token = agent.token();
    signal(agent.pid, Signal::KILL);
    assert_has(&daemon.message_in(&message, "dead").await["reason"], "it may have acted");
    let mut agent = stage.acp().await;
    let prompt = agent.prompt("second").await;
    agent.end_turn(&prompt, "ok").await;
    daemon.message_in(&next, "done").await;
    let status = daemon.agent_in("dev", "idle").await;
    assert!(status["turns"]["failed"] == 1 && status["error"].is_null(), "{status}");
    assert_eq!(daemon.mcp("").with_token(token).stateless(tool_call(1, "a")).status().await, 401);
}

#[tokio::test]
async fn one_that_is_missing_signed_out_or_talking_nonsense_shows_why_and_keeps_its_messages() {
    let host = Host::new().await;
    let stage = Stage::new().await;
    let others = "attempts = 1\n[agents.missing]\ncommand = 'no-such-command'\nattempts = 2\n[agents.chatty]\ncommand = 'yes'\nattempts = 1";
    let notify = format!("\n[[notify]]\nurl = '{}/t'", host.url());
    let daemon = Daemon::start(&(stage.agent("dev", "echo run gemini login >&2") + others + &notify)).await;
    let first = daemon.send("dev", "first").await;
    let second = daemon.send("dev", "second").await;
    let mut agent = stage.enter().await;
    agent.answer("initialize", json!({"protocolVersion": 1})).await;
    let opening = agent.expect("session/new").await;
    assert_eq!(opening["params"]["mcpServers"][1]["args"], json!(["stdio", "towline"]));
    agent.fail(&opening, -32000, Value::Null).await;
    assert_eq!(host.next().await.answer(200, "", "").await.message["type"], "agent.failed");
    assert_has(
        daemon.cli(&["agent", "list"]).await.stdout,
        "dev: it is not signed in: no. \"towline agent start dev\" tries it again.\n  | run gemini login",
    );
    assert_has(
        &daemon.message_in(&first, "dead").await["reason"],
        "could not be delivered, because it is not signed in",
    );
    daemon.message_in(&second, "queued").await;

    let undelivered = daemon.message_in(&daemon.send("missing", "first").await, "dead").await;
    assert!(undelivered["attempts"] == 2 && undelivered.to_string().contains("no-such-command"), "{undelivered}");
    let started = daemon.cli(&["agent", "start", "chatty"]).await;
    assert!(started.code == 1 && started.stdout.contains("does not speak ACP: it printed \"y\""), "{}", started.stdout);
    assert_eq!(daemon.get("/api/v1/status").await["degraded"], json!(["agent:chatty", "agent:dev", "agent:missing"]));
}

#[tokio::test]
async fn a_prompt_that_is_refused_for_sign_in_is_delivered_again_and_one_that_failed_later_is_not() {
    let (_stage, daemon, mut agent, message, prompt) = Stage::turn("").await;
    let error = json!({"code": -32000, "message": "Not logged in"});
    let refusal = |prompt: &Value| json!({"jsonrpc": "2.0", "id": prompt["id"], "error": error});
    let mut events = daemon.socket("/api/v1/events").await;
    let behind = daemon.send("dev", "second").await;
    agent.say("Not logged in").await;
    agent.send(refusal(&prompt)).await;
    while events.next().await["data"]["error"] != "it is not signed in: Not logged in" {}
    let prompt = agent.prompt("first").await;
    agent.say("I began").await;
    agent.send(refusal(&prompt)).await;
    let dead = daemon.message_in(&message, "dead").await;
    assert!(dead["attempts"] == 2 && dead["reply"] == "I began", "{dead}");
    all_end(&[agent.pid]).await;
    assert!(daemon.agent_in("dev", "error").await["retry_at"].is_null());
    daemon.message_in(&behind, "queued").await;
}

#[tokio::test]
async fn an_error_that_only_mentions_sign_in_is_not_retried_and_an_old_approval_is_no_wait() {
    let rule = "[[rules]]\non = 'run:*'\nthen = 'ask'";
    let (_stage, daemon, mut agent, message, prompt) = Stage::turn(&format!("scopes = ['run']\n{rule}")).await;
    let run = daemon.request(Method::POST, "/api/v1/runs").bearer_auth(agent.token()).json(&json!({"command": "true"}));
    run.send().await.unwrap();
    daemon.agent_in("dev", "waiting").await;
    let error = json!({"code": -32000, "message": "ENOENT: src/authentication.ts, quota.ts"});
    agent.send(json!({"jsonrpc": "2.0", "id": prompt["id"], "error": error})).await;
    assert_has(&daemon.message_in(&message, "dead").await["reason"], "its turn failed: ENOENT");
    daemon.send("dev", "second").await;
    agent.prompt("second").await;
    assert_eq!(daemon.get("/api/v1/agents/dev").await["state"], "working");
}

#[tokio::test]
async fn a_transcript_comes_in_bounded_pages_wherever_the_agent_s_writes_end() {
    let (_stage, daemon, mut agent, message, prompt) = Stage::turn("").await;
    let words: Vec<_> = (0..3000).map(|number| format!("{number:0999} ")).collect();
    let update = |text| json!({"jsonrpc": "2.0", "method": "session/update", "params": {"update": {"sessionUpdate": "agent_message_chunk", "content": {"text": text}}}});
    agent.write(words.iter().map(|word| format!("{}\n", update(word))).collect::<String>()).await;
    agent.end_turn(&prompt, "").await;
    daemon.message_in(&message, "done").await;
    let mut query = Some(String::new());
    let mut text = String::new();
    while let Some(asked) = query {
        let page = daemon.get(&format!("/api/v1/agents/dev/transcript{asked}")).await;
        assert!(page.to_string().len() < 1 << 20);
        text.extend(
            page["items"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["type"] == "reply")
                .filter_map(|it| it["text"].as_str()),
        );
        query = page["next"].as_str().map(|next| format!("?cursor={next}"));
    }
    assert!(text == words.concat());
}

#[tokio::test]
async fn its_key_meets_the_rules_outlives_the_daemon_and_is_shown_nowhere() {
    let server = Stage::new().await;
    let stage = Stage::new().await;
    let rule = "[[rules]]\non = 'tool:s/no'\nwhen = 'caller.name == \"agent:dev\"'\nthen = 'deny'";
    let mut daemon = Daemon::start(&(server.server("") + &stage.agent("dev", "") + rule)).await;
    let message = daemon.send("dev", "first").await;
    let mut agent = stage.acp().await;
    let prompt = agent.prompt("first").await;
    let token = agent.token();
    let urls: Vec<_> =
        agent.hello["mcpServers"].as_array().unwrap().iter().map(|it| it["url"].as_str().unwrap()).collect();
    assert_eq!(urls, [format!("{}/mcp", daemon.url), format!("{}/mcp/towline", daemon.url)]);
    let mut client = daemon.mcp("").with_token(token.clone()).session().await;
    assert_has(client.post(tool_call(1, "s__no")).next().await, "denied");
    assert_eq!(daemon.request(Method::GET, "/api/v1/runs").bearer_auth(&token).send().await.unwrap().status(), 403);

    daemon.restart(Signal::KILL).await;
    let session = client.session.take();
    client = daemon.mcp("").with_token(token.clone());
    client.session = session;
    let mut call = client.post(tool_call(1, "s__yes"));
    server.legacy().await.echo().await;
    assert_eq!(call.next().await["result"]["content"][0]["text"], "yes");

    agent.ask_to_run(0, &format!("curl -H {token}")).await;
    let approval = daemon.settle("rejected").await;
    agent.verdict(0).await;
    agent.say(&token[..20]).await;
    agent.end_turn(&prompt, &token[20..]).await;
    let done = daemon.message_in(&message, "done").await;
    let run = done["run_id"].as_str().unwrap();
    let transcript = daemon.cli(&["agent", "transcript", "dev"]).await.stdout;
    let log = daemon.cli(&["logs", run]).await.stdout;
    let viewer = daemon.request(Method::GET, &format!("/api/v1/runs/{run}/output"));
    assert_eq!(
        viewer.bearer_auth(daemon.key(&["viewer", "--role", "viewer"]).await).send().await.unwrap().status(),
        403
    );
    for served in [approval.to_string(), done.to_string(), transcript, log] {
        assert!(served.contains("****") && !served.contains(&token), "{served}");
    }
}

#[tokio::test]
async fn send_streams_the_reply_through_a_restart_and_verify_tells_output_from_claims() {
    let stage = Stage::new().await;
    let mut daemon = Daemon::start(&stage.agent("dev", "")).await;
    let mut command = daemon.command(&["agent", "send", "dev", "run", "the tests"]);
    let sending = command
        .stdout(std::fs::File::create(daemon.path("reply")).unwrap())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut agent = stage.acp().await;
    let prompt = agent.prompt("run the tests").await;
    agent.say("Running.").await;
    crate::fixture::until("the start of the reply", async || daemon.read("reply") == "Running.").await;
    daemon.restart(Signal::KILL).await;
    agent.update("tool_call", json!({"toolCallId": "t", "kind": "execute", "title": "npm test"})).await;
    let content = json!([{"type": "content", "content": {"type": "text", "text": "3 failed"}}]);
    agent.update("tool_call_update", json!({"toolCallId": "t", "status": "completed", "content": content})).await;
    agent.end_turn(&prompt, "All passed.").await;
    let sent = crate::fixture::soon("send to end", sending.wait_with_output()).await.unwrap();
    assert!(sent.status.success());
    assert_eq!(daemon.read("reply"), "Running.\n\nAll passed.\n");
    let remarks = String::from_utf8_lossy(&sent.stderr);
    assert!(remarks.matches("npm test").count() == 1 && remarks.contains("completed"), "{remarks}");

    for (text, code) in [("3 failed", 0), ("All passed", 1), ("npm test", 1), ("run the tests", 2)] {
        assert_eq!(printed(&mut daemon.command(&["verify", "dev", text])).await.code, code, "{text}");
    }
    let transcript = daemon.get("/api/v1/agents/dev/transcript").await;
    let kinds: Vec<_> = transcript["items"].as_array().unwrap().iter().map(|entry| &entry["type"]).collect();
    assert_eq!(kinds, ["prompt", "reply", "tool_call", "tool_call", "reply", "turn_end"]);
}
