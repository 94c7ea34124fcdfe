//! Servers start when needed, come back when they die, and never outlive the daemon.

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{Daemon, Stage, all_end, assert_has, process, request, signal, tool_call, until};

/// Leaves three processes that are hard to end, and lists them in the file `pids`.
const STRAYS: &str = "setsid sleep 600 & echo $! >> pids
(env -i sleep 600 & echo $! >> pids)
bash -c 'trap \"\" TERM; echo $$ >> pids; exec sleep 600' &";

/// A daemon with a running server, and the pids of the server's keeper, the server and its strays.
async fn with_strays(more: &str) -> (Daemon, Vec<u32>, crate::fixture::Puppet) {
    let stage = Stage::new().await;
    let daemon = Daemon::start(&format!("{}{more}\n[limits]\ngrace = '200ms'", stage.server(STRAYS))).await;
    let mut call = daemon.mcp("s").stateless(tool_call(1, "a"));
    let mut server = stage.legacy().await;
    let pids = [vec![process(server.pid).unwrap().1, server.pid], daemon.pids("pids", 3).await].concat();
    server.echo().await;
    call.next().await;
    (daemon, pids, server)
}

#[tokio::test]
async fn no_process_outlives_a_daemon_that_is_killed_or_stopped() {
    let (mut daemon, pids, _server) = with_strays("").await;
    daemon.stop(Signal::KILL).await;
    all_end(&pids).await;

    let (mut daemon, pids, _server) = with_strays("").await;
    assert!(daemon.stop(Signal::TERM).await.success());
    assert!(pids.iter().all(|pid| process(*pid).is_none()), "the daemon exited before its servers had");
}

#[tokio::test]
async fn the_daemon_cleans_up_after_a_keeper_that_was_killed() {
    let (daemon, pids, _server) = with_strays("").await;
    signal(pids[0], Signal::KILL);
    all_end(&pids).await;
    assert!(daemon.get("/api/v1/servers/s").await["failures"].as_u64() > Some(0));
}

#[tokio::test]
async fn the_next_daemon_cleans_up_after_a_daemon_and_a_keeper_that_were_both_killed() {
    let (mut daemon, pids, _server) = with_strays("").await;
    // The daemon is held still, so that neither outlives the other for long enough to act.
    signal(daemon.pid(), Signal::STOP);
    signal(pids[0], Signal::KILL);
    daemon.stop(Signal::KILL).await;
    all_end(&pids[..2]).await;
    assert!(pids[2..].iter().all(|pid| process(*pid).is_some()), "the test has left nothing to clean up");
    daemon.launch(|_| {}).await;
    all_end(&pids).await;
}

#[tokio::test]
async fn the_next_daemon_leaves_a_server_that_is_being_stopped_its_grace() {
    let stage = Stage::new().await;
    let slow = "(trap 'until [ -e go ]; do sleep 0.01; done; echo saved > state; exit' TERM; echo $BASHPID > pids; sleep 600 & wait) &";
    let mut daemon = Daemon::start(&format!("{}[limits]\ngrace = '60s'", stage.server(slow))).await;
    let _opening = daemon.mcp("s").post(request(0, "initialize", json!({"protocolVersion": "2025-11-25"})));
    let _server = stage.enter().await;
    let pids = daemon.pids("pids", 1).await;
    daemon.restart(Signal::KILL).await;
    daemon.write("go", "");
    all_end(&pids).await;
    assert_eq!(daemon.read("state"), "saved\n");
}

#[tokio::test]
async fn an_idle_server_is_stopped_and_leaves_no_orphan_or_zombie() {
    let (daemon, pids, _server) = with_strays("idle_timeout = '100ms'").await;
    until("the tree to be reaped", async || pids.iter().all(|pid| process(*pid).is_none())).await;
    assert_eq!(daemon.server_in("s", "idle").await["failures"], 0);
}

#[tokio::test]
async fn sessions_that_are_never_closed_leave_nothing_behind() {
    let (stage, daemon) = Stage::daemon("isolation = 'client'\n[limits]\nsession_idle = '1s'").await;
    let pipes = || {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap();
        descriptors
            .filter_map(|fd| std::fs::read_link(fd.ok()?.path()).ok())
            .filter(|to| to.to_string_lossy().starts_with("pipe:"))
            .count()
    };
    let before = pipes();
    let mut servers = Vec::new();
    for _ in 0..5 {
        let opening = daemon.mcp("s").open("2025-11-25");
        servers.push(stage.legacy().await);
        opening.await.unwrap();
    }
    until("the servers to be reaped", async || servers.iter().all(|server| process(server.pid).is_none())).await;
    until("their pipes to be closed", async || pipes() == before).await;
    assert_eq!(daemon.get("/api/v1/status").await["sessions"], 0);
}

#[tokio::test]
async fn an_exit_in_mid_call_fails_the_call_and_the_session_goes_on_with_a_new_process() {
    let (stage, daemon, client, mut server) = Stage::session("").await;
    let mut call = client.post(tool_call(1, "fatal"));
    server.expect("tools/call").await;
    drop(server);
    assert_has(call.error(200, -32603).await, "exited with status 7");
    assert_eq!(daemon.get("/health").await, json!({"status": "degraded"}));

    let mut server = stage.legacy().await;
    let mut call = client.post(tool_call(2, "next"));
    // Had the fatal call been sent again, it would be the one that is echoed.
    server.echo().await;
    assert_eq!(call.next().await["result"]["content"][0]["text"], "next");
    assert_eq!(daemon.get("/health").await, json!({"status": "ok"}));
}

