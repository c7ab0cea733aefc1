#![expect(deprecated, reason = "logging is deprecated, and still served")]

use std::{fmt, sync::Arc};

use futures_util::future::select_all;
use http::{Extensions, request::Parts};
use rmcp::model::{LoggingLevel, RequestId};
use serde::Serialize;

use crate::{
    Body, Call, Cancellation, Error, Limits, Message, Notification, Notifier, Payload, Peer, Reply,
    Revision,
    engine::{Direction, Endpoint, Exchange, Tie, gate},
    method::{Log, Method, Progress},
    payload::key,
    protocol::core,
};

/// A layer that makes a subrequest for each call would otherwise overflow the stack.
const DEEPEST_SUBREQUEST: usize = 8;

/// Who is calling, as the transport's authentication found out.
///
/// A tower layer in front of the HTTP service puts one into the request's extensions. Sessions and
/// sealed request state are bound to it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Caller(Arc<str>);

impl Caller {
    /// A caller with a stable id, such as an OAuth subject. The id may be logged: never use a token.
    pub fn new(id: impl Into<Arc<str>>) -> Self {
        Self(id.into())
    }

    /// The id.
    pub fn id(&self) -> &str {
        &self.0
    }
}

/// The operation that a message belongs to.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Related<'a> {
    /// The operation's method.
    pub method: &'a str,
    /// The operation's id, if it is a request.
    pub id: Option<&'a RequestId>,
}

/// All that is known about one call. Handlers get it beside their params; a [`Call`] reads as one.
///
/// None of it is serialized, or shared with another call.
#[derive(Clone)]
pub struct Context(pub(crate) Box<Inner>);

#[derive(Clone)]
pub(crate) struct Inner {
    pub(crate) peer: Peer,
    pub(crate) message: Message,
    pub(crate) extensions: Extensions,
    pub(crate) cancellation: Cancellation,
    /// A layer had the raw params, so the protocol's keys need restoring.
    pub(crate) edited: bool,
    /// The mounted server that is handling the call, where it is not the outermost one.
    pub(crate) inner_server: Option<Arc<Endpoint>>,
    /// The outgoing request that this notification belongs to.
    pub(crate) tie: Option<Arc<Tie>>,
    /// A tool's name and arguments as they arrived, while its headers are still to be checked.
    pub(crate) unchecked: Option<Box<(Payload, Payload)>>,
    /// How many subrequests away from the wire this is.
    depth: usize,
}

/// Tells a call and its clones from any other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Identity(usize);

impl Context {
    pub(crate) fn new(exchange: Exchange, message: Message, extensions: Extensions) -> Self {
        let cancellation = exchange.cancellation.clone();
        let peer = Peer { exchange: Arc::new(exchange), hooks: None };
        Self(Box::new(Inner {
            peer,
            message,
            extensions,
            cancellation,
            edited: false,
            inner_server: None,
            tie: None,
            unchecked: None,
            depth: 0,
        }))
    }

    #[inline]
    pub(crate) fn exchange(&self) -> &Arc<Exchange> {
        &self.0.peer.exchange
    }

    /// The client or server whose handlers and providers the call is with.
    pub(crate) fn endpoint(&self) -> &Arc<Endpoint> {
        self.0.inner_server.as_ref().unwrap_or(&self.exchange().endpoint)
    }

    #[inline]
    pub(crate) fn identity(&self) -> Identity {
        // One word keeps `Next` small. An exchange is larger than any depth, so the sum lies within it.
        Identity(Arc::as_ptr(self.exchange()).addr() + self.0.depth)
    }

    pub(crate) fn with_message(&self, message: Message) -> Self {
        let Inner { peer, extensions, cancellation, inner_server, tie, .. } = &*self.0;
        Self(Box::new(Inner {
            message,
            peer: peer.clone(),
            extensions: extensions.clone(),
            cancellation: cancellation.clone(),
            inner_server: inner_server.clone(),
            tie: tie.clone(),
            unchecked: None,
            ..*self.0
        }))
    }

    pub(crate) fn typed_params<P: Body>(&self) -> Result<P, Error> {
        self.params().to_body().map_err(invalid_params)
    }

    /// The method's name.
    pub fn method(&self) -> &str {
        self.0.message.method()
    }

    /// Whether the method is `M`.
    pub fn is<M: Method<impl Sized>>(&self) -> bool {
        self.0.message.is::<M>()
    }

    /// Whether some version of the protocol itself defines the method.
    pub fn is_core(&self) -> bool {
        core::find(self.method()).is_some()
    }

    /// The request's id. When a sending layer retries, later attempts get ids of their own.
    #[inline]
    pub fn id(&self) -> Option<&RequestId> {
        self.exchange().id.as_ref()
    }

    /// Whether no response is due.
    #[inline]
    pub fn is_notification(&self) -> bool {
        self.id().is_none() && !self.is_subrequest()
    }

    /// Whether local code made this call, as a [`subrequest`](Self::subrequest) of the peer's.
    #[inline]
    pub fn is_subrequest(&self) -> bool {
        self.0.depth > 0
    }

    /// Whether the server that has the call is mounted in another, whose sending chain is the one
    /// that runs.
    pub fn is_mounted(&self) -> bool {
        self.0.inner_server.is_some()
    }

    /// Whether the message is leaving, so that this is the sending chain.
    pub fn is_outgoing(&self) -> bool {
        self.exchange().direction == Direction::Sending
    }

    /// Whether the method is [long-lived](crate::Rules::long_lived), as `subscriptions/listen` is.
    pub fn is_long_lived(&self) -> bool {
        self.exchange().long_lived
    }

    /// The method with its params.
    pub fn message(&self) -> &Message {
        &self.0.message
    }

