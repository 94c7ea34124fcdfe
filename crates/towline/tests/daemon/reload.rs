//! Applying a changed config.

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{ASK, Daemon, Stage, all_end, assert_has, request, signal, tool_call, until};

#[tokio::test]
async fn a_call_to_an_unchanged_server_outlives_a_reload_that_adds_servers_rules_and_runners() {
    let (stage, daemon, client, mut server) = Stage::session("").await;
    let merged = daemon.mcp("").session().await;
    let mut call = client.post(tool_call(1, "a"));
    let mut changes = merged.get(None);
    let asked = server.expect("tools/call").await;
    let other = Stage::new().await;
    let more = "[runners.loud]\ncommand = 'echo'\n[[rules]]\non = 'tool:s/b'\nthen = 'deny'\n[limits]\nrate = 7";
    let config = format!("allowed_hosts = ['box']\n{}prefix = 'p'\n{}{more}", stage.server(""), other.named("t", ""));
    let reloaded = daemon.reload(&config).await;
    assert_eq!((reloaded.code, reloaded.stdout.trim()), (0, "Reloaded the config. Added: t."));
    assert_has(reloaded.stderr, "[limits] has changed, which takes effect only after a restart");

    server.reply(&asked, json!({"n": 1})).await;
    assert_eq!(call.next().await["result"]["n"], 1);
    assert_eq!(changes.next().await["method"], "notifications/tools/list_changed");
    assert_has(merged.post(tool_call(2, "p__b")).next().await, "denied");
    let _call = merged.post(tool_call(3, "t__a"));
    other.legacy().await.expect("tools/call").await;
    assert_eq!(daemon.cli(&["run", "--runner", "loud", "--", "hi"]).await.stdout, "hi\n");
    let status = daemon.as_admin(reqwest::Method::GET, "/api/v1/status").header("host", "box").send().await.unwrap();
    assert_eq!(status.status(), 200);
    assert_has(daemon.cli(&["audit"]).await.stdout, "config.reload");
}

#[tokio::test]
async fn an_invalid_or_missing_config_changes_nothing_and_says_why() {
    let (stage, daemon, client, mut server) = Stage::session(ASK).await;
    let refused = daemon.reload(&format!("{}env = {{ A = 'hunter2 }}", stage.server(""))).await;
    assert_eq!(refused.code, 1);
    assert_has(refused.stderr, "towline.toml:5:");
    assert_has(daemon.reload(&format!("{}env = 'A=hunter2'", stage.server(""))).await.stderr, "expected a map");
    std::fs::remove_file(daemon.path("towline.toml")).unwrap();
    signal(daemon.pid(), Signal::HUP);
    until("the warning", async || daemon.get("/api/v1/status").await.to_string().contains("No such file")).await;

    let mut call = client.post(tool_call(1, "a"));
    daemon.settle("approved").await;
    server.echo().await;
    assert_eq!(call.next().await["result"]["content"][0]["text"], "a");
    assert!(daemon.read("log").contains("the last reload changed nothing") && !daemon.read("log").contains("hunter2"));
}

#[tokio::test]
async fn a_changed_server_finishes_its_calls_and_its_successor_takes_sessions_subscriptions_and_held_calls() {
    let hold = "[[rules]]\non = 'tool:s/held'\nthen = 'ask'";
    let (_stage, daemon, client, mut old) = Stage::session(hold).await;
    let mut subscribing = client.post(request(1, "resources/subscribe", json!({"uri": "a:b"})));
    old.answer("resources/subscribe", json!({})).await;
    subscribing.next().await;
    let mut call = client.post(tool_call(2, "a"));
    let mut held = client.post(tool_call(3, "held"));
    let asked = old.expect("tools/call").await;
    let next = Stage::new().await;
    daemon.pending(1).await;

    std::fs::write(daemon.path("towline.toml"), next.server("") + hold).unwrap();
    signal(daemon.pid(), Signal::HUP);
    let mut new = next.legacy().await;
    new.answer("resources/subscribe", json!({})).await;
    old.reply(&asked, json!({"n": 1})).await;
    assert_eq!(call.next().await["result"]["n"], 1);
    all_end(&[old.pid]).await;

    daemon.settle("approved").await;
    new.echo().await;
    assert_eq!(held.next().await["result"]["content"][0]["text"], "held");
    new.notify("resources/updated", json!({"uri": "a:b"})).await;
    let mut changes = client.get(None);
    while changes.next().await["method"] != "notifications/resources/updated" {}
}

#[tokio::test]
async fn a_held_call_does_not_run_a_tool_that_a_reload_has_excluded() {
    let (stage, daemon, client, mut server) = Stage::session(ASK).await;
    let mut held = client.post(tool_call(1, "a"));
    daemon.pending(1).await;
    daemon.reload(&format!("{}exclude = ['a']{ASK}", stage.server(""))).await;
    daemon.settle("approved").await;
    assert_has(held.next().await, "offers no tool");
    server.sync().await;
}

#[tokio::test]
async fn a_removed_server_is_stopped_its_sessions_end_and_its_restarts_stop() {
    let crashing = "[servers.crash]\ncommand = 'sh'\nargs = ['-c', 'echo $$ >> starts']\nprotocol = 'legacy'";
    let (_stage, daemon, client, server) = Stage::session(crashing).await;
    daemon.mcp("crash").stateless(tool_call(1, "a")).error(200, -32603).await;
    assert_has(daemon.reload("").await.stdout, "Removed: crash, s.");
    all_end(&[server.pid]).await;
    assert_eq!(client.post(tool_call(1, "a")).status().await, 404);

    // A server that crashes in the same way reaches its breaker only after the first would have.
    let starts = daemon.read("starts").lines().count();
    daemon.reload(&crashing.replace("starts", "later")).await;
    daemon.mcp("crash").stateless(tool_call(1, "a")).error(200, -32603).await;
    daemon.server_in("crash", "failed").await;
    assert_eq!(daemon.read("starts").lines().count(), starts);
}

#[tokio::test]
async fn a_target_of_notifications_that_a_reload_adds_is_told() {
    let daemon = Daemon::start("").await;
    let host = crate::fixture::Host::new().await;
    daemon.reload(&format!("[[rules]]\non = 'run:*'\nthen = 'ask'\n[[notify]]\nurl = '{}/t'", host.url())).await;
    daemon.run("true").await;
    assert_eq!(host.expect("POST /t").await.message["type"], "approval.pending");
}
