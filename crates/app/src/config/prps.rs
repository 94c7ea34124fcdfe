//! The tables of the config file that concern plans.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;

use serde::Deserialize;
use towline_prp::{Catalogue, Code, Kind};

use super::Config;
use super::file::{MINUTE, time};
use super::programs::resolve;
use super::values::{Paths, Time};
use crate::prps::{HUMAN, Route, Settings};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    dirs: Paths,
    routes: Vec<Route>,
    signals: BTreeMap<Code, Signal>,
    escalate_after: Option<Time>,
    rounds: Option<NonZeroU32>,
}

/// What is left out stays as the catalogue has it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Signal {
    meaning: Option<String>,
    priority: Option<u8>,
    human: Option<bool>,
    resolves: Option<Code>,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "Keys")]
pub(super) struct Prps(Keys, Catalogue);

impl TryFrom<Keys> for Prps {
    type Error = String;

    fn try_from(mut keys: Keys) -> Result<Self, String> {
        let mut catalogue = Catalogue::default();
        for (code, Signal { meaning, priority, human, resolves }) in std::mem::take(&mut keys.signals) {
            let known = catalogue.get(code);
            let meaning = meaning.map(Into::into).or(known.map(|it| it.meaning.clone()));
            let priority =
                Some(priority.or(known.map(|it| it.priority)).unwrap_or(3)).filter(|it| (1..=10).contains(it));
            let kind = Kind {
                meaning: meaning.ok_or_else(|| format!("the new signal \"{code}\" needs a meaning"))?,
                priority: priority.ok_or_else(|| format!("the priority of \"{code}\" is from 1 to 10"))?,
                human: human.or(known.map(|it| it.human)).unwrap_or(false),
                resolves: resolves.or(known.and_then(|it| it.resolves)),
            };
            catalogue.insert(code, kind);
        }
        let routed = keys.routes.iter().flat_map(|route| route.signals.iter().copied());
        routed
            .chain(catalogue.iter().filter_map(|(_, kind)| kind.resolves))
            .try_for_each(|code| catalogue.require(code).map(drop))?;
        Ok(Self(keys, catalogue))
    }
}

impl Prps {
    pub(super) fn into_settings(self, base: &Path) -> Settings {
        let Self(Keys { dirs, routes, escalate_after, rounds, .. }, catalogue) = self;
        Settings {
            dirs: dirs.0.iter().map(|dir| resolve(base, dir)).collect(),
            catalogue,
            routes,
            escalate_after: time(escalate_after, 15 * MINUTE),
            rounds: rounds.map_or(8, NonZeroU32::get),
        }
    }
}

impl Config {
    pub fn catalogue(&self) -> &Catalogue {
        &self.prps.catalogue
    }

    pub(super) fn prp_warnings(&self) -> impl Iterator<Item = String> {
        let exists = |to: &str| {
            [HUMAN, "orchestrator"].contains(&to)
                || self.agents.iter().any(|(name, agent)| name == to || agent.role.as_deref() == Some(to))
        };
        let lost = self.prps.routes.iter().filter(move |route| !exists(&route.to));
        lost.map(|Route { to, .. }| {
            format!("prps.routes names no agent or role \"{to}\", so those signals go to a person")
        })
    }
}
