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
        match self {
            Self::Tools => "tools/list",
            Self::Prompts => "prompts/list",
            Self::Resources => "resources/list",
            Self::Templates => "resources/templates/list",
        }
    }

    /// The member of a result that holds the items.
    pub(crate) fn member(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::Templates => "resourceTemplates",
        }
    }

    /// The member that identifies an item.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::Templates => "uriTemplate",
        }
    }

    /// Whether its items go by a URI, and not by a name.
    pub(crate) fn is_by_uri(self) -> bool {
        matches!(self, Self::Resources | Self::Templates)
    }

    /// The place in [`super::CHANGES`] of the change that concerns it.
    pub(crate) fn change(self) -> usize {
        match self {
            Self::Tools => 0,
            Self::Prompts => 1,
            Self::Resources | Self::Templates => 2,
        }
    }
}

/// A tool, a prompt, a resource or a template.
#[derive(PartialEq)]
pub struct Item {
    /// For a resource this is its URI, and for a template its URI template.
    pub name: String,
    /// This is raw JSON, as the server gave it.
    pub definition: String,
    /// This is raw JSON too.
    pub annotations: Option<String>,
    pub mirrored: Mirrored,
}

impl Item {
    /// Returns `None` when the raw `definition` does not say which item it is.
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
    /// Reads every page of a list. `limit` bounds the bytes of all pages together.
    pub(crate) async fn read_list(self: &Arc<Self>, list: List, limit: usize) -> Result<Arc<[Item]>, RpcError> {
        // Some servers have tools without saying so.
        if list != List::Tools && !self.hello().offers(super::CHANGES[list.change()].capability) {
            return Ok(Arc::default());
        }
        let mut items = Vec::new();
        let mut seen_cursors = HashSet::new();
        let mut bytes = 0;
        let mut params = "{}".to_owned();
        loop {
            let page = match self.begin(None, list.method(), &params).await?.result().await {
                Ok(page) => page,
                Err(error) if error.code == code::METHOD_NOT_FOUND => return Ok(Arc::default()),
                Err(error) => return Err(error),
            };
            bytes += page.len();
            let page = Object::or_empty(&page);
            items.extend(page.elements(list.member()).into_iter().filter_map(|item| Item::read(list, item)));
            let Some(cursor) = page.string("nextCursor").filter(|cursor| !cursor.is_empty()) else {
                return Ok(items.into());
            };
            params = json::object([("cursor", json::quote(&cursor))]);
            if !seen_cursors.insert(cursor.into_owned()) {
                tracing::warn!(server = &*self.server, "the pages of its {} go round in a circle", list.member());
                let mut names = HashSet::new();
                items.retain(|item| names.insert(item.name.clone()));
                return Ok(items.into());
            }
            if seen_cursors.len() >= MAX_PAGES || bytes > limit {
                let what = list.member();
                return Err(
                    self.error(&format!("lists {what} without end, or over {MAX_PAGES} pages or limits.message"))
                );
            }
        }
    }
}
