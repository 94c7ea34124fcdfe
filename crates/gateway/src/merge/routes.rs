//! Finds the server that a request to the merged endpoint is for. A request is never offered to a server on a guess.

use std::borrow::Cow;
use std::sync::Arc;

use towline_wire::{Era, Message, Object, RpcError, code, json};

use super::lists::MemberList;
use super::{Member, Merge, names};
use crate::{Client, Item, List, Server};

/// A request as its server knows it.
pub struct Route {
    pub server: Arc<Server>,
    pub request: Message,
}

impl Route {
    /// `params` are raw JSON.
    fn new(server: &Arc<Server>, request: &Message, params: Option<&str>) -> Result<Self, RpcError> {
        let request = Message::parse(request.rewrite(None, params)).map_err(|invalid| invalid.error)?;
        Ok(Self { server: server.clone(), request })
    }

    /// Call this when the server has answered `asked` with a result.
    pub fn succeeded(&self, client: &Client, asked: &Message) {
        if asked.method() == "resources/subscribe"
            && let Some(uri) = self.request.params().string("uri")
            && let Some(shown) = asked.params().string("uri")
        {
            self.server.show_as(client, &uri, &shown);
        }
    }
}

/// A tool, a prompt or a resource, as its server knows it.
pub(super) struct Target<'a> {
    pub(super) server: &'a Arc<Server>,
    /// For a resource, this is its URI.
    pub(super) name: String,
}

impl Target<'_> {
    /// Returns the raw `object`, with this target's name in place of the merged one.
    fn named_in(&self, object: &Object, list: List) -> String {
        object.edit().set(list.key(), json::quote(&self.name)).finish()
    }
}

fn required_string<'a>(object: &Object<'a>, member: &str) -> Result<Cow<'a, str>, RpcError> {
    object.string(member).ok_or_else(|| RpcError::invalid_params(format!("params needs the string \"{member}\"")))
}

impl Merge {
    /// Routes a `tools/call`. The widget of an MCP App knows only its server's own names, so those count too, among the
    /// tools that are `usable` of the servers that are `visible`.
    pub async fn route_call(
        &self,
        client: &Client,
        request: &Message,
        visible: impl Fn(&Server) -> bool,
        usable: impl Fn(&Server, &Item) -> bool,
    ) -> Result<Route, RpcError> {
        let params = request.params();
        let shown = required_string(&params, "name")?;
        let mut target = self.find_target(client, List::Tools, &params).await;
        let may_be_own_name = match &target {
            // A server with no prefix gets every name that is left over.
            Ok(target) => target.name == shown && target.server.is_known_to_lack(client, &shown),
            Err(_) => true,
        };
        if may_be_own_name {
            let members: Vec<_> = self.members.iter().filter(|member| visible(&member.server)).collect();
            let lists = self.gather(client, List::Tools, &members).await;
            let with_tool = lists.iter().filter(|MemberList { member, list }| {
                let server = &member.server;
                server.exposure().offers(&shown)
                    && list.items().iter().any(|tool| tool.name == shown && usable(server, tool))
            });
            if let Some(member) = sole_member(with_tool) {
                target = Ok(Target { server: &member.server, name: shown.to_string() });
            }
        }
        let target = target?;
        Route::new(target.server, request, Some(&target.named_in(&params, List::Tools)))
    }

    /// Routes any other request.
    pub async fn route(&self, client: &Client, request: &Message) -> Result<Route, RpcError> {
        let list = match request.method() {
            "prompts/get" => List::Prompts,
            "resources/read" | "resources/subscribe" | "resources/unsubscribe" => List::Resources,
            "completion/complete" => return self.route_completion(client, request).await,
            method if method.starts_with("tasks/") && method != "tasks/list" => {
                return self.route_task(client, request);
            }
            method => {
                let RpcError { code, message, .. } = RpcError::method_not_found(method);
                return Err(RpcError::new(code, format!("{message}; a server's own methods are at /mcp/SERVER")));
            }
        };
        let params = request.params();
        let target = self.find_target(client, list, &params).await?;
        Route::new(target.server, request, Some(&target.named_in(&params, list)))
    }

    async fn route_completion(&self, client: &Client, request: &Message) -> Result<Route, RpcError> {
        let params = request.params();
        let reference = params.child("ref");
        let list = if reference.has("uri") { List::Resources } else { List::Prompts };
        let target = self.find_target(client, list, &reference).await?;
        let params = params.edit().set("ref", target.named_in(&reference, list)).finish();
        Route::new(target.server, request, Some(&params))
    }

    fn route_task(&self, client: &Client, request: &Message) -> Result<Route, RpcError> {
        let id = required_string(&request.params(), "taskId")?;
        let Some(server) = self.servers().find(|server| server.holds_task(client, &id)) else {
            return Err(RpcError::invalid_params("there is no such task; it may have ended with its server's process"));
        };
        Route::new(server, request, None)
    }

