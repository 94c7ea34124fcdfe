//! Signals on their way to agents and people.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Puppet, Stage, assert_has, request, until};

const PLAN: &str = "# PRP-007: Menu\n\n> Serve the menu.\n\n## progress\n";
const FILE: &str = "PRPs/menu.md";

/// A daemon with the agent `dev`, which has started, and a plan with these lines. `more` continues `[prps]`.
async fn team(lines: &str, more: &str) -> (Stage, Daemon, Puppet) {
    let stage = Stage::new().await;
    let routes = "routes = [{ signals = ['tr'], to = 'dev' }, { signals = ['cf', 'no'], to = 'developer' }, { signals = ['bb'], to = 'human' }]";
    let daemon = Daemon::prepare(&format!(
        "{}role = 'developer'\n[prps]\ndirs = ['PRPs']\n{routes}\n{more}",
        stage.agent("dev", "")
    ));
    daemon.write(FILE, &format!("{PLAN}{lines}"));
    let daemon = daemon.launched().await;
    let (_, agent) = tokio::join!(daemon.tell("start"), stage.acp());
    (stage, daemon, agent)
}

fn append(daemon: &Daemon, file: &str, line: &str) {
    daemon.write(file, &format!("{}{line}\n", daemon.read(file)));
}

/// The next prompt, and the texts of the signals in it.
async fn prompted(agent: &mut Puppet) -> (Value, Vec<String>) {
    let prompt = agent.expect("session/prompt").await;
    let lines = prompt["params"]["prompt"][0]["text"].as_str().unwrap().lines().filter(|line| line.starts_with('['));
    let signals = lines.map(|line| line.split_once(": ").unwrap().1.to_owned()).collect();
    (prompt, signals)
}

async fn takes(agent: &mut Puppet, expected: &[&str]) {
    let (prompt, signals) = prompted(agent).await;
    assert_eq!(signals, expected);
    agent.end_turn(&prompt, "ok").await;
}

#[tokio::test]
async fn red_tests_reach_an_agent_its_blocker_a_person_and_the_answer_the_file() {
    let (_stage, daemon, mut agent) = team("", "").await;
    let mut events = daemon.socket("/api/v1/events").await;
    append(&daemon, FILE, "[tr] 3 fail | ci | 2026-01-01");
    let (prompt, _) = prompted(&mut agent).await;
    for part in [
        "PRP-007 Menu",
        daemon.path(FILE).to_str().unwrap(),
        "Goal: Serve the menu.",
        "[tr] tests red, priority 7, on line 6: [tr] 3 fail",
    ] {
        assert_has(&prompt["params"]["prompt"][0]["text"], part);
    }
    let note = json!({"name": "prp_note", "arguments": {"prp": "PRP-007", "code": "bb", "text": "Which database?"}});
    daemon.mcp("towline").with_token(agent.token()).stateless(request(1, "tools/call", note)).next().await;
    agent.end_turn(&prompt, "I am blocked.").await;

    let question = daemon.pending(1).await.remove(0);
    assert!(
        question["action"] == "signal:bb" && question["arguments"].to_string().contains("Which database?"),
        "{question}"
    );
    assert_eq!(daemon.decide(&question, json!({"status": "approved", "allow_for": 60})).await.0, 400);
    assert_eq!(daemon.cli(&["approve", question["id"].as_str().unwrap(), "-m", "SQLite, not [tr]"]).await.code, 0);
    let mut steps = [
        "prp-update failing",
        "message-update delivered",
        "prp-update blocked",
        "approval-update pending",
        "approval-update approved",
        "prp-update failing",
    ]
    .into_iter()
    .peekable();
    let mut event = Value::Null;
    while let Some(step) = steps.peek() {
        event = events.next().await;
        let state = event["data"]["state"].as_str().or(event["data"]["status"].as_str()).unwrap();
        if *step == format!("{} {state}", event["event"].as_str().unwrap()) {
            steps.next();
        }
    }
    assert_eq!(event["data"]["signals"][1]["resolved"], true);
    assert_has(daemon.read(FILE), "\n  Answer to bb: SQLite, not (tr) | admin | 20");
    daemon.approval_with(&question, "use", "finished").await;
}

