//! Which variables a program inherits, and which a request may set.

use serde_json::json;

use crate::fixture::{Daemon, Stage, assert_has, can_sandbox};

async fn environment_of(daemon: &Daemon, runner: &str) -> String {
    let id = daemon.run(json!({"runner": runner, "command": "env"})).await;
    String::from_utf8(daemon.output(&id, "follow=true").await).unwrap()
}

#[tokio::test]
async fn a_variable_that_the_config_names_goes_only_where_it_is_named_or_listed() {
    let stage = Stage::new().await;
    let config = r#"
        mcp_config = 'client/.mcp.json'
        [servers.off]
        enabled = false
        command = 'true'
        args = ['${OF_DISABLED}']
        [runners.own]
        env = { GIVEN = '${OF_RUNNER}', WHERE = '${HOME}' }
        [runners.listing]
        inherit_env = ['PATH', 'OF_RUNNER']
    "#;
    let config = format!("{config}\n{}{}", stage.agent("dev", "env > agent.env"), stage.server("env > server.env"));
    let mut daemon = Daemon::prepare(&config);
    daemon.write("client/.mcp.json", r#"{"mcpServers": {"c": {"command": "true", "args": ["${OF_CLIENT}"]}}}"#);
    let secrets = ["OF_DISABLED", "OF_RUNNER", "OF_CLIENT"].map(|name| (name, "hunter2"));
    daemon.launch(|serve| _ = serve.envs(secrets).env("UNNAMED", "free").env("OF_LATER", "later")).await;

    daemon.send("dev", "Start").await;
    let _agent = stage.acp().await;
    let _opening = daemon.mcp("s").open("2025-11-25");
    let _server = stage.legacy().await;
    for env in [daemon.read("agent.env"), daemon.read("server.env"), environment_of(&daemon, "default").await] {
        assert!(!env.contains("hunter2") && env.contains("UNNAMED=free") && env.contains("HOME="), "{env}");
    }
    assert_has(environment_of(&daemon, "own").await, "GIVEN=hunter2");
    assert_has(environment_of(&daemon, "listing").await, "OF_RUNNER=hunter2");

    let reloaded = daemon.reload(&format!("{config}\n[runners.later]\nenv = {{ A = '${{OF_LATER}}' }}")).await;
    assert_eq!(reloaded.code, 0);
    assert!(!environment_of(&daemon, "default").await.contains("OF_LATER"));
    assert_eq!(daemon.get("/api/v1/servers/s").await["state"], "ready");
}

#[tokio::test]
async fn a_sandboxed_program_inherits_only_ordinary_variables() {
    if !can_sandbox() {
        return;
    }
    let mut daemon = Daemon::prepare("[runners.walled]\ncwd = '/usr'\nsandbox = {}");
    daemon.launch(|serve| _ = serve.env("AWS_SECRET_ACCESS_KEY", "hunter2").env("LC_TIME", "C")).await;
    let env = environment_of(&daemon, "walled").await;
    assert!(!env.contains("hunter2") && env.contains("PATH=") && env.contains("LC_TIME=C"), "{env}");
}

#[tokio::test]
async fn a_request_cannot_steer_a_runner_s_own_program_with_a_variable() {
    let config = r#"
        [runners.wall]
        command = 'sh'
        args = ['-c', 'echo "$LISTED $0"']
        request_env = ['LISTED']
        [runners.shell]
        env = { STAGE = 'test' }
    "#;
    let daemon = Daemon::start(config).await;
    let refused =
        [("wall", "DOCKER_HOST"), ("wall", "PATH"), ("shell", "PATH"), ("shell", "LD_PRELOAD"), ("shell", "STAGE")];
    for (runner, variable) in refused {
        let (status, problem) =
            daemon.post("/api/v1/runs", json!({"runner": runner, "command": "true", "env": {variable: "x"}})).await;
        assert_eq!(status, 400, "{runner} {variable}");
        assert_has(&problem["detail"], &format!("request_env in [runners.{runner}]"));
    }
    let taken = [("wall", "LISTED", "x"), ("shell", "OTHER", "echo $OTHER x"), ("default", "PATH", "echo $PATH x")];
    for (runner, variable, command) in taken {
        let id = daemon.run(json!({"runner": runner, "command": command, "env": {variable: "v"}})).await;
        assert_eq!(daemon.output(&id, "follow=true").await, b"v x\n", "{runner}");
    }
}

#[tokio::test]
async fn a_runner_and_an_agent_get_the_variables_in_their_env_file() {
    let stage = Stage::new().await;
    let agent = stage.agent("dev", "echo $FLAG $PORT > seen;");
    let keys = "env_file = 'own.env'\nenv.PORT = 'two'\n";
    let daemon = Daemon::prepare(&format!("{agent}{keys}[runners.default]\n{keys}"));
    daemon.write("own.env", "FLAG=blue\nPORT=one\n");
    let daemon = daemon.launched().await;
    assert_eq!(daemon.cli(&["run", "-n", "echo $FLAG $PORT"]).await.stdout, "blue two\n");
    tokio::join!(daemon.tell("start"), stage.acp());
    assert_eq!(daemon.read("seen"), "blue two\n");
}
