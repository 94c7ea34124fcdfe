//! Picks out the values in the config that the activity record masks as secrets.

use towline_activity::Secrets;
use towline_gateway::Transport;
use towline_runs::RunnerKind;

use crate::Config;
use crate::expand::Lookup;
use crate::sandbox_network::STAND_IN;

/// A variable or a header whose name has one of these in it holds a secret.
const SECRET_WORDS: [&str; 7] = ["AUTH", "COOKIE", "CREDENTIAL", "KEY", "PASS", "SECRET", "TOKEN"];
/// Masking anything shorter would hide ordinary words.
pub(crate) const SHORTEST: usize = 8;
/// One word of this length is taken for a secret under any name.
const SHORTEST_UNNAMED: usize = 20;

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    if SECRET_WORDS.iter().any(|word| name.contains(word)) {
        return value.len() >= SHORTEST && !std::path::Path::new(value).exists();
    }
    let is_place = value.starts_with(['/', '~', '.']) || value.contains("://");
    value.len() >= SHORTEST_UNNAMED && !is_place && !value.contains(char::is_whitespace)
}

fn password_in(url: &str) -> Option<String> {
    url::Url::parse(url).ok()?.password().map(String::from)
}

impl Config {
    pub(crate) fn mask_secrets(&mut self, variable: Lookup) {
        let mut secrets = Vec::new();
        for (name, value) in self.named_values(variable) {
            secrets.extend(password_in(&value).filter(|password| password.len() >= SHORTEST));
            let token = value.strip_prefix("Bearer ").unwrap_or(&value);
            if is_secret(&name, token) && token != STAND_IN {
                secrets.push(token.to_owned());
            }
        }
        self.gate.activity.secrets = Secrets::new(secrets);
    }

    /// Lists the variables that the config names or sets, and the headers that it sends.
    fn named_values(&mut self, variable: Lookup) -> Vec<(String, String)> {
        let mut values = Vec::new();
        for name in self.reserved_variables.iter().map(String::as_str).chain(["TOWLINE_ADMIN_TOKEN"]) {
            values.extend(variable(name).map(|value| (name.to_owned(), value)));
        }
        for program in self.programs() {
            values.extend(program.env.clone());
            for credential in program.network().iter().flat_map(|network| &network.credentials) {
                values.extend(credential.headers.clone());
            }
        }
        for (server, _) in self.gateway.servers.values() {
            let Transport::Remote(remote) = &server.transport else { continue };
            values.extend(remote.oauth.client_secret.clone().map(|secret| ("client_secret".into(), secret)));
            for (name, value) in &remote.headers {
                values.push((name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
            }
        }
        for runner in self.runs.runners.values() {
            if let RunnerKind::Remote(remote) = &runner.kind {
                values.extend(remote.headers.clone());
            }
        }
        for target in &self.gate.notify {
            values.extend(target.headers.clone());
        }
        if let Some(secret) = self.gate.jwt.as_ref().and_then(|jwt| jwt.secret.clone()) {
            values.push(("jwt.secret".into(), secret));
        }
        values.extend(self.secret_key.clone().map(|key| ("secret_key".into(), key)));
        values.extend(self.database.clone().map(|url| ("database".into(), url)));
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_a_secret_by_its_name_or_its_length_and_a_path_or_a_short_word_is_none() {
        assert!(is_secret("db_password", "correct horse"));
        assert!(is_secret("AWS_SECRET_ACCESS_KEY", "/K7MDENGbPxRfiCY"));
        assert!(is_secret("GH", "0123456789abcdef0123"));
        assert!(!is_secret("API_KEY", "dummy"));
        assert!(!is_secret("NODE_ENV", "production"));
        assert!(!is_secret("HOME", "/home/someone-with-a-long-name"));
        assert!(!is_secret("KEY_FOLDER", env!("CARGO_MANIFEST_DIR")));
    }
}
