//! What each signal means.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Two ASCII letters. Their case matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Code([u8; 2]);

impl Code {
    pub(crate) fn new(letters: &[u8]) -> Option<Self> {
        letters.try_into().ok().filter(|_| letters.iter().all(u8::is_ascii_alphabetic)).map(Self)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

impl FromStr for Code {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        Self::new(bare.as_bytes()).ok_or("a signal is two ASCII letters, such as \"bb\"")
    }
}

impl TryFrom<String> for Code {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Code> for String {
    fn from(code: Code) -> Self {
        code.as_str().into()
    }
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Kind {
    pub meaning: Cow<'static, str>,
    /// From 1 to 10, the most urgent.
    pub priority: u8,
    /// It goes to a person unless a route says otherwise.
    pub human: bool,
    /// On a progress line, it resolves this signal on the earlier ones.
    pub resolves: Option<Code>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Catalogue(BTreeMap<Code, Kind>);

/// By priority.
const BUILT_IN: [(u8, &str); 10] = [
    (10, "FF fatal error, AA admin needed now, JC incident resolved"),
    (9, "ic incident"),
    (8, "bb blocker, cf CI failed"),
    (
        7,
        "oa orchestrator attention, OO orchestrator needed now, ff goal not achievable, vr validation required, tr tests red",
    ),
    (
        6,
        "ra release approved, gg goal unclear, no not obvious, rr research request, er experiment required, di issue found",
    ),
    (
        5,
        "ap preview ready, vp verification plan, ip implementation plan, da done assessment, pm post-mortem, \
         bf bug fixed, PR pull request opened, dr review requested",
    ),
    (
        4,
        "aa admin attention, af feedback request, rp ready for preparation, pr pull request in preparation, \
         tp tests prepared, dp development progress, tw tests written, rl released, pc pre-release complete, \
         rg review progress, iv implementation verified, ds system updated, dh handoff ready, df feedback received",
    ),
    (
        3,
        "rc research complete, br blocker resolved, ps post-release status, mg merged, cc cleanup complete, \
         fo file ownership conflict, cq code quality, cp CI passed, rv review passed, du update, \
         dc change implemented, dt testing complete, as asset sync required, pt performance test design, \
         id infrastructure deployed, mo monitoring online, ir incident resolved, so system optimized, \
         sc security check complete, pb performance baseline set, cu capacity updated, ac automation configured, \
         sl SLO updated, eb error budget, rt recovery time measured, ao alert optimized, ts troubleshooting, \
         pe parallel environment ready, fs feature flags updated, rb rollback prepared, HF cycle begins, \
         HS self-setup, TC terminal crashed, TI terminal idle",
    ),
    (2, "oo orchestrator note, cd cleanup done, tg tests green"),
    (1, "TF terminal closed"),
];
const FOR_PEOPLE: [&str; 7] = ["FF", "AA", "JC", "ic", "ra", "ap", "aa"];
const RESOLVING: [(&str, &str); 5] = [("br", "bb"), ("tg", "tr"), ("cp", "cf"), ("rc", "rr"), ("ir", "ic")];

impl Default for Catalogue {
    fn default() -> Self {
        let kind = |priority, entry: &'static str| {
            let (code, meaning) = entry.split_once(' ')?;
            let resolves = RESOLVING.iter().find(|(by, _)| *by == code).and_then(|(_, resolved)| resolved.parse().ok());
            Some((
                code.parse().ok()?,
                Kind { meaning: meaning.into(), priority, human: FOR_PEOPLE.contains(&code), resolves },
            ))
        };
        Self(
            BUILT_IN
                .iter()
                .flat_map(|(priority, all)| all.split(", ").filter_map(|entry| kind(*priority, entry)))
                .collect(),
        )
    }
}

impl Catalogue {
    pub fn get(&self, code: Code) -> Option<&Kind> {
        self.0.get(&code)
    }

    pub fn insert(&mut self, code: Code, kind: Kind) {
        self.0.insert(code, kind);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Code, &Kind)> {
        self.0.iter().map(|(code, kind)| (*code, kind))
    }

    /// The error says how to add it.
    pub fn require(&self, code: Code) -> Result<&Kind, String> {
        self.get(code)
            .ok_or_else(|| format!("there is no signal \"{code}\"; case matters, and [prps.signals.{code}] adds one"))
    }
}