    /// Finds the item of `list` that `object` names.
    async fn find_target(&self, client: &Client, list: List, object: &Object<'_>) -> Result<Target<'_>, RpcError> {
        let shown = required_string(object, list.key())?;
        if list.is_by_uri() {
            return self.find_resource(client, &shown).await;
        }
        self.find_named(client, list, &shown).await.ok_or_else(|| {
            let kind = if list == List::Tools { "tool" } else { "prompt" };
            RpcError::invalid_params(format!("there is no {kind} \"{shown:.100}\"; {} has the names", list.method()))
        })
    }

    /// Finds a tool or a prompt. Most names tell their server by themselves, and wait for no list.
    async fn find_named(&self, client: &Client, list: List, shown: &str) -> Option<Target<'_>> {
        let matching = self.members.iter().filter(|member| shown.starts_with(&member.prefix));
        let by_prefix = matching.max_by_key(|member| member.prefix.len());

        let mut candidates: Vec<&Member> = Vec::new();
        if names::may_be_hashed(shown) {
            candidates.extend(self.members.iter().filter(|member| shown.starts_with(names::stem(&member.prefix))));
        } else if let Some(found) = by_prefix
            && found.shares_prefix
        {
            candidates.extend(self.members.iter().filter(|member| member.prefix == found.prefix));
        }
        if !candidates.is_empty() {
            for MemberList { member, list } in self.gather(client, list, &candidates).await {
                if let Some(item) = list.find(shown) {
                    return Some(Target { server: &member.server, name: item.name.clone() });
                }
            }
        }

        let member = by_prefix.filter(|member| !member.shares_prefix)?;
        Some(Target { server: &member.server, name: shown[member.prefix.len()..].to_owned() })
    }

    pub(super) async fn find_resource(&self, client: &Client, uri: &str) -> Result<Target<'_>, RpcError> {
        if let Some((name, own_uri)) = names::unqualified(uri)
            && let Some(server) = self.server(name)
        {
            return Ok(Target { server, name: own_uri.to_owned() });
        }
        let members: Vec<_> = self.members.iter().collect();
        let (resources, templates) = tokio::join!(
            self.gather(client, List::Resources, &members),
            self.gather(client, List::Templates, &members)
        );
        match member_for(uri, &resources, &templates) {
            Some(member) => Ok(Target { server: &member.server, name: uri.to_owned() }),
            None => Err(unknown_resource(uri, client.era())),
        }
    }
}

/// Picks the server that lists a resource, or has the template that fits it best, or alone has its scheme, or alone
/// has resources at all.
fn member_for<'a>(uri: &str, resources: &[MemberList<'a>], templates: &[MemberList<'a>]) -> Option<&'a Member> {
    let both = resources.iter().chain(templates);
    if let Some(listed) = both.clone().find(|offered| offered.list.find(uri).is_some()) {
        return Some(listed.member);
    }
    if let Some(member) = best_template(uri, templates) {
        return Some(member);
    }
    let with_scheme = both.filter(|offered| offered.list.items().iter().any(|item| same_scheme(&item.name, uri)));
    if let Some(member) = sole_member(with_scheme) {
        return Some(member);
    }
    sole_member(resources.iter().filter(|offered| offered.member.server.offers("resources")))
}

/// Picks the server whose template spells out most of `uri`. In a tie, the earlier one wins.
fn best_template<'a>(uri: &str, templates: &[MemberList<'a>]) -> Option<&'a Member> {
    let mut best = None;
    let mut best_fit = None;
    for offered in templates {
        let fit = offered.list.items().iter().filter_map(|template| names::template_fit(&template.name, uri)).max();
        if fit > best_fit {
            best = Some(offered.member);
            best_fit = fit;
        }
    }
    best
}

fn same_scheme(a: &str, b: &str) -> bool {
    let scheme_a = a.split(':').next().unwrap_or_default();
    let scheme_b = b.split(':').next().unwrap_or_default();
    scheme_a.eq_ignore_ascii_case(scheme_b)
}

/// Returns the member that all of `lists` are from, if there is exactly one.
fn sole_member<'a: 'b, 'b>(mut lists: impl Iterator<Item = &'b MemberList<'a>>) -> Option<&'a Member> {
    let first = lists.next()?.member;
    if lists.all(|other| std::ptr::eq(other.member, first)) { Some(first) } else { None }
}

fn unknown_resource(uri: &str, era: Era) -> RpcError {
    let code = match era {
        Era::Legacy => code::RESOURCE_NOT_FOUND,
        Era::Modern => code::INVALID_PARAMS,
    };
    let advice = names::qualified("SERVER", "URI");
    RpcError::new(code, format!("no server lists the resource {uri:.200}; to ask one by name, use {advice}"))
        .with_data(json::object([("uri", json::quote(uri))]))
}
