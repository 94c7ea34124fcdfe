//! Following an agent from the command line, and deciding what it asks for there.

use std::fs::File;
use std::os::fd::OwnedFd;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::fixture::{ASK, Daemon, Stage, assert_has, soon, tool_call, until};

/// A terminal, with a person at it.
struct Terminal {
    master: OwnedFd,
    /// What has appeared since the last thing that was waited for.
    unread: String,
}

impl Terminal {
    /// Starts a command with the terminal as its standard input and standard error.
    fn start(command: &mut Command) -> (Self, Child) {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        unlockpt(&master).and(rustix::io::ioctl_fionbio(&master, true)).unwrap();
        let end = || ioctl_tiocgptpeer(&master, flags).unwrap();
        let child = command.stdin(end()).stderr(end()).spawn().unwrap();
        (Self { master, unread: String::new() }, child)
    }

    /// Waits for a text, and returns what came before it.
    async fn shows(&mut self, text: &str) -> String {
        let mut bytes = [0; 4096];
        until(text, async || {
            let length = rustix::io::read(&self.master, &mut bytes).unwrap_or(0);
            self.unread += &String::from_utf8_lossy(&bytes[..length]);
            self.unread.contains(text)
        })
        .await;
        let end = self.unread.find(text).unwrap() + text.len();
        self.unread.drain(..end).collect()
    }

    fn types(&self, keys: &str) {
        rustix::io::write(&self.master, keys.as_bytes()).unwrap();
    }
}

const MENU: &str = "[q]uit? ";

fn long_command() -> String {
    format!("echo {} && rm -rf build", "x".repeat(3000))
}

fn id(of: &Value) -> &str {
    of["id"].as_str().unwrap()
}

fn file(daemon: &Daemon, name: &str) -> File {
    File::create(daemon.path(name)).unwrap()
}

#[tokio::test]
async fn on_a_terminal_send_asks_in_place_and_stops_asking_what_is_decided_elsewhere() {
    let server = Stage::new().await;
    let stage = Stage::new().await;
    let daemon = Daemon::start(&(server.server("") + &stage.agent("dev", "") + ASK)).await;
    let (mut terminal, mut sending) =
        Terminal::start(daemon.command(&["agent", "send", "dev", "go"]).stdout(file(&daemon, "reply")));
    let mut agent = stage.acp().await;
    let prompt = agent.prompt("go").await;

    // Neither another key's request nor an answer that is typed ahead counts.
    let other = daemon.mcp("").session().await;
    let _others_call = other.post(tool_call(1, "s__theirs"));
    daemon.pending(1).await;
    terminal.types("r\n\n");
    terminal.shows("r\r\n").await;
    agent.ask_to_run(0, &long_command()).await;
    assert_has(terminal.shows(MENU).await, &long_command());
    terminal.types("a\n");
    assert_eq!(agent.verdict(0).await, "yes");

    agent.ask_to_run(1, "git push").await;
    assert_has(terminal.shows(MENU).await, "git push");
    terminal.types("a");
    daemon.decide(&daemon.pending(2).await[1], "rejected").await;
    assert_eq!(agent.verdict(1).await, "no");
    terminal.shows("was rejected elsewhere, by admin").await;

    let own = daemon.mcp("").with_token(agent.token()).session().await;
    let mut call = own.post(tool_call(1, "s__deploy"));
    let card = terminal.shows(MENU).await;
    assert!(card.contains("tool:s/deploy") && !card.contains("theirs"), "{card}");
    terminal.types("a\n");
    server.legacy().await.echo().await;
    assert_has(call.next().await, "deploy");

    agent.end_turn(&prompt, "All done.").await;
    assert!(soon("send to end", sending.wait()).await.unwrap().success());
    assert_eq!(daemon.read("reply"), "All done.\n");
}

#[tokio::test]
async fn with_no_terminal_send_and_approvals_give_the_id_and_the_whole_command() {
    let stage = Stage::new().await;
    let daemon = Daemon::start(&stage.agent("dev", "")).await;
    let mut command = daemon.command(&["agent", "send", "dev", "go"]);
    let mut sending = command.stdout(file(&daemon, "reply")).stderr(file(&daemon, "remarks")).spawn().unwrap();
    let mut agent = stage.acp().await;
    let prompt = agent.prompt("go").await;
    agent.ask_to_run(0, &long_command()).await;
    let approval = daemon.pending(1).await.remove(0);
    let advice = format!("\"towline approve {}\"", id(&approval));
    until("the advice", async || daemon.read("remarks").contains(&advice)).await;
    assert_has(daemon.read("remarks"), &long_command());
    assert_has(daemon.cli(&["approvals"]).await.stdout, &long_command());
    daemon.settle("approved").await;
    agent.verdict(0).await;

    agent.ask(1, json!({"toolCallId": "f", "kind": "fetch", "rawInput": {"url": long_command()}})).await;
    let approval = daemon.pending(1).await.remove(0);
    assert_has(daemon.cli(&["approvals"]).await.stdout, &format!("\"towline approvals {}\" shows", id(&approval)));
    assert_has(daemon.cli(&["approvals", id(&approval)]).await.stdout, &long_command());
    daemon.settle("approved").await;
    agent.verdict(1).await;
    agent.end_turn(&prompt, "ok").await;
    assert!(soon("send to end", sending.wait()).await.unwrap().success());
    assert_eq!(daemon.read("remarks").matches(&advice).count(), 1);
}

#[tokio::test]
async fn a_followed_transcript_has_the_history_and_then_each_step_once_until_the_run_ends() {
    let (_stage, daemon, mut agent, first, prompt) = Stage::turn("").await;
    agent.end_turn(&prompt, "one.").await;
    daemon.message_in(&first, "done").await;
    let second = daemon.send("dev", "second").await;
    let prompt = agent.prompt("second").await;
    let mut command = daemon.command(&["agent", "transcript", "--follow", "dev"]);
    let mut following = command.stdout(file(&daemon, "shown")).spawn().unwrap();
    let shows = async |text: &str| until(text, async || daemon.read("shown").contains(text)).await;

    agent.update("tool_call", json!({"toolCallId": "t", "title": "npm test", "status": "in_progress"})).await;
    shows("[running] npm test\n").await;
    agent.update("tool_call_update", json!({"toolCallId": "t", "status": "completed", "rawOutput": "3 passed"})).await;
    agent.end_turn(&prompt, "two.").await;
    daemon.message_in(&second, "done").await;
    shows("two.\n[done]").await;
    agent.say("Late words.").await;
    shows("Late words.").await;
    daemon.send("dev", "third").await;
    agent.prompt("third").await;
    daemon.tell("stop").await;
    assert!(soon("the command to end", following.wait()).await.unwrap().success());

    let shown = daemon.read("shown");
    assert_has(&shown, "[running] npm test\n  completed\n  | 3 passed\n");
    for once in ["> first", "one.", "> second", "npm test", "> third", "stopped by admin"] {
        assert_eq!(shown.matches(once).count(), 1, "{once} in {shown}");
    }
}
