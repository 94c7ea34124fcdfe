//! MCP over a WebSocket, one message to a frame as on stdio. `initialize` opens a session that lasts as long as the
//! socket; a request with the `_meta` of the stateless era needs none.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use towline_app::{App, Endpoint, Peer};
use towline_gateway::{Cancel, Exchange, Reader, ToolsMode};
use towline_identity::{Access, Caller};
use towline_wire::{Kind, LogLevel, Message, Payload, Profile, Reply, Revision, RpcError, meta};

use super::{batch, is_initialize, reply_id, server_name, tools_mode, workspace};
use crate::session_guard::SessionGuard;
use crate::socket::multiplex::{Protocol, Replies};
use crate::socket::{self, Traffic};
use crate::{Context, Problem};

struct McpSocket {
    app: Arc<App>,
    access: Arc<Access>,
    /// The caller of `access`, with the workspace that the upgrade named.
    caller: Arc<Caller>,
    /// What this name stands for is looked up for each message, since a reload may change that.
    server_name: Option<String>,
    mode: ToolsMode,
    session: Option<SessionGuard>,
    /// The stateless requests that may be in flight. A session keeps track of its own.
    cancellable: Vec<Cancellable>,
}

struct Cancellable {
    raw_id: String,
    cancel: Cancel,
}

pub(crate) fn accept(context: &Context, access: &Arc<Access>, request: Request) -> Result<Response, Problem> {
    let server_name = server_name(request.uri().path()).map(str::to_owned);
    let mode = tools_mode(request.uri())?;
    context.app.mcp.endpoint(&access.caller, server_name.as_deref(), mode)?;
    let protocol = McpSocket {
        app: context.app.clone(),
        access: access.clone(),
        caller: workspace::caller(access, request.headers())?,
        server_name,
        mode,
        session: None,
        cancellable: Vec::new(),
    };
    let handler = Replies::new(context.draining.clone()).into_handler(protocol);
    socket::accept(context, access, request, Traffic::Requests, handler)
}

/// Sends the client all that `reader` brings.
fn forward(reader: Reader, replies: &mut Replies) {
    replies.send_stream(reader.into_stream().map(|event| event.data).boxed());
}

impl Protocol for McpSocket {
    async fn receive(&mut self, message: Bytes, replies: &mut Replies) {
        match Payload::parse(message.into()) {
            Ok(Payload::One(message)) => {
                let id = reply_id(&message).to_owned();
                if let Err(error) = self.receive_one(message, &id, replies).await {
                    replies.send(Reply::error(&id, &error).text);
                }
            }
            Ok(Payload::Batch(messages)) => {
                let app = self.app.clone();
                let mut transport = SocketBatch { socket: self, replies };
                if let Some(exchange) = Box::pin(batch::start(&app, messages, &mut transport)).await {
                    forward(exchange.into_reader(), replies);
                }
            }
            Err(invalid) => replies.send(invalid.reply().text),
        }
    }
}

impl McpSocket {
    async fn receive_one(&mut self, message: Message, id: &str, replies: &mut Replies) -> Result<(), RpcError> {
        if is_initialize(&message) && !message.meta().has(meta::VERSION) {
            return Box::pin(self.initialize(message, replies)).await;
        }
        let peer = self.admit(&message, replies)?;
        if message.kind() != Kind::Request {
            return self.deliver(peer, message, replies);
        }
        let exchange = self.app.mcp.request(peer.clone(), message, None);
        self.make_cancellable(&peer, id, &exchange);
        forward(exchange.into_reader(), replies);
        Ok(())
    }

    async fn initialize(&mut self, request: Message, replies: &mut Replies) -> Result<(), RpcError> {
        replies.admit(&self.access).map_err(RpcError::invalid_request)?;
        let (session, reply) = self.app.mcp.initialize(self.caller.clone(), self.endpoint()?, request).await?;
        replies.send(reply);
        if let Some(session) = session {
            if let Some(reader) = session.reader(None) {
                forward(reader, replies);
            }
            self.session = Some(SessionGuard::new(self.app.clone(), session));
        }
        Ok(())
    }

