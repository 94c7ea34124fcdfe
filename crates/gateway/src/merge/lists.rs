//! The merged lists. They are made from what each server last listed, so a slow or broken one is simply left out, and
//! clients are told when it arrives.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout_at};
use towline_wire::{Era, Message, Object, Reply, RpcError, json, translate};

use super::{Member, Merge, mend, names};
use crate::server::Fetch;
use crate::{Client, Item, List, Server};

/// How long a list waits while no server at all has answered. Clients give up at 60 s.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
/// Pages are large, since some clients read only the first.
const PAGE_BYTES: usize = 4 << 20;

/// One server's list under its merged names.
pub(super) struct RenamedList {
    items: Arc<[Item]>,
    pub(super) renamed: Vec<RenamedItem>,
    /// This is a hash of the server's name and of `renamed`, so it is the same for the lists of two processes that agree.
    pub(super) digest: [u8; 32],
    /// This gives the position in `items` for each name and each alias.
    positions: HashMap<String, usize>,
}

pub(super) struct RenamedItem {
    /// Where the server's own item stands in `items`.
    pub(super) position: usize,
    pub(super) name: String,
    /// The item goes by this when an earlier server has `name`.
    pub(super) alias: String,
    /// The item under `name`, as raw JSON.
    pub(super) definition: String,
    /// What a client with a session gets, if that differs from `definition`.
    legacy_definition: Option<String>,
}

impl RenamedItem {
    fn definition_for(&self, era: Era) -> &str {
        match (era, &self.legacy_definition) {
            (Era::Legacy, Some(legacy)) => legacy,
            _ => &self.definition,
        }
    }
}

impl RenamedList {
    fn new(member: &Member, list: List, items: Arc<[Item]>) -> Self {
        let server = member.server.name();
        let exposure = member.server.exposure();
        let mut renamed = Vec::new();
        let mut positions = HashMap::default();
        let mut digest = Sha256::new_with_prefix(server);
        for (position, item) in items.iter().enumerate() {
            if list == List::Tools && !exposure.offers(&item.name) {
                continue;
            }
            let alias = if list.is_by_uri() {
                names::qualified(server, &item.name)
            } else {
                names::hashed(server, &member.prefix, &item.name)
            };
            if positions.contains_key(&alias) {
                continue;
            }
            let name = member.plain_name(list, item).unwrap_or_else(|| alias.clone());
            positions.insert(name.clone(), position);
            positions.insert(alias.clone(), position);
            let mended = mend::mended(list, item);
            if mended != item.definition {
                let item = format!("{:.200}", item.name);
                tracing::warn!(server, item, "one of its {} is not valid MCP, and is mended at /mcp", list.member());
            }
            let definition = with_name(&mended, list, &name);
            let legacy_definition = if list == List::Tools { translate::legacy_tool(&definition) } else { None };
            digest.update(&definition);
            renamed.push(RenamedItem { position, name, alias, definition, legacy_definition });
        }
        Self { items, renamed, digest: digest.finalize().into(), positions }
    }

    /// Returns the item that has this merged name.
    pub(super) fn find(&self, name: &str) -> Option<&Item> {
        self.positions.get(name).map(|position| &self.items[*position])
    }

    pub(super) fn items(&self) -> &[Item] {
        &self.items
    }
}

fn with_name(definition: &str, list: List, name: &str) -> String {
    Object::or_empty(definition).edit().set(list.key(), json::quote(name)).finish()
}

/// A list together with the member that it is from.
pub(super) struct MemberList<'a> {
    pub(super) member: &'a Member,
    pub(super) list: Arc<RenamedList>,
}

impl Member {
    /// Returns an item's merged name, unless that would not be valid or would fall under another server's prefix.
    fn plain_name(&self, list: List, item: &Item) -> Option<String> {
        if list.is_by_uri() {
            return Some(item.name.clone());
        }
        let name = names::plain(&self.prefix, &item.name)?;
        if self.longer_prefixes.iter().any(|prefix| name.starts_with(prefix)) {
            return None;
        }
        Some(name)
    }

    /// Returns what the server last listed. The renaming is done again only when that has changed.
    fn renamed_list(&self, client: &Client, list: List) -> Option<Arc<RenamedList>> {
        let items = self.server.cached_list(client, list)?;
        let mut cached = self.renamed_lists[list as usize].lock();
        if let Some(renamed) = &*cached
            && Arc::ptr_eq(&renamed.items, &items)
        {
            return Some(renamed.clone());
        }
        let renamed = Arc::new(RenamedList::new(self, list, items));
        *cached = Some(renamed.clone());
        Some(renamed)
    }
}

