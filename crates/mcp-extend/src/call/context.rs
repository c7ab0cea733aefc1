#![expect(deprecated, reason = "logging is deprecated, and still served")]

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use futures_util::future::select_all;
use http::{Extensions, request::Parts};
use rmcp::model::{LoggingLevel, RequestId};
use serde::Serialize;

use crate::{
    base::{Caller, Cancellation, Error, ErrorKind, Limits, Payload, ShutdownDelay, Tenant, key},
    call::{Call, Direction, Endpoint, Exchange, Notifier, Peer, Reply, Table, answer},
    protocol::{
        Body, Message, Notification, Revision, core,
        method::{Log, Method, Progress},
    },
};

/// Without a limit, a layer that makes a subrequest for each call would overflow the stack.
const DEEPEST_SUBREQUEST: u8 = 8;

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
pub struct Context {
    /// Boxed, so that each layer passes on a pointer.
    pub(crate) inner: Box<Inner>,
}

#[derive(Clone)]
pub(crate) struct Inner {
    pub(crate) peer: Peer,
    pub(crate) message: Message,
    pub(crate) extensions: Extensions,
    pub(crate) cancellation: Cancellation,
    /// Tells this call and its clones from any other.
    pub(crate) serial: u64,
    /// How many rounds of input came before this one.
    pub(crate) round: u16,
    /// How many subrequests this one is nested in, itself included. 0 for a call from the peer.
    depth: u8,
}

fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Context {
    pub(crate) fn new(peer: Peer, message: Message, extensions: Extensions) -> Self {
        let (cancellation, serial) = (peer.exchange.cancellation.clone(), next_serial());
        let inner = Inner { peer, message, extensions, cancellation, serial, round: 0, depth: 0 };
        Self { inner: Box::new(inner) }
    }

    #[inline]
    pub(crate) fn exchange(&self) -> &Arc<Exchange> {
        &self.inner.peer.exchange
    }

    /// The client or server whose chains the call is in.
    pub(crate) fn endpoint(&self) -> &Arc<Endpoint> {
        self.inner.peer.endpoint()
    }

    /// That endpoint's routes and capabilities under the call's revision.
    pub(crate) fn table(&self) -> &Table {
        self.endpoint().table(self.revision())
    }

    /// Another call in the same exchange.
    pub(crate) fn with_message(&self, message: Message) -> Self {
        let Inner { peer, extensions, cancellation, .. } = &*self.inner;
        let inner = Inner {
            message,
            peer: peer.clone(),
            extensions: extensions.clone(),
            cancellation: cancellation.clone(),
            serial: next_serial(),
            round: 0,
            depth: self.inner.depth,
        };
        Self { inner: Box::new(inner) }
    }

    pub(crate) fn typed_params<P: Body>(&self) -> Result<P, Error> {
        self.params().to_body().map_err(invalid_params)
    }

    /// The method's name.
    pub fn method(&self) -> &str {
        self.inner.message.method()
    }

    /// Whether the method is `M`.
    pub fn is<M: Method<impl Sized>>(&self) -> bool {
        self.inner.message.is::<M>()
    }

    /// Whether some version of the protocol itself defines the method.
    pub fn is_core(&self) -> bool {
        core::find(self.method()).is_some()
    }

    /// The request's id. When a sending layer retries, later attempts get ids of their own.
    #[inline]
    pub fn id(&self) -> Option<&RequestId> {
        self.exchange().id()
    }

    /// Whether no response is due.
    #[inline]
    pub fn is_notification(&self) -> bool {
        self.id().is_none() && !self.is_subrequest()
    }

    /// Whether local code made this call, as a [`subrequest`](Self::subrequest) of the peer's.
    #[inline]
    pub fn is_subrequest(&self) -> bool {
        self.inner.depth > 0
    }

    /// Whether the server that has the call is mounted in another.
    pub(crate) fn is_mounted(&self) -> bool {
        self.inner.peer.mount.is_some()
    }

    /// Whether the message is leaving, so that this is the sending chain.
    pub fn is_outgoing(&self) -> bool {
        self.exchange().is_outgoing()
    }

    /// Whether this is a request of ours whose caller takes an `input_required` result
    /// [as it comes](crate::Outgoing::single_round), so that its requests pass no receiving chain here.
    pub fn is_single_round(&self) -> bool {
        self.exchange().sent().is_some_and(|request| request.single_round)
    }

    /// Whether the method is [long-lived](crate::Rules::long_lived), as `subscriptions/listen` is.
    pub fn is_long_lived(&self) -> bool {
        self.exchange().is_long_lived()
    }

    /// The method with its params.
    pub fn message(&self) -> &Message {
        &self.inner.message
    }

    /// The raw params.
    pub fn params(&self) -> &Payload {
        &self.inner.message.params
    }

    /// The params' `_meta`, or `null`.
    pub fn meta(&self) -> &Payload {
        self.params().meta()
    }

    /// This call's local typed map, as in the `http` crate; not the MCP extensions.
    ///
    /// Layers further out have filled it. For the peer's MCP extensions, see [`Peer::extension`].
    pub fn extensions(&self) -> &Extensions {
        &self.inner.extensions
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

    /// Fails with [`Error::insufficient_scope`] unless the caller has this scope.
    pub fn require_scope(&self, scope: &str) -> Result<(), Error> {
        match self.caller() {
            Some(caller) if caller.has_scope(scope) => Ok(()),
            _ => Err(Error::insufficient_scope([scope])),
        }
    }

    /// Whose share this call counts against: its caller, or else its session or connection. Key a
    /// quota by its [`party`](Tenant::party), which a client cannot change by connecting again.
    pub fn tenant(&self) -> Tenant {
        self.exchange().tenant()
    }

    /// The head of the HTTP request that brought the call.
    pub fn http(&self) -> Option<&Parts> {
        self.exchange().origin.http.as_deref()
    }

    /// The operation that this message belongs to: the request whose stream it is on, or the call
    /// whose handler sent it.
    pub fn related(&self) -> Option<Related<'_>> {
        let related = self.exchange().related.as_deref()?;
        Some(Related { method: &related.method, id: related.id() })
    }

    /// Whether the call ended early, and why.
    pub fn cancellation(&self) -> &Cancellation {
        &self.inner.cancellation
    }

    /// Waits until this side starts to shut down, or the peer has sent its last message. A
    /// long-lived handler returns then, so that its stream ends properly.
    pub async fn closing(&self) {
        let exchange = self.exchange();
        let signals = [&self.endpoint().lifecycle.closing, &exchange.endpoint.lifecycle.closing];
        let signals = signals.into_iter().chain(exchange.connection_state().map(|it| &it.closing));
        select_all(signals.map(|signal| Box::pin(signal.cancelled()))).await;
    }

    /// Makes a shutdown wait for work that outlives this call, until the returned value is dropped.
    pub fn delay_shutdown(&self) -> ShutdownDelay {
        self.exchange().endpoint.lifecycle.delay_shutdown()
    }

    /// The other side: its capabilities, and the way to call it.
    pub fn peer(&self) -> &Peer {
        &self.inner.peer
    }

    /// Publishes changes to the listeners of the server that is handling this call.
    pub fn notifier(&self) -> &Notifier {
        &self.endpoint().notifier
    }

    /// Sends a notification on this request's stream, waiting while the stream is full.
    pub async fn notify<N: Notification>(&self, params: N::Params) -> Result<(), Error> {
        self.peer().notify::<N>(params).await
    }

    /// Reports progress, if the caller asked for it and is still there.
    pub async fn progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        let request = self.exchange().received().filter(|_| !self.is_subrequest());
        let Some(token) = request.and_then(|request| request.progress_token.as_ref()) else {
            return;
        };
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
            if !self.table().capabilities["logging"].is_object() {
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
            && !matches!(error.kind(), ErrorKind::Cancelled(_))
        {
            tracing::warn!(?error, "a progress or log message was not sent");
        }
    }

    /// What the peer would get if this request ended with `outcome`: a result, or a JSON-RPC error
    /// object. This is for a layer that answers early, and delivers the real outcome another way.
    pub fn to_answer(&self, outcome: Result<Reply, Error>) -> Result<Payload, Payload> {
        answer::shape(self.exchange(), outcome)
    }

    /// A request for another method on behalf of the same caller, to [`dispatch`](Self::dispatch)
    /// or to give to a [`Provider`](crate::Provider). It has this call's `_meta` and typed map, and reports no progress.
    pub fn subrequest(&self, method: &str, mut params: Payload) -> Call {
        if let Some(meta) = self.params().get(&key::META) {
            let copy = params.slot(&key::META);
            *copy = meta.clone();
            // The subrequest's progress would be mistaken for the request's.
            copy.remove(&key::PROGRESS_TOKEN);
        }
        let mut context = self.with_message(Message::raw(method, params));
        context.inner.depth = context.inner.depth.saturating_add(1);
        Call::new(context)
    }

    /// Runs a [`subrequest`](Self::subrequest) as if the peer had sent it: through the receiving
    /// chain and handlers of the outermost server, so that it bypasses no guard.
    pub async fn dispatch(&self, mut call: Call) -> Result<Reply, Error> {
        if call.inner.depth > DEEPEST_SUBREQUEST {
            return Err(Error::internal(
                "subrequests are nested too deep; a layer that makes one must pass on those that are `is_subrequest()`",
            ));
        }
        while call.context.inner.peer.leave_mount() {}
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
