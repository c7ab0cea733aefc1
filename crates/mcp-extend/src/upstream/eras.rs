//! Which eras the upstream speaks, and so whether a caller is carried or translated.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use super::{
    Upstream,
    backend::Backend,
    builder::Settings,
    connection::Session,
    pool::{Lease, Owner},
    translate::{self, StatelessSession, to_handshake},
};
use crate::{
    base::{Error, ErrorKind, Payload, code, key, lock},
    call::{Call, Context, Reply},
    client,
    protocol::{
        Kind, Message, Request, Revision,
        method::{Initialize, Listen},
    },
    transport::is_transient,
};

/// How a caller's messages reach the upstream.
pub(super) enum Path {
    /// Both are in a handshake session.
    Session(Lease, Arc<Session>),
    /// Both are stateless.
    Stateless(Lease),
    /// The caller is in a session, and the upstream is only stateless.
    ToStateless(Lease, Arc<StatelessSession>),
    /// The caller is stateless, and the upstream knows only the handshake.
    ToHandshake(Lease, Arc<Session>),
}

impl Path {
    pub(super) fn backend(&self) -> &Backend {
        match self {
            Self::Session(backend, _)
            | Self::Stateless(backend)
            | Self::ToStateless(backend, _)
            | Self::ToHandshake(backend, _) => backend,
        }
    }
}

/// What is known about the eras that the upstream speaks. A refusal is recorded only if no caller
/// could have provoked it. Otherwise one caller could change how all others are served.
pub(super) struct Eras {
    has_stateless: Mutex<Option<bool>>,
    lacks_handshake: AtomicBool,
    /// The application has not ruled `server/discover` out.
    pub(super) may_discover: bool,
    may_initialize: bool,
    /// Held while we ask, so that a burst of calls asks once.
    probing: tokio::sync::Mutex<()>,
}

impl Eras {
    pub(super) fn new(settings: &Settings) -> Self {
        // A client that cannot be built fails each start, with the reason.
        let connector = settings.connector(|client| client).ok();
        let allows = |has_handshake: bool| {
            let mut revisions = connector.iter().flat_map(|it| it.config().revisions());
            connector.is_none() || revisions.any(|it| it.has_handshake() == has_handshake)
        };
        Self {
            has_stateless: Mutex::new((!allows(false)).then_some(false)),
            lacks_handshake: AtomicBool::new(!allows(true)),
            may_discover: allows(false),
            may_initialize: allows(true),
            probing: tokio::sync::Mutex::default(),
        }
    }

    fn has_stateless(&self) -> Option<bool> {
        *lock(&self.has_stateless)
    }

    pub(super) fn lacks_stateless(&self) -> bool {
        self.has_stateless() == Some(false)
    }

    pub(super) fn lacks_handshake(&self) -> bool {
        self.lacks_handshake.load(Ordering::Relaxed)
    }

    pub(super) fn set_stateless(&self, verdict: Option<bool>) {
        if self.may_discover {
            *lock(&self.has_stateless) = verdict;
        }
    }
}

impl Upstream {
    /// Finds the way for a caller, and opens what is not open yet.
    pub(super) async fn path(&self, cx: &Context) -> Result<Path, Error> {
        if cx.revision().has_handshake() {
            return self.session_path(cx).await;
        }
        let has_stateless = match self.eras.has_stateless() {
            Some(known) => known,
            None => Box::pin(self.find_era(cx)).await?,
        };
        match has_stateless {
            true => Ok(Path::Stateless(self.pool.lease(Owner::stateless(cx), cx)?)),
            false => Box::pin(self.path_to_handshake(cx)).await,
        }
    }

    pub(super) async fn session_path(&self, cx: &Context) -> Result<Path, Error> {
        if let Some(session) = self.stateless_sessions.find(cx) {
            return Ok(Path::ToStateless(self.pool.lease(Owner::stateless(cx), cx)?, session));
        }
        if self.eras.lacks_handshake() {
            match Box::pin(self.path_to_stateless(cx, None)).await {
                // It has been replaced by an older server since.
                Err(error) if self.eras.may_initialize && means_handshake(&error) => {
                    self.eras.lacks_handshake.store(false, Ordering::Relaxed);
                }
                outcome => return outcome,
            }
        }
        let backend = self.pool.lease(Owner::session(cx), cx)?;
        match backend.session(|| own_initialize(cx)).await {
            Ok(session) => Ok(Path::Session(backend, session)),
            Err(refusal) => Box::pin(self.after_refused_initialize(backend, refusal, cx)).await,
        }
    }