#[tokio::test]
async fn a_signal_is_routed_once_across_restarts_moved_lines_branches_and_renames() {
    let (_stage, mut daemon, mut agent) = team("[tr] old\n[dp] no route\n", "").await;
    assert_has(daemon.read("log"), "the baseline left 1 signal unrouted");
    append(&daemon, FILE, "[no] mild\n- [x] ticked [cf]\n[zz] unknown\n[cf] urgent");
    takes(&mut agent, &["[cf] urgent", "[no] mild"]).await;

    let text = daemon.read(FILE);
    let changes: [&dyn Fn(&Daemon); 4] = [
        &|daemon| daemon.write(FILE, &text.replace("[no] mild\n", "").replace("[tr] old", "* [no]  mild\n[tr] old")),
        &|daemon| daemon.write(FILE, PLAN),
        &|daemon| daemon.write(FILE, &text),
        &|daemon| fs::rename(daemon.path(FILE), daemon.path("PRPs/renamed.md")).unwrap(),
    ];
    for (number, change) in changes.iter().enumerate() {
        change(&daemon);
        // What follows it shows that it has been looked at.
        append(&daemon, "PRPs/other.md", &format!("[tr] {number}"));
        takes(&mut agent, &[&format!("[tr] {number}")]).await;
    }

    daemon.stop(Signal::KILL).await;
    fs::remove_file(daemon.path("PRPs/renamed.md")).unwrap();
    daemon.write("PRPs/done/moved.md", &format!("{text}[tr] while it was down\n"));
    append(&daemon, "PRPs/other.md", "[cf] urgent");
    daemon.launch(|_| {}).await;
    takes(&mut agent, &["[cf] urgent"]).await;
    takes(&mut agent, &["[tr] while it was down"]).await;

    assert_has(daemon.cli(&["prp", "route", "PRPs/done/moved.md"]).await.stdout, "moved.md: tr to dev");
    takes(&mut agent, &["[tr] old"]).await;
    assert_has(daemon.cli(&["prp", "route", "--all"]).await.stdout, "No open signal");
    assert_eq!(daemon.read("log").matches("is watched from now on").count(), 2);
}

