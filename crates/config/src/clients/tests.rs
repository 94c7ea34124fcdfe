use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use towline_gateway::Transport;
use towline_keeper::Program;

use super::*;

const OWN: OwnAddress = OwnAddress {
    listen: std::net::SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 8003),
    public_url: None,
};

const CLEAN: &str = r#"{"mcpServers": {
  "Mon café": {"command": "./bin/é x", "args": ["${SET}", "a\"b"], "env": {"A": "1"}},
  "web": {"url": "https://example.net/mcp", "headers": {"X": "${UNSET:-y}"}}
}}"#;

fn variable(name: &str) -> Option<String> {
    (name == "SET").then(|| "value".into())
}

/// The folders of a user who has no settings, and who names `/p` as the workspace.
fn folders() -> Folders {
    let home = |name: &str| (name == "HOME").then(|| "/nonexistent".to_owned());
    Folders { system: "/nonexistent/etc".into(), ..Folders::find(Some(Path::new("/p")), &home) }
}

fn parse(path: &str, text: &str) -> Result<ClientFile, ConfigError> {
    ClientFile::parse(text, Path::new(path), &OWN, &folders(), &variable)
}

fn tables(file: &ClientFile) -> String {
    file.servers.iter().map(|server| server.toml.as_str()).collect()
}

fn first_program(path: &str, text: &str) -> Program {
    let server = parse(path, text).unwrap().servers.remove(0);
    let (settings, _) = server.settings.unwrap();
    let Transport::Stdio(program) = settings.transport else { panic!("it has a command") };
    program
}

/// Each of `warnings` is part of one, in this order.
#[track_caller]
fn check(path: &str, text: &str, expected: &str, warnings: &[&str]) {
    let file = parse(path, text).unwrap();
    assert_eq!(tables(&file).lines().collect::<Vec<_>>(), expected.trim().lines().map(str::trim).collect::<Vec<_>>());
    let agree = file.warnings.iter().zip(warnings).all(|(warning, part)| warning.contains(part));
    assert!(agree && file.warnings.len() == warnings.len(), "{:#?}", file.warnings);
}

#[test]
fn claude_desktop_has_no_variables_and_unrelated_keys() {
    let text =
        r#"{"globalShortcut": "x", "mcpServers": {"a": {"command": "sh", "args": ["echo ${SET} $SET"], "env": {}}}}"#;
    let expected = r#"[servers.a]
        command = "sh"
        args = ["echo $${SET} $SET"]
        cwd = "/p"
        inherit_env = ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]"#;
    check("/p/claude_desktop_config.json", text, expected, &[]);
    let program = first_program("/p/claude_desktop_config.json", text);
    assert_eq!(program.args, ["echo ${SET} $SET"]);
}

#[test]
fn claude_code_has_types_defaults_and_milliseconds() {
    let text = r#"{"mcpServers": {
        "a": {"type": "streamable-http", "url": "${UNSET:-https://h}/mcp", "timeout": 1500, "headersHelper": "x"},
        "b": {"type": "ws", "url": "wss://h"},
        "c": {"type": "stdio", "command": "${UNSET}"}}}"#;
    let expected = r#"[servers.a]
        url = "${UNSET:-https://h}/mcp"
        timeout = "1500ms"
        [servers.c]
        enabled = false  # because the variable UNSET is not set
        command = "${UNSET}"
        cwd = "/p""#;
    check(
        "/p/.mcp.json",
        text,
        expected,
        &[
            "/p/.mcp.json:2:14: the server \"a\" has keys that are not carried over: headersHelper",
            "type \"ws\"",
            "UNSET is not set",
        ],
    );
}

