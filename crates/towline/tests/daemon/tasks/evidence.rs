//! A task is ready only when Towline has seen its check pass on exactly its tree.

use serde_json::json;

use crate::fixture::{Host, Project, all_end, assert_has, until};

const CHECK: &str = "check = 'grep -q fixed a || { echo a is not fixed >&2; exit 1; }'";

#[tokio::test]
#[ignore = "needs git"]
async fn a_failed_check_goes_back_to_the_agent_and_the_tree_that_passed_is_the_one_that_is_merged() {
    let hook = Host::new().await;
    let project = Project::new(&format!("{CHECK}\n[[notify]]\nurl = '{}'", hook.url())).await;
    let (task, mut agent, prompt) = project.working(json!({})).await;
    task.write("tests/a.sh", "true\n");
    agent.end_turn(&prompt, "done, I believe").await;

    let prompt = agent.prompt_with("a is not fixed").await;
    assert_has(project.refusal(&task, "merge").await, "wait until it is ready");
    task.write("a", "fixed\n");
    agent.end_turn(&prompt, "now it is").await;
    let ready = project.task_in(&task, "ready").await;
    all_end(&[agent.pid]).await;
    assert_eq!(ready["evidence"]["tree"], ready["tree"]);
    assert_eq!(ready["changes"], json!({"files": 2, "test_files": 2, "added": 2, "removed": 1}));
    let run = project.daemon.get(&format!("/api/v1/runs/{}", ready["evidence"]["run_id"].as_str().unwrap())).await;
    assert_eq!((&run["exit_code"], &run["task"]), (&json!(0), &ready["id"]));
    let told = hook.next().await.answer(200, "", "").await.message;
    assert_eq!((&told["type"], &told["data"]["id"]), (&json!("task.ready"), &ready["id"]));

    let diff = project.diff(&task).await;
    assert_has(&diff, "-one\n+fixed\n");
    assert_has(&diff, "+++ b/tests/a.sh");
    let (status, merged) = project.daemon.post(&task.path("/merge"), json!({"tree": ready["tree"]})).await;
    assert_eq!((status, &merged["state"]), (200, &json!("merged")));
    assert_eq!(ready["tree"], project.git(&["rev-parse", "main^{tree}"]));
    assert!(!task.folder.exists());
    assert_eq!(project.diff(&task).await, diff);
    assert_eq!(project.daemon.post(&task.path("/messages"), json!({"text": "more"})).await.0, 409);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_check_that_keeps_failing_fails_the_task_and_a_message_takes_it_up_in_the_same_conversation() {
    let hook = Host::new().await;
    let project = Project::new(&format!("{CHECK}\n[[notify]]\nurl = '{}'", hook.url())).await;
    let (task, mut agent, prompt) = project.working(json!({"check_attempts": 1})).await;
    agent.end_turn(&prompt, "done").await;
    let prompt = agent.prompt_with("exited with status 1").await;
    agent.end_turn(&prompt, "I give up").await;
    assert_eq!(project.task_in(&task, "failed").await["reason"], "check");
    all_end(&[agent.pid]).await;
    assert_eq!(hook.next().await.answer(200, "", "").await.message["type"], "task.failed");
    assert_has(project.refusal(&task, "merge").await, "is failed");

    project.message(&task, "write \"fixed\"").await;
    assert_eq!(project.daemon.get(&task.path("")).await["state"], "working");
    let mut agent = project.agent("session/resume").await;
    let prompt = agent.prompt("write \"fixed\"").await;
    task.write("a", "fixed\n");
    agent.end_turn(&prompt, "done").await;
    project.task_in(&task, "ready").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_later_edit_voids_the_evidence_and_wakes_no_agent() {
    let project = Project::new(CHECK).await;
    let task = project.ready("a", "fixed\n").await;
    let reviewed = project.daemon.get(&task.path("")).await["tree"].take();

    task.write("a", "broke\n");
    project.refusal(&task, "merge").await;
    let failed = project.task_in(&task, "failed").await;
    assert_eq!((&failed["evidence"], &failed["agent_status"]["turns"]["done"]), (&json!(null), &json!(1)));

    task.write("a", "fixed by hand\n");
    project.tell(&task, "check").await;
    project.task_in(&task, "ready").await;
    let (status, problem) = project.daemon.post(&task.path("/merge"), json!({"tree": reviewed})).await;
    assert_eq!(status, 409);
    assert_has(&problem["detail"], "review it again");
    assert_eq!(project.git(&["log", "--format=%s"]), "Start");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_check_that_changes_the_files_counts_only_once_it_has_passed_on_what_it_leaves() {
    let project = Project::new("check = 'echo ran >> $HOME/runs; echo pinned > lock'").await;
    let task = project.ready("a", "new\n").await;
    assert_eq!(project.daemon.read("runs"), "ran\nran\n");
    assert_has(project.diff(&task).await, "+pinned");

    let (task, mut agent, prompt) = project.working(json!({"check": "echo ran >> report"})).await;
    agent.end_turn(&prompt, "done").await;
    let prompt = agent.prompt_with("- \"report\"").await;
    task.write(".gitignore", "report\n");
    std::fs::remove_file(task.folder.join("report")).unwrap();
    agent.end_turn(&prompt, "ignored").await;
    project.task_in(&task, "ready").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_message_during_the_check_ends_the_check_and_the_new_files_are_checked() {
    let project = Project::new("check = 'test -f more || { echo $$ > $HOME/checking; exec sleep 100; }'").await;
    let (task, mut agent, prompt) = project.working(json!({})).await;
    agent.end_turn(&prompt, "done").await;
    let checking = project.daemon.pids("checking", 1).await;
    project.task_in(&task, "checking").await;

    project.message(&task, "one more thing").await;
    let prompt = agent.prompt("one more thing").await;
    all_end(&checking).await;
    task.write("more", "");
    agent.end_turn(&prompt, "done").await;
    assert_eq!(project.task_in(&task, "ready").await["changes"]["files"], 1);
}

#[tokio::test]
#[ignore = "needs git"]
async fn each_change_of_state_is_an_event() {
    let project = Project::new("check = 'true'").await;
    let request = project.daemon.as_admin(reqwest::Method::GET, "/api/v1/events").header("accept", "text/event-stream");
    let mut events = crate::fixture::Stream::of(request);
    events.status().await;
    let task = project.ready("a", "new\n").await;
    project.tell(&task, "merge").await;

    let mut states = Vec::new();
    until("the last event", async || {
        let event = events.next().await;
        if event["event"] == "task-status" {
            states.push(event["data"]["state"].as_str().unwrap().to_owned());
        }
        states.last().is_some_and(|state| state == "merged")
    })
    .await;
    states.dedup();
    assert_eq!(states, ["queued", "working", "checking", "ready", "merged"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_check_that_the_config_has_replaced_is_no_evidence() {
    let project = Project::new("check = 'true'").await;
    let task = project.ready("a", "new\n").await;
    let config = project.daemon.read("towline.toml").replace("check = 'true'", "check = 'false'");
    assert_eq!(project.daemon.reload(&config).await.code, 0);
    project.refusal(&task, "merge").await;
    assert_eq!(project.task_in(&task, "failed").await["reason"], "check");
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_entry_of_the_config_that_does_not_fit_its_repository_is_never_passed_over() {
    for (entry, cause) in [("path = 'app/sub'", "inside a repository"), ("path = 'app'", "the same repository")] {
        let project = Project::new(&format!("[repos.other]\n{entry}\ncheck = 'false'")).await;
        project.daemon.write("app/sub/file", "");
        let (status, problem) = project.daemon.post("/api/v1/tasks", json!({"text": "x", "repo": "other"})).await;
        assert_eq!(status, 400);
        assert_has(&problem["detail"], cause);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn what_the_check_saw_and_git_ignores_is_in_the_review() {
    let project = Project::new("").await;
    let (task, mut agent, prompt) = project.working(json!({})).await;
    task.write(".gitignore", ".gitignore\ncache\n");
    task.write("cache/file", "");
    task.write("sub/.gitignore", "*\n");
    task.write("sub/needed", "");
    agent.end_turn(&prompt, "done").await;
    project.task_in(&task, "ready").await;
    let review = project.daemon.get(&task.path("/review")).await;
    assert_eq!(review["files"][0]["path"], ".gitignore");
    assert_eq!(review["ignored"], json!(["cache/", "sub/.gitignore", "sub/needed"]));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_check_whose_program_is_missing_costs_only_one_more_turn() {
    let project = Project::new("check = 'mistyped'").await;
    let (task, mut agent, prompt) = project.working(json!({})).await;
    agent.end_turn(&prompt, "done").await;
    let prompt = agent.prompt_with("status 127").await;
    agent.end_turn(&prompt, "there is no such program").await;
    assert_has(&project.task_in(&task, "failed").await["error"], "mistyped: ");
}
