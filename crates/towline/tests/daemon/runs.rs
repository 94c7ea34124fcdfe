//! A run's processes, streams and limits.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::fixture::{Daemon, Stream, assert_has, process, until};

/// Five processes that are hard to reach, which list themselves in the file `pids`.
const TREE: &str = r#"setsid sleep 600 & echo $! >> pids
(env -i sleep 600 & echo $! >> pids)
sh -c 'sh -c "echo \$\$ >> pids; exec sleep 600"; :' &
sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 600' &
echo $$ >> pids
"#;

fn failure(run: &Value) -> (&str, &str) {
    assert_eq!(run["exit_code"], Value::Null);
    (run["state"].as_str().unwrap(), run["reason"].as_str().unwrap_or_default())
}

#[tokio::test]
async fn pause_stops_everybody_and_cancel_leaves_nobody_even_while_paused() {
    let daemon = Daemon::start("[limits]\ngrace = '200ms'").await;
    let id = daemon.run(format!("{TREE}wait")).await;
    let pids = daemon.pids("pids", 5).await;
    let stopped = || pids.iter().filter(|pid| process(**pid).unwrap().0 == 'T').count();
    for (action, state, count) in
        [("pause", "paused", 5), ("pause", "paused", 5), ("resume", "running", 0), ("pause", "paused", 5)]
    {
        assert_eq!((daemon.steer(&id, action).await["state"].as_str(), stopped()), (Some(state), count));
    }
    assert_eq!(failure(&daemon.steer(&id, "cancel").await), ("cancelled", ""));
    assert!(pids.iter().all(|pid| process(*pid).is_none()));
    for action in ["pause", "resume", "cancel"] {
        let (status, problem) = daemon.post(&format!("/api/v1/runs/{id}/{action}"), Value::Null).await;
        assert_eq!(status, 409);
        assert_has(problem, "has ended; it is cancelled");
    }
}

#[tokio::test]
async fn what_a_command_leaves_behind_is_ended_and_its_own_exit_code_stands() {
    let daemon = Daemon::start("[limits]\ngrace = '200ms'").await;
    let id = daemon.run(json!({"command": format!("{TREE}read line; exit 3"), "stdin": true})).await;
    let pids = daemon.pids("pids", 5).await;
    daemon.post(&format!("/api/v1/runs/{id}/input"), json!({"eof": true})).await;
    let run = daemon.ended(&id).await;
    assert_eq!((&run["state"], &run["exit_code"]), (&json!("completed"), &json!(3)));
    assert!(pids.contains(&(run["pid"].as_u64().unwrap() as u32)) && pids.iter().all(|pid| process(*pid).is_none()));
}

#[tokio::test]
async fn each_stream_keeps_its_exact_bytes_and_its_hash_and_can_be_read_from_any_offset() {
    let daemon = Daemon::start("").await;
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<_> = (0..3_500_000).map(|_| random.u8(..)).collect();
    std::fs::write(daemon.path("bytes"), &bytes).unwrap();
    // Stderr fills while stdout is quiet.
    let id = daemon.run("cat bytes >&2; printf 'no newline\\377'; cat bytes >&2").await;
    assert_eq!(daemon.output(&id, "follow=true").await, b"no newline\xff");
    let run = daemon.ended(&id).await;
    let twice = bytes.repeat(2);
    assert_eq!(run["stderr"], json!({"bytes": twice.len(), "sha256": hex::encode(Sha256::digest(&twice))}));
    for offset in [0, 1, 1 << 20, 3_500_000, 6_999_999, 7_000_000, 9_000_000] {
        assert!(
            daemon.output(&id, &format!("stream=stderr&offset={offset}")).await == twice[offset.min(twice.len())..],
            "{offset}"
        );
    }
}

#[tokio::test]
async fn stdin_is_at_its_end_unless_offered_and_an_input_is_logged_and_taken_once() {
    let daemon = Daemon::start("").await;
    assert_eq!(daemon.output(&daemon.run("cat; echo end").await, "follow=true").await, b"end\n");
    assert_eq!(
        daemon.output(&daemon.run(json!({"command": "cat", "stdin": "given"})).await, "follow=true").await,
        b"given"
    );

    let id = daemon.run(json!({"command": "tr a-z A-Z; sleep 600", "stdin": true})).await;
    let send = async |input| daemon.post(&format!("/api/v1/runs/{id}/input"), input).await.0;
    let first = json!({"id": "1", "data": "only in the log "});
    let last = json!({"id": "2", "base64": "/w==", "eof": true});
    assert_eq!([send(first.clone()).await, send(first).await, send(last.clone()).await, send(last).await], [200; 4]);
    assert_eq!(send(json!({"data": "late"})).await, 409);
    until("the echo", async || daemon.output(&id, "").await == b"ONLY IN THE LOG \xff").await;
    assert_has(
        String::from_utf8_lossy(&std::fs::read(daemon.path(&format!("data/runs/{id}/log"))).unwrap()),
        "only in the log",
    );
}