#[test]
fn vs_code_has_inputs_numbers_and_nulls_wherever_it_keeps_its_servers() {
    let servers = r#"{"a": {"command": "x", "cwd": "${workspaceFolder}/s", "env": {"N": 1.50, "GONE": null, "K": "${input:api-key}"},},}"#;
    let expected = r#"[servers.a]
        enabled = false  # because the variable INPUT_API_KEY, which stands for ${input:api-key}, is not set
        command = "x"
        cwd = "/p/s"
        env = { K = "${INPUT_API_KEY}", N = "1.50" }"#;
    for text in [
        format!("/* a */ {{\"inputs\": [], \"servers\": {servers}}}"),
        format!(r#"{{"mcp": {{"discovery": {{"enabled": true}}, "servers": {servers}}}}}"#),
    ] {
        check("/p/.vscode/mcp.json", &text, expected, &["INPUT_API_KEY"]);
    }
}

#[test]
fn codex_names_variables_in_keys_of_their_own() {
    let text = r#"model = "x"
        [mcp_servers.a]
        url = "https://h/mcp"
        bearer_token_env_var = "SET"
        env_http_headers = { X = "UNSET" }
        http_headers = { Y = "${SET}" }
        enabled_tools = ["a*"]
        disabled_tools = ["b"]
        tool_timeout_sec = 90.0
        startup_timeout_sec = 20
        [mcp_servers.b]
        command = "x"
        env_vars = ["PATH", "A", { name = "B" }]
        enabled = false"#;
    let expected = r#"[servers.a]
        url = "https://h/mcp"
        headers = { Authorization = "Bearer ${SET}", X = "${UNSET:-}", Y = "$${SET}" }
        include = ["a[*]"]
        exclude = ["b"]
        timeout = "90s"
        start_timeout = "20s"
        [servers.b]
        enabled = false
        command = "x"
        cwd = "/p"
        inherit_env = ["A", "B", "HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"]"#;
    check("/p/.codex/config.toml", text, expected, &[]);
}

#[test]
fn gemini_has_bare_variables_and_switches_beside_its_servers() {
    let text = r#"{"mcp": {"excluded": ["b"]}, "mcpServers": {
        "a": {"httpUrl": "https://h/$SET/${SET}?$1", "includeTools": [], "trust": true},
        "b": {"url": "https://h/sse"}}}"#;
    let expected = r#"[servers.a]
        url = "https://h/${SET}/${SET}?$1"
        include = []
        [servers.b]
        enabled = false  # because /p/.gemini/settings.json switches it off
        url = "https://h/sse""#;
    check("/p/.gemini/settings.json", text, expected, &["not carried over: trust", "switches it off"]);
}

#[test]
fn cursor_s_env_file_is_read_and_loses_to_env() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(".cursor/mcp.json");
    let text = r#"{"mcpServers": {"a": {"command": "x", "envFile": ".env", "env": {"A": "${env:SET}"}}}}"#;
    assert!(parse(path.to_str().unwrap(), text).unwrap().warnings[0].contains("does not exist"));
    std::fs::write(folder.path().join(".env"), "# note\r\nA=1\r\nexport B='$x # y'\r\nC=z # note\r\n").unwrap();
    let program = first_program(path.to_str().unwrap(), text);
    assert_eq!(program.env.values().collect::<Vec<_>>(), ["value", "$x # y", "z"]);
}

#[test]
fn a_list_of_tools_narrows_a_server_and_a_client_s_sandbox_disables_it() {
    let text = r#"{"servers": {"a": {"url": "http://h/", "tools": ["read"]}, "b": {"url": "http://h/", "tools": ["*"]},
        "c": {"command": "x", "sandboxEnabled": true}}}"#;
    let expected = r#"[servers.a]
        url = "http://h/"
        include = ["read"]
        [servers.b]
        url = "http://h/"
        [servers.c]
        enabled = false  # because its client runs it in a sandbox, so it needs one of Towline's
        command = "x"
        cwd = "/p""#;
    check("/p/.vscode/mcp.json", text, expected, &["sandbox"]);
}

