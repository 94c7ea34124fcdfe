//! The merged lists. They are made from what each server last listed, so a slow or broken one is simply left out, and
//! clients are told when it arrives.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};
use towline_wire::{Era, Message, Object, Reply, RpcError, json, translate};

use super::{Member, Merge, names};
use crate::{Client, Item, List, Server};

/// How long a list waits while no server at all has answered. Clients give up at 60 s.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
/// Pages are large, since some clients read only the first.
const PAGE_BYTES: usize = 4 << 20;

/// One server's list under its merged names.
pub(super) struct View {
    items: Arc<[Item]>,
    entries: Vec<Entry>,
    /// The place in `items` for each name and each alias.
    index: HashMap<String, usize>,
}

struct Entry {
    item: usize,
    name: String,
    /// Its name when an earlier server has `name`.
    alias: String,
    /// Raw JSON, and the same for a client with a session where that differs.
    definition: String,
    legacy: Option<String>,
}

impl View {
    fn new(member: &Member, list: List, items: Arc<[Item]>) -> Self {
        let (server, exposure) = (member.server.name(), member.server.exposure());
        let (mut entries, mut index) = (Vec::new(), HashMap::default());
        for (place, item) in items.iter().enumerate() {
            let (name, alias) = match list {
                List::Tools if !exposure.offers(&item.name) => continue,
                List::Tools | List::Prompts => {
                    let alias = names::hashed(server, &member.prefix, &item.name);
                    let is_own = |name: &String| !member.rivals.iter().any(|rival| name.starts_with(rival));
                    (names::plain(&member.prefix, &item.name).filter(is_own).unwrap_or_else(|| alias.clone()), alias)
                }
                List::Resources | List::Templates => (item.name.clone(), names::qualified(server, &item.name)),
            };
            if !index.contains_key(&alias) {
                index.extend([(name.clone(), place), (alias.clone(), place)]);
                let definition = renamed(&item.definition, list, &name);
                let legacy = (list == List::Tools).then(|| translate::legacy_tool(&definition)).flatten();
                entries.push(Entry { item: place, name, alias, definition, legacy });
            }
        }
        Self { items, entries, index }
    }

    /// The item that has this merged name.
    pub(super) fn find(&self, name: &str) -> Option<&Item> {
        self.index.get(name).map(|place| &self.items[*place])
    }

    pub(super) fn items(&self) -> &[Item] {
        &self.items
    }
}

fn renamed(definition: &str, list: List, name: &str) -> String {
    Object::or_empty(definition).edit().set(list.key(), json::quote(name)).finish()
}

impl Member {
    fn view(&self, client: &Client, list: List) -> Option<Arc<View>> {
        let items = self.server.remembered(client, list)?;
        let mut view = self.views[list as usize].lock();
        view.take_if(|view| !Arc::ptr_eq(&view.items, &items));
        Some(view.get_or_insert_with(|| Arc::new(View::new(self, list, items))).clone())
    }
}

impl Merge {
    /// The lists of those of `members` that have one in time.
    ///
    /// Servers get `list_wait` from when they were asked, and that again whenever one of them answers, since servers that
    /// start together slow each other down. One that hangs so delays only the requests of its first moments.
    pub(super) async fn gather<'a>(
        &self,
        client: &Client,
        list: List,
        members: impl Iterator<Item = &'a Member> + Clone,
    ) -> Vec<(&'a Member, Arc<View>)> {
        let wait = self.shared.limits.list_wait;
        let readings = members.clone().filter_map(|it| Some((&it.server, it.server.refresh(client, list)?)));
        let mut readings: Vec<_> = readings.collect();
        let has_any = |list| members.clone().any(|member| member.server.has_listed(client, list));
        readings.retain(|(server, _)| !server.is_overdue(client) || !List::ALL.into_iter().any(has_any));
        if let Some(since) = readings.iter().map(|(_, reading)| reading.since).max() {
            let mut deadline = since + if has_any(list) { wait } else { wait.max(LONGEST_WAIT) };
            let mut pending: FuturesUnordered<_> = readings.iter().map(|(_, reading)| reading.done.clone()).collect();
            while let Ok(Some(outcome)) = timeout_at(deadline, pending.next()).await {
                if matches!(outcome, Ok(Ok(_))) {
                    deadline = (Instant::now() + wait).min(since + wait.max(LONGEST_WAIT));
                }
            }
            readings.iter().for_each(|(_, reading)| reading.give_up());
        }
        members.filter_map(|member| Some((member, member.view(client, list)?))).collect()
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
        let cursor = request.params().get("cursor").filter(|raw| *raw != "null").map(read_cursor).transpose()?;
        let start = cursor.as_ref().map_or(("", 0), |(server, place)| (server.as_str(), *place));
        let by_uri = matches!(list, List::Resources | List::Templates);
        let matters = |member: &&Member| by_uri || member.contested || visible(&member.server);
        let views = self.gather(client, list, Vec::from_iter(self.members.iter().filter(matters)).into_iter()).await;
        let (room, mut bytes, mut next) = (PAGE_BYTES.min(self.shared.limits.message / 2), 0, None);
        let (mut page, mut taken) = (Vec::new(), HashSet::new());
        'servers: for (Member { server, prefix, contested, .. }, view) in &views {
            let is_visible = visible(server);
            for (place, entry) in view.entries.iter().enumerate() {
                // What this caller can't see still takes its name, so that names are the same for everyone.
                let is_taken = (by_uri || *contested) && !taken.insert((if by_uri { "" } else { prefix }, &entry.name));
                if !is_visible || (server.name(), place) < start || !usable(server, &view.items[entry.item]) {
                    continue;
                }
                let text = entry.legacy.as_ref().filter(|_| client.era() == Era::Legacy).unwrap_or(&entry.definition);
                bytes += text.len() + 1;
                if bytes > room && !page.is_empty() {
                    next = Some(json::quote(&hex::encode(format!("{}/{place}", server.name()))));
                    break 'servers;
                }
                page.push(if is_taken {
                    Cow::Owned(renamed(text, list, &entry.alias))
                } else {
                    Cow::Borrowed(&**text)
                });
            }
        }
        let rest = translate::own_result(list.method(), "{}", client.era());
        let result =
            Object::or_empty(&rest).edit().set(list.member(), json::array(page)).put("nextCursor", next).finish();
        Ok(Reply::result(request.id(), &result))
    }
}

/// The server at which a page starts, and the place in its list.
fn read_cursor(raw: &str) -> Result<(String, usize), RpcError> {
    let read = || {
        let text = String::from_utf8(hex::decode(&*json::string(raw)?).ok()?).ok()?;
        let (server, place) = text.split_once('/')?;
        Some((server.to_owned(), place.parse().ok()?))
    };
    read().ok_or_else(|| RpcError::invalid_params("this is not a cursor of this list; list again without one"))
}
