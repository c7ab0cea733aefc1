//! A plain [`tracing`] span for each message, so that every log line names its call.
//!
//! It suits both chains of both roles, as the first layer. It needs no OpenTelemetry, and changes
//! nothing in a message.
//!
//! ```
//! use mcp_extend::Server;
//! use mcp_extend_middleware::spans::Spans;
//!
//! // Install a subscriber, such as `tracing_subscriber::fmt().with_writer(std::io::stderr).init()`.
//! Server::builder("files", "1.0").receiving("spans", Spans::new()).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! The span is called `mcp`, has the level `INFO`, and is entered while the rest of the chain runs.
//! A `DEBUG` event within it tells that the call has ended.
//!
//! | Field | Value |
//! | --- | --- |
//! | `direction` | `received`, `sent`, or `internal` for a subrequest |
//! | `method`, `id` | The message's own. A notification has no `id`. |
//! | `tool`, `prompt`, `resource` | What the call is about. A URI has no query or credentials. |
//! | `caller` | Who was authenticated |
//! | `error` | On failure: the JSON-RPC code, or a word such as `timeout` or `tool_error` |
//!
//! Arguments, results and errors' messages are never recorded.

use mcp_extend::{Call, Error, Kind, Middleware, Next, Reply};
use tracing::{Instrument, Span, field};

use crate::common::{failure::Failures, observe};

/// The layer. See the [module](self).
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Spans;

impl Spans {
    /// Reports to whichever subscriber is current at each call.
    pub fn new() -> Self {
        Self
    }
}

impl Middleware for Spans {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        let span = span_of(&call);
        if span.is_disabled() {
            return next.run(call).await;
        }
        let failures = Failures::of(&call);
        let ended = observe::run(call, next, |outcome| {
            span.record("error", failures.class(outcome).as_deref());
            tracing::debug!(parent: &span, "the call ended");
        });
        ended.instrument(span.clone()).await
    }
}

fn span_of(call: &Call) -> Span {
    let direction = match (call.is_subrequest(), call.is_outgoing()) {
        (true, _) => "internal",
        (false, true) => "sent",
        (false, false) => "received",
    };
    let subject = |wanted| Some(observe::subject(call).filter(|(kind, _)| *kind == wanted)?.1);
    tracing::info_span!(
        "mcp",
        direction,
        method = observe::method(call),
        id = observe::id(call),
        tool = subject(Kind::Tool),
        prompt = subject(Kind::Prompt),
        resource = subject(Kind::Resource),
        caller = call.caller().map(|caller| caller.id()),
        error = field::Empty,
    )
}
