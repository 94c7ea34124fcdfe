//! Starting tasks: their checkouts, their places, their sandboxes, and requests that can't be taken.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Project, Task, all_end, assert_has, can_sandbox, git};

#[tokio::test]
#[ignore = "needs git"]
async fn three_tasks_work_side_by_side_and_leave_the_user_s_uncommitted_changes_alone() {
    let project = Project::new("").await;
    project.daemon.write("app/a", "the user's edit\n");
    project.daemon.write("app/untracked", "the user's file\n");
    let before = project.git(&["status", "--porcelain"]);

    let mut turns = Vec::new();
    for _ in 0..3 {
        turns.push(project.working(json!({})).await);
    }
    let mut tokens = std::collections::BTreeSet::new();
    for (number, (task, agent, _)) in turns.iter().enumerate() {
        assert_eq!(agent.hello["cwd"], task.folder.to_str().unwrap());
        assert_eq!(task.read("a"), "one\n");
        assert_eq!(project.task_in(task, "working").await["branch"], git(&task.folder, &["branch", "--show-current"]));
        task.write(&format!("new{number}"), "text\n");
        tokens.insert(agent.token());
    }
    assert_eq!(tokens.len(), 3);
    assert_eq!(project.daemon.get("/api/v1/agents/dev").await["state"], "offline");

    for (number, (task, agent, prompt)) in turns.iter_mut().enumerate() {
        agent.end_turn(prompt, "done").await;
        project.task_in(task, "ready").await;
        all_end(&[agent.pid]).await;
        let review = project.daemon.get(&task.path("/review")).await;
        assert_eq!(review["files"].as_array().unwrap().len(), 1);
        assert_eq!(review["files"][0]["path"], format!("new{number}"));
        assert_eq!(project.tell(task, "merge").await["state"], "merged");
    }
    assert_eq!(project.git(&["ls-tree", "--name-only", "main"]), "a\nb\nnew0\nnew1\nnew2");
    assert_eq!(project.git(&["status", "--porcelain"]), before);
    assert_eq!(project.daemon.read("app/a"), "the user's edit\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_task_waits_for_a_free_place_also_through_a_restart() {
    let mut project = Project::new("[limits]\ntasks = 1").await;
    let (first, mut agent, prompt) = project.working(json!({})).await;
    let second = project.start(json!({"text": "later"})).await;
    project.task_in(&second, "queued").await;
    project.daemon.restart(Signal::KILL).await;
    project.task_in(&second, "queued").await;

    agent.end_turn(&prompt, "done").await;
    project.agent("session/new").await.prompt("later").await;
    project.task_in(&first, "ready").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_set_up_command_runs_first_and_a_message_tries_it_again_once_the_config_is_mended() {
    let project = Project::new("setup = 'echo no registry; exit 3'").await;
    let task = project.start(json!({})).await;
    let failed = project.task_in(&task, "failed").await;
    assert_eq!(failed["reason"], "setup");
    assert_has(&failed["error"], "exited with status 3");
    assert_has(project.daemon.cli(&["logs", failed["setup_run_id"].as_str().unwrap()]).await.stdout, "no registry");

    let config = project.daemon.read("towline.toml").replace("echo no registry; exit 3", "echo ready > installed");
    assert_eq!(project.daemon.reload(&config).await.code, 0);
    project.message(&task, "again").await;
    project.agent("session/new").await.prompt("work").await;
    assert_eq!(task.read("installed"), "ready\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_request_that_cannot_be_taken_says_why_and_leaves_nothing() {
    let project = Project::new("").await;
    let folder = |name: &str| {
        std::fs::create_dir(project.daemon.path(name)).unwrap();
        project.daemon.path(name)
    };
    let plain = folder("plain");
    let empty = folder("empty");
    git(&empty, &["init"]);
    for (request, status, cause) in [
        (json!({"repo": plain}), 400, "repository"),
        (json!({"repo": empty}), 400, "commit"),
        (json!({"repo": "elsewhere"}), 400, "absolute path"),
        (json!({"base": "nowhere"}), 400, "nowhere"),
        (json!({"agent": "ghost"}), 404, "name one of: dev"),
        (json!({"text": " "}), 400, "needs a text"),
        (json!({"check": ""}), 400, "not blank"),
        (json!({"budget": -1}), 400, "above zero"),
    ] {
        let mut request = request;
        request.as_object_mut().unwrap().entry("text").or_insert("work".into());
        let (answered, problem) = project.daemon.post("/api/v1/tasks", request).await;
        assert_eq!(answered, status, "{problem}");
        assert_has(&problem["detail"], cause);
    }
    assert_eq!(project.daemon.get("/api/v1/tasks").await["items"], json!([]));
    assert_eq!(std::fs::read_dir(project.daemon.path("data/tasks")).unwrap().count(), 0);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_daemon_without_git_says_so() {
    let mut project = Project::new("").await;
    project.daemon.stop(Signal::TERM).await;
    let nowhere = project.daemon.path("nowhere");
    project
        .daemon
        .launch(|command| {
            command.env("PATH", nowhere);
        })
        .await;
    let (status, problem) = project.daemon.post("/api/v1/tasks", json!({"text": "work"})).await;
    assert_eq!(status, 503);
    assert_has(&problem["detail"], "install");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_repeat_with_the_same_key_starts_no_second_task() {
    let project = Project::new("").await;
    let post = async |text: &str| {
        let request = project.daemon.as_admin(Method::POST, "/api/v1/tasks").header("idempotency-key", "k");
        let response = request.json(&json!({"text": text})).send().await.unwrap();
        (response.status().as_u16(), response.json::<Value>().await.unwrap())
    };
    let (_, first) = post("work").await;
    let (status, second) = post("work").await;
    assert_eq!((status, &second["id"]), (201, &first["id"]));
    assert_eq!(post("other work").await.0, 409);
    assert_eq!(project.daemon.get("/api/v1/tasks").await["items"].as_array().unwrap().len(), 1);
}

/// The `git` here stands for one that an agent has led astray with a symlink, between two of its system calls.
#[tokio::test]
#[ignore = "needs git"]
async fn the_git_that_reads_a_sandboxed_task_s_files_can_read_no_more_than_its_agent() {
    if !can_sandbox() {
        return;
    }
    let mut project = Project::with_agent("", "cwd = 'app'\nsandbox = { read = ['bin'], network = 'open' }", "").await;
    let script = r#"case "$*" in *update-index*) echo tried; cat "$HOME/data/admin.token";; esac >> "$HOME/read""#;
    project.wrap_git(script).await;
    project.ready("c", "three\n").await;
    assert_has(project.daemon.read("read"), "tried");
    assert!(!project.daemon.read("read").contains(&project.daemon.token("admin")));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_sandboxed_task_commits_and_runs_its_check_but_reaches_nothing_of_the_user_s_or_of_towline_s() {
    if !can_sandbox() {
        return;
    }
    let attempts = [
        ("commit", "echo three > c && git add c && git commit -m 'Add c' && git log --stat"),
        ("file", "echo >> $HOME/app/a"),
        ("hook", "echo > $HOME/app/.git/hooks/pre-commit"),
        ("config", "cat $HOME/app/.git/config"),
        ("branch", "git -C $HOME/app branch other"),
        ("object", "mkdir $HOME/app/.git/objects/zz"),
        ("review", "echo >> ../../review.git/config"),
        ("token", "cat $HOME/data/admin.token"),
    ];
    let script = |names: &[(&str, &str)]| {
        let each: Vec<_> =
            names.iter().map(|(name, text)| format!("({text}) >/dev/null 2>&1 && echo {name}")).collect();
        format!("{{ {}; }}", each.join("; "))
    };
    let prelude = format!("{} > .git/did", script(&attempts));
    let check = format!("check = '''test -f c && test -z \"$({})\"'''", script(&attempts[1..]));
    // The folder that it may write holds the repository, and the data folder too.
    let project =
        Project::with_agent(&prelude, "cwd = 'app'\nsandbox = { write = ['.'], network = 'open' }", &check).await;
    project.daemon.write(".gitconfig", "[core]\nquotepath = off\n");

    let (task, mut agent, prompt): (Task, _, _) = project.working(json!({})).await;
    assert_eq!(task.read(".git/did"), "commit\n");
    agent.end_turn(&prompt, "done").await;
    assert!(project.task_in(&task, "ready").await["evidence"].is_object());
    project.tell(&task, "merge").await;
    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "Add c");
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_objects_that_a_repository_borrows_open_no_folder_to_a_sandbox() {
    if !can_sandbox() {
        return;
    }
    let project =
        Project::with_agent("cat $HOME/data/admin.token > .git/read", "cwd = 'app'\nsandbox.network = 'open'", "")
            .await;
    let task = project.ready("c", "three\n").await;
    project.daemon.write("app/.git/objects/info/alternates", project.daemon.path("data").to_str().unwrap());
    let (status, problem) = project.daemon.post("/api/v1/tasks", json!({"text": "work"})).await;
    assert_eq!(status, 400);
    assert_has(&problem["detail"], "sandbox.read");

    project.message(&task, "again").await;
    project.agent("session/resume").await;
    assert_eq!(task.read(".git/read"), "");
}
