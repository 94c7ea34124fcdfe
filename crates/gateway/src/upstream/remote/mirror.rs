//! The arguments that a stateless server's tools want as headers too, learned from the lists that pass by.

use std::collections::HashMap;

use parking_lot::Mutex;
use towline_wire::headers::Mirrored;
use towline_wire::{Message, Object, json};

#[derive(Default)]
pub(super) struct Mirrors(Mutex<HashMap<String, Mirrored>>);

impl Mirrors {
    pub(super) fn of(&self, request: &Message) -> Mirrored {
        let tool = request.subject().filter(|_| request.method() == "tools/call");
        tool.and_then(|tool| self.0.lock().get(&*tool).cloned()).unwrap_or_default()
    }

    /// Returns `reply`, without the tools whose headers can't be sent. The specification has an HTTP client hide them.
    pub(super) fn learn(&self, server: &str, request: &Message, reply: Message) -> Message {
        let Some(result) = reply.outcome().ok().filter(|_| request.method() == "tools/list") else { return reply };
        let (result, mut known) = (Object::or_empty(result), self.0.lock());
        let mut tools = result.elements("tools");
        let listed = tools.len();
        tools.retain(|tool| {
            let tool = Object::or_empty(tool);
            let name = tool.string("name").unwrap_or_default().into_owned();
            match Mirrored::checked(&tool) {
                Ok(mirrored) if mirrored.is_empty() => drop(known.remove(&name)),
                Ok(mirrored) => drop(known.insert(name, mirrored)),
                Err(problem) => {
                    tracing::warn!(server, tool = format!("{name:.100}"), "a tool is left out, because {problem}");
                    return false;
                }
            }
            true
        });
        let edited = (tools.len() < listed).then(|| result.edit().set("tools", json::array(tools)).finish());
        edited.and_then(|result| Message::parse(reply.reply_to(reply.id(), Some(&result)).text).ok()).unwrap_or(reply)
    }
}
