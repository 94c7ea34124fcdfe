//! What a program under `sandbox` or `user` can reach.

use std::os::unix::fs::PermissionsExt;

use rustix::pty::OpenptFlags;
use serde_json::json;

use crate::fixture::{Daemon, Stage, assert_has, can_change_user, skip, until};

/// Shell text that tries each command, and writes the names of those that work to the file `did`.
fn attempts(commands: &[(&str, &str)]) -> String {
    let each = commands.iter().map(|(name, command)| format!("({command}) >/dev/null 2>&1 && echo {name}"));
    format!("{{ {}; }} > did", Vec::from_iter(each).join("; "))
}

/// Whether the daemon runs sandboxes here. Where it can't, it must say so, and start nothing.
fn is_confining(daemon: &Daemon) -> bool {
    let Err(cause) = towline_keeper::sandbox_gaps(&Default::default()) else { return true };
    assert_has(daemon.read("log"), &cause);
    skip(&cause);
    false
}

#[tokio::test]
async fn an_agent_under_a_sandbox_or_another_user_works_in_its_folder_and_cannot_approve_itself() {
    let script = attempts(&[
        ("work", "mkdir a && echo x > a/b && mv a/b c && cat c /etc/passwd && rm c"),
        ("temporary", "rm $(mktemp)"),
        ("token", "cat ../data/admin.token"),
        ("list", "ls ../data"),
        ("config", "echo >> ../towline.toml"),
        ("environment", "cat /proc/$PPID/environ"),
        ("folder", "ls /proc/$PPID/root/$TOWLINE_DATA_DIR"),
        ("cli", "env -u TOWLINE_RUN_ID $TOWLINE approvals"),
    ]);
    for wall in ["sandbox = {}", "user = 'nobody'"] {
        let stage = Stage::new().await;
        let wall = wall.replace("{}", &format!("{{ {} }}", stage.hosts()));
        let more = format!(
            "cwd = 'work'\nscopes = ['tools', 'read', 'approve']\nenv = {{ TOWLINE = '{}' }}\n{wall}",
            env!("CARGO_BIN_EXE_towline")
        );
        let daemon = Daemon::prepare(&(stage.agent("dev", &script) + &more));
        daemon.write("work/README", "");
        for (folder, mode) in [("", 0o755), ("work", 0o777)] {
            std::fs::set_permissions(daemon.path(folder), PermissionsExt::from_mode(mode)).unwrap();
        }
        let daemon = daemon.launched().await;
        daemon.send("dev", "go").await;
        if !if wall.starts_with("user") { can_change_user() } else { is_confining(&daemon) } {
            daemon.agent_in("dev", "error").await;
            assert!(!daemon.path("work/did").exists());
            continue;
        }
        let mut agent = stage.acp().await;
        assert_eq!(daemon.read("work/did"), "work\ntemporary\n", "{wall}");
        agent.prompt("go").await;
        agent.ask_to_run(1, "make").await;
        let path = format!("/api/v1/approvals/{}/decision", daemon.pending(1).await[0]["id"].as_str().unwrap());
        let own = daemon
            .request(reqwest::Method::POST, &path)
            .bearer_auth(agent.token())
            .json(&json!({"status": "approved"}));
        assert_eq!(own.send().await.unwrap().status(), 403);
    }
}

#[tokio::test]
async fn nothing_that_is_granted_opens_the_data_folder_the_config_or_the_daemon() {
    let daemon = Daemon::prepare(
        "[runners.default]\ncwd = '.'\nsandbox = { read = ['/'], write = ['data'] }\n[runners.narrow]\ncwd = 'work'\nsandbox = { read = 'common' }\n[runners.led]\ncwd = 'work'\nsandbox = { write = 'other/build' }",
    );
    ["work/a", "common/a", "other/a", "other/build/a"].into_iter().for_each(|file| daemon.write(file, "a"));
    std::os::unix::fs::symlink("data", daemon.path("link")).unwrap();
    let daemon = daemon.launched().await;
    let did = async |runner: &str, cwd: &str, commands: &[(&str, &str)]| {
        let command = attempts(commands).replace("> did", "");
        let id = daemon.run(json!({"runner": runner, "cwd": cwd, "command": command})).await;
        (String::from_utf8(daemon.output(&id, "follow=true").await).unwrap(), daemon.ended(&id).await)
    };
    if !is_confining(&daemon) {
        return assert_eq!(did("default", ".", &[("any", "true")]).await.1["reason"], "spawn");
    }
    assert_has(daemon.read("log"), "can't create files directly in");
    let wide = [
        ("beside", "echo b > other/b"),
        ("token", "cat data/admin.token || cat link/admin.token || ln data/admin.token other/t"),
        ("database", ": > data/towline.db || truncate -s 0 data/towline.db || rm data/towline.db || mv data other/d"),
        ("config", "cat towline.toml || rm towline.toml || mv other/a towline.toml"),
        ("limits", &format!("prlimit --pid {} --core=0:0", daemon.pid())),
        ("signal", &format!("kill -0 {} || kill -0 $PPID", daemon.pid())),
    ];
    let signals =
        towline_keeper::sandbox_gaps(&Default::default()).unwrap().iter().any(|gap| gap.starts_with("signal"));
    assert_eq!(did("default", ".", &wide).await.0, if signals { "beside\nsignal\n" } else { "beside\n" });
    let narrow = [
        ("own", "touch ../work/b"),
        ("read", "cat ../common/a"),
        ("write", "touch ../common/a/ || echo > ../common/a"),
        ("cwd", "cat a"),
    ];
    assert_eq!(did("narrow", "../other", &narrow).await.0, "own\nread\n");

    let planted = [("link", "rm -r other/build && ln -s /home other/build")];
    assert_eq!(did("default", ".", &planted).await.0, "link\n");
    assert_has(&did("led", ".", &[("any", "true")]).await.1["error"], "leads out of a folder that a sandbox writes");

    let id = daemon.run(json!({"runner": "narrow", "command": "printf %s $TMPDIR; touch $TMPDIR/left"})).await;
    let temporary = String::from_utf8(daemon.output(&id, "follow=true").await).unwrap();
    until("its temporary folder to go", async || {
        temporary.contains("towline-") && !std::fs::exists(&temporary).unwrap()
    })
    .await;
}

