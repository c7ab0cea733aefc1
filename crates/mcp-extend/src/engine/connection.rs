//! A byte stream, a handshake session, or a client's HTTP endpoint: whatever has ids to correlate.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use rmcp::model::RequestId;
use tokio::{
    runtime::Handle,
    time::{sleep, timeout},
};

use super::{
    input_wait::InputWaits,
    pending::{Delivery, Entry, Outcome, Pending, Stage},
    queue::{Job, Queue},
    running::Running,
    send,
};
use crate::{
    base::{Cancellation, Error, Machine, Payload, Reason, Tenant, code, task},
    call::{Attempt, Call, Channel, ConnectionState, Endpoint, Origin, Outbox, Reply},
    engine::{Admitted, Answered, Received, Sink, Source, receive},
    protocol::{
        Message, Notification, Revision, core,
        frame::{Frame, Outbound},
        method::{Cancelled, Initialize},
        misprint::Misprints,
    },
};

/// A server that logs a response before it sends it does both within this time.
const MISPRINT_GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Connection {
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) state: ConnectionState,
    pub(crate) sink: Sink,
    pub(crate) input_waits: InputWaits,
    pub(super) pending: Pending,
    pub(super) running: Running,
    pub(super) queue: Arc<Queue>,
}

impl Connection {
    pub(crate) fn new(endpoint: &Arc<Endpoint>, sink: Sink) -> Arc<Self> {
        Arc::new(Self {
            endpoint: endpoint.clone(),
            state: ConnectionState::new(),
            sink,
            input_waits: InputWaits::default(),
            pending: Pending::default(),
            running: Running::default(),
            queue: Arc::default(),
        })
    }

