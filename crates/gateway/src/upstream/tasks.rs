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

/// Each task's client, and when the server may forget the task.
#[derive(Default)]
pub(super) struct Tasks(HashMap<String, (Client, Instant)>);

/// The task that a server's message is about.
pub(super) fn named_in(message: &Message) -> Option<Cow<'_, str>> {
    match message.method() {
        method if method.starts_with("notifications/tasks") => message.params().string("taskId"),
        _ => message.meta().child(meta::RELATED_TASK).string("taskId"),
    }
}

impl Tasks {
    pub(super) fn client(&self, id: &str) -> Option<&Client> {
        self.0.get(id).map(|(client, _)| client)
    }

    /// Records the task that a response creates, if it does. Beyond `limit`, the task nearest its end makes room.
    pub(super) fn bind(&mut self, client: &Client, response: &Message, limit: usize) {
        // Most results are not worth parsing.
        let Some(result) = response.outcome().ok().filter(|result| result.contains("taskId")) else { return };
        let result = Object::or_empty(result);
        let task = if result.string("resultType").as_deref() == Some("task") { result } else { result.child("task") };
        let Some(id) = task.string("taskId") else { return };
        let life = task.get("ttlMs").or(task.get("ttl")).and_then(|ttl| ttl.parse().ok()).map(Duration::from_millis);
        if self.0.len() >= limit {
            let oldest = self.0.iter().min_by_key(|(_, (_, until))| *until).map(|(id, _)| id.clone());
            self.0.remove(&oldest.unwrap_or_default());
        }
        let until = Instant::now() + life.unwrap_or(DEFAULT_LIFE).min(MAX_LIFE);
        self.0.entry(id.into_owned()).or_insert((client.clone(), until));
    }
}

impl Connection {
    /// Whether `owner` has the task `id` here, or any task when there is no id.
    pub(crate) fn has_task(&self, owner: &Owner, id: Option<&str>) -> bool {
        let tasks = &self.table.lock().tasks.0;
        match id {
            Some(id) => tasks.get(id).is_some_and(|(client, _)| client.owner() == owner),
            None => tasks.values().any(|(client, _)| client.owner() == owner),
        }
    }

    pub(crate) fn has_live_tasks(&self) -> bool {
        self.table.lock().tasks.0.values().any(|(_, until)| *until > Instant::now())
    }

    /// The result of `tasks/list` with only `owner`'s tasks.
    pub(crate) fn own_tasks(&self, owner: &Owner, result: &Object) -> String {
        let owned =
            |task: &&str| Object::or_empty(task).string("taskId").is_some_and(|id| self.has_task(owner, Some(&id)));
        result.edit().set("tasks", json::array(result.elements("tasks").into_iter().filter(owned))).finish()
    }
}
