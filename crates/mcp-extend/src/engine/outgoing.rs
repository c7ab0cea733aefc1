//! From a caller to the wire: the sending chain, and the wait for an answer.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use http::Extensions;
use rmcp::model::RequestId;
use tokio::sync::{mpsc, oneshot};

use super::{Check, Connection, Contract, Direction, Exchange, Link, Tie, gate, lock, start_now};
use crate::{
    Call, Cancellation, Context, Error, Message, Notification, Payload, Peer, Reason, Reply,
    Request, input,
    method::{Cancelled, Discover, Initialize, Progress},
    payload::key,
    protocol::{Side, core, frame::Outbound},
};

#[derive(Default, Clone)]
pub(crate) struct Options {
    pub(crate) extensions: Extensions,
    pub(crate) capabilities: Option<Payload>,
    pub(crate) consumer: Option<mpsc::Sender<Message>>,
    pub(crate) expected: Option<Check>,
    pub(crate) progress: Option<bool>,
    pub(crate) single_round: bool,
    pub(crate) untimed: bool,
}

/// Sends a request, and sends it again with the input that its results ask for.
pub(crate) async fn request(
    from: &Peer,
    mut message: Message,
    options: Options,
    cancellation: &Cancellation,
) -> Result<Reply, Error> {
    let endpoint = &from.exchange.endpoint;
    let contract = endpoint.table(from.revision()).routes(message.method()).contract();
    for _ in 0..=endpoint.limits.input_rounds {
        let call =
            prepare(&from.exchange, message.clone(), options.clone(), contract, cancellation)?;
        let round = Peer { exchange: call.exchange().clone(), hooks: None };
        let reply = endpoint.run(Direction::Sending, call).await?;
        if options.single_round || reply.is_complete() {
            return Ok(reply);
        }
        contract
            .check_result_type(&reply)
            .map_err(|cause| Error::invalid(format!("the peer's result is invalid: {cause}")))?;
        if !reply.is_input_required() {
            return Ok(reply);
        }
        round.next_round(&mut message.params, &reply).await?;
    }
    Err(input::too_many_rounds(endpoint.limits.input_rounds))
}

fn prepare(
    from: &Arc<Exchange>,
    mut message: Message,
    options: Options,
    contract: &Contract,
    cancellation: &Cancellation,
) -> Result<Call, Error> {
    let (endpoint, revision) = (&from.endpoint, from.peer.revision);
    let connection = gate::connection_for_request(from, &message)?;
    let id = connection.next_id();
    let mut exchange = from.follow(Direction::Sending, &message, cancellation.clone());
    exchange.long_lived = contract.rules.long_lived;

    let is_watched = || {
        let table = endpoint.table(revision);
        let is_mounted = endpoint.side == Side::Client && !table.providers.is_empty();
        (is_mounted || !table.routes(Progress::METHOD).contract().watchers.is_empty())
            && message.meta().get(&key::PROGRESS_TOKEN).is_none()
            && !is_greeting(message.method())
    };
    let by_default = || !exchange.long_lived && (options.consumer.is_some() || is_watched());
    if options.progress.unwrap_or_else(by_default) {
        message.params.stamp(&key::PROGRESS_TOKEN, format!("call-{id}").into());
    }
    if !revision.has_handshake() {
        let capabilities = options
            .capabilities
            .unwrap_or_else(|| endpoint.table(revision).capabilities.share_text());
        gate::stamp_request(&mut message.params, revision, &capabilities);
        if message.meta().get(&key::CLIENT_INFO).is_none() {
            message.params.stamp(&key::CLIENT_INFO, endpoint.info.share_text());
        }
        exchange.pinned = Some(capabilities);
    }
    exchange.id = Some(id);
    exchange.consumer = options.consumer;
    exchange.expected = options.expected;
    exchange.untimed = options.untimed || exchange.long_lived;
    Ok(Call::new(Context::new(exchange, message, options.extensions)))
}

/// Sends a notification on behalf of `from`.
pub(crate) async fn notify(from: &Arc<Exchange>, message: Message) -> Result<(), Error> {
    // A producer that never has to wait must still let the writer, and its own cancellation, run.
    tokio::task::coop::consume_budget().await;
    let mut exchange = from.follow(Direction::Sending, &message, from.cancellation.child());
    if message.is::<Cancelled>() {
        // It is sent because its request was cancelled, and must not share that fate.
        exchange.cancellation = Cancellation::new();
        exchange.pinned = message.params.get("requestId").cloned();
    }
    let call = Call::new(Context::new(exchange, message, Extensions::new()));
    from.endpoint.run_notification(Direction::Sending, call).await
}

fn is_greeting(method: &str) -> bool {
    matches!(method, Initialize::METHOD | Discover::METHOD)
}

