#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod capabilities;
mod client;
mod cursor;
mod install;
mod layer;
mod offer;
mod router;
mod server;
mod variant;

use mcp_extend::{Error, Payload, Peer};
use serde_json::json;

pub use self::{
    client::{InVariant, VariantsClient, VariantsHost},
    layer::active,
    server::Variants,
    variant::{Deprecation, Hints, Offer, Status, Variant},
};

/// The extension's identifier.
pub const ID: &str = "io.modelcontextprotocol/server-variants";

/// The `_meta` key that selects a variant on a request, and names one on a notification.
pub const META_KEY: &str = "io.modelcontextprotocol/server-variant";

/// The HTTP header that selects a variant where `_meta` does not.
pub const HEADER: &str = "mcp-server-variant";

/// The answer to a selection that is not among `offered`, whether it exists or not.
fn not_offered(requested: &Payload, offered: &[&str]) -> Error {
    if offered.is_empty() {
        return Error::invalid_params("Server variants not supported");
    }
    let data = Payload::from(json!({"availableVariants": offered}));
    Error::invalid_params("Invalid server variant")
        .with_data(data.with("requestedVariant", requested.clone()))
}

/// A peer's settings. The Go SDK has them under `experimental`.
fn settings_of(peer: &Peer) -> Option<&Payload> {
    peer.extension(ID).or_else(|| peer.capabilities()["experimental"].get(ID))
}
