//! The steps between starting a fixture's process and running the first check.

use serde_json::{Value, json};

use crate::combination::{Role, Version};
use crate::driver::Driver;
use crate::failure::{Checked, Failure, expect_eq};
use crate::protocol::{PROTOCOL_VERSION, first_method, initialize_params};
use crate::session::Session;

/// Waits for the fixture's `ready` event, and returns it.
pub(crate) async fn ready(session: &mut Session) -> Checked<Value> {
    session.wait("a ready event", |session| session.events("ready").next().cloned()).await
}

/// Opens the MCP connection to a fixture that has reported `ready`, and makes a first call.
pub(crate) async fn connect(session: &mut Session, ready: &Value) -> Checked {
    session.connect(ready)?;
    let version = session.combination.version;
    match (session.combination.role, version) {
        (Role::Client, _) => {}
        (Role::Server, Version::Stateless) => {
            first_request(session, json!({})).await?;
        }
        (Role::Server, Version::Handshake) => {
            let result = first_request(session, initialize_params(session.seed)).await?;
            expect_eq("the protocol version", &result["protocolVersion"], json!(version))?;
            session.notify("notifications/initialized", json!({}), None);
        }
    }
    Driver::round_trip(session).await?;
    if session.combination.role == Role::Client {
        let spoken = session.received().filter_map(|message| {
            let params = &message["params"];
            params.get("protocolVersion").or(params["_meta"].get(PROTOCOL_VERSION))
        });
        expect_eq("the protocol version", spoken.last().unwrap_or(&Value::Null), json!(version))?;
    }
    session.end_startup();
    Ok(())
}

async fn first_request(session: &mut Session, params: Value) -> Checked<Value> {
    let method = first_method(session.combination.version);
    let id = session.request(method, params, None);
    let expected = format!("a result for {method}");
    let response = session.wait(&expected, |session| session.response(&id).cloned()).await?;
    response.get("result").cloned().ok_or_else(|| Failure::new(expected, response))
}

/// The capabilities that the fixture put on the wire.
pub(crate) fn declared_capabilities(session: &mut Session) -> Value {
    session.recall_startup();
    // A server declares them in a response, which has no method.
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
