//! All servers as one: which they are, the names of what they offer, and who serves a request.
//!
//! A `Merge` is one config's servers and never changes. It only finds the server; the caller then sends the request
//! there as any other, so it meets the gate under the server's own names.

mod lists;
mod names;
mod routes;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use towline_wire::meta::{SERVER_INFO, TASKS_EXTENSION, TOWLINE_INFO};
use towline_wire::{Era, Hello, Message, Reply, Revision, RpcError, json};

use self::lists::View;
pub use self::routes::Route;
use crate::server::Listen;
use crate::upstream::{Filter, Listener};
use crate::{Client, Outbox, Server, Session, Shared};

const CAPABILITIES: &str = r#""tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}"#;

pub struct Merge {
    shared: Arc<Shared>,
    /// By name. Of two that want the same name for something, the earlier gets it.
    members: Vec<Member>,
}

struct Member {
    server: Arc<Server>,
    prefix: String,
    /// The longer prefixes that start with its own. Names under those are not its to give.
    rivals: Vec<String>,
    /// Whether another server has the same prefix.
    contested: bool,
    views: [Mutex<Option<Arc<View>>>; 4],
}

impl Merge {
    pub(crate) fn new(shared: &Arc<Shared>, servers: BTreeMap<String, Arc<Server>>) -> Self {
        let prefixes: Vec<_> = servers.values().map(|server| names::prefix(&server.exposure().prefix)).collect();
        let member = |(server, prefix): (Arc<Server>, &String)| Member {
            server,
            prefix: prefix.clone(),
            rivals: prefixes.iter().filter(|other| *other != prefix && other.starts_with(prefix)).cloned().collect(),
            contested: prefixes.iter().filter(|other| *other == prefix).count() > 1,
            views: Default::default(),
        };
        Self { shared: shared.clone(), members: servers.into_values().zip(&prefixes).map(member).collect() }
    }

    pub fn server(&self, name: &str) -> Option<&Arc<Server>> {
        let index = self.members.binary_search_by(|member| member.server.name().cmp(name)).ok()?;
        Some(&self.members[index].server)
    }

    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.members.iter().map(|member| &member.server)
    }

    /// The only server, if it has no prefix. There is then nothing to merge, and every message can pass as it is.
    pub fn sole(&self) -> Option<&Arc<Server>> {
        match self.members.as_slice() {
            [member] if member.prefix.is_empty() => Some(&member.server),
            _ => None,
        }
    }

    /// Has a session told whenever a merged list changes.
    pub fn follow(&self, session: &Session) {
        self.shared.merged.attach(Listener::Session(session.client_id()), [true; 3], session.main(), None);
    }

    /// Answers `initialize` or `server/discover` at once, with the instructions of the `visible` servers that have run.
    pub fn greet(
        &self,
        client: &Client,
        request: &Message,
        visible: impl Fn(&Server) -> bool,
    ) -> Result<Reply, RpcError> {
        let instructions = self.members.iter().filter_map(|Member { server, prefix, .. }| {
            let text = server.instructions().filter(|_| visible(server))?;
            Some(format!("# The server \"{}\" (tools {prefix}*)\n\n{}", server.name(), text.trim()))
        });
        let instructions = Some(instructions.collect::<Vec<_>>().join("\n\n")).filter(|text| !text.is_empty());
        let instructions =
            instructions.map(|text| format!(r#","instructions":{}"#, json::quote(&text))).unwrap_or_default();
        let result = match client.era() {
            Era::Legacy => {
                let tasks = r#""tasks":{"cancel":{},"requests":{"tools":{"call":{}}}}"#;
                let (revision, version) = (client.profile().revision, Revision::LAST_LEGACY.to_json());
                Hello::from_initialize(&format!(
                    r#"{{"protocolVersion":{version},"capabilities":{{{CAPABILITIES},{tasks}}},"serverInfo":{TOWLINE_INFO}{instructions}}}"#
                ))
                .map(|hello| hello.initialize_result(revision))
            }
            Era::Modern => {
                let version = Revision::MODERN.to_json();
                Hello::from_discover(&format!(
                    r#"{{"supportedVersions":[{version}],"capabilities":{{{CAPABILITIES},"extensions":{{"{TASKS_EXTENSION}":{{}}}}}},"_meta":{{"{SERVER_INFO}":{TOWLINE_INFO}}}{instructions}}}"#
                ))
                .map(|hello| hello.discover_result())
            }
        };
        Ok(Reply::result(request.id(), &result.ok_or_else(|| RpcError::internal("Towline can't greet"))?))
    }

    /// Serves `subscriptions/listen`: the merged lists, and each resource for which `allows` agrees to the raw params
    /// that would ask its server for it alone.
    pub async fn listen(
        &self,
        client: &Client,
        request: &Message,
        outbox: &Arc<Outbox>,
        allows: impl Fn(&Server, &str) -> bool,
    ) -> Result<Reply, RpcError> {
        let mut listen = Listen::new(&self.shared, client, request, outbox)?;
        for shown in listen.asked_resources() {
            // The acknowledgement leaves out what can't be had.
            let found = self.find_resource(client, &shown).await.ok().filter(|(server, uri)| {
                allows(server, &Filter { resources: [uri.clone()].into(), ..Filter::default() }.to_params())
            });
            if let Some((server, uri)) = found
                && let Err(error) = listen.add_resource(server, &uri, &shown).await
            {
                tracing::info!(server = server.name(), %error, "a subscription failed");
            }
        }
        Ok(Reply::result(request.id(), &listen.serve(&self.shared.merged, [true; 3], TOWLINE_INFO).await))
    }
}
