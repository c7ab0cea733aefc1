//! Tells apart requests that may get different answers.

use http::HeaderMap;
use mcp_extend::{Caller, Context, Unabridged};
use sha2::{Digest, Sha256};

/// What differs from one request to the next and selects nothing. All else is taken to matter.
const INCIDENTAL_META: [&str; 5] = [
    "progressToken",
    "traceparent",
    "tracestate",
    "io.modelcontextprotocol/logLevel",
    "mcp-extend/walk",
];
const INCIDENTAL_HEADERS: [&str; 7] = [
    "content-length",
    "date",
    "mcp-method",
    "mcp-name",
    "traceparent",
    "tracestate",
    "x-request-id",
];

/// A digest, so that keys are small and hold no credentials.
pub(crate) type Key = [u8; 32];

pub(crate) struct Fingerprint(Sha256);

impl Fingerprint {
    /// Covers who asks whom, and how: all but the method and its own params.
    pub(crate) fn new(cx: &Context, generation: u64) -> Self {
        let (mut print, peer) = (Self(Sha256::new()), cx.peer());
        print.add("generation", generation.to_le_bytes());
        print.add("revision", cx.revision().as_str());
        print.add("capabilities", &*peer.capabilities().to_json());
        if let Some(caller) = cx.caller().map(Caller::id) {
            print.add("caller", caller);
        }
        if let Some(connection) = peer.connection_id() {
            print.add("connection", connection.to_le_bytes());
        }
        for (key, value) in cx.meta().members() {
            if !INCIDENTAL_META.contains(&&*key) {
                print.add("meta", &*key).add("value", &*value.to_json());
            }
        }
        if cx.extensions().get::<Unabridged>().is_some() {
            print.add("unabridged", []);
        }
        if let Some(http) = cx.http() {
            print.add("uri", http.uri.to_string()).add_headers(&http.headers);
        }
        if let Some(headers) = cx.extensions().get::<HeaderMap>() {
            print.add_headers(headers);
        }
        print
    }

    pub(crate) fn add(&mut self, label: &str, value: impl AsRef<[u8]>) -> &mut Self {
        for part in [label.as_bytes(), value.as_ref()] {
            self.0.update(part.len().to_le_bytes());
            self.0.update(part);
        }
        self
    }

    fn add_headers(&mut self, headers: &HeaderMap) {
        let matters =
            |name: &str| !(INCIDENTAL_HEADERS.contains(&name) || name.starts_with("mcp-param-"));
        for (name, value) in headers.iter().filter(|(name, _)| matters(name.as_str())) {
            self.add("header", name).add("value", value);
        }
    }

    pub(crate) fn finish(self) -> Key {
        self.0.finalize().into()
    }
}
