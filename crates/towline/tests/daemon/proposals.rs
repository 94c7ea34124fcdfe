//! File proposals on the host: at `/mcp/supervise`, and from a queue folder.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, assert_has, printed, request, until};

const APPLY: &str = "[approvals.proposals.pipelock-block]\ncurrent = 'allowlist'\napply = 'tee -a applied | grep -qv bad || { echo refused by the proxy >&2; exit 3; }'\n";
const ID: &str = "3f2b8c1e-5d4a-4b6f-9a7e-0c1d2e3f4a5b";

fn queued(id: &str) -> String {
    let proposal = json!({
        "id": id, "bottle_slug": "dev", "tool": "pipelock-block", "proposed_file": "x.example", "justification": "why",
        "arrival_timestamp": "2026-01-01T00:00:00+00:00", "current_file_hash": "",
    });
    proposal.to_string()
}

fn propose(allowlist: &str) -> Value {
    request(
        1,
        "tools/call",
        json!({"name": "pipelock-block", "arguments": {"allowlist": allowlist, "justification": "for a download"}}),
    )
}

#[tokio::test]
async fn a_proposal_shows_a_diff_and_its_edited_text_is_applied_once() {
    let daemon = Daemon::start(&format!("[approvals]\nhold = '10ms'\n{APPLY}")).await;
    fs::write(daemon.path("allowlist"), "a.example\n").unwrap();
    let client = daemon.mcp("supervise");
    client.stateless(propose("not a host")).error(200, -32602).await;
    let pending = client.stateless(propose("a.example\nb.example\n")).next().await["result"].take();
    let approval = daemon.pending(1).await.remove(0);
    let id = approval["id"].as_str().unwrap();
    assert_eq!(pending["isError"], false);
    assert_has(&pending["content"], &format!("proposal_id: {id}"));
    assert_has(approval["diff"].as_str().unwrap(), " a.example\n+b.example\n");

    fs::write(daemon.path("allowlist"), "a.example\nnewer.example\n").unwrap();
    assert_eq!(daemon.decide(&approval, "approved").await.0, 409);
    assert_has(daemon.pending(1).await[0]["diff"].as_str().unwrap(), "-newer.example\n");

    let edit = async |to: &str| {
        printed(
            daemon
                .command(&["approve", "--edit", id])
                .env("TMPDIR", daemon.path(""))
                .env("EDITOR", format!("sed -i 's/b.example/{to}/'")),
        )
        .await
        .code
    };
    assert_eq!((edit("not a host").await, edit("c.example").await), (1, 0));
    daemon.approval_with(&approval, "use", "finished").await;
    let check = request(1, "tools/call", json!({"name": "check-proposal", "arguments": {"proposal_id": id}}));
    for _ in 0..2 {
        let text = client.stateless(check.clone()).next().await["result"]["content"][0]["text"].take();
        assert!(text.as_str().unwrap().starts_with("status: modified\nthe operator modified"), "{text}");
    }
    assert_eq!(daemon.read("applied"), "a.example\nc.example\n");
    client.with_token(daemon.key(&["other"]).await).stateless(check).error(200, -32602).await;
}

#[tokio::test]
async fn when_applying_fails_the_agent_and_the_inbox_are_told() {
    let daemon = Daemon::start(APPLY).await;
    let mut waiting = daemon.mcp("supervise").stateless(propose("bad.example"));
    let approval = daemon.settle("approved").await;
    let result = waiting.next().await["result"].take();
    assert_eq!(result["isError"], true);
    assert_has(&result["content"], "exited with status 3: refused by the proxy");
    assert_has(&daemon.approval_with(&approval, "use", "finished").await["error"], "refused by the proxy");
}

