//! One request to the node that owns something. It is never sent twice, and it ends when that node's lease does.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use towline_base::http::{self, cause};
use towline_base::{Error, NodeId};
use towline_identity::Caller;

use crate::{Cluster, seal};

pub const HOP_HEADER: &str = "x-towline-hop";
/// Where a node takes another's calls.
pub const CALL_PATH: &str = "/node/v1";

#[derive(Debug, thiserror::Error)]
pub enum HopError {
    /// Nothing was sent.
    #[error("its node {node} is unreachable ({why}); \"towline node list\" shows the nodes")]
    Unreachable { node: String, why: String },
    #[error("its node {node} did not answer ({why}), and may have acted")]
    Broken { node: String, why: String },
    /// The owner has answered with an error.
    #[error("{detail}")]
    Refused { status: u16, may_repeat: bool, detail: String },
}

impl From<HopError> for Error {
    fn from(error: HopError) -> Self {
        match error {
            HopError::Refused { status: 400, detail, .. } => Self::Invalid(detail),
            HopError::Refused { status: 404, detail, .. } => Self::NotFound(detail),
            HopError::Refused { status: 409, detail, .. } => Self::Conflict(detail),
            HopError::Refused { may_repeat: true, detail, .. } => Self::Busy(detail),
            other => Self::Unavailable(other.to_string()),
        }
    }
}

impl Cluster {
    /// Returns the caller of a hop to this node, if `sealed` is the header of one.
    pub fn admit(&self, path: &str, sealed: &str) -> Option<Caller> {
        if !self.is_shared() {
            return None;
        }
        seal::open(&self.node.signing_key, &self.node.id, path, sealed, Timestamp::now().as_second())
    }

    /// Returns how many hops this node has sent.
    pub fn hops(&self) -> u64 {
        self.hops.load(Ordering::Relaxed)
    }

    /// Returns the response once its headers have come.
    pub async fn forward(
        &self,
        node: &NodeId,
        caller: &Caller,
        (method, path): (Method, &str),
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, HopError> {
        let unreachable = |why: String| HopError::Unreachable { node: format!("{node:.40}"), why };
        // It may have joined or returned since the last beat.
        if !self.is_up(node) && self.outage().is_none() {
            self.members().await.map_err(|error| unreachable(error.to_string()))?;
        }
        let url = self.url_of(node).ok_or_else(|| unreachable("it has stopped, or its lease has run out".into()))?;
        let digest = seal::digest(&method, &headers, &body);
        let sealed = seal::seal(&self.node.signing_key, node, path, &digest, caller, Timestamp::now().as_second());
        let client = self.client(&url).await.map_err(unreachable)?;
        let request =
            client.request(method, format!("{url}{path}")).headers(headers).header(HOP_HEADER, sealed).body(body);
        self.hops.fetch_add(1, Ordering::Relaxed);
        match self.while_up(node, request.send()).await? {
            Err(error) if error.is_connect() => Err(unreachable(format!("{url}: {}", cause(error)))),
            Err(error) => Err(HopError::Broken { node: node.to_string(), why: cause(error) }),
            Ok(response) if response.status() == 401 => Err(unreachable(format!(
                "{url} refuses the hop; check that advertise names that node, and that the clocks agree"
            ))),
            Ok(response) => Ok(response),
        }
    }

    /// Has `node` serve one of the calls that only nodes make, and returns the whole answer.
    pub async fn call(&self, node: &NodeId, caller: &Caller, call: &impl Serialize) -> Result<Bytes, HopError> {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let body = serde_json::json!(call).to_string().into();
        let response = self.forward(node, caller, (Method::POST, CALL_PATH), headers, body).await?;
        let status = response.status();
        let may_repeat = response.headers().contains_key("retry-after");
        let body = self.while_up(node, response.bytes()).await?;
        let body = body.map_err(|error| HopError::Broken { node: node.to_string(), why: cause(error) })?;
        if status.is_success() {
            return Ok(body);
        }
        let problem: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        let detail = match problem["detail"].as_str() {
            Some(detail) => detail.to_owned(),
            None => format!("the node {node} answered {status}"),
        };
        Err(HopError::Refused { status: status.as_u16(), may_repeat, detail })
    }

    /// Makes a [`Self::call`] whose answer is JSON.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        node: &NodeId,
        caller: &Caller,
        call: &impl Serialize,
    ) -> Result<T, Error> {
        let answer = self.call(node, caller, call).await?;
        serde_json::from_slice(&answer)
            .map_err(|error| Error::Unavailable(format!("the answer of the node {node} can't be read: {error}")))
    }

    async fn while_up<T>(&self, node: &NodeId, work: impl Future<Output = T>) -> Result<T, HopError> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.lost(node) => Err(HopError::Broken { node: node.to_string(), why: "its lease ran out".into() }),
        }
    }

    async fn client(&self, url: &str) -> Result<&reqwest::Client, String> {
        let build = || http::build(http::builder(url).no_proxy().connect_timeout(Duration::from_secs(3)));
        let client = if url.starts_with("https:") { &self.https_client } else { &self.http_client };
        client.get_or_try_init(build).await
    }
}
