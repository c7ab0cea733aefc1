//! What the specification fixes: revisions, core methods, envelopes and headers.

pub(crate) mod content;
pub(crate) mod core;
pub(crate) mod downgrade;
pub(crate) mod envelope_scanner;
pub(crate) mod frame;
pub(crate) mod headers;
pub(crate) mod input;
mod message;
pub mod method;
pub(crate) mod misprint;
mod negotiation;
mod repair;
mod revision;

pub use self::{
    core::Kind,
    message::Message,
    method::{Body, Notification, Request},
    revision::Revision,
};
pub(crate) use self::{
    negotiation::{Negotiation, PeerInfo},
    revision::Revisions,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum Side {
    Client,
    Server,
}

impl Side {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }

    /// Whether this side answers input that shows no id. A client does not, since such input is
    /// usually something that a server printed by mistake.
    pub(crate) fn answers_without_id(self) -> bool {
        self == Self::Server
    }

    /// Whether this side may start a message under `revision`. A stateless server sends no
    /// requests, and notifications only on the stream of a request that it is handling.
    pub(crate) fn may_initiate(self, revision: Revision) -> bool {
        self == Self::Client || revision.has_handshake()
    }
}
