//! Finds out which era a new process speaks, and opens the conversation in it.
//!
//! Each error text here says what the server did.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use towline_wire::{Era, Hello, Message, Object, Profile, Revision, RpcError, code, translate};

use super::{Connection, Failure, Purpose, UpstreamRequest};
use crate::Client;

/// How long `server/discover` may go unanswered before `initialize` is tried too. A server that is merely slow to
/// start loses nothing by it, since both answers are still awaited.
const PROBE: Duration = Duration::from_secs(3);
/// How long the answer to `server/discover` may come after the one to `initialize`, and still count.
const LATE_DISCOVERY: Duration = Duration::from_millis(100);
/// How long a new process may take over Towline's subscriptions before clients get to use it.
const SUBSCRIBE: Duration = Duration::from_secs(2);

pub(crate) enum Handshake {
    Done,
    /// The probe spoiled this process. A fresh one is to be greeted in this era.
    Again(Era),
    /// The server works, and turned down the `initialize` of the session that owns the process.
    Refused(String),
    Failed(Failure),
}

/// Greets a process in `era`, or finds its era out when that is `None`.
pub(crate) async fn handshake(connection: &Arc<Connection>, era: Option<Era>) -> Handshake {
    let greeted = match era {
        Some(Era::Legacy) => initialize(connection).await,
        Some(Era::Modern) => discover(connection).await.and_then(Discovery::into_hello),
        None => match probe(connection).await {
            Probe::Greeted(greeted) => greeted,
            Probe::Spoiled(era) => return Handshake::Again(era),
        },
    };
    let hello = match greeted {
        Ok(hello) => connection.set_hello(hello),
        Err(what) => return failed(connection, what),
    };
    if hello.era() == Era::Legacy {
        connection.post(Message::compose(None, "notifications/initialized", "{}"));
    }
    let subscribing = tokio::spawn({
        let connection = connection.clone();
        async move { connection.subscribe_all().await }
    });
    if timeout(SUBSCRIBE, subscribing).await.is_err() {
        tracing::warn!(server = &*connection.server, "the server is slow to confirm subscriptions");
    }
    Handshake::Done
}

/// Decides whose fault a failed greeting is.
fn failed(connection: &Connection, what: String) -> Handshake {
    if let Some(failure) = connection.ended() {
        return Handshake::Failed(failure);
    }
    let is_owned_by_session = connection.owner.as_ref().and_then(Client::session).is_some();
    if is_owned_by_session { Handshake::Refused(what) } else { Handshake::Failed(Failure::new(what)) }
}

enum Probe {
    /// This is the outcome of the greeting in whichever era fits.
    Greeted(Result<Hello, String>),
    /// A fresh process must be greeted in this era.
    Spoiled(Era),
}

/// Tries `server/discover`, and `initialize` if that is refused or is slow.
async fn probe(connection: &Arc<Connection>) -> Probe {
    connection.table.lock().probed = true;
    let mut discovering = std::pin::pin!(discover(connection));
    if let Ok(found) = timeout(PROBE, &mut discovering).await {
        return match found {
            Ok(Discovery::Modern(hello)) => Probe::Greeted(Ok(hello)),
            Ok(Discovery::Unknown(what)) => Probe::Greeted(Err(what)),
            Ok(Discovery::Legacy) | Err(_) => fell_back(connection, initialize(connection).await),
        };
    }

    let request = send_initialize(connection, None).await;
    let mut initializing = std::pin::pin!(read_initialize(connection, request));
    let found = tokio::select! {
        biased;
        found = &mut discovering => found,
        greeted = &mut initializing => {
            return match timeout(LATE_DISCOVERY, discovering).await {
                Ok(Ok(Discovery::Modern(_))) => Probe::Spoiled(Era::Modern),
                _ => Probe::Greeted(greeted),
            };
        }
    };
    match found {
        Ok(Discovery::Modern(hello)) => match initializing.await {
            // A server that knows both eras may have settled on the old one when `initialize` came.
            Ok(_) => Probe::Spoiled(Era::Modern),
            Err(_) => Probe::Greeted(Ok(hello)),
        },
        Ok(Discovery::Unknown(what)) => Probe::Greeted(Err(what)),
        Ok(Discovery::Legacy) | Err(_) => fell_back(connection, initializing.await),
    }
}

/// Judges the outcome of an `initialize` that came after a failed `server/discover`.
fn fell_back(connection: &Connection, greeted: Result<Hello, String>) -> Probe {
    // Some old servers exit on a request that comes before `initialize`.
    if greeted.is_err() && connection.ended().is_some() {
        return Probe::Spoiled(Era::Legacy);
    }
    Probe::Greeted(greeted)
}