#[tokio::test]
async fn a_viewer_that_reads_nothing_holds_up_neither_the_run_nor_another_viewer() {
    let daemon = Daemon::start("").await;
    let mut stalled = daemon.executor().await;
    let id = stalled.execute(json!({"command": "yes | head -c 40000000"})).await["runId"].as_str().unwrap().to_owned();
    assert_eq!(daemon.output(&id, "follow=true").await.len(), 40_000_000);
    assert_eq!(daemon.ended(&id).await["exit_code"], 0);

    // It can even cancel, while the output that it won't take is in the way.
    let mut stalled = daemon.executor().await;
    let id = stalled.execute(json!({"command": "yes | head -c 40000000; sleep 600"})).await["runId"]
        .as_str()
        .unwrap()
        .to_owned();
    until("the output", async || daemon.get(&format!("/api/v1/runs/{id}")).await["stdout"]["bytes"] == 40_000_000)
        .await;
    stalled.send("control", json!({"type": "CANCEL"})).await;
    assert_eq!(daemon.ended(&id).await["state"], "cancelled");
}

#[tokio::test]
async fn a_time_limit_fails_the_run_even_if_it_then_exits_0_and_keeps_its_output() {
    let daemon = Daemon::start("").await;
    let command = "trap 'exit 0' TERM; echo so far; sleep 600 & wait";
    let runs = [
        daemon.run(json!({"command": command, "timeout": 1})).await,
        daemon.run(json!({"command": command, "silence_timeout": 1})).await,
    ];
    for (id, reason) in runs.iter().zip(["timeout", "stalled"]) {
        assert_eq!(failure(&daemon.ended(id).await), ("failed", reason));
        assert_eq!(daemon.output(id, "").await, b"so far\n");
    }
    let killed = daemon.ended(&daemon.run("kill -KILL $$").await).await;
    assert_eq!((failure(&killed), &killed["signal"]), (("failed", "signal"), &json!(9)));
}

#[tokio::test]
async fn paused_time_counts_against_neither_limit_and_output_resets_the_silence() {
    let daemon = Daemon::start("").await;
    let paused = daemon.run(json!({"command": "cat", "stdin": true, "timeout": 3, "silence_timeout": 3})).await;
    daemon.steer(&paused, "pause").await;
    // This one is the clock: it outlasts both limits, and its own limit of silence.
    let talker =
        daemon.run(json!({"command": "while echo; do sleep 0.05; done", "timeout": 3.5, "silence_timeout": 2})).await;
    assert_eq!(failure(&daemon.ended(&talker).await), ("failed", "timeout"));
    daemon.steer(&paused, "resume").await;
    daemon.post(&format!("/api/v1/runs/{paused}/input"), json!({"eof": true})).await;
    assert_eq!(daemon.ended(&paused).await["exit_code"], 0);
}

#[tokio::test]
async fn usage_counts_what_descendants_really_used() {
    let daemon = Daemon::start("").await;
    // The orphan holds 64 MiB, and the loop ends only when it has had a second of CPU time.
    let command = "(dd if=/dev/zero of=/dev/null bs=64M count=1 &) 2>&1 | cat; sh -c 'ulimit -c 0; ulimit -t 1; while :; do :; done'";
    let run = daemon.ended(&daemon.run(command).await).await;
    assert!(run["peak_memory_bytes"].as_u64() > Some(64 << 20) && run["cpu_seconds"].as_f64() > Some(0.9), "{run}");
}

#[tokio::test]
async fn a_runner_gives_its_program_folder_environment_and_user() {
    let config = "[runners.echo]\ncommand = 'echo'\nargs = ['got']\n[runners.set]\ncwd = '/'\nenv = { A = 'a', B = 'b' }\nrequest_env = ['B']\n\
                  [runners.other]\nuser = 'nobody'\ncwd = '/'\n[runners.missing]\ncommand = 'no-such-command'";
    let daemon = Daemon::start(config).await;
    let output =
        async |request| String::from_utf8(daemon.output(&daemon.run(request).await, "follow=true").await).unwrap();
    assert_eq!(output(json!({"runner": "echo", "command": "a 'b'"})).await, "got a 'b'\n");
    assert_eq!(
        output(json!({"runner": "set", "command": "echo $A$B $(pwd)", "cwd": "dev", "env": {"B": "c"}})).await,
        "ac /dev\n"
    );
    let id = daemon.run("echo $TOWLINE_RUN_ID").await;
    assert_eq!(daemon.output(&id, "follow=true").await, format!("{id}\n").as_bytes());

    let id = daemon.run(json!({"runner": "other", "command": "id -un > /dev/stdout"})).await;
    if crate::fixture::can_change_user() {
        assert_eq!(daemon.output(&id, "follow=true").await, b"nobody\n");
    } else {
        assert_has(daemon.ended(&id).await, "needs a daemon that runs as root");
    }
    let (_, run) = daemon.post("/api/v1/runs", json!({"runner": "missing", "command": "x"})).await;
    assert_eq!(failure(&run), ("failed", "spawn"));
    assert_has(&run["error"], "no-such-command");
}