    pub(crate) fn source(self: &Arc<Self>, origin: Origin) -> Source<'_> {
        Source::new(&self.endpoint, Some(self), origin)
    }

    /// Takes in a frame, and sends what the peer is owed for it on this connection. It returns when
    /// the next frame may be read.
    pub(crate) async fn serve(self: &Arc<Self>, source: Source<'_>, frame: Frame, size: usize) {
        if let (Frame::Request(id, message), false) = (&frame, self.peer_may_initiate()) {
            let (method, revision) = (message.method(), Revision::LATEST);
            let error =
                Error::invalid_request(format!("On {revision} a server sends no `{method}`"));
            return Box::pin(self.clone().refuse(Some(id.clone()), error)).await;
        }
        let (connection, is_on_response) = (self.clone(), source.response_to.is_some());
        match receive(source, frame, size).await {
            Received::Nothing => {}
            // How the next frame is read depends on its outcome.
            Received::Request(request) if request.call.is::<Initialize>() => {
                Box::pin(connection.answer(request)).await;
            }
            // It must be passed on before the messages that follow it on its stream.
            Received::Request(request) if is_on_response && self.endpoint.relays() => {
                task::start_now(connection.answer(request));
            }
            Received::Request(request) => task::launch(connection.answer(request)),
            Received::Batch(batch) => task::launch(async move {
                if let Some(answers) = batch.run().await {
                    connection.respond(answers.response()).await;
                }
            }),
            Received::Refused(id, error) => Box::pin(connection.refuse(id, error)).await,
        }
    }

    fn peer_may_initiate(&self) -> bool {
        let peer = self.endpoint.side.other();
        // Most frames are settled by the side alone, without the lock.
        peer.may_initiate(Revision::LATEST)
            || self.state.peer().is_some_and(|agreed| peer.may_initiate(agreed.revision))
    }

    async fn answer(self: Arc<Self>, request: Admitted) {
        let waiting =
            core::input_capability(request.call.method()).map(|_| self.input_waits.begin());
        let mut answered = request.run().await;
        drop(waiting);
        let Some(outbox) = self.outbox() else {
            if answered.finish(|_| {}).is_some() {
                Box::pin(self.respond(answered.response())).await;
            }
            return;
        };
        if !outbox.has_room() {
            Box::pin(self.wait_for_room(outbox, &mut answered)).await;
        }
        answered.finish(|answered| outbox.push(answered.response()));
    }

    /// An answer that waits keeps its slot, which bounds how many do. A peer that does not read loses
    /// the slot after a while, and a large answer too if others need its memory.
    async fn wait_for_room(&self, outbox: &Outbox, answered: &mut Answered) {
        let cancellation = answered.exchange.cancellation.clone();
        let stalled = async {
            sleep(self.endpoint.limits.stall_timeout).await;
            answered.slot = None;
            std::future::pending().await
        };
        let room = cancellation.run(outbox.room());
        let waited = tokio::select! {
            biased;
            waited = room => waited,
            never = stalled => never,
        };
        if let Err(reason @ Reason::Displaced) = waited {
            answered.answer = Err(Error::from(reason).into_wire());
        }
    }

    async fn refuse(self: Arc<Self>, id: Option<RequestId>, error: Error) {
        let is_owed = match id {
            // A relay may have sent its first request to a handshake server, which waits for this answer.
            Some(_) => self.peer_may_initiate() || self.endpoint.relays(),
            None => self.endpoint.side.answers_without_id(),
        };
        if !is_owed && error.code() == code::PARSE_ERROR {
            return tracing::warn!(
                cause = %error.message(),
                "ignored output that is not JSON. On stdio a server must print nothing else to its standard output"
            );
        } else if !is_owed {
            return tracing::warn!(?error, "ignored a message");
        }
        let (connection, answer) = (self.clone(), Err(error.into_wire()));
        let revision = self.state.peer().map(|peer| peer.revision);
        let work = async move {
            connection.respond(Outbound::response(id.as_ref(), &answer, revision)).await
        };
        if self.outbox().is_some_and(|outbox| outbox.has_room()) {
            return work.await;
        }
        // If the readers of both sides waited for room to write, neither would ever get it.
        let job = Job::new(
            Box::pin(work),
            self.state.closed.child(),
            Tenant::new(None, Machine::default(), Some(self.state.id)),
        );
        self.queue.push(job, &self).await;
    }

    async fn respond(&self, response: Outbound<'_>) {
        let sent = match &self.sink {
            Sink::Stream(outbox) => outbox.send(response).await,
            Sink::Post(post) => post.respond(self, response).await,
        };
        if let Err(error) = sent {
            tracing::debug!(?error, "a response was not delivered");
        }
    }

    /// Gives one of our requests its outcome, after the messages that came before it.
    pub(super) fn take_answer(self: &Arc<Self>, id: &RequestId, outcome: Outcome) {
        match self.pending.answer(id) {
            Some(Delivery::Now(entry)) => entry.deliver(outcome, &self.queue),
            Some(Delivery::AfterItsMessages(own_queue)) => {
                let (connection, id) = (self.clone(), id.clone());
                own_queue.as_ref().unwrap_or(&self.queue).mark(Some(id.clone()), move || {
                    if let Some(entry) = connection.pending.remove(&id) {
                        entry.deliver(outcome, &connection.queue);
                    }
                });
            }
            None => {}
        }
    }

    /// If a line that is no message ends a [misprinted](crate::protocol::misprint) response, its
    /// request fails, unless a proper one follows.
    pub(crate) fn take_stray_line(self: &Arc<Self>, line: &[u8], misprints: &mut Misprints) {
        let Some(id) = misprints.read(line, |id| self.pending.contains(id)) else { return };
        let connection = self.clone();
        tokio::spawn(async move {
            sleep(MISPRINT_GRACE).await;
            let cause = "the server's response is not one JSON object on a line of its own";
            connection.take_answer(&id, Err(Error::invalid(cause)));
        });
    }

    pub(super) fn take_cancellation(self: &Arc<Self>, id: &RequestId, notice: &Payload) {
        match self.peer_may_initiate() {
            true => self.running.withdraw(id, notice),
            // The id can only be ours: this is how a server may end a listen stream.
            false => {
                self.take_answer(id, Err(Error::from(Reason::Cancelled).with_data(notice.clone())))
            }
        }
    }

    /// Tells the peer that nobody waits for a request any more.
    pub(super) fn cancel_at_peer(&self, entry: &Entry, reason: Reason) {
        let Attempt { id, sender, .. } = &*entry.attempt;
        // On stateless HTTP, closing the response is the cancellation.
        let is_implied = self.outbox().is_none() && !sender.revision().has_handshake();
        if entry.stage == Stage::Answered || is_implied || core::is_opening(&sender.exchange.method)
        {
            return;
        }
        let cause = sender.exchange.sent().and_then(|request| request.cause.as_ref());
        let reason = cause.and_then(Cancellation::reason).unwrap_or(reason);
        let params = match cause.and_then(Cancellation::notice) {
            Some(notice) => notice.clone().with("requestId", id),
            None => Payload::object().with("requestId", id).with("reason", reason.to_string()),
        };
        let sender = sender.clone();
        self.state.deferred.spawn(async move {
            if let Err(error) = sender.send(Message::raw(Cancelled::METHOD, params)).await {
                tracing::debug!(?error, "a cancellation was not delivered");
            }
        });
    }

    /// Has our requests fail at once, since the peer has no way to answer them.
    #[cfg(feature = "http-server")]
    pub(crate) fn expect_no_answers(&self) {
        self.pending.close();
    }

    #[cfg(feature = "http-server")]
    pub(crate) fn has_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Nothing more will arrive. Fails our requests, lets what has arrived be handled for at most the
    /// grace, and closes. With `finish_requests`, that includes the peer's requests.
    pub(crate) async fn drain(self: &Arc<Self>, reason: Reason, finish_requests: bool) {
        self.state.closing.cancel(reason);
        for id in self.pending.close() {
            self.take_answer(&id, Err(Reason::Disconnected.into()));
        }
        let finished = async {
            self.caught_up().await;
            if finish_requests {
                self.running.emptied().await;
            }
        };
        // The queue is not cancelled while an in-order request needs the messages before its answer.
        if timeout(self.endpoint.limits.shutdown_grace, finished).await.is_err()
            && !self.pending.has_any_in_order()
        {
            tracing::warn!("a connection has ended, and what was still running on it is cancelled");
            self.queue.cancel(reason, |request| self.pending.contains(&request.id));
        }
        self.close(reason);
    }
}

