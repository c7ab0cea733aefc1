//! Where a request came from: its TCP connection, its session and its caller.

use std::{net::SocketAddr, sync::Arc};

use http::{HeaderValue, Version, request::Parts};

use super::{
    Shared,
    connections::{Usage, hash},
};
use crate::base::{Caller, Machine, Tenant};

/// What is known about a request's connection.
#[derive(Clone)]
pub(super) struct Socket {
    /// Tells anonymous callers apart.
    pub(super) id: Option<u64>,
    pub(super) address: Option<SocketAddr>,
    /// `None` if another server has accepted it, such as `axum::serve`.
    pub(super) usage: Option<Arc<Usage>>,
}

impl Socket {
    /// The connection of a request that has come through other tower services.
    pub(super) fn of(parts: &mut Parts) -> Self {
        if let Some(socket) = parts.extensions.remove() {
            return socket;
        }
        let address: Option<SocketAddr> = parts.extensions.get().copied();
        // Servers on tokio run each HTTP/1 connection, with its requests, in a task of its own.
        let task = || tokio::task::try_id().filter(|_| parts.version < Version::HTTP_2);
        Self { id: address.map(hash).or_else(|| task().map(hash)), address, usage: None }
    }

    pub(super) fn machine(&self) -> Machine {
        self.address.map(|address| address.ip().into()).unwrap_or_default()
    }
}

/// Who sent a request, as far as that is known.
pub(super) struct Sender {
    pub(super) socket: Socket,
    pub(super) caller: Option<Caller>,
    /// The session that the request names.
    pub(super) session: Option<HeaderValue>,
}

impl Sender {
    /// Whose share the request and its response count against.
    pub(super) fn tenant(&self, shared: &Shared) -> Tenant {
        let session = self.session.as_ref().filter(|_| self.caller.is_none());
        let session = session.and_then(|id| shared.sessions.connection_id(id));
        Tenant::new(self.caller.as_ref(), self.socket.machine(), session.or(self.socket.id))
    }
}
