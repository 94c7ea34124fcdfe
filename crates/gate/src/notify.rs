//! Tells people that they are needed. A notification is committed with its approval and sent at least once, under one id.
//! It carries who asks for what and a link, and never the arguments, which may hold secrets.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use towline_store::NotificationRow;
use utoipa::ToSchema;

use crate::{Approval, Error, Gate, WebhookSecret, http};

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_DELAY: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Json,
    Ntfy,
    Slack,
}

#[derive(Clone)]
pub struct Target {
    pub url: String,
    pub format: Format,
    /// Signs a JSON webhook.
    pub secret: Option<WebhookSecret>,
    pub headers: Vec<(String, String)>,
    /// How often one notification is tried.
    pub attempts: u32,
}

/// A notification that has not been delivered.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Notification {
    pub id: String,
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

#[derive(Default)]
pub(crate) struct Notifier {
    /// Cancelled when a new config has brought another.
    pub(crate) replaced: CancellationToken,
    targets: Vec<Target>,
    /// What each target is called in the database.
    names: Vec<String>,
    wakers: Vec<Notify>,
    base_url: String,
}

impl Notifier {
    pub(crate) fn new(targets: &[Target], base_url: String) -> Self {
        let names = targets
            .iter()
            .map(|target| hex::encode(Sha256::digest(format!("{:?} {}", target.format, target.url))))
            .collect();
        let wakers = targets.iter().map(|_| Notify::new()).collect();
        Self { replaced: CancellationToken::new(), targets: targets.into(), names, wakers, base_url }
    }

    /// The targets, and the payload for them.
    pub(crate) fn about(&self, event: &str, approval: &Approval) -> (Vec<String>, String) {
        let (id, action) = (&approval.id, format!("{:.200}", approval.action).escape_debug().to_string());
        let text = match event {
            "approval.pending" if approval.is_question() => {
                format!("A plan has {action}. Answer with: towline approve {id} -m TEXT")
            }
            "approval.pending" => format!("{} asks for {action}. Decide with: towline approve {id}", approval.caller),
            _ => format!(
                "{action} was approved for {}, but failed or was cut off. See the approval {id}.",
                approval.caller
            ),
        };
        let url = format!("{}/approvals/{id}", self.base_url);
        let payload = json!({"type": event, "timestamp": Timestamp::now(), "text": text, "data": {"id": id, "action": action, "caller": approval.caller, "url": url}});
        (self.names.clone(), payload.to_string())
    }

    pub(crate) fn wake(&self) {
        self.wakers.iter().for_each(Notify::notify_one);
    }
}

impl Gate {
    /// The targets and the payload that tell of an agent's failure. Its cause is left out, since it may quote anything.
    pub fn agent_notification(&self, agent: &str) -> (Vec<String>, String) {
        let notifier = self.notifier.load();
        let (text, url) = (
            format!("The agent {agent} has failed. See: towline agent list"),
            format!("{}/agents/{agent}", notifier.base_url),
        );
        let payload = json!({"type": "agent.failed", "timestamp": Timestamp::now(), "text": text, "data": {"id": agent, "url": url}});
        (notifier.names.clone(), payload.to_string())
    }

    /// To be called when a notification has been committed.
    pub fn send_notifications(&self) {
        self.notifier.load().wake();
    }

    /// Sends one target's notifications, so a target that is down delays no other.
    pub(crate) async fn deliver_to(self: Arc<Self>, notifier: Arc<Notifier>, index: usize) {
        while !notifier.replaced.is_cancelled() {
            let pause = self.deliver_next(&notifier, index).await.unwrap_or_else(|error| {
                tracing::error!(%error, "could not read or update the notifications");
                Duration::from_secs(5)
            });
            // Another node may have left one behind.
            let pause = if self.store.is_shared() { pause.min(TIMEOUT) } else { pause };
            // Either way it is time to look again.
            tokio::time::timeout(pause, notifier.replaced.run_until_cancelled(notifier.wakers[index].notified()))
                .await
                .ok();
        }
    }

