use super::mock::*;
use crate::support::*;

fn refusal(status: u16) -> HttpResponse {
    let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "no"}});
    (StatusCode::from_u16(status).unwrap(), [("retry-after", "0")], axum::Json(error))
        .into_response()
}

#[both_runtimes]
async fn a_transient_failure_does_not_lower_the_version() {
    for status in [429, 500, 502, 503] {
        let mock = Mock::new(move |seen| match (&*seen.method, seen.earlier) {
            ("server/discover", 0 | 1) => Some(refusal(status)),
            ("server/discover", _) => Some(seen.discovered()),
            _ => None,
        })
        .await;
        assert_eq!(mock.connect().await.unwrap().revision(), Revision::V2026_07_28, "{status}");
    }
}

#[both_runtimes]
async fn an_outage_fails_and_a_refusal_of_discovery_alone_leads_to_initialize() {
    for (status, connects) in [(429, false), (503, false), (401, true), (403, true), (500, true)] {
        let mock =
            Mock::new(move |seen| (seen.method == "server/discover").then(|| refusal(status)))
                .await;
        let failure = mock.connect().await.err().map(|error| error.http_status().unwrap().as_u16());
        assert_eq!(failure, (!connects).then_some(status));
        assert_eq!(mock.all("initialize").len(), usize::from(connects));
    }
}

#[both_runtimes]
async fn a_server_that_refuses_newer_version_headers_is_negotiated_with() {
    let mock = Mock::new(|seen| match (&*seen.method, seen.header("mcp-protocol-version")) {
        ("initialize", "") => {
            Some(seen.reply(json!({"protocolVersion": "2025-06-18", "capabilities": {}})))
        }
        (_, "2025-06-18") => Some(StatusCode::ACCEPTED.into_response()),
        _ => Some(refusal(400)),
    })
    .await;
    assert_eq!(mock.connect().await.unwrap().revision(), Revision::V2025_06_18);
}

#[both_runtimes]
async fn a_cursor_that_comes_back_ends_the_listing() {
    let mock = Mock::new(|seen| {
        let page = json!({"tools": [], "nextCursor": (["a", "b"][seen.earlier % 2])});
        (seen.method == "tools/list").then(|| seen.reply(page))
    })
    .await;
    let error = mock.connect().await.unwrap().list_tools().await.unwrap_err();
    assert!(error.to_string().contains("repeats a page"), "{error}");
    assert_eq!(mock.all("tools/list").len(), 3);
}

#[both_runtimes]
async fn an_empty_cursor_that_starts_the_list_over_is_its_end() {
    let page =
        json!({"tools": [{"name": "t", "inputSchema": {"type": "object"}}], "nextCursor": ""});
    let mock =
        Mock::new(move |seen| (seen.method == "tools/list").then(|| seen.reply(page.clone())))
            .await;
    assert_eq!(mock.connect().await.unwrap().list_tools().await.unwrap().len(), 1);
}

#[both_runtimes]
async fn hanging_up_on_discovery_lowers_the_version_only_if_it_lasts() {
    for (hang_ups, revision) in [(1, Revision::V2026_07_28), (usize::MAX, Revision::V2025_11_25)] {
        let mock = Mock::new(move |seen| {
            let is_discovery = seen.method == "server/discover";
            // This ends the connection's task, as a panic does in Go's HTTP server.
            assert!(!is_discovery || seen.earlier >= hang_ups, "the mock hangs up");
            is_discovery.then(|| seen.discovered())
        })
        .await;
        assert_eq!(mock.connect().await.unwrap().revision(), revision);
    }
}

#[both_runtimes]
async fn one_500_does_not_lower_the_version_whatever_wait_it_asks_for() {
    let mock = Mock::new(|seen| match seen.earlier {
        0 => Some((StatusCode::INTERNAL_SERVER_ERROR, [("retry-after", "30")]).into_response()),
        _ => Some(seen.discovered()),
    })
    .await;
    assert_eq!(mock.connect().await.unwrap().revision(), Revision::V2026_07_28);
}

#[both_runtimes]
async fn an_outage_behind_a_proxy_does_not_lower_the_version() {
    let mock = Mock::new(|seen| (seen.method == "server/discover").then(|| refusal(429))).await;
    let proxy = proxy_to(&mock.url);
    let over_http = transport(&mcp_extend_testkit::serve(proxy.http()).await);
    for error in [connect(&proxy).await.unwrap_err(), connect(over_http).await.unwrap_err()] {
        assert!(error.message().contains("429"), "{error}");
    }
    assert!(mock.all("initialize").is_empty());
}

#[both_runtimes]
async fn a_first_call_that_an_old_server_refuses_by_status_is_translated() {
    let mock = Mock::new(|_| None).await;
    let mut wire = testing::Wire::new(&proxy_to(&mock.url));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "a", "_meta": meta});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    wire.send(&call.to_string()).await.unwrap();
    let answer = wire.receive().await.unwrap();
    assert!(answer.get("result").is_some(), "{answer}");
    assert!(mock.posted_in("s1").contains(&"tools/call".to_owned()));
}

fn proxy_to(url: &str) -> Server {
    let url = url.to_owned();
    server().mount(mcp_extend::Upstream::builder(move || transport(&url)).build()).build().unwrap()
}

#[both_runtimes]
async fn a_version_in_the_url_is_no_secret() {
    let mock = Mock::new(|seen| {
        let error = json!({"code": -32022, "message": "no", "data": {"supported": ["2025-11-25"]}});
        let refusal = axum::Json(json!({"jsonrpc": "2.0", "id": seen.body["id"], "error": error}));
        (seen.method == "server/discover")
            .then(|| (StatusCode::BAD_REQUEST, refusal).into_response())
    })
    .await;
    connect(transport(&format!("{}?api-version=2025-11-25", mock.url))).await.unwrap();
}

#[both_runtimes]
async fn an_early_server_with_a_draft_version_that_refuses_initialized_is_used() {
    for status in [400, 404, 422] {
        let mock = Mock::new(move |seen| match &*seen.method {
            "initialize" => {
                Some(seen.reply(json!({"protocolVersion": "2024-10-07", "capabilities": {}})))
            }
            "work" => Some(seen.reply(json!({}))),
            _ => Some(refusal(status)),
        })
        .await;
        let client = mock.connect().await.unwrap();
        assert_eq!(client.revision(), Revision::V2024_11_05);
        work(&client).await.unwrap();
    }
}