impl Merge {
    /// Returns the lists of those `members` that have one in time.
    pub(super) async fn gather<'a>(&self, client: &Client, list: List, members: &[&'a Member]) -> Vec<MemberList<'a>> {
        let any_has_listed = |list| members.iter().any(|member| member.server.has_listed(client, list));
        let mut fetches = Vec::new();
        for member in members {
            let Some(fetch) = member.server.refresh(client, list) else { continue };
            // A server that has kept a list waiting in vain gets no second chance, unless there is nothing else to
            // show.
            let is_given_up = member.server.is_overdue(client) && List::ALL.into_iter().any(any_has_listed);
            if !is_given_up {
                fetches.push(fetch);
            }
        }
        if !fetches.is_empty() {
            self.wait_for(&fetches, any_has_listed(list)).await;
        }
        let mut lists = Vec::new();
        for &member in members {
            if let Some(list) = member.renamed_list(client, list) {
                lists.push(MemberList { member, list });
            }
        }
        lists
    }

    /// Waits for `fetches`, and marks those that are left as overdue.
    ///
    /// Servers get `list_wait` from when they were asked, and that again whenever one of them answers, since servers
    /// that start together slow each other down. So one that hangs delays only the requests of its first moments.
    async fn wait_for(&self, fetches: &[Fetch], any_has_listed: bool) {
        let Some(started) = fetches.iter().map(|fetch| fetch.started).max() else { return };
        let wait = self.shared.limits.list_wait;
        let last_deadline = started + wait.max(LONGEST_WAIT);
        let mut deadline = if any_has_listed { started + wait } else { last_deadline };
        let mut pending: FuturesUnordered<_> = fetches.iter().map(|fetch| fetch.done.clone()).collect();
        while let Ok(Some(outcome)) = timeout_at(deadline, pending.next()).await {
            if matches!(outcome, Ok(Ok(_))) {
                deadline = last_deadline.min(Instant::now() + wait);
            }
        }
        for fetch in fetches {
            fetch.give_up();
        }
    }

    /// Answers a request for a list with one page of it. It has what is `usable` of the servers that are `visible`.
    pub async fn list(
        &self,
        client: &Client,
        request: &Message,
        list: List,
        visible: impl Fn(&Server) -> bool,
        usable: impl Fn(&Server, &Item) -> bool,
    ) -> Result<Reply, RpcError> {
        let start = Cursor::of_request(request)?;
        // What this caller can't see still takes its name, so that names are the same for everyone.
        let may_collide = |member: &Member| list.is_by_uri() || member.shares_prefix;
        let members: Vec<_> =
            self.members.iter().filter(|member| may_collide(member) || visible(&member.server)).collect();
        let lists = self.gather(client, list, &members).await;

        let max_bytes = PAGE_BYTES.min(self.shared.limits.message / 2);
        let mut bytes = 0;
        let mut page = Vec::new();
        let mut next_cursor = None;
        let mut taken_names = HashSet::new();
        'servers: for MemberList { member, list: offered } in &lists {
            let server = &member.server;
            let is_visible = visible(server);
            let namespace = if list.is_by_uri() { "" } else { &member.prefix };
            for (index, item) in offered.renamed.iter().enumerate() {
                let is_taken = may_collide(member) && !taken_names.insert((namespace, &item.name));
                let own = &offered.items[item.position];
                if !is_visible || start.is_after(server.name(), index) || !usable(server, own) {
                    continue;
                }
                if list == List::Tools && server.withholds(client, own) {
                    continue;
                }
                let definition = item.definition_for(client.era());
                bytes += definition.len() + 1;
                if bytes > max_bytes && !page.is_empty() {
                    next_cursor = Some(Cursor { server: server.name().to_owned(), index }.to_json());
                    break 'servers;
                }
                if is_taken {
                    page.push(Cow::Owned(with_name(definition, list, &item.alias)));
                } else {
                    page.push(Cow::Borrowed(definition));
                }
            }
        }

        let empty_result = translate::own_result(list.method(), "{}", client.era());
        let result = Object::or_empty(&empty_result)
            .edit()
            .set(list.member(), json::array(page))
            .put("nextCursor", next_cursor)
            .finish();
        Ok(Reply::result(request.id(), &result))
    }
}

/// Where a page starts. The default is the start of the first page.
#[derive(Default)]
struct Cursor {
    server: String,
    /// This counts within that server's renamed items.
    index: usize,
}

impl Cursor {
    fn of_request(request: &Message) -> Result<Self, RpcError> {
        match request.params().get("cursor") {
            None | Some("null") => Ok(Self::default()),
            Some(raw) => Self::from_json(raw)
                .ok_or_else(|| RpcError::invalid_params("this is not a cursor of this list; list again without one")),
        }
    }

    fn from_json(raw: &str) -> Option<Self> {
        let bytes = hex::decode(&*json::string(raw)?).ok()?;
        let text = String::from_utf8(bytes).ok()?;
        let (server, index) = text.split_once('/')?;
        Some(Self { server: server.to_owned(), index: index.parse().ok()? })
    }

    fn to_json(&self) -> String {
        json::quote(&hex::encode(format!("{}/{}", self.server, self.index)))
    }

    fn is_after(&self, server: &str, index: usize) -> bool {
        (self.server.as_str(), self.index) > (server, index)
    }
}
