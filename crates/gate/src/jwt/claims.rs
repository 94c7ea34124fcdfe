//! From a verified token's claims to its caller.

use serde_json::{Value, json};

use super::Settings;
use crate::{Caller, Reach, Refusal, Role, Scopes};

/// Begins a token's caller's name and id, as no key's can.
pub(crate) const PREFIX: &str = "jwt:";

/// A token whose `claim` is or holds `value` has these scopes.
#[derive(Clone, PartialEq)]
pub struct Mapping {
    pub claim: String,
    pub value: String,
    pub scopes: Scopes,
}

/// The claim of this name, or else at this dotted path, as a list of texts.
fn values(claims: &Value, name: &str) -> Vec<String> {
    let claim = claims.get(name).or_else(|| name.split('.').try_fold(claims, |at, step| at.get(step)));
    let items = claim.into_iter().flat_map(|claim| claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice));
    let text = |item: &Value| {
        item.as_str().map(Into::into).or((item.is_boolean() || item.is_number()).then(|| item.to_string()))
    };
    items.filter_map(text).collect()
}

/// What the token's audience lets it reach. One that was issued for a single server is narrowed to that.
fn reach(settings: &Settings, base_url: &str, claims: &Value, is_issued: bool) -> Result<Reach, Refusal> {
    let (audience, listed) = (values(claims, "aud"), &settings.audience);
    let paths =
        audience.iter().filter(|_| listed.is_empty()).filter_map(|it| it.trim_end_matches('/').strip_prefix(base_url));
    let is_whole = audience.iter().any(|it| listed.contains(it))
        || paths.clone().any(|path| matches!(path, "" | "/mcp" | "/mcp/towline" | "/mcp/supervise"))
        // Nobody else has the secret, so a token made with it can be for nobody else.
        || (claims.get("aud").is_none() && listed.is_empty() && !is_issued);
    let servers = FromIterator::from_iter(paths.filter_map(|path| Some(path.strip_prefix("/mcp/")?.to_owned())));
    match Some(servers).filter(|servers: &std::collections::BTreeSet<_>| !servers.is_empty()) {
        _ if is_whole => Ok(Reach::default()),
        None => {
            Err(Refusal::BadToken(format!("its audience is not {}", listed.first().map_or(base_url, String::as_str))))
        }
        servers => Ok(Reach { servers, runners: None }),
    }
}

/// `is_issued` says that an issuer's key signed it, and not the secret.
pub(super) fn caller(settings: &Settings, base_url: &str, claims: &Value, is_issued: bool) -> Result<Caller, Refusal> {
    let reach = reach(settings, base_url, claims, is_issued)?;
    let subject = values(claims, "sub").pop().filter(|subject| !subject.is_empty());
    let subject = subject.ok_or_else(|| Refusal::BadToken("it lacks the claim sub".into()))?;
    let name = values(claims, &settings.name_claim).pop().unwrap_or_else(|| subject.clone());

    let named = Vec::from_iter(settings.scope_claims.iter().flat_map(|claim| values(claims, claim)));
    let words = named.iter().flat_map(|text| text.split(' '));
    let mapped = settings.map.iter().filter(|it| {
        values(claims, &it.claim).contains(&it.value)
            || (it.claim == "scope" && values(claims, "scope").join(" ").split(' ').any(|word| word == it.value))
    });
    let says_nothing = !is_issued && named.is_empty() && settings.map.is_empty();
    let mut scopes =
        settings.scopes.clone().unwrap_or_else(|| if says_nothing { Role::Agent.scopes() } else { [].into() });
    scopes.extend(words.filter_map(|word| word.trim_start_matches("towline:").parse::<crate::Scope>().ok()));
    scopes.extend(mapped.flat_map(|mapping| &mapping.scopes));
    scopes.retain(|scope| reach.servers.is_none() || *scope == crate::Scope::Tools);

    let id = hex::encode(&crate::keys::hash(&json!([settings.issuer, is_issued, subject]).to_string())[..16]);
    let name = format!("{PREFIX}{:.128}", name.replace(|it: char| crate::misleads(it) || it.is_whitespace(), "_"));
    Ok(Caller { id: format!("{PREFIX}{id}").into(), name, scopes, reach })
}
