//! The Agent Client Protocol, version 1: the messages that a client sends, and what it reads in an agent's.
//!
//! Towline offers an agent neither its files nor a terminal, so the agent acts by itself and only asks for permission.

use std::borrow::Cow;

use crate::meta::TOWLINE_INFO;
use crate::{Message, Object, json, translate};

pub const VERSION: &str = "1";
pub const INITIALIZE: &str = "initialize";
pub const NEW_SESSION: &str = "session/new";
pub const PROMPT: &str = "session/prompt";
pub const CANCEL: &str = "session/cancel";
pub const UPDATE: &str = "session/update";
pub const REQUEST_PERMISSION: &str = "session/request_permission";
/// The error code of an agent that is not signed in.
pub const AUTH_REQUIRED: i64 = -32000;

/// The id of a request that is sent once is its method.
fn once(method: &str, params: &str) -> String {
    Message::compose(Some(&json::quote(method)), method, params)
}

pub fn initialize() -> String {
    let capabilities = r#"{"fs":{"readTextFile":false,"writeTextFile":false},"terminal":false}"#;
    once(
        INITIALIZE,
        &json::object([
            ("protocolVersion", VERSION),
            ("clientCapabilities", capabilities),
            ("clientInfo", TOWLINE_INFO),
        ]),
    )
}

/// `servers` is a raw array.
pub fn new_session(cwd: &str, servers: &str) -> String {
    once(NEW_SESSION, &json::object([("cwd", json::quote(cwd).as_str()), ("mcpServers", servers)]))
}

pub fn prompt(id: &str, session: &str, text: &str) -> String {
    let params =
        json::object([("sessionId", json::quote(session)), ("prompt", json::array([translate::text_block(text)]))]);
    Message::compose(Some(&json::quote(id)), PROMPT, &params)
}

pub fn cancel(session: &str) -> String {
    Message::compose(None, CANCEL, &json::object([("sessionId", json::quote(session))]))
}

/// The raw outcome that picks a request's option of this `kind`, if it has one. Each agent has its own ids for them.
pub fn selected(request: &Message, kind: &str) -> Option<String> {
    let mut options = request.params().elements("options").into_iter().map(Object::or_empty);
    let id = options.find(|option| option.string("kind").as_deref() == Some(kind))?.get("optionId")?;
    Some(json::object([("outcome", r#""selected""#), ("optionId", id)]))
}

pub const CANCELLED: &str = r#"{"outcome":"cancelled"}"#;

/// The text of a content block, or its kind in brackets.
pub fn text<'a>(block: &Object<'a>) -> Cow<'a, str> {
    block.string("text").unwrap_or_else(|| format!("[{}]", block.string("type").unwrap_or_default()).into())
}

/// A tool call, or an update that has only what changed.
pub struct ToolCall<'a>(pub Object<'a>);

/// One file's change.
pub struct Diff<'a> {
    pub path: Cow<'a, str>,
    pub old: Cow<'a, str>,
    pub new: Cow<'a, str>,
}

impl<'a> ToolCall<'a> {
    pub const KINDS: [&'static str; 10] =
        ["read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other"];

    pub fn id(&self) -> Cow<'a, str> {
        self.0.string("toolCallId").unwrap_or_default()
    }

