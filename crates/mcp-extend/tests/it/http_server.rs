//! Streamable HTTP, against hand-written requests.

use std::time::Duration;

use crate::support::*;

fn call(name: &str, arguments: Value) -> Value {
    request(1, "tools/call", json!({"name": name, "arguments": arguments}))
}

#[both_runtimes]
async fn host_and_origin_are_checked() {
    let server = server().build().unwrap();
    let url = serve(
        server
            .http()
            .allow_host("mcp.example")
            .allow_host("one.example:8443")
            .allow_origin("https://app.example"),
    )
    .await;
    let cases = [
        ("host", "localhost:1", 200),
        ("host", "[::1]:1", 200),
        ("host", "MCP.example:8443", 200),
        ("host", "one.example:8443", 200),
        ("host", "one.example:9000", 403),
        ("host", "one.example", 403),
        ("host", "10.0.0.7", 200),
        ("host", "[::1]", 200),
        ("host", "evil.example", 403),
        ("host", "localhost:1@evil.example", 403),
        ("host", "[::1].evil.example:1", 403),
        ("host", "127.0.0.1.evil.example:80", 403),
        ("host", "localhost.evil.example", 403),
        ("origin", "http://localhost:3000", 200),
        ("origin", "https://app.example", 200),
        ("origin", "http://app.example", 403),
        ("origin", "http://localhost.evil.example", 403),
        ("origin", "null", 403),
    ];
    for (header, value, expected) in cases {
        let (status, _) = fetch(
            post_stateless(&url, &request(1, "server/discover", json!({}))).header(header, value),
        )
        .await;
        assert_eq!(status, expected, "{header}: {value}");
    }
}

#[both_runtimes]
async fn statuses_follow_the_specification() {
    let server = echo_server().tool("ask", "", |(), cx: Context| async move {
        cx.input::<ListRoots>("r", ()).map(|_| String::new())
    });
    let url = serve(server.build().unwrap().http()).await;
    let discover = request(1, "server/discover", json!({}));
    let future = discover.to_string().replace("2026-07-28", "2031-01-01");
    let note = json!({"jsonrpc": "2.0", "method": Note::METHOD});
    let cases = [
        (
            post_stateless(&url, &request(1, "unknown", json!({}))),
            404,
            Some(code::METHOD_NOT_FOUND),
        ),
        (
            post_stateless(&url, &request(1, Echo::METHOD, json!({}))),
            200,
            Some(code::INVALID_PARAMS),
        ),
        (
            post_stateless(&url, &call("ask", json!({}))).header("mcp-name", "ask"),
            400,
            Some(code::MISSING_CAPABILITY),
        ),
        (
            post_stateless(&url, &json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})),
            400,
            Some(code::INVALID_PARAMS),
        ),
        (
            post(&url, &future).header("mcp-protocol-version", "2031-01-01"),
            400,
            Some(code::UNSUPPORTED_VERSION),
        ),
        (
            post(&url, &future).header("mcp-protocol-version", "2026-07-28"),
            400,
            Some(code::HEADER_MISMATCH),
        ),
        (
            post(&url, &discover).header("mcp-method", "server/discover"),
            400,
            Some(code::HEADER_MISMATCH),
        ),
        (
            post(&url, &discover).header("mcp-protocol-version", "2026-07-28"),
            400,
            Some(code::HEADER_MISMATCH),
        ),
        (post_stateless(&url, &discover).header("mcp-session-id", "ignored"), 200, None),
        (post_stateless(&url, &note), 202, None),
        (post(&url, &note), 202, None),
        (
            post(&url, json!({"jsonrpc": "2.0", "id": 1, "result": {}})),
            400,
            Some(code::INVALID_REQUEST),
        ),
        (
            http_client()
                .post(&url)
                .header("content-type", "text/plain")
                .body(discover.to_string()),
            415,
            Some(code::INVALID_REQUEST),
        ),
        (
            http_client()
                .post(&url)
                .header("content-type", "application/json")
                .header("accept", "text/html"),
            406,
            Some(code::INVALID_REQUEST),
        ),
        (http_client().get(&url), 405, None),
        (http_client().delete(&url), 405, None),
    ];
    for (index, (request, status, code)) in cases.into_iter().enumerate() {
        let (actual, body) = fetch(request).await;
        assert_eq!(
            (actual, body["error"]["code"].decode().ok()),
            (status, code),
            "case {index}: {body}"
        );
    }
}

#[both_runtimes]
async fn mirrored_headers_must_agree_with_the_body() {
    let schema = json!({"type": "object", "properties": {
        "n": {"type": "integer", "x-mcp-header": "N"},
        "at": {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}},
    }});
    let tool =
        Entry::tool("t", |_: Payload, _| async { Ok(String::new()) }).set("inputSchema", schema);
    let url = serve(server().entry(tool).build().unwrap().http()).await;
    let name = ("mcp-name", "t");
    let cases: [(_, &[_], _); 11] = [
        (json!({}), &[name], 200),
        (json!({}), &[("mcp-name", "=?base64?dA==?=")], 200),
        (json!({}), &[], 400),
        (json!({}), &[("mcp-name", "T")], 400),
        (json!({}), &[name, ("mcp-name", "other")], 400),
        (json!({"n": 42}), &[name, ("mcp-param-n", "42.0")], 200),
        (json!({"n": 42}), &[name], 400),
        (json!({"n": null}), &[name], 200),
        (json!({}), &[name, ("mcp-param-n", "1")], 400),
        (json!({"at": {"region": "é"}}), &[name, ("mcp-param-region", "=?base64?w6k=?=")], 200),
        (json!({"at": {"region": "é"}}), &[name, ("mcp-param-region", "=?base64?!?=")], 400),
    ];
    for (arguments, headers, expected) in cases {
        let request = headers
            .iter()
            .fold(post_stateless(&url, &call("t", arguments)), |request, (name, value)| {
                request.header(*name, *value)
            });
        assert_eq!(fetch(request).await.0, expected, "{headers:?}");
    }
}

