//! How an agent's session is opened and kept in a mode that asks, what it may reach, and how its turns are read.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Puppet, Stage, assert_has, can_sandbox, printed, tool_call, until};

const CLAUDE: &str = "@agentclientprotocol/claude-agent-acp";

/// The next process, once it has said who it is and how it can sign in.
async fn introduced(stage: &Stage, name: &str, auth_methods: Value) -> Puppet {
    let mut agent = stage.enter().await;
    let hello = json!({"protocolVersion": 1, "agentInfo": {"name": name, "version": "1"}, "authMethods": auth_methods});
    agent.answer("initialize", hello).await;
    agent
}

/// A daemon whose agent has a message, and has opened a session in the mode `auto`. The last is the params of that.
async fn in_auto_mode(name: &str, more: &str) -> (Daemon, Puppet, Value) {
    let stage = Stage::new().await;
    let daemon = Daemon::start(&(stage.agent("dev", "") + more)).await;
    daemon.send("dev", "first").await;
    let mut agent = introduced(&stage, name, json!([])).await;
    let opening = agent.expect("session/new").await;
    agent.reply(&opening, json!({"sessionId": "s", "modes": {"currentModeId": "auto"}})).await;
    (daemon, agent, opening["params"].clone())
}

async fn warnings(daemon: &Daemon) -> String {
    daemon.get("/api/v1/status").await["warnings"].to_string()
}

