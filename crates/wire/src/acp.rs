//! The Agent Client Protocol, version 1: the messages that a client sends, and what it reads in an agent's.
//!
//! Towline offers an agent neither its files nor a terminal, so the agent acts by itself and only asks for permission.

use std::borrow::Cow;

use crate::meta::TOWLINE_INFO;
use crate::{Message, Object, json};

pub const VERSION: &str = "1";
pub const INITIALIZE: &str = "initialize";
pub const NEW_SESSION: &str = "session/new";
pub const RESUME_SESSION: &str = "session/resume";
/// This resumes a session too, but first replays its history as updates.
pub const LOAD_SESSION: &str = "session/load";
pub const AUTHENTICATE: &str = "authenticate";
pub const SET_MODE: &str = "session/set_mode";
pub const SET_CONFIG_OPTION: &str = "session/set_config_option";
/// An agent that has no config option for its model may have this.
pub const SET_MODEL: &str = "session/set_model";
pub const PROMPT: &str = "session/prompt";
/// This extension adds a prompt to the turn that is under way.
pub const STEER: &str = "_session/steering";
pub const CANCEL: &str = "session/cancel";
pub const UPDATE: &str = "session/update";
pub const REQUEST_PERMISSION: &str = "session/request_permission";
/// An agent asks its user to fill in a form.
pub const ELICIT: &str = "elicitation/create";
/// The error code of an agent that is not signed in.
pub const AUTH_REQUIRED: i64 = -32000;

/// How many members of one update are applied to a tool call.
const MAX_UPDATED_MEMBERS: usize = 64;

/// Where a prompt says which delivery of which message it is.
const DELIVERY_META: &str = "towline/delivery";

/// A request to an agent that has no id yet.
pub struct Call {
    pub method: &'static str,
    /// This is raw JSON.
    pub params: String,
}

impl Call {
    /// Adds a member to the `_meta` of its params. `value` is raw JSON.
    pub fn with_meta(self, name: &str, value: &str) -> Self {
        let params = Object::or_empty(&self.params);
        let meta = params.child("_meta").edit().set(name, value).finish();
        Self { method: self.method, params: params.edit().set("_meta", meta).finish() }
    }

    /// Makes the request that follows so many `earlier` ones. Some agents read only integer ids. A prompt's id is even and
    /// any other is odd, so a response shows by itself whether it ends a turn.
    pub fn after(&self, earlier: u64) -> String {
        let id = if self.method == PROMPT { 2 * earlier + 2 } else { 2 * earlier + 1 };
        Message::compose(Some(&id.to_string()), self.method, &self.params)
    }
}

/// Whether a response has the kind of id that [`Call::after`] gives to prompts.
pub fn answers_prompt(response: &Message) -> bool {
    response.id().parse::<u64>().is_ok_and(|id| id.is_multiple_of(2))
}

pub fn initialize() -> Call {
    let capabilities =
        r#"{"fs":{"readTextFile":false,"writeTextFile":false},"terminal":false,"elicitation":{"form":{}}}"#;
    let params = [("protocolVersion", VERSION), ("clientCapabilities", capabilities), ("clientInfo", TOWLINE_INFO)];
    Call { method: INITIALIZE, params: json::object(params) }
}

/// Opens a session by `method`: a new one, or the `earlier` one. `servers` is a raw array, and `meta` a raw object.
pub fn open_session(method: &'static str, earlier: Option<&str>, cwd: &str, servers: &str, meta: Option<&str>) -> Call {
    let earlier = earlier.map(json::quote);
    let params = Object::EMPTY.edit().put("sessionId", earlier.as_deref()).set("cwd", json::quote(cwd));
    Call { method, params: params.set("mcpServers", servers).put("_meta", meta).finish() }
}

fn call_with_texts(method: &'static str, params: &[(&str, &str)]) -> Call {
    Call { method, params: json::object(params.iter().map(|(name, text)| (name, json::quote(text)))) }
}

pub fn authenticate(method_id: &str) -> Call {
    call_with_texts(AUTHENTICATE, &[("methodId", method_id)])
}

pub fn set_mode(session: &str, mode: &str) -> Call {
    call_with_texts(SET_MODE, &[("sessionId", session), ("modeId", mode)])
}

pub fn set_model(session: &str, model: &str) -> Call {
    call_with_texts(SET_MODEL, &[("sessionId", session), ("modelId", model)])
}

pub fn set_config_option(session: &str, option: &str, value: &str) -> Call {
    call_with_texts(SET_CONFIG_OPTION, &[("sessionId", session), ("configId", option), ("value", value)])
}

/// Each of `blocks` is raw JSON. `delivery` is for [`delivery_of`].
pub fn prompt(delivery: &str, session: &str, blocks: &[String]) -> Call {
    let meta = json::object([(DELIVERY_META, json::quote(delivery))]);
    Call { method: PROMPT, params: prompt_params(session, blocks, meta) }
}

