//! From a verified token's claims to its caller.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{Caller, Origin, Reach, Refusal, Role, Scope, Scopes};

use super::Settings;

/// The name and the id of a token's caller begin with this, as no key's can.
pub(crate) const PREFIX: &str = "jwt:";

/// A token whose `claim` is or holds `value` has these scopes.
#[derive(Clone, PartialEq)]
pub struct Mapping {
    pub claim: String,
    pub value: String,
    pub scopes: Scopes,
}

impl Mapping {
    fn applies_to(&self, claims: &Value) -> bool {
        let values = values(claims, &self.claim);
        if values.contains(&self.value) {
            return true;
        }
        // OAuth's `scope` is one text of words with spaces between.
        self.claim == "scope" && values.join(" ").split(' ').any(|word| word == self.value)
    }
}

/// `is_issued` says that an issuer's key signed the token, and not the secret.
pub(super) fn caller(settings: &Settings, base_url: &str, claims: &Value, is_issued: bool) -> Result<Caller, Refusal> {
    let reach = reach(settings, base_url, claims, is_issued)?;
    let subject = match values(claims, "sub").pop() {
        Some(subject) if !subject.is_empty() => subject,
        _ => return Err(Refusal::BadToken("it lacks the claim sub".into())),
    };

    let mut scopes = scopes(settings, claims, is_issued);
    if reach.servers.is_some() {
        scopes.retain(|scope| *scope == Scope::Tools);
    }

    let identity = json!([settings.issuer, is_issued, subject]).to_string();
    let id = hex::encode(&crate::keys::hash(&identity)[..16]);
    let name = values(claims, &settings.name_claim).pop().unwrap_or(subject);
    let name = name.replace(|character: char| towline_base::misleads(character) || character.is_whitespace(), "_");
    Ok(Caller {
        id: format!("{PREFIX}{id}").into(),
        name: format!("{PREFIX}{name:.128}"),
        scopes,
        reach,
        origin: Origin::default(),
        task: None,
    })
}

/// Returns what the token's audience lets it reach. One that was issued for single servers is narrowed to those.
fn reach(settings: &Settings, base_url: &str, claims: &Value, is_issued: bool) -> Result<Reach, Refusal> {
    let audience = values(claims, "aud");
    let not_for = |expected: &str| Refusal::BadToken(format!("its audience is not {expected}"));

    // An audience in the config takes the place of the daemon's own URLs.
    if let Some(first) = settings.audience.first() {
        let is_listed = audience.iter().any(|name| settings.audience.contains(name));
        return if is_listed { Ok(Reach::default()) } else { Err(not_for(first)) };
    }
    // Nobody else has the secret, so a token made with it can be for nobody else.
    if !is_issued && claims.get("aud").is_none() {
        return Ok(Reach::default());
    }

    let mut servers = BTreeSet::new();
    for url in &audience {
        let Some(path) = url.trim_end_matches('/').strip_prefix(base_url) else { continue };
        if matches!(path, "" | "/mcp" | "/mcp/towline" | "/mcp/supervise") {
            return Ok(Reach::default());
        }
        if let Some(server) = path.strip_prefix("/mcp/") {
            servers.insert(server.to_owned());
        }
    }
    if servers.is_empty() {
        return Err(not_for(base_url));
    }
    Ok(Reach { servers: Some(servers), runners: None })
}

/// Returns the scopes that every token has, those that this one names, and those that its claims are mapped to.
fn scopes(settings: &Settings, claims: &Value, is_issued: bool) -> Scopes {
    let named: Vec<String> = settings.scope_claims.iter().flat_map(|claim| values(claims, claim)).collect();
    let mut scopes = match &settings.scopes {
        Some(scopes) => scopes.clone(),
        // Neither the config nor the token says anything, and whoever made the token has the secret.
        None if !is_issued && named.is_empty() && settings.map.is_empty() => Role::Agent.scopes(),
        None => Scopes::new(),
    };
    for word in named.iter().flat_map(|text| text.split(' ')) {
        let word = word.strip_prefix(&settings.scope_prefix).unwrap_or(word);
        if let Ok(scope) = word.trim_start_matches("towline:").parse() {
            scopes.insert(scope);
        }
    }
    for mapping in &settings.map {
        if mapping.applies_to(claims) {
            scopes.extend(&mapping.scopes);
        }
    }
    scopes
}

/// Returns the claim of this name, or else at this dotted path, as a list of texts.
fn values(claims: &Value, name: &str) -> Vec<String> {
    match claims.get(name).or_else(|| at_path(claims, name)) {
        Some(Value::Array(items)) => items.iter().filter_map(as_text).collect(),
        Some(single) => as_text(single).into_iter().collect(),
        None => Vec::new(),
    }
}

fn at_path<'a>(claims: &'a Value, path: &str) -> Option<&'a Value> {
    let mut value = claims;
    for name in path.split('.') {
        value = value.get(name)?;
    }
    Some(value)
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}
