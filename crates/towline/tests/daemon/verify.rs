//! `towline verify` on what each coding agent prints. In every sample a command prints "3 failed", a tool repeats
//! "7 echoed" from its input, and the model says "All 12 passed".

use serde_json::json;

use crate::fixture::{Daemon, Stage, assert_has};

const CLAUDE: &str = r#"{"type":"system","subtype":"init","session_id":"s"}
{"type":"assistant","message":{"content":[{"type":"tool_use","id":"a","name":"Bash","input":{"command":"make test"}}]},"session_id":"s"}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"a","content":"3 failed"}]},"session_id":"s"}
{"type":"assistant","message":{"content":[{"type":"tool_use","id":"b","name":"ToolSearch","input":{"query":"7 echoed"}}]},"session_id":"s"}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"b","content":[]}]},"session_id":"s","tool_use_result":{"matches":[],"query":"7 echoed"}}
{"type":"result","subtype":"success","result":"All 12 passed","session_id":"s"}
"#;

const CODEX: &str = r#"{"type":"thread.started","thread_id":"t"}
{"type":"turn.started"}
{"type":"item.completed","item":{"id":"a","type":"command_execution","command":"make test","aggregated_output":"3 failed"}}
{"type":"item.completed","item":{"id":"b","type":"command_execution","command":"echo 7 echoed","aggregated_output":"7 echoed\n"}}
{"type":"item.completed","item":{"id":"c","type":"mcp_tool_call","tool":"echo","arguments":{"text":"7 echoed"},"result":{"content":[{"type":"text","text":"7 echoed"}]}}}
{"type":"item.completed","item":{"id":"d","type":"agent_message","text":"All 12 passed"}}
{"type":"turn.completed","usage":{"input_tokens":3}}
"#;

const GEMINI: &str = r#"{"type":"init","timestamp":"t","session_id":"s","model":"m"}
{"type":"message","timestamp":"t","role":"user","content":"the prompt"}
{"type":"tool_use","timestamp":"t","tool_name":"run_shell_command","tool_id":"a","parameters":{"command":"make test"}}
{"type":"tool_result","timestamp":"t","tool_id":"a","status":"success","output":"3 failed"}
{"type":"tool_use","timestamp":"t","tool_name":"read_file","tool_id":"b","parameters":{"file_path":"7 echoed"}}
{"type":"tool_result","timestamp":"t","tool_id":"b","status":"error","error":{"message":"File not found: 7 echoed"}}
{"type":"message","timestamp":"t","role":"assistant","content":"All 12 ","delta":true}
{"type":"message","timestamp":"t","role":"assistant","content":"passed","delta":true}
{"type":"result","timestamp":"t","status":"success"}
"#;

const OPENCODE: &str = r#"{"type":"step_start","timestamp":1,"sessionID":"s","part":{"type":"step-start"}}
{"type":"tool_use","timestamp":1,"sessionID":"s","part":{"type":"tool","tool":"bash","state":{"input":{"command":"make test"},"output":"3 failed"}}}
{"type":"tool_use","timestamp":1,"sessionID":"s","part":{"type":"tool","tool":"bash","state":{"input":{"command":"echo 7 echoed"},"output":"7 echoed\n"}}}
{"type":"text","timestamp":1,"sessionID":"s","part":{"type":"text","text":"All 12 passed"}}
"#;

const EXIT_CODES: [(&str, i32); 4] = [("All 12 passed", 1), ("7 echoed", 1), ("3 failed", 0), ("the prompt", 2)];

async fn check(output: &str, command: &str) {
    let daemon = Daemon::start("").await;
    daemon.write("output", output);
    let id = daemon.run(command).await;
    daemon.ended(&id).await;
    for (text, code) in EXIT_CODES {
        assert_eq!(daemon.cli(&["verify", &id, text]).await.code, code, "{text}");
    }
    for (text, code) in EXIT_CODES {
        assert_eq!(daemon.cli(&["verify", "--transcript", "output", text]).await.code, code, "{text}");
    }
}

#[tokio::test]
async fn what_claude_s_tool_repeats_of_its_input_is_a_claim() {
    check(CLAUDE, "cat output").await;
}

#[tokio::test]
async fn codex_s_words_are_claims() {
    check(CODEX, "cat output").await;
}

#[tokio::test]
async fn gemini_s_words_are_claims_also_where_its_stderr_quotes_them() {
    check(GEMINI, "cat output; echo 'Error executing tool read_file: no 7 echoed' >&2").await;
}

#[tokio::test]
async fn opencode_s_words_are_claims() {
    check(OPENCODE, "cat output").await;
}

#[tokio::test]
async fn what_an_acp_agent_s_tool_repeats_of_its_input_is_a_claim() {
    let (_stage, daemon, mut agent, message, prompt) = Stage::turn("").await;
    for (command, printed) in [("make test", "3 failed"), ("echo 7 echoed", "7 echoed")] {
        let call =
            json!({"toolCallId": command, "title": "Shell", "kind": "execute", "rawInput": {"command": command}});
        agent.update("tool_call", call).await;
        let content = json!([{"type": "content", "content": {"type": "text", "text": printed}}]);
        agent.update("tool_call_update", json!({"toolCallId": command, "status": "in_progress"})).await;
        for status in ["in_progress", "completed"] {
            agent
                .update("tool_call_update", json!({"toolCallId": command, "status": status, "content": content}))
                .await;
        }
    }
    agent.end_turn(&prompt, "All 12 passed").await;
    daemon.message_in(&message, "done").await;
    for (text, code) in EXIT_CODES {
        assert_eq!(daemon.cli(&["verify", "dev", text]).await.code, code, "{text}");
    }
}

#[tokio::test]
async fn an_agent_s_plain_text_can_not_be_checked() {
    let daemon = Daemon::start("").await;
    daemon.write("codex", "echo All 12 passed");
    let id = daemon.run("sh ./codex exec 'run the tests'").await;
    daemon.ended(&id).await;
    let verified = daemon.cli(&["verify", &id, "All 12 passed"]).await;
    assert_eq!(verified.code, 3);
    assert_has(verified.stderr, "codex exec --json");
}
