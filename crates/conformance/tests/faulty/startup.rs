//! Capabilities, and the messages that exchange them.

use serde_json::{Value, json};

use crate::{fault, is_server, report, send, setting};

/// The id of a client's first request.
pub(crate) const FIRST_ID: &str = "first";
pub(crate) const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

pub(crate) fn is_stateless() -> bool {
    setting("VERSION") == "2026-07-28"
}

fn capabilities() -> Value {
    let mut capabilities =
        if is_server() { json!({ "tools": {} }) } else { json!({ "roots": {} }) };
    if setting("MODE") != "full" && !fault("always-declared") {
        return capabilities;
    }
    let mut alpha = json!({ "nonce": setting("NONCE"), "limits": { "depth": 2, "kinds": ["a", "b"], "strict": false } });
    if fault("false-setting-dropped") {
        alpha["limits"].as_object_mut().unwrap().remove("strict");
    }
    let beta = if fault("dependencies-declared") {
        json!({ "requires": ["test.sep3371/alpha"] })
    } else {
        json!({})
    };
    let mut extensions = json!({ "test.sep3371/alpha": alpha });
    if !fault("empty-settings-undeclared") {
        extensions["test.sep3371/beta"] = beta;
    }
    if !fault("own-entry-overwritten") {
        extensions["test.sep3371/app"] = json!({ "kept": true });
    }
    if fault("core-capabilities-overwritten") {
        capabilities = json!({});
    }
    capabilities["extensions"] = extensions;
    capabilities
}

/// The extensions in a peer's `capabilities`, as extension code reads them.
pub(crate) fn extensions_of(capabilities: &Value) -> Value {
    let mut extensions = capabilities["extensions"].clone();
    if fault("peer-settings-dropped") {
        extensions.as_object_mut().unwrap().values_mut().for_each(|settings| *settings = json!({}));
    }
    extensions
}

pub(crate) fn with_required_meta(mut params: Value) -> Value {
    if is_stateless() && !is_server() {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = setting("VERSION").into();
        params["_meta"][CLIENT_CAPABILITIES] = capabilities();
    }
    params
}

/// Both the params of `initialize` and the result of `initialize` or `server/discover`.
pub(crate) fn introduction() -> Value {
    let version = if fault("other-version") { "2025-06-18".into() } else { setting("VERSION") };
    json!({ "protocolVersion": version, "capabilities": capabilities() })
}

pub(crate) fn finish(result: &Value) {
    if !is_stateless() {
        send(json!({ "method": "notifications/initialized" }), None);
    }
    report(json!({ "event": "ready", "peer": extensions_of(&result["capabilities"]) }));
}
