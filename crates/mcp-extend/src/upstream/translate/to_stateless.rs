//! A caller in a handshake session, and an upstream that is only stateless.
//!
//! The engine already turns `input_required` into requests to such a caller. What is left is the
//! state of the session: its log level and its subscriptions.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::OnceCell,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    client_capabilities, not_offered, remove_meta, report_lost, select, server_capabilities,
};
use crate::upstream::{
    backend::Backend,
    connection::failure,
    inbox::{changing_lists, list_change, relay},
};
use crate::{
    base::{Error, Payload, code, key, lock},
    call::{Context, ListenKey, Peer, Reply},
    client::{self, Subscription},
    protocol::{
        Message, Notification, Request,
        method::{
            Initialized, Ping, Progress, ReadResource, ResourceUpdated, RootsChanged, SetLevel,
            Subscribe, Unsubscribe,
        },
    },
};

/// How long to wait before listening again, after a session's listen stream has ended.
const PAUSE: Duration = Duration::from_millis(250);
/// How long a session's first requests wait for its listen stream to be acknowledged.
const LISTEN_WAIT: Duration = Duration::from_secs(1);

/// The translated sessions, by the id of the caller's connection.
#[derive(Default)]
pub(in crate::upstream) struct StatelessSessions(Arc<Mutex<HashMap<u64, Arc<StatelessSession>>>>);

impl StatelessSessions {
    pub(in crate::upstream) fn find(&self, cx: &Context) -> Option<Arc<StatelessSession>> {
        let id = cx.peer().connection_id().filter(|_| cx.revision().has_handshake())?;
        lock(&self.0).get(&id).cloned()
    }

    pub(in crate::upstream) fn open(
        &self,
        backend: &Arc<Backend>,
        discovery: Payload,
        cx: &Context,
    ) -> Arc<StatelessSession> {
        let capabilities = server_capabilities(&backend.settings, &discovery["capabilities"]);
        report_lost(&discovery["capabilities"], &capabilities);
        let session = Arc::new(StatelessSession {
            caller: cx.peer().unrelated(),
            discovery,
            capabilities,
            log_level: Mutex::new("debug".into()),
            streams: Mutex::default(),
            follows_lists: OnceCell::new(),
        });
        if let Some(id) = cx.peer().connection_id() {
            lock(&self.0).insert(id, session.clone());
            let (sessions, caller) = (self.0.clone(), session.caller.clone());
            tokio::spawn(async move {
                caller.closed().await;
                lock(&sessions).remove(&id);
            });
        }
        session
    }
}

/// The state that a stateless upstream does not keep for a session.
pub(in crate::upstream) struct StatelessSession {
    caller: Peer,
    discovery: Payload,
    pub(in crate::upstream) capabilities: Payload,
    log_level: Mutex<Payload>,
    /// A listen stream for each resource, and one for the lists.
    streams: Mutex<HashMap<Option<String>, AbortOnDropHandle<()>>>,
    follows_lists: OnceCell<()>,
}

impl StatelessSession {
    pub(in crate::upstream) fn initialize_result(&self, cx: &Context) -> Payload {
        let info = self.discovery.meta().get(&key::SERVER_INFO).unwrap_or(&cx.endpoint().info);
        select(&self.discovery, &["instructions"])
            .with("protocolVersion", cx.revision().as_str())
            .with("capabilities", self.capabilities.clone())
            .with("serverInfo", info.clone())
    }

    pub(in crate::upstream) async fn notify(
        &self,
        backend: &Arc<Backend>,
        cx: &Context,
    ) -> Result<(), Error> {
        match cx.method() {
            Initialized::METHOD => {
                if backend.inbox.is_private() {
                    backend.inbox.open(cx);
                }
                self.follow_lists(backend).await;
            }
            // A stateless upstream asks for the roots each time, and has no request in progress.
            RootsChanged::METHOD | Progress::METHOD => {}
            _ => backend.connection().await?.stateless.send(cx.message().clone()).await?,
        }
        Ok(())
    }

