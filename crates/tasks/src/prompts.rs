//! What Towline itself says to a task's agent, and in a task's commits.

use towline_agents::view::Coloured;
use towline_base::Error;
use towline_runs::{Handle, Run, Stream};

use crate::Task;

/// So many bytes from the end of each stream of a failed check go to the agent.
const MAX_OUTPUT: u64 = 12 << 10;
/// So many files are named in one message.
const MAX_NAMES: usize = 50;
const MAX_SUBJECT: usize = 72;

/// Says how a command failed, as in "exited with status 1".
fn failure_of(run: &Run) -> String {
    match run.exit_code {
        Some(code) => format!("exited with status {code}"),
        None => format!("failed, because {}", run.error.as_deref().unwrap_or("it was cancelled")),
    }
}

/// Says how a command failed and what it said last, for a person.
pub(crate) async fn describe_failure(handle: &Handle) -> Result<String, Error> {
    let run = handle.run();
    let mut last_words = String::new();
    for stream in [Stream::Stdout, Stream::Stderr] {
        let start = run.stream(stream).bytes.saturating_sub(MAX_OUTPUT);
        let printed = Coloured::parse(&handle.page(stream, start, MAX_OUTPUT as usize).await?.text).text;
        if let Some(line) = printed.lines().map(str::trim).rfind(|line| !line.is_empty()) {
            last_words = format!(" ({line:.200})");
        }
    }
    Ok(format!("{}{last_words}; \"towline logs {}\" has its output", failure_of(&run), run.id))
}

pub(crate) async fn check_failed(handle: &Handle) -> Result<String, Error> {
    let run = handle.run();
    let mut text = format!(
        "Towline ran this task's check, and it {}. Find the cause and fix it, without weakening the check or the tests. \
         The check runs again when you end your turn.\n\nThe check: {:.2000}\n",
        failure_of(&run),
        run.command
    );
    for (stream, name) in [(Stream::Stdout, "standard output"), (Stream::Stderr, "standard error")] {
        let start = run.stream(stream).bytes.saturating_sub(MAX_OUTPUT);
        let page = handle.page(stream, start, MAX_OUTPUT as usize).await?;
        if !page.text.trim().is_empty() {
            let heading = if start > 0 { "The end of its" } else { "Its" };
            text += &format!("\n{heading} {name}:\n{}\n", page.text.trim_end());
        }
    }
    Ok(text)
}

pub(crate) fn files_keep_changing(paths: &[String]) -> String {
    format!(
        "This task's check passes, but these files change each time that it runs, so Towline can't tell what it has \
         checked. If they are only its output, delete them and have git ignore them.\n\n{}",
        list(paths)
    )
}

pub(crate) fn files_are_unusable(cause: &str) -> String {
    format!("Towline can't take this task's files as they are: {cause}")
}

pub(crate) fn conflicts(base: &str, paths: &[String]) -> String {
    format!(
        "Towline has brought the latest {base} into your checkout. These files conflict with your work, and most of them \
         now hold conflict markers. Edit them so that they keep what both sides meant. No git merge is in progress.\n\n{}",
        list(paths)
    )
}

pub(crate) fn conflicts_remain(paths: &[String]) -> String {
    format!("These files still hold conflict markers. Resolve them.\n\n{}", list(paths))
}

pub(crate) const AFTER_CRASH: &str = "Your process ended in the middle of your last turn, and has been started again. A command \
                                      may have been cut off. Look at how things stand, and go on with the task.";

pub(crate) const AFTER_NEW_BUDGET: &str =
    "Your budget ran out, and has been raised. Go on with the task from where you were.";

fn list(paths: &[String]) -> String {
    let mut lines: Vec<_> = paths.iter().take(MAX_NAMES).map(|path| format!("- {path:?}")).collect();
    if paths.len() > MAX_NAMES {
        lines.push(format!("- and {} more", paths.len() - MAX_NAMES));
    }
    lines.join("\n")
}

/// The agent's own commit messages come first, and the task's text stands in where it has made no commit.
pub(crate) fn commit_message(task: &Task) -> towline_git::Message {
    let subject = format!("{:.MAX_SUBJECT$}", task.title);
    let text = task.text.trim();
    // A first line that is too long for the subject is given whole in the body.
    let body = if text.lines().next() == Some(&subject) { text[subject.len()..].trim() } else { text };
    let fallback = format!("{subject}\n\n{body}").trim_end().to_owned();
    towline_git::Message { fallback, trailers: format!("Towline-Task: {}", task.id) }
}
