//! The core protocol that surrounds the checks: opening a connection, and answering routine requests.

use serde_json::{Value, json};

use crate::failure::{Checked, Failure, same};
use crate::link::request_id;
use crate::probe::Probe;
use crate::session::Session;
use crate::{Role, Seed, Version};

pub(crate) const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";

/// The extensions that the suite declares: the fixture's own two, and one that it cannot know.
pub(crate) fn suite_extensions(seed: Seed) -> Value {
    json!({
        "test.sep3371/alpha": {},
        "test.sep3371/beta": {},
        "test.sep3371/suite": { "nonce": seed.nonce(), "nested": { "list": [1, "two", { "three": true }] } },
    })
}

fn client_capabilities(seed: Seed) -> Value {
    json!({ "roots": {}, "extensions": suite_extensions(seed) })
}

fn implementation() -> Value {
    json!({ "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") })
}

/// Adds what a 2026-07-28 client says in every message, unless a check has said it differently.
pub(crate) fn with_client_meta(mut params: Value, seed: Seed) -> Value {
    let meta = &mut params["_meta"];
    meta[PROTOCOL_VERSION] = json!(Version::Stateless);
    meta["io.modelcontextprotocol/clientInfo"] = implementation();
    if meta.get(CLIENT_CAPABILITIES).is_none() {
        meta[CLIENT_CAPABILITIES] = client_capabilities(seed);
    }
    params
}

pub(crate) async fn open(session: &mut Session) -> Checked {
    let ready =
        session.wait("a ready event", |session| session.events("ready").next().cloned()).await?;
    session.connect(&ready)?;
    let version = session.combination.version;
    match (session.combination.role, version) {
        (Role::Client, _) => {}
        (Role::Server, Version::Stateless) => {
            drop(ask(session, "server/discover", json!({})).await?)
        }
        (Role::Server, Version::Handshake) => {
            let params = json!({
                "protocolVersion": version,
                "capabilities": client_capabilities(session.seed),
                "clientInfo": implementation(),
            });
            let result = ask(session, "initialize", params).await?;
            same("the protocol version", &result["protocolVersion"], json!(version))?;
            session.notify("notifications/initialized", json!({}), None);
        }
    }
    Probe::round_trip(session).await?;
    if session.combination.role == Role::Client {
        let spoken = session.received().filter_map(|message| {
            message["params"]
                .get("protocolVersion")
                .or(message["params"]["_meta"].get(PROTOCOL_VERSION))
        });
        same("the protocol version", spoken.last().unwrap_or(&Value::Null), json!(version))?;
    }
    Ok(())
}

async fn ask(session: &mut Session, method: &str, params: Value) -> Checked<Value> {
    let id = session.request(method, params, None);
    let expected = format!("a result for {method}");
    let response = session.wait(&expected, |session| session.response(&id).cloned()).await?;
    response.get("result").cloned().ok_or_else(|| Failure::new(expected, response))
}

/// The capabilities that the fixture put on the wire.
pub(crate) fn declared_capabilities(session: &mut Session) -> Value {
    session.recall_opening();
    let (method, pointer) = match (session.combination.role, session.combination.version) {
        (Role::Server, _) => (Value::Null, "/result/capabilities"),
        (Role::Client, Version::Handshake) => ("initialize".into(), "/params/capabilities"),
        (Role::Client, Version::Stateless) => {
            ("tools/call".into(), "/params/_meta/io.modelcontextprotocol~1clientCapabilities")
        }
    };
    let mut messages = session.received().filter(|message| message["method"] == method);
    messages.find_map(|message| message.pointer(pointer)).cloned().unwrap_or_default()
}

/// Answers the requests that an SDK makes by itself.
pub(crate) fn answer_routine(session: &mut Session, message: &Value) {
    let Some(id) = request_id(message) else {
        return;
    };
    let version = session.combination.version;
    let capabilities = json!({ "tools": {}, "extensions": suite_extensions(session.seed) });
    let outcome = match (message["method"].as_str(), version) {
        (Some("ping"), _) => json!({ "result": {} }),
        (Some("initialize"), Version::Handshake) => json!({ "result": {
            "protocolVersion": version, "capabilities": capabilities, "serverInfo": implementation(),
        }}),
        (Some("server/discover"), Version::Stateless) => json!({ "result": {
            "supportedVersions": [version], "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private",
            "_meta": { "io.modelcontextprotocol/serverInfo": implementation() },
        }}),
        (Some("initialize" | "server/discover"), _) => {
            json!({ "error": { "code": -32601, "message": format!("This run speaks only {version}") } })
        }
        (Some("tools/list"), _) => json!({ "result": {
            "tools": [{ "name": "probe", "inputSchema": { "type": "object" } }], "ttlMs": 0, "cacheScope": "private",
        }}),
        _ => return,
    };
    session.respond(id.clone(), outcome);
}
