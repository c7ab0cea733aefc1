//! What the specification fixes: revisions, core methods, envelopes and headers.

pub(crate) mod core;
pub(crate) mod frame;
pub(crate) mod headers;
mod message;
pub mod method;
mod revision;
pub(crate) mod skim;

pub(crate) use self::revision::Revisions;
pub use self::{core::Kind, message::Message, revision::Revision};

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
}