#[test]
fn a_file_among_a_user_s_settings_has_no_workspace() {
    let folders = Folders { workspace: None, home: "/srv/me".into(), ..folders() };
    for (file, workspace) in [
        ("/srv/me/.cursor/mcp.json", None),
        ("/srv/me/.mcp.json", None),
        ("/srv/me/.config/Code/User/profiles/a/mcp.json", None),
        ("/srv/me/.codeium/windsurf/mcp_config.json", None),
        ("/srv/mcp.json", None),
        ("/home/other/.codex/config.toml", None),
        ("/mnt/c/Users/other/AppData/Roaming/Code/User/mcp.json", None),
        ("/backup/claude_desktop_config.json", None),
        ("/srv/me/app/.cursor/mcp.json", Some("/srv/me/app")),
        ("/srv/me/app/servers.json", Some("/srv/me/app")),
        ("/srv/me/.config/nvim/.mcp.json", Some("/srv/me/.config/nvim")),
    ] {
        assert_eq!(folders.workspace_of(Path::new(file)).as_deref(), workspace.map(Path::new), "{file}");
    }
}

#[test]
fn an_administrator_s_settings_restrict_too() {
    let system = tempfile::tempdir().unwrap();
    let folders = Folders { system: system.path().into(), ..folders() };
    let json = r#"{"mcpServers": {"a": {"command": "x"}, "b": {"command": "y"}}}"#;
    let toml = "mcp_servers.a.command = 'x'\nmcp_servers.b.command = 'y'";
    for (settings, text, file, servers) in [
        (
            "claude-code/managed-settings.json",
            r#"{"allowedMcpServers": [{"serverName": "b"}, {"serverCommand": ["x"]}]}"#,
            "/p/.mcp.json",
            json,
        ),
        ("gemini-cli/settings.json", r#"{"mcp": {"allowed": ["a"]}}"#, "/p/.gemini/settings.json", json),
        (
            "codex/requirements.toml",
            "mcp_servers.a.identity.command = 'x'\nmcp_servers.b.identity.command = 'x'",
            "/p/.codex/config.toml",
            toml,
        ),
    ] {
        let settings = system.path().join(settings);
        std::fs::create_dir(settings.parent().unwrap()).unwrap();
        std::fs::write(settings, text).unwrap();
        let read = ClientFile::parse(servers, Path::new(file), &OWN, &folders, &variable).unwrap();
        let enabled: Vec<_> = read.servers.iter().map(|server| server.settings.is_some()).collect();
        assert_eq!(enabled, [true, false], "{file}");
    }
}

#[test]
fn towline_itself_is_left_out_and_every_other_name_becomes_a_usable_one() {
    let text = r#"{"mcpServers": {
        "direct": {"url": "http://localhost:8003/mcp/git"}, "relay": {"command": "/opt/towline", "args": ["stdio"]},
        "wrapped": {"command": "npx", "args": ["mcp-remote", "http://127.0.0.1:8003/mcp"]},
        "a b": {"command": "x"}, "a-b": {"command": "x"}, "supervise": {"url": "http://localhost:8004/mcp"}, "文件": {"command": "x"}}}"#;
    let file = parse("/p/mcp.json", text).unwrap();
    let names: Vec<_> =
        file.servers.iter().map(|server| server.name.trim_end_matches(|it: char| it.is_ascii_hexdigit())).collect();
    assert_eq!(names, ["a-b-", "a-", "supervise-", "server-"]);
    assert_eq!(file.warnings.iter().filter(|warning| warning.contains("is Towline itself")).count(), 3);
}

#[test]
fn a_file_gives_the_same_servers_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let read = |bytes: Vec<u8>| {
        let path = folder.path().join("mes réglages.json");
        std::fs::write(&path, bytes).unwrap();
        ClientFile::read(&path, &OWN, &folders(), &variable).map(|file| tables(&file))
    };
    let clean = read(CLEAN.into()).unwrap();
    let marked = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    assert!(clean.starts_with("[servers.Mon-cafe]\ncommand = \"/"), "{clean}");
    for bytes in [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into_bytes(),
        CLEAN.replace('\n', " // it's \"so\"\n").replace("}}", "},/**/}").into(),
        CLEAN.replace("mcpServers", "servers").replace("café", "cafe\u{301}").into(),
    ] {
        assert_eq!(read(bytes).unwrap(), clean);
    }

    // Without a byte-order mark nothing says that a file is UTF-16, and Towline does not guess.
    let unmarked = CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let error = read(unmarked).unwrap_err();
    assert!(error.headline().ends_with("réglages.json:1:2: this is not UTF-8; save the file as UTF-8"), "{error}");
}

