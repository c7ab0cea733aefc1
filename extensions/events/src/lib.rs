#![cfg_attr(feature = "server", doc = include_str!("../README.md"))]
#![cfg_attr(not(feature = "server"), doc = "The client side of MCP Events (SEP-3415).")]
#![warn(missing_debug_implementations)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod client;
mod errors;
mod event;
mod secret;
#[cfg(feature = "server")]
mod server;
pub mod wire;

#[cfg(feature = "server")]
pub use mcp_extend_storage::Storage;

#[cfg(feature = "server")]
pub use self::server::{Definition, Events, Settings, Subscriber, Webhooks};
pub use self::{
    client::{EventsClient, EventsHost, Feed, FeedBuilder, Receiver, Update},
    event::{Descriptor, EventType, Mode, Occurrence},
    secret::Secret,
};

/// The extension's identifier.
pub const ID: &str = "io.modelcontextprotocol/events";

/// 128 random bits, safe in a header or URL.
fn random_token() -> String {
    format!("{:032x}", rand::random::<u128>())
}

fn millis(duration: std::time::Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Nothing here panics while it holds a lock, so a poisoned one is still sound.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
