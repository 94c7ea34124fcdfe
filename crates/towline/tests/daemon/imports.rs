//! A server from a client's config gets no more than that client gave it. The daemon's folder is also the home folder.

use serde_json::{Value, json};

use crate::fixture::{Daemon, assert_has, request};

/// Writes down where and how it was started, and offers four tools.
const SERVER: &str = r#"
{ echo "cwd=$PWD"; echo "args=$*"; env; } > "$HOME/started"
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
  tools=$(printf '{"name":"%s","inputSchema":{"type":"object"}},' read write_file drop.table push)
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) result="{\"tools\":[${tools%,}]}" ;;
    *) result='{}' ;;
  esac
  [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done
"#;

fn prepare() -> Daemon {
    let daemon = Daemon::prepare("");
    daemon.write("server.sh", SERVER);
    daemon.write("app/README", "");
    daemon
}

fn server(daemon: &Daemon, argument: &str) -> Value {
    json!({"command": "sh", "args": [daemon.path("server.sh"), argument]})
}

fn write_servers(daemon: &Daemon, file: &str, names: &[&str]) {
    let servers: Value = names.iter().map(|name| (*name, server(daemon, "-"))).collect();
    daemon.write(file, &json!({"mcpServers": servers}).to_string());
}

/// Imports, and returns the warnings.
async fn import(daemon: &Daemon, args: &[&str]) -> String {
    let imported = daemon.cli(&[&["import"], args].concat()).await;
    assert_eq!(imported.code, 0, "{}", imported.stderr);
    imported.stderr
}

/// Each tool that a client is offered, as `SERVER/TOOL`.
async fn offered(daemon: &Daemon) -> Vec<String> {
    let mut offered = Vec::new();
    for server in daemon.get("/api/v1/servers").await["items"].as_array().unwrap() {
        let name = server["name"].as_str().unwrap();
        let request = request(1, "tools/list", json!({}));
        let list = daemon.mcp(name).stateless(request).next().await;
        for tool in list["result"]["tools"].as_array().unwrap() {
            offered.push(format!("{name}/{}", tool["name"].as_str().unwrap()));
        }
    }
    offered
}

#[tokio::test]
async fn a_user_level_server_that_needs_a_project_is_disabled_until_one_is_named() {
    for argument in ["${workspaceFolder}", ".", "--root=./src", "${PWD}"] {
        let daemon = prepare();
        daemon.write(".cursor/mcp.json", &json!({"mcpServers": {"files": server(&daemon, argument)}}).to_string());
        assert_has(import(&daemon, &[".cursor/mcp.json"]).await, "--workspace");
        let daemon = daemon.launched().await;
        assert_eq!(offered(&daemon).await, [""; 0]);

        import(&daemon, &[".cursor/mcp.json", "--workspace", "app"]).await;
        assert_has(daemon.cli(&["reload"]).await.stdout, "Added: files.");
        assert_eq!(offered(&daemon).await.len(), 4);
        let app = daemon.path("app").canonicalize().unwrap().display().to_string();
        let given = if argument.starts_with('$') { &app } else { argument };
        assert_has(daemon.read("started"), &format!("cwd={app}\nargs={given}\n"));
    }
}

#[tokio::test]
async fn a_disabled_server_s_table_that_was_edited_is_not_overwritten() {
    let daemon = prepare();
    daemon.write(".cursor/mcp.json", &json!({"mcpServers": {"files": server(&daemon, ".")}}).to_string());
    import(&daemon, &[".cursor/mcp.json"]).await;
    let edited = daemon.read("towline.toml") + "exclude = ['push']\n";
    daemon.write("towline.toml", &edited);
    assert_has(import(&daemon, &[".cursor/mcp.json", "--workspace", "app"]).await, "stays disabled");
    assert_eq!(daemon.read("towline.toml"), edited);
}

#[tokio::test]
async fn a_server_that_was_imported_before_its_client_forbade_it_gets_a_warning() {
    let daemon = prepare();
    write_servers(&daemon, "app/.mcp.json", &["a"]);
    import(&daemon, &["app/.mcp.json"]).await;
    daemon.write("app/.claude/settings.json", r#"{"permissions": {"deny": ["mcp__a"]}}"#);
    assert_has(import(&daemon, &["app/.mcp.json"]).await, "\"a\" stays enabled");
}

#[tokio::test]
async fn a_user_level_file_that_is_served_as_it_is_gives_no_server_the_home_folder() {
    let mut daemon = prepare();
    let servers = json!({"files": server(&daemon, "."), "plain": server(&daemon, "-")});
    daemon.write(".gemini/settings.json", &json!({"mcpServers": servers}).to_string());
    daemon.write("towline.toml", "mcp_config = '~/.gemini/settings.json'");
    daemon.launch(|_| {}).await;
    assert!(offered(&daemon).await.iter().all(|tool| tool.starts_with("plain/")));
    assert_has(daemon.read("started"), "/.local/share/towline/servers/plain\nargs=-");
    assert_has(daemon.cli(&["check"]).await.stderr, "--workspace");

    daemon.stop(rustix::process::Signal::TERM).await;
    daemon.launch(|serve| _ = serve.args(["--workspace", "app"])).await;
    assert_eq!(offered(&daemon).await.len(), 8);
    assert_has(daemon.read("started"), "/app\nargs=");
}

#[tokio::test]
async fn what_claude_code_denies_or_asks_about_is_not_offered() {
    let daemon = prepare();
    write_servers(&daemon, "app/.mcp.json", &["my.files", "denied", "off", "toggled"]);
    let project = json!({"permissions": {"deny": ["Bash(rm *)", "mcp__my_files__write_file", "mcp__denied"]}});
    daemon.write("app/.claude/settings.json", &project.to_string());
    let local = json!({"permissions": {"ask": ["mcp__my_files__push", "mcp__*"]}, "disabledMcpjsonServers": ["off"]});
    daemon.write("app/.claude/settings.local.json", &local.to_string());
    daemon.write(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__*__drop_*"]}}"#);
    let app = daemon.path("app").canonicalize().unwrap().display().to_string();
    let projects = json!({app: {"disabledMcpServers": ["toggled"]}, "/other": {"disabledMcpServers": ["my.files"]}});
    daemon.write(".claude.json", &json!({"projects": projects}).to_string());
    let warnings = import(&daemon, &["app/.mcp.json"]).await;
    assert_eq!(offered(&daemon.launched().await).await, ["my.files/read"]);
    assert_has(warnings, "excludes \"push\"");
}

#[tokio::test]
async fn what_gemini_has_switched_off_or_denies_is_not_offered() {
    let daemon = prepare();
    write_servers(&daemon, "app/.gemini/settings.json", &["files", "Off", "excluded"]);
    daemon.write(".gemini/mcp-server-enablement.json", r#"{"off": {"enabled": false}}"#);
    let user = json!({"mcp": {"excluded": ["excluded"]}, "tools": {"exclude": ["write_file", "mcp_files_push"]}});
    daemon.write(".gemini/settings.json", &user.to_string());
    daemon.write(".gemini/policies/a.toml", "[[rule]]\nmcpName = 'files'\ntoolName = 'drop.table'\ndecision = 'deny'");
    import(&daemon, &["app/.gemini/settings.json"]).await;
    assert_eq!(offered(&daemon.launched().await).await, ["files/read"]);
}

#[tokio::test]
async fn what_cursor_denies_or_another_layer_of_codex_s_config_disables_is_not_offered() {
    let daemon = prepare();
    write_servers(&daemon, "app/.cursor/mcp.json", &["a"]);
    daemon.write("app/.cursor/cli.json", r#"{"permissions": {"deny": ["Mcp(a:push)", "Mcp(*:*le)"]}}"#);
    let command = format!("command = 'sh'\nargs = [{:?}]", daemon.path("server.sh"));
    daemon.write(".codex/config.toml", &format!("[mcp_servers.b]\n{command}\n[mcp_servers.c]\n{command}"));
    let layer = "[mcp_servers.b]\nenabled_tools = ['read', 'push', 'write_file']\ndisabled_tools = ['push']\n\
                 tools.write_file.approval_mode = 'prompt'\n[mcp_servers.c]\nenabled = false";
    daemon.write("app/.codex/config.toml", layer);
    import(&daemon, &["app/.cursor/mcp.json"]).await;
    import(&daemon, &[".codex/config.toml", "--workspace", "app"]).await;
    assert_eq!(offered(&daemon.launched().await).await, ["a/read", "b/read"]);
}

#[tokio::test]
async fn a_server_inherits_only_the_variables_that_its_client_gave_it() {
    for file in [".codex/config.toml", ".gemini/settings.json", ".config/Claude/claude_desktop_config.json"] {
        let mut daemon = prepare();
        if file.ends_with(".toml") {
            let args = format!("args = [{:?}]", daemon.path("server.sh"));
            daemon.write(file, &format!("[mcp_servers.a]\ncommand = 'sh'\n{args}\nenv_vars = ['ASKED_FOR']"));
        } else {
            write_servers(&daemon, file, &["a"]);
        }
        import(&daemon, &[file]).await;
        daemon.launch(|serve| _ = serve.env("CLOUD_TOKEN", "hunter2").env("ASKED_FOR", "given")).await;
        assert_eq!(offered(&daemon).await.len(), 4);
        let started = daemon.read("started");
        assert!(started.contains("\nPATH=") && !started.contains("hunter2"), "{file}: {started}");
        assert_eq!(started.contains("ASKED_FOR=given"), file.ends_with(".toml"));
    }
}

#[tokio::test]
async fn nothing_is_imported_while_a_file_of_restrictions_can_not_be_read() {
    let daemon = prepare();
    write_servers(&daemon, "app/.mcp.json", &["a"]);
    daemon.write("app/.claude/settings.json", "{\"permissions\":\n{\"deny\": [\"mcp__a\"}}");
    let imported = daemon.cli(&["import", "app/.mcp.json"]).await;
    assert_has(imported.stderr, "settings.json:2:");
    assert_eq!((imported.code, daemon.read("towline.toml").as_str()), (1, ""));
}
