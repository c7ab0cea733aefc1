//! Raw JSON to a shop under `rmcp`'s own service, and to a mounted one.

use std::sync::Arc;

use mcp_extend::Revision;
use mcp_extend_testkit as testkit;
use rmcp::{
    ServiceExt,
    transport::{
        StreamableHttpService, streamable_http_server::session::local::LocalSessionManager,
    },
};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex, split};

use crate::{
    shop::Shop,
    support::{mounting, soon},
};

const SESSION: &str = "mcp-session-id";

pub(crate) enum Line {
    Bytes(BufReader<DuplexStream>),
    Http(Endpoint),
}

impl Line {
    /// Theirs and ours.
    pub(crate) fn byte_streams() -> [Self; 2] {
        let ((theirs, rmcp_end), (ours, our_end)) = (duplex(1 << 16), duplex(1 << 16));
        tokio::spawn(async { Shop::default().serve(rmcp_end).await.unwrap().waiting().await });
        let server = mounting(&Shop::default()).build().unwrap();
        let (reader, writer) = split(our_end);
        tokio::spawn(async move { server.serve(reader, writer).await });
        [theirs, ours].map(|stream| Self::Bytes(BufReader::new(stream)))
    }

    /// Theirs and ours.
    pub(crate) async fn over_http(revision: Revision) -> [Self; 2] {
        let ours = testkit::serve(mounting(&Shop::default()).build().unwrap().http()).await;
        [serve_with_rmcp(Shop::default()).await, ours]
            .map(|url| Self::Http(Endpoint { url, revision, session: None }))
    }

    pub(crate) async fn send(&mut self, message: &Value) {
        match self {
            Self::Bytes(stream) => {
                stream.write_all(format!("{message}\n").as_bytes()).await.unwrap();
            }
            Self::Http(endpoint) => assert_eq!(endpoint.post(message).await.status(), 202),
        }
    }

    /// All that comes back, up to the response. Over HTTP that has the member `status` added.
    pub(crate) async fn ask(&mut self, request: &Value) -> Vec<Value> {
        match self {
            Self::Http(endpoint) => endpoint.ask(request).await,
            Self::Bytes(stream) => {
                stream.write_all(format!("{request}\n").as_bytes()).await.unwrap();
                let mut messages: Vec<Value> = Vec::new();
                while messages.last().is_none_or(|message| message.get("id").is_none()) {
                    let mut line = String::new();
                    soon(stream.read_line(&mut line)).await.unwrap();
                    messages.push(serde_json::from_str(&line).unwrap());
                }
                messages
            }
        }
    }
}

/// Gives the URL.
pub(crate) async fn serve_with_rmcp(shop: Shop) -> String {
    let sessions = Arc::new(LocalSessionManager::default());
    let service =
        StreamableHttpService::new(move || Ok(shop.clone()), sessions, Default::default());
    let origin = testkit::serve_router(axum::Router::new().route_service("/mcp", service)).await;
    format!("{origin}/mcp")
}

pub(crate) struct Endpoint {
    url: String,
    revision: Revision,
    session: Option<http::HeaderValue>,
}

impl Endpoint {
    async fn post(&mut self, message: &Value) -> reqwest::Response {
        let mut request = testkit::http_client()
            .post(&self.url)
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", self.revision.as_str());
        if let Some(session) = &self.session {
            request = request.header(SESSION, session);
        }
        if !self.revision.has_handshake() {
            request = request.header("mcp-method", message["method"].as_str().unwrap());
            let names = ["name", "uri", "taskId"].map(|key| message["params"][key].as_str());
            if let Some(name) = names.into_iter().flatten().next() {
                request = request.header("mcp-name", name);
            }
        }
        let response = soon(request.body(message.to_string()).send()).await.unwrap();
        self.session = self.session.take().or_else(|| response.headers().get(SESSION).cloned());
        response
    }

    async fn ask(&mut self, request: &Value) -> Vec<Value> {
        let response = self.post(request).await;
        let (status, body) = (response.status(), soon(response.text()).await.unwrap());
        let lines = body.lines().map(|line| line.strip_prefix("data: ").unwrap_or(line));
        let messages = lines.filter(|line| line.starts_with('{'));
        let mut messages: Vec<Value> =
            messages.map(|it| serde_json::from_str(it).unwrap()).collect();
        let answer = messages.last_mut().unwrap_or_else(|| panic!("{request}: {status} {body}"));
        answer["status"] = status.as_u16().into();
        messages
    }
}
