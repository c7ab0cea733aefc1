//! A guarded server, and requests to it as they are on the wire.

use std::time::Duration;

use axum::Router;
use mcp_extend::{Builder, Context, Error, Server};
use mcp_extend_auth::Auth;
use mcp_extend_testkit::{http_client, serve_router};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

async fn whoami(_: (), cx: Context) -> Result<String, Error> {
    let caller = cx.caller().expect("every request has a caller");
    let request = format!("{:?}", cx.http());
    let (id, scopes, claims) = (caller.id(), caller.scopes(), caller.claims());
    Ok(json!({"id": id, "scopes": scopes, "claims": claims.to_json(), "request": request})
        .to_string())
}

async fn write(_: (), cx: Context) -> Result<String, Error> {
    cx.require_scope("write")?;
    Ok("{}".to_owned())
}

pub(crate) fn server(auth: Auth) -> Builder<Server> {
    let server = mcp_extend_testkit::server().extension(auth);
    server.tool("whoami", "Describes the caller", whoami).tool("write", "Needs a scope", write)
}

pub(crate) struct Guarded {
    pub(crate) origin: String,
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) challenge: String,
    pub(crate) body: String,
}

impl Guarded {
    pub(crate) async fn start(auth: Auth) -> Self {
        Self::serve(server(auth)).await
    }

    pub(crate) async fn serve(server: Builder<Server>) -> Self {
        let service = server.build().unwrap().http().path("/mcp");
        Self { origin: serve_router(Router::new().fallback_service(service)).await }
    }

    pub(crate) fn request(&self, tool: &str) -> RequestBuilder {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({"name": tool, "_meta": meta});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        (http_client().post(format!("{}/mcp", self.origin)))
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", "tools/call")
            .header("mcp-name", tool)
            .body(call.to_string())
    }

    pub(crate) async fn call(&self, tool: &str, token: &str) -> Answer {
        send(self.request(tool).bearer_auth(token)).await
    }

    pub(crate) async fn status(&self, token: &str) -> u16 {
        self.call("whoami", token).await.status
    }

    /// The caller as a handler sees it.
    pub(crate) async fn caller(&self, token: &str) -> Value {
        let answer = self.call("whoami", token).await;
        assert_eq!(answer.status, 200, "{answer:?}");
        let parse = |text: &Value| serde_json::from_str::<Value>(text.as_str().unwrap()).unwrap();
        let mut caller = parse(&parse(&answer.body.into())["result"]["content"][0]["text"]);
        caller["claims"] = parse(&caller["claims"]);
        caller
    }

    pub(crate) async fn assert_refuses(&self, token: &str, reason: &str) {
        let answer = self.call("whoami", token).await;
        assert_eq!(answer.status, 401, "{reason}: {answer:?}");
        assert!(answer.challenge.contains(r#"error="invalid_token""#), "{answer:?}");
        assert!(answer.challenge.contains(reason), "{reason}: {answer:?}");
        assert!(!format!("{answer:?}").contains(token), "{answer:?}");
    }

    /// For a change that background work brings about.
    pub(crate) async fn wait_for_status(&self, token: &str, status: u16) {
        let reached = async { while self.status(token).await != status {} };
        tokio::time::timeout(Duration::from_secs(60), reached)
            .await
            .expect("the status is reached");
    }
}

pub(crate) async fn send(request: RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    let challenge = response.headers().get("www-authenticate").map(|it| it.to_str().unwrap());
    let (status, challenge) = (response.status().as_u16(), challenge.unwrap_or("").to_owned());
    Answer { status, challenge, body: response.text().await.unwrap() }
}

/// Moves the runtime's clock on. It stays running, because sockets are real.
pub(crate) async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}
