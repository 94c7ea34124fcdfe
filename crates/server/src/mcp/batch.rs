//! Splits a batch, so that each of its messages passes the limits and the gate on its own.

use towline_app::{App, Peer};
use towline_gateway::Exchange;
use towline_wire::{Invalid, Kind, Message, Reply, RpcError};

/// One exchange that ends in an array of the replies; `None` when the batch is owed none. `admit` finds a message's
/// client, or refuses it. `began` sees each request that is started.
pub(super) async fn start(
    app: &std::sync::Arc<App>,
    messages: Vec<Result<Message, Invalid>>,
    mut admit: impl FnMut(&Message) -> Result<Peer, RpcError>,
    mut began: impl FnMut(&Peer, &str, &Exchange),
) -> Option<Exchange> {
    let (mut requests, mut ready) = (Vec::new(), Vec::new());
    for message in messages {
        let message = match message {
            Ok(message) => message,
            Err(invalid) => {
                ready.push(invalid.reply());
                continue;
            }
        };
        let id = if message.kind() == Kind::Request { message.id() } else { "null" }.to_owned();
        let peer = match message.method() {
            "initialize" => Err(RpcError::invalid_request("initialize can't be part of a batch")),
            _ => admit(&message),
        };
        let outcome = match peer {
            Ok(peer) if message.kind() == Kind::Request => {
                began(&peer, &id, requests.push_mut(app.request(peer.clone(), message, None)));
                Ok(())
            }
            Ok(peer) => app.deliver(&peer, message).await,
            Err(error) => Err(error),
        };
        ready.extend(outcome.err().map(|error| Reply::error(&id, &error)));
    }
    (!requests.is_empty() || !ready.is_empty()).then(|| app.batch(requests, ready))
}