    /// Returns the time until there is more to do.
    async fn deliver_next(&self, notifier: &Notifier, index: usize) -> Result<Duration, Error> {
        let Some(mut it) = self.store.next_notification(&notifier.names[index]).await? else {
            return Ok(LONGEST_DELAY);
        };
        let (target, now) = (&notifier.targets[index], || Timestamp::now().as_millisecond());
        let left = Duration::from_millis(u64::try_from(it.due_at.unwrap_or_default() - now()).unwrap_or(0));
        let longest = crate::retry::longest_backoff(it.attempts as u32, LONGEST_DELAY).max(3 * TIMEOUT);
        // No wait is set to be longer than that, so with more left the clock has been set back.
        if !left.is_zero() && left <= longest {
            return Ok(left);
        }
        if self.store.is_shared() && !self.store.claim_notification(&it, now() + 2 * TIMEOUT.as_millis() as i64).await?
        {
            return Ok(Duration::ZERO);
        }
        match send(target, &it).await {
            Ok(()) => self.store.remove_notification(&it.id).await?,
            Err(error) => {
                let delay = crate::retry::backoff(it.attempts as u32, LONGEST_DELAY);
                (it.attempts, it.error) = (it.attempts + 1, error);
                it.due_at = (it.attempts < target.attempts.into()).then(|| now() + delay.as_millis() as i64);
                tracing::warn!(
                    notification = it.id,
                    error = it.error,
                    dead = it.due_at.is_none(),
                    "a notification was not delivered"
                );
                self.store.reschedule_notification(&it).await?;
            }
        }
        Ok(Duration::ZERO)
    }

    /// Those that are not delivered, newest first.
    pub async fn notifications(&self) -> Result<Vec<Notification>, Error> {
        Ok(self.store.notifications().await?.into_iter().map(|row| self.shown(row)).collect())
    }

    /// Has a notification tried again from the start, or with `discard` gives it up. Returns it as it was.
    pub async fn settle_notification(&self, prefix: &str, discard: bool) -> Result<Notification, Error> {
        let found = self.store.notifications().await?.into_iter().filter(|row| row.id.starts_with(prefix));
        let row = crate::only_one(found, "notification", prefix, "notifications")?;
        match discard {
            true => self.store.remove_notification(&row.id).await?,
            false => {
                self.store
                    .reschedule_notification(&NotificationRow { attempts: 0, due_at: Some(0), ..row.clone() })
                    .await?
            }
        }
        self.notifier.load().wake();
        Ok(self.shown(row))
    }

    fn shown(&self, row: NotificationRow) -> Notification {
        let notifier = self.notifier.load();
        let target = notifier.names.iter().position(|name| *name == row.target).map(|index| &notifier.targets[index]);
        Notification {
            id: row.id,
            dead: row.due_at.is_none() || target.is_none(),
            target: target.and_then(|target| Some(reqwest::Url::parse(&target.url).ok()?.host_str()?.to_owned())),
            attempts: row.attempts,
            error: Some(row.error).filter(|error| !error.is_empty()),
            created_at: Timestamp::from_millisecond(row.created_at).unwrap_or_default(),
            payload: serde_json::from_str(&row.payload).unwrap_or_default(),
        }
    }
}

async fn send(target: &Target, it: &NotificationRow) -> Result<(), String> {
    let client = http::build(http::builder(&target.url).timeout(TIMEOUT)).await?;
    let request =
        target.headers.iter().fold(client.post(&target.url), |request, (name, value)| request.header(name, value));
    let payload: Value = serde_json::from_str(&it.payload).map_err(|error| error.to_string())?;
    let (text, url) =
        (payload["text"].as_str().unwrap_or_default(), payload["data"]["url"].as_str().unwrap_or_default());
    let request = match target.format {
        Format::Ntfy => {
            request.header("title", "Towline").header("priority", "high").header("click", url).body(text.to_owned())
        }
        Format::Slack => {
            // Slack reads these three as markup, with which a tool's name could mention a channel or hide a link.
            let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            request.json(&json!({"text": format!("{text} <{url}|Open>")}))
        }
        Format::Json => {
            let now = Timestamp::now().as_second().to_string();
            let signature = target.secret.iter().map(|secret| secret.sign(&format!("{}.{now}.{}", it.id, it.payload)));
            let request = request
                .header("content-type", "application/json")
                .header("webhook-id", &it.id)
                .header("webhook-timestamp", &now);
            signature
                .fold(request, |request, signature| request.header("webhook-signature", signature))
                .body(it.payload.clone())
        }
    };
    let status = request.send().await.map_err(http::cause)?.status();
    if status.is_success() { Ok(()) } else { Err(format!("the target answered {status}")) }
}
