//! The payloads and layer names of the fixture contract.

use serde_json::{Value, json};

use crate::combination::Direction;
use crate::driver::{Driver, PROBE, TRAIL};
use crate::failure::{Checked, expect_eq};

pub(super) const ALPHA: &str = "test.sep3371/alpha";
pub(super) const BETA: &str = "test.sep3371/beta";
pub(super) const METHOD_NOT_FOUND: i64 = -32601;
/// How many calls are open at once in the checks of concurrency.
pub(super) const CONCURRENT_CALLS: usize = 24;

/// The layers of a chain, outermost first.
pub(super) fn chain(direction: Direction) -> Vec<&'static str> {
    match direction {
        Direction::Receiving => vec!["alpha1", "app", "alpha2", "beta"],
        Direction::Sending => vec!["beta", "alpha2", "app", "alpha1"],
    }
}

/// The layers outside `layer` and `layer` itself, in the order that an outcome passes them.
pub(super) fn outward_from(layer: &str, direction: Direction) -> Vec<&'static str> {
    chain(direction).into_iter().rev().skip_while(|name| *name != layer).collect()
}

/// All layers in the order that an outcome passes them.
pub(super) fn outward(direction: Direction) -> Vec<&'static str> {
    chain(direction).into_iter().rev().collect()
}

/// The payload of the custom methods: their params and their result.
pub(super) fn note(message: impl Into<String>) -> Value {
    json!({ "message": message.into(), "item": { "count": 1 } })
}

/// The `_meta` that makes `layer` do `act`.
pub(super) fn instruct(layer: &str, act: &str) -> Value {
    json!({ PROBE: { "at": layer, "act": act } })
}

pub(super) fn with_meta(mut payload: Value, meta: Value) -> Value {
    payload["_meta"] = meta;
    payload
}

/// Valid metadata that no SDK knows, with the values that codecs tend to lose.
pub(super) fn foreign_meta(tag: &str) -> Value {
    json!({
        "com.example/tag": tag,
        "com.example/nested": { "list": [1, 2.5, "päß 世界", null, {}], "off": false, "none": null },
        "com.example/empty": {},
        "unprefixed": 0,
    })
}

/// A result for [`Driver::call_core`] with `meta` on it and on a nested object, and the pointer to that object.
pub(super) fn core_result(driver: &Driver, meta: &Value) -> (Value, &'static str) {
    if driver.is_towards_server() {
        (
            json!({ "content": [{ "type": "text", "text": driver.nonce(), "_meta": meta }], "_meta": meta }),
            "/content/0",
        )
    } else {
        (
            json!({ "roots": [{ "uri": "file:///probe", "name": driver.nonce(), "_meta": meta }], "_meta": meta }),
            "/roots/0",
        )
    }
}

pub(super) fn error(driver: &Driver) -> Value {
    json!({ "code": 4242, "message": driver.nonce(), "data": { "why": ["because", 1] } })
}

/// Requires that exactly `layers`, in that order, have signed `payload`.
pub(super) fn expect_trail(what: &str, payload: &Value, layers: Vec<&str>) -> Checked {
    expect_eq(&format!("the trail of {what}"), &payload["_meta"][TRAIL], layers)
}

/// The member `name` of each of `events`.
pub(super) fn member_of_each(events: &[Value], name: &str) -> Value {
    events.iter().map(|event| event[name].clone()).collect()
}
