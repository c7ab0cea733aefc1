//! One owner's connection to the upstream. When it ends it is made again, and so is its session.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{
    runtime::Handle,
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::task::TaskTracker;

use super::{
    builder::Settings,
    connection::{
        Connection, DOWN, ENDED, Handshake, Session, disconnect, failure, is_byte_stream,
        unavailable,
    },
    inbox::Inbox,
    translate::{self, remove_meta},
};
use crate::{
    base::{Cancellation, Error, ErrorKind, Payload, Reason, key, lock},
    call::{Context, Peer},
    protocol::{
        Message, Notification, Request,
        method::{Discover, Initialized, SetLevel, Subscribe, Unsubscribe},
    },
};

pub(super) struct Backend {
    pub(super) settings: Arc<Settings>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) stop: Cancellation,
    current: watch::Sender<Option<Arc<Connection>>>,
    /// Held while a connection is made.
    backoff: tokio::sync::Mutex<Backoff>,
    history: Mutex<History>,
    tasks: TaskTracker,
}

struct Backoff {
    delay: Duration,
    not_before: Instant,
}

/// The messages that set the session up. They are sent again to an upstream that was restarted.
#[derive(Default)]
struct History {
    initialize: Option<Message>,
    initialized: Option<Message>,
    /// `initialized` is due, and has not reached the upstream yet.
    is_initializing: bool,
    /// The subscriptions by URI, and the log level.
    settings: BTreeMap<Option<String>, Message>,
}

impl Backend {
    pub(super) fn new(settings: Arc<Settings>, stop: Cancellation, tasks: TaskTracker) -> Self {
        let backoff = Backoff { delay: settings.first_delay, not_before: Instant::now() };
        Self {
            inbox: Arc::default(),
            current: watch::Sender::new(None),
            backoff: backoff.into(),
            history: Mutex::default(),
            settings,
            stop,
            tasks,
        }
    }

    fn open_connection(&self) -> Option<Arc<Connection>> {
        self.current.borrow().clone().filter(|connection| connection.is_open())
    }

    pub(super) fn note_answer(&self) {
        if let Some(connection) = &*self.current.borrow() {
            connection.note_answer();
        }
    }

    pub(super) fn open_session(&self) -> Option<Arc<Session>> {
        self.open_connection()?.session.get().cloned()
    }

    /// Whether logs reach no caller. That is so on a shared byte stream, where a log message does not
    /// show which request it belongs to.
    pub(super) fn loses_logs(&self) -> bool {
        !self.inbox.is_private()
            && self.current.borrow().as_ref().is_some_and(|it| is_byte_stream(&it.stateless))
    }

    pub(super) async fn connection(&self) -> Result<Arc<Connection>, Error> {
        match self.open_connection() {
            Some(connection) => Ok(connection),
            // Erased, or each caller's proof of `Send` would go through the whole HTTP client.
            None => self.connect().boxed().await,
        }
    }

    /// Makes a new connection, but not before the backoff allows it. Until then a call waits if the
    /// last connection worked, and fails at once if it did not.
    async fn connect(&self) -> Result<Arc<Connection>, Error> {
        let mut backoff = self.backoff.lock().await;
        if let Some(connection) = self.open_connection() {
            return Ok(connection);
        }
        let worked = self.current.borrow().clone().filter(|last| last.has_answered());
        if Instant::now() < backoff.not_before {
            worked.as_ref().ok_or_else(|| unavailable(DOWN))?;
            sleep_until(backoff.not_before).await;
        }
        if self.stop.reason().is_some() {
            return Err(unavailable("The upstream server has been stopped"));
        }
        let Settings { first_delay, longest_delay, .. } = *self.settings;
        if worked
            .is_some_and(|last| last.started.elapsed() > longest_delay.saturating_add(first_delay))
        {
            backoff.delay = first_delay;
        }
        backoff.not_before = Instant::now() + backoff.delay;
        backoff.delay = backoff.delay.saturating_mul(2).min(longest_delay);
        if self.current.send_replace(None).is_some() {
            self.inbox.questions.reset();
            self.inbox.forget_lists();
        }

        let connector = self.settings.connector(|client| self.inbox.install(client))?;
        let client = connector.open((self.settings.transport)()).await;
        let client = client.map_err(|error| error.summarized(DOWN))?;
        let connection = Arc::new(Connection::new(client.clone()));
        let (stop, inbox) = (self.stop.clone(), self.inbox.clone());
        let upstream = self.settings.name.clone();
        self.tasks.spawn(async move {
            let _ = stop.run(client.closed()).await;
            if stop.reason().is_none() {
                tracing::warn!(upstream, "the upstream has ended");
                inbox.forget_lists();
            }
            client.close().await;
        });
        self.current.send_replace(Some(connection.clone()));
        Ok(connection)
    }

