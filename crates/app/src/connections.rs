//! The action `net:HOST:PORT`. Each sandbox's proxy asks here about every connection, and acts by itself on the answer.

use std::io;
use std::sync::Arc;

use serde_json::json;
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};
use towline_activity::Verdict;
use towline_base::{ApprovalId, Error, Shutdown, retry};
use towline_cluster::Cluster;
use towline_gate::{
    Act, Acted, Action, Admission, AfterCrash, Approval, Ask, Attempt, Door, Gate, Interruption, Judgement, Kind,
    Permit, Ruling, State,
};
use towline_identity::{Caller, TaskSite};
use towline_proxy::Destination;
use towline_proxy::protocol::{self, Answer, Question, Request, Unrecorded};

use crate::LiveConfig;

/// The kind of action `net:HOST:PORT`. The use of an approval is only the answer, which a proxy can get again.
pub(crate) struct ConnectionRequests;

impl Kind for ConnectionRequests {
    fn after_crash(self: Arc<Self>, _: &Approval) -> AfterCrash {
        AfterCrash::Done
    }
}

impl Act for ConnectionRequests {
    async fn act(&mut self, _: Permit<'_>, _: &Approval) -> Acted {
        Acted::DONE
    }
}

pub(crate) struct Connections {
    pub(crate) gate: Arc<Gate>,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) config: Arc<LiveConfig>,
    pub(crate) shutdown: Shutdown,
}

/// The connection of one proxy that has asked something.
struct Asker {
    reader: BufReader<OwnedReadHalf>,
    writer: OwnedWriteHalf,
}

fn refused(reason: String) -> Answer {
    Answer::Refused { by_person: false, reason }
}

