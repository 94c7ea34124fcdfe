//! Splits a batch, so that each of its messages passes the limits and the gate on its own.

use std::sync::Arc;

use towline_app::{App, Peer};
use towline_gateway::Exchange;
use towline_wire::{Invalid, Kind, Message, Reply, RpcError};

use super::reply_id;

/// What a transport does for each message of a batch.
pub(super) trait Transport {
    /// Finds the client that a message is from, or refuses the message.
    fn admit(&mut self, message: &Message) -> Result<Peer, RpcError>;

    /// Learns of a request that was started, and of its raw id.
    fn started(&mut self, _peer: &Peer, _id: &str, _exchange: &Exchange) {}
}

/// Starts every message. Returns one exchange that ends in an array of the replies, unless the batch is owed none.
pub(super) async fn start(
    app: &Arc<App>,
    messages: Vec<Result<Message, Invalid>>,
    transport: &mut (dyn Transport + Send),
) -> Option<Exchange> {
    let mut requests = Vec::new();
    let mut errors = Vec::new();
    for message in messages {
        let message = match message {
            Ok(message) => message,
            Err(invalid) => {
                errors.push(invalid.reply());
                continue;
            }
        };
        let id = reply_id(&message).to_owned();
        let admitted = match message.method() {
            "initialize" => Err(RpcError::invalid_request("initialize can't be part of a batch")),
            _ => transport.admit(&message),
        };
        match admitted {
            Ok(peer) if message.kind() == Kind::Request => {
                let exchange = app.mcp.request(peer.clone(), message, None);
                transport.started(&peer, &id, &exchange);
                requests.push(exchange);
            }
            Ok(peer) => {
                if let Err(error) = app.mcp.deliver(&peer, message).await {
                    errors.push(Reply::error(&id, &error));
                }
            }
            Err(error) => errors.push(Reply::error(&id, &error)),
        }
    }
    if requests.is_empty() && errors.is_empty() {
        return None;
    }
    Some(app.mcp.batch(requests, errors))
}
