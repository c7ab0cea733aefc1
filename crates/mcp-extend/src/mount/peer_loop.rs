//! A working `rmcp::Peer`: `rmcp`'s service loop, over a transport that ends in our chains.
//!
//! The loop gets no requests. It carries what the handler sends and the answers to that, and the
//! notifications that arrive, whose context only it can make.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use rmcp::{
    ErrorData, Service,
    model::{Extensions, GetExtensions, JsonRpcMessage, RequestId},
    service::{
        NotificationContext, RequestContext, RunningService, RxJsonRpcMessage, ServiceRole,
        TxJsonRpcMessage,
    },
    transport::Transport,
};
use tokio::sync::{Notify, oneshot};

use super::{
    codec::{self, Codec},
    convert::Instance,
    footprint,
    router::{MessageRouter, ServedRequest},
};
use crate::{
    base::{Cancellation, Error, ErrorKind, Payload, Reason, key, lock},
    call::Context,
    protocol::{
        Message,
        method::{Cancelled, Listen, Progress},
    },
};

/// How long later notifications wait for a callback. Under `rmcp` one may run for ever.
const CALLBACK_WAIT: Duration = Duration::from_millis(250);

/// Each loop counts its progress tokens from zero, so on the wire they get names that start so.
const TOKEN_PREFIX: &str = "mounted-";

/// Whether this reports on a request of a mounted handler. Its loop hands that over itself.
pub(super) fn is_own_progress(message: &Message) -> bool {
    let token = message.params[&*key::PROGRESS_TOKEN].as_str();
    message.is::<Progress>() && token.is_some_and(|token| token.starts_with(TOKEN_PREFIX))
}

/// Dropping it closes its peer.
pub(super) struct PeerLoop<R: Codec> {
    running: RunningService<R, Callbacks<R>>,
    shared: Arc<Shared<R>>,
}

struct Shared<R: ServiceRole> {
    id: u64,
    router: Arc<MessageRouter>,
    inbox: Mutex<VecDeque<RxJsonRpcMessage<R>>>,
    arrived: Notify,
    /// The handler's requests in flight, by the ids that it knows.
    asked: Mutex<HashMap<RequestId, Cancellation>>,
    /// The request that it is serving.
    served: Mutex<Option<ServedRequest>>,
    is_kept: AtomicBool,
}

impl<R: Codec> PeerLoop<R> {
    pub(super) fn open(handler: Instance<R>, router: Arc<MessageRouter>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let shared = Arc::new(Shared {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            router,
            inbox: Mutex::default(),
            arrived: Notify::new(),
            asked: Mutex::default(),
            served: Mutex::default(),
            is_kept: AtomicBool::new(false),
        });
        let running =
            R::serve(Callbacks(handler), LoopTransport(shared.clone()), shared.router.peer());
        Self { running, shared }
    }

    /// Tells the peer anew who is at its other end.
    pub(super) fn refresh_peer_info(&self) {
        if let Some(info) = R::peer_info(self.shared.router.peer()) {
            self.peer().set_peer_info(info);
        }
    }

    /// From now on, what the handler sends on it belongs to this request.
    pub(super) fn assign(&self, cx: &Context) {
        *lock(&self.shared.served) = Some(self.shared.router.assign(self.shared.id, cx));
    }

    pub(super) fn release(&self) {
        let served = lock(&self.shared.served).take();
        served.into_iter().for_each(|served| self.shared.router.release(self.shared.id, &served));
    }

    pub(super) fn peer(&self) -> &rmcp::Peer<R> {
        self.running.peer()
    }

    /// Whether the handler has sent on it between requests.
    pub(super) fn is_kept(&self) -> bool {
        self.shared.is_kept.load(Ordering::Relaxed)
    }

    pub(super) async fn deliver(&self, notification: R::PeerNot, extensions: Extensions) {
        self.shared.deliver(notification, extensions).await;
    }
}

impl<R: Codec> Shared<R> {
    fn push(&self, message: RxJsonRpcMessage<R>) {
        lock(&self.inbox).push_back(message);
        self.arrived.notify_one();
    }

    /// Waits for the callback, which keeps notifications in order.
    async fn deliver(&self, mut notification: R::PeerNot, mut extensions: Extensions) {
        let (done, handled) = oneshot::channel();
        extensions.insert(Done { _sender: Arc::new(done) });
        notification.extensions_mut().extend(extensions);
        self.push(JsonRpcMessage::notification(notification));
        let _ = tokio::time::timeout(CALLBACK_WAIT, handled).await;
    }

    fn served(&self) -> Option<ServedRequest> {
        let served = lock(&self.served).clone();
        self.is_kept.fetch_or(served.is_none(), Ordering::Relaxed);
        served
    }

