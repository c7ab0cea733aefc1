//! What the layers that only watch say about a call.

use std::borrow::Cow;

use mcp_extend::{
    Call, Cancellation, Context, Error, ErrorKind, Kind, Next, Reason, Reply,
    method::{CallTool, GetPrompt},
};

use super::redaction::Redaction;

pub(crate) type Outcome<'a> = Result<&'a Reply, &'a Error>;

/// Runs the rest of the chain and reports its end once, also where the future is dropped.
pub(crate) async fn run(
    call: Call,
    next: Next,
    report: impl FnOnce(Outcome<'_>),
) -> Result<Reply, Error> {
    let cancellation = call.cancellation().clone();
    watch(next.run(call), cancellation, report).await
}

/// [`run`] for any work on behalf of the call that has this cancellation.
pub(crate) async fn watch(
    work: impl Future<Output = Result<Reply, Error>>,
    cancellation: Cancellation,
    report: impl FnOnce(Outcome<'_>),
) -> Result<Reply, Error> {
    let mut pending = Pending { report: Some(report), cancellation };
    let outcome = work.await;
    if let Some(report) = pending.report.take() {
        report(outcome.as_ref());
    }
    outcome
}

struct Pending<F: FnOnce(Outcome<'_>)> {
    report: Option<F>,
    cancellation: Cancellation,
}

impl<F: FnOnce(Outcome<'_>)> Drop for Pending<F> {
    fn drop(&mut self) {
        if let Some(report) = self.report.take() {
            report(Err(&self.cancellation.reason().unwrap_or(Reason::Cancelled).into()));
        }
    }
}

/// The JSON-RPC code of an error that has one of its own.
pub(crate) fn rpc_code(error: &Error) -> Option<i32> {
    matches!(error.kind(), ErrorKind::Rpc | ErrorKind::Peer).then(|| error.code())
}

/// The class of a failure: its JSON-RPC code, or a word.
pub(crate) fn failure(outcome: Outcome<'_>) -> Option<Cow<'static, str>> {
    let error = match outcome {
        Ok(reply) => {
            return (reply["isError"].as_bool() == Some(true)).then(|| "tool_error".into());
        }
        Err(error) => error,
    };
    let word = match error.kind() {
        ErrorKind::Cancelled(Reason::TimedOut) => "timeout",
        ErrorKind::Cancelled(Reason::Disconnected) => "disconnected",
        ErrorKind::Cancelled(Reason::Shutdown) => "shutdown",
        ErrorKind::Cancelled(Reason::Stalled) => "stalled",
        ErrorKind::Cancelled(_) => "cancelled",
        ErrorKind::Transport => "transport",
        ErrorKind::Unauthorized => "unauthorized",
        ErrorKind::NotAllowed => "not_allowed",
        ErrorKind::Invalid => "invalid",
        _ => "internal",
    };
    Some(rpc_code(error).map_or(word.into(), |code| code.to_string().into()))
}

/// A call's method, as a log shows it.
pub(crate) fn method(cx: &Context) -> String {
    if cx.is_core() { cx.method().to_owned() } else { Redaction::of(cx).name(cx.method()) }
}

/// A request's id, as a log shows it.
pub(crate) fn id(cx: &Context) -> Option<String> {
    Some(Redaction::of(cx).name(&cx.id()?.to_string()))
}

/// The tool, prompt or resource that a call is about.
pub(crate) fn subject(cx: &Context) -> Option<(Kind, String)> {
    let redaction = Redaction::of(cx);
    let named = |kind| Some((kind, redaction.name(&cx.params()["name"].as_str()?)));
    if cx.is::<CallTool>() {
        named(Kind::Tool)
    } else if cx.is::<GetPrompt>() {
        named(Kind::Prompt)
    } else {
        Some((Kind::Resource, redaction.text(&without_secrets(&cx.params()["uri"].as_str()?))))
    }
}

/// Leaves out the parts of a URI where credentials and content travel.
fn without_secrets(uri: &str) -> Cow<'_, str> {
    let end: &[char] = if uri.starts_with("data:") { &[','] } else { &['?', '#'] };
    let uri = uri.split(end).next().unwrap_or_default();
    let Some((scheme, rest)) = uri.split_once("://") else { return uri.into() };
    let authority = rest.split('/').next().unwrap_or_default();
    authority.rfind('@').map_or(uri.into(), |at| format!("{scheme}://{}", &rest[at + 1..]).into())
}

/// Bounds a name that the peer chose.
pub(crate) fn clip(text: &str) -> String {
    const MOST: usize = 1024;
    match text.len() {
        ..=MOST => text.to_owned(),
        _ => format!("{}…", &text[..text.floor_char_boundary(MOST)]),
    }
}