#[tokio::test]
async fn a_queue_is_answered_by_a_person_and_never_by_what_the_agent_put_there() {
    let mut daemon = Daemon::start(&format!("[approvals]\nqueues = ['queue']\n{APPLY}")).await;
    let queue = daemon.path("queue");
    let response = format!("queue/{ID}.response.json");
    fs::create_dir(&queue).unwrap();
    fs::write(daemon.path("outside"), "untouched").unwrap();
    std::os::unix::fs::symlink(
        daemon.path("outside"),
        queue.join("00000000-0000-4000-8000-000000000000.proposal.json"),
    )
    .unwrap();
    fs::write(
        daemon.path(&response),
        json!({"proposal_id": ID, "status": "approved", "notes": "", "final_file": null}).to_string(),
    )
    .unwrap();
    fs::write(queue.join(format!("{ID}.proposal.json")), queued(ID)).unwrap();
    let approval = daemon.pending(1).await.remove(0);
    until("the warning", async || daemon.get("/api/v1/status").await["warnings"].to_string().contains("skips")).await;

    daemon.restart(Signal::KILL).await;
    assert_eq!(daemon.settle(json!({"status": "rejected", "notes": "no"})).await["id"], approval["id"]);
    let expected = json!({"proposal_id": ID, "status": "rejected", "notes": "no", "final_file": null});
    until("the response", async || serde_json::from_str::<Value>(&daemon.read(&response)).unwrap() == expected).await;
    assert_eq!((daemon.read("applied").as_str(), daemon.read("outside").as_str()), ("", "untouched"));
}

#[tokio::test]
async fn the_sidecar_s_proposal_is_decided_on_the_host() {
    let daemon = Daemon::start(&format!("[approvals]\nqueues = ['queue']\n{APPLY}")).await;
    fs::create_dir(daemon.path("queue")).unwrap();
    let mut command = daemon.command(&["supervise"]);
    command
        .env("SUPERVISE_BOTTLE_SLUG", "dev")
        .env("SUPERVISE_QUEUE_DIR", daemon.path("queue"))
        .env("SUPERVISE_PORT", "0");
    let _sidecar = command.stdout(fs::File::create(daemon.path("address")).unwrap()).spawn().unwrap();
    until("the sidecar", async || daemon.read("address").contains('\n')).await;
    let url = daemon.read("address").split_whitespace().find(|word| word.starts_with("http://")).unwrap().to_owned();

    let mut asking = crate::fixture::Stream::of(daemon.http.post(url).json(&propose("x.example")));
    daemon.settle("approved").await;
    assert_eq!(asking.next().await["result"]["content"][0]["text"], "status: approved");
    assert_eq!(daemon.read("applied"), "x.example");
}

#[tokio::test]
async fn an_apply_command_outlives_the_daemon_and_the_next_reports_it() {
    let apply = "touch began; until [ -e go ]; do sleep 0.01; done; cat >> applied";
    let mut daemon = Daemon::start(&format!("[approvals.proposals.pipelock-block]\napply = '{apply}'")).await;
    let _waiting = daemon.mcp("supervise").stateless(propose("x.example"));
    let approval = daemon.settle("approved").await;
    until("the command", async || daemon.path("began").exists()).await;
    daemon.restart(Signal::KILL).await;
    fs::write(daemon.path("go"), "").unwrap();
    assert_eq!(daemon.approval_with(&approval, "use", "finished").await["error"], Value::Null);
    assert_eq!(daemon.read("applied"), "x.example");
}

#[tokio::test]
async fn proposals_over_the_limit_wait_in_their_queue() {
    let daemon = Daemon::start("[approvals]\nqueues = ['queue']\n[limits]\napprovals = 1").await;
    fs::create_dir(daemon.path("queue")).unwrap();
    for id in [ID, &ID.replace('3', "4")] {
        fs::write(daemon.path(&format!("queue/{id}.proposal.json")), queued(id)).unwrap();
    }
    until("the warning", async || {
        daemon.get("/api/v1/status").await["warnings"].to_string().contains("waits until fewer")
    })
    .await;
    daemon.settle("rejected").await;
    daemon.pending(1).await;
    assert!(!daemon.cli(&["audit"]).await.stdout.contains("limits.approvals"));
}