#[test]
fn a_tool_with_a_bad_header_annotation_does_not_build() {
    let header = |kind: &str, name: &str| json!({"type": kind, "x-mcp-header": name});
    let properties = [
        json!({"a": header("number", "A")}),
        json!({"a": header("string", "no spaces")}),
        json!({"a": header("string", "A"), "b": header("string", "a")}),
        json!({"a": {"type": "array", "items": header("string", "A")}}),
    ];
    for properties in properties {
        let tool = Entry::tool("t", echo_tool)
            .set("inputSchema", json!({"type": "object", "properties": properties}));
        assert!(refusal(server().entry(tool)).contains("`x-mcp-header`"));
    }
}

#[both_runtimes]
async fn a_silent_call_gets_keep_alive_comments_and_then_its_result() {
    let release = Events::new();
    let wait = with_state(release.clone(), |release: Events, params: Text, _| async move {
        release.next().await;
        Ok(params)
    });
    let url = serve(
        server()
            .on_request::<Echo>(wait)
            .build()
            .unwrap()
            .http()
            .keep_alive(Duration::from_millis(1)),
    )
    .await;
    let mut response = post_stateless(&url, &request(1, Echo::METHOD, json!({"text": "done"})))
        .send()
        .await
        .unwrap();
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    assert_eq!(response.headers()["x-accel-buffering"], "no");
    for _ in 0..2 {
        assert!(response.chunk().await.unwrap().unwrap().starts_with(b":\n\n"));
    }
    release.push("go");
    assert!(
        response
            .text()
            .await
            .unwrap()
            .contains(r#"data: {"jsonrpc":"2.0","id":1,"result":{"text":"done""#)
    );
}

#[both_runtimes]
async fn a_body_that_never_ends_is_refused() {
    let url = serve(server().build().unwrap().http().read_timeout(Duration::from_millis(1))).await;
    let never = reqwest::Body::wrap_stream(futures_util::StreamExt::chain(
        futures_util::stream::iter([Ok::<_, BoxError>("{")]),
        futures_util::stream::pending(),
    ));
    assert_eq!(fetch(post(&url, "").body(never)).await.0, 408);
}

#[both_runtimes]
async fn a_caller_that_is_not_identified_is_challenged() {
    let who = |(), cx: Context| async move { Ok(text(cx.caller().unwrap().id())) };
    let identify = |parts: &axum::http::request::Parts| {
        parts.headers.contains_key("x-key").then(|| Caller::new("ada"))
    };
    let url =
        serve(server().on_named_request("who", who).build().unwrap().http().authenticate(identify))
            .await;
    let ask = || post_stateless(&url, &request(1, "who", json!({})));
    assert_eq!(fetch(ask().header("x-key", "")).await.1["result"]["text"], "ada");
    let refused = ask().send().await.unwrap();
    assert!(refused.status() == 401 && refused.headers()["www-authenticate"] == "Bearer");
}

#[both_runtimes]
async fn initialize_is_checked_against_its_headers() {
    let url = serve(server().build().unwrap().http()).await;
    for (version, header, value, expected) in [
        ("2025-11-25", "mcp-method", "initialize", 200),
        ("2025-11-25", "mcp-method", "tools/call", 400),
        ("2025-11-25", "mcp-protocol-version", "2025-06-18", 200),
        ("2025-11-25", "mcp-protocol-version", "2026-07-28", 400),
        ("2025-11-25", "mcp-protocol-version", "nonsense", 400),
        ("2031-01-01", "mcp-protocol-version", "2031-01-01", 200),
    ] {
        let (status, _) = fetch(post(&url, initialize(version)).header(header, value)).await;
        assert_eq!(status, expected, "{header}: {value}");
    }
}

#[both_runtimes]
async fn a_named_origin_gets_cors_also_where_credentials_are_needed() {
    let server = server().http_route(http::Route::readiness("/ready")).build().unwrap();
    let service = server.http().allow_origin("https://app.example:443").authenticate(|_| None);
    let origin =
        mcp_extend_testkit::serve_router(axum::Router::new().fallback_service(service)).await;
    let preflight = async |path: &str, page: &str, method: &str| {
        let request = http_client().request(reqwest::Method::OPTIONS, format!("{origin}{path}"));
        let request =
            request.header("origin", page).header("access-control-request-method", method);
        request
            .header("access-control-request-headers", "authorization,mcp-param-a")
            .send()
            .await
            .unwrap()
    };
    let allowed = preflight("/mcp", "https://app.example", "POST").await;
    assert_eq!(allowed.status(), 204);
    assert_eq!(allowed.headers()["access-control-allow-origin"], "https://app.example");
    assert_eq!(allowed.headers()["access-control-allow-headers"], "authorization,mcp-param-a");
    for page in ["https://evil.example", "http://localhost:3000"] {
        let refused = preflight("/mcp", page, "POST").await;
        assert!(!refused.headers().contains_key("access-control-allow-origin"), "{page}");
    }
    let public = preflight("/ready", "https://evil.example", "GET").await;
    assert_eq!(public.headers()["access-control-allow-origin"], "*");

    let request = post(&format!("{origin}/mcp"), "{}").header("origin", "https://app.example");
    let challenged = request.send().await.unwrap();
    assert_eq!(challenged.status(), 401);
    let exposed = challenged.headers()["access-control-expose-headers"].to_str().unwrap();
    assert!(exposed.contains("www-authenticate") && exposed.contains("mcp-session-id"));
}
