//! Ends a request that takes too long.
//!
//! It suits a server's receiving chain and a client's sending chain. Inside a retry layer it limits
//! each attempt; outside a concurrency limit it also limits the wait for a slot.
//!
//! ```
//! use std::time::Duration;
//!
//! use mcp_extend::Server;
//! use mcp_extend_middleware::timeout::Timeout;
//!
//! let timeout = Timeout::new(Duration::from_secs(5)).method("tools/call", Duration::from_secs(50));
//! Server::builder("files", "1.0").receiving("timeout", timeout).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! The handler and the layers further in see a cancellation with [`Reason::TimedOut`], and a peer
//! that has the request is told. The layers further out get an error of that kind, and their call
//! is not cancelled.
//!
//! Notifications are never timed. Long-lived requests, elicitation and sampling, which wait for
//! events or for a person, are timed only if [named](Timeout::method). On a sending chain,
//! [`Limits::request_timeout`](mcp_extend::Limits::request_timeout) applies as well.

use std::{collections::HashMap, pin::pin, time::Duration};

use futures_util::FutureExt;
use mcp_extend::{
    Call, Error, Middleware, Next, Reason, Reply,
    method::{CreateMessage, Elicit},
};

/// The layer. See the [module](self).
#[derive(Debug, Clone)]
#[must_use]
pub struct Timeout {
    default: Duration,
    methods: HashMap<String, Duration>,
}

impl Timeout {
    /// Gives each request this long.
    pub fn new(limit: Duration) -> Self {
        Self { default: limit, methods: HashMap::new() }
    }

    /// Gives one method a limit of its own.
    pub fn method(mut self, method: impl Into<String>, limit: Duration) -> Self {
        self.methods.insert(method.into(), limit);
        self
    }

    fn limit(&self, call: &Call) -> Option<Duration> {
        let waits = call.is_long_lived() || call.is::<Elicit>() || call.is::<CreateMessage>();
        let limit = self.methods.get(call.method()).copied().or((!waits).then_some(self.default));
        limit.filter(|_| !call.is_notification())
    }
}

impl Middleware for Timeout {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        let Some(limit) = self.limit(&call) else { return next.run(call).await };
        let attempt = call.cancellation().child();
        call.set_cancellation(attempt.clone());
        let mut rest = pin!(next.run(call));
        tokio::time::timeout(limit, &mut rest).await.unwrap_or_else(|_| {
            attempt.cancel(Reason::TimedOut);
            // As for any cancelled call: one more poll, for a handler that waits for the reason.
            let _ = rest.now_or_never();
            Err(Reason::TimedOut.into())
        })
    }
}
