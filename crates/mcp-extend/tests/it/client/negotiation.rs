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
