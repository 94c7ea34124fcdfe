//! The MCP revisions, and the two eras that they fall into.

use crate::{RpcError, code, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Era {
    /// `initialize` opens a session.
    Legacy,
    /// Every request stands alone.
    Modern,
}

impl Era {
    /// Whether `method` belongs to the other era alone.
    pub fn lacks(self, method: &str) -> bool {
        match self {
            Self::Legacy => matches!(method, "server/discover" | "subscriptions/listen"),
            Self::Modern => matches!(
                method,
                "initialize" | "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe"
            ),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    V2024_11_05,
    V2025_03_26,
    V2025_06_18,
    V2025_11_25,
    V2026_07_28,
}

impl Revision {
    /// The newest comes first.
    pub const ALL: [Self; 5] =
        [Self::V2026_07_28, Self::V2025_11_25, Self::V2025_06_18, Self::V2025_03_26, Self::V2024_11_05];
    pub const MODERN: Self = Self::V2026_07_28;
    pub const LAST_LEGACY: Self = Self::V2025_11_25;

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.as_str() == text)
    }

    /// Returns the revision that `text` names if that has sessions, and else the last that has.
    pub(crate) fn for_session(text: &str) -> Self {
        match Self::parse(text) {
            Some(revision) if revision.era() == Era::Legacy => revision,
            _ => Self::LAST_LEGACY,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    pub fn era(self) -> Era {
        if self >= Self::MODERN { Era::Modern } else { Era::Legacy }
    }

    pub fn to_json(self) -> String {
        json::quote(self.as_str())
    }

    /// The refusal of a revision. One that needs `initialize` is told only of those that don't.
    pub fn unsupported(requested: &str) -> RpcError {
        let mut supported = Self::ALL.to_vec();
        if Self::parse(requested).is_some() {
            supported.retain(|revision| revision.era() == Era::Modern);
        }
        let supported = json::array(supported.into_iter().map(Self::to_json));
        let message = format!("Unsupported protocol version {requested:.100}; use one of {supported}");
        let data = json::object([("supported", supported), ("requested", json::quote(requested))]);
        RpcError::new(code::UNSUPPORTED_VERSION, message).with_data(data)
    }
}
