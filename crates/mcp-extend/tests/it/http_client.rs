//! The HTTP client, against our server and against ones that misbehave.

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect},
    routing::any,
};
use mcp_extend::http::HttpTransport;
use mcp_extend_testkit::serve_router;

use crate::support::*;

#[both_runtimes]
async fn mirrored_arguments_are_learned_when_the_server_asks_for_them() {
    let schema = json!({"type": "object", "properties": {"text": {"type": "string", "x-mcp-header": "Text"}}});
    let header = |_: Text, cx: Context| async move {
        Ok(cx.http().unwrap().headers["mcp-param-text"].to_str().unwrap().to_owned())
    };
    let server =
        server().entry(Entry::tool("t", header).set("inputSchema", schema)).build().unwrap();
    let client = Way::STATELESS[1].connect(client(), &server).await;
    for (value, header) in [
        ("plain", "plain"),
        ("a\r\nb: c", "=?base64?YQ0KYjogYw==?="),
        (" a", "=?base64?IGE=?="),
        ("=?base64??=", "=?base64?PT9iYXNlNjQ/Pz0=?="),
    ] {
        assert_eq!(first_text(&client.call_tool("t", text(value)).await.unwrap()), header);
    }
}

#[both_runtimes]
async fn a_tool_with_a_bad_annotation_is_left_out_of_the_list() {
    async fn spoil(
        call: Call<ListTools>,
        next: Next<ListTools>,
    ) -> Result<Reply<ListTools>, Error> {
        let mut reply = next.run(call).await?;
        reply
            .payload_mut()
            .pointer_mut("/tools/0/inputSchema/properties/text")
            .unwrap()
            .set("x-mcp-header", "");
        Ok(reply)
    }
    let server =
        echo_server().tool("good", "", echo_tool).receiving("spoil", spoil).build().unwrap();
    let tools = Way::STATELESS[1].connect(client(), &server).await.list_tools().await.unwrap();
    assert!(tools.iter().map(|tool| &*tool.name).eq(["good"]));
}

#[both_runtimes]
async fn a_redirect_is_not_followed_and_a_refusal_keeps_the_token_out_of_its_text() {
    let events = Events::new();
    let seen = events.clone();
    let elsewhere =
        serve_router(Router::new().fallback(move || async move { seen.push("followed") })).await;
    let app = Router::new()
        .route("/moved", any(move || async move { Redirect::temporary(&elsewhere) }))
        .route("/locked", any(StatusCode::UNAUTHORIZED));
    let origin = serve_router(app).await;
    for (path, kind, status) in
        [("moved", ErrorKind::Transport, 307), ("locked", ErrorKind::Unauthorized, 401)]
    {
        let error = client()
            .build()
            .unwrap()
            .connect(HttpTransport::new(format!("{origin}/{path}?key=secret")).bearer("secret"))
            .await
            .unwrap_err();
        assert_eq!((error.kind(), error.http_status().unwrap().as_u16()), (kind, status));
        assert!(!format!("{error:?}").contains("secret"));
    }
    assert!(events.take().is_empty());
}

/// A handshake server whose stream for a request breaks off after an event id.
async fn interrupting(
    method: axum::http::Method,
    headers: HeaderMap,
    body: String,
) -> axum::response::Response {
    let events = |text: String| ([("content-type", "text/event-stream")], text).into_response();
    let request: Value = serde_json::from_str(&body).unwrap_or_default();
    match (method.as_str(), request["method"].as_str(), headers.get("last-event-id")) {
        ("POST", Some("initialize"), _) => {
            let result = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}});
            axum::Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
                .into_response()
        }
        ("POST", Some("server/discover"), _) => {
            (StatusCode::BAD_REQUEST, "no session").into_response()
        }
        ("POST", Some("resumable"), _) => {
            events(format!(": hello\r\n\r\nid: {}\r\nretry: 1\r\ndata:\r\n\r\n", request["id"]))
        }
        ("POST", Some("cut"), _) => events(": nothing\n\n".to_owned()),
        ("POST", ..) => StatusCode::ACCEPTED.into_response(),
        (_, _, Some(id)) => events(format!(
            "data: {{\"jsonrpc\":\"2.0\",\ndata: \"id\":{},\"result\":{{\"text\":\"resumed\"}}}}\n\n",
            id.to_str().unwrap()
        )),
        _ => StatusCode::METHOD_NOT_ALLOWED.into_response(),
    }
}

#[both_runtimes]
async fn a_broken_stream_is_resumed_or_else_a_local_failure() {
    let origin = serve_router(Router::new().fallback(interrupting)).await;
    let client = client().build().unwrap().connect(transport(&origin)).await.unwrap();
    assert_eq!(client.call_named::<Text>("resumable", ()).await.unwrap().text, "resumed");
    assert_eq!(
        client.call_named::<Text>("cut", ()).await.unwrap_err().kind(),
        ErrorKind::Transport
    );
}

#[both_runtimes]
async fn a_bad_url_names_its_fault() {
    for (url, fault) in
        [("mcp", "the URL is invalid"), ("localhost:8000/mcp", "must start with http")]
    {
        let error = client().build().unwrap().connect(HttpTransport::new(url)).await.unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
    }
}
