//! Gives a call to the right instance of a handler, and sees the handler through to its end.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use foldhash::HashMap;
use rmcp::{
    ErrorData,
    model::{Extensions, RequestId},
    service::RequestContext,
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};
use tracing::Instrument;

use super::{
    codec::Codec,
    convert::{Handling, Instance},
    footprint, peer_loop,
    router::{ListenStreams, MessageRouter},
    session::{HandlerSession, Lease},
};
use crate::{
    base::{Error, Permit, lock},
    call::{Context, Reply},
    protocol::method::{Initialize, Listen},
};

pub(super) enum InstanceSource<R> {
    Shared(Instance<R>),
    Factory(Box<dyn Fn() -> Result<Instance<R>, Error> + Send + Sync>),
}

/// By connection and era, since a byte stream may carry both.
type HandlerSessions<R> = Mutex<HashMap<(u64, bool), Arc<HandlerSession<R>>>>;

pub(super) struct Host<R: Codec> {
    source: InstanceSource<R>,
    sessions: Arc<HandlerSessions<R>>,
    listeners: Arc<ListenStreams>,
    pub(super) running: TaskTracker,
}

impl<R: Codec> Host<R> {
    pub(super) fn new(source: InstanceSource<R>) -> Self {
        let (sessions, listeners) = Default::default();
        Self { source, sessions, listeners, running: TaskTracker::new() }
    }

    pub(super) fn instance(&self) -> Result<Instance<R>, Error> {
        match &self.source {
            InstanceSource::Shared(handler) => Ok(handler.clone()),
            InstanceSource::Factory(make) => make(),
        }
    }

    /// The instance that serves this caller.
    pub(super) fn instance_for(&self, cx: &Context) -> Result<Instance<R>, Error> {
        match cx.peer().connection_id() {
            Some(_) => Ok(self.session(cx)?.handler().clone()),
            None => self.instance(),
        }
    }

    pub(super) fn session(&self, cx: &Context) -> Result<Arc<HandlerSession<R>>, Error> {
        let open = || {
            let router = MessageRouter::new(cx, self.listeners.clone());
            self.instance().map(|handler| Arc::new(HandlerSession::new(handler, router)))
        };
        let Some(connection) = cx.peer().connection_id() else { return open() };
        let key = (connection, cx.revision().has_handshake());
        let current = |sessions: &HashMap<_, Arc<HandlerSession<R>>>| {
            sessions.get(&key).filter(|session| session.router().is_for(cx)).cloned()
        };
        if let Some(session) = current(&lock(&self.sessions)) {
            return Ok(session);
        }

        // Neither the factory nor a handler's `Drop` may run under the lock.
        let session = open()?;
        let mut sessions = lock(&self.sessions);
        if let Some(sooner) = current(&sessions) {
            return Ok(sooner);
        }
        let replaced = sessions.insert(key, session.clone());
        drop(sessions);
        if replaced.is_none() {
            let (peer, sessions) = (cx.peer().unrelated(), self.sessions.clone());
            tokio::spawn(async move {
                peer.closed().await;
                let _ended = lock(&sessions).remove(&key);
            });
        }
        Ok(session)
    }

    pub(super) async fn call(&self, cx: Context) -> Result<Reply, Error> {
        self.serve(&self.session(&cx)?, cx).await
    }

    pub(super) async fn serve(
        &self,
        session: &Arc<HandlerSession<R>>,
        cx: Context,
    ) -> Result<Reply, Error> {
        session.router().note_arrival(&cx);
        if cx.is_notification() {
            if !peer_loop::is_own_progress(cx.message()) {
                let _memory = footprint::reserve(cx.params(), cx.exchange(), cx.cancellation())?;
                let notification = R::notification(cx.message())?;
                Box::pin(session.main_loop().deliver(notification, extensions(cx))).await;
            }
            return Ok(Reply::empty());
        }
        if cx.is::<Listen>() {
            self.listeners.add(cx.peer());
        }
        let (cancellation, is_initialize) = (cx.cancellation().clone(), cx.is::<Initialize>());
        let mut running = HandlerCall::start(session, cx, &self.running)?;
        let outcome = cancellation.run(running.finish()).await;
        if is_initialize {
            session.initialized();
        }
        R::reply(outcome??)
    }

    /// Waits for the handlers that are winding up.
    pub(super) async fn shutdown(&self) {
        self.running.close();
        self.running.wait().await;
        let _ended = std::mem::take(&mut *lock(&self.sessions));
    }
}

fn extensions(cx: Context) -> Extensions {
    let mut extensions = Extensions::new();
    if let Some(parts) = cx.http() {
        extensions.insert(parts.clone());
    }
    extensions.insert(cx);
    extensions
}

/// A request in the handler's hands.
///
/// `rmcp` never drops a handler's future. It cancels the token, on completion too, and the handler
/// winds up by itself. So a call that is dropped leaves its handler a task to do that in.
pub(super) struct HandlerCall<R: Codec> {
    work: Option<Work<R>>,
    token: CancellationToken,
    grace: Duration,
}

struct Work<R: Codec> {
    future: Handling<R>,
    _lease: Lease<R>,
    _counted: TaskTrackerToken,
    _memory: Option<Permit>,
}

impl<R: Codec> HandlerCall<R> {
    pub(super) fn start(
        session: &Arc<HandlerSession<R>>,
        cx: Context,
        tracker: &TaskTracker,
    ) -> Result<Self, Error> {
        let _memory = footprint::reserve(cx.params(), cx.exchange(), cx.cancellation())?;
        let (request, meta) = R::request(cx.message())?;
        let (lease, grace) = (session.lease(&cx), cx.endpoint().limits.shutdown_grace);
        // The subrequest of a notification has no id.
        let id = cx.id().cloned().unwrap_or(RequestId::Number(0));
        let mut context = RequestContext::new(id, lease.peer().clone());
        context.meta = meta;
        context.extensions = extensions(cx);

        let token = context.ct.clone();
        let future = session.handler().clone().handle(request, context);
        let work = Work { future, _lease: lease, _counted: tracker.token(), _memory };
        Ok(Self { work: Some(work), token, grace })
    }

    pub(super) async fn finish(&mut self) -> Result<R::Resp, ErrorData> {
        let outcome = self.work.as_mut().expect("a request finishes once").future.as_mut().await;
        self.work = None;
        outcome
    }
}

impl<R: Codec> Drop for HandlerCall<R> {
    fn drop(&mut self) {
        self.token.cancel();
        if let Some(mut work) = self.work.take().filter(|_| !std::thread::panicking())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let grace = self.grace;
            let wind_up = async move {
                if tokio::time::timeout(grace, &mut work.future).await.is_err() {
                    tracing::warn!("a cancelled handler was dropped: it did not end in {grace:?}");
                }
                drop(work);
            };
            runtime.spawn(wind_up.in_current_span());
        }
    }
}
