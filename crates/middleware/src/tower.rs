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
//! The service need not be `Clone`. It takes a [`Request`] and gives a [`Reply`].
//! An [`Error`] comes through it unchanged; tower's timeout becomes [`Reason::TimedOut`], shed load
//! [`code::OVERLOADED`], and any other error an internal one. When the service drops an attempt,
//! the layers further in see it cancelled.
//!
//! # Which messages the service gets
//!
//! Ordinary requests all run within one service. The others are notifications, `ping`, `initialize`,
//! `server/discover`, long-lived requests, subrequests, and requests sent in the course of another
//! call. A guard must see them too, but a limit or a timeout would stall, deadlock or end them.
//!
//! | Constructor | The other messages |
//! | --- | --- |
//! | [`Tower::new`] | Each goes to a new service of its own, which can edit, refuse or answer it. One that it passes on runs outside it. |
//! | [`Tower::for_all`] | They run within the one service, like ordinary requests. |
//! | [`Tower::for_ordinary`] | They pass around the service. |

use std::{
    fmt,
    pin::pin,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::{self, BoxFuture, Either};
use mcp_extend::{BoxError, Call, Cancellation, Error, Middleware, Next, Reason, Reply, code};
use tokio::{
    sync::{Mutex, mpsc},
    time::timeout,
};
use tower::{Layer, Service, ServiceExt, load_shed::error::Overloaded, timeout::error::Elapsed};

use crate::common::{is_ordinary, lock};

/// A new service that takes longer shares a limit with the others, which its own call may be holding.
const READY_WITHIN: Duration = Duration::from_secs(1);

/// The layer. See the [module](self).
pub struct Tower<S> {
    /// Held from asking for readiness to the call, and not while the call runs.
    service: Mutex<S>,
    others: Others<S>,
}

/// What becomes of the messages that are not ordinary requests.
enum Others<S> {
    AskNewService(Box<dyn Fn() -> S + Send + Sync>),
    RunWithin,
    PassAround,
}

impl<S> Tower<S> {
    /// Runs ordinary requests within `layer`, and lets it refuse any other message.
    pub fn new(layer: impl Layer<Rest, Service = S> + Send + 'static) -> Self {
        let layer = std::sync::Mutex::new(layer);
        let build = move || lock(&layer).layer(Rest(()));
        Self { service: Mutex::new(build()), others: Others::AskNewService(Box::new(build)) }
    }

    /// Runs every message within `layer`. This suits one that reads or edits all results, and makes
    /// no call wait for another.
    pub fn for_all(layer: impl Layer<Rest, Service = S>) -> Self {
        Self { service: Mutex::new(layer.layer(Rest(()))), others: Others::RunWithin }
    }

    /// Runs only ordinary requests within `layer`. This suits one that limits or counts them.
    pub fn for_ordinary(layer: impl Layer<Rest, Service = S>) -> Self {
        Self { service: Mutex::new(layer.layer(Rest(()))), others: Others::PassAround }
    }
}

impl<S> Middleware for Tower<S>
where
    S: Service<Request, Response = Reply, Error: Into<BoxError>, Future: Send> + Send + 'static,
{
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        match &self.others {
            Others::AskNewService(build) if !is_ordinary(&call) => ask(build(), call, next).await,
            Others::PassAround if !is_ordinary(&call) => next.run(call).await,
            _ => {
                let request = Request { call, onward: Onward::Run(next) };
                let response =
                    self.service.lock().await.ready().await.map_err(from_tower)?.call(request);
                response.await.map_err(from_tower)
            }
        }
    }
}

/// Runs the call outside `service` if that passes it on, and else gives the service's own answer.
async fn ask<S>(mut service: S, call: Call, next: Next) -> Result<Reply, Error>
where
    S: Service<Request, Response = Reply, Error: Into<BoxError>>,
{
    let ready = async { service.ready().await.map(drop).map_err(from_tower) };
    timeout(READY_WITHIN, ready).await.map_err(|_| overloaded())??;
    let (hand_back, mut handed_back) = mpsc::channel(1);
    let call = {
        let answer = service.call(Request { call, onward: Onward::HandBack(hand_back) });
        let answer = pin!(async { answer.await.map_err(from_tower) });
        match future::select(answer, pin!(handed_back.recv())).await {
            Either::Left((answer, _)) => return answer,
            Either::Right((None, answer)) => return answer.await,
            Either::Right((Some(call), _)) => call,
        }
    };
    drop(service);
    next.run(call).await
}

fn from_tower(error: impl Into<BoxError>) -> Error {
    match error.into().downcast::<Error>() {
        Ok(error) => *error,
        Err(error) if error.is::<Elapsed>() => Reason::TimedOut.into(),
        Err(error) if error.is::<Overloaded>() => overloaded(),
        Err(error) => Error::internal(error),
    }
}

fn overloaded() -> Error {
    Error::new(code::OVERLOADED, "Overloaded")
}

impl<S> fmt::Debug for Tower<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tower").finish_non_exhaustive()
    }
}

/// What the service is called with. A clone is another attempt.
#[derive(Debug, Clone)]
pub struct Request {
    /// The call, to read or edit.
    pub call: Call,
    onward: Onward,
}

/// What [`Rest`] does with a call.
#[derive(Debug, Clone)]
enum Onward {
    Run(Next),
    HandBack(mpsc::Sender<Call>),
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

    fn call(&mut self, Request { mut call, onward }: Request) -> Self::Future {
        Box::pin(async move {
            let next = match onward {
                Onward::Run(next) => next,
                Onward::HandBack(sender) => {
                    let _ = sender.try_send(call);
                    return future::pending().await;
                }
            };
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
