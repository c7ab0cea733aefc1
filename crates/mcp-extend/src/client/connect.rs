//! Finds out which era a server speaks, and opens the connection in that one.

use std::{fmt, sync::Arc};

use http::StatusCode;

use super::Client;
use crate::{
    base::{Error, ErrorKind, Payload, Reason, code, key},
    call::{Channel, Endpoint, EndpointHandle, Exchange, Peer},
    config::Config,
    engine::Connection,
    protocol::{
        Message, Notification, PeerInfo, Request, Revision, Revisions,
        method::{Discover, Initialize, Initialized},
    },
    transport::{Transport, is_transient},
};

/// A built client that is not connected. It can connect any number of times.
#[derive(Clone)]
pub struct Connector(pub(super) Arc<EndpointHandle>);

impl Connector {
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self(Arc::new(EndpointHandle(Arc::new(endpoint))))
    }

    /// What the client was built from.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Connects to a child process, an HTTP endpoint, a [`Server`](crate::Server) in this process, or
    /// any other [`Transport`].
    ///
    /// It asks `server/discover` first, and falls back to `initialize` unless the answer shows a
    /// stateless server. A client with a mounted `rmcp` handler tries `initialize` first.
    /// [`Builder::revisions`](crate::Builder::revisions) can limit it to one era.
    pub async fn connect(&self, transport: impl Into<Transport>) -> Result<Client, Error> {
        let (endpoint, mut transport) = (&self.0.0, transport.into());
        endpoint.lifecycle.start().await?;
        let mut opened = transport.open(endpoint).await?;
        let mut negotiated = negotiate(&opened.connection).await;

        // Some handshake servers exit when their first message is not `initialize`.
        let has_exited = negotiated
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Cancelled(Reason::Disconnected));
        let can_retry = transport.can_reopen() && endpoint.revisions.contains(Revision::LATEST);
        if let Some(revision) = handshake_revision(endpoint).filter(|_| has_exited && can_retry) {
            opened.close().await;
            opened = transport.open(endpoint).await?;
            negotiated = initialize(&opened.connection, revision).await;
        }
        match negotiated {
            Ok((peer, description)) => Ok(Client::new(peer, description, opened, self.clone())),
            Err(error) => Err(opened.explain(error).await),
        }
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connector").field(&self.0.info).finish()
    }
}

/// The server, and its answer to `server/discover` or `initialize`.
type Negotiated = Result<(Peer, Payload), Error>;

fn handshake_revision(endpoint: &Endpoint) -> Option<Revision> {
    endpoint.revisions.and(Revisions::HANDSHAKE).latest()
}

/// From here on, what arrives is read as coming from this peer.
pub(super) fn set_peer(connection: &Arc<Connection>, peer: Arc<PeerInfo>) -> Peer {
    connection.state.set_peer(peer.clone());
    Peer::new(Exchange::root(&connection.endpoint, Some(connection.clone()), peer))
}

async fn negotiate(connection: &Arc<Connection>) -> Negotiated {
    let endpoint = &connection.endpoint;
    let fallback = handshake_revision(endpoint);
    if let Some(revision) = fallback.filter(|_| !endpoint.revisions.contains(Revision::LATEST)) {
        return initialize(connection, revision).await;
    }
    if let Some(revision) = endpoint.opens_with {
        return match initialize(connection, revision).await {
            // The server has no handshake, so it is a stateless one.
            Err(error)
                if matches!(error.code(), code::UNSUPPORTED_VERSION | code::METHOD_NOT_FOUND) =>
            {
                discover(connection, false).await
            }
            outcome => outcome,
        };
    }
    let error = match discover(connection, fallback.is_some()).await {
        Err(error) => error,
        negotiated => return negotiated,
    };
    if offered(endpoint, &error).is_some() {
        return retry_with_offer(connection, error).await;
    }
    let Some(revision) = fallback.filter(|_| suggests_handshake(&error)) else { return Err(error) };
    match initialize(connection, revision).await {
        // A stateless server that was only slow to start says so now.
        Err(refusal) if refusal.code() == code::UNSUPPORTED_VERSION => {
            retry_with_offer(connection, refusal).await
        }
        // The first error says why a sign-in failed.
        Err(_) if error.kind() == ErrorKind::Unauthorized => Err(error),
        negotiated => negotiated,
    }
}

