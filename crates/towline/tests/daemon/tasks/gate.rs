//! Starting, merging and pushing pass the gate, and so do a task's agent and the commands that a request names.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Project, Task, assert_has};

async fn post_as(project: &Project, token: &str, path: &str, body: Value) -> (u16, Value) {
    let response = project.daemon.request(Method::POST, path).bearer_auth(token).json(&body).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_held_start_has_no_checkout_until_it_is_approved_and_no_message_gets_round_a_rejection() {
    let mut project = Project::new("[[rules]]\non = 'task:start'\nthen = 'ask'").await;
    let task = project.start(json!({})).await;
    assert_has(project.refusal(&task, "stop").await, "has not started");
    project.message(&task, "start anyway").await;
    project.daemon.restart(Signal::KILL).await;
    assert_eq!(project.daemon.get(&task.path("")).await["state"], "waiting");
    project.daemon.settle("rejected").await;
    assert_eq!(project.task_in(&task, "discarded").await["reason"], "denied");
    assert!(!task.folder.exists());

    let task = project.start(json!({})).await;
    assert_eq!(project.daemon.settle("approved").await["task"], task.id);
    project.agent("session/new").await.prompt("work").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_start_is_judged_with_its_attachments_which_its_approver_can_read() {
    let project =
        Project::new("[[rules]]\non = 'task:start'\nwhen = 'args.text.contains(\"DROP\")'\nthen = 'ask'").await;
    let task = project.start(json!({"attachments": [{"name": "a", "data": "RFJPUA=="}]})).await;
    project.message(&task, "a later message").await;
    let approval = project.daemon.pending(1).await.remove(0);
    let path = format!("/approvals/{}/attachments/0", approval["id"].as_str().unwrap());
    assert_eq!(project.daemon.page(&path).await, "DROP");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_command_that_a_request_names_is_a_run_of_that_caller_s() {
    let rules = "[[rules]]\ncommands = ['curl']\nthen = 'deny'\n[[rules]]\ncommands = ['touch']\nthen = 'ask'";
    let mut project = Project::new(rules).await;
    let without_run = project.daemon.key(&["narrow", "--scope", "agents"]).await;
    let (status, problem) = post_as(&project, &without_run, "/api/v1/tasks", json!({"text": "x", "setup": "ls"})).await;
    assert_eq!(status, 403);
    assert_has(&problem["detail"], "--scope run");
    assert_eq!(project.daemon.post("/api/v1/tasks", json!({"text": "x", "check": "ls && curl x"})).await.0, 403);

    let (task, mut agent, prompt) = project.working(json!({"check": "touch ../ran"})).await;
    agent.end_turn(&prompt, "done").await;
    let asked = project.task_in(&task, "waiting").await["approval_id"].take();
    project.daemon.restart(Signal::KILL).await;
    assert!(!task.folder.join("../ran").exists());
    let approval = project.daemon.settle("approved").await;
    assert_eq!((&approval["id"], &approval["action"]), (&asked, &json!("run:default")));
    project.task_in(&task, "ready").await;
    assert!(task.folder.join("../ran").exists());
    assert_eq!(project.daemon.get(&task.path("/review")).await["approvals"][0]["id"], asked);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_task_s_agent_has_its_checkout_as_its_workspace_and_the_rules_about_its_agent() {
    let rules = "[[rules]]\ncommands = ['make']\nwhen = 'caller.name == \"agent:dev\"'\nthen = 'deny'\n\
                 [[rules]]\nwrites = ['./**']\nthen = 'allow'";
    let project = Project::with_agent("", "cwd = 'app'", rules).await;
    let (task, mut agent, _) = project.working(json!({})).await;
    let edit = |folder: &std::path::Path| json!({"toolCallId": "t", "kind": "edit", "locations": [{"path": folder.join("a")}]});
    agent.ask(1, edit(&task.folder)).await;
    assert_eq!(agent.verdict(1).await, "yes");
    agent.ask_to_run(2, "make").await;
    assert_eq!(agent.verdict(2).await, "no");

    agent.ask(3, edit(&project.repo)).await;
    project.task_in(&task, "waiting").await;
    let approval = project.daemon.settle("approved").await;
    assert_eq!((&approval["caller"], &approval["task"]), (&json!("agent:dev"), &json!(task.id)));
    assert_eq!(agent.verdict(3).await, "yes");
    project.task_in(&task, "working").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_agent_s_merge_asks_a_person_about_one_tree() {
    let mut project = Project::with_agent("", "scopes = ['agents', 'read']", "").await;
    let task = project.ready("c", "three\n").await;
    let (_, other_agent, _): (Task, _, _) = project.working(json!({})).await;
    let token = other_agent.token();

    let (status, held) = post_as(&project, &token, &task.path("/merge"), json!({})).await;
    assert_eq!((status, &held["state"]), (202, &json!("ready")));
    assert_has(&project.daemon.pending(1).await[0]["diff"], "+three");
    task.write("c", "changed after the card was made\n");
    let approval = project.daemon.settle("approved").await;
    assert_has(&project.daemon.approval_with(&approval, "use", "finished").await["error"], "task");
    assert_eq!(project.git(&["log", "--format=%s"]), "Start");

    project.task_in(&task, "ready").await;
    post_as(&project, &token, &task.path("/merge"), json!({})).await;
    project.daemon.restart(Signal::KILL).await;
    project.daemon.settle("approved").await;
    project.task_in(&task, "merged").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_mcp_client_sees_a_task_through_and_its_merge_asks_whatever_its_key() {
    let project = Project::new("").await;
    let token = project.daemon.key(&["editor", "--scope", "tools", "--scope", "agents"]).await;
    let client = project.daemon.mcp("towline").with_token(token);
    let call = async |name: &str, arguments: Value| {
        let request = crate::fixture::request(1, "tools/call", json!({"name": name, "arguments": arguments}));
        let mut reply = client.stateless(request).next().await;
        assert!(reply["result"]["structuredContent"].is_object(), "{reply}");
        reply["result"]["structuredContent"].take()
    };
    let id = call("task_start", json!({"text": "work"})).await["id"].take();
    let task = Task::of(&project.daemon.get(&format!("/api/v1/tasks/{}", id.as_str().unwrap())).await);
    let mut agent = project.agent("session/new").await;
    let prompt = agent.prompt("work").await;
    call("task_send", json!({"id": id, "text": "and c"})).await;
    agent.end_turn(&prompt, "done").await;
    let prompt = agent.prompt("and c").await;
    task.write("c", "three\n");
    agent.end_turn(&prompt, "done").await;
    assert_eq!(call("task_wait", json!({"id": id})).await["state"], "ready");
    assert_eq!(call("task_list", json!({})).await["items"][0]["id"], id);

    let diff = call("task_diff", json!({"id": id})).await;
    assert_has(&diff["diff"], "+three");
    let held = call("task_step", json!({"id": id, "step": "merge", "tree": diff["tree"]})).await;
    assert_eq!(project.daemon.settle("approved").await["id"], held["approval_id"]);
    project.task_in(&task, "merged").await;
    let recorded = crate::fixture::eventually("the merge's record", async || {
        let mut page = project.daemon.get("/api/v1/activity?action=task:*").await;
        Some(page["items"].take()).filter(|items| items[1].is_object())
    })
    .await;
    assert_eq!((&recorded[0]["action"], &recorded[0]["task"]), (&json!("task:merge"), &id));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_key_without_the_scope_read_has_only_its_own_tasks() {
    let project = Project::new("").await;
    let others = project.start(json!({})).await;
    let token = project.daemon.key(&["narrow", "--scope", "agents"]).await;
    let (_, own) = post_as(&project, &token, "/api/v1/tasks", json!({"text": "mine"})).await;
    assert_eq!(post_as(&project, &token, &Task::of(&own).path("/messages"), json!({"text": "more"})).await.0, 201);
    assert_eq!(post_as(&project, &token, &others.path("/discard"), json!({})).await.0, 404);
    let listed = project.daemon.request(Method::GET, "/api/v1/tasks").bearer_auth(&token).send().await.unwrap();
    assert_eq!(listed.json::<Value>().await.unwrap()["items"].as_array().unwrap().len(), 1);

    let viewer = project.daemon.key(&["viewer", "--scope", "read"]).await;
    for step in ["/stop", "/merge", "/messages"] {
        assert_eq!(post_as(&project, &viewer, &others.path(step), json!({})).await.0, 403);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_new_budget_meets_the_rules_that_its_start_did() {
    let rule =
        "[[rules]]\non = 'task:start'\nwhen = 'args.token_budget != null && args.token_budget > 10'\nthen = 'ask'";
    let project = Project::new(rule).await;
    let key = project.daemon.key(&["narrow", "--scope", "agents", "--scope", "read"]).await;
    let task = project.ready("a", "new\n").await;
    let (status, problem) =
        post_as(&project, &key, &task.path("/messages"), json!({"text": "x", "token_budget": 11})).await;
    assert_eq!(status, 403, "{problem}");
    assert!(project.daemon.get(&task.path("")).await["token_budget"].is_null());
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_check_of_a_key_that_was_revoked_does_not_run() {
    let project = Project::new("").await;
    let key = project.daemon.key(&["leaving", "--role", "operator"]).await;
    let (_, task) = post_as(&project, &key, "/api/v1/tasks", json!({"text": "work", "check": "true"})).await;
    let mut agent = project.agent("session/new").await;
    let prompt = agent.prompt("work").await;
    assert_eq!(project.daemon.cli(&["key", "revoke", "leaving"]).await.code, 0);
    agent.end_turn(&prompt, "done").await;
    assert_has(&project.task_in(&crate::fixture::Task::of(&task), "failed").await["error"], "no longer valid");
}
