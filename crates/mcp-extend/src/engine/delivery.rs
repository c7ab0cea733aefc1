//! The way of a received notification: the chain, its request's hooks, and all who want it.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use tokio::time::timeout;

use crate::{
    base::{Error, Reason, code},
    call::{
        Attempt, Call, Context, Direction, ExchangeKind, Reply, forward, in_notification_handler,
    },
    protocol::Message,
};

/// Runs a notification through the receiving chain.
pub(super) async fn run_chain(call: Call) {
    let exchange = call.exchange().clone();
    let chain = exchange.endpoint.run_notification(Direction::Receiving, call);
    if let Err(error) = in_notification_handler(chain).await {
        tracing::warn!(method = &*exchange.method, ?error, "a notification failed");
    }
}

/// The end of the receiving chain. A message of one of our requests has that request's hooks to pass.
pub(crate) async fn finish(cx: Context) -> Result<Reply, Error> {
    match request_of(&cx).filter(|request| request.sender.hooks.is_some()).cloned() {
        Some(request) => {
            let message = cx.message().clone();
            let hooks = forward(&request.sender, message, move |message| {
                Box::pin(deliver(cx.with_message(message)))
            });
            if let Err(error) = without_panic(hooks).await {
                request.fail(error, Reason::Cancelled);
            }
        }
        None => deliver(cx).await?,
    }
    Ok(Reply::empty())
}

/// The request of ours that a message belongs to. The outermost server deals with that.
fn request_of(cx: &Context) -> Option<&Arc<Attempt>> {
    match &cx.exchange().kind {
        ExchangeKind::ReceivedNotification { request, .. } if !cx.is_mounted() => request.as_ref(),
        _ => None,
    }
}

/// Gives a notification to all who want it. The failure of one does not concern the others.
async fn deliver(cx: Context) -> Result<(), Error> {
    let method = cx.method();
    let subscribers = cx.table().routes(method).subscribers.as_ref();
    for subscriber in subscribers.ok_or_else(|| Error::method_not_found(method))? {
        let outcome = without_panic(async { subscriber(cx.clone()).await }).await;
        if let Some(error) = outcome.err().filter(|error| error.code() != code::METHOD_NOT_FOUND) {
            tracing::warn!(method, ?error, "a notification handler failed");
        }
    }
    if let Some(request) = request_of(&cx).cloned() {
        give_to_caller(&request, cx.inner.message).await;
    }
    Ok(())
}

async fn without_panic<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(Error::internal("a handler or stream hook panicked")))
}

/// Hands a message to the caller that streams its request. On a byte stream others wait behind it,
/// so a caller that stays stuck has its request failed.
async fn give_to_caller(request: &Attempt, message: Message) {
    let exchange = &request.sender.exchange;
    let Some(consumer) = exchange.sent().and_then(|it| it.consumer.as_ref()) else { return };
    let is_shared = exchange.connection.as_ref().is_some_and(|it| it.outbox().is_some());
    if request.has_failed() {
        return;
    }
    if !is_shared || consumer.capacity() > 0 {
        let _ = consumer.send(message).await;
    } else if Box::pin(timeout(exchange.endpoint.limits.stall_timeout, consumer.send(message)))
        .await
        .is_err()
    {
        request.fail(Reason::Stalled.into(), Reason::Stalled);
    }
}
