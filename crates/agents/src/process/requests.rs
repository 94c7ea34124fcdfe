//! Answering what an agent's process asks. Each request is decided in a task of its own.

use tokio_util::sync::CancellationToken;
use towline_base::Error;
use towline_wire::{Reply, RpcError, acp};

use super::AgentProcess;
use crate::conversation::{Request, Source};
use crate::known::ServerNames;
use crate::note;
use crate::permission::PermissionRequest;
use crate::question::AgentQuestion;

/// The answer to the agent's request of this `number`.
pub(crate) struct Answer {
    number: u64,
    text: String,
    /// It is a rejection whose note has been queued.
    pub(crate) has_note: bool,
}

impl Answer {
    fn new(number: u64, text: String) -> Self {
        Self { number, text, has_note: false }
    }
}

pub(super) fn answer_id(number: u64) -> String {
    format!("answer.{number}")
}

impl AgentProcess {
    /// Starts to decide each request that is new, and withdraws those that are no longer wanted.
    pub(crate) fn decide_requests(&mut self) {
        let requests = &self.conversation.requests;
        self.deciding.retain(|number, _| requests.contains_key(number));
        for (&number, request) in requests {
            let is_new = !self.deciding.contains_key(&number);
            let withdrawn = self.deciding.entry(number).or_default().clone();
            if request.withdrawn || self.ended.is_some() {
                withdrawn.cancel();
            }
            if !is_new {
                continue;
            }
            if let Source::Acp(message) = &request.source
                && ![acp::REQUEST_PERMISSION, acp::ELICIT].contains(&message.method())
            {
                let refusal = Reply::error(message.id(), &RpcError::method_not_found(message.method()));
                self.answers.spawn(std::future::ready(Answer::new(number, refusal.text)));
                continue;
            }
            let deciding = self.decide(number, request.clone(), withdrawn);
            self.answers.spawn(deciding);
        }
    }

    /// Returns the work of deciding a request for permission, or of asking a question.
    fn decide(
        &self,
        number: u64,
        request: Request,
        withdrawn: CancellationToken,
    ) -> impl Future<Output = Answer> + use<> {
        let host = self.host.clone();
        let asker = self.caller.clone();
        let setup = self.setup.clone();
        let run = self.handle.run();
        async move {
            let gate = host.gate.clone();
            let caller = asker.clone();
            let name = format!("{}.{number}", run.id);
            // A hook gives the agent the reason for a refusal, and that has the note.
            let needs_note = matches!(request.source, Source::Acp(_));
            let text = match request.source {
                Source::Acp(request) if request.method() == acp::ELICIT => {
                    AgentQuestion { gate, caller, name, request, withdrawn }.answer().await
                }
                _ => {
                    let own_servers = ServerNames::new(setup.known, &run.id);
                    let cwd = run.cwd.unwrap_or_default().into();
                    PermissionRequest { gate, caller, setup, own_servers, cwd, name, request, withdrawn }.answer().await
                }
            };
            // The note is committed first, so the queue is not empty when the answer ends the turn.
            let has_note = needs_note && note::queue(&host, &asker, &text).await;
            Answer { number, text, has_note }
        }
    }

    pub(crate) async fn send_answer(&mut self, Answer { number, text, .. }: Answer) -> Result<(), Error> {
        let written = self.send_once(answer_id(number), text).await;
        if written.is_err() {
            // This has the request decided again.
            self.deciding.remove(&number);
        }
        written
    }

    /// Withdraws what the agent had asked before its run ended.
    pub(crate) async fn close(&mut self) {
        self.decide_requests();
        while self.answers.join_next().await.is_some() {}
    }
}
