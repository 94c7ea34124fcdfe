//! Which of the daemon's environment variables a program gets.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::Program;

/// No program inherits these.
const OWN_SECRETS: [&str; 3] = ["TOWLINE_TOKEN", "TOWLINE_ADMIN_TOKEN", "API_SECRET"];

/// The variables that describe the user's session, and that most programs need in order to work at all.
const ORDINARY: [&str; 25] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "COLORTERM",
    "NO_COLOR",
    "LANG",
    "LANGUAGE",
    "TZ",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// The variables that a program inherits only by listing them. This belongs to the process, as its environment does, so
/// a config that names one more changes no program's settings.
static RESERVED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

fn reserved() -> MutexGuard<'static, BTreeSet<String>> {
    RESERVED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The value of `inherit_env`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inherit {
    /// A sandboxed program inherits only the ordinary variables, and any other inherits all.
    #[default]
    Default,
    All,
    Only(Vec<String>),
}

/// Whether a variable is one such as `PATH` or `HOME`, which belongs to no program in particular.
fn is_ordinary(name: &str) -> bool {
    ORDINARY.contains(&name) || name.starts_with("LC_")
}

/// Keeps these variables, apart from the ordinary ones, from every program that starts from now on and does not list them.
pub fn reserve_variables(names: &BTreeSet<String>) {
    let names = names.iter().filter(|name| !is_ordinary(name)).cloned();
    reserved().extend(names);
}

impl Program {
    pub(crate) fn inherits(&self, name: &OsStr) -> bool {
        let name = &*name.to_string_lossy();
        if OWN_SECRETS.contains(&name) || self.withheld.iter().any(|withheld| withheld == name) {
            return false;
        }
        match &self.inherit {
            Inherit::Default if self.sandbox.is_some() => is_ordinary(name),
            Inherit::Default | Inherit::All => !reserved().contains(name),
            Inherit::Only(names) => names.iter().any(|listed| listed == name),
        }
    }

    /// Returns the value that the program will find in this variable.
    pub fn variable(&self, name: &str) -> Option<String> {
        match self.env.get(name) {
            Some(value) => Some(value.clone()),
            None if self.inherits(name.as_ref()) => std::env::var(name).ok(),
            None => None,
        }
    }
}
