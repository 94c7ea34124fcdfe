//! Searches the merged list of tools. An index is built once for each set of lists, on a thread of its own.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use towline_base::blocking;
use towline_wire::{Object, RpcError, json};

use super::Merge;
use super::index::{Index, document};
use super::lists::{MemberList, RenamedItem};
use crate::{Client, Item, List, Server};

/// Callers that see different servers need different indexes.
const MAX_INDEXES: u64 = 16;

/// The indexes, by a hash of the lists that each was made from.
pub(super) struct Indexes(moka::future::Cache<[u8; 32], Arc<Index>>);

impl Indexes {
    pub(super) fn new() -> Self {
        let policy = moka::policy::EvictionPolicy::lru();
        Self(moka::future::Cache::builder().max_capacity(MAX_INDEXES).eviction_policy(policy).build())
    }

    /// Its documents are the items of `lists`, in their order.
    async fn of(&self, lists: &[MemberList<'_>]) -> Result<Arc<Index>, RpcError> {
        let mut key = Sha256::new();
        let mut sources = Vec::new();
        for MemberList { member, list } in lists {
            key.update(list.digest);
            sources.push((member.server.label().clone(), list.clone()));
        }
        let build = blocking(move || {
            let mut documents = Vec::new();
            for (server, list) in &sources {
                documents.extend(list.renamed.iter().map(|item| document(server, &list.items()[item.position])));
            }
            Arc::new(Index::new(&documents))
        });
        self.0.try_get_with(key.finalize().into(), build).await.map_err(|error| RpcError::internal(error.to_string()))
    }
}

/// One tool of the merged list.
struct Candidate<'a> {
    /// Which of the lists it is from.
    list_number: usize,
    renamed: &'a RenamedItem,
    tool: &'a Item,
}

impl Candidate<'_> {
    /// Returns the name that it has in the merged list.
    fn name(&self, lists: &[MemberList]) -> &str {
        let prefix = &lists[self.list_number].member.prefix;
        let mut earlier = lists[..self.list_number].iter().filter(|earlier| earlier.member.prefix == *prefix);
        if earlier.any(|earlier| earlier.list.find(&self.renamed.name).is_some()) {
            &self.renamed.alias
        } else {
            &self.renamed.name
        }
    }

    /// A server can keep a tool for its own widgets. A client would hide that from its model, and so must a search.
    fn is_for_models(&self) -> bool {
        let widget = Object::or_empty(&self.tool.definition).child("_meta").child("ui");
        !widget.has("visibility") || widget.elements("visibility").contains(&"\"model\"")
    }

    fn to_json(&self, lists: &[MemberList]) -> String {
        let definition = Object::or_empty(&self.renamed.definition);
        Object::EMPTY
            .edit()
            .set("name", json::quote(self.name(lists)))
            .put("description", definition.get("description"))
            .put("inputSchema", definition.get("inputSchema"))
            .finish()
    }
}

impl Merge {
    /// Returns at most `limit` tools that fit `query`, best first, each as raw JSON. They are among those that
    /// [`Merge::list`] would give for the same `visible` and `usable`.
    pub async fn search(
        &self,
        client: &Client,
        query: &str,
        limit: usize,
        visible: impl Fn(&Server) -> bool,
        usable: impl Fn(&Server, &Item) -> bool,
    ) -> Result<Vec<String>, RpcError> {
        let members: Vec<_> =
            self.members.iter().filter(|member| member.shares_prefix || visible(&member.server)).collect();
        let lists = self.gather(client, List::Tools, &members).await;
        let index = self.indexes.of(&lists).await?;
        let words = query.to_owned();
        let ranked =
            blocking(move || index.rank(&words)).await.map_err(|error| RpcError::internal(error.to_string()))?;

        let mut candidates = Vec::new();
        for (list_number, MemberList { list, .. }) in lists.iter().enumerate() {
            for renamed in &list.renamed {
                candidates.push(Candidate { list_number, renamed, tool: &list.items()[renamed.position] });
            }
        }
        // A query that is a tool's name finds that tool first.
        let wanted = query.trim();
        let is_named = |candidate: &&Candidate| {
            candidate.tool.name == wanted || candidate.renamed.name == wanted || candidate.renamed.alias == wanted
        };
        let named = candidates.iter().filter(is_named);
        let others = ranked.into_iter().map(|number| &candidates[number]).filter(|candidate| !is_named(candidate));
        let found = named.chain(others).filter(|candidate| candidate.is_for_models()).filter(|candidate| {
            let server = &lists[candidate.list_number].member.server;
            visible(server) && usable(server, candidate.tool) && !server.withholds(client, candidate.tool)
        });
        Ok(found.take(limit).map(|candidate| candidate.to_json(&lists)).collect())
    }
}
