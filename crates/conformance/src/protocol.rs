//! The parts of the core protocol that the suite needs in order to play a client or a server.

use serde_json::{Value, json};

use crate::combination::Version;
use crate::seed::Seed;

pub(crate) const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub(crate) const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";

/// The request with which a client begins.
pub(crate) fn first_method(version: Version) -> &'static str {
    match version {
        Version::Stateless => "server/discover",
        Version::Handshake => "initialize",
    }
}

/// The extensions that the suite declares: the fixture's own two, and one that it cannot know.
pub(crate) fn suite_extensions(seed: Seed) -> Value {
    json!({
        "test.sep3371/alpha": {},
        "test.sep3371/beta": {},
        "test.sep3371/suite": { "nonce": seed.nonce(), "nested": { "list": [1, "two", { "three": true }] } },
    })
}

fn client_capabilities(seed: Seed) -> Value {
    json!({ "roots": {}, "elicitation": { "form": {} }, "extensions": suite_extensions(seed) })
}

fn implementation() -> Value {
    json!({ "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") })
}

pub(crate) fn initialize_params(seed: Seed) -> Value {
    json!({
        "protocolVersion": Version::Handshake,
        "capabilities": client_capabilities(seed),
        "clientInfo": implementation(),
    })
}

/// Adds the `_meta` that a 2026-07-28 client sends in every message. A check may set its own capabilities.
pub(crate) fn with_client_meta(mut params: Value, seed: Seed) -> Value {
    let meta = &mut params["_meta"];
    meta[PROTOCOL_VERSION] = json!(Version::Stateless);
    meta["io.modelcontextprotocol/clientInfo"] = implementation();
    if meta.get(CLIENT_CAPABILITIES).is_none() {
        meta[CLIENT_CAPABILITIES] = client_capabilities(seed);
    }
    params
}

/// The `result` or `error` for a request that an SDK makes by itself. Other requests belong to a check.
pub(crate) fn routine_outcome(method: &str, version: Version, seed: Seed) -> Option<Value> {
    let capabilities = || json!({ "tools": {}, "resources": { "subscribe": true }, "extensions": suite_extensions(seed) });
    Some(match (method, version) {
        ("ping", _) => json!({ "result": {} }),
        ("initialize", Version::Handshake) => json!({ "result": {
            "protocolVersion": version, "capabilities": capabilities(), "serverInfo": implementation(),
        }}),
        ("server/discover", Version::Stateless) => json!({ "result": {
            "supportedVersions": [version], "capabilities": capabilities(), "ttlMs": 0, "cacheScope": "private",
            "_meta": { "io.modelcontextprotocol/serverInfo": implementation() },
        }}),
        ("initialize" | "server/discover", _) => {
            json!({ "error": { "code": -32601, "message": format!("This run speaks only {version}") } })
        }
        ("tools/list", _) => json!({ "result": {
            "tools": [{ "name": "probe", "inputSchema": { "type": "object" } }], "ttlMs": 0, "cacheScope": "private",
        }}),
        _ => return None,
    })
}