#[test]
fn an_entry_that_is_only_switched_off_or_a_time_of_zero_costs_no_other_server() {
    let text = r#"{"mcpServers": {"off": {"disabled": true}, "a": {"url": "http://h/", "timeout": 0}}}"#;
    check("/p/mcp.json", text, "[servers.a]\nurl = \"http://h/\"", &["not carried over: timeout"]);
}

#[test]
fn a_broken_file_gets_its_line_and_cause() {
    for (text, expected) in [
        ("{\"mcpServers\": {\n\"a\": {\"command\": \"x\"\n\"args\": []}}}", ": this is not valid JSON: Expected comma"),
        ("{\"mcpServers\": {\n\"a\": {\"command\": \"x\", \"args\": \"-v\"}}}", ":2:31: expected a list"),
        ("{\"mcpServers\": {\n\"a\": {\"args\": []}}}", ":2:6: a server has either a command or a url"),
        ("{\"mcpServers\": {\n\"a\": {\"url\": \"h:80\"}}}", ":2:6: expected an http or https URL"),
        ("{\"mcpServers\":\n[]}", ":2:1: expected an object"),
        ("[mcp_servers.a]\ncommand = x", ":2:11: "),
        ("{}", ": it has no MCP servers"),
        (r#"{"projects": {"/p": {"mcpServers": {"a": {}}}}}"#, ": a server has either a command or a url"),
        (r#"{"mcp": {"a": {"type": "local", "command": []}}}"#, ": its command is empty"),
        (r#"{"mcpServers": {"a": {"command": ""}}}"#, ": its command is empty"),
        (&"[".repeat(100_000).replacen('[', "{\"a\":", 1), ":1:"),
    ] {
        let error = parse("/p/f", text).err().unwrap().to_string();
        assert!(error.starts_with("/p/f") && error.contains(expected), "{error}");
    }
}

#[test]
fn cline_and_roo_count_seconds_and_expand_only_prefixed_variables() {
    let text = r#"{"mcpServers": {
        "a": {"command": "x", "args": ["${env:SET}", "${SET}"], "timeout": 60, "autoApprove": [], "disabledTools": ["rm"]},
        "b": {"type": "sse", "url": "https://h/sse", "disabled": true}}}"#;
    let expected = r#"[servers.a]
        command = "x"
        args = ["${SET}", "$${SET}"]
        cwd = "/p"
        inherit_env = ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]
        exclude = ["rm"]
        timeout = "60s"
        [servers.b]
        enabled = false
        url = "https://h/sse"
        transport = "sse""#;
    for path in ["/x/cline_mcp_settings.json", "/x/mcp_settings.json", "/p/.roo/mcp.json"] {
        check(path, text, expected, &[]);
    }
    assert!(tables(&parse("/p/copy.json", text).unwrap()).contains("timeout = \"60s\""));
    let nested = r#"{"mcpServers": {"a": {"transport": {"type": "streamableHttp", "url": "https://h/"}}}}"#;
    check("/x/cline_mcp_settings.json", nested, "[servers.a]\nurl = \"https://h/\"", &[]);
}

#[test]
fn cline_s_type_chooses_between_a_command_and_a_url() {
    let text = r#"{"mcpServers": {
        "a": {"type": "streamableHttp", "url": "https://h/", "command": "old", "remoteConfigured": true},
        "b": {"command": "x", "url": ""}}}"#;
    let file = parse("/x/cline_mcp_settings.json", text).unwrap();
    assert_eq!(file.servers[0].toml, "[servers.a]\nurl = \"https://h/\"\n");
    assert!(file.servers[1].toml.contains("command = \"x\"") && file.warnings.is_empty());
}

