#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod card;
#[cfg(feature = "client")]
mod client;
#[cfg(feature = "client")]
mod documents;
mod server;

#[cfg(feature = "client")]
pub use self::client::CardClient;
pub use self::{
    card::{Card, Header, Input, Remote, Repository},
    server::ServerCard,
};

/// The extension's identifier. It is not advertised: a card is read before any connection.
pub const ID: &str = "io.modelcontextprotocol/server-card";

/// The media type of a card.
pub const MEDIA_TYPE: &str = "application/mcp-server-card+json";

const CATALOG_MEDIA_TYPE: &str = "application/ai-catalog+json";
const CATALOG_PATH: &str = "/.well-known/ai-catalog.json";
/// Where a card is, under the server's endpoint.
const CARD_PATH: &str = "server-card";
