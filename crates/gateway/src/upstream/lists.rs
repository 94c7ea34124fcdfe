//! The four lists that a server has, and reading all pages of one.

use std::collections::HashSet;
use std::sync::Arc;

use towline_wire::headers::Mirrored;
use towline_wire::{Object, RpcError, code, json};

use super::Connection;

const MAX_PAGES: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl List {
    pub(crate) const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    pub fn asked_by(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|list| list.method() == method)
    }

    pub(crate) fn method(self) -> &'static str {
        ["tools/list", "prompts/list", "resources/list", "resources/templates/list"][self as usize]
    }

    /// The member of a result that holds the items.
    pub(crate) fn member(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates"][self as usize]
    }

    /// The member that identifies an item.
    pub(crate) fn key(self) -> &'static str {
        ["name", "name", "uri", "uriTemplate"][self as usize]
    }

    /// The place in [`super::CHANGES`] of the change that concerns it.
    pub(crate) fn change(self) -> usize {
        (self as usize).min(Self::Resources as usize)
    }
}

/// A tool, a prompt, a resource or a template.
#[derive(PartialEq)]
pub struct Item {
    /// Or its URI, or its URI template.
    pub name: String,
    /// Raw JSON, as the server gave it.
    pub definition: String,
    /// Raw JSON.
    pub annotations: Option<String>,
    pub mirrored: Mirrored,
}

impl Item {
    /// `None` when the raw `definition` does not say which item it is.
    pub fn read(list: List, definition: &str) -> Option<Self> {
        let item = Object::or_empty(definition);
        Some(Self {
            name: item.string(list.key())?.into(),
            definition: definition.into(),
            annotations: item.object("annotations").map(|annotations| annotations.text().into()),
            mirrored: Mirrored::of(&item),
        })
    }
}

impl Connection {
    /// `limit` bounds the bytes of all pages together.
    pub(crate) async fn read_list(self: &Arc<Self>, list: List, limit: usize) -> Result<Arc<[Item]>, RpcError> {
        let (mut items, mut cursors, mut bytes) = (Vec::new(), HashSet::new(), 0);
        // Some servers have tools without saying so.
        if list != List::Tools && !self.hello().offers(super::CHANGES[list.change()].0) {
            return Ok([].into());
        }
        let mut params = "{}".to_owned();
        loop {
            let page = match self.begin(None, list.method(), &params).await?.result().await {
                Err(error) if error.code == code::METHOD_NOT_FOUND => return Ok([].into()),
                page => page?,
            };
            bytes += page.len();
            let page = Object::or_empty(&page);
            items.extend(page.elements(list.member()).into_iter().filter_map(|item| Item::read(list, item)));
            let Some(cursor) = page.string("nextCursor") else { return Ok(items.into()) };
            params = json::object([("cursor", json::quote(&cursor))]);
            if !cursors.insert(params.clone()) || cursors.len() >= MAX_PAGES || bytes > limit {
                let what = list.member();
                return Err(
                    self.error(&format!("lists {what} without end, or over {MAX_PAGES} pages or limits.message"))
                );
            }
        }
    }
}
