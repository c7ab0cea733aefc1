//! What several layers share.

pub(crate) mod case;
pub(crate) mod changes;
pub(crate) mod escape;
pub(crate) mod failure;
#[cfg(any(feature = "cache", feature = "pins", feature = "validate"))]
pub(crate) mod fingerprint;
pub(crate) mod heavy;
pub(crate) mod json;
pub(crate) mod notes;
pub(crate) mod observe;
#[cfg(any(feature = "metrics", feature = "trace"))]
pub(crate) mod otel;
pub(crate) mod readable;
pub(crate) mod redaction;

use std::sync::{Mutex, MutexGuard, PoisonError};

use mcp_extend::{
    Context, Payload, Reply,
    method::{Discover, Initialize, Ping},
};

/// Whether the call was made in the course of another, which the limits have counted already.
pub(crate) fn is_nested(cx: &Context) -> bool {
    cx.is_subrequest() || (cx.is_outgoing() && cx.related().is_some())
}

/// Whether the message only keeps the connection going, or expects no answer.
pub(crate) fn is_upkeep(cx: &Context) -> bool {
    cx.is_notification() || cx.is::<Ping>() || cx.is::<Discover>() || cx.is::<Initialize>()
}

/// Whether the call may be made to wait for a slot without stalling a stream or deadlocking.
pub(crate) fn is_ordinary(cx: &Context) -> bool {
    !(is_upkeep(cx) || is_nested(cx) || cx.is_long_lived())
}

/// Whether the request answers an `input_required` result.
pub(crate) fn is_input_round(cx: &Context) -> bool {
    ["inputResponses", "requestState"].iter().any(|key| cx.params().get(key).is_some())
}

/// A failed tool call, as a model reads it.
pub(crate) fn tool_error(text: String) -> Reply {
    let block = Payload::object().with("type", "text").with("text", text);
    Payload::object().with("content", vec![block]).with("isError", true).into()
}

/// Our tables are whole between any two statements, so a panic elsewhere leaves them usable.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