/// Does the same for the turn that is under way. If that is over, the agent is asked to start none by itself, since
/// nothing would tell of that turn's end.
pub fn steer(delivery: &str, session: &str, blocks: &[String]) -> Call {
    let if_idle = r#"{"idleBehavior":"promptRequired"}"#;
    let meta = json::object([(DELIVERY_META, json::quote(delivery)), ("steering", if_idle.into())]);
    Call { method: STEER, params: prompt_params(session, blocks, meta) }
}

fn prompt_params(session: &str, blocks: &[String], meta: String) -> String {
    json::object([("sessionId", json::quote(session)), ("_meta", meta), ("prompt", json::array(blocks))])
}

/// Returns the name of the delivery that a prompt or a steering request is. Towline 0.1.0 gave that as the request's id.
pub fn delivery_of(request: &Message) -> String {
    match request.meta().string(DELIVERY_META) {
        Some(delivery) => delivery.into(),
        None => request.id().trim_matches('"').into(),
    }
}

pub fn image_block(media_type: &str, base64: &str) -> String {
    json::object([("type", json::quote("image")), ("mimeType", json::quote(media_type)), ("data", json::quote(base64))])
}

pub fn cancel(session: &str) -> String {
    Message::compose(None, CANCEL, &json::object([("sessionId", json::quote(session))]))
}

/// One answer that a request for permission offers.
pub struct PermissionOption {
    pub id: String,
    pub name: String,
}

/// Returns a request's options of this `kind`, such as `allow_once`. Each agent has its own ids for them.
pub fn options(request: &Message, kind: &str) -> Vec<PermissionOption> {
    let mut found = Vec::new();
    for option in request.params().elements("options").into_iter().map(Object::or_empty) {
        if option.string("kind").as_deref() == Some(kind)
            && let Some(id) = option.string("optionId")
        {
            let name = option.string("name").unwrap_or_else(|| id.clone());
            found.push(PermissionOption { id: id.into(), name: name.into() });
        }
    }
    found
}

/// Makes the raw outcome that picks an option.
pub fn selected(option_id: &str) -> String {
    json::object([("outcome", json::quote("selected")), ("optionId", json::quote(option_id))])
}

pub const CANCELLED: &str = r#"{"outcome":"cancelled"}"#;

/// The text of a content block, or its name in brackets.
pub fn text<'a>(block: &Object<'a>) -> Cow<'a, str> {
    block.string("text").unwrap_or_else(|| format!("[{}]", block_name(block)).into())
}