#[tokio::test]
async fn an_answer_follows_its_plan_through_a_crash_a_rename_and_an_absence() {
    let (_stage, mut daemon, _agent) = team("", "").await;
    append(&daemon, FILE, "[bb] which key?\n[AA] may I deploy?");
    assert_eq!(daemon.pending(1).await[0]["action"], "signal:AA");
    daemon.stop(Signal::KILL).await;
    fs::rename(daemon.path(FILE), daemon.path("away")).unwrap();
    daemon.launch(|_| {}).await;
    daemon.settle(json!({"status": "rejected", "notes": "not today"})).await;
    until("the warning", async || daemon.get("/api/v1/status").await.to_string().contains("is not in its plan")).await;
    daemon.restart(Signal::KILL).await;
    fs::rename(daemon.path("away"), daemon.path("PRPs/back.md")).unwrap();
    until("the answers", async || daemon.read("PRPs/back.md").matches(": Rejected. not today | admin").count() == 2)
        .await;

    append(&daemon, "PRPs/back.md", "[bb] another");
    let question = daemon.pending(1).await.remove(0);
    append(&daemon, "PRPs/back.md", "[br] found it");
    daemon.approval_with(&question, "state", "withdrawn").await;
    assert_eq!(daemon.get("/api/v1/approvals").await["items"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_signal_that_no_agent_takes_in_time_or_whose_turn_fails_goes_to_a_person() {
    let (_stage, daemon, mut agent) = team("", "escalate_after = '1s'").await;
    append(&daemon, FILE, "[tr] first");
    let (prompt, _) = prompted(&mut agent).await;
    append(&daemon, FILE, "[cf] second");
    assert_has(&daemon.settle("approved").await["arguments"]["why"], "dev did not take it within 1s");
    agent.fail(&prompt, -32603, Value::Null).await;
    assert_has(&daemon.pending(1).await[0]["arguments"]["why"], "the message to dev is dead");
    agent.sync_acp().await;
}

#[tokio::test]
async fn agents_that_keep_triggering_each_other_are_stopped_by_a_person_and_a_question_that_expires_is_asked_again() {
    let (_stage, daemon, mut agent) = team("", "rounds = 2\n[approvals]\nexpire = '1s'").await;
    append(&daemon, FILE, "[tr] 0");
    for round in 1..=2 {
        let (prompt, _) = prompted(&mut agent).await;
        append(&daemon, FILE, &format!("[tr] {round}"));
        agent.end_turn(&prompt, "ok").await;
    }
    let question = daemon.pending(1).await.remove(0);
    assert_has(&question["arguments"]["why"], "triggered each other 2 times");
    until("the question again", async || daemon.pending(1).await[0]["id"] != question["id"]).await;
    append(&daemon, FILE, "[tr] from a person");
    takes(&mut agent, &["[tr] from a person"]).await;
}

#[tokio::test]
async fn a_question_goes_when_its_line_is_reworded_or_ticked_and_returns_when_that_is_undone() {
    let (_stage, daemon, _agent) = team("", "").await;
    let mut withdrawn: Option<Value> = None;
    for line in ["- [ ] Wh [bb]", "- [ ] Which? [bb]", "- [x] Which? [bb]", "- [ ] Which? [bb]"] {
        daemon.write(FILE, &format!("{PLAN}{line}\n"));
        if let Some(question) = withdrawn.take() {
            daemon.approval_with(&question, "state", "withdrawn").await;
        }
        if line.contains("[ ]") {
            withdrawn = Some(daemon.pending(1).await.remove(0));
        }
    }
    daemon.write(FILE, PLAN);
    daemon.settle(json!({"status": "approved", "notes": "this"})).await;
    until("the warning", async || daemon.get("/api/v1/status").await.to_string().contains("line is gone")).await;
    assert_eq!(daemon.read(FILE), PLAN);
    append(&daemon, FILE, "- [ ] Which? [bb]");
    until("the answer", async || daemon.read(FILE).contains("Answer to bb: this")).await;
}

#[tokio::test]
async fn an_answer_goes_to_its_own_plan_and_not_to_one_with_its_name_or_its_lines() {
    let (_stage, daemon, _agent) = team("", "").await;
    let lines = "[bb] budget\n[aa] sign-off";
    append(&daemon, FILE, lines);
    let question = daemon.pending(1).await.remove(0);
    fs::rename(daemon.path(FILE), daemon.path("PRPs/moved.md")).unwrap();
    daemon.write(FILE, "# PRP-008: Other\n");
    daemon.write("PRPs/billing.md", &format!("# PRP-009: Billing\n\n{lines}\n"));
    daemon.pending(2).await;
    daemon.decide(&question, json!({"status": "approved", "notes": "five"})).await;
    until("the answer", async || daemon.read("PRPs/moved.md").contains("five")).await;
    assert!(!(daemon.read(FILE) + &daemon.read("PRPs/billing.md")).contains("five"));
}

#[tokio::test]
async fn a_full_inbox_says_so_and_still_takes_an_urgent_question() {
    let (_stage, daemon, _agent) = team("", "[limits]\napprovals = 1").await;
    append(&daemon, FILE, "[aa] first");
    let first = daemon.pending(1).await.remove(0);
    append(&daemon, FILE, "[aa] second");
    until("the warning", async || daemon.get("/api/v1/status").await.to_string().contains("wait for room")).await;
    append(&daemon, FILE, "[FF] down");
    let urgent = daemon.pending(2).await.into_iter().find(|it| it["action"] == "signal:FF").unwrap();
    for question in [first, urgent] {
        daemon.decide(&question, json!({"status": "approved"})).await;
    }
    assert_has(&daemon.pending(1).await[0]["arguments"], "second");
}

#[tokio::test]
async fn an_answer_that_an_editor_saves_over_is_put_back_and_a_repeat_of_its_question_is_asked() {
    let (_stage, daemon, _agent) = team("", "").await;
    let question = "[bb] May I drop the table?\n";
    let unanswered = format!("{PLAN}{question}");
    daemon.write(FILE, &unanswered);
    let approval = daemon.settle(json!({"status": "approved", "notes": "Yes, this once."})).await;
    daemon.approval_with(&approval, "use", "finished").await;
    let answered = daemon.read(FILE);
    assert_has(&answered, "Answer to bb: Yes, this once.");

    for _ in 0..2 {
        daemon.write(FILE, &unanswered);
        until("the answer to be put back", async || daemon.read(FILE) == answered).await;
    }

    let repeated = answered.replace(question, &question.repeat(2));
    daemon.write(FILE, &repeated);
    daemon.pending(1).await;
    assert_eq!(daemon.read(FILE), repeated);
}
