//! The hooks for agents that are started by hand.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Printed, assert_has, printed};

const PUSH_ASKS: &str = include_str!("../../../../examples/claude-code/towline.toml");

async fn hook_in(daemon: &Daemon, cwd: &str, tool: &str, input: Value, args: &[&str]) -> Printed {
    let event = json!({"session_id": "s", "cwd": cwd, "tool_name": tool, "tool_input": input, "tool_use_id": "t"});
    fs::write(daemon.path("event"), event.to_string()).unwrap();
    let mut command = daemon.command(&[&["hook", "claude"], args].concat());
    // Claude Code's environment says nothing of where the config is.
    command.env_remove("TOWLINE_CONFIG").stdin(fs::File::open(daemon.path("event")).unwrap());
    printed(&mut command).await
}

async fn hook(daemon: &Daemon, command: &str, args: &[&str]) -> Printed {
    hook_in(daemon, "/app", "Bash", json!({"command": command}), args).await
}

fn verdict(printed: Printed) -> Value {
    assert_eq!(printed.code, 0);
    serde_json::from_str::<Value>(&printed.stdout).unwrap()["hookSpecificOutput"].take()
}

#[tokio::test]
async fn the_example_holds_every_git_push_and_the_hook_denies_when_in_doubt() {
    assert_has(include_str!("../../../../examples/claude-code/settings.json"), "towline hook claude");
    let daemon = Daemon::start(&format!(
        "{}\n[approvals]\nhold = '20ms'",
        include_str!("../../../../examples/claude-code/towline.toml")
    ))
    .await;
    let silent = hook(&daemon, "git status", &[]).await;
    assert_eq!((silent.code, silent.stdout.as_str()), (0, ""));
    for (command, status, decision) in [
        ("git push", "approved", "allow"),
        ("git push", "rejected", "deny"),
        ("make &&\ngit -C app push -f", "approved", "allow"),
    ] {
        let (answer, approval) = tokio::join!(hook(&daemon, command, &[]), daemon.settle(status));
        assert_eq!(
            (&verdict(answer)["permissionDecision"], &approval["arguments"]),
            (&json!(decision), &json!({"command": command, "cwd": "/app"}))
        );
    }
    let edit = json!({"status": "modified", "arguments": {"command": "git push origin topic", "cwd": "/app"}});
    let (answer, _) = tokio::join!(hook(&daemon, "git push origin main", &[]), daemon.settle(edit));
    assert_eq!(verdict(answer)["updatedInput"], json!({"command": "git push origin topic"}));

    assert_eq!(verdict(hook(&daemon, "git push", &["--wait", "100ms"]).await)["permissionDecision"], "deny");
    let mut misdirected = daemon.command(&["hook", "claude"]);
    misdirected.env("TOWLINE_URL", "http://").stdin(fs::File::open(daemon.path("event")).unwrap());
    assert_eq!(verdict(printed(&mut misdirected).await)["permissionDecision"], "deny");
}

#[tokio::test]
async fn a_rule_about_bash_holds_claude_s_other_tools_for_shell_text_too() {
    let daemon = Daemon::start(PUSH_ASKS).await;
    let monitoring = hook_in(&daemon, "/app", "Monitor", json!({"command": "git push", "description": "Watch"}), &[]);
    let (answer, approval) = tokio::join!(monitoring, daemon.settle("rejected"));
    assert_eq!(verdict(answer)["permissionDecision"], "deny");
    assert_eq!(approval["action"], "hook:Monitor");
    let without_command = hook_in(&daemon, "/app", "Monitor", json!({"ws": {"url": "ws://localhost"}}), &[]).await;
    assert_eq!(without_command.stdout, "");
}

#[tokio::test]
async fn a_grant_through_the_hook_is_bound_to_its_project() {
    let daemon = Daemon::start("[[rules]]\non = 'hook:Edit'\nthen = 'ask'").await;
    let edit = async |cwd, file| hook_in(&daemon, cwd, "Edit", json!({"file_path": file}), &[]).await;
    tokio::join!(edit("/app", "a"), daemon.settle(json!({"status": "approved", "allow_for": 3600})));
    assert_has(&verdict(edit("/app", "b").await)["permissionDecisionReason"], "by a grant");

    let (elsewhere, _) = tokio::join!(edit("/other", "b"), daemon.settle("rejected"));
    assert_eq!(verdict(elsewhere)["permissionDecision"], "deny");
    assert_has(daemon.cli(&["grants"]).await.stdout, "with any arguments, for work in /app, where rule 1 would ask");
}

#[tokio::test]
async fn with_no_daemon_the_hook_denies_what_a_rule_holds_and_is_silent_on_the_rest() {
    let others = "[[rules]]\non = 'hook:${FORBIDDEN}'\nthen = 'deny'\n[[rules]]\non = 'hook:Glob'\nthen = 'allow'\n";
    // The hook has none of the daemon's variables.
    let server = "[servers.s]\ncommand = 'true'\nenv = { TOKEN = '${DAEMON_ONLY}' }";
    let mut daemon = Daemon::prepare(&format!("{PUSH_ASKS}\n{others}{server}"));
    daemon.launch(|serve| _ = serve.env("DAEMON_ONLY", "1").env("FORBIDDEN", "WebFetch")).await;
    daemon.stop(Signal::KILL).await;

    for tool in ["Read", "Glob", "Bash"] {
        let silent = hook_in(&daemon, "/app", tool, json!({"command": "git status"}), &[]).await;
        assert_eq!((silent.code, silent.stdout.as_str()), (0, ""), "{tool}");
    }
    let held = verdict(hook(&daemon, "git push", &[]).await);
    assert_eq!(held["permissionDecision"], "deny");
    assert_has(&held["permissionDecisionReason"], "Towline is not running");
    assert_eq!(verdict(hook_in(&daemon, "/app", "WebFetch", json!({}), &[]).await)["permissionDecision"], "deny");

    daemon.write("towline.toml", "[[rules]]\non = ");
    assert_has(&verdict(hook(&daemon, "ls", &[]).await)["permissionDecisionReason"], "its rules can't be read");
}

#[tokio::test]
async fn each_agent_gets_a_denial_in_its_own_form_for_an_event_that_can_t_be_read() {
    let daemon = Daemon::prepare("");
    for (agent, pointer) in [("codex", "/hookSpecificOutput/permissionDecision"), ("gemini", "/decision")] {
        let answer: Value = serde_json::from_str(&daemon.cli(&["hook", agent]).await.stdout).unwrap();
        assert_eq!(answer.pointer(pointer), Some(&json!("deny")), "{agent}");
    }
}

#[tokio::test]
async fn a_folder_that_gemini_s_model_makes_up_is_not_taken_for_the_session_s() {
    let daemon = Daemon::start("[[rules]]\non = 'hook:*'\nthen = 'ask'").await;
    let input = json!({"file_path": "a", "cwd": "/elsewhere"});
    daemon.write("event", &json!({"cwd": "/app", "tool_name": "read_file", "tool_input": input}).to_string());
    let mut command = daemon.command(&["hook", "gemini"]);
    command.stdin(fs::File::open(daemon.path("event")).unwrap());
    let (_, approval) = tokio::join!(printed(&mut command), daemon.settle("rejected"));
    assert_eq!(approval["arguments"], json!({"file_path": "a", "cwd": "/app"}));
}
