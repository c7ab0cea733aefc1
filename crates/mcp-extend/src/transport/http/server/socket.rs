//! The TCP connection that a request came on.

use std::{hash::BuildHasher, net::SocketAddr};

use foldhash::fast::FixedState;
use http::{Version, request::Parts};

use crate::base::Tenant;

/// What is known about a request's connection.
#[derive(Clone, Default)]
pub(super) struct Socket {
    /// Tells anonymous callers apart.
    pub(super) id: Option<u64>,
    pub(super) address: Option<SocketAddr>,
}

impl Socket {
    /// The connection of a request that another server has accepted, such as `axum::serve`.
    pub(super) fn of(parts: &Parts) -> Self {
        let (address, hasher) = (parts.extensions.get().copied(), FixedState::default());
        // Servers on tokio run each HTTP/1 connection, with its requests, in a task of its own.
        let task = || tokio::task::try_id().filter(|_| parts.version < Version::HTTP_2);
        let id = match address {
            Some(address) => Some(hasher.hash_one(address)),
            None => task().map(|task| hasher.hash_one(task)),
        };
        Self { id, address }
    }

    pub(super) fn tenant(&self, parts: &Parts) -> Tenant {
        Tenant::new(parts.extensions.get(), self.id)
    }
}
