//! Interrupting and stopping tasks, and their budgets.

use serde_json::json;

use crate::fixture::{Daemon, Host, Project, all_end, assert_has};

#[tokio::test]
#[ignore = "needs git"]
async fn an_interrupt_stops_the_task_unless_it_has_more_to_do() {
    let project = Project::new("").await;
    let (task, mut agent, mut prompt) = project.working(json!({})).await;
    project.message(&task, "do this instead").await;
    for state in ["working", "stopped"] {
        let (interrupted, ()) = tokio::join!(project.tell(&task, "interrupt"), async {
            agent.expect("session/cancel").await;
            agent.reply(&prompt, json!({"stopReason": "cancelled"})).await;
        });
        assert_eq!(interrupted["state"], state);
        if state == "working" {
            prompt = agent.prompt("do this instead").await;
        }
    }
    assert_eq!(project.task_in(&task, "stopped").await["reason"], "interrupted");
    all_end(&[agent.pid]).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_stopped_task_keeps_its_queue_until_a_new_message_takes_it_up() {
    let mut project = Project::new("").await;
    let (task, mut agent, _) = project.working(json!({})).await;
    agent.say("half of it").await;
    agent.sync_acp().await;
    task.write("c", "half\n");
    project.message(&task, "left in the queue").await;
    let stopped = project.tell(&task, "stop").await;
    assert_eq!((&stopped["state"], &stopped["changes"]["files"]), (&json!("stopped"), &json!(1)));
    all_end(&[agent.pid]).await;

    project.daemon.restart(rustix::process::Signal::KILL).await;
    assert_eq!(project.tell(&task, "stop").await["state"], "stopped");
    project.message(&task, "go on").await;
    let mut agent = project.agent("session/resume").await;
    let prompt = agent.prompt("left in the queue").await;
    agent.end_turn(&prompt, "ok").await;
    agent.prompt("go on").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_budget_stops_the_task_in_mid_turn_and_only_a_new_one_takes_it_up() {
    let hook = Host::new().await;
    let project = Project::new(&format!("[[notify]]\nurl = '{}'", hook.url())).await;
    let (task, mut agent, _) = project.working(json!({"budget": 0.5})).await;
    agent.say("spending").await;
    agent.update("usage_update", json!({"used": 10, "size": 100, "cost": {"amount": 0.75, "currency": "USD"}})).await;
    let stopped = project.task_in(&task, "stopped").await;
    assert_eq!((&stopped["reason"], &stopped["cost_usd"]), (&json!("budget"), &json!(0.75)));
    all_end(&[agent.pid]).await;
    assert_eq!(hook.next().await.answer(200, "", "").await.message["type"], "task.stopped");

    let (status, problem) = project.daemon.post(&task.path("/messages"), json!({"text": "go on"})).await;
    assert_eq!(status, 409);
    assert_has(&problem["detail"], "--budget");
    assert_eq!(project.daemon.post(&task.path("/messages"), json!({"text": "go on", "budget": 2})).await.0, 201);
    let mut agent = project.agent("session/resume").await;
    let prompt = agent.prompt("go on").await;
    agent.end_turn(&prompt, "done").await;
    assert_eq!(project.task_in(&task, "ready").await["budget"], 2.0);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_budget_that_cannot_be_measured_is_not_ignored() {
    let daemon = Daemon::start("[agents.dev]\ncommand = 'gemini'").await;
    let (status, problem) = daemon.post("/api/v1/tasks", json!({"text": "work", "budget": 1})).await;
    assert_eq!(status, 400);
    assert_has(&problem["detail"], "reports no cost");

    // Of an agent that Towline doesn't know, only its first turn tells.
    let project = Project::new("").await;
    let (task, mut agent, prompt) = project.working(json!({"budget": 1})).await;
    agent.end_turn(&prompt, "done").await;
    assert_has(&project.task_in(&task, "stopped").await["error"], "reports no cost");

    let (task, mut agent, prompt) = project.working(json!({"token_budget": 100})).await;
    agent.reply(&prompt, json!({"stopReason": "end_turn", "usage": {"inputTokens": 90, "outputTokens": 20}})).await;
    assert_has(&project.task_in(&task, "stopped").await["error"], "used 110 tokens");
}