    /// Passes a notification or a response on. Nearly all are done at once, and so in their order. One that needs a
    /// server to start goes on beside the later messages, and holds up nothing.
    fn deliver(&self, peer: Peer, message: Message, replies: &mut Replies) -> Result<(), RpcError> {
        let app = self.app.clone();
        let mut delivery = async move { app.mcp.deliver(&peer, message).await }.boxed();
        if let Some(outcome) = delivery.as_mut().now_or_never() {
            return outcome;
        }
        let error_reply = stream::once(delivery).filter_map(|outcome| async move {
            let error = outcome.err()?;
            Some(Bytes::from(Reply::error("null", &error).text))
        });
        replies.send_stream(error_reply.boxed());
        Ok(())
    }

    fn endpoint(&self) -> Result<Endpoint, RpcError> {
        let endpoint = self.app.mcp.endpoint(&self.access.caller, self.server_name.as_deref(), self.mode);
        endpoint.map_err(|error| RpcError::invalid_request(error.to_string()))
    }

    /// The client that a message is from, if the limits let it in.
    fn admit(&self, message: &Message, replies: &mut Replies) -> Result<Peer, RpcError> {
        match message.kind() {
            // These two end work, and are never refused.
            Kind::Response => {}
            Kind::Notification if message.method() == "notifications/cancelled" => self.cancel(message),
            _ => replies.admit(&self.access).map_err(RpcError::invalid_request)?,
        }
        self.peer(message)
    }

    fn peer(&self, message: &Message) -> Result<Peer, RpcError> {
        let caller = self.caller.clone();
        let endpoint = self.endpoint()?;
        let meta = message.meta();
        if meta.has(meta::VERSION) {
            let log_level = meta.get(meta::LOG_LEVEL).map(LogLevel::read).transpose()?;
            return Ok(Peer::stateless(caller, endpoint, Profile::from_meta(&meta)?, log_level));
        }
        if let Some(guard) = &self.session {
            let peer = self.app.mcp.rejoin(caller, endpoint, guard.session().id());
            return peer.ok_or_else(|| RpcError::invalid_request("this session has ended; send initialize again"));
        }
        if message.kind() == Kind::Request {
            return Err(RpcError::invalid_request("send initialize first, or the _meta of revision 2026-07-28"));
        }
        Ok(Peer::stateless(caller, endpoint, Profile::towline(Revision::MODERN), None))
    }

    fn make_cancellable(&mut self, peer: &Peer, id: &str, exchange: &Exchange) {
        if peer.session().is_some() {
            return;
        }
        // Finished requests are swept out only when the list would have to grow, so a call does not scan all of it.
        if self.cancellable.len() == self.cancellable.capacity() {
            self.cancellable.retain(|request| !request.cancel.is_over());
        }
        self.cancellable.push(Cancellable { raw_id: id.to_owned(), cancel: exchange.canceller() });
    }

    /// Cancels the stateless request that a `notifications/cancelled` names.
    fn cancel(&self, notification: &Message) {
        let Some(id) = notification.params().get("requestId") else { return };
        for request in &self.cancellable {
            if request.raw_id == id {
                request.cancel.cancel(notification);
            }
        }
    }
}

/// Treats each message of a batch as if it had come alone.
struct SocketBatch<'a> {
    socket: &'a mut McpSocket,
    replies: &'a mut Replies,
}

impl batch::Transport for SocketBatch<'_> {
    fn admit(&mut self, message: &Message) -> Result<Peer, RpcError> {
        self.socket.admit(message, self.replies)
    }

    fn started(&mut self, peer: &Peer, id: &str, exchange: &Exchange) {
        self.socket.make_cancellable(peer, id, exchange);
    }
}
