//! Makes a call of an outgoing message, and starts it through the sending chain.

use std::sync::{Arc, atomic::AtomicBool};

use http::Extensions;
use tokio::sync::mpsc;

use crate::{
    base::{Cancellation, Error, Payload, key, lock},
    call::{
        Call, Channel, Check, Context, Contract, Direction, Exchange, ExchangeKind, Peer, Reply,
        SentRequest, rounds,
    },
    protocol::{
        Message, Request, core,
        method::{Cancelled, Initialize},
    },
};

/// How the progress token of a streamed request starts. On a byte stream, a server of ours marks all
/// messages of such a request with its token, so that they can be told from those of others.
pub(crate) const STREAM_TOKEN_PREFIX: &str = "mcp-extend-stream-";

tokio::task_local! {
    static IN_NOTIFICATION_HANDLER: ();
}

/// Runs a notification's handlers, so that the requests which they make can be recognized.
pub(crate) fn in_notification_handler<F: Future>(handling: F) -> impl Future<Output = F::Output> {
    IN_NOTIFICATION_HANDLER.scope((), handling)
}

/// What the caller has said about a request.
#[derive(Clone)]
pub(super) struct Options {
    pub(super) extensions: Extensions,
    pub(super) capabilities: Option<Payload>,
    pub(super) consumer: Option<mpsc::Sender<Message>>,
    pub(super) expected: Option<Check>,
    pub(super) progress: Option<bool>,
    pub(super) single_round: bool,
    pub(super) has_default_timeout: bool,
    pub(super) is_in_order: bool,
    pub(super) cause: Option<Cancellation>,
    is_from_handler: bool,
}

impl Options {
    pub(super) fn new(from: &Peer) -> Self {
        let is_notification =
            |it: &Exchange| matches!(it.kind, ExchangeKind::ReceivedNotification { .. });
        Self {
            extensions: Extensions::new(),
            capabilities: None,
            consumer: None,
            expected: None,
            progress: None,
            single_round: false,
            has_default_timeout: true,
            is_in_order: false,
            cause: None,
            is_from_handler: IN_NOTIFICATION_HANDLER.try_get().is_ok()
                || from.exchange.nearest_received().is_some_and(is_notification),
        }
    }
}

/// Sends a request, and sends it again with the input that its results ask for.
pub(super) async fn request(
    from: &Peer,
    mut message: Message,
    options: Options,
    cancellation: &Cancellation,
) -> Result<Reply, Error> {
    after_deferred(from).await;
    let endpoint = from.endpoint();
    let contract = endpoint.contract(from.revision(), message.method());
    let setup = (from.revision().has_handshake() && core::sets_up_session(message.method()))
        .then(|| message.clone());
    if options.single_round || setup.is_some() {
        let call = prepare(from, message, options, contract, cancellation)?;
        let reply = endpoint.run(Direction::Sending, call).await?;
        if let (Some(request), Some(connection)) = (setup, &from.exchange.connection) {
            connection.remember(request);
        }
        return Ok(reply);
    }
    rounds::run(&endpoint.limits, |round| {
        if let Some(round) = round {
            round.apply(&mut message.params);
        }
        let call = prepare(from, message.clone(), options.clone(), contract, cancellation);
        async {
            let call = call?;
            let peer = call.peer().clone();
            let reply = endpoint.run(Direction::Sending, call).await?;
            if !reply.is_complete() {
                let invalid =
                    |cause| Error::invalid(format!("the peer's result is invalid: {cause}"));
                contract.check_result_type(&reply).map_err(invalid)?;
            }
            Ok((reply, peer))
        }
    })
    .await
}

