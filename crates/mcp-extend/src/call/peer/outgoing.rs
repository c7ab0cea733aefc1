use std::{fmt, marker::PhantomData, ops::Deref, time::Duration};

use futures_util::future::BoxFuture;
use serde::Serialize;
use tokio::sync::mpsc;

use super::send::{self, Options};
use crate::{
    base::{Cancellation, Error, Payload, Reason},
    call::{Peer, Streaming},
    protocol::{Body, Message},
};

/// A request that is sent when it is awaited. Dropping the future cancels it.
///
/// Rounds of `input_required` are answered on the way, each as a call of its own through the chain.
#[must_use = "a request is not sent until it is awaited"]
pub struct Outgoing<T> {
    peer: Peer,
    message: Result<Message, Error>,
    options: Options,
    deadline: Option<Duration>,
    result: PhantomData<fn() -> T>,
}

impl<T: Body> Outgoing<T> {
    pub(crate) fn new(peer: &Peer, message: Result<Message, Error>) -> Self {
        let options = Options::new(peer);
        Self { peer: peer.clone(), message, options, deadline: None, result: PhantomData }
    }

    /// Adds a `_meta` entry.
    pub fn meta(mut self, key: &str, value: impl Serialize) -> Self {
        self.message = self.message.and_then(|mut message| {
            message.meta_mut().insert(key, value)?;
            Ok(message)
        });
        self
    }

    /// Gives the call this typed map.
    pub(crate) fn extensions(mut self, extensions: http::Extensions) -> Self {
        self.options.extensions = extensions;
        self
    }

    /// Puts a Rust value into this call's local typed map; it has nothing to do with MCP extensions.
    ///
    /// The sending layers read it from [`Context::extensions`](crate::Context::extensions). An
    /// [`http::HeaderMap`] there is sent with the request over HTTP.
    pub fn extension(mut self, value: impl Clone + Send + Sync + 'static) -> Self {
        self.options.extensions.insert(value);
        self
    }

    /// Limits the whole call, layers and input rounds included, in place of the default limit on
    /// each wait for the peer.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.deadline = Some(timeout);
        self.options.has_default_timeout = false;
        self
    }

    /// Waits for as long as it takes.
    pub fn no_timeout(mut self) -> Self {
        self.deadline = None;
        self.options.has_default_timeout = false;
        self
    }

    /// Sets whether the request gets a progress token of its own. By default it does if somebody is
    /// there for the progress: a [`stream`](Self::stream), a watcher, or a client's mounted handler.
    pub fn progress(mut self, wanted: bool) -> Self {
        self.options.progress = Some(wanted);
        self
    }

    /// Declares these client capabilities for this request, in place of the client's own. It has no
    /// effect in a handshake session.
    pub fn capabilities(mut self, capabilities: Payload) -> Self {
        self.options.capabilities = Some(capabilities);
        self
    }

    /// Sends the request and gives its messages as they come, and then its result.
    ///
    /// On a byte stream, a server that is not built on this library shows only for progress and
    /// subscriptions which request a message belongs to. Its other messages go to the watchers.
    pub fn stream(mut self) -> Streaming<T> {
        let (consumer, messages) = mpsc::channel(self.peer.exchange.endpoint.limits.stream_buffer);
        self.options.consumer = Some(consumer);
        Streaming::new(self.into_future(), messages)
    }

    /// With `true`, the answer is delivered after all notifications that arrived before it, and
    /// later ones wait until the future has taken it. So keep polling the future until it ends.
    pub(crate) fn in_order(mut self, is_in_order: bool) -> Self {
        self.options.is_in_order = is_in_order;
        self
    }

    /// If the request is dropped, the peer is told the reason for which `cause` was cancelled.
    pub(crate) fn cancelled_like(mut self, cause: &Cancellation) -> Self {
        self.options.cause = Some(cause.clone());
        self
    }

    /// Decodes the result as a `U`. A type with just the members that you need is the fastest, and
    /// [`Payload`] decodes nothing.
    pub fn result_as<U: Body>(self) -> Outgoing<U> {
        let Self { peer, message, options, deadline, .. } = self;
        Outgoing { peer, message, options, deadline, result: PhantomData }
    }

    /// Returns the first result whatever its `resultType`, undecoded, and answers no input.
    pub fn single_round(mut self) -> Outgoing<Payload> {
        self.options.single_round = true;
        self.result_as()
    }
}

impl<T: Body> IntoFuture for Outgoing<T> {
    type Output = Result<Response<T>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        self.options.expected = Some(|result| result.to_body::<T>().map(drop));
        Box::pin(async move {
            let cancellation = Cancellation::new();
            let call = send::request(&self.peer, self.message?, self.options, &cancellation);
            let expiry = async {
                match self.deadline {
                    Some(timeout) => Box::pin(tokio::time::sleep(timeout)).await,
                    None => std::future::pending().await,
                }
                cancellation.cancel(Reason::TimedOut);
                Reason::TimedOut
            };
            let mut call = std::pin::pin!(cancellation.cancel_if_dropped(call));
            let outcome = tokio::select! {
                biased;
                outcome = &mut call => outcome,
                reason = cancellation.cancelled() => Err(reason.into()),
                reason = expiry => Err(reason.into()),
            };
            let payload = outcome?.into_payload();
            let unfit =
                |cause| Error::invalid(format!("the result does not fit its type: {cause}"));
            Ok(Response { value: payload.to_body().map_err(unfit)?, payload })
        })
    }
}

impl<T> fmt::Debug for Outgoing<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outgoing")
            .field("method", &self.message.as_ref().map(Message::method))
            .finish_non_exhaustive()
    }
}

/// A typed result, which it reads as, with the payload that it was decoded from.
#[derive(Debug, Clone)]
pub struct Response<T> {
    pub(crate) value: T,
    pub(crate) payload: Payload,
}

impl<T> Response<T> {
    /// The typed result.
    pub fn into_inner(self) -> T {
        self.value
    }

    /// The result as it was sent, with all that `T` does not know.
    pub fn payload(&self) -> &Payload {
        &self.payload
    }

    /// The result's `_meta`, or `null`.
    pub fn meta(&self) -> &Payload {
        self.payload.meta()
    }
}

/// Writes the [payload](Self::payload), so that nothing is lost.
impl<T> Serialize for Response<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.payload.serialize(serializer)
    }
}

impl<T> Deref for Response<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