    /// Translates for the caller if the upstream refused `initialize` because it is only stateless.
    async fn after_refused_initialize(
        &self,
        backend: Lease,
        refusal: Error,
        cx: &Context,
    ) -> Result<Path, Error> {
        if !may_lack_handshake(&refusal) || !self.eras.may_discover {
            return Err(refusal);
        }
        let discovery = backend.probe(Some(cx)).await.ok();
        let Some(discovery) = discovery.filter(|it| !offers(&it["supportedVersions"], true)) else {
            return Err(refusal);
        };
        let requested = cx.params()["protocolVersion"].as_str();
        let is_known = requested.is_none_or(|version| Revision::find(&version).is_some());
        if refusal.code() == code::METHOD_NOT_FOUND
            || refusal.code() == code::UNSUPPORTED_VERSION && is_known
        {
            self.eras.lacks_handshake.store(true, Ordering::Relaxed);
        }
        self.eras.set_stateless(Some(true));
        backend.forget_session();
        self.pool.transfer(&Owner::session(cx), &Owner::stateless(cx));
        self.path_to_stateless(cx, Some(discovery)).await
    }

    async fn path_to_stateless(&self, cx: &Context, known: Option<Payload>) -> Result<Path, Error> {
        let backend = self.pool.lease(Owner::stateless(cx), cx)?;
        let mut discovery = match known {
            Some(discovery) => discovery,
            None => backend.probe(Some(cx)).await?,
        };
        if backend.loses_logs() {
            discovery.entry("capabilities").remove("logging");
        }
        let session = self.stateless_sessions.open(&backend, discovery, cx);
        Ok(Path::ToStateless(backend, session))
    }

    async fn path_to_handshake(&self, cx: &Context) -> Result<Path, Error> {
        let backend = self.pool.lease(to_handshake::owner(&self.settings, cx), cx)?;
        match to_handshake::session(&backend, cx).await {
            Ok(session) => Ok(Path::ToHandshake(backend, session)),
            // It is stateless after all, and only lacks `server/discover` or was slow to start.
            Err(error)
                if self.eras.may_discover
                    && matches!(
                        error.code(),
                        code::METHOD_NOT_FOUND | code::UNSUPPORTED_VERSION
                    ) =>
            {
                self.eras.set_stateless(Some(true));
                backend.forget_session();
                self.pool.transfer(&to_handshake::owner(&self.settings, cx), &Owner::stateless(cx));
                Ok(Path::Stateless(self.pool.lease(Owner::stateless(cx), cx)?))
            }
            Err(error) => {
                // The upstream may have been down when we took it for a handshake server, so ask again.
                self.eras.set_stateless(None);
                Err(error)
            }
        }
    }

    /// Whether to answer `server/discover` for an upstream that knows only the handshake.
    pub(super) fn translates(&self, cx: &Context) -> bool {
        self.settings.always_translates || needs_stateless(cx)
    }

    /// Whether to send a stateless request on before the upstream's era is known.
    ///
    /// Some clients send `server/discover` to a process that they start only for that, so any request
    /// may be the first on a byte stream. It is held back if a handshake server might run it without
    /// the caller's roots or input.
    pub(super) fn may_try_as_is(&self, cx: &Context) -> bool {
        !cx.revision().has_handshake()
            && cx.http().is_none()
            && self.eras.has_stateless().is_none()
            && !self.translates(cx)
            && (is_repeatable(cx) || !translate::can_be_asked(cx))
    }

    /// Learns the era from the answer to a request. `None` if it must be made again, translated.
    pub(super) async fn try_as_is(&self, call: &Call) -> Option<Result<Reply, Error>> {
        let attempt = async {
            let path = Path::Stateless(self.pool.lease(Owner::stateless(call), call)?);
            let connection = path.backend().connection().await?;
            path.backend().await_first_answer(&connection, false, self.serve(&path, call)).await
        };
        let outcome = attempt.await;
        if outcome.as_ref().is_ok_and(|it| !it.is_carried() || it.get(&key::RESULT_TYPE).is_some())
        {
            self.eras.set_stateless(Some(true));
        }
        if self.find_era(call).await.unwrap_or(true) {
            return Some(outcome);
        }
        let is_refusal = |error: &Error| match error.kind() {
            ErrorKind::Peer => error.code() != code::INTERNAL_ERROR,
            _ => error.http_status().is_some_and(|it| it.is_client_error() && !is_transient(it)),
        };
        let has_run = !is_repeatable(call) && !outcome.as_ref().is_err_and(is_refusal);
        has_run.then(|| outcome.map(|reply| Reply::translated(reply.into_payload())))
    }

