//! A data folder with one of everything, as `kill -9` left it, and what the API said of it. On PostgreSQL, a
//! dump of the database goes with it.

use std::path::Path;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Map, Value, json};

use super::compare::losses;
use super::postgres::Database;
use super::{read, write};
use crate::fixture::{Daemon, Stage, all_end, assert_has, copy_folder, eventually, process};

/// Nothing expires for ten years, which is the longest that can be set.
const CONFIG: &str = "
[limits]
keep_runs_for = '3650d'
[approvals]
expire = '3650d'
[[rules]]
on = 'run:*'
when = 'args.command.contains(\"held\")'
then = 'ask'
[[notify]]
url = 'http://127.0.0.1:1/'
attempts = 1
";

fn id(item: &Value) -> &str {
    item["id"].as_str().unwrap()
}

/// The start of a config that uses `database`, or SQLite if there is none.
fn config_for(database: Option<&Database>) -> String {
    database.map(|database| format!("database = '{}'\n", database.url)).unwrap_or_default()
}

pub(super) async fn record(release: &Path, database: Option<&Database>) {
    let stage = Stage::new().await;
    let mut daemon = Daemon::start(&(config_for(database) + &stage.agent("dev", "") + CONFIG)).await;
    let message = daemon.send("dev", "first").await;
    let mut agent = stage.acp().await;
    let prompt = agent.prompt("first").await;
    agent.ask_to_run(0, "make").await;
    daemon.settle(json!({"status": "approved", "notes": "once"})).await;
    agent.verdict(0).await;
    agent.end_turn(&prompt, "made").await;
    let turn = daemon.message_in(&message, "done").await;
    daemon.tell("stop").await;

    let revoked = daemon.key(&["old"]).await;
    assert_eq!(daemon.cli(&["key", "revoke", "old"]).await.code, 0);
    let reader = daemon.key(&["reader", "--role", "viewer", "--rate", "100", "--server", "git"]).await;
    for command in ["printf 'out \\377\\n'; echo err >&2; exit 3", "kill -9 $$"] {
        daemon.ended(&daemon.run(command).await).await;
    }
    let edit = json!({"status": "modified", "arguments": {"command": "echo edited"}});
    for decision in [json!({"status": "rejected", "notes": "no"}), edit] {
        let run = daemon.run("echo held").await;
        let approval = daemon.settle(decision).await;
        daemon.ended(&run).await;
        daemon
            .approval_with(&approval, "use", if approval["state"] == "rejected" { "unused" } else { "finished" })
            .await;
    }
    let waiting = daemon.run(json!({"command": "echo held to the end", "cwd": "/"})).await;
    eventually("the notifications to be given up", async || {
        let all = daemon.get("/api/v1/notifications").await;
        all["items"].as_array().unwrap().iter().all(|it| it["dead"] == true).then_some(())
    })
    .await;

    let mut answers = Map::new();
    let transcript = format!("runs/{}/transcript", turn["run_id"].as_str().unwrap());
    for path in ["runs", "approvals", "messages", "keys", "notifications", "audit?limit=500", &transcript] {
        answers.insert(path.into(), daemon.get(&format!("/api/v1/{path}")).await["items"].take());
    }
    let mut outputs = Map::new();
    for run in answers["runs"].as_array().unwrap().iter().filter(|run| run["pid"].is_number()) {
        outputs.insert(id(run).into(), hex::encode(daemon.output(id(run), "stream=stdout").await).into());
    }

    // Only its log knows how this one ended.
    let orphan = daemon.run("echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo late").await;
    let keeper = process(daemon.pids("pid", 1).await[0]).unwrap().1;
    daemon.stop(Signal::KILL).await;
    daemon.write("go", "");
    all_end(&[keeper]).await;
    outputs.insert(orphan.clone(), hex::encode("late\n").into());

    copy_folder(&daemon.path("data"), &release.join("data"));
    if let Some(database) = database {
        std::fs::write(release.join("database.sql"), database.dump()).unwrap();
    }
    let tokens = json!({"reader": reader, "revoked": revoked});
    let facts = json!({"answers": answers, "stdout": outputs, "tokens": tokens, "waiting": waiting, "orphan": orphan});
    write(release.join("data.json"), &facts);
}

pub(super) async fn check(release: &Path, database: Option<&Database>) {
    let facts = read(release.join("data.json"));
    let daemon = Daemon::prepare(&(config_for(database) + CONFIG));
    if let Some(database) = database {
        database.restore(&release.join("database.sql"));
    }
    copy_folder(&release.join("data"), &daemon.path("data"));
    let daemon = daemon.launched().await;
    assert_eq!(daemon.ended(facts["orphan"].as_str().unwrap()).await["exit_code"], 0);
    for (path, old) in facts["answers"].as_object().unwrap() {
        assert!(!old.as_array().unwrap().is_empty(), "{path} was recorded empty");
        let lost = losses(old, &daemon.get(&format!("/api/v1/{path}")).await["items"], path);
        assert!(lost.is_empty(), "{} has lost:\n{}", release.display(), lost.join("\n"));
    }
    for (run, stdout) in facts["stdout"].as_object().unwrap() {
        assert_eq!(hex::encode(daemon.output(run, "stream=stdout").await), stdout.as_str().unwrap());
    }
    for (token, status) in [("reader", 200), ("revoked", 401)] {
        let request = daemon.request(Method::GET, "/api/v1/runs").bearer_auth(facts["tokens"][token].as_str().unwrap());
        assert_eq!(request.send().await.unwrap().status(), status);
    }

    // What waited goes on, and the audit's chain with it.
    daemon.settle("approved").await;
    let waiting = facts["waiting"].as_str().unwrap();
    assert_eq!(daemon.ended(waiting).await["exit_code"], 0);
    assert_has(String::from_utf8(daemon.output(waiting, "stream=stdout").await).unwrap(), "held to the end");
    assert_eq!(daemon.cli(&["audit", "verify"]).await.code, 0);
}