    /// Sends a `server/discover` of our own, with the capabilities of the caller of `cx`.
    pub(super) async fn probe(&self, cx: Option<&Context>) -> Result<Payload, Error> {
        let connection = self.connection().await?;
        let mut request =
            connection.stateless.request(Message::raw(Discover::METHOD, Payload::object()));
        if let Some(cx) = cx {
            request = request.capabilities(match cx.revision().has_handshake() {
                true => translate::client_capabilities(&self.settings, cx),
                false => cx.peer().capabilities().clone(),
            });
        }
        let answer = async {
            Ok(request.progress(false).single_round().await.map_err(failure)?.into_inner())
        };
        self.await_first_answer(&connection, true, answer).await
    }

    /// Waits for the answer to a stateless request that may be the first. Some handshake servers never
    /// answer one, and some exit on it.
    pub(super) async fn await_first_answer<T>(
        &self,
        connection: &Connection,
        is_timed: bool,
        answer: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let limit = connection.client.exchange.endpoint.limits.probe_timeout;
        let outcome = match is_timed && is_byte_stream(&connection.stateless) {
            true => timeout(limit, answer).await.unwrap_or_else(|_| Err(Reason::TimedOut.into())),
            false => answer.await,
        };
        if outcome.is_err() && !connection.is_open() {
            // The `initialize` that follows must not wait for a restart.
            self.backoff.lock().await.not_before = Instant::now();
            return Err(Error::local(ErrorKind::Invalid, ENDED).disclosed());
        }
        connection.note_answer();
        outcome
    }

    /// Notes the caller's `initialize`, which [`session`](Self::session) sends.
    pub(super) fn begin_session(&self, initialize: Message) {
        let history =
            History { initialize: Some(initialize), is_initializing: true, ..History::default() };
        *lock(&self.history) = history;
        // A layer refused the caller's earlier attempt after the upstream had accepted it.
        if let Some(session) = self.open_session() {
            disconnect(&session.peer, Reason::Disconnected);
        }
    }

    pub(super) fn forget_session(&self) {
        *lock(&self.history) = History::default();
    }

    pub(super) fn has_session(&self) -> bool {
        lock(&self.history).initialize.is_some()
    }

    pub(super) fn is_initializing(&self) -> bool {
        lock(&self.history).is_initializing
    }

    /// The session, which is opened if need be: with the caller's `initialize`, or else with `own`.
    pub(super) async fn session(
        self: &Arc<Self>,
        own: impl FnOnce() -> Message,
    ) -> Result<Arc<Session>, Error> {
        if let Some(session) = self.open_session() {
            return Ok(session);
        }
        {
            let mut history = lock(&self.history);
            if history.initialize.is_none() {
                history.initialize = Some(own());
                history.initialized = Some(Message::raw(Initialized::METHOD, Payload::absent()));
            }
        }
        Box::pin(self.join_handshake()).await
    }

    async fn join_handshake(self: &Arc<Self>) -> Result<Arc<Session>, Error> {
        let connection = self.connection().await?;
        let handshake = {
            let mut slot = lock(&connection.handshake);
            if let Some(session) = connection.session.get() {
                return Ok(session.clone());
            }
            let start = || self.clone().handshake(connection.clone()).boxed().shared();
            slot.get_or_insert_with(start).clone()
        };
        // If the caller gives up, the upstream's answer must still be taken.
        let _driver = DriveOnDrop(handshake.clone());
        handshake.await
    }

    async fn handshake(
        self: Arc<Self>,
        connection: Arc<Connection>,
    ) -> Result<Arc<Session>, Error> {
        let outcome = self.replay(&connection).await;
        lock(&connection.handshake).take();
        outcome
    }

