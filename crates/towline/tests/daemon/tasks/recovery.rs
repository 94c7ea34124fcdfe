//! A task goes on when the daemon is killed, and when everything is.

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{Project, all_end, process, signal};

/// Kills the daemon, and then a process with its keeper, as a power cut would.
async fn cut_power(project: &mut Project, pid: u32) {
    let (_, keeper) = process(pid).unwrap();
    project.daemon.stop(Signal::KILL).await;
    signal(keeper, Signal::KILL);
    rustix::process::kill_process_group(rustix::process::Pid::from_raw(pid.cast_signed()).unwrap(), Signal::KILL).ok();
    all_end(&[keeper, pid]).await;
    project.daemon.launch(|_| {}).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_turn_and_a_check_go_on_through_restarts_of_the_daemon_and_the_check_runs_once() {
    let check = "check = 'echo $$ >> $HOME/checking; until test -f $HOME/go; do sleep 0.02; done'";
    let mut project = Project::new(check).await;
    let (task, mut agent, prompt) = project.working(json!({})).await;
    project.daemon.restart(Signal::KILL).await;
    task.write("c", "three\n");
    agent.end_turn(&prompt, "done").await;
    project.daemon.pids("checking", 1).await;
    project.daemon.stop(Signal::KILL).await;
    project.daemon.write("go", "");
    project.daemon.launch(|_| {}).await;
    project.task_in(&task, "ready").await;
    assert_eq!(project.daemon.pids("checking", 1).await.len(), 1);
    all_end(&[agent.pid]).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn after_a_power_cut_the_agent_is_told_to_go_on_in_its_conversation() {
    let mut project = Project::new("").await;
    let (task, mut agent, _) = project.working(json!({})).await;
    agent.say("half of it").await;
    agent.sync_acp().await;
    cut_power(&mut project, agent.pid).await;

    let mut agent = project.agent("session/resume").await;
    assert_eq!(agent.hello["sessionId"], "s");
    let prompt = agent.prompt_with("go on with the task").await;
    agent.end_turn(&prompt, "done").await;
    project.task_in(&task, "ready").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_check_that_was_lost_runs_again() {
    let mut project =
        Project::new("check = 'test -f $HOME/checking || { echo $$ > $HOME/checking; exec sleep 100; }'").await;
    let (task, mut agent, prompt) = project.working(json!({})).await;
    agent.end_turn(&prompt, "done").await;
    let check = project.daemon.pids("checking", 1).await[0];
    cut_power(&mut project, check).await;
    assert_eq!(project.task_in(&task, "ready").await["agent_status"]["turns"]["done"], 1);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_conversation_that_cannot_be_resumed_fails_the_task_and_its_message_waits_for_a_reset() {
    let project = Project::new("").await;
    let task = project.ready("c", "three\n").await;
    let message = project.message(&task, "commit what you did").await;
    let mut agent = project.stage.enter().await;
    let capabilities = json!({"sessionCapabilities": {"resume": {}}});
    agent.answer("initialize", json!({"protocolVersion": 1, "agentCapabilities": capabilities})).await;
    let resuming = agent.expect("session/resume").await;
    agent.fail(&resuming, -32002, json!(null)).await;
    crate::fixture::assert_has(&project.task_in(&task, "failed").await["error"], "towline task reset");
    project.daemon.message_in(&message, "queued").await;

    project.tell(&task, "reset").await;
    project.agent("session/new").await.prompt("commit what you did").await;
}

/// The daemon's `git` is a script that kills the daemon just before its call of the given number, and then makes that call.
#[tokio::test]
#[ignore = "needs git"]
async fn a_daemon_that_is_killed_at_any_call_of_git_in_a_merge_loses_nothing_and_merges_at_most_once() {
    let mut project = Project::new("").await;
    let script = r#"if read left < "$0.left"; then
        echo $((left - 1)) > "$0.left"
        if [ "$left" = 0 ]; then kill -9 $(cat "$0.daemon"); fi
    fi 2> /dev/null"#;
    project.wrap_git(script).await;
    project.daemon.write("app/a", "not committed\n");

    // A step of thirteen keeps this quick.
    for calls in (0..).step_by(13) {
        let name = format!("file{calls}");
        let task = project.ready(&name, "text\n").await;
        project.commit("b", &name);
        project.daemon.write("bin/git.daemon", &project.daemon.pid().to_string());
        project.daemon.write("bin/git.left", &format!("{calls}\n"));
        let was_answered = project.daemon.as_admin(reqwest::Method::POST, &task.path("/merge")).send().await.is_ok();
        std::fs::remove_file(project.daemon.path("bin/git.left")).unwrap();
        if !was_answered {
            project.daemon.exit().await;
            project.launch_with_wrapped_git().await;
            assert!([200, 202].contains(&project.step(&task, "merge").await.0));
        }
        project.task_in(&task, "merged").await;
        assert_eq!(project.git(&["log", "-2", "--format=%s"]), "work\nMeanwhile");
        assert_eq!(project.git(&["status", "--porcelain"]), " M a");
        assert_eq!(project.daemon.read(&format!("app/{name}")), "text\n");
        if was_answered {
            assert!(calls > 14, "the merge made only {calls} calls");
            break;
        }
    }
}
