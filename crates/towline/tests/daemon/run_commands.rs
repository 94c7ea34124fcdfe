//! `towline run`, `ps`, `logs`, `pause`, `resume`, `cancel` and `verify`.

use std::fs;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;
use tokio::io::AsyncReadExt;

use crate::fixture::{Daemon, assert_has, printed, process, signal, soon};

#[tokio::test]
async fn run_has_the_command_s_arguments_folder_streams_and_exit_code() {
    let daemon = Daemon::start("").await;
    let ran = daemon.cli(&["run", "--", "printf", "%s|", "a b", "it's", "$HOME", ""]).await;
    assert_eq!((ran.code, ran.stdout.as_str(), ran.stderr.as_str()), (0, "a b|it's|$HOME||", ""));

    let input: String = (0..500_000).map(|n| format!("{n}\n")).collect();
    fs::write(daemon.path("input"), &input).unwrap();
    let mut command = daemon.command(&["run", "-e", "A=1", "--", "cat; echo $A $(pwd) >&2; exit 3"]);
    let ran = printed(command.current_dir("/dev").stdin(fs::File::open(daemon.path("input")).unwrap())).await;
    assert_eq!((ran.code, ran.stdout == input, ran.stderr.as_str()), (3, true, "1 /dev\n"));

    for (args, code) in [
        (&["kill -9 $$"][..], 137),
        (&["--timeout", "50ms", "sleep 600"], 124),
        (&["--runner", "nope", "x"], 125),
        (&["--bogus"], 125),
    ] {
        assert_eq!(daemon.cli(&[&["run"], args].concat()).await.code, code, "{args:?}");
    }
}

#[tokio::test]
async fn ctrl_c_and_a_closed_pipe_end_the_run() {
    let daemon = Daemon::start("").await;
    let command = "trap 'echo cleaned up; exit' TERM; sleep 600 & echo $! >> pids; wait";
    let running = daemon.command(&["run", command]).stdout(Stdio::piped()).spawn().unwrap();
    let pids = daemon.pids("pids", 1).await;
    signal(running.id().unwrap(), Signal::INT);
    let ended = soon("the command to end", running.wait_with_output()).await.unwrap();
    assert_eq!((ended.status.code(), &ended.stdout[..], process(pids[0])), (Some(130), &b"cleaned up\n"[..], None));

    let mut running =
        daemon.command(&["run", "while echo y; do sleep 0.01; done"]).stdout(Stdio::piped()).spawn().unwrap();
    running.stdout.take().unwrap().read_u8().await.unwrap();
    assert_eq!(soon("the command to end", running.wait()).await.unwrap().code(), Some(141));
    assert_eq!(daemon.get("/api/v1/runs").await["items"][0]["state"], "cancelled");
}

#[tokio::test]
async fn a_detached_run_is_listed_steered_and_read_by_a_prefix_of_its_id() {
    let daemon = Daemon::start("").await;
    let id = daemon.cli(&["run", "--detach", "--", "echo out; echo err >&2; echo $$ >> pids; sleep 600"]).await.stdout;
    daemon.pids("pids", 1).await;
    let short = &id[..8];
    assert_has(daemon.cli(&["pause", short]).await.stdout, "is paused");
    daemon.ended(&daemon.run("true").await).await;
    assert_has(daemon.cli(&["ps", "--limit", "1"]).await.stdout, &format!("{}  paused", id.trim()));
    let logs = daemon.cli(&["logs", short]).await;
    assert_eq!((logs.stdout.as_str(), logs.stderr.as_str()), ("out\n", "err\n"));
    assert_has(daemon.cli(&["resume", short]).await.stdout, "is running");
    let follow = ["logs", "-f", short];
    let cancel = ["cancel", short];
    let (followed, cancelled) = tokio::join!(daemon.cli(&follow), daemon.cli(&cancel));
    assert_eq!((followed.code, followed.stdout.as_str(), cancelled.code), (0, "out\n", 0));
    assert_has(daemon.cli(&["logs", "zzzzzzzz"]).await.stderr, "towline ps");
}

#[tokio::test]
async fn verify_tells_evidence_from_a_claim_from_nothing_from_a_failure() {
    let daemon = Daemon::start("").await;
    let turns = [
        json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "all tests pass"}]}}),
        json!({"type": "user", "toolUseResult": {"stdout": "2 tests failed"}}),
    ];
    fs::write(daemon.path("turns"), format!("{}\n{}\n", turns[0], turns[1])).unwrap();
    let id = daemon.run("cat turns; echo; echo a warning >&2 # only in the command").await;
    daemon.ended(&id).await;
    for (text, code) in [("tests failed", 0), ("all tests pass", 1), ("only in the command", 2), ("", 3)] {
        assert_eq!(daemon.cli(&["verify", &id, text]).await.code, code, "{text}");
        assert_eq!(daemon.cli(&["verify", "--transcript", "turns", text]).await.code, code, "{text}");
    }
    assert_has(
        daemon.cli(&["verify", &id, "warning"]).await.stdout,
        &format!("line 1 of stderr of the run {id}:\n  a warning"),
    );
    for args in [
        &["nope", "x"][..],
        &["--transcript", "missing", "x"],
        &["--transcript", "log", "x"],
        &["--wrong"],
        &[&id, "-h"],
        &["x"],
    ] {
        assert_eq!(daemon.cli(&[&["verify"], args].concat()).await.code, 3, "{args:?}");
    }
}

#[tokio::test]
async fn input_that_fills_the_log_fails_the_run() {
    let daemon = Daemon::start("[limits]\nrun_log = 100000").await;
    let ran = printed(daemon.command(&["run", "wc -c"]).stdin(fs::File::open("/dev/zero").unwrap())).await;
    assert_eq!(ran.code, 125);
    assert_has(ran.stderr, "limits.run_log");
}