impl Channel for Connection {
    fn state(&self) -> &ConnectionState {
        &self.state
    }

    fn outbox(&self) -> Option<&Arc<Outbox>> {
        match &self.sink {
            Sink::Stream(outbox) => Some(outbox),
            Sink::Post(_) => None,
        }
    }

    fn request(self: Arc<Self>, call: Call) -> BoxFuture<'static, Result<Reply, Error>> {
        Box::pin(send::await_answer(self, call))
    }

    fn notify(self: Arc<Self>, call: &Call) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            match &self.sink {
                Sink::Stream(outbox) => send::write(outbox, &self.state.closed, call, None).await,
                Sink::Post(post) => post.notify(&self, call).await,
            }
        })
    }

    fn fail(&self, id: &RequestId, error: Error, reason: Reason) {
        if let Some(entry) = self.pending.remove(id) {
            self.cancel_at_peer(&entry, reason);
            entry.deliver(Err(error), &self.queue);
        }
    }

    fn remember(&self, request: Message) {
        if let Sink::Post(post) = &self.sink {
            post.remember(request);
        }
    }

    fn leave_unanswered(&self, id: &RequestId, notice: &Payload) {
        self.running.withdraw(id, notice);
    }

    fn caught_up(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.queue.caught_up(self.endpoint.limits.stall_timeout))
    }

    fn has_moved_past(&self, count: u64) -> bool {
        self.queue.has_moved_past(count)
    }

    fn close(&self, reason: Reason) {
        self.state.closing.cancel(reason);
        for id in self.pending.close() {
            self.fail(&id, Reason::Disconnected.into(), reason);
        }
        self.state.closed.cancel(reason);
        let cut_short = self.running.cancel_all(reason);
        let Some(outbox) = self.outbox().cloned() else { return };
        for request in cut_short {
            let answer = Err(Error::from(reason).into_wire());
            let _ = outbox.push(Outbound::Response(request.id(), &answer));
        }
        let (Some(sent), Ok(runtime)) = (self.state.deferred.finished(), Handle::try_current())
        else {
            return outbox.close();
        };
        let grace = self.endpoint.limits.shutdown_grace;
        runtime.spawn(async move {
            let _ = timeout(grace, sent).await;
            outbox.close();
        });
    }
}