#[test]
fn windsurf_is_known_by_its_later_name_too() {
    let text = r#"{"mcpServers": {"a": {"command": "x", "args": ["${SET}"]}, "b": {"url": "https://h/", "transport": "sse"}}}"#;
    let expected = r#"[servers.a]
        command = "x"
        args = ["$${SET}"]
        cwd = "/p"
        [servers.b]
        url = "https://h/"
        transport = "sse""#;
    for path in ["/nonexistent/.config/devin/mcp_config.json", "/p/.devin/mcp_config.json"] {
        check(path, text, expected, &[]);
    }
}

#[test]
fn opencode_s_older_entries_count_beside_its_newer_list() {
    let text = r#"{"mcp": {"servers": {"a": {"type": "remote", "url": "https://a/"}}, "b": {"type": "remote", "url": "https://b/"}}}"#;
    check("/p/opencode.json", text, "[servers.a]\nurl = \"https://a/\"\n[servers.b]\nurl = \"https://b/\"", &[]);
}

#[test]
fn a_mistyped_type_in_opencode_s_file_is_named() {
    check("/p/opencode.json", r#"{"mcp": {"a": {"type": "Local", "command": ["x"]}}}"#, "", &["its type \"Local\""]);
}

#[test]
fn windsurf_s_disabled_tools_stay_off_and_a_secret_in_a_file_is_not_copied() {
    let text = r#"{"mcpServers": {
        "a": {"serverUrl": "https://h/", "headers": {"K": "${env:SET}"}, "disabledTools": ["rm"]},
        "b": {"serverUrl": "https://h/", "headers": {"K": "${file:~/key}"}}}}"#;
    let file = parse("/nonexistent/.codeium/windsurf/mcp_config.json", text).unwrap();
    assert_eq!(
        file.servers[0].toml,
        "[servers.a]\nurl = \"https://h/\"\nheaders = { K = \"${SET}\" }\nexclude = [\"rm\"]\n"
    );
    assert!(file.servers[1].settings.is_none() && file.warnings[0].contains("can't be expanded"));
}

#[test]
fn opencode_has_command_lists_its_own_variables_and_rules_in_order() {
    let text = r#"{"mcp": { // mine
        "a": {"type": "local", "command": ["x", "{env:SET}", "${SET}", "{b}"], "environment": {"K": "1"}, "timeout": 9000},
        "b": {"type": "remote", "url": "https://h/", "oauth": false, "enabled": false},
        "c": {"type": "remote", "url": "https://h/"},
        "d": {"enabled": true},},
        "permission": {"*": "deny", "a_*": "allow", "a_rm*": "deny", "a_push": "ask"}}"#;
    let expected = r#"[servers.a]
        command = "x"
        args = ["${SET}", "$${SET}", "{b}"]
        cwd = "/p"
        env = { K = "1" }
        exclude = ["push", "rm*"]
        timeout = "9s"
        [servers.b]
        enabled = false
        url = "https://h/"
        [servers.c]
        enabled = false  # because /p/opencode.jsonc switches it off
        url = "https://h/""#;
    check("/p/opencode.jsonc", text, expected, &["excludes \"push\"", "switches it off", "is left out"]);
    let text = r#"{"mcp": {"a": {"type": "remote", "url": "https://h/"}}, "tools": {"a_rm": false}}"#;
    check("/p/copy.json", text, "[servers.a]\nurl = \"https://h/\"\nexclude = [\"rm\"]", &[]);
}

#[test]
fn zed_s_profile_and_permissions_hold_and_an_extension_s_server_is_left_out() {
    let text = r#"{"context_servers": {
        "a": {"source": "custom", "command": "x", "args": ["${SET}"], "timeout": 30},
        "b": {"command": {"path": "y", "args": []}, "settings": {}, "enabled": false},
        "c": {"settings": {"token": "hunter2"}}},
        "agent": {"profiles": {"write": {"context_servers": {"a": {"tools": {"rm": false, "ls": true}}}}},
                  "tool_permissions": {"tools": {"mcp:a:push": {"default": "deny"}}}}}"#;
    let expected = r#"[servers.a]
        command = "x"
        args = ["$${SET}"]
        cwd = "/p"
        exclude = ["push", "rm"]
        timeout = "30s"
        [servers.b]
        enabled = false
        command = "y"
        cwd = "/p""#;
    check("/p/.zed/settings.json", text, expected, &["is left out"]);
    let narrow = text.replace("\"profiles\": {\"write\"", "\"default_profile\": \"mine\", \"profiles\": {\"mine\"");
    assert!(tables(&parse("/p/.zed/settings.json", &narrow).unwrap()).contains("include = [\"ls\"]"));
}