impl Connections {
    /// Answers the proxies until the daemon shuts down. They then go on by themselves.
    pub(crate) async fn serve(self: Arc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => drop(self.shutdown.spawn_awaited(self.clone().attend_to(socket))),
                Err(error) => {
                    tracing::warn!(%error, "could not accept a sandbox's question; trying again");
                    tokio::time::sleep(retry::PAUSE).await;
                }
            }
        }
    }

    async fn attend_to(self: Arc<Self>, socket: UnixStream) {
        let (reader, writer) = socket.into_split();
        if let Err(error) = self.answer(&mut Asker { reader: BufReader::new(reader), writer }).await {
            tracing::debug!(%error, "a sandbox's proxy has left without its answer");
        }
    }

    async fn answer(&self, asker: &mut Asker) -> io::Result<()> {
        let receiving = self.shutdown.interrupt(protocol::receive::<serde_json::Value>(&mut asker.reader));
        let Ok(request) = receiving.await else { return Ok(()) };
        let request = request?;
        if request["version"].as_u64().is_some_and(|version| version > protocol::VERSION.into()) {
            let reason = "a newer Towline has started this sandbox; upgrade the daemon, or start the program again.";
            return protocol::send(&mut asker.writer, &refused(reason.into())).await;
        }
        let Request { owner, unrecorded, question, .. } = serde_json::from_value(request)?;
        let caller = Caller::of_sandbox(&owner.name, owner.task.map(|(id, folder)| TaskSite { id, folder }));
        for connections in unrecorded {
            self.record_late(&caller, connections);
        }
        let answer = match self.decide(&caller, &question, asker).await {
            Ok(Some(answer)) => answer,
            Ok(None) => return Ok(()),
            Err(Error::Denied(denial)) => refused(format!("{denial}.")),
            Err(error) => refused(format!("Towline could not decide it: {error}.")),
        };
        protocol::send(&mut asker.writer, &answer).await
    }

    /// Records the connections that a proxy has let through while there was no daemon.
    fn record_late(&self, caller: &Caller, Unrecorded { destination, is_listed, count }: Unrecorded) {
        let mut arguments = self.arguments_of(&destination, is_listed);
        arguments["while_stopped"] = count.into();
        let action = Action::Net(destination);
        self.gate.record_verdict(Attempt::new(caller, &action, &arguments.to_string()), Verdict::Allowed);
    }

    fn allowed(&self, by_person: bool) -> Answer {
        Answer::Allowed { by_person, lasts_under: Some(self.config.get().digest.clone()) }
    }

    /// Each node has a `localhost` and a private network of its own, so an approval for those is for one node.
    fn arguments_of(&self, destination: &Destination, is_listed: bool) -> serde_json::Value {
        let mut arguments = json!({"host": destination.host(), "port": destination.port(), "listed": is_listed});
        if self.cluster.is_shared() && destination.is_inner() {
            arguments["node"] = json!(self.cluster.node.id);
        }
        arguments
    }

    /// Returns `None` if the proxy or the daemon leaves first.
    async fn decide(&self, caller: &Caller, question: &Question, asker: &mut Asker) -> Result<Option<Answer>, Error> {
        let action = Action::Net(question.destination.clone());
        let arguments = self.arguments_of(&question.destination, question.is_listed).to_string();
        let attempt = Attempt::new(caller, &action, &arguments);
        let ruling: Ruling = match self.gate.judge(attempt).await? {
            Judgement::Allow(_) => return Ok(Some(self.allowed(false))),
            asking => asking.ruling(),
        };
        let ask = Ask { ruling, ..Ask::new(attempt, Door::Agent) };

        let earlier = if question.is_approved { None } else { self.earlier_decision(&ask, question).await? };
        if question.is_approved || earlier.as_ref().is_some_and(|approval| approval.state.allows()) {
            self.gate.record_verdict(attempt, Verdict::Granted);
            return Ok(Some(self.allowed(true)));
        }
        if let Some(approval) = earlier {
            return Ok(Some(self.answer_of(&approval)));
        }
        match self.gate.ask(ask).await? {
            Admission::Allowed(_) => Ok(Some(Answer::Allowed { by_person: false, lasts_under: None })),
            Admission::Held(approval) => self.wait_for(&approval.id, asker).await,
        }
    }

    /// Finds a person's decision that is closed, and still counts for this sandbox.
    ///
    /// That is one for which the sandbox has waited. For a task it is also any approval, since the task's set-up, its agent
    /// and its check each have a sandbox of their own.
    async fn earlier_decision(&self, ask: &Ask<'_>, question: &Question) -> Result<Option<Approval>, Error> {
        let Some((approval, is_open)) = self.gate.find(ask).await? else { return Ok(None) };
        let was_awaited = question.awaited.as_ref() == Some(&approval.id);
        let counts = match approval.state {
            State::Rejected => was_awaited,
            state => state.allows() && (was_awaited || ask.attempt.caller.task.is_some()),
        };
        Ok((counts && !is_open).then_some(approval))
    }

    async fn wait_for(&self, id: &ApprovalId, asker: &mut Asker) -> Result<Option<Answer>, Error> {
        if protocol::send(&mut asker.writer, &Answer::Waiting(id.clone())).await.is_err() {
            return Ok(None);
        }
        let interruption = async {
            tokio::select! {
                // A proxy says nothing more, so this is the end of its connection.
                _ = asker.reader.read_u8() => {}
                () = self.shutdown.begun() => {}
            }
            Interruption::Leave
        };
        let approval = self.gate.hold(id, &mut ConnectionRequests, interruption).await?;
        Ok(approval.map(|approval| self.answer_of(&approval)))
    }

    fn answer_of(&self, approval: &Approval) -> Answer {
        let id = &approval.id;
        match approval.state {
            State::Approved | State::Modified => self.allowed(true),
            State::Rejected => {
                let by = approval.decided_by.as_deref().unwrap_or_default();
                let reason = format!("{by} has rejected it (approval {id}).{}", approval.notes_suffix());
                Answer::Refused { by_person: true, reason }
            }
            State::Withdrawn => {
                let why = approval.error.as_deref().unwrap_or("its task has ended");
                refused(format!("the approval {id} was withdrawn, because {why}."))
            }
            State::Pending | State::Expired => {
                refused(format!("nobody decided the approval {id} in time. Try again to ask anew."))
            }
        }
    }
}
