//! One process of the upstream, or one HTTP client of it.

use std::sync::{
    Arc, Mutex, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use futures_util::future::{BoxFuture, Shared};
use tokio::time::Instant;

use crate::{
    base::{Error, ErrorKind, Payload, Reason},
    call::Peer,
    client::Client,
    protocol::{Message, PeerInfo, Revision},
};

pub(super) const ENDED: &str = "The upstream server ended before it answered";
pub(super) const DOWN: &str = "The upstream server is down";

pub(super) type Handshake = Shared<BoxFuture<'static, Result<Arc<Session>, Error>>>;

pub(super) struct Connection {
    pub(super) client: Client,
    /// The peer to which stateless messages are sent.
    pub(super) stateless: Peer,
    pub(super) started: Instant,
    /// The `initialize` in progress. All waiters share it, so it goes on when one of them gives up.
    pub(super) handshake: Mutex<Option<Handshake>>,
    pub(super) session: OnceLock<Arc<Session>>,
    has_answered: AtomicBool,
}

/// A handshake session with the upstream.
pub(super) struct Session {
    /// Keeps the connection from closing while a call uses the session.
    _client: Client,
    pub(super) peer: Peer,
    /// The result of `initialize`.
    pub(super) result: Payload,
}

impl Connection {
    pub(super) fn new(client: Client) -> Self {
        Self {
            stateless: Peer::clone(&client),
            client,
            started: Instant::now(),
            handshake: Mutex::default(),
            session: OnceLock::new(),
            has_answered: AtomicBool::new(false),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.client.exchange.connection_state().is_some_and(|it| it.closing.reason().is_none())
    }

    /// Whether it ever worked. One that ends before that did not start properly.
    pub(super) fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    pub(super) fn note_answer(&self) {
        self.has_answered.store(true, Ordering::Relaxed);
    }

    /// The peer to which a handshake caller's messages are sent until the session is open.
    pub(super) fn before_session(&self, revision: Revision) -> Peer {
        self.client.assume(PeerInfo::unknown(revision))
    }

    /// Sends `initialize`, and takes the version that the upstream chooses.
    pub(super) async fn initialize(
        &self,
        message: Message,
        is_private: bool,
    ) -> Result<Session, Error> {
        let requested = nearest_revision(&message.params()["protocolVersion"]);
        let request = self.before_session(requested).request(message.carried());
        let request = request.progress(false).single_round().no_timeout().in_order(is_private);
        let outcome = request.await.map_err(failure);
        let result = outcome
            .inspect_err(|_| drop(self.client.assume(PeerInfo::unknown(Revision::LATEST))))?
            .into_inner();
        self.note_answer();
        let peer = self.client.assume(Arc::new(PeerInfo {
            revision: nearest_revision(&result["protocolVersion"]),
            capabilities: result["capabilities"].flattened(),
            info: result["serverInfo"].flattened(),
        }));
        Ok(Session { _client: self.client.clone(), peer, result })
    }
}

fn nearest_revision(version: &Payload) -> Revision {
    Revision::nearest_handshake(&version.as_str().unwrap_or_default())
}

/// Whether a message to this caller would be read now. A session over HTTP may have no stream open.
pub(super) fn is_listening(peer: &Peer) -> bool {
    let outbox = peer.exchange.connection.as_ref().and_then(|connection| connection.outbox());
    outbox.is_some_and(|outbox| outbox.is_attached())
}

pub(super) fn disconnect(peer: &Peer, reason: Reason) {
    if let Some(connection) = &peer.exchange.connection {
        connection.close(reason);
    }
}

pub(super) fn is_byte_stream(peer: &Peer) -> bool {
    peer.exchange.connection.as_ref().is_some_and(|connection| connection.outbox().is_some())
}

/// The error that the caller gets. One from the upstream is passed on unchanged. For a local failure
/// the caller gets a short summary, and only the log has the details.
pub(super) fn failure(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Peer => error.carried(),
        ErrorKind::Cancelled(Reason::Disconnected) => unavailable(ENDED),
        ErrorKind::Transport => error.summarized("The upstream server could not be reached"),
        ErrorKind::Unauthorized => {
            error.summarized("The upstream server refused the proxy's credentials")
        }
        ErrorKind::Invalid => error.summarized("The upstream server gave an invalid answer"),
        _ => error,
    }
}

pub(super) fn unavailable(message: &str) -> Error {
    Error::transport(message).disclosed()
}