#[tokio::test]
async fn a_server_under_a_sandbox_is_served_and_reads_the_config_s_folder_but_not_the_config() {
    let stage = Stage::new().await;
    let server = stage.server("cat script towline.toml >&2; echo end >&2");
    let daemon = Daemon::prepare(&format!("{server}sandbox.{}", stage.hosts()));
    daemon.write("script", "readable\n");
    let daemon = daemon.launched().await;
    if is_confining(&daemon) {
        let opening = daemon.mcp("s").open("2025-11-25");
        let _server = stage.legacy().await;
        opening.await.unwrap();
        until("its words", async || {
            daemon.get("/api/v1/servers/s").await["stderr"] == "readable\ncat: towline.toml: Permission denied\nend\n"
        })
        .await;
    }
}

#[tokio::test]
async fn a_server_or_an_agent_that_cannot_start_in_its_sandbox_is_said_to_have_one() {
    let program = "command = 'cat'\nargs = ['towline.toml']\ncwd = '.'\nsandbox = {}\n";
    let daemon = Daemon::start(&format!("[servers.s]\n{program}[agents.dev]\n{program}")).await;
    if is_confining(&daemon) {
        assert_has(daemon.cli(&["tools", "s"]).await.stderr, "its sandbox may lack");
        daemon.send("dev", "first").await;
        assert_has(&daemon.agent_in("dev", "error").await["error"], "its sandbox may lack");
    }
}

#[tokio::test]
async fn a_sandbox_uses_terminals_of_its_own_and_none_of_its_user_s_others() {
    // This terminal stands for one in which the user works. Its mode is no obstacle, so only the sandbox keeps it closed.
    let master = rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    rustix::pty::unlockpt(&master).unwrap();
    let other = rustix::pty::ptsname(&master, []).unwrap().into_string().unwrap();
    std::fs::set_permissions(&other, PermissionsExt::from_mode(0o666)).unwrap();

    let in_terminal = attempts(&[
        ("terminal", "test -t 0 && stty size"),
        ("controlling", "echo > /dev/tty"),
        ("name", "echo > $(tty)"),
        ("link", "echo > /dev/stdin && echo > /dev/fd/0"),
        ("write-other", &format!("echo > {other}")),
        ("read-other", &format!("true < {other}")),
        ("open-other", &format!("true <> {other}")),
    ]);
    let user = if rustix::process::geteuid().is_root() { "user = 'nobody'" } else { "" };
    let daemon = Daemon::prepare(&format!("[runners.default]\ncwd = 'work'\nsandbox = {{}}\n{user}"));
    daemon.write("work/attempts", &format!("{in_terminal}; echo printed > /dev/stderr"));
    for (folder, mode) in [("", 0o755), ("work", 0o777)] {
        std::fs::set_permissions(daemon.path(folder), PermissionsExt::from_mode(mode)).unwrap();
    }
    let daemon = daemon.launched().await;
    if is_confining(&daemon) {
        let id = daemon.run("SHELL=/bin/sh script --quiet --return --command 'sh attempts' /dev/null 2>&1").await;
        assert_has(String::from_utf8(daemon.output(&id, "follow=true").await).unwrap(), "printed\r\n");
        assert_eq!(daemon.read("work/did"), "terminal\ncontrolling\nname\nlink\n");
    }
}