fn prepare(
    from: &Peer,
    mut message: Message,
    options: Options,
    contract: &Contract,
    cancellation: &Cancellation,
) -> Result<Call, Error> {
    let (endpoint, revision) = (&from.exchange.endpoint, from.revision());
    let (table, long_lived) = (endpoint.table(revision), contract.rules.long_lived);
    let connection = connection_for(&from.exchange, &message)?.state();
    let id = connection.next_request_id();

    let is_streamed = options.consumer.is_some();
    let is_watched = || {
        from.endpoint().table(revision).wants_progress
            && message.meta().get(&key::PROGRESS_TOKEN).is_none()
            && !core::is_opening(message.method())
    };
    if options.progress.unwrap_or_else(|| !long_lived && (is_streamed || is_watched())) {
        let prefix = if is_streamed { STREAM_TOKEN_PREFIX } else { "call-" };
        message.params.stamp(&key::PROGRESS_TOKEN, format!("{prefix}{id}").into());
    }
    let capabilities = (!revision.has_handshake())
        .then(|| options.capabilities.unwrap_or_else(|| table.capabilities.share_text()));
    if let Some(capabilities) = &capabilities {
        message.stamp_stateless(revision, capabilities);
        if message.meta().get(&key::CLIENT_INFO).is_none() && !message.is_carried {
            message.params.stamp(&key::CLIENT_INFO, endpoint.info.share_text());
        }
        if let Some(level) = &*lock(&connection.requested_log_level)
            && message.meta().get(&key::LOG_LEVEL).is_none()
        {
            message.params.stamp(&key::LOG_LEVEL, level.clone());
        }
    }
    let kind = ExchangeKind::SentRequest(SentRequest {
        id,
        is_id_used: AtomicBool::new(false),
        long_lived,
        capabilities,
        consumer: options.consumer,
        expected: options.expected,
        has_default_timeout: options.has_default_timeout && !long_lived,
        single_round: options.single_round,
        is_from_handler: options.is_from_handler,
        is_in_order: options.is_in_order,
        cause: options.cause,
    });
    Ok(outgoing_call(from, message, cancellation.clone(), kind, options.extensions))
}

/// The connection on which `from` may send a request.
fn connection_for<'a>(
    from: &'a Exchange,
    message: &Message,
) -> Result<&'a Arc<dyn Channel>, Error> {
    let revision = from.peer.revision;
    if !message.params.is_object() {
        return Err(Error::invalid("params must be a JSON object"));
    }
    // The peer's answer would never be read, since reading waits for the answer to `initialize`.
    if from.received().is_some() && from.method == Initialize::METHOD && from.is_open() {
        return Err(Error::not_allowed("no request can be sent before the answer to `initialize`"));
    }
    from.connection.as_ref().filter(|_| from.endpoint.side.may_initiate(revision)).ok_or_else(|| {
        let method = message.method();
        Error::not_allowed(format!(
            "on {revision} a server sends no requests, so not `{method}`; ask with `Context::input`"
        ))
    })
}

/// Sends a notification that has passed the stream hooks.
pub(super) async fn notification(from: &Peer, message: Message) -> Result<(), Error> {
    // Yields now and then, so that a producer which never waits cannot starve the writer or miss
    // its own cancellation.
    tokio::task::coop::consume_budget().await;
    after_deferred(from).await;
    // `notifications/cancelled` gets a new token, since that of its request is already cancelled.
    let (cancellation, cancels) = match message.is::<Cancelled>() {
        true => (Cancellation::new(), message.params.get("requestId").cloned()),
        false => (from.exchange.cancellation.child(), None),
    };
    let kind = ExchangeKind::SentNotification { cancels, reached_end: AtomicBool::new(false) };
    let call = outgoing_call(from, message, cancellation, kind, Extensions::new());
    from.endpoint().run_notification(Direction::Sending, call).await
}

async fn after_deferred(from: &Peer) {
    if let Some(connection) = from.exchange.connection_state() {
        connection.deferred.started().await;
    }
}

fn outgoing_call(
    from: &Peer,
    message: Message,
    cancellation: Cancellation,
    kind: ExchangeKind,
    extensions: Extensions,
) -> Call {
    let exchange = from.exchange.follow(&message, cancellation, kind);
    let peer = Peer { mount: from.mount.clone(), ..Peer::new(exchange) };
    Call::new(Context::new(peer, message, extensions))
}