    pub fn kind(&self) -> &'static str {
        let kind = self.0.string("kind");
        Self::KINDS.into_iter().find(|known| kind.as_deref() == Some(known)).unwrap_or("other")
    }

    /// Raw JSON for the call after `update`.
    pub fn updated(&self, update: &Object) -> String {
        let changes: Vec<_> =
            update.iter().filter(|(name, value)| name != "sessionUpdate" && *value != "null").take(64).collect();
        // opencode names the folder once, and leaves it out when it asks.
        let folder = self.0.child("rawInput").get("workdir").zip(update.object("rawInput"));
        let input = folder.map(|(folder, input)| input.edit().default("workdir", folder).finish());
        let value = |name: &str, given| input.as_deref().filter(|_| name == "rawInput").unwrap_or(given);
        changes.iter().fold(self.0.edit(), |edit, (name, given)| edit.set(name, value(name, given))).finish()
    }

    /// The shell text of a call that executes, with the variables that it sets.
    pub fn command(&self) -> Option<String> {
        let variables = self.0.child("rawInput").child("env");
        let set = variables
            .iter()
            .map(|(name, raw)| format!("{name}={} ", shell_word(&json::string(raw).unwrap_or(raw.into()))));
        Some(set.chain([self.bare_command()?]).collect())
    }

    /// Gemini CLI has it in the title, and others have a list of words.
    fn bare_command(&self) -> Option<String> {
        let input = self.0.child("rawInput");
        let given = input.get("command").or(input.get("cmd"));
        let words: Option<Vec<_>> = given.and_then(|raw| json::read::<Vec<String>>(raw).ok());
        let is_shell = |path: &str| {
            let name = ["/bin/", "/usr/bin/"].into_iter().find_map(|folder| path.strip_prefix(folder)).unwrap_or(path);
            matches!(name, "sh" | "bash" | "zsh")
        };
        match words.as_deref() {
            _ if self.kind() != "execute" => None,
            Some([shell, flag, script]) if is_shell(shell) && matches!(&**flag, "-c" | "-lc") => Some(script.clone()),
            Some(words) => Some(words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")),
            None if input.is_empty() => self.0.string("title").map(Into::into),
            None => given.and_then(json::string).map(Into::into),
        }
    }

    /// The folder in which it runs, where the agent says so.
    pub fn cwd(&self) -> Option<Cow<'a, str>> {
        let input = self.0.child("rawInput");
        ["workdir", "dir_path", "cwd"].into_iter().find_map(|name| input.string(name)).or_else(|| {
            // Gemini CLI shows "[in FOLDER] (DESCRIPTION)". The model wrote both, so in doubt all of it is the folder.
            let shown = self.shown();
            let rest =
                shown.strip_prefix("[in ").filter(|_| self.kind() == "execute")?.trim_end_matches(" [background]");
            Some(
                rest.split_once(']')
                    .filter(|(_, after)| !after.contains(']'))
                    .map_or(rest, |it| it.0)
                    .to_owned()
                    .into(),
            )
        })
    }

    /// Every file that it names, as the agent wrote it.
    pub fn paths(&self) -> Vec<Cow<'a, str>> {
        let input = self.0.child("rawInput");
        let located = self.0.elements("locations").into_iter().filter_map(|it| Object::or_empty(it).string("path"));
        let given = ["path", "file_path", "filePath", "filepath"].into_iter().filter_map(|name| input.string(name));
        located.chain(self.diffs().map(|diff| diff.path)).chain(given).collect()
    }

    pub fn diffs(&self) -> impl Iterator<Item = Diff<'a>> + use<'a> {
        self.content("diff").filter_map(|diff| {
            let [old, new] = ["oldText", "newText"].map(|name| diff.string(name).unwrap_or_default());
            Some(Diff { path: diff.string("path")?, old, new })
        })
    }

    /// The text that it shows, which before the call has run is the agent's own.
    pub fn shown(&self) -> String {
        self.content("content").map(|item| text(&item.child("content"))).collect::<Vec<_>>().join("\n")
    }

    fn content(&self, kind: &'static str) -> impl Iterator<Item = Object<'a>> + use<'a> {
        let items = self.0.elements("content").into_iter().map(Object::or_empty);
        items.filter(move |item| item.string("type").as_deref() == Some(kind))
    }
}

/// `text` as one word for a shell.
pub fn shell_word(text: &str) -> String {
    let is_plain =
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+/.,:@%".contains(&byte));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_s_folder_is_never_taken_for_the_agent_s_own() {
        let cwd = |call: &str| ToolCall(Object::or_empty(call)).cwd().map(String::from).unwrap_or_default();
        let shown =
            |text| format!(r#"{{"kind":"execute","content":[{{"type":"content","content":{{"text":"{text}"}}}}]}}"#);
        assert_eq!(cwd(&shown("[in sub] (why) [background]")), "sub");
        assert_eq!(cwd(&shown("[in .] (x)/../up] (why)")), ".] (x)/../up] (why)");
        let first = ToolCall(Object::or_empty(r#"{"rawInput":{"cwd":"/own","workdir":"sub"}}"#));
        assert_eq!(cwd(&first.updated(&Object::or_empty(r#"{"rawInput":{"command":"ls"}}"#))), "sub");
    }

    #[test]
    fn a_command_reads_the_same_from_every_agent() {
        let command =
            |rest: &str| ToolCall(Object::or_empty(&format!(r#"{{"kind":"execute",{rest}}}"#))).command().unwrap();
        for rest in [
            r#""title":"npm test""#,
            r#""title":"Run the tests","rawInput":{"command":"npm test"}"#,
            r#""rawInput":{"command":["/bin/bash","-lc","npm test"]}"#,
            r#""rawInput":{"command":["npm","test"]}"#,
        ] {
            assert_eq!(command(rest), "npm test");
        }
        assert_eq!(command(r#""rawInput":{"command":["./bash","-c","npm test"]}"#), "./bash -c 'npm test'");
        assert_eq!(ToolCall(Object::or_empty(r#"{"kind":"edit","title":"npm test"}"#)).command(), None);
    }
}
