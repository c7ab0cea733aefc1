//! Tells apart requests that may get different answers.

use http::HeaderMap;
use mcp_extend::{Context, Unabridged};
use sha2::{Digest, Sha256};

/// The `_meta` keys and headers that select nothing, by their definitions. All else is taken to matter.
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

#[derive(Default)]
pub(crate) struct Fingerprint(Sha256);

impl Fingerprint {
    /// Covers who asks whom, and how: all but the method, its own params, and the `_meta` keys and
    /// headers that `is_ignored`.
    pub(crate) fn new(cx: &Context, generation: u64, is_ignored: impl Fn(&str) -> bool) -> Self {
        let (mut print, peer) = (Self::default(), cx.peer());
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
            print.add("authority", http.uri.authority().map_or("", |it| it.as_str()));
            print.add("path", http.uri.path_and_query().map_or("", |it| it.as_str()));
        }
        for (key, value) in cx.meta().iter_members() {
            if !(INCIDENTAL_META.contains(&&*key) || is_ignored(&key)) {
                print.add("meta", &*key).add("=", &*value.to_json());
            }
        }
        let headers = cx.http().map(|http| &http.headers).into_iter().chain(cx.extensions().get());
        for (name, value) in headers.flat_map(HeaderMap::iter) {
            let name = name.as_str();
            let is_incidental =
                INCIDENTAL_HEADERS.contains(&name) || name.starts_with("mcp-param-");
            if !(is_incidental || is_ignored(name)) {
                print.add("header", name).add("=", value);
            }
        }
        print
    }

    /// No label may be the start of another.
    pub(crate) fn add(&mut self, label: &'static str, value: impl AsRef<[u8]>) -> &mut Self {
        let value = value.as_ref();
        self.0.update(label);
        self.0.update(value.len().to_le_bytes());
        self.0.update(value);
        self
    }

    pub(crate) fn finish(self) -> Key {
        self.0.finalize().into()
    }
}
