//! Finds the server that a request to the merged endpoint is for. A request is never offered to a server on a guess.

use std::sync::Arc;

use towline_wire::{Era, Message, Object, RpcError, code, json};

use super::{Member, Merge, names};
use crate::{Client, List, Server};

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

    /// To be called when the server has answered `asked` with a result.
    pub fn succeeded(&self, client: &Client, asked: &Message) {
        let uris = self.request.params().string("uri").zip(asked.params().string("uri"));
        if let Some((uri, shown)) = uris.filter(|_| asked.method() == "resources/subscribe") {
            self.server.show_as(client, &uri, &shown);
        }
    }
}

fn text<'a>(object: &Object<'a>, member: &str) -> Result<std::borrow::Cow<'a, str>, RpcError> {
    object.string(member).ok_or_else(|| RpcError::invalid_params(format!("params needs the string \"{member}\"")))
}

fn with(object: &Object, member: &str, value: &str) -> String {
    object.edit().set(member, json::quote(value)).finish()
}

impl Merge {
    pub async fn route(&self, client: &Client, request: &Message) -> Result<Route, RpcError> {
        let params = request.params();
        let (server, params) = match request.method() {
            "tools/call" => self.rename(client, List::Tools, &params).await?,
            "prompts/get" => self.rename(client, List::Prompts, &params).await?,
            "resources/read" | "resources/subscribe" | "resources/unsubscribe" => {
                self.rename(client, List::Resources, &params).await?
            }
            "completion/complete" => {
                let subject = params.child("ref");
                let list = if subject.has("uri") { List::Resources } else { List::Prompts };
                let (server, subject) = self.rename(client, list, &subject).await?;
                (server, params.edit().set("ref", subject).finish())
            }
            method if method.starts_with("tasks/") && method != "tasks/list" => {
                let id = text(&params, "taskId")?;
                let server = self.servers().find(|server| server.holds_task(client, &id));
                let unknown = "there is no such task; it may have ended with its server's process";
                return Route::new(server.ok_or_else(|| RpcError::invalid_params(unknown))?, request, None);
            }
            method => {
                let RpcError { code, message, .. } = RpcError::method_not_found(method);
                return Err(RpcError::new(code, format!("{message}; a server's own methods are at /mcp/SERVER")));
            }
        };
        Route::new(server, request, Some(&params))
    }

    /// The server of what `object` names, and `object` with the name that it has there.
    async fn rename(
        &self,
        client: &Client,
        list: List,
        object: &Object<'_>,
    ) -> Result<(&Arc<Server>, String), RpcError> {
        let shown = text(object, list.key())?;
        let (server, name) = match list {
            List::Tools | List::Prompts => self.find_named(client, list, &shown).await.ok_or_else(|| {
                let (kind, method) = (if list == List::Tools { "tool" } else { "prompt" }, list.method());
                RpcError::invalid_params(format!("there is no {kind} \"{shown:.100}\"; {method} has the names"))
            })?,
            List::Resources | List::Templates => self.find_resource(client, &shown).await?,
        };
        Ok((server, with(object, list.key(), &name)))
    }

    /// The server of a tool or a prompt, and its name there. Most names tell both by themselves, and wait for no list.
    async fn find_named(&self, client: &Client, list: List, shown: &str) -> Option<(&Arc<Server>, String)> {
        let under = self.members.iter().filter(|member| shown.starts_with(&member.prefix));
        let (owner, hashed) = (under.max_by_key(|member| member.prefix.len()), names::may_be_hashed(shown));
        if hashed || owner.is_some_and(|owner| owner.contested) {
            let may_have = |member: &&Member| match hashed {
                true => shown.starts_with(names::stem(&member.prefix)),
                false => owner.is_some_and(|owner| owner.prefix == member.prefix),
            };
            let views = self.gather(client, list, self.members.iter().filter(may_have)).await;
            let found = views.iter().find_map(|(member, view)| Some((&member.server, view.find(shown)?.name.clone())));
            if found.is_some() {
                return found;
            }
        }
        owner.filter(|owner| !owner.contested).map(|owner| (&owner.server, shown[owner.prefix.len()..].to_owned()))
    }

    /// The server that lists a resource, or has the template that fits it best, or alone has its scheme.
    pub(super) async fn find_resource(&self, client: &Client, uri: &str) -> Result<(&Arc<Server>, String), RpcError> {
        if let Some((server, uri)) = names::unqualified(uri).and_then(|(name, uri)| Some((self.server(name)?, uri))) {
            return Ok((server, uri.to_owned()));
        }
        let gather = |list| self.gather(client, list, self.members.iter());
        let (resources, templates) = tokio::join!(gather(List::Resources), gather(List::Templates));
        let all = || resources.iter().chain(&templates);
        let listed = all().find(|(_, view)| view.find(uri).is_some());
        let fit = |(_, view): &&(_, Arc<super::View>)| {
            view.items().iter().filter_map(|template| names::template_fit(&template.name, uri)).max()
        };
        let templated = || templates.iter().rev().max_by_key(fit).filter(|best| fit(best).is_some());
        let scheme = |uri: &str| uri.split(':').next().map(str::to_ascii_lowercase);
        let by_scheme =
            || only(all().filter(|(_, view)| view.items().iter().any(|it| scheme(&it.name) == scheme(uri))));
        let offering = || only(resources.iter().filter(|(member, _)| member.server.offers("resources")));
        let found = listed.or_else(templated).or_else(by_scheme).or_else(offering);
        found.map(|(member, _)| (&member.server, uri.to_owned())).ok_or_else(|| {
            let code = if client.era() == Era::Legacy { code::RESOURCE_NOT_FOUND } else { code::INVALID_PARAMS };
            let advice = names::qualified("SERVER", "URI");
            RpcError::new(code, format!("no server lists the resource {uri:.200}; to ask one by name, use {advice}"))
                .with_data(json::object([("uri", json::quote(uri))]))
        })
    }
}

/// The first of `views`, if all are one server's.
fn only<'a, 'm, V>(mut views: impl Iterator<Item = &'a (&'m Member, V)>) -> Option<&'a (&'m Member, V)> {
    views.next().filter(|first| views.all(|other| std::ptr::eq(other.0, first.0)))
}
