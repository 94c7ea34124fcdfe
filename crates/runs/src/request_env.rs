//! Which variables a request may set for its run.
//!
//! A runner's program starts on the host, with the request's variables. If that program is a wall, such as `docker` or
//! `ssh`, a variable like `LD_PRELOAD` or `DOCKER_HOST` would act before the wall is up. No list of such variables is
//! complete, so a runner like that takes only those that its `request_env` lists.

use std::path::Path;

use towline_keeper::Program;

/// Programs that run the request's text themselves, so that a variable can do nothing that the text can't.
const INTERPRETERS: [&str; 9] = ["sh", "bash", "dash", "zsh", "python", "node", "ruby", "perl", "php"];

fn is_interpreter(program: &Program) -> bool {
    let name = Path::new(&program.command).file_name().unwrap_or_default().to_string_lossy();
    let without_version = name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
    // Any other argument may be a script, which gets the text only as data.
    let has_only_flags = !program.args.is_empty() && program.args.iter().all(|argument| argument.starts_with('-'));
    INTERPRETERS.contains(&without_version) && has_only_flags
}

/// Says why a request can't set `variable` on a configured runner that does not list it, if it can't.
pub(crate) fn obstacle(program: &Program, variable: &str) -> Option<&'static str> {
    if program.env.contains_key(variable) {
        Some("the runner sets it")
    } else if variable == "PATH" || variable.starts_with("LD_") || variable.starts_with("DYLD_") {
        Some("it decides which code the runner's program is made of")
    } else if !is_interpreter(program) {
        Some("it could steer the runner's own program")
    } else {
        None
    }
}
