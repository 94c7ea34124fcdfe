//! A server's whole list of tools, as Towline needs it for itself. Clients' own `tools/list` requests pass through.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use towline_wire::headers::Mirrored;
use towline_wire::{Object, RpcError, code, json};

use super::Server;
use crate::Client;
use crate::upstream::Connection;

/// Not every server announces its changes.
const MAX_AGE: Duration = Duration::from_secs(60);
const MAX_PAGES: usize = 1000;

pub struct Tool {
    pub name: String,
    /// Raw JSON, as the server gave it.
    pub definition: String,
    pub mirrored: Mirrored,
}

type Listing = Result<Arc<[Tool]>, RpcError>;

pub(super) struct Catalogue {
    tools: Listing,
    read: Instant,
    /// The process that it came from, and the count of announced changes at that time.
    source: (String, u64),
}

impl Server {
    /// Every tool that the server offers to `client`, from all pages. The outer error is that it doesn't run, the inner
    /// that it could not list them.
    pub async fn tools(&self, client: &Client) -> Result<Listing, RpcError> {
        let pool = self.pool(client)?;
        let mut catalogue = pool.catalogue.lock().await;
        let version = pool.subscribers.tools_version();
        let current = |known: &&Catalogue| {
            known.read.elapsed() < MAX_AGE
                && known.source.1 == version
                && pool.find(|process| process.id == known.source.0).is_some()
        };
        if let Some(known) = catalogue.as_ref().filter(current) {
            return Ok(known.tools.clone());
        }
        // Waiting for a process is done unlocked, so that one failed start answers every waiter at once.
        drop(catalogue);
        let lease = pool.any().await?;
        catalogue = pool.catalogue.lock().await;
        if let Some(known) = catalogue.as_ref().filter(current) {
            return Ok(known.tools.clone());
        }
        let tools = self.launcher.in_time(read_pages(&lease.connection, self.launcher.shared.limits.message)).await;
        *catalogue = Some(Catalogue {
            tools: tools.clone(),
            read: Instant::now(),
            source: (lease.connection.id.clone(), version),
        });
        Ok(tools)
    }
}

async fn read_pages(connection: &Arc<Connection>, limit: usize) -> Listing {
    let (mut tools, mut cursors, mut bytes) = (Vec::new(), HashSet::new(), 0);
    let mut params = "{}".to_owned();
    loop {
        let page = match connection.begin(None, "tools/list", &params).await?.result().await {
            Err(error) if error.code == code::METHOD_NOT_FOUND => return Ok([].into()),
            page => page?,
        };
        bytes += page.len();
        let page = Object::or_empty(&page);
        tools.extend(page.elements("tools").into_iter().map(Object::or_empty).filter_map(|tool| {
            Some(Tool {
                name: tool.string("name")?.into(),
                definition: tool.text().into(),
                mirrored: Mirrored::of(&tool),
            })
        }));
        let Some(cursor) = page.string("nextCursor") else { return Ok(tools.into()) };
        params = json::object([("cursor", json::quote(&cursor))]);
        if !cursors.insert(params.clone()) || cursors.len() >= MAX_PAGES || bytes > limit {
            return Err(
                connection.error(&format!("lists tools without end, or over {MAX_PAGES} pages or limits.message"))
            );
        }
    }
}
