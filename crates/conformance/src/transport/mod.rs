//! The connections to a fixture. Each is a task that turns [`Outgoing`] into bytes, and bytes into [`Incoming`].

pub(crate) mod http_client;
pub(crate) mod http_server;
pub(crate) mod lines;

use serde_json::Value;
use tokio::sync::mpsc;

/// The largest line or HTTP body that the suite reads.
const MESSAGE_BYTES: usize = 1 << 20;

/// The most that the suite reads of one event stream.
const STREAM_BYTES: usize = 64 << 20;

/// Bounded, so that a connection stops reading when the session does.
pub(crate) type Inbox = mpsc::Sender<Incoming>;
/// Unbounded, so that a check never waits for a fixture that has stopped reading.
pub(crate) type Outbox = mpsc::UnboundedReceiver<Outgoing>;

pub(crate) enum Outgoing {
    /// A message, and the id of the peer's request on whose stream it travels.
    Message { message: Value, stream: Option<Value> },
    /// Closes the HTTP stream of the suite's request with this id.
    Close(Value),
}

pub(crate) enum Incoming {
    /// A JSON-RPC message.
    Message(Value),
    /// A report on the control connection.
    Event(Value),
    /// The fixture closed the HTTP stream of its request with this id.
    Closed(Value),
    /// The fixture did something after which the session cannot go on.
    Error(String),
}

impl Incoming {
    pub(crate) fn message(bytes: &[u8]) -> Self {
        let is_message = |value: &Value| {
            let is_response = value.get("result").is_some() != value.get("error").is_some();
            value["jsonrpc"] == "2.0" && value["method"].is_string() != is_response
        };
        match serde_json::from_slice(bytes) {
            Ok(value) if is_message(&value) => Self::Message(value),
            _ => Self::junk("a JSON-RPC message", bytes),
        }
    }

    pub(crate) fn event(bytes: &[u8]) -> Self {
        match serde_json::from_slice::<Value>(bytes) {
            Ok(value) if value["event"].is_string() => Self::Event(value),
            _ => Self::junk("a control event", bytes),
        }
    }

    fn junk(expected: &str, bytes: &[u8]) -> Self {
        Self::Error(format!(
            "the fixture wrote something that is not {expected}: {}",
            excerpt(bytes)
        ))
    }
}

fn excerpt(bytes: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&bytes[..bytes.len().min(200)]))
}

/// The id of `message`, if it is a request.
pub(crate) fn request_id(message: &Value) -> Option<&Value> {
    message.get("method").and(message.get("id"))
}

pub(crate) fn is_response(message: &Value) -> bool {
    message.get("method").is_none()
}
