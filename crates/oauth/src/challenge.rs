//! Reads what a server's `WWW-Authenticate` headers ask for.

use http_auth::ChallengeParser;
use reqwest::header::HeaderValue;

/// A server can make Towline store and ask for at most this many scopes, of at most this length each.
const MAX_SCOPES: usize = 100;
const MAX_SCOPE_LENGTH: usize = 300;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Demand {
    pub(crate) resource_metadata: Option<String>,
    pub(crate) scopes: Vec<String>,
    pub(crate) lacks_scope: bool,
}

impl Demand {
    /// What can't be parsed is passed over, since discovery has other ways.
    pub(crate) fn read<'a>(headers: impl IntoIterator<Item = &'a HeaderValue>) -> Self {
        let mut demand = Self::default();
        for header in headers.into_iter().filter_map(|header| header.to_str().ok()) {
            for challenge in ChallengeParser::new(header).map_while(Result::ok) {
                if !challenge.scheme.eq_ignore_ascii_case("bearer") {
                    continue;
                }
                for (name, value) in challenge.params {
                    let value = value.to_unescaped();
                    match name.to_ascii_lowercase().as_str() {
                        "resource_metadata" => demand.resource_metadata = Some(value),
                        "scope" => add_scopes(&mut demand.scopes, value.split_whitespace()),
                        "error" => demand.lacks_scope = value == "insufficient_scope",
                        _ => {}
                    }
                }
            }
        }
        demand
    }
}

/// Adds those of `more` that are new, and keeps the order.
pub(crate) fn add_scopes(scopes: &mut Vec<String>, more: impl IntoIterator<Item = impl AsRef<str>>) {
    for scope in more {
        let scope = scope.as_ref();
        if scopes.len() < MAX_SCOPES && scope.len() <= MAX_SCOPE_LENGTH && !scopes.iter().any(|known| known == scope) {
            scopes.push(scope.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_parameters_of_a_bearer_challenge_count() {
        let headers = [
            r#"Basic realm="a", scope="no", bearer error_description="scope=\"no\"", Scope="a b a""#,
            r#"Bearer error=insufficient_scope, resource_metadata="https://h/m""#,
            r#"Bearer "broken"#,
        ];
        let expected = Demand {
            resource_metadata: Some("https://h/m".into()),
            scopes: vec!["a".into(), "b".into()],
            lacks_scope: true,
        };
        assert_eq!(Demand::read(&headers.map(HeaderValue::from_static)), expected);
    }
}
