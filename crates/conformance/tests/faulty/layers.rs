//! The middleware of the contract, as two loops over a list of names.

use serde_json::{Value, json};

use crate::{fault, report, setting};

const PROBE: &str = "test.sep3371/probe";
const TRAIL: &str = "test.sep3371/trail";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Chain {
    Receiving,
    Sending,
}

/// A message on its way through a chain.
pub(crate) struct InFlight {
    pub(crate) key: Value,
    pub(crate) method: String,
    pub(crate) params: Value,
    /// The layers that it is inside, outermost first.
    inside: Vec<&'static str>,
}

fn layers(chain: Chain, method: &str) -> Vec<&'static str> {
    let mut layers = match setting("MODE").as_str() {
        "full" if fault("order-swapped") => vec!["app", "alpha1", "alpha2", "beta"],
        "full" if fault("layer-installed-twice") => {
            vec!["alpha1", "app", "alpha2", "alpha2", "beta"]
        }
        "full" => vec!["alpha1", "app", "alpha2", "beta"],
        "middleware" if !fault("middleware-needs-extension") => vec!["app"],
        _ if fault("middleware-always-on") => vec!["app"],
        _ => vec![],
    };
    let bypass = match method {
        "tools/call" | "roots/list" => "core-bypasses",
        "notifications/progress" => "progress-bypasses",
        "subscriptions/listen" => "listen-bypasses",
        "initialize" | "server/discover" => "handshake-bypasses",
        "notifications/resources/updated" => "updates-bypass",
        _ if method.ends_with("/note") => "notifications-bypass",
        _ => "custom-bypasses",
    };
    if fault(bypass) {
        layers.clear();
    }
    if chain == Chain::Sending {
        layers.reverse();
    }
    layers
}

impl InFlight {
    /// Passes a message through the layers. Also returns the outcome of a layer that stops it.
    pub(crate) fn enter(chain: Chain, method: &str, mut params: Value) -> (Self, Option<Value>) {
        decode(&mut params);
        let key = match &params["_meta"][PROBE]["key"] {
            Value::Null => method.into(),
            key => key.clone(),
        };
        let mut in_flight = Self { key, method: method.into(), params, inside: Vec::new() };
        for layer in layers(chain, method) {
            report(json!({ "event": "enter", "key": in_flight.key, "layer": layer }));
            in_flight.inside.push(layer);
            sign(&mut in_flight.params, layer);
            let early = match in_flight.act(layer) {
                "edit" if !fault("params-edit-lost") => {
                    edit(&mut in_flight.params);
                    continue;
                }
                "answer" if !fault("early-answer-ignored") => own_answer(),
                "refuse" if !fault("refusal-ignored") => {
                    json!({ "error": { "code": 3371, "message": setting("NONCE") } })
                }
                "drop" if !fault("suppression-ignored") => json!({}),
                _ => continue,
            };
            return (in_flight, Some(early));
        }
        (in_flight, None)
    }

    /// Takes the outcome of a request outward.
    pub(crate) fn leave(&mut self, mut outcome: Value) -> Value {
        if let Some(result) = outcome.get_mut("result") {
            decode(result);
            if fault("meta-copied") {
                copy_meta(&self.params, result);
            }
        } else if fault("errors-bypass") {
            self.clean_up();
        } else if fault("error-data-dropped") {
            outcome["error"].as_object_mut().unwrap().remove("data");
        }
        if fault("results-in-request-order") {
            self.inside.reverse();
        }
        while let Some(layer) = self.inside.pop() {
            if outcome.get("error").is_some()
                && self.act(layer) == "recover"
                && !fault("recovery-ignored")
            {
                outcome = own_answer();
            }
            if let Some(result) = outcome.get_mut("result") {
                if result["resultType"] == "input_required" && !fault("interim-bypasses") {
                    report(json!({ "event": "interim", "key": self.key, "layer": layer }));
                }
                sign(result, layer);
                if self.act(layer) == "edit" && !fault("result-edit-lost") {
                    edit(result);
                }
            }
            report(
                json!({ "event": "exit", "key": self.key, "layer": layer, "error": outcome["error"]["code"] }),
            );
        }
        outcome
    }

    pub(crate) fn clean_up(&mut self) {
        let times = if fault("cleanup-twice") { 2 } else { 1 };
        for layer in std::mem::take(&mut self.inside).repeat(times) {
            report(json!({ "event": "exit", "key": self.key, "layer": layer }));
        }
    }

    fn act(&self, layer: &str) -> &str {
        let probe = &self.params["_meta"][PROBE];
        probe["act"].as_str().filter(|_| probe["at"] == layer).unwrap_or("")
    }
}

fn own_answer() -> Value {
    json!({ "result": { "message": setting("NONCE"), "item": { "count": 0 } } })
}

fn sign(payload: &mut Value, layer: &str) {
    let mut trail = payload["_meta"][TRAIL].as_array().cloned().unwrap_or_default();
    trail.push(layer.into());
    payload["_meta"][TRAIL] = trail.into();
}

fn edit(payload: &mut Value) {
    payload["message"] =
        format!("{}{}", payload["message"].as_str().unwrap(), setting("NONCE")).into();
    edit_meta(payload);
    if let Some(item) = payload.get_mut("item").filter(|_| !fault("nested-edit-lost")) {
        edit_meta(item);
    }
}

fn edit_meta(object: &mut Value) {
    object["_meta"]["test.sep3371/added"] = setting("NONCE").into();
    object["_meta"]["test.sep3371/changed"] = setting("NONCE").into();
    if !fault("removal-ignored") {
        object["_meta"].as_object_mut().unwrap().remove("test.sep3371/removed");
    }
}

/// Copies the metadata that belongs to neither the protocol nor the contract.
pub(crate) fn copy_meta(from: &Value, to: &mut Value) {
    for (name, value) in from["_meta"].as_object().into_iter().flatten() {
        if name.starts_with("com.example/") {
            to["_meta"][name] = value.clone();
        }
    }
}

/// What a lossy codec does to a payload.
fn decode(payload: &mut Value) {
    if let Some(Value::Object(meta)) = payload.get_mut("_meta").filter(|_| fault("meta-dropped")) {
        meta.retain(|name, _| !name.starts_with("com.example/"));
    }
    for nested in ["/item", "/content/0", "/roots/0"] {
        if let Some(Value::Object(nested)) =
            payload.pointer_mut(nested).filter(|_| fault("nested-meta-dropped"))
        {
            nested.remove("_meta");
        }
    }
    if let Some(Value::String(message)) =
        payload.get_mut("message").filter(|_| fault("text-mangled"))
    {
        message.retain(|c| c.is_ascii());
    }
}