    /// The raw params.
    pub fn params(&self) -> &Payload {
        &self.0.message.params
    }

    /// The params' `_meta`, or `null`.
    pub fn meta(&self) -> &Payload {
        self.params().meta()
    }

    /// The typed map that layers further out have filled.
    pub fn extensions(&self) -> &Extensions {
        &self.0.extensions
    }

    /// The limits that the application set, such as the size of a page.
    pub fn limits(&self) -> &Limits {
        &self.endpoint().limits
    }

    /// The protocol version of this call.
    pub fn revision(&self) -> Revision {
        self.peer().revision()
    }

    /// The authenticated caller, if the transport has one.
    pub fn caller(&self) -> Option<&Caller> {
        self.exchange().origin.caller.as_ref()
    }

    /// The head of the HTTP request that brought the call.
    pub fn http(&self) -> Option<&Parts> {
        self.exchange().origin.http.as_deref()
    }

    /// The operation that this message belongs to: the request whose stream it is on, or the call
    /// whose handler sent it.
    pub fn related(&self) -> Option<Related<'_>> {
        let related = self.exchange().related.as_deref()?;
        Some(Related { method: &related.method, id: related.id.as_ref() })
    }

    /// Whether the call ended early, and why.
    pub fn cancellation(&self) -> &Cancellation {
        &self.0.cancellation
    }

    /// Waits until this side starts to shut down, or the peer has sent its last message. A
    /// long-lived handler returns then, so that its stream ends properly.
    pub async fn closing(&self) {
        let Exchange { endpoint, connection, .. } = &**self.exchange();
        let signals = [&self.endpoint().lifecycle.closing, &endpoint.lifecycle.closing];
        let signals =
            signals.into_iter().chain(connection.as_ref().map(|connection| &connection.closing));
        select_all(signals.map(|signal| Box::pin(signal.cancelled()))).await;
    }

    /// The other side: its capabilities, and the way to call it.
    pub fn peer(&self) -> &Peer {
        &self.0.peer
    }

    /// The way to all listeners of the server that is handling this call.
    pub fn notifier(&self) -> &Notifier {
        &self.endpoint().serving.notifier
    }

    /// Sends a notification on this request's stream, waiting while the stream is full.
    pub async fn notify<N: Notification>(&self, params: N::Params) -> Result<(), Error> {
        self.peer().notify::<N>(params).await
    }

    /// Reports progress, if the caller asked for it and is still there.
    pub async fn progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        let token = self.exchange().progress_token.as_ref().filter(|_| !self.is_subrequest());
        let Some(token) = token else { return };
        let mut params =
            Payload::object().with(&key::PROGRESS_TOKEN, token.clone()).with("progress", progress);
        total.into_iter().for_each(|total| params.set("total", total));
        message.into_iter().for_each(|message| params.set("message", message));
        self.report(Ok(Message::raw(Progress::METHOD, params))).await;
    }

    /// Sends a log message, if the client asked for this level and is still there. The server must
    /// have [`logging`](crate::Setup::logging) on.
    pub async fn log(&self, level: LoggingLevel, data: impl Serialize) {
        let message = || {
            if !self.endpoint().table(self.revision()).capabilities["logging"].is_object() {
                return Err(Error::not_allowed("the server was built without `.logging()`"));
            }
            let params = Payload::object().with("level", Payload::encode(&level)?);
            Ok(Message::raw(Log::METHOD, params.with("data", Payload::encode(&data)?)))
        };
        let message = message();
        self.report(message).await;
    }

    async fn report(&self, message: Result<Message, Error>) {
        let sent = async { self.peer().send(message?).await };
        if let Err(error) = sent.await
            && !matches!(error.kind(), crate::ErrorKind::Cancelled(_))
        {
            tracing::warn!(?error, "a progress or log message was not sent");
        }
    }

    /// What the peer would get if this request ended with `outcome`: a result, or a JSON-RPC error
    /// object. This is for a layer that answers early, and delivers the real outcome another way.
    pub fn to_answer(&self, outcome: Result<Reply, Error>) -> Result<Payload, Payload> {
        gate::answer(self.exchange(), outcome)
    }

    /// A request for another method on behalf of the same caller, to [`dispatch`](Self::dispatch)
    /// or to give to a [`Provider`](crate::Provider). It has this call's `_meta` and typed map, and reports no progress.
    pub fn subrequest(&self, method: &str, mut params: Payload) -> Call {
        if let Some(meta) = self.params().get(&key::META) {
            let copy = params.slot(&key::META);
            *copy = meta.clone();
            // Its progress would run counter to the request's own.
            copy.remove(&key::PROGRESS_TOKEN);
        }
        let mut context = self.with_message(Message::raw(method, params));
        context.0.depth += 1;
        Call::new(context)
    }

    /// Runs a [`subrequest`](Self::subrequest) as if the peer had sent it: through the receiving
    /// chain and handlers of the outermost server, so that no guard is passed by.
    pub async fn dispatch(&self, mut call: Call) -> Result<Reply, Error> {
        if call.0.0.depth > DEEPEST_SUBREQUEST {
            return Err(Error::internal(
                "subrequests are nested too deep; a layer that makes one must pass on those that are `is_subrequest()`",
            ));
        }
        call.0.0.inner_server = None;
        self.exchange().endpoint.run(Direction::Receiving, call).await
    }
}

pub(crate) fn invalid_params(cause: Error) -> Error {
    Error::invalid_params(format!("Invalid params: {cause}"))
}

/// Params and headers are left out: they may hold secrets.
impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("method", &self.method())
            .field("id", &self.id())
            .field("revision", &self.revision())
            .field("caller", &self.caller())
            .finish_non_exhaustive()
    }
}
