//! Wrong answers that only an HTTP server can give.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use mcp_extend_conformance::{Fixture, Transport, Version};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{faulty, run};

/// What the suite observes of a server that accepts `initialize` and gives `answer` to the notification after it.
async fn observed(answer: (StatusCode, &'static str)) -> String {
    let handler = move |Json(message): Json<Value>| async move {
        match message["method"].as_str() {
            Some("initialize") => {
                let result = json!({ "protocolVersion": "2025-11-25" });
                Json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
                    .into_response()
            }
            _ => answer.into_response(),
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    tokio::spawn(axum::serve(listener, Router::new().route("/mcp", post(handler))).into_future());

    let mut manifest = faulty("none");
    (manifest.transports, manifest.versions) = (vec![Transport::Http], vec![Version::Handshake]);
    let command = [env!("CARGO_BIN_EXE_sep3371-faulty-fixture"), "server", "other-port", &port];
    manifest.server = Some(Fixture { command: command.map(String::from).into() });
    let report = run(manifest, &["capability-declared"]).await;
    report.entries.iter().find_map(|entry| entry.verdict.failure()).unwrap().observed.clone()
}

#[tokio::test]
async fn a_response_to_a_notification_fails() {
    let observed = observed((StatusCode::OK, r#"{"jsonrpc":"2.0","id":null,"result":{}}"#)).await;
    assert!(observed.contains("status 200 OK with the body"), "{observed}");
}

#[tokio::test]
async fn an_error_page_is_quoted() {
    let observed = observed((StatusCode::BAD_GATEWAY, "<h1>Oops</h1>")).await;
    assert!(
        observed.ends_with("status 502 Bad Gateway with the body \"<h1>Oops</h1>\""),
        "{observed}"
    );
}
