//! Runs outlive the daemon, and none stays "running" for ever.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;
use tokio::io::AsyncReadExt;

use crate::fixture::{Daemon, all_end, process, signal, soon, until};

/// Counts to both streams until the file `stop` appears.
const COUNTER: &str =
    "n=0; until [ -e stop ]; do n=$((n+1)); seq $((n*500-499)) $((n*500)); echo $n >&2; done; exit 42";

fn assert_counts(bytes: &[u8]) -> usize {
    let lines = str::from_utf8(bytes).unwrap().lines();
    lines.zip(1_u64..).inspect(|(line, expected)| assert_eq!(line.parse(), Ok(*expected))).count()
}

#[tokio::test]
async fn every_byte_arrives_once_and_in_order_though_the_daemon_is_killed_under_flowing_output() {
    let mut daemon = Daemon::start("").await;
    let mut command = daemon.command(&["run", "--", COUNTER]);
    let mut viewer =
        command.stdout(Stdio::piped()).stderr(std::fs::File::create(daemon.path("stderr")).unwrap()).spawn().unwrap();
    let mut stdout = viewer.stdout.take().unwrap();
    let mut seen = Vec::new();
    let mut random = fastrand::Rng::with_seed(3);
    for by in [Signal::KILL, Signal::KILL, Signal::TERM, Signal::KILL, Signal::KILL, Signal::KILL] {
        // What the viewer has beyond the present length, it can only have had from the present daemon.
        let written = daemon.get("/api/v1/runs").await["items"][0]["stdout"]["bytes"].as_u64().unwrap_or(0);
        let moment = written as usize + random.usize(1..200_000);
        while seen.len() < moment {
            assert_ne!(soon("output", stdout.read_buf(&mut seen)).await.unwrap(), 0);
        }
        daemon.restart(by).await;
    }
    std::fs::write(daemon.path("stop"), "").unwrap();
    soon("the end", stdout.read_to_end(&mut seen)).await.unwrap();
    assert_eq!(viewer.wait().await.unwrap().code(), Some(42));
    assert_eq!(assert_counts(&seen), 500 * assert_counts(daemon.read("stderr").as_bytes()));
    let runs = daemon.get("/api/v1/runs").await;
    assert!(daemon.output(runs["items"][0]["id"].as_str().unwrap(), "").await == seen);
}

#[tokio::test]
async fn the_next_daemon_finds_what_ended_steers_what_lives_and_cancels_what_was_tied() {
    let mut daemon = Daemon::start("").await;
    let ending = daemon.run("echo $PPID >> keeper; until [ -e stop ]; do sleep 0.02; done; echo alone; exit 5").await;
    let paused = daemon.run(json!({"command": "cat", "stdin": true})).await;
    daemon.steer(&paused, "pause").await;
    let mut first = daemon.executor().await;
    let mut second = daemon.executor().await;
    let tied = first.execute(json!({"command": "sleep 600"})).await["runId"].clone();
    let detached = second.execute(json!({"command": "sleep 600", "detach": true})).await["runId"].clone();

    daemon.stop(Signal::KILL).await;
    std::fs::write(daemon.path("stop"), "").unwrap();
    all_end(&daemon.pids("keeper", 1).await).await;
    daemon.launch(|_| {}).await;
    assert_eq!(daemon.ended(&ending).await["exit_code"], 5);
    assert_eq!(daemon.output(&ending, "").await, b"alone\n");
    assert_eq!(daemon.ended(tied.as_str().unwrap()).await["state"], "cancelled");
    assert_eq!(daemon.steer(detached.as_str().unwrap(), "pause").await["state"], "paused");
    assert_eq!(daemon.get(&format!("/api/v1/runs/{paused}")).await["state"], "paused");
    daemon.steer(&paused, "resume").await;
    daemon.post(&format!("/api/v1/runs/{paused}/input"), json!({"data": "again", "eof": true})).await;
    assert_eq!(daemon.output(&paused, "follow=true").await, b"again");
}

#[tokio::test]
async fn a_run_whose_keeper_is_killed_is_lost_with_its_output_kept_and_its_tree_ended() {
    let daemon = Daemon::start("").await;
    let id =
        daemon.run("echo kept; echo $PPID >> pids; setsid sleep 600 & echo $! $$ | tr ' ' '\\n' >> pids; wait").await;
    let pids = daemon.pids("pids", 3).await;
    daemon.steer(&id, "pause").await;
    signal(pids[0], Signal::KILL);
    let run = daemon.ended(&id).await;
    assert_eq!((&run["state"], &run["reason"], &run["stdout"]["bytes"]), (&json!("failed"), &json!("lost"), &json!(5)));
    assert_eq!(daemon.output(&id, "").await, b"kept\n");
    all_end(&pids).await;
}

#[tokio::test]
async fn after_a_crash_of_the_machine_a_reused_pid_is_not_signalled() {
    let mut daemon = Daemon::start("").await;
    let id = daemon.run("echo $PPID >> pids; echo $$ >> pids; exec sleep 600").await;
    let pids = daemon.pids("pids", 2).await;
    daemon.stop(Signal::KILL).await;
    signal(pids[0], Signal::KILL);
    all_end(&pids).await;

    // The log of format 1 now names a stranger as the command, and ends in half a record.
    let mut stranger = tokio::process::Command::new("sleep").arg("600").kill_on_drop(true).spawn().unwrap();
    let record = [&4_u32.to_le_bytes()[..], &[1], &[0; 8], &stranger.id().unwrap().to_le_bytes()].concat();
    let log = [&b"TOWLOG\n\x01"[..], &crc32fast::hash(&record).to_le_bytes(), &record, &record[..9]].concat();
    std::fs::write(daemon.path(&format!("data/runs/{id}/log")), log).unwrap();
    daemon.launch(|_| {}).await;
    let run = daemon.ended(&id).await;
    assert_eq!((&run["reason"], &run["pid"]), (&json!("lost"), &json!(stranger.id())));
    assert_eq!(daemon.post(&format!("/api/v1/runs/{id}/cancel"), json!(null)).await.0, 409);
    assert!(stranger.try_wait().unwrap().is_none() && process(stranger.id().unwrap()).unwrap().0 != 'T');
}

#[tokio::test]
async fn a_data_folder_deeper_than_a_socket_s_path_works() {
    let mut daemon = Daemon::prepare("");
    let deep = daemon.path(&["a-long-name"; 20].join("/"));
    std::fs::create_dir_all(&deep).unwrap();
    std::os::unix::fs::symlink(&deep, daemon.path("data")).unwrap();
    daemon.launch(|serve| _ = serve.env("TOWLINE_DATA_DIR", &deep)).await;
    assert_eq!(daemon.steer(&daemon.run("sleep 600").await, "cancel").await["state"], "cancelled");
}

#[tokio::test]
async fn runs_go_on_and_start_when_the_binary_is_replaced_under_the_daemon() {
    let mut daemon = Daemon::prepare("");
    // Beside the binary, because a link can't cross file systems.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let old = folder.path().join("towline");
    std::fs::hard_link(&daemon.binary, &old).unwrap();
    let new = std::mem::replace(&mut daemon.binary, old.clone());
    daemon.launch(|_| {}).await;
    std::fs::remove_file(old).unwrap();
    let id = daemon.run("echo old; sleep 600").await;
    daemon.binary = new;
    daemon.restart(Signal::TERM).await;
    until("the output", async || daemon.output(&id, "").await == b"old\n").await;
    assert_eq!(daemon.steer(&id, "cancel").await["state"], "cancelled");
}
