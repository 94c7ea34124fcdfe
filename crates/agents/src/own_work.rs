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
    /// It only waits for a command or a tool call.
    Background,
}

/// What an agent tells of its own work.
pub(crate) enum Report {
    Busy(bool),
    /// These are the ids of all the commands that it has in the background.
    Commands(Vec<String>),
}

/// What an agent has open.
#[derive(Clone, Copy)]
pub(crate) enum Open {
    Nothing,
    ToolCall,
    /// It waits for an answer, perhaps a person's.
    Request,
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
    /// This is its latest sign of work, if it seems to have gone on after its turn.
    presumed_at: Option<Instant>,
}

impl OwnWork {
    pub(crate) fn note(&mut self, report: Report) {
        match report {
            Report::Busy(is_busy) => {
                self.is_busy = is_busy;
                self.presumed_at = None;
            }
            Report::Commands(mut ids) => {
                ids.truncate(MAX_COMMANDS);
                let before = self.commands.len();
                self.commands.retain(|command| ids.contains(&command.id));
                // The turn that follows a command's end is announced a moment later.
                if self.commands.len() < before {
                    self.presume();
                }
                ids.retain(|id| self.commands.iter().all(|command| command.id != *id));
                self.commands.extend(ids.into_iter().map(|id| Command { id, since: Some(Instant::now()) }));
            }
        }
    }

    pub(crate) fn presume(&mut self) {
        self.presumed_at = Some(Instant::now());
    }

    /// Notes a sign of work that is no reason to presume any, but shows that what is presumed goes on.
    pub(crate) fn note_progress(&mut self) {
        if self.presumed_at.is_some() {
            self.presume();
        }
    }

    pub(crate) fn note_prompt(&mut self) {
        self.presumed_at = None;
    }

    pub(crate) fn note_cancel(&mut self) {
        self.is_busy = false;
        self.presumed_at = None;
        for command in &mut self.commands {
            command.since = None;
        }
    }

    /// Returns what it is occupied with, and until when that counts. No sign of work counts for longer than `patience`,
    /// and nothing is presumed once its turn has been over for that long.
    pub(crate) fn occupation(
        &self,
        last_heard: Instant,
        turn_ended_at: Instant,
        open: Open,
        patience: Duration,
    ) -> Option<(Occupation, Instant)> {
        let mut candidates = Vec::new();
        if self.is_busy {
            candidates.push((Occupation::Busy, last_heard + patience));
        }
        if let Some(presumed_at) = self.presumed_at {
            let latest = turn_ended_at + patience;
            candidates.push((Occupation::Presumed, latest.min(presumed_at + QUIET)));
            match open {
                Open::Request => candidates.push((Occupation::Presumed, latest)),
                Open::ToolCall => candidates.push((Occupation::Background, latest)),
                Open::Nothing => {}
            }
        }
        if let Some(newest) = self.commands.iter().filter_map(|command| command.since).max() {
            candidates.push((Occupation::Background, newest + patience));
        }
        candidates.into_iter().find(|(_, ends)| *ends > Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(30);

    /// The agent has just written some line.
    fn occupation(work: &OwnWork, turn_ended_at: Instant, open: Open) -> Option<Occupation> {
        work.occupation(Instant::now(), turn_ended_at, open, PATIENCE).map(|(occupation, _)| occupation)
    }

    #[test]
    fn only_work_renews_what_is_presumed_and_not_for_ever() {
        let now = Instant::now();
        let mut work = OwnWork { presumed_at: Some(now - QUIET), ..OwnWork::default() };
        assert_eq!(occupation(&work, now, Open::Nothing), None);
        assert_eq!(occupation(&work, now, Open::ToolCall), Some(Occupation::Background));
        assert_eq!(occupation(&work, now, Open::Request), Some(Occupation::Presumed));
        work.note_progress();
        assert_eq!(occupation(&work, now, Open::Nothing), Some(Occupation::Presumed));
        assert_eq!(occupation(&work, now - PATIENCE, Open::ToolCall), None);
    }
}
