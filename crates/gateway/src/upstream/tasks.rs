//! Binds a server's tasks to the callers that made them. A stdio server sees one client, so it can't do that itself.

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

impl Tasks {
    /// The client of the task that a server's message is about.
    pub(super) fn addressee(&self, message: &Message) -> Option<&Client> {
        if self.0.is_empty() {
            return None;
        }
        let id = match message.method() {
            method if method.starts_with("notifications/tasks") => message.params().string("taskId"),
            _ => message.meta().child(meta::RELATED_TASK).string("taskId"),
        };
        self.0.get(&*id?).map(|(client, _)| client)
    }
}

impl Connection {
    /// Records the task that a raw result creates, if it does.
    pub(crate) fn bind_task(&self, client: &Client, result: &Object) {
        let task = match result.string("resultType").as_deref() {
            Some("task") => result.clone(),
            _ => result.child("task"),
        };
        let Some(id) = task.string("taskId") else { return };
        let life = task.get("ttlMs").or(task.get("ttl")).and_then(|ttl| ttl.parse().ok()).map(Duration::from_millis);
        let tasks = &mut self.table.lock().tasks.0;
        if tasks.len() >= self.max_calls {
            let oldest = tasks.iter().min_by_key(|(_, (_, until))| *until).map(|(id, _)| id.clone());
            tasks.remove(&oldest.unwrap_or_default());
        }
        tasks.insert(id.into_owned(), (client.clone(), Instant::now() + life.unwrap_or(DEFAULT_LIFE).min(MAX_LIFE)));
    }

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
