//! Tells apart requests that may get different answers.

use http::HeaderMap;
use mcp_extend::{Context, Unabridged};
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
        let mut print = Self::of_peer(cx, generation);
        for_each_selector(cx, |place, name, value| {
            print.add(place, name).add("value", value);
        });
        print
    }

    /// Covers who asks whom, without the `_meta` and the headers.
    pub(crate) fn of_peer(cx: &Context, generation: u64) -> Self {
        let (mut print, peer) = (Self(Sha256::new()), cx.peer());
        print.add("generation", generation.to_le_bytes());
        print.add("revision", cx.revision().as_str());
        print.add("capabilities", &*peer.capabilities().to_json());
        if let Some(caller) = cx.caller() {
            print.add("caller", caller.id()).add("claims", &*caller.claims().to_json());
            // One caller may hold tokens with different rights.
            for scope in caller.scopes() {
                print.add("scope", scope);
            }
        }
        if let Some(connection) = peer.connection_id() {
            print.add("connection", connection.to_le_bytes());
        }
        if cx.extensions().get::<Unabridged>().is_some() {
            print.add("unabridged", []);
        }
        if let Some(http) = cx.http() {
            print.add("uri", http.uri.to_string());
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

    pub(crate) fn finish(self) -> Key {
        self.0.finalize().into()
    }
}

/// Shows `visit` the place, name and value of each `_meta` key and header that may select a result.
pub(crate) fn for_each_selector(cx: &Context, mut visit: impl FnMut(&str, &str, &[u8])) {
    for (key, value) in cx.meta().members() {
        if !INCIDENTAL_META.contains(&&*key) {
            visit("meta", &key, value.to_json().as_bytes());
        }
    }
    let headers = cx.http().map(|http| &http.headers).into_iter().chain(cx.extensions().get());
    for (name, value) in headers.flat_map(HeaderMap::iter) {
        let name = name.as_str();
        if !(INCIDENTAL_HEADERS.contains(&name) || name.starts_with("mcp-param-")) {
            visit("header", name, value.as_bytes());
        }
    }
}
