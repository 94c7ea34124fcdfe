//! A data folder is copied or moved while its runs go on.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{Daemon, Stage, all_end, assert_has, copy_folder, process, signal, tool_call};

/// Starts a run that repeats its input, and returns its id and its pid.
async fn start_cat(daemon: &Daemon) -> (String, u32) {
    let id = daemon.run(json!({"command": "echo $$ > pid; exec cat", "stdin": true})).await;
    (id, daemon.pids("pid", 1).await[0])
}

async fn assert_cat_answers(daemon: &Daemon, id: &str) {
    let (status, answer) = daemon.post(&format!("/api/v1/runs/{id}/input"), json!({"data": "here", "eof": true})).await;
    assert_eq!(status, 200, "{answer}");
    assert_eq!(daemon.output(id, "follow=true").await, b"here");
    assert_eq!(daemon.ended(id).await["exit_code"], 0);
}

/// A daemon on a copy of `original`'s data folder, which has not started yet.
fn backup_of(original: &Daemon, config: &str) -> Daemon {
    let backup = Daemon::prepare(config);
    copy_folder(&original.path("data"), &backup.path("data"));
    backup
}

#[tokio::test]
async fn a_daemon_on_a_copy_of_the_data_folder_leaves_the_original_s_runs_and_agents_alone() {
    let (_stage, daemon, mut agent, message, prompt) = Stage::turn("").await;
    let (cat, _) = start_cat(&daemon).await;
    let turn = daemon.message_in(&message, "delivered").await;

    // The daemon is held still, so that the copy is a consistent one.
    signal(daemon.pid(), Signal::STOP);
    let backup = backup_of(&daemon, "");
    signal(daemon.pid(), Signal::CONT);
    let backup = backup.launched().await;
    for id in [&cat, turn["run_id"].as_str().unwrap()] {
        assert_eq!(backup.ended(id).await["reason"], "lost");
    }

    assert_cat_answers(&daemon, &cat).await;
    agent.end_turn(&prompt, "still here").await;
    assert_eq!(daemon.message_in(&message, "done").await["reply"], "still here");
}

#[tokio::test]
async fn a_daemon_on_a_copy_leaves_the_original_s_servers_alone() {
    let stage = Stage::new().await;
    let config = stage.server("");
    let mut daemon = Daemon::start(&config).await;
    daemon.stop(Signal::TERM).await;
    let backup = backup_of(&daemon, &config);
    let daemon = daemon.launched().await;
    let opening = daemon.mcp("s").open("2025-11-25");
    let mut server = stage.legacy().await;
    let client = opening.await.unwrap();

    // Both daemons have counted the same starts, and the copy has to clean up after a server of its own.
    let backup = backup.launched().await;
    let opening = backup.mcp("s").open("2025-11-25");
    let other = stage.legacy().await;
    opening.await.unwrap();
    signal(process(other.pid).unwrap().1, Signal::KILL);
    stage.legacy().await;

    let mut call = client.post(tool_call(1, "alive"));
    server.echo().await;
    assert_eq!(call.next().await["result"]["content"][0]["text"], "alive");
}

#[tokio::test]
async fn a_copy_that_shares_the_folder_of_runs_through_a_symlink_is_refused() {
    let link_runs = |daemon: &Daemon, target: &Path| {
        fs::create_dir_all(daemon.path("data")).unwrap();
        std::os::unix::fs::symlink(target, daemon.path("data/runs")).unwrap();
    };
    let disk = tempfile::tempdir().unwrap();
    let daemon = Daemon::prepare("");
    link_runs(&daemon, disk.path());
    let daemon = daemon.launched().await;
    let backup = backup_of(&daemon, "");
    link_runs(&backup, disk.path());
    assert_has(backup.cli(&["serve", "--listen", "127.0.0.1:0"]).await.stderr, "another daemon is using");
}

#[tokio::test]
async fn runs_are_picked_up_in_a_data_folder_that_was_renamed() {
    let mut daemon = Daemon::start("").await;
    let (cat, _) = start_cat(&daemon).await;
    daemon.stop(Signal::KILL).await;
    let moved = Daemon::prepare("");
    fs::rename(daemon.path("data"), moved.path("data")).unwrap();
    assert_cat_answers(&moved.launched().await, &cat).await;
}

#[tokio::test]
async fn a_run_whose_folder_was_moved_by_copying_and_deleting_is_ended_since_nothing_can_reach_it() {
    let mut daemon = Daemon::start("").await;
    let (cat, pid) = start_cat(&daemon).await;
    daemon.stop(Signal::KILL).await;
    let moved = backup_of(&daemon, "");
    fs::remove_dir_all(daemon.path("data")).unwrap();
    assert_eq!(moved.launched().await.ended(&cat).await["reason"], "lost");
    all_end(&[pid]).await;
}
