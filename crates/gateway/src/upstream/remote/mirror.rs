//! The arguments that a stateless server's tools want as headers too, learned from the lists that pass by.

use std::collections::HashMap;

use parking_lot::Mutex;
use towline_wire::headers::Mirrored;
use towline_wire::{Message, Object, json};

#[derive(Default)]
pub(super) struct MirroredByTool(Mutex<HashMap<String, Mirrored>>);

impl MirroredByTool {
    pub(super) fn of(&self, request: &Message) -> Mirrored {
        if request.method() != "tools/call" {
            return Mirrored::default();
        }
        let Some(tool) = request.subject() else { return Mirrored::default() };
        self.0.lock().get(&*tool).cloned().unwrap_or_default()
    }

    /// Returns `reply`, without the tools whose headers can't be sent. The specification has an HTTP client hide them.
    pub(super) fn learn(&self, server: &str, request: &Message, reply: Message) -> Message {
        if request.method() != "tools/list" {
            return reply;
        }
        let Ok(result) = reply.outcome() else { return reply };
        let result = Object::or_empty(result);
        let mut tools = result.elements("tools");
        let listed = tools.len();
        tools.retain(|tool| self.learn_tool(server, &Object::or_empty(tool)));
        if tools.len() == listed {
            return reply;
        }
        let result = result.edit().set("tools", json::array(tools)).finish();
        Message::parse(reply.reply_to(reply.id(), Some(&result)).text).unwrap_or(reply)
    }

    /// Records what one tool wants mirrored. Returns false if that can't be sent.
    fn learn_tool(&self, server: &str, tool: &Object) -> bool {
        let name = tool.string("name").unwrap_or_default().into_owned();
        let mirrored = match Mirrored::checked(tool) {
            Ok(mirrored) => mirrored,
            Err(problem) => {
                tracing::warn!(server, tool = format!("{name:.100}"), "a tool is left out, because {problem}");
                return false;
            }
        };
        let mut known = self.0.lock();
        if mirrored.is_empty() {
            known.remove(&name);
        } else {
            known.insert(name, mirrored);
        }
        true
    }
}