/// Tells the peer that we no longer wait for `id`.
pub(super) fn cancel(request: &Arc<Exchange>, id: &RequestId, reason: Reason) {
    // On stateless HTTP closing the response says it, and before the greeting nothing may be sent.
    let closes_stream =
        request.connection.as_ref().is_some_and(|connection| connection.outbox().is_none())
            && !request.peer.revision.has_handshake();
    if closes_stream
        || is_greeting(&request.method)
        || tokio::runtime::Handle::try_current().is_err()
    {
        return;
    }
    let params = Payload::object().with("requestId", id).with("reason", reason.to_string());
    let request = request.clone();
    start_now(async move {
        let sent = notify(&request, Message::raw(Cancelled::METHOD, params));
        if let Err(error) = tokio::task::coop::unconstrained(sent).await {
            tracing::debug!(?error, "a cancellation was not delivered");
        }
    });
}

/// The end of the sending chain for a notification.
pub(super) async fn send_notification(contract: &Contract, mut call: Call) -> Result<Reply, Error> {
    call.exchange().reached_end.store(true, Ordering::Relaxed);
    if gate::notification(contract, &mut call)? {
        transmit(&call, None).await?;
    }
    Ok(Reply::empty())
}

/// The end of the sending chain for a request.
pub(super) async fn send_request(contract: &Contract, mut call: Call) -> Result<Reply, Error> {
    gate::request(contract, &mut call)?;
    let exchange = call.exchange();
    let connection = gate::connection_for_request(exchange, call.message())?;
    let is_retry = exchange.reached_end.swap(true, Ordering::Relaxed);
    let (waiter, mut answer) = oneshot::channel();
    let tie = Arc::new(Tie {
        id: exchange.id.clone().filter(|_| !is_retry).unwrap_or_else(|| connection.next_id()),
        exchange: exchange.clone(),
        hooks: call.peer().hooks.clone(),
        token: call.meta()[&*key::PROGRESS_TOKEN].to_id(),
        own_lane: connection.lane.is_busy().then(Arc::default),
        streamed: AtomicBool::new(false),
        waiter: Mutex::new(Some(waiter)),
    });
    connection.pending.insert(&tie)?;
    let mut waiting =
        Waiting { tie: &tie, cancellation: call.cancellation(), reason: Reason::Cancelled };

    let limits = &exchange.endpoint.limits;
    let asks_a_person = core::input_capability(call.method()).is_some();
    let timeout = if asks_a_person { limits.input_timeout } else { limits.request_timeout };
    let outcome = tokio::select! {
        biased;
        outcome = carry(connection, &call, &tie) => {
            connection.pending.remove(&tie.id);
            // The first outcome counts. With the receiver closed, dropping the sender does not wake this task.
            answer.close();
            lock(&tie.waiter).take();
            answer.try_recv().unwrap_or(outcome)
        }
        outcome = &mut answer => outcome.unwrap_or_else(|_| Err(Reason::Disconnected.into())),
        () = connection.patience.expiry(timeout, limits.input_timeout), if !exchange.untimed => {
            waiting.reason = Reason::TimedOut;
            Err(Reason::TimedOut.into())
        }
    };
    outcome.map(Reply::trusted)
}

/// Cancels a request whose answer is no longer awaited.
struct Waiting<'a> {
    tie: &'a Tie,
    cancellation: &'a Cancellation,
    reason: Reason,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.tie.abandon(self.cancellation.reason().unwrap_or(self.reason));
    }
}

/// Sends a request. It ends with the outcome, unless that is for the connection's reader to bring.
async fn carry(
    connection: &Arc<Connection>,
    call: &Call,
    tie: &Arc<Tie>,
) -> Result<Payload, Error> {
    match &connection.link {
        Link::Stream(_) => {
            transmit(call, Some(&tie.id)).await?;
            std::future::pending().await
        }
        Link::Http(link) => link.request(call, tie).await,
    }
}

/// Writes to the stream of the related request while it has one, and else to the connection.
async fn transmit(call: &Call, id: Option<&RequestId>) -> Result<(), Error> {
    let exchange = call.exchange();
    let message = Outbound::Message(id, call.message());
    let stream = exchange.stream();
    let needs_stream = exchange.endpoint.side == Side::Server && !call.revision().has_handshake();
    let is_wanted = || !needs_stream || stream.is_some_and(Exchange::is_open);

    if let Some(outbox) = stream.and_then(|stream| stream.outbox.as_ref())
        && outbox.send(message, is_wanted).await.is_ok()
    {
        return Ok(());
    }
    match exchange.connection.as_ref().map(|connection| &connection.link) {
        Some(Link::Stream(outbox)) => outbox.send(message, is_wanted).await,
        Some(Link::Http(link)) => link.notify(call).await,
        None => Err(Reason::Disconnected.into()),
    }
}
