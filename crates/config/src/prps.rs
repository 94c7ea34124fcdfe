//! The table `[prps]`, which concerns plans and their signals.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;

use serde::Deserialize;
use towline_prp::{Catalogue, Code, Route, Settings, SignalKind};

use crate::Config;
use crate::programs::resolve_all;
use crate::values::{Paths, Time, nonzero_u32};

/// The priority of a new signal that names none.
const DEFAULT_PRIORITY: u8 = 3;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
struct Keys {
    /// The folders of plans to watch.
    dirs: Paths,
    /// The first route that lists a new, open signal says where it goes. With no route, only the signals that are meant
    /// for a person are sent.
    #[cfg_attr(test, schemars(with = "Vec<crate::reference::Route>"))]
    routes: Vec<Route>,
    /// Adds a signal, or changes a built-in one. Its code is two ASCII letters, whose case matters.
    /// `towline prp signals` lists those that exist.
    ///
    /// ```toml
    /// [prps.signals.sg]
    /// meaning = "security gap"
    /// priority = 9
    /// human = true
    /// ```
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Signal>"))]
    signals: BTreeMap<Code, Signal>,
    /// How long a signal waits for an agent to begin on it, before it goes to a person.
    escalate_after: Time,
    /// How many turns of agents in a row, in one plan, may each be caused by the one before. After that the signal goes
    /// to a person, so that agents can't keep each other busy without end.
    rounds: NonZeroU32,
}

impl Default for Keys {
    fn default() -> Self {
        Self {
            dirs: Paths::default(),
            routes: Vec::new(),
            signals: BTreeMap::new(),
            escalate_after: Time::minutes(15),
            rounds: nonzero_u32(8),
        }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Signal {
    /// What the signal means, in a few words. A new signal needs this.
    ///
    /// Default: as built in
    meaning: Option<String>,
    /// How urgent the signal is, from 1 to 10. The most urgent is 10.
    ///
    /// Default: as built in, or else `3`
    #[cfg_attr(test, schemars(range(min = 1, max = 10)))]
    priority: Option<u8>,
    /// Whether the signal goes to a person, unless a route says otherwise.
    ///
    /// Default: as built in, or else `false`
    human: Option<bool>,
    /// The code of another signal. On a progress line, this signal resolves that one on the earlier lines.
    ///
    /// Default: as built in, or else none
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    resolves: Option<Code>,
}

impl Signal {
    /// What the table leaves out stays as the `built_in` signal has it.
    fn into_kind(self, code: Code, built_in: Option<&SignalKind>) -> Result<SignalKind, String> {
        let kind = match built_in {
            Some(built_in) => SignalKind {
                meaning: self.meaning.map_or_else(|| built_in.meaning.clone(), Into::into),
                priority: self.priority.unwrap_or(built_in.priority),
                human: self.human.unwrap_or(built_in.human),
                resolves: self.resolves.or(built_in.resolves),
            },
            None => SignalKind {
                meaning: self.meaning.ok_or_else(|| format!("the new signal \"{code}\" needs a meaning"))?.into(),
                priority: self.priority.unwrap_or(DEFAULT_PRIORITY),
                human: self.human.unwrap_or(false),
                resolves: self.resolves,
            },
        };
        if !(1..=10).contains(&kind.priority) {
            return Err(format!("the priority of \"{code}\" is from 1 to 10"));
        }
        Ok(kind)
    }
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "Keys"))]
#[serde(try_from = "Keys")]
pub(crate) struct Prps {
    keys: Keys,
    catalogue: Catalogue,
}

impl TryFrom<Keys> for Prps {
    type Error = String;

    fn try_from(mut keys: Keys) -> Result<Self, String> {
        let mut catalogue = Catalogue::default();
        for (code, signal) in std::mem::take(&mut keys.signals) {
            let kind = signal.into_kind(code, catalogue.get(code))?;
            catalogue.insert(code, kind);
        }
        for route in &keys.routes {
            for code in &route.signals {
                catalogue.require(*code)?;
            }
        }
        for (_, kind) in catalogue.iter() {
            if let Some(code) = kind.resolves {
                catalogue.require(code)?;
            }
        }
        Ok(Self { keys, catalogue })
    }
}

impl Prps {
    pub(crate) fn into_settings(self, base: &Path) -> Settings {
        Settings {
            dirs: resolve_all(base, &self.keys.dirs.0),
            catalogue: self.catalogue,
            routes: self.keys.routes,
            escalate_after: self.keys.escalate_after.0,
            rounds: self.keys.rounds.get(),
        }
    }
}

impl Config {
    pub fn catalogue(&self) -> &Catalogue {
        &self.prps.catalogue
    }
}
