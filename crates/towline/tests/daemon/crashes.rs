//! The daemon is killed at seeded moments around request, decision and use.

use std::time::Duration;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{ASK, Daemon, request};

/// A server whose one tool writes its argument `n` into the file `ran`.
const SERVER: &str = r#"
[servers.s]
command = "sh"
protocol = "legacy"
args = ["-c", '''
while read -r line; do
  id=$${line#*\"id\":}; id=$${id%%,*}
  case $line in
    *\"initialize\"*) result='{"protocolVersion":"2025-11-25"}' ;;
    *tools/list*) result='{"tools":[]}' ;;
    *tools/call*) n=$${line#*\"n\":}; echo $${n%%\}*} >> ran; result='{"content":[{"type":"text","text":"done"}]}' ;;
    *) continue ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done''']
"#;

/// What the agent and the approver have been told about one call.
#[derive(Default)]
struct Told {
    decision: Option<Value>,
    outcome: Option<String>,
}

/// Plays both until the agent has its outcome. Either stops at the first request that fails.
async fn play(daemon: &Daemon, n: usize, status: &str, told: &mut Told) {
    let Told { decision, outcome } = told;
    let agent = async {
        while outcome.is_none() {
            let call =
                daemon.mcp("s").stateless_http(request(1, "tools/call", json!({"name": "a", "arguments": {"n": n}})));
            let answer = call.send().await.ok()?.text().await.ok()?;
            *outcome = Some(answer).filter(|answer| !answer.contains("pending"));
        }
        Some(())
    };
    let approver = async {
        loop {
            let list: Value =
                daemon.as_admin(Method::GET, "/api/v1/approvals?state=pending").send().await.ok()?.json().await.ok()?;
            let Some(id) = list["items"][0]["id"].as_str() else { continue };
            if decision.is_some() {
                continue;
            }
            let deciding = daemon
                .as_admin(Method::POST, &format!("/api/v1/approvals/{id}/decision"))
                .json(&json!({"status": status}));
            *decision = Some(deciding.send().await.ok()?.json().await.ok()?);
        }
    };
    tokio::select! {
        _ = agent => {}
        Some::<()>(()) = approver => {}
    }
}

#[tokio::test]
async fn no_acknowledged_decision_is_lost_and_nothing_runs_twice_or_unapproved() {
    let mut daemon = Daemon::start(&format!("{SERVER}{ASK}[approvals]\nhold = '300ms'")).await;
    let mut random = fastrand::Rng::with_seed(4);
    let mut span = Duration::ZERO;
    for n in 0..40 {
        let status = if n % 4 == 3 { "rejected" } else { "approved" };
        let mut told = Told::default();
        // Every other round is left alone, and measures how long the next has in which to be killed.
        if n % 2 == 1 || n % 10 == 8 {
            let pid = daemon.pid();
            let moment = span.mul_f64(random.f64());
            let killing = async {
                tokio::time::sleep(moment).await;
                crate::fixture::signal(pid, Signal::KILL);
            };
            tokio::join!(play(&daemon, n, status, &mut told), killing);
            daemon.exit().await;
            daemon.launch(|_| {}).await;
        }
        let started = std::time::Instant::now();
        crate::fixture::soon("an outcome", play(&daemon, n, status, &mut told)).await;
        span = if n % 2 == 0 && n % 10 != 8 { started.elapsed() } else { span };

        let approvals = daemon.get("/api/v1/approvals?limit=500").await["items"].take();
        let approvals: Vec<_> =
            approvals.as_array().unwrap().iter().filter(|approval| approval["arguments"]["n"] == n).collect();
        let runs = daemon.read("ran").lines().filter(|line| line.parse() == Ok(n)).count();
        let outcome = told.outcome.unwrap();
        // An outcome that went into a socket just before the kill is asked about anew, and never silently repeated.
        let used = approvals.iter().filter(|it| it["use"] != "unused").count();
        let finished = approvals.iter().filter(|it| it["use"] == "finished").count();
        assert!((finished..=used).contains(&runs) && used <= 1, "round {n} ran {runs} times: {approvals:?}");
        assert!(approvals.iter().all(|approval| approval["state"] == status), "{approvals:?}");
        assert!(
            told.decision
                .is_none_or(|acknowledged| approvals.iter().any(|approval| approval["id"] == acknowledged["id"]))
        );
        let expected = [("unknown", "is unknown"), ("finished", "done"), ("unused", "rejected")]
            .into_iter()
            .find(|(state, _)| approvals[0]["use"] == *state);
        assert!(
            outcome.contains(expected.unwrap().1) && (status == "approved") == (used == 1),
            "round {n}: {outcome} {approvals:?}"
        );
    }
    assert_eq!(daemon.cli(&["audit", "verify"]).await.code, 0);
}
