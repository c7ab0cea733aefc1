//! How an MCP message stands in `payload` on the wire.
//!
//! In this process it is always an envelope. Only the two ends of `interceptor/invoke` know more.

use mcp_extend::Payload;
use serde::{Deserialize, Serialize};

use crate::{Invocation, Phase};

/// The draft's events that are MCP requests, and the other core requests that invokers intercept.
pub(crate) const CORE_EVENTS: [&str; 13] = [
    "completion/complete",
    "elicitation/create",
    "prompts/get",
    "prompts/list",
    "resources/list",
    "resources/read",
    "resources/subscribe",
    "resources/templates/list",
    "resources/unsubscribe",
    "roots/list",
    "sampling/createMessage",
    "tools/call",
    "tools/list",
];

/// In the `_meta` of a host's list: the one [`Shape`] that it needs.
pub(crate) const META_KEY: &str = "mcp-extend/payload";

/// How a host's interceptors expect an MCP message.
///
/// A rule that is written for one shape finds nothing in the other, and lets everything pass. So
/// a host gets [`Both`](Self::Both), unless it or [`Remote::payload`](crate::Remote::payload) names one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    /// The params or the result alone, as the reference TypeScript, Go and C# invokers send them.
    Bare,
    /// `{method, params}` or `{method, result}`, as the draft shows it.
    Envelope,
    /// The envelope, with the members of the params or result beside its own two.
    Both,
}

/// The envelope of one message, taken apart.
pub(crate) struct Envelope {
    method: String,
    /// `params` or `result`.
    key: &'static str,
    body: Payload,
}

impl Envelope {
    /// Reads a payload in any shape. `None` unless it is a message's params or result.
    pub(crate) fn read(invocation: &Invocation) -> Option<(Self, Shape)> {
        let Invocation { event, phase, payload, .. } = invocation;
        let key = if *phase == Phase::Request { "params" } else { "result" };
        let holding = |body: &Payload| Self { method: event.clone(), key, body: body.clone() };
        if payload["method"] == event.as_str() {
            // Bare params may have members called `method` and `params` too. So a payload is an
            // envelope only if it has no other members.
            let is_only = |body: &str| {
                payload
                    .members()
                    .all(|(name, _)| ["jsonrpc", "id", "method", body].contains(&&*name))
            };
            let envelope = holding(&payload[key]);
            if envelope.body.is_object() && is_only(key) {
                return Some((envelope, Shape::Envelope));
            }
            if envelope.body.is_object() && envelope.write(Shape::Both) == *payload {
                return Some((envelope, Shape::Both));
            }
            if is_only("error") {
                return None;
            }
        }
        if !CORE_EVENTS.contains(&event.as_str()) {
            None
        } else if payload.is_null() {
            Some((holding(&Payload::object()), Shape::Bare))
        } else {
            payload.is_object().then(|| (holding(payload), Shape::Bare))
        }
    }

    pub(crate) fn write(&self, shape: Shape) -> Payload {
        let around = match shape {
            Shape::Bare => return self.body.clone(),
            Shape::Envelope => Payload::object(),
            Shape::Both => self.body.clone(),
        };
        around.with("method", self.method.as_str()).with(self.key, self.body.clone())
    }

    /// Turns a mutator's replacement for the envelope into one in `shape`.
    pub(crate) fn export(self, replacement: Payload, shape: Shape) -> Payload {
        match shape {
            Shape::Envelope => replacement,
            _ => Self { body: replacement[self.key].clone(), ..self }.write(shape),
        }
    }

    /// Turns a mutator's replacement for what it got in `shape` into an envelope.
    pub(crate) fn import(self, replacement: Payload, shape: Shape) -> Result<Payload, String> {
        let body = match shape {
            Shape::Envelope => return Ok(replacement),
            Shape::Bare => replacement,
            Shape::Both => self.changed_copy(replacement)?,
        };
        Ok(Self { body, ..self }.write(Shape::Envelope))
    }

    /// A mutator that got both copies may change either, and may drop the one that it does not know.
    fn changed_copy(&self, mut bare: Payload) -> Result<Payload, String> {
        let method = bare.remove("method");
        if method.is_some_and(|method| method != self.method.as_str()) {
            return Err("it changed `method`".to_owned());
        }
        let enveloped = bare.remove(self.key);
        let is_dropped = bare.is_object() && bare.members().len() == 0;
        // The envelope's members hid these from the bare copy.
        let source = enveloped.as_ref().unwrap_or(&self.body);
        for name in ["method", self.key] {
            if let Some(value) = source.get(name) {
                bare.set(name, value.clone());
            }
        }
        match enveloped {
            None => Ok(bare),
            Some(enveloped) if is_dropped || bare == self.body => Ok(enveloped),
            Some(enveloped) if enveloped == self.body || enveloped == bare => Ok(bare),
            Some(_) => Err("it changed the two copies of the message in different ways; set the remote's `payload` to `bare` or `envelope`".to_owned()),
        }
    }
}
