//! Passes one request to the upstream, and its messages and its answer back.

use http::HeaderMap;

use super::{
    backend::Backend,
    connection::{failure, is_byte_stream},
    inbox::{Destination, relay},
};
use crate::{
    base::{Error, ErrorKind, Payload, Reason, key},
    call::{Context, Outgoing, Peer, Reply, Response},
    protocol::{
        Message, Notification,
        method::{Cancelled, Listen},
    },
};

impl Backend {
    /// Passes a request on as it is, between two peers of one era.
    pub(super) async fn carry(&self, upstream: &Peer, cx: &Context) -> Result<Reply, Error> {
        let request = upstream.request(cx.message().clone().carried());
        let request = request.capabilities(cx.peer().capabilities().clone());
        let forwarded = self.forward(upstream, request, cx, true);
        if !cx.is::<Listen>() {
            return forwarded.await.map(Reply::carried);
        }
        let outcome = tokio::select! {
            outcome = Box::pin(forwarded) => outcome,
            () = cx.closing() => return Ok(Reply::empty()),
        };
        if let Err(error) = &outcome
            && let (ErrorKind::Cancelled(Reason::Cancelled), Some(notice)) =
                (error.kind(), error.data())
        {
            Box::pin(tear_down(cx, notice)).await;
        }
        outcome.map(Reply::carried)
    }

    /// Sends `request` on behalf of `cx`. Dropping the future cancels it, with the caller's reason.
    pub(super) async fn forward(
        &self,
        upstream: &Peer,
        request: Outgoing<Payload>,
        cx: &Context,
        is_carried: bool,
    ) -> Result<Payload, Error> {
        let (request, token) = (on_behalf_of(request, cx), &cx.meta()[&*key::PROGRESS_TOKEN]);
        let is_private = self.inbox.is_private();
        let is_streamed = !token.is_null() || cx.is_long_lived();

        let outcome = if is_private || !is_byte_stream(upstream) {
            let destination = Destination::Caller { peer: cx.peer().clone(), is_carried };
            let in_flight = is_private.then(|| self.inbox.register(cx, destination.clone()));
            // With its own token, the caller also gets the progress that comes after the result.
            let keeps_token =
                is_carried && in_flight.as_ref().is_some_and(|it| it.has_unique_token());
            let request = request.progress(!token.is_null() && !keeps_token);
            request.in_order(is_private && !cx.is_subrequest()).extension(destination).await
        } else if is_streamed {
            let queue = self.inbox.backlog.queue(cx.limits().notification_buffer);
            let request =
                request.progress(!token.is_null()).extension(Destination::Queue(queue.sender()));
            let deliver = |message: Message| {
                relay(cx.peer(), if is_carried { message.carried() } else { message })
            };
            Box::pin(queue.deliver_during(request.into_future(), deliver)).await?
        } else {
            request.progress(false).await
        };
        if !is_private && is_byte_stream(upstream) {
            // A cache must have heard of the changes that came before the answer.
            upstream.caught_up().await;
        }
        if outcome.as_ref().map_or_else(|error| error.kind() == ErrorKind::Peer, |_| true) {
            self.note_answer();
        }
        outcome.map(Response::into_inner).map_err(failure)
    }
}

/// Ends a listen stream as the upstream has ended its own: with a cancellation, and no answer.
async fn tear_down(cx: &Context, notice: &Payload) {
    let Some(id) = cx.id() else { return };
    let notice = notice.clone().with("requestId", id);
    relay(cx.peer(), Message::raw(Cancelled::METHOD, notice.clone()).carried()).await;
    if let Some(connection) = &cx.exchange().connection {
        connection.leave_unanswered(id, &notice);
    }
}

pub(super) fn on_behalf_of(request: Outgoing<Payload>, cx: &Context) -> Outgoing<Payload> {
    let request = request.single_round().no_timeout().cancelled_like(cx.cancellation());
    match routing_headers(cx) {
        Some(headers) => request.extension(headers),
        None => request,
    }
}

/// The routing headers of a custom method. We cannot compute them, because only the two peers know
/// which params they mirror. No other header is passed on.
fn routing_headers(cx: &Context) -> Option<HeaderMap> {
    let given = &cx.http().filter(|_| !cx.is_core() && !cx.is_subrequest())?.headers;
    let is_routing = |name: &str| name == "mcp-name" || name.starts_with("mcp-param-");
    let routing = given.iter().filter(|(name, _)| is_routing(name.as_str()));
    Some(routing.map(|(name, value)| (name.clone(), value.clone())).collect())
}
