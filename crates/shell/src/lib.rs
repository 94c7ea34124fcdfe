//! Splits shell text into its commands, and finds the paths that they touch.
//!
//! The text may be run by bash, dash or zsh. A script without [`Script::doubt`] does the same in all three, or else
//! lists what any of them could do. `docs/reference/shell-text.md` describes the behaviour.
//!
//! `syntax` turns the text into tokens, and `word` removes their quotes. `reader` follows the tokens from folder to
//! folder. For each simple command, `wrappers` finds the program, `programs` says what it does with its arguments, and
//! `files` turns those into real paths. `pattern` compares the result with a rule.

mod command;
mod disk;
mod doubt;
mod files;
mod glob;
mod options;
mod pattern;
mod programs;
mod reader;
mod syntax;
mod word;
mod wrappers;

use std::path::Path;

pub use command::{Command, Tree};
pub use disk::real_path;
pub use pattern::CommandPattern;

/// Where the shell starts.
#[derive(Debug, Clone, Copy)]
pub struct Start<'a> {
    /// The shell's folder. If it is unknown, relative paths stay relative, and writing to one is a doubt.
    pub folder: Option<&'a Path>,
    /// What `~` stands for.
    pub home: Option<&'a Path>,
}

/// What some shell text would do.
#[derive(Debug, Clone)]
pub struct Script {
    /// Every simple command that was found, also inside substitutions, loops, functions and `sh -c`.
    pub commands: Vec<Command>,
    /// This completes "Towline can't read it with certainty, because ...". If it is set, no pattern surely matches
    /// any of the commands, and there may be commands that were not found.
    pub doubt: Option<&'static str>,
}

/// Reads shell text. This blocks, since it follows symlinks and expands globs, but all of its work is bounded.
pub fn read(text: &str, start: Start) -> Script {
    reader::read(text, start)
}