    pub(in crate::upstream) async fn serve(
        &self,
        backend: &Arc<Backend>,
        cx: &Context,
    ) -> Result<Reply, Error> {
        if !self.follows_lists.initialized() && !cx.peer().is_sessionless() {
            Box::pin(self.follow_lists(backend)).await;
        }
        let uri = || cx.params()["uri"].as_str().map(String::from);
        match cx.method() {
            Ping::METHOD => {}
            SetLevel::METHOD if self.capabilities["logging"].is_object() => {
                *lock(&self.log_level) = cx.params()["level"].clone();
            }
            Subscribe::METHOD
                if self.capabilities["resources"]["subscribe"].as_bool() == Some(true) =>
            {
                let filter =
                    Payload::object().with(ListenKey::RESOURCES, vec![cx.params()["uri"].clone()]);
                let subscription = listen(backend, &filter).await?;
                if subscription.accepted()[ListenKey::RESOURCES].items().is_empty() {
                    return Err(Error::resource_not_found(&uri().unwrap_or_default()));
                }
                self.follow(backend, uri(), filter, Some(Ok(subscription)));
            }
            Unsubscribe::METHOD => drop(lock(&self.streams).remove(&uri())),
            SetLevel::METHOD | Subscribe::METHOD => return Err(not_offered(cx.method())),
            _ => return self.forward(backend, cx).await,
        }
        Ok(Reply::empty())
    }

    async fn forward(&self, backend: &Backend, cx: &Context) -> Result<Reply, Error> {
        let mut message = cx.message().clone();
        message.params_mut().stamp(&key::LOG_LEVEL, lock(&self.log_level).clone());
        if cx.peer().info().is_object() {
            message.params_mut().stamp(&key::CLIENT_INFO, cx.peer().info().clone());
        }
        let upstream = &backend.connection().await?.stateless;
        let request =
            upstream.request(message).capabilities(client_capabilities(&backend.settings, cx));
        let mut result =
            backend.forward(upstream, request, cx, false).await.map_err(|mut error| {
                let names_uri = error.data().is_some_and(|data| data["uri"].is_string());
                if cx.is::<ReadResource>() && names_uri && error.code() == code::INVALID_PARAMS {
                    error.payload_mut().set("code", code::RESOURCE_NOT_FOUND);
                }
                error
            })?;
        remove_meta(&mut result, &[&key::SERVER_INFO]);
        Ok(Reply::translated(result))
    }

    /// Starts listening for list changes, once. Requests wait for that, or a change just after the
    /// first of them would be lost.
    async fn follow_lists(&self, backend: &Arc<Backend>) {
        let start = || async {
            let filter = changing_lists(&self.capabilities)
                .fold(Payload::object(), |filter, kind| {
                    filter.with(&format!("{}ListChanged", kind.capability()), true)
                });
            if filter.members().len() > 0 {
                let first = timeout(LISTEN_WAIT, listen(backend, &filter)).await.ok();
                self.follow(backend, None, filter, first);
            }
        };
        self.follows_lists.get_or_init(start).await;
    }

    /// Passes changes on to the caller, and listens again whenever the stream ends.
    fn follow(
        &self,
        backend: &Arc<Backend>,
        uri: Option<String>,
        filter: Payload,
        first: Option<Result<Subscription, Error>>,
    ) {
        // A change between two streams is not heard, so each new stream starts with these notices.
        let missed: Vec<_> = match &uri {
            Some(uri) => {
                vec![Message::raw(ResourceUpdated::METHOD, Payload::object().with("uri", &**uri))]
            }
            None => changing_lists(&self.capabilities).map(list_change).collect(),
        };
        let (backend, caller) = (backend.clone(), self.caller.clone());
        let task = tokio::spawn(async move {
            let mut outcome = match first {
                Some(outcome) => outcome,
                None => listen(&backend, &filter).await,
            };
            loop {
                match outcome {
                    Ok(mut subscription) => {
                        while let Some(mut message) = subscription.message().await {
                            remove_meta(message.params_mut(), &[&key::SUBSCRIPTION_ID]);
                            relay(&caller, message).await;
                        }
                    }
                    Err(error) if error.code() == code::METHOD_NOT_FOUND => return,
                    Err(error) => tracing::debug!(%error, "could not listen to the upstream"),
                }
                sleep(PAUSE).await;
                outcome = listen(&backend, &filter).await;
                if outcome.is_ok() {
                    for message in &missed {
                        relay(&caller, message.clone()).await;
                    }
                }
            }
        });
        lock(&self.streams).insert(uri, AbortOnDropHandle::new(task));
    }
}

async fn listen(backend: &Backend, filter: &Payload) -> Result<Subscription, Error> {
    client::listen(&backend.connection().await?.stateless, filter.clone()).await.map_err(failure)
}
