//! A byte stream, a handshake session, or a client's HTTP endpoint: whatever has ids to correlate.

use std::{
    collections::hash_map::Entry,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering},
    },
};

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use rmcp::model::RequestId;
use tokio::sync::{Notify, oneshot};

use super::{
    Endpoint, Link, Origin, Outbox, PeerInfo, Tie,
    batch::Batch,
    delivery,
    incoming::{Admitted, Arrival},
    lane::{Job, Lane},
    launcher::Launcher,
    lock,
    patience::Patience,
    pending::Pending,
};
use crate::{
    Cancellation, Error, Message, Payload, Reason, Revision, code,
    method::{Cancelled, Initialize},
    protocol::{
        Side, core,
        frame::{Frame, Outbound},
    },
    server::Listeners,
};

pub(crate) struct Connection {
    pub(crate) id: u64,
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) link: Link,
    /// On a server, set by a successful `initialize`. On a client, what is known so far.
    peer: Mutex<Option<Arc<PeerInfo>>>,
    /// The least severity that a handshake client wants.
    pub(crate) log_level: AtomicUsize,
    next_id: AtomicI64,
    pub(super) pending: Pending,
    pub(crate) patience: Patience,
    /// The peer's requests that we have not answered.
    running: Mutex<HashMap<RequestId, Cancellation>>,
    answered: Notify,
    launcher: Launcher,
    pub(super) lane: Arc<Lane>,
    /// A client's subscriptions in a handshake session, which has no listen streams.
    pub(crate) listeners: Listeners,
    /// Nothing more will arrive.
    pub(crate) closing: Cancellation,
    pub(crate) closed: Cancellation,
}

