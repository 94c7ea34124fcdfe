//! Tells people that they are needed.
//!
//! A notification is committed together with the change that it tells of, and is then sent at least once, under one id.
//! So whoever makes a change takes [`Notifier::prepare`] into its transaction, and calls [`Notifier::wake`] after it.

mod channel;
mod delivery;
mod notice;
mod webhook;

use std::sync::Arc;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use towline_base::{Error, NotificationId, only_one};
use towline_store::{NotificationRow, Store};
use utoipa::ToSchema;

pub use self::channel::{Format, Target};
use self::delivery::Sender;
pub use self::notice::{AgentSubject, Notice, Subject, TaskSubject};
pub use self::webhook::WebhookSecret;

/// A notification that has not been delivered.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Notification {
    #[schema(value_type = String)]
    pub id: NotificationId,
    /// It has run out of attempts, or its target is no longer configured.
    pub dead: bool,
    /// The host of its URL.
    pub target: Option<String>,
    pub attempts: i64,
    pub error: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Object)]
    pub payload: Value,
}

/// The targets of one version of the config.
#[derive(Default)]
struct Targets {
    senders: Vec<Arc<Sender>>,
    base_url: String,
    replaced: CancellationToken,
}

pub struct Notifier {
    store: Store,
    targets: ArcSwap<Targets>,
    stopping: CancellationToken,
}

impl Notifier {
    pub fn new(store: Store) -> Self {
        Self { store, targets: ArcSwap::default(), stopping: CancellationToken::new() }
    }

    /// Sends to these targets from now on. `base_url` is where the links lead.
    pub fn configure(&self, targets: &[Target], base_url: String) {
        let replaced = CancellationToken::new();
        let mut senders = Vec::new();
        for target in targets {
            let sender = Arc::new(Sender::new(target.clone(), self.store.clone()));
            tokio::spawn(self.stopping.clone().run_until_cancelled_owned(sender.clone().run(replaced.clone())));
            senders.push(sender);
        }
        let old = self.targets.swap(Arc::new(Targets { senders, base_url, replaced }));
        old.replaced.cancel();
    }

    /// Returns what the store must commit for a notice: the targets' names, and the payload.
    pub fn prepare(&self, notice: &Notice) -> (Vec<String>, String) {
        let targets = self.targets.load();
        let names = targets.senders.iter().map(|sender| sender.stored_name.clone()).collect();
        (names, serde_json::json!(notice.payload(&targets.base_url)).to_string())
    }

    /// Has the notifications that were just committed sent.
    pub fn wake(&self) {
        for sender in &self.targets.load().senders {
            sender.wake.notify_one();
        }
    }

    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// Lists those that are not delivered, newest first.
    pub async fn undelivered(&self) -> Result<Vec<Notification>, Error> {
        Ok(self.store.notifications().await?.into_iter().map(|row| self.shown(row)).collect())
    }

    /// Has a notification tried again from the start. Returns it as it was.
    pub async fn retry(&self, prefix: &str) -> Result<Notification, Error> {
        let row = self.find(prefix).await?;
        self.store.reschedule_notification(&NotificationRow { attempts: 0, due_at: Some(0), ..row.clone() }).await?;
        self.wake();
        Ok(self.shown(row))
    }

    /// Gives a notification up. Returns it as it was.
    pub async fn discard(&self, prefix: &str) -> Result<Notification, Error> {
        let row = self.find(prefix).await?;
        self.store.remove_notification(&row.id).await?;
        self.wake();
        Ok(self.shown(row))
    }

    async fn find(&self, prefix: &str) -> Result<NotificationRow, Error> {
        let found = self.store.notifications().await?.into_iter().filter(|row| row.id.starts_with(prefix));
        only_one(found, "notification", prefix, "notifications")
    }

    fn shown(&self, row: NotificationRow) -> Notification {
        let targets = self.targets.load();
        let sender = targets.senders.iter().find(|sender| sender.stored_name == row.target);
        Notification {
            id: NotificationId::new(row.id),
            dead: row.due_at.is_none() || sender.is_none(),
            target: sender.and_then(|sender| sender.target.host()),
            attempts: row.attempts,
            error: if row.error.is_empty() { None } else { Some(row.error) },
            created_at: Timestamp::from_millisecond(row.created_at).unwrap_or_default(),
            payload: serde_json::from_str(&row.payload).unwrap_or_default(),
        }
    }
}