    async fn replay(&self, connection: &Connection) -> Result<Arc<Session>, Error> {
        let initialize = lock(&self.history).initialize.clone();
        let initialize = initialize.ok_or_else(|| unavailable(DOWN))?;
        let session = Arc::new(connection.initialize(initialize, self.inbox.is_private()).await?);
        let (initialized, settings) = {
            let history = lock(&self.history);
            let Some(initialized) = history.initialized.clone() else {
                // Under the lock, so that the caller's `initialized` finds the session open.
                return Ok(connection.session.get_or_init(|| session).clone());
            };
            (initialized, history.settings.values().cloned().collect::<Vec<_>>())
        };
        session.peer.send(initialized.carried()).await.map_err(failure)?;
        lock(&self.history).is_initializing = false;
        for mut setting in settings {
            remove_meta(setting.params_mut(), &[&key::PROGRESS_TOKEN]);
            if let Err(error) = session.peer.request(setting).progress(false).await {
                let upstream = &self.settings.name;
                tracing::warn!(upstream, %error, "the restarted upstream refused a setting of its session");
            }
        }
        Ok(connection.session.get_or_init(|| session).clone())
    }

    /// Passes on a notification of the session, or drops it if no session is open. `initialized` is
    /// also kept, for the next handshake to send.
    pub(super) async fn notify_session(&self, cx: &Context) -> Result<(), Error> {
        let session = {
            let mut history = lock(&self.history);
            if cx.is::<Initialized>() {
                history.initialized = Some(cx.message().clone());
                self.inbox.open(cx);
            }
            self.open_session()
        };
        let Some(session) = session else { return Ok(()) };
        let sent = session.peer.send(cx.message().clone().carried()).await;
        if cx.is::<Initialized>() {
            lock(&self.history).is_initializing = false;
        }
        sent
    }

    /// Notes a request that the upstream has accepted, if its effect lasts as long as the session.
    pub(super) fn remember_setting(&self, cx: &Context) {
        let uri = || cx.params()["uri"].as_str().map(String::from);
        match cx.method() {
            SetLevel::METHOD => lock(&self.history).settings.insert(None, cx.message().clone()),
            Subscribe::METHOD => lock(&self.history).settings.insert(uri(), cx.message().clone()),
            Unsubscribe::METHOD => lock(&self.history).settings.remove(&uri()),
            _ => None,
        };
    }

    /// Restarts the upstream as soon as it ends if the caller is in a session, so that the
    /// subscriptions go on. Without a session, the next call restarts it.
    pub(super) async fn keep_session_alive(self: &Arc<Self>) {
        let mut connections = self.current.subscribe();
        loop {
            let current = connections.borrow_and_update().clone();
            if let Some(connection) = current {
                connection.client.closed().await;
                if connection.session.get().is_some()
                    && self.inbox.has_session()
                    && !self.is_stopping()
                {
                    self.restore_session().await;
                    continue;
                }
            }
            let _ = connections.changed().await;
        }
    }

    /// Whether this backend, or the server in front of it, is shutting down.
    fn is_stopping(&self) -> bool {
        let is_closing = |peer: Peer| peer.exchange.endpoint.lifecycle.closing.reason().is_some();
        self.stop.reason().is_some() || self.inbox.audience().peer.is_some_and(is_closing)
    }

    async fn restore_session(self: &Arc<Self>) {
        while !self.is_stopping() {
            match self.join_handshake().await {
                Ok(session) => {
                    return self.inbox.announce_restart(&session.result["capabilities"]).await;
                }
                Err(_) if self.is_stopping() => return,
                Err(error) => tracing::warn!(
                    upstream = self.settings.name,
                    ?error,
                    "the upstream did not start again"
                ),
            }
            let not_before = self.backoff.lock().await.not_before;
            sleep(self.settings.first_delay.max(not_before.duration_since(Instant::now()))).await;
        }
    }
}

/// Gives a handshake that is still in progress a task of its own.
struct DriveOnDrop(Handshake);

impl Drop for DriveOnDrop {
    fn drop(&mut self) {
        if let (None, Ok(runtime)) = (self.0.peek(), Handle::try_current()) {
            runtime.spawn(self.0.clone());
        }
    }
}