impl Connection {
    pub(crate) fn new(endpoint: &Arc<Endpoint>, link: Link) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            endpoint: endpoint.clone(),
            link,
            peer: Mutex::default(),
            log_level: AtomicUsize::new(0),
            next_id: AtomicI64::new(1),
            pending: Pending::default(),
            patience: Patience::default(),
            running: Mutex::default(),
            answered: Notify::new(),
            launcher: Launcher::default(),
            lane: Arc::default(),
            listeners: Listeners::default(),
            closing: Cancellation::new(),
            closed: Cancellation::new(),
        })
    }

    pub(crate) fn peer(&self) -> Option<Arc<PeerInfo>> {
        lock(&self.peer).clone()
    }

    pub(crate) fn set_peer(&self, peer: Arc<PeerInfo>) {
        *lock(&self.peer) = Some(peer);
    }

    pub(super) fn next_id(&self) -> RequestId {
        RequestId::Number(self.next_id.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn has_running(&self) -> bool {
        !lock(&self.running).is_empty()
    }

    pub(crate) fn outbox(&self) -> Option<&Arc<Outbox>> {
        match &self.link {
            Link::Stream(outbox) => Some(outbox),
            Link::Http(_) => None,
        }
    }

    /// Takes in a message of `bytes` bytes. It returns when the next one may be read.
    pub(crate) async fn receive(self: &Arc<Self>, frame: Frame, bytes: usize, origin: &Origin) {
        let arrival = || Arrival {
            endpoint: &self.endpoint,
            connection: Some(self),
            origin: origin.clone(),
            outbox: None,
        };
        match frame {
            Frame::Request(id, message) if self.takes_requests() => {
                self.hold_back().await;
                let opens_session = message.is::<Initialize>();
                match arrival()
                    .request(id.clone(), message)
                    .and_then(|request| self.register(request))
                {
                    // What follows `initialize` depends on its outcome.
                    Ok(request) if opens_session => Box::pin(self.clone().serve(request)).await,
                    Ok(request) => self.launcher.launch(self.clone().serve(request), self.outbox()),
                    Err(error) => Box::pin(self.refuse(Some(id), error)).await,
                }
            }
            Frame::Notification(message) => {
                Box::pin(self.receive_notification(arrival(), message, bytes)).await
            }
            Frame::Batch(messages) => self.receive_batch(&messages, origin).await,
            Frame::Response(Some(id), outcome) => {
                if let Some(tie) = self.pending.remove(&id) {
                    self.settle(tie, outcome, bytes).await;
                }
            }
            Frame::Refused(id, error)
                if self.endpoint.side == Side::Server
                    || (id.is_some() && self.takes_requests()) =>
            {
                Box::pin(self.refuse(id, error)).await;
            }
            Frame::Request(_, message) => {
                tracing::warn!(method = ?message.method(), "ignored a request: on {} a server sends none", Revision::LATEST);
            }
            Frame::Response(None, Ok(_)) => tracing::warn!("ignored a result without an id"),
            Frame::Refused(_, error) if error.code() == code::PARSE_ERROR => tracing::warn!(
                "ignored {bytes} bytes from the server that are not JSON. On stdio a server must print nothing else to its standard output"
            ),
            Frame::Response(None, Err(error))
            | Frame::Refused(_, error)
            | Frame::Ignored(error) => {
                tracing::warn!(?error, "ignored a message");
            }
        }
    }

    fn receive_batch<'a>(
        self: &'a Arc<Self>,
        messages: &'a Payload,
        origin: &'a Origin,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            self.hold_back().await;
            let connection = self.clone();
            match Batch::receive(self, messages, origin).await {
                Ok(batch) => {
                    let answering = batch.answer(async move |answers| {
                        connection.respond(Outbound::Batch(&answers)).await
                    });
                    self.launcher.launch(answering, self.outbox());
                }
                Err(error) => self.receive(Frame::Refused(None, error), 0, origin).await,
            }
        })
    }

    /// A client that does not read its answers gets no further.
    async fn hold_back(&self) {
        if let (Side::Server, Some(outbox)) = (self.endpoint.side, self.outbox()) {
            outbox.room().await;
        }
    }

    fn takes_requests(&self) -> bool {
        self.endpoint.side == Side::Server
            || self.peer().is_some_and(|peer| peer.revision.has_handshake())
    }

    async fn receive_notification(&self, arrival: Arrival<'_>, message: Message, bytes: usize) {
        let cancelled = message.params["requestId"].to_id().filter(|_| message.is::<Cancelled>());
        // Ahead of the lane and the chain, so that neither can delay or suppress it.
        if let Some(id) = &cancelled {
            self.cancel(id, bytes).await;
        }
        let tie = self.pending.owner_of(&message);
        let lane = tie.as_ref().and_then(|tie| tie.own_lane.clone());
        let call = arrival.notification(message, tie);
        let job = Job {
            cancellation: call.cancellation().clone(),
            work: Box::pin(delivery::notified(call)),
            bytes,
        };
        lane.as_ref().unwrap_or(&self.lane).push(job, &self.endpoint.limits).await;
    }

    async fn cancel(&self, id: &RequestId, bytes: usize) {
        if self.takes_requests() {
            let running = lock(&self.running).remove(id);
            running.into_iter().for_each(|call| call.cancel(Reason::Cancelled));
            self.answered.notify_waiters();
        } else if let Some(tie) = self.pending.remove(id) {
            // This is how a server may end a listen stream.
            self.settle(tie, Err(Reason::Cancelled.into()), bytes).await;
        }
    }

    async fn settle(&self, tie: Arc<Tie>, outcome: Result<Payload, Error>, bytes: usize) {
        if !tie.streamed.load(Ordering::Relaxed) {
            return tie.settle(outcome);
        }
        let lane = tie.own_lane.clone().unwrap_or_else(|| self.lane.clone());
        let job = Job {
            work: Box::pin(async move { tie.settle(outcome) }),
            cancellation: Cancellation::new(),
            bytes,
        };
        Box::pin(lane.push(job, &self.endpoint.limits)).await;
    }

    pub(crate) async fn caught_up(&self) {
        if self.lane.is_busy() {
            let (reached, turn) = oneshot::channel::<()>();
            let job = Job {
                work: Box::pin(async { drop(reached) }),
                cancellation: Cancellation::new(),
                bytes: 0,
            };
            Box::pin(self.lane.push(job, &self.endpoint.limits)).await;
            let _ = turn.await;
        }
    }

    async fn refuse(self: &Arc<Self>, id: Option<RequestId>, error: Error) {
        let (connection, answer) = (self.clone(), Err(error.into_wire()));
        let work =
            async move { connection.respond(Outbound::Response(id.as_ref(), &answer)).await };
        match self.endpoint.side {
            Side::Server => work.await,
            // If both readers waited for room to write, neither would ever get it.
            Side::Client => {
                let job = Job { work: Box::pin(work), cancellation: self.closed.child(), bytes: 0 };
                self.lane.push(job, &self.endpoint.limits).await;
            }
        }
    }

    async fn respond(&self, response: Outbound<'_>) {
        let sent = match &self.link {
            Link::Stream(outbox) => outbox.send(response, || true).await,
            Link::Http(link) => link.respond(self, response).await,
        };
        if let Err(error) = sent {
            tracing::debug!(?error, "a response was not delivered");
        }
    }

    /// Makes a request known, so that the peer can cancel it.
    pub(crate) fn register(&self, request: Admitted) -> Result<Admitted, Error> {
        if let Some(reason) = self.closed.reason() {
            return Err(reason.into());
        }
        match lock(&self.running).entry(request.id().clone()) {
            Entry::Occupied(_) => {
                return Err(Error::invalid_request("Invalid request: the id is in use"));
            }
            Entry::Vacant(entry) => entry.insert(request.exchange.cancellation.clone()),
        };
        Ok(request)
    }

    /// Whether the peer still waits for the answer to a request.
    pub(super) fn is_running(&self, request: &super::Exchange) -> bool {
        lock(&self.running)
            .get(request.id.as_ref().expect("a request has an id"))
            .is_some_and(|call| call.is(&request.cancellation))
    }

    /// Forgets a request, and has `respond` run unless the peer cancelled it.
    pub(crate) fn unregister(&self, request: &super::Exchange, respond: impl FnOnce()) {
        let mut running = lock(&self.running);
        let id = request.id.as_ref().expect("a request has an id");
        // After a cancellation the id may be another request's.
        if running.get(id).is_some_and(|call| call.is(&request.cancellation)) {
            respond();
            running.remove(id);
        }
        drop(running);
        if self.closing.reason().is_some() {
            self.answered.notify_waiters();
        }
    }

    async fn serve(self: Arc<Self>, request: Admitted) {
        let exchange = request.exchange.clone();
        let asks_a_person = core::input_capability(&exchange.method).map(|_| self.patience.wait());
        let (answer, slot) = request.answer().await;
        drop(asks_a_person);
        let id = exchange.id.as_ref();
        if let Some(outbox) = self.outbox() {
            // The slot bounds the answers that wait here. It is free before the peer can tell, and a
            // client that does not read cannot keep it from the others for long.
            let stall = async {
                match self.endpoint.side {
                    Side::Server => {
                        Box::pin(tokio::time::sleep(self.endpoint.limits.stall_timeout)).await
                    }
                    Side::Client => std::future::pending().await,
                }
                drop(slot);
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = outbox.room() => {}
                () = stall => {}
            }
            self.unregister(&exchange, || drop(outbox.push(Outbound::Response(id, &answer))));
        } else {
            let mut is_wanted = false;
            self.unregister(&exchange, || is_wanted = self.closed.reason().is_none());
            if is_wanted {
                Box::pin(self.respond(Outbound::Response(id, &answer))).await;
            }
        }
    }

    /// Nothing more will arrive: fails our requests, and gives the peer's the time to finish.
    pub(crate) async fn drain(&self, reason: Reason) {
        self.closing.cancel(reason);
        let finished = async {
            for tie in self.pending.close() {
                self.settle(tie, Err(Reason::Disconnected.into()), 0).await;
            }
            self.lane.idle().await;
            loop {
                let answered = self.answered.notified();
                // A server that is gone has no use for our answers.
                if self.endpoint.side == Side::Client || !self.has_running() {
                    break;
                }
                answered.await;
            }
        };
        if tokio::time::timeout(self.endpoint.limits.shutdown_grace, finished).await.is_err() {
            tracing::warn!("a connection has ended, and what was still running on it is cancelled");
            self.lane.cancel(reason);
        }
    }

    /// Cancels all that is in flight, in both directions.
    pub(crate) fn close(&self, reason: Reason) {
        self.closing.cancel(reason);
        for tie in self.pending.close() {
            tie.settle(Err(Reason::Disconnected.into()));
            super::outgoing::cancel(&tie.exchange, &tie.id, reason);
        }
        self.closed.cancel(reason);
        let running = std::mem::take(&mut *lock(&self.running));
        running.into_values().for_each(|call| call.cancel(reason));
        self.outbox().into_iter().for_each(|outbox| outbox.close());
    }
}
