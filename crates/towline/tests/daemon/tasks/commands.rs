//! `towline task`.

use serde_json::{Value, json};

use crate::fixture::{Project, Task, assert_has, git, printed};

async fn only_task(project: &Project) -> Task {
    Task::of(&project.daemon.get("/api/v1/tasks").await["items"][0])
}

#[tokio::test]
#[ignore = "needs git"]
async fn new_in_a_subfolder_follows_every_turn_and_says_how_to_review_and_merge() {
    let project = Project::new("check = 'grep -q fixed a'").await;
    project.daemon.write("app/src/untracked", "");
    let mut command = project.daemon.command(&["task", "new", "mend", "it"]);
    let (new, task) = tokio::join!(printed(command.current_dir(project.daemon.path("app/src"))), async {
        let mut agent = project.agent("session/new").await;
        let prompt = agent.prompt("mend it").await;
        agent.end_turn(&prompt, "First try").await;
        let prompt = agent.prompt_with("exited with status 1").await;
        let task = only_task(&project).await;
        task.write("a", "fixed\n");
        task.write("b.test.js", "\u{1b}[2J\n");
        agent.end_turn(&prompt, "Second try").await;
        task
    });
    assert_eq!((new.code, new.stdout.as_str()), (0, "First try\nSecond try\n"), "{}", new.stderr);
    assert_has(&new.stderr, "is ready: 2 files, +2 -1. Its check has passed.");
    assert_has(&new.stderr, &format!("towline task merge {}", task.id));

    let id = &task.id[..6];
    assert_has(project.daemon.cli(&["task", "list"]).await.stdout, "2 files, +2 -1");
    assert_has(project.daemon.cli(&["task", "show", id]).await.stdout, "test  b.test.js");
    assert_has(project.daemon.cli(&["task", "transcript", id]).await.stdout, "> mend it");
    assert_eq!(project.daemon.cli(&["task", "diff", id]).await.stdout, project.diff(&task).await);
    assert_has(project.daemon.cli(&["task", "merge", id, "--tree", "other"]).await.stderr, "review it again");

    project.commit("b", "moved\n");
    let merged = project.daemon.cli(&["task", "merge", id, "--json"]).await;
    let merged: Value = serde_json::from_str(&merged.stdout).unwrap();
    assert_eq!(merged["commit"], project.git(&["rev-parse", "main"]));
}

#[tokio::test]
#[ignore = "needs git"]
async fn send_prints_only_the_new_turn_and_exits_1_when_the_task_fails() {
    let project = Project::new("check = 'grep -q good a'\n[tasks]\ncheck_attempts = 0").await;
    let task = project.ready("a", "good\n").await;
    let args = ["task", "send", &task.id, "spoil it"];
    let (sent, ()) = tokio::join!(project.daemon.cli(&args), async {
        let mut agent = project.agent("session/resume").await;
        let prompt = agent.prompt("spoil it").await;
        task.write("a", "bad\n");
        agent.end_turn(&prompt, "Spoilt").await;
    });
    assert_eq!((sent.code, sent.stdout.as_str()), (1, "Spoilt\n"), "{}", sent.stderr);
    assert_has(&sent.stderr, "has failed: its check exited with status 1");

    task.write("a", "good again\n");
    assert_eq!(project.daemon.cli(&["task", "check", &task.id]).await.code, 0);
    assert_has(project.daemon.cli(&["task", "discard", &task.id]).await.stdout, "refs/towline/");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_held_push_is_waited_for_and_a_rejected_merge_fails() {
    let project =
        Project::new("[[rules]]\non = 'task:merge'\nthen = 'ask'\n[[rules]]\non = 'task:push'\nthen = 'ask'").await;
    git(&project.daemon.path(""), &["init", "--bare", "remote"]);
    project.git(&["remote", "add", "origin", "../remote"]);
    let task = project.ready("a", "new\n").await;

    for (step, decision, code, words) in
        [("push", "approve", 0, "is pushed to origin"), ("merge", "reject", 1, "rejected")]
    {
        let args = ["task", step, &task.id];
        let (said, _) = tokio::join!(project.daemon.cli(&args), async {
            let approval = project.daemon.pending(1).await.remove(0);
            project.daemon.cli(&[decision, approval["id"].as_str().unwrap()]).await
        });
        assert_eq!(said.code, code, "{}", said.stderr);
        assert_has(said.stdout + &said.stderr, words);
    }
    assert_has(git(&project.daemon.path("remote"), &["branch"]), "towline/work-");
    assert_eq!(project.git(&["log", "--format=%s"]), "Start");
}

#[tokio::test]
#[ignore = "needs git"]
async fn what_cannot_start_is_refused_with_its_cause() {
    let project = Project::new("").await;
    for (args, cause) in [
        (&["x"][..], "repository"),
        (&["--repo", "app", "--base", "nowhere", "x"], "nowhere"),
        (&["--repo", "app", "--mode", "yolo", "x"], "can't be chosen"),
        (&["--repo", "app", "--budget", "inf", "x"], "US dollars"),
        (&["--repo", "app", "--attach", "missing.png", "x"], "could not attach missing.png"),
    ] {
        let refused = project.daemon.cli(&[&["task", "new"], args].concat()).await;
        assert_ne!(refused.code, 0);
        assert_has(refused.stderr, cause);
    }
    assert_eq!(project.daemon.get("/api/v1/tasks").await["items"], json!([]));
}
