//! The way of a received notification: the chain, its request's hooks, and all who want it.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use super::{Direction, Exchange, Target, Tie};
use crate::{
    Call, Context, Error, Message, Reason, Reply,
    method::Initialized,
    middleware::{Sink, forward},
    protocol::{Side, core},
    provider::is_declined,
    server,
};

/// Runs a notification through the receiving chain.
pub(crate) async fn notified(call: Call) {
    let exchange = call.exchange().clone();
    if let Err(error) = exchange.endpoint.run_notification(Direction::Receiving, call).await {
        tracing::warn!(method = ?exchange.method, ?error, "a notification failed");
    }
}

/// A notification that has no connection to wait in takes a slot, as a request does.
#[cfg(feature = "http-server")]
pub(crate) fn admit_notification(call: Call) -> Result<impl Future<Output = ()>, Error> {
    let slot = super::lifecycle::Slot::take(&call.exchange().endpoint, false)?;
    Ok(async move {
        let _ = call.cancellation().clone().run(notified(call)).await;
        drop(slot);
    })
}

/// A notification of one of our requests has that request's hooks still to pass.
pub(super) async fn arrive(cx: Context) -> Result<(), Error> {
    let Some(tie) = cx.0.tie.clone().filter(|tie| tie.hooks.is_some()) else {
        return deliver(cx).await;
    };
    let hooks = forward(tie.hooks.clone(), Sink::Caller(cx.clone()), cx.0.message);
    if let Err(error) = without_panic(hooks).await {
        tie.fail(error, Reason::Cancelled);
    }
    Ok(())
}

/// Gives a notification to all who want it. The failure of one does not concern the others.
pub(crate) async fn deliver(mut cx: Context) -> Result<(), Error> {
    let tie = cx.0.tie.take();
    let endpoint = cx.endpoint().clone();
    let table = endpoint.table(cx.revision());
    let contract = table.routes(cx.method()).contract();
    let is_misplaced = |spec: &core::Spec| {
        spec.is_request() || !spec.is_sent_by(endpoint.side.other(), cx.revision())
    };
    if contract.core.is_some_and(is_misplaced)
        || !contract.rules.revisions.contains(cx.revision())
        || matches!(contract.target, Some(Target::Request(..)))
    {
        return Err(Error::method_not_found(cx.method()));
    }
    match (endpoint.side, &cx.exchange().connection) {
        (Side::Server, _) if cx.is::<Initialized>() => server::join_session(&cx),
        (Side::Client, Some(connection)) => connection.listeners.deliver(cx.message(), false),
        _ => {}
    }

    let (handler, providers) = match &contract.target {
        Some(Target::Notification(handler)) => (Some(handler), &[][..]),
        Some(Target::Provider(index)) => (None, &table.providers[*index..=*index]),
        _ => (None, &table.providers[..]),
    };
    for handler in contract.watchers.iter().chain(handler) {
        report(&cx, async { handler(cx.clone()).await }).await;
    }
    for mounted in providers {
        report(&cx, mounted.provider.serve(Call::new(cx.clone()))).await;
    }
    if let Some(tie) = tie {
        consume(&tie, cx.0.message).await;
    }
    Ok(())
}

async fn report(cx: &Context, handling: impl Future<Output = Result<Reply, Error>>) {
    if let Some(error) = without_panic(handling).await.err().filter(|error| !is_declined(error)) {
        tracing::warn!(method = ?cx.method(), ?error, "a notification handler failed");
    }
}

async fn without_panic<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(Error::internal("a handler or stream hook panicked")))
}

/// Hands a message to the caller that streams its request.
async fn consume(tie: &Tie, message: Message) {
    let Exchange { consumer, connection, endpoint, .. } = &*tie.exchange;
    let Some(consumer) = consumer.as_ref().filter(|_| !tie.is_settled()) else { return };
    let is_shared = connection.as_ref().is_some_and(|connection| connection.outbox().is_some());
    if !is_shared || consumer.capacity() > 0 {
        let _ = consumer.send(message).await;
    } else if Box::pin(tokio::time::timeout(endpoint.limits.stall_timeout, consumer.send(message)))
        .await
        .is_err()
    {
        tie.fail(Reason::Stalled.into(), Reason::Stalled);
    }
}
