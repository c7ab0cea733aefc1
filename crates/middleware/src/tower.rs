//! Runs an ordinary [`tower::Layer`] as middleware.
//!
//! It suits whichever chain the tower layer does.
//!
//! ```
//! use std::time::Duration;
//!
//! use mcp_extend::Server;
//! use mcp_extend_middleware::tower::Tower;
//! use tower::ServiceBuilder;
//!
//! let stack = ServiceBuilder::new().load_shed().concurrency_limit(8).timeout(Duration::from_secs(5));
//! Server::builder("files", "1.0").receiving("tower", Tower::new(stack)).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! The service is built once, and need not be `Clone`. It takes a [`Request`] and gives a [`Reply`].
//! An [`Error`] comes through it unchanged; tower's timeout becomes [`Reason::TimedOut`], shed load
//! [`code::OVERLOADED`], and any other error an internal one. When the service drops an attempt,
//! the layers further in see it cancelled.
//!
//! Tower's limits would stall or deadlock on some calls, so these pass around the service:
//! notifications, `ping`, `initialize`, `server/discover`, long-lived requests, subrequests, and
//! requests sent in the course of another call.
//! **A service that guards access must see them:** use [`Tower::for_all`].

use std::{
    fmt,
    pin::pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use mcp_extend::{BoxError, Call, Cancellation, Error, Middleware, Next, Reason, Reply, code};
use tokio::sync::Mutex;
use tower::{Layer, Service, ServiceExt, load_shed::error::Overloaded, timeout::error::Elapsed};

use crate::common::is_ordinary;

/// The layer. See the [module](self).
pub struct Tower<S> {
    /// Held from asking for readiness to the call, and not while the call runs.
    service: Mutex<S>,
    sees_all: bool,
}

impl<S> Tower<S> {
    /// Sends ordinary requests through `layer`.
    pub fn new(layer: impl Layer<Rest, Service = S>) -> Self {
        Self { service: Mutex::new(layer.layer(Rest(()))), sees_all: false }
    }

    /// Sends every message through `layer`, which must never make one wait for another to end.
    pub fn for_all(layer: impl Layer<Rest, Service = S>) -> Self {
        Self { sees_all: true, ..Self::new(layer) }
    }
}

impl<S> Middleware for Tower<S>
where
    S: Service<Request, Response = Reply, Error: Into<BoxError>, Future: Send> + Send + 'static,
{
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        if !(self.sees_all || is_ordinary(&call)) {
            return next.run(call).await;
        }
        let response = {
            let mut service = self.service.lock().await;
            service.ready().await.map_err(from_tower)?.call(Request { call, next })
        };
        response.await.map_err(from_tower)
    }
}

fn from_tower(error: impl Into<BoxError>) -> Error {
    match error.into().downcast::<Error>() {
        Ok(error) => *error,
        Err(error) if error.is::<Elapsed>() => Reason::TimedOut.into(),
        Err(error) if error.is::<Overloaded>() => Error::new(code::OVERLOADED, "Overloaded"),
        Err(error) => Error::internal(error),
    }
}

impl<S> fmt::Debug for Tower<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tower").field("sees_all", &self.sees_all).finish_non_exhaustive()
    }
}

/// What the service is called with. A clone is another attempt.
#[derive(Debug, Clone)]
pub struct Request {
    /// The call, to read or edit.
    pub call: Call,
    next: Next,
}

/// The service that the tower layer wraps: the rest of the chain.
#[derive(Debug, Clone)]
pub struct Rest(());

impl Service<Request> for Rest {
    type Response = Reply;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Reply, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, Request { mut call, next }: Request) -> Self::Future {
        Box::pin(async move {
            let attempt = call.cancellation().child();
            call.set_cancellation(attempt.clone());
            let rest = pin!(next.run(call));
            // Declared after the rest, so that its layers can read the reason as they are dropped.
            let mut abandoned = CancelOnDrop(Some(attempt));
            let outcome = rest.await;
            abandoned.0 = None;
            outcome
        })
    }
}

struct CancelOnDrop(Option<Cancellation>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(attempt) = &self.0 {
            attempt.cancel(Reason::Cancelled);
        }
    }
}
