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
        match *letters {
            [first, second] if first.is_ascii_alphabetic() && second.is_ascii_alphabetic() => {
                Some(Self([first, second]))
            }
            _ => None,
        }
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

/// What the catalogue says about one signal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SignalKind {
    pub meaning: Cow<'static, str>,
    /// This runs from 1 to 10, which is the most urgent.
    pub priority: u8,
    /// It goes to a person unless a route says otherwise.
    pub human: bool,
    /// On a progress line, it resolves this signal on the earlier ones.
    pub resolves: Option<Code>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Catalogue(BTreeMap<Code, SignalKind>);

/// Each row has a code, its priority and its meaning.
const BUILT_IN: &[(&str, u8, &str)] = &[
    ("FF", 10, "fatal error"),
    ("AA", 10, "admin needed now"),
    ("JC", 10, "incident resolved"),
    ("ic", 9, "incident"),
    ("bb", 8, "blocker"),
    ("cf", 8, "CI failed"),
    ("oa", 7, "orchestrator attention"),
    ("OO", 7, "orchestrator needed now"),
    ("ff", 7, "goal not achievable"),
    ("vr", 7, "validation required"),
    ("tr", 7, "tests red"),
    ("ra", 6, "release approved"),
    ("gg", 6, "goal unclear"),
    ("no", 6, "not obvious"),
    ("rr", 6, "research request"),
    ("er", 6, "experiment required"),
    ("di", 6, "issue found"),
    ("ap", 5, "preview ready"),
    ("vp", 5, "verification plan"),
    ("ip", 5, "implementation plan"),
    ("da", 5, "done assessment"),
    ("pm", 5, "post-mortem"),
    ("bf", 5, "bug fixed"),
    ("PR", 5, "pull request opened"),
    ("dr", 5, "review requested"),
    ("aa", 4, "admin attention"),
    ("af", 4, "feedback request"),
    ("rp", 4, "ready for preparation"),
    ("pr", 4, "pull request in preparation"),
    ("tp", 4, "tests prepared"),
    ("dp", 4, "development progress"),
    ("tw", 4, "tests written"),
    ("rl", 4, "released"),
    ("pc", 4, "pre-release complete"),
    ("rg", 4, "review progress"),
    ("iv", 4, "implementation verified"),
    ("ds", 4, "system updated"),
    ("dh", 4, "handoff ready"),
    ("df", 4, "feedback received"),
    ("rc", 3, "research complete"),
    ("br", 3, "blocker resolved"),
    ("ps", 3, "post-release status"),
    ("mg", 3, "merged"),
    ("cc", 3, "cleanup complete"),
    ("fo", 3, "file ownership conflict"),
    ("cq", 3, "code quality"),
    ("cp", 3, "CI passed"),
    ("rv", 3, "review passed"),
    ("du", 3, "update"),
    ("dc", 3, "change implemented"),
    ("dt", 3, "testing complete"),
    ("as", 3, "asset sync required"),
    ("pt", 3, "performance test design"),
    ("id", 3, "infrastructure deployed"),
    ("mo", 3, "monitoring online"),
    ("ir", 3, "incident resolved"),
    ("so", 3, "system optimized"),
    ("sc", 3, "security check complete"),
    ("pb", 3, "performance baseline set"),
    ("cu", 3, "capacity updated"),
    ("ac", 3, "automation configured"),
    ("sl", 3, "SLO updated"),
    ("eb", 3, "error budget"),
    ("rt", 3, "recovery time measured"),
    ("ao", 3, "alert optimized"),
    ("ts", 3, "troubleshooting"),
    ("pe", 3, "parallel environment ready"),
    ("fs", 3, "feature flags updated"),
    ("rb", 3, "rollback prepared"),
    ("HF", 3, "cycle begins"),
    ("HS", 3, "self-setup"),
    ("TC", 3, "terminal crashed"),
    ("TI", 3, "terminal idle"),
    ("oo", 2, "orchestrator note"),
    ("cd", 2, "cleanup done"),
    ("tg", 2, "tests green"),
    ("TF", 1, "terminal closed"),
];

fn is_for_people(code: &str) -> bool {
    matches!(code, "FF" | "AA" | "JC" | "ic" | "ra" | "ap" | "aa")
}

/// Returns the signal that `code` resolves.
fn resolves(code: &str) -> Option<Code> {
    let resolved = match code {
        "br" => "bb",
        "tg" => "tr",
        "cp" => "cf",
        "rc" => "rr",
        "ir" => "ic",
        _ => return None,
    };
    resolved.parse().ok()
}

impl Default for Catalogue {
    fn default() -> Self {
        let mut kinds = BTreeMap::new();
        for &(code, priority, meaning) in BUILT_IN {
            let kind =
                SignalKind { meaning: meaning.into(), priority, human: is_for_people(code), resolves: resolves(code) };
            kinds.insert(code.parse().expect("a built-in code is two letters"), kind);
        }
        Self(kinds)
    }
}

impl Catalogue {
    pub fn get(&self, code: Code) -> Option<&SignalKind> {
        self.0.get(&code)
    }

    pub fn insert(&mut self, code: Code, kind: SignalKind) {
        self.0.insert(code, kind);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Code, &SignalKind)> {
        self.0.iter().map(|(code, kind)| (*code, kind))
    }

    /// Looks a signal up. The error says how to add one that is missing.
    pub fn require(&self, code: Code) -> Result<&SignalKind, String> {
        self.get(code)
            .ok_or_else(|| format!("there is no signal \"{code}\"; case matters, and [prps.signals.{code}] adds one"))
    }
}
