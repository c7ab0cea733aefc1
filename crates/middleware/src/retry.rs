//! Repeats a request that failed for a passing reason, if it is safe to repeat.
//!
//! It suits a client's sending chain, and the receiving chain of a proxy. Put a timeout inside it
//! to limit each attempt.
//!
//! ```
//! use mcp_extend::Client;
//! use mcp_extend_middleware::retry::Retry;
//!
//! Client::builder("host", "1.0").sending("retry", Retry::new().attempts(5).tool("search")).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! **Safe to repeat** are the four lists, `resources/read`, `prompts/get`, `completion/complete`,
//! `ping`, and the tools and methods that you name. A tool's own `idempotentHint` is the server's
//! claim, and counts for nothing here. A request that carries input or request state is never
//! repeated, nor one that has streamed a message, which its caller would get twice.
//!
//! **A passing reason** is a transport failure, HTTP 408, 429, 502, 503 or 504, a lost connection, a
//! timeout further in, or [`code::OVERLOADED`]. Any other answer from the peer is final. An error's
//! `data.retryAfterMs` is waited for, or returned if it is past the longest delay.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use mcp_extend::{
    Call, Error, ErrorKind, Kind, Middleware, Next, Reason, Reply, Request, code,
    method::{CallTool, Complete, GetPrompt, Ping, ReadResource},
};

use crate::common::is_input_round;

/// The layer. See the [module](self).
#[derive(Debug, Clone)]
#[must_use]
pub struct Retry {
    attempts: usize,
    first_delay: Duration,
    longest_delay: Duration,
    methods: HashSet<String>,
    tools: HashSet<String>,
}

impl Retry {
    /// Makes up to three attempts.
    pub fn new() -> Self {
        let reads = [ReadResource::METHOD, GetPrompt::METHOD, Complete::METHOD, Ping::METHOD];
        let lists = Kind::all().map(Kind::list_method);
        Self {
            attempts: 3,
            first_delay: Duration::from_millis(100),
            longest_delay: Duration::from_secs(5),
            methods: reads.into_iter().chain(lists).map(String::from).collect(),
            tools: HashSet::new(),
        }
    }

    /// How many attempts to make, the first included. The default is 3.
    pub fn attempts(mut self, attempts: usize) -> Self {
        self.attempts = attempts;
        self
    }

    /// The first delay, which doubles each time and has jitter added, and the longest. The defaults
    /// are 100 ms and 5 s.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        (self.first_delay, self.longest_delay) = (first, longest);
        self
    }

    /// Declares that a tool is safe to run twice.
    pub fn tool(mut self, name: impl Into<String>) -> Self {
        self.tools.insert(name.into());
        self
    }

    /// Declares that a method is safe to run twice. `tools/call` says so of every tool.
    pub fn method(mut self, method: impl Into<String>) -> Self {
        self.methods.insert(method.into());
        self
    }

    fn is_safe(&self, call: &Call) -> bool {
        let tool = call.is::<CallTool>().then(|| call.params()["name"].as_str()).flatten();
        let is_named = self.methods.contains(call.method())
            || tool.is_some_and(|tool| self.tools.contains(&*tool));
        is_named && !call.is_notification() && !is_input_round(call)
    }

    /// The least wait before another attempt, if one is worth making.
    fn least_wait(&self, error: &Error) -> Option<Duration> {
        let is_passing = match error.kind() {
            ErrorKind::Transport => error
                .http_status()
                .is_none_or(|status| matches!(status.as_u16(), 408 | 429 | 502..=504)),
            ErrorKind::Cancelled(reason) => {
                matches!(reason, Reason::TimedOut | Reason::Disconnected)
            }
            _ => error.code() == code::OVERLOADED,
        };
        let asked = error.data().and_then(|data| data["retryAfterMs"].as_i64()?.try_into().ok());
        let wait = Duration::from_millis(asked.unwrap_or(0));
        (is_passing && wait <= self.longest_delay).then_some(wait)
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self::new()
    }
}

impl Middleware for Retry {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        if !self.is_safe(&call) {
            return next.run(call).await;
        }
        let streamed = Arc::new(AtomicBool::new(false));
        let noted = streamed.clone();
        call.on_message(move |message, stream| {
            noted.store(true, Ordering::Relaxed);
            async move { stream.send(message).await }
        });
        let delays = ExponentialBuilder::new()
            .with_min_delay(self.first_delay)
            .with_max_delay(self.longest_delay)
            .with_max_times(self.attempts.saturating_sub(1))
            .with_jitter();
        let mut delays = delays.build();
        loop {
            let error = match next.clone().run(call.clone()).await {
                Err(error) if !streamed.load(Ordering::Relaxed) => error,
                outcome => return outcome,
            };
            let is_wanted = call.cancellation().reason().is_none();
            let Some((least, delay)) =
                self.least_wait(&error).filter(|_| is_wanted).zip(delays.next())
            else {
                return Err(error);
            };
            let delay = delay.clamp(least, self.longest_delay);
            tracing::debug!(method = ?call.method(), ?delay, "a request will be repeated");
            call.cancellation().run(tokio::time::sleep(delay)).await?;
        }
    }
}