/// What the answer to `server/discover` says of a server.
enum Discovery {
    Modern(Hello),
    Legacy,
    /// It is stateless, in no revision that Towline speaks.
    Unknown(String),
}

impl Discovery {
    fn read(response: &Message) -> Self {
        match response.outcome() {
            Ok(result) => match Hello::from_discover(result) {
                Some(hello) => Self::Modern(hello),
                None => Self::of_other_versions(Object::or_empty(result).get("supportedVersions")),
            },
            Err(error) if error.code == code::UNSUPPORTED_VERSION => {
                Self::of_other_versions(error_data(&error).get("supported"))
            }
            Err(_) => Self::Legacy,
        }
    }

    /// `versions` is the raw list that the server gave, if it gave one.
    fn of_other_versions(versions: Option<&str>) -> Self {
        let Some(versions) = versions else { return Self::Legacy };
        let mut with_sessions = Revision::ALL.into_iter().filter(|revision| revision.era() == Era::Legacy);
        if with_sessions.any(|revision| versions.contains(&revision.to_json())) {
            return Self::Legacy;
        }
        Self::Unknown(format!("speaks only the revisions {versions:.200}; upgrade Towline"))
    }

    fn into_hello(self) -> Result<Hello, String> {
        match self {
            Self::Modern(hello) => Ok(hello),
            Self::Legacy => Err("does not answer server/discover; set protocol = \"auto\" or \"legacy\"".into()),
            Self::Unknown(what) => Err(what),
        }
    }
}

fn error_data(error: &RpcError) -> Object<'_> {
    Object::or_empty(error.data.as_deref().unwrap_or_default())
}

async fn send(connection: &Arc<Connection>, method: &str, params: &str) -> Result<UpstreamRequest, RpcError> {
    connection.send(None, Purpose::Handshake, |id| Message::compose(Some(&id.to_string()), method, params)).await
}

async fn discover(connection: &Arc<Connection>) -> Result<Discovery, String> {
    let mut response = request_discovery(connection).await.map_err(|error| error.message)?;
    if response.outcome().is_err_and(|error| invites_retry(&error)) {
        response = request_discovery(connection).await.map_err(|error| error.message)?;
    }
    Ok(Discovery::read(&response))
}

async fn request_discovery(connection: &Arc<Connection>) -> Result<Message, RpcError> {
    let params = translate::stateless_params("{}", &Profile::towline(Revision::MODERN));
    send(connection, "server/discover", &params).await?.reply().await
}

/// A refusal that names a revision which Towline speaks asks for another try.
fn invites_retry(error: &RpcError) -> bool {
    let modern = Revision::MODERN.to_json();
    error.code == code::UNSUPPORTED_VERSION && error_data(error).elements("supported").contains(&modern.as_str())
}

async fn initialize(connection: &Arc<Connection>) -> Result<Hello, String> {
    let request = send_initialize(connection, None).await;
    read_initialize(connection, request).await
}

/// Asks for `revision`, if that is given, in place of the usual one.
async fn send_initialize(
    connection: &Arc<Connection>,
    revision: Option<Revision>,
) -> Result<UpstreamRequest, RpcError> {
    let mut profile = connection.profile(Revision::LAST_LEGACY);
    if let Some(revision) = revision {
        profile.revision = revision;
    }
    send(connection, "initialize", &profile.initialize_params()).await
}

/// Returns the newest revision with sessions that a refusal lists as supported.
fn offered_revision(refusal: &RpcError) -> Option<Revision> {
    let supported = error_data(refusal).elements("supported");
    let mut with_sessions = Revision::ALL.into_iter().filter(|revision| revision.era() == Era::Legacy);
    with_sessions.find(|revision| supported.contains(&revision.to_json().as_str()))
}

/// Reads the answer to `initialize`. A server that refuses it and lists its own revisions is asked once more.
async fn read_initialize(
    connection: &Arc<Connection>,
    request: Result<UpstreamRequest, RpcError>,
) -> Result<Hello, String> {
    let refused = |error: RpcError| format!("refused to initialize: {:.300}", error.message);
    let request = request.map_err(refused)?;
    let mut outcome = request.result().await;
    if let Some(revision) = outcome.as_ref().err().and_then(offered_revision) {
        outcome = send_initialize(connection, Some(revision)).await.map_err(refused)?.result().await;
    }
    let result = outcome.map_err(refused)?;
    Hello::from_initialize(&result).ok_or_else(|| "answered initialize without a protocol version".into())
}
