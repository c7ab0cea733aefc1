//! The proxy's HTTP endpoint, as browsers and load balancers see it.

use mcp_extend_testkit::http_client;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_preflight_and_a_readiness_probe_need_no_token() {
    let folder = configured("callers.ann = 'ANN'\nhttp.allow_origins = ['https://app.example']");
    let mut command = proxy_command(folder.path());
    let proxy =
        Proxy::start(command.env("ANN", "secret"), &["--url", &serve(origin()).await]).await;

    let preflight = http_client()
        .request(http::Method::OPTIONS, &proxy.url)
        .header("origin", "https://app.example")
        .header("access-control-request-method", "POST");
    let response = preflight.send().await.unwrap();
    assert_eq!(response.status(), 204);
    assert_eq!(response.headers()["access-control-allow-origin"], "https://app.example");

    let status = async |url: &str| http_client().get(url).send().await.unwrap().status().as_u16();
    assert_eq!(status(&proxy.url.replace("/mcp", "/readyz")).await, 200);
    assert_eq!(status(&proxy.url).await, 401);
}

#[tokio::test]
async fn without_sessions_any_replica_serves_a_handshake_client() {
    let (folder, url) = (configured("http.sessions = false"), serve(origin()).await);
    let replica = Proxy::start(&mut proxy_command(folder.path()), &["--url", &url]).await;
    let params = json!({"name": "say", "arguments": {"text": "hi"}});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let request = (http_client().post(&replica.url))
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2025-06-18");
    let answer = request.body(call.to_string()).send().await.unwrap().text().await.unwrap();
    assert!(answer.contains(r#""text":"hi""#), "{answer}");
}
