//! MCP over a WebSocket, one message to a frame as on stdio. `initialize` opens a session that lasts as long as the
//! socket; a request with the `_meta` of the stateless era needs none.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use towline_app::{App, Endpoint, Peer};
use towline_gate::Access;
use towline_gateway::{Cancel, Exchange, Reader};
use towline_wire::{Kind, LogLevel, Message, Payload, Profile, Reply, Revision, RpcError, meta};

use super::batch;
use crate::socket::overlap::{Answers, Dialect};
use crate::socket::{self, Traffic};
use crate::tied::Tied;
use crate::{Context, Problem};

struct Connection {
    app: Arc<App>,
    access: Arc<Access>,
    /// The server's name. What it stands for is looked up for each message, since a reload may change that.
    name: Option<String>,
    session: Option<Tied>,
    /// The stateless requests that may be in flight, by raw id.
    cancellable: Mutex<Vec<(String, Cancel)>>,
}

pub(crate) fn accept(context: &Context, access: &Arc<Access>, request: Request) -> Result<Response, Problem> {
    let name = super::server_name(request.uri().path()).map(str::to_owned);
    context.app.endpoint(&access.caller, name.as_deref())?;
    let connection = Connection {
        app: context.app.clone(),
        access: access.clone(),
        name,
        session: None,
        cancellable: Mutex::default(),
    };
    let answers = Answers::new(context.draining.clone());
    socket::accept(context, access, request, Traffic::Requests, |socket| answers.serve(socket, connection))
}

fn follow(answers: &mut Answers, reader: Reader) {
    answers.follow(reader.into_stream().map(|event| event.data));
}

impl Dialect for Connection {
    async fn take(&mut self, message: Bytes, answers: &mut Answers) {
        match Payload::parse(message.into()) {
            Ok(Payload::One(message)) => {
                let id = if message.kind() == Kind::Request { message.id() } else { "null" }.to_owned();
                if let Err(error) = self.take_one(message, &id, answers).await {
                    answers.say(Reply::error(&id, &error).text);
                }
            }
            Ok(Payload::Batch(messages)) => {
                let (this, owed) = (&*self, &mut *answers);
                let admit = move |message: &_| this.admit(message, owed);
                let began = |peer: &_, id: &_, exchange: &_| this.began(peer, id, exchange);
                if let Some(exchange) = Box::pin(batch::start(&self.app, messages, admit, began)).await {
                    follow(answers, exchange.into_reader());
                }
            }
            Err(invalid) => answers.say(invalid.reply().text),
        }
    }
}

impl Connection {
    async fn take_one(&mut self, message: Message, id: &str, answers: &mut Answers) -> Result<(), RpcError> {
        if message.kind() == Kind::Request && message.method() == "initialize" && !message.meta().has(meta::VERSION) {
            return Box::pin(self.initialize(message, answers)).await;
        }
        let peer = self.admit(&message, answers)?;
        if message.kind() == Kind::Request {
            let exchange = self.app.request(peer.clone(), message, None);
            self.began(&peer, id, &exchange);
            follow(answers, exchange.into_reader());
            return Ok(());
        }
        // Nearly all are done at once, and so in their order. One that needs a server to start holds up nothing.
        let app = self.app.clone();
        let mut delivery = Box::pin(async move { app.deliver(&peer, message).await });
        delivery.as_mut().now_or_never().unwrap_or_else(|| {
            let refusal = delivery.map(|outcome| outcome.err().map(|error| Reply::error("null", &error).text.into()));
            answers.follow(refusal.map(stream::iter).flatten_stream());
            Ok(())
        })
    }

    async fn initialize(&mut self, request: Message, answers: &mut Answers) -> Result<(), RpcError> {
        answers.admit(&self.access).map_err(RpcError::invalid_request)?;
        let (session, reply) = self.app.initialize(self.access.caller.clone(), self.endpoint()?, request).await?;
        answers.say(reply);
        if let Some(session) = session {
            session.reader(None).into_iter().for_each(|reader| follow(answers, reader));
            self.session = Some(Tied(self.app.clone(), session));
        }
        Ok(())
    }

    fn endpoint(&self) -> Result<Endpoint, RpcError> {
        let endpoint = self.app.endpoint(&self.access.caller, self.name.as_deref());
        endpoint.map_err(|error| RpcError::invalid_request(error.to_string()))
    }

    /// The client that a message is from, if the limits let it in.
    fn admit(&self, message: &Message, answers: &mut Answers) -> Result<Peer, RpcError> {
        match (message.kind(), message.method()) {
            // These end work, and are never refused.
            (Kind::Response, _) => {}
            (Kind::Notification, "notifications/cancelled") => {
                let id = message.params().get("requestId");
                self.cancellable
                    .lock()
                    .iter()
                    .filter(|(known, _)| Some(&**known) == id)
                    .for_each(|(_, it)| it.cancel(message));
            }
            _ => answers.admit(&self.access).map_err(RpcError::invalid_request)?,
        }
        let (caller, endpoint, meta) = (self.access.caller.clone(), self.endpoint()?, message.meta());
        match &self.session {
            _ if meta.has(meta::VERSION) => {
                let level = meta.get(meta::LOG_LEVEL).map(LogLevel::read).transpose()?;
                Ok(Peer::stateless(caller, endpoint, Profile::from_meta(&meta)?, level))
            }
            Some(Tied(_, session)) => {
                let ended = || RpcError::invalid_request("this session has ended; send initialize again");
                self.app.rejoin(caller, endpoint, session.id()).ok_or_else(ended)
            }
            None if message.kind() == Kind::Request => {
                Err(RpcError::invalid_request("send initialize first, or the _meta of revision 2026-07-28"))
            }
            None => Ok(Peer::stateless(caller, endpoint, Profile::towline(Revision::MODERN), None)),
        }
    }

    fn began(&self, peer: &Peer, id: &str, exchange: &Exchange) {
        if peer.session().is_none() {
            let mut cancellable = self.cancellable.lock();
            if cancellable.len() == cancellable.capacity() {
                cancellable.retain(|(_, cancel)| !cancel.is_over());
            }
            cancellable.push((id.to_owned(), exchange.canceller()));
        }
    }
}
