//! The tables `[credentials.NAME]`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::values::{EnvName, HeaderName, HeaderValue, HttpUrl};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct CredentialKeys {
    /// The only upstream that gets the key, such as `"https://api.anthropic.com"`. If it has a path, requests stay
    /// beneath that. It has no query.
    url: HttpUrl,
    /// The headers that carry the key, such as `{ x-api-key = "${ANTHROPIC_API_KEY}" }`.
    headers: BTreeMap<HeaderName, HeaderValue>,
    /// The variable in which the program gets the local address that stands for `url`.
    url_env: EnvName,
    /// The variable in which the program gets a stand-in for the key, if it won't start without one.
    key_env: Option<EnvName>,
}

/// A key that a sandboxed program can use, and never sees.
#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "CredentialKeys")]
pub(crate) struct Credential {
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) url_variable: String,
    pub(crate) key_variable: Option<String>,
}

impl TryFrom<CredentialKeys> for Credential {
    type Error = String;

    fn try_from(keys: CredentialKeys) -> Result<Self, String> {
        let url = keys.url.0;
        if url.query().is_some() || !url.username().is_empty() || url.password().is_some() {
            return Err("a credential's url has no query and no password; send the key in headers".into());
        }
        let mut headers = Vec::new();
        for (name, value) in keys.headers {
            match value.0.to_str() {
                Ok("") => return Err(format!("the header {} is empty; is its variable set?", name.0)),
                Ok(text) => headers.push((name.0, text.to_owned())),
                Err(_) => return Err(format!("the header {} must be ASCII text", name.0)),
            }
        }
        if headers.is_empty() {
            return Err("a credential needs a header that carries its key".into());
        }
        Ok(Self {
            url: url.into(),
            headers,
            url_variable: keys.url_env.0,
            key_variable: keys.key_env.map(|name| name.0),
        })
    }
}

impl Credential {
    /// Whether a variable's value is the key, with or without a scheme such as `Bearer` before it.
    pub(crate) fn has_key(&self, value: &str) -> bool {
        let value = value.trim();
        let is_key = |header: &str| header == value || header.split_once(' ').is_some_and(|(_, key)| key == value);
        // Other headers may go with the key, such as a version, and so short a value is no key.
        value.len() >= crate::masking::SHORTEST && self.headers.iter().any(|(_, header)| is_key(header))
    }
}
