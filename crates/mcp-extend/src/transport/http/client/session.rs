//! A client's side of a handshake session: its id, its renewal and its end.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Method};
use tokio::time;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    get_stream::can_retry,
    link::{HttpLink, protocol_headers, revision_of},
    web::HttpRequest,
};
use crate::{
    base::{Error, Payload, Reason, code, key, lock},
    call::{Call, Channel, Exchange, Origin, Peer},
    engine::{Connection, Sink},
    protocol::{
        Message, Notification,
        frame::Frame,
        headers,
        method::{
            Initialize, Initialized, PromptsChanged, ResourceUpdated, ResourcesChanged, SetLevel,
            Subscribe, ToolsChanged, Unsubscribe,
        },
    },
};

/// In the typed map of the requests that set up a new session.
#[derive(Clone)]
pub(super) struct Renewing;

#[derive(Default)]
pub(super) struct ClientSession {
    state: Mutex<SessionState>,
    /// Held while a session that the server has forgotten is replaced.
    renewal: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct SessionState {
    /// The id that requests use. During a renewal it stays the old one, so that no request reaches
    /// a session that is only half set up.
    id: Option<HeaderValue>,
    /// The id from the latest `initialize`.
    newest_id: Option<HeaderValue>,
    /// The task that reads the GET stream.
    stream_task: Option<AbortOnDropHandle<()>>,
    /// Is cancelled when that task ends.
    stream_ended: Option<CancellationToken>,
    /// The requests that a renewal repeats, as they were before the sending chain.
    initialize: Option<Message>,
    log_level: Option<Message>,
    subscriptions: BTreeMap<String, Message>,
}

impl ClientSession {
    pub(super) fn id_for(&self, call: &Call) -> Option<HeaderValue> {
        let is_setup = call.is::<Initialized>() || call.extensions().get::<Renewing>().is_some();
        let state = lock(&self.state);
        if is_setup { state.newest_id.clone() } else { state.id.clone() }
    }

    pub(super) fn newest_id(&self) -> Option<HeaderValue> {
        lock(&self.state).newest_id.clone()
    }

    /// Takes the session id from the response to `call`, which was sent with the id `sent`.
    pub(super) fn read_id(&self, call: &Call, sent: Option<&HeaderValue>, response: &HeaderMap) {
        let given = response.get(&headers::SESSION).filter(|id| !id.is_empty());
        if call.is::<Initialize>() {
            let mut state = lock(&self.state);
            state.newest_id = given.cloned();
            if call.extensions().get::<Renewing>().is_none() {
                state.id = given.cloned();
            }
        } else if given.is_some() && given != sent && call.revision().has_handshake() {
            // Some servers keep the session's state in its id, and so replace the id as they go.
            let state = &mut *lock(&self.state);
            for id in [&mut state.id, &mut state.newest_id] {
                if id.as_ref() == sent {
                    *id = given.cloned();
                }
            }
        }
    }

    pub(super) fn remember(&self, request: Message) {
        let uri = request.params["uri"].as_str().unwrap_or_default().into_owned();
        let mut state = lock(&self.state);
        if request.is::<Initialize>() {
            state.initialize = Some(request);
        } else if request.is::<SetLevel>() {
            state.log_level = Some(request);
        } else if request.is::<Subscribe>() {
            state.subscriptions.insert(uri, request);
        } else if request.is::<Unsubscribe>() {
            state.subscriptions.remove(&uri);
        }
    }

    /// Waits until a renewal that is under way has ended.
    pub(super) async fn renewed(&self) {
        drop(self.renewal.lock().await);
    }

    pub(super) fn has_subscriptions(&self) -> bool {
        !lock(&self.state).subscriptions.is_empty()
    }

    /// Runs the reader of the GET stream, and stops the one before it.
    pub(super) fn spawn_stream_reader(&self, reader: impl Future<Output = ()> + Send + 'static) {
        let ended = CancellationToken::new();
        let guard = ended.clone().drop_guard();
        let task = tokio::spawn(async move {
            reader.await;
            drop(guard);
        });
        let mut state = lock(&self.state);
        state.stream_task = Some(AbortOnDropHandle::new(task));
        state.stream_ended = Some(ended);
    }