#[tokio::test]
async fn a_request_that_cannot_run_is_refused_with_the_way_out() {
    let daemon = Daemon::start("[limits]\nruns = 1").await;
    for (request, advice) in [
        (json!({"command": "x", "runner": "nope"}), "name one of: default"),
        (json!({"command": "x", "cwd": "/no/such/folder"}), "create it or change cwd"),
        (json!({"command": " "}), "is empty"),
        (json!({"command": "x".repeat(200_000)}), "as stdin"),
        (json!({"command": "x", "timeout": -1}), "above zero"),
        (json!({"command": "x", "env": {"A=B": ""}}), "variable's name"),
        (json!({"command": "x", "timeot": 1}), "unknown field"),
    ] {
        let (status, problem) = daemon.post("/api/v1/runs", request).await;
        assert_eq!(status, 400);
        assert_has(problem, advice);
    }
    assert_eq!(daemon.get("/api/v1/runs").await["items"], json!([]));
    let id = daemon.run("sleep 600").await;
    assert_has(daemon.post("/api/v1/runs", json!({"command": "true"})).await.1, "limits.runs");
    daemon.steer(&id, "cancel").await;
    daemon.ended(&daemon.run("true").await).await;
}

#[tokio::test]
async fn a_full_log_fails_its_run_and_old_logs_are_removed_oldest_first() {
    let daemon = Daemon::start("[limits]\nrun_log = 100000\nkeep_runs_size = 150000").await;
    let mut ids = Vec::new();
    for _ in 0..2 {
        ids.push(daemon.run("yes").await);
        let run = daemon.ended(&ids[ids.len() - 1]).await;
        assert_eq!(failure(&run), ("failed", "output_limit"));
        assert!((90_000..100_000).contains(&run["stdout"]["bytes"].as_u64().unwrap()), "{run}");
    }
    until("the older run to go", async || daemon.get("/api/v1/runs").await["items"].as_array().unwrap().len() == 1)
        .await;
    assert_eq!(
        ids.iter().map(|id| daemon.path(&format!("data/runs/{id}")).exists()).collect::<Vec<_>>(),
        [false, true]
    );

    let daemon = Daemon::start("[limits]\nkeep_runs_for = '10ms'").await;
    let live = daemon.run("sleep 600").await;
    daemon.run("true").await;
    until("the finished run to go", async || daemon.get("/api/v1/runs").await["items"].as_array().unwrap().len() == 1)
        .await;
    daemon.steer(&live, "pause").await;
}

#[tokio::test]
async fn a_folder_that_cannot_be_removed_keeps_no_other_run() {
    let mut daemon = Daemon::start("").await;
    let stuck = daemon.run("true").await;
    daemon.ended(&stuck).await;
    daemon.ended(&daemon.run("true").await).await;
    daemon.stop(Signal::TERM).await;
    std::fs::remove_dir_all(daemon.path(&format!("data/runs/{stuck}"))).unwrap();
    daemon.write(&format!("data/runs/{stuck}"), "not a folder");
    daemon.write("towline.toml", "[limits]\nkeep_runs_for = '10ms'");
    let daemon = daemon.launched().await;
    until("the other run to go", async || daemon.get("/api/v1/runs").await["items"].as_array().unwrap().len() == 1)
        .await;
    assert_has(daemon.read("log"), "could not remove a run's folder");
}

#[tokio::test]
async fn runs_are_paged_and_a_key_without_read_sees_only_its_own() {
    let daemon = Daemon::start("").await;
    let theirs = daemon.run("sleep 600").await;
    let token = daemon.key(&["runner", "--scope", "run"]).await;
    let request = |method, path: &str| daemon.request(method, &format!("/api/v1/runs{path}")).bearer_auth(&token);
    let own = Stream::of(request(Method::POST, "").json(&json!({"command": "true"}))).next().await;
    assert_eq!(Stream::of(request(Method::GET, "")).next().await["items"].as_array().unwrap().len(), 1);
    assert_eq!(Stream::of(request(Method::GET, &format!("/{}", own["id"].as_str().unwrap()))).status().await, 200);
    assert_eq!(Stream::of(request(Method::POST, &format!("/{theirs}/cancel"))).status().await, 404);

    let first = daemon.get("/api/v1/runs?limit=1").await;
    let second = daemon.get(&format!("/api/v1/runs?limit=1&cursor={}", first["next"].as_str().unwrap())).await;
    assert_eq!(
        (&first["items"][0]["id"], &second["items"][0]["id"], &second["next"]),
        (&own["id"], &json!(theirs), &Value::Null)
    );
}