/// Whether `server/discover` failed in a way that a server which knows only `initialize` may cause.
pub(crate) fn suggests_handshake(error: &Error) -> bool {
    // The transport has already retried transient statuses. A lasting 500 is no outage here,
    // because some servers answer an unknown method with it.
    let is_outage = |status| is_transient(status) && status != StatusCode::INTERNAL_SERVER_ERROR;
    if error.http_status().is_some_and(is_outage) {
        return false;
    }
    match (error.kind(), error.code()) {
        (ErrorKind::Peer, code::UNSUPPORTED_VERSION) => {
            error.data().is_none_or(|data| !data["supported"].is_array())
        }
        (ErrorKind::Peer, code) => {
            !matches!(code, code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::OVERLOADED)
        }
        // Some gateways refuse a method that they do not know as unauthorized.
        (ErrorKind::Transport | ErrorKind::Unauthorized, _) => error.http_status().is_some(),
        (kind, _) => matches!(kind, ErrorKind::Invalid | ErrorKind::Cancelled(Reason::TimedOut)),
    }
}

/// The newest common version among those that the server named when it refused ours.
fn offered(endpoint: &Endpoint, refusal: &Error) -> Option<Revision> {
    let data = refusal.data().filter(|_| refusal.code() == code::UNSUPPORTED_VERSION)?;
    common(endpoint, &data["supported"])
}

/// Tries once more, with the newest of the versions that a refusal names.
async fn retry_with_offer(connection: &Arc<Connection>, refusal: Error) -> Negotiated {
    match offered(&connection.endpoint, &refusal) {
        Some(revision) if revision.has_handshake() => initialize(connection, revision).await,
        Some(_) => discover(connection, false).await,
        None => Err(refusal),
    }
}

fn common(endpoint: &Endpoint, theirs: &Payload) -> Option<Revision> {
    endpoint
        .revisions
        .iter()
        .find(|revision| theirs.items().iter().any(|version| version == revision.as_str()))
}

async fn discover(connection: &Arc<Connection>, is_probe: bool) -> Negotiated {
    let endpoint = &connection.endpoint;
    let mut request = set_peer(connection, PeerInfo::unknown(Revision::LATEST))
        .request(Message::raw(Discover::METHOD, Payload::object()));
    // Only a byte stream gets the probe's timeout. Over HTTP every server answers something, and a
    // sign-in may take minutes.
    if is_probe && connection.outbox().is_some() {
        request = request.timeout(endpoint.limits.probe_timeout);
    }
    let result = request.await?.into_inner();
    let versions = &result["supportedVersions"];
    match common(endpoint, versions) {
        Some(revision) if revision.has_handshake() => initialize(connection, revision).await,
        Some(revision) => Ok((
            described_peer(connection, revision, &result, &result.meta()[&*key::SERVER_INFO])?,
            result,
        )),
        None => Err(Error::invalid(format!(
            "the server speaks {versions}, and this client {}",
            endpoint.revisions
        ))),
    }
}

async fn initialize(connection: &Arc<Connection>, revision: Revision) -> Negotiated {
    let endpoint = &connection.endpoint;
    let params = Payload::object()
        .with("protocolVersion", revision.as_str())
        .with("capabilities", endpoint.table(revision).capabilities.clone())
        .with("clientInfo", endpoint.info.clone());
    let result = set_peer(connection, PeerInfo::unknown(revision))
        .request(Message::raw(Initialize::METHOD, params))
        .await?
        .into_inner();

    let chosen = &result["protocolVersion"];
    let ours = endpoint.revisions.and(Revisions::HANDSHAKE);
    // The TypeScript SDK still speaks this draft of the first version.
    let is_draft = |revision| revision == Revision::V2024_11_05 && chosen == "2024-10-07";
    let revision = ours.iter().find(|revision| chosen == revision.as_str() || is_draft(*revision));
    let revision = revision.ok_or_else(|| {
        Error::invalid(format!(
            "the server chose protocol version {chosen}, and this client speaks {ours}"
        ))
    })?;
    let peer = described_peer(connection, revision, &result, &result["serverInfo"])?;
    peer.send(Message::raw(Initialized::METHOD, Payload::absent())).await?;
    Ok((peer, result))
}

fn described_peer(
    connection: &Arc<Connection>,
    revision: Revision,
    result: &Payload,
    info: &Payload,
) -> Result<Peer, Error> {
    let capabilities = result.get("capabilities").filter(|capabilities| capabilities.is_object());
    let capabilities = capabilities
        .ok_or_else(|| Error::invalid("the server did not state its `capabilities`"))?
        .clone();
    Ok(set_peer(connection, Arc::new(PeerInfo { revision, capabilities, info: info.clone() })))
}
