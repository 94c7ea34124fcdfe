//! Binds a server's tasks to the callers that made them. A stdio server sees one client, so it can't do that itself.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;
use towline_wire::{Message, Object, json, meta};

use super::Connection;
use crate::{Client, Owner};

/// How long a task keeps its process from idling when it gives no time, and at most.
const DEFAULT_LIFE: Duration = Duration::from_secs(3600);
const MAX_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

/// A server's tasks, by their ids.
#[derive(Default)]
pub(super) struct Tasks(HashMap<String, Task>);

struct Task {
    client: Client,
    /// From then on, the server may forget the task.
    expires: Instant,
}

/// Returns the id of the task that a server's message is about.
pub(super) fn named_in(message: &Message) -> Option<Cow<'_, str>> {
    match message.method() {
        method if method.starts_with("notifications/tasks") => message.params().string("taskId"),
        _ => message.meta().child(meta::RELATED_TASK).string("taskId"),
    }
}

impl Tasks {
    pub(super) fn client(&self, id: &str) -> Option<&Client> {
        self.0.get(id).map(|task| &task.client)
    }

    /// Records the task that a response creates, if it does. Beyond `limit`, the task nearest its end makes room.
    pub(super) fn bind(&mut self, client: &Client, response: &Message, limit: usize) {
        let Ok(result) = response.outcome() else { return };
        // This search spares nearly every result a parse.
        if !result.contains("taskId") {
            return;
        }
        let result = Object::or_empty(result);
        let task = if result.string("resultType").as_deref() == Some("task") { result } else { result.child("task") };
        let Some(id) = task.string("taskId") else { return };
        if self.0.len() >= limit {
            self.remove_first_to_expire();
        }
        let ttl_millis = task.get("ttlMs").or(task.get("ttl")).and_then(|ttl| ttl.parse().ok());
        let ttl = ttl_millis.map_or(DEFAULT_LIFE, Duration::from_millis).min(MAX_LIFE);
        self.0.entry(id.into_owned()).or_insert(Task { client: client.clone(), expires: Instant::now() + ttl });
    }

    fn remove_first_to_expire(&mut self) {
        if let Some((id, _)) = self.0.iter().min_by_key(|(_, task)| task.expires) {
            let id = id.clone();
            self.0.remove(&id);
        }
    }
}

impl Connection {
    /// Whether `owner` has the task `id` here, or any task when there is no id.
    pub(crate) fn has_task(&self, owner: &Owner, id: Option<&str>) -> bool {
        let tasks = &self.table.lock().tasks.0;
        match id {
            Some(id) => tasks.get(id).is_some_and(|task| task.client.owner() == owner),
            None => tasks.values().any(|task| task.client.owner() == owner),
        }
    }

    pub(crate) fn has_live_tasks(&self) -> bool {
        self.table.lock().tasks.0.values().any(|task| task.expires > Instant::now())
    }

    /// Returns the result of `tasks/list` with only `owner`'s tasks.
    pub(crate) fn own_tasks(&self, owner: &Owner, result: &Object) -> String {
        let mut tasks = result.elements("tasks");
        tasks.retain(|task| Object::or_empty(task).string("taskId").is_some_and(|id| self.has_task(owner, Some(&id))));
        result.edit().set("tasks", json::array(tasks)).finish()
    }
}
