//! An agent's own questions.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Host, Puppet, Stage, assert_has, request};

fn options(values: &[&str]) -> Value {
    values.iter().map(|value| json!({"const": value, "title": value})).collect()
}

/// One question, as Claude Code asks it.
fn database() -> Value {
    json!({"db": {"type": "string", "oneOf": options(&["SQLite", "PostgreSQL"])}, "db_custom": {"type": "string"}})
}

async fn ask(agent: &mut Puppet, id: u32, properties: Value, required: &[&str]) {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    let params = json!({"sessionId": "s", "mode": "form", "message": "Which one?", "requestedSchema": schema});
    agent.send(request(id, "elicitation/create", params)).await;
}

async fn answer(agent: &mut Puppet, id: u32) -> (Value, Value) {
    let mut answer = agent.next().await;
    assert_eq!(answer["id"], id, "{answer}");
    (answer["result"]["action"].take(), answer["result"]["content"].take())
}

#[tokio::test]
async fn a_question_waits_for_a_person_whatever_the_rules_say_and_outlives_the_daemon() {
    let host = Host::new().await;
    let config = format!("[[rules]]\non = '*'\nthen = 'allow'\n[[notify]]\nurl = '{}/t'", host.url());
    let (_stage, mut daemon, mut agent, ..) = Stage::turn(&config).await;
    ask(&mut agent, 0, database(), &[]).await;
    let asked = daemon.pending(1).await.remove(0);
    assert!(asked["action"] == "question:dev" && asked["choices"][1]["id"] == "PostgreSQL", "{asked}");
    assert_has(&host.next().await.answer(200, "", "").await.message["text"], "agent:dev has a question");
    daemon.restart(Signal::KILL).await;
    daemon.agent_in("dev", "waiting").await;

    for (decision, problem) in [
        (json!({"status": "approved"}), "give an answer"),
        (json!({"status": "approved", "choice": "MySQL"}), "choose from"),
        (json!({"status": "approved", "choice": "SQLite", "always": true}), "always asks"),
        (json!({"status": "approved", "answers": {"1": ["SQLite", "PostgreSQL"]}}), "only one of its options"),
        (json!({"status": "approved", "answers": {"2": ["x"]}}), "there is no question"),
        (json!({"status": "rejected", "answers": {"1": ["x"]}}), "answers go only with"),
    ] {
        let (status, refusal) = daemon.decide(&asked, decision).await;
        assert_eq!(status, 400, "{refusal}");
        assert_has(refusal, problem);
    }
    daemon.cli(&["approve", asked["id"].as_str().unwrap(), "--choice", "SQLite"]).await;
    assert_eq!(answer(&mut agent, 0).await, (json!("accept"), json!({"db": "SQLite"})));
    assert_eq!(daemon.decide(&asked, json!({"status": "approved", "choice": "SQLite"})).await.0, 200);

    ask(&mut agent, 0, database(), &[]).await;
    let again = daemon.pending(1).await.remove(0);
    daemon.cli(&["approve", again["id"].as_str().unwrap(), "-m", "Whatever is there"]).await;
    assert_eq!(answer(&mut agent, 0).await.1, json!({"db_custom": "Whatever is there"}));
    assert_has(daemon.cli(&["agent", "transcript", "dev"]).await.stdout, "admin answered: Whatever is there");
}

#[tokio::test]
async fn several_questions_take_several_options_and_typed_values() {
    let (_stage, daemon, mut agent, ..) = Stage::turn("").await;
    let properties =
        json!({"a": {"type": "array", "items": {"anyOf": options(&["x", "y", "z"])}}, "b": {"type": "integer"}});
    ask(&mut agent, 0, properties, &["b"]).await;
    let asked = daemon.pending(1).await.remove(0);
    let approve = ["approve", asked["id"].as_str().unwrap(), "--choice", "x", "--choice", "z"];
    assert_has(daemon.cli(&approve).await.stderr, "question 2 (b) needs an answer");
    assert_has(daemon.cli(&[&approve[..], &["--answer", "2=few"]].concat()).await.stderr, "takes a whole number");
    daemon.cli(&[&approve[..], &["--answer", "2=3"]].concat()).await;
    assert_eq!(answer(&mut agent, 0).await.1, json!({"a": ["x", "z"], "b": 3}));

    ask(&mut agent, 1, json!({"nested": {"type": "object"}}), &[]).await;
    assert_has(&agent.next().await["error"]["message"], "can't show the field");
    agent.sync_acp().await;
    let shown = daemon.cli(&["agent", "transcript", "dev"]).await.stdout;
    assert_has(shown.lines().find(|line| line.starts_with("[refused] Which one?")).unwrap(), "can't show the field");
}

#[tokio::test]
async fn rejecting_declines_with_the_note_and_the_end_of_the_turn_withdraws() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::steerable_turn("").await;
    ask(&mut agent, 0, database(), &[]).await;
    daemon.settle(json!({"status": "rejected", "notes": "You decide."})).await;
    assert_eq!(answer(&mut agent, 0).await.0, "decline");
    let note = agent.steering("admin declined your question \"Which one?\", and says:\n\nYou decide.").await;
    agent.reply(&note, json!({"outcome": "injected"})).await;

    ask(&mut agent, 1, database(), &[]).await;
    let asked = daemon.pending(1).await.remove(0);
    agent.end_turn(&prompt, "Never mind.").await;
    assert_eq!(answer(&mut agent, 1).await.0, "cancel");
    daemon.approval_with(&asked, "state", "withdrawn").await;
    daemon.agent_in("dev", "idle").await;
}