#[test]
fn each_project_s_servers_start_in_that_project_and_keep_its_switches() {
    let home = tempfile::tempdir().unwrap();
    let shop = home.path().join("shop");
    std::fs::create_dir(&shop).unwrap();
    let text = serde_json::json!({"mcpServers": {"db": {"url": "https://h/"}}, "projects": {
        shop.to_str().unwrap(): {"mcpServers": {"db": {"command": "x"}, "off": {"command": "x"}}, "disabledMcpServers": ["off"]},
        "/zz/gone": {"mcpServers": {"old": {"command": "x"}}},
    }});
    let read = |workspace: Option<&Path>| {
        let folders = Folders { workspace: workspace.map(Into::into), ..folders() };
        ClientFile::parse(&text.to_string(), &home.path().join(".claude.json"), &OWN, &folders, &variable).unwrap()
    };
    let all = read(None);
    let states: Vec<_> = all.servers.iter().map(|server| (server.name.as_str(), server.settings.is_some())).collect();
    assert_eq!(states, [("db", true), ("db-shop", true), ("off", false), ("old", false)]);
    assert!(all.servers[1].toml.contains(&format!("cwd = {shop:?}")));

    let one = read(Some(&shop));
    assert_eq!(one.servers.len(), 2);
    assert!(one.servers[0].toml.starts_with("[servers.db]\ncommand"));
}

#[test]
fn a_plugin_s_bare_list_is_read_and_is_off_when_its_plugin_is() {
    let text = r#"{"a": {"command": "${CLAUDE_PLUGIN_ROOT}/run"}}"#;
    check("/q/.mcp.json", text, "[servers.a]\ncommand = \"/q/run\"\ncwd = \"/q\"", &[]);

    let home = tempfile::tempdir().unwrap();
    let folders = Folders { claude: Some(home.path().into()), ..folders() };
    let path = home.path().join("plugins/cache/market/tidy/1.0/.mcp.json");
    let read = |settings: &str| {
        std::fs::write(home.path().join("settings.json"), settings).unwrap();
        ClientFile::parse(text, &path, &OWN, &folders, &variable).unwrap().servers.remove(0)
    };
    assert!(read(r#"{"enabledPlugins": {"tidy@market": false}}"#).settings.is_none());
    let on = read(r#"{"enabledPlugins": {"tidy@market": true}, "permissions": {"deny": ["mcp__plugin_tidy_a__rm"]}}"#);
    assert!(on.settings.is_some() && on.toml.contains("exclude = [\"rm\"]"), "{}", on.toml);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_is_read_or_names_itself(at: prop::sample::Index, insert in r#"[\[\]{}"\\$/*,\n é0-9a-c:-]{1,3}"#) {
        let mut text = CLEAN.to_owned();
        text.insert_str(CLEAN.floor_char_boundary(at.index(CLEAN.len())), &insert);
        if let Err(error) = parse("/p/mcp.json", &text) {
            prop_assert!(error.to_string().starts_with("/p/mcp.json:"));
        }
    }

    #[test]
    fn text_that_is_no_variable_reaches_the_server_as_it_is(name in "\\PC{0,70}", arg in r#"[a{}$:\-"'\\\n#é]{0,12}"#) {
        let text = serde_json::json!({"mcpServers": {name: {"command": "x", "args": [arg]}}}).to_string();
        let program = first_program("/p/claude_desktop_config.json", &text);
        prop_assert_eq!(program.args, [arg]);
    }
}