    /// Tells whether the upstream is stateless, and asks it if no caller's message has shown that.
    async fn find_era(&self, cx: &Context) -> Result<bool, Error> {
        let _probing = self.eras.probing.lock().await;
        if self.eras.has_stateless().is_none() {
            self.learn(self.undecided_backend(cx)?.probe(None).await)?;
        }
        Ok(!self.eras.lacks_stateless())
    }

    /// The upstream's discovery result, or `null` if it knows only the handshake.
    pub(super) async fn discover_ahead(&self) -> Result<Payload, Error> {
        let backend = self.pool.spare();
        backend.connection().await?;
        if !self.eras.may_discover {
            return Ok(Payload::null());
        }
        self.learn(backend.probe(None).await)
    }

    fn learn(&self, outcome: Result<Payload, Error>) -> Result<Payload, Error> {
        let discovery = match outcome {
            Err(error) if means_handshake(&error) => Payload::null(),
            outcome => outcome?,
        };
        self.eras.set_stateless(Some(offers(&discovery["supportedVersions"], false)));
        self.learn_info(&discovery.meta()[&*key::SERVER_INFO]);
        Ok(discovery)
    }

    pub(super) fn learn_info(&self, info: &Payload) {
        if info.is_object() {
            self.info.get_or_init(|| info.flattened());
        }
    }

    /// Until the era is known, a stateless HTTP caller uses the spare process, which then goes to
    /// whoever needs one first. So a caller who falls back to `initialize` starts no second one.
    pub(super) fn undecided_backend(&self, cx: &Context) -> Result<Lease, Error> {
        match Owner::stateless(cx) {
            Owner::Everybody if self.eras.has_stateless() != Some(true) => Ok(self.pool.spare()),
            owner => self.pool.lease(owner, cx),
        }
    }
}

/// An `initialize` in the caller's name, for a session whose own `initialize` did not reach us.
fn own_initialize(cx: &Context) -> Message {
    let params = Payload::object()
        .with("protocolVersion", cx.revision().as_str())
        .with("capabilities", cx.peer().capabilities().clone())
        .with("clientInfo", cx.peer().info().clone());
    Message::raw(Initialize::METHOD, params)
}

/// Whether our server lacks the handshake, or has an extension that does not work with it.
fn needs_stateless(cx: &Context) -> bool {
    let config = &cx.endpoint().config;
    let Some(handshake) = config.revisions().find(|revision| revision.has_handshake()) else {
        return true;
    };
    config.extensions().any(|id| !config.has_extension(id, handshake))
}

fn is_repeatable(cx: &Context) -> bool {
    Kind::listed_by(cx.method()).is_some() || cx.is::<Listen>()
}

/// Whether a list of versions has one of the given era.
pub(super) fn offers(versions: &Payload, has_handshake: bool) -> bool {
    let mut known = versions.items().iter().filter_map(|it| Revision::find(&it.as_str()?));
    known.any(|revision| revision.has_handshake() == has_handshake)
}

/// Whether an error to `server/discover` shows a server that knows only the handshake.
pub(super) fn means_handshake(error: &Error) -> bool {
    match error.data().filter(|_| error.code() == code::UNSUPPORTED_VERSION) {
        Some(data) => !offers(&data["supported"], false),
        None => client::suggests_handshake(error),
    }
}

fn may_lack_handshake(refusal: &Error) -> bool {
    let is_of_form = matches!(
        refusal.code(),
        code::METHOD_NOT_FOUND
            | code::UNSUPPORTED_VERSION
            | code::INVALID_REQUEST
            | code::INVALID_PARAMS
            | code::HEADER_MISMATCH
    );
    is_of_form || refusal.http_status() == Some(http::StatusCode::BAD_REQUEST)
}
