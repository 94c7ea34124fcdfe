//! The places that notifications go to, and the request that each kind takes.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use towline_base::http;
use towline_store::NotificationRow;

use crate::WebhookSecret;
use crate::notice::Payload;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);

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

/// Why a notification was not delivered.
pub(crate) struct Undelivered {
    pub(crate) error: String,
    /// How long the target has asked to be left alone.
    pub(crate) retry_after: Duration,
}

impl From<String> for Undelivered {
    fn from(error: String) -> Self {
        Self { error, retry_after: Duration::ZERO }
    }
}

impl Target {
    /// What it is called in the database. That is a hash, since its URL is often a secret.
    pub(crate) fn stored_name(&self) -> String {
        hex::encode(Sha256::digest(format!("{:?} {}", self.format, self.url)))
    }

    pub(crate) fn host(&self) -> Option<String> {
        let url = reqwest::Url::parse(&self.url).ok()?;
        url.host_str().map(String::from)
    }

    pub(crate) async fn send(&self, notification: &NotificationRow) -> Result<(), Undelivered> {
        let client = http::build(http::builder(&self.url).timeout(TIMEOUT)).await?;
        let mut request = client.post(&self.url);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let payload: Payload = serde_json::from_str(&notification.payload).map_err(|error| error.to_string())?;
        let request = match self.format {
            Format::Ntfy => ntfy(request, payload),
            Format::Slack => slack(request, &payload),
            Format::Json => self.webhook(request, notification),
        };
        let response = request.send().await.map_err(http::cause)?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        Err(Undelivered { error: format!("the target answered {status}"), retry_after: http::retry_after(&response) })
    }

    fn webhook(&self, mut request: RequestBuilder, notification: &NotificationRow) -> RequestBuilder {
        let NotificationRow { id, payload, .. } = notification;
        let now = Timestamp::now().as_second();
        if let Some(secret) = &self.secret {
            request = request.header("webhook-signature", secret.sign(&format!("{id}.{now}.{payload}")));
        }
        request
            .header("content-type", "application/json")
            .header("webhook-id", id.as_str())
            .header("webhook-timestamp", now)
            .body(payload.clone())
    }
}

fn ntfy(request: RequestBuilder, payload: Payload) -> RequestBuilder {
    request.header("title", "Towline").header("priority", "high").header("click", payload.data.url).body(payload.text)
}

fn slack(request: RequestBuilder, payload: &Payload) -> RequestBuilder {
    // Slack reads these three as markup, with which a tool's name could mention a channel or hide a link.
    let text = payload.text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    request.json(&json!({"text": format!("{text} <{}|Open>", payload.data.url)}))
}