/// Says what a content block holds, such as a link, a file or an image, without its data.
fn block_name(block: &Object) -> String {
    let resource = block.child("resource");
    let member = |name| block.string(name).or_else(|| resource.string(name)).filter(|text| !text.is_empty());
    let kind = match &*block.string("type").unwrap_or_default() {
        "resource_link" => "link".to_owned(),
        "resource" => "file".to_owned(),
        other => format!("{other:.40}"),
    };
    let address = member("uri").filter(|uri| !uri.starts_with("data:"));
    match (member("title").or_else(|| member("name")), address) {
        (Some(name), Some(address)) if name != address => format!("{kind}: {name:.200} ({address:.500})"),
        (name, address) => match name.or(address).or_else(|| member("mimeType")) {
            Some(name) => format!("{kind}: {name:.500}"),
            None => kind,
        },
    }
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

    /// The kind that the agent gives it.
    pub fn declared_kind(&self) -> &'static str {
        let kind = self.0.string("kind");
        Self::KINDS.into_iter().find(|known| kind.as_deref() == Some(known)).unwrap_or("other")
    }

    /// Returns all that it does, the gravest first. Agents call a patch that deletes a file an edit, and some call a
    /// tool that runs shell text `other`.
    pub fn kinds(&self) -> Vec<&'static str> {
        match self.declared_kind() {
            // An MCP tool does more with its `command` than a shell would.
            "other" if self.runs_command() && self.is_mcp_tool() => vec!["execute", "other"],
            "other" if self.runs_command() => vec!["execute"],
            // This is how Codex asks about an MCP tool.
            "execute" if self.0.child("_meta").is_true("is_mcp_tool_call") => vec!["other"],
            "edit" => {
                let changes = self.file_changes();
                let deletions = changes.iter().filter(|change| *change == "delete").count();
                match deletions {
                    0 => vec!["edit"],
                    all if all == changes.len() => vec!["delete"],
                    _ => vec!["delete", "edit"],
                }
            }
            kind => vec![kind],
        }
    }

    fn is_mcp_tool(&self) -> bool {
        self.0.string("name").or_else(|| self.0.string("title")).is_some_and(|name| name.starts_with("mcp__"))
    }

    fn runs_command(&self) -> bool {
        match self.declared_kind() {
            "execute" => true,
            "other" => self.0.child("rawInput").string("command").is_some(),
            _ => false,
        }
    }

    /// What a patch does to each file, such as `add` or `delete`. Codex marks its diffs, and opencode lists the files.
    fn file_changes(&self) -> Vec<Cow<'a, str>> {
        let listed = self.listed_files();
        if listed.is_empty() {
            self.content("diff").map(|diff| diff.child("_meta").string("kind").unwrap_or_default()).collect()
        } else {
            listed.iter().map(|file| file.string("type").unwrap_or_default()).collect()
        }
    }

    fn listed_files(&self) -> Vec<Object<'a>> {
        self.0.child("rawInput").elements("files").into_iter().map(Object::or_empty).collect()
    }

    /// Returns raw JSON for the call after `update`.
    pub fn updated(&self, update: &Object) -> String {
        let changes: Vec<_> = update
            .iter()
            .filter(|(name, value)| name != "sessionUpdate" && *value != "null")
            .take(MAX_UPDATED_MEMBERS)
            .collect();
        let input_with_folder = self.input_with_folder(update);
        let mut edit = self.0.edit();
        for (name, value) in &changes {
            edit = match &input_with_folder {
                Some(input) if name == "rawInput" => edit.set(name, input),
                _ => edit.set(name, *value),
            };
        }
        edit.finish()
    }

    /// Returns the update's `rawInput` with this call's `workdir`. opencode names the folder once, and leaves it out
    /// when it asks.
    fn input_with_folder(&self, update: &Object) -> Option<String> {
        let folder = self.0.child("rawInput").get("workdir")?;
        let input = update.object("rawInput")?;
        Some(input.edit().default("workdir", folder).finish())
    }

    /// Returns the shell text of a call that executes, with the variables that it sets.
    pub fn command(&self) -> Option<String> {
        let command = self.bare_command()?;
        let mut text = String::new();
        for (name, raw) in self.0.child("rawInput").child("env").iter() {
            let value = json::string(raw).unwrap_or(raw.into());
            text.push_str(&format!("{name}={} ", shell_word(&value)));
        }
        Some(text + &command)
    }

    /// Gemini CLI has the command in the title, and others have a string or a list of words.
    fn bare_command(&self) -> Option<String> {
        if !self.runs_command() {
            return None;
        }
        let input = self.0.child("rawInput");
        if input.is_empty() {
            return self.0.string("title").map(Cow::into_owned);
        }
        let raw = input.get("command").or(input.get("cmd"))?;
        match json::read::<Vec<String>>(raw) {
            Ok(words) => Some(shell_text(&words)),
            Err(_) => json::string(raw).map(Cow::into_owned),
        }
    }

    /// Returns the folder in which it runs, where the agent says so.
    pub fn cwd(&self) -> Option<Cow<'a, str>> {
        let input = self.0.child("rawInput");
        let named = ["workdir", "dir_path", "cwd"].into_iter().find_map(|name| input.string(name));
        named.or_else(|| self.shown_folder().map(Cow::Owned))
    }

    /// Gemini CLI shows "[in FOLDER] (DESCRIPTION)". The model wrote both, so in doubt all of it is the folder.
    fn shown_folder(&self) -> Option<String> {
        if !self.runs_command() {
            return None;
        }
        let shown = self.shown();
        let rest = shown.strip_prefix("[in ")?.trim_end_matches(" [background]");
        match rest.split_once(']') {
            Some((folder, description)) if !description.contains(']') => Some(folder.to_owned()),
            _ => Some(rest.to_owned()),
        }
    }

    /// Every file that it names, as the agent wrote it.
    pub fn paths(&self) -> Vec<Cow<'a, str>> {
        let mut paths = self.locations();
        paths.extend(self.diffs().map(|diff| diff.path));
        for input in self.listed_files().into_iter().chain([self.0.child("rawInput")]) {
            let names = ["path", "file_path", "filePath", "filepath", "notebook_path", "movePath"];
            paths.extend(names.into_iter().filter_map(|name| input.string(name)));
        }
        paths
    }

    pub fn locations(&self) -> Vec<Cow<'a, str>> {
        self.0
            .elements("locations")
            .into_iter()
            .filter_map(|location| Object::or_empty(location).string("path"))
            .collect()
    }

    pub fn diffs(&self) -> impl Iterator<Item = Diff<'a>> + use<'a> {
        self.content("diff").filter_map(|diff| {
            let old = diff.string("oldText").unwrap_or_default();
            let new = diff.string("newText").unwrap_or_default();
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

/// Returns the shell text that does the same as running `words`. For `bash -c SCRIPT`, that is the script.
fn shell_text(words: &[String]) -> String {
    if let [program, flag, script] = words
        && is_shell(program)
        && matches!(flag.as_str(), "-c" | "-lc")
    {
        return script.clone();
    }
    let quoted: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    quoted.join(" ")
}

fn is_shell(path: &str) -> bool {
    let name = path.strip_prefix("/bin/").or(path.strip_prefix("/usr/bin/")).unwrap_or(path);
    matches!(name, "sh" | "bash" | "zsh")
}

/// Quotes `text` as one word for a shell.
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
