//! The ends of the sending chains: the wire, and the wait for an answer.

use std::sync::{Arc, atomic::Ordering};

use rmcp::model::RequestId;

use super::outbound;
use crate::{
    base::{Cancellation, Error, Payload, Reason, key, task},
    call::{
        Attempt, Call, Contract, Direction, Outbox, ReceivedRequest, Reply,
        handler::{Handled, fail},
    },
    engine::{Connection, Sink},
    protocol::{core, method::Cancelled},
};

/// The end of the sending chain for a request.
pub(crate) fn request(contract: &Contract, mut call: Call) -> Handled {
    if call.context.inner.peer.leave_mount() {
        return Box::pin(call.endpoint().clone().run(Direction::Sending, call));
    }
    match (outbound::check_request(contract, &mut call), call.exchange().connection.clone()) {
        (Ok(()), Some(connection)) => connection.request(call),
        (Ok(()), None) => fail(Reason::Disconnected.into()),
        (Err(error), _) => fail(error),
    }
}

/// The end of the sending chain for a notification.
pub(crate) fn notification(contract: &Contract, mut call: Call) -> Handled {
    if let Some(mount) = call.context.inner.peer.mount.take() {
        let message = call.context.inner.message;
        return Box::pin(async move { mount.outer.send(message).await.map(|()| Reply::empty()) });
    }
    let is_wanted = outbound::check_notification(contract, &mut call);
    Box::pin(async move {
        if is_wanted? && !write_to_response(&call, None).await {
            let connection = call.exchange().connection.clone().ok_or(Reason::Disconnected)?;
            connection.notify(&call).await?;
        }
        // The sender may block next, and must not keep the writer from running.
        task::hand_off().await;
        Ok(Reply::empty())
    })
}

pub(super) async fn await_answer(connection: Arc<Connection>, call: Call) -> Result<Reply, Error> {
    let request =
        call.exchange().sent().ok_or_else(|| Error::internal("only a request has an answer"))?;
    let id = match request.is_id_used.swap(true, Ordering::Relaxed) {
        true => connection.state.next_request_id(),
        false => request.id.clone(),
    };
    let attempt = Arc::new(Attempt::new(id, call.peer().clone()));
    let mut answer =
        connection.pending.insert(&attempt, call.meta()[&*key::PROGRESS_TOKEN].to_id())?;
    let _abandon = AbandonOnDrop { connection: &connection, id: &attempt.id, call: &call };

    let limits = &connection.endpoint.limits;
    let asks_a_person = core::input_capability(call.method()).is_some();
    let timeout = if asks_a_person { limits.input_timeout } else { limits.request_timeout };
    let outcome = tokio::select! {
        biased;
        outcome = transmit(&connection, &call, &attempt) => match connection.pending.remove(&attempt.id) {
            Some(_entry) => {
                // Closed first, so that dropping the entry does not wake this task in vain.
                answer.close();
                outcome
            }
            // Whoever took the request out of the table gives it its outcome.
            None => (&mut answer).await.map_or(outcome, |delivered| delivered.outcome),
        },
        delivered = &mut answer => delivered.map_or_else(|_| Err(Reason::Disconnected.into()), |it| it.outcome),
        () = connection.input_waits.timeout(timeout, limits.input_timeout), if request.has_default_timeout => {
            attempt.fail(Reason::TimedOut.into(), Reason::TimedOut);
            Err(Reason::TimedOut.into())
        }
    };
    outcome.map(Reply::trusted)
}

/// Cancels a request whose answer is no longer awaited.
struct AbandonOnDrop<'a> {
    connection: &'a Connection,
    id: &'a RequestId,
    call: &'a Call,
}

impl Drop for AbandonOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(entry) = self.connection.pending.remove(self.id) {
            let reason = self.call.cancellation().reason().unwrap_or(Reason::Cancelled);
            self.connection.cancel_at_peer(&entry, reason);
        }
    }
}

/// Sends a request. It ends with the outcome, unless the connection's reader is to bring that.
async fn transmit(
    connection: &Arc<Connection>,
    call: &Call,
    attempt: &Arc<Attempt>,
) -> Result<Payload, Error> {
    match &connection.sink {
        Sink::Stream(outbox) => {
            if !write_to_response(call, Some(&attempt.id)).await {
                write(outbox, &connection.state.closed, call, Some(&attempt.id)).await?;
            }
            std::future::pending().await
        }
        Sink::Post(post) => post.request(connection, call, attempt).await,
    }
}

/// Writes to the HTTP response of the related request, and tells whether there still was one.
async fn write_to_response(call: &Call, id: Option<&RequestId>) -> bool {
    // A client that has cancelled a request no longer reads its response, but must still learn that
    // what we asked on the request's behalf is cancelled too.
    let stream = call
        .exchange()
        .stream()
        .filter(|(request, _)| request.cancellation.reason().is_none() || !call.is::<Cancelled>());
    match stream {
        Some((request, ReceivedRequest { outbox: Some(outbox), .. })) => {
            write(outbox, &request.cancellation, call, id).await.is_ok()
        }
        _ => false,
    }
}

/// `owner` ends the request or connection that `outbox` belongs to.
pub(super) async fn write(
    outbox: &Arc<Outbox>,
    owner: &Cancellation,
    call: &Call,
    id: Option<&RequestId>,
) -> Result<(), Error> {
    let exchange = call.exchange();
    let may_follow = || {
        exchange.endpoint.side.may_initiate(call.revision())
            || exchange.stream().map_or(call.message().is_carried, |(request, _)| request.is_open())
    };
    outbox.send_message(id, call, owner, may_follow).await
}
