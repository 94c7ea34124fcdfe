//! Recognises a command that starts a coding agent.

/// Each agent's program, and the options that make it report its turns as JSON.
const AGENTS: [(&str, &str); 4] = [
    ("claude", "-p --verbose --output-format stream-json"),
    ("codex", "exec --json"),
    ("gemini", "--output-format stream-json"),
    ("opencode", "run --format json"),
];

/// The npm packages that hold those programs under another name.
const PACKAGES: [(&str, &str); 3] = [("claude-code", "claude"), ("gemini-cli", "gemini"), ("opencode-ai", "opencode")];

/// Programs that start the one named after them.
const WRAPPERS: [&str; 12] =
    ["env", "exec", "time", "timeout", "nice", "nohup", "sudo", "npx", "bunx", "node", "sh", "bash"];

/// If the shell text starts a known agent, how to start that one so that its words can be told from its tools' output.
pub fn json_invocation(shell_text: &str) -> Option<String> {
    let mut programs = shell_text.split([';', '&', '|', '(', '`', '\n']).filter_map(program);
    let (name, options) = programs.find_map(|program| AGENTS.into_iter().find(|(name, _)| *name == program))?;
    Some(format!("{name} {options}"))
}

/// The name of the program that a simple command runs, without its folder, version or extension.
fn program(command: &str) -> Option<&str> {
    for word in command.split_whitespace() {
        let word = word.trim_matches(['"', '\'']);
        if is_setting(word) {
            continue;
        }
        let file = word.rsplit('/').next()?;
        let name = file.split(['@', '.']).next()?;
        if WRAPPERS.contains(&name) {
            continue;
        }
        return match PACKAGES.into_iter().find(|(package, _)| *package == name) {
            Some((_, program)) => Some(program),
            None => Some(name),
        };
    }
    None
}

/// Whether a word sets a variable, or is an option or a number for a wrapper.
fn is_setting(word: &str) -> bool {
    word.contains('=') || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
}