    /// Carries a request of the handler, and gives the loop its answer.
    fn request(self: Arc<Self>, id: RequestId, message: Message, is_custom: bool) -> Sent {
        let served = self.served();
        let cancellation =
            served.as_ref().map(|served| served.cancellation.child()).unwrap_or_default();
        lock(&self.asked).insert(id.clone(), cancellation.clone());
        Box::pin(async move {
            let outcome = cancellation.run(self.ask(&id, message, is_custom, served)).await;
            lock(&self.asked).remove(&id);
            let error = match outcome.unwrap_or_else(|reason| Err(reason.into())) {
                Ok(result) => {
                    self.push(JsonRpcMessage::response(result, id));
                    return Ok(());
                }
                Err(error) => match error.kind() {
                    ErrorKind::Peer | ErrorKind::Rpc => error.into(),
                    ErrorKind::NotAllowed => ErrorData::invalid_request(error.to_string(), None),
                    _ => return Err(error),
                },
            };
            self.push(JsonRpcMessage::error(error, Some(id)));
            Ok(())
        })
    }

    async fn ask(
        &self,
        id: &RequestId,
        mut message: Message,
        is_custom: bool,
        served: Option<ServedRequest>,
    ) -> Result<R::PeerResp, Error> {
        if message.is::<Listen>() {
            return Err(Error::not_allowed(
                "a mounted handler cannot listen; use `Client::listen`",
            ));
        }
        let (method, token) =
            (message.method.clone(), message.meta()[&*key::PROGRESS_TOKEN].clone());
        let unique = Payload::from(format!("{TOKEN_PREFIX}{}-{id}", self.id));
        message.params.stamp(&key::PROGRESS_TOKEN, unique);

        // `rmcp` keeps the time itself, where the handler asked for a limit.
        let peer = self.router.peer_for_request(served).await?;
        let reserve =
            |json: &Payload| footprint::reserve(json, &peer.exchange, &Cancellation::new());
        let mut stream = peer.request(message).progress(false).no_timeout().stream();
        while let Some(mut message) = stream.message().await {
            if is_own_progress(&message) {
                *message.params.slot(&key::PROGRESS_TOKEN) = token.clone();
                let _memory = reserve(message.params())?;
                self.deliver(R::notification(&message)?, Extensions::new()).await;
            }
        }
        let result = stream.finish().await?;
        let _memory = reserve(result.payload())?;
        R::result(&method, result.payload(), is_custom)
    }

    fn notify(self: Arc<Self>, message: Message) -> Sent {
        if !message.is::<Cancelled>() {
            let served = self.served();
            return Box::pin(async move { self.router.notify(message, served).await });
        }
        // The peer knows the request by another id, and hears of it when we stop waiting.
        if let Some(id) = message.params["requestId"].to_id()
            && let Some(request) = lock(&self.asked).get(&id)
        {
            request.cancel(Reason::Cancelled);
        }
        Box::pin(async { Ok(()) })
    }
}

type Sent = BoxFuture<'static, Result<(), Error>>;

/// The loop's transport.
pub(super) struct LoopTransport<R: ServiceRole>(Arc<Shared<R>>);

impl<R: Codec> Transport<R> for LoopTransport<R> {
    type Error = Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<R>,
    ) -> impl Future<Output = Result<(), Error>> + Send + 'static {
        // Its request is read now, before the loop can pass to another request.
        let shared = self.0.clone();
        let sent = match item {
            JsonRpcMessage::Request(sent) => {
                let is_custom = R::is_custom(&sent.request);
                codec::message(&sent.request)
                    .map(|message| shared.request(sent.id, message, is_custom))
            }
            JsonRpcMessage::Notification(sent) => {
                codec::message(&sent.notification).map(|message| shared.notify(message))
            }
            _ => Err(Error::internal("the loop has no request to answer")),
        };
        async { sent?.await }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<R>> {
        loop {
            if let Some(message) = lock(&self.0.inbox).pop_front() {
                return Some(message);
            }
            self.0.arrived.notified().await;
        }
    }

    async fn close(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// Travels with a notification, and is dropped when its callback has ended.
#[derive(Clone)]
struct Done {
    _sender: Arc<oneshot::Sender<()>>,
}

/// The loop's service.
pub(super) struct Callbacks<R>(pub(super) Instance<R>);

impl<R: Codec> Service<R> for Callbacks<R> {
    async fn handle_request(
        &self,
        request: R::PeerReq,
        context: RequestContext<R>,
    ) -> Result<R::Resp, ErrorData> {
        self.0.handle_request(request, context).await
    }

    async fn handle_notification(
        &self,
        notification: R::PeerNot,
        mut context: NotificationContext<R>,
    ) -> Result<(), ErrorData> {
        let _done = context.extensions.remove::<Done>();
        self.0.handle_notification(notification, context).await
    }

    /// The loop asks for it, and we send it nowhere.
    fn get_info(&self) -> R::Info {
        R::Info::default()
    }
}