#[tokio::test]
async fn a_server_that_always_crashes_opens_the_breaker() {
    let config =
        "[servers.s]\ncommand = 'sh'\nargs = ['-c', 'echo $$ >> pids; echo no token >&2; exit 3']\nprotocol = 'legacy'";
    let daemon = Daemon::start(config).await;
    assert_has(daemon.mcp("s").stateless(tool_call(1, "a")).error(200, -32603).await, "exited with status 3");
    let status = daemon.server_in("s", "failed").await;
    assert_eq!((&status["failures"], &status["healthy"]), (&json!(5), &json!(false)));
    assert_has(daemon.mcp("s").stateless(tool_call(1, "a")).error(200, -32603).await, "keeps failing");
    assert_eq!(daemon.read("pids").lines().count(), 5);
    assert_has(daemon.cli(&["status"]).await.stdout, "s: it exited with status 3\n  | no token");
}

#[tokio::test]
async fn restarts_stop_when_the_client_that_needed_them_is_gone() {
    let daemon = Daemon::start("[servers.s]\ncommand = 'false'\nisolation = 'client'\nprotocol = 'legacy'").await;
    let mut hello = daemon.mcp("s").post(request(1, "initialize", json!({"protocolVersion": "2025-11-25"})));
    hello.error(200, -32603).await;
    assert!(!hello.headers().await.contains_key("mcp-session-id"));
    assert!(
        daemon.server_in("s", "failed").await["retry_after"].is_null(),
        "it was restarted until the breaker opened"
    );
}

#[tokio::test]
async fn a_missing_command_harms_no_other_server() {
    let (stage, daemon) = Stage::daemon("[servers.missing]\ncommand = 'no-such-command'").await;
    let listing = async {
        let mut server = stage.legacy().await;
        server.tools = None;
        let list = server.expect("tools/list").await;
        server.reply(&list, json!({"tools": [{"name": "works", "description": "Red \u{1b}[31m"}]})).await;
        server
    };
    let (tools, _server) = tokio::join!(daemon.cli(&["tools"]), listing);
    assert_eq!(
        (tools.code, tools.stdout.as_str()),
        (1, "SERVER  TOOL   DESCRIPTION\ns       works  Red \\u{1b}[31m\n")
    );
    assert_has(tools.stderr, "the command \"no-such-command\" was not found");
    assert_has(daemon.cli(&["status"]).await.stdout, "degraded (server:missing)");
}

#[tokio::test]
async fn a_server_that_never_answers_runs_out_of_time() {
    let daemon = Daemon::start("[servers.s]\ncommand = 'sleep'\nargs = ['600']\nstart_timeout = '100ms'").await;
    assert_has(daemon.mcp("s").stateless(tool_call(1, "a")).error(200, -32603).await, "start_timeout");
}

#[tokio::test]
async fn a_server_gets_its_environment_and_folder_but_not_towline_s_secrets() {
    for (setting, inherited) in [("", true), ("inherit_env = ['PATH']", false)] {
        let stage = Stage::new().await;
        let mut daemon =
            Daemon::prepare(&format!("{}env = {{ GIVEN = '${{OUTER}}!' }}\n{setting}", stage.server("env > env")));
        daemon
            .launch(|serve| {
                _ = serve
                    .current_dir("/")
                    .env("OUTER", "1")
                    .env("OTHER", "2")
                    .env("TOWLINE_ADMIN_TOKEN", "secret-token")
            })
            .await;
        let _opening = daemon.mcp("s").open("2025-11-25");
        stage.enter().await;
        let env = daemon.read("env");
        assert!(env.contains("GIVEN=1!") && env.contains("TOWLINE_RUN_ID=") && !env.contains("secret-token"), "{env}");
        assert_eq!((env.contains("OUTER=1"), env.contains("OTHER=2")), (false, inherited));
    }
}

#[tokio::test]
async fn shutdown_lets_a_call_finish_and_ends_the_streams_that_only_listen() {
    let (_stage, mut daemon, client, mut server) = Stage::session("").await;
    let mut listening = daemon.mcp("s").stateless(request("l", "subscriptions/listen", json!({"notifications": {}})));
    listening.next().await;
    let mut call = client.post(tool_call(1, "a"));
    let upstream = server.expect("tools/call").await;
    signal(daemon.pid(), Signal::TERM);
    assert_eq!(listening.next().await["result"]["resultType"], "complete");
    server.reply(&upstream, json!({})).await;
    assert_eq!(call.next().await["result"], json!({}));
    assert!(daemon.exit().await.success());
}

#[tokio::test]
async fn a_call_that_outlasts_the_shutdown_is_told_so() {
    let (_stage, mut daemon, client, mut server) = Stage::session("[limits]\ndrain = '50ms'").await;
    let mut call = client.post(tool_call(1, "a"));
    server.expect("tools/call").await;
    assert!(daemon.stop(Signal::INT).await.success());
    assert_has(call.error(200, -32603).await, "was stopped");
}
