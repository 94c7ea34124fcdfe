//! Merging, updating, pushing and discarding.

use serde_json::json;

use crate::fixture::{Project, assert_has, git, until};

#[tokio::test]
#[ignore = "needs git"]
async fn when_the_base_has_moved_the_merged_tree_is_checked_first() {
    let project =
        Project::new("check = 'cat a b >> $HOME/checked; ! grep -q old-name a b || ! grep -q renamed b'").await;
    let task = project.ready("a", "new\n").await;
    project.commit("b", "moved\n");
    assert_eq!(project.tell(&task, "merge").await["state"], "merged");
    assert_eq!(project.daemon.read("checked"), "new\ntwo\nnew\nmoved\n");
    assert_eq!(project.git(&["log", "--format=%s"]), "work\nMeanwhile\nStart");

    let task = project.ready("a", "calls old-name\n").await;
    project.commit("b", "renamed\n");
    let tip = project.git(&["rev-parse", "main"]);
    assert_has(project.refusal(&task, "merge").await, "together with the latest main, its check exited with status 1");
    let mut agent = project.agent("session/resume").await;
    let prompt = agent.prompt_with("check").await;
    task.write("a", "calls the new name\n");
    agent.end_turn(&prompt, "mended").await;
    // What the agent has changed since has not been reviewed.
    assert_eq!(project.task_in(&task, "ready").await["merging"], false);
    assert_eq!(project.git(&["rev-parse", "main"]), tip);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_conflict_changes_nothing_and_an_update_hands_it_to_the_agent() {
    let project = Project::new("").await;
    let task = project.ready("a", "the agent's\n").await;
    project.commit("a", "the user's\n");
    let tip = project.git(&["rev-parse", "main"]);
    assert_has(project.refusal(&task, "merge").await, "conflicts with the task in \"a\"");
    assert_eq!((task.read("a"), project.git(&["rev-parse", "main"])), ("the agent's\n".into(), tip.clone()));
    assert_eq!(project.daemon.get(&task.path("")).await["state"], "ready");

    assert_eq!(project.tell(&task, "update").await["base_commit"], tip);
    let mut agent = project.agent("session/resume").await;
    let prompt = agent.prompt_with("- \"a\"").await;
    assert_has(task.read("a"), "<<<<<<<");
    agent.end_turn(&prompt, "I did nothing").await;
    let prompt = agent.prompt_with("still hold conflict markers").await;
    task.write("a", "both\n");
    agent.end_turn(&prompt, "resolved").await;
    project.task_in(&task, "ready").await;
    assert_has(project.diff(&task).await, "-the user's\n+both\n");
    project.tell(&task, "merge").await;
    assert_eq!(project.daemon.read("app/a"), "both\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_merge_that_would_overwrite_uncommitted_work_changes_nothing() {
    let project = Project::new("").await;
    let task = project.ready("a", "the agent's\n").await;
    project.daemon.write("app/a", "not committed\n");
    assert_has(project.refusal(&task, "merge").await, ": a;");
    assert_eq!(project.daemon.read("app/a"), "not committed\n");
    assert_eq!(project.git(&["log", "--format=%s"]), "Start");

    project.git(&["checkout", "a"]);
    // A merge needs no body, and a repeat changes nothing.
    for _ in 0..2 {
        let answer = project.daemon.as_admin(reqwest::Method::POST, &task.path("/merge")).send().await.unwrap();
        assert_eq!(answer.status(), 200);
    }
    assert_eq!(project.git(&["log", "--format=%s"]), "work\nStart");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_push_sends_the_tree_that_is_ready_as_the_task_s_branch() {
    let project = Project::new("").await;
    let task = project.ready("c", "three\n").await;
    assert_has(&project.step(&task, "push").await.1["detail"], "remote");

    let remote = project.daemon.path("remote.git");
    project.git(&["init", "--bare", remote.to_str().unwrap()]);
    project.git(&["remote", "add", "origin", remote.to_str().unwrap()]);
    let pushed = project.tell(&task, "push").await;
    let branch = pushed["branch"].as_str().unwrap();
    assert_eq!(pushed["tree"], git(&remote, &["rev-parse", &format!("{branch}^{{tree}}")]));
    assert_eq!((&pushed["state"], &pushed["push"]["remote"]), (&json!("ready"), &json!("origin")));
    assert_eq!(project.git(&["log", "--format=%s"]), "Start");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_discarded_task_s_work_stays_in_a_ref_for_as_long_as_runs_are_kept() {
    let mut project = Project::new("").await;
    let (task, agent, _) = project.working(json!({})).await;
    task.write("c", "never committed\n");
    let queued = project.message(&task, "and then").await;
    let discarded = project.tell(&task, "discard").await;
    crate::fixture::all_end(&[agent.pid]).await;
    assert_eq!((&discarded["state"], &discarded["folder"]), (&json!("discarded"), &json!(null)));
    assert!(!task.folder.exists());
    let kept = discarded["kept_ref"].as_str().unwrap();
    assert_eq!(project.git(&["show", &format!("{kept}:c")]), "never committed");
    project.daemon.message_in(&queued, "discarded").await;

    let config = project.daemon.read("towline.toml") + "[limits]\nkeep_runs_for = '1s'";
    project.daemon.write("towline.toml", &config);
    project.daemon.restart(rustix::process::Signal::TERM).await;
    until("the task to go", async || project.daemon.get("/api/v1/tasks").await["items"] == json!([])).await;
    assert_eq!(project.git(&["for-each-ref", "refs/towline"]), "");
    assert_eq!(std::fs::read_dir(project.daemon.path("data/tasks")).unwrap().count(), 0);
}
