//! Finds out which era a new process speaks, and opens the conversation in it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use towline_wire::{Era, Hello, Message, Object, Profile, Revision, RpcError, code, translate};

use super::{Connection, Flight, Purpose};
use crate::Client;

/// How long `server/discover` may go unanswered before `initialize` is tried too. A server that is merely slow to
/// start loses nothing by it, since both answers are still awaited.
const PROBE: Duration = Duration::from_secs(3);
/// How long a new process may take over Towline's subscriptions before clients get to use it.
const SUBSCRIBE: Duration = Duration::from_secs(2);

pub(crate) enum Handshake {
    Done,
    /// The probe spoiled this process. A fresh one is to be greeted in this era.
    Again(Era),
    /// The server works, and turned down the `initialize` of the session that owns the process.
    Refused(String),
    /// What the server did.
    Failed(String),
}

/// Greets a process in `era`, or finds its era out when that is `None`.
pub(crate) async fn shake_hands(connection: &Arc<Connection>, era: Option<Era>) -> Handshake {
    let hello = match era {
        Some(Era::Legacy) => initialized(initialize(connection).await).await,
        Some(Era::Modern) => discovered(connection, discover(connection).await).await.and_then(Discovery::required),
        None => match probe(connection).await {
            Ok(hello) => hello,
            Err(era) => return Handshake::Again(era),
        },
    };
    let hello = match hello {
        Ok(hello) => connection.set_hello(hello),
        Err(what) if connection.ended().is_none() && connection.owner.as_ref().and_then(Client::session).is_some() => {
            return Handshake::Refused(what);
        }
        Err(what) => return Handshake::Failed(connection.ended().unwrap_or(what)),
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

/// The outcome of a handshake in whichever era fits, or the era in which a fresh process must be greeted.
async fn probe(connection: &Arc<Connection>) -> Result<Result<Hello, String>, Era> {
    let mut discovery = std::pin::pin!(discovered(connection, discover(connection).await));
    let (found, fallback) = match timeout(PROBE, &mut discovery).await {
        Ok(found) => (found, None),
        Err(_) => {
            let mut fallback = Box::pin(initialized(initialize(connection).await));
            tokio::select! {
                biased;
                found = &mut discovery => (found, Some(fallback)),
                hello = &mut fallback => match (hello, timeout(PROBE / 30, discovery).await) {
                    (_, Ok(Ok(Discovery::Modern(_)))) => return Err(Era::Modern),
                    (hello, _) => return Ok(hello),
                },
            }
        }
    };
    let hello = match (found, fallback) {
        // A server that knows both eras may have settled on the old one when `initialize` came.
        (Ok(Discovery::Modern(hello)), Some(fallback)) => {
            return fallback.await.map_or(Ok(Ok(hello)), |_| Err(Era::Modern));
        }
        (Ok(Discovery::Modern(hello)), None) => return Ok(Ok(hello)),
        (Ok(Discovery::Unknown(what)), _) => return Ok(Err(what)),
        (_, Some(fallback)) => fallback.await,
        (_, None) => initialized(initialize(connection).await).await,
    };
    // Some old servers exit on a request that comes before `initialize`.
    if hello.is_err() && connection.ended().is_some() { Err(Era::Legacy) } else { Ok(hello) }
}

enum Discovery {
    Modern(Hello),
    Legacy,
    /// It is stateless, in no revision that Towline speaks.
    Unknown(String),
}

impl Discovery {
    fn required(self) -> Result<Hello, String> {
        match self {
            Self::Modern(hello) => Ok(hello),
            Self::Legacy => Err("does not answer server/discover; set protocol = \"auto\" or \"legacy\"".into()),
            Self::Unknown(what) => Err(what),
        }
    }
}

async fn send(connection: &Arc<Connection>, method: &str, params: &str) -> Result<Flight, RpcError> {
    connection.send(None, Purpose::Handshake, |id| Message::compose(Some(&id.to_string()), method, params)).await
}

async fn discover(connection: &Arc<Connection>) -> Result<Flight, RpcError> {
    send(connection, "server/discover", &translate::stateless_params("{}", &Profile::towline(Revision::MODERN))).await
}

async fn discovered(connection: &Arc<Connection>, flight: Result<Flight, RpcError>) -> Result<Discovery, String> {
    let reply = async |flight: Result<Flight, _>| async { flight?.reply().await }.await.map_err(|error| error.message);
    let mut response = reply(flight).await?;
    // A refusal that names a revision which Towline speaks asks for another try.
    let supports = |error: RpcError| {
        let supported = Object::or_empty(error.data.as_deref().unwrap_or_default()).elements("supported");
        error.code == code::UNSUPPORTED_VERSION && supported.contains(&&*Revision::MODERN.to_json())
    };
    if response.outcome().is_err_and(supports) {
        response = reply(discover(connection).await).await?;
    }
    let versions = match response.outcome() {
        Ok(result) => match Hello::from_discover(result) {
            Some(hello) => return Ok(Discovery::Modern(hello)),
            None => Object::or_empty(result).get("supportedVersions").map(str::to_owned),
        },
        Err(error) if error.code == code::UNSUPPORTED_VERSION => {
            Object::or_empty(&error.data.unwrap_or_default()).get("supported").map(str::to_owned)
        }
        Err(_) => None,
    };
    let has_sessions =
        |versions: &String| Revision::ALL.iter().any(|r| r.era() == Era::Legacy && versions.contains(&r.to_json()));
    Ok(match versions.filter(|versions| !has_sessions(versions)) {
        Some(versions) => Discovery::Unknown(format!("speaks only the revisions {versions:.200}; upgrade Towline")),
        None => Discovery::Legacy,
    })
}

async fn initialize(connection: &Arc<Connection>) -> Result<Flight, RpcError> {
    send(connection, "initialize", &connection.profile(Revision::LAST_LEGACY).initialize_params()).await
}

async fn initialized(flight: Result<Flight, RpcError>) -> Result<Hello, String> {
    let result = async { flight?.result().await }
        .await
        .map_err(|error| format!("refused to initialize: {:.300}", error.message))?;
    Hello::from_initialize(&result).ok_or_else(|| "answered initialize without a protocol version".into())
}
