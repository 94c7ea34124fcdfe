//! The reasons why text can't be read with certainty.

pub(crate) const TOO_LONG: &str = "it is too long";
pub(crate) const TOO_DEEP: &str = "it is nested too deeply";
pub(crate) const TOO_COMPLEX: &str = "it is too complex";
pub(crate) const TOO_MANY_FILES: &str = "it touches too many files";
pub(crate) const SYNTAX: &str = "its syntax is invalid or unusual";
pub(crate) const CONTROL_CHARACTER: &str = "it contains a control character or an unusual space";
pub(crate) const EXPANSION: &str = "it uses a variable or a substitution";
pub(crate) const COMPOUND: &str = "it uses a loop, a condition or a function";
pub(crate) const DIALECT: &str = "bash, dash and zsh may read it differently";
pub(crate) const SHELL_STATE: &str = "it changes the shell's variables or settings";
pub(crate) const HIDDEN_SCRIPT: &str = "it runs other text as a script";
pub(crate) const HIDDEN_FILES: &str = "it changes files that it does not name";
pub(crate) const HOME: &str = "it names a home folder that Towline does not know";
pub(crate) const FOLDER: &str = "it depends on a folder that Towline does not know";
pub(crate) const DESCRIPTOR: &str = "it uses an unusual redirection";
pub(crate) const GLOB: &str = "a glob in it could stand for a program, an option or a destination";
pub(crate) const LINK: &str = "a path in it leads through a symlink that Towline can't follow";
pub(crate) const CHANGED_PATH: &str = "one of its commands can change what the paths of another mean";

/// Keeps the first reason that was found.
#[derive(Debug, Default)]
pub(crate) struct Doubt(Option<&'static str>);

impl Doubt {
    pub(crate) fn raise(&mut self, reason: &'static str) {
        self.0.get_or_insert(reason);
    }

    pub(crate) fn reason(&self) -> Option<&'static str> {
        self.0
    }
}