    /// If there is a GET stream, a token that is cancelled once it has ended for good.
    pub(super) fn get_stream(&self) -> Option<CancellationToken> {
        lock(&self.state).stream_ended.clone().filter(|ended| !ended.is_cancelled())
    }
}

/// Whether the server refused a request because it does not know the session. The specification
/// says 404, but servers built on the TypeScript SDK say 400, and others say 401, 410 or 422.
pub(super) fn is_forgotten(error: &Error) -> bool {
    let is_about_the_request = matches!(
        error.code(),
        code::METHOD_NOT_FOUND | code::INVALID_PARAMS | code::RESOURCE_NOT_FOUND
    );
    let says = |words| error.message().to_ascii_lowercase().contains(words);
    match error.http_status().map(u16::from) {
        Some(404) => !is_about_the_request || says("session"),
        Some(400 | 410 | 422) => {
            !is_about_the_request && (says("session") || says("server not initialized"))
        }
        // A sign-in that has expired may be called a session too.
        Some(401) => says("session not found"),
        _ => false,
    }
}

pub(super) fn link_of(connection: &Connection) -> &HttpLink {
    let link = match &connection.sink {
        Sink::Post(link) => (&**link as &dyn Any).downcast_ref(),
        Sink::Stream(_) => None,
    };
    link.expect("the connection is one over HTTP")
}

/// Waits for the connection to be closed, and then ends its session.
pub(crate) async fn run(connection: Arc<Connection>) {
    connection.state.closed.cancelled().await;
    let link = link_of(&connection);
    lock(&link.session.state).stream_task = None;
    if let Some(id) = link.session.newest_id() {
        let headers = protocol_headers(revision_of(&connection), Some(id));
        // Closing a client must not open a browser.
        let delete = HttpRequest {
            method: Method::DELETE,
            url: &link.web.url,
            headers,
            body: None,
            can_sign_in: false,
        };
        let grace = connection.endpoint.limits.shutdown_grace;
        let _ = time::timeout(grace, link.web.send(&connection, &delete)).await;
    }
    // Closing need not wait for notification handlers, but they must not run for ever.
    tokio::spawn(async move { connection.drain(Reason::Disconnected, false).await });
}

impl HttpLink {
    /// Replaces the session `forgotten`, unless another request has done so.
    ///
    /// The work has a task of its own, so that it is finished even if this call is cancelled.
    pub(super) fn renew(
        &self,
        connection: &Arc<Connection>,
        forgotten: &HeaderValue,
    ) -> BoxFuture<'static, Result<(), Error>> {
        let (connection, forgotten) = (connection.clone(), forgotten.clone());
        let renewal = tokio::spawn(async move {
            let session = &link_of(&connection).session;
            let _renewing = session.renewal.lock().await;
            if lock(&session.state).id.as_ref() != Some(&forgotten) {
                return Ok(());
            }
            let outcome = open_new_session(&connection, session).await;
            let mut state = lock(&session.state);
            match outcome {
                Ok(()) => state.id = state.newest_id.clone(),
                Err(_) => state.newest_id = state.id.clone(),
            }
            outcome
        });
        Box::pin(async { renewal.await.map_err(Error::internal)? })
    }
}

async fn open_new_session(
    connection: &Arc<Connection>,
    session: &ClientSession,
) -> Result<(), Error> {
    let initialize = lock(&session.state).initialize.clone();
    let (Some(initialize), Some(info)) = (initialize, connection.state.peer()) else {
        return Err(Error::transport("the server has ended the session"));
    };
    let peer = Peer::new(Exchange::root(&connection.endpoint, Some(connection.clone()), info));
    let repeat = |mut request: Message| {
        if request.meta().get(&key::PROGRESS_TOKEN).is_some() {
            request.params.entry("_meta").remove(&key::PROGRESS_TOKEN);
        }
        peer.request(request).progress(false).extension(Renewing)
    };

    // They may tie us to the replica that has lost the session.
    link_of(connection).web.clear_cookies();
    let result = repeat(initialize).await?.into_inner();
    if result["protocolVersion"] != peer.revision().as_str() {
        connection.close(Reason::Disconnected);
        return Err(Error::transport("the server came back with another protocol version"));
    }
    peer.send(Message::raw(Initialized::METHOD, Payload::absent())).await?;

    let (log_level, subscriptions) = {
        let state = lock(&session.state);
        (state.log_level.clone(), state.subscriptions.clone())
    };
    for request in log_level.iter().chain(subscriptions.values()) {
        let mut outcome = repeat(request.clone()).await;
        if outcome.as_ref().is_err_and(can_retry) {
            time::sleep(Duration::from_secs(1)).await;
            outcome = repeat(request.clone()).await;
        }
        // The session itself works, so the calls that wait for it go on.
        if let Err(error) = outcome {
            tracing::warn!(%error, method = request.method(), "could not restore a setting in the new session");
            if request.is::<Subscribe>() {
                connection.state.listeners.end_all(Reason::Disconnected);
            }
        }
    }
    tokio::spawn(announce_changes(connection.clone()));
    Ok(())
}

/// Reports all as changed, after a gap in which no notification could reach us.
pub(super) async fn announce_changes(connection: Arc<Connection>) {
    let Some(peer) = connection.state.peer() else { return };
    let uris: Vec<_> =
        lock(&link_of(&connection).session.state).subscriptions.keys().cloned().collect();
    let lists = [
        ("tools", ToolsChanged::METHOD),
        ("prompts", PromptsChanged::METHOD),
        ("resources", ResourcesChanged::METHOD),
    ];
    let lists = lists
        .into_iter()
        .filter(|(name, _)| peer.capabilities[*name]["listChanged"].as_bool() == Some(true))
        .map(|(_, method)| Message::raw(method, Payload::absent()));
    let resources = uris
        .into_iter()
        .map(|uri| Message::raw(ResourceUpdated::METHOD, Payload::object().with("uri", uri)));
    for message in lists.chain(resources).collect::<Vec<_>>() {
        connection
            .serve(connection.source(Origin::default()), Frame::Notification(message), 0)
            .await;
    }
}
