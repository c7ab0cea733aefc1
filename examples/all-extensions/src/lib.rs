//! A support desk with all nine extensions, and `search` and `audit`, on one server and one client.
//!
//! `cargo run -p all-extensions` takes a [`tour`] of it. Each [`Part`] can be left out.

mod client;
mod server;

pub use self::{
    client::{client, tour},
    server::{CARD, CLOSED, Ticket, VIEW, desk, server},
};

/// One of the nine extensions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// `read` and `export` run as tasks.
    Tasks,
    /// A skill tells how to refund.
    Skills,
    /// `read` has a view.
    Apps,
    /// Card numbers are redacted, and the client checks what it sends.
    Interceptors,
    /// Only the `manager` variant has `export`.
    Variants,
    /// `close` publishes an event.
    Events,
    /// What `read` gives is untrusted.
    TrustAnnotations,
    /// `close` declares its effect.
    ActionMetadata,
    /// `close` and `export` are in groups.
    Groups,
}

impl Part {
    /// All nine.
    pub const ALL: [Self; 9] = [
        Self::Tasks,
        Self::Skills,
        Self::Apps,
        Self::Interceptors,
        Self::Variants,
        Self::Events,
        Self::TrustAnnotations,
        Self::ActionMetadata,
        Self::Groups,
    ];
}
