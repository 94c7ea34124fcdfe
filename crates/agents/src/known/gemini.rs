//! Gemini CLI. A policy at the administrator's tier wins over its user's settings, and makes it ask about every tool call.

use towline_keeper::{FILES_FOLDER, Program};

/// It reports a new mode as a piece of its reply that starts with this.
pub(super) const MODE_NEWS: &str = "[MODE_UPDATE] ";

const POLICY_FILE: &str = "policy.toml";

pub(super) fn prepare(program: &mut Program) {
    program.files.insert(POLICY_FILE.into(), include_str!("gemini-policy.toml").into());
    program.args.extend(["--admin-policy".into(), format!("{FILES_FOLDER}/{POLICY_FILE}")]);
}
