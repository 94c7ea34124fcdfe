//! Decides what each thing that an agent reports counts as, and keeps the strongest finding.

use std::collections::HashMap;

use serde_json::Value;

use super::{Finding, Verdict, excerpt};

/// A call of a tool, as far as it bears on its result.
pub(super) struct Call {
    pub(super) tool: Option<String>,
    /// What the wanted text counts as, if the result holds it.
    pub(super) verdict: Verdict,
}

pub(super) struct Judge {
    wanted: String,
    /// The number of the line that is being read.
    pub(super) line: u64,
    pub(super) best: Option<Finding>,
    /// The calls that have no result yet, by id.
    open: HashMap<String, Call>,
    /// The end of the reply so far, for an agent that sends one in pieces.
    reply: String,
}

impl Judge {
    pub(super) fn new(wanted: &str) -> Self {
        Self { wanted: wanted.into(), line: 0, best: None, open: HashMap::new(), reply: String::new() }
    }

    pub(super) fn look(&mut self, verdict: Verdict, tool: Option<&str>, text: &str) {
        if self.best.as_ref().is_some_and(|best| best.verdict >= verdict) {
            return;
        }
        if let Some(at) = text.find(&self.wanted) {
            let tool = tool.map(|tool| format!("{tool:.100}"));
            let excerpt = excerpt(text.as_bytes(), at, self.wanted.len());
            self.best = Some(Finding { verdict, line: self.line, tool, excerpt });
        }
    }

    /// Takes what a model wrote.
    pub(super) fn claim(&mut self, said: &Value) {
        texts(said, &mut |text| self.look(Verdict::Claimed, None, text));
    }

    /// Takes the next piece of a reply.
    pub(super) fn continue_reply(&mut self, piece: &str) {
        let mut reply = std::mem::take(&mut self.reply) + piece;
        self.look(Verdict::Claimed, None, &reply);
        // Only so much is kept as a match could begin in.
        let start = reply.floor_char_boundary(reply.len().saturating_sub(self.wanted.len()));
        self.reply = reply.split_off(start);
    }

    pub(super) fn end_reply(&mut self) {
        self.reply.clear();
    }

    /// Takes a tool's input. Any tool may repeat what it was given, so its result proves nothing that the input held.
    /// `hearsay` names the tools whose results never prove anything, since a model wrote them.
    pub(super) fn call(&mut self, tool: &str, input: &Value, hearsay: &[&str]) -> Call {
        self.claim(input);
        // A shell is given only the command, and not the description beside it.
        let is_described_command = input["command"].is_string() && input["description"].is_string();
        let given = if is_described_command { &input["command"] } else { input };
        let mut is_claim = hearsay.contains(&tool);
        texts(given, &mut |text| {
            if text.contains(&self.wanted) {
                is_claim = true;
            }
        });
        Call { tool: Some(tool.into()), verdict: if is_claim { Verdict::Claimed } else { Verdict::Confirmed } }
    }

    /// Keeps a call until its result comes, on a later line.
    pub(super) fn open(&mut self, id: &str, call: Call) {
        self.open.insert(id.into(), call);
    }

    /// The call that a result with this id belongs to.
    pub(super) fn close(&mut self, id: Option<&str>) -> Call {
        id.and_then(|id| self.open.remove(id)).unwrap_or(Call { tool: None, verdict: Verdict::Confirmed })
    }

    /// Takes what a tool gave back.
    pub(super) fn result(&mut self, call: &Call, result: &Value) {
        texts(result, &mut |text| self.look(call.verdict, call.tool.as_deref(), text));
    }
}

/// Every string and number in `value`, less the members that only label a block.
fn texts(value: &Value, visit: &mut dyn FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Number(number) => visit(&number.to_string()),
        Value::Array(items) => {
            for item in items {
                texts(item, visit);
            }
        }
        Value::Object(members) => {
            for (name, member) in members {
                if name != "type" && name != "signature" {
                    texts(member, visit);
                }
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}
