//! The client's side: who a request is from, its task, and the streams that lead back.

mod exchange;
mod outbox;
mod session;

use std::sync::Arc;

use towline_wire::{Era, LogLevel, Profile};

pub use exchange::{Answer, Cancel, Exchange};
pub use outbox::{Event, Outbox, Reader};
pub use session::Session;

/// Whose session, task or parked call something is.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Owner {
    Named(Arc<str>),
    /// This stands for any number of people, so two of its requests are never taken for one client's.
    Anonymous,
}

impl Owner {
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Named(name) => name,
            Self::Anonymous => "",
        }
    }
}

/// What can have processes of its own.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum ClientId {
    Session(Arc<str>),
    Owner(Owner),
}

/// Who a request is from.
#[derive(Clone)]
pub enum Client {
    Session(Arc<Session>),
    Stateless(Arc<Stateless>),
}

pub struct Stateless {
    owner: Owner,
    profile: Profile,
    log_level: Option<LogLevel>,
}

impl Client {
    pub fn stateless(owner: Owner, profile: Profile, log_level: Option<LogLevel>) -> Self {
        Self::Stateless(Arc::new(Stateless { owner, profile, log_level }))
    }

    pub fn owner(&self) -> &Owner {
        match self {
            Self::Session(session) => session.owner(),
            Self::Stateless(client) => &client.owner,
        }
    }

    pub fn profile(&self) -> &Profile {
        match self {
            Self::Session(session) => session.profile(),
            Self::Stateless(client) => &client.profile,
        }
    }

    pub fn era(&self) -> Era {
        self.profile().revision.era()
    }

    pub fn session(&self) -> Option<&Arc<Session>> {
        match self {
            Self::Session(session) => Some(session),
            Self::Stateless(_) => None,
        }
    }

    pub(crate) fn id(&self) -> ClientId {
        match self {
            Self::Session(session) => session.client_id(),
            Self::Stateless(client) => ClientId::Owner(client.owner.clone()),
        }
    }

    /// Whether what is meant for one may be shown to the other.
    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Session(a), Self::Session(b)) => Arc::ptr_eq(a, b),
            (Self::Stateless(a), Self::Stateless(b)) => {
                Arc::ptr_eq(a, b)
                    || (a.owner == b.owner && a.owner != Owner::Anonymous && a.profile.info == b.profile.info)
            }
            _ => false,
        }
    }

    /// The least level of log message that the client asked for.
    pub(crate) fn asked_log_level(&self) -> Option<LogLevel> {
        match self {
            Self::Session(session) => session.log_level(),
            Self::Stateless(client) => client.log_level,
        }
    }

    /// The least level that it gets. A session that set none gets all, and a stateless request gets nothing.
    pub(crate) fn log_level(&self) -> Option<LogLevel> {
        match self {
            Self::Session(session) => Some(session.log_level().unwrap_or(LogLevel::DEBUG)),
            Self::Stateless(client) => client.log_level,
        }
    }
}
