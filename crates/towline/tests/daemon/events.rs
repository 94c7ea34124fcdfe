//! `/api/v1/events`.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Stage, Stream};

#[tokio::test]
async fn both_transports_carry_each_change_of_a_run_and_a_cursor_replays_across_a_restart() {
    let mut daemon = Daemon::start("").await;
    let mut socket = daemon.socket("/api/v1/events").await;
    let mut sse = Stream::of(daemon.as_admin(Method::GET, "/api/v1/events"));
    sse.status().await;
    let id = daemon.run("sleep 600").await;
    daemon.steer(&id, "pause").await;
    let cancelled = daemon.steer(&id, "cancel").await;
    let mut events = Vec::new();
    for state in ["running", "running", "paused", "cancelled"] {
        let event = socket.next().await;
        assert_eq!(
            (&event["event"], &event["data"]["state"], &event),
            (&json!("run-status"), &json!(state), &sse.next().await)
        );
        events.push(event);
    }
    assert_eq!(events[3]["data"], cancelled);

    daemon.restart(Signal::KILL).await;
    let cursor = |event: &Value| event["cursor"].as_str().unwrap().to_owned();
    assert_eq!(daemon.socket(&format!("/api/v1/events?after={}", cursor(&events[1]))).await.next().await, events[2]);
    let resumed = daemon.as_admin(Method::GET, "/api/v1/events?after=0").header("last-event-id", cursor(&events[2]));
    assert_eq!(Stream::of(resumed).next().await, events[3]);
    for unknown in ["999", "junk"] {
        let reset = daemon.socket(&format!("/api/v1/events?after={unknown}")).await.next().await;
        assert_eq!((&reset["event"], &reset["cursor"]), (&json!("reset"), &events[3]["cursor"]));
    }
}

#[tokio::test]
async fn a_server_s_changes_of_state_are_events() {
    let (stage, daemon) = Stage::daemon("").await;
    let mut socket = daemon.socket("/api/v1/events").await;
    let _opening = daemon.mcp("s").open("2025-11-25");
    let starting = socket.next().await;
    assert_eq!((&starting["event"], &starting["data"]["state"]), (&json!("server-status"), &json!("starting")));
    let server = stage.legacy().await;
    assert_eq!(socket.next().await["data"]["pids"], json!([server.pid]));
    drop(server);
    assert_eq!(socket.next().await["data"]["error"], "it exited with status 7");
}
