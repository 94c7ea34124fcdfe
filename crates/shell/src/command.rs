//! One simple command.

use std::path::PathBuf;

use crate::options::{self, is_listed, is_option};
use crate::pattern::CommandPattern;
use crate::wrappers::{self, Layer, program_name};

/// The first operand of these says what they do.
const WITH_SUBCOMMANDS: &str = "git npm pnpm yarn bun deno cargo rustup go docker podman kubectl helm gh pip pip3 uv \
    poetry bundle gem composer dotnet terraform brew apt apt-get systemctl aws gcloud az towline";
/// These take targets, of which the first says enough for a grant.
const WITH_TARGETS: &str = "make just mvn mvnw gradle gradlew rake";
/// These programs run whatever their arguments say. A version number may follow the name.
const INTERPRETERS: &str = "python pypy node nodejs tsx ts-node ruby perl php lua luajit awk gawk mawk java rscript \
    tclsh osascript pwsh ssh su script parallel";

/// One simple command, and the paths that it touches.
#[derive(Debug, Clone, Default)]
pub struct Command {
    /// The command as it was written, for people.
    pub text: String,
    /// Its literal words, after the wrappers that change nothing.
    pub words: Vec<String>,
    /// The real path of each folder that it may run in. This is empty if the folder is unknown.
    pub folders: Vec<PathBuf>,
    /// The real paths of its output redirections, and of the targets of known writers.
    pub writes: Vec<PathBuf>,
    /// The real paths of its input redirections.
    pub reads: Vec<PathBuf>,
    /// The real paths of every other word that could be a path. They are only for rules that ask or deny.
    pub operands: Vec<PathBuf>,
    /// Those of its writes that pass a symlink, as they were named.
    pub linked_writes: Vec<PathBuf>,
    /// The same for its reads and operands.
    pub linked_operands: Vec<PathBuf>,
    /// The folders that it reads recursively.
    pub searched: Vec<Tree>,
    /// Its words with all wrappers, of which `layers` are parts.
    pub(crate) all_words: Vec<String>,
    pub(crate) layers: Vec<Layer>,
    /// A pattern must have at least this many words, so that it names every risky option.
    pub(crate) risky_words: usize,
    /// A pattern may have at most this many words. The next one came from a glob, or the script is uncertain.
    pub(crate) certain_words: usize,
    /// Its risky options only write, and don't run another program.
    pub(crate) only_writes: bool,
    pub(crate) is_inert: bool,
}

/// A folder that a command reads with all that is beneath it.
#[derive(Debug, Clone, PartialEq)]
pub struct Tree {
    pub folder: PathBuf,
    /// It reads names that start with a dot, too.
    pub includes_hidden: bool,
}

impl Command {
    /// It only changes the shell's own folder or does nothing, so it needs no `commands` rule. Its writes still count.
    pub fn is_inert(&self) -> bool {
        self.is_inert
    }

    /// What a grant should cover: the program, its subcommand, and the flag that made it risky. This is `None` where
    /// leading words would allow anything. The pattern surely matches this command.
    pub fn leading_words(&self) -> Option<CommandPattern> {
        let name = program_name(self.words.first()?);
        if self.runs_anything(&name) || (self.risky_words > 0 && !self.only_writes) {
            return None;
        }
        let length = self.subcommand_length(&name)?.max(self.risky_words).max(self.destructive_length(&name));
        let pattern = CommandPattern::from_words(self.words.get(..length)?.to_vec()).ok()?;
        pattern.surely_matches(self).then_some(pattern)
    }

    fn runs_anything(&self, name: &str) -> bool {
        let second = self.words.get(1).map_or("", String::as_str);
        let runs_by_subcommand = match name {
            "docker" | "podman" | "kubectl" => is_listed("run exec", second),
            "deno" => is_listed("run eval", second),
            "git" => is_listed("config bisect submodule filter-branch difftool", second),
            _ => is_listed(wrappers::running_subcommands(name), second),
        };
        let without_version = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        runs_by_subcommand
            || wrappers::is_shell(name)
            || wrappers::is_runner(name)
            || is_listed(INTERPRETERS, without_version)
    }

    /// This is `None` if the words up to the subcommand can't be told, as in `npm --prefix x test`.
    fn subcommand_length(&self, name: &str) -> Option<usize> {
        if !has_subcommands(name) && !is_listed(WITH_TARGETS, name) {
            return Some(1);
        }
        let second = self.words.get(1)?;
        if second.starts_with(['-', '+']) {
            return is_listed("--version --help", second).then_some(2);
        }
        let has_two_levels = match name {
            "npm" | "pnpm" | "yarn" | "bun" => is_listed("run run-script", second),
            "git" => is_listed("stash remote worktree", second),
            "docker" | "podman" => is_listed("compose container image volume network system", second),
            "uv" => is_listed("pip tool", second),
            _ => is_listed("gh aws gcloud az", name),
        };
        match self.words.get(2) {
            Some(third) if has_two_levels && !is_option(third) => Some(3),
            Some(_) if has_two_levels && name != "git" => None,
            _ => Some(2),
        }
    }

    fn destructive_length(&self, name: &str) -> usize {
        let flags = match (name, self.words.get(1).map(String::as_str)) {
            ("rm", _) => "-r -R --recursive",
            ("chmod" | "chown", _) => "-R --recursive",
            ("git", Some("push")) => "-f --force --force-with-lease -d --delete --mirror",
            ("git", Some("reset")) => "--hard",
            ("git", Some("clean" | "checkout")) => "-f --force",
            _ => return 0,
        };
        options::find_last(&self.words, 1, flags, "").map_or(0, |index| index + 1)
    }
}

pub(crate) fn has_subcommands(name: &str) -> bool {
    is_listed(WITH_SUBCOMMANDS, name)
}