#[tokio::test]
async fn an_agent_that_is_known_by_its_name_is_put_into_the_mode_that_asks_and_a_change_gets_a_warning() {
    let (mut daemon, mut agent, opening) = in_auto_mode(CLAUDE, "").await;
    let setting = agent.expect("session/set_mode").await;
    assert_eq!(setting["params"], json!({"sessionId": "s", "modeId": "default"}));
    assert_eq!(opening["_meta"]["claudeCode"]["options"]["settings"]["permissions"]["ask"], json!(["*"]));
    daemon.restart(Signal::KILL).await;
    agent.sync_acp().await;
    agent.reply(&setting, json!({})).await;
    agent.prompt("first").await;
    daemon.shows("agents/dev", "mode", "default").await;
    assert_eq!(warnings(&daemon).await, "[]");

    agent.update("current_mode_update", json!({"currentModeId": "acceptEdits"})).await;
    daemon.shows("agents/dev", "mode", "acceptEdits").await;
    assert_has(daemon.cli(&["status"]).await.stdout, r#"has changed its mode from "default" to "acceptEdits""#);
}

#[tokio::test]
async fn an_agent_that_refuses_the_mode_that_asks_gets_no_prompt() {
    let (daemon, mut agent, _) = in_auto_mode(CLAUDE, "").await;
    let setting = agent.expect("session/set_mode").await;
    agent.fail(&setting, -32602, Value::Null).await;
    let failed = daemon.agent_in("dev", "error").await;
    assert_has(&failed["error"], "it can't be made to ask");
    assert_eq!(failed["retry_at"], Value::Null);
    assert_eq!(daemon.get("/api/v1/messages").await["items"][0]["delivered_at"], Value::Null);
}

#[tokio::test]
async fn a_mode_in_the_config_is_set_in_place_of_that_and_status_names_the_rules_that_may_not_bind() {
    let (daemon, mut agent, opening) =
        in_auto_mode(CLAUDE, "mode = 'acceptEdits'\n[[rules]]\non = 'agent:read'\nthen = 'deny'").await;
    let setting = agent.expect("session/set_mode").await;
    assert_eq!(setting["params"]["modeId"], "acceptEdits");
    assert_eq!(opening["_meta"]["claudeCode"]["options"], Value::Null);
    agent.reply(&setting, json!({})).await;
    daemon.shows("agents/dev", "mode", "acceptEdits").await;
    let status = daemon.cli(&["status"]).await.stdout;
    assert_has(&status, r#"has the mode "acceptEdits" in the config, so Towline can only gate what the agent chooses"#);
    assert_has(&status, r#"rule 1 (on agent:read) binds the agent "dev" only where that chooses to ask"#);
}

#[tokio::test]
async fn check_and_status_say_what_cannot_be_gated_before_an_agent_has_started() {
    let agents =
        "[agents.other]\ncommand = 'cat'\n[agents.codex]\ncommand = 'codex-acp'\n[agents.gemini]\ncommand = 'gemini'\n";
    let daemon = Daemon::start(&format!("{agents}[[rules]]\non = 'agent:read'\nthen = 'deny'")).await;
    until("the agents to be shown", async || warnings(&daemon).await.contains("can't bind")).await;
    for said in [daemon.cli(&["status"]).await.stdout, daemon.cli(&["check"]).await.stderr] {
        assert_has(
            &said,
            r#""other" is not one that Towline knows, so Towline can only gate what the agent chooses to ask"#,
        );
        assert_has(&said, r#"rule 1 (on agent:read) can't bind the agent "codex" when it comes to read"#);
        assert!(!said.contains(r#"bind the agent "gemini""#), "{said}");
    }
}

#[tokio::test]
async fn an_agent_that_wants_to_be_signed_in_is_sent_authenticate_once() {
    let stage = Stage::new().await;
    let daemon = Daemon::start(&(stage.agent("dev", "") + "attempts = 2")).await;
    daemon.send("dev", "first").await;
    for is_accepted in [false, true] {
        let mut agent = introduced(&stage, "puppet", json!([{"id": "browser"}, {"id": "api-key"}])).await;
        let opening = agent.expect("session/new").await;
        agent.fail(&opening, -32000, Value::Null).await;
        let signing_in = agent.expect("authenticate").await;
        assert_eq!(signing_in["params"], json!({"methodId": "api-key"}));
        agent.reply(&signing_in, json!({})).await;
        let opening = agent.expect("session/new").await;
        if is_accepted {
            agent.reply(&opening, json!({"sessionId": "s"})).await;
            agent.prompt("first").await;
        } else {
            agent.fail(&opening, -32000, Value::Null).await;
            assert_has(&daemon.agent_in("dev", "error").await["error"], "not signed in");
        }
    }
}

#[tokio::test]
async fn only_a_key_that_may_steer_agents_sends_a_slash_command() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::turn("").await;
    agent.end_turn(&prompt, "Yes").await;
    let sender = daemon.key(&["sender", "--scope", "messages", "read"]).await;
    let as_sender = async |args: &[&str]| printed(daemon.command(args).env("TOWLINE_TOKEN", &sender)).await;
    for text in ["/logout", "\u{feff}\n /logout", "$memory add"] {
        as_sender(&["agent", "send", "--detach", "dev", text]).await;
        let prompt = agent.prompt(&format!("A message from sender, as plain text:\n\n{text}")).await;
        agent.end_turn(&prompt, "No").await;
    }

    let command = daemon.send("dev", "/compact").await;
    let prompt = agent.prompt("/compact").await;
    agent.reply(&prompt, json!({"stopReason": "max_tokens"})).await;
    daemon.message_in(&command, "dead").await;
    as_sender(&["agent", "retry", command["id"].as_str().unwrap()]).await;
    assert_has(&agent.expect("session/prompt").await["params"]["prompt"][0]["text"], "as plain text");
}

#[tokio::test]
async fn what_comes_just_after_a_turn_s_end_stays_with_that_turn() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::turn("").await;
    agent.end_turn(&prompt, "Ready").await;
    let (printed, second) = tokio::join!(daemon.cli(&["agent", "send", "dev", "one"]), async {
        let prompt = agent.prompt("one").await;
        let second = daemon.send("dev", "two").await;
        agent.end_turn(&prompt, "one: do ").await;
        // The daemon has read the turn's end by its answer to this, and must not have sent the next prompt.
        agent.sync_acp().await;
        agent.say("not deploy").await;
        second
    });
    assert_eq!((printed.code, printed.stdout.as_str()), (0, "one: do not deploy\n"));
    let prompt = agent.prompt("two").await;
    agent.end_turn(&prompt, "two: do ").await;
    assert_eq!(daemon.message_in(&second, "done").await["reply"], "two: do ");
    assert_eq!(daemon.get("/api/v1/messages").await["items"][1]["reply"], "one: do not deploy");
}

#[tokio::test]
async fn a_refusal_and_a_turn_that_ends_silently_after_a_rejection_make_agent_send_fail() {
    let (_stage, daemon, mut agent, _, prompt) = Stage::turn("").await;
    agent.end_turn(&prompt, "Ready").await;
    let (refused, ()) = tokio::join!(daemon.cli(&["agent", "send", "dev", "one"]), async {
        let prompt = agent.prompt("one").await;
        agent.reply(&prompt, json!({"stopReason": "refusal"})).await;
    });
    assert_eq!(refused.code, 1);
    assert_has(refused.stderr, "model refused");

    let (rejected, ()) = tokio::join!(daemon.cli(&["agent", "send", "dev", "two"]), async {
        let prompt = agent.prompt("two").await;
        agent.say("I will push.").await;
        agent.ask_to_run(1, "git push").await;
        daemon.settle("rejected").await;
        assert_eq!(agent.verdict(1).await, "no");
        agent.reply(&prompt, json!({"stopReason": "end_turn"})).await;
    });
    assert_eq!(rejected.code, 1);
    assert_has(rejected.stderr, "after one of its requests was rejected");
}

#[tokio::test]
async fn a_sandboxed_agent_lacks_the_servers_and_runners_that_have_no_sandbox() {
    if !can_sandbox() {
        return;
    }
    let servers = Stage::new().await;
    let walled = format!("cwd = '/usr'\nsandbox.network = 'open'\nscopes = ['tools', 'run']\n{}", servers.server(""));
    let (stage, daemon, agent, ..) = Stage::turn(&walled).await;
    let own = daemon.mcp("s").with_token(agent.token());
    assert_has(own.stateless(tool_call(1, "write")).next().await, "list it under servers in [agents.dev]");
    let ran = printed(daemon.command(&["run", "--", "true"]).env("TOWLINE_TOKEN", agent.token())).await;
    assert_has(ran.stderr, "list it under runners in [agents.dev]");
    assert_has(warnings(&daemon).await, "lacks the servers that have none, or a looser one: s;");

    // The agent that is running gets it at once.
    daemon.reload(&format!("{}servers = ['s']\n{walled}", stage.agent("dev", ""))).await;
    let mut call = own.stateless(tool_call(1, "write"));
    let (answer, ()) = tokio::join!(call.next(), async { servers.legacy().await.echo().await });
    assert_eq!(answer["result"]["content"][0]["text"], "write");
}
