//! What an agent goes on doing after it has ended its turn, folded from its run's log.
//!
//! Claude Code lists its commands in the background, and takes a turn of its own when one ends. It and Codex say when they
//! are busy. Any other agent is taken to be at work for as long as it goes on writing.

use std::time::Duration;

use tokio::time::Instant;

/// An agent that does not say when it is done is taken to be so after this long a silence.
const QUIET: Duration = Duration::from_secs(5);
const MAX_COMMANDS: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Occupation {
    /// It says that it is in a turn.
    Busy,
    /// It seems to be in one.
    Presumed,
    /// It only waits for a command.
    Background,
}

/// What an agent tells of its own work.
pub(crate) enum Report {
    Busy(bool),
    /// These are the ids of all the commands that it has in the background.
    Commands(Vec<String>),
}

struct Command {
    id: String,
    /// This is when this daemon learned of it. An interrupt takes that away, so that nothing waits for it any more.
    since: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct OwnWork {
    commands: Vec<Command>,
    is_busy: bool,
    is_presumed: bool,
}

impl OwnWork {
    pub(crate) fn note(&mut self, report: Report) {
        match report {
            Report::Busy(is_busy) => {
                self.is_busy = is_busy;
                self.is_presumed = false;
            }
            Report::Commands(mut ids) => {
                ids.truncate(MAX_COMMANDS);
                let before = self.commands.len();
                self.commands.retain(|command| ids.contains(&command.id));
                // The turn that follows a command's end is announced a moment later.
                self.is_presumed |= self.commands.len() < before;
                ids.retain(|id| self.commands.iter().all(|command| command.id != *id));
                self.commands.extend(ids.into_iter().map(|id| Command { id, since: Some(Instant::now()) }));
            }
        }
    }

    pub(crate) fn presume(&mut self) {
        self.is_presumed = true;
    }

    pub(crate) fn note_prompt(&mut self) {
        self.is_presumed = false;
    }

    pub(crate) fn note_cancel(&mut self) {
        self.is_busy = false;
        self.is_presumed = false;
        for command in &mut self.commands {
            command.since = None;
        }
    }

    /// Returns what it is occupied with, and until when that counts. No sign of work counts for longer than `patience`.
    pub(crate) fn occupation(
        &self,
        last_heard: Instant,
        is_in_tool_call: bool,
        patience: Duration,
    ) -> Option<(Occupation, Instant)> {
        let mut candidates = Vec::new();
        if self.is_busy {
            candidates.push((Occupation::Busy, last_heard + patience));
        }
        if self.is_presumed {
            let quiet = if is_in_tool_call { patience } else { QUIET.min(patience) };
            candidates.push((Occupation::Presumed, last_heard + quiet));
        }
        if let Some(newest) = self.commands.iter().filter_map(|command| command.since).max() {
            candidates.push((Occupation::Background, newest + patience));
        }
        candidates.into_iter().find(|(_, ends)| *ends > Instant::now())
    }
}
